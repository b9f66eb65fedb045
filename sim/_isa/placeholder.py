"""What a front end knows of a launch's tensors."""

import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from .._diagnostics import UsageError
from .machine import DT, DTYPES, FROM_NUMPY, DType

_SPELLINGS = {
    **DTYPES,
    **{dtype.name: own for dtype, own in FROM_NUMPY.items()},
    "fp16": DT.half,
    "bf16": DT.bfloat16,
    "fp32": DT.float,
    "fp8": DT.e4m3,
    "bool": DT.uint8,
}


def as_dtype(dtype: Any) -> DType:
    """Our type for one of ours, numpy's or torch's, or for a name such as "fp16"."""
    if type(dtype) is DType:  # a front end's subclass goes by its name
        return dtype
    name = str(dtype).strip().lower().removeprefix("torch.")
    if isinstance(dtype, type | np.dtype):
        name = np.dtype(dtype).name
    if name not in _SPELLINGS:
        mend = "Cast it to float32 or float16" if name in ("float64", "double") else f"It has {', '.join(DTYPES)}"
        raise UsageError(f"the chip has no dtype {name}. {mend}")
    return _SPELLINGS[name]


@dataclass(frozen=True, init=False)
class Placeholder:
    """A tensor's shape and dtype without its values, for `timing` and `estimate` runs."""

    shape: tuple[int, ...]
    dtype: "np.dtype[Any]"

    def __init__(self, shape: Iterable[int] | int, dtype: Any) -> None:
        try:
            sizes = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
        except TypeError:
            raise UsageError(f"a shape holds whole numbers, not {shape!r}") from None
        if any(size < 0 for size in sizes):
            raise UsageError(f"shape {sizes} has a negative size")
        own = as_dtype(dtype)
        object.__setattr__(self, "shape", sizes)
        object.__setattr__(self, "dtype", np.dtype(ml_dtypes.int4) if own is DT.int4 else own.storage)

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)
