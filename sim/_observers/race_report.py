"""Words a race: the bytes, both accesses, and the flag or mutex depth that would order them."""

from collections import deque
from typing import NamedTuple

from .._diagnostics import Diagnostic, Findings, Location
from .._isa.advice import Advice
from .._isa.instr import Instr, Sync
from .._isa.machine import Pipe, Space, Unit
from .._isa.memory import Access
from .._isa.region import moved, shared
from .clocks import FIELD
from .flags import Handoffs, Turn
from .spans import describe

# The index of a scalar store that is still in the data cache. No clock reaches it.
UNFLUSHED = FIELD + 1
_SAMPLES = 32


class Touch(NamedTuple):
    """One execution's access. With `whole_line` it is the cache line that a scalar store writes back."""

    unit: Unit
    instr: Instr
    access: Access
    offset: int
    position: int  # in its unit's program order
    whole_line: bool = False

    @property
    def location(self) -> Location:
        return self.instr.location

    @property
    def pipe(self) -> str:
        return self.instr.pipe.value

    def __str__(self) -> str:
        does = "writes" if self.access.writes else "reads"
        return f"{self.instr.name} {does} on {self.pipe} of {self.unit} (line {self.location.line})"


class _Race:
    """All that went wrong between two source lines."""

    def __init__(self, earlier: Touch, later: Touch) -> None:
        self.first = earlier, later
        self.recent: deque[tuple[Touch, Touch]] = deque(maxlen=_SAMPLES)
        self.count = 0
        self.counted: tuple[Unit, int] | None = None


class RaceLog:
    """Counts, for each pair of lines, the executions that met an unordered access."""

    def __init__(self) -> None:
        self._races: dict[frozenset[Location], _Race] = {}

    def __len__(self) -> int:
        return len(self._races)

    def add(self, earlier: Touch, later: Touch) -> None:
        key = frozenset((earlier.location, later.location))
        race = self._races.get(key) or self._races.setdefault(key, _Race(earlier, later))
        if race.counted != (later.unit, later.position):
            race.counted = later.unit, later.position
            race.count += 1
        race.recent.append((earlier, later))

    def report(self, findings: Findings, handoffs: Handoffs) -> None:
        for race in self._races.values():
            earlier, later = race.first
            if _is_handoff(earlier, later):
                earlier, later, mend = _mend_handoff([race.first, *race.recent], handoffs)
            else:
                mend = _mend(earlier, later)
            kind = f"{'write' if later.access.writes else 'read'} after {'write' if earlier.access.writes else 'read'}"
            both = shared(*(moved(touch.access.region, touch.offset) for touch in (earlier, later)))
            where = describe(later.access.place, both)
            if earlier.access.place.buffer is not later.access.place.buffer:
                where += f", shared with `{earlier.access.place.name}`"
            if earlier.whole_line or later.whole_line:
                where = f"the cache line that holds {where}"
            message = f"{kind} on {where}: {earlier}, and nothing orders that before {later}. {mend}"
            locations = tuple(dict.fromkeys((later.location, earlier.location)))
            findings.add(Diagnostic("race", "warning", message, locations, race.count))


def _is_handoff(earlier: Touch, later: Touch) -> bool:
    cached = earlier.position == UNFLUSHED or earlier.whole_line or later.whole_line
    return earlier.unit.core == later.unit.core and earlier.unit.side is not later.unit.side and not cached


def _ends(earlier: Touch, later: Touch) -> dict[str, object]:
    return {"source": earlier.pipe, "target": later.pipe, "first": earlier.location.line, "second": later.location.line}


