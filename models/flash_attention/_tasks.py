"""Tasks and tiles as the kernel sees them, and the loop over those of a block."""

from collections.abc import Iterator
from typing import NamedTuple

from ascendsim.a2 import CeilDiv, GMTensor, If, Max, Min, Var, func, range, unroll
from ascendsim.modelling import Size, ceil_div
from ascendsim.modelling.sequences import heads_of, tokens_of

from ._plan import Plan
from ._tables import Sequence, Tables
from ._work import Piece, Work, visible_keys


def read(table: GMTensor, *index: Size) -> Var:
    """One entry of a table in GM. S waits for it."""
    return Var(0).GetValueFrom(table[index])


@func
def _choose(condition: Var, first: Var, second: Var) -> Var:
    return first if condition else second


class Task(NamedTuple):
    """One tile of rows, and the keys that this core takes for it."""

    batch: Var
    q_token: Var  # where the sequence starts, if heads interleave
    kv_token: Var
    kv_head: Var
    first_head: Var
    heads: Var  # the stack's, or fewer at the end
    first_query: Var
    queries: Var
    diagonal: Var  # the mask is aligned bottom-right: query i of the task sees the keys up to `diagonal + i`
    first_key: Var
    end_key: Var
    tiles: Var
    partial: Var  # where the result waits to be merged, or -1
    number: Var  # counts this core's tasks
    first_slot: Var  # and the slots that the earlier ones used

    @classmethod
    def none(cls) -> "Task":
        """One with no tiles, which can `become` another."""
        return cls(*(Var(0) for _ in cls._fields))

    def become(self, other: "Task") -> None:
        for own, value in zip(self, other, strict=True):
            own <<= value

    def unless(self, condition: Var, other: "Task") -> "Task":
        return Task(*(_choose(condition, theirs, own) for own, theirs in zip(self, other, strict=True)))


class Run(NamedTuple):
    """Rows of a tile that are one matrix in GM."""

    rows: slice
    kv_head: int  # among those of the task
    by_query: bool
    place: tuple[Size, Size, Size, Size, Size]

    def of(self, tensor: GMTensor) -> GMTensor:
        """These rows of Q, O or the log-sum-exp."""
        return (heads_of if self.by_query else tokens_of)(tensor, *self.place)


def runs(plan: Plan, task: Task, first_row: Size, rows: int) -> Iterator[Run]:
    """Those within some rows of the tile, which they count from `first_row`. Rows of padding are left out."""
    stack = plan.stack
    count, length = (task.queries, task.heads) if stack.by_query else (task.heads, task.queries)
    for kv_head in unroll(stack.kv_heads):
        for number in range(count) if stack.runs > 1 else [0]:
            top = (kv_head * stack.runs + number) * stack.run - first_row
            low, high = Max(top, 0), Min(top + length, rows)
            with If(high > low):
                head, query = (low - top, number) if stack.by_query else (number, low - top)
                head += task.first_head + kv_head * plan.shape.group
                place = task.batch, task.q_token, head, task.first_query + query, high - low
                yield Run(slice(low, high), kv_head, stack.by_query, place)


