"""Plain moves. The two ends choose the operation."""

from ...._isa.machine import BLOCK_BYTES, Space
from ...._ops.moves import gm_to_l1_raw, gm_to_ub, ub_to_gm, ub_to_l1_raw
from ...._ops.vector import ub_to_ub
from ..calls import Call, Fields, Setting, Tensor, api

ATOMIC = Setting[str | None](None)  # how every move to GM combines with what is there


@api("DataCopy/count")
def copy_count(call: Call, dst: Tensor, src: Tensor, count: int) -> None:
    blocks, left_out = divmod(count, src.dtype.C0)
    copy_blocks(call, dst, src, Fields(blockCount=1, blockLen=blocks, srcStride=0, dstStride=0))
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
            call.emit(gm_to_ub, **ends, rows=rows, cols=cols, **pitches, bypass_l2=src.bypass_l2)
        case Space.UB, Space.GM:
            call.emit(ub_to_gm, **ends, rows=rows, cols=cols, **pitches, atomic=call[ATOMIC], bypass_l2=dst.bypass_l2)
        case Space.UB, Space.UB:
            gaps = {"dst_gap": params.dstStride, "src_gap": params.srcStride}
            call.emit(ub_to_ub, **ends, bursts=rows, blocks=params.blockLen, **gaps)
        case Space.GM, Space.L1:
            call.emit(gm_to_l1_raw, **ends, bursts=rows, burst_bytes=row_bytes, **pitches, bypass_l2=src.bypass_l2)
        case Space.UB, Space.L1:
            call.emit(ub_to_l1_raw, **ends, bursts=rows, burst_bytes=row_bytes, **pitches)
        case _:
            call.fail("unsupported", f"there is no plain move from {src.space.value} to {dst.space.value}")
