"""What a vendor's operator takes beyond its simulated schedule. These are fits, and no part of a `Device`."""

import functools
import tomllib
from importlib import resources
from pathlib import Path
from typing import NamedTuple


class VendorCost(NamedTuple):
    operator: str
    fixed_us: float = 0.0
    factor: float = 1.0  # on the time of the simulated instructions

    def time_us(self, simulated_us: float) -> float:
        return self.fixed_us + self.factor * simulated_us


def fitted_folder() -> Path:
    return Path(str(resources.files("ascendsim.configs"))) / "fitted"


@functools.cache
def vendor_cost(operator: str, arch: str) -> VendorCost:
    """It adds nothing where nobody has measured the operator."""
    table = tomllib.loads((fitted_folder() / "vendor.toml").read_text("utf-8"))
    return VendorCost(operator, **{key: it["value"] for key, it in table.get(operator, {}).get(arch, {}).items()})
