"""Rewrites a @jit function so that its control flow can be traced.

Beyond what the kernel language needs, each loop and branch is told which names it assigns, and rebinds them.
`return`, `break` and `continue` under an `if` are removed by moving what follows into the other arm.
"""

import ast
import copy
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ...rewriting import FLOW, Rewriter, expression, fill, parse_function, rebuild
from .flow import BUILTINS, TileFlow

_RESULT = "_ascendsim_result"
Statements = list[ast.stmt]


def _targets(node: ast.AST) -> Iterator[ast.expr]:
    """The names and items that are assigned in the node's own scope."""
    if isinstance(node, ast.Name | ast.Subscript) and isinstance(node.ctx, ast.Store):
        yield node
    for child in () if isinstance(node, ast.FunctionDef | ast.comprehension) else ast.iter_child_nodes(node):
        yield from _targets(child)


def _assigned(statements: Sequence[ast.AST], items: bool = False) -> tuple[str, ...]:
    """The names that these statements bind; with `items`, also those whose items they set."""
    names = []
    for node in (node for statement in statements for node in _targets(statement)):
        while items and isinstance(node, ast.Subscript):
            node = node.value
        names += [node.id] if isinstance(node, ast.Name) else []
    return tuple(dict.fromkeys(names))


def _exits(statement: ast.stmt, kinds: tuple[type, ...]) -> bool:
    if isinstance(statement, ast.If):
        return any(_exits(inner, kinds) for inner in (*statement.body, *statement.orelse))
    return isinstance(statement, kinds)


def _without_exits(statements: Statements, kinds: tuple[type, ...], instead: Callable[[Any], Statements]) -> Statements:
    for i, statement in enumerate(statements):
        if isinstance(statement, kinds):
            return statements[:i] + instead(statement)
        if isinstance(statement, ast.If) and _exits(statement, kinds):
            statement.body, statement.orelse = (
                _without_exits(arm + copy.deepcopy(statements[i + 1 :]), kinds, instead)
                for arm in (statement.body, statement.orelse)
            )
            return statements[: i + 1]
    return statements


class _TileRewriter(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self._locals: set[str] = set()

    def _names(self, statements: Statements) -> tuple[str, ...]:
        return tuple(name for name in _assigned(statements, items=True) if name in self._locals)

    @staticmethod
    def _rebind(names: tuple[str, ...], source: str, indent: str = "") -> str:
        lines = [f"_ascendsim_new = {source}"]
        lines += [f"if {name!r} in _ascendsim_new: {name} = _ascendsim_new[{name!r}]" for name in names]
        return "".join(f"\n{indent}{line}" for line in lines)

    def _statements(self, statements: Statements) -> Statements:
        return self.generic_visit(ast.Module(statements, [])).body  # type: ignore[attr-defined, no-any-return]

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        def keep(exit: ast.Return) -> Statements:
            return fill(f"{_RESULT} = VALUE", exit, VALUE=exit.value) if exit.value else []

        outer = self._locals
        parameters = (argument.arg for argument in ast.walk(node.args) if isinstance(argument, ast.arg))
        self._locals = {_RESULT, *parameters, *_assigned(node.body)}
        body = self._statements(_without_exits(node.body, (ast.Return,), keep))
        self._locals = outer
        node.body = fill(f"_ascendsim_depth = FLOW.depth()\n{_RESULT} = None\nBODY\nreturn {_RESULT}", node, BODY=body)
        return node

    def visit_Name(self, node: ast.Name) -> Any:
        """A name that holds a `ConstExpr` reads as its value."""
        is_read = isinstance(node.ctx, ast.Load) and not node.id.startswith("_ascendsim")
        return expression("FLOW.plain(NAME)", node, NAME=node) if is_read else node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        unwraps = node.attr == "value" and isinstance(node.value, ast.Name)
        return node if unwraps else self.generic_visit(node)

    def visit_MatchValue(self, node: ast.pattern) -> Any:
        return node  # a pattern cannot hold a call

    visit_MatchClass = visit_MatchMapping = visit_MatchValue

    def visit_If(self, node: ast.If) -> Any:
        names, arms = self._names(node.body + node.orelse), self._fresh()
        template = f"{arms} = FLOW.branch(TEST, {names!r}, locals())"
        for arm in (f"\nwith {arms}.arm(True) as {arms}_on:\n if {arms}_on: THEN", self._else_arm(node, arms)):
            template += arm + self._rebind(names, f"{arms}.at_end(locals())")
        then, otherwise = self._statements(node.body), self._statements(node.orelse)
        return fill(template, node, TEST=self.visit(node.test), THEN=then, OTHERWISE=otherwise)

    def _loop(self, node: ast.For | ast.While, start: str, test: str, **parts: Any) -> Statements:
        loop = self._fresh()
        own = _assigned([node.target]) if isinstance(node, ast.For) else ()
        names = tuple(name for name in self._names(node.body) if name not in own)
        body = _without_exits(
            node.body,
            (ast.Break, ast.Continue),
            lambda exit: fill(f"{loop}.stop()", exit) if isinstance(exit, ast.Break) else [],
        )
        self._loops.append(loop)
        body = self._statements(body)
        self._loops.pop()
        template = (
            f"{loop} = {start}{names!r}, locals())\nfor TARGET in {loop}:"
            + self._rebind(names, f"{loop}.at_start()", " ")
            + f"\n {test.format(loop)}\n BODY\n {loop}.at_end(locals())"
            + self._rebind(names, f"{loop}.after()")
            + f"\nif not {loop}.stopped: OTHERWISE" * bool(node.orelse)
        )
        return fill(template, node, BODY=body, OTHERWISE=self._statements(node.orelse), **parts)

    def visit_For(self, node: ast.For) -> Any:
        return self._loop(node, "FLOW.iterate(ITERABLE, ", "pass", ITERABLE=self.visit(node.iter), TARGET=node.target)

    def visit_While(self, node: ast.While) -> Any:
        unused = ast.copy_location(ast.Name("_ascendsim_pass", ast.Store()), node)
        return self._loop(node, "FLOW.repeat(", "FLOW.go_on({}, TEST)", TEST=self.visit(node.test), TARGET=unused)

    def visit_Break(self, node: ast.Break | ast.Continue) -> Any:
        return [*fill(f"{self._loops[-1]}.jump()", node), node]

    visit_Continue = visit_Break

    def visit_Assert(self, node: ast.Assert) -> Any:
        self.generic_visit(node)
        return fill(f"FLOW.check(TEST, {'MESSAGE' if node.msg else None})", node, TEST=node.test, MESSAGE=node.msg)


def rewrite(function: types.FunctionType) -> types.FunctionType:
    """`function` with traceable control flow. Without source, as at a bare prompt, it stays as it is."""
    definition = parse_function(function)
    if definition is None:
        return function
    code = function.__code__
    extra: dict[str, Any] = {
        name: meaning for name, meaning in BUILTINS.items() if name not in (*function.__globals__, *code.co_freevars)
    }
    return rebuild(function, _TileRewriter().visit(definition), extra | {FLOW: TileFlow(), "locals": locals})
