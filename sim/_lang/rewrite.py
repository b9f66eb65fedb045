"""Rewrites a function's source so that `if`, `and`, `or`, `not`, `break` and `continue` can be recorded.

Each becomes a call on a `Flow`, which decides while recording whether the value is a plain Python one,
keeping Python's meaning, or a run-time one. Line numbers, globals and closure cells stay the function's own.
"""

import __future__

import ast
import functools
import inspect
import linecache
import sys
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypeVar

from .._program.builder import error_here
from .control import MAX_UNROLLED, RunTimeRange, jump, new_branch, too_many_passes, unroll
from .names import NAMES, NameFollower, Names
from .recorder import is_recording, misuse, recorder
from .scalars import Var, apply

F = TypeVar("F", bound=Callable[..., Any])
_FLOW = "_ascendsim_flow"


class Flow:
    """What rewritten code calls. Another front end may pass its own subclass to `rewrite`."""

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

    def leave(self, depth: int, value: Any) -> Any:
        if self.depth() != depth:
            raise error_here(
                "unsupported",
                "`return` inside a run-time loop or branch. Put the rest under the opposite condition",
            )
        return value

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


def _fill(template: str, like: ast.AST, **parts: Any) -> list[ast.stmt]:
    """Parses `template` at the position of `like`. Names in `parts` stand for expressions or bodies."""

    class Filler(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> Any:
            return parts.get(node.id, node)

        def visit_Expr(self, node: ast.Expr) -> Any:
            if isinstance(node.value, ast.Name) and isinstance(parts.get(node.value.id), list):
                return parts[node.value.id] or ast.copy_location(ast.Pass(), node)
            return self.generic_visit(node)

    tree = ast.parse(template.replace("FLOW", _FLOW))
    for node in ast.walk(tree):
        ast.copy_location(node, like)
        if hasattr(node, "lineno"):
            node.end_lineno, node.end_col_offset = node.lineno, node.col_offset  # type: ignore[attr-defined]
    return Filler().visit(tree).body  # type: ignore[no-any-return]


def _expression(template: str, like: ast.AST, **parts: Any) -> ast.expr:
    return _fill(template, like, **parts)[0].value  # type: ignore[attr-defined, no-any-return]


class _Rewriter(ast.NodeTransformer):
    def __init__(self) -> None:
        self._count = 0
        self._loops: list[str | None] = []

    def _fresh(self) -> str:
        self._count += 1
        return f"_ascendsim_{self._count}"

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        self.generic_visit(node)
        node.body = _fill("_ascendsim_depth = FLOW.depth()", node) + node.body
        return node

    def visit_Return(self, node: ast.Return) -> Any:
        value = self.visit(node.value) if node.value else ast.copy_location(ast.Constant(None), node)
        return _fill("return FLOW.leave(_ascendsim_depth, VALUE)", node, VALUE=value)

    def visit_If(self, node: ast.If) -> Any:
        self.generic_visit(node)
        arms = self._fresh()
        template = f"{arms} = FLOW.arms(TEST)\nwith {arms}.arm(True) as {arms}_on:\n if {arms}_on: THEN"
        if node.orelse:
            template += f"\nwith {arms}.arm(False) as {arms}_on:\n if {arms}_on: OTHERWISE"
        return _fill(template, node, TEST=node.test, THEN=node.body, OTHERWISE=node.orelse)

    def visit_For(self, node: ast.For) -> Any:
        loop = self._fresh()
        self._loops.append(loop)
        self.generic_visit(node)
        self._loops.pop()
        setup = _fill(f"{loop} = FLOW.loop(ITERABLE)", node, ITERABLE=node.iter)
        node.iter = _expression(loop, node)
        return [*setup, node]

    def visit_While(self, node: ast.While) -> Any:
        loop = self._fresh()
        self._loops.append(loop)
        self.generic_visit(node)
        self._loops.pop()
        return [*_fill(f"{loop} = FLOW.loop(())", node), node]

    def visit_Break(self, node: ast.Break) -> Any:
        return _fill(f"if FLOW.jump({self._loops[-1]}, 'break'): JUMP", node, JUMP=[node])

    def visit_Continue(self, node: ast.Continue) -> Any:
        return _fill(f"if FLOW.jump({self._loops[-1]}, 'continue'): JUMP", node, JUMP=[node])

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        self.generic_visit(node)
        template = f"FLOW.{'both' if isinstance(node.op, ast.And) else 'either'}(A, lambda: B)"
        return functools.reduce(lambda a, b: _expression(template, node, A=a, B=b), node.values)

    def visit_Compare(self, node: ast.Compare) -> Any:
        if len(node.ops) == 1:
            return self.generic_visit(node)
        lefts = [node.left, *node.comparators]
        pairs = [ast.Compare(a, [op], [b]) for a, op, b in zip(lefts, node.ops, node.comparators, strict=False)]
        chain = ast.BoolOp(ast.And(), [ast.copy_location(pair, node) for pair in pairs])
        return self.visit(ast.copy_location(chain, node))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        self.generic_visit(node)
        return _expression("FLOW.negate(A)", node, A=node.operand) if isinstance(node.op, ast.Not) else node

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        self.generic_visit(node)
        return _expression("FLOW.choose(C, lambda: A, lambda: B)", node, C=node.test, A=node.body, B=node.orelse)


class _KernelRewriter(_Rewriter):
    """Also catches the Python that would not mean in a recorded kernel what it seems to."""

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        node = super().visit_FunctionDef(node)
        node.body = _fill(f"{NAMES} = FLOW.names()", node) + node.body
        return node

    def visit_While(self, node: ast.While) -> Any:
        setup, loop = super().visit_While(node)
        loop.test = _expression(f"FLOW.again({setup.targets[0].id}, TEST)", node, TEST=loop.test)
        return [setup, loop]

    def visit_comprehension(self, node: ast.comprehension) -> Any:
        self.generic_visit(node)
        node.iter = _expression("FLOW.expanded(ITERABLE)", node.iter, ITERABLE=node.iter)
        return node

    def visit_Assert(self, node: ast.Assert) -> Any:
        self.generic_visit(node)
        node.test = _expression("FLOW.holds(TEST)", node, TEST=node.test)
        return node

    def visit_If(self, node: ast.If) -> Any:
        if isinstance(node.body[0], ast.Raise):  # a guard on the arguments, which is an assert by another name
            node.test = _expression("FLOW.holds(TEST)", node, TEST=node.test)
        return super().visit_If(node)


def _remember_command(function: types.FunctionType) -> None:
    """Under `python -c` the source is on the command line, where `inspect` does not look."""
    name = function.__code__.co_filename
    if name == "<string>" and sys.argv[:1] == ["-c"] and function.__module__ == "__main__":
        command = "".join(sys.orig_argv[-len(sys.argv) :][:1])
        if f"def {function.__name__}" in command:
            linecache.cache[name] = len(command), None, f"{command}\n".splitlines(keepends=True), name


def parse_function(function: types.FunctionType) -> ast.FunctionDef | None:
    """The function's definition at its true lines, bare of decorators, defaults and annotations."""
    _remember_command(function)
    try:
        lines, first = inspect.getsourcelines(function.__code__)
        indented = lines[0][:1].isspace()
        tree = ast.parse("if 1:\n" * indented + "".join(lines))
    except (OSError, SyntaxError, IndexError):
        return None
    ast.increment_lineno(tree, first - 1 - indented)
    definition = tree.body[0].body[0] if isinstance(tree.body[0], ast.If) else tree.body[0]
    if not isinstance(definition, ast.FunctionDef) or definition.name != function.__code__.co_name:
        return None
    definition.decorator_list, definition.returns = [], None
    definition.args.defaults, definition.args.kw_defaults = [], [None] * len(definition.args.kwonlyargs)
    for argument in ast.walk(definition.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return definition


def rebuild(function: types.FunctionType, definition: ast.FunctionDef, extra: dict[str, Any]) -> types.FunctionType:
    """`definition` compiled in the place of `function`, with the names in `extra` in scope."""
    code = function.__code__
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    cells |= {name: types.CellType(value) for name, value in extra.items()}
    definition.name = "_ascendsim_function"  # so that its own name still means the global
    outer = _fill(f"def outer({', '.join(cells)}): BODY", definition, BODY=[definition])
    compiled = compile(
        ast.fix_missing_locations(ast.Module(outer, [])),
        code.co_filename,
        "exec",
        code.co_flags & __future__.annotations.compiler_flag,
    )
    for _ in range(2):
        compiled = next(const for const in compiled.co_consts if isinstance(const, types.CodeType))
    compiled = compiled.replace(co_name=code.co_name, co_qualname=code.co_qualname)
    closure = tuple(cells[name] for name in compiled.co_freevars)
    new = types.FunctionType(compiled, function.__globals__, function.__name__, function.__defaults__, closure)
    new.__kwdefaults__, new.__doc__ = function.__kwdefaults__, function.__doc__
    new.__annotations__, new.__qualname__ = function.__annotations__, function.__qualname__
    return new


def rewrite(function: F, flow: Flow | None = None) -> F:
    """`function` with recordable control flow. Without source, as at a bare prompt, it stays as it is."""
    if not isinstance(function, types.FunctionType) or _FLOW in function.__code__.co_freevars:
        return function
    if (inner := getattr(function, "__wrapped__", None)) is not None:
        # A decorator such as auto_sync came first; it reaches the function through a closure cell.
        for cell in function.__closure__ or ():
            if cell.cell_contents is inner:
                cell.cell_contents = rewrite(inner, flow)
        return function
    definition = parse_function(function)
    if definition is None:
        return function
    definition = _KernelRewriter().visit(NameFollower().visit(definition))
    return rebuild(function, definition, {_FLOW: flow or Flow()})  # type: ignore[return-value]
