"""Which passes of a shortened loop are simulated.

It keeps its head, its tail and evenly spread windows between them. The choice depends only on the loop, its trip
count and how often it was entered before, so units that work together make the same one.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from itertools import pairwise

from .._isa.machine import Side
from .._program.nodes import Loop

_MOST_WINDOWS = 12
_SAMPLES_PER_WINDOW = 3
_NOTICED_WAVES = 64  # with more passes than this, a last one that few cores run hardly shows
_GOLDEN = (math.sqrt(5) - 1) / 2


class Role(Enum):
    RUN = "simulated"
    SAMPLE = "simulated and measured"
    FIRST = "a long pass that is measured, but also fills the pipelines"
    SKIP = "skipped"


class Lone(Enum):
    """Where a loop stands that only one side of a cube-vec pipeline has. The value is the way in from that end."""

    BEFORE = 1
    AFTER = -1


@dataclass(eq=False)
class Rule:
    """How one loop is shortened. In a kernel that hands data over, it covers the loop on both sides."""

    loops: dict[Side, Loop]
    depth: int
    trips: float  # the mean
    most_trips: int
    long_passes: bool
    head: int  # passes that fill the pipeline or differ from the rest
    unsettled: int  # long passes at the start that are no measure at all
    tail: int
    period: int  # skips are multiples of this, so that slots and flags carry on where they stopped
    window: int  # the fewest passes worth measuring
    fewest_windows: int
    keep: float = math.inf  # passes simulated, at the mean trip count
    forced: set[int] = field(default_factory=set)  # passes that are unlike the sampled ones
    rarely_first: bool = False  # its first, cold entry is one of many, so that one needs no windows
    lone: Lone | None = None
    settle: int = 0  # passes after a skip that are not measured, in whole windows

    @property
    def least(self) -> int:
        return self.head + self.tail + self.fewest_windows * (self.settle + self.window)

    @property
    def ample(self) -> int:
        return (
            self.head + self.tail + (6 if self.long_passes else 2 * self.fewest_windows) * (self.settle + self.window)
        )

    def skipped(self, trips: int) -> int:
        if self.keep == math.inf:
            return 0
        if self.most_trips - self.trips < 1 and math.floor(self.trips) <= trips < _NOTICED_WAVES:
            trips = math.floor(self.trips)
        count = trips - max(round(self.keep * trips / self.trips), self.least)
        return max(count // self.period * self.period, 0)

    @property
    def simulated_share(self) -> float:
        """Takes the trip counts to be spread evenly about their mean."""
        spread = min(self.most_trips - self.trips, self.trips)
        counts = [round(self.trips + spread * step / 4) for step in range(-4, 5)]
        return 1 - sum(map(self.skipped, counts)) / sum(counts)

    def stretches(self, trips: int, entry: int) -> Iterator[tuple[Role, int, int]]:
        """(role, first pass, pass after the last), in order. `entry` moves the windows, so that they cover more."""
        # Cores that have one pass more than the rest must still run it alone. Two lanes must skip the same passes.
        if trips == self.most_trips and (self.lone or (0 < trips - self.trips < 1 and trips < _NOTICED_WAVES)):
            yield from self.stretches(trips - 1, entry)
            yield Role.SAMPLE if self.long_passes and self.window == 1 else Role.RUN, trips - 1, trips
            return
        windows = self._windows(trips, entry)
        for start in sorted(self.forced):
            windows.append((max(start - self.window // 2, 0), min(start + self.window // 2 + 1, trips)))
        done = 0
        for start, stop in sorted(windows):
            if start >= stop or stop <= done:
                continue
            if (gap := (start - done) // self.period * self.period) > 0:
                yield Role.SKIP, done, done + gap
                done += gap
            yield from self._simulated(done, stop, trips, entry)
            done = stop

    def _windows(self, trips: int, entry: int) -> list[tuple[int, int]]:
        skips = self.skipped(trips) // self.period
        if not skips:
            return [(0, trips)]
        if self.rarely_first and entry == 1:
            gap = (trips - self.head - self.tail) // self.period * self.period
            return [(0, self.head), (self.head + gap, trips)]
        spare = trips - skips * self.period - self.head - self.tail
        count = min(spare // (self.settle + self.window), _MOST_WINDOWS, max(skips - 1, 1))
        windows, done, skipped = [(0, self.head)], self.head, 0
        for number in range(count):
            shift = 0.25 + (0.5 + entry * _MOST_WINDOWS * _GOLDEN + number * _GOLDEN) % 1 / 2
            if self.long_passes and count <= 3:
                shift = 0.5  # so that a steady rise or fall in the work cancels out
            elif not number and count > (1 if entry == 1 else 3):
                shift = 0  # a short cold start would fall between the head and the first window
            gap = max(round(skips * (number + shift) / count) - skipped, 0)
            length = spare // self.window // (count - number) * self.window
            start = done + gap * self.period
            windows.append((start, start + length))
            done, skipped, spare = start + length, skipped + gap, spare - length
        return [*windows, (done + (skips - skipped) * self.period, trips)]

    def _simulated(self, start: int, stop: int, trips: int, entry: int) -> Iterator[tuple[Role, int, int]]:
        first, last = max(start, self.head), min(stop, trips - self.tail)
        if self.long_passes:
            for low, high in pairwise(sorted({start, min(first, stop), max(last, start), stop})):
                if first <= low < last:
                    yield from self._samples(low, high)
                else:
                    yield (
                        Role.RUN if low < self.unsettled else Role.SAMPLE if low or entry > 1 else Role.FIRST,
                        low,
                        high,
                    )
            return
        first += self.settle * (last - first >= self.settle + self.window)
        if first < last:
            yield from [(Role.RUN, start, first)] * (start < first)
            yield from self._samples(first, last)
            yield from [(Role.RUN, last, stop)] * (last < stop)
        else:
            yield Role.RUN, start, stop

    def _samples(self, start: int, stop: int) -> Iterator[tuple[Role, int, int]]:
        windows = (stop - start) // self.window
        pieces = min(windows, _SAMPLES_PER_WINDOW)
        edges = [start, *(start + windows * piece // pieces * self.window for piece in range(1, pieces + 1))]
        yield from ((Role.SAMPLE, low, high) for low, high in pairwise(edges))
        if edges[-1] < stop:
            yield Role.RUN, edges[-1], stop
