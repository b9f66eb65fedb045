"""Kinds of keys: a device's among other keywords, and its rates among the rest."""

import re
from collections.abc import Mapping
from typing import Any, get_args

from pydantic import BaseModel

from .schema import Device
from .speeds import SPEED_KEYS

_DEVICE_TABLES = {
    name
    for name, field in Device.model_fields.items()
    for kind in (field.annotation, *get_args(field.annotation))
    if isinstance(kind, type) and issubclass(kind, BaseModel)
}


def split_config(params: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keys that belong to the device, such as `clock_mhz` or `gm.l2_tbps`, and the rest."""

    def of_device(key: str, value: Any) -> bool:
        head, dot, _ = key.replace("__", ".").lower().partition(".")
        if head in _DEVICE_TABLES:  # `vector.min_cycles` is the device's, but `vector="ub"` is a model's
            return bool(dot) or isinstance(value, Mapping | BaseModel)
        return head in SPEED_KEYS or head in Device.model_fields.keys() - {"name", "arch", "changes"}

    config = {key: value for key, value in params.items() if of_device(key, value)}
    return config, {key: value for key, value in params.items() if key not in config}


# The keys that no instruction depends on. They are read as a launch is timed, and by models as they plan.
RATE_KEYS = re.compile(
    r"rate_factor|"
    r"clock_mhz|launch_\w+us|\w+_tbps|hbm_\w+_cycles|hbm_\w*row_bytes|l2_knee_\w+|requests_in_flight"
    r"|issue_cycles|op_cycles|flag_cycles|cross_core_cycles|hbm_loaded_cycles|same_line_cycles|block_dispatch_us"
)


def apart_from_rates(device: Device) -> dict[str, Any]:
    """Equal for two chips on which a kernel resolves to the same instructions."""

    def kept(table: dict[str, Any]) -> dict[str, Any]:
        return {k: kept(v) if isinstance(v, dict) else v for k, v in table.items() if not RATE_KEYS.fullmatch(k)}

    return kept(device.model_dump(exclude={"name", "provenance", "changes"}))
