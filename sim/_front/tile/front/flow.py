"""Run-time loops and branches: what a rewritten function calls."""

import builtins
import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ...._program import nodes
from ...._program.builder import user_location
from ...._program.nodes import Branch, Jump, Loop, Variable
from ...rewriting import Flow
from ..dtypes import INT32
from ..errors import type_error, unsupported, value_error
from ..graph import LoopOptions, graph, is_tracing
from ..kinds import constants, plain
from .arithmetic import maximum, minimum
from .carry import Conflict, LoopState, Names, merge_arms
from .contexts import device_assert, device_print, static_assert
from .reductions import reduce_max, reduce_min, reduce_sum
from .scalars import Scalar, compute, integer
from .tiles import LocalTensor

_ENDLESS = 1 << 31


class Range:
    """In a `for` statement of a kernel, a run-time loop. Anywhere else it needs bounds that are known."""

    def __init__(self, *args: Any, unroll_factor: int = 1, gm_barrier: bool = False) -> None:
        if not 1 <= len(args) <= 3:
            raise type_error(f"range takes one to three bounds, not {len(args)}")
        if constants([unroll_factor], "unroll_factor")[0] < 1:
            raise value_error(f"unroll_factor must be at least 1, not {unroll_factor}")
        given = [integer(arg, "a loop bound") for arg in args]
        self.bounds = (0, *given, 1) if len(given) == 1 else (*given, 1)[:3]
        if self.bounds[2] and not any(isinstance(arg, Scalar) for arg in args) and len(self) < unroll_factor:
            unroll_factor = 1  # only the plain loop for the passes left over remains
        self.options = LoopOptions(int(unroll_factor), bool(gm_barrier))

    def _known(self) -> builtins.range:
        if any(isinstance(bound, Variable) for bound in self.bounds):
            raise type_error("a range with run-time bounds must be the subject of a `for` in a @jit function")
        return builtins.range(*self.bounds)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[int]:
        return iter(self._known())

    def __len__(self) -> int:
        return len(self._known())

    def __getitem__(self, index: Any) -> Any:
        return self._known()[index]


def range(*args: Any, unroll_factor: int = 1, gm_barrier: bool = False, parallel: bool = False) -> Any:
    """A run-time loop. Outside a kernel it is Python's own `range`.

    unroll_factor: how many passes may be in flight, each with its own buffers.
    gm_barrier: finish each pass's stores before the next begins.
    parallel: accepted for older kernels; it changes nothing.
    """
    loop = Range(*args, unroll_factor=unroll_factor, gm_barrier=gm_barrier)
    return loop if is_tracing() else loop._known()


def static_range(*args: Any) -> builtins.range:
    """A loop that is expanded while tracing, so its index is a compile-time integer."""
    return builtins.range(*constants(list(args), "the bounds of static_range"))


def _extreme(builtin: Callable[..., Any], pairwise: Callable[..., Any], reduce: Callable[..., Any]) -> Any:
    def pick(a: Any, b: Any) -> Any:
        tiles = isinstance(a, LocalTensor) or isinstance(b, LocalTensor)
        return pairwise(a, b) if tiles else compute(builtin.__name__, a, b)

    def function(*args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], LocalTensor) and (len(args) == 1 or kwargs):
            return reduce(*args, **kwargs)
        items = list(args[0] if len(args) == 1 else args)
        if any(isinstance(item, Scalar | LocalTensor) for item in items):
            return functools.reduce(pick, items)
        return builtin(items, **kwargs)

    return function


def _sum(items: Any, *args: Any, **kwargs: Any) -> Any:
    return (reduce_sum if isinstance(items, LocalTensor) else builtins.sum)(items, *args, **kwargs)


# What these names mean in a kernel that does not define them itself.
BUILTINS = {
    "range": range,
    "min": _extreme(builtins.min, minimum, reduce_min),
    "max": _extreme(builtins.max, maximum, reduce_max),
    "sum": _sum,
    "print": device_print,
}


def _among(names: tuple[str, ...], scope: Names) -> dict[str, Any]:
    return {name: _as_now(scope[name]) for name in names if name in scope}


def _as_now(value: Any) -> Any:
    """Lists are copied, since the kernel may go on to set their items."""
    return [_as_now(item) for item in value] if type(value) is list else value


class _StaticLoop:
    """A loop that Python itself runs."""

    def __init__(self, iterable: Any) -> None:
        self._iterable = iterable
        self._depth = len(graph().blocks)
        self.stopped = False

    def __iter__(self) -> Iterator[Any]:
        for item in self._iterable:
            yield item
            if self.stopped:
                return

    def at_start(self) -> Names:
        return {}

    def at_end(self, _: Names) -> None:
        pass

    def after(self) -> Names:
        return {}

    def stop(self) -> None:
        self.jump()
        self.stopped = True

    def jump(self) -> None:
        if len(graph().blocks) != self._depth:
            raise unsupported("a run-time `break` or `continue` cannot leave a compile-time loop. Use `range`")


