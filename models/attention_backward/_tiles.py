"""Which core takes which tiles: the host's tables, and the kernel's loop over them.

A task is one tile of keys of one KV head. Its tiles run from the first query that sees one of those keys to the last
query, each for every head of the group. So every row of a tile sees a key, and has a finite log-sum-exp. The list of
all tiles is cut into equal runs, and a cut may fall inside a task.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ascendsim.a2 import CeilDiv, GetCubeIdx, GMTensor, If, Max, Min, Var, range
from ascendsim.modelling import Size, ceil_div
from ascendsim.modelling.sequences import first_tokens

from ._plan import Plan, task_tiles
from ._shape import Shape, Side
from ._storage import Place

_HIDDEN = -(2.0**90)


class Tables(NamedTuple):
    """Arrays on the host, and GM tensors in the kernel. One that a problem does not need is None."""

    cuts: Any  # the task and the tile at which each run starts, and at which the last one ends
    q_sequences: Any  # the length and the first token under TND of each
    kv_sequences: Any
    ceilings: Any  # the causal mask for operations on UB: row r is hugely negative past column tile_kv + r


def make_tables(plan: Plan) -> Tables:
    shape, runs = plan.shape, plan.blocks * plan.rounds
    tiles = task_tiles(shape, plan.tile_q, plan.tile_kv)
    ends = np.cumsum(tiles)
    starts = (np.arange(runs + 1, dtype=object) * int(ends[-1]) // runs).astype(np.int64)
    tasks = np.minimum(np.searchsorted(ends, starts, side="right"), len(tiles) - 1)
    cuts = np.c_[tasks, starts - (ends - tiles)[tasks]].astype(np.int32)
    sequences = (
        np.c_[side.lengths, first_tokens(side.lengths)].astype(np.int32) if side.ragged else None
        for side in (shape.q, shape.kv)
    )
    ceilings = None
    if shape.causal and plan.vector == "ub":
        visible = np.tri(plan.slice_rows, 2 * plan.tile_kv, plan.tile_kv, bool)
        ceilings = np.where(visible, -_HIDDEN, _HIDDEN).astype(np.float32)
    return Tables(cuts, *sequences, ceilings)  # type: ignore[call-arg]


def _read(table: GMTensor, row: Size, column: int, most: int) -> Var:
    """Stating its bounds spares what is computed from it the wrap at 32 bits."""
    return Max(Min(Var(0).GetValueFrom(table[row, column]), most), 0)


def sequence(shape: Shape, side: Side, table: GMTensor | None, batch: Size) -> tuple[Size, Size]:
    """The length and the first token of one."""
    length = side.longest if table is None else _read(table, batch, 0, side.longest)
    if table is None or shape.layout != "TND":
        return length, batch * side.longest
    return length, _read(table, batch, 1, shape.B * side.longest)


class Tile(NamedTuple):
    """Some queries of one head, against the keys of a task."""

    batch: Size
    q_token: Size
    head: Size
    first_query: Size
    queries: Size  # 0 for no tile at all
    kv_token: Size
    kv_head: Size
    first_key: Size
    keys: Size
    diagonal: Size  # under the causal mask, the tile's query i sees its keys up to `diagonal + i`
    earlier: Size  # the tiles of this task that this run has before it
    later: Size
    number: Size  # counts this core's tiles
    task_number: Size  # and its tasks

    @property
    def q_place(self) -> Place:
        return Place(self.batch, self.q_token, self.head, self.first_query)

    @property
    def kv_place(self) -> Place:
        return Place(self.batch, self.kv_token, self.kv_head, self.first_key)

    @classmethod
    def none(cls) -> "Tile":
        """One that can `become` another."""
        return cls(*(Var(0) for _ in cls._fields))

    def become(self, other: "Tile") -> None:
        for own, value in zip(self, other, strict=True):
            own <<= value


def own_tiles(plan: Plan, tables: Tables) -> Iterator[Tile]:
    """A run-time loop over this core's."""
    shape, number, task_number = plan.shape, Var(0), Var(0)
    limits = shape.B * shape.kv.heads * plan.key_tiles, ceil_div(shape.q.longest, plan.tile_q) * shape.group
    for run in range(GetCubeIdx(), plan.blocks * plan.rounds, plan.blocks):
        first_task, first_tile, last_task, end_tile = (
            _read(tables.cuts, run + edge, column, most) for edge in (0, 1) for column, most in enumerate(limits)
        )
        for task in range(first_task, last_task + 1):
            head_set, first_key = task // plan.key_tiles, task % plan.key_tiles * plan.tile_kv
            batch, kv_head = head_set // shape.kv.heads, head_set % shape.kv.heads
            q_len, q_token = sequence(shape, shape.q, tables.q_sequences, batch)
            kv_len, kv_token = sequence(shape, shape.kv, tables.kv_sequences, batch)
            keys, diagonal = Min(plan.tile_kv, kv_len - first_key), kv_len - q_len - first_key
            earliest = Max(0 - diagonal, 0) if shape.causal else 0
            tiles = CeilDiv(q_len - earliest, plan.tile_q) * shape.group * Min(Max(keys, 0), 1)
            first = first_tile * Max(first_task + 1 - task, 0)  # only the first task of a run can start late
            end = Min(tiles, Max(end_tile, limits[1] * Min(last_task - task, 1)))
            for index in range(first, end):
                head, query = kv_head * shape.group + index % shape.group, earliest + index // shape.group * plan.tile_q
                rows = batch, q_token, head, query, Min(plan.tile_q, q_len - query)
                columns = kv_token, kv_head, first_key, keys, diagonal + query
                yield Tile(*rows, *columns, index - first, end - 1 - index, number, task_number)
                number += 1
            with If(end > first):
                task_number += 1
