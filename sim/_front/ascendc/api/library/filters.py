"""Calls that pick elements by a mask of bytes or bits."""

from ....._isa.machine import DT, ceil_div
from ....._ops.picks import select
from ....._ops.walk import Walk
from ...calls import Fields, Tensor
from .routine import FLOATS, Grid, Routine, library_api, line, packed


@library_api("Select/library", "SelectWithBytesMask")
def select_by_bytes(
    r: Routine, dst: Tensor, src0: Tensor | float, src1: Tensor | float, mask: Tensor, p: Fields
) -> None:
    """A zero picks the first source."""
    result = packed(dst, p.firstAxis, p.srcLastAxis)
    clear, chosen = (
        r.load(result._replace(tensor=x), dst.dtype) if isinstance(x, Tensor) else r.filled(result, x)
        for x in (src0, src1)
    )
    picks = r.load(Grid(mask, p.firstAxis, p.srcLastAxis, p.maskLastAxis), mask.dtype)
    r.apply("where", result, picks, chosen, clear)


@library_api("DropOut")
def drop_out(r: Routine, dst: Tensor, src: Tensor, mask: Tensor, kept_share: float, mode: int, p: Fields) -> None:
    """Modes 1 and 2 take a byte for each element, 3 and 4 a bit, and 0 goes by the shapes."""
    r.require(FLOATS, src.dtype)
    if not kept_share > 0:
        r.call.fail("operand", f"keepProb is {kept_share:g}, but it is a probability above 0")
    rows, cols = p.firstAxis, p.srcLastAxis
    x = r.load(packed(src, rows, cols))
    kept = r.temp(rows, cols)
    if mode in (1, 2) or (not mode and p.maskLastAxis >= cols):
        picks = r.load(Grid(mask, rows, cols, cols if mode == 2 else p.maskLastAxis), DT.uint8)
        r.apply("where", kept, picks, x, r.filled(x, 0))
    else:
        row_bytes = ceil_div(cols, 8)
        if mode != 3 and p.maskLastAxis != row_bytes:
            dense = r.temp(1, rows * row_bytes, DT.uint8).tensor
            r.move(dense, mask, (rows, row_bytes, p.maskLastAxis), (row_bytes, 1, 1))
            mask = dense
        every = line(x.tensor, rows * x.pitch)
        r.call.emit(
            select, 0, dst=Walk(kept.tensor), bits=mask, srcs=(Walk(x.tensor),), count=every.cols, own_scratch=True
        )
    r.do("muls", kept, 1 / kept_share, into=packed(dst, rows, cols))
