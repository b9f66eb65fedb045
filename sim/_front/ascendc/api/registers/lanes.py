"""The instructions that fill, pick, reduce or rearrange lanes."""

from collections.abc import Sequence

from ....._isa.machine import DT, DType
from ....._ops.registers.routine import Register
from ....._ops.registers.trace import COUNTER
from ...calls import Fields
from .forms import UNSIGNED, Form, Takes, instruction

_REDUCTIONS = {"SUM": "add", "MAX": "max", "MIN": "min"}
_WIDER_SUMS = {DT.int16: DT.int, DT.uint16: DT.uint32}


def _movable(dtype: DType) -> DType:
    """The 8-bit and 4-bit floats are only moved here, and go as bytes."""
    return UNSIGNED[1] if dtype.size == 1 and (dtype.is_float or dtype.numpy is None) else dtype


def _fillable(dtype: DType) -> DType:
    return dtype if dtype.numpy else DT.uint8


@instruction("copy", takes_pairs=True)
def copy(form: Form, dst: Fields, src: Fields) -> None:
    """It costs nothing, because the compiler gives both one register."""
    form.add("rename", form.vector(dst), [form.vector(src)])


@instruction("Move", "Copy", "Select", takes_pairs=True)
def select(form: Form, mode: str, mask: Fields, dst: Fields, *sources: Fields) -> None:
    result, *operands = (form.vector(each, _movable(dst.dtype)) for each in (dst, *sources))
    operands += [result] * (mode == "MERGING")
    form.add("select" if len(operands) == 2 else "vcopy", result, operands, form.mask(mask, dst.dtype))


@instruction("Duplicate/all", takes_pairs=True)
def fill(form: Form, dst: Fields) -> None:
    form.add("fill", form.vector(dst, _fillable(dst.dtype)), takes=Takes.SCALAR)


@instruction("Duplicate", takes_pairs=True)
def fill_some(form: Form, mode: str, mask: Fields, dst: Fields) -> None:
    result = form.vector(dst, _fillable(dst.dtype))
    form.merging(mode, "fill", result, [], form.mask(mask, dst.dtype), None, Takes.SCALAR)


@instruction("Duplicate/lane")
def spread_lane(form: Form, part: str, mode: str, mask: Fields, dst: Fields, src: Fields) -> None:
    lanes = form.mask(mask, dst.dtype)
    form.merging(mode, "dup", form.vector(dst), [form.vector(src)], lanes, part=-(part == "HIGHEST"))


@instruction("Arange")
def arange(form: Form, order: str, dst: Fields) -> None:
    result, falls = form.vector(dst), order == "DECREASE_ORDER"
    form.add("arange", result, option=-1 if falls else 1, takes=Takes.SCALAR, part=(result.lanes - 1) * falls)


@instruction("Reduce", "ReduceDataBlock")
def reduce(form: Form, kind: str, mode: str, mask: Fields, dst: Fields, src: Fields) -> None:
    if dst.dtype is not src.dtype and (kind != "SUM" or dst.dtype is not _WIDER_SUMS.get(src.dtype)):
        form.fail("operand", f"cannot reduce {src.dtype} into {dst.dtype}. Use registers of one type")
    name = ("c" if form.name == "Reduce" else "cg") + _REDUCTIONS[kind]
    form.merging(mode, name, form.vector(dst), [form.vector(src)], form.mask(mask, src.dtype))


@instruction("PairReduceElem")
def reduce_pairs(form: Form, mode: str, mask: Fields, dst: Fields, src: Fields) -> None:
    form.merging(mode, "cpadd", form.vector(dst), [form.vector(src)], form.mask(mask, src.dtype))


@instruction("Squeeze", "GatherMask")
def squeeze(form: Form, store: str, mask: Fields, dst: Fields, src: Fields) -> None:
    lanes = form.mask(mask, src.dtype)
    form.add("gather_mask", form.vector(dst), [form.vector(src)], lanes)
    if store == "STORE_REG":
        form.add("tally", COUNTER, [COUNTER], lanes, src.dtype.size, rides=True)


@instruction("ClearSpr")
def clear_counter(form: Form) -> None:
    form.add("fill", COUNTER, takes=Takes.ZERO)


@instruction("Unsqueeze")
def unsqueeze(form: Form, mask: Fields, dst: Fields) -> None:
    form.add("unsqueeze", form.vector(dst), mask=form.mask(mask, dst.dtype))


@instruction("Gather/lanes")
def gather(form: Form, dst: Fields, src: Fields, index: Fields) -> None:
    if index.dtype.is_float or index.dtype.size != src.dtype.size:
        form.fail("operand", f"the index is {index.dtype}, but must be an integer as wide as the {src.dtype} data")
    form.add("gather", form.vector(dst), [form.vector(src), form.vector(index)])


@instruction("Histograms")
def histogram(form: Form, bins: str, kind: str, mask: Fields, dst: Fields, src: Fields) -> None:
    counts, lanes = form.vector(dst), form.mask(mask)
    form.add("histogram", counts, [counts, form.vector(src)], lanes, kind == "ACCUMULATE", part=int(bins == "BIN1"))


def shuffle(form: Form, registers: Sequence[Register]) -> None:
    """Two targets, which may be among the two sources."""
    halves = [form.temporary(dst) for dst in registers[:2]]
    for number, half in enumerate(halves):
        form.add(form.name.lower(), half, registers[2:], option=number)
    for dst, half in zip(registers, halves, strict=False):
        form.add("rename", dst, [half])


@instruction("Interleave", "DeInterleave")
def shuffle_vectors(form: Form, *operands: Fields) -> None:
    shuffle(form, [form.vector(each, _movable(each.dtype)) for each in operands])
