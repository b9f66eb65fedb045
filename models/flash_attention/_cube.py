"""The cube's two stages: the scores Q Kᵀ, and the product P V."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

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


class Cache(NamedTuple):
    """K or V: the first `width` columns of a tensor, and a ring of parts in L1."""

    gm: GMTensor
    width: int
    l1: SlotBuffer


class CubeStages:
    def __init__(
        self, plan: Plan, bridges: Bridges, tables: Tables, q: GMTensor, k: GMTensor, v: GMTensor | None
    ) -> None:
        self.plan, self.bridges, self.block_table, self.q = plan, bridges, tables.block_table, q
        dtype, tile_q, cube_kv = plan.operand_dtype, plan.tile_q, plan.cube_kv
        self.l1_q = SlotBuffer(plan.io_bufs, dtype, [tile_q, plan.D], Position.L1, "l1_q")

        def cache(gm: GMTensor, width: int, slots: int, name: str) -> Cache:
            return Cache(gm, width, SlotBuffer(slots, dtype, [cube_kv, width], Position.L1, name))

        # A V that is loaded with its K stays in L1 until the tile's P comes back.
        waiting = plan.in_flight * plan.parts if plan.v_prefetch else 0
        if v is None and waiting:
            self.k = self.v = cache(k, plan.D, waiting + plan.l1_bufs - 1, "l1_kv")
        else:
            whole = plan.parts if plan.widens else 0
            self.k = cache(k, plan.D, max(plan.l1_bufs, whole), "l1_k")
            self.v = cache(k if v is None else v, plan.Dv, max(plan.held_parts, whole, waiting), "l1_v")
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
        queries, with_values = self.l1_q[tile.task.number], plan.v_prefetch and not plan.shape.latent
        with bridge.writing(tile):
            for start, count in self._loaded_parts(tile, [self.k, self.v] if with_values else [self.k]):
                keys, product = self.k.l1[tile.part_slot(start)], self.l0c.take(order(plan.tile_q, plan.cube_kv))
                for run, width in columns(plan.D, plan.cube_d):
                    left, right = order(queries[:, run], keys[0:count, run])
                    self._multiply(product, left, right, *order(plan.tile_q, count), width, is_init=run.start == 0)
                bridge.put(tile, product, start, count)
        self._end_stage()

    def weighted_values(self, tile: Tile) -> None:
        plan, bridges = self.plan, self.bridges
        with bridges.o.writing(tile), bridges.p.reading(tile):
            for run, width in columns(plan.Dv, plan.cube_d):
                product, loads = self.l0c.take((plan.tile_q, width)), run.start == 0 and not plan.v_prefetch
                for start, count in self._loaded_parts(tile, [self.v]) if loads else tile.parts():
                    if run.start == 0:
                        bridges.p.fetch(tile, start, count)
                    weights, values = bridges.p.get(tile, start, count), self.v.l1[tile.part_slot(start)]
                    left, right = weights.T if plan.transposed else weights, values[0:count, run].T
                    self._multiply(product, left, right, plan.tile_q, width, count, is_init=start == 0)
                bridges.o.put(tile, product, run.start, width)
        self._end_stage()

    def _loaded_parts(self, tile: Tile, caches: list[Cache]) -> Iterator[tuple[int, Size]]:
        """Each part of the tile, once it is in L1. All of an int8 tile is widened first, so that MTE1 waits once."""
        for start, count in tile.parts():
            buffers = [cache.l1[tile.part_slot(start)] for cache in caches]
            if not self.plan.widens:
                self._load(tile, start, count, caches, buffers)
                yield start, count
                continue
            landings = [self.l1_int8.take() for _ in caches]
            self._load(tile, start, count, caches, landings)
            for cache, buffer, landing in zip(caches, buffers, landings, strict=True):
                self._to_half(buffer, landing, count, cache.width, self.kv_identity, self.l0c_int)
        if self.plan.widens:
            self._await_widening()
            yield from tile.parts()

    def _load(self, tile: Tile, start: int, count: Size, caches: list[Cache], buffers: list[Tensor]) -> None:
        task = tile.task
        with cube_scope():  # the vec side has no use for the block table
            for row, rows, position in tile.stretches(start, count, self.block_table):
                for cache, buffer in zip(caches, buffers, strict=True):
                    stored = tokens_of(cache.gm, task.batch, task.kv_token, task.kv_head, position, rows)
                    buffer[row : row + rows, 0 : cache.width] <<= stored[:, 0 : cache.width]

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
