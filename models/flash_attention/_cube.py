"""The cube's two stages: the scores Q Kᵀ, and the product P V."""

from ascendsim.a2 import (
    DT,
    GMTensor,
    Position,
    SlotBuffer,
    Tensor,
    bar_all,
    cube_scope,
    func,
    l1_to_l0,
    mmad,
    set_constant_to_l1,
)
from ascendsim.modelling import Size

from ._bridges import Bridges, Pool
from ._plan import Plan
from ._tasks import Task, Tile


class CubeStages:
    def __init__(self, plan: Plan, bridges: Bridges, q: GMTensor, k: GMTensor, v: GMTensor) -> None:
        self.plan, self.bridges, self.q, self.k, self.v = plan, bridges, q, k, v
        D, tile_q, cube_kv = plan.shape.D, plan.tile_q, plan.cube_kv
        self.parts = plan.tile_kv // cube_kv
        # A V that is loaded with its K stays in L1 until the tile's P comes back.
        v_slots = max(plan.l1_bufs, plan.in_flight * self.parts) if plan.v_prefetch else plan.l1_bufs
        self.l1_q = SlotBuffer(plan.io_bufs, q.dtype, [tile_q, D], Position.L1, "l1_q")
        self.l1_k = Pool(plan.l1_bufs, q.dtype, (cube_kv, D), Position.L1, "l1_k")
        self.l1_v = SlotBuffer(v_slots, q.dtype, [cube_kv, D], Position.L1, "l1_v")
        # Both products share the L0 buffers, which are sized for the larger operand.
        a_rows, b_rows = bridges.s.cargo.order(tile_q, cube_kv)
        self.l0a = Pool(plan.l0ab_bufs, q.dtype, _larger((a_rows, D), (tile_q, cube_kv)), Position.L0A, "l0a")
        self.l0b = Pool(plan.l0ab_bufs, q.dtype, _larger((b_rows, D), (D, cube_kv)), Position.L0B, "l0b")
        self.l0c = Pool(plan.l0c_bufs, DT.float, _larger((a_rows, b_rows), (tile_q, D)), Position.L0C, "l0c")

    @func
    def start(self, task: Task) -> None:
        """Q stays in L1 for the whole task. Every stage works on whole tiles, so a short one is padded."""
        queries = self.l1_q[task.number]
        if task.rows < self.plan.tile_q:
            set_constant_to_l1(queries, 0)
        queries <<= task.queries(self.q, 0, task.rows)

    def scores(self, tile: Tile) -> None:
        plan, bridge, order = self.plan, self.bridges.s, self.bridges.s.cargo.order
        with bridge.writing(tile):
            for start, count in tile.parts():
                keys = self.l1_k.take()
                keys <<= tile.rows_of(self.k, start, count)
                if plan.v_prefetch:
                    self._load_values(tile, start, count)
                product = self.l0c.take(order(plan.tile_q, plan.cube_kv))
                # An mmad packs L0C by its M, so where the keys are its rows it takes a whole part of them.
                used = plan.cube_kv if plan.transposed else count
                left, right = order(self.l1_q[tile.task.number], keys[0:used, :])
                self._multiply(product, left, right, *order(plan.tile_q, used), plan.shape.D, is_init=True)
                bridge.put(tile, product, start, plan.cube_kv)
        self._end_stage()

    def weighted_values(self, tile: Tile) -> None:
        plan, bridges = self.plan, self.bridges
        product = self.l0c.take((plan.tile_q, plan.shape.D))
        with bridges.p.reading(tile):
            for start, count in tile.parts():
                if not plan.v_prefetch:
                    self._load_values(tile, start, count)
                weights, values = bridges.p.get(tile, start, count), self._values(tile, start)[0:count, :]
                weights = weights.T if plan.transposed else weights
                self._multiply(product, weights, values.T, plan.tile_q, plan.shape.D, count, is_init=start == 0)
        with bridges.o.writing(tile):
            bridges.o.put(tile, product, 0, plan.shape.D)
        self._end_stage()

    def _values(self, tile: Tile, start: int) -> Tensor:
        return self.l1_v[tile.slot * self.parts + start // self.plan.cube_kv]

    def _load_values(self, tile: Tile, start: int, count: Size) -> None:
        values = self._values(tile, start)
        values <<= tile.rows_of(self.v, start, count)

    def _multiply(self, product: Tensor, left: Tensor, right: Tensor, m: Size, n: Size, k: Size, is_init: bool) -> None:
        """What `matmul` does, but through as many L0 buffers as the plan asks for."""
        a, b = self.l0a.take(), self.l0b.take()
        l1_to_l0(a, left)
        l1_to_l0(b, right)
        mmad(product, a, b, M=m, N=n, K=k, is_init=is_init)

    def _end_stage(self) -> None:
        """With nothing doubled in L0, a stage waits for its own fixpipe before the next one loads."""
        if self.plan.l0ab_bufs == self.plan.l0c_bufs == 1:
            with cube_scope():
                bar_all()


def _larger(*shapes: tuple[int, int]) -> tuple[int, int]:
    return max(shapes, key=lambda shape: shape[0] * shape[1])
