"""The register instructions by name. Where the target is a UB tensor, a name that a2 has too means its UB form."""

import builtins
import functools
from collections.abc import Callable
from typing import Any, TypeVar

from ...._ops.picks import CompareMode
from ...._ops.registers.ordering import VfPipe
from ...._ops.registers.patterns import LoadDist, StoreDist
from ...._ops.vector import Algo
from .. import assign, picks, vector
from ..docstrings import documented, loading, on_masks, on_registers, storing
from ..recorder import misuse
from ..scalars import Number, Size, number
from ..tensors import SlotBuffer, Tensor, View
from . import instructions
from .function import emit
from .instructions import CastConfig
from .values import (
    Declared,
    Formula,
    MaskReg,
    Reg,
    Value,
    binary,
    comparison,
    mask_operand,
    mask_register,
    one_register,
    operand,
)

Function = Callable[..., None]
Mask = Value | None
T = TypeVar("T", bound=Declared)


def _target(dst: Any, kind: type[T]) -> T:
    if not isinstance(dst, kind):
        raise misuse(f"the target must be a {'MaskReg' if kind is MaskReg else 'Reg'}, not {dst!r}")
    return dst


def _write(dst: Any, formula: Formula, mask: Mask = None) -> None:
    formula.mask = mask
    _target(dst, MaskReg if formula._is_mask else Declared).__ilshift__(formula)


def _named(name: str, function: Function, doc: str) -> Function:
    return _or_on_ub(documented(function, doc, name))


def _or_on_ub(function: Function) -> Function:
    name = function.__name__
    on_ub = getattr(picks, name, None) or getattr(vector, name, None)

    @functools.wraps(function)
    def either(dst: Any, *args: Any, **kwargs: Any) -> None:
        (on_ub if on_ub and isinstance(dst, View | SlotBuffer) else function)(dst, *args, **kwargs)

    if on_ub:
        either.__doc__ = f"{function.__doc__}\n\nWith a UB tensor as `dst` it is `ascendsim.a2.{name}`."
    return either


def _binary(name: str) -> Function:
    def function(dst: Reg, src1: Value, src2: Value, mask: Mask = None) -> None:
        _write(dst, binary(name, operand(src1), operand(src2) if isinstance(src2, Value) else src2), mask)

    return _named(name, function, on_registers(name, "src1", "src2"))


def _fused(name: str) -> Function:
    def function(dst: Reg, src0: Value, src1: Value, mask: Mask = None) -> None:
        _write(dst, Formula(name, (operand(src0), operand(src1))), mask)

    return _named(name, function, on_registers(name, "src0", "src1"))


def _unary(name: str) -> Function:
    def function(dst: Reg, src: Value, mask: Mask = None) -> None:
        _write(dst, Formula(name, (operand(src),)), mask)

    return _named(name, function, on_registers(name, "src"))


def _slow(name: str) -> Function:
    def function(dst: Reg, src: Value, mask: Mask = None, *, algo: Algo | None = None) -> None:
        _write(dst, Formula(name, (operand(src),), option=algo), mask)

    return _named(name, function, on_registers(name, "src", slow=True))


def _with_scalar(name: str) -> Function:
    def function(dst: Reg, src: Value, value: Number, mask: Mask = None) -> None:
        _write(dst, Formula(name, (operand(src),), number(value)), mask)

    return _named(name, function, on_registers(name, "src"))


add, sub, mul, vmax, vmin = map(_binary, ("add", "sub", "mul", "vmax", "vmin"))
vand, vor, vxor, prelu = map(_binary, ("vand", "vor", "vxor", "prelu"))
abssub, muladddst, muldstadd = map(_fused, ("abssub", "muladddst", "muldstadd"))
neg, relu, vnot, vcopy, gather_mask, _abs = map(_unary, ("neg", "relu", "vnot", "vcopy", "gather_mask", "abs"))
exp, ln, log2, log10, sqrt = map(_slow, ("exp", "ln", "log2", "log10", "sqrt"))
log = ln
adds, muls, vmaxs, vmins = map(_with_scalar, ("adds", "muls", "vmaxs", "vmins"))
lrelu, axpy, shiftls, shiftrs = map(_with_scalar, ("lrelu", "axpy", "shiftls", "shiftrs"))
cadd, cmax, cmin, cpadd = map(_unary, ("cadd", "cmax", "cmin", "cpadd"))
cgadd, cgmax, cgmin = map(_unary, ("cgadd", "cgmax", "cgmin"))


