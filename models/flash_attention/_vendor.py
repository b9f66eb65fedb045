"""The tiling rules of the vendor's FusedInferAttentionScore, as schedule keys. docs/accuracy.md has their sources."""

from typing import Any

from ascendsim import Device
from ascendsim.a2 import DT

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
    if shape.latent:
        return {"tile_kv": 512, "v_prefetch": False}
    if shape.Sq <= _FEW_QUERIES:
        return {"tile_kv": 1024}
    tile_q = 64 if shape.page or (shape.dtype is not DT.half and shape.D >= 200) else 128
    return {"tile_q": tile_q, "tile_kv": 1024 if shape.dtype is DT.half and shape.Skv > 1024 else 512}


def _direct(shape: Shape) -> dict[str, Any]:
    if shape.Sq <= 64 and shape.Skv > 128 and shape.D <= 256:
        return {"tile_q": 64, "tile_kv": 256}
    return {"tile_q": 128, "tile_kv": 128}


def vendor_splits(plan: Plan, cores: int) -> int | None:
    """Only decode splits its keys, and only if most cores would idle. None leaves it to the balance of costs."""
    shape = plan.shape
    if shape.Sq > _FEW_QUERIES:
        return 1
    if shape.latent:
        return None
    tasks = plan.stack.tasks(shape)
    if tasks >= 0.4 * cores:
        return 1
    return min(cores // max(tasks, 1), max(int(shape.kv_lens.max()) // _FEWEST_SPLIT_KEYS, 1), MOST_SPLITS)
