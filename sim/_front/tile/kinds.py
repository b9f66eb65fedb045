"""The language's dtypes and enums."""

import operator
from enum import Enum
from typing import Any

import numpy as np

from ..._diagnostics import UsageError
from ..._isa.machine import DT, DType
from ..._isa.placeholder import as_dtype
from ..._ops import casts
from .errors import refused, type_error, unsupported

BOOL = DType("bool", 8, False, np.dtype(np.uint8))  # a byte for each element, 0 or 1
FLOAT64 = DType("float64", 64, True, np.dtype(np.float64))
E8M0 = DType("float8_e8m0fnuz", 8, True, None)

INTS = (DT.int16, DT.int, DT.int64)
FLOATS = (DT.half, DT.bfloat16, DT.float)
HALF_OR_FLOAT = (DT.half, DT.float)
FP8 = (DT.e4m3, DT.e5m2)
UNSIGNED = (DT.uint8, DT.uint16, DT.uint32, DT.uint64)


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


def dtype_name(dtype: DType) -> str:
    return dtype.name if dtype is BOOL or dtype.numpy is None else dtype.numpy.name


def stored(dtype: DType) -> DType:
    """The type that operations see in memory."""
    return DT.uint8 if dtype is BOOL else dtype


def dtype_of(value: Any) -> DType:
    """A dtype argument: ours, numpy's or torch's."""
    if value is FLOAT64 or value is E8M0:
        raise unsupported(f"tiles of {value.name} are not modelled. Use float32")
    try:
        return as_dtype(value)
    except (UsageError, TypeError):
        raise type_error(f"expected a dtype such as asctile.float32, not {value!r}") from None


def check_dtype(what: str, dtype: DType, allowed: tuple[DType, ...]) -> None:
    if dtype not in allowed:
        names = ", ".join(map(dtype_name, allowed))
        raise refused(f"{what} takes {names}, not {dtype_name(dtype)}. Cast with .to(dtype) first")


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
