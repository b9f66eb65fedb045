"""UB-to-UB arithmetic on pipe V: element-wise operations, casts, reductions, broadcast and copy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from .._diagnostics import Diagnostic, Location
from .._isa.instr import Instr, Operation, Trait
from .._isa.machine import BLOCK_BYTES, DT, DType, Pipe, Side, ceil_div
from .._isa.memory import Access, Array, Effect, Memory, Place, Run
from .._isa.region import Region
from .base import Site, operation
from .casts import TO_WHOLE, RoundMode, convert, pack_int4, scalar_as, unpack_int4, widen
from .vector_cost import vector_instr
from .walk import FULL_MASK, Compute, Lanes, Operand, Walk, check_within_ub, lanes_of, mapped


class Algo(Enum):
    """How exp, ln, rec, sqrt, rsqrt and div treat subnormals on a chip that flushes them."""

    INTRINSIC = "intrinsic"
    PRECISION_1ULP_FTZ_TRUE = "1ulp_ftz_true"
    PRECISION_1ULP_FTZ_FALSE = "1ulp_ftz_false"
    PRECISION_0ULP_FTZ_TRUE = "0ulp_ftz_true"
    PRECISION_0ULP_FTZ_FALSE = "0ulp_ftz_false"
    DIFF_COMPENSATION = PRECISION_0ULP_FTZ_TRUE
    FAST_INVERSE = PRECISION_0ULP_FTZ_FALSE

    def complaint(self, operation: str, dtype: DType) -> str | None:
        """Why `operation` on `dtype` does not have this mode, if it does not."""
        if not self.value.startswith("0ulp"):
            return None
        takers = ("div", "sqrt", "rsqrt") if self.keeps_subnormals else ("div",)
        if operation in takers and dtype is DT.float:
            return None
        return f"Algo.{self.name} is only for {', '.join(takers)} on float. Use a PRECISION_1ULP mode"

    @property
    def keeps_subnormals(self) -> bool:
        """Whether subnormal inputs and results survive in this mode."""
        return self.value.endswith("false")


class Formula(NamedTuple):
    """`function` takes the sources, then the scalars; with `reads_dst` the old destination comes first."""

    function: Callable[..., Array]
    cost_class: str = "simple"
    reads_dst: bool = False
    flushes: bool = False
    wraps: bool = False  # an integer result that does not fit is worth a note
    traits: tuple[Trait, ...] = (Trait.ELEMENTWISE,)


def flush_subnormals(x: Array, dtype: DType) -> Array:
    tiny = 2.0**-14 if dtype is DT.half else 2.0**-126
    return np.where(np.abs(x) < tiny, np.copysign(np.float32(0), x), x)


def under_algo(name: str, formula: Formula, algo: Algo) -> Formula:
    """`formula` on a chip that flushes. Only the fast inverse square root differs: it loses inputs above 2**126."""
    if algo is not Algo.FAST_INVERSE or name not in ("sqrt", "rsqrt"):
        return formula
    lost = np.float32(0 if name == "sqrt" else np.inf)
    return formula._replace(function=lambda x: np.where((x > 2.0**126) & (x < np.inf), lost, formula.function(x)))


def _compute(formula: Formula, dtype: DType, flush: bool) -> Compute:
    function = formula.function
    in_place = isinstance(function, np.ufunc) and dtype is DT.float and not flush

    def compute_in_place(sources: Sequence[Array], data: Any, out: Array | None) -> Array:
        return function(*sources, np.float32(data[0]), out=out) if data else function(*sources, out=out)

    def compute(sources: Sequence[Array], data: Any, _: Array | None) -> Array:
        values = [widen(source) for source in sources]
        if flush:
            values = [flush_subnormals(value, dtype) for value in values]
        result = np.asarray(function(*values, *(scalar_as(value, dtype) for value in data or ())))
        if flush:
            result = flush_subnormals(result, dtype)
        result = np.atleast_1d(result)
        return convert(result, dtype) if dtype.is_float else result.astype(dtype.storage, copy=False)

    return compute_in_place if in_place else compute


def mapped_instr(
    site: Site,
    cost_class: str,
    target: Operand,
    sources: Sequence[Operand],
    effect: Effect,
    other_reads: Sequence[Access] = (),
    slowdown: float = 1,
) -> Instr:
    """An instruction that writes an element for each one that it reads."""
    accesses = [*(source.access(site, writes=False) for source in sources), *other_reads]
    accesses.append(target.access(site, writes=True))
    check_within_ub(site, [target, *sources])
    widest = max((operand.place.dtype for operand in (target, *sources)), key=lambda dtype: dtype.bits)
    reads, write = [source.block_addresses for source in sources], target.block_addresses
    counted = target.lanes.count is not None
    instr = vector_instr(site, cost_class, widest, reads, write, accesses, effect, counted=counted, slowdown=slowdown)
    instr.detail = (target, *sources)
    return instr


def computed_instr(
    site: Site, cost_class: str, lanes: Lanes, dst: Walk, srcs: Sequence[Walk], compute: Compute, slowdown: float = 1
) -> Instr:
    if lanes.idle:
        return Instr(Pipe.V)
    target, sources = Operand(site, dst, lanes), [Operand(site, src, lanes) for src in srcs]
    return mapped_instr(site, cost_class, target, sources, mapped(target, sources, compute), slowdown=slowdown)


def elementwise(name: str, formula: Formula) -> Operation:
    """An operation with `dst` and `srcs` of one type. Its scalar operands come as `data`."""

    def resolve(
        site: Site,
        dst: Walk,
        srcs: tuple[Walk, ...],
        repeat: int = 0,
        mask: int = FULL_MASK,
        count: int | None = None,
        algo: Algo = Algo.INTRINSIC,
    ) -> Instr:
        vector = site.device.vector
        lanes = Lanes(site, lanes_of(dst.place), repeat, mask, count)
        flushes = formula.flushes and vector.flushes_subnormals
        used = under_algo(name, formula, algo) if flushes else formula
        compute = _compute(used, dst.place.dtype, flushes and not algo.keeps_subnormals)
        slowdown = vector.keep_subnormals_factor if flushes and algo.keeps_subnormals else 1
        sources = (dst, *srcs) if formula.reads_dst else srcs
        return computed_instr(site, formula.cost_class, lanes, dst, sources, compute, slowdown)

    return Operation(name, Side.VEC, resolve, traits=formula.traits, exact=formula.function if formula.wraps else None)


FORMULAS = {
    "add": Formula(np.add, wraps=True),
    "sub": Formula(np.subtract, wraps=True),
    "mul": Formula(np.multiply, wraps=True),
    "div": Formula(np.divide, "div", flushes=True),
    "vmax": Formula(np.maximum),
    "vmin": Formula(np.minimum),
    "vand": Formula(np.bitwise_and),
    "vor": Formula(np.bitwise_or),
    "muladddst": Formula(lambda dst, a, b: dst + a * b, reads_dst=True),
    "exp": Formula(np.exp, "exp", flushes=True),
    "ln": Formula(np.log, "exp", flushes=True),
    "sqrt": Formula(np.sqrt, "exp", flushes=True),
    "rec": Formula(np.reciprocal, flushes=True),
    "rsqrt": Formula(lambda x: 1 / np.sqrt(x), flushes=True),
    "abs": Formula(np.abs),
    "relu": Formula(lambda x: np.maximum(x, 0)),
    "vnot": Formula(np.invert),
    "adds": Formula(np.add, wraps=True),
    "muls": Formula(np.multiply, wraps=True),
    "vmaxs": Formula(np.maximum),
    "vmins": Formula(np.minimum),
    "lrelu": Formula(lambda x, slope: np.where(x > 0, x, x * slope)),
    "axpy": Formula(lambda dst, x, factor: dst + x * factor, reads_dst=True),
    "shiftls": Formula(np.left_shift),
    "shiftrs": Formula(np.right_shift),
    "shiftrs_round": Formula(lambda x, bits: (x >> bits) + (x >> (bits - 1) & 1) if bits else x),
    "dup": Formula(lambda value: value, traits=(Trait.ELEMENTWISE, Trait.FILLS)),
}
ELEMENTWISE = {name: elementwise(name, formula) for name, formula in FORMULAS.items()}


@operation(Side.VEC)
def cast(
    site: Site,
    dst: Walk,
    src: Walk,
    mode: RoundMode,
    repeat: int = 0,
    mask: int = FULL_MASK,
    count: int | None = None,
    to_whole: bool = False,
) -> Instr:
    """A repeat holds 256 bytes of the wider type. `to_whole` rounds to whole numbers on the way."""
    dtype = dst.place.dtype
    lanes = Lanes(site, min(lanes_of(dst.place), lanes_of(src.place)), repeat, mask, count)
    if dtype is DT.int4 and lanes.active is not None and (lanes.active[:, ::2] != lanes.active[:, 1::2]).any():
        site.fail("alignment", "int4 is written two to a byte, so the count or mask must cover whole pairs")

    def compute(sources: Sequence[Array], *_: Any) -> Array:
        values = unpack_int4(sources[0]) if src.place.dtype is DT.int4 else sources[0]
        values = TO_WHOLE[mode](values) if to_whole else values
        return pack_int4(convert(values, DT.int8, mode)) if dtype is DT.int4 else convert(values, dtype, mode)

    return computed_instr(site, "cast", lanes, dst, [src], compute)


def reduction(name: str, ufunc: np.ufunc, group: str) -> Operation:
    """One value for each `group`: "repeat", "block" or "pair". `dst_stride` counts one repeat's results."""

    def resolve(site: Site, dst: Place, src: Walk, repeat: int, dst_stride: int = 1, mask: int = FULL_MASK) -> Instr:
        site.check_counts(dst_rep_stride=dst_stride)
        lanes = Lanes(site, lanes_of(src.place), repeat, mask)
        if lanes.idle:
            return Instr(Pipe.V)
        dtype, source = dst.dtype, Operand(site, src, lanes)
        results = {"repeat": 1, "block": 8, "pair": lanes.width // 2}[group]
        grouped = (repeat, results, lanes.width // results)
        active = None if lanes.active is None else lanes.active.reshape(grouped)
        written: Any = np.ones(grouped[:2], bool) if active is None or group == "pair" else active.any(axis=2)
        strides = (dst_stride * results * dtype.size, dtype.size)
        addresses = dst.address + np.add.outer(np.arange(repeat) * strides[0], np.arange(results) * strides[1])
        site.check_aligned(dst, dtype.size * min(results, 8))
        target = site.touch(dst, Region(addresses[written], dtype.size), writes=True, may_overrun=True)
        check_within_ub(site, [source])
        if not 0 <= addresses.min() <= addresses.max() < 2 * site.device.ub_bytes:
            site.fail("out-of-bounds", f"the results for `{dst.name}` would lie far outside UB")
        neutral: Any = 0 if ufunc is np.add else _extreme(dtype, lowest=ufunc is np.maximum)

        def effect(memory: Memory) -> Run:
            view, out = source.view(memory), memory.view(dst, grouped[:2], strides)

            def run(_: object) -> None:
                values = widen(view).reshape(grouped)
                if active is not None:
                    values = np.where(active, values, neutral)
                if group == "repeat":
                    result = convert(ufunc.reduce(values, axis=2, dtype=values.dtype), dtype)
                else:  # numpy is slow along a short last axis
                    result = convert(ufunc.reduce(values.transpose(2, 0, 1).copy(), dtype=values.dtype), dtype)
                if dst_stride:
                    np.copyto(out, result, where=active is None or written)
                else:
                    np.copyto(out[0], result[-1], where=written[-1])

            return run

        cost_class = {"repeat": "reduce", "block": "reduce_block", "pair": "simple"}[group]
        accesses = source.access(site, writes=False), target
        return vector_instr(site, cost_class, dtype, [source.block_addresses], None, accesses, effect)

    traits = (Trait.REDUCES,) * (group == "repeat") + (Trait.SUMS,) * (ufunc is np.add)
    return Operation(name, Side.VEC, resolve, traits=traits)


def _extreme(dtype: DType, *, lowest: bool) -> float:
    if dtype.is_float:
        return -np.inf if lowest else np.inf
    limits = np.iinfo(dtype.storage)
    return limits.min if lowest else limits.max


_COMBINE: dict[str, np.ufunc] = {"add": np.add, "max": np.maximum, "min": np.minimum}
REDUCTIONS = {
    **{f"c{name}": reduction(f"c{name}", ufunc, "repeat") for name, ufunc in _COMBINE.items()},
    **{f"cg{name}": reduction(f"cg{name}", ufunc, "block") for name, ufunc in _COMBINE.items()},
    "cpadd": reduction("cpadd", np.add, "pair"),
}


@dataclass(eq=False)
class MaskSetters:
    """The lines that set the mask. More are added after the call of `leave_mask` is recorded."""

    lines: list[Location] = field(default_factory=list)


@operation(Side.VEC)
def leave_mask(site: Site, mask: int, setter: int, setters: MaskSetters) -> Instr:
    """Ends a kernel that sets the mask; `setters.lines[setter]` did so last. Only its low 128 bits persist."""
    if ~mask & (1 << 128) - 1:
        message = (
            "the vector mask set here is still in force when the kernel ends, and the next kernel inherits it. "
            "Call reset_mask() after its last use"
        )
        site.findings.append(Diagnostic("mask-left-set", "warning", message, (setters.lines[setter],)))
    return Instr(Pipe.S)


@operation(Side.VEC, Trait.BROADCASTS)
def brcb(site: Site, dst: Walk, src: Place, repeat: int) -> Instr:
    """Source element 8r + j fills block j of repeat r."""
    lanes = Lanes(site, lanes_of(dst.place), repeat)
    if lanes.idle:
        return Instr(Pipe.V)
    target = Operand(site, dst, lanes)
    source = site.strided(src, repeat * 8 * src.dtype.size, writes=False, may_overrun=True)
    in_order = target.repeats_itself

    def effect(memory: Memory) -> Run:
        out, values = target.view(memory), memory.view(src, (repeat, 8, 1))

        def run_in_order(_: object) -> None:
            for r, j in np.ndindex(repeat, 8):
                out[r, j] = values[r, j]

        return run_in_order if in_order else lambda _: np.copyto(out, values)

    accesses = source, target.access(site, writes=True)
    instr = vector_instr(site, "simple", src.dtype, [], target.block_addresses, accesses, effect)
    instr.detail = (target,)
    return instr


@operation(Side.VEC, Trait.COPIES_BLOCKS)
def ub_to_ub(site: Site, dst: Place, src: Place, bursts: int, blocks: int, dst_gap: int, src_gap: int) -> Instr:
    """`bursts` runs of `blocks` whole blocks."""
    site.check_counts(n_burst=bursts, burst_len=blocks, dst_stride=dst_gap, src_stride=src_gap)
    if not bursts or not blocks:
        return Instr(Pipe.V)
    run_bytes = blocks * BLOCK_BYTES
    pitches = [(blocks + gap) * BLOCK_BYTES for gap in (src_gap, dst_gap)]
    accesses = [
        site.strided(place, run_bytes, (bursts, pitch), writes=place_index == 1, may_overrun=True)
        for place_index, (place, pitch) in enumerate(zip((src, dst), pitches, strict=True))
    ]

    def effect(memory: Memory) -> Run:
        source = memory.view(src, (bursts, run_bytes), (pitches[0], 1), np.uint8)
        target = memory.view(dst, (bursts, run_bytes), (pitches[1], 1), np.uint8)
        return lambda _: np.copyto(target, source)

    def by_repeat(place: Place, pitch: int) -> Array:
        addresses = place.address + np.add.outer(np.arange(bursts) * pitch, np.arange(blocks) * BLOCK_BYTES).ravel()
        return np.pad(addresses, (0, -addresses.size % 8), "edge").reshape(ceil_div(addresses.size, 8), 8)

    reads, write = [by_repeat(src, pitches[0])], by_repeat(dst, pitches[1])
    return vector_instr(site, "simple", DT.float, reads, write, accesses, effect)
