"""What an operation is made of.

An operation is a function `(site, **args) -> Instr`, marked with `@operation`. It gets concrete numbers
and `Place`s, checks them, and returns the instruction's cost, footprint and effect. The engine calls it
once for each distinct set of arguments at a call site, and reuses the `Instr` on every unit. The GM offset
is not among those arguments: a GM `Place` has address 0, and the offset comes with each execution.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._device import DataPath, Device
from .._diagnostics import Diagnostic, Severity, kernel_error
from .._program.machine import ALIGNMENT_BYTES, DType, Pipe, Side, Space
from .._program.nodes import Buffer, Call, Operation
from .region import Region

Array = NDArray[Any]


class Place(NamedTuple):
    """A resolved operand. `lane` names the vec unit whose UB the cube reaches into."""

    buffer: Buffer
    dtype: DType
    address: int
    slot: int = 0
    lane: int | None = None

    @property
    def space(self) -> Space:
        return self.buffer.space

    @property
    def name(self) -> str:
        return f"{self.buffer.name}[{self.slot}]" if self.buffer.slots > 1 else self.buffer.name

    @property
    def slot_end(self) -> int:
        return self.buffer.address + (self.slot + 1) * self.buffer.slot_bytes


class Access(NamedTuple):
    """Bytes that an instruction reads or writes. In GM they are relative to the execution's offset."""

    place: Place
    region: Region
    writes: bool
    atomic: bool = False


class GmTransfer(NamedTuple):
    """The GM end of a move, as the shared memory system sees it."""

    buffer: Buffer
    path: str
    rows: int
    row_bytes: int
    pitch_bytes: int
    writes: bool
    bypass_l2: bool = False
    to_fractals: bool = False  # ND to NZ on the way


class Scope(Enum):
    """Who signals a flag, and who waits for it."""

    UNIT = "unit"
    CUBE_TO_VEC = "cube to vec"
    VEC_TO_CUBE = "vec to cube"
    ALL_CUBES = "all cubes"
    ALL_VECS = "all vecs"
    CORE_VECS = "both vecs"


@dataclass(frozen=True)
class Flag:
    """A counter of tokens. Two flags are the same counter when scope and key agree."""

    scope: Scope
    key: Any
    label: str = field(compare=False)  # for messages: "event `ready` (MTE2 to V)"
    capacity: int = field(default=0, compare=False)  # tokens that an in-unit flag holds
    depth: int = field(default=0, compare=False)  # of the mutex that owns it, if one does
    preset: int = field(default=0, compare=False)  # tokens that it starts with, and may end with


class Memory:
    """One unit's view of the bytes. Effects bind to it once, then run many times."""

    def __init__(self, space_of: Callable[[Place], NDArray[np.uint8]], unit_name: str) -> None:
        self.bytes_of = space_of
        self.unit_name = unit_name

    def view(
        self,
        place: Place,
        shape: tuple[int, ...],
        strides: tuple[int, ...] | None = None,
        dtype: DTypeLike | None = None,
    ) -> Array:
        """An array over on-chip bytes from `place`. Strides are in bytes."""
        kind = place.dtype.storage if dtype is None else dtype
        return np.ndarray(shape, kind, self.bytes_of(place).data, place.address, strides)

    def window(
        self,
        place: Place,
        shape: tuple[int, ...],
        strides: tuple[int, ...] | None = None,
        dtype: DTypeLike | None = None,
    ) -> Callable[[int], Array]:
        """The same for GM, as a function of the execution's offset."""
        kind = np.dtype(place.dtype.storage if dtype is None else dtype)
        data = self.bytes_of(place).data
        return lambda offset: np.ndarray(shape, kind, data, offset, strides)


# Takes the GM offset, or the call's `data`; returns what a scalar read yields.
Run = Callable[[Any], Any]
Effect = Callable[[Memory], Run]

# Instruction kinds. Plain numbers, because the engine compares them for every instruction.
WORK, SIGNAL, WAIT, BARRIER, SCALARS, ITERATION = range(6)


