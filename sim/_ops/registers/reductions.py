"""Sums and extremes across the lanes of registers. The results of a register's groups go to its lowest lanes."""

import numpy as np

from ..._isa.machine import DType
from ..._isa.memory import Array
from ..casts import convert, widen
from ..sums import tree_sum
from .patterns import BLOCKS


def group_count(name: str, lanes: int) -> int:
    return lanes // 2 if name == "cpadd" else BLOCKS if name.startswith("cg") else 1


def _lowest(results: Array, lanes: int) -> Array:
    registers = np.zeros((len(results), lanes), results.dtype)
    registers[:, : results.shape[1]] = results
    return registers


def sums(name: str, dtype: DType, source: Array, mask: Array | None = None) -> Array:
    """Floats are rounded at each level of a tree. Integers are summed exactly, and clamped to `dtype`."""
    terms = source if mask is None else np.where(mask, source, np.zeros((), source.dtype))
    terms = terms.reshape(len(terms), group_count(name, terms.shape[1]), -1)
    if dtype.is_float:
        totals = tree_sum(terms)
    elif dtype.size < 8:
        totals = convert(terms.sum(axis=2), dtype)
    else:
        limits = np.iinfo(dtype.storage)
        totals = terms.astype(object).sum(axis=2).clip(limits.min, limits.max).astype(dtype.storage)
    return _lowest(totals, source.shape[1] * source.itemsize // dtype.size)


def extremes(name: str, dtype: DType, source: Array, mask: Array | None = None) -> Array:
    """A NaN wins, and +0 is above -0. Over a whole register, lane 1 gets the bits of the first extreme's index."""
    values, largest = widen(source), name.endswith("max")
    if mask is not None:
        limits = (-np.inf, np.inf) if dtype.is_float else (np.iinfo(dtype.storage).min, np.iinfo(dtype.storage).max)
        values = np.where(mask, values, np.array(limits[not largest], values.dtype))
    groups = values.reshape(len(values) * group_count(name, values.shape[1]), -1)
    rows, index = np.arange(len(groups)), groups.argmax(axis=1) if largest else groups.argmin(axis=1)
    if dtype.is_float and (zero := groups[rows, index] == 0).any():
        winners = (groups == 0) & (np.signbit(groups) != largest)
        index = np.where(zero & winners.any(axis=1), winners.argmax(axis=1), index)
    result = _lowest(convert(groups[rows, index].reshape(len(values), -1), dtype), source.shape[1])
    if len(groups) == len(values):
        result.view(f"u{dtype.size}")[:, 1] = index
    return result
