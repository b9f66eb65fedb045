"""Decides which passes of which loops are simulated.

A shortened loop keeps its head, its tail and evenly spread windows between them. The choice depends only on
the loop, its trip count and how often it was entered before, so units that work together make the same one.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from itertools import pairwise

from .._diagnostics import Location
from .._isa.flags import CHIP_SCOPES, Flag, Scope
from .._isa.instr import Instr
from .._isa.machine import Side, Unit
from .._program.nodes import Assign, Branch, Loop, Statement, Variable, calls, walk
from .._streams.codegen import can_break
from .._streams.workload import ProgramWorkload
from .skim import Unsafe
from .slices import divisor
from .work import Census

# A pass of this many instructions is long beside the time that pipelines take to fill.
_LONG_PASS = 1500
_WARM_UP_INSTRUCTIONS = 400
_MOST_WARM_UP_PASSES = 6
_MOST_WINDOWS = 12
_SAMPLES_PER_WINDOW = 3
_PROBED_PASSES = 96  # at each end of a loop
_NOTICED_WAVES = 64  # with more passes than this, a last one that few cores run hardly shows
_WIDENED = 5  # budgets
_GOLDEN = (math.sqrt(5) - 1) / 2

Group = tuple[Unit, ...]


class Role(Enum):
    RUN = "simulated"
    SAMPLE = "simulated and measured"
    SKIP = "skipped"


@dataclass(eq=False)
class Rule:
    """How one loop is shortened. In a kernel that hands data over, it covers the loop on both sides."""

    loops: dict[Side, Loop]
    depth: int
    trips: float  # the mean
    most_trips: int
    long_passes: bool
    head: int  # passes that fill the pipeline or differ from the rest
    unsettled: int  # those of them that are no measure of the rest
    tail: int
    period: int  # skips are multiples of this, so that slots and flags carry on where they stopped
    window: int  # the fewest passes worth measuring
    fewest_windows: int
    keep: float = math.inf  # passes simulated, at the mean trip count
    forced: set[int] = field(default_factory=set)  # passes that are unlike the sampled ones
    rarely_first: bool = False  # its first, cold entry is one of many, so that one needs no windows

    @property
    def least(self) -> int:
        return self.head + self.tail + self.fewest_windows * self.window

    @property
    def ample(self) -> int:
        return self.head + self.tail + (6 if self.long_passes else 2 * self.fewest_windows) * self.window

    @property
    def is_mostly_steady(self) -> bool:
        return self.most_trips - self.trips < 1 and self.simulated_share < 0.5

    def skipped(self, trips: int) -> int:
        if self.keep == math.inf:
            return 0
        if self.most_trips - self.trips < 1 and trips >= math.floor(self.trips) and trips < _NOTICED_WAVES:
            # Cores that have one pass more than the rest must still run it alone.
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
            yield from self._simulated(done, stop, trips)
            done = stop

    def _windows(self, trips: int, entry: int) -> list[tuple[int, int]]:
        skips = self.skipped(trips) // self.period
        if not skips:
            return [(0, trips)]
        if self.rarely_first and entry == 1:
            gap = (trips - self.head - self.tail) // self.period * self.period
            return [(0, self.head), (self.head + gap, trips)]
        spare = trips - skips * self.period - self.head - self.tail
        count = min(spare // self.window, _MOST_WINDOWS, skips - 1)
        windows, done, skipped = [(0, self.head)], self.head, 0
        for number in range(count):
            shift = 0.25 + (0.5 + entry * _MOST_WINDOWS * _GOLDEN + number * _GOLDEN) % 1 / 2
            if not number and count > (1 if entry == 1 else 3):
                shift = 0  # a short cold start would fall between the head and the first window
            gap = max(round(skips * (number + shift) / count) - skipped, 0)
            length = spare // self.window // (count - number) * self.window
            start = done + gap * self.period
            windows.append((start, start + length))
            done, skipped, spare = start + length, skipped + gap, spare - length
        return [*windows, (done + (skips - skipped) * self.period, trips)]

    def _simulated(self, start: int, stop: int, trips: int) -> Iterator[tuple[Role, int, int]]:
        first, last = max(start, self.unsettled), stop if self.long_passes else min(stop, trips - self.tail)
        windows = max(last - first, 0) // self.window
        if not windows:
            yield Role.RUN, start, stop
            return
        if start < first:
            yield Role.RUN, start, first
        pieces = min(windows, _SAMPLES_PER_WINDOW * (4 if self.long_passes else 1))
        edges = [first + windows * piece // pieces * self.window for piece in range(pieces + 1)]
        yield from ((Role.SAMPLE, low, high) for low, high in pairwise(edges))
        if edges[-1] < stop:
            yield Role.RUN, edges[-1], stop


def _reach(flag: Flag | None) -> int:
    """How far a flag ties units together: 0 not at all, 1 within a core, 2 across the chip."""
    return 0 if flag is None or flag.scope is Scope.UNIT else 1 + (flag.scope in CHIP_SCOPES)


def _children(block: list[Statement]) -> Iterator[Loop]:
    for node in block:
        if isinstance(node, Loop):
            yield node
        elif isinstance(node, Branch):
            yield from _children(node.then + node.otherwise)


class Plan:
    """The groups of units that keep pace with each other, and a rule for each loop that can be shortened."""

    def __init__(self, workload: ProgramWorkload, census: Census, budget: int) -> None:
        self._census = census
        looped = (call for body in workload.bodies.values() for loop in _children(body) for call in calls(loop.body))
        self._reach = max((_reach(call.args.get("flag")) for call in looped), default=0)
        every = (call for body in workload.bodies.values() for call in calls(body))
        self._has_joins = any(_reach(call.args.get("flag")) > self._reach for call in every)
        groups: dict[object, list[Unit]] = {}
        for unit in workload.units:
            groups.setdefault((unit, unit.core, None)[self._reach], []).append(unit)
        self.groups: list[Group] = [tuple(units) for units in groups.values()]
        self._own: dict[Loop, int] = {}  # instructions in all of a loop's passes, but for its inner loops'
        for run in census.ledger.runs:
            self._own[run.loop] = self._own.get(run.loop, 0) + len(run.calls) * census.sum(run)
        self._depths: dict[Loop, int] = {}
        self._budget = budget
        self._possible = [self._rule(loops) for loops in self._matched()]
        self._revised: set[Rule] = set()
        self._choose()

    def is_join(self, instr: Instr) -> bool:
        """Whether it is a signal or a wait between groups. None is inside a loop."""
        return _reach(instr.flag) > self._reach

    def _choose(self) -> None:
        for rule in self._possible:
            rule.keep = math.inf
        self.rules = {loop: rule for rule in self._possible for loop in rule.loops.values()}
        self._fit(self._budget)
        over_budget = self.instructions() > self._budget
        for rule in self._possible:
            entries = min(self._census.sum(("entries", loop)) for loop in rule.loops.values()) / len(self.groups)
            rule.rarely_first = over_budget and not rule.long_passes and entries >= _NOTICED_WAVES
        if self._reach and not any(rule.rarely_first and rule.is_mostly_steady for rule in self._possible):
            self._widen(_WIDENED * self._budget)
        self.rules = {loop: rule for loop, rule in self.rules.items() if rule.simulated_share < 1}

    def _widen(self, most: int) -> None:
        """Keeps more of the tasks of a cube-vec pipeline, and then more of each.

        Cores start in step and contend more than they do once they have drifted apart, so a first and a last
        task are a poor measure unless a long steady stretch makes up most of every task.
        """
        most = min(most, self._census.sum("issued") // 2)
        for rule in sorted(self._possible, key=lambda rule: not rule.long_passes):
            while rule.keep < min(rule.ample if rule.long_passes else math.inf, rule.trips):
                rule.keep += 1
                if self.instructions() > most:
                    rule.keep -= 1
                    break

    def revise(self, rule: Rule) -> None:
        """For a rule that upset the flags: first keeps to the period of every slot, then leaves its loop whole."""
        if rule in self._revised:
            self._possible.remove(rule)
        self._revised.add(rule)
        rule.period = math.lcm(rule.period, *(count for loop in rule.loops.values() for count in _slot_counts(loop)))
        self._choose()

    def obstacle(self) -> Unsafe:
        """Why the run cannot be made much shorter."""
        loops = [loop for loop in self._depths if loop not in self.rules]
        if not loops:
            return Unsafe("its loops have too few passes to skip")
        loop = max(loops, key=lambda loop: self._own.get(loop, 0))
        if can_break(loop):
            return Unsafe("this loop can end with `break`", loop.location)
        if any(loop in rule.loops.values() for rule in self._possible):
            return Unsafe("this loop has too few passes to skip", loop.location)
        return Unsafe("skipping passes of this loop would upset the units that wait for each other", loop.location)

    @property
    def locations(self) -> list[Location]:
        """Of the shortened loops."""
        return [loop.location for loop in self.rules]

    def instructions(self) -> float:
        """About how many the shortened run issues."""
        return sum(self._instructions(outline.top) for outline in self._census.outlines.values())

    def _instructions(self, loop: Loop) -> float:
        total = self._own.get(loop, 0) + sum(map(self._instructions, _children(loop.body)))
        return total * self.rules[loop].simulated_share if loop in self.rules else total

    def _candidates(self, block: list[Statement], depth: int) -> Iterator[Loop]:
        for loop in _children(block):
            self._depths[loop] = depth
            # Shortening a loop of one side alone would change which side the other waits for.
            ties = max((_reach(call.args.get("flag")) for call in calls(loop.body)), default=-1) == self._reach
            if ties and not can_break(loop) and self._census.sum(("passes", loop)):
                yield loop
            yield from self._candidates(loop.body, depth + 1)

    def _trips(self, loop: Loop) -> float:
        return self._census.sum(("passes", loop)) / self._census.sum(("entries", loop))

    def _matched(self) -> Iterator[dict[Side, Loop]]:
        found = {side: list(self._candidates(o.top.body, 0)) for side, o in self._census.outlines.items()}
        if not self._reach or len(found) == 1:
            yield from ({side: loop} for side, loops in found.items() for loop in loops)
            return
        for cube in found[Side.CUBE]:
            # The same loop of the source, or else the vec side's next one that runs as often.
            alike = [vec for vec in found[Side.VEC] if self._trips(vec) == self._trips(cube)]
            if vec := next((vec for vec in alike if vec.index is cube.index), alike[0] if alike else None):
                found[Side.VEC].remove(vec)
                yield {Side.CUBE: cube, Side.VEC: vec}

    def _rule(self, loops: dict[Side, Loop]) -> Rule:
        census = self._census
        per_core = {Side.CUBE: 1, Side.VEC: 2 if self._reach else 1}
        head = tail = 0
        pattern, instructions, slots = 1, 0.0, set()
        for side, loop in loops.items():
            inside = (loop, *(node for node in walk(loop.body) if isinstance(node, Loop)))
            instructions += sum(self._own.get(n, 0) for n in inside) / census.sum(("passes", loop)) * per_core[side]
            odd_head, odd_tail, repeats = _irregularity(self._probe(side, loop))
            head, tail, pattern = max(head, odd_head), max(tail, odd_tail), math.lcm(pattern, repeats)
            slots |= _slot_counts(loop)
        side, first = next(iter(loops.items()))
        shape = loops, self._depths[first], self._trips(first), len(census.skims[side].longest[first][0])
        tail = max(tail, pattern)
        if instructions * pattern >= _LONG_PASS:
            unsettled = pattern * self._has_joins  # the first pass after a join also holds the wait for it
            return Rule(*shape, True, max(head, pattern), unsettled, tail, pattern, pattern, 0)
        period = pattern
        for count in sorted(slots):
            if math.lcm(period, count) * instructions <= _LONG_PASS:
                period = math.lcm(period, count)
        warm_up = min(math.ceil(_WARM_UP_INSTRUCTIONS / (instructions * pattern)), _MOST_WARM_UP_PASSES) * pattern
        # A loop that looks ahead takes as long again to settle, and its pace swings over that distance.
        window = math.ceil(max(warm_up, 2 * head) / period) * period
        warm_up = max(warm_up, head)
        # A loop that is entered once must show both its cold start and what follows.
        once = census.sum(("entries", first)) <= sum(unit.side is side for unit in census.counts)
        return Rule(*shape, False, head + warm_up, head + warm_up, tail, period, window, 1 + once)

    def _probe(self, side: Side, loop: Loop) -> tuple[list[int], list[int]]:
        """Which of its own calls the first and the last passes make, where the loop was longest."""
        skim = self._census.skims[side]
        indices, scalars = skim.longest[loop]
        mask = self._census.ledger.mask(run for run in self._census.ledger.runs if run.loop is loop)
        kinds, position = [], 0
        while position < len(indices):
            inside = _PROBED_PASSES <= position < len(indices) - _PROBED_PASSES
            stop = len(indices) - _PROBED_PASSES if inside else position + 1
            count, changed = skim.run(loop, indices[position:stop], scalars)
            scalars, position = {**scalars, **changed}, stop
            if not inside:
                kinds.append(count & mask)
        return kinds[:_PROBED_PASSES], kinds[-_PROBED_PASSES:]

    def _fit(self, most: int) -> None:
        """Shortens outer loops to an ample sample, then inner ones, and then all as far as they go."""
        rules = list(dict.fromkeys(self.rules.values()))
        depths = sorted({rule.depth for rule in rules})
        steps = [(depth, "ample", most / 3) for depth in depths] + [(depth, "least", most) for depth in depths[::-1]]
        for depth, floor, budget in steps:
            if self.instructions() <= budget:
                continue
            level = {rule: min(rule.keep, rule.trips) for rule in rules if rule.depth == depth}

            def scale(share: float, level: dict[Rule, float] = level, floor: str = floor) -> None:
                for rule, before in level.items():
                    rule.keep = max(before * share, getattr(rule, floor) * rule.trips / rule.most_trips)

            low, high = 1 / max(level.values()), 1.0
            while high > 1.02 * low:
                scale(middle := math.sqrt(low * high))
                low, high = (middle, high) if self.instructions() <= budget else (low, middle)
            scale(low)


def _irregularity(ends: tuple[list[int], list[int]]) -> tuple[int, int, int]:
    """How many passes at the start and at the end are of their own kinds, and the period of the others."""
    first, last = ends
    edge = min(len(first) // 3, 16)
    steady = first[edge : len(first) - edge]
    head = max((i + 1 for i in range(edge) if first[i] not in steady), default=0)
    tail = max((i for i in range(1, edge + 1) if last[-i] not in {*steady, *last[edge:-edge]}), default=0)
    period = next((p for p in range(1, len(steady) // 2 + 1) if steady[p:] == steady[:-p]), 1)
    return head, tail, period


def _slot_counts(loop: Loop) -> set[int]:
    counts = {divisor(node) or 1 for node in walk(loop.body) if isinstance(node, Assign)}
    refs = (ref for call in calls(loop.body) for ref in call.refs if isinstance(ref.slot, Variable))
    return {count for count in counts | {ref.buffer.slots for ref in refs} if count <= 16}
