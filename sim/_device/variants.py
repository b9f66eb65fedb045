"""A chip with some keys changed: how it is typed, and how it is told from the others."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from .._diagnostics import UsageError
from .._words import typed, word_of
from .schema import Device
from .speeds import SPEED_KEYS

_BEFORE_A_KEY = re.compile(r"(?<![\s:,])[\s:,]++(?=[\w.]++=)")


def split_variant(text: str) -> tuple[str, dict[str, Any]]:
    """The chip and the keys in `a2:hbm_speed=2,clock_mhz=900`. Spaces, as in a label, separate them too."""
    name, *words = _BEFORE_A_KEY.split(text)
    keys: dict[str, Any] = {}
    for key, _, value in (word.partition("=") for word in words):
        if key in keys:
            raise UsageError(f"{text}: {key} is given twice")
        keys[key] = typed(value)
    return name, keys


def changes_after(earlier: Mapping[str, str], keys: Mapping[str, Any]) -> dict[str, str]:
    """`Device.changes`, once `keys` are applied too. A new name stands for all that came before."""
    if "name" in keys:
        return {}
    changes = dict(earlier)
    for key, value in keys.items():
        before = typed(changes.pop(key, "1"))
        if key in SPEED_KEYS and isinstance(before, int | float):
            value *= before
        changes[key] = _as_typed(key, value)
    return changes


def _as_typed(key: str, value: Any) -> str:
    if key.endswith("_bytes") and type(value) is int and value > 0:
        power = max(power for power in range(4) if value % 1024**power == 0)
        return f"{value // 1024**power}{('', 'K', 'M', 'G')[power]}"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else word_of(key, value).partition("=")[2]


def told_apart(devices: Iterable[Device]) -> list[Device]:
    """The same chips. Where two differ but have one label, as two files of one name do, the later gets a number."""
    by_label: dict[str, Device] = {}
    chips = []
    for device in devices:
        chip, number = device, 1
        while by_label.setdefault(chip.label, chip) != chip:
            number += 1
            chip = device.model_copy(update={"name": f"{device.name} #{number}"})
        chips.append(chip)
    return chips
