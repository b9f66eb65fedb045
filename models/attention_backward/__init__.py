"""The backward pass of attention: dQ, dK and dV. docs/attention-backward.md has the keys and the files.

To read the kernel, start at _kernel.py. This file is its host code.
"""

from typing import Any

import numpy as np
from pydantic import Field

from ascendsim import Diagnostic, Placeholder, Result, load_device, simulate
from ascendsim.modelling import (
    DeviceLike,
    DType,
    DTypeName,
    Model,
    Positive,
    as_float64,
    epsilon,
    run_of,
    split_options,
    takes_device_keys,
    usable_cores,
)
from ascendsim.modelling.sequences import Batch

from ._choices import choices
from ._kernel import attention_backward as _kernel
from ._plan import Schedule, make_plan
from ._reference import forward, gradients
from ._shape import Array, Variant, shape_of
from ._tiles import make_tables

__all__ = ["MODEL", "reference", "run"]


@takes_device_keys
@run_of(lambda: MODEL)
def run(
    q: Any,
    k: Any,
    v: Any,
    o: Any,
    do: Any,
    lse: Any,
    causal: bool = False,
    device: DeviceLike = "a2",
    mode: str = "full",
    *,
    q_lens: Any = None,
    kv_lens: Any = None,
    scale: float | None = None,
    layout: str = "BNSD",
    **keywords: Any,
) -> Result:
    """Simulates the gradients of attention. `outputs` are dQ, dK and dV, with the shapes and the type of q, k and v.

    q is [B, H, Sq, D], k is [B, Hkv, Skv, D] and v is [B, Hkv, Skv, Dv]. o and lse are the outputs of
    `flash_attention.run(..., lse=True)`, and do is the gradient of o. The keywords must be those of that run.

    causal: query i sees the keys up to i + Skv - Sq, by its sequence's lengths. One that sees none has no gradient.
    q_lens, kv_lens: each sequence's own lengths. Padding is never read, and padded rows of the gradients are zero.
    scale: multiplies Q Kᵀ. By default 1 / sqrt(D).
    layout: "BNSD", "BSND", "SBH" or "TND", the order of the tensors in GM. Arguments and outputs keep their shapes.
    keywords: schedule keys such as `tile_kv`, and the options of `simulate`.
    """
    options, keys = split_options(keywords)
    asked, chip = Schedule.parse(keys), load_device(device)
    variant = Variant.parse({"causal": causal, "scale": scale, "layout": layout})
    plan = make_plan(asked, shape_of(q, k, v, o, do, lse, q_lens, kv_lens, variant), chip, usable_cores(chip, options))
    storages = plan.q_storage, plan.kv_storage, plan.kv_storage
    inputs = [storage.stored(x) for storage, x in zip(storages, (q, k, v), strict=True)]
    outputs = [storage.gradient_of(x) for storage, x in zip(storages, (q, k, v), strict=True)]
    tensors = *inputs, plan.q_storage.stored(o), plan.q_storage.stored(do), lse, *outputs, *make_tables(plan)
    options["cores"] = plan.blocks
    result = simulate(_kernel, plan, *tensors, device=chip, mode=mode, **options)
    result.outputs = tuple(storage.restored(x) for storage, x in zip(storages, result.outputs, strict=False))
    result.schedule = {key: getattr(plan, key, None) for key in Schedule.model_fields}
    if asked.route is None and plan.route == "gm" and chip.path("l0c_to_ub") and chip.path("ub_to_l1"):
        message = "the hand-overs go through GM, since the direct routes do not fit. To insist, give route=direct"
        result.diagnostics.append(Diagnostic("gm-route", "note", f"{message}, with smaller tiles if need be"))
    return asked.charged(result, "attention_backward")


