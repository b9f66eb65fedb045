"""The cube's five products. Every mmad has the exact sizes of its block, so no padding enters a sum."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from ascendsim.a2 import (
    DT,
    GMTensor,
    If,
    Min,
    Position,
    SlotBuffer,
    Tensor,
    atomic_add,
    l0c_to_gm_nz2nd,
    l1_to_l0,
    mmad,
    range,
    unroll,
)
from ascendsim.modelling import Pool, Size

from ._bridges import Bridges, Cut, ToL1, part
from ._plan import STREAMED_BLOCKS, Plan
from ._storage import Place, Storage
from ._tiles import Tile

Matrix = Callable[[Cut, Cut], Tensor]  # gives a block in L1, by its rows and columns


class Sums(NamedTuple):
    """The float workspaces in which the gradients add up."""

    dq: GMTensor
    dk: GMTensor
    dv: GMTensor


class Axis(NamedTuple):
    """One side of a product. A size that is known only at run time is at most `most`."""

    size: Size
    most: int

    def cuts(self, step: int) -> Iterator[Cut]:
        if isinstance(self.size, int):
            yield from ((start, min(step, self.size - start)) for start in unroll(0, self.size, step))
        elif self.most <= step:
            yield 0, self.size
        else:
            for start in range(0, self.size, step):
                yield start, Min(step, self.size - start)


def transposed(matrix: Matrix) -> Matrix:
    return lambda rows, columns: matrix(columns, rows).T


class Input:
    """Q, K, V or dO. A tile's rows are either held in one of `slots`, or loaded again for each mmad."""

    def __init__(self, tensor: GMTensor, storage: Storage, rows: int, slots: int, to_l1: ToL1) -> None:
        self._window, self._to_l1, shape = partial(storage.window, tensor), to_l1, [rows, tensor.shape[-1]]
        self._held = SlotBuffer(slots, tensor.dtype, shape, Position.L1, f"l1_{tensor.name}") if slots else None

    def load(self, place: Place, slot: Size, rows: Size) -> None:
        if self._held is not None:
            self._held[slot] <<= self._window(place, 0, rows)

    def at(self, place: Place, slot: Size) -> Matrix:
        if (held := self._held) is not None:
            return lambda rows, columns: held[slot][part(rows), part(columns)]
        return lambda rows, columns: self._to_l1(self._window(place, *rows)[:, part(columns)], rows[1], columns[1])


