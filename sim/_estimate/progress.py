"""A clock that needs no simulation: how far through the run's nominal work a unit is, from 0 to 1.

The units of a group go at the pace of its busiest one, and wait for other groups only at joins.
"""

import numpy as np

from .._isa.machine import Unit
from .._streams.workload import ProgramWorkload
from .joins import Join, waits_added
from .plan import Plan
from .script import Script, Stretch
from .work import FEATURES, PIPE_ORDER, Census, Floats


class Progress:
    def __init__(self, workload: ProgramWorkload, census: Census, plan: Plan, scripts: dict[Unit, Script]) -> None:
        issue_cycles = max(workload.device.scalar.issue_cycles, 1)
        weights = np.array([1 if name in PIPE_ORDER else issue_cycles * (name == "issued") for name in FEATURES])
        of_instr = np.array([instr.hold_cycles + issue_cycles for instr in workload.instrs] + [0])
        # For each unit, the cycles of each item and those skipped in each stretch.
        own, skipped = {}, {}
        for group in plan.groups:
            for unit in group:
                own[unit] = of_instr[scripts[unit].numbers]
                skipped[unit] = census.ledger.features(s.count * s.is_skip for s in scripts[unit].stretches) @ weights
            totals = {unit: own[unit].sum() + skipped[unit].sum() for unit in group}
            for unit, total in totals.items():
                pace = max(totals.values()) / (total or 1)
                own[unit], skipped[unit] = own[unit] * pace, skipped[unit] * pace

        def starts(unit: Unit) -> Floats:
            """When each item starts, and when the last one ends."""
            jumps = np.bincount([s.start for s in scripts[unit].stretches], skipped[unit], len(own[unit]) + 1)
            return np.cumsum(np.r_[0, own[unit]] + jumps)

        joins = {
            unit: [Join(script.items[place][0], 0, starts(unit)[place]) for place in script.joins]
            for unit, script in scripts.items()
        }
        for unit, added in waits_added(joins, plan.groups, workload.cores).at_joins.items():
            own[unit][scripts[unit].joins] += np.diff(np.r_[0, added])
        end = max(starts(unit)[-1] for unit in scripts)
        self._items: dict[Unit, Floats] = {unit: (starts(unit)[:-1] + own[unit] / 2) / end for unit in scripts}
        self._spans: dict[Stretch, tuple[float, float]] = {}
        for unit, script in scripts.items():
            simulated, before = (np.cumsum(np.r_[0, cycles[unit]]) / end for cycles in (own, skipped))
            for number, s in enumerate(script.stretches):
                self._spans[s] = float(simulated[s.start] + before[number]), float(simulated[s.stop] + before[s.end])

    def of_items(self, unit: Unit) -> Floats:
        """Halfway through each item of the unit's script."""
        return self._items[unit]

    def span(self, stretch: Stretch) -> tuple[float, float]:
        return self._spans[stretch]
