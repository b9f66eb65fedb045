"""Flags and barriers, inside a unit and between units."""

from ...._isa.flags import Flag, Scope
from ...._isa.instr import Operation
from ...._isa.machine import PIPES, Pipe, Side
from ...._ops.sync import barrier, signal, wait
from ..build import dialect_of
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


@api("Mutex::Lock", "Mutex::Unlock")
def mutex_turn(call: Call, name: str, number: int, turn: int) -> None:
    """Each turn has a flag of its own, which its unlock sets and the next lock waits for. The last stays set."""
    if not dialect_of(call.device).has_mutexes:
        call.fail("unsupported", f"{call.device.name} has no mutexes. Use SetFlag and WaitFlag between the two pipes")
    if turn >= 0:
        flag = Flag(Scope.UNIT, ("mutex", number, turn), f"mutex {number}", preset=1)
        call.emit(wait if call.name == "Mutex::Lock" else signal, flag=flag, pipe=_own_pipe(call, name))


def _own_pipe(call: Call, name: str) -> Pipe:
    return pipe_of(name) if pipe_of(name) in PIPES[call.side] else Pipe.S


def _cross_core(call: Call, op: Operation, mode: int, pipe: Pipe, number: int) -> None:
    key, lane = "cross-core", None
    if mode in (2, 4):
        scope = Scope.CUBE_TO_VEC if (call.side is Side.CUBE) == (op is signal) else Scope.VEC_TO_CUBE
    elif call.side in _SAME_SIDE.get(mode, ()):
        scope = _SAME_SIDE[mode][call.side]
    else:
        call.fail("operand", f"a {call.side.value} unit has no mode {mode}. The modes are 0, 1 (vec only), 2 and 4")
    if mode == 4:
        if not dialect_of(call.device).has_mutexes:
            call.fail("unsupported", f"{call.device.name} has no mode 4. Use mode 2, with both vec units taking part")
        key, ids = "paired", call.device.sync.cross_core_ids
        if call.side is Side.CUBE and number < 2 * ids:
            lane, number = divmod(number, ids)
    flag = Flag(scope, key, f"cross-core flag {{id}} (mode {mode}, {scope.value})")
    call.emit(op, flag=flag, pipe=pipe, number=number, lane=lane)


@api("CrossCoreSetFlag")
def cross_core_set(call: Call, mode: int, name: str, number: int) -> None:
    if (pipe := pipe_of(name)) in PIPES[call.side] or pipe is Pipe.ALL:
        _cross_core(call, signal, mode, pipe, number)
        if mode in _SAME_SIDE:
            call[_UNAWAITED] = (*call[_UNAWAITED], (number, mode))[-256:]


@api("CrossCoreWaitFlag")
def cross_core_wait(call: Call, mode: int, name: str, number: int) -> None:
    """Modes 0 to 2 share a counter for each id. In mode 0 or 1 that goes up only after the unit's own set."""
    unawaited = list(call[_UNAWAITED])
    if mode != 4 and (own := next((each for each in unawaited if each[0] == number), None)):
        unawaited.remove(own)
        call[_UNAWAITED], mode = tuple(unawaited), own[1]
    elif mode != 4:
        mode = 2
    _cross_core(call, wait, mode, _own_pipe(call, name), number)


@api("SyncAll")
def sync_all(call: Call, with_cubes: int) -> None:
    """With the cubes: each gathers its vec units, they meet each other, and each lets its vec units go."""
    if call.side is Side.VEC:
        steps = [(signal, Scope.VEC_TO_CUBE), (wait, Scope.CUBE_TO_VEC)] if with_cubes else _meeting(Scope.ALL_VECS)
    elif with_cubes:
        steps = [(wait, Scope.VEC_TO_CUBE), *_meeting(Scope.ALL_CUBES), (signal, Scope.CUBE_TO_VEC)]
    else:
        return
    call.emit(barrier, pipe=Pipe.ALL)
    stores = Pipe.MTE3 if call.side is Side.VEC else Pipe.FIX
    for op, scope in steps:
        call.emit(op, flag=Flag(scope, ("SyncAll", scope), "SyncAll"), pipe=stores if op is signal else Pipe.S)


def _meeting(scope: Scope) -> list[tuple[Operation, Scope]]:
    return [(signal, scope), (wait, scope)]


@api(*(f"{name}/post" for name in ("SyncAll", "IBSet", "Arrive", "NotifyNextBlock")))
def post(call: Call, workspace: Tensor, label: str, *slot: int) -> None:
    """Calls that meet through a workspace are taken as flags. Its bytes are left alone."""
    call.emit(signal, flag=_slot_flag(workspace, label, slot), pipe=Pipe.S)


@api(*(f"{name}/take" for name in ("SyncAll", "IBWait", "Wait", "WaitPreBlock")))
def take(call: Call, workspace: Tensor, label: str, *slot: int) -> None:
    call.emit(wait, flag=_slot_flag(workspace, label, slot), pipe=Pipe.S)


def _slot_flag(workspace: Tensor, label: str, slot: tuple[int, ...]) -> Flag:
    return Flag(Scope.ANY, (workspace.buffer, label, *slot), label.format(*slot))
