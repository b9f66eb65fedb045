"""Tells a device's keys from the other keywords that they are given with."""

from collections.abc import Mapping
from typing import Any, get_args

from pydantic import BaseModel

from .schema import Device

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
        return head in Device.model_fields.keys() - {"name", "arch"}

    config = {key: value for key, value in params.items() if of_device(key, value)}
    return config, {key: value for key, value in params.items() if key not in config}
