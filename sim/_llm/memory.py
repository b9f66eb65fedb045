"""Whether a chip's share of the weights and the cache fits its HBM, and what would."""

from typing import NamedTuple

from .architecture import Architecture
from .launches import launches
from .serving import Serving, even_splits


class Memory(NamedTuple):
    """Of one chip."""

    weight_bytes: int
    cache_bytes: int
    hbm_bytes: int
    fits: bool
    most_batch: int  # that fits at this context and `tp`
    least_tp: int | None  # at which this batch fits

    def overflow_text(self, device: str) -> str:
        ways = [f"{key}={value}" for key, value in (("tp", self.least_tp), ("batch", self.most_batch)) if value]
        mend = f"They would with {' or '.join(ways)}" if ways else "No tp or batch alone mends that"
        sizes = f"{(self.weight_bytes + self.cache_bytes) / 1e9:,.5g} GB, do not fit the {self.hbm_bytes / 1e9:.4g} GB"
        return f"The weights and the cache, {sizes} of HBM on {device}. {mend}"


def _held_bytes(sizes: Architecture, serving: Serving) -> tuple[int, int]:
    found = launches(sizes, serving)
    return sum(x.count * x.weight_bytes for x in found), sum(x.count * x.cache_bytes for x in found)


def memory_of(sizes: Architecture, serving: Serving, hbm_bytes: int) -> Memory:
    weight_bytes, cache_bytes = _held_bytes(sizes, serving)
    most_batch = max(hbm_bytes - weight_bytes, 0) * serving.batch // cache_bytes
    splits = (tp for tp in even_splits(sizes) if tp % serving.ep == 0)
    least_tp = next((tp for tp in splits if sum(_held_bytes(sizes, serving.with_values(tp=tp))) <= hbm_bytes), None)
    return Memory(weight_bytes, cache_bytes, hbm_bytes, most_batch >= serving.batch, most_batch, least_tp)
