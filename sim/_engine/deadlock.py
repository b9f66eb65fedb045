"""Explains a run in which every process is blocked: who waits for what, and who could have ended it."""

from .._diagnostics import KernelError, Location, kernel_error
from .._isa.advice import Advice
from .._isa.flags import Flag, Role, Scope
from .._isa.instr import SIGNAL, Trait, Use
from .._isa.machine import Unit
from .._isa.operands import Symbol
from .._workload.protocol import Workload
from .pipes import Counter, Entry, PipeModel, QueuedPipe, ScalarPipe


def find_deadlock(workload: Workload, units: dict[Unit, ScalarPipe]) -> KernelError | None:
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
        locations.append(instr.location)
        here = f"{pipe.unit} {pipe.pipe.value} at {instr.location}"
        if isinstance(awaited, Entry):
            other = awaited.instr
            full = isinstance(pipe, ScalarPipe) and instr.pipe is other.pipe
            what = f"room in the {other.pipe.value} queue" if full else f"{other.name} on {other.pipe.value}"
            steps.append(f"{here} waits for {what} ({other.location})")
            pipe = units[pipe.unit].pipes[other.pipe]
        else:
            pipe, source, setters = _signaller(workload, units, awaited)
            steps.append(f"{here} waits for {awaited.wire.flag.label}, {source}")
            locations += setters
    mend = Advice.NEVER_SET()
    if pipe is not None:
        steps.append(f"which closes the cycle at step {chain.index(pipe) + 1}")
        mend = Advice.WAITS_IN_A_CYCLE()
    numbered = "".join(f"\n    {number}. {step}" for number, step in enumerate(steps, 1))
    message = f"{len(blocked)} pipe{'s are' if len(blocked) > 1 else ' is'} blocked for ever:{numbered}\n  {mend}"
    return kernel_error("deadlock", message, *locations)


def _signaller(
    workload: Workload, units: dict[Unit, ScalarPipe], counter: Counter
) -> tuple[PipeModel | None, str, list[Location]]:
    """The blocked pipe that holds the missing signal back, a clause about it, and the signal's lines."""
    flag, unit = counter.wire.flag, counter.wire.signaller
    if unit in workload.left_out:
        return None, f"but this type of kernel has no {unit.side.value} unit to set it", []
    facts = workload.facts
    signals = workload.resolver.uses if facts.signals is None else facts.signals
    setters = list(dict.fromkeys(use.source.location for use in signals if _may_signal(use, unit, flag)))
    if not setters:
        return None, "which nothing " + ("has set" if facts.signals is None else "in the kernel sets"), []
    # A mutex's own start-up signals are recorded where its drain is: on the line that declares it.
    drains = {source.location for source, args in facts.waits if args["flag"].mutex == flag.mutex}
    if flag.role is Role.FREE and drains.issuperset(setters):
        return None, "which the kernel never calls", setters
    lines = ", ".join(map(str, setters))
    if flag.scope is Scope.ANY:
        return None, f"which no unit sets again (it is set at {lines})", setters
    scalar = units[unit]
    for pipe in scalar.pipes.values():
        if queued := _queued_signal(pipe, flag):
            where = queued.instr.location
            return pipe, f"whose signal ({where}) is stuck in the {pipe.pipe.value} queue of {unit}", [where]
    if scalar.finished:
        return None, f"but {unit} has ended without setting it again (it does so at {lines})", setters
    return scalar, f"which {unit} sets at {lines} but cannot reach", setters


def _queued_signal(pipe: QueuedPipe, flag: Flag) -> Entry | None:
    return next((e for e, *_ in pipe.queue if e.instr.kind == SIGNAL and e.instr.flag == flag), None)


def _may_signal(use: Use, unit: Unit, flag: Flag) -> bool:
    source, args = use
    if Trait.SIGNALS not in source.op.traits or args["flag"].scope is not flag.scope:
        return False
    if source.side is not unit.side and flag.scope is not Scope.ANY:
        return False
    key, number = args["flag"].key, args.get("number")
    if number is None:
        return bool(key == flag.key)
    same_family = isinstance(flag.key, tuple) and flag.key[0] == key
    return same_family and (isinstance(number, Symbol) or number == flag.key[1])
