"""A clock that needs no simulation: how far through the run's nominal work a unit is, from 0 to 1.

From one edge of a stretch to the next, the units of a group go at the pace of its busiest one. They wait for other
groups only at joins.
"""

import numpy as np
from numpy.typing import NDArray

from .._isa.machine import Unit
from .._streams.workload import ProgramWorkload
from .joins import Join, waits_added
from .plan import Group, Plan
from .script import Script, Stretch
from .work import FEATURES, PIPE_ORDER, Census, Floats


def _edges(script: Script) -> NDArray[np.int64]:
    """For each stretch, the numbers of its start and its stop among all edges. The script's own start is edge 0."""
    keys = [key for n, stretch in enumerate(script.stretches) for key in ((n, 1), (stretch.end, -n))]
    order = sorted(range(len(keys)), key=keys.__getitem__)
    return np.argsort(order).astype(np.int64).reshape(-1, 2) + 1


class Progress:
    """`times` has each group's edges, and `l2_cycles` what it asks of L2's reads and writes from each to the next."""

    def __init__(self, workload: ProgramWorkload, census: Census, plan: Plan, scripts: dict[Unit, Script]) -> None:
        device, ledger = workload.device, census.ledger
        issue_cycles = max(device.scalar.issue_cycles, 1)
        weights = np.array([1 if name in PIPE_ORDER else issue_cycles * (name == "issued") for name in FEATURES])
        # Rows of nominal cycles, bytes read and bytes written. The last is for the items that only pace S.
        of_instr = np.zeros((len(workload.instrs) + 1, 3))
        for row, instr in zip(of_instr, workload.instrs, strict=False):
            row[0] = instr.hold_cycles + issue_cycles
            if instr.gm:
                row[1 + instr.gm.writes] = instr.gm.rows * instr.gm.row_bytes
        self._items: dict[Unit, Floats] = {}
        edges = {group: _edges(scripts[group[0]]) for group in plan.groups}
        times: dict[Group, Floats] = {}  # of the edges
        moved: list[Floats] = []  # by a group, from each edge to the next
        for group, numbers in edges.items():
            steps, within = [], []
            for script in map(scripts.__getitem__, group):
                places = np.full(numbers.size + 2, len(script.numbers))
                places[0], places[numbers.ravel()] = 0, [p for s in script.stretches for p in (s.start, s.stop)]
                running = np.cumsum(np.r_[np.zeros((1, 3)), of_instr[script.numbers]], 0)
                step = np.diff(running[places], axis=0)
                segment = np.repeat(np.arange(len(step)), np.diff(places))
                halfway = (running[1:, 0] + running[:-1, 0]) / 2 - running[places[segment], 0]
                within.append((segment, halfway / np.maximum(step[segment, 0], 1)))
                counts = [skip.count for skip in script.skips]
                sizes = np.array([[ledger.moved_bytes(count, w) for w in (False, True)] for count in counts], float)
                skipped = numbers[[stretch.is_skip for stretch in script.stretches], 0]
                step[skipped] = np.c_[ledger.features(counts) @ weights, sizes.reshape(-1, 2)]
                steps.append(step)
            cycles = np.max(steps, 0)[:, 0]
            times[group] = np.cumsum(np.r_[0, cycles])
            moved.append(np.sum(steps, 0)[:, 1:])
            for unit, (segment, share) in zip(group, within, strict=True):
                self._items[unit] = times[group][segment] + share * cycles[segment]
        self._wait_at_joins(plan, scripts, times, workload.cores)
        end = max(own[-1] for own in times.values())
        self._items = {unit: own / end for unit, own in self._items.items()}
        self._spans: dict[Stretch, list[float]] = {
            stretch: span
            for group, numbers in edges.items()
            for unit in group
            for stretch, span in zip(scripts[unit].stretches, (times[group][numbers] / end).tolist(), strict=True)
        }
        self.edges, self.times = edges, {group: own / end for group, own in times.items()}
        rates = np.array([device.gm.l2_tbps, device.gm.l2_write_tbps]) * 1e6 / device.clock_mhz
        self.l2_cycles = np.concatenate(moved) / rates

    def _wait_at_joins(self, plan: Plan, scripts: dict[Unit, Script], times: dict[Group, Floats], cores: int) -> None:
        joins = {
            unit: [Join(script.items[place][0], 0, self._items[unit][place]) for place in script.joins]
            for unit, script in scripts.items()
        }
        added = waits_added(joins, plan.groups, cores).at_joins
        for group in plan.groups:
            first = max(group, key=lambda unit: len(joins[unit]))
            reached, waits = self._items[first][scripts[first].joins], np.r_[0, added[first]]
            for own in (times[group], *(self._items[unit] for unit in group)) if joins[first] else ():
                own += waits[np.searchsorted(reached, own)]

    def of_items(self, unit: Unit) -> Floats:
        """Halfway through each item of the unit's script."""
        return self._items[unit]

    def span(self, stretch: Stretch) -> list[float]:
        """Its start and its stop."""
        return self._spans[stretch]
