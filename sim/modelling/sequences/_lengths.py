"""The lengths of a batch's sequences, as keys and as arguments."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from ..._diagnostics import UsageError
from ..._isa.placeholder import Placeholder
from ..._words import sized
from .._model import Array
from .._params import Params, Positive


def _split(lengths: Any) -> Any:
    if isinstance(lengths, str):
        return [sized(length) for length in lengths.split(":")]
    return [lengths] if isinstance(lengths, int) else lengths


_Lengths = Annotated[
    tuple[Annotated[int, Field(ge=0, lt=2**31)], ...],
    Field(min_length=1),
    BeforeValidator(_split),
    WithJsonSchema({"type": "string", "takes": "lengths, as 300:400"}),
]


class Batch(Params):
    """The keys that say how many sequences there are, and how long."""

    B: int = Field(1, gt=0, le=1 << 20, description="Sequences. With lengths, by default as many as those")
    Sq: Positive = Field(1024, description="Queries in a sequence. With q_lens, by default the longest")
    Skv: Positive = Field(1024, description="Keys in a sequence. With kv_lens, by default the longest")
    q_lens: _Lengths | None = Field(None, description="Each sequence's own number of queries")
    kv_lens: _Lengths | None = Field(None, description="Each sequence's own number of keys")

    @model_validator(mode="after")
    def _follow_lengths(self) -> Self:
        for size, lengths in (("Sq", self.q_lens), ("Skv", self.kv_lens)):
            for key, value in {"B": len(lengths), size: max(1, *lengths)}.items() if lengths else ():
                if key not in self.model_fields_set:
                    object.__setattr__(self, key, value)
        return self

    def smaller(self) -> dict[str, Any]:
        """Fewer sequences and heads before fewer keys, since it is the loop over keys that reuses the buffers."""
        heads = {key: count for key in ("H", "Hkv") if (count := getattr(self, key, None))}
        if self.Skv > 4096:
            return self._cut(self.B, min(self.Sq, self.Skv // 2), self.Skv // 2)
        if self.B > 1:
            return self._cut(self.B // 2, self.Sq, self.Skv)
        if heads and (fewest := min(heads.values())) > 1:
            return {key: count // fewest * (fewest // 2) for key, count in heads.items()}
        return self._cut(1, self.Sq // 2, self.Skv) if self.Sq > 1 else {}

    def _cut(self, count: int, queries: int, keys: int) -> dict[str, Any]:
        cut: dict[str, Any] = {"B": count, "Sq": queries, "Skv": keys}
        for name, lengths, most in (("q_lens", self.q_lens, queries), ("kv_lens", self.kv_lens, keys)):
            cut[name] = lengths and tuple(min(length, most) for length in lengths[:count])
        return {key: value for key, value in cut.items() if value != getattr(self, key)}

    def visible_pairs(self, causal: bool, window: int | None = None) -> int:
        """Of a query and a key that it sees, in one head."""
        queries, keys = (
            np.array(lengths or [size] * self.B, object)
            for lengths, size in ((self.q_lens, self.Sq), (self.kv_lens, self.Skv))
        )
        if not causal:
            return int((queries * keys).sum())

        def triangle(count: Array) -> Array:
            """What the queries at the first `count` positions see."""
            growing = np.minimum(count, window or self.Skv)
            return growing * (growing + 1) // 2 + (count - growing) * growing  # type: ignore[no-any-return]

        return int((triangle(keys) - triangle(np.maximum(keys - queries, 0))).sum())


def whole_numbers(values: Any, name: str, B: int, wanted: str, axes: int) -> Array:
    """An argument that steers the kernel, as int64. It has `axes` axes, the first of `B`; `wanted` words that."""
    if isinstance(values, Placeholder):
        raise UsageError(f"{name} steers the kernel, so every mode needs its values. Pass an array, not a Placeholder")
    try:
        array = np.asarray(values.tolist() if hasattr(values, "detach") else values)
    except ValueError:
        raise UsageError(f"{name} must have shape {wanted}, but its rows differ in length. Pad them") from None
    if array.ndim != axes or len(array) != B or not array.size:
        raise UsageError(f"{name} must have shape {wanted}, since q has {B} sequences, not {list(array.shape)}")
    if array.dtype.kind not in "iu":
        raise UsageError(f"{name} must hold whole numbers, not {array.dtype}")
    return array.astype(np.int64)


def checked_lengths(values: Any, name: str, B: int, most: int, what: str) -> Array:
    """The length of each of `B` sequences, by default `most`. `what` names the things counted, for a message."""
    lengths = np.full(B, most) if values is None else whole_numbers(values, name, B, f"[{B}]", 1)
    for b in np.flatnonzero((lengths < 0) | (lengths > most))[:1]:
        raise UsageError(f"{name}[{b}] is {lengths[b]}, but must be from 0 to the {most} {what}")
    return lengths