def abs(*args: Any, **kwargs: Any) -> Any:
    """`abs(dst, src)`. With one argument it is Python's own, which a star import hides."""
    return builtins.abs(args[0]) if len(args) == 1 and not kwargs else _abs(*args, **kwargs)


@_or_on_ub
def div(dst: Reg, src1: Value, src2: Value, mask: Mask = None, *, algo: Algo | None = None) -> None:
    """The register `dst` gets src1 / src2, toward zero for integers. Lanes that `mask` has off become zero."""
    _write(dst, binary("div", operand(src1), src2, algo), mask)


def expsub(dst: Reg, src0: Value, src1: Value, mask: Mask = None, *, algo: Algo | None = None) -> None:
    """exp(src0 - src1), at the cost of exp alone."""
    _write(dst, Formula("expsub", (operand(src0), operand(src1)), option=algo), mask)


@_or_on_ub
def dup(dst: Reg, src: Value | Number, mask: Mask = None) -> None:
    """Every lane gets a scalar, or lane 0 of a register."""
    _write(dst, Formula("dup", (operand(src),)) if isinstance(src, Value) else Formula("fill", (), number(src)), mask)


@_or_on_ub
def cast(dst: Reg, src: Value, config: CastConfig | None = None, mask: Mask = None) -> None:
    """With width ratio q and layout s, wide lane i pairs with narrow lane q * i + s."""
    _write(dst, operand(src).cast(config), mask)


@_or_on_ub
def compare(dst: MaskReg, src1: Value, src2: Value | Number, mode: CompareMode, mask: Mask = None) -> None:
    """The mask `dst` gets `src1 mode src2`, which is false for NaN. Bits that `mask` has off are cleared."""
    _write(dst, comparison(src1, src2, mode), mask)


@_or_on_ub
def select(dst: Reg, src1: Value, src2: Value, mask: Mask = None) -> None:
    """`src1` where the mask is on, else `src2`."""
    _write(dst, Formula("select", (operand(src1), operand(src2))), mask)


@_or_on_ub
def gather(dst: Reg, src: Value, index: Value, mask: Mask = None) -> None:
    """Lane i gets the lane of `src` that lane i of `index` names, modulo their number."""
    _write(dst, Formula("gather", (operand(src), operand(index))), mask)


def arange(dst: Reg, start: Number, increase: bool = True) -> None:
    """Lane i gets start + i, or start - i."""
    _target(dst, Reg).arange(start, increase)


def update_mask(dst: MaskReg, cnt: Size) -> None:
    """Turns on the first `cnt` lanes, then lowers the Var `cnt` by a register's lanes."""
    _target(dst, MaskReg).update(cnt)


def maximum(a: Any, b: Any) -> Any:
    """For the right of `<<=`: the larger of two registers or tensors, or of one and a scalar."""
    return binary("vmax", a, b) if isinstance(a, Value) or isinstance(b, Value) else assign.maximum(a, b)


def minimum(a: Any, b: Any) -> Any:
    """For the right of `<<=`: the smaller of two registers or tensors, or of one and a scalar."""
    return binary("vmin", a, b) if isinstance(a, Value) or isinstance(b, Value) else assign.minimum(a, b)


