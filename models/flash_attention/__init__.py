"""Flash attention: softmax(Q Kᵀ / sqrt(D)) V, a tile at a time. docs/attention.md lists the schedule keys.

To read the kernel, start at _kernel.py. The stages are in _cube.py and _vec*.py, the routes between them
in _bridges.py, the split over cores in _tasks.py, and the choice of defaults in _plan.py.
"""

from typing import Any

import numpy as np

from ascendsim import KernelError, Placeholder, Result, UsageError, load_device, simulate
from ascendsim.a2 import DT
from ascendsim.modelling import (
    DeviceLike,
    DTypeName,
    Model,
    Params,
    Positive,
    as_float64,
    ceil_div,
    empty_like,
    split_options,
    tensor_spec,
    usable_cores,
)

from ._kernel import flash_attention as _kernel
from ._plan import FLOAT_TYPES, Schedule, Shape, plans

__all__ = ["MODEL", "reference", "run"]

_REFERENCE_SCORES = 1 << 22  # the reference holds about this many at a time


def run(
    q: Any, k: Any, v: Any, causal: bool = False, device: DeviceLike = "a2", mode: str = "full", **keywords: Any
) -> Result:
    """Simulates attention of q [B, H, Sq, D] over k and v [B, Hkv, Skv, D]. `outputs[0]` is O, shaped as q.

    Each KV head serves H / Hkv consecutive query heads. `causal` aligns the mask bottom-right, so query i
    sees the keys up to i + Skv - Sq, and one that sees none gives zeros. `keywords` are schedule keys and
    the options of `simulate`.
    """
    options, keys = split_options(keywords)
    asked, shape, chip = Schedule.parse(keys), _shape(q, k, v, causal), load_device(device)
    dtype = FLOAT_TYPES[asked.out] if asked.out else tensor_spec(q, "q", None, DT.half, DT.bfloat16)[1]
    out = empty_like(q, (shape.B, shape.H, shape.Sq, shape.D), dtype)
    cores = usable_cores(chip, options)
    refusals = []
    for plan in dict.fromkeys(plans(asked, shape, chip, cores)):
        options["cores"] = min(cores, plan.blocks)
        try:
            return simulate(_kernel, q, k, v, out, plan, device=chip, mode=mode, **options)
        except KernelError as error:
            if {found.code for found in error.diagnostics if found.severity == "error"} != {"capacity"}:
                raise
            refusals.append(error)
    raise refusals[0]


def reference(q: Any, k: Any, v: Any, causal: bool = False) -> np.ndarray[Any, Any]:
    """The same attention in float64."""
    q, k, v = map(as_float64, (q, k, v))
    (B, H, Sq, D), (_, Hkv, Skv, _) = q.shape, k.shape
    out, step = np.empty(q.shape), max(1, _REFERENCE_SCORES // Skv)
    for b, h, block in np.ndindex(B, H, ceil_div(Sq, step)):
        rows, kv_head = np.arange(block * step, min(Sq, (block + 1) * step)), h * Hkv // H
        scores = q[b, h, rows] @ k[b, kv_head].T / np.sqrt(D)
        if causal:
            scores[np.arange(Skv) > rows[:, None] + Skv - Sq] = -np.inf
        weights = np.exp(scores - scores.max(axis=1, keepdims=True, initial=np.finfo(float).min))
        out[b, h, rows] = weights @ v[b, kv_head] / np.maximum(weights.sum(axis=1, keepdims=True), 1)
    return out


def _shape(q: Any, k: Any, v: Any, causal: Any) -> Shape:
    (B, H, Sq, D), dtype = tensor_spec(q, "q", "B H Sq D", DT.half, DT.bfloat16)
    k_shape, v_shape = (tensor_spec(x, name, "B Hkv Skv D", dtype)[0] for name, x in (("k", k), ("v", v)))
    _, Hkv, Skv, _ = k_shape
    if k_shape != v_shape:
        raise UsageError(f"k and v must have one shape, not {list(k_shape)} and {list(v_shape)}")
    if k_shape != (B, Hkv, Skv, D):
        raise UsageError(f"q is {[B, H, Sq, D]}, so k and v must be [{B}, Hkv, Skv, {D}], not {list(k_shape)}")
    if H % Hkv:
        raise UsageError(f"H={H} query heads cannot be shared evenly among Hkv={Hkv} KV heads")
    if D % 16 or D > 256:
        raise UsageError(f"D={D}: the head size must be a multiple of 16, up to 256")
    if causal not in (False, True):
        raise UsageError(f"causal must be True or False, not {causal!r}")
    return Shape(B, H, Hkv, Sq, Skv, D, bool(causal))


class _Problem(Params):
    B: Positive = 1
    H: Positive = 4
    Hkv: Positive | None = None  # as H
    Sq: Positive = 1024
    Skv: Positive = 1024
    D: Positive = 128
    causal: bool = False
    dtype: DTypeName = "fp16"


def _inputs(problem: _Problem) -> tuple[Placeholder, ...]:
    kv = Placeholder((problem.B, problem.Hkv or problem.H, problem.Skv, problem.D), problem.dtype)
    return Placeholder((problem.B, problem.H, problem.Sq, problem.D), problem.dtype), kv, kv


def _flops(problem: _Problem) -> float:
    pairs = problem.Sq * problem.Skv
    if problem.causal:
        rows = min(problem.Sq, problem.Skv)
        pairs = rows * problem.Skv - rows * (rows - 1) // 2
    return 4.0 * problem.B * problem.H * pairs * problem.D


MODEL = Model(
    name="flash_attention",
    summary="softmax(Q K^T / sqrt(D)) V with online softmax, the cube and vec sides overlapped",
    problem=_Problem,
    schedule=Schedule,
    inputs=_inputs,
    run=run,
    reference=reference,
    flops=_flops,
    # bfloat16 has three bits fewer than half.
    tolerance=lambda problem, _, out: 3.2e-2 if problem.dtype == "bf16" or out is DT.bfloat16 else 4e-3,
    keywords=lambda problem: {"causal": problem.causal},
)
