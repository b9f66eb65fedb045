"""`set_platform`: asctile's way to choose a chip."""

from enum import Enum

from ...._device import load_device
from ...._diagnostics import unknown_name

DEFAULT_DEVICE = "351x"


class Backend(Enum):
    """Both are simulated."""

    Model = "Model"
    NPU = "NPU"


class Platform(Enum):
    """The chips that `set_platform` takes, under asctile's names."""

    Ascend910B1 = "Ascend910B1"
    Ascend910B2 = "Ascend910B2"
    Ascend910B3 = "Ascend910B3"
    Ascend910B4 = "Ascend910B4"
    Ascend950PR_9579 = "Ascend950PR_9579"
    Ascend950PR_9589 = "Ascend950PR_9589"
    Ascend950PR_9599 = "Ascend950PR_9599"


class CompilationArch(Enum):
    """asctile's names for a2 and 351x."""

    C220 = "c220"
    C310 = "c310"


_ARCHS = {"a2": CompilationArch.C220, "351x": CompilationArch.C310}
_chosen, _backend = DEFAULT_DEVICE, Backend.Model


def _device_name(platform: Platform | str) -> str:
    return str(getattr(platform, "value", platform)).removeprefix("Ascend")


def platform_to_arch(platform: Platform | str) -> CompilationArch:
    """The architecture of a `Platform`, or of its name."""
    name = _device_name(platform)
    return CompilationArch.C220 if name.startswith(("910B", "910_93")) else _ARCHS[load_device(name).arch]


def set_platform(
    backend: Backend | str, soc_version: Platform | str | None = None, device_id: int | None = None, check: bool = True
) -> None:
    """Chooses the device of later tile launches that name none. Without `soc_version` that is 351x."""
    global _chosen, _backend
    if not isinstance(backend, Backend) and backend not in Backend.__members__:
        raise unknown_name("backend", backend, Backend.__members__)
    name = _device_name(soc_version or DEFAULT_DEVICE)
    load_device(name)  # refuses an unknown name here, not at the next launch
    _chosen, _backend = name, Backend(backend)


def chosen_device() -> str:
    return _chosen


def chosen_backend() -> Backend:
    return _backend
