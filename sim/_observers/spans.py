"""Set arithmetic on regions, and how messages name bytes."""

import numpy as np

from .._ops.base import Place
from .._ops.region import Region
from .._program.machine import Space

EMPTY = Region([], 0)


def moved(region: Region, offset: int) -> Region:
    return Region(region.starts + offset, region.ends - region.starts)


def union(a: Region, b: Region) -> Region:
    starts = np.concatenate((a.starts, b.starts))
    return Region(starts, np.concatenate((a.ends, b.ends)) - starts)


def without(a: Region, b: Region) -> Region:
    edges = np.unique(np.concatenate((a.starts, a.ends, b.starts, b.ends)))
    starts = edges[:-1]

    def inside(region: Region) -> np.ndarray:
        return np.searchsorted(region.starts, starts, "right") > np.searchsorted(region.ends, starts, "right")

    kept = inside(a) & ~inside(b)
    return Region(starts[kept], np.diff(edges)[kept])


def shared(a: Region, b: Region) -> Region:
    return without(a, without(a, b))


def describe(place: Place, region: Region) -> str:
    """For example "bytes 0 to 256 of `x` in UB", counted from the start of the buffer's slot."""
    start = 0 if place.space is Space.GM else place.slot_end - place.buffer.slot_bytes
    span = f"{region.low - start} to {region.high - start}"
    which = f"bytes {span}" if len(region.starts) == 1 else f"{region.size_bytes} bytes within {span}"
    return f"{which} of `{place.name}` in {place.space.value}"
