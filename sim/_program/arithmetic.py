"""Scalar operations, each as the Python expression that both folds constants and runs in a unit."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._diagnostics import Location
from .wrapped import Wrapped, follow, standing_for

FORMS = {
    "copy": "{0}",
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} // {1} if {0} >= 0 < {1} else truncated_div({0}, {1})",
    "mod": "{0} % {1} if {0} >= 0 < {1} else {0} - {1} * truncated_div({0}, {1})",
    "floor_div": "{0} // {1}",
    "ceil_div": "-(-{0} // {1})",
    "real_div": "{0} / {1} if {1} else divide_by_zero({0})",
    "min": "{0} if {0} < {1} else {1}",
    "max": "{0} if {0} > {1} else {1}",
    "abs": "abs({0})",
    "sqrt": "sqrt({0}) if {0} >= 0 else nan",
    "lt": "{0} < {1}",
    "le": "{0} <= {1}",
    "eq": "{0} == {1}",
    "ne": "{0} != {1}",
    "and": "bool({0} and {1})",
    "or": "bool({0} or {1})",
    "not": "not {0}",
    "bit_and": "{0} & {1}",
    "bit_or": "{0} | {1}",
    "bit_xor": "{0} ^ {1}",
    "shift_left": "{0} << {1} % 512",
    "shift_right": "{0} >> {1} % 512",
    "select": "{1} if {0} else {2}",
    "to_float": "to_float({0})",
    "to_int": "to_int({0}, {1}, {2})",  # value, bits, signed
    "apply": "{0}({1})",  # a function of one number, for front ends with more mathematics
    "look_up": "{0}({1})",  # the value of a scalar read, from a tensor that the kernel never writes
}
FREE = "copy", "look_up"  # these cost S nothing once compiled


def truncated_div(a: int, b: int) -> int:
    """The quotient rounded toward zero, as the scalar unit computes it."""
    if isinstance(a, Wrapped):
        return follow(truncated_div, a, b)
    quotient = abs(a) // abs(b)
    return quotient if (a < 0) == (b < 0) else -quotient


def divide_by_zero(a: float) -> float:
    return math.copysign(math.inf, a) if a and a == a else math.nan


def to_float(value: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(value))


def to_int(value: float, bits: int, signed: bool, where: Location | None = None) -> int:
    """Integers wrap. Floats truncate and clamp, and NaN gives 0."""
    if type(value) is int and not value >> bits - 1:
        return value
    low = -(1 << bits - 1) if signed else 0
    if isinstance(value, float):
        return 0 if value != value else int(min(max(value, low), low + (1 << bits) - 1))
    result = (int(value) - low) % (1 << bits) + low
    return standing_for(result, value, where) if bits >= 32 else result


NAMESPACE: dict[str, Any] = {
    "truncated_div": truncated_div,
    "divide_by_zero": divide_by_zero,
    "to_float": to_float,
    "to_int": to_int,
    "sqrt": math.sqrt,
    "nan": math.nan,
    "inf": math.inf,
}


@functools.cache
def _function(op: str) -> Callable[..., Any]:
    source = "lambda a, b=None, c=None: " + FORMS[op].format("a", "b", "c")
    return eval(source, dict(NAMESPACE))  # type: ignore[no-any-return]


def fold(op: str, operands: tuple[Any, ...]) -> int | float | None:
    """The result for constant operands, or None if it fails: only a unit that gets there may complain."""
    try:
        return _function(op)(*operands)  # type: ignore[no-any-return]
    except (ArithmeticError, ValueError):
        return None