class Tile:
    """One step of a task: `tile_kv` keys, or fewer at the end."""

    def __init__(self, plan: Plan, task: Task, index: Var) -> None:
        self.plan, self.task, self.index = plan, task, index
        self.slot = task.first_slot + index
        self.first_key = task.first_key + index * plan.tile_kv
        self.keys: Size = plan.tile_kv if plan.whole_tiles else Min(plan.tile_kv, task.end_key - self.first_key)

    def parts(self) -> Iterator[tuple[int, Size]]:
        """The start and length of each run of `cube_kv` keys that holds any."""
        cube_kv = self.plan.cube_kv
        for start in unroll(0, self.plan.tile_kv, cube_kv):
            if isinstance(self.keys, int):
                yield start, cube_kv
            else:
                with If(self.keys > start):
                    yield start, Min(cube_kv, self.keys - start)

    def part_slot(self, start: int) -> Var:
        """Counts parts as `slot` counts tiles."""
        return self.slot * self.plan.parts + start // self.plan.cube_kv

    def stretches(self, start: int, count: Size, block_table: GMTensor | None) -> Iterator[tuple[Size, Size, Size]]:
        """A part, cut where its pages end. Gives the row within the part, the count, and the position in K and V."""
        page, first = self.plan.shape.page, self.first_key + start
        if block_table is None:
            yield 0, count, first
        elif page % self.plan.cube_kv == 0:
            yield 0, count, read(block_table, self.task.batch, first // page) * page + first % page
        else:
            for index in range(first // page, CeilDiv(first + count, page)):
                low, high = Max(first, index * page), Min(first + count, (index + 1) * page)
                yield low - first, high - low, read(block_table, self.task.batch, index) * page + low % page


class Dealer:
    """Gives each block of the launch its tasks."""

    def __init__(self, plan: Plan, work: Work, tables: Tables) -> None:
        self.plan, self.work, self.tables = plan, work, tables
        self.sets = plan.stack.head_sets(plan.shape)
        self.q_tiles = ceil_div(plan.shape.Sq, plan.stack.queries)
        self.count = plan.shape.B * self.sets * self.q_tiles
        self.number, self.first_slot = Var(0), Var(0)

    def tasks(self, block: Var) -> Iterator[Task]:
        """Records a loop over the tasks of `block`."""
        plan = self.plan
        regular = self._longest_first if plan.shape.masks and self.q_tiles > 1 else self._in_turn
        for task in (regular if self.tables.pieces is None else self._listed)(block):
            yield task
            self.number += 1
            self.first_slot += CeilDiv(task.tiles, plan.sync_every) * plan.sync_every

    def sequence(self, batch: Var) -> tuple[Size, Size, Size, Size]:
        """The columns of `Sequence`. Only those that differ from a full batch's are read."""
        shape, table = self.plan.shape, self.tables.sequences
        packed = shape.variant.layout == "TND"
        return (
            read(table, batch, Sequence.Q_LEN) if shape.ragged_q else shape.Sq,
            read(table, batch, Sequence.KV_LEN) if shape.ragged_kv else shape.Skv,
            read(table, batch, Sequence.Q_TOKEN) if shape.ragged_q and packed else batch * shape.Sq,
            0
            if shape.page
            else read(table, batch, Sequence.KV_TOKEN)
            if shape.ragged_kv and packed
            else batch * shape.Skv,
        )

    def numbered(self, number: Var) -> Task:
        return self._task(number // self.q_tiles, number % self.q_tiles)

    def _task(self, head_set: Var, q_tile: Var) -> Task:
        plan, stack, group = self.plan, self.plan.stack, self.plan.shape.group
        batch, own_set, cuts = head_set // self.sets, head_set % self.sets, ceil_div(group, stack.heads)
        kv_head, within = own_set // cuts, own_set % cuts * stack.heads
        q_len, kv_len, q_token, kv_token = self.sequence(batch)
        first_query = q_tile * stack.queries
        queries = Min(stack.queries, q_len - first_query)
        diagonal, first_key, end_key = visible_keys(plan, first_query, queries, q_len, kv_len, Max)
        heads = kv_head, kv_head * (stack.kv_heads * group) + within, Min(stack.heads, group - within)
        keys = diagonal, first_key, end_key, CeilDiv(end_key - first_key, plan.tile_kv)
        fields = batch, q_token, kv_token, *heads, first_query, queries, *keys, -1, self.number, self.first_slot
        return Task(*map(Var, fields))

    def _in_turn(self, block: Var) -> Iterator[Task]:
        for index in range(block, self.count, self.work.blocks):
            yield self.numbered(index)

    def _longest_first(self, block: Var) -> Iterator[Task]:
        """Causal tasks differ in length, so they are sorted and then dealt back and forth.

        The sort covers only as many heads at a time as keep their K and V in L2.
        """
        blocks, every = self.work.blocks, self.plan.shape.B * self.sets
        together = min(every, self.work.sets_in_l2)
        for wave in range(ceil_div(self.count, blocks)):
            index = wave * blocks + block + wave % 2 * (blocks - 1 - 2 * block)
            with If(index < self.count):
                first_set = index // (together * self.q_tiles) * together
                sets, rank = Min(together, every - first_set), index - first_set * self.q_tiles
                yield self._task(first_set + rank % sets, self.q_tiles - 1 - rank // sets)

    def _listed(self, block: Var) -> Iterator[Task]:
        """Mixed lengths and split keys follow the host's list."""
        pieces = self.tables.pieces
        for row in range(1, 1 + read(pieces, block, 0, 0)):
            task = self.numbered(read(pieces, block, row, Piece.TASK))
            if self.tables.merges is not None:
                first_tile, tiles, partial = (read(pieces, block, row, column) for column in list(Piece)[1:])
                first_key = task.first_key + first_tile * self.plan.tile_kv
                task = task._replace(first_key=first_key, tiles=tiles, partial=partial)
            yield task
