"""The register instructions that work on bits, counts and the halves of a lane. All take [register, lane] arrays."""

import numpy as np

from ..._isa.machine import DType
from ..._isa.memory import Array


def _unsigned(values: Array) -> Array:
    return values.view(f"u{values.itemsize}")


def _wide_sum(subtracts: bool, a: Array, b: Array, carry: Array | None = None) -> Array:
    """A difference is the sum with the complement, so its carry is on where nothing was borrowed."""
    addend = ~_unsigned(b) if subtracts else _unsigned(b)
    return _unsigned(a).astype(np.uint64) + addend + (subtracts if carry is None else carry)


def sum_with_carry(subtracts: bool, *operands: Array) -> Array:
    return _wide_sum(subtracts, *operands).astype(operands[0].dtype)


def carry_out(subtracts: bool, *operands: Array) -> Array:
    return _wide_sum(subtracts, *operands) >> 8 * operands[0].itemsize != 0  # type: ignore[no-any-return]


def high_product(a: Array, b: Array) -> Array:
    wide = f"{a.dtype.kind}8"
    return (a.astype(wide) * b.astype(wide) >> 8 * a.itemsize).astype(a.dtype)  # type: ignore[no-any-return]


def packed(half: int, dtype: DType, values: Array) -> Array:
    """The low bits of each lane, in one half of the result."""
    narrow = values.astype(dtype.storage)
    return np.hstack([narrow, np.zeros_like(narrow)][:: -1 if half else 1])


def unpacked(half: int, dtype: DType, values: Array) -> Array:
    return np.hsplit(values, 2)[half].astype(dtype.storage)


def ranks(dtype: DType, mask: Array) -> Array:
    """How many lanes below each are on."""
    return (mask.cumsum(axis=1) - mask).astype(dtype.storage)  # type: ignore[no-any-return]


def histogram(half: int, accumulates: bool, counts: Array, values: Array, mask: Array | None = None) -> Array:
    bins = values + 256 * np.arange(len(values))[:, None]
    found = np.bincount(bins.ravel() if mask is None else bins[mask], minlength=256 * len(values)).reshape(-1, 256)
    return counts + np.hsplit(found.cumsum(axis=1) if accumulates else found, 2)[half].astype(counts.dtype)  # type: ignore[no-any-return]


def mask_of_bits(part: int, values: Array) -> Array:
    """Each bit of that part of the register goes to all the mask's bits of one lane."""
    size_bytes = values.shape[1] // 8
    bits = np.ascontiguousarray(values).view(np.uint8)[:, part * size_bytes : (part + 1) * size_bytes]
    return np.unpackbits(bits, axis=1, bitorder="little").repeat(values.itemsize, axis=1).view(bool)


def tally(size_bytes: int, counter: Array, mask: Array) -> Array:
    """Lane 1 of a counter has the bytes kept so far, and lane 0 what that was before the last squeeze."""
    result = np.zeros(counter.shape, counter.dtype)
    result[:, 0] = counter[:, 1]
    result[:, 1] = counter[:, 1] + size_bytes * mask.sum(axis=1)
    return result
