"""Who computes what. A task is one tile of queries of one head, against all the keys that it can see."""

from collections.abc import Iterator

from ascendsim.a2 import CeilDiv, GMTensor, If, Max, Min, Var, range, unroll
from ascendsim.modelling import Size, ceil_div

from ._plan import Plan


class Task:
    """`number` counts this core's tasks, and `first_slot` the slots that the earlier ones used."""

    def __init__(self, plan: Plan, head: Var, q_tile: Var, number: Var, first_slot: Var) -> None:
        shape = plan.shape
        self.plan, self.number, self.first_slot = plan, number, first_slot
        self.batch, self.head = head // shape.query_heads, head % shape.query_heads
        self.kv_head = self.head // (shape.query_heads // shape.Hkv)
        self.first_row = q_tile * plan.tile_q
        self.rows: Size = plan.tile_q
        if shape.query_rows % plan.tile_q:
            self.rows = Min(plan.tile_q, shape.query_rows - self.first_row)
        # The mask is aligned bottom-right: row r of this task sees the keys up to `diagonal + r`.
        self.diagonal = self.first_row + (shape.Skv - shape.Sq)
        # A task that sees nothing still runs one masked key, and so stores zeros.
        self.keys: Size = Max(self.diagonal + self.rows, 1) if shape.masks_diagonal else shape.Skv
        self.tiles = CeilDiv(self.keys, plan.tile_kv)

    def queries(self, tensor: GMTensor, start: Size, count: Size) -> GMTensor:
        """Some of this task's rows of Q or O."""
        shape, first = self.plan.shape, self.first_row + start
        if shape.packs_heads:
            first += self.head * shape.query_rows
            return tensor[self.batch, first : first + count, 0, :]
        return tensor[self.batch, self.head, first : first + count, :]


class Tile:
    """One step of a task: `tile_kv` keys, or fewer at the end."""

    def __init__(self, task: Task, index: Var) -> None:
        plan = task.plan
        self.task, self.index = task, index
        self.slot = task.first_slot + index
        self.first_key = index * plan.tile_kv
        self.keys: Size = plan.tile_kv
        if plan.shape.masks_diagonal or plan.shape.Skv % plan.tile_kv:
            self.keys = Min(plan.tile_kv, task.keys - self.first_key)

    def parts(self) -> Iterator[tuple[int, Size]]:
        """The start and length of each run of `cube_kv` keys that holds any."""
        plan = self.task.plan
        for part in unroll(plan.tile_kv // plan.cube_kv):
            start = part * plan.cube_kv
            if isinstance(self.keys, int):
                yield start, plan.cube_kv
            else:
                with If(self.keys > start):
                    yield start, Min(plan.cube_kv, self.keys - start)

    def rows_of(self, tensor: GMTensor, start: int, count: Size) -> GMTensor:
        """Some of this tile's rows of K or V."""
        first = self.first_key + start
        return tensor[self.task.batch, self.task.kv_head, first : first + count, :]


class Dealer:
    """Deals the tasks to the blocks of a launch."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.heads = plan.shape.B * plan.shape.query_heads
        self.q_tiles = ceil_div(plan.shape.query_rows, plan.tile_q)
        self.count = plan.shape.tasks(plan.tile_q)
        self.number, self.first_slot = Var(0), Var(0)

    def tasks(self, block: Var) -> Iterator[Task]:
        """Records a loop over the tasks of `block`."""
        plan = self.plan
        for head, q_tile in (self._longest_first if plan.shape.masks_diagonal else self._in_turn)(block):
            task = Task(plan, head, q_tile, self.number, self.first_slot)
            yield task
            self.number += 1
            self.first_slot += CeilDiv(task.tiles, plan.sync_every) * plan.sync_every

    def _in_turn(self, block: Var) -> Iterator[tuple[Var, Var]]:
        for index in range(block, self.count, self.plan.blocks):
            yield index // self.q_tiles, index % self.q_tiles

    def _longest_first(self, block: Var) -> Iterator[tuple[Var, Var]]:
        """Causal tasks differ in length, so they are sorted and then dealt back and forth.

        The sort covers only as many heads at a time as keep their K and V in L2.
        """
        blocks, together = self.plan.blocks, min(self.heads, self.plan.heads_in_l2)
        for wave in range(ceil_div(self.count, blocks)):
            index = wave * blocks + block + wave % 2 * (blocks - 1 - 2 * block)
            with If(index < self.count):
                first_head = index // (together * self.q_tiles) * together
                heads, rank = Min(together, self.heads - first_head), index - first_head * self.q_tiles
                yield first_head + rank % heads, self.q_tiles - 1 - rank // heads
