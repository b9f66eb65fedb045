"""Flash attention: softmax(scale Q Kᵀ) V, a tile at a time. docs/attention.md lists the keywords and the files.

To read the kernel, start at _kernel.py. This file is its host code.
"""

from typing import Any

from ascendsim import KernelError, Result, load_device, simulate
from ascendsim.a2 import DT
from ascendsim.modelling import (
    DeviceLike,
    Model,
    empty_like,
    reshaped,
    run_of,
    split_options,
    takes_device_keys,
    usable_cores,
)
from ascendsim.modelling.sequences import from_gm, shape_in_gm, to_gm

from ._choices import choices
from ._defaults import plans, route_notes
from ._kernel import flash_attention as _kernel
from ._plan import Plan
from ._problem import Problem, Sequences
from ._reference import attention
from ._schedule import FLOAT_TYPES, Schedule
from ._shape import Array, Variant, shape_of
from ._tables import make_tables
from ._work import Work, divide

__all__ = ["MODEL", "Sequences", "choices", "reference", "run"]


@takes_device_keys
@run_of(lambda: MODEL)
def run(
    q: Any,
    k: Any,
    v: Any,
    causal: bool = False,
    device: DeviceLike = "a2",
    mode: str = "full",
    *,
    q_lens: Any = None,
    kv_lens: Any = None,
    block_table: Any = None,
    window: int | None = None,
    scale: float | None = None,
    softcap: float | None = None,
    lse: bool = False,
    layout: str = "BNSD",
    q_scale: float = 1.0,
    k_scale: float = 1.0,
    v_scale: float = 1.0,
    latent: int | None = None,
    **keywords: Any,
) -> Result:
    """Simulates attention of q [B, H, Sq, D] over k [B, Hkv, Skv, D] and v [B, Hkv, Skv, Dv].

    `outputs[0]` is O, [B, H, Sq, Dv]. Each KV head serves H / Hkv consecutive query heads.

    causal: query i sees the keys up to i + Skv - Sq, by its sequence's lengths. One that sees none gives zeros.
    q_lens, kv_lens: each sequence's own lengths. Padding is never read, and padded rows of the outputs are zero.
    block_table: [B, most pages], each sequence's pages. k and v are then [pages, page, Hkv, D].
    window: with `causal`, a query sees only its last `window` keys.
    scale, softcap: scores are softcap * tanh(scale * Q Kᵀ / softcap). By default 1 / sqrt(D), and no cap.
    lse: adds `outputs[1]`, the natural log-sum-exp of each row of scores, float32 [B, H, Sq].
    layout: "BNSD", "BSND" or "TND", the order of the tensors in GM. Arguments and outputs keep their shapes.
    q_scale, k_scale, v_scale: a real value is the stored one times this. For fp8 inputs, or an int8 k and v.
    latent: with v=None, the values are this many first columns of k.
    keywords: schedule keys such as `kv_splits`, and the options of `simulate`.
    """
    options, keys = split_options(keywords)
    scores = {"causal": causal, "window": window, "scale": scale, "softcap": softcap}
    storage = {"lse": lse, "layout": layout, "q_scale": q_scale, "k_scale": k_scale, "v_scale": v_scale}
    asked, chip = Schedule.parse(keys), load_device(device)
    shape = shape_of(q, k, v, Variant.parse(scores | storage), q_lens, kv_lens, block_table, latent)
    cores, refusals = usable_cores(chip, options), []
    for plan in plans(asked, shape, chip, cores):
        work = divide(plan, asked, chip, cores)
        try:
            result = _launch(
                plan, work, q, k, v, device=chip, mode=mode, **options | {"cores": min(cores, work.blocks)}
            )
            result.diagnostics.extend(route_notes(asked, plan, chip))
            return asked.charged(result, "mla" if shape.latent else "flash_attention")
        except KernelError as error:
            if {found.code for found in error.diagnostics if found.severity == "error"} != {"capacity"}:
                raise
            refusals.append(error)
    raise refusals[0]


def _launch(plan: Plan, work: Work, q: Any, k: Any, v: Any, **options: Any) -> Result:
    shape, layout = plan.shape, plan.shape.variant.layout
    rows = shape.B, shape.H, shape.Sq

    def cache(tensor: Any) -> Any:
        """Where heads interleave, those of one task count as one."""
        if tensor is None or (layout == "BNSD" and not shape.page):
            return tensor
        stored = tensor if shape.page else to_gm(tensor, layout, shape.kv_lens)
        tokens = stored.shape[0] * (shape.page or 1)
        return reshaped(stored, (tokens, shape.Hkv // plan.kv_heads, plan.kv_heads * stored.shape[-1]))

    out = empty_like(q, shape_in_gm((*rows, shape.Dv), layout, shape.q_lens), FLOAT_TYPES[plan.out])
    lse = empty_like(q, shape_in_gm((*rows, 1), layout, shape.q_lens), DT.float) if shape.variant.lse else None
    tensors = to_gm(q, layout, shape.q_lens), cache(k), cache(v), out, lse, *make_tables(plan, work)
    result = simulate(_kernel, plan, work, *tensors, **options)
    outputs = [from_gm(stored, (*rows, stored.shape[-1]), layout, shape.q_lens) for stored in result.outputs]
    result.outputs = (*outputs[:1], *(reshaped(logs, rows) for logs in outputs[1:]))
    result.schedule = {key: getattr(work, key, getattr(plan, key, None)) for key in Schedule.model_fields}
    return result


def reference(
    q: Any,
    k: Any,
    v: Any,
    causal: bool = False,
    *,
    q_lens: Any = None,
    kv_lens: Any = None,
    block_table: Any = None,
    latent: int | None = None,
    **keywords: Any,
) -> Array | tuple[Array, Array]:
    """The same attention in float64, from the keywords of `run` that say what is computed. A pair with `lse`."""
    variant = Variant.parse(keywords | {"causal": causal})
    out, lse = attention(shape_of(q, k, v, variant, q_lens, kv_lens, block_table, latent), q, k, v)
    return (out, lse) if variant.lse else out


def _problem_of(q: Any, k: Any, v: Any, latent: int | None, **rest: Any) -> dict[str, Any]:
    sizes = dict(zip(("B", "H", "Sq", "D"), q.shape, strict=True), Dv=latent if v is None else v.shape[3])
    return sizes | Sequences.keys_of(k.shape[1] if rest["block_table"] is not None else k.shape[2], rest)


_STAGES = {
    "merge of the splits": ["ws_partial_*", "ub_merge_*"],
    "hand-over of S": ["ws_s", "FIX ub_s"],
    "hand-over of P": ["ws_p", "MTE3 l1_p"],
    "hand-over of O": ["ws_o", "FIX ub_o"],
    "loads of K and V": ["MTE2 k", "MTE2 v"],
    "Q K^T and P V": ["MTE1", "M"],
    "update of O": ["V ub_total", "V ub_result"],
    "softmax": ["V"],
}

MODEL: Model[Any] = Model(
    name="flash_attention",
    summary="softmax(Q K^T / sqrt(D)) V with online softmax: prefill and decode, pages, lengths and windows",
    problem=Problem,
    schedule=Schedule,
    inputs=Problem.inputs,
    run=run,
    reference=reference,
    flops=Problem.flops,
    tolerance=(Problem.o_tolerance, Problem.lse_tolerance),
    keywords=Problem.keywords,
    choices=choices,
    stages=_STAGES,
    problem_of=_problem_of,
)
