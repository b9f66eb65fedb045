"""How a finished tile gets from L0C to C: straight from FIX, or by way of the vector cores."""

from collections.abc import Iterator

from ascendsim.a2 import (
    CeilDiv,
    CvMutex,
    DBuff,
    GetCubeIdx,
    GetCubeNum,
    GetSubBlockIdx,
    GetVecIdx,
    GetVecNum,
    GMTensor,
    Min,
    Pipe,
    Position,
    Tensor,
    Var,
    add,
    allvec_ready,
    allvec_wait,
    bar_v,
    cube_ready,
    l0c_to_gm_nz2nd,
    l0c_to_ub,
    range,
    split_workspace,
    unroll,
    wait_cube,
)
from ascendsim.modelling import DType, ceil_div, round_up
from ascendsim.modelling.rows import LANES

from ._finish import Finisher, Recipe, RegisterFinisher, Scales
from ._orders import Tile
from ._schedule import Plan

_CHUNK_ELEMENTS = 4096  # what a vector core works on at a time
_PARTS_ELEMENTS = 8192  # and what it loads of a chunk's partial sums


class Epilogue:
    """FIX converts each tile and stores it."""

    def __init__(self, c: GMTensor, scales: Scales, recipe: Recipe, sum_dtype: DType, plan: Plan) -> None:
        self.c, self.plan = c, plan

    def store(self, tile: Tile, sums: Tensor) -> None:
        self._to_gm(self.c[tile.batch, *tile.area], tile, sums)

    def drain(self) -> None:
        """Follows a core's last tile."""

    def _to_gm(self, target: GMTensor, tile: Tile, sums: Tensor) -> None:
        l0c_to_gm_nz2nd(target, sums, M_src=tile.rows, unit_flag=self.plan.keys.unit_flag)


class _ByVector(Epilogue):
    """The vector cores finish the sums chunk by chunk."""

    def __init__(self, c: GMTensor, scales: Scales, recipe: Recipe, sum_dtype: DType, plan: Plan) -> None:
        super().__init__(c, scales, recipe, sum_dtype, plan)
        self.pitch = round_up(plan.base_n, LANES) if recipe.registers else plan.base_n
        self.chunk_rows = max(1, self._most_rows())
        kind = RegisterFinisher if recipe.registers else Finisher
        self.finisher = kind(c, scales, recipe, sum_dtype, [self.chunk_rows, self.pitch])
        self._allocate(sum_dtype)

    def _most_rows(self) -> int:
        return _CHUNK_ELEMENTS // self.pitch

    def _allocate(self, sum_dtype: DType) -> None:
        raise NotImplementedError

    def _chunks(self, tile: Tile, half: Var) -> Iterator[tuple[Var, Var, Var]]:
        """(row in the tile, row in this vector core's half, rows) of each chunk."""
        top = GetSubBlockIdx() * half
        mine = Min(half, tile.rows - top)
        for row in range(0, mine, self.chunk_rows):
            self.finisher.slot += 1
            yield top + row, row, Min(self.chunk_rows, mine - row)


class _ThroughGm(_ByVector):
    """FIX stores the tile in one of two workspace slots, and each vector core loads half of its rows from there."""

    def _allocate(self, sum_dtype: DType) -> None:
        self.workspace = split_workspace(sum_dtype, [GetCubeNum(), 2, self.plan.base_m, self.plan.base_n], "workspace")
        self.loaded = DBuff(sum_dtype, [self.chunk_rows, self.pitch], Position.UB, "loaded")
        self.handoff = CvMutex(0, depth=2, src_start_pipe=Pipe.FIX, dst_start_pipe=Pipe.MTE2, dst_end_pipe=Pipe.MTE2)
        self.tiles_done = Var(0)

    def store(self, tile: Tile, sums: Tensor) -> None:
        staged = self.workspace[GetCubeIdx(), self.tiles_done % 2, 0 : tile.rows, 0 : tile.cols]
        self.tiles_done += 1
        self.handoff.lock()
        self._to_gm(staged, tile, sums)
        self.handoff.ready()
        self.handoff.wait()
        for row, _, rows in self._chunks(tile, CeilDiv(tile.rows, 2)):
            chunk = self.loaded[self.finisher.slot]
            chunk <<= staged[row : row + rows, :]
            self.finisher.finish(chunk, tile.batch, tile.row + row, rows, tile.col, tile.cols)
        self.handoff.free()


