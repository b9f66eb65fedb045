"""The meaning of each call, in a module for each header. See `calls`."""

from . import debug, moves, scalars, sync, system, vector

__all__ = ["debug", "moves", "scalars", "sync", "system", "vector"]
