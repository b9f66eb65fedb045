"""How a finished tile gets from L0C to C: straight from FIX, or by way of the two vector cores."""

from collections.abc import Iterator

from ascendsim.a2 import (
    DT,
    CeilDiv,
    CvMutex,
    DBuff,
    GetCubeIdx,
    GetCubeNum,
    GetSubBlockIdx,
    GMTensor,
    Min,
    Pipe,
    Position,
    RoundMode,
    Tensor,
    Var,
    adds,
    bar_v,
    cast,
    div,
    exp,
    l0c_to_gm_nz2nd,
    l0c_to_ub,
    mul,
    muls,
    range,
    relu,
    split_workspace,
    vmins,
)
from ascendsim.modelling import DType

from ._orders import Tile
from ._schedule import Plan

# GELU in its tanh form is x / (1 + exp(-x * (LINEAR + CUBIC * x * x))).
GELU_LINEAR = 1.5957691216057308
GELU_CUBIC = GELU_LINEAR * 0.044715
_LARGEST_EXPONENT = 80.0  # keeps exp finite in fp32
_CHUNK_ELEMENTS = 4096  # what a vector core works on at a time


def _gelu(y: Tensor, x: Tensor, count: Var) -> None:
    mul(y, x, x, count=count)
    bar_v()
    muls(y, y, -GELU_CUBIC, count=count)
    bar_v()
    adds(y, y, -GELU_LINEAR, count=count)
    bar_v()
    mul(y, y, x, count=count)
    bar_v()
    vmins(y, y, _LARGEST_EXPONENT, count=count)
    bar_v()
    exp(y, y, count=count)
    bar_v()
    adds(y, y, 1.0, count=count)
    bar_v()
    div(y, x, y, count=count)


_ACTIVATIONS = {
    "none": lambda y, x, count: adds(y, x, 0, count=count),
    "relu": lambda y, x, count: relu(y, x, count=count),
    "gelu": _gelu,
}


def store_from_cube(c: GMTensor, tile: Tile, sums: Tensor, plan: Plan) -> None:
    target = c[tile.row : tile.row + tile.rows, tile.col : tile.col + tile.cols]
    l0c_to_gm_nz2nd(target, sums, M_src=tile.rows, unit_flag=plan.keys.unit_flag)


class VectorEpilogue:
    """Each vector core takes half of the tile's rows, and activates, converts and stores them chunk by chunk."""

    def __init__(self, c: GMTensor, sum_dtype: DType, activation: str, plan: Plan) -> None:
        self.c, self.plan, self.activate = c, plan, _ACTIVATIONS[activation]
        self.chunk_rows = max(1, _CHUNK_ELEMENTS // plan.base_n)
        self.chunk_shape = shape = [self.chunk_rows, plan.base_n]
        work_dtype = DT.float if c.dtype.is_float else DT.int
        self.widened = Tensor(work_dtype, shape, Position.UB, "widened") if sum_dtype is not work_dtype else None
        self.activated = DBuff(work_dtype, shape, Position.UB, "activated")
        self.narrowed = DBuff(c.dtype, shape, Position.UB, "narrowed") if c.dtype is not work_dtype else None
        self.slot = Var(0)

    def store(self, tile: Tile, sums: Tensor) -> None:
        raise NotImplementedError

    def chunks(self, tile: Tile, half: Var) -> Iterator[tuple[Var, Var, Var]]:
        """(row in the tile, row in this vector core's half, rows) of each chunk."""
        top = GetSubBlockIdx() * half
        mine = Min(half, tile.rows - top)
        for row in range(0, mine, self.chunk_rows):
            self.slot += 1
            yield top + row, row, Min(self.chunk_rows, mine - row)

    def finish(self, x: Tensor, tile: Tile, row: Var, rows: Var) -> None:
        count = rows * self.plan.base_n
        if self.widened is not None:
            cast(self.widened, x, count=count)
            bar_v()
            x = self.widened
        y = self.activated[self.slot]
        self.activate(y, x, count)
        bar_v()
        if self.narrowed is not None:
            cast(self.narrowed[self.slot], y, round_mode=RoundMode.TO_EVEN, count=count)
            y = self.narrowed[self.slot]
        top = tile.row + row
        self.c[top : top + rows, tile.col : tile.col + tile.cols] <<= y


class _ThroughGm(VectorEpilogue):
    """FIX stores the tile in one of two workspace slots, and the vector cores load it from there."""

    def __init__(self, c: GMTensor, sum_dtype: DType, activation: str, plan: Plan) -> None:
        super().__init__(c, sum_dtype, activation, plan)
        self.workspace = split_workspace(sum_dtype, [GetCubeNum(), 2, plan.base_m, plan.base_n], "workspace")
        self.loaded = DBuff(sum_dtype, self.chunk_shape, Position.UB, "loaded")
        self.handoff = CvMutex(0, depth=2, src_start_pipe=Pipe.FIX, dst_start_pipe=Pipe.MTE2, dst_end_pipe=Pipe.MTE2)
        self.tiles_done = Var(0)

    def store(self, tile: Tile, sums: Tensor) -> None:
        staged = self.workspace[GetCubeIdx(), self.tiles_done % 2, 0 : tile.rows, 0 : tile.cols]
        self.tiles_done += 1
        self.handoff.lock()
        l0c_to_gm_nz2nd(staged, sums, M_src=tile.rows, unit_flag=self.plan.keys.unit_flag)
        self.handoff.ready()
        self.handoff.wait()
        for row, _, rows in self.chunks(tile, CeilDiv(tile.rows, 2)):
            self.loaded[self.slot] <<= staged[row : row + rows, :]
            self.finish(self.loaded[self.slot], tile, row, rows)
        self.handoff.free()


class _ThroughUb(VectorEpilogue):
    """FIX writes each half of the tile straight into a vector core's UB."""

    def __init__(self, c: GMTensor, sum_dtype: DType, activation: str, plan: Plan) -> None:
        super().__init__(c, sum_dtype, activation, plan)
        self.half_tile = Tensor(sum_dtype, [plan.base_m // 2, plan.base_n], Position.UB, "half_tile")
        self.handoff = CvMutex(0, depth=1, src_start_pipe=Pipe.FIX, dst_start_pipe=Pipe.V, dst_end_pipe=Pipe.V)

    def store(self, tile: Tile, sums: Tensor) -> None:
        half = CeilDiv(tile.rows, 2)
        self.handoff.lock()
        l0c_to_ub(self.half_tile, sums, 2 * half, tile.cols, M_src=tile.rows, unit_flag=self.plan.keys.unit_flag)
        self.handoff.ready()
        self.handoff.wait()
        for row, own_row, rows in self.chunks(tile, half):
            self.finish(self.half_tile[own_row : own_row + rows, :], tile, row, rows)
        self.handoff.free()


ROUTES: dict[str, type[VectorEpilogue]] = {"gm": _ThroughGm, "ub": _ThroughUb}
