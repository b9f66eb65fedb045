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
from typing import Any

from .._program.builder import error_here

FLOW = "_ascendsim_flow"


class Flow:
    """What rewritten code calls. Each front end adds the methods that its `Rewriter` names."""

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

    def _fresh(self) -> str:
        self._count += 1
        return f"_ascendsim_{self._count}"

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
    outer = fill(f"def outer({', '.join(cells)}): BODY", definition, BODY=[definition])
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