def reference(
    q: Any,
    k: Any,
    v: Any,
    o: Any,
    do: Any,
    lse: Any,
    causal: bool = False,
    *,
    q_lens: Any = None,
    kv_lens: Any = None,
    **keywords: Any,
) -> tuple[Array, Array, Array]:
    """The same gradients in float64, from the keywords of `run` that say what is computed."""
    shape = shape_of(q, k, v, o, do, lse, q_lens, kv_lens, Variant.parse(keywords | {"causal": causal}))
    return gradients(shape, *map(as_float64, (q, k, v, o, do, lse)))


class _Problem(Variant, Batch):
    H: Positive = Field(4, description="Query heads")
    Hkv: Positive | None = Field(None, description="KV heads, each serving H / Hkv query heads. By default H")
    D: Positive = Field(128, description="The width of Q and K: a multiple of 16, up to 512")
    Dv: Positive | None = Field(None, description="The width of V, O and dO. By default D")
    dtype: DTypeName = Field("fp16", description="The type of all tensors but the log-sum-exp: fp16 or bf16")

    def inputs(self) -> tuple[Placeholder, ...]:
        queries, keys, Dv = (self.B, self.H, self.Sq), (self.B, self.Hkv or self.H, self.Skv), self.Dv or self.D
        shapes = (*queries, self.D), (*keys, self.D), (*keys, Dv), (*queries, Dv), (*queries, Dv)
        return *(Placeholder(shape, self.dtype) for shape in shapes), Placeholder(queries, "fp32")

    def keywords(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in (*Variant.model_fields, "q_lens", "kv_lens")}

    def prepare(self, q: Array, k: Array, v: Array, o: Array, do: Array, lse: Array) -> tuple[Array, ...]:
        """O and the log-sum-exp are those of the forward pass."""
        shape = shape_of(q, k, v, o, do, lse, self.q_lens, self.kv_lens, self)
        exact_o, exact_lse = forward(shape, *map(as_float64, (q, k, v)))
        return q, k, v, exact_o.astype(o.dtype), do, exact_lse.astype(lse.dtype)

    def flops(self) -> float:
        """Three products are D wide, and two Dv."""
        return 2.0 * self.H * self.visible_pairs(self.causal) * (3 * self.D + 2 * (self.Dv or self.D))

    def tolerance(self, expected: Array, dtype: DType) -> float:
        """P, dS and the result are each rounded once. Terms of about 1 may cancel, as they do for a lone key."""
        return 2 * epsilon(dtype) * max(float(np.abs(expected).max()), 0.1)


def _problem_of(q: Any, k: Any, v: Any, **rest: Any) -> dict[str, Any]:
    sizes = dict(zip(("B", "H", "Sq", "D"), q.shape, strict=True), Hkv=k.shape[1], Skv=k.shape[2], Dv=v.shape[3])
    return sizes | {key: rest[key] for key in ("causal", "layout", "q_lens", "kv_lens")}


MODEL: Model[Any] = Model(
    name="attention_backward",
    summary="dQ, dK and dV of attention, from its output and log-sum-exp: grouped heads and lengths",
    problem=_Problem,
    schedule=Schedule,
    inputs=_Problem.inputs,
    run=run,
    reference=reference,
    flops=_Problem.flops,
    tolerance=_Problem.tolerance,
    keywords=_Problem.keywords,
    prepare=_Problem.prepare,
    choices=choices,
    stages={
        "sums of dQ, dK and dV": ["ws_d[qkv]", "ub_zeros", "ub_sums", "ub_gradients"],
        "row sums of dO * O": ["ub_o", "ub_wide_*", "ub_dots", "lanes"],
        "hand-over of S and dP": ["ws_s", "ws_dp", "FIX"],
        "hand-over of P and dS": ["ws_p", "ws_ds", "MTE3"],
        "loads of Q, K, V and dO": ["MTE2 l1_*"],
        "the five products": ["MTE1", "M"],
        "P and dS": ["V", "ub_statistics"],
    },
    problem_of=_problem_of,
)
