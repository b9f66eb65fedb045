"""Cores that run the same instructions as an earlier one, on other data.

On chip, order and footprints follow from the instructions alone. So once a core has ended with nothing found, its
twins are spared the checks that go by those. Their values and their accesses to GM are checked as ever.
"""

from collections import Counter
from collections.abc import Callable
from functools import cache
from itertools import groupby

from .._isa.instr import Instr
from .._isa.memory import Run
from .._workload.protocol import Workload
from .values import Effects, Probe


def _firsts(workload: Workload) -> dict[int, int]:
    """For each core, the first that is like it."""
    facts = workload.facts
    if workload.cores == 1 or facts.steering or facts.spans_cores or facts.polls:
        return {}
    prints, seen = workload.fingerprints(), dict[object, int]()
    cores = groupby(sorted(prints), lambda unit: unit.core)
    return {core: seen.setdefault(tuple((unit.slot, prints[unit]) for unit in units), core) for core, units in cores}


class Twins:
    """`is_clean(core)` says that the core has ended, and that nothing has been found so far."""

    def __init__(self, workload: Workload, is_clean: Callable[[int], bool]) -> None:
        firsts = _firsts(workload)
        self.leaders = {core for core, alike in Counter(firsts.values()).items() if alike > 1}

        @cache
        def leader_of(core: int) -> int | None:
            first = firsts.get(core, core)
            # The footprint of an instruction with `as_run` is data.
            alike = first != core and not any(instr.as_run for instr in workload.instrs)
            return first if alike and is_clean(first) else None

        self.leader_of = leader_of  # settled when the core starts

    def spared(self, probe: Probe) -> Probe:
        def unless_twin(effects: Effects, instr: Instr, run: Run) -> Run:
            return probe(effects, instr, run) if self.leader_of(effects.unit.core) is None else run

        return unless_twin
