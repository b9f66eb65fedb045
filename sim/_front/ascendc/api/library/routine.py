"""What library calls are written with: matrices in UB, scratch space, and basic operations over whole matrices.

The sequences are our own, so their time is an estimate. They compute in float.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from ....._diagnostics import Diagnostic, Location
from ....._isa.instr import Operation
from ....._isa.machine import BLOCK_BYTES, DT, REPEAT_BYTES, DType, Space, align, ceil_div
from ....._isa.memory import REACH, Buffer
from ....._isa.operands import leaves
from ....._isa.rules import Form, rules_for
from ....._ops.casts import RoundMode
from ....._ops.library_math import LIBRARY_MATH
from ....._ops.reductions import REDUCTIONS
from ....._ops.vector import brcb, cast
from ....._ops.vector_math import MATH, rearrange, transpose
from ....._ops.walk import MAX_REPEAT, MAX_REPEAT_STRIDE, Walk
from ...calls import Call, Tensor
from ..masks import Steps, vector_api
from ..scalars import as_bits
from ..vector import OPERATIONS

F = TypeVar("F", bound=Callable[..., None])
FLOATS, NEWER = "the library's functions of floats", "the newer library calls"
ESTIMATE = Diagnostic(
    "approximate",
    "note",
    "the time of calls to the vector library is an estimate: each runs as ascendsim's own sequence of basic "
    "operations, which is not the vendor's",
)
FILL = replace(OPERATIONS["dup"], forms=None)  # the library fills every type
_OPERATIONS = OPERATIONS | MATH | LIBRARY_MATH | {"fill": FILL}
_JUNK = 0x7B7B  # large in every type
_ACROSS_LANES = {"add": "cadd", "vmax": "cmax", "vmin": "cmin"}


class Grid(NamedTuple):
    """A matrix whose rows are `pitch` elements apart. With `spread` each row is its first block, over and over."""

    tensor: Tensor
    rows: int
    cols: int
    pitch: int
    spread: bool = False

    @property
    def dtype(self) -> DType:
        return self.tensor.dtype

    @property
    def is_aligned(self) -> bool:
        return self.rows == 1 or self.pitch % self.dtype.C0 == 0

    def part(self, rows: slice = slice(None), cols: slice = slice(None)) -> "Grid":
        down, along = range(self.rows)[rows], range(self.cols)[cols]
        start = down.start * self.pitch + along.start * (not self.spread)
        return self._replace(tensor=self.tensor[start], rows=len(down), cols=len(along))

    def across(self, cols: int) -> "Grid":
        """Of a matrix that has each row's value in a whole block."""
        return self._replace(cols=cols, spread=True)

    def down(self, rows: int) -> "Grid":
        """Of one row."""
        return self._replace(rows=rows, pitch=0)


def line(tensor: Tensor, count: int) -> Grid:
    return Grid(tensor, 1, count, count)


def packed(tensor: Tensor, rows: int, cols: int) -> Grid:
    return Grid(tensor, rows, cols, cols)


def padded(tensor: Tensor, rows: int, cols: int) -> Grid:
    return Grid(tensor, rows, cols, align(cols, tensor.dtype.C0))


Value = Grid | float


@lru_cache(256)
def private_space(ub_bytes: int, location: Location, first: int = 3, end: int = REACH - 1) -> Tensor:
    """Bytes past the end of UB, between these multiples of its size. They stand for registers or a stack."""
    size_bytes, address = (end - first) * ub_bytes, align(first * ub_bytes, BLOCK_BYTES)
    buffer = Buffer("the library's scratch", Space.UB, DT.uint8, (1, size_bytes), size_bytes, location, 1, address)
    return Tensor(buffer, DT.uint8, address)


