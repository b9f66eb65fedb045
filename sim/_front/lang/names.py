"""Warns where a rebound Python name does not mean what the text suggests.

A loop's body and both arms of a branch are recorded once, so a name always means its latest binding in the text:

    total = total + x      # in a loop: every pass starts from the first `total`
    if c: rows = Var(16)
    else: rows = Var(4)    # afterwards `rows` is this one, whichever arm ran
"""

import ast
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, TypeVar

from ..._diagnostics import Diagnostic, Location
from ..._program.builder import user_location
from ..._program.nodes import Branch, Loop
from .recorder import is_recording, recorder
from .scalars import Var
from .tensors import View

T = TypeVar("T")
NAMES = "_ascendsim_names"
_Arm = tuple[Branch, bool]


def _open_arms() -> list[_Arm]:
    blocks = recorder().blocks
    inner = [(outer[-1], block) for outer, block in pairwise(blocks) if outer]
    return [(node, block is node.then) for node, block in inner if isinstance(node, Branch)]


@dataclass
class _Binding:
    value: Any
    location: Location
    loops: list[Loop]
    arms: list[_Arm]
    hides: bool = False  # an earlier binding that would still hold if this one's arm were skipped
    read_in: set[Loop] = field(default_factory=set)


class Names:
    """The bindings of one call of a rewritten function."""

    def __init__(self) -> None:
        self._bindings: dict[str, _Binding] = {}

    def bind(self, /, **values: Any) -> None:
        for name, value in values.items() if is_recording() else ():
            old = self._bindings.get(name)
            if not isinstance(value, Var | View | int | float) and not _is_register(value):
                self._bindings.pop(name, None)
            elif old is None or not _same(old.value, value):
                new = self._bindings[name] = _Binding(value, user_location(), list(recorder().loops), _open_arms())
                if old is not None:
                    self._replace(name, old, new)

    def forget(self, *names: str) -> None:
        for name in names:
            self._bindings.pop(name, None)

    def _replace(self, name: str, old: _Binding, new: _Binding) -> None:
        entered = [loop for loop in new.loops if loop in old.read_in and loop not in old.loops]
        if any(not (_is_register(old.value) and old.value._is_written_in(loop)) for loop in entered):
            _warn(
                f"`{name}` is rebound in a run-time loop, whose body is recorded once, so every pass starts from "
                f"its value before the loop. {_mend(name, new.value, 'loop')}",
                new.location,
            )
        new.hides = old.hides if old.arms == new.arms else _same_branches(old.arms, new.arms)

    def read(self, name: str, value: T) -> T:
        binding = self._bindings.get(name)
        if binding is None or not is_recording() or not _same(binding.value, value):
            return value
        binding.read_in.update(recorder().loops)
        if not binding.hides:
            return value
        arms = _open_arms()
        # Under a later branch of its own the author may have repeated the condition, so that is let pass.
        if arms != binding.arms and len(arms) <= len(binding.arms) and _same_branches(arms, binding.arms):
            binding.hides = False
            _warn(
                f"`{name}` means its binding on line {binding.location.line} here, even when that arm of the "
                f"run-time branch was skipped. {_mend(name, value, 'branch')}",
                user_location(),
                binding.location,
            )
        return value


def _same_branches(a: list[_Arm], b: list[_Arm]) -> bool:
    """As far as both go, whichever the arms."""
    return all(x[0] is y[0] for x, y in zip(a, b, strict=False))


def _is_register(value: Any) -> bool:
    """Or an expression of registers. Their module imports this one."""
    return hasattr(type(value), "_is_written_in")


def _same(a: Any, b: Any) -> bool:
    return a is b or (isinstance(a, int | float) and isinstance(b, int | float) and a == b)


def _mend(name: str, value: Any, construct: str) -> str:
    if isinstance(value, View):
        return "Choose the tensor with a Var instead, as a slot index or an offset"
    kind = "Reg" if _is_register(value) else "Var"
    return f"Make it a {kind} before the {construct}, and change it with `{name} <<= ...` or `{name} += ...`"


def _warn(message: str, *locations: Location) -> None:
    found = Diagnostic("rebound-name", "warning", message, locations)
    if found not in recorder().program.diagnostics:
        recorder().report(found)


def _stored(*nodes: ast.AST) -> list[str]:
    names = (name for node in nodes for name in ast.walk(node) if isinstance(name, ast.Name))
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]


def _call(method: str, like: ast.AST, *args: ast.expr, names: tuple[str, ...] = ()) -> ast.Call:
    keywords = [ast.keyword(name, ast.Name(name, ast.Load())) for name in names]
    call = ast.Call(ast.Attribute(ast.Name(NAMES, ast.Load()), method, ast.Load()), list(args), keywords)
    for node in ast.walk(call):
        if not hasattr(node, "lineno"):
            ast.copy_location(node, like)
    return call


class NameFollower(ast.NodeTransformer):
    """Makes a function tell its `Names` about each binding and reading of a name that it binds more than once."""

    def __init__(self) -> None:
        self._followed: set[str] = set()

    def _bind(self, names: list[str], like: ast.AST) -> list[ast.stmt]:
        followed = tuple(dict.fromkeys(name for name in names if name in self._followed))
        return [ast.copy_location(ast.Expr(_call("bind", like, names=followed)), like)] if followed else []

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        outer, parameters = self._followed, [arg.arg for arg in ast.walk(node.args) if isinstance(arg, ast.arg)]
        bound = parameters + _stored(*node.body)
        self._followed = {name for name in bound if bound.count(name) > 1}
        node.body = self._bind(parameters, node) + self.generic_visit(ast.Module(node.body, [])).body  # type: ignore[attr-defined]
        self._followed = outer
        return node

    def visit_Name(self, node: ast.Name) -> Any:
        if node.id in self._followed and isinstance(node.ctx, ast.Load):
            return _call("read", node, ast.Constant(node.id), node)
        return node

    def visit_Assign(self, node: ast.Assign) -> Any:
        return [self.generic_visit(node), *self._bind(_stored(*node.targets), node)]

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        names = _stored(node.target)
        reads = [self.visit(ast.copy_location(ast.Name(name, ast.Load()), node)) for name in names]
        before = [ast.copy_location(ast.Expr(read), node) for read in reads]
        return [*before, self.generic_visit(node), *self._bind(names, node)]

    def visit_For(self, node: ast.For) -> Any:
        self.generic_visit(node)
        forget = [ast.Constant(name) for name in _stored(node.target) if name in self._followed]
        if forget:
            fresh = ast.copy_location(ast.Expr(_call("forget", node, *forget)), node)
            node.body = [fresh, *self._bind(_stored(node.target), node), *node.body]
        return node

    def _leave_alone(self, node: ast.AST) -> Any:
        return node

    visit_ClassDef = visit_MatchValue = visit_MatchClass = visit_MatchMapping = _leave_alone
