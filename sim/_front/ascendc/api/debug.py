"""`DumpTensor`. The program does its own `printf`."""

from ...._isa.machine import Side, Space
from ...._ops.debug import catch_up, print_tensor
from ..calls import Call, Tensor, api

# As the chip prints them, since scripts read these lines.
_PRINTED = {"half": "float16", "float": "float32", "int": "int32", "hif8": "hifloat8", "BT": "BIAS", "FB": "FIXBUF"}


@api("DumpTensor")
def dump(call: Call, src: Tensor, tag: int, count: int, row: int) -> None:
    dtype, position = (_PRINTED.get(name, name) for name in (src.dtype.name, src.space.value))
    heading = f"DumpTensor: desc={tag}, data_type={dtype}, position={position}, dump_size={count}"
    if src.space is Space.GM or (src.space is Space.UB) == (call.side is Side.VEC):
        call.emit(print_tensor, src=src, count=count, heading=heading, row=row or max(count, 1))
        call.emit(catch_up, src=src)
