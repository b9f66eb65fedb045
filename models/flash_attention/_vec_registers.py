"""The vec stages as register functions, for chips that have them.

The cube computes K Qᵀ here, so a row of S is one key against 64 queries: exactly a register. A query's
maximum and sum then build up in its own lane, with no reduction or broadcast.
"""

from collections.abc import Callable
from typing import Any

from ascendsim.a5 import (
    DT,
    CeilDiv,
    CompareMode,
    MaskReg,
    Max,
    Min,
    Reg,
    Tensor,
    Var,
    compare,
    expsub,
    func,
    muldstadd,
    range,
    select,
    ub_to_reg,
    unroll,
    vf,
)
from ascendsim.modelling import Size

from ._plan import FLOATS_PER_REPEAT as LANES
from ._tasks import Tile
from ._vec import LOWEST_MAX, MASKED, TANH_IS_ONE, VecStages

CHAINS = 4  # independent running maxima and sums, which hide each other's latency


def loaded(source: object) -> Reg:
    """A UB view, or a pattern such as `view.single()`, as 64 floats."""
    register = Reg(DT.float)
    register <<= source
    return register


def row_reader(scores: Tensor, queries: int) -> Callable[[Size], Reg]:
    """Loads one key's scores. Lanes past `queries` hold nothing, so they are left out."""
    if queries == LANES or scores.dtype is not DT.float:
        return lambda key: loaded(scores[key * LANES])
    live = MaskReg(DT.float)
    live.update(Var(queries, DT.uint32))

    def read(key: Size) -> Reg:
        register = Reg(DT.float)
        ub_to_reg(register, scores[key * LANES], mask=live)
        return register

    return read


@vf()
def fill(dst: Tensor, registers: Size, value: float) -> None:
    filler = Reg(DT.float)
    filler <<= value
    for index in range(registers):
        dst[index * LANES] <<= filler


@vf()
def cap(scores: Tensor, keys: Size, factor: float, *, queries: int) -> None:
    """tanh(x) = 1 - 2 / (exp(2 x) + 1), where 2 x is a score times `factor`."""
    row, minus_two = row_reader(scores, queries), Reg(DT.float)
    minus_two <<= -2.0
    for key in range(keys):
        score = row(key)
        score <<= minus_two / ((score * factor).vmins(TANH_IS_ONE).exp() + 1.0) + 1.0
        scores[key * LANES] <<= score


@vf()
def mask(
    scores: Tensor,
    row_queries: Tensor | None,
    first_key: Size,
    end_key: Size,
    edge: Size,
    last_key: Size,
    *,
    queries: int,
    keep: CompareMode,
) -> None:
    """A lane's limit is `edge` plus its query, or `last_key` if that is less. It keeps a key if `limit keep key`."""
    limit, hidden, visible = Reg(DT.float), Reg(DT.float), MaskReg(DT.float)
    limit <<= last_key if row_queries is None else (loaded(row_queries) + edge).vmins(last_key)
    hidden <<= MASKED
    row = row_reader(scores, queries)
    for key in range(first_key, end_key):
        score = row(key)
        compare(visible, limit, key, keep)
        select(score, score, hidden, mask=visible)
        scores[key * LANES] <<= score


@vf()
def online_softmax(
    weights: Tensor,
    scores: Tensor,
    old_max: Tensor,
    new_max: Tensor,
    sums: Tensor,
    decay: Tensor,
    keys: Size,
    scale: float,
    *,
    queries: int,
    chains: int,
    log_gain: float,
) -> None:
    """Two passes over `keys` rows of scores: for the maximum, then for the weights and their sum."""
    row = row_reader(scores, queries)
    tops = [loaded(old_max) for _ in unroll(chains)]
    for key in range(0, keys, chains):
        for chain, top in enumerate(tops):
            top <<= top.vmax(row(key + chain))
    top = tops[0]
    for other in tops[1:]:
        top <<= top.vmax(other)
    new_max <<= top
    top <<= top * scale
    base = Reg(DT.float)
    base <<= top - log_gain if log_gain else top

    parts = [Reg(DT.float) for _ in unroll(chains)]
    for part in parts:
        part <<= 0.0
    for key in range(0, keys, chains):
        for chain, part in enumerate(parts):
            weight = row(key + chain)
            weight <<= weight * scale
            expsub(weight, weight, base)
            part <<= part + weight
            weights[(key + chain) * LANES] <<= weight

    shrink, total = loaded(old_max), loaded(sums)
    shrink <<= shrink * scale
    expsub(shrink, shrink, top)
    total <<= total * shrink
    for part in parts:
        total <<= total + part
    decay <<= shrink
    sums <<= total


