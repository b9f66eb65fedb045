"""Attention in float64 numpy."""

from typing import Any

import numpy as np

from ascendsim.modelling import as_float64

from ._shape import Array, Shape

_SCORES = 1 << 22  # about this many are held at a time


def attention(shape: Shape, q: Any, k: Any, v: Any) -> tuple[Array, Array]:
    """O and the log-sum-exp."""
    variant = shape.variant
    q, k = as_float64(q), as_float64(k)
    v = k[..., : shape.Dv] if shape.latent else as_float64(v)
    out, lse = np.zeros((*q.shape[:3], shape.Dv)), np.zeros(q.shape[:3])
    for b, kv_head in np.ndindex(shape.B, shape.Hkv):
        q_len, positions = shape.q_lens.item(b), np.arange(shape.kv_lens.item(b))
        where: tuple[Any, ...] = b, kv_head, positions
        if shape.block_table is not None:
            where = shape.block_table[b, positions // shape.page], positions % shape.page, kv_head
        keys, values = k[where], v[where] * variant.v_scale
        heads = slice(kv_head * shape.group, (kv_head + 1) * shape.group)
        step = max(1, _SCORES // (shape.Skv * shape.group))
        for first in range(0, q_len, step):
            rows = slice(first, min(first + step, q_len))
            scores = q[b, heads, rows] @ keys.T * shape.score_scale
            if variant.softcap:
                scores = variant.softcap * np.tanh(scores / variant.softcap)
            if variant.causal:
                ages = np.arange(q_len)[rows, None] + len(positions) - q_len - positions
                scores[:, (ages < 0) | (ages >= (variant.window or np.inf))] = -np.inf
            peak = scores.max(axis=2, keepdims=True, initial=np.finfo(float).min)
            weights = np.exp(scores - peak)
            sums = weights.sum(axis=2, keepdims=True)
            out[b, heads, rows] = weights @ values / np.maximum(sums, 1)
            lse[b, heads, rows] = np.where(sums > 0, peak + np.log(np.maximum(sums, 1)), -np.inf)[..., 0]
    return out, lse
