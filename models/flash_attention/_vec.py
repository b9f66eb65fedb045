"""The vec side's two stages, online softmax and the update of O, apart from their arithmetic.

For each row the side keeps the largest score so far, m, the sum l of exp(score - m), and the weighted
sum of values. A tile that raises m shrinks what went before by exp(old m - new m), its `decay`.
"""

from abc import ABC, abstractmethod

from ascendsim.a2 import (
    DT,
    GetSubBlockIdx,
    Position,
    SlotBuffer,
    Tensor,
    Var,
    adds,
    axpy,
    brcb,
    func,
    ln,
    muls,
    unroll,
    vmaxs,
)
from ascendsim.modelling import Pool, Size, round_up

from ._bridges import Bridges
from ._outputs import Logs, Outputs
from ._plan import FLOATS_PER_REPEAT, Plan
from ._tables import Tables
from ._tasks import Dealer, Task, Tile

# m starts finite, so that old m - new m is never inf - inf. A masked score lies far below it, and so
# weighs nothing even in a row that has seen no key. Such a row has l = 0, and comes out as zeros.
LOWEST_MAX = -(2.0**80)
MASKED = -(2.0**90)
LOWEST_SUM = 2.0**-60
TANH_IS_ONE = 40.0  # of twice its argument; much more would overflow exp


def bands(matrix: Tensor, width: int) -> list[Tensor]:
    """A repeat covers 64 floats, so a matrix is walked in bands of 64 columns with one row per repeat."""
    return [matrix[:, column : column + FLOATS_PER_REPEAT] for column in unroll(0, width, FLOATS_PER_REPEAT)]


def spread(blocks: Tensor, per_row: Tensor, rows: int) -> None:
    """Fills a block with each of `rows` dense values, so that they can meet a matrix."""
    brcb(blocks, per_row, dst_blk_stride=1, dst_rep_stride=8, repeat=rows // 8)


class VecStages(ABC):
    def __init__(self, plan: Plan, bridges: Bridges, tables: Tables, outputs: Outputs) -> None:
        self.plan, self.bridges, self.outputs = plan, bridges, outputs
        self.first_row = GetSubBlockIdx() * plan.lane_rows
        self.per_query = (1, round_up(plan.lane_rows, FLOATS_PER_REPEAT))
        rows, dtype = (plan.lane_rows, plan.o_cols), outputs.out.dtype
        # A float result is stored from the accumulator itself.
        narrows = dtype is not DT.float
        self.totals = SlotBuffer(1 if narrows else plan.io_bufs, DT.float, rows, Position.UB, "ub_total")
        self.results = SlotBuffer(plan.io_bufs, dtype, rows, Position.UB, "ub_result") if narrows else self.totals
        p = bridges.p.cargo
        self.outbox = Pool(plan.ub_bufs, p.dtype, p.ub_shape(plan.slice_rows(p.width)), Position.UB, "ub_p")
        self.maxima = SlotBuffer(2, DT.float, self.per_query, Position.UB, "ub_max")  # before and after a tile
        self.decays = SlotBuffer(plan.in_flight, DT.float, self.per_query, Position.UB, "ub_decay")
        self.sums = Tensor(DT.float, self.per_query, Position.UB, "ub_sum")
        if plan.shape.masks:
            self.row_queries = Tensor(DT.float, self.per_query, Position.UB, "ub_row_queries")
            self.row_queries <<= tables.ramps[1, self.first_row : self.first_row + self.per_query[1]]

    @abstractmethod
    def start(self) -> None:
        """Resets m and l."""

    @abstractmethod
    def clear(self, total: Tensor) -> None:
        """total = 0"""

    @abstractmethod
    def softmax(self, tile: Tile) -> None:
        """Turns S into P, and advances m and l."""

    @abstractmethod
    def update(self, tile: Tile) -> None:
        """total = total * decay + P V"""

    @abstractmethod
    def normalise(self, result: Tensor, total: Tensor) -> None:
        """result = total / divisor"""

    def prepare(self, dealer: Dealer) -> None:
        """Once, while the cube makes the first scores."""
        plan, outputs = self.plan, self.outputs
        # What `finish` needs of m and l, which by then belong to the next task. These come last in UB, since
        # the addresses of the stages' buffers decide their bank conflicts.
        self.divisors = Tensor(DT.float, self.per_query, Position.UB, "ub_divisor")
        self.logs = Logs(plan.lane_rows) if outputs.lse is not None or outputs.splits else None
        if dealer.tables.blanks is not None:
            rows = min(plan.lane_rows, plan.slice_floats // plan.o_cols)
            outputs.fill_blanks(dealer, self.results[0], rows, self.logs)
        self.clear(self.totals[0])

    def seal(self, task: Task) -> None:
        """After a task's last softmax."""
        plan = self.plan
        vmaxs(self.divisors, self.sums, LOWEST_SUM)
        if self.logs:
            ln(self.sums, self.divisors)
            axpy(self.sums, self.maxima[task.tiles], plan.scale)
            if plan.p_log_gain:
                adds(self.sums, self.sums, -plan.p_log_gain)
            spread(self.logs.dense, self.sums, plan.lane_rows)
        if plan.shape.variant.v_scale != 1:
            muls(self.divisors, self.divisors, 1 / plan.shape.variant.v_scale)

    @func
    def finish(self, task: Task) -> None:
        """After a task's last update."""
        total, result = self.totals[task.number], self.results[task.number]
        if self.outputs.splits and self.logs and task.partial >= 0:
            self.normalise(total, total)
            self.outputs.store_partial(task, self.first_row, total, self.logs)
        else:
            self.normalise(result, total)
            self.outputs.store(task, self.first_row, self.plan.lane_rows, result, self.logs)
        self.clear(self.totals[task.number + 1])

    def diagonals(self, tile: Tile, row: int, rows: int) -> tuple[Var, Size, Size]:
        """The last key of the tile that the task's first query sees, and its least and most among some rows."""
        diagonal = tile.task.diagonal - tile.first_key
        earliest, latest = self.plan.stack.query_bounds(self.first_row + row, rows)
        return diagonal, diagonal + earliest, diagonal + latest
