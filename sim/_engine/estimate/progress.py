"""A clock that needs no simulation: how far through its nominal work a unit is, from 0 to 1.

The busiest group ends at 1, and the others sooner in proportion.
"""

import numpy as np

from ..._program.machine import Unit
from ..streams import Streams
from .plan import Plan
from .script import Script, Stretch
from .work import FEATURES, PIPE_ORDER, Census, Floats


class Progress:
    def __init__(self, streams: Streams, census: Census, plan: Plan, scripts: dict[Unit, Script]) -> None:
        issue_cycles = max(streams.device.scalar.issue_cycles, 1)
        weights = np.array([1 if name in PIPE_ORDER else issue_cycles * (name == "issued") for name in FEATURES])
        of_instr = np.array([instr.hold_cycles + issue_cycles for instr in streams.instrs] + [0])
        self._items: dict[Unit, Floats] = {}
        self._spans: dict[Stretch, tuple[float, float]] = {}
        totals = census.ledger.features(census.counts.values()) @ weights
        whole = dict(zip(census.counts, totals.tolist(), strict=True))
        for group in plan.groups:
            end = max(whole[unit] for unit in group) / totals.max()
            for unit in group:
                script = scripts[unit]
                own, skips = of_instr[script.numbers], script.skips
                skipped = census.ledger.features(skip.count for skip in skips) @ weights
                simulated = np.cumsum(np.r_[0, own])
                scale = end / (simulated[-1] + skipped.sum() or 1)
                jumps = np.cumsum(np.bincount([skip.start for skip in skips], skipped, len(simulated)))
                self._items[unit] = (simulated[:-1] + own / 2 + jumps[:-1]) * scale
                # The work skipped before each stretch. Stretches are in the order in which they begin.
                sizes = dict(zip(skips, skipped.tolist(), strict=True))
                before = np.cumsum([0, *(sizes.get(stretch, 0) for stretch in script.stretches)])
                for number, stretch in enumerate(script.stretches):
                    start, stop = (
                        simulated[stretch.start] + before[number],
                        simulated[stretch.stop] + before[stretch.end],
                    )
                    self._spans[stretch] = float(start * scale), float(stop * scale)

    def of_items(self, unit: Unit) -> Floats:
        """Halfway through each item of the unit's script."""
        return self._items[unit]

    def span(self, stretch: Stretch) -> tuple[float, float]:
        return self._spans[stretch]
