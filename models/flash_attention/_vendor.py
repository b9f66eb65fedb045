"""The tiling rules of the vendor's FusedInferAttentionScore. docs/vendor.md has their sources."""

from typing import Any

from ascendsim import Device

from ._plan import Plan
from ._schedule import MOST_SPLITS
from ._shape import Shape

_FEW_QUERIES = 16  # up to here the decode kernel runs
_FEWEST_SPLIT_KEYS = 512


def vendor_keys(shape: Shape, device: Device) -> dict[str, Any]:
    keys = _direct(shape) if device.path("l0c_to_ub") else _through_gm(shape)
    return {"kv_heads": 1, "preload": 2} | keys


def _through_gm(shape: Shape) -> dict[str, Any]:
    """A hand-over is costly, so tiles are long."""
    if shape.Dv > 256:  # the largest tile whose V fits L1, and whose total fits UB
        return {"tile_kv": 256, "v_prefetch": False, "io_bufs": 1} | ({"tile_q": 64} if shape.latent else {})
    if shape.Sq <= _FEW_QUERIES:
        return {"tile_kv": 1024 if shape.Dv <= 128 else 512}
    return {"tile_q": 64 if shape.page or shape.D >= 200 else 128, "tile_kv": 512}


def _direct(shape: Shape) -> dict[str, Any]:
    if shape.latent:  # as far ahead as L1 can hold the cache
        return {"tile_q": 64, "tile_kv": 128, "preload": 1, "io_bufs": 1}
    if shape.Sq <= 64 and shape.Skv > 128 and shape.D <= 256:
        return {"tile_q": 64, "tile_kv": 256}
    return {"tile_q": 128, "tile_kv": 128}


def vendor_slice_floats(shape: Shape) -> int:
    """In prefill the vec side takes 8 rows of 512 scores at a time, or 16 beside narrow heads."""
    return 4096 if shape.Sq > _FEW_QUERIES and shape.D >= 128 else 8192


def vendor_splits(plan: Plan, cores: int) -> int:
    """Only decode splits its keys, and only if most cores would idle."""
    shape, tasks = plan.shape, plan.stack.tasks(plan.shape)
    if shape.Sq > _FEW_QUERIES or tasks >= 0.4 * cores:
        return 1
    return min(cores // max(tasks, 1), max(int(shape.kv_lens.max()) // _FEWEST_SPLIT_KEYS, 1), MOST_SPLITS)
