"""Compiles one side's statements to a Python generator, which is far quicker than walking the tree.

The generator yields `(instr, payload)`. The payload is the GM offset of a move, the `data` of a call
(after the offset, if it has both), the number of scalar operations for SCALARS, or the pass number for
ITERATION.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .._diagnostics import Location
from .._ops.base import Flag, Scope
from .._program.arithmetic import FORMS, NAMESPACE
from .._program.machine import Space
from .._program.nodes import (
    CORE,
    LANE,
    Assign,
    Branch,
    Call,
    Jump,
    Loop,
    Ref,
    Statement,
    Variable,
    calls,
    leaves,
    reads,
    walk,
)


def key_variables(call: Call) -> list[tuple[Variable, int]]:
    """What selects a call's instruction: each variable, and the slot count it is taken modulo (or 0)."""
    found: list[tuple[Any, int]] = []
    for leaf in leaves(tuple(call.args.values())):
        if not isinstance(leaf, Ref):
            found.append((leaf, 0))
        elif leaf.buffer.space is not Space.GM:
            found.append((leaf.offset_bytes, 0))
            if leaf.buffer.slots > 1:
                found.append((leaf.slot, leaf.buffer.slots))
    return list(dict.fromkeys(entry for entry in found if isinstance(entry[0], Variable)))


def gm_ref(call: Call) -> Ref | None:
    return next((ref for ref in call.refs if ref.buffer.space is Space.GM), None)


def crosses_units(call: Call) -> bool:
    flag = call.args.get("flag")
    return isinstance(flag, Flag) and flag.scope is not Scope.UNIT


def can_break(loop: Loop) -> bool:
    def search(block: list[Statement]) -> bool:
        return any(
            (isinstance(node, Jump) and node.kind == "break")
            or (isinstance(node, Branch) and (search(node.then) or search(node.otherwise)))
            for node in block
        )

    return search(loop.body)


def scalar_ops(block: list[Statement]) -> int:
    """What a block itself costs S: its arithmetic and its jumps. Copies cost nothing once compiled."""
    return sum(not isinstance(node, Call) and not (isinstance(node, Assign) and node.op == "copy") for node in block)


def _main_loops(body: list[Statement]) -> set[Loop]:
    """The loops whose passes a reader would call iterations: the innermost that hand off, or else load."""
    loops = [node for node in walk(body) if isinstance(node, Loop)]
    for test in (crosses_units, gm_ref):
        marked = {loop for loop in loops if any(map(test, calls(loop.body)))}
        if marked:
            return {loop for loop in marked if marked.isdisjoint(walk(loop.body))}
    return set()


class Emitter:
    """Writes the source of `stream(core, lane, host)`.

    `host.passes(loop, start, stop, step, weight)` gives a loop's indices, `host.read()` the value of the
    scalar read just yielded, and `host.out_of_bounds(call, what, low, high, size)` raises.
    """

    def __init__(self, body: list[Statement], cache_for: Callable[[Call], Any], constants: dict[str, Any]) -> None:
        self.lines: list[str] = []
        self.locations: list[Location | None] = []  # of each line
        self.namespace: dict[str, Any] = NAMESPACE | constants
        self._body = body
        self._cache_for = cache_for
        self._main_loops = _main_loops(body)
        self._depth = 0
        self._location: Location | None = None

    def compile(self, units: int = 1) -> Callable[..., Iterator[Any]]:
        """`units` is how many will run it."""
        self.line("def stream(core, lane, host):")
        with self.indented():
            used = {variable for node in walk(self._body) for variable in reads(node)} - {CORE, LANE}
            self.line("; ".join(["passes = host.passes", *sorted(f"{variable} = 0" for variable in used)]))
            self.block(self._body, str(units))
            self.line("yield from ()")
        exec(compile("\n".join(self.lines), "<ascendsim stream>", "exec"), self.namespace)
        return self.namespace["stream"]  # type: ignore[no-any-return]

    def line(self, text: str) -> None:
        self.lines.append(" " * self._depth + text)
        self.locations.append(self._location)

    @contextmanager
    def indented(self) -> Iterator[None]:
        self._depth += 1
        before = len(self.lines)
        yield
        if len(self.lines) == before:
            self.line("pass")
        self._depth -= 1

    def name(self, value: Any) -> str:
        """Source text for a variable, a number or any other object."""
        if isinstance(value, Variable):
            return value.name
        if type(value) in (int, bool) or (type(value) is float and math.isfinite(value)):
            return f"({value!r})" if value < 0 else repr(value)
        name = f"k{len(self.namespace)}"
        self.namespace[name] = value
        return name

    def block(self, block: list[Statement], weight: str) -> None:
        """`weight` is the source for how often the block is sure to run, or "1" if that is unknown."""
        if count := scalar_ops(block):
            self.line(f"yield SCALARS, {count}")
        for node in block:
            self._location = node.location
            if isinstance(node, Assign):
                self.line(f"{node.target} = {FORMS[node.op].format(*map(self.name, node.operands))}")
            elif isinstance(node, Call):
                self.call(node)
            elif isinstance(node, Loop):
                self.loop(node, weight)
            elif isinstance(node, Branch):
                self.branch(node)
            else:
                self.line(node.kind)

    def branch(self, node: Branch) -> None:
        self.line(f"if {self.name(node.condition)}:")
        with self.indented():
            self.block(node.then, "1")
        if node.otherwise:
            self.line("else:")
            with self.indented():
                self.block(node.otherwise, "1")

    def loop(self, node: Loop, weight: str) -> None:
        bounds = ", ".join(map(self.name, (node.start, node.stop, node.step)))
        indices = f"{node.index}_all"
        self.line(f"{indices}, {node.index}_weight = passes({self.name(node)}, {bounds}, {weight})")
        if node in self._main_loops:
            self.line(f"for {node.index}_pass, {node.index} in enumerate({indices}):")
        else:
            self.line(f"for {node.index} in {indices}:")
        with self.indented():
            if node in self._main_loops:
                self.line(f"yield ITERATION, {node.index}_pass")
            skips = any(isinstance(inner, Jump) for inner in walk(node.body))
            self.block(node.body, "1" if skips else f"{node.index}_weight")

    def call(self, node: Call) -> None:
        for low, high, size, what in dict.fromkeys(bound for ref in node.refs for bound in ref.bounds):
            if any(isinstance(x, Variable) for x in (low, high, size)) or not 0 <= low <= high <= size:  # type: ignore[operator]
                sizes = ", ".join(map(self.name, (low, high, size)))
                test = " <= ".join(map(self.name, (0, low, high, size)))
                self.line(f"if not {test}: host.out_of_bounds({self.name(node)}, {self.name(what)}, {sizes})")
        parts = [f"{variable} % {slots}" if slots else f"{variable}" for variable, slots in key_variables(node)]
        key = parts[0] if len(parts) == 1 else f"({', '.join(parts)})"
        payload = [self.name(value) for value in node.data]
        instr = f"{self.name(self._cache_for(node))}[{key}]"
        if (ref := gm_ref(node)) is not None:
            offset = self.name(ref.offset_bytes)
            self.line(f"instr = {instr}")
            self.line(f"if not 0 <= {offset} <= instr.last_offset: host.outside_tensor(instr, {offset})")
            self.line(f"yield instr, {'(' + ', '.join([offset, *payload]) + ')' if payload else offset}")
        else:
            self.line(f"yield {instr}, ({''.join(f'{value}, ' for value in payload)})")
        if node.result is not None:
            self.line(f"{node.result} = host.read()")
