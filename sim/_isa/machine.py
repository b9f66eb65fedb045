"""The names of a core's parts, and the element types."""

from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

BLOCK_BYTES = 32
REPEAT_BYTES = 256
FRACTAL_ROWS = 16


class Pipe(Enum):
    """An in-order queue of a unit: S scalar, MTE2 in from GM, MTE1 to L0, M mmad, FIX from L0C, V vector, MTE3 out."""

    S = "S"
    MTE2 = "MTE2"
    MTE1 = "MTE1"
    M = "M"
    FIX = "FIX"
    V = "V"
    MTE3 = "MTE3"
    ALL = "ALL"

    # Enum's own hash runs Python code, and pipes are dictionary keys on hot paths.
    __hash__ = object.__hash__


class Space(Enum):
    GM = "GM"
    L1 = "L1"
    L0A = "L0A"
    L0B = "L0B"
    L0C = "L0C"
    UB = "UB"
    BT = "BT"
    FB = "FB"  # FIX's table of scales

    __hash__ = object.__hash__


class Side(Enum):
    """Which units run a call."""

    CUBE = "cube"
    VEC = "vec"
    BOTH = "both"

    __hash__ = object.__hash__


PIPES = {
    Side.CUBE: (Pipe.S, Pipe.MTE2, Pipe.MTE1, Pipe.M, Pipe.FIX, Pipe.MTE3),
    Side.VEC: (Pipe.S, Pipe.MTE2, Pipe.V, Pipe.MTE3),
}
ALIGNMENT_BYTES = {
    Space.L1: 32,
    Space.L0A: 512,
    Space.L0B: 512,
    Space.L0C: 64,
    Space.UB: 32,
    Space.BT: 64,
    Space.FB: 64,
}
UNIT_NAMES = ("cube", "vec0", "vec1")


class Unit(NamedTuple):
    """The cube (`slot` 0) or a vec sub-block (1 or 2) of one core."""

    core: int
    slot: int

    @property
    def side(self) -> Side:
        return Side.VEC if self.slot else Side.CUBE

    @property
    def lane(self) -> int:
        return max(self.slot - 1, 0)

    @property
    def number(self) -> int:
        return self.core * len(UNIT_NAMES) + self.slot

    def __str__(self) -> str:
        return f"core {self.core} {UNIT_NAMES[self.slot]}"


@dataclass(frozen=True, eq=False)
class DType:
    """An element type. `numpy` is None for the few that can be moved but not computed with."""

    name: str
    bits: int
    is_float: bool
    numpy: "np.dtype[Any] | None"

    @property
    def size(self) -> int:
        """Bytes per element; 4-bit types count as the byte that holds two."""
        return max(self.bits // 8, 1)

    @property
    def C0(self) -> int:
        """Elements per 32-byte block."""
        return BLOCK_BYTES * 8 // self.bits

    @property
    def storage(self) -> "np.dtype[Any]":
        """The numpy type that holds it in memory: bytes, where numpy has none."""
        return self.numpy if self.numpy is not None else np.dtype(np.uint8)

    def bytes_of(self, elements: int) -> int:
        """The bytes that so many elements take, rounded up."""
        return -(-elements * self.bits // 8)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (DT, self.name)


def _dtype(name: str, scalar: Any, is_float: bool) -> DType:
    return DType(name, np.dtype(scalar).itemsize * 8, is_float, np.dtype(scalar))


class DT:
    """The element types."""

    half = _dtype("half", np.float16, True)
    bfloat16 = _dtype("bfloat16", ml_dtypes.bfloat16, True)
    float = _dtype("float", np.float32, True)
    e4m3 = _dtype("e4m3", ml_dtypes.float8_e4m3fn, True)
    e5m2 = _dtype("e5m2", ml_dtypes.float8_e5m2, True)
    int8 = _dtype("int8", np.int8, False)
    int16 = _dtype("int16", np.int16, False)
    int = _dtype("int", np.int32, False)
    int64 = _dtype("int64", np.int64, False)
    uint8 = _dtype("uint8", np.uint8, False)
    uint16 = _dtype("uint16", np.uint16, False)
    uint32 = _dtype("uint32", np.uint32, False)
    uint64 = _dtype("uint64", np.uint64, False)
    int4 = DType("int4", 4, False, None)
    hif8 = DType("hif8", 8, True, None)
    fp4_e2m1 = DType("fp4_e2m1", 4, True, None)
    fp4_e1m2 = DType("fp4_e1m2", 4, True, None)
    mx_e4m3 = DType("mx_e4m3", 8, True, None)
    mx_e5m2 = DType("mx_e5m2", 8, True, None)


DTYPES = {name: value for name, value in vars(DT).items() if isinstance(value, DType)}
FROM_NUMPY = {dtype.numpy: dtype for dtype in DTYPES.values() if dtype.numpy is not None}


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def align(a: int, b: int) -> int:
    return -(-a // b) * b
