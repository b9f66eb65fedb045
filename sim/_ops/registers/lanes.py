"""What each register instruction computes, for many registers at once.

A function takes its sources as [register, lane] arrays, then its scalar as a number or a column, then the mask
if it has one. It returns anything that broadcasts to [register, lane].
"""

from collections.abc import Callable
from enum import Enum
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._device import Device
from ..._isa.machine import DT, DType
from ..._isa.memory import Array
from ..casts import TO_WHOLE, RoundMode, convert, widen
from ..vector import FORMULAS, Formula, flush_subnormals, under_algo
from . import integers
from .reductions import extremes, sums
from .routine import Instruction

Compute = Callable[..., Array]


class MaskType(Enum):
    """Which lanes a new mask has on."""

    ALL = "all"
    NONE = "none"
    LOWEST1 = 1
    LOWEST2 = 2
    LOWEST3 = 3
    LOWEST4 = 4
    LOWEST8 = 8
    LOWEST16 = 16
    LOWEST32 = 32
    LOWEST64 = 64
    LOWEST128 = 128
    LOWHALF = "half"
    LOWQUAT = "quarter"
    MULTI3 = "every third"
    MULTI4 = "every fourth"


class Conversion(NamedTuple):
    """The option of a cast."""

    mode: RoundMode
    position: int  # of the narrow element within its wide lane
    saturate: bool
    wraps: bool = False  # an integer that does not fit keeps its low bits


class Rule(NamedTuple):
    """`timing` is a key of the device's `registers.latency_cycles`."""

    build: Callable[[Instruction, Device], Compute]
    timing: str = "other"
    slow: bool = False  # runs at `slow_elements_per_cycle`, and takes `algo=`
    single_issue: bool = False


def _masked(compute: Compute, instruction: Instruction) -> Compute:
    """Lanes that are off become zero. After an operation on typed masks they keep their bit, the last source."""
    if instruction.mask is None:
        return compute
    if instruction.name.startswith("mask_") and not instruction.mask.spacing:
        old = len(instruction.sources) - 1
        return lambda *args: np.where(args[-1], compute(*args[:old], *args[old + 1 : -1]), args[old])

    def zeroing(*args: Array) -> Array:
        result = compute(*args[:-1])
        return result if args[-1].all() else np.where(args[-1], result, np.zeros((), result.dtype))

    return zeroing


def _moving(function: Compute, **how: Any) -> Rule:
    """An instruction that works on lanes as they are stored."""
    return Rule(lambda instruction, _: _masked(function, instruction), **how)


def _narrow(values: Array, dtype: DType) -> Array:
    return convert(np.atleast_1d(values), dtype) if dtype.is_float else values.astype(dtype.storage, copy=False)


def _flushed(values: Array, dtype: DType) -> Array:
    """Looking for subnormals is several times quicker than flushing, and there are seldom any."""
    below = values.view(np.uint32) << 1  # drops the sign
    below -= 1  # and takes zero to the top
    smallest_normal = (113 if dtype is DT.half else 1) << 24
    return flush_subnormals(values, dtype) if below.min() < smallest_normal - 1 else values


def _arithmetic(formula: Compute, timing: str = "other", *, slow: bool = False) -> Rule:
    def build(instruction: Instruction, device: Device) -> Compute:
        dtype, algo = instruction.dtype, instruction.option
        flushes = slow and dtype.is_float and device.vector.flushes_subnormals
        function = under_algo(instruction.name, Formula(formula), algo).function if flushes else formula

        def plain(*args: Array) -> Array:
            return _narrow(function(*map(widen, args)), dtype)

        def flushing(*args: Array) -> Array:
            result = function(*(_flushed(widen(arg), dtype) for arg in args))
            return _narrow(_flushed(result, dtype), dtype)

        return _masked(flushing if flushes and not algo.keeps_subnormals else plain, instruction)

    return Rule(build, timing, slow)


