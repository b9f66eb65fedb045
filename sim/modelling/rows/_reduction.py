"""The order of work for an operator that needs statistics of a whole row before it can write any of it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from ...a2 import (
    DT,
    GMTensor,
    Pipe,
    Position,
    Tensor,
    allvec_ready,
    allvec_wait,
    auto_sync,
    bar_v,
    dup,
    split_workspace,
)
from .._tiling import Size, round_up
from ._plan import LANES, RowPlan, Tile
from ._ub import Ring


class RowReduction(ABC):
    """Rows that fit UB are read once. A longer row is read twice, in pieces, perhaps by several sub-blocks.

    `neutrals` names the statistics, and gives each the value that it starts from. `stats` has a row of floats in UB for
    each: one float for every row of a whole tile, and one for every lane while pieces are gathered.
    """

    def __init__(self, x: GMTensor, y: GMTensor, plan: RowPlan, neutrals: Mapping[str, float]) -> None:
        self.x, self.y, self.plan, self._neutrals = x, y, plan, list(neutrals.values())
        self.inputs = Ring(plan.bufs, x.dtype, [plan.tile_rows, plan.pitch], "inputs")
        self.outputs = Ring(plan.bufs, y.dtype, [plan.tile_rows, plan.pitch], "outputs")
        self.stats = [Tensor(DT.float, [1, round_up(plan.tile_rows, LANES)], Position.UB, name) for name in neutrals]

    @abstractmethod
    def whole(self, out: Tensor, x: Tensor, tile: Tile) -> None:
        """Computes a tile of whole rows."""

    @abstractmethod
    def gather(self, x: Tensor, tile: Tile) -> None:
        """Takes a piece of one row into the statistics, lane by lane."""

    @abstractmethod
    def merge(self, lanes: int) -> None:
        """Combines the first `lanes` lanes of the statistics into lane 0."""

    @abstractmethod
    def finish(self, out: Tensor, x: Tensor, tile: Tile) -> None:
        """Computes a piece from lane 0 of the statistics."""

    def run(self) -> None:
        """Records the whole kernel."""
        plan = self.plan
        with auto_sync():
            if plan.tile == plan.cols:
                for tile in plan.tiles():
                    x, out = self._load(tile), self.outputs.take()
                    self.whole(out, x, tile)
                    self.y[tile.area] <<= out
            elif plan.splits == 1:
                for strip in plan.strips():
                    self._first_pass(*strip)
                    self._second_pass(*strip)
            else:
                self._run_split()

    def _run_split(self) -> None:
        """Each split leaves its statistics in GM. After a barrier, each merges them all and finishes its own part."""
        plan = self.plan
        parts = split_workspace(DT.float, [len(self.stats), plan.rows, plan.splits], "parts")
        for row, rows, split in plan.strips():
            self._first_pass(row, rows, split)
            for index, stat in enumerate(self.stats):
                parts[index, row, split : split + 1] <<= stat
        allvec_ready(0, Pipe.MTE3)
        allvec_wait(0, Pipe.MTE2)
        for row, rows, split in plan.strips():
            for index, stat in enumerate(self.stats):
                stat <<= parts[index, row, :]
            self.merge(plan.splits)
            self._second_pass(row, rows, split)

    def _first_pass(self, *strip: Size) -> None:
        for stat, neutral in zip(self.stats, self._neutrals, strict=True):
            dup(stat, neutral)
        bar_v()
        for tile in self.plan.pieces(*strip):
            self.gather(self._load(tile), tile)
        self.merge(LANES)

    def _second_pass(self, *strip: Size) -> None:
        for tile in self.plan.pieces(*strip):
            x, out = self._load(tile), self.outputs.take()
            self.finish(out, x, tile)
            self.y[tile.area] <<= out

    def _load(self, tile: Tile) -> Tensor:
        x = self.inputs.take()
        x <<= self.x[tile.area]
        return x
