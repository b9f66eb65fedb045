"""One timed pass over a workload."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._isa.machine import Pipe, Space, Unit
from .._workload.protocol import Stream, Workload
from .deadlock import find_deadlock
from .gm import Traffic
from .pipes import Chip, ScalarPipe
from .trace import HANDOVER, ROW, TraceFilter

# Called now and then with the number of instructions simulated so far.
Progress = Callable[[int], None]
_EVENTS_PER_REPORT = 20_000


@dataclass
class Timing:
    """What the engine measured. Totals cover the whole run, whichever rows were kept."""

    cycles: int
    rows: NDArray[np.void]
    busy_cycles: dict[tuple[Unit, Pipe], int]
    shared_cycles: dict[tuple[Unit, Pipe], int]  # of the busy cycles, those lost to L2 and HBM contention
    unit_cycles: dict[Unit, int]  # when each unit's last work ends; only units that did some
    scalar_stalls: dict[tuple[Unit, int, int], int]  # (unit, cause, via) -> cycles that S was held up
    traffic: Traffic
    flops: int
    instructions: int
    handovers: NDArray[np.void]
    untraced_ends: dict[tuple[Unit, Pipe], int]  # when each pipe last worked before its first row; -1 if unknown
    simulated_fraction: float = 1.0


class TimedRun:
    """The chip and its units, ready to `run`."""

    def __init__(self, workload: Workload, keep: TraceFilter, warm_l2: bool) -> None:
        self.workload = workload
        self.chip = Chip(workload.device, workload.cores, keep, workload.left_out)
        self.units = {
            unit: ScalarPipe(self.chip, unit, workload.resolver.hazards[unit.side]) for unit in workload.units
        }
        if warm_l2:
            self.chip.memory.l2.warm([b for b in workload.buffers if b.space is Space.GM])

    def run(self, streams: Mapping[Unit, Stream], progress: Progress | None = None) -> Timing:
        for unit, stream in streams.items():
            self.units[unit].start(stream)
        try:
            self._advance(progress)
        finally:
            self.workload.resolver.end_pass()
        if deadlock := find_deadlock(self.workload, self.units):
            raise deadlock
        return self._totals()

    def _advance(self, progress: Progress | None) -> None:
        env = self.chip.env
        if progress is None:
            env.run()
            return
        events = 0
        while env.peek() != float("inf"):
            env.step()
            events += 1
            if not events % _EVENTS_PER_REPORT:
                progress(sum(pipe.count for unit in self.units.values() for pipe in unit.pipes.values()))

    def _totals(self) -> Timing:
        pipes = [pipe for unit in self.units.values() for pipe in (unit, *unit.pipes.values())]
        unit_cycles: dict[Unit, int] = {}
        for pipe in pipes:
            if pipe.count:
                unit_cycles[pipe.unit] = max(unit_cycles.get(pipe.unit, 0), pipe.end)
        cycles = max(unit_cycles.values(), default=0)
        codes = {pipe: code for code, pipe in enumerate(Pipe)}
        handovers = [
            (entry.end, giver, via, unit, code)
            for pipe, unit, code in ((pipe, pipe.unit.number, codes[pipe.pipe]) for pipe in pipes)
            for entry, giver, via in pipe.handovers
        ]
        return Timing(
            cycles=cycles,
            rows=np.frombuffer(self.chip.rows, ROW),
            # S may still be draining flags when the last work has ended.
            busy_cycles={(pipe.unit, pipe.pipe): min(pipe.busy_cycles, cycles) for pipe in pipes},
            shared_cycles={(pipe.unit, pipe.pipe): pipe.shared_cycles for pipe in pipes},
            unit_cycles=unit_cycles,
            scalar_stalls={
                (unit, cause, via): cycles
                for unit, scalar in self.units.items()
                for cause, held in scalar.stalls.items()
                for via, cycles in held.items()
            },
            traffic=self.chip.memory.traffic,
            flops=sum(pipe.flops for pipe in pipes),
            instructions=sum(pipe.count for pipe in pipes),
            handovers=np.array(handovers, HANDOVER),
            untraced_ends={(pipe.unit, pipe.pipe): pipe.untraced_end for pipe in pipes},
        )
