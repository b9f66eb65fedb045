"""Events, flags, barriers and the mutexes between cube and vec."""

from collections.abc import Callable
from typing import Any, Protocol

from ..._diagnostics import Location, kernel_error
from ..._isa.flags import Flag, Mutex, Role, Scope
from ..._isa.instr import Operation
from ..._isa.machine import PIPES, Pipe, Side
from ..._ops import sync as ops
from ..._program.builder import assigned_name, error_here, user_location
from .docstrings import documented
from .recorder import misuse, name_on_line, recorder
from .scalars import Size, fixed, scalar, whole


def check_pipe(pipe: Any, side: Side = Side.BOTH) -> Pipe:
    if not isinstance(pipe, Pipe) or pipe is Pipe.ALL:
        raise misuse(f"expected a single pipe such as Pipe.MTE2, not {pipe!r}")
    if side is not Side.BOTH and pipe not in PIPES[side]:
        raise misuse(f"this runs on the {side.value} side, which has no pipe {pipe.value}")
    return pipe


def side_of(*pipes: Pipe) -> Side:
    """The side that has all of `pipes`. MTE3 means vec, unless a cube pipe or `cube_scope` says otherwise."""
    cube = any(pipe not in PIPES[Side.VEC] for pipe in pipes)
    if cube and Pipe.V in pipes:
        raise misuse(f"{pipes[0].value} and {pipes[1].value} are in different units. Use a CvMutex or VcMutex")
    if cube or (recorder().scope is Side.CUBE and Pipe.V not in pipes):
        return Side.CUBE
    return Side.VEC if Pipe.V in pipes or Pipe.MTE3 in pipes else Side.BOTH


def _claim_ids(src: Pipe, dst: Pipe, side: Side, claims: dict[Any, Location]) -> None:
    """A pair of pipes has few ids. Each token of an event takes one, and so does each id that setflag names."""
    rec = recorder()
    taken: dict[Any, Location] = rec.state((_claim_ids, src, dst, side), dict)
    taken.update(claims | taken)
    if len(taken) > rec.device.sync.event_ids:
        raise kernel_error(
            "limit",
            f"the events and flags from {src.value} to {dst.value} need {len(taken)} ids, one for each token, but "
            f"the pair has {rec.device.sync.event_ids}. Reuse an event, or give some fewer tokens",
            *reversed(taken.values()),
        )


class _Event:
    _tokens: int

    def __init__(self, src_pipe: Pipe, dst_pipe: Pipe, preset: bool = False, name: str = "") -> None:
        rec, where = recorder(), user_location()
        self.src_pipe, self.dst_pipe = check_pipe(src_pipe), check_pipe(dst_pipe)
        self._side = side_of(src_pipe, dst_pipe)
        pair = f"{src_pipe.value} to {dst_pipe.value}"
        label = f"event `{name or name_on_line() or assigned_name(where, 'event')}` ({pair})"
        self._flag = Flag(Scope.UNIT, object(), label, self._tokens, preset=self._tokens * bool(preset))
        _claim_ids(src_pipe, dst_pipe, self._side, {(self._flag, token): where for token in range(self._tokens)})
        if preset:
            with rec.inside(rec.prologue):
                self.setall()

    def set(self) -> None:
        """Adds a token once the source pipe's earlier work is complete."""
        recorder().call(ops.signal, side=self._side, flag=self._flag, pipe=self.src_pipe)

    def wait(self) -> None:
        """Holds the destination pipe until it can take a token."""
        recorder().call(ops.wait, side=self._side, flag=self._flag, pipe=self.dst_pipe)

    def setall(self) -> None:
        """One `set()` for each token that the event holds."""
        for _ in range(self._tokens):
            self.set()

    def release(self) -> None:
        """One `wait()` for each token that the event holds: it ends a preset event with none left."""
        for _ in range(self._tokens):
            self.wait()


class SEvent(_Event):
    """Orders two pipes of one unit, and holds one token."""

    _tokens = 1


