"""What FIX does to the values on their way out of L0C."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .._isa.machine import DT, DType
from .._isa.memory import Array, Memory, Place
from .._isa.rules import rules_for
from .base import Site
from .casts import convert
from .rows import check_computable

_SCALE_MASK = np.uint32(0xFFFFE000)  # the sign, the exponent and 10 bits of the fraction
_OFFSET_RANGE = 512  # 9 bits, signed


class Fixpipe(NamedTuple):
    """What is asked of FIX for each value: ReLU, then scale and offset, then the cast.

    `words` replaces `scale` and `offset` with the chip's own form of them: one for all, or a table with one a column.
    """

    relu: bool = False
    scale: float = 1.0
    offset: float = 0
    words: int | Place | None = None

    def on_chip(self, site: Site, dst: Place, cols: int) -> Callable[[Memory], Callable[[Array], Array]]:
        """What FIX does when asked for this. It reports where the two differ."""
        check_computable(site, dst)
        scale, offset = _held_scale(site, self.scale), _held_offset(site, self.offset, dst.dtype)
        shifts = rules_for(site.device).behaviour("FIX can shift an integer before it scales")

        def apply(words: Array | None, values: Array) -> Array:
            if self.relu:
                values = np.maximum(values, 0)
            if words is not None:
                return _quantised(values, words, dst.dtype, shifts)
            if scale != 1 or offset:
                values = values.astype(np.float32) * scale + np.float32(offset)
            return convert(values, dst.dtype)

        if isinstance(table := self.words, Place):
            return lambda memory: partial(apply, memory.view(table, (cols,), dtype=np.uint64))
        return lambda _: partial(apply, None if table is None else np.array([table], np.uint64))


PLAIN = Fixpipe()


def _quantised(values: Array, words: Array, dtype: DType, shifts: bool) -> Array:
    """A word has the scale in bits 13 to 31, the shift less one in 32 to 35 if 36 is set, and the offset in 37 to 45.

    Bit 46 makes an 8-bit result signed, whatever the type of the tensor that gets it.
    """
    scale, high = (words.astype(np.uint32) & _SCALE_MASK).view(np.float32), (words >> 32).astype(np.int32)
    if shifts and values.dtype.kind == "i" and (high & 16).any():
        values = np.where(high & 16, convert(values >> (high & 15) + 1, DT.int16), values)
    scaled = values.astype(np.float32) * scale
    if dtype not in (DT.int8, DT.uint8):
        return convert(scaled, dtype)
    half = _OFFSET_RANGE // 2
    offset, lowest = ((high >> 5) + half) % _OFFSET_RANGE - half, (high >> 14 & 1) * -128
    whole: Array = np.clip(convert(scaled, DT.int16), -half, half - 1) + offset
    return np.clip(whole, lowest, lowest + 255).astype(dtype.storage)


def _held_scale(site: Site, asked: float) -> np.float32:
    with np.errstate(over="ignore"):
        whole = np.float32(asked)
    held: np.float32 = (whole.view(np.uint32) & _SCALE_MASK).view(np.float32)
    if not np.isfinite(whole) or (asked and abs(whole) < np.finfo(np.float32).tiny):
        site.report(
            "unsupported",
            f"the scale is {asked}, but FIX takes none that is infinite, NaN or subnormal as a float. Store without "
            "a scale, and use muls on the vector side",
        )
    elif held != whole:
        site.report(
            "fix-scale",
            f"FIX keeps 10 fraction bits of its scale and clears the rest, so {asked:.9g} acts as {held:.9g}. For all "
            "23, store without a scale and use muls on the vector side",
            "note",
        )
    return held


def _held_offset(site: Site, asked: float, result: DType) -> int:
    counts = result in (DT.int8, DT.uint8)
    half = _OFFSET_RANGE // 2
    held = (int(asked) + half) % _OFFSET_RANGE - half if counts and math.isfinite(asked) else 0
    if held != asked:
        rule = f"is a whole number from {-half} to {half - 1}" if counts else "counts only for int8 and uint8 results"
        site.report("unsupported", f"FIX's offset {rule}, so {asked} acts as {held}. Use adds on the vector side")
    return held
