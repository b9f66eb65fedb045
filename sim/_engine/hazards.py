"""Which earlier instruction of the same unit each instruction waits for without being told to.

Three rules give such waits: `auto_sync` regions, the unit flag, and V's own dependences. All go by exact
on-chip footprints. Each distinct (bytes, pipe, read or write) gets a slot in a per-unit table that holds
the latest execution to touch it. Pipes run in order, so the latest is the only one worth waiting for.
"""

from collections.abc import Iterable
from operator import itemgetter
from typing import Any, NamedTuple

from .._ops.base import Access, Instr
from .._ops.region import Region
from .._program.machine import Pipe, Space


class _Use(NamedTuple):
    pipe: Pipe
    writes: bool
    in_region: bool
    streams: bool


class _Slot:
    def __init__(self, number: int, region: Region, use: _Use) -> None:
        self.number = number
        self.region = region
        self.solid = len(region.starts) == 1  # two of these overlap as soon as their bounds do
        self.use = use
        self.follows: list[_Slot] = []  # the slots whose latest execution a user of this one waits for
        self.users: set[_Getters] = set()  # built from `follows` as it is now


class _Getters:
    """Keeps an instruction's `waits_for` and `ordered_after` true as slots appear, rebuilding them on demand."""

    def __init__(self, instr: Instr, slots: list[_Slot]) -> None:
        self._instr = instr
        self._slots = slots

    def expire(self) -> None:
        self._instr.waits_for = lambda table: self._rebuild()[0](table)
        self._instr.ordered_after = lambda table: self._rebuild()[1](table)

    def _rebuild(self) -> tuple[Any, Any]:
        instr, earlier = self._instr, {other for slot in self._slots for other in slot.follows}
        for slot in self._slots:
            slot.users.add(self)
        # V's waits for itself only cost time; the chip needs a barrier to order them.
        ordering = [slot for slot in earlier if not slot.use.pipe is instr.pipe is Pipe.V]
        instr.waits_for, instr.ordered_after = _getter(earlier), _getter(ordering)
        return instr.waits_for or _nothing, instr.ordered_after or _nothing


def _getter(slots: Iterable[_Slot]) -> Any:
    numbers = sorted(slot.number for slot in slots)
    # With one index, itemgetter would not return a tuple.
    return itemgetter(*numbers, *[0] * (len(numbers) == 1)) if numbers else None


def _nothing(_: object) -> tuple[()]:
    return ()


def _must_wait(later: _Use, earlier: _Use) -> bool:
    if not (later.writes or earlier.writes):
        return False
    if later.pipe is not earlier.pipe:
        return (later.in_region and earlier.in_region) or (later.streams and earlier.streams)
    if later.pipe is Pipe.V:
        return earlier.writes
    # M accumulates in order, and S waits for each of its own accesses. Two copies can overtake each other.
    return later.pipe not in (Pipe.M, Pipe.S) and later.in_region and earlier.in_region


class Hazards:
    """The slots of one side. Sets `marks`, `waits_for` and `ordered_after` on each instruction it is shown."""

    def __init__(self) -> None:
        self._slots: dict[tuple[Space, int | None], dict[tuple[bytes, _Use], _Slot]] = {}
        self._tables: list[list[Any]] = []
        self._count = 1  # slot 0 is never marked

    def new_table(self, nothing: Any) -> list[Any]:
        """A table for one unit, filled with `nothing`. It grows as slots appear.

        For each execution the caller takes `instr.waits_for(table)` if that is set, then stores its own
        record at every index in `instr.marks`.
        """
        self._tables.append([nothing] * self._count)
        return self._tables[-1]

    def release(self) -> None:
        """Forgets the tables of a finished pass."""
        self._tables.clear()

    def add(self, instr: Instr) -> None:
        on_chip = (access for access in instr.accesses if access.place.space is not Space.GM)
        slots = list(dict.fromkeys(self._slot(instr, access) for access in on_chip))
        instr.marks = tuple(slot.number for slot in slots)

        if slots:
            _Getters(instr, slots).expire()

    def _slot(self, instr: Instr, access: Access) -> _Slot:
        in_l0c = access.place.space is Space.L0C
        in_region = instr.call.region > 0 or (instr.call.region < 0 and not in_l0c)
        use = _Use(instr.pipe, access.writes, in_region, instr.streams and in_l0c)
        neighbours = self._slots.setdefault((access.place.space, access.place.lane), {})
        region = access.region
        if known := neighbours.get((region.key, use)):
            return known
        slot = neighbours[region.key, use] = _Slot(self._count, region, use)
        self._count += 1
        for table in self._tables:
            table.append(table[0])
        for other in neighbours.values():
            if other.region.low >= region.high or region.low >= other.region.high:
                continue
            forward, backward = _must_wait(use, other.use), other is not slot and _must_wait(other.use, use)
            if (forward or backward) and ((slot.solid and other.solid) or region.overlaps(other.region)):
                if forward:
                    slot.follows.append(other)
                if backward:
                    other.follows.append(slot)
                    while other.users:
                        other.users.pop().expire()
        return slot
