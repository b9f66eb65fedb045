"""Reductions and running sums over an axis of a matrix."""

from ....._isa.machine import DT, DType
from ...calls import Tensor
from .routine import Grid, Routine, library_api, line, packed, padded

_KINDS = {"Sum": "add", "Mean": "add", "Max": "vmax", "Min": "vmin", "Prod": "mul", "Any": "vmax", "All": "vmin"}


def _working_type(dtype: DType) -> DType:
    return DT.float if dtype.is_float or dtype.bits < 32 else dtype


def _reduce(r: Routine, dst: Tensor, src: Grid, *, each_row: bool) -> None:
    kind = r.call.name.removeprefix("Reduce")
    if not src.rows or not src.cols:
        return
    result = (r.of_rows if each_row else r.of_columns)(_KINDS[kind], r.load(src, _working_type(src.dtype)))
    if kind == "Mean":
        r.do("muls", r.load(result), 1 / (src.cols if each_row else src.rows), into=line(dst, result.cols))
    else:
        r.store(line(dst, result.cols), result)


@library_api(*(f"Reduce{kind}/library" for kind in _KINDS))
def over_an_axis(r: Routine, dst: Tensor, src: Tensor, rows: int, cols: int, is_padded: int, each_row: int) -> None:
    _reduce(r, dst, (padded if is_padded else packed)(src, rows, cols), each_row=bool(each_row))


@library_api("Sum", "Mean")
def of_each_row(r: Routine, dst: Tensor, src: Tensor, rows: int, pitch: int, cols: int) -> None:
    _reduce(r, dst, Grid(src, rows, cols, pitch), each_row=True)


@library_api("ReduceXorSum")
def xor_sum(r: Routine, count: int, dst: Tensor, src0: Tensor, src1: Tensor) -> None:
    r.store(line(dst, 1), r.of_rows("add", r.load(r.do("vxor", line(src0, count), line(src1, count)))))


@library_api("CumSum")
def running_sum(
    r: Routine, dst: Tensor, src: Tensor, rows: int, cols: int, along_rows: int, last: tuple[Tensor, ...]
) -> None:
    """It adds a row at a time, between two transposes if need be."""
    x = r.load(packed(src, rows, cols), _working_type(src.dtype))
    sums = r.transposed(x) if along_rows else r.store(r.temp(rows, cols, x.dtype), x)
    for i in range(1, sums.rows):
        row = sums.part(slice(i, i + 1))
        r.apply("add", row, row, sums.part(slice(i - 1, i)))
    sums = r.transposed(sums) if along_rows else sums
    r.store(packed(dst, rows, cols), sums)
    for tensor in last if rows else ():
        r.store(line(tensor, cols), sums.part(slice(rows - 1, rows)))
