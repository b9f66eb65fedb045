"""The meaning of each call, in a module for each header. See `calls`."""

from . import (
    cube,
    debug,
    library,
    masks,
    moves,
    padded_moves,
    picks,
    reductions,
    scalars,
    shuffles,
    sorts,
    sync,
    system,
    vector,
)

__all__ = [
    "cube",
    "debug",
    "library",
    "masks",
    "moves",
    "padded_moves",
    "picks",
    "reductions",
    "scalars",
    "shuffles",
    "sorts",
    "sync",
    "system",
    "vector",
]
