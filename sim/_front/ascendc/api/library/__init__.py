"""The vector library. Each call is a sequence of basic operations at the user's line; see `routine`."""

from . import filters, maths, norms, quantisation, reductions, shapes, softmax, sorts

__all__ = ["filters", "maths", "norms", "quantisation", "reductions", "shapes", "softmax", "sorts"]
