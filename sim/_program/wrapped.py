"""An integer that has wrapped at 32 bits remembers what it was meant to be, so that a bad index can name the cause."""

import operator
from collections.abc import Callable
from typing import Any

from .._diagnostics import Location


def _following(operation: Callable[[int, int], int], swapped: bool = False) -> Callable[["Wrapped", Any], Any]:
    def method(self: "Wrapped", other: Any) -> Any:
        if not isinstance(other, int):
            return NotImplemented
        return follow(operation, other, self) if swapped else follow(operation, self, other)

    return method


class Wrapped(int):
    """`meant` is what 64 bits would have given. The arithmetic of addresses carries it along."""

    meant: int
    where: Location | None  # of the first wrap, if known

    __add__ = __radd__ = _following(operator.add)
    __mul__ = __rmul__ = _following(operator.mul)
    __sub__, __rsub__ = _following(operator.sub), _following(operator.sub, True)
    __and__ = __rand__ = _following(operator.and_)
    __floordiv__ = _following(operator.floordiv)
    __lshift__, __rshift__ = _following(operator.lshift), _following(operator.rshift)

    def __neg__(self) -> int:
        return follow(operator.sub, 0, self)


def meant(value: int) -> int:
    return value.meant if isinstance(value, Wrapped) else value


def standing_for(value: int, full: int, where: Location | None) -> int:
    """`value`, which came of `full`. One that is beyond 64 bits is a hash and no index, so it is let go."""
    if value == meant(full) or abs(meant(full)) >> 64:
        return value
    result = Wrapped(value)
    result.meant, result.where = meant(full), getattr(full, "where", None) or where
    return result


def follow(operation: Callable[[int, int], int], a: int, b: int) -> int:
    value = operation(int(a), int(b))
    try:
        full = operation(meant(a), meant(b))
    except ZeroDivisionError:
        return value
    return standing_for(value, full, getattr(a, "where", None) or getattr(b, "where", None))
