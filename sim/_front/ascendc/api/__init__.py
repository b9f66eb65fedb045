"""The meaning of each call, in a module for each header. See `calls`."""

from . import cube, debug, moves, scalars, sync, system, vector

__all__ = ["cube", "debug", "moves", "scalars", "sync", "system", "vector"]