@dataclass(eq=False, slots=True)
class Instr:
    """A resolved instruction.

    It holds its pipe for `hold_cycles` and is complete `latency_cycles` later; an independent successor
    need not wait for the latency. WORK with no cycles at all is a no-op and leaves no trace row.
    """

    pipe: Pipe
    hold_cycles: float = 0
    latency_cycles: float = 0
    accesses: tuple[Access, ...] = ()
    effect: Effect | None = None
    size_bytes: int = 0
    flops: int = 0
    gm: GmTransfer | None = None
    kind: int = WORK
    flag: Flag | None = None
    streams: bool = False  # unit flag: ordered against other such instructions, block by block
    detail: Any = None  # for the checks that know this operation

    # Filled in by the engine.
    call: Call = field(init=False)
    number: int = -1
    findings: tuple[Diagnostic, ...] = ()
    is_work: bool = False
    last_offset: float = math.inf  # the highest GM offset at which it stays inside its tensor
    marks: tuple[int, ...] = ()
    waits_for: Any = None
    ordered_after: Any = None

    @property
    def name(self) -> str:
        return self.call.op.name


class Site:
    """The call being resolved: its device, and where complaints go."""

    def __init__(self, device: Device, call: Call) -> None:
        self.device = device
        self.call = call
        self.findings: list[Diagnostic] = []

    def fail(self, code: str, message: str) -> NoReturn:
        raise kernel_error(code, f"{self.call.op.name}: {message}", self.call.location)

    def report(self, code: str, message: str, severity: Severity = "warning") -> None:
        text = f"{self.call.op.name}: {message}"
        self.findings.append(Diagnostic(code, severity, text, (self.call.location,)))

    def path(self, name: str) -> DataPath:
        return self.device.path(name) or self.fail("unsupported", f"{self.device.name} has no {name} path")

    def check_counts(self, **counts: int) -> None:
        for name, count in counts.items():
            if not isinstance(count, int):
                self.fail("operand", f"{name} is {count!r}; it must be a whole number")
            if count < 0:
                self.fail("out-of-bounds", f"{name} is {count}; sizes and strides cannot be negative")
            if count >> 40:
                self.fail("limit", f"{name} is {count}, which is beyond any memory")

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
            if not may_overrun or region.high > capacity or region.low < 0:
                self.fail("out-of-bounds", f"{text}. {mend}")
            self.report("out-of-bounds", f"{text}, and so runs into what lies beside it. {mend}")
        return Access(place, region, writes, atomic)

    def check_extent(self, place: Place, extent_bytes: int) -> None:
        """Refuses a size far beyond the memory before a footprint of that size is built."""
        limit = place.buffer.slot_bytes if place.space is Space.GM else capacity_bytes(self.device, place.space)
        if extent_bytes > limit:
            self.fail(
                "out-of-bounds",
                f"needs {extent_bytes} bytes of `{place.name}`, which has {place.buffer.slot_bytes}. "
                "Check the sizes and strides, or work in smaller tiles",
            )

    def strided(self, place: Place, run_bytes: int, *dims: tuple[int, int], writes: bool, **how: bool) -> Access:
        """An aligned access of `run_bytes` from `place`, repeated along each (count, stride_bytes)."""
        self.check_aligned(place)
        self.check_extent(place, run_bytes + sum((count - 1) * stride for count, stride in dims))
        if math.prod(count for count, _ in dims) > 1 << 22:
            self.fail("limit", "too many rows for one instruction; split it")
        return self.touch(place, Region.strided(place.address, run_bytes, *dims), writes=writes, **how)


def capacity_bytes(device: Device, space: Space) -> int:
    return device.gm.hbm_bytes if space is Space.GM else int(getattr(device, f"{space.value.lower()}_bytes"))


Refusal = Callable[[Device, Call], str | None]


def operation(
    side: Side, *, name: str = "", refusal: Refusal | None = None
) -> Callable[[Callable[..., Instr]], Operation]:
    """Marks a resolver as an operation.

    `refusal` is asked before the run, for every call, so that one report lists all that a device lacks.
    It returns what is missing and the way round, or None.
    """
    return lambda resolve: Operation(name or resolve.__name__, side, resolve, refusal)


def needs_path(path: str, way_round: str) -> Refusal:
    source, target = path.upper().split("_TO_")

    def refusal(device: Device, _: Call) -> str | None:
        return None if device.path(path) else f"{device.name} has no path from {source} to {target}. {way_round}"

    return refusal
