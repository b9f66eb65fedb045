"""Decides which loops are shortened, and how far."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from .._diagnostics import Location
from .._isa.flags import CHIP_SCOPES, Flag, Scope
from .._isa.instr import Instr
from .._isa.machine import Side, Unit
from .._program.nodes import Assign, Branch, Loop, Statement, Variable, calls, walk
from .._streams.codegen import can_break, gm_ref
from .._streams.workload import ProgramWorkload
from .rule import Lone, Rule
from .skim import Unsafe
from .slices import divisor
from .work import PIPE_ORDER, TRANSFER_COST, Census

# A pass of this many instructions is long beside the time that pipelines take to fill.
_LONG_PASS = 1500
_WARM_UP_INSTRUCTIONS = 400
_MOST_WARM_UP_PASSES = 6
_SETTLING_CYCLES, _MOST_SETTLING = 8000, 24  # HBM's latency follows a change in its load only slowly
_PROBED_PASSES = 96  # at each end of a loop
_MANY_ENTRIES = 12
_ALIKE = 0.15  # a last pass this close to the mean in size can stand for the others

Group = tuple[Unit, ...]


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
        self._census, self._device = census, workload.device
        looped = (call for body in workload.bodies.values() for loop in _children(body) for call in calls(loop.body))
        self._reach = max((_reach(call.args.get("flag")) for call in looped), default=0)
        every = (call for body in workload.bodies.values() for call in calls(body))
        self._has_joins = any(_reach(call.args.get("flag")) > self._reach for call in every)
        groups: dict[object, list[Unit]] = {}
        for unit in workload.units:
            groups.setdefault((unit, unit.core, None)[self._reach], []).append(unit)
        self.groups: list[Group] = [tuple(units) for units in groups.values()]
        self._own: dict[Loop, int] = {}  # instructions in all of a loop's passes, but for its inner loops'
        self._own_cost: dict[Loop, int] = {}
        for run in census.ledger.runs:
            transfers = sum(gm_ref(call) is not None for call in run.calls)
            self._own[run.loop] = self._own.get(run.loop, 0) + len(run.calls) * census.sum(run)
            cost = (len(run.calls) + TRANSFER_COST * transfers) * census.sum(run)
            self._own_cost[run.loop] = self._own_cost.get(run.loop, 0) + cost
        self._depths: dict[Loop, int] = {}
        self._budget = budget
        self._possible = [self._rule(loops) for loops in self._matched()]
        self._possible += [replace(self._rule(loops), lone=end) for end in Lone for loops in self._lone(end)]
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
        over_budget = self.cost() > self._budget
        for rule in self._possible:
            entries = min(self._census.sum(("entries", loop)) for loop in rule.loops.values()) / len(self.groups)
            rule.rarely_first = over_budget and not rule.long_passes and entries >= _MANY_ENTRIES
        self.rules = {loop: rule for loop, rule in self.rules.items() if rule.simulated_share < 1}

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

    def cost(self) -> float:
        """About that of the shortened run, as `Census.cost` counts it."""
        return sum(self._cost(outline.top) for outline in self._census.outlines.values())

    def _cost(self, loop: Loop) -> float:
        total = self._own_cost.get(loop, 0) + sum(map(self._cost, _children(loop.body)))
        return total * self.rules[loop].simulated_share if loop in self.rules else total

    def _candidates(self, block: list[Statement], depth: int) -> Iterator[Loop]:
        for loop in _children(block):
            self._depths[loop] = depth
            # Shortening a loop of one side alone would change which side the other waits for.
            if self._ties(loop) and self._may_shorten(loop):
                yield loop
            yield from self._candidates(loop.body, depth + 1)

    def _ties(self, loop: Loop) -> bool:
        return max((_reach(call.args.get("flag")) for call in calls(loop.body)), default=-1) == self._reach

    def _may_shorten(self, loop: Loop) -> bool:
        return not can_break(loop) and self._census.sum(("passes", loop)) > 0

    def _lone(self, end: Lone) -> list[dict[Side, Loop]]:
        """The loops that one side runs before all hand-offs, or after them, while the other has little to do."""
        tops = {side: list(_children(o.top.body))[:: end.value] for side, o in self._census.outlines.items()}
        outer = {side: list(takewhile(lambda loop: not self._ties(loop), loops)) for side, loops in tops.items()}
        if self._reach != 1 or any(outer[side] == tops[side] for side in tops):
            return []
        *idle, busy = sorted(tops, key=lambda side: sum(map(self._issued, outer[side])))
        if not idle or sum(map(self._issued, outer[idle[0]])) > _LONG_PASS * len(self.groups):
            return []
        return [{busy: loop} for loop in outer[busy] if self._may_shorten(loop)]

    def _issued(self, loop: Loop) -> int:
        return sum(self._own.get(node, 0) for node in walk([loop]) if isinstance(node, Loop))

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
        alike = even = True
        pattern, instructions, slots = 1, 0.0, set()
        for side, loop in loops.items():
            instructions += self._issued(loop) / census.sum(("passes", loop)) * per_core[side]
            kinds, sizes = self._probe(side, loop)
            odd_head, odd_tail, repeats = _irregularity(kinds)
            alike &= abs(sizes[-1] * len(sizes) - sum(sizes)) <= _ALIKE * sum(sizes)
            even &= 2 * sizes.count(sizes[len(sizes) // 2]) > len(sizes)
            head, tail, pattern = max(head, odd_head), max(tail, odd_tail), math.lcm(pattern, repeats)
            slots |= _slot_counts(loop)
        side, first = next(iter(loops.items()))
        shape = loops, self._depths[first], self._trips(first), len(census.skims[side].longest[first][0])
        tail = max(tail, pattern)
        once = census.sum(("entries", first)) <= sum(unit.side is side for unit in census.counts)
        if instructions * pattern >= _LONG_PASS:
            unsettled = pattern * self._has_joins  # the first pass after a join also holds the wait for it
            return Rule(*shape, True, max(head, pattern), unsettled, tail, pattern, pattern, once and not alike)
        period = pattern
        for count in sorted(slots):
            # A slot may move on only once in each round of the pattern.
            longer = (math.lcm(period, steps) for steps in (count * pattern, count))
            period = next((passes for passes in longer if passes * instructions <= _LONG_PASS), period)
        warm_up = min(math.ceil(_WARM_UP_INSTRUCTIONS / (instructions * pattern)), _MOST_WARM_UP_PASSES) * pattern
        # A loop that looks ahead takes as long again to settle, and its pace swings over that distance.
        window = math.ceil(max(warm_up, 2 * head) / period) * period
        warm_up = max(warm_up, head)
        # A skip that leaves some slots out of turn stalls the sample after it. Uneven passes have no turn to keep.
        if even and 2 * (every := math.lcm(period, *slots)) <= min(self._trips(first), 4 * _LONG_PASS / instructions):
            period = every
        settle = self._settling_passes(side, first) // window * window if once else 0
        # A loop that is entered once must show both its cold start and what follows.
        return Rule(*shape, False, head + warm_up, 0, tail, period, window, 1 + once, settle=settle)

    def _settling_passes(self, side: Side, loop: Loop) -> int:
        """None unless the side would keep HBM busy if all that it moves missed."""
        census, device = self._census, self._device
        indices, scalars = census.skims[side].longest[loop]
        count = census.skims[side].run(loop, indices, scalars)[0]
        held_cycles = sum(census.ledger.field(count, name) for name in (*PIPE_ORDER, "issued"))
        size_bytes = sum(census.ledger.moved_bytes(count, writes) for writes in (False, True))
        units = sum(unit.side is side for unit in census.counts)
        hbm_cycles = units * size_bytes / device.gm.hbm_read_tbps * device.clock_mhz / 1e6
        if 2 * hbm_cycles <= held_cycles:
            return 0
        return min(int(_SETTLING_CYCLES * len(indices) / hbm_cycles), _MOST_SETTLING)

    def _probe(self, side: Side, loop: Loop) -> tuple[tuple[list[int], list[int]], list[int]]:
        """Which of its own calls the first and the last passes make where the loop was longest, and their sizes."""
        skim = self._census.skims[side]
        indices, scalars = skim.longest[loop]
        mask = self._census.ledger.mask(run for run in self._census.ledger.runs if run.loop is loop)
        kinds, sizes, position = [], [], 0
        while position < len(indices):
            inside = _PROBED_PASSES <= position < len(indices) - _PROBED_PASSES
            stop = len(indices) - _PROBED_PASSES if inside else position + 1
            count, changed = skim.run(loop, indices[position:stop], scalars)
            scalars, position = {**scalars, **changed}, stop
            if not inside:
                kinds.append(count & mask)
                sizes.append(self._census.ledger.field(count, "issued"))
        return (kinds[:_PROBED_PASSES], kinds[-_PROBED_PASSES:]), sizes

    def _fit(self, most: int) -> None:
        """Shortens outer loops to an ample sample, then inner ones, and then all as far as they go."""
        rules = list(dict.fromkeys(self.rules.values()))
        depths = sorted({rule.depth for rule in rules})
        steps = [(depth, "ample", most / 2) for depth in depths] + [(depth, "least", most) for depth in depths[::-1]]
        for depth, floor, budget in steps:
            if self.cost() <= budget:
                continue
            level = {rule: min(rule.keep, rule.trips) for rule in rules if rule.depth == depth}

            def scale(share: float, level: dict[Rule, float] = level, floor: str = floor) -> None:
                for rule, before in level.items():
                    rule.keep = max(before * share, getattr(rule, floor) * rule.trips / rule.most_trips)

            low, high = 1 / max(level.values()), 1.0
            while high > 1.02 * low:
                scale(middle := math.sqrt(low * high))
                low, high = (middle, high) if self.cost() <= budget else (low, middle)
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
