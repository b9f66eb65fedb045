"""Compiles one side's statements to a Python generator of its `Stream`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import filterfalse, groupby
from typing import Any

from .._isa.flags import Flag, Scope
from .._isa.instr import NEW_PASS, SCALAR_WORK
from .._isa.machine import Space, Unit
from .._program.arithmetic import FREE
from .._program.emitter import Emitter
from .._program.nodes import CORE, LANE, Assign, Branch, Call, Jump, Loop, Ref, Statement, Variable, calls, reads, walk
from .._workload.protocol import Stream
from .host import Host
from .templates import Templates

_LONG_RUN = 8  # so many constant calls in a row are kept as data, since compiling them costs more than it saves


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
    """Writes `stream(core, lane, host)`, where `host` is a `Host`."""

    def __init__(self, body: list[Statement], templates: Templates) -> None:
        super().__init__({"SCALAR_WORK": SCALAR_WORK, "NEW_PASS": NEW_PASS})
        self._body = body
        self._templates = templates
        self._main_loops = _main_loops(body)
        self._weight = "1"  # source for how often the block being written is sure to run; "1" if that is unknown

    def compile(self, units: int = 1) -> Callable[[Unit, Host], Stream]:
        """`units` is how many will run it."""
        with self.under("def stream(core, lane, host)"):
            used = self._read_before_set()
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
        for is_constant, group in groupby(block, self._is_constant):
            run: list[Any] = list(group)
            if is_constant and len(run) >= _LONG_RUN:
                self.line(f"yield from host.play({self.name([self._templates[call].constant for call in run])})")
            else:
                super().block(run)

    def _is_constant(self, node: Statement) -> bool:
        return isinstance(node, Call) and self._templates[node].constant is not None

    def _read_before_set(self) -> set[Variable]:
        """At least every variable that may be read while it still has its first value."""
        found: set[Variable] = set()
        assigned = {CORE, LANE}
        for node in filterfalse(self._is_constant, self._body):
            found.update(variable for inner in walk([node]) for variable in reads(inner) if variable not in assigned)
            if isinstance(node, Assign):
                assigned.add(node.target)
        return found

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
        template, variables, refs, gm, _ = self._templates[node]
        for low, high, size, what in dict.fromkeys(bound for ref in refs for bound in ref.bounds):
            test = " <= ".join(map(self.name, (0, low, high, size)))
            self.line(f"if not {test}: host.out_of_bounds({self.names(node, what, low, high, size)})")
            if isinstance(size, int) and size >> 31:  # so long an axis has room for an index that has wrapped
                self.line(f"host.check_wrap({self.names(node, what, low, size)})")
        parts = [f"{variable} % {slots}" if slots else f"{variable}" for variable, slots in variables]
        key = parts[0] if len(parts) == 1 else f"({', '.join(parts)})"
        payload = [self.name(value) for value in node.data]
        instr = f"{self.name(template)}[{key}]"
        if gm is not None:
            offset = self.name(gm.offset_bytes)
            self.line(f"instr = {instr}")
            self.line(f"if not 0 <= {offset} <= instr.last_offset: host.outside_tensor(instr, {offset})")
            self.line(f"yield instr, {'(' + ', '.join([offset, *payload]) + ')' if payload else offset}")
        else:
            self.line(f"yield {instr}, ({''.join(f'{value}, ' for value in payload)})")
        if node.result is not None:
            self.line(f"{node.result} = host.read()")