class _RunTimeLoop:
    """Iterating over it traces the body once."""

    def __init__(
        self, bounds: tuple[nodes.Scalar, ...], options: LoopOptions, names: tuple[str, ...], scope: Names
    ) -> None:
        start, stop, step = bounds
        self._loop = Loop(graph().variable(), start, stop, step, user_location())
        graph().loops[self._loop] = options
        self._names = names
        self._state = LoopState(self._loop, _among(names, scope))
        self._stop: Variable | None = None
        self._after: Names = {}

    def __iter__(self) -> Iterator[Scalar]:
        graph().blocks.append(self._loop.body)
        return iter([Scalar(self._loop.index, INT32)])

    def at_start(self) -> Names:
        return self._state.at_start()

    def at_end(self, scope: Names) -> None:
        self._after = self._state.at_end(_among(self._names, scope))
        if self._stop is not None:
            self.leave_if(self._stop)

    def after(self) -> Names:
        graph().blocks.pop()
        self._state.enter()
        if self._stop is not None:
            graph().assign(self._stop, "copy", False)
        graph().append(self._loop)
        return self._after

    def leave_if(self, condition: nodes.Scalar) -> None:
        graph().append(Branch(condition, user_location(), [Jump("break", user_location())]))

    def stop(self) -> None:
        """`break`: the rest of the pass has been moved to the other arms, so only the loop's end is left."""
        self._stop = self._stop or graph().variable()
        graph().assign(self._stop, "copy", True)

    def jump(self) -> None:
        raise unsupported("`break` and `continue` cannot leave a `with` or `try` in a run-time loop")

    @property
    def stopped(self) -> bool:
        raise unsupported("a run-time loop cannot have an `else`")


class _Arms:
    def __init__(self, condition: Any, names: tuple[str, ...], scope: Names) -> None:
        self._branch = Branch(condition.raw, user_location()) if isinstance(condition, Scalar) else None
        self._taken = self._branch is None and bool(condition)
        self._names = names
        self._before = _among(names, scope)
        self._ends: list[Names] = []
        if self._branch:
            graph().append(self._branch)

    @contextmanager
    def arm(self, first: bool) -> Iterator[bool]:
        """Whether Python should run this arm."""
        if self._branch is None:
            yield self._taken == first
        else:
            with graph().inside(self._branch.then if first else self._branch.otherwise):
                yield True

    def at_end(self, scope: Names) -> Names:
        """Called after each arm. Returns what the names mean next."""
        if self._branch is None:
            return {}
        self._ends.append(_among(self._names, scope))
        if len(self._ends) == 1:
            return self._before
        return merge_arms((self._branch.then, self._branch.otherwise), *self._ends)


class TileFlow(Flow):
    plain = staticmethod(plain)

    def depth(self) -> int:
        return len(graph().blocks)

    def branch(self, condition: Any, names: tuple[str, ...], scope: Names) -> _Arms:
        return _Arms(condition, names, scope)

    def iterate(self, iterable: Any, names: tuple[str, ...], scope: Names) -> _StaticLoop | _RunTimeLoop:
        if isinstance(iterable, Range):
            return _RunTimeLoop(iterable.bounds, iterable.options, names, scope)
        return _StaticLoop(iterable)

    def repeat(self, names: tuple[str, ...], scope: Names) -> _RunTimeLoop:
        """`while`, which is always a run-time loop."""
        return _RunTimeLoop((0, _ENDLESS, 1), LoopOptions(), names, scope)

    def go_on(self, loop: _RunTimeLoop, test: Any) -> None:
        loop.leave_if(compute("not", test).raw)

    def check(self, test: Any, message: Any) -> None:
        (device_assert if isinstance(test, Scalar) else static_assert)(test, message)

    def both(self, first: Any, second: Callable[[], Any]) -> Any:
        return self._shortcut(first, second, lambda: False) if isinstance(first, Scalar) else first and second()

    def either(self, first: Any, second: Callable[[], Any]) -> Any:
        return self._shortcut(first, lambda: True, second) if isinstance(first, Scalar) else first or second()

    def _shortcut(self, condition: Scalar, first: Callable[[], Any], second: Callable[[], Any]) -> Any:
        return self.choose(condition, lambda: compute("ne", first(), 0), lambda: compute("ne", second(), 0))

    def negate(self, value: Any) -> Any:
        return compute("not", value) if isinstance(value, Scalar) else not value

    def choose(self, condition: Any, first: Callable[[], Any], second: Callable[[], Any]) -> Any:
        if not isinstance(condition, Scalar):
            return first() if condition else second()
        name = "a if c else b"
        arms, merged = _Arms(condition, (name,), {}), {}
        for is_first, make in ((True, first), (False, second)):
            with arms.arm(is_first):
                value = make()
            merged = dict(arms.at_end({name: value}))
        return merged[name].fail() if isinstance(merged[name], Conflict) else merged[name]
