"""Moves between GM and UB that pad, loop, slice or change the layout, and atomic stores."""

import itertools
import math
from collections.abc import Iterator

from ...._isa.machine import BLOCK_BYTES, DT, DType, Side, Space, align
from ...._isa.rules import rules_for
from ...._ops.padded_moves import Axis, Fill, packed_load, packed_store, padded_rows, padded_to_l1, strided_load
from ..calls import Call, Fields, Setting, Tensor, api
from .moves import ATOMIC, ATOMIC_TYPE, LOOPS, in_loops, load_rows, store_rows

PAD_VALUE = Setting[int | None](None)  # an element's bits
_UNSET = 0xFFFF  # as the padding of an `NdDmaConfig`
_NZ_WIDTH = 16
_MOST_MOVES = 1 << 16  # for one call


def _in_ub(call: Call, tensor: Tensor) -> bool:
    """Whether the call is this unit's to make."""
    if tensor.space is not Space.UB and call.side is Side.CUBE:
        call.fail(
            "unsupported", f"ascendsim has this form for UB only, but `{tensor.buffer.name}` is in {tensor.space.value}"
        )
    return tensor.space is Space.UB and call.side is Side.VEC


def _whole_elements(dst: Tensor, src: Tensor, row_bytes: int) -> tuple[Tensor, Tensor, int]:
    """The two ends, as bytes if a row is not whole elements, and a row's length."""
    dtype = DT.uint8 if row_bytes % src.dtype.size or src.dtype.bits < 8 else src.dtype
    return dst.cast(dtype), src.cast(dtype), row_bytes // dtype.size


def _filler(call: Call, pad: Fields) -> tuple[Fill, bool]:
    """What pads a row, and whether that is junk."""
    asked = pad.leftPadding or pad.rightPadding
    value = pad.paddingValue if pad.isPad else call[PAD_VALUE]
    if value is not None and (
        asked or rules_for(call.device).behaviour("a pad value fills rows with no padding asked for")
    ):
        return value, False
    return 0 if asked else "first", True


