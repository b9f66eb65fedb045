"""Loads of fractals into L0A and L0B."""

from ...._isa.machine import Side, Space
from ...._isa.rules import rules_for
from ...._ops.fractal_loads import Step, load_fractals, square_fractals
from ...._ops.raw_loads import FRACTAL_BYTES
from ...._ops.sparse import load_sparse_raw
from ..calls import Call, Fields, Tensor, api
from .cube_operands import expect, require

_ONE = Step(1, 0, 0)


def _load(call: Call, dst: Tensor, src: Tensor, start: int, *steps: Step, transpose: bool, **more: object) -> None:
    expect(call, "the source", src, Space.L1, Space.GM)
    expect(call, "the target", dst, Space.L0A, Space.L0B, *[Space.L1] * (src.space is Space.GM))
    if transpose and src.space is Space.GM:
        call.fail("operand", "nothing is transposed on the way from GM. Load it into L1, and transpose it from there")
    source = src.shifted(start * FRACTAL_BYTES)
    call.emit(load_fractals, dst=dst, src=source, steps=steps, transpose=transpose, bypass_l2=src.bypass_l2, **more)


@api("LoadData/2d", side=Side.CUBE)
def load_2d(call: Call, dst: Tensor, src: Tensor, p: Fields) -> None:
    if p.ifTranspose and src.dtype.bits != 16:
        call.fail("operand", f"ifTranspose takes only 16-bit types, not {src.dtype}. Use LoadDataWithTranspose")
    if (
        p.dstGap
        and p.repeatTimes > 1
        and dst.space is not Space.L1
        and not rules_for(call.device).behaviour("the gap of a 2D load")
    ):
        call.report(
            "unsupported",
            f"the reference says that {call.device.name} ignores dstGap, which is {p.dstGap} here and is obeyed. Use "
            "LoadData2DParamsV2, whose dstStride does the same",
            "note",
        )
    repeats, start, first = Step(p.repeatTimes, p.srcStride, 1 + p.dstGap), p.startIndex, 0
    if p.addrMode and p.repeatTimes:
        start, first = start - (repeats.times - 1) * repeats.src, (repeats.times - 1) * repeats.dst
        repeats = repeats._replace(dst=-repeats.dst)
    _load(call, dst, src, start, repeats, *[_ONE] * p.ifTranspose, transpose=bool(p.ifTranspose), first=first)


@api("LoadData/v2", side=Side.CUBE)
def load_block(call: Call, dst: Tensor, src: Tensor, p: Fields) -> None:
    require(call, "the 2D load with two strides", "Use LoadData2DParams, once for each band of 16 rows")
    start = p.kStartPosition * abs(p.srcStride) + p.mStartPosition
    if not p.ifTranspose:
        _load(call, dst, src, start, Step(p.kStep, p.srcStride, p.dstStride), Step(p.mStep, 1, 1), transpose=False)
        return
    square = square_fractals(src.dtype)
    name, count = ("kStep", p.kStep) if src.dtype.bits > 16 else ("mStep", p.mStep)
    if count % square:
        call.fail("alignment", f"to transpose {src.dtype}, {name} must be a multiple of {square}, but it is {count}")
    if src.dtype.bits > 16:
        steps = (
            Step(p.kStep // square, square * p.srcStride, 1),
            Step(p.mStep, 1, square * p.dstStride),
            Step(square, p.srcStride, p.dstStride),
        )
    else:
        steps = Step(p.kStep, p.srcStride, square), Step(p.mStep // square, square, p.dstStride), Step(square, 1, 1)
    _load(call, dst, src, start, *steps, transpose=True)


@api("LoadDataWithTranspose", side=Side.CUBE)
def load_squares(call: Call, dst: Tensor, src: Tensor, p: Fields) -> None:
    _load_squares(call, dst, src, p, square_fractals(src.dtype), 1)


@api("LoadDataWithTranspose/v2", side=Side.CUBE)
def load_squares_by_fractals(call: Call, dst: Tensor, src: Tensor, p: Fields) -> None:
    require(call, "the 2D load with two strides", "Use LoadData2dTransposeParams")
    _load_squares(call, dst, src, p, 1, 1 + p.srcFracGap)


def _load_squares(call: Call, dst: Tensor, src: Tensor, p: Fields, unit: int, inner_stride: int) -> None:
    repeats = Step(p.repeatTimes, unit * p.srcStride * (-1 if p.addrMode else 1), 1 + p.dstGap)
    square = Step(square_fractals(src.dtype), inner_stride, 1 + p.dstFracGap)
    _load(call, dst, src, unit * p.startIndex, repeats, square, transpose=True, rule="a load of squares")


@api("LoadDataWithSparse", side=Side.CUBE)
def load_sparse(call: Call, dst: Tensor, src: Tensor, index: Tensor, p: Fields) -> None:
    expect(call, "the target", dst, Space.L0B)
    for tensor in src, index:
        expect(call, "a source", tensor, Space.L1)
    skipped = p.startIndex * FRACTAL_BYTES
    call.emit(
        load_sparse_raw, dst=dst, src=src.shifted(skipped), index=index.shifted(skipped // 4), fractals=p.repeatTimes
    )
