"""The vec side's two stages, online softmax and the update of O, apart from their arithmetic.

For each query the side keeps the largest score so far, m, the sum l of exp(score - m), and the weighted
sum of values. A tile that raises m shrinks what went before by exp(old m - new m), its `decay`.
"""

from abc import ABC, abstractmethod

from ascendsim.a2 import DT, GetSubBlockIdx, GMTensor, Min, Position, SlotBuffer, Tensor, Var, func
from ascendsim.modelling import round_up

from ._bridges import Bridges, Pool
from ._plan import FLOATS_PER_REPEAT, Plan
from ._tasks import Task, Tile

# m starts finite, so that old m - new m is never inf - inf. A masked score lies far below it, and so
# weighs nothing even in a row that has seen no key. Such a row has l = 0, and comes out as zeros.
LOWEST_MAX = -(2.0**100)
MASKED = -(2.0**110)
LOWEST_SUM = 2.0**-100


class VecStages(ABC):
    def __init__(self, plan: Plan, bridges: Bridges, out: GMTensor) -> None:
        self.plan, self.bridges, self.out = plan, bridges, out
        self.per_query = (1, round_up(plan.lane_rows, FLOATS_PER_REPEAT))
        rows = (plan.lane_rows, plan.o_cols)
        # A float result is stored from the accumulator itself.
        narrows = out.dtype is not DT.float
        self.totals = SlotBuffer(1 if narrows else plan.io_bufs, DT.float, rows, Position.UB, "ub_total")
        self.results = SlotBuffer(plan.io_bufs, out.dtype, rows, Position.UB, "ub_result") if narrows else self.totals
        p = bridges.p.cargo
        self.outbox = Pool(plan.ub_bufs, p.dtype, p.ub_shape(plan.slice_rows(p.width)), Position.UB, "ub_p")
        self.maxima = SlotBuffer(2, DT.float, self.per_query, Position.UB, "ub_max")  # before and after a tile
        self.decays = SlotBuffer(plan.in_flight, DT.float, self.per_query, Position.UB, "ub_decay")
        self.sums = Tensor(DT.float, self.per_query, Position.UB, "ub_sum")

    @abstractmethod
    def start(self, task: Task) -> None:
        """Resets m, l and the total."""

    @abstractmethod
    def softmax(self, tile: Tile) -> None:
        """Turns S into P, and advances m and l."""

    @abstractmethod
    def update(self, tile: Tile) -> None:
        """total = total * decay + P V"""

    @abstractmethod
    def normalise(self, result: Tensor, total: Tensor) -> None:
        """result = total / l"""

    @func
    def finish(self, task: Task) -> None:
        result = self.results[task.number]
        self.normalise(result, self.totals[task.number])
        first = GetSubBlockIdx() * self.plan.lane_rows
        if task.rows > first:
            rows = task.queries(self.out, first, Min(self.plan.lane_rows, task.rows - first))
            rows <<= result

    def last_visible(self, tile: Tile) -> Var:
        """Under a causal mask, the last key of the tile that this sub-block's first query sees."""
        return tile.task.diagonal + GetSubBlockIdx() * self.plan.lane_rows - tile.first_key
