"""What Python's control flow means in a kernel of this language."""

import ast
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypeVar

from ..._program.builder import error_here
from ..rewriting import FLOW, Flow, Rewriter, expression, fill, parse_function, rebuild
from .control import MAX_UNROLLED, RunTimeRange, jump, new_branch, too_many_passes, unroll
from .names import NAMES, NameFollower, Names
from .recorder import is_recording, misuse, recorder
from .scalars import Var, apply

F = TypeVar("F", bound=Callable[..., Any])


class _KernelFlow(Flow):
    names = Names

    def depth(self) -> int:
        return len(recorder().blocks) if is_recording() else 0

    def arms(self, condition: Any) -> "_Arms":
        return _Arms(condition)

    def loop(self, iterable: Any) -> "_PythonLoop | RunTimeRange":
        return iterable if isinstance(iterable, RunTimeRange) else _PythonLoop(iterable, self.depth())

    def again(self, loop: "_PythonLoop", condition: Any) -> Any:
        """The test of a `while`."""
        if isinstance(condition, Var):
            raise error_here("unsupported", "there is no run-time `while`. Use `range` with an upper limit and `break`")
        loop.passes += 1
        if loop.passes > MAX_UNROLLED and is_recording():
            raise too_many_passes()
        return condition

    def expanded(self, iterable: Any) -> Any:
        """What a comprehension runs over. It needs every element while recording."""
        return unroll(*iterable._bounds) if isinstance(iterable, RunTimeRange) else iterable

    def holds(self, condition: Any) -> Any:
        """The test of an `assert`, or of an `if` that raises."""
        if isinstance(condition, Var) and not condition._fixed:
            raise misuse("`assert` and `raise` act while recording, but this condition changes while the kernel runs")
        return condition.value if isinstance(condition, Var) else condition

    def jump(self, loop: "_PythonLoop | RunTimeRange", kind: Literal["break", "continue"]) -> bool:
        """Whether Python itself should jump."""
        if isinstance(loop, RunTimeRange):
            jump(kind)
            return False
        if self.depth() != loop.depth:
            raise error_here("unsupported", f"a run-time `{kind}` cannot leave an unrolled loop. Use `range`")
        return True

    def both(self, first: Any, second: Callable[[], Any]) -> Any:
        return apply("and", first, second()) if isinstance(first, Var) else first and second()

    def either(self, first: Any, second: Callable[[], Any]) -> Any:
        return apply("or", first, second()) if isinstance(first, Var) else first or second()

    def negate(self, value: Any) -> Any:
        return apply("not", value) if isinstance(value, Var) else not value

    def choose(self, condition: Any, first: Callable[[], Any], second: Callable[[], Any]) -> Any:
        if not isinstance(condition, Var):
            return first() if condition else second()
        a, b = first(), second()
        if not all(isinstance(value, Var | int | float) for value in (a, b)):
            raise misuse("`a if c else b` with a run-time condition chooses between scalars only. Use an `if`")
        return apply("select", condition, a, b)


class _PythonLoop:
    def __init__(self, iterable: Any, depth: int) -> None:
        self._iterable = iterable
        self.depth = depth
        self.passes = 0

    def __iter__(self) -> Iterator[Any]:
        if isinstance(self._iterable, enumerate | zip) and is_recording():
            return self._counted()
        return iter(self._iterable)  # type: ignore[no-any-return]

    def _counted(self) -> Iterator[Any]:
        for item in self._iterable:
            if len(recorder().blocks) != self.depth:
                raise misuse("enumerate and zip see one pass of a run-time `range`. Use `unroll`, or count in a Var")
            yield item


class _Arms:
    def __init__(self, condition: Any) -> None:
        self._branch = new_branch(condition) if isinstance(condition, Var) else None
        self._taken = self._branch is None and bool(condition)

    @contextmanager
    def arm(self, first: bool) -> Iterator[bool]:
        """Whether Python should run this arm."""
        if self._branch is None:
            yield self._taken == first
        else:
            with recorder().inside(self._branch.then if first else self._branch.otherwise):
                yield True


class _KernelRewriter(Rewriter):
    """Also catches the Python that would not mean in a recorded kernel what it seems to."""

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        node = super().visit_FunctionDef(node)
        node.body = fill(f"{NAMES} = FLOW.names()", node) + node.body
        return node

    def visit_If(self, node: ast.If) -> Any:
        if isinstance(node.body[0], ast.Raise):  # a guard on the arguments, which is an assert by another name
            node.test = expression("FLOW.holds(TEST)", node, TEST=node.test)
        arms = self._fresh()
        template = f"{arms} = FLOW.arms(TEST)\nwith {arms}.arm(True) as {arms}_on:\n if {arms}_on: THEN"
        if node.orelse:
            template += self._else_arm(node, arms)
        self.generic_visit(node)
        return fill(template, node, TEST=node.test, THEN=node.body, OTHERWISE=node.orelse)

    def visit_For(self, node: ast.For) -> Any:
        loop = self._fresh()
        self._loops.append(loop)
        self.generic_visit(node)
        self._loops.pop()
        setup = fill(f"{loop} = FLOW.loop(ITERABLE)", node, ITERABLE=node.iter)
        node.iter = expression(loop, node)
        return [*setup, node]

    def visit_While(self, node: ast.While) -> Any:
        loop = self._fresh()
        self._loops.append(loop)
        self.generic_visit(node)
        self._loops.pop()
        node.test = expression(f"FLOW.again({loop}, TEST)", node, TEST=node.test)
        return [*fill(f"{loop} = FLOW.loop(())", node), node]

    def visit_Break(self, node: ast.Break) -> Any:
        return fill(f"if FLOW.jump({self._loops[-1]}, 'break'): JUMP", node, JUMP=[node])

    def visit_Continue(self, node: ast.Continue) -> Any:
        return fill(f"if FLOW.jump({self._loops[-1]}, 'continue'): JUMP", node, JUMP=[node])

    def visit_comprehension(self, node: ast.comprehension) -> Any:
        self.generic_visit(node)
        node.iter = expression("FLOW.expanded(ITERABLE)", node.iter, ITERABLE=node.iter)
        return node

    def visit_Assert(self, node: ast.Assert) -> Any:
        self.generic_visit(node)
        node.test = expression("FLOW.holds(TEST)", node, TEST=node.test)
        return node


def rewrite(function: F) -> F:
    """`function` with recordable control flow. Without source, as at a bare prompt, it stays as it is."""
    if not isinstance(function, types.FunctionType) or FLOW in function.__code__.co_freevars:
        return function
    if (inner := getattr(function, "__wrapped__", None)) is not None:
        # A decorator such as auto_sync came first; it reaches the function through a closure cell.
        for cell in function.__closure__ or ():
            if cell.cell_contents is inner:
                cell.cell_contents = rewrite(inner)
        return function
    definition = parse_function(function)
    if definition is None:
        return function
    definition = _KernelRewriter().visit(NameFollower().visit(definition))
    return rebuild(function, definition, {FLOW: _KernelFlow()})  # type: ignore[return-value]