class Routine:
    """One call. Its results on the way lie outside UB, because they take more room than the vendor's."""

    def __init__(self, call: Call) -> None:
        self.call, self.rules = call, rules_for(call.device)
        self._free = private_space(call.device.ub_bytes, call.location)

    def spoil(self, work: Tensor, size_bytes: int) -> None:
        """Overwrites as much of the user's scratch tensor as the chip is sure to."""
        size_bytes = min(size_bytes, work.place.slot_end - work.address, REPEAT_BYTES)
        if size_bytes > 1 and self.rules.behaviour("the library works in a scratch tensor"):
            self.apply(FILL, line(work.cast(DT.uint16), size_bytes // 2), _JUNK)

    def _check_size(self, *shape: int) -> None:
        if math.prod(shape) > 2 * self.call.device.ub_bytes or self._free.address > self._free.place.slot_end:
            elements = " x ".join(map(str, shape))
            self.call.fail("out-of-bounds", f"{elements} elements are more than UB holds. Check the shape and counts")

    def require(self, rule: str, dtype: DType) -> None:
        if found := self.rules.against(Form(rule, (dtype,))):
            if found.severity == "error":
                self.call.fail("unsupported", found.text)
            self.call.report("unsupported", found.text)

    def temp(self, rows: int, cols: int, dtype: DType = DT.float) -> Grid:
        pitch = align(cols, dtype.C0)
        # An odd number of repeats apart, so that neighbours are read from different banks.
        size_bytes = (ceil_div(dtype.bytes_of(rows * pitch), REPEAT_BYTES) | 1) * REPEAT_BYTES
        start, self._free = self._free, self._free.shifted(size_bytes)
        self._check_size(rows, cols)
        return Grid(start.cast(dtype), rows, cols, pitch)

    def do(self, name: str, *sources: Value, into: Grid | None = None) -> Grid:
        """An element-wise operation. The result has the shape and type of the first source, and is stored `into`."""
        first = next(source for source in (*sources, into) if isinstance(source, Grid))
        direct = into is not None and into.dtype is first.dtype and into.is_aligned
        result = into if into and direct else self.temp(first.rows, first.cols, first.dtype)
        self.apply(_OPERATIONS[name], result, *sources)
        if into and not direct:
            self.store(into, result)
        return result

    def apply(self, op: Operation | str, dst: Grid, *sources: Value, **args: Any) -> None:
        """In as few instructions as it can: one, one for each row, or one for each strip of columns."""
        op = _OPERATIONS[op] if isinstance(op, str) else op
        grids = [dst, *(source for source in sources if isinstance(source, Grid))]
        data = [source for source in sources if not isinstance(source, Grid)]
        width = REPEAT_BYTES * 8 // max(grid.dtype.bits for grid in grids)

        def emit(walks: list[Walk], **extent: int) -> None:
            named = {"src": walks[1]} if op is cast else {"srcs": tuple(walks[1:])}
            self.call.emit(op, *data, dst=walks[0], **named, **extent, **args)

        def walk(grid: Grid, row: int, col: int, rep_stride: int, keeps_strides: bool = False) -> Walk:
            start = grid.tensor[row * grid.pitch + col * (not grid.spread)]
            return Walk(start, int(not grid.spread), rep_stride)._replace(keeps_strides=keeps_strides)

        pitches = [grid.pitch // grid.dtype.C0 for grid in grids]
        strips = range(0, dst.rows, MAX_REPEAT), range(0, dst.cols, width)
        self._check_size(dst.rows, dst.cols)
        if not dst.rows or not dst.cols:
            return
        if not any(grid.spread or (dst.rows > 1 and grid.pitch != dst.cols) for grid in grids):
            emit([Walk(grid.tensor) for grid in grids], count=dst.rows * dst.cols)
        elif max(pitches) <= MAX_REPEAT_STRIDE and len(strips[0]) * len(strips[1]) <= dst.rows:
            for row, col in itertools.product(*strips):
                walks = [walk(grid, row, col, pitch) for grid, pitch in zip(grids, pitches, strict=True)]
                emit(walks, repeat=min(dst.rows - row, MAX_REPEAT), mask=(1 << min(dst.cols - col, width)) - 1)
        else:
            for row in range(dst.rows):
                walks = [walk(g, row, 0, width // g.dtype.C0 * (not g.spread), keeps_strides=True) for g in grids]
                emit(walks, count=dst.cols)

    def move(self, dst: Tensor, src: Tensor, *axes: tuple[int, int, int], op: Operation = rearrange) -> None:
        """Between any two layouts. An axis is its length, then its strides in `dst` and `src`."""
        shape, dst_strides, src_strides = zip(*axes, strict=True)
        self._check_size(*shape)
        if all(shape):
            self.call.emit(op, dst=dst, src=src, shape=shape, dst_strides=dst_strides, src_strides=src_strides)

    def store(self, dst: Grid, src: Grid, mode: RoundMode = RoundMode.TO_EVEN) -> Grid:
        """Copies, through whatever casts the chip needs."""
        if dst.dtype is src.dtype and not (dst.is_aligned and src.is_aligned):
            self.move(dst.tensor, src.tensor, (dst.rows, dst.pitch, src.pitch), (dst.cols, 1, int(not src.spread)))
        elif dst.dtype is src.dtype:
            self.apply("vcopy", dst._replace(tensor=as_bits(dst.tensor)), src._replace(tensor=as_bits(src.tensor)))
        elif not src.is_aligned:
            self.store(dst, self.load(src, src.dtype), mode)
        else:
            chain = self.rules.cast_chain(src.dtype, dst.dtype) or [src.dtype, dst.dtype]
            step = dst if chain[1] is dst.dtype and dst.is_aligned else self.temp(dst.rows, dst.cols, chain[1])
            legal = (m for m in (mode, *RoundMode) if self.rules.allows(Form("cast", tuple(chain[:2]), (m.name,))))
            self.apply(cast, step, src, mode=next(legal, mode))
            if step is not dst:
                self.store(dst, step, mode)
        return dst

    def load(self, src: Grid, dtype: DType = DT.float) -> Grid:
        """With rows that start on blocks."""
        return src if src.dtype is dtype and src.is_aligned else self.store(self.temp(src.rows, src.cols, dtype), src)

    def filled(self, like: Grid, value: float, dtype: DType | None = None) -> Grid:
        result = self.temp(like.rows, like.cols, dtype or like.dtype)
        self.apply("fill", result, value)
        return result

    def transposed(self, src: Grid, into: Grid | None = None) -> Grid:
        result = into or self.temp(src.cols, src.rows, src.dtype)
        self.move(result.tensor, src.tensor, (src.rows, 1, src.pitch), (src.cols, result.pitch, 1), op=transpose)
        return result

    def blocks(self, values: Grid) -> Grid:
        """A row of values as a matrix that has each in a block of its own. It reads up to 7 values more."""
        result = self.temp(align(values.cols, 8), values.dtype.C0, values.dtype)
        for start in range(0, values.cols, 8 * 248):
            repeat = min(ceil_div(values.cols - start, 8), 248)
            self.call.emit(brcb, dst=Walk(result.tensor[start * result.pitch]), src=values.tensor[start], repeat=repeat)
        return result._replace(rows=values.cols)

    def by_row(self, values: Grid, cols: int) -> Grid:
        """A row of values as a matrix in which each fills a row."""
        return self.blocks(values).across(cols)

    def _halved(self, name: str, src: Grid, own: Grid | None, axis: int, kept: int) -> Grid:
        """Folds the far end of an axis onto the near end. `own` may be overwritten."""

        def cut(grid: Grid, start: int, end: int | None) -> Grid:
            return grid.part(cols=slice(start, end)) if axis else grid.part(slice(start, end))

        near, far = cut(src, 0, kept), cut(src, kept, None)
        result = cut(own, 0, kept) if own else self.temp(near.rows, near.cols, src.dtype)
        paired = far.cols if axis else far.rows
        if not own:
            lone = paired - paired % src.dtype.C0 * axis
            self.store(cut(result, lone, None), cut(near, lone, None))
        self.apply(name, cut(result, 0, paired), cut(near, 0, paired), far)
        return result

    def of_columns(self, name: str, src: Grid) -> Grid:
        """The row that `name` reduces all rows to."""
        own = None
        while src.rows > 1:
            src = own = self._halved(name, src, own, 0, ceil_div(src.rows, 2))
        return src

    def of_rows(self, name: str, src: Grid) -> Grid:
        """A row with one value for each row of `src`."""
        if name not in _ACROSS_LANES or src.dtype.bits == 64:
            return self.of_columns(name, self.transposed(src))
        own, width = None, REPEAT_BYTES // src.dtype.size
        while src.cols > width:
            src = own = self._halved(name, src, own, 1, align(ceil_div(src.cols, 2), width))
        result = self.temp(1, src.rows, src.dtype)
        if src.rows % 8:
            self.apply("fill", result._replace(cols=result.pitch), 0)
        for row in range(0, src.rows if src.cols else 0, MAX_REPEAT):
            extent = {"repeat": min(src.rows - row, MAX_REPEAT), "mask": (1 << src.cols) - 1}
            walk = Walk(src.tensor[row * src.pitch], 1, src.pitch // src.dtype.C0)
            self.call.emit(REDUCTIONS[_ACROSS_LANES[name]], dst=result.tensor[row], src=walk, **extent)
        return result

    def mean_of_rows(self, src: Grid) -> Grid:
        return self.do("muls", self.of_rows("add", src), 1 / max(src.cols, 1))


def library_api(*names: str) -> Callable[[F], F]:
    """As `api`. A record starts with the scratch tensor and its bytes, if any; a `Routine` stands for them."""

    def mark(function: F) -> F:
        @vector_api(*names)
        def run(call: Call, work: tuple[Any, ...], *args: Any) -> None:
            routine, operands = Routine(call), (arg for arg in leaves(args) if isinstance(arg, Tensor))
            if work and not any(0 <= operand.address - work[0].address < REPEAT_BYTES for operand in operands):
                routine.spoil(*work)
            Steps(call, 0)
            function(routine, *args)
            call.findings.append(ESTIMATE)

        return function

    return mark