class _ThroughUb(_ByVector):
    """FIX writes each half of the tile straight into a vector core's UB."""

    def _allocate(self, sum_dtype: DType) -> None:
        self.half_tile = Tensor(sum_dtype, [self.plan.base_m // 2, self.pitch], Position.UB, "half_tile")
        self.handoff = CvMutex(0, depth=1, src_start_pipe=Pipe.FIX, dst_start_pipe=Pipe.V, dst_end_pipe=Pipe.V)

    def store(self, tile: Tile, sums: Tensor) -> None:
        half = CeilDiv(tile.rows, 2)
        self.handoff.lock()
        l0c_to_ub(self.half_tile, sums, 2 * half, tile.cols, M_src=tile.rows, unit_flag=self.plan.keys.unit_flag)
        self.handoff.ready()
        self.handoff.wait()
        for row, own_row, rows in self._chunks(tile, half):
            chunk = self.half_tile[own_row : own_row + rows, :]
            self.finisher.finish(chunk, tile.batch, tile.row + row, rows, tile.col, tile.cols)
        self.handoff.free()


class _SplitK(_ByVector):
    """FIX stores each part's sums in a workspace. Once all cubes are done, the vector cores add the parts up."""

    def _most_rows(self) -> int:
        plan = self.plan
        share = ceil_div(plan.batch * plan.m * ceil_div(plan.n, plan.base_n), 2 * plan.cores)
        return min(super()._most_rows(), _PARTS_ELEMENTS // (plan.split_k * self.pitch), share, plan.m)

    def _allocate(self, sum_dtype: DType) -> None:
        plan = self.plan
        self.workspace = split_workspace(sum_dtype, [plan.split_k, plan.batch, plan.m, plan.n], "parts")
        self.loaded = DBuff(sum_dtype, [plan.split_k * self.chunk_rows, self.pitch], Position.UB, "loaded")

    def store(self, tile: Tile, sums: Tensor) -> None:
        self._to_gm(self.workspace[tile.part, tile.batch, *tile.area], tile, sums)

    def drain(self) -> None:
        plan, step = self.plan, self.chunk_rows
        cube_ready(0, Pipe.FIX)
        wait_cube(0, Pipe.MTE2)
        allvec_ready(1, Pipe.MTE2)
        allvec_wait(1, Pipe.MTE2)
        down, across = ceil_div(plan.m, step), ceil_div(plan.n, plan.base_n)
        for index in range(GetVecIdx(), plan.batch * down * across, GetVecNum()):
            batch, row, col = index // (down * across), index // across % down * step, index % across * plan.base_n
            rows, cols = Min(step, plan.m - row), Min(plan.base_n, plan.n - col)
            self.finisher.slot += 1
            parts = self.loaded[self.finisher.slot]
            for part in unroll(plan.split_k):
                parts[part * step : (part + 1) * step, :] <<= self.workspace[
                    part, batch, row : row + rows, col : col + cols
                ]
            self._add_up(parts)
            self.finisher.finish(parts[:step, :], batch, row, rows, col, cols)

    def _add_up(self, parts: Tensor) -> None:
        """Folds the last half of the parts onto the first until one is left."""
        left, size = self.plan.split_k, self.chunk_rows * self.pitch
        while left > 1:
            folded, left = left // 2, left - left // 2
            add(parts, parts, parts[left * size], count=folded * size)
            bar_v()


ROUTES: dict[str | None, type[Epilogue]] = {None: Epilogue, "gm": _ThroughGm, "ub": _ThroughUb, "parts": _SplitK}
