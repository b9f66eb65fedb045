"""The three hand-offs between the cube and the vec sub-blocks, and the routes that each can take.

    S, the scores           cube to vec    through GM, or from L0C straight to UB
    P, their exponentials   vec to cube    through GM, or from UB straight to L1
    O, the product P V      cube to vec    as S

A bridge is a ring of slots and the mutex that guards it. Each wait names the one pipe that needs it; a2
stalls the whole unit anyway.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import TypeVar

from ascendsim.a2 import (
    DT,
    Align16,
    CvMutex,
    DualMode,
    GetCubeIdx,
    GetCubeNum,
    GetSubBlockIdx,
    GMTensor,
    If,
    Pipe,
    Position,
    SlotBuffer,
    Tensor,
    VcMutex,
    l0c_to_gm_nz2nd,
    l0c_to_ub,
    split_workspace,
    unroll,
)
from ascendsim.modelling import DType, Pool, Size

from ._plan import FLOATS_PER_REPEAT, Plan
from ._schedule import FLOAT_TYPES
from ._tasks import Tile

T = TypeVar("T")
EVERYTHING = slice(None)


@dataclass(frozen=True)
class Cargo:
    """What crosses a bridge: a matrix with `width` values for each query of a tile."""

    name: str
    flag_id: int
    dtype: DType
    width: int
    transposed: bool  # held as [value, query]

    def order(self, queries: T, values: T) -> tuple[T, T]:
        """Sizes or slices, in the order of the stored axes."""
        return (values, queries) if self.transposed else (queries, values)

    def ub_shape(self, queries: int) -> tuple[int, int]:
        """A transposed row is a whole register, however few queries it holds."""
        return self.order(FLOATS_PER_REPEAT if self.transposed else queries, self.width)


class Bridge:
    """The ring. With `sync_every`, one signal covers that many slots."""

    def __init__(
        self, plan: Plan, cargo: Cargo, slots: int, mutex: type[CvMutex | VcMutex], writer: Pipe, reader: Pipe
    ) -> None:
        """`writer` and `reader` are the pipes that fill and empty a slot."""
        self.plan, self.cargo = plan, cargo
        # Unless V came with K, its load is part of the stage that waits for P, so all of the cube waits.
        waits_on = Pipe.S if reader is Pipe.MTE1 and not plan.v_prefetch else reader
        self._mutex = mutex(cargo.flag_id, slots // plan.sync_every, writer, waits_on, writer, reader, cargo.name)
        self.slots = self._mutex.depth * plan.sync_every

    def writing(self, tile: Tile) -> AbstractContextManager[None]:
        return self._holding(tile, self._mutex.lock, self._mutex.ready)

    def reading(self, tile: Tile) -> AbstractContextManager[None]:
        return self._holding(tile, self._mutex.wait, self._mutex.free)

    @contextmanager
    def _holding(self, tile: Tile, acquire: Callable[[], None], release: Callable[[], None]) -> Iterator[None]:
        group = self.plan.sync_every
        with If(group == 1 or tile.index % group == 0):
            acquire()
        yield
        with If(group == 1 or (tile.index % group == group - 1) | (tile.index == tile.task.tiles - 1)):
            release()

    def _lane_queries(self, start: int, count: int) -> slice:
        first = GetSubBlockIdx() * self.plan.lane_rows + start
        return slice(first, first + count)


class Workspace:
    """A bridge's slots in GM, a ring for each core."""

    def __init__(self, bridge: Bridge) -> None:
        self._slots, self._cargo = bridge.slots, bridge.cargo
        matrix = self._cargo.order(bridge.plan.tile_q, self._cargo.width)
        self._ring = split_workspace(self._cargo.dtype, [GetCubeNum(), bridge.slots, *matrix], f"ws_{self._cargo.name}")

    def window(self, tile: Tile, queries: slice, values: slice) -> GMTensor:
        return self._ring[GetCubeIdx(), tile.slot % self._slots, *self._cargo.order(queries, values)]


class ToVec(Bridge, ABC):
    @abstractmethod
    def put(self, tile: Tile, product: Tensor, start: int, count: Size) -> None:
        """The cube sends `count` values of every query, from L0C."""

    def _sent(self, start: int, count: Size) -> tuple[slice, Size]:
        """The values that leave L0C, in whole fractals, and the mmad's M, which is their pitch there."""
        count = count if isinstance(count, int) else Align16(count)
        return slice(start, start + count), self.cargo.order(self.plan.tile_q, count)[0]

    @abstractmethod
    def get(self, tile: Tile, start: int, count: int) -> Tensor:
        """`count` of this sub-block's queries, in UB. They may be overwritten."""


class ToVecThroughGm(ToVec):
    def __init__(self, plan: Plan, cargo: Cargo, inbox: Pool) -> None:
        super().__init__(plan, cargo, plan.fifo, CvMutex, Pipe.FIX, Pipe.MTE2)
        self._workspace, self._inbox = Workspace(self), inbox

    def put(self, tile: Tile, product: Tensor, start: int, count: Size) -> None:
        values, pitch = self._sent(start, count)
        l0c_to_gm_nz2nd(self._workspace.window(tile, EVERYTHING, values), product, M_src=pitch)

    def get(self, tile: Tile, start: int, count: int) -> Tensor:
        received = self._inbox.take(self.cargo.ub_shape(count))
        received <<= self._workspace.window(tile, self._lane_queries(start, count), EVERYTHING)
        return received


