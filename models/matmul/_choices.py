"""The schedules worth trying. `b_layout` says how the caller stores B, so it is theirs to choose."""

from collections.abc import Iterable
from typing import Any

from ascendsim import Device
from ascendsim.modelling import ceil_div, ladder, round_up


def choices(problem: Any, device: Device) -> dict[str, Iterable[Any]]:
    def sides(size: int) -> list[int]:
        return ladder(16, min(round_up(size, 16), 512))

    has_vec_work = problem.epilogue != "none" or problem.scales not in (None, "none")
    return {
        "base_m": sides(problem.M),
        "base_n": sides(problem.N),
        "split_k": ladder(1, min(device.cube_cores, ceil_div(problem.K, 256), 64)),
        "blocks": ladder(1, device.cube_cores),
        "base_k": (32, 64, 128, 256, 512),
        "step_ka": (1, 2, 4, 8),
        "step_kb": (1, 2, 4, 8),
        "l1_bufs": (2, 3, 4),
        "l0c_bufs": (1, 2),
        "policy": ("pingpong", "preload"),
        "c_via": ("gm", "ub") if has_vec_work and device.path("l0c_to_ub") else (),
        "swizzle_width": (1, 2, 3, 4, 8),
        "swizzle_dir": (0, 1),
        "m_passes": (1, 2, 4),
        "l0ab_bufs": (1, 2, 4),
        "unit_flag": (False, True),
    }
