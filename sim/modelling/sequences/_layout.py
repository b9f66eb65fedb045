"""How the host lays tensors out in GM, and how the kernel finds their rows.

BNSD stays [B, H, S, D]. BSND, TND and pages all become [tokens, H, D], and differ only in which token is whose.
"""

from typing import Any

import numpy as np

from ..._isa.placeholder import Placeholder
from ..._result.tensors import empty_like
from ...a2 import GMTensor
from .._model import Array
from .._tiling import Size


def first_tokens(lengths: Array) -> Array:
    """Where each sequence starts under TND."""
    return np.cumsum(lengths) - lengths  # type: ignore[no-any-return]


def shape_in_gm(shape: tuple[int, ...], layout: str, lengths: Array) -> tuple[int, ...]:
    """That of a [B, H, S, D] tensor."""
    B, H, S, D = shape
    return shape if layout == "BNSD" else (max(int(lengths.sum()), 1) if layout == "TND" else B * S, H, D)


def to_gm(tensor: Any, layout: str, lengths: Array) -> Any:
    """The caller's [B, H, S, D] tensor, as it lies in GM."""
    if layout == "BNSD":
        return tensor
    stored = empty_like(tensor, shape_in_gm(tuple(tensor.shape), layout, lengths), tensor.dtype)
    if not isinstance(stored, Placeholder):
        for b, first, count in _sequences(tensor.shape[2], layout, lengths):
            stored[first : first + count] = tensor[b, :, :count].swapaxes(0, 1)
    return stored


def from_gm(stored: Any, shape: tuple[int, ...], layout: str, lengths: Array) -> Any:
    """An output as the caller's [B, H, S, D]."""
    if layout == "BNSD":
        return stored
    tensor = empty_like(stored, shape, stored.dtype)
    if not isinstance(tensor, Placeholder):
        for b, first, count in _sequences(shape[2], layout, lengths):
            tensor[b, :, :count] = stored[first : first + count].swapaxes(0, 1)
    return tensor


def _sequences(longest: int, layout: str, lengths: Array) -> list[tuple[int, int, int]]:
    """The number, first token and count of tokens of each."""
    counts = lengths if layout == "TND" else np.full(len(lengths), longest)
    return list(zip(range(len(counts)), first_tokens(counts).tolist(), counts.tolist(), strict=True))


def tokens_of(tensor: GMTensor, batch: Size, first_token: Size, head: Size, position: Size, count: Size) -> GMTensor:
    """`count` consecutive positions of one head, of the sequence that is number `batch` and starts at `first_token`."""
    if len(tensor.shape) == 4:
        return tensor[batch, head, position : position + count, :]
    token = first_token + position
    return tensor[token : token + count, head, :]


def heads_of(tensor: GMTensor, batch: Size, first_token: Size, head: Size, position: Size, count: Size) -> GMTensor:
    """`count` consecutive heads at one position."""
    if len(tensor.shape) == 4:
        return tensor[batch, head : head + count, position, :]
    return tensor[first_token + position, head : head + count, :]
