"""UB-to-UB arithmetic on pipe V: element-wise operations, casts, broadcast and copy."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._device import Device
from .._diagnostics import Diagnostic, Location
from .._isa.advice import Advice
from .._isa.instr import Args, Instr, Operation, Trait
from .._isa.machine import BLOCK_BYTES, DT, DType, Pipe, Side, ceil_div
from .._isa.memory import Access, Array, Effect, Memory, Place, Run
from .._isa.rules import Form, rules_for
from .base import Site, operation
from .casts import TO_WHOLE, RoundMode, convert, pack_int4, scalar_as, unpack_int4, widen
from .overlap import check_apart, overlap_fault
from .vector_cost import vector_instr
from .vector_forms import dtypes, not_simulated, tags, typed
from .walk import FULL_MASK, Compute, Lanes, Operand, Walk, check_within_ub, in_step, lanes_of, mapped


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
    on_integers: Callable[..., Array] | None = None  # where that is another function
    on_bits: bool = False  # it takes floats as their bit patterns
    shifts: bool = False  # its scalar counts bits
    estimated: bool = False  # some chips only come near the result


def flush_subnormals(x: Array, dtype: DType) -> Array:
    tiny = 2.0**-14 if dtype is DT.half else 2.0**-126
    return np.where(np.abs(x) < tiny, np.copysign(np.float32(0), x), x)


def under_algo(name: str, formula: Formula, algo: Algo) -> Formula:
    """`formula` on a chip that flushes. Only the fast inverse square root differs: it loses inputs above 2**126."""
    if algo is not Algo.FAST_INVERSE or name not in ("sqrt", "rsqrt"):
        return formula
    lost = np.float32(0 if name == "sqrt" else np.inf)
    return formula._replace(function=lambda x: np.where((x > 2.0**126) & (x < np.inf), lost, formula.function(x)))


def truncated_div(a: Any, b: Array) -> Array:
    """Integers divide toward zero."""
    return np.divide(a, b) if b.dtype.kind == "f" else (a - np.fmod(a, b)) // b  # type: ignore[no-any-return]


def _compute(formula: Formula, dtype: DType, source_type: DType, flush: bool) -> Compute:
    """A scalar has the type of the sources."""
    function = formula.function if dtype.is_float else formula.on_integers or formula.function
    if formula.on_bits:
        return lambda sources, *_: function(*(x.view(f"u{dtype.size}") for x in sources)).view(dtype.storage)
    in_place = isinstance(function, np.ufunc) and dtype is DT.float and not flush

    def compute_in_place(sources: Sequence[Array], data: Any, out: Array | None) -> Array:
        return function(*sources, np.float32(data[0]), out=out) if data else function(*sources, out=out)

    def compute(sources: Sequence[Array], data: Any, _: Array | None) -> Array:
        values = [widen(source) for source in sources]
        if source_type is not dtype:  # their blocks hold different numbers of lanes
            values = [value.reshape(len(value), -1) for value in values]
        if flush:
            values = [flush_subnormals(value, dtype) for value in values]
        result = np.asarray(function(*values, *(scalar_as(value, source_type) for value in data or ())))
        if flush:
            result = flush_subnormals(result, dtype)
        result = np.atleast_1d(result)
        return convert(result, dtype) if dtype.is_float else result.astype(dtype.storage, copy=False)

    return compute_in_place if in_place else compute


def _check_overlaps(site: Site, target: Operand, sources: Sequence[Operand], may_accumulate: bool) -> None:
    """With `may_accumulate`, the second source can be a running result."""
    for position, source in enumerate(sources):
        if not target.region.overlaps(source.region) or (in_step(target, source) and not target.repeats_itself):
            continue
        running = may_accumulate and not (target.rep_stride and source.rep_stride)
        if fault := overlap_fault(target.reach(), source.reach(), accumulates=running and position == 1):
            swap = ". A running result is allowed as the second source" * (running and position == 0)
            site.report("overlap", fault + swap)
            return


def mapped_instr(
    site: Site,
    cost_class: str,
    target: Operand,
    sources: Sequence[Operand],
    effect: Effect,
    other_reads: Sequence[Access] = (),
    slowdown: float = 1,
    may_accumulate: bool = False,
) -> Instr:
    """An instruction that writes an element for each one that it reads."""
    accesses = [*(source.access(site, writes=False) for source in sources), *other_reads]
    accesses.append(target.access(site, writes=True))
    check_within_ub(site, [target, *sources])
    _check_overlaps(site, target, sources, may_accumulate)
    widest = max((operand.place.dtype for operand in (target, *sources)), key=lambda dtype: dtype.bits)
    reads, write = [source.block_addresses for source in sources], target.block_addresses
    counted = target.lanes.count is not None
    instr = vector_instr(site, cost_class, widest, reads, write, accesses, effect, counted=counted, slowdown=slowdown)
    instr.detail = (target, *sources)
    return instr


def computed_instr(
    site: Site,
    cost_class: str,
    lanes: Lanes,
    dst: Walk,
    srcs: Sequence[Walk],
    compute: Compute,
    slowdown: float = 1,
    *,
    reads_dst: bool = False,
    may_accumulate: bool = False,
) -> Instr:
    if lanes.idle:
        return Instr(Pipe.V)
    target, *sources = (Operand(site, x, lanes, "two sources" if len(srcs) > 1 else "one source") for x in (dst, *srcs))
    sources = [target] * reads_dst + sources
    return mapped_instr(
        site, cost_class, target, sources, mapped(target, sources, compute), (), slowdown, may_accumulate
    )


def _vet_shift(site: Site, dtype: DType, data: tuple[int]) -> Iterator[Diagnostic]:
    bounded = rules_for(site.device).behaviour("shifts end at the width")
    if data[0] < 0 or (bounded and data[0] > dtype.bits):
        allowed = f"0 to {dtype.bits}" if bounded else "0 or more"
        yield site.finding(
            "limit",
            f"the shift is {data[0]}, but {site.device.name} shifts {dtype} by {allowed} bits. Clamp it, and use "
            "the opposite shift for a negative one",
        )


def elementwise(name: str, formula: Formula, rule: str | None = None) -> Operation:
    """An operation whose scalar operands come as `data`. `rule` names its row in the table of legal types."""

    def resolve(
        site: Site,
        dst: Walk,
        srcs: tuple[Walk, ...],
        repeat: int = 0,
        mask: int = FULL_MASK,
        count: int | None = None,
        algo: Algo = Algo.INTRINSIC,
    ) -> Instr:
        vector, rules, dtype = site.device.vector, rules_for(site.device), dst.place.dtype
        source_type = srcs[0].place.dtype if srcs else dtype
        lanes = Lanes(site, lanes_of(dst.place), repeat, mask, count)
        flushes = formula.flushes and vector.flushes_subnormals and dtype.is_float
        used = under_algo(name, formula, algo) if flushes else formula
        compute = _compute(used, dtype, source_type, flushes and not algo.keeps_subnormals)
        slowdown = vector.keep_subnormals_factor if flushes and algo.keeps_subnormals else 1
        accumulates = name in rules.behaviour("accumulating operations") and dtype.name in rules.behaviour(
            "accumulating types"
        )
        instr = computed_instr(
            site,
            formula.cost_class,
            lanes,
            dst,
            srcs,
            compute,
            slowdown,
            reads_dst=formula.reads_dst,
            may_accumulate=accumulates,
        )
        if source_type is not dtype and instr.accesses:
            check_apart(site, instr.accesses[-1], *instr.accesses[formula.reads_dst : -1])
        if formula.shifts:
            instr.vet = lambda _: partial(_vet_shift, site, dtype)
        if formula.estimated and (error := rules.behaviour("error of estimates")):
            site.report(
                "approximate",
                f"{site.device.name} only estimates this, with a relative error of up to about {error:g}, in float "
                "too. The values here are exact. Where that matters, use sqrt and div",
                "note",
            )
        return instr

    def refusal(device: Device, args: Args) -> str | None:
        algo = args.get("algo", Algo.INTRINSIC)
        return not_simulated(device, args) or algo.complaint(name, args["dst"].place.dtype)

    forms = typed(rule, "srcs", "dst") if rule else None
    return Operation(
        name, Side.VEC, resolve, refusal, formula.traits, forms, exact=formula.function if formula.wraps else None
    )


FORMULAS = {
    "add": Formula(np.add, wraps=True),
    "sub": Formula(np.subtract, wraps=True),
    "mul": Formula(np.multiply, wraps=True),
    "div": Formula(np.divide, "div", flushes=True, on_integers=truncated_div),
    "vmax": Formula(np.maximum),
    "vmin": Formula(np.minimum),
    "vand": Formula(np.bitwise_and),
    "vor": Formula(np.bitwise_or),
    "muladddst": Formula(lambda dst, a, b: dst + a * b, reads_dst=True),
    "exp": Formula(np.exp, "exp", flushes=True),
    "ln": Formula(np.log, "exp", flushes=True),
    "sqrt": Formula(np.sqrt, "exp", flushes=True),
    "rec": Formula(np.reciprocal, flushes=True, on_integers=partial(truncated_div, 1), estimated=True),
    "rsqrt": Formula(lambda x: 1 / np.sqrt(x), flushes=True, estimated=True),
    "abs": Formula(np.abs),
    "relu": Formula(lambda x: np.maximum(x, 0)),
    "vnot": Formula(np.invert, on_bits=True),
    "adds": Formula(np.add, wraps=True),
    "muls": Formula(np.multiply, wraps=True),
    "vmaxs": Formula(np.maximum),
    "vmins": Formula(np.minimum),
    "lrelu": Formula(lambda x, slope: np.where(x > 0, x, x * slope)),
    "axpy": Formula(lambda dst, x, factor: dst + x * factor, reads_dst=True),
    "shiftls": Formula(np.left_shift, shifts=True),
    "shiftrs": Formula(np.right_shift, shifts=True),
    "shiftrs_round": Formula(lambda x, bits: (x >> bits) + (x >> (bits - 1) & 1) if bits else x, shifts=True),
    "dup": Formula(lambda value: value, traits=(Trait.ELEMENTWISE, Trait.FILLS)),
}
ELEMENTWISE = {name: elementwise(name, formula, name.removesuffix("_round")) for name, formula in FORMULAS.items()}


def _cast_forms(args: Args) -> Iterator[Form]:
    yield Form("cast", (*dtypes(args["src"]), *dtypes(args["dst"])), tags(args))


@operation(Side.VEC, refusal=not_simulated, forms=_cast_forms)
def cast(
    site: Site,
    dst: Walk,
    src: Walk,
    mode: RoundMode,
    repeat: int = 0,
    mask: int = FULL_MASK,
    count: int | None = None,
) -> Instr:
    """A repeat holds 256 bytes of the wider type. From float to float it rounds to whole numbers."""
    dtype = dst.place.dtype
    to_whole = dtype is src.place.dtype is DT.float and mode is not RoundMode.NONE
    if (src.place.dtype, dtype) == (DT.int, DT.half):
        message = (
            "from int to half the chip ignores the mode, and multiplies by a scale register that is taken to hold 1 "
            "here. To be sure of the result, cast in steps: int to float to half"
        )
        site.report("approximate", message, "note")
    lanes = Lanes(site, min(lanes_of(dst.place), lanes_of(src.place)), repeat, mask, count)
    if dtype is DT.int4 and lanes.active is not None and (lanes.active[:, ::2] != lanes.active[:, 1::2]).any():
        site.fail("alignment", "int4 is written two to a byte, so the count or mask must cover whole pairs")

    def compute(sources: Sequence[Array], *_: Any) -> Array:
        values = unpack_int4(sources[0]) if src.place.dtype is DT.int4 else sources[0]
        values = TO_WHOLE[mode](values) if to_whole else values
        return pack_int4(convert(values, DT.int8, mode)) if dtype is DT.int4 else convert(values, dtype, mode)

    return computed_instr(site, "cast", lanes, dst, [src], compute)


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
            f"{Advice.RESET_MASK()}"
        )
        site.findings.append(Diagnostic("mask-left-set", "warning", message, (setters.lines[setter],)))
    return Instr(Pipe.S)


@operation(Side.VEC, Trait.BROADCASTS, refusal=not_simulated, forms=typed("brcb", "src", "dst"))
def brcb(site: Site, dst: Walk, src: Place, repeat: int) -> Instr:
    """Source element 8r + j fills block j of repeat r."""
    lanes = Lanes(site, lanes_of(dst.place), repeat)
    if lanes.idle:
        return Instr(Pipe.V)
    target = Operand(site, dst, lanes, "one source")
    source = site.strided(src, repeat * 8 * src.dtype.size, writes=False, may_overrun=True)
    in_order = target.repeats_itself

    def effect(memory: Memory) -> Run:
        out, values = target.view(memory), memory.view(src, (repeat, 8, 1))

        def run_in_order(_: object) -> None:
            for r, j in np.ndindex(repeat, 8):
                out[r, j] = values[r, j]

        return run_in_order if in_order else lambda _: np.copyto(out, values)

    accesses = source, target.access(site, writes=True)
    check_apart(site, accesses[1], source)
    instr = vector_instr(site, "simple", src.dtype, [], target.block_addresses, accesses, effect)
    instr.detail = (target,)
    return instr


@operation(Side.VEC, Trait.COPIES_BLOCKS)
def ub_to_ub(site: Site, dst: Place, src: Place, bursts: int, blocks: int, dst_gap: int, src_gap: int) -> Instr:
    """`bursts` runs of `blocks` whole blocks."""
    site.check_counts(n_burst=bursts, burst_len=blocks, dst_stride=dst_gap, src_stride=src_gap)
    if not bursts or not blocks:
        return Instr(Pipe.V)
    gap = max(src_gap, dst_gap) * (bursts > 1)
    site.check_fields("UB to UB", the_number_of_bursts=bursts, a_burst_in_blocks=blocks, a_gap_in_blocks=gap)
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
