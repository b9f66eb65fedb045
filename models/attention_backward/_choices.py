"""The schedules worth trying."""

from collections.abc import Iterable
from typing import Any

from ascendsim import Device
from ascendsim.modelling import Params, ladder


def choices(problem: Params, device: Device) -> dict[str, Iterable[Any]]:
    return {
        "tile_q": (64, 128, 256, 384, 512),
        "tile_kv": (64, 128, 256, 384, 512),
        "blocks": ladder(1, device.cube_cores),
        "preload": (0, 1, 2, 3),
        "route": ("gm", "direct") if device.path("l0c_to_ub") and device.path("ub_to_l1") else (),
        "hold_inputs": (False, True),
        "hold_sums": (False, True),
        "vector": ("ub", "registers") if device.registers else (),
        "rounds": (1, 2, 4, 8, 16),
        "cube_side": (64, 128),
    }
