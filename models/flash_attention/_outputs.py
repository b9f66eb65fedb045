"""Where the vec side stores: O and the log-sum-exp of whole tasks, and the partial results of split ones."""

import math

from ascendsim.a2 import (
    DT,
    GetVecIdx,
    GetVecNum,
    GMTensor,
    Min,
    Position,
    Tensor,
    Var,
    adds,
    dup,
    func,
    muls,
    range,
    split_workspace,
    vec_scope,
    vmin,
)
from ascendsim.modelling import Size, round_up
from ascendsim.modelling.sequences import tokens_of

from ._plan import FLOATS_PER_BLOCK as BLOCK
from ._plan import Plan
from ._tasks import Dealer, Task, read, runs
from ._work import Merge, Work

_EMPTY_BELOW = -(2.0**35)  # until it is stored, the log-sum-exp of a row with no keys is finite


class Logs:
    """The log-sum-exp of some rows in UB. Each fills a block, which is what a move of one column takes."""

    def __init__(self, rows: int) -> None:
        self.dense = Tensor(DT.float, [1, rows * BLOCK], Position.UB, "ub_lse")
        self.scratch = Tensor(DT.float, [1, rows * BLOCK], Position.UB, "ub_lse_scratch")
        self.rows = self.dense[0]
        self.rows.set_shape([rows, BLOCK])


class Outputs:
    def __init__(self, plan: Plan, work: Work, out: GMTensor, lse: GMTensor | None) -> None:
        self.plan, self.out, self.lse = plan, out, lse
        self.splits = work.merges is not None
        if work.merges is not None:
            count, self.rows = int(work.merges[:, Merge.PARTIALS].sum()), round_up(plan.stack.rows, BLOCK)
            self.partial_o = split_workspace(DT.float, [count, self.rows, plan.Dv], "ws_partial_o")
            self.partial_lse = split_workspace(DT.float, [count, self.rows * BLOCK], "ws_partial_lse")

    def store(self, task: Task, first_row: Size, rows: int, result: Tensor, logs: Logs | None) -> None:
        """Some rows of a whole task."""
        Dv = self.plan.shape.Dv
        if self.lse is not None and logs:
            adds(logs.scratch, logs.dense, -_EMPTY_BELOW)
            muls(logs.scratch, logs.scratch, math.inf)  # minus infinity for an empty row, and plus for the rest
            vmin(logs.dense, logs.dense, logs.scratch)
        for run in runs(self.plan, task, first_row, rows):
            run.of(self.out)[...] <<= result[run.rows, run.kv_head * Dv : (run.kv_head + 1) * Dv]
            if self.lse is not None and logs:
                run.of(self.lse)[...] <<= logs.rows[run.rows]

    @func
    def store_partial(self, task: Task, first_row: Var, total: Tensor, logs: Logs) -> None:
        end = Min(first_row + self.plan.lane_rows, self.rows)
        if end > first_row:
            self.partial_o[task.partial, first_row:end, :] <<= total
            self.partial_lse[task.partial, first_row * BLOCK : end * BLOCK] <<= logs.dense

    @func
    def fill_blanks(self, dealer: Dealer, zeros: Tensor, rows: int, logs: Logs | None) -> None:
        """Writes the rows that belong to no task: padding, and the queries of a sequence without keys."""
        shape, blanks = self.plan.shape, dealer.tables.blanks
        dup(zeros[0:rows, :], 0.0)
        with vec_scope():
            for index in range(GetVecIdx(), blanks.shape[0] * shape.H, GetVecNum()):
                batch, head = read(blanks, index // shape.H), index % shape.H
                q_len, kv_len, token, _ = dealer.sequence(batch)
                stored = q_len if shape.variant.layout == "TND" else shape.Sq
                for first, end, log in ((0, 0 if kv_len > 0 else q_len, -math.inf), (q_len, stored, 0.0)):
                    for query in range(first, end, rows):
                        place = batch, token, head, query, Min(rows, end - query)
                        tokens_of(self.out, *place)[...] <<= zeros
                        if self.lse is not None and logs:
                            dup(logs.dense, log)
                            tokens_of(self.lse, *place)[...] <<= logs.rows
