"""The SimPy processes of a unit: S issues into bounded queues, and each other pipe drains its own.

Times inside a unit follow from maxima and sums alone, so a process works ahead of the simulation clock
for as long as what it depends on is known. It yields only to wait for an unknown time, or to bring the
clock up to a GM transfer, because those compete with other cores. A run of back-to-back instructions
therefore costs no event at all.
"""

from collections import defaultdict, deque
from collections.abc import Collection, Generator, Sequence
from typing import Any

import simpy

from .._device import Device
from .._diagnostics import kernel_error
from .._isa.advice import Advice
from .._isa.flags import Scope
from .._isa.instr import BARRIER, ITERATION, SCALARS, SIGNAL, WAIT, WORK, Instr
from .._isa.machine import PIPES, Pipe, Unit
from .._workload.hazards import Hazards
from .._workload.protocol import Stream
from . import trace
from .gm import SharedMemory, Window
from .scalar_cache import ScalarCache
from .trace import (
    BUFFER,
    FLAG,
    ISSUE,
    MUTEX,
    PIPE,
    QUEUE,
    ROW,
    UNIT_FLAG,
    TraceFilter,
    pack_row,
)
from .wiring import UnitWiring, Wire, Wiring

UNKNOWN = 1 << 62
Process = Generator[simpy.Event, Any, None]

# Until which cycle something was held up, and the trace's cause, pred and via for that.
Delay = tuple[int, int, int, int]
NO_DELAY: Delay = 0, ISSUE, -1, -1


class Entry:
    """One execution of an instruction. S fills in the first three, since a constructor would cost as much again."""

    __slots__ = ("end", "instr", "known", "launch", "row")
    instr: Instr
    end: int  # UNKNOWN until its pipe has reached it
    known: simpy.Event | None
    launch: int
    row: int


# In a queue: the entry, its payload, when it was issued, what last held S up, the iteration, and whom it waits for.
Issued = tuple[Entry, Any, int, Delay, int, Sequence[Entry]]

LONG_DONE = Entry()
LONG_DONE.instr, LONG_DONE.end = Instr(Pipe.S), -(10**9)


class Counter:
    """The tokens on one wire, each as (arrival time, row that it follows)."""

    __slots__ = ("arrival", "cause", "givers", "last_signal", "latency_cycles", "pending", "tokens", "wire")

    def __init__(self, wire: Wire, device: Device) -> None:
        local = wire.flag.scope is Scope.UNIT
        self.wire = wire
        self.tokens: deque[tuple[int, int]] = deque()
        self.arrival: simpy.Event | None = None
        self.cause = FLAG if local else MUTEX
        self.latency_cycles = round(device.sync.flag_cycles if local else device.sync.cross_core_cycles)
        self.pending = 0  # signals issued less waits issued
        self.last_signal: Instr | None = None
        # Between cube and vec, the work that each token hands over.
        self.givers: deque[int] | None = deque() if wire.flag.scope in (Scope.CUBE_TO_VEC, Scope.VEC_TO_CUBE) else None


class Chip:
    """What the units of one run share."""

    def __init__(self, device: Device, cores: int, keep: TraceFilter, left_out: Collection[Unit]) -> None:
        self.device = device
        self.env = simpy.Environment()
        self.memory = SharedMemory(device)
        self.wiring = Wiring(cores, lambda wire: Counter(wire, device), left_out)
        self.keep = keep
        self.rows = bytearray()
        self.counter_limit = device.sync.counter_limit

    def until_known(self, entry: Entry) -> simpy.Event:
        if entry.known is None:
            entry.known = simpy.Event(self.env)
        return entry.known

    def until_token(self, counter: Counter) -> simpy.Event:
        if counter.arrival is None:
            counter.arrival = simpy.Event(self.env)
        return counter.arrival


