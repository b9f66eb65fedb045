"""A problem as the command line gives it, and the inputs that it stands for."""

from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from ascendsim import Placeholder
from ascendsim.a2 import DT
from ascendsim.modelling import DType, DTypeName, Positive, as_dtype, ceil_div
from ascendsim.modelling.sequences import Batch

from ._shape import FP8, Array, Variant

_MOST_PAGES = 1 << 24


class Sequences(Batch, Variant):
    """The keys that every model of forward attention has. A subclass adds the heads and their sizes."""

    page: Positive | None = Field(None, description="Keys in a page of the cache. The pages come in a shuffled order")
    dtype: DTypeName = Field("fp16", description="The type of Q: fp16 or bf16, or on 351x e4m3 or e5m2")
    kv_dtype: DTypeName | None = Field(None, description="The type of the cache: that of Q, or int8")

    @model_validator(mode="after")
    def _limit_pages(self) -> Self:
        if self.page and self.B * ceil_div(self.Skv, self.page) > _MOST_PAGES:
            raise ValueError(f"page={self.page} gives more than {_MOST_PAGES:,} pages. Time a part of the batch")
        return self

    @staticmethod
    def keys_of(keys: int, call: dict[str, Any]) -> dict[str, Any]:
        """From the keywords of `run`. `keys` is the cache's length, or that of a page."""
        found = {key: call[key] for key in ("causal", "window", "layout", "q_lens", "kv_lens") if key in call}
        if call.get("block_table") is None:
            return found | {"Skv": keys}
        return found | {"page": keys, "Skv": keys * np.shape(call["block_table"])[1]}

    def cache(self, heads: tuple[int, ...], width: int) -> Placeholder:
        """K or V. `heads` is empty for a cache that has no such axis."""
        axes = (max(int(self._pages().sum()), 1), self.page, *heads) if self.page else (self.B, *heads, self.Skv)
        return Placeholder((*axes, width), self.kv_dtype or self.dtype)

    def keywords(self) -> dict[str, Any]:
        """Those of `run` and `reference`."""
        given = {key: getattr(self, key) for key in (*Variant.model_fields, "q_lens", "kv_lens")}
        if self.kv_dtype == "int8":  # the seeded integers lie within 8 of zero
            given |= {key: 0.25 for key in ("k_scale", "v_scale") if key not in self.model_fields_set}
        if not self.page:
            return given
        used = np.arange(ceil_div(self.Skv, self.page)) < self._pages()[:, None]
        table = np.full(used.shape, -1, np.int32)
        table[used] = np.random.default_rng(0).permutation(used.sum())
        return given | {"block_table": table, "kv_lens": self.kv_lens or [self.Skv] * self.B}

    def pairs(self) -> int:
        """Of a query and a key that it sees, in one head."""
        return self.visible_pairs(self.causal, self.window)

    def o_tolerance(self, expected: Array, out: DType) -> float:
        """On standard normal inputs. bfloat16 has three bits fewer than half, and the weights in fp8 seven."""
        rough = as_dtype(self.dtype) is DT.bfloat16 or out is DT.bfloat16
        return (0.125 if as_dtype(self.dtype) in FP8 else 3.2e-2 if rough else 4e-3) * max(self.v_scale, 1)

    def lse_tolerance(self, expected: Array, out: DType) -> float:
        """Scores that cross in 16 bits are the largest error."""
        return 4e-3 * max(1.0, float(np.abs(expected[np.isfinite(expected)]).max(initial=0)))

    def _pages(self) -> Array:
        """Of each sequence. Lengths that do not suit B are refused later, by name."""
        return np.resize([ceil_div(length, self.page or 1) for length in self.kv_lens or [self.Skv]], self.B)


class Problem(Sequences):
    H: Positive = Field(4, description="Query heads")
    Hkv: Positive | None = Field(None, description="KV heads, each serving H / Hkv query heads. By default H")
    D: Positive = Field(128, description="The width of Q and K: a multiple of 16, up to 512")
    Dv: Positive | None = Field(None, description="The width of V and of the result. By default D")

    def inputs(self) -> tuple[Placeholder, ...]:
        heads = (self.Hkv or self.H,)
        q = Placeholder((self.B, self.H, self.Sq, self.D), self.dtype)
        return q, self.cache(heads, self.D), self.cache(heads, self.Dv or self.D)

    def flops(self) -> float:
        return 2.0 * self.H * self.pairs() * (self.D + (self.Dv or self.D))
