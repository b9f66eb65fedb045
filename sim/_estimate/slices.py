"""Which scalars a loop leaves behind, and how much of each input its outcome depends on.

A demand on a variable is a modulus: only the remainder matters. `WHOLE` (0) asks for all of the value, and
`CARRIED` (1) for none of it, though it must still be computed. `math.lcm` joins two demands.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from .._isa.memory import Buffer
from .._program.linear import LinearForms
from .._program.nodes import Assign, Branch, Call, Jump, Loop, Statement, Variable, reads, walk
from .._program.specialise import depends_on

WHOLE, CARRIED = 0, 1
Demands = dict[Variable, int]
# The variables that matter of a call, or None if the call does not matter.
Roots = Callable[[Call], list[Variable] | None]


def target(node: Statement) -> Variable | None:
    return node.target if isinstance(node, Assign) else node.index if isinstance(node, Loop) else None


def _is_step(node: Statement) -> bool:
    """Whether it is `x += y` or `x -= y`."""
    if not isinstance(node, Assign) or node.op not in ("add", "sub") or node.operands[0] is node.operands[1]:
        return False
    return node.operands[0] is node.target or (node.op == "add" and node.operands[1] is node.target)


def _cancellations(body: list[Statement]) -> dict[Assign, Assign]:
    """A copy of `b` for each `(a + b) - a`. It is how the size of `x[a : a + b]` is recorded, and hides that
    the size does not depend on `a`."""
    found: dict[Assign, Assign] = {}
    blocks = [body]
    while blocks:
        forms = LinearForms()
        for node in blocks.pop():
            if isinstance(node, Loop | Branch):
                blocks += [node.body] if isinstance(node, Loop) else [node.then, node.otherwise]
                forms = LinearForms()
            elif isinstance(node, Assign):
                forms.learn(node)
                (term, weight), *others = forms.of(node.target).items() or [(None, 0)]
                if node.op == "sub" and not others and (term is None or (weight == 1 and term is not node.target)):
                    found[node] = replace(node, op="copy", operands=(term or weight,))
    return found


@dataclass(frozen=True)
class State:
    """The variables that a stretch of a loop's passes changes for whatever follows it."""

    counters: tuple[Variable, ...]  # only ever stepped
    others: tuple[Variable, ...]


def _loop_states(body: list[Statement]) -> dict[Loop, State]:
    read_by = {node: reads(node) for node in walk(body)}
    everywhere = Counter(variable for variables in read_by.values() for variable in variables)

    def exposed(block: list[Statement], assigned: set[Variable | None]) -> set[Variable]:
        """What a block may read before it has assigned it."""
        found: set[Variable] = set()
        for node in block:
            found.update(variable for variable in read_by[node] if variable not in assigned)
            if isinstance(node, Assign):
                assigned.add(node.target)
            elif isinstance(node, Loop):
                found |= exposed(node.body, assigned | {node.index})
            elif isinstance(node, Branch):
                then, otherwise = set(assigned), set(assigned)
                found |= exposed(node.then, then) | exposed(node.otherwise, otherwise)
                assigned |= then & otherwise
        return found

    def state(loop: Loop) -> State:
        nodes = list(walk(loop.body))
        inside = Counter(variable for node in nodes for variable in read_by[node])
        carried = exposed(loop.body, {loop.index})
        written = dict.fromkeys(filter(None, map(target, (loop, *nodes))))
        lasting = [v for v in written if v in carried or everywhere[v] > inside[v]]
        assigned = {target(node) for node in (loop, *nodes) if not _is_step(node)}
        return State(tuple(v for v in lasting if v not in assigned), tuple(v for v in lasting if v in assigned))

    return {node: state(node) for node in read_by if isinstance(node, Loop)}


class Outline:
    """One side's statements as the body of a loop with one pass, and the state of every loop."""

    def __init__(self, body: list[Statement]) -> None:
        self.top = Loop(Variable("once"), 0, 1, 1, body[0].location, body)
        self.states = _loop_states([self.top])
        self._copies = _cancellations(body)

    def simplest(self, node: Assign) -> Assign:
        return self._copies.get(node, node)

    def slot_pickers(self, loop: Loop) -> set[Variable]:
        """Those of its state that only pick slots, and pick them without the rest of the state or the index."""
        others: list[Variable] = []
        slots: dict[Buffer, set[Variable]] = {}
        for node in walk(self.top.body):
            read = [] if isinstance(node, Assign) else reads(node, data=False)
            for ref in node.refs if isinstance(node, Call) else ():
                if isinstance(ref.slot, Variable):
                    slots.setdefault(ref.buffer, set()).add(ref.slot)
                    read.remove(ref.slot)
            others += read
        state = {*self.states[loop].counters, *self.states[loop].others, loop.index}
        found = state - depends_on(self.top.body, [*others, loop.index])
        together = (
            [state & depends_on(self.top.body, own) for own in set(map(frozenset, slots.values()))] if found else []
        )
        while mixed := next((own for own in together if own & found and own - found), None):
            found -= mixed
        return found