@vf()
def narrow(dst: Tensor, src: Tensor, registers: Size) -> None:
    for index in range(registers):
        dst[index * LANES] <<= loaded(src[index * LANES])


@vf()
def accumulate(total: Tensor, product: Tensor, decay: Tensor) -> None:
    rows, width = total.shape
    for row in range(rows):
        shrink = loaded(decay[row].single())
        for column in unroll(0, width, LANES):
            value = loaded(total[row * width + column])
            muldstadd(value, shrink, loaded(product[row * width + column]))
            total[row * width + column] <<= value


@vf()
def divide(result: Tensor, total: Tensor, divisors: Tensor) -> None:
    rows, width = total.shape
    for row in range(rows):
        divisor = loaded(divisors[row].single())
        for column in unroll(0, width, LANES):
            value = loaded(total[row * width + column])
            value <<= value / divisor
            result[row * width + column] <<= value


class RegisterStages(VecStages):
    def start(self) -> None:
        fill(self.maxima[0], 1, LOWEST_MAX)
        fill(self.sums, 1, 0.0)

    def clear(self, total: Tensor) -> None:
        fill(total, self.plan.lane_rows * self.plan.o_cols // LANES, 0.0)

    def softmax(self, tile: Tile) -> None:
        plan, bridges = self.plan, self.bridges
        keys = tile.keys if isinstance(tile.keys, int) else CeilDiv(tile.keys, CHAINS) * CHAINS
        state = self.maxima[tile.index], self.maxima[tile.index + 1], self.sums, self.decays[tile.slot]
        with bridges.s.reading(tile):
            scores, weights = bridges.s.get(tile, 0, plan.lane_rows), self.outbox.take()
            if plan.shape.variant.softcap:
                cap(scores, keys, 2 * plan.shape.score_scale / plan.scale, queries=plan.lane_rows)
            self._mask(scores, tile, keys)
            fixed: dict[str, Any] = {"queries": plan.lane_rows, "log_gain": plan.p_log_gain}
            if plan.fused_vf:
                online_softmax(weights, scores, *state, keys, plan.scale, chains=CHAINS, **fixed)
            else:
                online_softmax(scores, scores, *state, keys, plan.scale, chains=1, **fixed)
                narrow(weights, scores, keys)
        with bridges.p.writing(tile):
            bridges.p.put(tile, weights, 0, plan.lane_rows)

    def update(self, tile: Tile) -> None:
        with self.bridges.o.reading(tile):
            product = self.bridges.o.get(tile, 0, self.plan.lane_rows)
            accumulate(self.totals[tile.task.number], product, self.decays[tile.slot])

    def normalise(self, result: Tensor, total: Tensor) -> None:
        divide(result, total, self.divisors)

    @func
    def _mask(self, scores: Tensor, tile: Tile, keys: Size) -> None:
        shape, rows, last_key = self.plan.shape, self.plan.lane_rows, tile.keys - 1
        if not shape.masks:
            if tile.keys < keys:
                mask(scores, None, tile.keys, keys, 0, last_key, queries=rows, keep=CompareMode.GE)
            return
        diagonal, least, most = self.diagonals(tile, 0, rows)
        first = Max(Min(least, last_key) + 1, 0)
        if first < keys:
            mask(scores, self.row_queries, first, keys, diagonal, last_key, queries=rows, keep=CompareMode.GE)
        if shape.window and most >= shape.window:
            end, edge = Min(most - shape.window + 1, keys), diagonal - shape.window
            mask(scores, self.row_queries, 0, end, edge, last_key, queries=rows, keep=CompareMode.LT)
