"""The values in a region, and how messages name bytes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._isa.machine import DType, Space
from .._isa.memory import Access, Place
from .._isa.region import Region
from .._ops.casts import widen


def describe(place: Place, region: Region) -> str:
    """For example "bytes 0 to 256 of `x` in UB", counted from the start of the buffer's slot."""
    start = 0 if place.space is Space.GM else place.slot_end - place.buffer.slot_bytes
    span = f"{region.low - start} to {region.high - start}"
    which = f"bytes {span}" if len(region.starts) == 1 else f"{region.size_bytes} bytes within {span}"
    return f"{which} of `{place.name}` in {place.space.value}"


def viewer(region: Region) -> Callable[[NDArray[Any], int], list[NDArray[Any]]]:
    """Gives views that together cover the region, in an array with one item for each byte, at an offset."""
    lengths, steps = region.ends - region.starts, np.diff(region.starts)
    if steps.size and not np.ptp(lengths) and not np.ptp(steps):
        shape, strides = (lengths.size, int(lengths[0])), (int(steps[0]), 1)
        return lambda array, offset: [np.ndarray(shape, array.dtype, array.data, region.low + offset, strides)]
    runs = list(zip(region.starts.tolist(), region.ends.tolist(), strict=True))
    return lambda array, offset: [array[start + offset : end + offset] for start, end in runs]


def where(flags: NDArray[np.bool_]) -> Region:
    """The positions that are set."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return Region(edges[::2], edges[1::2] - edges[::2])


def element_addresses(access: Access) -> NDArray[np.int64]:
    """The first byte of each whole element that the access covers."""
    size, region = access.place.dtype.size, access.region
    first = -(-region.starts // size)
    return Region(first, region.ends // size - first).addresses() * size


def elements(memory: NDArray[np.uint8], dtype: DType, addresses: NDArray[np.int64]) -> NDArray[Any]:
    """The values at `addresses`, with floats as float32."""
    whole = memory[: memory.size - memory.size % dtype.size].view(dtype.storage)
    return widen(whole.take(addresses // dtype.size))
