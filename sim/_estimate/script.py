"""The shortened program, written out for each unit before it is timed."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._engine.wiring import Wire, Wiring
from .._isa.instr import SIGNAL, Instr
from .._isa.machine import Side, Unit
from .._program.nodes import Loop
from .._streams.codegen import StreamEmitter
from .._streams.host import Host, IterationBudget
from .._streams.workload import ProgramWorkload
from .plan import Plan
from .rule import Lone, Role, Rule
from .skim import Scalars, Unsafe
from .work import Census


@dataclass(eq=False, slots=True)
class Stretch:
    """Consecutive passes of a shortened loop on one unit."""

    rule: Rule
    loop: Loop
    role: Role
    first_pass: int
    indices: range
    start: int  # its place among the script's items
    stop: int = 0
    end: int = 0  # the number of the first stretch that comes after it and those inside it
    count: int = 0  # its work, with that of the passes skipped inside it
    scalars: Scalars | None = None  # at its start, if it is skipped

    def runs_on(self, unit: Unit) -> bool:
        """False for one that only mirrors the other side's."""
        return unit.side in self.rule.loops

    @property
    def is_skip(self) -> bool:
        return self.role is Role.SKIP


class Script(Host):
    """One unit's instructions, and the stretches that were measured or left out."""

    def __init__(
        self, workload: ProgramWorkload, unit: Unit, budget: IterationBudget, census: Census, plan: Plan
    ) -> None:
        super().__init__(unit, workload.open_loops, budget, lambda _: 0, workload.warn)
        self.unit = unit
        self.items: list[tuple[Instr, Any]] = []
        self.stretches: list[Stretch] = []
        self._skim = census.skims[unit.side]
        self._plan = plan
        self._instrs = workload.instrs
        self._entries: Counter[Loop] = Counter()

    @property
    def skips(self) -> list[Stretch]:
        return [stretch for stretch in self.stretches if stretch.is_skip]

    @cached_property
    def numbers(self) -> NDArray[np.int64]:
        """Each item's place in `Workload.instrs`; -1 for those that only pace S."""
        return np.array([instr.number for instr, _ in self.items], np.int64)

    @cached_property
    def transfers(self) -> NDArray[np.int64]:
        """The places of those that reach GM."""
        return np.flatnonzero(np.array([instr.gm is not None for instr in self._instrs] + [False])[self.numbers])

    @cached_property
    def joins(self) -> list[int]:
        """The places of the signals and waits between groups."""
        numbers = [instr.number for instr in self._instrs if self._plan.is_join(instr)]
        return np.flatnonzero(np.isin(self.numbers, numbers)).tolist() if numbers else []

    def shortened(self, loop: Loop, start: int, stop: int, step: int) -> Iterator[tuple[int, int, Stretch | None]]:
        """The number and index of each simulated pass. The stream must `enter` a stretch that comes with one."""
        rule, indices = self._plan.rules[loop], range(start, stop, step)
        self._entries[loop] += 1
        for role, first, last in rule.stretches(len(indices), self._entries[loop]):
            stretch = None
            if role is not Role.RUN:
                stretch = Stretch(rule, loop, role, first, indices[first:last], len(self.items))
                self.stretches.append(stretch)
            yield first, indices[first], stretch
            if role is not Role.SKIP:
                for number in range(first + 1, last):
                    yield number, indices[number], None
            if stretch:
                stretch.stop, stretch.end = len(self.items), len(self.stretches)

    def enter(self, stretch: Stretch, scalars: Scalars) -> Scalars | None:
        """Counts a stretch's work. If it is skipped, returns the scalars as it would leave them."""
        stretch.count, changed = self._skim.run(stretch.loop, stretch.indices, scalars)
        if not stretch.is_skip:
            return None
        stretch.scalars = dict(scalars)
        return changed

    def mirror(self, other: "Script") -> None:
        """Adds an empty stretch for each that `other` has in a lone loop, so that their stretches pair up."""
        lone = [stretch for stretch in other.stretches if not stretch.runs_on(self.unit)]
        before = [stretch for stretch in lone if stretch.rule.lone is Lone.BEFORE]
        after = lone[len(before) :]
        for stretch in self.stretches:
            stretch.end += len(before)
        self.stretches[:0] = [replace(stretch, start=0, stop=0, count=0) for stretch in before]
        self.stretches += [replace(stretch, start=len(self.items), stop=len(self.items), count=0) for stretch in after]
        for number, stretch in enumerate(self.stretches):
            stretch.end = number + 1 if stretch.rule.lone else stretch.end

    def repeat(self, like: Instr, times: int, skip: Stretch) -> bool:
        """Puts a signal or wait before `skip`, if the script has one of that kind to copy."""
        item = next((item for item in self.items if (item[0].flag, item[0].kind) == (like.flag, like.kind)), None)
        if item is None:
            return False
        self.items[skip.start : skip.start] = [item] * times
        place = self.stretches.index(skip)
        for number, stretch in enumerate(self.stretches):
            stretch.start += times * (number >= place)
            stretch.stop += times * (stretch.end > place)
        return True


