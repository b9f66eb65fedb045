"""Register functions. include/ascendsim/core/trace.h says what arrives, and `forms` how it gets a meaning."""

from . import arithmetic, functions, lanes, masks, moves

__all__ = ["arithmetic", "functions", "lanes", "masks", "moves"]