@dataclass(frozen=True)
class Summary:
    """A loop as a function from `inputs` to its state."""

    inputs: Demands
    index_demand: int
    state: State


class Slice:
    """The statements that decide which calls run and what their roots are, and a summary of each loop.

    With `whole_state`, it also keeps what advances the variables that only other calls read.
    """

    def __init__(self, outline: Outline, roots: Roots, *, whole_state: bool) -> None:
        self.kept: set[Statement] = set()
        self.summaries: dict[Loop, Summary] = {}
        self._roots = roots
        self._outline = outline
        self._relevant = None if whole_state else self._relevant_to_roots(outline.top)
        self._summarise(outline.top)

    def _relevant_to_roots(self, top: Loop) -> set[Variable]:
        found: list[Variable] = []
        for node in walk(top.body):
            if not isinstance(node, Assign):
                found += self._roots(node) or () if isinstance(node, Call) else reads(node)
        return depends_on(top.body, found)

    def _summarise(self, loop: Loop) -> bool:
        """Returns whether the loop matters."""
        whole = self._outline.states[loop]
        counters, others = (
            tuple(v for v in variables if self._relevant is None or v in self._relevant)
            for variables in (whole.counters, whole.others)
        )
        at_end = dict.fromkeys(counters, CARRIED) | dict.fromkeys(others, WHOLE)
        inputs = dict(at_end)
        matters = self._block(loop.body, inputs, at_end)
        index_demand = inputs.pop(loop.index, CARRIED)
        self.summaries[loop] = Summary(inputs, index_demand, State(counters, others))
        return matters or bool(others)

    def _block(self, block: list[Statement], demands: Demands, at_end: Demands) -> bool:
        """Turns the demands after a block into those before it. Returns whether any of it is kept."""
        kept = [node for node in reversed(block) if self._statement(node, demands, at_end)]
        self.kept.update(kept)
        return bool(kept)

    def _statement(self, node: Statement, demands: Demands, at_end: Demands) -> bool:
        if isinstance(node, Assign):
            if node.target not in demands:
                return False
            _join(demands, _operand_demands(self._outline.simplest(node), demands.pop(node.target)))
            return True
        if isinstance(node, Jump):
            _join(demands, at_end.items())
            return True
        if isinstance(node, Call):
            roots = self._roots(node)
            _join(demands, ((variable, WHOLE) for variable in roots or ()))
            return roots is not None
        if isinstance(node, Loop):
            if not self._summarise(node):
                return False
            _join(demands, self.summaries[node].inputs.items())
        else:
            otherwise = dict(demands)
            if not self._block(node.then, demands, at_end) | self._block(node.otherwise, otherwise, at_end):
                return False
            _join(demands, otherwise.items())
        _join(demands, ((variable, WHOLE) for variable in reads(node)))
        return True


def _join(demands: Demands, more: Iterable[tuple[Variable, int]]) -> None:
    for variable, modulus in more:
        demands[variable] = math.lcm(demands.get(variable, CARRIED), modulus)


def divisor(node: Assign) -> int | None:
    """The constant that an assignment takes its first operand modulo, if it does."""
    last = node.operands[-1]
    if type(last) is not int or last < 1:
        return None
    return last if node.op == "mod" else last + 1 if node.op == "bit_and" and not last & (last + 1) else None


def _operand_demands(node: Assign, demand: int) -> list[tuple[Variable, int]]:
    if _is_step(node):
        return [(variable, demand if variable is node.target else WHOLE) for variable in reads(node)]
    last = node.operands[-1]
    if demand != CARRIED and node.op not in ("copy", "add", "sub", "mul"):
        divides = node.op in ("div", "floor_div") and type(last) is int
        demand = divisor(node) or (demand * abs(int(last)) if divides else WHOLE)  # type: ignore[arg-type]
    return [(variable, demand) for variable in reads(node)]
