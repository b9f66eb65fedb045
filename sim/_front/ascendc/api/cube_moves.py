"""Moves that make NZ of rows or columns, and fills of the cube's memories."""

from ...._isa.machine import DT, FRACTAL_ROWS, Side, Space
from ...._ops.cube import init_const
from ...._ops.moves import gm_to_l1, ub_to_l1
from ...._ops.nd_to_nz import Spread, gm_to_ub_fractals
from ..calls import Call, Fields, Scalar, Tensor, api
from .cube_operands import expect


@api("DataCopy/nd2nz")
def copy_rows(call: Call, dst: Tensor, src: Tensor, p: Fields, small_c0: bool) -> None:
    _copy_to_nz(call, dst, src, p, p.ndNum, p.srcNdMatrixStride, small_c0, rows=p.nValue, cols=p.dValue)


@api("DataCopy/dn2nz", side=Side.CUBE)
def copy_columns(call: Call, dst: Tensor, src: Tensor, p: Fields, small_c0: bool) -> None:
    expect(call, "the target", dst, Space.L1)
    _copy_to_nz(call, dst, src, p, p.dnNum, p.srcDnMatrixStride, small_c0, rows=p.dValue, cols=p.nValue, transpose=True)


def _copy_to_nz(
    call: Call, dst: Tensor, src: Tensor, p: Fields, matrices: int, src_step: int, small_c0: bool, **args: int
) -> None:
    """The fields of a 4-bit type count bytes."""
    if small_c0 and p.dValue <= 4:
        call.fail("unsupported", "enableSmallC0 is not simulated. Without it each row takes a whole block")
    expect(call, "the source", src, Space.GM, Space.UB)
    expect(call, "the target", dst, *((Space.L1, Space.UB) if src.space is Space.GM else (Space.L1,)))
    if not matrices:
        return
    size = src.dtype.size
    if src.dtype.bits < 8:
        dst, src = dst.cast(DT.uint8), src.cast(DT.uint8)
    is_tile = matrices == p.dstNzNStride == 1 and p.dstNzC0Stride % FRACTAL_ROWS == 0 and p.nValue <= p.dstNzC0Stride
    spread = None if is_tile else Spread(p.dstNzNStride, matrices, src_step * size, p.dstNzMatrixStride * size)
    op = ub_to_l1 if src.space is Space.UB else gm_to_l1 if dst.space is Space.L1 else gm_to_ub_fractals
    hint = {"bypass_l2": src.bypass_l2} if src.space is Space.GM else {}
    call.emit(
        op, dst=dst, src=src, dst_rows=p.dstNzC0Stride, src_pitch=p.srcDValue * size, spread=spread, **args, **hint
    )


@api("Fill/cube", side=Side.CUBE)
def fill(call: Call, dst: Tensor, p: Fields, value: Scalar) -> None:
    expect(call, "the target", dst, Space.L1, Space.L0A, Space.L0B)
    unit = 1 if dst.space is Space.L1 else FRACTAL_ROWS
    if p.repeatTimes and p.blockNum:
        call.emit(
            init_const, value, dst=dst, blocks=p.blockNum * unit, repeat=p.repeatTimes, gap_blocks=p.dstGap * unit
        )