class DEvent(_Event):
    """An event that holds two tokens."""

    _tokens = 2


class TEvent(_Event):
    """An event that holds three tokens."""

    _tokens = 3


class QEvent(_Event):
    """An event that holds four tokens."""

    _tokens = 4


def _raw_flag(op: Operation, src: Pipe, dst: Pipe, event_id: Size) -> None:
    side = side_of(check_pipe(src), check_pipe(dst))
    flag = Flag(Scope.UNIT, (src, dst), f"flag {{id}} ({src.value} to {dst.value})", 1)
    number = scalar(whole(event_id, "an event id"))
    if isinstance(number, int) and 0 <= number < recorder().device.sync.event_ids:
        _claim_ids(src, dst, side, {number: user_location()})
    recorder().call(op, side=side, flag=flag, pipe=src if op is ops.signal else dst, number=number)


def setflag(src: Pipe, dst: Pipe, event_id: Size) -> None:
    """Sets the flag once the earlier work of `src` is complete. It holds one token: wait before setting it again."""
    _raw_flag(ops.signal, src, dst, event_id)


def waitflag(src: Pipe, dst: Pipe, event_id: Size) -> None:
    """Holds `dst` until the `setflag` with the same three arguments has fired, and clears the flag."""
    _raw_flag(ops.wait, src, dst, event_id)


def barrier(pipe: Pipe) -> None:
    """Orders a pipe against itself. `Pipe.ALL` waits for every pipe of this unit."""
    if pipe is Pipe.S:
        raise error_here("unsupported", "a barrier on S is a hardware error. Use an event from S to the other pipe")
    recorder().call(ops.barrier, side=Side.BOTH if pipe is Pipe.ALL else side_of(check_pipe(pipe)), pipe=pipe)


def _barrier_on(pipe: Pipe) -> Callable[[], None]:
    held = "this unit until all its pipes have" if pipe is Pipe.ALL else f"{pipe.value} until it has"
    return documented(lambda: barrier(pipe), f"Holds {held} completed all earlier work.", f"bar_{pipe.value.lower()}")


bar_all, bar_v, bar_m, bar_fix = map(_barrier_on, (Pipe.ALL, Pipe.V, Pipe.M, Pipe.FIX))
bar_mte1, bar_mte2, bar_mte3 = map(_barrier_on, (Pipe.MTE1, Pipe.MTE2, Pipe.MTE3))


def _cross(op: Operation, side: Side, flag: Flag, flag_id: Size, pipe: Pipe) -> None:
    number = scalar(whole(flag_id, "a flag id"))
    if pipe is Pipe.ALL:  # S holds back every pipe, and after a barrier speaks for them all
        if op is ops.signal:
            recorder().call(ops.barrier, side=side, pipe=pipe)
        pipe = Pipe.S
    recorder().call(op, side=side, flag=flag, pipe=check_pipe(pipe, side), number=number)


class CrossCoreCall(Protocol):
    def __call__(self, flag_id: Size = 0, pipe: Pipe = ...) -> None: ...


def _pair(
    scope: Scope, signaller: Side, waiter: Side, audience: str, awaited: str
) -> tuple[CrossCoreCall, CrossCoreCall]:
    flag = Flag(scope, None, f"cross-core flag {{id}} ({scope.value})")

    def ready(flag_id: Size = 0, pipe: Pipe = Pipe.FIX if signaller is Side.CUBE else Pipe.MTE3) -> None:
        _cross(ops.signal, signaller, flag, flag_id, pipe)

    def wait(flag_id: Size = 0, pipe: Pipe = Pipe.S) -> None:
        _cross(ops.wait, waiter, flag, flag_id, pipe)

    ready.__doc__ = f"On the {signaller.value} side: signals {audience} once the earlier work of `pipe` is complete."
    wait.__doc__ = f"On the {waiter.value} side: holds `pipe` (on a2, always S) until {awaited} signalled `flag_id`."
    return ready, wait


