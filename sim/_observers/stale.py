"""The tail that a short load leaves over from a longer one: the last, ragged tile in a reused buffer."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from .._engine.streams import Streams
from .._ops.base import Access, Instr, Place, Run
from .._ops.region import Region
from .._program.machine import Space, Unit
from .._program.nodes import Buffer, Call, Variable, calls
from .spans import EMPTY, shared, union, viewer, without
from .values import Effects, owner

# Old data is finite, and a kernel may rely on that, so its stand-in is a small number in every float type.
_MODEST = 0x3C


class StaleRead(NamedTuple):
    load: Instr
    reader: Instr
    place: Place
    region: Region


@dataclass
class _Tile:
    """What one load call has put at one place, with whatever was computed from that in place."""

    load: Instr
    held: Region = EMPTY
    tail: Region = EMPTY  # the part of `held` that the latest load did not replace


def _varies(call: Call) -> bool:
    """Whether it loads from GM to a fixed place, with a size that is known only at run time."""
    spaces = [ref.buffer.space is Space.GM for ref in call.refs]
    fixed = spaces == [False, True] and not isinstance(call.refs[0].offset_bytes, Variable)
    return fixed and any(isinstance(arg, Variable) for arg in call.args.values())


class StaleTails:
    """`probe` finds the first read of a tail in each buffer, and in `spoiled` buffers changes the tail."""

    def __init__(self, streams: Streams, spoiled: Collection[Buffer] = ()) -> None:
        self.reads: dict[Buffer, StaleRead] = {}
        self._spoiled = spoiled
        self._loads = {call for body in streams.bodies.values() for call in calls(body) if _varies(call)}
        self._buffers = {call.refs[0].buffer for call in self._loads}
        self._tiles: defaultdict[tuple[Unit, Buffer, int], dict[tuple[Call, Place], _Tile]] = defaultdict(dict)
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
                    self.reads.setdefault(access.place.buffer, StaleRead(tile.load, instr, access.place, stale))
            return run(payload)

        return read

    def _writing(self, tiles: dict[Any, _Tile], effects: Effects, instr: Instr, access: Access, run: Run) -> Run:
        place, region, combine = access.place, access.region, self._combine
        key = (instr.call, place) if instr.call in self._loads else None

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
