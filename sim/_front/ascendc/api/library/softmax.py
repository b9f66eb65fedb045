"""Softmax by rows, with its flash, logarithmic and backward forms."""

import math
from typing import NamedTuple

from ....._isa.machine import FRACTAL_ROWS
from ...calls import Fields, Tensor
from .routine import FLOATS, Grid, Routine, library_api, line


class _Rows(NamedTuple):
    """The layouts of one call: the data, in rows or NZ, and each row's statistics, in blocks or packed."""

    r: Routine
    rows: int
    cols: int
    shape: Fields

    @classmethod
    def of(cls, r: Routine, src: Tensor, shape: Fields) -> "_Rows":
        r.require(FLOATS, src.dtype)
        if not 0 < shape.oriSrcK <= shape.srcK or shape.srcK % src.dtype.C0:
            r.call.fail(
                "operand",
                f"rows of {shape.oriSrcK} are {shape.srcK} apart, which must be whole blocks of {src.dtype.C0} and no "
                "less. Pass a SoftMaxShapeInfo{srcM, srcK, oriSrcM, oriSrcK}, or give the source a ShapeInfo",
            )
        return cls(r, shape.oriSrcM, shape.oriSrcK, shape)

    def _strips(self, tensor: Tensor, whole: Grid) -> list[tuple[Grid, Grid]]:
        parts = {col: whole.part(cols=slice(col, col + FRACTAL_ROWS)) for col in range(0, self.cols, FRACTAL_ROWS)}
        return [
            (Grid(tensor[col * self.shape.srcM], self.rows, part.cols, FRACTAL_ROWS), part)
            for col, part in parts.items()
        ]

    def load(self, tensor: Tensor) -> Grid:
        if not self.shape.is_nz:
            return self.r.load(Grid(tensor, self.rows, self.cols, self.shape.srcK))
        whole = self.r.temp(self.rows, self.cols)
        for strip, part in self._strips(tensor, whole):
            self.r.store(part, strip)
        return whole

    def finish(self, dst: Tensor, name: str, *sources: Grid | float) -> Grid:
        if not self.shape.is_nz:
            return self.r.do(name, *sources, into=Grid(dst, self.rows, self.cols, self.shape.srcK))
        whole = self.r.do(name, *sources)
        for strip, part in self._strips(dst, whole):
            self.r.store(strip, part)
        return whole

    def reduced(self, name: str, x: Grid) -> Grid:
        values = self.r.of_rows(name, x)
        return values if self.shape.is_packed else self.r.blocks(values)

    def spread(self, statistic: Grid) -> Grid:
        return (self.r.blocks(statistic) if self.shape.is_packed else statistic).across(self.cols)

    def read(self, tensor: Tensor) -> Grid:
        return self.r.load(
            line(tensor, self.rows) if self.shape.is_packed else Grid(tensor, self.rows, 8, tensor.dtype.C0)
        )

    def write(self, tensor: Tensor, statistic: Grid) -> None:
        width = tensor.dtype.C0
        if self.shape.is_packed:
            self.r.store(line(tensor, self.rows), statistic)
        else:
            self.r.store(Grid(tensor, self.rows, width, width), statistic if width == 8 else statistic.across(width))


@library_api("SoftMax", "LogSoftMax")
def softmax(r: Routine, shape: Fields, dst: Tensor, src: Tensor, *sum_and_max: Tensor) -> None:
    """The vendor's logarithm is to base 10."""
    rows = _Rows.of(r, src, shape)
    top = rows.reduced("vmax", x := rows.load(src))
    total = rows.reduced("add", powers := r.do("exp", r.do("sub", x, rows.spread(top))))
    if r.call.name == "SoftMax":
        rows.finish(dst, "div", powers, rows.spread(total))
    else:
        rows.finish(dst, "muls", r.do("ln", r.do("div", powers, rows.spread(total))), 1 / math.log(10))
    for tensor, statistic in zip(sum_and_max, (total, top), strict=False):
        rows.write(tensor, statistic)


@library_api("SimpleSoftMax")
def with_known_rows(r: Routine, shape: Fields, dst: Tensor, src: Tensor, total: Tensor, top: Tensor) -> None:
    rows = _Rows.of(r, src, shape)
    powers = r.do("exp", r.do("sub", rows.load(src), rows.spread(rows.read(top))))
    rows.finish(dst, "div", powers, rows.spread(rows.read(total)))


@library_api("SoftmaxFlashV2", "SoftmaxFlash")
def flash(r: Routine, shape: Fields, dst: Tensor, src: Tensor, sums: Tensor, tops: Tensor, *update: Tensor) -> None:
    """`update` is expMax, inSum and inMax, and perhaps a place for this call's own maxima. The old form divides."""
    rows = _Rows.of(r, src, shape)
    top = own_top = rows.reduced("vmax", x := rows.load(src))
    if update:
        top = r.do("vmax", own_top, earlier_top := rows.read(update[2]))
        factor = r.do("exp", r.do("sub", earlier_top, top))
        earlier = r.do("mul", factor, rows.read(update[1]))
    divides, shifted = r.call.name == "SoftmaxFlash", r.do("sub", x, rows.spread(top))
    total = rows.reduced("add", powers := r.do("exp", shifted) if divides else rows.finish(dst, "exp", shifted))
    if update:
        total = r.do("add", total, earlier)
        rows.write(update[0], r.do("div", earlier, total) if divides else factor)
    if divides:
        rows.finish(dst, "div", powers, rows.spread(total))
    for tensor, statistic in zip((sums, tops, *update[3:]), (total, top, own_top), strict=False):
        rows.write(tensor, statistic)


@library_api("SoftmaxGrad", "SoftmaxGradFront")
def backward(r: Routine, shape: Fields, dst: Tensor, src: Tensor, grad: Tensor, only_sums: int) -> None:
    rows = _Rows.of(r, src, shape)
    x, dy = rows.load(src), rows.load(grad)
    total = rows.reduced("add", r.do("mul", dy, x))
    if only_sums:
        rows.write(dst, total)
    else:
        rows.finish(dst, "mul", r.do("sub", dy, rows.spread(total)), x)
