"""How a matrix is shared among the vec sub-blocks and cut into tiles."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from pydantic import Field

from ..._device import Device
from ..._diagnostics import UsageError
from ...a2 import GetVecIdx, GetVecNum, If, Min, range
from .._host import ub_load_rate, usable_cores
from .._params import Params, Positive
from .._tiling import Size, ceil_div, ladder, round_up
from .._vendor import Implementation

LANES = 64  # floats in a repeat, and in a register
_MOST_ROWS = 248  # the most repeats of one instruction that make whole blocks of statistics
_BLOCK_HALVES = 16
_RESERVED_BYTES = 4096  # of UB, for statistics and for rounding a `RowFolder` up to whole blocks
_ROW_BYTES = 352  # of UB for each row of a tile: what a `RowFolder` and the statistics take
_LEAST_SPLIT_BYTES = 1024
_STEPS = 8  # V instructions in a tile, roughly
_TILES_IN_A_SHARE = 6  # so that loads, arithmetic and stores overlap for most of it


class RowSchedule(Implementation):
    """The schedule keys of every operator along rows."""

    blocks: Positive | None = Field(None, description="shares of the rows, dealt to the vec sub-blocks")
    splits: Positive | None = Field(None, le=LANES, description="shares of each row's columns, dealt likewise")
    tile_rows: Positive | None = Field(None, le=_MOST_ROWS, description="rows in a tile; 1 unless they are whole")
    tile: Positive | None = Field(None, description="columns in a tile")
    bufs: Positive = Field(2, description="tiles in UB for each input and output")
    vector: Literal["ub", "registers"] | None = Field(None, description="operations on UB, or register functions")

    @staticmethod
    def choices(problem: Params, device: Device) -> dict[str, Iterable[Any]]:
        """For `Model.choices`."""
        return {
            "blocks": ladder(2, 2 * device.cube_cores),
            "tile_rows": ladder(1, 64),
            "tile": ladder(512, 16384),
            "splits": (1, 2, 4, 8, 16),
            "bufs": (1, 2, 3, 4),
            "vector": ("ub", "registers") if device.registers else (),
        }

    def uses_registers(self, device: Device) -> bool:
        """They are the default on a chip that has them."""
        if self.vector == "registers" and device.registers is None:
            raise UsageError(f"vector=registers: {device.name} has no register unit. Use vector=ub")
        return self.vector != "ub" and device.registers is not None

    def pitch(self, cols: int, device: Device) -> int:
        """The elements that a row takes in UB: whole registers, or whole blocks of a 16-bit type."""
        return round_up(cols, LANES if self.uses_registers(device) else _BLOCK_HALVES)


class Demand(NamedTuple):
    """What an operator asks of a sub-block, for each column of one row."""

    read_bytes: int
    write_bytes: int
    scratch_bytes: int  # of UB, beside the input and output tiles
    cycles: float  # of V, roughly. It only weighs more cores against the time to launch them
    shared_bytes: int = 0  # of UB, once for all rows; `bufs` times that if they come in pieces
    row_bytes: int = 0  # of UB, once for all the columns of a row
    reduces: bool = False  # a row in pieces is read twice
    padded: bool = True  # False if a column is itself a padded run of elements


class Tile(NamedTuple):
    """A part of the matrix. `rows` may be known only at run time, and is at most `most_rows`."""

    row: Size
    rows: Size
    col: Size
    cols: int
    most_rows: int

    @property
    def area(self) -> tuple[slice, slice]:
        """Its place in the matrix, as an index."""
        return slice(self.row, self.row + self.rows), slice(self.col, self.col + self.cols)


@dataclass(frozen=True)
class RowPlan:
    """A `RowSchedule` with every size settled, and the run-time loops over a sub-block's tiles."""

    rows: int
    cols: int
    blocks: int
    splits: int
    tile_rows: int
    tile: int
    pitch: int  # of a tile's rows in UB, in elements
    bufs: int
    registers: bool
    cores: int

    @property
    def schedule(self) -> RowSchedule:
        """Keys that come to this plan again."""
        sizes = {key: getattr(self, key) for key in ("blocks", "splits", "tile_rows", "tile", "bufs")}
        return RowSchedule(**sizes, vector="registers" if self.registers else "ub")

    def strips(self) -> Iterator[tuple[Size, Size, Size]]:
        """(first row, rows, which split) of each strip of tiles that is this sub-block's."""
        share = ceil_div(self.rows, self.blocks)
        for block in range(GetVecIdx(), self.blocks * self.splits, GetVecNum()):
            first, split = (
                (block // self.splits * share, block % self.splits) if self.splits > 1 else (block * share, 0)
            )
            end = Min(first + share, self.rows)
            for row in range(first, end, self.tile_rows):
                yield row, Min(self.tile_rows, end - row) if self.tile_rows > 1 else 1, split

    def pieces(self, row: Size, rows: Size, split: Size) -> Iterator[Tile]:
        """The tiles of one strip. A short last one is recorded apart, so every width is a plain int."""
        if self.tile == self.cols:
            yield Tile(row, rows, 0, self.cols, self.tile_rows)
            return
        tail = self.cols % self.tile
        part = ceil_div(ceil_div(self.cols, self.tile), self.splits) * self.tile
        for col in range(split * part, Min((split + 1) * part, self.cols - tail), self.tile):
            yield Tile(row, rows, col, self.tile, 1)
        if tail and self.splits == 1:
            yield Tile(row, rows, self.cols - tail, tail, 1)
        elif tail:
            with If(split == self.splits - 1):
                yield Tile(row, rows, self.cols - tail, tail, 1)

    def tiles(self) -> Iterator[Tile]:
        """All of this sub-block's."""
        for strip in self.strips():
            yield from self.pieces(*strip)


def plan_rows(
    rows: int, cols: int, demand: Demand, asked: RowSchedule, device: Device, options: Mapping[str, Any]
) -> RowPlan:
    """Fills in what `asked` leaves open, from the shape and the chip's sizes. `options` are those for `simulate`."""

    def pitch(size: int) -> int:
        return asked.pitch(size, device) if demand.padded else size

    cores = usable_cores(device, dict(options))
    if asked.is_vendor:
        asked = asked.with_defaults(blocks=2 * cores, splits=1 if demand.reduces or rows >= 2 * cores else None)
    blocks, splits = min(
        _shares(rows, cols, demand, asked, cores), key=lambda s: _time_us(rows, cols, s[0], s[1], demand, device, cores)
    )
    share, part, grain = ceil_div(rows, blocks), ceil_div(cols, splits), LANES if demand.padded else 1
    room_bytes, row_bytes = device.ub_bytes - _RESERVED_BYTES, demand.row_bytes + _ROW_BYTES * demand.reduces
    column_bytes = asked.bufs * (demand.read_bytes + demand.write_bytes) + demand.scratch_bytes
    shared_bytes = demand.shared_bytes
    whole_fits = pitch(cols) * (column_bytes + shared_bytes) + row_bytes <= room_bytes
    widest = max(grain, (room_bytes - row_bytes) // (column_bytes + asked.bufs * shared_bytes) // grain * grain)
    widest = max(widest, cols * (whole_fits and splits == 1))
    # A load should last as long as the next one takes to come.
    wanted = max(share * part // _TILES_IN_A_SHARE, ceil_div(_bytes_in_flight(device), demand.read_bytes))
    if asked.is_vendor and demand.reduces:  # as many rows as fit
        wanted = share * part
    pieces = ceil_div(part, widest if demand.reduces else min(widest, 2 * wanted))
    tile = min(asked.tile or round_up(ceil_div(part, pieces), grain), cols)
    fitting = (room_bytes - pitch(tile) * shared_bytes) // (pitch(tile) * column_bytes + row_bytes)
    tile_rows = asked.tile_rows or ceil_div(
        share, ceil_div(share, max(1, min(fitting, ceil_div(wanted, tile), _MOST_ROWS)))
    )
    tiles = ceil_div(cols, tile)
    blocks, splits = ceil_div(rows, share), ceil_div(tiles, ceil_div(tiles, splits))
    return RowPlan(
        *(rows, cols, blocks, splits, min(tile_rows, share) if tile == cols else 1, tile, pitch(tile), asked.bufs),
        registers=asked.uses_registers(device),
        cores=min(cores, ceil_div(blocks * splits, 2)),
    )


def _shares(rows: int, cols: int, demand: Demand, asked: RowSchedule, cores: int) -> Iterator[tuple[int, int]]:
    """The (blocks, splits) worth weighing. Columns are shared only if the rows are too few to share evenly."""
    most_splits = max(1, min(LANES, cols * demand.read_bytes // _LEAST_SPLIT_BYTES)) if rows < 4 * cores else 1
    for units in range(2, 2 * cores + 1, 2):
        for splits in [asked.splits] if asked.splits else range(1, min(units, most_splits) + 1):
            blocks = min(asked.blocks or max(1, units // splits), rows)
            yield ceil_div(rows, ceil_div(rows, blocks)), splits


def _bytes_in_flight(device: Device) -> int:
    """Of one sub-block, when all share HBM's rate."""
    bytes_per_cycle = device.gm.hbm_read_tbps * 1e6 / device.clock_mhz / (2 * device.cube_cores)
    return max(1, int(bytes_per_cycle * _read_cycles(device)))


def _read_cycles(device: Device) -> float:
    return device.paths["gm_to_ub"].latency_cycles + device.gm.hbm_latency_cycles


def _time_us(rows: int, cols: int, blocks: int, splits: int, demand: Demand, device: Device, cores: int) -> float:
    """A rough figure, only to rank shares. A core costs launch time on some chips, so small problems take few."""
    gm, load, store = device.gm, device.paths["gm_to_ub"], device.paths["ub_to_gm"]
    stages = demand.read_bytes / ub_load_rate(device), demand.cycles, demand.write_bytes / store.bytes_per_cycle
    columns = ceil_div(blocks * splits, 2 * cores) * ceil_div(rows, blocks) * ceil_div(cols, splits)
    own_cycles = columns * sum(stages)
    steady_cycles = max(
        columns * max(stages), rows * cols * demand.read_bytes / gm.hbm_read_tbps / 1e6 * device.clock_mhz
    )
    # Filling and draining the pipeline takes one tile's way through all three stages.
    cycles = steady_cycles + own_cycles / (ceil_div(rows, blocks) if demand.reduces and rows < 4 * blocks else 4)
    if splits > 1:  # each row is then a tile of its own, whose every step starts V afresh
        cycles += ceil_div(rows, blocks) * _STEPS * device.vector.startup_cycles
    if demand.reduces and splits > 1:
        cycles += own_cycles / 2 + store.latency_cycles + device.sync.cross_core_cycles + 2 * load.latency_cycles
    return cycles / device.clock_mhz + device.launch_overhead_us(min(cores, ceil_div(blocks * splits, 2)))
