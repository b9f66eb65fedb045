"""`DumpTensor`. The program does its own `printf`."""

from ...._isa.machine import Side, Space
from ...._ops.debug import catch_up, print_tensor
from ..calls import Call, Tensor, api


@api("DumpTensor")
def dump(call: Call, src: Tensor, tag: int, count: int, row: int) -> None:
    heading = f"DumpTensor: desc={tag}, data_type={src.dtype}, position={src.space.value}, dump_size={count}"
    if src.space is Space.GM or (src.space is Space.UB) == (call.side is Side.VEC):
        call.emit(print_tensor, src=src, count=count, heading=heading, row=row or max(count, 1))
        call.emit(catch_up, src=src)
