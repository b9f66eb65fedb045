"""Which operation made a NaN or an infinity that reached an output, and arithmetic that overflows.

Only when an output holds one are the values computed again, with a tag on each non-finite element that says
where it came from. One that the caller passed in, or that the kernel spelled out as a constant, is no fault.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._diagnostics import Findings, Location
from .._isa.instr import Instr, Trait
from .._isa.machine import DT, DType, Space, Unit
from .._isa.memory import Access, Array, Buffer, Bytes, Place, Run, offset_of
from .._ops.registers.inspect import Inspector
from .._workload.protocol import Workload
from .patterns import operands
from .scalar_origins import Made, ScalarOrigins, kind_of
from .spans import element_addresses, elements
from .unwritten import some_elements
from .values import Effects, Probe, Rerun, owner

_TESTS: dict[str, np.ufunc] = {"NaN": np.isnan, "infinity": np.isinf}
_ON_S = "a scalar "
_CAUSES = {
    (kind, name): cause
    for kind, names, cause in (
        ("NaN", "sub expsub", "inf - inf is NaN. Use a finite value such as -1e30 for masks and for a running maximum"),
        ("NaN", "add", "inf + -inf is NaN. Use a finite value such as -1e30 for masks"),
        ("NaN", "mul muls", "0 * inf is NaN. Use select, or a finite value in place of the infinity"),
        ("NaN", "div", "0 / 0 and inf / inf are NaN. Guard the divisor, as in a row that is wholly masked"),
        ("NaN", "ln sqrt rsqrt", "Its input is negative. Clamp it first"),
        ("infinity", "div rec", "The divisor is zero or tiny. Guard it"),
        ("infinity", "ln rsqrt", "Its input is zero, or a subnormal that the chip flushes. Add an epsilon"),
        ("infinity", "cgmax cgmin", "That is the result for a block that the mask leaves out. Do not store those"),
        ("infinity", "exp expsub", "The result overflows. Subtract the row's maximum first"),
    )
    for name in names.split()
}
_OTHER_CAUSES = {
    "NaN": "Check its operands for infinities and for values outside its domain",
    "infinity": "The result is beyond the range of its type. Scale the values, or use a wider type",
}


class _Origin(NamedTuple):
    name: str
    location: Location
    kind: str
    parent: int  # for a NaN, the tag of the infinity that it came from


class _Origins:
    """Tags each non-finite element with an index into `found`. Tag 0 says that the kernel did not make it."""

    def __init__(self, workload: Workload) -> None:
        self._scalars = ScalarOrigins(workload)
        self.found: dict[_Origin, int] = {}
        self.tags: dict[Buffer | tuple[Unit, Space], Array] = {}
        self._addresses: dict[Instr, list[tuple[Access, Array]]] = {}

    def probe(self, effects: Effects, instr: Instr, run: Run) -> Run:
        if instr not in self._addresses:
            self._addresses[instr] = _float_elements(instr)
        bound = [(a, at, *self._arrays(effects, a.place)) for a, at in self._addresses[instr]]
        sources = [entry for entry in bound if entry[0].atomic or not entry[0].writes]
        targets = [entry for entry in bound if entry[0].writes]
        reads_scalar = Trait.READS_SCALAR in instr.traits

        def tracked(payload: Any) -> Any:
            suspects = []
            for access, addresses, memory, tags in sources:
                at = addresses + offset_of(access, payload)
                values = elements(memory, access.place.dtype, at)
                if not np.isfinite(values).all():
                    suspects.append((access, at, values, tags[at]))
            result = run(payload)
            inputs = [(values[on], tags[on]) for a, at, values, tags in suspects if (on := _used(instr, a, at)).any()]
            for scalar in payload if isinstance(payload, tuple) else ():
                if isinstance(scalar, float) and not math.isfinite(scalar):
                    inputs.append((np.array([scalar]), np.array([self._scalar_tag(effects.unit, instr, scalar)])))
            if reads_scalar and isinstance(result, float):
                self._scalars.note_read(effects.unit, instr, result, int(inputs[0][1][0]) if inputs else 0)
            for access, addresses, memory, tags in targets:
                at = addresses[_used(instr, access, addresses)] + offset_of(access, payload)
                values = elements(memory, access.place.dtype, at)
                for kind, test in _TESTS.items():
                    if (bad := test(values)).any():
                        tags[at[bad]] = self._tags_for(instr, payload, kind, bad, inputs)
            return result

        return tracked if targets or reads_scalar else run

    def _tag(self, origin: _Origin) -> int:
        return self.found.setdefault(origin, len(self.found) + 1)

    def _scalar_tag(self, unit: Unit, instr: Instr, value: float) -> int:
        made = self._scalars.origin(unit, instr, value)
        if not isinstance(made, Made):
            return made
        return self._tag(_Origin(f"{_ON_S}{made.name}", made.location, kind_of(value), made.parent))

    def _arrays(self, effects: Effects, place: Place) -> tuple[Bytes, Array]:
        memory = effects.memory.bytes_of(place)
        key = place.buffer if place.space is Space.GM else (owner(effects.unit, place), place.space)
        if key not in self.tags:
            self.tags[key] = np.zeros(memory.size, np.uint16)
        return memory, self.tags[key]

    def _tags_for(self, instr: Instr, payload: Any, kind: str, bad: Array, inputs: list[tuple[Array, Array]]) -> Array:
        """Each bad result takes the tag of an input that was already so; the rest are this instruction's."""
        elementwise = bool(operands(instr)) and Trait.BROADCASTS not in instr.traits
        tags = _inherited(_TESTS[kind], bad, inputs, elementwise)
        if (made := tags < 0).any():
            inside = isinstance(instr.detail, Inspector)
            maker = instr.detail.maker_of(_TESTS[kind], payload) if inside else instr.source
            parent = int(max(_inherited(np.isinf, bad, inputs, elementwise)[made][0], 0))
            tags[made] = self._tag(_Origin(maker.op.name, maker.location, kind, parent)) if maker else 0
        return tags


