"""Which heads and queries make up the rows of a tile."""

from typing import NamedTuple

import numpy as np

from ascendsim.modelling import Size, ceil_div

from ._shape import Array, Shape

_MOST_PITCH = 65535  # elements between the rows of one load into L1, on a2


class Stack(NamedTuple):
    """A task takes `queries` consecutive queries of `heads` consecutive heads that share K and V.

    Its rows come in runs, each of which is one move from or to GM: the queries of a head, or with `by_query`
    the heads of a query.

    With several `kv_heads`, their K and V lie side by side as if they were one wide head, which makes the rows
    of a load longer. Each has its own rows of the tile, whose Q is zero in the columns of the others.
    """

    kv_heads: int
    heads: int
    queries: int
    by_query: bool

    @property
    def run(self) -> int:
        return self.heads if self.by_query else self.queries

    @property
    def runs(self) -> int:
        """For each KV head."""
        return self.queries if self.by_query else self.heads

    @property
    def rows(self) -> int:
        return self.kv_heads * self.heads * self.queries

    def head_sets(self, shape: Shape) -> int:
        """Into how many sets the heads of one sequence are cut."""
        return shape.Hkv // self.kv_heads * ceil_div(shape.group, self.heads)

    def tasks(self, shape: Shape) -> int:
        return self.head_sets(shape) * int((-(-shape.q_lens // self.queries)).sum())

    def row_queries(self, rows: int) -> Array:
        """Which of the task's queries each row belongs to."""
        return np.arange(rows) // (self.heads if self.by_query else 1) % self.queries

    def query_bounds(self, first_row: Size, rows: int) -> tuple[Size, Size]:
        """Bounds on the earliest and the latest query among some rows."""
        last_row = first_row + (rows - 1)
        if self.kv_heads == self.heads == 1:
            return first_row, last_row
        if self.kv_heads == 1 and self.by_query:
            return first_row // self.heads, last_row // self.heads
        return 0, self.queries - 1


def best_stack(shape: Shape, tile_q: int, kv_heads: int, queries_first: bool = False) -> Stack:
    """The fewest tasks, and then the fewest moves. Under a mask, few queries waste least on the diagonal.

    With `queries_first`, heads are stacked only where that saves tasks or moves.
    """
    rows = tile_q // kv_heads
    head_major = shape.variant.layout == "BNSD"
    pitch = {True: shape.Sq if head_major else 1, False: 1 if head_major else shape.H}
    stacks = (
        Stack(kv_heads, heads, min(shape.Sq, rows // heads), by_query)
        for heads in range(1, min(shape.group, rows) + 1)
        for by_query in (False, True)
        if pitch[by_query] * shape.D <= _MOST_PITCH
    )
    return min(
        stacks,
        key=lambda s: (s.tasks(shape), s.runs, s.heads * queries_first, s.queries * shape.masks, pitch[s.by_query]),
    )