class CubeStages:
    def __init__(
        self, plan: Plan, bridges: Bridges, sums: Sums, q: GMTensor, k: GMTensor, v: GMTensor, do: GMTensor
    ) -> None:
        self.plan, self.bridges, self.sums = plan, bridges, sums
        shape, block = plan.shape, (plan.cube_side, plan.cube_side)
        self.D, self.Dv = Axis(shape.D, shape.D), Axis(shape.Dv, shape.Dv)
        if plan.route == "gm" or not plan.hold_inputs:
            self.streamed = Pool(STREAMED_BLOCKS, shape.dtype, block, Position.L1, "l1_blocks")
        # The spare slot lets the next queries load while the tiles in flight keep theirs.
        q_slots, kv_slots = (plan.slots + 1, plan.slots) if plan.hold_inputs else (0, 0)
        self.q, self.do = (Input(x, plan.q_storage, plan.tile_q, q_slots, self._to_l1) for x in (q, do))
        self.k, self.v = (Input(x, plan.kv_storage, plan.tile_kv, kv_slots, self._to_l1) for x in (k, v))
        self.l0a = Pool(2, shape.dtype, block, Position.L0A, "l0a")
        self.l0b = Pool(2, shape.dtype, block, Position.L0B, "l0b")
        self.l0c = Pool(2, DT.float, block, Position.L0C, "l0c")
        self.held_dk, self.held_dv = self._held_sum(shape.D, "l0c_dk"), self._held_sum(shape.Dv, "l0c_dv")

    def scores(self, tile: Tile) -> None:
        """S = Q Kᵀ and dP = dO Vᵀ"""
        queries, keys = self._axes(tile)
        self.bridges.to_vec.lock()
        for which, (left, right, width) in enumerate(((self.q, self.k, self.D), (self.do, self.v, self.Dv))):
            if self.plan.hold_inputs:
                with If(tile.earlier == 0):
                    right.load(tile.kv_place, tile.task_number, tile.keys)
                left.load(tile.q_place, tile.number, tile.queries)
            operands = left.at(tile.q_place, tile.number), right.at(tile.kv_place, tile.task_number)
            self._product(*operands, queries, keys, width, partial(self.bridges.put_scores, which, tile))
        self.bridges.to_vec.ready()

    def gradients(self, tile: Tile) -> None:
        """dV += Pᵀ dO, dQ += dS K and dK += dSᵀ Q. With dQ in the middle, the others hide the stores around it."""
        p, ds = (partial(self.bridges.get_weights, which, tile, to_l1=self._to_l1) for which in (0, 1))
        q, do = (x.at(tile.q_place, tile.number) for x in (self.q, self.do))
        k, (queries, keys) = self.k.at(tile.kv_place, tile.task_number), self._axes(tile)
        add_to_dq = partial(_add, self.sums.dq, self.plan.q_storage, tile.q_place)
        self.bridges.to_cube.wait()
        self._key_gradient(tile, p, do, self.Dv, self.sums.dv, self.held_dv)
        self._product(ds, transposed(k), queries, self.D, keys, add_to_dq)
        self._key_gradient(tile, ds, q, self.D, self.sums.dk, self.held_dk)
        self.bridges.to_cube.free()

    def _key_gradient(
        self, tile: Tile, weights: Matrix, rows: Matrix, width: Axis, total: GMTensor, held: SlotBuffer | None
    ) -> None:
        (queries, keys), left, right = self._axes(tile), transposed(weights), transposed(rows)
        store = partial(_add, total, self.plan.kv_storage, tile.kv_place)
        if held is None:
            self._product(left, right, keys, width, queries, store)
            return
        for index, columns in enumerate(width.cuts(self.plan.cube_side)):
            self._block(held[index], left, right, (0, tile.keys), columns, queries, tile.earlier)
            with If(tile.later == 0):
                store(held[index], (0, tile.keys), columns)

    def _product(
        self, left: Matrix, right: Matrix, m: Axis, n: Axis, k: Axis, store: Callable[[Tensor, Cut, Cut], None]
    ) -> None:
        """`left` is [m, k] and `right` is [n, k]."""
        for rows in m.cuts(self.plan.cube_side):
            for columns in n.cuts(self.plan.cube_side):
                product = self.l0c.take()
                self._block(product, left, right, rows, columns, k, 0)
                store(product, rows, columns)

    def _block(self, product: Tensor, left: Matrix, right: Matrix, m: Cut, n: Cut, k: Axis, earlier: Size) -> None:
        """It adds to what `product` holds, unless `earlier` is 0."""
        for inner in k.cuts(self.plan.cube_side):
            a, b = self.l0a.take(), self.l0b.take()
            l1_to_l0(a, left(m, inner))
            l1_to_l0(b, right(n, inner))
            mmad(product, a, b, M=m[1], N=n[1], K=inner[1], is_init=earlier + inner[0] == 0)

    def _axes(self, tile: Tile) -> tuple[Axis, Axis]:
        return Axis(tile.queries, self.plan.tile_q), Axis(tile.keys, self.plan.tile_kv)

    def _to_l1(self, window: GMTensor, rows: Size, columns: Size) -> Tensor:
        block = self.streamed.take()
        block <<= window
        return block[0:rows, 0:columns]

    def _held_sum(self, width: int, name: str) -> SlotBuffer | None:
        """A slot for each run of columns."""
        step = min(self.plan.cube_side, width)
        shape = [self.plan.tile_kv, step]
        return SlotBuffer(-(-width // step), DT.float, shape, Position.L0C, name) if self.plan.hold_sums else None


def _add(total: GMTensor, storage: Storage, place: Place, product: Tensor, rows: Cut, columns: Cut) -> None:
    first, count, step = storage.row(place, rows[0]), rows[1], storage.row_step
    reached = total[first : first + (count - 1) * step + 1, part(columns)]
    with atomic_add():
        l0c_to_gm_nz2nd(reached, product, M=count, N_dst=step * total.shape[1], M_src=count)
