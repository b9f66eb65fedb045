"""Counts a steady run of passes from its two ends, where the index matters only through bounds and tails.

Each pass leaves a signature: what it decided wherever a value that moves with the index met anything but a sum. Given
the decisions before it, such a value is linear in the index, and so its own decision can change only once. If two
passes have one signature, and move the loop's state by the same steps, then so do all between them.
"""

from collections.abc import Callable, Collection, Sequence
from operator import sub
from typing import Any

from .._program.arithmetic import FORMS
from .._program.nodes import Assign, Loop, Statement, Variable, reads, walk

_SUMS = "copy", "add", "sub"
_SIGN = "({0} > {1}) - ({0} < {1})"
# What is decided, by the operations whose results go on moving.
_PIECEWISE = {"min": "{0} < {1}", "max": "{0} > {1}", "abs": "{0} < 0", "select": "{0}"}
_PIECEWISE["to_int"] = "{0} if type({0}) is float else {0} >> {1} - 1"
_COMPARISONS = {"lt": FORMS["lt"], "le": FORMS["le"], "eq": _SIGN, "ne": _SIGN}
_QUOTIENTS = {op: FORMS[op] for op in ("div", "floor_div", "ceil_div")} | {"mod": FORMS["div"]}
_SHORT_RUN = 4
_PATIENCE = 32  # passes that may be run singly, on top of a quarter of those that are done

# Takes an index and the loop's state. Gives the signature, the count, and the state after the pass.
OnePass = Callable[[int, Sequence[Any]], tuple[list[Any], int, Sequence[Any]]]


def moving_variables(loop: Loop, state: Collection[Variable]) -> set[Variable]:
    """Those that may differ between passes with one signature."""
    found, linear = {loop.index, *state}, (*_SUMS, *_PIECEWISE, "mul", "mod")
    assigns = [node for node in walk(loop.body) if isinstance(node, Assign) and node.op in linear]
    while more := {node.target for node in assigns if not found.isdisjoint(reads(node))} - found:
        found |= more
    return found


def decision(node: Statement, read: list[Variable], moving: set[Variable]) -> str:
    """A format for the source of what a statement adds to the signature, or "". `read` is all that it depends on."""
    names = [variable.name for variable in dict.fromkeys(read) if variable in moving]
    if names and isinstance(node, Assign):
        moves = [operand in moving for operand in node.operands]
        if node.op in _SUMS or (node.op == "mul" and not all(moves)):
            return ""
        if node.op in _QUOTIENTS and not moves[1]:
            return _QUOTIENTS[node.op]
        if form := _PIECEWISE.get(node.op) or _COMPARISONS.get(node.op):
            return form
    return ", ".join(names)  # a linear value that is equal at both ends is constant


def in_strides(one_pass: OnePass, indices: range, state: Sequence[Any]) -> tuple[Any, ...] | None:
    """The count, and the state after the passes. None if too few of them repeat."""
    total = done = tries = 0
    before = None
    while done < len(indices):
        if (tries := tries + 1) > _PATIENCE + done // 4 or tries > _PATIENCE**2:
            return None
        signature, count, after = one_pass(indices[done], state)
        low, steps = 0, list(map(sub, after, state))
        high, back = len(indices) - done if (signature, steps) == before else 1, 1
        while high - low > 1:
            # A short run is not worth a search, and a long one most often ends just before the loop does.
            ahead, back = (max(high - back, (low + high) // 2), back * 3) if low else (min(_SHORT_RUN, high - 1), 1)
            there = [value + ahead * step for value, step in zip(state, steps, strict=True)]
            try:
                far_signature, _, far_after = one_pass(indices[done + ahead], there)
            except (ArithmeticError, ValueError):  # the state was only a guess
                return None
            if far_signature == signature and list(map(sub, far_after, there)) == steps:
                low, after = ahead, far_after
            else:
                high = ahead if low else 1
        total, done, state, before = total + count * (low + 1), done + low + 1, after, (signature, steps)
    return total, *state
