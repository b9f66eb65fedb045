"""Cuts a program down to what one side runs: constants folded, dead branches and scalars dropped."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from .._isa.machine import Side
from .arithmetic import fold
from .nodes import (
    IS_CUBE,
    LANE,
    Assign,
    Branch,
    Call,
    Jump,
    Loop,
    Program,
    Ref,
    Statement,
    Variable,
    calls,
    reads,
    unsure,
    walk,
)

_IDENTITIES = {"add": 0, "mul": 1}


def specialise(program: Program, side: Side) -> list[Statement]:
    """The statements of `side`, as new nodes. The program is left unchanged."""
    constants: dict[Variable, Any] = {IS_CUBE: side is Side.CUBE}
    if side is Side.CUBE:
        constants[LANE] = 0
    if not any(call.side in (side, Side.BOTH) for call in calls(program.body)):
        return []
    body = _Folder(program.body, side, constants).block(program.body)
    while True:
        nodes = list(walk(body))
        body = _prune(body, depends_on(body, (v for s in nodes if not isinstance(s, Assign) for v in reads(s))))
        # Only a loop or a branch that has gone can leave more scalars dead.
        if _blocks(walk(body)) == _blocks(nodes):
            return body


def _blocks(statements: Iterable[Statement]) -> int:
    return sum(type(statement) in (Loop, Branch) for statement in statements)


def depends_on(body: list[Statement], roots: Iterable[Variable]) -> set[Variable]:
    """`roots` and every variable that is assigned, directly or not, into one of them."""
    sources: dict[Variable, list[Variable]] = defaultdict(list)
    for statement in walk(body):
        if isinstance(statement, Assign):
            sources[statement.target] += reads(statement)
    found: set[Variable] = set()
    pending = list(roots)
    while pending:
        variable = pending.pop()
        if variable not in found:
            found.add(variable)
            pending += sources[variable]
    return found


def steering_reads(body: list[Statement]) -> list[Call]:
    """The scalar reads whose value can change control flow, an address or a size, and so the timing."""
    loads = [s for s in walk(body) if isinstance(s, Call) and s.result is not None]
    if not loads:
        return []
    roots = (v for s in walk(body) if not isinstance(s, Assign) for v in reads(s, data=False))
    steering = depends_on(body, roots)
    return [load for load in loads if load.result in steering]


class _Folder:
    def __init__(self, body: list[Statement], side: Side, constants: dict[Variable, Any]) -> None:
        self.side = side
        self.constants = constants
        # The distinct ways in which each variable is set. Copies of one number count as one.
        self.writes: dict[Variable | None, set[Any]] = defaultdict(set)
        for statement in walk(body):
            if isinstance(statement, Assign):
                self.writes[statement.target].add(statement.operands if statement.op == "copy" else statement)
            elif isinstance(statement, Loop):
                self.writes[statement.index].add(statement)
            elif isinstance(statement, Call):
                self.writes[statement.result].add(statement)

    def value(self, value: Any) -> Any:
        kind = type(value)
        if kind is Variable:
            return self.constants.get(value, value)
        if kind is Ref:
            if not value.bounds and type(value.offset_bytes) is type(value.slot) is int:
                return value
            bounds = unsure(self.value(value.bounds))
            return Ref(value.buffer, value.dtype, self.value(value.offset_bytes), self.value(value.slot), bounds)
        if not isinstance(value, tuple):
            return value
        return tuple.__new__(kind, [item if type(item) is int else self.value(item) for item in value])

    def block(self, block: list[Statement]) -> list[Statement]:
        return [folded for statement in block for folded in self.statement(statement)]

    def statement(self, node: Statement) -> list[Statement]:
        if isinstance(node, Assign):
            return self.assign(node)
        if isinstance(node, Call):
            if node.side not in (self.side, Side.BOTH):
                return []
            args = {name: arg if type(arg) is int else self.value(arg) for name, arg in node.args.items()}
            return [Call(node.op, self.side, args, node.location, self.value(node.data), node.result, node.sync)]
        if isinstance(node, Loop):
            start, stop, step = self.value((node.start, node.stop, node.step))
            return [Loop(node.index, start, stop, step, node.location, self.block(node.body))]
        if isinstance(node, Branch):
            condition = self.value(node.condition)
            if not isinstance(condition, Variable):
                return self.block(node.then if condition else node.otherwise)
            return [Branch(condition, node.location, self.block(node.then), self.block(node.otherwise))]
        return [node]

    def assign(self, node: Assign) -> list[Statement]:
        op, operands = node.op, self.value(node.operands)
        if Variable not in map(type, operands):
            value = fold(op, operands)
            if value is not None and len(self.writes[node.target]) == 1:
                self.constants[node.target] = value
                return []
        elif op in _IDENTITIES:
            kept = [x for x in operands if type(x) is not int or x != _IDENTITIES[op]]
            if len(kept) == 1:
                op, operands = "copy", tuple(kept)
        return [Assign(node.target, op, operands, node.location)]


def _prune(block: list[Statement], live: set[Variable]) -> list[Statement]:
    kept: list[Statement] = []
    for node in block:
        if isinstance(node, Call):
            needed = True
        elif isinstance(node, Loop):
            node = replace(node, body=_prune(node.body, live))
            needed = node.index in live and _index_escapes(node, block)
            needed = needed or any(not isinstance(s, Branch | Jump | Loop) for s in walk(node.body))
        elif isinstance(node, Branch):
            node = replace(node, then=_prune(node.then, live), otherwise=_prune(node.otherwise, live))
            needed = bool(node.then or node.otherwise)
        else:
            needed = not isinstance(node, Assign) or node.target in live
        if needed:
            kept.append(node)
    return kept


def _index_escapes(loop: Loop, block: list[Statement]) -> bool:
    """Whether a statement beside the loop reads its index, as after a search that ends in `break`."""
    others = [s for s in block if not (isinstance(s, Loop) and s.index is loop.index)]
    return any(loop.index in reads(statement) for statement in walk(others))
