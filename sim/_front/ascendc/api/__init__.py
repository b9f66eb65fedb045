"""The meaning of each call, in a module for each header. See `calls`."""

from . import moves, scalars, sync, system, vector

__all__ = ["moves", "scalars", "sync", "system", "vector"]
