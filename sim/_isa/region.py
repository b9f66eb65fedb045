"""Exact sets of bytes, for footprints."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Region:
    """Sorted, disjoint runs of bytes: `starts[i]` up to `ends[i]`."""

    def __init__(self, starts: ArrayLike, run_bytes: ArrayLike) -> None:
        """Runs may come in any order, and may touch or overlap."""
        first = np.asarray(starts, np.int64)
        last = (first + np.asarray(run_bytes, np.int64)).ravel()
        first = first.ravel()
        order = np.argsort(first, kind="stable")
        order = order[(last > first)[order]]
        first, last = first[order], np.maximum.accumulate(last[order])
        breaks = first[1:] > last[:-1]
        self.starts: NDArray[np.int64] = np.concatenate((first[:1], first[1:][breaks]))
        self.ends: NDArray[np.int64] = np.concatenate((last[:-1][breaks], last[-1:]))
        self.low = int(first[0]) if first.size else 0
        self.high = int(last[-1]) if last.size else 0

    @classmethod
    def strided(cls, start: int, run_bytes: int, *dims: tuple[int, int]) -> "Region":
        """A run repeated along each (count, stride_bytes)."""
        starts = np.array([start], np.int64)
        for count, stride in dims:
            if stride == run_bytes:
                run_bytes *= count
            else:
                starts = np.add.outer(np.arange(count) * stride, starts)
        return cls(starts, run_bytes)

    @cached_property
    def key(self) -> bytes:
        """Equal for equal sets."""
        return self.starts.tobytes() + self.ends.tobytes()

    @cached_property
    def size_bytes(self) -> int:
        return int((self.ends - self.starts).sum())

    def word(self, offset: int = 0) -> int | None:
        """The aligned 8 bytes that hold all of it, if any do. Scalars are many, and meet only those of their word."""
        first = (self.low + offset) // 8
        return first if first == (self.high + offset - 1) // 8 else None

    def first_shared(self, other: "Region", shift: int = 0) -> int | None:
        """The lowest byte in both this region and `other` moved up by `shift`."""
        if self.low >= other.high + shift or other.low + shift >= self.high or not other.high:
            return None
        if len(self.starts) == len(other.starts) == 1:
            return max(self.low, other.low + shift)
        nearest = np.searchsorted(other.ends, self.starts - shift, side="right")
        starts = np.append(other.starts + shift, self.high)[nearest]
        hits = np.flatnonzero(starts < self.ends)
        return int(max(starts[hits[0]], self.starts[hits[0]])) if hits.size else None

    def overlaps(self, other: "Region") -> bool:
        return self.first_shared(other) is not None

    def addresses(self) -> NDArray[np.int64]:
        """Every byte, in order."""
        lengths = self.ends - self.starts
        skipped = self.starts - (np.cumsum(lengths) - lengths)
        every: NDArray[np.int64] = np.arange(self.size_bytes) + np.repeat(skipped, lengths)
        return every


EMPTY = Region([], 0)


def moved(region: Region, offset: int) -> Region:
    return Region(region.starts + offset, region.ends - region.starts)


def union(*regions: Region) -> Region:
    starts = np.concatenate([region.starts for region in regions])
    return Region(starts, np.concatenate([region.ends for region in regions]) - starts)


def without(a: Region, b: Region) -> Region:
    if a.high <= b.low or b.high <= a.low:
        return a
    if len(b.starts) == 1 and b.low <= a.low and a.high <= b.high:
        return EMPTY
    edges = np.sort(np.concatenate((a.starts, a.ends, b.starts, b.ends)))
    starts = edges[:-1]

    def inside(region: Region) -> NDArray[np.bool_]:
        return np.searchsorted(region.starts, starts, "right") > np.searchsorted(region.ends, starts, "right")

    kept = inside(a) & ~inside(b)  # runs between equal edges are empty, and so dropped
    return Region(starts[kept], np.diff(edges)[kept])


def shared(a: Region, b: Region) -> Region:
    return without(a, without(a, b))