class ToVecDirect(ToVec):
    def __init__(self, plan: Plan, cargo: Cargo, buffers: int) -> None:
        slots = min(plan.cv_slots, buffers * plan.sync_every)
        super().__init__(plan, cargo, slots, CvMutex, Pipe.FIX, Pipe.V)
        self._ring = SlotBuffer(
            self.slots, cargo.dtype, cargo.ub_shape(plan.lane_rows), Position.UB, f"ub_{cargo.name}"
        )

    def put(self, tile: Tile, product: Tensor, start: int, count: Size) -> None:
        order, rows = self.cargo.order, self.plan.lane_rows
        values, pitch = self._sent(start, count)
        share = self._ring[tile.slot][order(slice(0, rows), values)]
        if self.cargo.dtype is DT.float:
            split = DualMode.SPLITN if self.cargo.transposed else DualMode.SPLITM
            l0c_to_ub(share, product, M_src=pitch, dual_mode=split)
            return
        for lane in unroll(2):  # a move to both sub-blocks cannot convert
            half = product[lane * rows * pitch] if self.cargo.transposed else product[lane * rows :, :]
            l0c_to_ub(share, half, M_src=pitch, dual_mode=DualMode.SINGLE, sub_block_id=lane)

    def get(self, tile: Tile, start: int, count: int) -> Tensor:
        share = self._ring[tile.slot]
        return share if self.cargo.transposed else share[start : start + count, :]


class ToCube(Bridge, ABC):
    @abstractmethod
    def _slot(self, tile: Tile, queries: slice) -> GMTensor | Tensor:
        """Where the vec side writes these queries."""

    def fetch(self, tile: Tile, start: int, count: Size) -> None:
        """Brings `count` values of every query into L1, unless the vec side wrote them there."""

    @abstractmethod
    def get(self, tile: Tile, start: int, count: Size) -> Tensor:
        """Those values, in the order of the stored axes."""

    def put(self, tile: Tile, staged: Tensor, start: int, count: int) -> None:
        """A sub-block sends `count` of its queries, from UB."""
        self._slot(tile, self._lane_queries(start, count))[:, :] = staged[self.cargo.order(slice(0, count), EVERYTHING)]


class ToCubeThroughGm(ToCube):
    def __init__(self, plan: Plan, cargo: Cargo) -> None:
        super().__init__(plan, cargo, plan.fifo, VcMutex, Pipe.MTE3, Pipe.MTE2)
        self._workspace = Workspace(self)
        part = cargo.order(plan.tile_q, plan.cube_kv)
        self._inbox = SlotBuffer(plan.held_parts, cargo.dtype, part, Position.L1, f"l1_{cargo.name}")

    def _slot(self, tile: Tile, queries: slice) -> GMTensor:
        return self._workspace.window(tile, queries, EVERYTHING)

    def fetch(self, tile: Tile, start: int, count: Size) -> None:
        self._inbox[tile.part_slot(start)] <<= self._workspace.window(tile, EVERYTHING, slice(start, start + count))

    def get(self, tile: Tile, start: int, count: Size) -> Tensor:
        return self._inbox[tile.part_slot(start)][self.cargo.order(EVERYTHING, slice(0, count))]


class ToCubeDirect(ToCube):
    def __init__(self, plan: Plan, cargo: Cargo) -> None:
        super().__init__(plan, cargo, plan.cv_slots, VcMutex, Pipe.MTE3, Pipe.MTE1)
        matrix = cargo.order(plan.tile_q, cargo.width)
        self._ring = SlotBuffer(self.slots, cargo.dtype, matrix, Position.L1, f"l1_{cargo.name}")

    def _slot(self, tile: Tile, queries: slice) -> Tensor:
        return self._ring[tile.slot][self.cargo.order(queries, EVERYTHING)]

    def get(self, tile: Tile, start: int, count: Size) -> Tensor:
        return self._ring[tile.slot][self.cargo.order(EVERYTHING, slice(start, start + count))]


class Bridges:
    """S, P and O on the routes that the plan chose."""

    def __init__(self, plan: Plan) -> None:
        crossing = FLOAT_TYPES[plan.s_dtype]
        s = Cargo("s", 0, crossing, plan.tile_kv, plan.transposed)
        p = Cargo("p", 1, plan.p_dtype, plan.tile_kv, plan.transposed)
        o = Cargo("o", 2, crossing, plan.o_cols, False)
        # S and O land in the same UB buffers when both come through GM: a2 has no room for two sets.
        landing = [
            math.prod(c.ub_shape(plan.slice_rows(c.width)))
            for c, via in ((s, plan.s_via), (o, plan.o_via))
            if via == "gm"
        ]
        if landing:
            inbox = Pool(plan.ub_bufs, crossing, (1, max(landing)), Position.UB, "ub_inbox")
        self.s = ToVecThroughGm(plan, s, inbox) if plan.s_via == "gm" else ToVecDirect(plan, s, 2)
        self.p = ToCubeThroughGm(plan, p) if plan.p_via == "gm" else ToCubeDirect(plan, p)
        self.o = ToVecThroughGm(plan, o, inbox) if plan.o_via == "gm" else ToVecDirect(plan, o, plan.ub_bufs)
