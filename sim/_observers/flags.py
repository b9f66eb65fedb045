"""Checks on the flags themselves, and the history of each mutex that a race's mend is worked out from."""

from array import array
from bisect import bisect
from collections import deque
from typing import NamedTuple

from .._diagnostics import Diagnostic, Findings
from .._engine.wiring import Wire, Wiring
from .._isa.advice import Advice
from .._isa.flags import Mutex, Role, Scope
from .._isa.instr import SIGNAL, WAIT, Instr
from .._isa.machine import Pipe, Unit
from .._workload.protocol import Workload
from .clocks import FIELD
from .replay import Step


class Turn(NamedTuple):
    """Where an instruction stands in a mutex: in or after its unit's `number`th turn."""

    mutex: Mutex
    number: int
    inside: bool
    start_pipe: Pipe
    end_pipe: Pipe


class _Calls:
    """The waits, or the signals, of one unit on one mutex."""

    def __init__(self) -> None:
        self.indices = array("I")
        self.pipe = Pipe.S


class _Counter:
    """A cross-core counter at its fullest: every signal has fired, and only the waits ordered before it."""

    def __init__(self, wire: Wire) -> None:
        self.wire = wire
        self.tokens = 0
        self.waits: deque[tuple[int, int]] = deque()  # (shift, index) of those not yet ordered before a signal
        self.wait: Instr | None = None
        self.worst: tuple[int, Instr] | None = None


class Handoffs:
    """Follows the signals and waits between units."""

    def __init__(self, workload: Workload) -> None:
        self._findings = workload.findings
        self._limit = workload.device.sync.counter_limit
        self._wiring = Wiring(workload.cores, _Counter, workload.left_out)
        self._known: dict[tuple[Unit, Instr], tuple[tuple[_Counter, ...], _Calls | None]] = {}
        self._calls: dict[tuple[Mutex, Unit, int], _Calls] = {}
        self._producers: dict[tuple[Mutex, Unit], None] = {}

    def add(self, unit: Unit, step: Step) -> None:
        instr = step.instr
        counters, history = self._known.get((unit, instr)) or self._first_use(unit, instr)
        if history is not None:
            history.indices.append(step.index)
        for counter in counters:
            waits = counter.waits
            if instr.kind == WAIT:
                waits.append((step.shift, step.index))
                counter.wait = instr
                continue
            counter.tokens += 1
            while waits and waits[0][1] <= step.clock >> waits[0][0] & FIELD:
                waits.popleft()
                counter.tokens -= 1
            if counter.tokens > (counter.worst[0] if counter.worst else self._limit):
                counter.worst = counter.tokens, instr

    def _first_use(self, unit: Unit, instr: Instr) -> tuple[tuple[_Counter, ...], _Calls | None]:
        assert instr.flag is not None
        history = None
        if mutex := instr.flag.mutex:
            history = self._calls.setdefault((mutex, unit, instr.kind), _Calls())
            history.pipe = instr.pipe
            if (instr.flag.role is Role.FILLED) == (instr.kind == SIGNAL):
                self._producers[mutex, unit] = None
        found = self._known[unit, instr] = self._wiring.of(unit, instr), history
        return found

    def mutexes(self, producer: Unit) -> list[Mutex]:
        return [mutex for mutex, unit in self._producers if unit == producer]

    def turn(self, mutex: Mutex, unit: Unit, index: int) -> Turn:
        starts, ends = (self._calls.get((mutex, unit, kind), _Calls()) for kind in (WAIT, SIGNAL))
        started, ended = bisect(starts.indices, index), bisect(ends.indices, index)
        if (mutex, unit) not in self._producers:
            ended -= mutex.depth  # the consumer begins by freeing every slot
        return Turn(mutex, started, started > ended, starts.pipe, ends.pipe)

    def report_overflows(self) -> None:
        overflows = [(*counter.worst, counter) for counter in self._wiring.counters.values() if counter.worst]
        for tokens, signal, counter in sorted(overflows, key=lambda overflow: -overflow[0]):
            self._findings.report(
                "counter-overflow",
                "warning",
                f"{counter.wire.flag.label} can reach {tokens} unconsumed signals if {counter.wire.signaller} runs "
                f"ahead, but the counter holds {self._limit}. {Advice.RUNS_AHEAD()}",
                *(instr.location for instr in (signal, counter.wait) if instr),
            )


def report_raised_flags(findings: Findings, wiring: Wiring[deque[Step]]) -> None:
    """After a complete replay. An event may end as it started."""
    for wire, tokens in wiring.counters.items():
        if len(tokens) in (0, wire.flag.preset) or wire.flag.scope is Scope.ANY:
            continue
        mend = "Pair each wait() with a set()" if wire.flag.preset else Advice.LEFT_RAISED()
        if wire.flag.mutex:
            mend = "Match each lock() with a ready(), and each of those with a wait() and a free() on every consumer"
        where = wire.waiter if wire.flag.scope is Scope.UNIT else f"{wire.waiter}, from {wire.signaller},"
        message = (
            f"{wire.flag.label} still holds {len(tokens)} signal{'s' * (len(tokens) > 1)} on {where} when the "
            f"kernel ends, so a wait in the next launch would pass too early. {mend}"
        )
        findings.add(Diagnostic("flag-left-raised", "warning", message, (tokens[-1].instr.location,)))
