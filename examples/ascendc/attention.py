"""The host of attention.asc, as a model: `ascendsim compare examples/ascendc/attention.py Sq=2048`."""

from pathlib import Path

import numpy as np
from pydantic import Field

from ascendsim import Placeholder, ascendc, simulate
from ascendsim.modelling import Model, Params, Positive, as_float64, empty_like, epsilon, split_options

KERNEL = ascendc.load(Path(__file__).with_suffix(".asc"), "attention")


class Problem(Params):
    H: Positive = Field(4, description="heads")
    Sq: Positive = Field(512, description="queries")
    Skv: Positive = Field(512, description="keys")
    D: Positive = Field(128, multiple_of=16, le=256, description="the size of a head")


class Schedule(Params):
    tile_q: Positive = Field(64, multiple_of=16, le=128, description="queries that a vec unit takes at once")
    tile_kv: Positive = Field(128, multiple_of=16, le=256, description="keys in one step")


def one_tile(m, n, k):
    """A `TCubeTiling`. The fields that it leaves out are chosen for it."""
    return {"M": m, "N": n, "Ka": k, "Kb": k, "baseM": m, "baseN": n}


def run(q, k, v, *, device="a2", mode="full", **keywords):
    options, keys = split_options(keywords)
    plan, (heads, queries, dim) = Schedule.parse(keys), q.shape
    tiling = {
        "heads": heads,
        "queries": queries,
        "keys": k.shape[1],
        "dim": dim,
        "tile_q": plan.tile_q,
        "tile_kv": plan.tile_kv,
        "scale": dim**-0.5,
        "scores": one_tile(plan.tile_q, plan.tile_kv, dim),
        "values": one_tile(plan.tile_q, dim, plan.tile_kv),
    }
    workspace = Placeholder(16 << 20, "uint8")
    o = empty_like(q, q.shape, "half")
    return simulate(KERNEL, q, k, v, o, workspace, tiling, device=device, mode=mode, **options)


def reference(q, k, v):
    scores = as_float64(q) @ as_float64(k).swapaxes(1, 2) / np.sqrt(q.shape[2])
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ as_float64(v)


MODEL = Model(
    name="ascendc_attention",
    summary="Flash attention in Ascend C, with Matmul and SoftmaxFlashV2",
    problem=Problem,
    schedule=Schedule,
    inputs=lambda p: [Placeholder((p.H, length, p.D), "half") for length in (p.Sq, p.Skv, p.Skv)],
    run=run,
    reference=reference,
    flops=lambda p: 4 * p.H * p.Sq * p.Skv * p.D,
    tolerance=lambda p, expected, dtype: 2 * epsilon(dtype) * abs(expected).max(),  # P and O are each rounded to half
)
