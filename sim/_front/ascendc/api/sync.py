"""Flags and barriers, inside a unit and between units."""

from ...._isa.flags import Flag, Scope
from ...._isa.machine import PIPES, Pipe, Side
from ...._ops.sync import barrier, signal, wait
from ..calls import Call, Setting, Tensor, api

_SAME_SIDE = {0: {Side.CUBE: Scope.ALL_CUBES, Side.VEC: Scope.ALL_VECS}, 1: {Side.VEC: Scope.CORE_VECS}}
# The (id, mode) of this unit's sets in those modes that it has not yet waited for, oldest first.
_UNAWAITED = Setting[tuple[tuple[int, int], ...]]((), lasts=True)


def pipe_of(name: str) -> Pipe:
    return Pipe(name.removeprefix("PIPE_"))


def _flag_call(call: Call, event: str, label: str, number: int | None, key: object = None) -> None:
    """A flag that names a pipe which the unit lacks is dropped."""
    source, target = map(Pipe, event.split("_"))
    if source in PIPES[call.side] and target in PIPES[call.side]:
        flag = Flag(Scope.UNIT, (event, key), label, capacity=1)
        op, pipe = (signal, source) if call.name.lower().startswith("set") else (wait, target)
        call.emit(op, flag=flag, pipe=pipe, number=number)


@api("SetFlag", "WaitFlag")
def event_flag(call: Call, event: str, number: int) -> None:
    _flag_call(call, event, f"{event} flag {{id}}", number)


@api("set_flag", "wait_flag")
def pipe_flag(call: Call, source: str, target: str, number: int) -> None:
    event_flag(call, f"{pipe_of(source).value}_{pipe_of(target).value}", number)


@api("SetFlag/queue", "WaitFlag/queue")
def queue_flag(call: Call, event: str, number: int, tensor: Tensor, filled: int) -> None:
    """With no id, the buffer has a mutex of its own."""
    label = f"the {event} flag of queue `{tensor.buffer.name}`"
    if number < 0:
        _flag_call(call, event, label, None, tensor.address)
    else:
        _flag_call(call, event, label, number)


@api("PipeBarrier")
def pipe_barrier(call: Call, name: str) -> None:
    if (pipe := pipe_of(name)) is Pipe.ALL or pipe in PIPES[call.side]:
        call.emit(barrier, pipe=pipe)


def _cross_core_flag(scope: Scope) -> Flag:
    return Flag(scope, "cross-core", f"cross-core flag {{id}} ({scope.value})")


@api("CrossCoreSetFlag")
def cross_core_set(call: Call, mode: int, name: str, number: int) -> None:
    if (pipe := pipe_of(name)) not in PIPES[call.side]:
        return
    if mode == 2:
        scope = Scope.CUBE_TO_VEC if call.side is Side.CUBE else Scope.VEC_TO_CUBE
    elif call.side in _SAME_SIDE.get(mode, ()):
        scope = _SAME_SIDE[mode][call.side]
        call[_UNAWAITED] = (*call[_UNAWAITED], (number, mode))[-256:]
    else:
        call.fail("unsupported", f"a {call.side.value} unit has no mode {mode}")
    call.emit(signal, flag=_cross_core_flag(scope), pipe=pipe, number=number)


@api("CrossCoreWaitFlag")
def cross_core_wait(call: Call, mode: int, name: str, number: int) -> None:
    """An id has one counter for all modes. In mode 0 or 1 that goes up only after the unit's own set."""
    unawaited = list(call[_UNAWAITED])
    if own := next((each for each in unawaited if each[0] == number), None):
        unawaited.remove(own)
        call[_UNAWAITED], scope = tuple(unawaited), _SAME_SIDE[own[1]][call.side]
    else:
        scope = Scope.VEC_TO_CUBE if call.side is Side.CUBE else Scope.CUBE_TO_VEC
    pipe = pipe_of(name)
    call.emit(wait, flag=_cross_core_flag(scope), pipe=pipe if pipe in PIPES[call.side] else Pipe.S, number=number)
