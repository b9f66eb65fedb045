"""An untimed pass that runs every instruction in an order that the flags allow.

Each unit runs in program order and stops at a wait until the signal has run, so a kernel with a race still
gets the values that its author meant. Only when that would stop everything does a unit go on past a wait
that blocks a single pipe, leaving that pipe's instructions in a backlog as the chip would.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any, Protocol

import numpy as np

from .._engine.wiring import UnitWiring, Wiring
from .._isa.flags import Scope
from .._isa.instr import GIVE_WAY, SCALARS, SIGNAL, WAIT, WORK, Instr
from .._isa.machine import Pipe, Unit
from .._workload.protocol import Stream, Workload
from .values import Effects, Probe, Storage

_STEPS_PER_REPORT = 4096


class Step:
    """One execution of an instruction, the `index`th of its unit. The observer sets `clock` and `shift`."""

    __slots__ = ("after", "clock", "done", "index", "instr", "payload", "shift")

    def __init__(self, instr: Instr, payload: Any, after: "tuple[Step, ...]", index: int, clock: int) -> None:
        self.instr = instr
        self.payload = payload
        self.after = after  # what `auto_sync` or the unit flag makes it wait for; for a wait, its signals
        self.index = index
        self.clock = clock
        self.shift = 0
        self.done = False


LONG_DONE = Step(Instr(Pipe.S), None, (), 0, 0)
LONG_DONE.done = True


class UnitObserver(Protocol):
    issue_clock: int  # what a step issued now starts with

    def executed(self, step: Step) -> None:
        """Called after the step's effect, and after everything that is ordered before it."""


class Replay:
    """`reads` collects what each unit's scalar reads returned, for the timed pass."""

    def __init__(
        self,
        workload: Workload,
        storage: Storage,
        probes: Sequence[Probe] = (),
        observe: Callable[[Unit], UnitObserver] | None = None,
        progress: Callable[[int], None] | None = None,
    ) -> None:
        self.workload = workload
        self.storage = storage
        self.probes = probes
        self.progress = progress
        self.wiring: Wiring[deque[Step]] = Wiring(workload.cores, lambda _: deque(), workload.left_out)
        self.reads: dict[Unit, list[Any]] = {unit: [] for unit in workload.units}
        self.steps = 0
        self.polling: set[_UnitReplay] = set()  # which sit out the rest of a round
        self.observe = observe  # called as a unit starts
        self._units = {unit: _UnitReplay(self, unit) for unit in workload.units}

    def has_ended(self, core: int) -> bool:
        return all(own.ended for unit, own in self._units.items() if unit.core == core)

    def run(self) -> bool:
        """Whether every unit reached its end. If not there is a deadlock, which the timed pass explains."""
        try:
            with np.errstate(all="ignore"):
                return self._schedule()
        finally:
            self.workload.resolver.end_pass()

    def _read(self, unit: Unit) -> Any:
        self.reads[unit].append(value := self._units[unit].value)
        return value

    def _schedule(self) -> bool:
        streams = self.workload.open(self._read)
        running = {own: own.run(streams[unit]) for unit, own in self._units.items()}
        while running:
            before = self.steps
            self.polling.clear()
            # A core at a time, so that its memories stay in the host's cache.
            for _, group in groupby(list(running), lambda unit: unit.unit.core):
                units, seen = list(group), -1
                while seen != self.steps:
                    seen = self.steps
                    for unit in units:
                        if unit in running and unit not in self.polling and not next(running[unit], False):
                            del running[unit]
            if running and self.steps == before and not self.polling:
                patient = next((unit for unit in running if unit.patient), None)
                if patient is None:
                    return False
                patient.patient = False
        return True


class _UnitReplay:
    def __init__(self, replay: Replay, unit: Unit) -> None:
        self.unit = unit
        self.patient = False  # stopped at a wait that it could go past
        self._replay = replay
        self._observer: UnitObserver | None = None
        self.ended = False
        self._effects = Effects(replay.storage, unit, replay.probes)
        self._counters = UnitWiring(replay.wiring, unit)
        self._backlog: dict[Pipe, deque[Step]] = {}
        self.value: Any = None  # that the last instruction returned

    def run(self, stream: Stream) -> Iterator[bool]:
        """Yields True whenever it is blocked."""
        replay, backlog = self._replay, self._backlog
        observer = self._observer = replay.observe(self.unit) if replay.observe else None
        latest = replay.workload.resolver.hazards[self.unit.side].new_table(LONG_DONE)
        for index, (instr, payload) in enumerate(stream, 1):
            if instr.kind >= SCALARS:
                if instr is GIVE_WAY:
                    replay.polling.add(self)
                    yield True
                continue
            after = instr.ordered_after(latest) if instr.ordered_after else ()
            step = Step(instr, payload, after, index, observer.issue_clock if observer else 0)
            for slot in instr.marks:
                latest[slot] = step
            if backlog or (instr.kind == WAIT and not all(self._counters[instr])):
                yield from self._when_ready(step)
            else:
                self._execute(step)
        while self._drain():
            yield True
        self.ended = True

    def _when_ready(self, step: Step) -> Iterator[bool]:
        instr, backlog = step.instr, self._backlog
        if instr.pipe in (Pipe.S, Pipe.ALL):
            while (self._drain() and instr.pipe is Pipe.ALL) or not self._is_ready(step):
                yield True
            self._execute(step)
            return
        while self._drain() and len(backlog.get(instr.pipe, ())) >= self._replay.workload.device.scalar.queue_depth:
            yield True
        backlog.setdefault(instr.pipe, deque()).append(step)
        self.patient = instr.kind == WAIT and instr.flag is not None and instr.flag.scope is not Scope.UNIT
        while self._drain() and self.patient and not step.done:
            yield True
        self.patient = False

    def _is_ready(self, step: Step) -> bool:
        if step.instr.kind == WAIT:
            return all(self._counters[step.instr])
        return all(other.done for other in step.after)

    def _drain(self) -> bool:
        """Runs what it can of the backlog, and says whether any is left."""
        moved = True
        while moved:
            moved = False
            for pipe, steps in list(self._backlog.items()):
                while steps and self._is_ready(steps[0]):
                    self._execute(steps.popleft())
                    moved = True
                if not steps:
                    del self._backlog[pipe]
        return bool(self._backlog)

    def _execute(self, step: Step) -> None:
        instr, replay = step.instr, self._replay
        if instr.kind == WORK:
            self.value = self._effects[instr](step.payload)
        elif instr.kind == SIGNAL:
            for counter in self._counters[instr]:
                counter.append(step)
        elif instr.kind == WAIT:
            step.after = tuple(counter.popleft() for counter in self._counters[instr])
        if self._observer is not None:
            self._observer.executed(step)
        step.done, step.after = True, ()
        replay.steps += 1
        if replay.progress is not None and not replay.steps % _STEPS_PER_REPORT:
            replay.progress(replay.steps)
