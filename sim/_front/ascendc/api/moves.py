"""Plain moves. The two ends choose the operation."""

from dataclasses import replace
from fractions import Fraction

from ...._isa.instr import Operation, Trait
from ...._isa.machine import BLOCK_BYTES, DType, Space
from ...._ops.moves import gm_to_l1_raw, gm_to_ub, ub_to_gm, ub_to_l1_raw
from ...._ops.vector import ub_to_ub
from ..calls import Call, Fields, Setting, Tensor, api
from .l1_exits import copy_from_l1, unit_bytes

ATOMIC = Setting[str | None](None)  # how every move to GM combines with what is there
ATOMIC_TYPE = Setting[DType | None](None)
# Around each move into this memory, outermost first: a count, and the strides of the target and the source in bytes.
LOOPS = {space: Setting[tuple[tuple[int, int, int], ...]](()) for space in (Space.UB, Space.GM)}
_store_blocks = replace(ub_to_gm, traits=(Trait.STORES_BLOCKS,))


def in_loops(call: Call, dst: Tensor, src: Tensor) -> list[tuple[Tensor, Tensor]]:
    ends = [(dst, src)]
    for count, dst_stride, src_stride in call[LOOPS[dst.space]]:
        ends = [(to.shifted(i * dst_stride), start.shifted(i * src_stride)) for to, start in ends for i in range(count)]
    return ends


def load_rows(call: Call, dst: Tensor, src: Tensor, rows: int, cols: int, dst_pitch: int, src_pitch: int) -> None:
    sizes = {"rows": rows, "cols": cols, "dst_pitch": dst_pitch, "src_pitch": src_pitch}
    for to, start in in_loops(call, dst, src):
        call.emit(gm_to_ub, dst=to, src=start, **sizes, bypass_l2=src.bypass_l2)


def store_rows(
    call: Call,
    dst: Tensor,
    src: Tensor,
    rows: int,
    cols: int,
    dst_pitch: int,
    op: Operation = ub_to_gm,
    **src_pitch: int,
) -> None:
    """An atomic store takes the bytes as the type that was set with it."""
    if call[ATOMIC] and (dtype := call[ATOMIC_TYPE]) and dtype is not src.dtype:
        call.report(
            "operand", f"the data is {src.dtype}, but the atomic mode was set for {dtype}, and takes it as that", "note"
        )
        dst, src, cols = dst.cast(dtype), src.cast(dtype), src.dtype.bytes_of(cols) // dtype.size
    how = {"atomic": call[ATOMIC], "bypass_l2": dst.bypass_l2}
    for to, start in in_loops(call, dst, src):
        call.emit(op, dst=to, src=start, rows=rows, cols=cols, dst_pitch=dst_pitch, **src_pitch, **how)


@api("DataCopy/count")
def copy_count(call: Call, dst: Tensor, src: Tensor, count: int) -> None:
    blocks, left_out = divmod(count, src.dtype.C0)
    length = Fraction(blocks * BLOCK_BYTES, unit_bytes(call, dst)) if src.space is Space.L1 else blocks
    copy_blocks(call, dst, src, Fields(blockCount=1, blockLen=length, srcStride=0, dstStride=0))
    if left_out and call.emitted:
        call.report(
            "skipped-elements",
            f"moves whole 32-byte blocks, so only {count - left_out} of these {count} elements. Round the count up to "
            f"a multiple of {src.dtype.C0}, or use DataCopyPad",
        )


@api("DataCopy/blocks")
def copy_blocks(call: Call, dst: Tensor, src: Tensor, params: Fields) -> None:
    rows, row_bytes = params.blockCount, params.blockLen * BLOCK_BYTES
    pitches = {
        "dst_pitch": row_bytes + params.dstStride * BLOCK_BYTES,
        "src_pitch": row_bytes + params.srcStride * BLOCK_BYTES,
    }
    ends, cols = {"dst": dst, "src": src}, params.blockLen * src.dtype.C0
    match src.space, dst.space:
        case Space.GM, Space.UB:
            load_rows(call, dst, src, rows, cols, **pitches)
        case Space.UB, Space.GM:
            store_rows(call, dst, src, rows, cols, pitches["dst_pitch"], _store_blocks, src_pitch=pitches["src_pitch"])
        case Space.UB, Space.UB:
            gaps = {"dst_gap": params.dstStride, "src_gap": params.srcStride}
            call.emit(ub_to_ub, **ends, bursts=rows, blocks=params.blockLen, **gaps)
        case Space.GM, Space.L1:
            call.emit(gm_to_l1_raw, **ends, bursts=rows, burst_bytes=row_bytes, **pitches, bypass_l2=src.bypass_l2)
        case Space.UB, Space.L1:
            call.emit(ub_to_l1_raw, **ends, bursts=rows, burst_bytes=row_bytes, **pitches)
        case Space.L1, _:
            copy_from_l1(call, dst, src, params, call[ATOMIC])
        case _:
            call.fail("unsupported", f"there is no plain move from {src.space.value} to {dst.space.value}")
