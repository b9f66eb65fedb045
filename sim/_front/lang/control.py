"""Run-time loops, branches and regions."""

import builtins
from collections.abc import Callable, Iterator
from contextlib import ContextDecorator, contextmanager
from typing import Any, Literal, NoReturn

from ..._isa.instr import Sync
from ..._isa.machine import DT, Side
from ..._program.builder import error_here, user_location
from ..._program.nodes import IS_CUBE, Assign, Branch, Jump, Loop, Statement
from ..._workload.protocol import Launchable
from .recorder import is_recording, misuse, recorder
from .scalars import Size, Var, dtype_of, fixed, scalar, whole

MAX_UNROLLED = 20_000


class RunTimeRange:
    """Iterating over it records the loop's body once."""

    def __init__(self, start: Size, stop: Size, step: Size) -> None:
        self._bounds = start, stop, step

    def __reversed__(self) -> NoReturn:
        raise misuse("a run-time `range` cannot be reversed. Give it a negative step")

    def __iter__(self) -> Iterator[Var]:
        rec = recorder()
        start, stop, step = map(scalar, self._bounds)
        loop = Loop(rec.variable(), start, stop, step, user_location())
        rec.append(loop)
        rec.loops.append(loop)
        rec.blocks.append(loop.body)
        try:
            is_wide = any(dtype_of(bound).bits == 64 for bound in self._bounds)
            index = Var._over(loop.index, DT.int64 if is_wide else DT.int)
            index.value = self._bounds[0].value if isinstance(self._bounds[0], Var) else start
            yield index
        except GeneratorExit:
            rec.abandoned = rec.abandoned or loop.location
            raise
        finally:
            # By identity: after an exception, Python may close this generator late.
            rec.blocks[:] = [block for block in rec.blocks if block is not loop.body]
            rec.loops.remove(loop)


def range(*args: Size, name: str = "") -> Any:
    """A run-time loop, even for constant bounds. Outside a kernel it is Python's own `range`."""
    if not is_recording():
        return builtins.range(*args)
    if not 1 <= len(args) <= 3:
        raise misuse(f"range takes one to three arguments, not {len(args)}")
    bounds = [whole(arg, "a loop bound") for arg in args]
    return RunTimeRange(*([0, *bounds, 1] if len(args) == 1 else [*bounds, 1][:3]))


def unroll(*args: Size) -> builtins.range:
    """A loop that is expanded while recording, so its index is a plain int."""
    passes = builtins.range(*(fixed(arg, "a bound of unroll") for arg in args))
    if passes[MAX_UNROLLED:] and is_recording():
        raise too_many_passes()
    return passes


def too_many_passes() -> Exception:
    return error_here(
        "limit",
        f"this loop is expanded while recording, and has more than {MAX_UNROLLED:,} passes. Use `range`, which is "
        "recorded once",
    )


def jump(kind: Literal["break", "continue"]) -> None:
    if not recorder().loops:
        raise misuse(f"`{kind}` must be inside a `range` loop")
    recorder().append(Jump(kind, user_location()))


def break_() -> None:
    """`break` from the innermost `range` loop, for code that is not rewritten."""
    jump("break")


def continue_() -> None:
    """`continue` in the innermost `range` loop, for code that is not rewritten."""
    jump("continue")


def _open_branches() -> dict[Statement, list[Statement]]:
    """For each `If` chain that can still be continued, the block that its next arm goes into."""
    return recorder().state(_open_branches, dict)


def new_branch(condition: Any) -> Branch:
    branch = Branch(scalar(condition), user_location())
    recorder().append(branch)
    return branch


@contextmanager
def If(condition: Any) -> Iterator[None]:
    """`with If(c):` is a run-time `if`, for undecorated functions and code with no source."""
    branch = new_branch(condition)
    with recorder().inside(branch.then):
        yield
    _open_branches()[branch] = branch.otherwise


def _continue_chain(word: str, block: list[Statement]) -> tuple[Statement, list[Statement]]:
    """The chain that ends `block`, and where its next arm goes. The new condition's arithmetic moves there."""
    position = len(block)
    while position and isinstance(block[position - 1], Assign):
        position -= 1
    if not position or block[position - 1] not in _open_branches():
        raise misuse(f"{word} must directly follow an If or an Elif")
    tail = _open_branches().pop(block[position - 1])
    tail += block[position:]
    del block[position:]
    return block[-1], tail


@contextmanager
def Elif(condition: Any) -> Iterator[None]:
    """`with Elif(c):` is a run-time `elif`. It directly follows an `If` or an `Elif`."""
    rec = recorder()
    block = rec.blocks[-1]
    head, tail = _continue_chain("Elif", block)
    with rec.inside(tail):
        branch = new_branch(condition)
    with rec.inside(branch.then):
        yield
    _open_branches()[head] = branch.otherwise


@contextmanager
def Else() -> Iterator[None]:
    """`with Else():` is a run-time `else`. It directly follows an `If` or an `Elif`."""
    rec = recorder()
    if rec.blocks[-1] and isinstance(rec.blocks[-1][-1], Assign):
        raise misuse("Else must directly follow an If or an Elif")
    _, tail = _continue_chain("Else", rec.blocks[-1])
    with rec.inside(tail):
        yield


@contextmanager
def _scope(side: Side) -> Iterator[None]:
    rec = recorder()
    branch, outer = Branch(IS_CUBE, user_location()), rec.scope
    rec.append(branch)
    rec.scope = side
    try:
        with rec.inside(branch.then if side is Side.CUBE else branch.otherwise):
            yield
    finally:
        rec.scope = outer


def cube_scope() -> Any:
    """Its contents run on the cube only."""
    return _scope(Side.CUBE)


def vec_scope() -> Any:
    """Its contents run on the vec sub-blocks only."""
    return _scope(Side.VEC)


class _AutoSync(ContextDecorator):
    def __init__(self, manual_fix: bool = False) -> None:
        self._sync = Sync.AUTO_BUT_L0C if manual_fix else Sync.AUTO
        self._outer: list[Sync] = []

    def __call__(self, function: Any) -> Any:
        wrap = super().__call__
        return function._decorated(wrap) if isinstance(function, Launchable) else wrap(function)  # type: ignore[attr-defined]

    def __enter__(self) -> None:
        rec = recorder()
        self._outer.append(rec.sync)
        rec.sync = self._sync

    def __exit__(self, *_: object) -> None:
        recorder().sync = self._outer.pop()


_AUTO_SYNC_MODES = ("conservative", "aggressive", "fix_storage", "manual_fix")


def auto_sync(mode: str | Callable[..., Any] = "conservative") -> Any:
    """A region, or a decorator, in which each operation waits for its unit's conflicting accesses."""
    if callable(mode):
        return _AutoSync()(mode)
    if mode not in _AUTO_SYNC_MODES:
        raise misuse(f"auto_sync's mode is {mode!r}; choose from {', '.join(_AUTO_SYNC_MODES)}")
    return _AutoSync(manual_fix=mode == "manual_fix")
