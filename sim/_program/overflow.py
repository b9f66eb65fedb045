"""Makes 32-bit arithmetic wrap, as the scalar unit's does.

Units compute with Python's integers, which is quick. So each variable's range is bounded once, from the launch's
arguments and the loops' trip counts, and only a result that might not fit is followed by a wrap.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

from .._isa.machine import Space
from .._isa.operands import map_leaves
from .arithmetic import to_int
from .nodes import (
    CORE,
    LANE,
    Assign,
    Bound,
    Branch,
    Call,
    Int32,
    Loop,
    Program,
    Ref,
    Scalar,
    Statement,
    Variable,
    calls,
    reads,
    walk,
)
from .specialise import depends_on

GROWING = {"add", "sub", "mul", "shift_left"}
TESTS = {"lt", "le", "eq", "ne", "and", "or", "not"}
_MOST_PASSES = 2**25  # more than any unit can be simulated for
_EXACT_SWEEPS = 3  # a range that still grows after these feeds itself


class _Range(NamedTuple):
    low: int
    high: int

    @property
    def size(self) -> int:
        return max(-self.low, self.high)

    def within(self, other: "_Range") -> "_Range":
        """What is left after wrapping into `other`."""
        return self if other.low <= self.low and self.high <= other.high else other


_ZERO, _ANY = _Range(0, 0), _Range(-(2**64), 2**64)
_LOADED = _Range(-(2**30), 2**30)  # assumed of a value from memory, so that a small step from it needs no wrap


def _around(*values: int) -> _Range:
    return _Range(min(values), max(values))


@cache
def _of_type(bits: int, signed: bool) -> _Range:
    low = -(1 << bits - 1) if signed else 0
    return _Range(low, low + (1 << bits) - 1)


def _in_loops(block: list[Statement], loops: tuple[Loop, ...] = ()) -> Iterator[tuple[Statement, tuple[Loop, ...]]]:
    for node in block:
        yield node, loops
        if isinstance(node, Loop):
            yield from _in_loops(node.body, (*loops, node))
        elif isinstance(node, Branch):
            yield from _in_loops(node.then + node.otherwise, loops)


def _result(op: str, operands: list[_Range]) -> _Range:
    if op in TESTS:
        return _Range(0, 1)
    if op in ("apply", "real_div", "sqrt", "to_float"):
        return _ANY
    a, b = operands[0], operands[-1]
    match op:
        case "copy":
            return a
        case "add":
            return _Range(a.low + b.low, a.high + b.high)
        case "sub":
            return _Range(a.low - b.high, a.high - b.low)
        case "mul":
            return _around(*(x * y for x in a for y in b))
        case "shift_left":
            return _around(*(x << min(max(y, 0), 65) for x in a for y in b))
        case "div" | "floor_div" | "ceil_div" if b.low > 0:
            down = op == "floor_div" or (op == "div" and a.low >= 0)
            return _Range(min(a.low // y for y in b), max(a.high // y if down else -(-a.high // y) for y in b))
        case "mod":
            return _Range(0 if a.low >= 0 else -b.size, b.size)
        case "min":
            return _Range(min(a.low, b.low), min(a.high, b.high))
        case "max":
            return _Range(max(a.low, b.low), max(a.high, b.high))
        case "select":
            return _around(*operands[1], *b)
        case "to_int":
            return a.within(_of_type(int(operands[1].low), bool(b.low)))
        case "bit_and" if b.low >= 0:
            return _Range(0, b.high)
    size = a.size + b.size if op.startswith("bit_") else a.size
    return _Range(0 if min(a.low, b.low) >= 0 else -size, size)


class _Ranges:
    def __init__(self, program: Program, narrow: dict[Variable, bool]) -> None:
        self._narrow = narrow
        self._assigned = {CORE: _Range(0, program.cores - 1), LANE: _Range(0, 1)}
        self._steps: dict[Variable, dict[Assign, _Range]] = defaultdict(dict)  # all that each `+=` can add
        self._declared: dict[Variable, tuple[Statement, int]] = {}  # by this statement, in so many loops
        self._once: dict[Variable, set[Assign]] = defaultdict(set)  # steps taken once after each declaration
        self._wrapped: dict[Variable, _Range] = {}  # answers of `_of` that still hold
        self._results: dict[Assign, tuple[list[_Range], _Range]] = {}  # with the operands' ranges that gave them
        statements, reached = list(_in_loops(program.body)), dict[Variable, _Range]()
        for sweep in itertools.count():
            for node, loops in statements:
                self._follow(node, loops)
            before, reached = reached, {variable: self._unwrapped(variable) for variable in self._assigned}
            if before == reached:
                break
            if sweep >= _EXACT_SWEEPS:
                self._assigned |= {variable: _ANY for variable in reached if reached[variable] != before[variable]}
                self._wrapped.clear()

    def may_overflow(self, variable: Variable) -> bool:
        return variable in self._narrow and self._unwrapped(variable) != self._of(variable)

    def _unwrapped(self, variable: Variable) -> _Range:
        whole = self._assigned.get(variable, _ZERO)
        if steps := self._steps.get(variable):
            whole = _Range(*map(sum, zip(whole, *steps.values(), strict=True)))
        return whole.within(_ANY)

    def _of(self, value: Scalar) -> _Range:
        if not isinstance(value, Variable):
            return _around(value) if isinstance(value, int) else _ANY
        if value not in self._wrapped:
            whole = self._unwrapped(value)
            self._wrapped[value] = whole.within(_of_type(32, self._narrow[value])) if value in self._narrow else whole
        return self._wrapped[value]

    def _follow(self, node: Statement, loops: tuple[Loop, ...]) -> None:
        if isinstance(node, Loop):
            target, reach = node.index, _around(*self._of(node.start), *self._of(node.stop))
        elif isinstance(node, Call) and node.result is not None:
            target, reach = node.result, _LOADED
        elif not isinstance(node, Assign):
            return
        elif node.op in ("add", "sub") and node.operands[0] is node.target:
            loops = loops[self._declared.get(node.target, (node, 0))[1] :]
            if not loops:
                self._once[node.target].add(node)
            passes = min(math.prod(map(self._trips, loops)), _MOST_PASSES) * (1 if node.op == "add" else -1)
            self._steps[node.target][node] = _around(0, *(end * passes for end in self._of(node.operands[1])))
            self._wrapped.pop(node.target, None)
            return
        else:
            target, operands = node.target, [*map(self._of, node.operands)]
            seen, reach = self._results.get(node, ([], _ANY))
            if seen != operands:
                _, reach = self._results[node] = operands, _result(node.op, operands).within(_ANY)
        if self._declared.setdefault(target, (node, len(loops)))[0] is node:
            for step in self._once.pop(target, ()):
                del self._steps[target][step]
                self._wrapped.pop(target, None)
        if (before := self._assigned.get(target)) != reach:
            self._assigned[target] = _around(*reach, *before) if before else reach
            self._wrapped.pop(target, None)

    def _trips(self, loop: Loop) -> int:
        span, step = self._of(loop.index), self._of(loop.step)
        return (span.high - span.low) // max(step.low, -step.high, 1) + 1


def wrap_overflows(program: Program, narrow: dict[Variable, bool]) -> None:
    """`narrow` holds the 32-bit variables that sums, products or shifts set, and whether each is signed."""
    ranges = _Ranges(program, narrow)

    def wrapped(block: list[Statement]) -> Iterator[Statement]:
        for node in block:
            yield node
            if isinstance(node, Loop):
                node.body[:] = list(wrapped(node.body))
            elif isinstance(node, Branch):
                node.then[:], node.otherwise[:] = list(wrapped(node.then)), list(wrapped(node.otherwise))
            elif isinstance(node, Assign) and node.op in GROWING and ranges.may_overflow(node.target):
                wrap: Any = partial(to_int, bits=32, signed=narrow[node.target], where=node.location)
                yield Assign(node.target, "apply", (wrap, node.target), node.location)

    program.body[:] = list(wrapped(program.body))


def watch_offsets(program: Program, narrow: dict[Variable, bool]) -> None:
    """For a language whose scalars are left unwrapped: a GM access checks the int32 results that it depends on."""
    if not narrow:
        return
    ranges = _Ranges(program, narrow)
    assigns = (node for node in walk(program.body) if isinstance(node, Assign))
    risky = {node.target: Int32(node.location) for node in assigns if ranges.may_overflow(node.target)}
    loops = [node for node in walk(program.body) if isinstance(node, Loop)]

    def watched(ref: Any) -> Any:
        if not isinstance(ref, Ref) or ref.buffer.space is not Space.GM or not isinstance(ref.offset_bytes, Variable):
            return ref
        used = depends_on(program.body, [ref.offset_bytes])
        used |= depends_on(program.body, (bound for loop in loops if loop.index in used for bound in reads(loop)))
        checks = (Bound(0, variable, 2**31 - 1, check) for variable, check in risky.items() if variable in used)
        return replace(ref, bounds=(*checks, *ref.bounds))

    for call in calls(program.body) if risky else ():
        call.args = {name: map_leaves(arg, watched) for name, arg in call.args.items()}