def _mend(earlier: Touch, later: Touch) -> str:
    ends = _ends(earlier, later)
    if earlier.whole_line or later.whole_line:
        return (
            "A scalar store writes back its whole cache line, and caches are not coherent. Give each writer "
            "lines of its own, or collect the values in UB and store them with MTE3"
        )
    if earlier.position == UNFLUSHED:
        return f"A scalar store stays in the data cache, whatever barriers follow. {Advice.CLEAN_CACHE(**ends)}"
    if earlier.unit != later.unit:
        both_write = earlier.access.writes and later.access.writes
        if earlier.unit.core == later.unit.core:
            return Advice.LANES_WRITE() if both_write else Advice.LANES_MEET()
        return Advice.CORES_WRITE() if both_write else Advice.CORES_MEET(side=earlier.unit.side.value)
    if earlier.pipe == later.pipe:
        why = "" if later.instr.pipe is Pipe.V else "Two copies on one pipe can overtake each other. "
        return Advice.BARRIER(why=why, pipe=later.pipe, lower=later.pipe.lower())
    mend = Advice.FLAG(**ends)
    if Pipe.S in (earlier.instr.pipe, later.instr.pipe):
        return mend + Advice.FLAG_FOR_SCALARS(pipe=later.pipe if earlier.instr.pipe is Pipe.S else earlier.pipe)
    if later.access.place.space is Space.GM and later.instr.source.sync is not Sync.MANUAL:
        return mend + Advice.FLAG_IN_GM()
    return mend


def _mend_handoff(samples: list[tuple[Touch, Touch]], handoffs: Handoffs) -> tuple[Touch, Touch, str]:
    """The clearest sample of a race between cube and vec, in the order that its author meant, and the mend."""
    cases = []
    for pair in (sample for sample in samples if _is_handoff(*sample)):
        writer, reader = pair if pair[0].access.writes else pair[::-1]
        for mutex in handoffs.mutexes(writer.unit):
            gives = handoffs.turn(mutex, writer.unit, writer.position)
            takes = handoffs.turn(mutex, reader.unit, reader.position)
            outside = (not gives.inside) + (not takes.inside)
            cases.append(((outside, abs(gives.number - takes.number)), writer, reader, gives, takes))
    if not cases:
        earlier, later = samples[0]
        from_vec = (earlier if earlier.access.writes else later).unit.slot
        return earlier, later, (Advice.VEC_HANDS_OFF if from_vec else Advice.CUBE_HANDS_OFF)(**_ends(earlier, later))
    _, writer, reader, gives, takes = min(cases, key=lambda case: case[0])
    mend = _mend_mutex(writer, reader, gives, takes)
    return (reader, writer, mend) if takes.inside and gives.number > takes.number else (writer, reader, mend)


def _mend_mutex(writer: Touch, reader: Touch, gives: Turn, takes: Turn) -> str:
    mutex, ahead = gives.mutex, gives.number - takes.number
    if not gives.inside:
        return f"Put line {writer.location.line} between lock() and ready() of {mutex.title}"
    if not takes.inside or ahead < 0:
        return f"Put line {reader.location.line} between wait() and free() of {mutex.title}"
    if 0 < ahead < mutex.depth:
        return (
            f"{mutex.title} has depth {mutex.depth}, but these bytes are reused after {ahead} "
            f"hand-off{'s' * (ahead > 1)}. Give it depth={ahead}, or use {mutex.depth} slots"
        )
    # The signal must follow the earlier access, and the wait must hold the later one.
    if ahead:
        ends, starts = ("free()", "dst_end_pipe", reader, takes), ("lock()", "src_start_pipe", writer, gives)
    else:
        ends, starts = ("ready()", "src_end_pipe", writer, gives), ("wait()", "dst_start_pipe", reader, takes)
    call, parameter, touch, turn = ends
    pipe = turn.end_pipe
    if pipe is touch.instr.pipe:
        call, parameter, touch, turn = starts
        pipe = turn.start_pipe
    return (
        f"{call} of {mutex.title} is on {pipe.value}, but line {touch.location.line} runs on {touch.pipe}. "
        f"Give it {parameter}=Pipe.{touch.pipe}"
    )
