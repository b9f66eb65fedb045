"""The distinct footprints in one memory, each knowing which others it overlaps."""

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from typing import Generic, TypeVar

import numpy as np

from .._isa.region import Region

T = TypeVar("T")
_CELL_BYTES = 4096


class Area(Generic[T]):
    """A region at an offset. `overlapping` includes the area itself, and `uses` belongs to the caller."""

    __slots__ = ("offset", "overlapping", "region", "uses")

    def __init__(self, region: Region, offset: int, uses: T) -> None:
        self.region = region
        self.offset = offset
        self.uses = uses
        self.overlapping: list[Area[T]] = [self]


class Areas(Generic[T]):
    """A new area is compared only with those that share a cell of memory with it, so cost stays linear."""

    def __init__(self, new_uses: Callable[[], T]) -> None:
        self._new_uses = new_uses
        self._regions: dict[bytes, Region] = {}
        self._areas: dict[tuple[bytes, int], Area[T]] = {}
        self._cells: defaultdict[int, list[Area[T]]] = defaultdict(list)
        self._wide: defaultdict[int, list[Area[T]]] = defaultdict(list)  # by cell, without the scalars
        self._scalars: defaultdict[int, list[Area[T]]] = defaultdict(list)  # by their word
        # The tiles of a tensor repeat a few relative positions.
        self._cells_of = lru_cache(1024)(_cells_of)
        self._first_shared = lru_cache(4096)(Region.first_shared)

    def at(self, region: Region, offset: int = 0) -> Area[T]:
        return self._areas.get((region.key, offset)) or self._add(region, offset)

    def _add(self, region: Region, offset: int) -> Area[T]:
        region = self._regions.setdefault(region.key, region)
        area = self._areas[region.key, offset] = Area(region, offset, self._new_uses())
        first, phase = divmod(offset, _CELL_BYTES)
        word = region.word(offset)
        nearby = [] if word is None else [*self._scalars[word]]
        for cell in (first + number for number in self._cells_of(region, phase)):
            nearby += self._cells[cell] if word is None else self._wide[cell]
            self._cells[cell].append(area)
            (self._wide[cell] if word is None else self._scalars[word]).append(area)
        for other in dict.fromkeys(nearby):
            shift = other.offset - offset
            in_range = region.low < other.region.high + shift and other.region.low + shift < region.high
            if in_range and self._first_shared(region, other.region, shift) is not None:
                area.overlapping.append(other)
                other.overlapping.append(area)
        return area


def _cells_of(region: Region, offset: int) -> list[int]:
    first, last = (region.starts + offset) // _CELL_BYTES, (region.ends + offset - 1) // _CELL_BYTES
    if np.array_equal(first, last):
        return list(dict.fromkeys(first.tolist()))
    cells: list[int] = Region(first, last - first + 1).addresses().tolist()
    return cells
