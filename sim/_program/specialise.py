"""Cuts a program down to what one side runs: constants folded, dead branches and scalars dropped."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from .._isa.machine import Side
from .._isa.operands import map_leaves
from .arithmetic import fold
from .nodes import IS_CUBE, LANE, Assign, Branch, Call, Jump, Loop, Program, Ref, Statement, Variable, reads, walk

_IDENTITIES = {"add": 0, "mul": 1}


def specialise(program: Program, side: Side) -> list[Statement]:
    """The statements of `side`, as new nodes. The program is left unchanged."""
    constants: dict[Variable, Any] = {IS_CUBE: side is Side.CUBE}
    if side is Side.CUBE:
        constants[LANE] = 0
    body = _Folder(program.body, side, constants).block(program.body)
    while True:
        live = depends_on(body, (v for s in walk(body) if not isinstance(s, Assign) for v in reads(s)))
        pruned = _prune(body, live)
        if sum(1 for _ in walk(pruned)) == sum(1 for _ in walk(body)):
            return pruned
        body = pruned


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

    def value(self, leaf: Any) -> Any:
        if isinstance(leaf, Variable):
            return self.constants.get(leaf, leaf)
        if isinstance(leaf, Ref):
            offset, slot, bounds = map_leaves((leaf.offset_bytes, leaf.slot, leaf.bounds), self.value)
            return Ref(leaf.buffer, leaf.dtype, offset, slot, bounds)
        return leaf

    def block(self, block: list[Statement]) -> list[Statement]:
        return [folded for statement in block for folded in self.statement(statement)]

    def statement(self, node: Statement) -> list[Statement]:
        if isinstance(node, Assign):
            return self.assign(node)
        if isinstance(node, Call):
            if node.side not in (self.side, Side.BOTH):
                return []
            args = {name: map_leaves(arg, self.value) for name, arg in node.args.items()}
            return [replace(node, side=self.side, args=args, data=map_leaves(node.data, self.value))]
        if isinstance(node, Loop):
            start, stop, step = map_leaves((node.start, node.stop, node.step), self.value)
            return [Loop(node.index, start, stop, step, node.location, self.block(node.body))]
        if isinstance(node, Branch):
            condition = self.value(node.condition)
            if not isinstance(condition, Variable):
                return self.block(node.then if condition else node.otherwise)
            return [Branch(condition, node.location, self.block(node.then), self.block(node.otherwise))]
        return [node]

    def assign(self, node: Assign) -> list[Statement]:
        op, operands = node.op, map_leaves(node.operands, self.value)
        if not any(isinstance(operand, Variable) for operand in operands):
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
        if isinstance(node, Loop):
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
