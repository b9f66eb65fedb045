"""The order in which the chip adds up lanes, on UB and in registers."""

from .._isa.memory import Array


def tree_sum(terms: Array) -> Array:
    """Sums the last axis, whose length is a power of two: neighbours first, then neighbouring results.

    Every level is rounded to the type of `terms`, so pass them as stored, with zeros in the lanes that are off.
    """
    # One flat array keeps each level a single loop; numpy is slow along a short last axis.
    level = terms.reshape(-1)
    for _ in range(terms.shape[-1].bit_length() - 1):
        level = level[::2] + level[1::2]
    return level.reshape(terms.shape[:-1])
