"""Helpers for a model's host code: its arguments, its outputs and its reference."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

import ml_dtypes

from .._device import Device, load_device, split_config
from .._diagnostics import UsageError
from .._isa.machine import DType
from .._isa.placeholder import Placeholder, as_dtype
from .._launch.options import OPTION_NAMES, Options
from .._result.tensors import describe

_P = ParamSpec("_P")
_R = TypeVar("_R")


def split_options(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords of a model's `run` that are for `simulate`, and the rest, which are its schedule."""
    options = {key: value for key, value in keywords.items() if key in OPTION_NAMES}
    return options, {key: value for key, value in keywords.items() if key not in options}


def takes_device_keys(run: Callable[_P, _R]) -> Callable[_P, _R]:
    """Lets a model's `run` take keywords such as `cube_cores=16`, which then change its `device`."""
    signature = inspect.signature(run)

    @functools.wraps(run)
    def with_keys(*args: Any, **keywords: Any) -> _R:
        config, rest = split_config(keywords)
        call = signature.bind(*args, **rest)
        if config:
            device = call.arguments.get("device", signature.parameters["device"].default)
            call.arguments["device"] = load_device(device, **config)
        return run(*call.args, **call.kwargs)

    return with_keys


def tensor_spec(tensor: Any, name: str, axes: str | None, *dtypes: DType) -> tuple[tuple[int, ...], DType]:
    """The shape and dtype of a model's input, checked against `axes` such as "B H S D" and `dtypes`."""
    spec = describe(tensor, name)
    if axes is not None and spec.ndim != len(axes.split()):
        raise UsageError(f"{name} must have shape [{', '.join(axes.split())}], not {list(spec.shape)}")
    if not spec.size:
        raise UsageError(f"{name} is empty: its shape is {list(spec.shape)}")
    if as_dtype(spec.dtype) not in dtypes:
        raise UsageError(f"{name} must be {' or '.join(dtype.storage.name for dtype in dtypes)}, not {spec.dtype}")
    return spec.shape, as_dtype(spec.dtype)


def usable_cores(device: Device, options: dict[str, Any]) -> int:
    """The caller's `cores`, or else all of the chip's."""
    return Options(**options).cores_on(device)


def ub_load_rate(device: Device) -> float:
    """Bytes a cycle that one sub-block loads from HBM: its path's rate, or what its requests in flight allow."""
    gm, load = device.gm, device.paths["gm_to_ub"]
    trip_cycles = max(load.latency_cycles + gm.hbm_latency_cycles, 1)
    return min(load.bytes_per_cycle, gm.requests_in_flight * gm.max_request_bytes / trip_cycles)


def streaming_cores(device: Device, most: int, read_bytes: int, written_bytes: int = 0) -> int:
    """How many cores, up to `most`, are worth their launch time for moving so much through UB."""
    cycles = read_bytes / ub_load_rate(device) + written_bytes / device.paths["ub_to_gm"].bytes_per_cycle
    return min(range(1, most + 1), key=lambda n: cycles / (2 * n * device.clock_mhz) + device.launch_overhead_us(n))


def reshaped(tensor: Any, shape: tuple[int, ...]) -> Any:
    """The tensor or `Placeholder` in another shape."""
    return Placeholder(shape, tensor.dtype) if isinstance(tensor, Placeholder) else tensor.reshape(shape)


def as_float64(tensor: Any) -> Any:
    """A numpy array, from numpy or torch."""
    return tensor.detach().cpu().double().numpy() if hasattr(tensor, "detach") else tensor.astype("float64")


def epsilon(dtype: DType) -> float:
    """The gap between 1 and the next value of a float type."""
    return float(ml_dtypes.finfo(dtype.storage).eps)  # type: ignore[no-untyped-call]
