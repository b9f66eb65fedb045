"""The schedules worth trying. `s_dtype` and `out` change the result, so they are the caller's to choose."""

from collections.abc import Iterable
from typing import Any

from ascendsim import Device
from ascendsim.modelling import ceil_div, ladder

from ._problem import Sequences

_EITHER = False, True


def choices(problem: Sequences, device: Device) -> dict[str, Iterable[Any]]:
    """The values worth trying for each schedule key, for `Model.choices`."""
    to_ub, to_l1 = device.path("l0c_to_ub"), device.path("ub_to_l1")
    return {
        "tile_q": (32, 64, 96, 128, 192, 256),
        "tile_kv": (64, 128, 256, 384, 512, 1024),
        "kv_splits": ladder(1, min(device.cube_cores, ceil_div(problem.Skv, 128), 128)),
        "blocks": ladder(1, device.cube_cores),
        "preload": (1, 2, 3, 4, 6),
        "cube_kv": (64, 128, 256),
        "kv_heads": (1, 2, 4, 8) if problem.page or problem.layout != "BNSD" else (),
        "vector": ("ub", "registers") if device.registers else (),
        "v_prefetch": _EITHER,
        "l1_bufs": (1, 2, 3, 4),
        "ub_bufs": (1, 2, 3),
        "s_via": ("gm", "ub") if to_ub else (),
        "p_via": ("gm", "l1") if to_l1 else (),
        "o_via": ("gm", "ub") if to_ub else (),
        "cube_d": (64, 128, 256),
        "cv_slots": (2, 3, 4, 6, 8),
        "io_bufs": (1, 2),
        "l0c_bufs": (2, 3, 4),
        "l0ab_bufs": (1, 2, 4),
        "drain": _EITHER,
        "sync_every": (1, 2),
    }