def _used(instr: Instr, access: Access, addresses: Array) -> Array:
    """Which of the elements that an access may touch the latest execution did."""
    if instr.as_run is None:
        return np.ones(addresses.size, bool)
    return np.isin(addresses, element_addresses(instr.as_run().accesses[instr.accesses.index(access)]))


def _inherited(test: np.ufunc, bad: Array, inputs: list[tuple[Array, Array]], elementwise: bool) -> Array:
    """For each bad result, the tag of an input that passes `test`, or -1.

    That is the input at the same position. Where positions do not correspond, any such input stands in.
    """
    result, anywhere = np.full(np.count_nonzero(bad), -1), -1
    for values, tags in inputs:
        candidates = np.where(test(values), tags.astype(int), -1)
        if values.size == bad.size:
            result = np.maximum(result, candidates[bad])
        if values.size != bad.size or not elementwise:
            anywhere = max(anywhere, int(candidates.max()))
    return np.where(result < 0, anywhere, result)


def _is_float(dtype: DType) -> bool:
    return dtype.is_float and dtype.numpy is not None


def _float_elements(instr: Instr) -> list[tuple[Access, Array]]:
    """Each float access with its elements' addresses, lane by lane if the operation walks lanes."""
    walks = {(operand.place, operand.region.key): operand for operand in operands(instr)}
    found = []
    for access in instr.accesses:
        if not _is_float(access.place.dtype):
            continue
        if operand := walks.get((access.place, access.region.key)):
            active, addresses = operand.lanes.active, operand.element_addresses()
            found.append((access, addresses.ravel() if active is None else addresses[active]))
        else:
            found.append((access, element_addresses(access)))
    return found


def _non_finite(data: Bytes, dtype: DType) -> Array:
    """The first byte of each such element."""
    if dtype.bits != 16:
        return np.flatnonzero(~np.isfinite(data.view(dtype.storage))) * dtype.size
    # numpy's own test is slow on 16-bit floats.
    exponent = np.array(np.inf, dtype.storage).view(np.uint16)
    return np.flatnonzero(data.view(np.uint16) & exponent == exponent) * 2