def _shuffle(name: str, kind: type[Declared], check: Callable[[Any], Value]) -> Function:
    def function(dst0: Any, dst1: Any, src0: Value, src1: Value) -> None:
        sources = check(src0), check(src1)
        halves = [one_register(Formula(name, sources, option=half)) for half in (0, 1)]
        for dst, half in zip((dst0, dst1), halves, strict=True):
            instructions.rename(one_register(_target(dst, kind)), half)

    parts = "bits" if kind is MaskReg else "lanes"
    doc = {
        "interleave": f"Takes {parts} from `src0` and `src1` in turn, and fills `dst0` and then `dst1`.",
        "deinterleave": f"`dst0` gets the even {parts} of `src0` and then of `src1`, and `dst1` the odd ones.",
    }
    return _named("mask_" * (kind is MaskReg) + name, function, doc[name])


interleave, deinterleave = (_shuffle(name, Reg, operand) for name in ("interleave", "deinterleave"))
mask_interleave, mask_deinterleave = (_shuffle(name, MaskReg, mask_operand) for name in ("interleave", "deinterleave"))


def _mask_unary(name: str) -> Function:
    def function(dst: MaskReg, src: Value, mask: Mask = None) -> None:
        _write(dst, Formula(name, (mask_operand(src),)), mask)

    return _named(name, function, on_masks(name, "src"))


def _mask_binary(name: str, instruction: str = "", doc: str = "") -> Function:
    def function(dst: MaskReg, src1: Value, src2: Value, mask: Mask = None) -> None:
        _write(dst, Formula(instruction or name, (mask_operand(src1), mask_operand(src2))), mask)

    return _named(name, function, doc or on_masks(name, "src1", "src2"))


def _mask_half(name: str, doc: str) -> Function:
    def function(dst: MaskReg, src: Value, low_part: bool = True) -> None:
        _write(dst, Formula(name, (mask_operand(src),), option=bool(low_part)))

    return _named(name, function, doc)


mask_not, mask_mov = _mask_unary("mask_not"), _mask_unary("mask_mov")
mask_and, mask_or, mask_xor = map(_mask_binary, ("mask_and", "mask_or", "mask_xor"))
mask_sel = _mask_binary("mask_sel", "select", "The mask `dst` gets `src1` where `mask` is on, else `src2`.")
mask_pack = _mask_half("mask_pack", "The even bits of `src` go to the low half of `dst`, or the high. The rest is off.")
mask_unpack = _mask_half("mask_unpack", "The low half of `src`, or the high, goes to the even bits of `dst`.")


def ub_to_reg(dst: Reg, src: Tensor, blk_stride: Size = 1, mask: Mask = None) -> None:
    """Register block j gets UB block j * blk_stride."""
    instructions.load(one_register(_target(dst, Reg)), src, LoadDist.NORMAL, mask_register(mask), blk_stride)


def reg_to_ub(dst: Tensor, src: Value, blk_stride: Size = 1, mask: Mask = None) -> None:
    """Register block j goes to UB block j * blk_stride."""
    instructions.store(dst, one_register(operand(src)), StoreDist.NORMAL, mask_register(mask), blk_stride)


def ub_to_reg_continuous(dst: Reg, src: Tensor, loaddist: LoadDist = LoadDist.NORMAL) -> None:
    """Loads a register from the start of `src`, in the pattern that `loaddist` names."""
    if not isinstance(loaddist, LoadDist):
        raise misuse(f"loaddist must come from LoadDist, not be {loaddist!r}")
    instructions.load(one_register(_target(dst, Reg)), src, loaddist)


def reg_to_ub_continuous(dst: Tensor, src: Value, mask: Mask = None, storedist: StoreDist = StoreDist.NORMAL) -> None:
    """Stores a register at the start of `dst`, in the pattern `storedist`. `mask` acts on whole 32-byte blocks."""
    if not isinstance(storedist, StoreDist):
        raise misuse(f"storedist must come from StoreDist, not be {storedist!r}")
    instructions.store(dst, one_register(operand(src)), storedist, mask_register(mask))


