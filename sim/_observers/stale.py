"""The tail that a short load leaves over from a longer one: the last, ragged tile in a reused buffer."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from .._isa.instr import Instr, Source
from .._isa.machine import Unit
from .._isa.memory import Access, Buffer, Place, Run
from .._isa.region import EMPTY, Region, shared, union, without
from .._workload.protocol import Workload
from .padding import JunkRead
from .spans import viewer
from .values import Effects, owner

# Old data is finite, and a kernel may rely on that, so its stand-in is a small number in every float type.
_MODEST = 0x3C


@dataclass
class _Tile:
    """What the loads of one line have put at one place, with whatever was computed from that in place."""

    load: Instr
    held: Region = EMPTY
    tail: Region = EMPTY  # the part of `held` that the latest load did not replace


class StaleTails:
    """`probe` finds the first read of a tail in each buffer, and in `spoiled` buffers changes the tail."""

    def __init__(self, workload: Workload, spoiled: Collection[Buffer] = ()) -> None:
        self.reads: dict[Buffer, JunkRead] = {}
        self._spoiled = spoiled
        self._loads = workload.facts.varying_loads
        self._buffers = {buffer for _, buffer in self._loads}
        self._tiles: defaultdict[tuple[Unit, Buffer, int], dict[tuple[Source, Place], _Tile]] = defaultdict(dict)
        self._regions = {EMPTY.key: EMPTY}
        self._combine = lru_cache(4096)(self._interned)

    def _interned(self, operation: Callable[[Region, Region], Region], a: Region, b: Region) -> Region:
        """Equal results are one object, so that a steady loop finds every answer in the cache."""
        result = operation(a, b)
        return self._regions.setdefault(result.key, result)

    def probe(self, effects: Effects, instr: Instr, run: Run) -> Run:
        sources = {access.place.buffer for access in instr.accesses if not access.writes}
        for access in instr.accesses:
            place = access.place
            if place.buffer not in self._buffers:
                continue
            tiles = self._tiles[owner(effects.unit, place), place.buffer, place.slot]
            if not access.writes:
                run = self._reading(tiles, instr, access, run)
            elif place.buffer not in sources:
                run = self._writing(tiles, effects, instr, access, run)
        return run

    def _reading(self, tiles: dict[Any, _Tile], instr: Instr, access: Access, run: Run) -> Run:
        def read(payload: Any) -> Any:
            for tile in tiles.values():
                if tile.tail.high and (stale := self._combine(shared, tile.tail, access.region)).high:
                    self.reads.setdefault(access.place.buffer, JunkRead(tile.load, instr, access.place, stale))
            return run(payload)

        return read

    def _writing(self, tiles: dict[Any, _Tile], effects: Effects, instr: Instr, access: Access, run: Run) -> Run:
        place, region, combine = access.place, access.region, self._combine
        key = (instr.source, place) if (instr.source, place.buffer) in self._loads else None

        def write(payload: Any) -> Any:
            for other, tile in list(tiles.items()):
                tile.held, tile.tail = combine(without, tile.held, region), combine(without, tile.tail, region)
                if not tile.held.high:
                    del tiles[other]
            if key:
                tail = tiles[key].held if key in tiles else EMPTY
                tiles[key] = _Tile(instr, combine(union, tail, region), tail)
                if tail.high and place.buffer in self._spoiled:
                    _spoil(effects, place, tail)
            return run(payload)

        return write


def _spoil(effects: Effects, place: Place, tail: Region) -> None:
    parts = viewer(tail)(effects.memory.bytes_of(place), 0)
    if any((part & 0x7F).any() for part in parts):  # or it was cleared in place, to zeros of either sign
        for part in parts:
            part[...] = _MODEST * place.dtype.is_float
