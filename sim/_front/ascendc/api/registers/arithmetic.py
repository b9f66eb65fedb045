"""The instructions that work lane by lane, and those that convert."""

from ....._isa.machine import DT, DType
from ....._ops.casts import RoundMode
from ....._ops.registers.lanes import Conversion
from ....._ops.vector import Algo
from ...calls import Fields
from ..masks import CASTS_WRAP, CONTROL, KEEPS_INFINITY
from ..vector import ROUND_MODES
from .forms import Form, Takes, instruction

_PLAIN = {"Abs": "abs", "Neg": "neg", "Not": "vnot", "Relu": "relu", "Add": "add", "Sub": "sub", "Mul": "mul"}
_PLAIN |= {"Max": "vmax", "Min": "vmin", "And": "vand", "Or": "vor", "Xor": "vxor", "Prelu": "prelu"}
_PLAIN |= {"AbsSub": "abssub", "FusedAbsSub": "abssub", "ShiftLeft": "shiftl", "ShiftRight": "shiftr"}
_ONTO_DST = {"MulAddDst": "muladddst", "Mula": "muladddst", "MulDstAdd": "muldstadd", "FusedMulDstAdd": "muldstadd"}
_ONTO_DST |= {"Axpy": "axpy"}
_WITH_SCALAR = {"Adds": "adds", "Muls": "muls", "Maxs": "vmaxs", "Mins": "vmins", "LeakyRelu": "lrelu", "Axpy": "axpy"}
_WITH_SCALAR |= {"ShiftLefts": "shiftls", "ShiftRights": "shiftrs"}
_BY_LANE = _PLAIN | _ONTO_DST | _WITH_SCALAR
_SLOW = {"Exp": "exp", "Ln": "ln", "Log": "ln", "Log2": "log2", "Log10": "log10", "Sqrt": "sqrt", "Div": "div"}
_LAYOUTS = {"ONE": 1, "TWO": 2, "THREE": 3}
_CONTROL_RULES = 1 << 60  # and not the cast's own SatMode


@instruction(*_BY_LANE, takes_pairs=True)
def by_lane(form: Form, mode: str, mask: Fields, dst: Fields, *sources: Fields) -> None:
    if sources[-1].dtype.size != dst.dtype.size:
        form.fail("operand", f"the counts are {sources[-1].dtype}, but must be as wide as the {dst.dtype} data")
    operands = [form.vector(each, dst.dtype) for each in (dst, *sources)]
    takes = Takes.SCALAR if form.name in _WITH_SCALAR else Takes.NOTHING
    inputs = operands[form.name not in _ONTO_DST :]
    form.merging(mode, _BY_LANE[form.name], operands[0], inputs, form.mask(mask, dst.dtype), None, takes)


@instruction(*_SLOW, takes_pairs=True)
def slow(form: Form, algorithm: str, is_precise: int, mode: str, mask: Fields, dst: Fields, *sources: Fields) -> None:
    name, algo = _SLOW[form.name], Algo[algorithm]
    if is_precise and algo is Algo.INTRINSIC and dst.dtype is DT.float:
        algo = Algo.DIFF_COMPENSATION if name == "div" else Algo.FAST_INVERSE
    if complaint := algo.complaint(name, dst.dtype):
        form.fail("unsupported", complaint)
    form.merging(mode, name, form.vector(dst), [*map(form.vector, sources)], form.mask(mask, dst.dtype), algo)


def _position(form: Form, layout: str, dst: DType, src: DType) -> int:
    """Of the narrow element within its wide lane."""
    position, ratio = _LAYOUTS.get(layout, 0), max(dst.size, src.size) // min(dst.size, src.size)
    if position >= ratio > 1 and min(dst.bits, src.bits) >= 8:
        form.fail("operand", f"RegLayout::{layout} is outside the {ratio} narrow lanes of {src} to {dst}")
    return position % ratio


@instruction("ExpSub", "FusedExpSub")
def exp_sub(form: Form, layout: str, mode: str, mask: Fields, dst: Fields, a: Fields, b: Fields) -> None:
    sources, lanes = [form.vector(a), form.vector(b)], form.mask(mask, a.dtype)
    part = _position(form, layout, dst.dtype, a.dtype)
    form.merging(mode, "expsub", form.vector(dst), sources, lanes, Algo.INTRINSIC, part=part)


@instruction("Add/carry", "Sub/carry", "AddC", "SubC")
def with_carry(form: Form, mask: Fields, carry: Fields, dst: Fields, a: Fields, b: Fields, *given: Fields) -> None:
    sources = [form.vector(a), form.vector(b), *(form.mask(each, dst.dtype) for each in given)]
    lanes, subtracts, total = form.mask(mask, dst.dtype), form.name.startswith("Sub"), form.temporary(sources[0])
    form.add("addc", total, sources, lanes, subtracts)
    form.add("carry", form.mask(carry, dst.dtype), sources, lanes, subtracts, rides=True)
    form.add("rename", form.vector(dst), [total])


@instruction("Mull")
def wide_product(form: Form, mask: Fields, low: Fields, high: Fields, a: Fields, b: Fields) -> None:
    sources, lanes = [form.vector(a), form.vector(b)], form.mask(mask, a.dtype)
    form.add("mul", product := form.temporary(sources[0]), sources, lanes)
    form.add("mulhi", form.vector(high), sources, lanes, rides=True)
    form.add("rename", form.vector(low), [product])


def _rounding(name: str) -> RoundMode:
    return RoundMode.TO_EVEN if name in ("UNKNOWN", "CAST_NONE") else ROUND_MODES[name]


@instruction("Cast")
def cast(
    form: Form, layout: str, saturation: str, rounding: str, mode: str, mask: Fields, dst: Fields, src: Fields
) -> None:
    word, is_float = form.call[CONTROL], dst.dtype.is_float
    if word & _CONTROL_RULES:
        saturates = not word & (KEEPS_INFINITY if is_float else CASTS_WRAP)
    else:
        saturates = saturation == "SAT" or (saturation == "UNKNOWN" and not is_float)
    widens_integer = not src.dtype.is_float and dst.dtype.size > src.dtype.size
    conversion = Conversion(
        _rounding(rounding),
        _position(form, layout, dst.dtype, src.dtype),
        saturates and dst.dtype is not DT.float,
        not (is_float or saturates or widens_integer),
    )
    form.merging(mode, "cast", form.vector(dst), [form.vector(src)], form.mask(mask, src.dtype), conversion)


@instruction("MulsCast", "FusedMulsCast")
def muls_cast(form: Form, layout: str, mask: Fields, dst: Fields, src: Fields) -> None:
    conversion = Conversion(RoundMode.AWAY_FROM_ZERO, _position(form, layout, dst.dtype, src.dtype), False)
    form.add("muls_cast", form.vector(dst), [form.vector(src)], form.mask(mask, src.dtype), conversion, Takes.SCALAR)


@instruction("Truncate")
def truncate(form: Form, rounding: str, mode: str, mask: Fields, dst: Fields, src: Fields) -> None:
    lanes = form.mask(mask, dst.dtype)
    form.merging(mode, "truncate", form.vector(dst), [form.vector(src)], lanes, _rounding(rounding))


@instruction("Pack", "UnPack")
def change_width(form: Form, part: str, dst: Fields, src: Fields) -> None:
    form.add(form.name.lower(), form.vector(dst), [form.vector(src)], part=int(part == "HIGHEST"))
