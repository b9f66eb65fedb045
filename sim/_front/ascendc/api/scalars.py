"""Single values. They travel as their bits, so that none changes on the way."""

from dataclasses import replace

from ...._isa.machine import DT, Side, Space
from ...._ops.scalar import get_value, set_value
from ..calls import Call, Scalar, Tensor, api

_BITS = {1: DT.uint8, 2: DT.uint16, 4: DT.uint32, 8: DT.uint64}
_set_value = replace(set_value, side=Side.BOTH)  # the cube too can store to GM


def as_bits(tensor: Tensor) -> Tensor:
    return tensor.cast(_BITS[tensor.dtype.size])


def _reaches(call: Call, tensor: Tensor) -> bool:
    if tensor.space not in (Space.GM, Space.UB):
        call.fail("operand", f"the scalar unit cannot reach {tensor.space.value}. Move the data to GM or UB first")
    return tensor.space is Space.GM or call.side is Side.VEC


@api("GetValue")
def get(call: Call, src: Tensor) -> None:
    if _reaches(call, src):
        call.emit(get_value, src=as_bits(src))


@api("SetValue")
def put(call: Call, dst: Tensor, bits: Scalar) -> None:
    if _reaches(call, dst):
        call.emit(_set_value, bits, dst=as_bits(dst))
