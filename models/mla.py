"""Multi-head latent attention: all heads share one cache, whose first columns are also the values.

This is the kernel of `flash_attention` with one KV head. The heads and queries together are the rows of its
tiles, and a tile of the cache stays in L1 to serve as V. docs/attention.md has the keys.
"""

from typing import Any

import numpy as np
from pydantic import Field

from ascendsim import Placeholder, Result, UsageError
from ascendsim.a2 import DT
from ascendsim.modelling import DeviceLike, Model, Positive, reshaped, run_of, tensor_spec
from ascendsim.models import flash_attention

__all__ = ["MODEL", "reference", "run"]


@run_of(lambda: MODEL)
def run(
    q: Any,
    cache: Any,
    latent: int = 512,
    causal: bool = False,
    device: DeviceLike = "a2",
    mode: str = "full",
    **keywords: Any,
) -> Result:
    """Simulates attention of q [B, H, Sq, D + Dr] over cache [B, Skv, D + Dr], where D is `latent`.

    `outputs[0]` is O, [B, H, Sq, D]. With a `block_table` the cache is [pages, page, D + Dr]. `keywords` are
    those of `flash_attention.run`, and the scale is 1 / sqrt(D + Dr) by default. An 8-bit cache has one scale,
    `k_scale`, which applies to the values too.
    """
    k, keywords = _as_attention(q, cache, keywords)
    return flash_attention.run(q, k, None, causal, device, mode, latent=latent, **keywords)


def reference(
    q: Any, cache: Any, latent: int = 512, causal: bool = False, **keywords: Any
) -> np.ndarray[Any, Any] | tuple[np.ndarray[Any, Any], ...]:
    """The same attention in float64."""
    k, keywords = _as_attention(q, cache, keywords)
    return flash_attention.reference(q, k, None, causal, latent=latent, **keywords)


def _as_attention(q: Any, cache: Any, keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The cache as the K of one head."""
    (B, _, _, width), dtype = tensor_spec(q, "q", "B H Sq D+Dr", DT.half, DT.bfloat16, DT.e4m3, DT.e5m2)
    paged = keywords.get("block_table") is not None
    axes = "pages page D+Dr" if paged else "B Skv D+Dr"
    (count, keys, cols), _ = tensor_spec(cache, "cache", axes, dtype, *[DT.int8] * (dtype.size > 1))
    if cols != width or not (paged or count == B):
        wanted = f"{'pages, page' if paged else f'{B}, Skv'}, {width}"
        raise UsageError(f"q is {list(q.shape)}, so cache must be [{wanted}], not {[count, keys, cols]}")
    k = reshaped(cache, (count, keys, 1, cols) if paged else (count, 1, keys, cols))
    return k, {"v_scale": keywords.get("k_scale", 1.0)} | keywords


class _Problem(flash_attention.Sequences):
    Sq: Positive = Field(1, description="Queries in a sequence. With q_lens, by default the longest")
    H: Positive = Field(128, description="Query heads, which all share the cache")
    D: Positive = Field(512, description="Latent columns, which are also the values: a multiple of 16, up to 512")
    Dr: int = Field(64, ge=0, le=256, multiple_of=16, description="Rotary columns, which count only for the scores")

    def inputs(self) -> tuple[Placeholder, ...]:
        width = self.D + self.Dr
        return Placeholder((self.B, self.H, self.Sq, width), self.dtype), self.cache((), width)

    def keywords(self) -> dict[str, Any]:
        given = super().keywords() | {"latent": self.D}
        return given if "v_scale" in self.model_fields_set else given | {"v_scale": given["k_scale"]}

    def flops(self) -> float:
        return 2.0 * self.H * self.pairs() * (2 * self.D + self.Dr)


def _problem_of(q: Any, cache: Any, latent: int, **rest: Any) -> dict[str, Any]:
    B, H, Sq, width = q.shape
    return {"B": B, "H": H, "Sq": Sq, "D": latent, "Dr": width - latent} | _Problem.keys_of(cache.shape[1], rest)


MODEL: Model[Any] = Model(
    name="mla",
    summary="multi-head latent attention: flash attention over one shared cache, which is both K and V",
    problem=_Problem,
    schedule=flash_attention.MODEL.schedule,
    inputs=_Problem.inputs,
    run=run,
    reference=reference,
    flops=_Problem.flops,
    tolerance=(_Problem.o_tolerance, _Problem.lse_tolerance),
    keywords=_Problem.keywords,
    choices=flash_attention.choices,
    stages=flash_attention.MODEL.stages,
    problem_of=_problem_of,
)
