"""Single values. They travel as their bits, so that none changes on the way."""

from dataclasses import replace

from ...._isa.machine import DT, Side, Space
from ...._ops.debug import clean_dcache
from ...._ops.scalar import get_value, poll_value, scalar_atomic, set_value, store_uncached
from ..calls import Call, Scalar, Tensor, api

_BITS = {1: DT.uint8, 2: DT.uint16, 4: DT.uint32, 8: DT.uint64}
_ATOMICS = {
    "AtomicAdd": "add",
    "AtomicMax": "max",
    "AtomicMin": "min",
    "AtomicExch": "exchange",
    "AtomicCas": "compare and swap",
}
_set_value = replace(set_value, side=Side.BOTH)  # the cube too can store to GM


def as_bits(tensor: Tensor) -> Tensor:
    return tensor.cast(_BITS[tensor.dtype.size])


def _reaches(call: Call, tensor: Tensor) -> bool:
    if tensor.space not in (Space.GM, Space.UB):
        call.fail("operand", f"the scalar unit cannot reach {tensor.space.value}. Move the data to GM or UB first")
    return tensor.space is Space.GM or call.side is Side.VEC


@api("GetValue", "ReadGmByPassDCache")
def get(call: Call, src: Tensor, polls: int = False) -> None:
    if _reaches(call, src):
        call.emit(poll_value if polls else get_value, src=as_bits(src))


@api("SetValue")
def put(call: Call, dst: Tensor, bits: Scalar) -> None:
    if _reaches(call, dst):
        call.emit(_set_value, bits, dst=as_bits(dst))


@api("WriteGmByPassDCache")
def put_uncached(call: Call, dst: Tensor, bits: Scalar) -> None:
    call.emit(store_uncached, bits, dst=as_bits(dst))


@api(*_ATOMICS)
def atomic(call: Call, dst: Tensor, *values: Scalar | float) -> None:
    call.emit(scalar_atomic, *values, dst=dst, kind=_ATOMICS[call.name])


@api("DataCacheCleanAndInvalid")
def clean(call: Call, tensor: Tensor, lines: str) -> None:
    call.emit(clean_dcache, src=tensor, entire=lines == "ENTIRE_DATA_CACHE")
