"""Scaling into and out of integer and 8-bit types."""

from ....._isa.machine import DT, DType, align, ceil_div
from ....._ops.casts import RoundMode
from ....._ops.vector import cast
from ...calls import Fields, Tensor
from ..vector import ROUND_MODES
from .routine import NEWER, Grid, Routine, Value, library_api, line, packed

Factor = Tensor | float
_IN_HALF = {("AscendQuant", DT.int8), ("AscendAntiQuant", DT.half)}  # with these results the chip rounds each step


def _floats(r: Routine, tensor: Tensor, rows: int, cols: int, dtype: DType) -> Grid:
    """A 64-bit scale holds the top 19 bits of a float in its low word."""
    if tensor.dtype is not DT.uint64:
        return r.load(packed(tensor, rows, cols), dtype)
    words = r.temp(rows, cols, DT.uint32)
    r.move(words.tensor, tensor.cast(DT.uint32), (rows, words.pitch, 2 * cols), (cols, 1, 2))
    words = r.do("shiftls", r.do("shiftrs", words, 13), 13)
    return words._replace(tensor=words.tensor.cast(DT.float))


def _expanded(r: Routine, factor: Factor, like: Grid, group_rows: int, group_cols: int) -> Value:
    """One value for each element, from one for each group of so many rows and columns."""
    if not isinstance(factor, Tensor):
        return factor
    if group_rows < 1 or group_cols < 1:
        r.call.fail("operand", "a group has no elements. Check groupSize, and the shapes of the scale and the offset")
    rows, cols = ceil_div(like.rows, group_rows), ceil_div(like.cols, group_cols)
    if cols == 1 and group_rows == 1:
        return r.by_row(_floats(r, factor, 1, rows, like.dtype), like.cols)
    given = _floats(r, factor, rows, cols, like.dtype)
    if rows == 1 and group_cols == 1:
        return given.down(like.rows)
    full = r.temp(rows * group_rows, cols * group_cols, like.dtype)
    down = (rows, group_rows * full.pitch, given.pitch), (group_rows, full.pitch, 0)
    r.move(full.tensor, given.tensor, *down, (cols, group_cols, 1), (group_cols, 1, 0))
    return full.part(slice(like.rows), slice(like.cols))


def _convert(
    r: Routine, dst: Grid, src: Grid, steps: list[tuple[str, Factor]], group: tuple[int, int], mode: RoundMode
) -> None:
    if not src.rows or not src.cols:
        return
    in_half = (r.call.name, dst.dtype) in _IN_HALF
    x = r.load(src, DT.half if in_half else DT.float)
    for name, factor in steps:
        operand = _expanded(r, factor, x, *group)
        x = r.do(name if isinstance(operand, Grid) else f"{name}s", x, operand)
    if not (dst.dtype.is_float or in_half):  # first, so that the casts on the way round nothing
        r.apply(cast, x, x, mode=mode)
    r.store(dst, x, mode)


@library_api("Quantize", "Dequantize", "AntiQuantize")
def by_policy(r: Routine, dst: Tensor, src: Tensor, scale: Factor, offset: tuple[Factor, ...], p: Fields) -> None:
    r.require(NEWER, src.dtype)
    groups = {"PER_TENSOR": (p.m, p.n), "PER_CHANNEL": (p.m, 1), "PER_TOKEN": (1, p.n)}
    group = groups.get(p.policy, (1, p.groupSize) if p.kDim else (p.groupSize, 1))
    steps = [("mul", scale), *(("add", value) for value in offset)]
    steps = steps[::-1] if r.call.name == "AntiQuantize" else steps
    mode = RoundMode.TO_EVEN if p.mode == "CAST_NONE" else ROUND_MODES[p.mode]
    _convert(r, packed(dst, p.m, p.n), packed(src, p.m, p.n), steps, group, mode)


@library_api("AscendQuant")
def quantise(r: Routine, count: int, dst: Tensor, src: Tensor, scale: Factor, offset: Factor, channels: int) -> None:
    if count and (not channels or count % channels):
        r.call.fail("operand", f"{count} elements are not whole rows of the {channels} scales")
    rows = count // max(channels, 1)
    _convert(
        r,
        packed(dst, rows, channels),
        packed(src, rows, channels),
        [("mul", scale), ("add", offset)],
        (rows, 1),
        RoundMode.TO_EVEN,
    )


@library_api("AscendDequant")
def dequantise(
    r: Routine, dst: Tensor, src: Tensor, scale: Factor, rows: int, pitch: int, cols: int, folds: int
) -> None:
    """With `folds`, one long row is taken as rows of `cols`."""
    if folds and rows == 1 and cols and cols % dst.dtype.C0 == 0 and pitch % cols == 0:
        rows, pitch = pitch // cols, cols
    target = Grid(dst, rows, cols, align(pitch, dst.dtype.C0))
    _convert(r, target, Grid(src, rows, cols, pitch), [("mul", scale)], (rows, 1), RoundMode.TO_EVEN)


@library_api("AscendAntiQuant")
def antiquantise(
    r: Routine,
    count: int,
    dst: Tensor,
    src: Tensor,
    scale: Factor,
    offset: Factor,
    k: int,
    scales: int,
    transposed: int,
) -> None:
    """The source is K x N, or N x K if `transposed`. Each of the N has an equal share of the scales."""
    if not isinstance(scale, Tensor):
        return _convert(
            r, line(dst, count), line(src, count), [("add", offset), ("mul", scale)], (1, 1), RoundMode.TO_EVEN
        )
    if not k or count % k or not count or scales % (count // k):
        r.call.fail("operand", f"{count} elements and {scales} scales do not fit a K of {k}. Check the tensors' sizes")
    n = count // k
    size = k // max(scales // n, 1)
    shape, group = ((n, k), (1, size)) if transposed else ((k, n), (size, 1))
    _convert(r, packed(dst, *shape), packed(src, *shape), [("add", offset), ("mul", scale)], group, RoundMode.TO_EVEN)
