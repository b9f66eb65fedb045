"""The vec stages as operations on UB tensors, the only kind that a2 has.

A value per row is kept dense, and spread by `brcb` over a block per row only to meet a matrix.
"""

from collections.abc import Callable

from ascendsim.a2 import (
    DT,
    CompareMode,
    GMTensor,
    Max,
    Min,
    Position,
    RoundMode,
    SelectMode,
    Tensor,
    Var,
    add,
    adds,
    cast,
    cgadd,
    cgmax,
    compare_scalar,
    div,
    dup,
    exp,
    func,
    mul,
    muls,
    range,
    reset_mask,
    select,
    set_mask,
    sub,
    unroll,
    vmax,
    vmin,
    vmins,
)

from ._bridges import Bridges
from ._outputs import Outputs
from ._plan import FLOATS_PER_BLOCK as BLOCK
from ._plan import FLOATS_PER_REPEAT as BAND
from ._plan import Plan
from ._tables import Tables
from ._tasks import Tile
from ._vec import LOWEST_MAX, MASKED, TANH_IS_ONE, VecStages, bands, spread

Operation = Callable[..., None]


class _StoredMask:
    """The vendor's causal mask: each slice loads its window of a triangle of bytes, and selects by it."""

    def __init__(self, plan: Plan, triangle: GMTensor, rows: int) -> None:
        self.plan, self.triangle, self.rows = plan, triangle, rows
        self.bytes = Tensor(DT.uint8, [rows, plan.tile_kv], Position.UB, "ub_mask")
        self.halves = Tensor(DT.half, [rows, plan.tile_kv], Position.UB, "ub_mask_halves")
        self.bits = Tensor(DT.uint8, [1, rows * plan.tile_kv // 8], Position.UB, "ub_mask_bits")

    def hide(self, scores: Tensor, row: Var, diagonal: Var) -> None:
        width = self.plan.tile_kv
        column = width - Max(diagonal, -self.plan.tile_q)
        self.bytes <<= self.triangle[row : row + self.rows, column : column + width]
        cast(self.halves, self.bytes)
        compare_scalar(self.bits, self.halves, 0.0, CompareMode.EQ)
        select(scores, self.bits, scores, MASKED, SelectMode.TENSOR_SCALAR)


class UbStages(VecStages):
    def __init__(self, plan: Plan, bridges: Bridges, tables: Tables, outputs: Outputs) -> None:
        super().__init__(plan, bridges, tables, outputs)
        self.s_rows, self.o_rows = plan.slice_rows(plan.tile_kv), plan.slice_rows(plan.o_cols)
        self.by_rows = {"repeat": self.s_rows, "dst_blk_stride": 1, "dst_rep_stride": plan.tile_kv // BLOCK}
        self.band = Tensor(DT.float, [self.s_rows, BAND], Position.UB, "ub_band")
        self.blocks = Tensor(DT.float, [max(self.s_rows, self.o_rows), BLOCK], Position.UB, "ub_blocks")
        self.reduced = Tensor(DT.float, self.per_query, Position.UB, "ub_reduced")
        if plan.lane_rows % BAND:
            dup(self.reduced, 0.0)  # its spare lanes are read, and never written again
        if plan.s_dtype != "fp32":
            floats = max(self.s_rows * plan.tile_kv, self.o_rows * plan.o_cols)
            self.wide = Tensor(DT.float, [1, floats], Position.UB, "ub_wide")
        if plan.shape.variant.softcap:
            self.minus_two = Tensor(DT.float, [1, BAND], Position.UB, "ub_minus_two")
            dup(self.minus_two, -2.0)
        if plan.shape.masks:
            self._make_ramps(tables.ramps)
        self.stored_mask = _StoredMask(plan, tables.mask, self.s_rows) if plan.loads_mask else None

    def start(self) -> None:
        for slot in unroll(2):
            dup(self.maxima[slot], LOWEST_MAX)
        dup(self.sums, 0.0)

    def clear(self, total: Tensor) -> None:
        for row in unroll(0, self.plan.lane_rows, self.o_rows):
            dup(total[row : row + self.o_rows, :], 0.0)

    def softmax(self, tile: Tile) -> None:
        plan, bridges, rows = self.plan, self.bridges, self.s_rows
        old_max, new_max, decay = self.maxima[tile.index], self.maxima[tile.index + 1], self.decays[tile.slot]
        with bridges.s.reading(tile), bridges.p.writing(tile):
            for row in unroll(0, plan.lane_rows, rows):
                scores = self._widened(bridges.s.get(tile, row, rows), rows, plan.tile_kv)
                if plan.shape.variant.softcap:
                    self._cap(scores)
                self._mask(scores, tile, row)
                self._reduce(self.reduced[row], scores, vmax, cgmax)
                vmax(new_max[row], old_max[row], self.reduced[row], repeat=1, count_per_rep=rows)
                self._by_row(sub, scores, new_max[row], rows, plan.tile_kv)
                muls(scores, scores, plan.scale)
                if plan.p_log_gain:
                    adds(scores, scores, plan.p_log_gain)
                exp(scores, scores)
                weights = self.outbox.take()
                cast(weights, scores, round_mode=RoundMode.TO_EVEN)
                bridges.p.put(tile, weights, row, rows)
                self._reduce(self.reduced[row], scores, add, cgadd)
        sub(decay, old_max, new_max)
        muls(decay, decay, plan.scale)
        exp(decay, decay)
        mul(self.sums, self.sums, decay)
        add(self.sums, self.sums, self.reduced)

    def update(self, tile: Tile) -> None:
        plan, bridge, rows = self.plan, self.bridges.o, self.o_rows
        with bridge.reading(tile):
            for row in unroll(0, plan.lane_rows, rows):
                total = self.totals[tile.task.number][row : row + rows, :]
                product = bridge.get(tile, row, rows)
                self._by_row(mul, total, self.decays[tile.slot][row], rows, plan.o_cols)
                add(total, total, self._widened(product, rows, plan.o_cols))

    def normalise(self, result: Tensor, total: Tensor) -> None:
        for row in unroll(0, self.plan.lane_rows, self.o_rows):
            rows = slice(row, row + self.o_rows)
            self._by_row(div, total[rows], self.divisors[row], self.o_rows, self.plan.o_cols)
            if result.dtype is not DT.float:
                cast(result[rows], total[rows], round_mode=RoundMode.TO_EVEN)

    def _widened(self, matrix: Tensor, rows: int, width: int) -> Tensor:
        if matrix.dtype is DT.float:
            return matrix
        wide = self.wide[0]
        wide.set_shape([rows, width])
        cast(wide, matrix)
        return wide

    def _by_row(self, operation: Operation, matrix: Tensor, per_row: Tensor, rows: int, width: int) -> None:
        """matrix[r, c] = operation(matrix[r, c], per_row[r])"""
        spread(self.blocks, per_row, rows)
        for band in bands(matrix, width):
            operation(band, band, self.blocks)

    def _reduce(self, per_row: Tensor, scores: Tensor, pairwise: Operation, by_block: Operation) -> None:
        """Folds each row to 64 values, then to 8, then to one: `cmax` and `cadd` are seven times slower."""
        folded, *others = bands(scores, self.plan.tile_kv)
        if self.plan.tile_kv == BAND * BLOCK:
            by_block(self.band, scores)
            folded, others = self.band, []
        for other in others:
            pairwise(self.band, folded, other)
            folded = self.band
        by_block(self.blocks, folded)
        by_block(per_row, self.blocks, repeat=self.s_rows // 8, src_blk_stride=1, src_rep_stride=8)

    def _cap(self, scores: Tensor) -> None:
        """tanh(x) = 1 - 2 / (exp(2 x) + 1), of the scaled scores over the cap."""
        muls(scores, scores, 2 * self.plan.shape.score_scale / self.plan.scale)
        vmins(scores, scores, TANH_IS_ONE)
        exp(scores, scores)
        adds(scores, scores, 1.0)
        div(scores, self.minus_two, scores)
        adds(scores, scores, 1.0)

    @func
    def _mask(self, scores: Tensor, tile: Tile, row: int) -> None:
        width, window = self.plan.tile_kv, self.plan.shape.window
        if tile.keys < width:  # what lies past the last key was never computed, so it is overwritten
            for column in range(tile.keys // BAND * BAND, width, BAND):
                set_mask(0, -1 << Max(tile.keys - column, 0))
                dup(scores[column], MASKED, **self.by_rows)
            reset_mask()
        if self.plan.shape.masks:
            diagonal, least, most = self.diagonals(tile, row, self.s_rows)
            if least + 1 < tile.keys:
                if self.stored_mask is not None:
                    self.stored_mask.hide(scores, self.first_row + row, diagonal)
                else:
                    for column in range(Max(least + 1, 0) // BAND * BAND, tile.keys, BAND):
                        self._hide(scores[column], row, diagonal - column, later=True)
            if window and most >= window:
                for column in range(0, Min(most - window + 1, tile.keys), BAND):
                    self._hide(scores[column], row, diagonal - window - column, later=False)

    def _hide(self, band: Tensor, row: int, edge: Var, later: bool) -> None:
        """Masks the columns after, or else up to, `edge` plus each row's query.

        The ceiling is hugely positive where a row keeps its scores, and hugely negative elsewhere.
        """
        offset = (Max(edge, -self.plan.tile_q) + 0.5) * -MASKED
        adds(self.blocks, self.row_ramp[row * BLOCK], offset, count=self.s_rows * BLOCK)
        sub(self.band, *((self.blocks, self.ramp) if later else (self.ramp, self.blocks)))
        vmin(band, band, self.band, src1_blk_stride=1, src1_rep_stride=self.plan.tile_kv // BLOCK, **self.by_rows)

    def _make_ramps(self, ramps: GMTensor) -> None:
        """The number of each column of a band, and the query of each row, times -MASKED."""
        self.ramp = Tensor(DT.float, [1, BAND], Position.UB, "ub_ramp")
        self.row_ramp = Tensor(DT.float, [1, self.plan.lane_rows * BLOCK], Position.UB, "ub_row_ramp")
        self.ramp <<= ramps[0, 0:BAND]
        for ramp in (self.ramp, self.row_queries):
            muls(ramp, ramp, -MASKED)
        spread(self.row_ramp, self.row_queries, self.plan.lane_rows)