class PipeModel:
    """What S and the other pipes have in common: totals, the trace, and both ends of a flag."""

    def __init__(self, chip: Chip, unit: Unit, pipe: Pipe, counters: UnitWiring[Counter]) -> None:
        self.chip = chip
        self.unit = unit
        self.pipe = pipe
        self.counters = counters
        self.busy_cycles = 0
        self.shared_cycles = 0
        self.flops = 0
        self.count = 0
        self.end = 0  # of its last work
        self.untraced_end = -1  # of the work before its first traced row, if known
        self.blocked: tuple[Instr, Counter | Entry] | None = None
        # For each wait that holds it: its last entry that does not follow the wait, the giver's row, and the wait.
        self.handovers: list[tuple[Entry, int, int]] = []
        self.traced = chip.keep.cores is None or unit.core in chip.keep.cores

    def signal(self, instr: Instr, time: int, row: int, giver: int) -> None:
        for counter in self.counters[instr]:
            counter.tokens.append((time + counter.latency_cycles, row))
            if counter.givers is not None:
                counter.givers.append(giver)
            if counter.arrival is not None:
                counter.arrival.succeed()
                counter.arrival = None

    def take(self, instr: Instr, counter: Counter, reached: int) -> Delay:
        """The next token, for a wait that its pipe reached at `reached`."""
        tokens, limit = counter.tokens, self.chip.counter_limit
        if len(tokens) > limit and counter.cause == MUTEX and tokens[limit][0] < reached:
            assert counter.last_signal is not None
            unconsumed = sum(time < reached for time, _ in tokens)
            raise kernel_error(
                "limit",
                f"{counter.wire.flag.label} has {unconsumed} unconsumed signals from {counter.wire.signaller}, but "
                f"the counter holds {limit}. {Advice.RUNS_AHEAD()}",
                counter.last_signal.location,
                instr.location,
            )
        time, row = tokens.popleft()
        return time, counter.cause, row, instr.number


class QueuedPipe(PipeModel):
    """MTE2, MTE1, M, FIX, V or MTE3."""

    def __init__(self, chip: Chip, unit: Unit, pipe: Pipe, counters: UnitWiring[Counter]) -> None:
        super().__init__(chip, unit, pipe, counters)
        depth = chip.device.scalar.queue_depth
        self.queue: deque[Issued] = deque()
        self.recent: deque[Entry] = deque([LONG_DONE] * depth, depth)  # the oldest frees the next queue slot
        self.wake: simpy.Event | None = None

    def run(self) -> Process:
        chip, queue, pipe, unit_number = self.chip, self.queue, self.pipe, self.unit.number
        env, timeout, rows, transfer = chip.env, chip.env.timeout, chip.rows, chip.memory.transfer
        traced, keep_from, keep_to = self.traced, int(chip.keep.start_cycle), int(min(chip.keep.end_cycle, UNKNOWN))
        flag_cycles = round(chip.device.sync.flag_cycles)
        step_cycles = round(chip.device.cube.unit_flag_cycles)
        row_bytes, window = ROW.itemsize, Window()
        free = 0  # when the next instruction may launch
        last_end, last_row = 0, -1
        gate, opens = NO_DELAY, 0  # the latest wait or barrier on this pipe, and when it ends
        # One long loop on local variables: a call or an attribute here costs every instruction of every run.
        while True:
            if not queue:
                self.wake = simpy.Event(env)
                yield self.wake
            entry, payload, launch, delay, iteration, after = queue.popleft()
            instr = entry.instr
            if not instr.is_work:
                if instr.kind == WAIT:
                    gate = yield from self._wait(entry, max(launch, free), gate)
                gate = self._keep_place(entry, launch, delay, gate, last_row)
                opens = gate[0]
                continue
            why = None
            if free > launch:
                launch = free
            if opens > launch:
                launch, why = opens, gate
            floor = 0  # under the unit flag it cannot end before the one it follows
            settled = launch - flag_cycles
            for other in after:
                if other.end > settled:
                    earlier = other.instr
                    if earlier.pipe is pipe:  # so the trace gives the pipe as the cause
                        if other.end > launch:
                            launch = other.end
                        continue
                    if other.end is UNKNOWN:
                        self.blocked = instr, other
                        yield chip.until_known(other)
                        self.blocked = None
                    if instr.streams and earlier.streams:
                        ready, cause = other.launch + step_cycles, UNIT_FLAG
                        floor = max(floor, other.end + step_cycles)
                    else:
                        ready, cause = other.end + flag_cycles, BUFFER
                    if ready > launch:
                        launch, why = ready, (ready, cause, other.row, earlier.number)
            hold_cycles: Any = instr.hold_cycles  # whole numbers, once resolved
            latency_cycles: Any = instr.latency_cycles
            if instr.gm is None:
                free = launch + hold_cycles
                end, shared = free + latency_cycles, 0
            else:
                if (ahead := launch - env.now) > 0:
                    yield timeout(ahead)
                free, miss_cycles = transfer(launch, instr.gm, payload, hold_cycles, window)
                end, shared = free + latency_cycles + miss_cycles, free - launch - hold_cycles
            if floor > end:
                free, end = free + floor - end, floor
            start = launch if launch > last_end else last_end
            if end <= start:
                end = start + 1
            if shared:
                shared = min(shared, end - start)
                self.shared_cycles += shared
            if traced and end > keep_from and start < keep_to:
                if launch <= last_end and last_end:
                    cause, pred, via = PIPE, last_row, -1
                elif why is not None:
                    _, cause, pred, via = why
                elif delay[0] > last_end:
                    _, cause, pred, via = delay
                else:
                    cause, pred, via = ISSUE, delay[2], -1
                if last_row < 0:
                    self.untraced_end = last_end
                last_row = len(rows) // row_bytes
                rows += pack_row(start, end, instr.number, pred, via, iteration, shared, unit_number, cause)
            else:
                last_row = -1
            self.busy_cycles += end - start
            if instr.flops:
                self.flops += instr.flops
            self.count += 1
            entry.end = self.end = last_end = end
            entry.row = last_row
            entry.launch = launch
            if entry.known is not None:
                entry.known.succeed()

    def _wait(self, entry: Entry, reached: int, gate: Delay) -> Generator[simpy.Event, Any, Delay]:
        """Takes the tokens of a wait, and returns the gate after it."""
        instr = entry.instr
        for counter in self.counters[instr]:
            while not counter.tokens:
                self.blocked = instr, counter
                yield self.chip.until_token(counter)
                self.blocked = None
            token = self.take(instr, counter, max(reached, gate[0]))
            if token[0] > gate[0]:
                gate = token
            if counter.givers and (giver := counter.givers.popleft()) >= 0:
                self.handovers.append((entry, giver, instr.number))
        return gate

    def _keep_place(self, entry: Entry, issued: int, delay: Delay, gate: Delay, last_row: int) -> Delay:
        """A flag or a barrier takes no time, but keeps its place in the queue. Returns the gate after it."""
        instr, (opens, _, opener, _) = entry.instr, gate
        end, row = (opens, opener) if opens > self.end else (self.end, last_row)
        if issued > end:
            end, row = issued, delay[2]
        if instr.kind == SIGNAL:
            self.signal(instr, end, row, last_row)
        elif instr.kind == BARRIER and self.end > opens:
            gate = self.end, trace.BARRIER, last_row, instr.number
        entry.end, entry.row = end, row
        if entry.known is not None:
            entry.known.succeed()
        return gate