def _divide(a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        return np.divide(a, b)
    return (a - np.fmod(a, b)) // b  # type: ignore[no-any-return]


def _reduction(function: Compute, timing: str) -> Rule:
    return Rule(lambda i, _: partial(function, i.name, i.dtype), timing, single_issue=True)


def _expsub(instruction: Instruction, device: Device) -> Compute:
    """Into a float register, half sources give their even lanes, or their odd ones."""
    compute = _arithmetic(lambda a, b: np.exp(a - b), slow=True).build(instruction, device)
    lanes = instruction.dst.lanes  # type: ignore[union-attr]
    return lambda *args: compute(*(arg[:, instruction.part :: arg.shape[1] // lanes] for arg in args))


def _cast(instruction: Instruction, _: Device) -> Compute:
    dtype, source = instruction.dtype, instruction.sources[0]
    mode, position, saturate, wraps = instruction.option
    ratio = max(dtype.size, source.dtype.size) // min(dtype.size, source.dtype.size)

    def converted(values: Array) -> Array:
        return (
            convert(values, DT.int64, mode).astype(dtype.storage) if wraps else convert(values, dtype, mode, saturate)
        )

    def widening(values: Array) -> Array:
        return converted(values[:, position::ratio])

    def narrowing(values: Array) -> Array:
        narrow = converted(values).view(f"u{dtype.size}")
        wide = narrow.astype(f"u{source.dtype.size}", order="C")
        return (wide << position * dtype.bits if position else wide).view(dtype.storage)

    compute = narrowing if dtype.size < source.dtype.size else widening
    if instruction.mask and instruction.mask.dtype.size != dtype.size:
        return lambda values, mask: compute(np.where(mask, values, np.zeros((), values.dtype)))
    return _masked(compute, instruction)


def _compare(instruction: Instruction, _: Device) -> Compute:
    return _masked(lambda a, b: instruction.option.test(widen(a), widen(b)), instruction)


def _lane_numbers(instruction: Instruction) -> Array:
    return np.arange(instruction.dst.lanes)[None]  # type: ignore[union-attr]


def _arange(instruction: Instruction, _: Device) -> Compute:
    steps = _lane_numbers(instruction) * instruction.option + instruction.part
    return lambda start: _narrow(start + steps.astype(start.dtype), instruction.dtype)


def fixed_mask(kind: MaskType | int, lanes: int) -> Array:
    """A number gives the bits themselves."""
    lane = np.arange(lanes)
    if isinstance(kind, int):
        return np.array([kind >> i & 1 for i in range(lanes)], bool)
    counts = {
        MaskType.ALL: lane.size,
        MaskType.NONE: 0,
        MaskType.LOWHALF: lane.size // 2,
        MaskType.LOWQUAT: lane.size // 4,
    }
    period = {MaskType.MULTI3: 3, MaskType.MULTI4: 4}.get(kind)
    return lane % period == 0 if period else lane < counts.get(kind, kind.value)


def _new_mask(instruction: Instruction, _: Device) -> Compute:
    bits = fixed_mask(instruction.option, _lane_numbers(instruction).size)[None]
    return lambda: bits


def _update_mask(instruction: Instruction, _: Device) -> Compute:
    lane = _lane_numbers(instruction)
    return lambda count: lane < count


def _select(a: Array, b: Array, mask: Array | None = None) -> Array:
    return a if mask is None else np.where(mask, a, b)


def _gather_mask(values: Array, mask: Array | None = None) -> Array:
    if mask is None:
        return values
    kept = np.where(mask, values, np.zeros((), values.dtype))
    return np.take_along_axis(kept, np.argsort(~mask, axis=1, kind="stable"), axis=1)


def _halves(arrange: Compute) -> Rule:
    """`arrange` gives both results side by side, and the option says which of them this instruction writes."""
    return Rule(lambda i, _: lambda a, b: np.hsplit(arrange(a, b), 2)[i.option], single_issue=True)


def _mask_pack(instruction: Instruction, _: Device) -> Compute:
    order = 1 if instruction.option else -1
    return lambda bits: np.hstack([bits[:, ::2], np.zeros_like(bits[:, ::2])][::order])


def _mask_unpack(instruction: Instruction, _: Device) -> Compute:
    def compute(bits: Array) -> Array:
        result = np.zeros(bits.shape, bool)
        result[:, ::2] = np.hsplit(bits, 2)[not instruction.option]
        return result

    return compute


def _truncate(instruction: Instruction, _: Device) -> Compute:
    return _masked(lambda x: convert(TO_WHOLE[instruction.option](widen(x)), instruction.dtype), instruction)


def _muls_cast(instruction: Instruction, device: Device) -> Compute:
    cast = _cast(instruction, device)
    return lambda values, scalar, *mask: cast(values * scalar, *mask)


def _with_option(function: Compute, timing: str = "other") -> Rule:
    return Rule(lambda instruction, _: _masked(partial(function, instruction.option), instruction), timing)


_SHARED = {
    "add": ("add", "sub", "adds"),
    "mul": ("mul", "muls", "muladddst", "axpy", "lrelu"),
    "max": ("vmax", "vmin", "vmaxs", "vmins", "relu"),
    "other": ("abs", "shiftls", "shiftrs"),
}


def _bitwise(ufunc: np.ufunc) -> Rule:
    """On the bits of any type."""
    return _moving(lambda *args: ufunc(*(x.view(f"u{x.itemsize}") for x in args)).view(args[0].dtype))


RULES: dict[str, Rule] = {
    **{name: _arithmetic(FORMULAS[name].function, timing) for timing, names in _SHARED.items() for name in names},
    **dict.fromkeys(("cadd", "cgadd"), _reduction(sums, "reduce_sum")),
    **dict.fromkeys(("cmax", "cmin", "cgmax", "cgmin"), _reduction(extremes, "reduce_max")),
    "cpadd": _reduction(sums, "add"),
    "div": _arithmetic(_divide, "div", slow=True),
    "sqrt": _arithmetic(np.sqrt, "div", slow=True),
    "exp": _arithmetic(np.exp, "exp", slow=True),
    "expsub": Rule(_expsub, "exp", slow=True),
    "ln": _arithmetic(np.log, "exp", slow=True),
    "log2": _arithmetic(np.log2, "exp", slow=True),
    "log10": _arithmetic(np.log10, "exp", slow=True),
    "neg": _arithmetic(np.negative),
    "prelu": _arithmetic(FORMULAS["lrelu"].function, "mul"),
    "abssub": _arithmetic(lambda a, b: np.maximum(a, b) - np.minimum(a, b), "add"),
    "muldstadd": _arithmetic(lambda dst, a, b: dst * a + b, "mul"),
    "fill": _arithmetic(lambda value: value),
    "vand": _bitwise(np.bitwise_and),
    "vor": _bitwise(np.bitwise_or),
    "vxor": _bitwise(np.bitwise_xor),
    "vnot": _bitwise(np.invert),
    "vcopy": _moving(lambda values: values),
    "dup": Rule(lambda i, _: _masked(lambda values: values[:, i.part, None], i)),
    "shiftl": _moving(np.left_shift),
    "shiftr": _moving(np.right_shift),
    "addc": _with_option(integers.sum_with_carry, "add"),
    "carry": _with_option(integers.carry_out, "add"),
    "mulhi": _moving(integers.high_product, timing="mul"),
    "truncate": Rule(_truncate, "cast"),
    "muls_cast": Rule(_muls_cast, "mul"),
    "pack": Rule(lambda i, _: partial(integers.packed, i.part, i.dtype), single_issue=True),
    "unpack": Rule(lambda i, _: partial(integers.unpacked, i.part, i.dtype), single_issue=True),
    "unsqueeze": Rule(lambda i, _: partial(integers.ranks, i.dtype), single_issue=True),
    "histogram": Rule(lambda i, _: partial(integers.histogram, i.part, i.option), single_issue=True),
    "tally": Rule(lambda i, _: partial(integers.tally, i.option)),
    "mask_of_bits": Rule(lambda i, _: partial(integers.mask_of_bits, i.part)),
    "cast": Rule(_cast, "cast"),
    "compare": Rule(_compare, "max"),
    "select": Rule(lambda *_: _select, "max"),
    "arange": Rule(_arange),
    "gather": _moving(lambda x, index: np.take_along_axis(x, index.astype(int) % x.shape[1], 1), single_issue=True),
    "gather_mask": Rule(lambda *_: _gather_mask, single_issue=True),
    "interleave": _halves(lambda a, b: np.stack((a, b), axis=2).reshape(len(a), -1)),
    "deinterleave": _halves(lambda a, b: np.hstack((a[:, ::2], b[:, ::2], a[:, 1::2], b[:, 1::2]))),
    "new_mask": Rule(_new_mask),
    "update_mask": Rule(_update_mask),
    "mask_not": _moving(np.logical_not),
    "mask_mov": _moving(lambda bits: bits),
    "mask_and": _moving(np.logical_and),
    "mask_or": _moving(np.logical_or),
    "mask_xor": _moving(np.logical_xor),
    "mask_pack": Rule(_mask_pack),
    "mask_unpack": Rule(_mask_unpack),
}