def _load(pattern: LoadDist) -> Function:
    return _named(
        f"ub_to_reg_{pattern.value}", lambda dst, src: ub_to_reg_continuous(dst, src, pattern), loading(pattern.value)
    )


def _store(pattern: StoreDist) -> Function:
    return _named(
        f"reg_to_ub_{pattern.value}",
        lambda dst, src, mask=None: reg_to_ub_continuous(dst, src, mask, pattern),
        storing(pattern.value),
    )


ub_to_reg_normal, reg_to_ub_normal = ub_to_reg, reg_to_ub
ub_to_reg_single = _load(LoadDist.SINGLE_VALUE)
ub_to_reg_unpack, ub_to_reg_unpack4 = _load(LoadDist.UNPACK), _load(LoadDist.UNPACK4)
ub_to_reg_upsample, ub_to_reg_downsample = _load(LoadDist.UPSAMPLE), _load(LoadDist.DOWNSAMPLE)
ub_to_reg_brcb = _load(LoadDist.BRCB)
reg_to_ub_single = _store(StoreDist.SINGLE_VALUE)
reg_to_ub_downsample, reg_to_ub_pack4 = _store(StoreDist.DOWNSAMPLE), _store(StoreDist.PACK4)


def ub_to_reg_gather(dst: Reg, src: Tensor, index: Value, mask: Mask = None) -> None:
    """Lane i gets the element of `src` that lane i of `index` names."""
    _target(dst, Reg).ub_gather(src, index, mask)


def reg_to_ub_scatter(dst: Tensor, src: Value, index: Value, mask: Mask = None) -> None:
    """Lane i goes to the element of `dst` that lane i of `index` names. The indices must all differ."""
    instructions.indexed("store", one_register(operand(src)), dst, one_register(operand(index)), mask_register(mask))


def vf_barrier(src: VfPipe, dst: VfPipe) -> None:
    """Later accesses of kind `dst` wait until the earlier ones of kind `src` are complete."""
    if not (isinstance(src, VfPipe) and isinstance(dst, VfPipe)):
        raise misuse("vf_barrier takes two members of VfPipe, such as vf_barrier(VfPipe.STORE, VfPipe.LOAD)")
    emit("barrier", None, option=(src.value, dst.value))


__all__ = [
    "abs",
    "abssub",
    "add",
    "adds",
    "arange",
    "axpy",
    "cadd",
    "cast",
    "cgadd",
    "cgmax",
    "cgmin",
    "cmax",
    "cmin",
    "compare",
    "cpadd",
    "deinterleave",
    "div",
    "dup",
    "exp",
    "expsub",
    "gather",
    "gather_mask",
    "interleave",
    "ln",
    "log",
    "log2",
    "log10",
    "lrelu",
    "mask_and",
    "mask_deinterleave",
    "mask_interleave",
    "mask_mov",
    "mask_not",
    "mask_or",
    "mask_pack",
    "mask_sel",
    "mask_unpack",
    "mask_xor",
    "maximum",
    "minimum",
    "mul",
    "muladddst",
    "muldstadd",
    "muls",
    "neg",
    "prelu",
    "reg_to_ub",
    "reg_to_ub_continuous",
    "reg_to_ub_downsample",
    "reg_to_ub_normal",
    "reg_to_ub_pack4",
    "reg_to_ub_scatter",
    "reg_to_ub_single",
    "relu",
    "select",
    "shiftls",
    "shiftrs",
    "sqrt",
    "sub",
    "ub_to_reg",
    "ub_to_reg_brcb",
    "ub_to_reg_continuous",
    "ub_to_reg_downsample",
    "ub_to_reg_gather",
    "ub_to_reg_normal",
    "ub_to_reg_single",
    "ub_to_reg_unpack",
    "ub_to_reg_unpack4",
    "ub_to_reg_upsample",
    "update_mask",
    "vand",
    "vcopy",
    "vf_barrier",
    "vmax",
    "vmaxs",
    "vmin",
    "vmins",
    "vnot",
    "vor",
    "vxor",
]
