"""An operation's arguments, which may nest in tuples."""

from collections.abc import Callable
from typing import Any

from .memory import Buffer, Place


class Symbol:
    """Stands for a number that is known only as the kernel runs."""

    __slots__ = ()


def leaves(value: Any) -> list[Any]:
    """What `value` holds at any depth. A `Place` is one leaf."""
    if not isinstance(value, tuple) or type(value) is Place:
        return [value]
    found = []
    for item in value:
        if isinstance(item, tuple):
            found += leaves(item)
        else:
            found.append(item)
    return found


def operands(*values: Any) -> list[Any]:
    """The leaves that name memory, whether their addresses are known or not."""
    return [leaf for leaf in leaves(values) if type(getattr(leaf, "buffer", None)) is Buffer]


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    """`value` with each leaf replaced; named tuples keep their type."""
    if not isinstance(value, tuple) or type(value) is Place:
        return change(value)
    items = [map_leaves(item, change) for item in value]
    return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
