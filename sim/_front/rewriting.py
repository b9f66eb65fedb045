"""Rewrites a function's source so that `if`, `and`, `or`, `not`, `break` and `continue` can be recorded.

Each becomes a call on a `Flow`, which decides while recording whether the value is a plain Python one,
keeping Python's meaning, or a run-time one. Line numbers, globals and closure cells stay the function's own.
"""

import __future__

import ast
import contextlib
import functools
import inspect
import linecache
import os
import sys
import types
from typing import Any

from .._diagnostics import Location, kernel_error
from .._files import read_text
from .._program.builder import error_here

FLOW = "_ascendsim_flow"
_MOST_BRANCHES = 80  # in one chain. Each is recorded inside the last, and Python compiles 100 levels


class Flow:
    """What rewritten code calls. Each front end adds the methods that its `Rewriter` names."""

    stack = contextlib.ExitStack

    def depth(self) -> int:
        """How many run-time blocks are open."""
        raise NotImplementedError

    def leave(self, depth: int, value: Any) -> Any:
        if self.depth() != depth:
            raise error_here(
                "unsupported",
                "`return` inside a run-time loop or branch. Put the rest under the opposite condition",
            )
        return value


def fill(template: str, like: ast.AST, **parts: Any) -> list[ast.stmt]:
    """Parses `template` at the position of `like`. Names in `parts` stand for expressions or bodies."""

    class Filler(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> Any:
            return parts.get(node.id, node)

        def visit_Expr(self, node: ast.Expr) -> Any:
            if isinstance(node.value, ast.Name) and isinstance(parts.get(node.value.id), list):
                return parts[node.value.id] or ast.copy_location(ast.Pass(), node)
            return self.generic_visit(node)

    tree = ast.parse(template.replace("FLOW", FLOW))
    for node in ast.walk(tree):
        ast.copy_location(node, like)
        if hasattr(node, "lineno"):
            node.end_lineno, node.end_col_offset = node.lineno, node.col_offset  # type: ignore[attr-defined]
    return Filler().visit(tree).body  # type: ignore[no-any-return]


def expression(template: str, like: ast.AST, **parts: Any) -> ast.expr:
    return fill(template, like, **parts)[0].value  # type: ignore[attr-defined, no-any-return]


class Rewriter(ast.NodeTransformer):
    """Rewrites `return` and the expressions. Each front end adds its own branches and loops."""

    def __init__(self) -> None:
        self._count = 0
        self._loops: list[str] = []  # the names that hold the enclosing loops
        self._chains: dict[ast.stmt, str] = {}  # for each statement directly under an `else`, its chain's first `if`

    def _fresh(self) -> str:
        self._count += 1
        return f"_ascendsim_{self._count}"

    def _else_arm(self, node: ast.If, arms: str) -> str:
        """The template that runs OTHERWISE. Call it before visiting the node's statements.

        Python nests only 20 `with` blocks, so all the `else` arms of a chain of `elif`s share one.
        """
        first = self._chains.get(node, arms)
        self._chains |= dict.fromkeys(node.orelse, first)
        arm = f"if {arms}_open.enter_context({arms}.arm(False)): OTHERWISE"
        if first == arms:
            return f"\nwith FLOW.stack() as {arms}_open:\n {arm}"
        return f"\n{arms}_open = {first}_open.enter_context(FLOW.stack())\n{arm}\n{arms}_open.close()"

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        self.generic_visit(node)
        node.body = fill("_ascendsim_depth = FLOW.depth()", node) + node.body
        return node

    def visit_Return(self, node: ast.Return) -> Any:
        value = self.visit(node.value) if node.value else ast.copy_location(ast.Constant(None), node)
        return fill("return FLOW.leave(_ascendsim_depth, VALUE)", node, VALUE=value)

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        self.generic_visit(node)
        template = f"FLOW.{'both' if isinstance(node.op, ast.And) else 'either'}(A, lambda: B)"
        return functools.reduce(lambda a, b: expression(template, node, A=a, B=b), node.values)

    def visit_Compare(self, node: ast.Compare) -> Any:
        if len(node.ops) == 1:
            return self.generic_visit(node)
        lefts = [node.left, *node.comparators]
        pairs = [ast.Compare(a, [op], [b]) for a, op, b in zip(lefts, node.ops, node.comparators, strict=False)]
        chain = ast.BoolOp(ast.And(), [ast.copy_location(pair, node) for pair in pairs])
        return self.visit(ast.copy_location(chain, node))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        self.generic_visit(node)
        return expression("FLOW.negate(A)", node, A=node.operand) if isinstance(node.op, ast.Not) else node

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        self.generic_visit(node)
        return expression("FLOW.choose(C, lambda: A, lambda: B)", node, C=node.test, A=node.body, B=node.orelse)


def _remember_command(function: types.FunctionType) -> None:
    """Under `python -c` the source is on the command line, where `inspect` does not look."""
    name = function.__code__.co_filename
    if name == "<string>" and sys.argv[:1] == ["-c"] and function.__module__ == "__main__":
        command = "".join(sys.orig_argv[-len(sys.argv) :][:1])
        if f"def {function.__name__}" in command:
            linecache.cache[name] = len(command), None, f"{command}\n".splitlines(keepends=True), name


def _remember_file(name: str) -> None:
    """Python runs a file whose comments are not UTF-8, such as one saved as GBK, but `inspect` cannot read it."""
    linecache.checkcache(name)
    if not linecache.getlines(name) and os.path.isfile(name):
        lines, status = [f"{line}\n" for line in read_text(name).split("\n")], os.stat(name)
        linecache.cache[name] = status.st_size, status.st_mtime, lines, name


def _limit_chains(definition: ast.FunctionDef, file: str) -> None:
    counts: dict[ast.AST, int] = {}
    for node in ast.walk(definition):
        if isinstance(node, ast.If):
            if (count := counts.get(node, 0) + 1) > _MOST_BRANCHES:
                message = f"an `if` has more than {_MOST_BRANCHES} branches. Split it, or look the values up in a table"
                raise kernel_error("limit", message, Location(file, node.lineno))
            counts |= dict.fromkeys(node.orelse, count)


def parse_function(function: types.FunctionType) -> ast.FunctionDef | None:
    """The function's definition at its true lines, bare of decorators, defaults and annotations."""
    _remember_command(function)
    _remember_file(function.__code__.co_filename)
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
    _limit_chains(definition, function.__code__.co_filename)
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
    outer = fill(f"def outer({', '.join(cells)}): BODY", definition, BODY=[definition])
    module, flags = ast.Module(outer, []), code.co_flags & __future__.annotations.compiler_flag
    try:
        compiled = compile(ast.fix_missing_locations(module), code.co_filename, "exec", flags)
    except SyntaxError as error:
        if "nested" not in error.msg:
            raise
        where = Location(code.co_filename, error.lineno or code.co_firstlineno)
        raise kernel_error("limit", "loops or branches are nested too deeply. Flatten some", where) from None
    for _ in range(2):
        compiled = next(const for const in compiled.co_consts if isinstance(const, types.CodeType))
    compiled = compiled.replace(co_name=code.co_name, co_qualname=code.co_qualname)
    closure = tuple(cells[name] for name in compiled.co_freevars)
    new = types.FunctionType(compiled, function.__globals__, function.__name__, function.__defaults__, closure)
    new.__kwdefaults__, new.__doc__ = function.__kwdefaults__, function.__doc__
    new.__annotations__, new.__qualname__ = function.__annotations__, function.__qualname__
    return new
