"""What all vector calls share: the mask, the three forms of a call, and the control word."""

from collections.abc import Callable
from typing import Any, TypeVar

from ...._isa.instr import Operation
from ...._isa.machine import DT, Side, Space
from ...._isa.operands import leaves
from ...._isa.rules import rules_for
from ...._ops import fused
from ...._ops.vector import cast
from ...._ops.walk import FULL_MASK, Walk
from ..calls import Call, Fields, Setting, Tensor, api
from .moves import ATOMIC, ATOMIC_TYPE

F = TypeVar("F", bound=Callable[..., None])
Extent = int | Fields  # a count, or `Repeats`

MASK = Setting(FULL_MASK)  # a bit for each element of a repeat, or with COUNTS a number of elements
COUNTS = Setting(False)
CONTROL = Setting(1 << 60 | 1 << 48, lasts=True)
KEEPS_INFINITY, _INTEGERS_SATURATE, CASTS_WRAP = 1 << 48, 1 << 53, 1 << 59
_ATOMIC_BITS = 0b11111 << 6
_ATOMIC_TYPES = None, DT.float, DT.half, DT.int16, DT.int, DT.int8, DT.bfloat16, None


def vector_api(*names: str) -> Callable[[F], F]:
    """As `api`, for a call on UB."""

    def mark(function: F) -> F:
        @api(*names, side=Side.VEC)
        def checked(call: Call, *args: Any) -> None:
            for tensor in leaves(args):
                if isinstance(tensor, Tensor) and tensor.space is not Space.UB:
                    where = f"`{tensor.buffer.name}` is in {tensor.space.value}"
                    call.fail("operand", f"vector calls work on UB, but {where}. Use VECIN, VECOUT or VECCALC")
            function(call, *args)

        return function

    return mark


class Steps:
    """How far a call goes, as the arguments of an operation. Making it changes the mask as the call does."""

    def __init__(self, call: Call, extent: Extent) -> None:
        self.args: dict[str, int]
        self._strides = () if isinstance(extent, int) else extent.strides
        if isinstance(extent, int):
            call[MASK], call[COUNTS] = FULL_MASK, False
            self.args = {"count": extent}
            return
        if extent.sets_mask:
            set_mask(call, extent.mask, call[COUNTS])
        self.args = (
            {"count": call[MASK] & 0xFFFFFFFF} if call[COUNTS] else {"repeat": extent.repeat, "mask": call[MASK]}
        )
        if call[COUNTS] and self.args["count"] > 2 * call.device.ub_bytes:
            call.fail(
                "out-of-bounds",
                f"the mask is in counter mode, and as a count it is {self.args['count']:,}. Set it with "
                "SetVectorMask<T, MaskMode::COUNTER>, or call SetMaskNorm() first",
            )

    def walk(self, tensor: Tensor, position: int) -> Walk:
        """Operand 0 is the destination."""
        if not self._strides:
            return Walk(tensor)
        return Walk(tensor, *self._strides[2 * position : 2 * position + 2])._replace(
            keeps_strides="count" in self.args
        )

    def walks(self, *sources: Tensor) -> tuple[Walk, ...]:
        return tuple(self.walk(tensor, i) for i, tensor in enumerate(sources, 1))


def under_control(call: Call, op: Operation, dst: Tensor) -> Operation:
    """An element-wise `op` with the overflow that the control word asks for."""
    word = call[CONTROL]
    if dst.dtype in (DT.half, DT.bfloat16, DT.e4m3, DT.e5m2):
        return op if word & KEEPS_INFINITY else fused.saturating_floats(op)
    if dst.dtype.is_float or dst.dtype.bits < 8:
        return op
    if op is cast and word & CASTS_WRAP:
        return fused.cast_wrapping
    return fused.saturating_integers(op) if op.exact and word & _INTEGERS_SATURATE else op


@api("SetVectorMask", side=Side.VEC)
def set_mask(call: Call, mask: Fields, as_count: bool) -> None:
    bits = mask.high << 64 | mask.low
    call[MASK] = bits if mask.is_bits or as_count else (1 << min(mask.low, 256)) - 1


@api("SetMaskCount", "SetMaskNorm", side=Side.VEC)
def set_mask_mode(call: Call) -> None:
    call[COUNTS] = call.name == "SetMaskCount"


@api("ResetMask", side=Side.VEC)
def reset_mask(call: Call) -> None:
    call[MASK] = FULL_MASK


@api("SetCtrlSpr")
def set_control(call: Call, word: int, changed: int) -> None:
    able = rules_for(call.device).behaviour("integers can saturate, and casts wrap")
    if word & (_INTEGERS_SATURATE | CASTS_WRAP) and not able:
        call.fail("unsupported", f"{call.device.name} has no bits 53 and 59. Clamp or mask the values yourself")
    call[CONTROL] = word
    if changed & _ATOMIC_BITS:
        call[ATOMIC_TYPE] = _ATOMIC_TYPES[word >> 6 & 7]
        call[ATOMIC] = ("add", "max", "min", None)[word >> 9 & 3] if call[ATOMIC_TYPE] else None
