"""The walk along K for one tile of C: panels from GM into L1, slices from L1 into L0, and one mmad for each slice."""

from collections.abc import Iterator

from ascendsim.a2 import (
    DT,
    Else,
    GetCubeIdx,
    GMTensor,
    If,
    Pipe,
    Position,
    SEvent,
    SlotBuffer,
    Tensor,
    Var,
    gm_to_l1_nd2nz,
    gm_to_l1_nz,
    l1_to_l0,
    mmad,
    range,
    unroll,
)
from ascendsim.modelling import Size, ceil_div

from ._orders import Tile
from ._schedule import Plan


class _Operand:
    """A or B on its way to the cube. This base class reads a matrix stored as [M or N, K]."""

    def __init__(self, gm: GMTensor, side: int, panel_k: int, plan: Plan, l0: Position, name: str) -> None:
        self.gm, self.panel_k, self.most_pitch = gm, panel_k, plan.most_pitch
        self.l1 = SlotBuffer(plan.keys.l1_bufs, gm.dtype, self.stored(side, panel_k), Position.L1, f"l1_{name}")
        self.l0 = SlotBuffer(plan.keys.l0ab_bufs, gm.dtype, [side, plan.base_k], l0, f"l0_{name}")
        self.slot = Var(0)

    def stored(self, side: int, depth: int) -> list[int]:
        return [side, depth]

    def load_panel(self, batch: Size, start: Var, count: Var, k: Size, depth: int) -> None:
        self.slot += 1
        self.copy(self.l1[self.slot], batch, start, count, k, depth)

    def copy(self, panel: Tensor, batch: Size, start: Var, count: Var, k: Size, depth: int) -> None:
        self.load_rows(panel, batch, start, count, slice(k, k + depth))

    def load_rows(self, panel: Tensor, batch: Size, first: Size, rows: Size, columns: slice) -> None:
        if self.gm.shape[2] <= self.most_pitch:
            panel <<= self.gm[batch, first : first + rows, columns]
            return
        for row in range(rows):
            gm_to_l1_nd2nz(panel[row : row + 1, :], self.gm[batch, first + row : first + row + 1, columns])

    def load_slice(self, l0: Tensor, count: Var, k: int, depth: int) -> None:
        l1_to_l0(l0, self.l1[self.slot][:, k : k + depth], count, depth)


class _TransposedOperand(_Operand):
    """B stored as [K, N]. MTE1 turns each slice round."""

    def stored(self, side: int, depth: int) -> list[int]:
        return [depth, side]

    def copy(self, panel: Tensor, batch: Size, start: Var, count: Var, k: Size, depth: int) -> None:
        self.load_rows(panel, batch, k, depth, slice(start, start + count))

    def load_slice(self, l0: Tensor, count: Var, k: int, depth: int) -> None:
        l1_to_l0(l0, self.l1[self.slot][k : k + depth, :].T, depth, count)


class _FractalOperand(_Operand):
    """B stored in fractals, as [K / C0, N * C0], which load in long bursts with no conversion."""

    def copy(self, panel: Tensor, batch: Size, start: Var, count: Var, k: Size, depth: int) -> None:
        C0 = self.gm.dtype.C0
        block = k // C0
        gm_to_l1_nz(panel, self.gm[batch, block : block + ceil_div(depth, C0), start * C0 : (start + count) * C0])


_B_LAYOUTS = {"nk": _Operand, "kn": _TransposedOperand, "nz": _FractalOperand}


class MainLoop:
    """Owns the cube's buffers. Their slots roll on from tile to tile, so a tile's first loads overlap the last."""

    def __init__(self, a: GMTensor, b: GMTensor, plan: Plan) -> None:
        self.plan = plan
        self.a = _Operand(a, plan.base_m, plan.panel_ka, plan, Position.L0A, "a")
        self.b = _B_LAYOUTS[plan.keys.b_layout](b, plan.base_n, plan.panel_kb, plan, Position.L0B, "b")
        self.sum_dtype = DT.float if a.dtype.is_float else DT.int
        self.l0c = SlotBuffer(plan.keys.l0c_bufs, self.sum_dtype, [plan.base_m, plan.base_n], Position.L0C, "l0c")
        self.l0_slot, self.l0c_slot = Var(0), Var(0)
        self.l1_free, self.l1_filled = SEvent(Pipe.MTE1, Pipe.MTE2), SEvent(Pipe.MTE2, Pipe.MTE1)

    def multiply(self, tile: Tile) -> Tensor:
        """Leaves the tile in L0C."""
        self.l0c_slot += 1
        sums = self.l0c[self.l0c_slot]
        part_k, last = self.plan.part_k, self.plan.split_k - 1
        if not last:
            self._walk(sums, tile, 0, self.plan.k)
        elif self.plan.k % part_k == 0:
            self._walk(sums, tile, tile.part * part_k, part_k)
        else:
            with If(tile.part < last):
                self._walk(sums, tile, tile.part * part_k, part_k)
            with Else():
                self._walk(sums, tile, last * part_k, self.plan.k % part_k)
        return sums

    def _walk(self, sums: Tensor, tile: Tile, origin: Size, length: int) -> None:
        for k, depth, first in self._rounds(length):
            self._round(sums, tile, origin + k if self.plan.split_k > 1 else k, depth, first)

    def _rounds(self, length: int) -> Iterator[tuple[Size, int, Var | bool]]:
        """(start, depth, whether it is the first) of each stretch of K that the deeper panel covers."""
        depth = max(self.plan.panel_ka, self.plan.panel_kb)
        whole = length // depth * depth
        if whole:
            # Cores that start at different depths do not all ask for the same lines at once.
            shift = GetCubeIdx() * depth if self.plan.keys.policy == "preload" else None
            for k in range(0, whole, depth):
                yield k if shift is None else (k + shift) % whole, depth, k == 0
        if whole < length:
            yield whole, length - whole, not whole

    def _round(self, sums: Tensor, tile: Tile, start: Size, depth: int, first: Var | bool) -> None:
        """Unrolled, so that every offset into L1 is a constant."""
        plan = self.plan
        for k in unroll(0, depth, plan.base_k):
            slice_k = min(plan.base_k, depth - k)
            if k % plan.panel_ka == 0 or k % plan.panel_kb == 0:
                self._load_panels(tile, start, k, depth)
            self.l0_slot += 1
            l0a, l0b = self.a.l0[self.l0_slot], self.b.l0[self.l0_slot]
            self.a.load_slice(l0a, tile.rows, k % plan.panel_ka, slice_k)
            self.b.load_slice(l0b, tile.cols, k % plan.panel_kb, slice_k)
            init = first if k == 0 else False
            mmad(sums, l0a, l0b, tile.rows, tile.cols, slice_k, is_init=init, unit_flag=plan.keys.unit_flag)

    def _load_panels(self, tile: Tile, start: Size, k: int, depth: int) -> None:
        """Loads the panels that begin `k` into the round. Single buffers change hands together, as one stage."""
        together = self.plan.keys.l1_bufs == 1
        if together:
            self.l1_free.set()
            self.l1_free.wait()
        for operand, origin, count in (self.a, tile.row, tile.rows), (self.b, tile.col, tile.cols):
            if k % operand.panel_k == 0:
                operand.load_panel(
                    tile.batch, origin, count, start + k if k else start, min(operand.panel_k, depth - k)
                )
        if together:
            self.l1_filled.set()
            self.l1_filled.wait()
