"""`asc.lib.runtime`: there is one simulated device, and a launch has finished when it returns."""

from typing import Any

from ...._device import load_device
from ...._diagnostics import UsageError
from ...._launch.hooks import current_hooks
from .platform import Backend, Platform, chosen_backend, chosen_device

__all__ = [
    "current_device",
    "current_platform",
    "current_stream",
    "device_count",
    "get_soc_version",
    "is_available",
    "is_model",
    "set_device",
    "synchronize",
]


def is_model() -> bool:
    """Whether `set_platform` chose `Backend.Model`, which is the default."""
    return chosen_backend() is Backend.Model


def is_available() -> bool:
    """Always true."""
    return True


def get_soc_version() -> Platform:
    """The chip of launches that name none. For a device file of your own, the default chip of its architecture."""
    chip = load_device(current_hooks().device or chosen_device())
    return Platform.__members__.get(f"Ascend{chip.name}") or Platform(f"Ascend{load_device(chip.arch).name}")


def current_platform() -> str:
    """The name of `get_soc_version()`."""
    return get_soc_version().name


def device_count() -> int:
    """Always 1."""
    return 1


def current_device() -> int:
    """Always 0."""
    return 0


def set_device(device_id: int) -> None:
    """Accepts any device's number, so that a script for a larger machine runs."""
    if not isinstance(device_id, int) or device_id < 0:
        raise UsageError(f"device_id must be a whole number from 0, not {device_id!r}")


def current_stream(device_id: int | None = None) -> int:
    """A handle for `kernel[blocks, stream]` and `synchronize`."""
    return 0


def synchronize(stream_handle: Any = None, timeout: int = 0) -> None:
    """Returns at once."""
