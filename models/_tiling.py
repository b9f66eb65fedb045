"""What the tiled kernels share: walking a range in steps, and small helpers for their host code."""

from collections.abc import Iterator
from typing import Any

import ml_dtypes

from ascendsim import Device, Placeholder
from ascendsim._isa.machine import DType, ceil_div
from ascendsim._isa.machine import align as round_up
from ascendsim._launch.options import Options
from ascendsim.a2 import If, Var, range

__all__ = ["Size", "as_float64", "ceil_div", "epsilon", "reshaped", "round_up", "spans", "usable_cores"]

Size = Var | int


def spans(start: Size, stop: Size, step: int) -> Iterator[tuple[Size, Size]]:
    """(start, length) of each step. The tail is recorded apart, so whole steps need no arithmetic for their length."""
    tail = (stop - start) % step
    for position in range(start, stop - tail, step):
        yield position, step
    if isinstance(tail, Var):
        with If(tail > 0):
            yield stop - tail, tail
    elif tail:
        yield stop - tail, tail


def usable_cores(device: Device, options: dict[str, Any]) -> int:
    """The caller's `cores`, or else all of the chip's."""
    return Options(**options).cores_on(device)


def reshaped(tensor: Any, shape: tuple[int, ...]) -> Any:
    return Placeholder(shape, tensor.dtype) if isinstance(tensor, Placeholder) else tensor.reshape(shape)


def as_float64(tensor: Any) -> Any:
    """A numpy array, from numpy or torch."""
    return tensor.detach().cpu().double().numpy() if hasattr(tensor, "detach") else tensor.astype("float64")


def epsilon(dtype: DType) -> float:
    return float(ml_dtypes.finfo(dtype.storage).eps)  # type: ignore[no-untyped-call]
