"""The junk that a load leaves beside its data, and who reads it before it is overwritten."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

from .._isa.instr import Instr, Source
from .._isa.machine import Unit
from .._isa.memory import Buffer, Place, Run
from .._isa.region import EMPTY, Region, shared, union, without
from .._ops.tile_checks import WholeTile
from .spans import viewer
from .values import Effects, Probe, owner

Spots = Mapping[Instr, tuple[Place, Region]]  # what each load leaves undefined


class JunkRead(NamedTuple):
    load: Instr
    reader: Instr
    place: Place
    region: Region


def _left_undefined(load: Instr) -> tuple[Place, Region] | None:
    """The bytes that are junk after each execution of a load, whatever they held before."""
    target = next((access for access in load.accesses if access.writes), None)
    payload = load.defined or (target.region if target else EMPTY)
    if isinstance(load.detail, WholeTile):
        return load.detail.place, without(load.detail.region, payload)
    return (target.place, without(target.region, payload)) if target and payload is not target.region else None


def find_padding(instrs: Sequence[Instr]) -> Iterator[tuple[JunkRead, Spots]]:
    """For each line that leaves junk which anything may read: one such read, and all that the line leaves."""
    found: dict[tuple[Source, Buffer], tuple[JunkRead, dict[Instr, tuple[Place, Region]]]] = {}

    @cache
    def reads_of(buffer: Buffer) -> tuple[list[tuple[Instr, Region]], Region]:
        reads = [(i, a.region) for i in instrs for a in i.accesses if a.place.buffer is buffer and not a.writes]
        return reads, union(EMPTY, *(region for _, region in reads))

    for load in instrs:
        if (spot := _left_undefined(load)) is None:
            continue
        place, junk = spot
        reads, ever_read = reads_of(place.buffer)
        if not junk.overlaps(ever_read):
            continue
        if (key := (load.source, place.buffer)) not in found:
            reader, read = next(read for read in reads if read[1].overlaps(junk))
            found[key] = JunkRead(load, reader, place, shared(junk, read)), {}
        found[key][1][load] = spot
    return iter(found.values())


def spoiling(spots: Spots, pattern: int) -> Probe:
    """Each load is followed by filling its junk with `pattern`."""

    def probe(effects: Effects, instr: Instr, run: Run) -> Run:
        if instr not in spots:
            return run
        place, region = spots[instr]
        parts = viewer(region)(effects.memory.bytes_of(place), 0)

        def load(payload: Any) -> None:
            run(payload)
            for part in parts:
                part[...] = pattern

        return load

    return probe


class Readers:
    """`probe` follows the junk in one buffer as the kernel runs, and finds each line's first read of it.

    The line `only`, and no other, sees `pattern` there.
    """

    def __init__(self, buffer: Buffer, spots: Spots, only: Source | None = None, pattern: int = 0) -> None:
        self.reads: dict[Source, JunkRead] = {}
        self._buffer, self._spots, self._only, self._pattern = buffer, spots, only, pattern
        self._left: defaultdict[Unit, dict[Instr, Region]] = defaultdict(dict)
        self._shared, self._without = lru_cache(4096)(shared), lru_cache(4096)(without)

    def probe(self, effects: Effects, instr: Instr, run: Run) -> Run:
        accesses = [access for access in instr.accesses if access.place.buffer is self._buffer]
        if not accesses and instr not in self._spots:
            return run
        place = accesses[0].place if accesses else self._spots[instr][0]
        left, memory = self._left[owner(effects.unit, place)], effects.memory.bytes_of(place)
        read, written = (union(EMPTY, *(a.region for a in accesses if a.writes == kind)) for kind in (False, True))

        def follow(payload: Any) -> Any:
            kept = []
            for load, junk in list(left.items()):
                left[load] = self._without(junk, written)
                if (seen := self._shared(junk, read)).high:
                    self.reads.setdefault(instr.source, JunkRead(load, instr, self._spots[load][0], seen))
                    if instr.source == self._only:
                        kept.append((at := left[load].addresses(), memory[at]))
                        memory[seen.addresses()] = self._pattern
                if not left[load].high:
                    del left[load]
            result = run(payload)
            for at, before in reversed(kept):
                memory[at] = before
            if instr in self._spots:
                left[instr] = self._spots[instr][1]
            return result

        return follow
