"""The skipped passes, cut into chunks that can enter L2 whole.

Addresses cost time and memory to follow, so two kinds of buffer are spared: a small workspace that is rewritten all
the time stays in L2, and a large tensor that is moved just once misses throughout.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from .._engine.l2 import L2
from .._isa.machine import Side, Unit
from .._isa.memory import Buffer, GmTransfer
from .._ops.transfer_cost import gm_runs
from .._program.nodes import Statement, calls
from .._streams.codegen import gm_ref
from .._streams.workload import ProgramWorkload
from .footprints import Footprint, Touches
from .progress import Progress
from .script import Script, Stretch
from .skim import Allowance, Skim, TooLong
from .work import Census

_STEPS, _MOST_STEPS = 48, 96  # skipped passes enter L2 in about this many steps, or more if there are few units
_CHUNKS = 256
_PASSES, _LINES = 200_000, 8_000_000  # the most that are run to find addresses, and that enter L2
_MOVED_ONCE = 0.9  # at least this share of a tensor; padding makes up the rest
_Uses = list[list[tuple[GmTransfer, int]]]  # a buffer's simulated transfers and their offsets, for each unit


class Chunk(NamedTuple):
    """Some skipped passes. They stand for `scale` times as many, if not all could be followed."""

    start: float
    stop: float
    unit: Unit
    footprints: list[tuple[Touches, Footprint]]
    scratch: list[Buffer]
    streamed_bytes: list[float]  # read and written
    scale: float


class Chunks:
    def __init__(
        self,
        workload: ProgramWorkload,
        census: Census,
        scripts: dict[Unit, Script],
        progress: Progress,
        l2: L2,
        warm: bool,
    ) -> None:
        self._gm, self._census, self._progress = workload.device.gm, census, progress
        uses: dict[Buffer, _Uses] = defaultdict(lambda: [[] for _ in scripts])
        for number, script in enumerate(scripts.values()):
            for instr, offset in map(script.items.__getitem__, script.transfers.tolist()):
                assert instr.gm is not None
                uses[instr.gm.buffer][number].append((instr.gm, offset))
        self.streamed = {buffer: None for buffer, own in uses.items() if not warm and self._is_streamed(buffer, own)}
        scratch = {buffer for buffer, own in uses.items() if self._is_scratch(buffer, own)}
        skips = [(unit, skip) for unit, script in scripts.items() for skip in script.skips if skip.runs_on(unit)]
        inside = {loop: _gm_buffers(loop.body) for loop in dict.fromkeys(skip.loop for _, skip in skips)}
        self._scratch = {loop: [b for b in buffers if b in scratch] for loop, buffers in inside.items()}
        touches = {
            buffer: Touches(buffer, census.ledger.stand_ins, l2, self._gm.l2_line_bytes)
            for buffers in inside.values()
            for buffer in buffers
            if buffer not in scratch and buffer not in self.streamed
        }
        self._allowance = Allowance(0)
        self._skims: dict[Side, list[tuple[Touches, Skim]]] = {}
        for side, outline in census.outlines.items():
            own = (touches[buffer] for buffer in _gm_buffers(workload.bodies[side]) if buffer in touches)
            self._skims[side] = [(each, Skim(outline, each, self._allowance, whole_state=False)) for each in own]
        entering_bytes = sum(sum(self._moved_bytes(b)) * _distinct_share(uses[b]) for b in touches) or 1
        # The order within a step is lost, so a step must be small beside L2.
        most_bytes = min(_LINES * self._gm.l2_line_bytes, _MOST_STEPS * self._gm.l2_bytes / 4)
        self.steps = max(_STEPS, _CHUNKS // len(scripts), int(min(entering_bytes, most_bytes) * 4 / self._gm.l2_bytes))
        self.found = self._within_allowance(skips, min(most_bytes / entering_bytes, 1))

    def _moved_bytes(self, buffer: Buffer, count: int | None = None) -> list[int]:
        """Read and written through L2, by the whole run unless there is a count."""
        whole = self._census.total if count is None else count
        return [self._census.ledger.field(whole, (buffer, writes)) for writes in (False, True)]

    def _is_streamed(self, buffer: Buffer, uses: _Uses) -> bool:
        """Rows that share their lines with other transfers are followed, since the order then matters."""
        if not _MOVED_ONCE * buffer.slot_bytes <= sum(self._moved_bytes(buffer)) <= buffer.slot_bytes:
            return False
        line_bytes, every = self._gm.l2_line_bytes, [use for own in uses for use in own]
        sharing = 0
        for gm, offset in every:
            runs, run_bytes = gm_runs(gm)
            aligned = not (offset % line_bytes or run_bytes % line_bytes or (runs > 1 and gm.pitch_bytes % line_bytes))
            sharing += gm.bypass_l2 or not (aligned or run_bytes >= 8 * line_bytes)
        return sharing <= (1 - _MOVED_ONCE) * len(every) and _distinct_share(uses) == 1

    def _is_scratch(self, buffer: Buffer, uses: _Uses) -> bool:
        if buffer.argument is not None or buffer.slot_bytes > self._gm.l2_bytes / 4:
            return False
        return sum(self._moved_bytes(buffer)) >= 4 * buffer.slot_bytes and all(
            len({offset for _, offset in own}) <= 0.75 * len(own) for own in uses
        )

    def _within_allowance(self, skips: list[tuple[Unit, Stretch]], share: float) -> list[Chunk]:
        """If there are too many passes to follow, those at the end of each stretch stand for the rest."""
        while True:
            chunks: list[Chunk] = []
            self._allowance.used = 0
            try:
                for done, (unit, skip) in enumerate(skips, 1):
                    # The first units pay for what the later ones share with them.
                    self._allowance.limit = int(_PASSES * math.sqrt(max(done / len(skips), 0.02)))
                    chunks += self._cut(unit, skip, share)
            except TooLong:
                share /= 4
            else:
                return chunks

    def _cut(self, unit: Unit, skip: Stretch, share: float) -> Iterator[Chunk]:
        start, stop = self._progress.span(skip)
        scalars, passes = skip.scalars or {}, len(skip.indices)
        skims = [(touches, skim) for touches, skim in self._skims[unit.side] if skip.loop in skim.slice.kept]
        # A short skip is followed whole or not at all; the long ones around it are cut down instead.
        followed = passes if (stop - start) * self.steps < share else math.floor(passes * share + 0.5)
        if not followed:
            followed, skims = passes, []
        if followed < passes and skims:
            state = self._census.skims[unit.side]
            scalars = {**scalars, **state.run(skip.loop, skip.indices[: passes - followed], scalars)[1]}
        count = min(math.ceil((stop - start) * self.steps * max(share, 0.25)), followed)
        streamed = [
            sum(both) for both in zip((0, 0), *(self._moved_bytes(b, skip.count) for b in self.streamed), strict=True)
        ]
        each = [dict(scalars) for _ in skims]
        for number in range(count):
            first, last = (followed * n // count for n in (number, number + 1))
            footprints = []
            for (touches, skim), own in zip(skims, each, strict=True):
                footprint, changed = skim.run(skip.loop, skip.indices[passes - followed :][first:last], own)
                own |= changed
                footprints.append((touches, footprint))
            low, high = (start + (stop - start) * edge / followed for edge in (first, last))
            sizes = [size_bytes * (last - first) / passes for size_bytes in streamed]
            yield Chunk(low, high, unit, footprints, self._scratch[skip.loop], sizes, passes / followed)


def _distinct_share(uses: _Uses) -> float:
    offsets = [offset for own in uses for _, offset in own]
    return len(set(offsets)) / len(offsets) if offsets else 1


def _gm_buffers(block: list[Statement]) -> list[Buffer]:
    return list(dict.fromkeys(ref.buffer for call in calls(block) if (ref := gm_ref(call))))
