"""Chips as data: the schema, and the TOML files that fill it."""

from .keys import apart_from_rates, split_config
from .loader import DeviceLike, device_names, load_device
from .schema import DataPath, Device
from .tables import is_pair
from .variants import told_apart

__all__ = [
    "DataPath",
    "Device",
    "DeviceLike",
    "apart_from_rates",
    "device_names",
    "is_pair",
    "load_device",
    "split_config",
    "told_apart",
]
