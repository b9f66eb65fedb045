"""One problem: its sizes and its variant, checked from the caller's arguments."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from ascendsim import UsageError
from ascendsim.a2 import DT
from ascendsim.modelling import DType, Params, Positive, tensor_spec
from ascendsim.modelling.sequences import checked_lengths, whole_numbers

Array = np.ndarray[Any, Any]
FP8 = DT.e4m3, DT.e5m2
_MOST_SEQUENCES = 1 << 22
_WIDEST, _WIDEST_WITH_LATENT = 512, 768
_SCALES = 2.0**-40, 2.0**24  # between these, masked scores and empty rows stay finite and apart from the rest

Layout = Annotated[Literal["BNSD", "BSND", "TND"], BeforeValidator(lambda name: str(name).upper())]


class Variant(Params):
    """The keywords of `run` that are single numbers or words."""

    causal: bool = Field(False, description="Query i sees the keys up to i + Skv - Sq, by its sequence's own lengths")
    window: Positive | None = Field(None, description="With causal, a query sees only its last `window` keys")
    scale: float | None = Field(None, gt=0, description="Multiplies Q K^T. By default 1 / sqrt of Q's width")
    softcap: float | None = Field(None, ge=0, le=1e4, description="Scores become softcap * tanh(score / softcap)")
    lse: bool = Field(False, description="A second output: the natural log-sum-exp of each row of scores")
    layout: Layout = Field("BNSD", description="The order in GM. BSND interleaves the heads; TND also drops padding")
    q_scale: float = Field(1.0, gt=0, description="The real Q is the stored one times this, as for 8-bit types")
    k_scale: float = Field(1.0, gt=0, description="The same for K")
    v_scale: float = Field(1.0, ge=_SCALES[0], le=_SCALES[1], description="The same for V")


@dataclass(frozen=True, eq=False)
class Shape:
    B: int
    H: int
    Hkv: int
    Sq: int
    Skv: int
    D: int
    Dv: int
    dtype: DType  # of Q
    kv_dtype: DType
    variant: Variant
    latent: bool  # V is the first Dv columns of K
    q_lens: Array
    kv_lens: Array
    page: int  # 0 if K and V are not paged
    block_table: Array | None

    @property
    def group(self) -> int:
        """The query heads that share one K and V."""
        return self.H // self.Hkv

    @property
    def window(self) -> int:
        """0 if no key is ever too old."""
        window = self.variant.window
        return window if window and window < self.Skv else 0

    @property
    def masks(self) -> bool:
        """Whether a tile can hold keys that some of its queries must not see."""
        return self.variant.causal and (self.Sq > 1 or self.window > 0)

    @property
    def ragged_q(self) -> bool:
        return bool((self.q_lens != self.Sq).any())

    @property
    def ragged_kv(self) -> bool:
        return bool((self.kv_lens != self.Skv).any())

    @property
    def score_scale(self) -> float:
        """What turns a product of stored values into a score."""
        return (self.variant.scale or float(self.D**-0.5)) * self.variant.q_scale * self.variant.k_scale

    @property
    def key_bytes(self) -> int:
        """Of K and V, for one key of one head."""
        return (self.D + self.Dv * (not self.latent)) * self.kv_dtype.size


def shape_of(
    q: Any, k: Any, v: Any, variant: Variant, q_lens: Any, kv_lens: Any, block_table: Any, latent: Any
) -> Shape:
    """Raises a `UsageError` that names the first argument which does not suit the others."""
    (B, H, Sq, D), dtype = tensor_spec(q, "q", "B H Sq D", DT.half, DT.bfloat16, *FP8)
    if B > _MOST_SEQUENCES:
        raise UsageError(f"q has B={B} sequences, and the most is {_MOST_SEQUENCES:,}. Time a part of the batch")
    axes = "B Hkv Skv" if block_table is None else "pages page Hkv"
    k_shape, kv_dtype = tensor_spec(k, "k", f"{axes} D", dtype, *([] if dtype in FP8 else [DT.int8]))
    if latent is None and v is None:
        raise UsageError("v is None, so latent must say how many columns of k are the values")
    if latent is None:
        *v_shape, Dv = tensor_spec(v, "v", f"{axes} Dv", kv_dtype)[0]
        if tuple(v_shape) != k_shape[:3]:
            raise UsageError(
                f"k and v must have one shape but for the last axis, not {list(k_shape)} and {[*v_shape, Dv]}"
            )
    elif v is not None:
        raise UsageError("with latent, the values are the first columns of k, so v must be None")
    elif not isinstance(latent, int | np.integer) or not 0 < latent <= D:
        raise UsageError(f"latent={latent!r} must be a whole number of columns, up to the {D} that q has")
    else:
        Dv = int(latent)
    if k_shape[3] != D or (block_table is None and k_shape[0] != B):
        wanted = f"{B}, Hkv, Skv" if block_table is None else "pages, page, Hkv"
        raise UsageError(f"q is {[B, H, Sq, D]}, so k must be [{wanted}, {D}], not {list(k_shape)}")
    table = None if block_table is None else whole_numbers(block_table, "block_table", B, f"[{B}, most pages]", 2)
    page, Hkv, Skv = (0, *k_shape[1:3]) if table is None else (*k_shape[1:3], table.shape[1] * k_shape[1])
    if H % Hkv:
        hint = ". With a block_table, k is [pages, page, Hkv, D]" * bool(page)
        raise UsageError(f"H={H} query heads cannot be shared evenly among Hkv={Hkv} KV heads{hint}")
    widths = ("D", D, _WIDEST_WITH_LATENT if latent else _WIDEST), ("latent" if latent else "Dv", Dv, _WIDEST)
    for name, width, most in widths:
        if width % 16 or width > most:
            raise UsageError(f"{name}={width}: the head size must be a multiple of 16, up to {most}")
    if variant.window and not variant.causal:
        raise UsageError(f"window={variant.window} counts back from each query's own position, so it needs causal")
    room = "that block_table has room for" if page else "keys of k"
    lengths = (
        checked_lengths(q_lens, "q_lens", B, Sq, "queries of q"),
        checked_lengths(kv_lens, "kv_lens", B, Skv, room),
    )
    if table is not None:
        table = _checked_pages(table, k_shape[0], -(-lengths[1] // page))
    shape = Shape(B, H, Hkv, Sq, Skv, D, Dv, dtype, kv_dtype, variant, latent is not None, *lengths, page, table)
    for name, factor in (("scale * q_scale * k_scale", shape.score_scale), ("softcap", variant.softcap or 1)):
        if not _SCALES[0] <= factor <= _SCALES[1]:
            raise UsageError(f"{name} is {factor:g}, but must lie between {_SCALES[0]:.0e} and {_SCALES[1]:.0e}")
    return shape


def _checked_pages(table: Array, pages: int, used: Array) -> Array:
    """Entries past a sequence's last page are never read, and may hold anything."""
    wrong = (np.arange(table.shape[1]) < used[:, None]) & ((table < 0) | (table >= pages))
    for b, index in np.argwhere(wrong)[:1]:
        raise UsageError(
            f"block_table[{b}, {index}] is {table[b, index]}, but k has pages 0 to {pages - 1}. "
            "If the sequence ends before it, say so in kv_lens"
        )
    return table.astype(np.int32)
