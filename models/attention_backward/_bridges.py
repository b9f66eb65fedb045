"""The two hand-offs of a tile: S and dP from the cube to the vec side, and P and dS back.

Each is a ring of slots and a mutex. Both matrices of a hand-off share a signal; `which` says 0 or 1.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

from ascendsim.a2 import (
    DT,
    Align16,
    CvMutex,
    GetCubeIdx,
    GetCubeNum,
    GMTensor,
    Pipe,
    Position,
    SlotBuffer,
    Tensor,
    VcMutex,
    l0c_to_gm_nz2nd,
    l0c_to_ub,
    split_workspace,
)
from ascendsim.modelling import Pool, Size

from ._plan import Plan
from ._tiles import Tile

Cut = tuple[Size, Size]  # a start and a count
ToL1 = Callable[[GMTensor, Size, Size], Tensor]  # loads a block of so many rows and columns


def part(cut: Cut) -> slice:
    return slice(cut[0], cut[0] + cut[1])


def half_rows(tile: Tile) -> Size:
    """The first sub-block's share of the queries. The second takes the rest."""
    return Align16(tile.queries) // 2


class Bridges(ABC):
    def __init__(self, plan: Plan, vec_reader: Pipe, cube_reader: Pipe) -> None:
        self.plan = plan
        self.to_vec = CvMutex(0, plan.slots, Pipe.FIX, vec_reader, Pipe.FIX, vec_reader, "scores")
        self.to_cube = VcMutex(1, plan.slots, Pipe.MTE3, cube_reader, Pipe.MTE3, cube_reader, "weights")

    @abstractmethod
    def put_scores(self, which: int, tile: Tile, product: Tensor, queries: Cut, keys: Cut) -> None:
        """The cube sends a block of S or dP from L0C."""

    @abstractmethod
    def get_scores(self, which: int, tile: Tile, queries: Cut) -> Tensor:
        """A slice of them in UB. It may be overwritten."""

    @abstractmethod
    def put_weights(self, which: int, tile: Tile, staged: Tensor, queries: Cut) -> None:
        """A sub-block sends a slice of P or dS from UB."""

    @abstractmethod
    def get_weights(self, which: int, tile: Tile, queries: Cut, keys: Cut, to_l1: ToL1) -> Tensor:
        """A block of them in L1."""


class ThroughGm(Bridges):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan, Pipe.MTE2, Pipe.MTE2)
        ring = GetCubeNum(), plan.slots, plan.tile_q, plan.tile_kv
        self._scores = [split_workspace(DT.float, ring, f"ws_{name}") for name in ("s", "dp")]
        self._weights = [split_workspace(plan.shape.dtype, ring, f"ws_{name}") for name in ("p", "ds")]
        self._inbox = Pool(4, DT.float, (plan.slice_rows, plan.tile_kv), Position.UB, "ub_scores")

    def put_scores(self, which: int, tile: Tile, product: Tensor, queries: Cut, keys: Cut) -> None:
        l0c_to_gm_nz2nd(self._window(self._scores[which], tile, queries, keys), product, M_src=queries[1])

    def get_scores(self, which: int, tile: Tile, queries: Cut) -> Tensor:
        received = self._inbox.take()
        received <<= self._window(self._scores[which], tile, queries, (0, tile.keys))
        return received

    def put_weights(self, which: int, tile: Tile, staged: Tensor, queries: Cut) -> None:
        self._window(self._weights[which], tile, queries, (0, tile.keys))[...] <<= staged

    def get_weights(self, which: int, tile: Tile, queries: Cut, keys: Cut, to_l1: ToL1) -> Tensor:
        return to_l1(self._window(self._weights[which], tile, queries, keys), queries[1], keys[1])

    def _window(self, ring: GMTensor, tile: Tile, queries: Cut, keys: Cut) -> GMTensor:
        return ring[GetCubeIdx(), tile.number % self.plan.slots, part(queries), part(keys)]


class Direct(Bridges):
    """A sub-block's share of a tile is one slice."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan, Pipe.V, Pipe.MTE1)
        share, whole, dtype = [plan.slice_rows, plan.tile_kv], [plan.tile_q, plan.tile_kv], plan.shape.dtype
        self._scores = [SlotBuffer(plan.slots, DT.float, share, Position.UB, f"ub_{name}") for name in ("s", "dp")]
        self._weights = [SlotBuffer(plan.slots, dtype, whole, Position.L1, f"l1_{name}") for name in ("p", "ds")]

    def put_scores(self, which: int, tile: Tile, product: Tensor, queries: Cut, keys: Cut) -> None:
        share = self._scores[which][tile.number][0 : half_rows(tile), part((keys[0], Align16(keys[1])))]
        l0c_to_ub(share, product, M_src=queries[1])

    def get_scores(self, which: int, tile: Tile, queries: Cut) -> Tensor:
        return self._scores[which][tile.number]

    def put_weights(self, which: int, tile: Tile, staged: Tensor, queries: Cut) -> None:
        self._weights[which][tile.number][part(queries), :] <<= staged[0 : queries[1], :]

    def get_weights(self, which: int, tile: Tile, queries: Cut, keys: Cut, to_l1: ToL1) -> Tensor:
        return self._weights[which][tile.number][part(queries), part(keys)]
