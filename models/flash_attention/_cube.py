"""The cube's two stages: the scores Q Kᵀ, and the product P V."""

import math
from collections.abc import Iterable

from ascendsim.a2 import (
    DT,
    GMTensor,
    Pipe,
    Position,
    SEvent,
    SlotBuffer,
    Tensor,
    bar_all,
    cube_scope,
    func,
    l0c_to_l1,
    l1_to_l0,
    mmad,
    set_constant_to_l1,
    unroll,
)
from ascendsim.modelling import Pool, Size, round_up
from ascendsim.modelling.sequences import tokens_of

from ._bridges import Bridges
from ._plan import WIDENED_COLUMNS, Plan
from ._tables import Tables
from ._tasks import Task, Tile, runs


def columns(width: int, step: int) -> list[tuple[slice, int]]:
    """Each run of `step` columns, and its length."""
    return [(slice(first, min(first + step, width)), min(step, width - first)) for first in unroll(0, width, step)]


class CubeStages:
    def __init__(
        self, plan: Plan, bridges: Bridges, tables: Tables, q: GMTensor, k: GMTensor, v: GMTensor | None
    ) -> None:
        self.plan, self.bridges, self.block_table = plan, bridges, tables.block_table
        self.q, self.k, self.v = q, k, k if v is None else v
        dtype, tile_q, cube_kv = plan.operand_dtype, plan.tile_q, plan.cube_kv
        self.l1_q = SlotBuffer(plan.io_bufs, dtype, [tile_q, plan.D], Position.L1, "l1_q")
        # A V that is loaded with its K stays in L1 until the tile's P comes back.
        waiting = plan.in_flight * plan.parts if plan.v_prefetch else 0
        self.k_is_v = plan.shape.latent and plan.v_prefetch
        if self.k_is_v:
            self.l1_v = SlotBuffer(waiting + plan.l1_bufs - 1, dtype, [cube_kv, plan.D], Position.L1, "l1_kv")
        else:
            self.l1_k = Pool(plan.l1_bufs, dtype, (cube_kv, plan.D), Position.L1, "l1_k")
            self.l1_v = SlotBuffer(max(waiting, plan.held_parts), dtype, [cube_kv, plan.Dv], Position.L1, "l1_v")
        # All products share the L0 buffers, which are sized for the largest operand.
        k_cols, v_cols = min(plan.D, plan.cube_d), min(plan.Dv, plan.cube_d)
        products = [(*bridges.s.cargo.order(tile_q, cube_kv), k_cols), (tile_q, v_cols, cube_kv)]  # M, N and K
        if plan.widens:
            products.append((tile_q, WIDENED_COLUMNS, WIDENED_COLUMNS))
            self.l1_int8 = Pool(2 * plan.l1_bufs, DT.int8, (cube_kv, max(plan.D, plan.Dv)), Position.L1, "l1_int8")
            self.l0c_int = Pool(2, DT.int, (cube_kv, WIDENED_COLUMNS), Position.L0C, "l0c_int")
            self.widened = SEvent(Pipe.FIX, Pipe.MTE1, name="widened")
            self.kv_identity = _resident(tables.kv_identity)
        self.q_identity = None if tables.q_identity is None else _resident(tables.q_identity)
        if self.q_identity is not None:
            self.l1_stored_q = Tensor(q.dtype, [tile_q, plan.D], Position.L1, "l1_stored_q")
        self.l0a = Pool(plan.l0ab_bufs, dtype, _largest((m, k) for m, _, k in products), Position.L0A, "l0a")
        self.l0b = Pool(plan.l0ab_bufs, dtype, _largest((n, k) for _, n, k in products), Position.L0B, "l0b")
        self.l0c = Pool(plan.l0c_bufs, DT.float, _largest((m, n) for m, n, _ in products), Position.L0C, "l0c")

    @func
    def start(self, task: Task) -> None:
        """Q stays in L1 for the whole task. Every stage works on whole tiles, so a short one is padded."""
        plan, D = self.plan, self.plan.shape.D
        queries = self.l1_q[task.number] if self.q_identity is None else self.l1_stored_q
        if task.heads * task.queries < plan.tile_q:
            set_constant_to_l1(queries, 0)
        for run in runs(plan, task, 0, plan.tile_q):
            queries[run.rows, run.kv_head * D : (run.kv_head + 1) * D] <<= run.of(self.q)
        if self.q_identity is not None:
            self._to_half(self.l1_q[task.number], queries, plan.tile_q, plan.D, self.q_identity, self.l0c)
            self._await_widening()

    def scores(self, tile: Tile) -> None:
        plan, bridge, order = self.plan, self.bridges.s, self.bridges.s.cargo.order
        queries = self.l1_q[tile.task.number]
        with bridge.writing(tile):
            for start, count in tile.parts():
                values = self.l1_v[tile.part_slot(start)]
                keys = values if self.k_is_v else self.l1_k.take()
                early = [(values, self.v, plan.Dv)] if plan.v_prefetch and not self.k_is_v else []
                self._load(tile, start, count, (keys, self.k, plan.D), *early)
                product = self.l0c.take(order(plan.tile_q, plan.cube_kv))
                for run, width in columns(plan.D, plan.cube_d):
                    left, right = order(queries[:, run], keys[0:count, run])
                    self._multiply(product, left, right, *order(plan.tile_q, count), width, is_init=run.start == 0)
                bridge.put(tile, product, start, count)
        self._end_stage()

    def weighted_values(self, tile: Tile) -> None:
        plan, bridges = self.plan, self.bridges
        with bridges.o.writing(tile), bridges.p.reading(tile):
            for run, width in columns(plan.Dv, plan.cube_d):
                product = self.l0c.take((plan.tile_q, width))
                for start, count in tile.parts():
                    values = self.l1_v[tile.part_slot(start)]
                    if run.start == 0:
                        if not plan.v_prefetch:
                            self._load(tile, start, count, (values, self.v, plan.Dv))
                        bridges.p.fetch(tile, start, count)
                    weights = bridges.p.get(tile, start, count)
                    left, right = weights.T if plan.transposed else weights, values[0:count, run].T
                    self._multiply(product, left, right, plan.tile_q, width, count, is_init=start == 0)
                bridges.o.put(tile, product, run.start, width)
        self._end_stage()

    def _load(self, tile: Tile, start: int, count: Size, *moves: tuple[Tensor, GMTensor, int]) -> None:
        """A part of K, of V or of both. Each move has its buffer, its tensor and its width."""
        task, widens = tile.task, self.plan.widens
        landings = [self.l1_int8.take() if widens else buffer for buffer, _, _ in moves]
        with cube_scope():  # the vec side has no use for the block table
            for row, rows, position in tile.stretches(start, count, self.block_table):
                for landing, (_, tensor, width) in zip(landings, moves, strict=True):
                    stored = tokens_of(tensor, task.batch, task.kv_token, task.kv_head, position, rows)
                    landing[row : row + rows, 0:width] <<= stored[:, 0:width]
        if widens:
            for landing, (buffer, _, width) in zip(landings, moves, strict=True):
                self._to_half(buffer, landing, count, width, self.kv_identity, self.l0c_int)
            self._await_widening()

    def _to_half(self, dst: Tensor, src: Tensor, rows: Size, cols: int, identity: Tensor, l0c: Pool) -> None:
        """Only FIX converts on this side, so the values get to L0C as a product with the identity.

        In decode the cube has time to spare, and this spares K and V a trip through the vec side.
        """
        for run, width in columns(cols, WIDENED_COLUMNS):
            product = l0c.take()
            self._multiply(product, src[0:rows, run], identity[0:width, 0:width], rows, width, width, is_init=True)
            l0c_to_l1(dst[0:rows, run], product, M_src=rows)

    def _await_widening(self) -> None:
        """On the chip, auto_sync does not order a load of L0 after FIX."""
        self.widened.set()
        self.widened.wait()

    def _multiply(self, product: Tensor, left: Tensor, right: Tensor, m: Size, n: Size, k: Size, is_init: bool) -> None:
        """What `matmul` does, but through as many L0 buffers as the plan asks for."""
        a, b = self.l0a.take().reinterpret(left.dtype), self.l0b.take().reinterpret(right.dtype)
        l1_to_l0(a, left)
        l1_to_l0(b, right)
        mmad(product, a, b, M=m, N=n, K=k, is_init=is_init)

    def _end_stage(self) -> None:
        """With nothing doubled in L0, a stage waits for its own fixpipe before the next one loads."""
        if self.plan.l0ab_bufs == self.plan.l0c_bufs == 1:
            with cube_scope():
                bar_all()


def _resident(matrix: GMTensor) -> Tensor:
    held = Tensor(matrix.dtype, matrix.shape, Position.L1, f"l1_{matrix.name}")
    held <<= matrix
    return held


def _largest(shapes: Iterable[tuple[int, int]]) -> tuple[int, int]:
    """By area, in fractals that suit every type."""
    return max(((rows, round_up(cols, 32)) for rows, cols in shapes), key=math.prod)
