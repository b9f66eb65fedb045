"""Arithmetic on a tile with operations on UB. Each helper ends with the barrier that V needs on a2."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..._isa.machine import DType
from ...a2 import (
    DT,
    CeilDiv,
    Position,
    RoundMode,
    SlotBuffer,
    Tensor,
    Var,
    add,
    bar_v,
    brcb,
    cast,
    cgadd,
    cgmax,
    dup,
    range,
    unroll,
    vmax,
)
from .._tiling import Size, ceil_div, round_up, spans
from ._plan import LANES, Tile

_BLOCK = 8  # floats
_FIELD = 255  # the most repeats, and the longest repeat stride in blocks
_Operation = Callable[..., None]


class Ring:
    """Tiles in UB that are used in turn."""

    def __init__(self, slots: int, dtype: DType, shape: Sequence[int], name: str) -> None:
        self._slots, self._turn = SlotBuffer(slots, dtype, shape, Position.UB, name), Var(0)

    def take(self) -> Tensor:
        """The next one."""
        self._turn += 1
        return self._slots[self._turn]


class Strided(NamedTuple):
    """An operand of `across` whose rows lie `row_step` floats apart; with 0, one row serves all.

    A row of `period` 64 or 8 has only that many floats, which are used over and over.
    """

    start: Tensor
    row_step: int
    period: int | None = None


def across(operation: _Operation, tile: Tile, *operands: Tensor | Strided) -> None:
    """An element-wise `operation(dst, *sources)` on exactly the tile's rows and columns.

    One instruction takes either the same 64 columns of every row, or one whole row: whichever needs fewer.
    """
    strided = [each if isinstance(each, Strided) else Strided(each, int(each.shape[1])) for each in operands]
    blocks = [int(each.period != _BLOCK) for each in strided]

    def issue(row: Size, col: Size, repeat: Size, steps: list[int], lanes: int) -> None:
        starts = (each.start[row * each.row_step + (0 if each.period else col)] for each in strided)
        strides = (step // _BLOCK for step in steps)
        operation(*starts, repeat, *blocks, *strides, **({"count_per_rep": lanes} if lanes < LANES else {}))

    down, along = [each.row_step for each in strided], [0 if each.period else LANES for each in strided]
    whole, tail = divmod(tile.cols, LANES)
    reaches_down = max(down) <= _FIELD * _BLOCK
    accumulates = strided[0].period is not None  # each instruction then needs the one before
    first_down = 0 if reaches_down and whole <= tile.most_rows // (2 if accumulates else 1) else whole * LANES
    if first_down:
        for row in range(tile.rows) if tile.most_rows > 1 else [0]:
            for done in unroll(0, whole, _FIELD):
                if accumulates and done:
                    bar_v()
                issue(row, done * LANES, min(_FIELD, whole - done), along, LANES)
    for col in unroll(first_down, tile.cols, LANES):
        if accumulates and col:
            bar_v()
        if not reaches_down:
            for row in range(tile.rows) if tile.most_rows > 1 else [0]:
                issue(row, col, 1, along, tail)
            continue
        for row, rows in spans(0, tile.rows, _FIELD) if tile.most_rows > _FIELD else [(0, tile.rows)]:
            issue(row, col, rows, down, min(LANES, tile.cols - col))
    bar_v()


def _count(tile: Tile, tensor: Tensor) -> Size:
    return tile.cols if tile.most_rows == 1 else tile.rows * tensor.shape[1]


def in_place(operation: _Operation, tile: Tile, values: Tensor, *numbers: float | Var) -> None:
    """`operation(values, values, *numbers)` in one instruction, which takes in the padding between the rows."""
    operation(values, values, *numbers, count=_count(tile, values))
    bar_v()


def widened(source: Tensor, scratch: Tensor | None, tile: Tile) -> Tensor:
    """The tile as floats: `source` itself if it has them, or else `scratch` after a cast."""
    if source.dtype is DT.float:
        return source
    assert scratch is not None
    cast(scratch, source, count=_count(tile, source))
    bar_v()
    return scratch


def into(out: Tensor, scratch: Tensor, tile: Tile, last_step: Callable[[Tensor], None]) -> None:
    """Runs `last_step(dst)` on `out` if that holds floats, or else on `scratch`, which is then rounded into `out`."""
    last_step(out if out.dtype is DT.float else scratch)
    if out.dtype is not DT.float:
        cast(out, scratch, round_mode=RoundMode.TO_EVEN, count=_count(tile, out))
        bar_v()


class RowFolder:
    """Takes each row of a tile to one float, and spreads one float for each row back over the tile."""

    def __init__(self, tile_rows: int) -> None:
        rows = round_up(tile_rows, _BLOCK)
        self._lanes = Tensor(DT.float, [rows, LANES], Position.UB, "lanes")
        self._blocks = Tensor(DT.float, [rows, _BLOCK], Position.UB, "blocks")

    def sum(self, per_row: Tensor, values: Tensor, tile: Tile) -> None:
        """per_row[r] = the sum of values[r]. It writes whole blocks of `per_row`."""
        self._fold(per_row, values, tile, add, cgadd, 0.0)

    def max(self, per_row: Tensor, values: Tensor, tile: Tile) -> None:
        """per_row[r] = the largest of values[r]. It writes whole blocks of `per_row`."""
        self._fold(per_row, values, tile, vmax, cgmax, float("-inf"))

    def _fold(
        self, per_row: Tensor, values: Tensor, tile: Tile, pairwise: _Operation, by_block: _Operation, neutral: float
    ) -> None:
        lanes, groups = Strided(self._lanes, LANES, LANES), _groups(tile)
        dup(self._lanes, neutral, repeat=groups * _BLOCK)
        bar_v()
        across(pairwise, tile, lanes, values, lanes)
        # Two reductions by blocks are quicker than one by repeats.
        by_block(self._blocks, self._lanes, groups * _BLOCK, 1, 1, 8)
        bar_v()
        by_block(per_row, self._blocks, groups, 1, 1, 8)
        bar_v()

    def spread(self, per_row: Tensor, tile: Tile) -> Strided:
        """An operand of `across` that has per_row[r] all along row r. It lasts until the next call of any method."""
        brcb(self._blocks, per_row, dst_blk_stride=1, dst_rep_stride=8, repeat=_groups(tile))
        bar_v()
        return Strided(self._blocks, _BLOCK, _BLOCK)


def _groups(tile: Tile) -> Size:
    return ceil_div(tile.most_rows, _BLOCK) if tile.most_rows <= _BLOCK else CeilDiv(tile.rows, _BLOCK)