class ScalarPipe(PipeModel):
    """S: runs the unit's stream and feeds the other pipes."""

    def __init__(self, chip: Chip, unit: Unit, hazards: Hazards) -> None:
        super().__init__(chip, unit, Pipe.S, UnitWiring(chip.wiring, unit))
        self.pipes = {pipe: QueuedPipe(chip, unit, pipe, self.counters) for pipe in PIPES[unit.side][1:]}
        self.stalls: defaultdict[int, dict[int, int]] = defaultdict(lambda: defaultdict(int))  # cause, via: cycles
        self.time = 0.0
        self.finished = False
        self._latest = hazards.new_table(LONG_DONE)
        self._cache = ScalarCache(chip.device)
        self._delay = NO_DELAY

    def start(self, stream: Stream) -> None:
        for pipe in self.pipes.values():
            self.chip.env.process(pipe.run())
        self.chip.env.process(self.run(stream))

    def run(self, stream: Stream) -> Process:
        chip, pipes, latest = self.chip, self.pipes, self._latest
        issue_cycles, op_cycles = chip.device.scalar.issue_cycles, chip.device.scalar.op_cycles
        time, delay, iteration = 0.0, NO_DELAY, -1
        queue_stalls = self.stalls[QUEUE]
        for instr, payload in stream:
            if kind := instr.kind:  # anything but WORK
                if kind == SCALARS:
                    time += payload * op_cycles
                    continue
                if kind == ITERATION:
                    iteration = payload
                    continue
                if instr.flag is not None:
                    self._count_tokens(instr)
            time += issue_cycles
            pipe = pipes.get(instr.pipe)
            if pipe is None:
                self.time, self._delay = time, delay
                yield from self._execute(instr, payload, iteration)
                time, delay = self.time, self._delay
                continue
            recent = pipe.recent
            oldest = recent[0]
            if oldest.end is UNKNOWN:
                self.blocked = instr, oldest
                yield chip.until_known(oldest)
                self.blocked = None
            issued = int(time)
            if oldest.end > issued:
                via = oldest.instr.number
                queue_stalls[via] += oldest.end - issued
                issued = oldest.end
                time, delay = float(issued), (issued, QUEUE, oldest.row, via)
            entry = Entry()
            entry.instr, entry.end, entry.known = instr, UNKNOWN, None
            waits_for = instr.waits_for
            pipe.queue.append((entry, payload, issued, delay, iteration, waits_for(latest) if waits_for else ()))
            for slot in instr.marks:
                latest[slot] = entry
            recent.append(entry)
            if pipe.wake is not None:
                pipe.wake.succeed()
                pipe.wake = None
        self.time, self.finished = time, True
        self.busy_cycles = int(time) - sum(sum(held.values()) for held in self.stalls.values())

    def _count_tokens(self, instr: Instr) -> None:
        """A flag inside a unit is one bit per id, so it must not be set again before its wait is issued."""
        for counter in self.counters[instr]:
            if instr.kind == WAIT:
                counter.pending -= 1
                continue
            counter.pending += 1
            flag = counter.wire.flag
            if flag.capacity and counter.pending > flag.capacity:
                assert counter.last_signal is not None
                raise kernel_error(
                    "double-set",
                    f"{flag.label} is set on {self.unit} while it already holds "
                    f"{'its one token' if flag.capacity == 1 else f'all {flag.capacity} tokens'}, which can hang the "
                    f"chip. {Advice.SET_TWICE()}",
                    instr.location,
                    counter.last_signal.location,
                )
            counter.last_signal = instr

    def _hold(self, delay: Delay) -> None:
        until, cause, _, via = delay
        if until > self.time:
            self.stalls[cause][via] += until - int(self.time)
            self.time, self._delay = float(until), delay

    def _after(self, instr: Instr, other: Entry, cause: int, latency_cycles: float) -> Process:
        if other.end is UNKNOWN:
            self.blocked = instr, other
            yield self.chip.until_known(other)
            self.blocked = None
        if other is not LONG_DONE:
            via = instr if cause == trace.BARRIER else other.instr
            self._hold((other.end + round(latency_cycles), cause, other.row, via.number))

    def _execute(self, instr: Instr, payload: Any, iteration: int) -> Process:
        """An instruction of S itself. Nothing else issues until it is over."""
        chip = self.chip
        if instr.kind == WAIT:
            for counter in self.counters[instr]:
                while not counter.tokens:
                    self.blocked = instr, counter
                    yield chip.until_token(counter)
                    self.blocked = None
                self._hold(self.take(instr, counter, int(self.time)))
                if counter.givers and (giver := counter.givers.popleft()) >= 0:
                    for pipe in self.pipes.values():
                        pipe.handovers.append((pipe.recent[-1], giver, instr.number))
            return
        if instr.pipe is Pipe.ALL:
            for pipe in self.pipes.values():
                yield from self._after(instr, pipe.recent[-1], trace.BARRIER, 0)
        if instr.kind == SIGNAL:
            self.signal(instr, int(self.time), self._delay[2], self._delay[2])
        elif instr.kind == WORK and instr.is_work:
            for other in instr.waits_for(self._latest) if instr.waits_for else ():
                yield from self._after(instr, other, BUFFER, chip.device.sync.flag_cycles)
            self._work(instr, self._cache.cycles(instr, payload) if instr.cached else int(instr.hold_cycles), iteration)

    def _work(self, instr: Instr, cycles: int, iteration: int) -> None:
        keep, rows = self.chip.keep, self.chip.rows
        start = int(self.time)
        entry = Entry()
        entry.instr, entry.known = instr, None
        entry.launch, entry.end, entry.row = start, start + cycles, -1
        if self.traced and entry.end > keep.start_cycle and start < keep.end_cycle:
            entry.row = len(rows) // ROW.itemsize
            _, cause, pred, via = self._delay
            rows += pack_row(start, entry.end, instr.number, pred, via, iteration, 0, self.unit.number, cause)
        for slot in instr.marks:
            self._latest[slot] = entry
        self.count += 1
        self.time = self.end = entry.end
        self._delay = entry.end, ISSUE, entry.row, -1
