"""What the whole run does to L2, worked out before the shortened run is timed.

Lines that only skipped passes touch would look cold to the timed run, and L2 would never fill. So every
unit's transfers go through an L2 once, untimed, in the order of nominal progress: the simulated ones singly,
and the skipped ones in bulk. The timed run is then told which of its transfers miss.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._engine.l2 import L2
from .._isa.machine import Side, Space, Unit
from .._isa.memory import Buffer, GmTransfer
from .._program.nodes import Loop, Statement, calls
from .._streams.codegen import gm_ref
from .._streams.workload import ProgramWorkload
from .footprints import Footprint, Touches
from .progress import Progress
from .script import Script, Stretch
from .skim import Allowance, Skim, TooLong
from .work import Census, Floats

_STEPS = 48  # skipped passes enter L2 in about this many steps, or more if there are few units
_CHUNKS = 256
_PASSES = 400_000  # that may be run to find the addresses in skipped passes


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


class _Chunk(NamedTuple):
    """Some skipped passes. They stand for `scale` times as many, if not all could be followed."""

    start: float
    stop: float
    unit: Unit
    loop: Loop
    footprints: list[tuple[Touches, Footprint]]
    scale: float


class _Fill(NamedTuple):
    """Bytes that entered L2 between two points of progress."""

    start: float
    stop: float
    read_bytes: float
    written_bytes: float
    evicted_bytes: float
    scale: float = 1
    miss: _Miss | None = None


class Misses:
    """Marks the scripts' transfers that miss, and knows the HBM traffic of the whole run."""

    def __init__(
        self, workload: ProgramWorkload, census: Census, scripts: dict[Unit, Script], progress: Progress, warm: bool
    ) -> None:
        self._device = workload.device
        self._l2 = L2(workload.device)
        self._scripts = scripts
        self._progress = progress
        self._fills: list[_Fill] = []
        self._bypassed_bytes = self._bypass_misses = 0.0
        self._steps = max(_STEPS, _CHUNKS // len(scripts))
        loops = {skip.loop for script in scripts.values() for skip in script.skips}
        self._scratch = {loop: list(filter(self._is_scratch, _gm_buffers(loop.body))) for loop in loops}
        if warm:
            self._l2.warm([buffer for buffer in workload.buffers if buffer.space is Space.GM])
        self._follow(workload, self._chunks(workload, census))
        self._settle()
        missed_share = min(self._bypass_misses / (self._bypassed_bytes or 1), 1)
        self.hbm_read_bytes += missed_share * census.sum(("bytes", False, True))
        self.hbm_write_bytes += census.sum(("bytes", True, True))

    def hbm_cycles(self, start: Floats, stop: Floats) -> Floats:
        """How long the chip's misses keep HBM busy between two points of progress."""
        return np.interp(stop, *self._curve) - np.interp(start, *self._curve)

    def _is_scratch(self, buffer: Buffer) -> bool:
        """A small workspace is taken to be rewritten all the time, which spares following its addresses."""
        return buffer.argument is None and buffer.slot_bytes <= self._device.gm.l2_bytes / 4

    def _chunks(self, workload: ProgramWorkload, census: Census) -> list[_Chunk]:
        """The skipped passes' footprints. If there are too many, those of the end of each stretch."""
        allowance, line_bytes = Allowance(0), self._device.gm.l2_line_bytes
        touches: dict[Buffer, Touches] = {}
        skims: dict[Side, list[tuple[Touches, Skim]]] = {}
        for side, outline in census.outlines.items():
            buffers = _gm_buffers(workload.bodies[side])
            for buffer in buffers:
                touches.setdefault(buffer, Touches(buffer, census.ledger.stand_ins, self._l2, line_bytes))
            followed = (touches[buffer] for buffer in buffers if not self._is_scratch(buffer))
            skims[side] = [(each, Skim(outline, each, allowance, whole_state=False)) for each in followed]
        share = 1.0
        while True:
            chunks: list[_Chunk] = []
            allowance.used = 0
            try:
                for done, (unit, script) in enumerate(self._scripts.items(), 1):
                    # The first units pay for what the later ones share with them.
                    allowance.limit = int(_PASSES * math.sqrt(done / len(self._scripts)))
                    for skip in script.skips:
                        chunks += self._cut(unit, skip, share, census.skims[unit.side], skims[unit.side])
            except TooLong:
                share /= 4
            else:
                return chunks

    def _cut(
        self, unit: Unit, skip: Stretch, share: float, state: Skim, skims: list[tuple[Touches, Skim]]
    ) -> Iterator[_Chunk]:
        start, stop = self._progress.span(skip)
        scalars, passes = skip.scalars or {}, len(skip.indices)
        # A short skip is followed whole or not at all; the long ones around it are cut down instead.
        followed = passes if (stop - start) * self._steps < share else math.floor(passes * share + 0.5)
        if not followed:
            return
        if followed < passes:
            scalars = {**scalars, **state.run(skip.loop, skip.indices[: passes - followed], scalars)[1]}
        count = min(math.ceil((stop - start) * self._steps * max(share, 0.25)), followed)
        each = [dict(scalars) for _ in skims]
        for number in range(count):
            indices = skip.indices[passes - followed :][followed * number // count : followed * (number + 1) // count]
            footprints = []
            for (touches, skim), own in zip(skims, each, strict=True):
                if skip.loop in skim.slice.kept:
                    footprint, changed = skim.run(skip.loop, indices, own)
                    own |= changed
                    footprints.append((touches, footprint))
            low, high = (start + (stop - start) * (followed * n // count) / followed for n in (number, number + 1))
            yield _Chunk(low, high, unit, skip.loop, footprints, passes / followed)

    def _follow(self, workload: ProgramWorkload, chunks: list[_Chunk]) -> None:
        moves = np.array([instr.gm is not None for instr in workload.instrs] + [False])
        events: list[tuple[float, Any, int]] = [(chunk.start, chunk, -1) for chunk in chunks]
        for unit, script in self._scripts.items():
            places = np.flatnonzero(moves[script.numbers])
            points = self._progress.of_items(unit)[places]
            events += zip(points.tolist(), [script] * len(places), places.tolist(), strict=True)
        events.sort(key=lambda event: event[0])
        touch, latest = self._l2.touch, dict[tuple[GmTransfer, int], _Offset]()
        full = self._l2.clock + self._device.gm.l2_bytes
        pending: list[_Chunk] = []
        waiting: set[Unit] = set()  # the units with chunks among them
        for point, source, place in events:
            if pending and (source.unit in waiting if place >= 0 else point > pending[0].start + 0.75 / self._steps):
                self._enter(pending)
                pending, waiting = [], set()
            if place < 0:
                pending.append(source)
                waiting.add(source.unit)
                continue
            instr, offset = source.items[place]
            gm = instr.gm
            missing_bytes = touch(gm, offset)
            # Progress is too coarse to put the first write of a workspace before the other side's read.
            if missing_bytes and (gm.writes or gm.buffer.argument is not None or self._l2.clock > full):
                marked = _Offset(offset)
                marked.miss = _Miss(missing_bytes)
                source.items[place] = instr, marked
                if not gm.bypass_l2:
                    latest[gm, offset] = marked
                    read, written = (0, missing_bytes) if gm.writes else (missing_bytes, 0)
                    self._fills.append(_Fill(point, point, read, written, self._l2.evicted_bytes(), 1, marked.miss))
            elif (fetched := latest.get((gm, offset))) is not None:
                source.items[place] = instr, fetched
            if gm.bypass_l2 and not gm.writes:
                self._bypassed_bytes += gm.rows * gm.row_bytes
                self._bypass_misses += missing_bytes
        if pending:
            self._enter(pending)

    def _enter(self, chunks: list[_Chunk]) -> None:
        footprints: dict[Touches, set[Footprint]] = {}
        for chunk in chunks:
            for touches, footprint in chunk.footprints:
                footprints.setdefault(touches, set()).add(footprint)
        missing = [0.0, 0.0]
        for buffer in dict.fromkeys(b for loop in dict.fromkeys(c.loop for c in chunks) for b in self._scratch[loop]):
            every_line = np.arange(buffer.slot_bytes // self._device.gm.l2_line_bytes + 1)
            missing[True] += self._l2.touch_lines(buffer, every_line, writes=True)
        for touches, parts in footprints.items():
            for lines, writes in touches.lines(parts):
                missing[writes] += self._l2.touch_lines(touches.buffer, lines, writes)
        sizes = np.array([*missing, self._l2.evicted_bytes() if any(missing) else 0])
        whole = sum((chunk.stop - chunk.start) / chunk.scale for chunk in chunks) or 1
        for chunk in chunks:
            share = (chunk.stop - chunk.start) / chunk.scale / whole
            read, written, evicted = (sizes * share).tolist()
            self._fills.append(_Fill(chunk.start, chunk.stop, read, written, evicted, chunk.scale))

    def _settle(self) -> None:
        """Spreads the write-backs, which bulk entries leave in lumps, and sums the traffic."""
        gm = self._device.gm
        start, stop, read, written, evicted, scale = np.array([fill[:6] for fill in self._fills]).reshape(-1, 6).T
        entered, dirtied = np.cumsum(np.r_[0, read + written]), np.cumsum(np.r_[0, written])
        # Written data is taken to leave a fixed distance after it entered: the one that gives the same total.
        distance = entered[-1] - np.interp(evicted.sum(), dirtied, entered) if evicted.any() else math.inf
        reach = gm.l2_bytes / 32
        low, high = (np.interp(entered[1:] - distance + shift, entered, dirtied) for shift in (-reach, reach))
        evicted = (high - low) / (2 * reach) * (read + written)
        # Written data leaves a tile at a time, so only some of the misses wait for it.
        singles = np.array([fill.miss is not None for fill in self._fills], bool)
        tiles = written[singles & (written > 0)]
        tile_bytes = tiles.mean() if len(tiles) else gm.l2_line_bytes
        lumps = np.diff(np.round(np.cumsum(np.r_[0, evicted[singles]]) / tile_bytes)) * tile_bytes
        for miss, evicted_bytes in zip((f.miss for f in self._fills if f.miss), lumps.tolist(), strict=True):
            miss.evicted_bytes = evicted_bytes
        self.hbm_read_bytes, self.hbm_write_bytes = float(read @ scale), float(evicted @ scale)
        write_us = 2 / gm.hbm_mixed_tbps - 1 / gm.hbm_read_tbps if self.hbm_read_bytes else 1 / gm.hbm_write_tbps
        cycles = (read / gm.hbm_read_tbps + evicted * write_us) * scale * self._device.clock_mhz / 1e6
        self.busy_cycles = float(cycles.sum())  # of HBM
        self._curve = _accumulate(start, stop, cycles)


def _gm_buffers(block: list[Statement]) -> list[Buffer]:
    return list(dict.fromkeys(ref.buffer for call in calls(block) if (ref := gm_ref(call))))


def _accumulate(start: Floats, stop: Floats, amounts: Floats) -> tuple[Floats, Floats]:
    """The running total, as a curve, of amounts that are each spread evenly from a start to a stop."""
    ramps = stop > start
    points = np.unique(np.r_[0, start, stop])
    rates = amounts[ramps] / (stop - start)[ramps]

    def at(where: Floats, weights: Floats) -> Floats:
        return np.cumsum(np.bincount(np.searchsorted(points, where), weights, len(points)))

    slopes = at(start[ramps], rates) - at(stop[ramps], rates)
    totals = np.r_[0, np.cumsum(slopes[:-1] * np.diff(points))]
    steps = at(start[~ramps], amounts[~ramps])
    # A step rises just after its point.
    return np.c_[points, np.nextafter(points, 2)].ravel(), np.c_[totals + np.r_[0, steps[:-1]], totals + steps].ravel()
