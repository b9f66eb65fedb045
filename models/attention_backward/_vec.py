"""The vec side's stage of a tile: P = exp(scale S - lse) and dS = P (dP - delta), both rounded to 16 bits.

Columns past a tile's keys hold junk. It stays in those columns, which the cube never multiplies.
"""

from abc import ABC, abstractmethod

from ascendsim.a5 import (
    DT,
    CompareMode,
    GetSubBlockIdx,
    GMTensor,
    If,
    MaskReg,
    Min,
    Position,
    Reg,
    RoundMode,
    Tensor,
    arange,
    cast,
    compare,
    exp,
    expsub,
    func,
    mul,
    muls,
    range,
    select,
    sub,
    unroll,
    vf,
    vmin,
)
from ascendsim.modelling import Pool, Size, round_up
from ascendsim.modelling.rows import LANES, RowFolder, across, in_place, loaded
from ascendsim.modelling.rows import Tile as Rows

from ._bridges import Bridges, half_rows
from ._plan import Plan
from ._tiles import Tile

Pair = tuple[Tensor, Tensor]


class VecStage(ABC):
    def __init__(self, plan: Plan, bridges: Bridges, lse: GMTensor, delta: GMTensor, ceilings: GMTensor | None) -> None:
        self.plan, self.bridges, self.per_row, self.ceilings = plan, bridges, (lse, delta), ceilings
        self.statistics = Pool(4, DT.float, (1, round_up(plan.tile_q // 2, LANES)), Position.UB, "ub_statistics")
        self.outbox = Pool(4, plan.shape.dtype, (plan.slice_rows, plan.tile_kv), Position.UB, "ub_weights")

    @abstractmethod
    def compute(self, weights: Pair, scores: Pair, statistics: Pair, rows: Size, keys: Size, diagonal: Size) -> None:
        """(P, dS) from (S, dP) and (lse, delta). Under the causal mask, row i sees the keys up to `diagonal + i`."""

    @func
    def weights(self, tile: Tile) -> None:
        bridges, step, half = self.bridges, self.plan.slice_rows, half_rows(tile)
        first = GetSubBlockIdx() * half
        count, statistics = Min(half, tile.queries - first), (self.statistics.take(), self.statistics.take())
        if count > 0:
            query = tile.first_query + first
            for held, stored in zip(statistics, self.per_row, strict=True):
                held[...] <<= stored[tile.batch, tile.head, query : query + count]
        bridges.to_vec.wait()
        bridges.to_cube.lock()
        for row in range(0, count, step):
            queries = first + row, Min(step, count - row)
            scores = bridges.get_scores(0, tile, queries), bridges.get_scores(1, tile, queries)
            staged, own = (self.outbox.take(), self.outbox.take()), (statistics[0][row], statistics[1][row])
            self.compute(staged, scores, own, queries[1], tile.keys, tile.diagonal + queries[0])
            for which in unroll(2):
                bridges.put_weights(which, tile, staged[which], queries)
        bridges.to_vec.free()
        bridges.to_cube.ready()


class OnUb(VecStage):
    def __init__(self, plan: Plan, bridges: Bridges, lse: GMTensor, delta: GMTensor, ceilings: GMTensor | None) -> None:
        super().__init__(plan, bridges, lse, delta, ceilings)
        self.folder = RowFolder(plan.slice_rows)
        if ceilings is not None:
            self.ceiling = Tensor(DT.float, [plan.slice_rows, plan.tile_kv], Position.UB, "ub_ceiling")

    def compute(self, weights: Pair, scores: Pair, statistics: Pair, rows: Size, keys: Size, diagonal: Size) -> None:
        (s, dp), (lse, delta), width = scores, statistics, self.plan.tile_kv
        area = Rows(0, rows, 0, width, self.plan.slice_rows)
        in_place(muls, area, s, self.plan.shape.scale)
        across(sub, area, s, s, self.folder.spread(lse, area))
        if self.ceilings is not None:
            with If(diagonal + 1 < keys):
                self.ceiling <<= self.ceilings[0:rows, width - diagonal : 2 * width - diagonal]
                vmin(s, s, self.ceiling, count=rows * width)
        in_place(exp, area, s)
        across(sub, area, dp, dp, self.folder.spread(delta, area))
        mul(dp, dp, s, count=rows * width)
        for narrow, wide in zip(weights, scores, strict=True):
            cast(narrow, wide, round_mode=RoundMode.TO_EVEN, count=rows * width)


@vf()
def mask(s: Tensor, rows: Size, diagonal: Size) -> None:
    width, hidden, visible = s.shape[1], loaded(-(2.0**100)), MaskReg(DT.float)
    for column in unroll(0, width, LANES):
        keys = Reg(DT.int)
        arange(keys, column - diagonal)
        for row in range(rows):
            score = loaded(s[row * width + column])
            compare(visible, keys, row, CompareMode.LE)
            select(score, score, hidden, mask=visible)
            s[row * width + column] <<= score


@vf()
def weigh(
    p: Tensor, ds: Tensor, s: Tensor, dp: Tensor, lse: Tensor, delta: Tensor, rows: Size, *, scale: float
) -> None:
    width = s.shape[1]
    for row in range(rows):
        log_sum, mean = loaded(lse[row].single()), loaded(delta[row].single())
        for column in unroll(0, width, LANES):
            at = row * width + column
            weight = loaded(loaded(s[at]) * scale)
            expsub(weight, weight, log_sum)
            p[at] <<= weight
            ds[at] <<= loaded(weight * (loaded(dp[at]) - mean))


class InRegisters(VecStage):
    def compute(self, weights: Pair, scores: Pair, statistics: Pair, rows: Size, keys: Size, diagonal: Size) -> None:
        if self.plan.shape.causal:
            with If(diagonal + 1 < keys):
                mask(scores[0], rows, diagonal)
        weigh(*weights, *scores, *statistics, rows, scale=self.plan.shape.scale)
