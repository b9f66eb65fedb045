"""One problem: its keys, and its sizes as checked from the caller's arguments."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from ascendsim import UsageError
from ascendsim.a2 import DT
from ascendsim.modelling import DType, Params, tensor_spec
from ascendsim.modelling.sequences import checked_lengths

Array = np.ndarray[Any, Any]
_WIDEST = 512


class Variant(Params):
    """The keywords of `run` that are single numbers or words."""

    causal: bool = Field(False, description="Query i sees the keys up to i + Skv - Sq, by its sequence's own lengths")
    scale: float | None = Field(None, gt=0, le=2**24, description="Multiplies Q K^T. By default 1 / sqrt(D)")
    layout: Annotated[Literal["BNSD", "BSND", "SBH", "TND"], BeforeValidator(lambda name: str(name).upper())] = Field(
        "BNSD", description="The order in GM. BSND interleaves the heads, SBH the sequences too; TND drops padding"
    )


@dataclass(frozen=True, eq=False)
class Side:
    """The queries, or the keys."""

    heads: int
    longest: int
    lengths: Array

    @property
    def ragged(self) -> bool:
        return bool((self.lengths != self.longest).any())


@dataclass(frozen=True, eq=False)
class Shape:
    B: int
    q: Side
    kv: Side
    D: int
    Dv: int
    dtype: DType
    causal: bool
    scale: float
    layout: str

    @property
    def group(self) -> int:
        """The query heads that share one K and V."""
        return self.q.heads // self.kv.heads


def shape_of(q: Any, k: Any, v: Any, o: Any, do: Any, lse: Any, q_lens: Any, kv_lens: Any, variant: Variant) -> Shape:
    """Raises a `UsageError` that names the first argument which does not suit the others."""
    (B, H, Sq, D), dtype = tensor_spec(q, "q", "B H Sq D", DT.half, DT.bfloat16)
    _, Hkv, Skv, _ = tensor_spec(k, "k", "B Hkv Skv D", dtype)[0]
    Dv = tensor_spec(v, "v", "B Hkv Skv Dv", dtype)[0][3]
    for name, tensor, axes, wanted, own_dtype in (
        ("k", k, "B Hkv Skv D", (B, Hkv, Skv, D), dtype),
        ("v", v, "B Hkv Skv Dv", (B, Hkv, Skv, Dv), dtype),
        ("o", o, "B H Sq Dv", (B, H, Sq, Dv), dtype),
        ("do", do, "B H Sq Dv", (B, H, Sq, Dv), dtype),
        ("lse", lse, "B H Sq", (B, H, Sq), DT.float),
    ):
        if (given := tensor_spec(tensor, name, axes, own_dtype)[0]) != wanted:
            raise UsageError(f"{name} must be [{', '.join(axes.split())}], here {list(wanted)}, not {list(given)}")
    if H % Hkv:
        raise UsageError(f"the H={H} heads of q cannot be shared evenly among the Hkv={Hkv} heads of k")
    for name, width in (("D", D), ("Dv", Dv)):
        if width % 16 or width > _WIDEST:
            raise UsageError(f"{name}={width}: the head size must be a multiple of 16, up to {_WIDEST}")
    if B * H * max(Sq, Skv) >= 2**31:
        raise UsageError("B * H * max(Sq, Skv) must be below 2^31, as rows are counted in 32 bits. Time fewer heads")
    queries = Side(H, Sq, checked_lengths(q_lens, "q_lens", B, Sq, "queries of q"))
    keys = Side(Hkv, Skv, checked_lengths(kv_lens, "kv_lens", B, Skv, "keys of k"))
    return Shape(B, queries, keys, D, Dv, dtype, variant.causal, variant.scale or float(D**-0.5), variant.layout)
