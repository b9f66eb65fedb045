"""The language's enums, and its compile-time values."""

import operator
from enum import Enum
from typing import Any, Generic, TypeVar

import numpy as np

from ..._ops import casts
from .errors import refused, type_error

T = TypeVar("T")


class ConstExpr(Generic[T]):
    """As an annotation, or wrapped around an argument or a global, makes a value compile-time."""

    def __init__(self, value: T) -> None:
        self.value = value


def plain(value: Any) -> Any:
    return value.value if isinstance(value, ConstExpr) else value


class KernelType(Enum):
    """The units that the vendor's launcher starts. Here they follow from the kernel's work and `cv_ratio`."""

    AIV_ONLY = 0
    AIC_ONLY = 1
    MIX_AIV_HARD_SYNC = 2
    MIX_AIC_HARD_SYNC = 3
    MIX_AIV_1_0 = 4
    MIX_AIC_1_0 = 5
    MIX_AIC_1_1 = 6
    MIX_AIC_1_2 = 7


class TensorLocation(Enum):
    """Where a tile lives. `Auto` is resolved from its uses."""

    Auto = "Auto"
    UB = "UB"
    L1 = "L1"
    L0A = "L0A"
    L0B = "L0B"
    L0C = "L0C"
    BT = "BT"


class DistribMode(Enum):
    """How a tile is shared between the two vec sub-blocks."""

    SplitByM = "SplitByM"
    SplitByN = "SplitByN"
    JoinByM = "JoinByM"
    JoinByN = "JoinByN"
    FullVec0 = "FullVec0"
    FullVec1 = "FullVec1"


SPLIT_AXIS = {DistribMode.SplitByM: 0, DistribMode.SplitByN: 1}
JOIN_AXIS = {DistribMode.JoinByM: 0, DistribMode.JoinByN: 1}
ONLY_LANE = {DistribMode.FullVec0: 0, DistribMode.FullVec1: 1}


class RoundMode(Enum):
    """`Default` truncates a float to an integer, and narrows a float to the nearest even."""

    Default = None
    NoRound = casts.RoundMode.NONE
    Rint = casts.RoundMode.TO_EVEN
    Floor = casts.RoundMode.FLOOR
    Ceil = casts.RoundMode.CEIL
    Round = casts.RoundMode.AWAY_FROM_ZERO
    Trunc = casts.RoundMode.TRUNC
    Odd = casts.RoundMode.ODD


def location_of(value: Any) -> TensorLocation:
    by_name = {member.name.lower(): member for member in TensorLocation}
    if isinstance(value, TensorLocation):
        return value
    if not isinstance(value, str) or value.lower() not in by_name:
        raise type_error(f"a location is one of {', '.join(TensorLocation.__members__)}, not {value!r}")
    return by_name[value.lower()]


def is_location(value: Any) -> bool:
    return isinstance(value, TensorLocation) or (
        isinstance(value, str) and value.lower() in map(str.lower, TensorLocation.__members__)
    )


def constants(values: Any, what: str) -> tuple[int, ...]:
    """Compile-time integers, given as a sequence or as `*args` that may hold one sequence."""
    if isinstance(values, tuple) and len(values) == 1 and isinstance(values[0], list | tuple):
        values = values[0]
    if not isinstance(values, list | tuple) or not all(isinstance(value, int | np.integer) for value in values):
        raise type_error(
            f"{what} must be compile-time integers, not {values!r}. Annotate a kernel's parameter with ConstExpr"
        )
    return tuple(map(operator.index, values))


def shape_of(values: Any) -> tuple[int, ...]:
    shape = constants(values, "a tile's shape")
    if not shape or min(shape) < 1:
        raise refused(f"a tile's shape needs at least one size, all positive, not {list(shape)}")
    return shape
