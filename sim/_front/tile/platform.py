"""`set_platform`: asctile's way to choose a chip."""

from enum import Enum

from ..._device import load_device
from ..._diagnostics import unknown_name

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


# asctile's usual chip has no description of its own; this is its nearest relative.
_STAND_INS = {"950PR_9599": DEFAULT_DEVICE}
_chosen = DEFAULT_DEVICE


def set_platform(
    backend: Backend | str, soc_version: Platform | str | None = None, device_id: int | None = None, check: bool = True
) -> None:
    """Chooses the device of later tile launches that name none. Without `soc_version` that is 351x."""
    global _chosen
    if not isinstance(backend, Backend) and backend not in Backend.__members__:
        raise unknown_name("backend", backend, Backend.__members__)
    name = str(getattr(soc_version, "value", soc_version or DEFAULT_DEVICE)).removeprefix("Ascend")
    name = _STAND_INS.get(name, name)
    load_device(name)  # refuses an unknown name here, not at the next launch
    _chosen = name


def chosen_device() -> str:
    return _chosen
