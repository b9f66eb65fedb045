"""Conversions between element types, in each of the chip's rounding modes."""

from collections.abc import Callable
from enum import Enum
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np

from .._isa.machine import DT, DType
from .._isa.memory import Array


class RoundMode(Enum):
    """How a cast rounds. `AWAY_FROM_ZERO` is to nearest with ties away; `NONE` and `HYBRID` act as `TO_EVEN`."""

    NONE = "none"
    TO_EVEN = "to_even"
    AWAY_FROM_ZERO = "away_from_zero"
    FLOOR = "floor"
    CEIL = "ceil"
    TRUNC = "trunc"
    ODD = "odd"
    HYBRID = "hybrid"


_HALF_AS_FLOAT = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)
_finfo: Callable[[Any], Any] = ml_dtypes.finfo
_HALF_MAX = 65504


def _round_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _round_odd(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where((whole != x) & (whole % 2 == 0), whole + np.sign(x), whole)


TO_WHOLE: dict[RoundMode, Callable[[Array], Array]] = {
    RoundMode.NONE: np.rint,
    RoundMode.TO_EVEN: np.rint,
    RoundMode.HYBRID: np.rint,  # differs only for hif8
    RoundMode.AWAY_FROM_ZERO: _round_away,
    RoundMode.FLOOR: np.floor,
    RoundMode.CEIL: np.ceil,
    RoundMode.TRUNC: np.trunc,
    RoundMode.ODD: _round_odd,
}


def unpack_int4(packed: Array) -> Array:
    """Two values from each byte along the last axis, low nibble first."""
    signed = packed.view(np.int8)
    return np.stack(((signed << 4) >> 4, signed >> 4), axis=-1).reshape(*packed.shape[:-1], -1)


def pack_int4(values: Array) -> Array:
    """The inverse of `unpack_int4`. Values saturate."""
    nibbles = np.clip(values, -8, 7).astype(np.int8).view(np.uint8) & 15
    return nibbles[..., ::2] | nibbles[..., 1::2] << 4


@cache
def hif8_values() -> Array:
    """The float that each byte stands for. After the sign, a prefix gives the widths of exponent and fraction."""

    def size(bits: str) -> float:
        for prefix, width in ("11", 4), ("10", 3), ("01", 2), ("001", 1), ("0001", 0):
            if bits.startswith(prefix):
                field, fraction = bits[len(prefix) :][:width], bits[len(prefix) + width :]
                exponent = int("-" * (field[0] == "1") + "1" + field[1:], 2) if field else 0
                return 2.0 ** (exponent - len(fraction)) * int("1" + fraction, 2)
        return 2.0 ** (int(bits, 2) - 23)

    sizes = np.array([size(f"{byte:07b}") for byte in range(128)], np.float32)
    sizes[0], sizes[0x6F] = 0, np.inf
    return np.concatenate([sizes, [np.nan], -sizes[1:]], dtype=np.float32)


def widen(x: Array) -> Array:
    """Floats as float32, in which the chip computes; integers as they are."""
    if x.dtype == np.float16:
        return _HALF_AS_FLOAT.take(x.view(np.uint16), mode="wrap")  # which skips the bounds check
    return x if x.dtype.kind in "iub" else x.astype(np.float32, copy=False)


def convert(x: Array, dtype: DType, mode: RoundMode = RoundMode.TO_EVEN, saturate: bool = False) -> Array:
    """`x` as `dtype`. Integer results always saturate; floats overflow to infinity unless `saturate`."""
    target = dtype.storage
    if x.dtype == target:
        return x
    if x.dtype != np.float64:
        x = widen(x)
    if not dtype.is_float:
        return _to_integer(x, target, mode)
    if saturate:
        largest = float(_finfo(target).max)
        x = np.clip(x, -largest, largest)
    if x.dtype == np.float32:
        nearest_even = TO_WHOLE[mode] is np.rint
        if dtype is DT.half and (nearest_even or mode is RoundMode.AWAY_FROM_ZERO):
            return _float_to_half(x, ties_away=not nearest_even)
        if dtype is DT.float or nearest_even:
            return x.astype(target, copy=False)
        if dtype is DT.bfloat16 and mode is RoundMode.AWAY_FROM_ZERO and not np.isnan(x).any():
            return ((x.view(np.uint32) + 0x8000) >> 16).astype(np.uint16).view(target)
    if x.dtype.kind in "iu" and x.itemsize == 8:
        # Bits that float64 would round away are kept as one sticky bit, so that there is only one rounding.
        low = x & 0x7FF
        x = np.where(np.abs(x.astype(np.float64)) >= 2.0**53, (x - low) | (low != 0).astype(x.dtype) << 11, x)
    return _to_float(x.astype(np.float64), target, mode)


def scalar_as(value: float, dtype: DType) -> Any:
    """A scalar operand: rounded to the operands' type, then held as they are while computing."""
    if dtype is DT.float:
        return np.float32(value)
    if dtype.is_float or isinstance(value, float):
        mode = RoundMode.TO_EVEN if dtype.is_float else RoundMode.TRUNC
        return widen(convert(np.array([value], np.float64), dtype, mode))[0]
    return np.array([value % (1 << 64)], np.uint64).astype(dtype.storage)[0]


def _to_integer(x: Array, target: "np.dtype[Any]", mode: RoundMode) -> Array:
    limits = np.iinfo(target)
    if x.dtype.kind != "f":
        own = np.iinfo(x.dtype)
        return np.clip(x, max(limits.min, own.min), min(limits.max, own.max)).astype(target)
    whole = np.nan_to_num(TO_WHOLE[mode](x.astype(np.float64)))
    # float64 cannot hold the largest 64-bit integers, so the top is set apart.
    above = whole >= float(limits.max)
    result: Array = np.where(above, 0, np.maximum(whole, limits.min)).astype(target)
    result[above] = limits.max
    return result


def _to_float(x: Array, target: "np.dtype[Any]", mode: RoundMode) -> Array:
    info = _finfo(target)
    exponent = np.maximum(np.frexp(x)[1] - 1, info.minexp)
    step = np.ldexp(1.0, exponent - info.nmant)
    finite = np.isfinite(x)
    rounded = np.where(finite, TO_WHOLE[mode](np.where(finite, x, 0) / step) * step, x)
    largest = float(info.max)
    # Rounding toward zero never overflows.
    top = largest if mode in (RoundMode.TRUNC, RoundMode.ODD, RoundMode.FLOOR) else np.inf
    bottom = -largest if mode in (RoundMode.TRUNC, RoundMode.ODD, RoundMode.CEIL) else -np.inf
    return np.where(finite, np.clip(rounded, bottom, top), x).astype(target)


def _half_anchors() -> Array:
    """For each sign and exponent of a float, a number whose last place is half's last place there.

    Adding it makes the adder do the rounding. Its low bits are half's sign and exponent, so the low 16 bits
    of the sum are the result.
    """
    sign, exponent = np.divmod(np.arange(512, dtype=np.uint32), 256)
    exponent = np.clip(exponent, 113, 142)
    anchors: Array = sign << 31 | (exponent + 13) << 23 | sign << 15 | (exponent - 113) << 10
    return anchors.view(np.float32)


_HALF_ANCHORS = _half_anchors()


def _float_to_half(x: Array, ties_away: bool) -> Array:
    """Values in range avoid numpy's own cast, which is 40 times slower on subnormal results."""
    bits = x.view(np.uint32)
    # Setting the last bit lifts an exact tie, and cannot carry anything else across one.
    lifted = (bits | 1).view(np.float32) if ties_away else x
    if not x.size or not -_HALF_MAX <= x.min() <= x.max() <= _HALF_MAX:
        with np.errstate(all="ignore"):
            return np.where(np.isfinite(x), lifted, x).astype(np.float16)
    total: Array = _HALF_ANCHORS.take(bits >> 23, mode="wrap")
    total += lifted
    return total.view(np.uint32).astype(np.uint16).view(np.float16)