class _ShortEmitter(StreamEmitter):
    def __init__(self, workload: ProgramWorkload, side: Side, census: Census, plan: Plan) -> None:
        super().__init__(workload.bodies[side], workload.templates)
        self._outline = census.outlines[side]
        self._rules = plan.rules

    def loop(self, node: Loop) -> None:
        if node not in self._rules:
            super().loop(node)
            return
        bounds = self.names(node, node.start, node.stop, node.step)
        with self.under(f"for {node.index}_pass, {node.index}, stretch in host.shortened({bounds})"):
            with self.under("if stretch and (changed := host.enter(stretch, locals())) is not None"):
                # Slots carry on in turn where they can. One that is taken twice running would stall the next sample.
                state, left_alone = self._outline.states[node], self._outline.slot_pickers(node)
                for variable in (*state.counters, *state.others):
                    if variable not in left_alone:
                        self.line(f"{variable} = changed['{variable}']")
                self.line("continue")
            self.one_pass(node, "1")


def write_scripts(workload: ProgramWorkload, census: Census, plan: Plan, max_passes: int) -> dict[Unit, Script]:
    functions = {side: _ShortEmitter(workload, side, census, plan).compile() for side in census.outlines}
    budget = IterationBudget(max_passes)
    scripts = {unit: Script(workload, unit, budget, census, plan) for unit in workload.units}
    for unit, script in scripts.items():
        append = script.items.append  # one by one, since the script notes its length as it goes
        for item in functions[unit.side](unit, script):
            append(item)
    for cube, vec, *others in plan.groups if any(rule.lone for rule in plan.rules.values()) else ():
        for unit, other in ((cube, vec), *((lane, cube) for lane in (vec, *others))):
            scripts[unit].mirror(scripts[other])
    return scripts


def balance(scripts: dict[Unit, Script], census: Census, plan: Plan, cores: int) -> None:
    """Units that work together must skip the same passes, and leave their flags as those passes would.

    A look-ahead that runs on into the next pass may hold more of a mutex's slots after a skip than before it, or
    fewer. The signals and waits that make up the difference are put in the skip's place.
    """
    ledger, wiring = census.ledger, Wiring(cores, lambda wire: wire)
    mask = ledger.mask(ledger.flags)
    for group in plan.groups:
        shapes = [[(s.rule, s.role, s.first_pass, len(s.indices)) for s in scripts[u].stretches] for u in group]
        for same in zip_longest(*shapes):
            if len(set(same)) > 1:
                rule = next(shape[0] for shape in same if shape)
                raise Unbalanced(rule, "units that wait for each other go through this loop in different ways")
        balanced = set()
        for skips in zip(*(scripts[unit].skips for unit in group), strict=True):
            if (counts := tuple(skip.count & mask for skip in skips)) in balanced:
                continue
            uses = [
                _Use(unit, skip, instr, times, wiring.of(unit, instr))
                for unit, skip, count in zip(group, skips, counts, strict=True)
                for name, instr in ledger.flags.items()
                if (times := ledger.field(count, name))
            ]
            tokens: Counter[Wire] = Counter()
            for use in uses:
                tokens.update(dict.fromkeys(use.wires, use.sign * use.times))
            if not any(tokens.values()):
                balanced.add(counts)
            for use in sorted(uses, key=lambda use: use.sign):  # waits first, so that no counter overflows
                owed, mutex = min(use.sign * tokens[wire] for wire in use.wires), use.wires[0].flag.mutex
                if mutex and 0 < owed <= mutex.depth and scripts[use.unit].repeat(use.instr, owed, use.skip):
                    tokens.subtract(dict.fromkeys(use.wires, use.sign * owed))
            if wire := next((wire for wire, left in tokens.items() if left), None):
                reason = f"this loop's passes do not wait for {wire.flag.label} as often as they signal it"
                raise Unbalanced(skips[0].rule, reason)


class _Use(NamedTuple):
    """A unit's signals of one flag in a skip, or its waits."""

    unit: Unit
    skip: Stretch
    instr: Instr
    times: int
    wires: tuple[Wire, ...]

    @property
    def sign(self) -> int:
        return 1 if self.instr.kind == SIGNAL else -1


class Unbalanced(Unsafe):
    def __init__(self, rule: Rule, reason: str) -> None:
        super().__init__(reason, *(loop.location for loop in rule.loops.values()))
        self.rule = rule