@api("DataCopyPad/in")
def load_padded(call: Call, dst: Tensor, src: Tensor, p: Fields, pad: Fields, compact: int) -> None:
    into_l1 = dst.space is Space.L1
    if not into_l1 and not _in_ub(call, dst):
        return
    left_bytes, right_bytes = (src.dtype.bytes_of(side) * (not compact) for side in (pad.leftPadding, pad.rightPadding))
    dst, src, cols = _whole_elements(dst, src, p.blockLen)
    size, row_bytes = src.dtype.size, align(left_bytes + p.blockLen + right_bytes, BLOCK_BYTES)
    src_pitch, dst_pitch = p.blockLen + p.srcStride, p.blockLen if compact else row_bytes + p.dstStride * BLOCK_BYTES
    if row_bytes == p.blockLen and not into_l1:
        return load_rows(call, dst, src, p.blockCount, cols, dst_pitch, src_pitch)
    fill, junk = _filler(call, pad)
    after = 0 if compact else (row_bytes - left_bytes) // size - cols
    axes = Axis(p.blockCount, src_pitch, dst_pitch), Axis(cols, size, size, left_bytes // size, after)
    tail = -p.blockCount * p.blockLen % BLOCK_BYTES // size * compact
    how = {"fill": fill, "junk": junk, "tail": tail, "asked_bytes": max(left_bytes, right_bytes)}
    if into_l1:
        return call.emit(padded_to_l1, dst=dst, src=src, axes=axes, bypass_l2=src.bypass_l2, **how)
    for to, start in in_loops(call, dst, src):
        call.emit(packed_load if compact else padded_rows, dst=to, src=start, axes=axes, bypass_l2=src.bypass_l2, **how)


@api("DataCopyPad/out")
def store_padded(call: Call, dst: Tensor, src: Tensor, p: Fields, compact: int) -> None:
    if not _in_ub(call, src):
        return
    dst, src, cols = _whole_elements(dst, src, p.blockLen)
    dst_pitch = p.blockLen + p.dstStride
    if compact:
        store_rows(call, dst, src, p.blockCount, cols, dst_pitch, op=packed_store)
    else:
        store_rows(
            call,
            dst,
            src,
            p.blockCount,
            cols,
            dst_pitch,
            src_pitch=align(p.blockLen, BLOCK_BYTES) + p.srcStride * BLOCK_BYTES,
        )


@api("SetPadValue")
def set_pad_value(call: Call, bits: int) -> None:
    call[PAD_VALUE] = bits


@api("SetLoopModePara", side=Side.VEC)
def set_loops(call: Call, way: str, p: Fields) -> None:
    if not rules_for(call.device).behaviour("moves pack rows and walk many axes"):
        call.fail("unsupported", f"{call.device.name} has no loop mode. Write the two loops around the move")
    _check_moves(call, p.loop1Size * p.loop2Size)
    loops = (p.loop2Size, p.loop2DstStride, p.loop2SrcStride), (p.loop1Size, p.loop1DstStride, p.loop1SrcStride)
    call[LOOPS[Space.UB if way == "OUT_TO_UB" else Space.GM]] = loops


@api("ResetLoopModePara", side=Side.VEC)
def reset_loops(call: Call, way: str) -> None:
    call[LOOPS[Space.UB if way == "OUT_TO_UB" else Space.GM]] = ()


def _check_moves(call: Call, moves: int) -> None:
    if moves > _MOST_MOVES:
        call.fail("limit", f"this makes {moves:,} moves, and ascendsim takes at most {_MOST_MOVES:,}. Check the counts")


@api("DataCopy/axes")
def load_axes(call: Call, dst: Tensor, src: Tensor, loops: Fields, bits: int, config: Fields) -> None:
    pads = (
        own if common == _UNSET else [common] * len(own)
        for own, common in ((loops.loopLpSize, config.loopLpSize), (loops.loopRpSize, config.loopRpSize))
    )
    strides = ([stride * src.dtype.size for stride in side] for side in (loops.loopSrcStride, loops.loopDstStride))
    axes = tuple(map(Axis, loops.loopSize, *strides, *pads))[::-1]
    if _in_ub(call, dst):
        fill = "nearest" if config.isNearestValueMode else bits
        call.emit(strided_load, dst=dst, src=src, axes=axes, fill=fill, bypass_l2=src.bypass_l2)


def _slice_rows(call: Call, slices: tuple[Fields, ...], dtype: DType) -> Iterator[tuple[int, int, int]]:
    """For each line of a slice: its first element, its bursts, and their pitch in bytes."""
    line, *outer = slices
    step = max(line.burstLen * dtype.C0 + line.stride, 1)
    ranges = [range(axis.startIndex, axis.endIndex + 1, axis.stride + 1) for axis in outer]
    _check_moves(call, math.prod(map(len, ranges)))
    for index in itertools.product(*ranges[::-1]):
        start = sum(at * math.prod(axis.shapeValue for axis in slices[:i]) for i, at in enumerate(index[::-1], 1))
        yield start + line.startIndex, (line.endIndex + 1 - line.startIndex + line.stride) // step, step * dtype.size


@api("DataCopy/slices")
def copy_slices(call: Call, dst: Tensor, src: Tensor, to: tuple[Fields, ...], out_of: tuple[Fields, ...]) -> None:
    if not _in_ub(call, src if dst.space is Space.GM else dst) or not to:
        return
    targets, sources = (list(_slice_rows(call, slices, src.dtype)) for slices in (to, out_of))
    if [line[1] for line in targets] != [line[1] for line in sources] or to[0].burstLen != out_of[0].burstLen:
        call.fail("operand", "the two slices differ in their lines, bursts or burstLen. Make them pick equal shapes")
    for (at, bursts, dst_pitch), (start, _, src_pitch) in zip(targets, sources, strict=True):
        move = store_rows if dst.space is Space.GM else load_rows
        move(call, dst[at], src[start], bursts, to[0].burstLen * src.dtype.C0, dst_pitch, src_pitch=src_pitch)


@api("DataCopy/Nz2Nd")
def store_fractals(call: Call, dst: Tensor, src: Tensor, p: Fields) -> None:
    """The vendor does this with a plain move for each strip of columns."""
    if not _in_ub(call, src):
        return
    _check_moves(call, p.ndNum * p.dValue // _NZ_WIDTH)
    for i, column in itertools.product(range(p.ndNum), range(0, p.dValue, _NZ_WIDTH)):
        strip = src[i * p.srcNdMatrixStride * _NZ_WIDTH**2 + column * p.srcNStride]
        sizes = p.nValue, min(_NZ_WIDTH, p.dValue - column), p.dstDStride * dst.dtype.size
        store_rows(call, dst[i * p.dstNdMatrixStride + column], strip, *sizes, src_pitch=_NZ_WIDTH * src.dtype.size)


@api("SetAtomicAdd", "SetAtomicMax", "SetAtomicMin", "SetAtomicType")
def set_atomic(call: Call, dtype: DType) -> None:
    call[ATOMIC_TYPE] = dtype
    if call.name != "SetAtomicType":
        call[ATOMIC] = call.name.removeprefix("SetAtomic").lower()


@api("SetAtomicNone")
def end_atomic(call: Call) -> None:
    call[ATOMIC], call[ATOMIC_TYPE] = None, None
