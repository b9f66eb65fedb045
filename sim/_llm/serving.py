"""The keys of `llm`: what a step is asked to do, in which types, and on how many chips."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from .._diagnostics import UsageError
from ..modelling import Params, Positive, as_dtype
from .architecture import Architecture

_MOST_STEP_TOKENS = 1 << 20
_MOST_CACHED_TOKENS = 1 << 26
_MOST_PAIRS = 1 << 36  # counting the tiles of a causal mask takes time in proportion
_TYPES = {"half": "fp16", "bfloat16": "bf16", "int8": "int8", "e4m3": "fp8"}


def _type_name(value: Any) -> Any:
    try:
        return _TYPES.get(as_dtype(value).name, value)
    except UsageError:
        return value


_Wide = Annotated[Literal["bf16", "fp16"], BeforeValidator(_type_name)]
_Stored = Annotated[Literal["bf16", "fp16", "int8", "fp8"], BeforeValidator(_type_name)]


class Serving(Params):
    """docs/llm.md explains each key."""

    phase: Literal["decode", "prefill"] = "decode"
    batch: Annotated[Positive, Field(le=1 << 16)] = 1
    context: Positive = 4096
    new_tokens: Positive | None = None
    tp: Positive = 1
    ep: Positive = 1
    dtype: _Wide | None = None
    weight_dtype: _Stored | None = None
    kv_dtype: _Stored | None = None
    page: Positive | None = None
    implementation: Literal["default", "vendor"] = "default"

    @classmethod
    def settled(cls, keys: Mapping[str, Any], dtype: str) -> Self:
        """With every default filled in. `dtype` is the config's."""
        asked = cls.parse(keys)
        stored = asked.weight_dtype, asked.kv_dtype
        dtype = asked.dtype or next((name for name in stored if name in ("bf16", "fp16")), dtype)
        return asked.with_values(
            new_tokens=asked.queries, dtype=dtype, weight_dtype=stored[0] or dtype, kv_dtype=stored[1] or dtype
        )

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.queries > self.context:
            raise ValueError(f"new_tokens={self.queries} is more than context={self.context}, which includes them")
        if self.tokens > _MOST_STEP_TOKENS:
            raise ValueError(
                f"a step may have {_MOST_STEP_TOKENS:,} tokens, not {self.tokens:,}. Lower batch or new_tokens"
            )
        if self.batch * self.context > _MOST_CACHED_TOKENS:
            raise ValueError(f"batch times context may be {_MOST_CACHED_TOKENS:,}, not {self.batch * self.context:,}")
        if self.tokens * self.context > _MOST_PAIRS:
            most = _MOST_PAIRS // (self.batch * self.context)
            raise ValueError(f"that is too much attention for one step. Time a chunk, with new_tokens={most} or fewer")
        if self.tp % self.ep:
            raise ValueError(f"ep={self.ep} must divide tp={self.tp}, which counts all the chips")
        for key in ("weight_dtype", "kv_dtype"):
            if self.dtype and (stored := getattr(self, key)) in {"bf16", "fp16"} - {self.dtype}:
                raise ValueError(f"{key}={stored} does not go with dtype={self.dtype}. Use {self.dtype}, int8 or fp8")
        return self

    @property
    def queries(self) -> int:
        """Of each sequence."""
        return self.new_tokens or (self.context if self.phase == "prefill" else 1)

    @property
    def tokens(self) -> int:
        return self.batch * self.queries

    def check_against(self, sizes: Architecture) -> None:
        if self.tp not in (splits := even_splits(sizes)):
            raise UsageError(f"tp={self.tp} does not share out the heads evenly. Use {', '.join(map(str, splits))}")
        if self.ep > 1 and not sizes.expert_layers:
            raise UsageError(f"ep={self.ep} deals out experts, and this model has none. Use tp alone")
        if (sizes.experts or 0) % self.ep:
            raise UsageError(f"ep={self.ep} must divide the {sizes.experts} experts")


def even_splits(sizes: Architecture) -> list[int]:
    """The values of `tp` that give each chip whole heads. Where KV heads are too few, chips hold copies."""
    heads, kv_heads = sizes.num_attention_heads, sizes.kv_heads
    return [tp for tp in range(1, heads + 1) if heads % tp == 0 and (kv_heads % tp == 0 or tp % kv_heads == 0)]
