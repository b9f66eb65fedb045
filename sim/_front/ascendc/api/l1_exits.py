"""Plain moves out of L1, to anything but L0."""

from ...._isa.machine import BLOCK_BYTES, Side, Space
from ...._isa.rules import rules_for
from ...._ops.l1_exits import l1_to_bt_raw, l1_to_fb, l1_to_gm_raw, l1_to_ub_raw
from ..calls import Call, Fields, Tensor, api
from .cube_operands import expect

_TABLE_UNIT_BYTES = 128  # the reference says 64 for 351x, but its sample needs this there too


def unit_bytes(call: Call, dst: Tensor) -> int:
    """What `blockLen` and the target's gap count."""
    if dst.space is Space.BT:
        return int(rules_for(call.device).behaviour("bytes in a unit of a move to the bias table"))
    return _TABLE_UNIT_BYTES if dst.space is Space.FB else BLOCK_BYTES


def copy_from_l1(call: Call, dst: Tensor, src: Tensor, p: Fields, atomic: str | None = None, lane: int = 0) -> None:
    unit = unit_bytes(call, dst)
    burst_bytes, gap_bytes = int(p.blockLen * unit), p.dstStride * unit
    sizes = {"bursts": p.blockCount, "burst_bytes": burst_bytes, "src_pitch": burst_bytes + p.srcStride * BLOCK_BYTES}
    match dst.space:
        case Space.GM:
            call.emit(l1_to_gm_raw, dst=dst, src=src, dst_pitch=burst_bytes + gap_bytes, atomic=atomic, **sizes)
        case Space.UB:
            call.emit(l1_to_ub_raw, dst=dst, src=src, dst_pitch=burst_bytes + gap_bytes, lane=lane, **sizes)
        case Space.FB:
            call.emit(l1_to_fb, dst=dst, src=src, dst_pitch=burst_bytes + gap_bytes, **sizes)
        case Space.BT:
            call.emit(l1_to_bt_raw, dst=dst, src=src, dst_gap_bytes=gap_bytes, **sizes)
        case _:
            call.fail("unsupported", f"there is no plain move from L1 to {dst.space.value}. LoadData fills L0A and L0B")


@api("DataCopy/widening")
def copy_bias(call: Call, dst: Tensor, src: Tensor, params: Fields) -> None:
    expect(call, "the target of a copy that changes the type", dst, Space.BT)
    expect(call, "the source", src, Space.L1)
    copy_from_l1(call, dst, src, params)


@api("DataCopyL1ToUB", side=Side.CUBE)
def copy_to_lane(call: Call, dst: Tensor, src: Tensor, params: Fields, lane: int) -> None:
    expect(call, "the target", dst, Space.UB)
    expect(call, "the source", src, Space.L1)
    copy_from_l1(call, dst, src, params, lane=lane)
