"""What an operation is made of.

An operation is a function `(site, **args) -> Instr`, marked with `@operation`. It gets concrete numbers
and `Place`s, checks them, and returns the instruction's cost, footprint and effect. The resolver calls it
once for each distinct set of arguments on a line, and reuses the `Instr` on every unit. The GM offset
is not among those arguments: a GM `Place` has address 0, and the offset comes with each execution.
"""

import math
from collections.abc import Callable
from typing import NoReturn

from .._device import DataPath, Device
from .._diagnostics import Diagnostic, Severity, kernel_error
from .._isa.advice import Advice
from .._isa.instr import Args, Forms, Instr, Operation, Refusal, Source, Trait
from .._isa.machine import ALIGNMENT_BYTES, Side, Space
from .._isa.memory import Access, Place, capacity_bytes
from .._isa.region import Region
from .._isa.rules import rules_for


class Site:
    """The use being resolved: its device, and where complaints go."""

    def __init__(self, device: Device, source: Source) -> None:
        self.device = device
        self.source = source
        self.findings: list[Diagnostic] = []
        self.rated_by: set[str] = set()  # the keys, or the section, of the device that the cost comes from

    def fail(self, code: str, message: str) -> NoReturn:
        raise kernel_error(code, f"{self.source.name}: {message}", self.source.location)

    def finding(self, code: str, message: str, severity: Severity = "warning") -> Diagnostic:
        return Diagnostic(code, severity, f"{self.source.name}: {message}", (self.source.location,))

    def report(self, code: str, message: str, severity: Severity = "warning") -> None:
        self.findings.append(self.finding(code, message, severity))

    def path(self, name: str) -> DataPath:
        self.rated_by.add(f"paths.{name}.bytes_per_cycle")
        return self.device.path(name) or self.fail("unsupported", f"{self.device.name} has no {name} path")

    def check_counts(self, **counts: int) -> None:
        for name, count in counts.items():
            if not isinstance(count, int):
                self.fail("operand", f"{name} is {count!r}; it must be a whole number")
            if count < 0:
                self.fail("out-of-bounds", f"{name} is {count}; sizes and strides cannot be negative")
            if count >> 40:
                self.fail("limit", f"{name} is {count}, which is beyond any memory")

    def check_fields(self, rule: str, **values: int) -> None:
        """Against the widths in the legality tables, whose names have spaces for these underscores."""
        for name, value in values.items():
            if found := rules_for(self.device).against_field(rule, name.replace("_", " "), value):
                if found.severity == "error":
                    self.fail("limit", found.text)
                self.report("limit", found.text)

    def check_aligned(self, place: Place, alignment_bytes: int = 0) -> None:
        needed = alignment_bytes or ALIGNMENT_BYTES.get(place.space, 1)
        if place.address % needed:
            self.fail(
                "alignment",
                f"the view of `{place.name}` starts {place.address % needed} bytes past a {needed}-byte "
                f"boundary of {place.space.value}. Start it at a multiple of "
                f"{needed * 8 // place.dtype.bits} elements",
            )

    def touch(
        self, place: Place, region: Region, *, writes: bool, may_overrun: bool = False, atomic: bool = False
    ) -> Access:
        """An access, checked against its buffer.

        With `may_overrun`, running on into the next buffer is a warning, and happens as on the chip.
        """
        start = place.slot_end - place.buffer.slot_bytes
        if place.space is not Space.GM and region.high and (region.high > place.slot_end or region.low < start):
            capacity = capacity_bytes(self.device, place.space)
            text = (
                f"{'writes' if writes else 'reads'} bytes {region.low - start} to {region.high - start} of "
                f"`{place.name}`, which has {place.buffer.slot_bytes}"
            )
            mend = "Check the sizes, repeat and strides, or make the buffer larger"
            advisory = place.buffer.size_is_advice
            if not (may_overrun or advisory) or region.high > capacity or region.low < 0:
                self.fail("out-of-bounds", f"{text}. {mend}")
            self.report(
                "out-of-bounds",
                f"{text}, and so runs into what lies beside it. {mend}",
                "note" if advisory else "warning",
            )
        return Access(place, region, writes, atomic)

    def check_extent(self, place: Place, extent_bytes: int) -> None:
        """Refuses a size far beyond the memory before a footprint of that size is built."""
        limit = place.buffer.slot_bytes if place.space is Space.GM else capacity_bytes(self.device, place.space)
        if extent_bytes > limit:
            has = place.buffer.data_bytes if place.space is Space.GM else place.buffer.slot_bytes
            self.fail(
                "out-of-bounds",
                f"needs {extent_bytes} bytes of `{place.name}`, which has {has}. "
                "Check the sizes and strides, or work in smaller tiles",
            )

    def strided(self, place: Place, run_bytes: int, *dims: tuple[int, int], writes: bool, **how: bool) -> Access:
        """An aligned access of `run_bytes` from `place`, repeated along each (count, stride_bytes)."""
        self.check_aligned(place)
        self.check_extent(place, run_bytes + sum((count - 1) * stride for count, stride in dims))
        if math.prod(count for count, _ in dims) > 1 << 22:
            self.fail("limit", "too many rows for one instruction; split it")
        return self.touch(place, Region.strided(place.address, run_bytes, *dims), writes=writes, **how)


def operation(
    side: Side, *traits: Trait, name: str = "", refusal: Refusal | None = None, forms: Forms | None = None
) -> Callable[[Callable[..., Instr]], Operation]:
    """Marks a resolver as an operation.

    `refusal` and `forms` are asked before the run, for every use, so that one report lists all that a device lacks.
    """
    return lambda resolve: Operation(name or resolve.__name__, side, resolve, refusal, traits, forms)


def needs_path(path: str, way_round: Advice | None = None) -> Refusal:
    source, target = path.upper().split("_TO_")

    def refusal(device: Device, _: Args) -> str | None:
        if device.path(path):
            return None
        return f"{device.name} has no path from {source} to {target}. {way_round() if way_round else ''}".strip()

    return refusal
