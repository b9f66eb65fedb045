"""The gradients in float64 numpy."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ._shape import Array, Shape

_SCORES = 1 << 22  # about this many are held at a time


def _scores(shape: Shape, q: Array, k: Array) -> Iterator[tuple[Any, Any, Array]]:
    """The indices of some queries that see a key and of their sequence's keys, with their scaled and masked scores."""
    step = max(_SCORES // shape.kv.longest, 1)
    for b, head in np.ndindex(shape.B, shape.q.heads):
        q_len, kv_len = shape.q.lengths.item(b), shape.kv.lengths.item(b)
        keys = b, head // shape.group, slice(kv_len)
        for first in range(max(q_len - kv_len, 0) if shape.causal else 0, q_len if kv_len else 0, step):
            rows = b, head, slice(first, min(first + step, q_len))
            scores = q[rows] @ k[keys].T * shape.scale
            if shape.causal:
                scores[~np.tri(len(scores), kv_len, first + kv_len - q_len, bool)] = -np.inf
            yield rows, keys, scores


def forward(shape: Shape, q: Array, k: Array, v: Array) -> tuple[Array, Array]:
    o, lse = np.zeros((*q.shape[:3], shape.Dv)), np.zeros(q.shape[:3])
    for rows, keys, scores in _scores(shape, q, k):
        lse[rows] = np.logaddexp.reduce(scores, axis=1)
        o[rows] = np.exp(scores - lse[rows][:, None]) @ v[keys]
    return o, lse


def gradients(
    shape: Shape, q: Array, k: Array, v: Array, o: Array, do: Array, lse: Array
) -> tuple[Array, Array, Array]:
    dq, dk, dv = np.zeros(q.shape), np.zeros(k.shape), np.zeros(v.shape)
    for rows, keys, scores in _scores(shape, q, k):
        p = np.exp(scores - lse[rows][:, None])
        ds = p * (do[rows] @ v[keys].T - (o[rows] * do[rows]).sum(axis=1, keepdims=True)) * shape.scale
        dq[rows] = ds @ k[keys]
        dk[keys] += ds.T @ q[rows]
        dv[keys] += p.T @ do[rows]
    return dq, dk, dv
