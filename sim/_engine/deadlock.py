"""Explains a run in which every process is blocked: who waits for what, and who could have ended it."""

from .._diagnostics import KernelError, Location, kernel_error
from .._ops import sync
from .._ops.base import SIGNAL, Flag
from .._program.machine import Unit
from .._program.nodes import Call, calls
from .pipes import Counter, Entry, PipeModel, QueuedPipe, ScalarPipe
from .streams import Streams


def find_deadlock(streams: Streams, units: dict[Unit, ScalarPipe]) -> KernelError | None:
    """Follows the waits from one blocked pipe until they close a cycle or reach a unit that has ended."""
    blocked = [pipe for unit in units.values() for pipe in (*unit.pipes.values(), unit) if pipe.blocked]
    if not blocked:
        return None
    chain: list[PipeModel] = []
    steps: list[str] = []
    locations: list[Location] = []
    pipe: PipeModel | None = next(p for p in blocked if p.blocked and isinstance(p.blocked[1], Counter))
    while pipe is not None and pipe not in chain:
        assert pipe.blocked is not None
        instr, awaited = pipe.blocked
        chain.append(pipe)
        locations.append(instr.call.location)
        here = f"{pipe.unit} {pipe.pipe.value} at {instr.call.location}"
        if isinstance(awaited, Entry):
            other = awaited.instr
            full = isinstance(pipe, ScalarPipe) and instr.pipe is other.pipe
            what = f"room in the {other.pipe.value} queue" if full else f"{other.name} on {other.pipe.value}"
            steps.append(f"{here} waits for {what} ({other.call.location})")
            pipe = units[pipe.unit].pipes[other.pipe]
        else:
            pipe, source, setters = _signaller(streams, units, awaited)
            steps.append(f"{here} waits for {awaited.wire.flag.label}, {source}")
            locations += setters
    mend = "Check that each wait has a signal on every path, and that a flag waited for first is preset"
    if pipe is not None:
        steps.append(f"which closes the cycle at step {chain.index(pipe) + 1}")
        mend = "Move a signal ahead of the wait that blocks it, preset the flag, or add a slot to the mutex"
    numbered = "".join(f"\n    {number}. {step}" for number, step in enumerate(steps, 1))
    message = f"{len(blocked)} pipe{'s are' if len(blocked) > 1 else ' is'} blocked for ever:{numbered}\n  {mend}"
    return kernel_error("deadlock", message, *locations)


def _signaller(
    streams: Streams, units: dict[Unit, ScalarPipe], counter: Counter
) -> tuple[PipeModel | None, str, list[Location]]:
    """The blocked pipe that holds the missing signal back, a clause about it, and the signal's lines."""
    flag, unit = counter.wire.flag, counter.wire.signaller
    setters = [call.location for call in calls(streams.bodies[unit.side]) if _may_signal(call, flag)]
    setters = list(dict.fromkeys(setters))
    if not setters:
        return None, "which nothing in the kernel sets", []
    # A mutex's own start-up signals are recorded where its drain is: on the line that declares it.
    waits = (call for call in calls(streams.program.body) if call.op is sync.wait)
    drains = {call.location for call in waits if call.args["flag"].label == flag.label}
    if flag.depth and drains.issuperset(setters):
        return None, "which the kernel never calls", setters
    lines = ", ".join(map(str, setters))
    scalar = units[unit]
    for pipe in scalar.pipes.values():
        if queued := _queued_signal(pipe, flag):
            where = queued.instr.call.location
            return pipe, f"whose signal ({where}) is stuck in the {pipe.pipe.value} queue of {unit}", [where]
    if scalar.finished:
        return None, f"but {unit} has ended without setting it again (it does so at {lines})", setters
    return scalar, f"which {unit} sets at {lines} but cannot reach", setters


def _queued_signal(pipe: QueuedPipe, flag: Flag) -> Entry | None:
    return next((e for e in pipe.queue if e.instr.kind == SIGNAL and e.instr.flag == flag), None)


def _may_signal(call: Call, flag: Flag) -> bool:
    if call.op is not sync.signal or call.args["flag"].scope is not flag.scope:
        return False
    key, number = call.args["flag"].key, call.args.get("number")
    if number is None:
        return bool(key == flag.key)
    same_family = isinstance(flag.key, tuple) and flag.key[0] == key
    return same_family and (not isinstance(number, int) or number == flag.key[1])