def report_non_finite(
    workload: Workload,
    outputs: Mapping[Buffer, Bytes],
    rerun: Rerun,
    store_of: Callable[[Buffer, int], Instr | None],
) -> None:
    bad = {buffer: _non_finite(data, buffer.dtype) for buffer, data in outputs.items() if _is_float(buffer.dtype)}
    if not any(addresses.size for addresses in bad.values()):
        return
    origins = _Origins(workload)
    rerun(lambda _: origins.probe)
    by_tag = dict(enumerate(origins.found, 1))
    for buffer, addresses in bad.items():
        tags = origins.tags[buffer][addresses] if buffer in origins.tags else np.zeros(0, int)
        reached: defaultdict[tuple[str, Location, str], list[int]] = defaultdict(list)
        for tag in np.unique(tags[tags > 0]).tolist():
            reached[by_tag[tag][:3]].append(tag)
        for (name, location, kind), same in reached.items():
            hits = addresses[np.isin(tags, same)]
            parent, store = by_tag.get(by_tag[same[0]].parent), store_of(buffer, int(hits[0]))
            source = f", from an infinity that {parent.name} made at line {parent.location.line}," if parent else ""
            workload.findings.report(
                "non-finite",
                "warning",
                f"{name} makes {'a NaN' if kind == 'NaN' else 'an infinity'}{source} that reaches "
                f"{some_elements(buffer, hits.size, int(hits[0]))}. "
                f"{_CAUSES.get((kind, name.removeprefix(_ON_S)), _OTHER_CAUSES[kind])}",
                location,
                *(other.location for other in (parent, store) if other),
            )


def overflow_probe(findings: Findings) -> Probe:
    """Watches half sums, whose infinity a later division would hide, and signed integers, which wrap."""

    def probe(effects: Effects, instr: Instr, run: Run) -> Run:
        if isinstance(instr.detail, Inspector):
            return _watch_registers(findings, instr.detail, run) if instr.detail.has_checks else run
        if not instr.accesses:
            return run
        dtype = instr.accesses[-1].place.dtype
        if Trait.SUMS in instr.traits and dtype is DT.half:
            return _watch_half_sum(findings, effects, instr, run)
        if (formula := instr.source.op.exact) and dtype in (DT.int16, DT.int) and operands(instr):
            return _watch_integers(findings, effects, instr, formula, run)
        return run

    return probe


def _watch_registers(findings: Findings, inspector: Inspector, run: Run) -> Run:
    def watched(payload: Any) -> None:
        run(payload)
        inspector.report(findings)

    return watched


def _watch_half_sum(findings: Findings, effects: Effects, instr: Instr, run: Run) -> Run:
    memory = effects.memory.bytes_of(instr.accesses[0].place)
    source, target = (element_addresses(instr.accesses[i]) for i in (0, -1))

    def watched(payload: Any) -> None:
        finite = np.isfinite(elements(memory, DT.half, source)).all()
        run(payload)
        if finite and not np.isfinite(elements(memory, DT.half, target)).all():
            message = (
                f"{instr.name}: a sum is beyond 65504, the largest half, and becomes infinite. Cast to float first"
            )
            findings.report("overflow", "warning", message, instr.location)

    return watched


def _watch_integers(findings: Findings, effects: Effects, instr: Instr, formula: Callable[..., Array], run: Run) -> Run:
    target, *sources = operands(instr)
    views, limits = [source.view(effects.memory) for source in sources], np.iinfo(target.place.dtype.storage)
    active = True if target.lanes.active is None else target.lanes.active.reshape(views[0].shape)

    def watched(payload: Any) -> None:
        exact = formula(*(view.astype(np.float64) for view in views), *map(float, payload or ()))
        if (((exact < limits.min) | (exact > limits.max)) & active).any():
            message = (
                f"{instr.name}: a result does not fit {limits.dtype} and wraps round. Scale it, or use a wider type"
            )
            findings.report("overflow", "note", message, instr.location)
        run(payload)

    return watched
