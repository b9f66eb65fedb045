"""Softmax along the last axis, on the vec side alone.

Rows that fit UB are read once, several at a time. A longer row is read twice in pieces: first for its
maximum and sum, which are kept up to date as in flash attention, and then to be scaled and stored.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ascendsim import Placeholder, Result, UsageError, load_device, simulate
from ascendsim.a2 import (
    DT,
    GetVecIdx,
    GetVecNum,
    GMTensor,
    Min,
    Position,
    RoundMode,
    SlotBuffer,
    Tensor,
    Var,
    add,
    adds,
    auto_sync,
    brcb,
    cadd,
    cast,
    cgadd,
    cgmax,
    cmax,
    div,
    dup,
    exp,
    kernel,
    mul,
    range,
    reset_mask,
    set_mask,
    sub,
    unroll,
    vmax,
)
from ascendsim.modelling import (
    DeviceLike,
    DTypeName,
    Model,
    Params,
    Positive,
    Size,
    as_float64,
    ceil_div,
    empty_like,
    epsilon,
    reshaped,
    round_up,
    spans,
    split_options,
    tensor_spec,
    usable_cores,
)

__all__ = ["MODEL", "reference", "run"]

_BAND = 64  # floats in a repeat
_BLOCK = 8  # floats
_TILE_FLOATS = 8192
_WIDEST_BY_BANDS = 1024  # wider rows outrun the repeat stride, and are cheaper walked along
_LOWEST = float(np.finfo(np.float32).min)

_Operation = Callable[..., None]
_MAX, _SUM = (vmax, cgmax, cmax), (add, cgadd, cadd)


@dataclass(frozen=True)
class _Plan:
    share: int  # the rows of one block
    tile_rows: int
    tile: int  # columns
    bufs: int


class _Tiles:
    """A sub-block's buffers, and the steps of softmax on a [tile_rows, width] tile of floats."""

    def __init__(self, plan: _Plan, x: GMTensor, y: GMTensor) -> None:
        self.x, self.y, self.rows = x, y, plan.tile_rows
        self.width = round_up(plan.tile, _BAND if plan.tile <= _WIDEST_BY_BANDS else _BAND * _BLOCK)
        shape = [self.rows, self.width]
        self.inputs = SlotBuffer(plan.bufs, x.dtype, shape, Position.UB, "inputs")
        self.outputs = SlotBuffer(plan.bufs, x.dtype, shape, Position.UB, "outputs")
        self.wide = None if x.dtype is DT.float else Tensor(DT.float, shape, Position.UB, "wide")
        self.by_block = Tensor(DT.float, [self.rows, self.width // _BLOCK], Position.UB, "by_block")
        self.band = Tensor(DT.float, [self.rows, _BAND], Position.UB, "band")
        self.blocks = Tensor(DT.float, [round_up(self.rows, 8), _BLOCK], Position.UB, "blocks")
        self.turn = Var(0)

    def load(self, rows: slice, start: Size, count: Size) -> Tensor:
        """The next tile as floats, its spare columns set to weigh nothing."""
        assert isinstance(count, int)  # the padding is laid out while recording
        self.turn += 1
        tile = self.inputs[self.turn]
        tile <<= self.x[rows, start : start + count]
        if self.wide is not None:
            cast(self.wide, tile, count=self.rows * self.width)
            tile = self.wide
        for column in unroll(count // _BAND * _BAND, self.width, _BAND):
            set_mask(0, -1 << max(count - column, 0))
            if self.width <= _WIDEST_BY_BANDS:
                dup(tile[:, column : column + _BAND], -math.inf)
            else:
                for row in unroll(self.rows):
                    dup(tile[row : row + 1, column : column + _BAND], -math.inf)
        reset_mask()
        return tile

    def store(self, tile: Tensor, factors: Tensor, rows: slice, start: Size, count: Size) -> None:
        """Multiplies each row by its factor on the way out."""
        result = self.outputs[self.turn]
        self.by_row(mul, result if self.wide is None else tile, tile, factors)
        if self.wide is not None:
            cast(result, tile, round_mode=RoundMode.TO_EVEN, count=self.rows * self.width)
        self.y[rows, start : start + count] <<= result

    def exponentiate(self, tile: Tensor, maxima: Tensor) -> None:
        self.by_row(sub, tile, tile, maxima)
        exp(tile, tile, count=self.rows * self.width)

    def by_row(self, operation: _Operation, dst: Tensor, tile: Tensor, per_row: Tensor) -> None:
        """dst[r, c] = operation(tile[r, c], per_row[r])"""
        brcb(self.blocks, per_row, dst_blk_stride=1, dst_rep_stride=8, repeat=ceil_div(self.rows, 8))
        if self.width <= _WIDEST_BY_BANDS:
            for column in unroll(0, self.width, _BAND):
                operation(dst[:, column : column + _BAND], tile[:, column : column + _BAND], self.blocks)
        else:
            for row in unroll(self.rows):
                operation(dst[row : row + 1], tile[row : row + 1], self.blocks[row : row + 1])

    def reduce(self, per_row: Tensor, tile: Tensor, kind: tuple[_Operation, _Operation, _Operation]) -> None:
        """Folds each row to one repeat, and that to one value."""
        pairwise, by_block, by_repeat = kind
        width = self.width
        if width % (_BAND * _BLOCK) == 0:
            for start in unroll(0, self.rows * width, _TILE_FLOATS):
                repeat = min(_TILE_FLOATS, self.rows * width - start) // _BAND
                by_block(self.by_block[start // _BLOCK], tile[start], repeat=repeat)
            tile, width = self.by_block, width // _BLOCK
        folded = tile[:, :_BAND]
        for column in unroll(_BAND, width, _BAND):
            pairwise(self.band, folded, tile[:, column : column + _BAND])
            folded = self.band
        by_repeat(per_row, folded)


@kernel(mode="vec")
def _softmax(x: GMTensor, y: GMTensor, plan: _Plan) -> GMTensor:
    total_rows, cols = x.shape
    tiles = _Tiles(plan, x, y)
    maxima, sums, factors, piece, decay = (
        Tensor(DT.float, [1, _BAND], Position.UB, name) for name in ("maxima", "sums", "factors", "piece", "decay")
    )
    live = {"count_per_rep": plan.tile_rows}

    def invert_sums() -> None:
        dup(factors, 1.0)
        div(factors, factors, sums, **live)  # the chip's `rec` is only an approximation

    def whole_rows(rows: slice) -> None:
        tile = tiles.load(rows, 0, cols)
        tiles.reduce(maxima, tile, _MAX)
        tiles.exponentiate(tile, maxima)
        tiles.reduce(sums, tile, _SUM)
        invert_sums()
        tiles.store(tile, factors, rows, 0, cols)

    def in_pieces(rows: slice) -> None:
        dup(maxima, _LOWEST)  # finite, so that a piece of nothing but -inf does not give inf - inf
        dup(sums, 0.0)
        for start, count in spans(0, cols, plan.tile):
            tile = tiles.load(rows, start, count)
            tiles.reduce(piece, tile, _MAX)
            adds(decay, maxima, 0.0)
            vmax(maxima, maxima, piece, **live)
            sub(decay, decay, maxima)
            exp(decay, decay)
            mul(sums, sums, decay)
            tiles.exponentiate(tile, maxima)
            tiles.reduce(piece, tile, _SUM)
            add(sums, sums, piece, **live)
        invert_sums()
        for start, count in spans(0, cols, plan.tile):
            tile = tiles.load(rows, start, count)
            tiles.exponentiate(tile, maxima)
            tiles.store(tile, factors, rows, start, count)

    with auto_sync():
        for first in range(GetVecIdx() * plan.share, total_rows, GetVecNum() * plan.share):
            end = Min(first + plan.share, total_rows)
            for row in range(first, end, plan.tile_rows):
                (whole_rows if cols <= plan.tile else in_pieces)(slice(row, Min(row + plan.tile_rows, end)))
    return y


class _Problem(Params):
    rows: Positive = Field(1024, description="rows of the input")
    cols: Positive = Field(2048, description="columns of the input")
    dtype: DTypeName = Field("fp32", description="the input's type")


class _Schedule(Params):
    blocks: Positive | None = Field(None, description="shares of the rows, one for each vector core")
    tile_rows: Annotated[int, Field(ge=1, le=_BAND)] | None = Field(None, description="rows in a tile")
    tile: Annotated[int, Field(ge=1, le=_TILE_FLOATS)] = Field(_TILE_FLOATS, description="columns in a tile")
    bufs: Positive = Field(2, description="buffers for the input, and for the output")


def run(x: Any, *, device: DeviceLike = "a2", mode: str = "full", **keywords: Any) -> Result:
    """Softmax along the last axis. `keywords` are the schedule (docs/attention.md) and `simulate`'s options."""
    options, keys = split_options(keywords)
    schedule, chip = _Schedule.parse(keys), load_device(device)
    shape, dtype = tensor_spec(x, "x", None, DT.float, DT.half, DT.bfloat16)
    if not shape:
        raise UsageError("x must have at least one axis")
    rows, cols, cores = math.prod(shape[:-1]), shape[-1], usable_cores(chip, options)
    share, tile = ceil_div(rows, schedule.blocks or 2 * cores), min(cols, schedule.tile)
    # A share is cut in at least four, so that its loads, arithmetic and stores can overlap.
    tile_rows = schedule.tile_rows or max(1, min(_TILE_FLOATS // round_up(tile, 2 * _BAND), _BAND, share // 4))
    options["cores"] = options.get("cores") or min(cores, ceil_div(rows, 2 * share))
    flat = reshaped(x, (rows, cols)), empty_like(x, (rows, cols), dtype)
    result = simulate(_softmax, *flat, _Plan(share, tile_rows, tile, schedule.bufs), device=chip, mode=mode, **options)
    result.outputs = (reshaped(result.outputs[0], shape),)
    result.schedule = schedule.with_values(blocks=schedule.blocks or 2 * cores, tile_rows=tile_rows, tile=tile)
    return result


def reference(x: Any) -> np.ndarray[Any, Any]:
    """The same in float64."""
    wide = as_float64(x)
    weights = np.exp(wide - wide.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


MODEL = Model(
    name="softmax",
    summary="softmax along rows, on every vec sub-block",
    problem=_Problem,
    schedule=_Schedule,
    inputs=lambda p: (Placeholder((p.rows, p.cols), p.dtype),),
    run=run,
    reference=reference,
    flops=lambda p: 5.0 * p.rows * p.cols,  # max, subtract, exp, sum, scale
    tolerance=lambda _, expected, dtype: max(epsilon(dtype), 1e-5) * float(expected.max()),
)
