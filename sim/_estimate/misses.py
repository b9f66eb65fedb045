"""What the whole run does to L2, worked out before the shortened run is timed.

Lines that only skipped passes touch would look cold to the timed run, and L2 would never fill. So every
unit's transfers go through an L2 once, untimed, in the order of nominal progress: the simulated ones singly,
and the skipped ones in bulk. The timed run is then told which of its transfers miss.
"""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from .._engine.gm import SharedMemory
from .._engine.l2 import L2
from .._isa.machine import Space, Unit
from .._isa.memory import GmTransfer
from .._streams.workload import ProgramWorkload
from .chunks import Chunk, Chunks
from .footprints import Footprint, Touches
from .plan import Group
from .progress import Progress
from .script import Script
from .work import Census, Floats


@dataclass(slots=True)
class _Miss:
    missing_bytes: float
    evicted_bytes: float = 0


class _Offset(int):
    """The offset of a transfer whose tile is missing. Whichever unit asks for the tile first fetches it."""

    miss: _Miss


class KnownMisses:
    """Takes the place of L2 in the timed run."""

    def __init__(self) -> None:
        self._evicted_bytes = 0.0

    def touch(self, gm: GmTransfer, offset: int) -> float:
        if not isinstance(offset, _Offset):
            return 0
        miss = offset.miss
        missing_bytes, self._evicted_bytes = miss.missing_bytes, self._evicted_bytes + miss.evicted_bytes
        miss.missing_bytes = miss.evicted_bytes = 0
        return missing_bytes

    def evicted_bytes(self) -> float:
        evicted_bytes, self._evicted_bytes = self._evicted_bytes, 0
        return evicted_bytes


class _Fill(NamedTuple):
    """Bytes that entered L2 between two points of progress."""

    start: float
    stop: float
    read_bytes: float
    written_bytes: float
    unit_number: int = -1  # for a simulated transfer


