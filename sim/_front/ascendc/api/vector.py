"""Element-wise vector calls."""

from ...._isa.machine import Side
from ...._ops.vector import ELEMENTWISE
from ...._ops.walk import FULL_MASK, Walk
from ..calls import Call, Fields, Setting, Tensor, api

MASK = Setting(FULL_MASK)  # a bit for each element of a repeat
_BINARY = {"Add": ELEMENTWISE["add"]}


def mask_of(call: Call, mask: Fields) -> int:
    """A call that sets the mask leaves it set."""
    if mask.is_set:
        call[MASK] = mask.high << 64 | mask.low if mask.is_bits else (1 << min(mask.low, 256)) - 1
    return call[MASK]


@api(*(f"{name}/count" for name in _BINARY), side=Side.VEC)
def binary_count(call: Call, dst: Tensor, src0: Tensor, src1: Tensor, count: int) -> None:
    call.emit(_BINARY[call.name], dst=Walk(dst), srcs=(Walk(src0), Walk(src1)), count=count)
    call[MASK] = FULL_MASK


@api(*(f"{name}/mask" for name in _BINARY), side=Side.VEC)
def binary_masked(call: Call, dst: Tensor, src0: Tensor, src1: Tensor, mask: Fields, repeat: int, p: Fields) -> None:
    target = Walk(dst, p.dstBlkStride, p.dstRepStride)
    sources = Walk(src0, p.src0BlkStride, p.src0RepStride), Walk(src1, p.src1BlkStride, p.src1RepStride)
    call.emit(_BINARY[call.name], dst=target, srcs=sources, repeat=repeat, mask=mask_of(call, mask))
