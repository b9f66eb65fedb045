"""Compiles one side's statements to a Python generator of its `Stream`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .._isa.flags import Flag, Scope
from .._isa.instr import NEW_PASS, SCALAR_WORK
from .._isa.machine import Space, Unit
from .._isa.operands import leaves
from .._program.arithmetic import FREE
from .._program.emitter import Emitter
from .._program.nodes import CORE, LANE, Assign, Branch, Call, Jump, Loop, Ref, Statement, Variable, calls, reads, walk
from .._workload.protocol import Stream
from .host import Host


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
    """What a block itself costs S: its arithmetic and its jumps."""
    return sum(not isinstance(node, Call) and not (isinstance(node, Assign) and node.op in FREE) for node in block)


def _main_loops(body: list[Statement]) -> set[Loop]:
    """The loops whose passes a reader would call iterations: the innermost that hand off, or else load."""
    loops = [node for node in walk(body) if isinstance(node, Loop)]
    for test in (crosses_units, gm_ref):
        marked = {loop for loop in loops if any(map(test, calls(loop.body)))}
        if marked:
            return {loop for loop in marked if marked.isdisjoint(walk(loop.body))}
    return set()


class StreamEmitter(Emitter):
    """Writes `stream(core, lane, host)`, where `host` is a `Host`. `cache_for` gives a call's instructions."""

    def __init__(self, body: list[Statement], cache_for: Callable[[Call], Any]) -> None:
        super().__init__({"SCALAR_WORK": SCALAR_WORK, "NEW_PASS": NEW_PASS})
        self._body = body
        self._cache_for = cache_for
        self._main_loops = _main_loops(body)
        self._weight = "1"  # source for how often the block being written is sure to run; "1" if that is unknown

    def compile(self, units: int = 1) -> Callable[[Unit, Host], Stream]:
        """`units` is how many will run it."""
        with self.under("def stream(core, lane, host)"):
            used = {variable for node in walk(self._body) for variable in reads(node)} - {CORE, LANE}
            self.line("; ".join(["passes = host.passes", *sorted(f"{variable} = 0" for variable in used)]))
            with self.weighing(str(units)):
                self.block(self._body)
            self.line("yield from ()")
        self.define()
        return lambda unit, host: self.explained(self.namespace["stream"](unit.core, unit.lane, host))

    @contextmanager
    def weighing(self, weight: str) -> Iterator[None]:
        outer, self._weight = self._weight, weight
        yield
        self._weight = outer

    def block(self, block: list[Statement]) -> None:
        if count := scalar_ops(block):
            self.line(f"yield SCALAR_WORK, {count}")
        super().block(block)

    def branch(self, node: Branch) -> None:
        with self.weighing("1"):
            super().branch(node)

    def loop(self, node: Loop) -> None:
        index, bounds = node.index, self.names(node, node.start, node.stop, node.step)
        self.line(f"{index}_all, {index}_weight = passes({bounds}, {self._weight})")
        numbered = node in self._main_loops
        with self.under(
            f"for {index}_pass, {index} in enumerate({index}_all)" if numbered else f"for {index} in {index}_all"
        ):
            skips = any(isinstance(inner, Jump) for inner in walk(node.body))
            self.one_pass(node, "1" if skips else f"{index}_weight")

    def one_pass(self, node: Loop, weight: str) -> None:
        if node in self._main_loops:
            self.line(f"yield NEW_PASS, {node.index}_pass")
        with self.weighing(weight):
            self.block(node.body)

    def call(self, node: Call) -> None:
        for low, high, size, what in dict.fromkeys(bound for ref in node.refs for bound in ref.bounds):
            if any(isinstance(x, Variable) for x in (low, high, size)) or not 0 <= low <= high <= size:  # type: ignore[operator]
                test = " <= ".join(map(self.name, (0, low, high, size)))
                self.line(f"if not {test}: host.out_of_bounds({self.names(node, what, low, high, size)})")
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