class Misses:
    """Marks the scripts' transfers that miss, and knows the HBM traffic of the whole run."""

    def __init__(
        self, workload: ProgramWorkload, census: Census, scripts: dict[Unit, Script], progress: Progress, warm: bool
    ) -> None:
        self._device = workload.device
        self._l2 = L2(workload.device)
        self._fills: list[tuple[float, ...]] = []  # as `_Fill`
        self._misses: list[_Miss] = []  # of the simulated ones among them
        self._bypassed_bytes = self._bypass_misses = 0.0
        self._chunks = Chunks(workload, census, scripts, progress, self._l2, warm)
        if warm:
            self._l2.warm([buffer for buffer in workload.buffers if buffer.space is Space.GM])
        self._follow(scripts, progress)
        self._settle()
        missed_share = min(self._bypass_misses / (self._bypassed_bytes or 1), 1)
        self.hbm_read_bytes += missed_share * census.sum(("bytes", False, True))
        self.hbm_write_bytes += census.sum(("bytes", True, True))

    def learn(self, memory: SharedMemory) -> None:
        """Works out how long the misses keep HBM busy. The timed run shows what their rows cost on top."""
        gm, fills = self._device.gm, self._settled
        read_us = (1 + memory.hbm_penalty_bytes / (memory.traffic.hbm_read_bytes or 1)) / gm.hbm_read_tbps
        write_us = 2 / gm.hbm_mixed_tbps - 1 / gm.hbm_read_tbps if self.hbm_read_bytes else 1 / gm.hbm_write_tbps
        self._cycles = (fills[2] * read_us + self._evicted_bytes * write_us) * self._device.clock_mhz / 1e6
        self.busy_cycles = float(self._cycles.sum())

    def simulated(self, group: Group) -> tuple[Floats, Floats]:
        """The point of progress of each of the group's misses, and its cycles of HBM."""
        own = np.isin(self._settled[4], [unit.number for unit in group])
        return self._settled[0, own], self._cycles[own]

    @property
    def skipped(self) -> tuple[Floats, Floats, Floats]:
        """The start, the stop and the cycles of HBM of each chunk."""
        start, stop = self._settled[:2]
        return start[stop > start], stop[stop > start], self._cycles[stop > start]

    def _follow(self, scripts: dict[Unit, Script], progress: Progress) -> None:
        events: list[tuple[float, Any, int]] = [(chunk.start, chunk, -1) for chunk in self._chunks.found]
        for unit, script in scripts.items():
            points = progress.of_items(unit)[script.transfers]
            events += zip(points.tolist(), [script] * len(points), script.transfers.tolist(), strict=True)
        events.sort(key=itemgetter(0))
        l2, latest, streamed = self._l2, dict[tuple[GmTransfer, int], _Offset](), self._chunks.streamed
        full = l2.clock + self._device.gm.l2_bytes
        pending: list[Chunk] = []
        waiting: set[Script] = set()  # those with chunks among them
        for point, source, place in events:
            if pending and (source in waiting if place >= 0 else point > pending[0].start + 0.75 / self._chunks.steps):
                self._enter(pending)
                pending, waiting = [], set()
            if place < 0:
                pending.append(source)
                waiting.add(scripts[source.unit])
                continue
            instr, offset = source.items[place]
            gm = instr.gm
            if is_streamed := gm.buffer in streamed:
                missing_bytes = l2.pass_through(gm.rows * gm.row_bytes, gm.writes)
            else:
                missing_bytes = l2.touch(gm, offset)
            if missing_bytes and not (gm.writes or gm.buffer.argument is not None or l2.clock > full or is_streamed):
                # Progress is too coarse to put the first write of a workspace before the other side's read.
                self._fills.append((point, point, 0, missing_bytes, -1))
            elif missing_bytes:
                marked = _Offset(offset)
                marked.miss = _Miss(missing_bytes)
                source.items[place] = instr, marked
                if not gm.bypass_l2:
                    latest[gm, offset] = marked
                    read, written = (0, missing_bytes) if gm.writes else (missing_bytes, 0)
                    self._fills.append((point, point, read, written, source.unit.number))
                    self._misses.append(marked.miss)
            elif (fetched := latest.get((gm, offset))) is not None:
                source.items[place] = instr, fetched
            if gm.bypass_l2 and not gm.writes:
                self._bypassed_bytes += gm.rows * gm.row_bytes
                self._bypass_misses += missing_bytes
        if pending:
            self._enter(pending)

    def _enter(self, chunks: list[Chunk]) -> None:
        footprints: dict[Touches, set[Footprint]] = {}
        for chunk in chunks:
            for touches, footprint in chunk.footprints:
                footprints.setdefault(touches, set()).add(footprint)
        missing, at_once = [0.0, 0.0], self._device.gm.l2_bytes // self._device.gm.l2_line_bytes // 32 + 1
        for buffer in dict.fromkeys(buffer for chunk in chunks for buffer in chunk.scratch):
            every_line = np.arange(buffer.slot_bytes // self._device.gm.l2_line_bytes + 1)
            missing[True] += self._l2.touch_lines(buffer, every_line, writes=True)
        for touches, parts in footprints.items():
            for lines, writes in touches.lines(parts):
                # Entered all at once, they would seem to have been used more lately than they were.
                for first in range(0, len(lines), at_once):
                    missing[writes] += self._l2.touch_lines(touches.buffer, lines[first : first + at_once], writes)
        widths = np.array([(chunk.stop - chunk.start) / chunk.scale for chunk in chunks])
        sizes = np.array([chunk.streamed_bytes for chunk in chunks])
        for writes, size_bytes in zip((False, True), sizes.sum(0).tolist(), strict=True):
            self._l2.pass_through(size_bytes, writes)
        sizes += np.outer(widths / (widths.sum() or 1), missing)
        for chunk, (read, written) in zip(chunks, sizes.tolist(), strict=True):
            self._fills.append(_Fill(chunk.start, chunk.stop, read * chunk.scale, written * chunk.scale))

    def _settle(self) -> None:
        """Works out the write-backs, which bulk entries would leave in lumps, and sums the traffic."""
        gm = self._device.gm
        self._settled = np.array(self._fills, float).reshape(-1, len(_Fill._fields)).T
        _, _, read, written, unit_number = self._settled
        entered, dirtied = np.cumsum(np.r_[0, read + written]), np.cumsum(np.r_[0, written])
        distance = gm.l2_knee_start * gm.l2_bytes  # as in `L2`
        reach = gm.l2_bytes / 32
        low, high = (np.interp(entered[1:] - distance + shift, entered, dirtied) for shift in (-reach, reach))
        self._evicted_bytes = evicted = (high - low) / (2 * reach) * (read + written)
        # Written data leaves a tile at a time, so only some of the misses wait for it.
        singles = unit_number >= 0
        tiles = written[singles & (written > 0)]
        tile_bytes = tiles.mean() if len(tiles) else gm.l2_line_bytes
        evicted[singles] = np.diff(np.round(np.cumsum(np.r_[0, evicted[singles]]) / tile_bytes)) * tile_bytes
        for miss, evicted_bytes in zip(self._misses, evicted[singles].tolist(), strict=True):
            miss.evicted_bytes = evicted_bytes
        self.hbm_read_bytes, self.hbm_write_bytes = float(read.sum()), float(evicted.sum())