cube_ready, wait_cube = _pair(Scope.CUBE_TO_VEC, Side.CUBE, Side.VEC, "the core's two vec units", "the cube has")
vec_ready, wait_vec = _pair(Scope.VEC_TO_CUBE, Side.VEC, Side.CUBE, "the core's cube", "both vec units have")
allcube_ready, allcube_wait = _pair(Scope.ALL_CUBES, Side.CUBE, Side.CUBE, "every cube", "every cube has")
allvec_ready, allvec_wait = _pair(Scope.ALL_VECS, Side.VEC, Side.VEC, "every vec unit", "every vec unit has")
intracore_allvec_ready, intracore_allvec_wait = _pair(
    Scope.CORE_VECS, Side.VEC, Side.VEC, "the core's two vec units", "the core's two vec units have"
)


class _Mutex:
    _producer: Side
    _consumer: Side

    def __init__(
        self,
        flag_id: int,
        depth: int = 2,
        src_start_pipe: Pipe = Pipe.S,
        dst_start_pipe: Pipe = Pipe.S,
        src_end_pipe: Pipe | None = None,
        dst_end_pipe: Pipe | None = None,
        name: str = "",
    ) -> None:
        rec, where = recorder(), user_location()
        self.flag_id, self.depth = fixed(flag_id, "a mutex's id"), fixed(depth, "a mutex's depth")
        if not 1 <= self.depth <= rec.device.sync.counter_limit:
            raise error_here(
                "limit", f"depth is {depth}, but a mutex holds 1 to {rec.device.sync.counter_limit} tokens"
            )
        owners: dict[int, Location] = rec.state(_Mutex, dict)
        if self.flag_id in owners:
            message = f"two mutexes share id {self.flag_id}. Give each its own"
            raise kernel_error("operand", message, where, owners[self.flag_id])
        owners[self.flag_id] = where
        from_cube = self._producer is Side.CUBE
        vec_reads_on = Pipe.V if rec.language == "a5" else Pipe.MTE2
        self._lock_pipe, self._wait_pipe = src_start_pipe, dst_start_pipe
        self._ready_pipe = src_end_pipe or (Pipe.FIX if from_cube else Pipe.MTE3)
        self._free_pipe = dst_end_pipe or (vec_reads_on if from_cube else Pipe.FIX)
        name = name or name_on_line() or assigned_name(where, "mutex")
        mutex = Mutex(name, f"{type(self).__name__} `{name}`", self.depth)
        forward, back = (Scope.CUBE_TO_VEC, Scope.VEC_TO_CUBE)[:: 1 if from_cube else -1]
        self._filled = Flag(forward, None, f"ready() of {mutex.title}", mutex=mutex, role=Role.FILLED)
        self._freed = Flag(back, None, f"free() of {mutex.title}", mutex=mutex, role=Role.FREE)
        for block, call in ((rec.prologue, self.free), (rec.epilogue, self.lock)):
            with rec.inside(block):
                for _ in range(self.depth):
                    call()

    def lock(self) -> None:
        """The producer waits for a free slot."""
        _cross(ops.wait, self._producer, self._freed, self.flag_id, self._lock_pipe)

    def ready(self) -> None:
        """The producer hands the slot over."""
        _cross(ops.signal, self._producer, self._filled, self.flag_id, self._ready_pipe)

    def wait(self) -> None:
        """The consumer waits for a filled slot."""
        _cross(ops.wait, self._consumer, self._filled, self.flag_id, self._wait_pipe)

    def free(self) -> None:
        """The consumer gives the slot back."""
        _cross(ops.signal, self._consumer, self._freed, self.flag_id, self._free_pipe)


class CvMutex(_Mutex):
    """Hands `depth` slots from the cube to both vec sub-blocks."""

    _producer, _consumer = Side.CUBE, Side.VEC


class VcMutex(_Mutex):
    """Hands `depth` slots from both vec sub-blocks to the cube."""

    _producer, _consumer = Side.VEC, Side.CUBE
