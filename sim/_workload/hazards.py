"""Which earlier instruction of the same unit each instruction waits for without being told to.

Four rules give such waits: `auto_sync` regions, `Sync.SCALAR`, the unit flag, and V's own dependences. All go by
exact on-chip footprints. Each distinct (bytes, pipe, read or write) gets a slot in a per-unit table that holds
the latest execution to touch it. Pipes run in order, so the latest is the only one worth waiting for.

A load whose length keeps changing would make a crowd of slots that all overlap, and every instruction would
wait for all of them. So past a few, slots with one start or one end form a `_Crowd`, which keeps them in the
order of their last use and answers with the latest that overlaps.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

from .._isa.instr import Instr, Sync
from .._isa.machine import Pipe, Space
from .._isa.memory import Access
from .._isa.region import Region, union

_MOST_ALIKE = 16
Table = list[Any]


class _Use(NamedTuple):
    pipe: Pipe
    writes: bool
    in_region: bool
    streams: bool
    minds_scalars: bool
    held_back: bool  # it would overtake its own pipe's writes, and a region stops that


def _must_wait(later: _Use, earlier: _Use) -> bool:
    if not (later.writes or earlier.writes):
        return False
    if later.pipe is not earlier.pipe:
        if later.minds_scalars and earlier.minds_scalars and Pipe.S in (later.pipe, earlier.pipe):
            return True
        return (later.in_region and earlier.in_region) or (later.streams and earlier.streams)
    if later.pipe is Pipe.V or later.held_back:
        return earlier.writes
    # M accumulates in order, and S waits for each of its own accesses. Two copies can overtake each other.
    return later.pipe not in (Pipe.M, Pipe.S) and later.in_region and earlier.in_region


class _Slot:
    def __init__(self, number: int, region: Region, use: _Use) -> None:
        self.number = number
        self.region = region
        self.use = use
        self.crowd: _Crowd | None = None  # which then stands for it in every `follows`
        self.follows: set[_Slot] = set()  # the slots whose latest execution a user of this one waits for
        self.users: set[_Getters] = set()  # built from `follows` as it is now

    def overlaps(self, other: "_Slot") -> bool:
        return self.region.overlaps(other.region)

    def follow(self, other: "_Slot") -> None:
        self.follows.add(other)
        while self.users:
            self.users.pop().expire()


class _Crowd(_Slot):
    """Its region holds those of its members. Its place in a table holds them too, the latest used last."""

    def _recent(self, table: Table) -> dict[_Slot, None]:
        if table[self.number] is table[0]:
            table[self.number] = {}
        return table[self.number]  # type: ignore[no-any-return]

    def latest(self, table: Table, slot: _Slot) -> int:
        """The number of the last member to touch the bytes of `slot`, or 0."""
        return next((member.number for member in reversed(self._recent(table)) if slot.overlaps(member)), 0)

    def mark(self, table: Table, member: _Slot) -> None:
        recent, region = self._recent(table), member.region
        recent.pop(member, None)
        while recent and len(region.starts) == 1:
            last = next(reversed(recent)).region
            if last.low < region.low or last.high > region.high:
                break
            recent.popitem()  # it can never be the answer again
        recent[member] = None


class _Getters:
    """Keeps an instruction's `waits_for` and `ordered_after` true as slots appear, rebuilding them on demand."""

    def __init__(self, instr: Instr, slots: list[_Slot]) -> None:
        self._instr = instr
        self._slots = slots

    def expire(self) -> None:
        self._instr.waits_for = lambda table: self._rebuild()[0](table)
        self._instr.ordered_after = lambda table: self._rebuild()[1](table)

    def _rebuild(self) -> tuple[Any, Any]:
        instr, pairs = self._instr, list[tuple[_Slot, _Slot]]()
        for slot in self._slots:
            linked = slot.crowd or slot
            linked.users.add(self)
            # A crowd may yet grow to meet this slot.
            sure = (
                other for other in linked.follows if linked is slot or isinstance(other, _Crowd) or slot.overlaps(other)
            )
            pairs += ((slot, other) for other in sure)
        # V's waits for itself only cost time; the chip needs a barrier to order them.
        ordering = [pair for pair in pairs if not pair[1].use.pipe is instr.pipe is Pipe.V]
        instr.waits_for, instr.ordered_after = self._getter(pairs), self._getter(ordering)
        return instr.waits_for or _nothing, instr.ordered_after or _nothing

    def _getter(self, pairs: list[tuple[_Slot, _Slot]]) -> Callable[[Table], Sequence[Any]] | None:
        """Gives what is waited for in the order of the slots, which decides between waits that end together."""
        numbers = sorted({other.number for _, other in pairs if not isinstance(other, _Crowd)})
        asked = [(other, slot) for slot, other in pairs if isinstance(other, _Crowd)]
        joined = [(slot.crowd, slot) for slot in self._slots if slot.crowd]

        def among_crowds(table: Table) -> list[Any]:
            found = [table[n] for n in sorted({*numbers, *(crowd.latest(table, slot) for crowd, slot in asked)})]
            for crowd, slot in joined:
                crowd.mark(table, slot)
            return found

        if asked or joined:
            return among_crowds
        # With one index, itemgetter would not return a tuple.
        return itemgetter(*numbers, *[0] * (len(numbers) == 1)) if numbers else None


def _nothing(_: object) -> tuple[()]:
    return ()


class _Memory:
    """The slots in one memory."""

    def __init__(self) -> None:
        self.slots: dict[tuple[bytes, _Use], _Slot] = {}
        self.linked: list[_Slot] = []  # crowds, and the slots outside them that are not scalars
        self.scalars: defaultdict[int, list[_Slot]] = defaultdict(list)  # by their word
        self.alike: Counter[object] = Counter()
        self.crowds: dict[object, _Crowd] = {}

    def link(self, slot: _Slot) -> None:
        low, high = slot.region.low, slot.region.high
        word = slot.region.word()
        for other in chain(self.linked, *(self.scalars.values() if word is None else [self.scalars[word]])):
            if other.region.low >= high or low >= other.region.high:
                continue
            pairs = [
                (a, b) for a, b in ((slot, other), (other, slot)) if b not in a.follows and _must_wait(a.use, b.use)
            ]
            if pairs and slot.overlaps(other):
                for later, earlier in pairs:
                    later.follow(earlier)


class Hazards:
    """The slots of one side. Sets `marks`, `waits_for` and `ordered_after` on each instruction it is shown."""

    def __init__(self) -> None:
        self._memories: dict[tuple[Space, int | None], _Memory] = {}
        self._tables: list[Table] = []
        self._count = 1  # slot 0 is never marked

    def new_table(self, nothing: Any) -> Table:
        """A table for one unit, filled with `nothing`. It grows as slots appear.

        For each execution the caller takes `instr.waits_for(table)` or `instr.ordered_after(table)` once, if that
        is set, then stores its own record at every index in `instr.marks`.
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

    def _number(self) -> int:
        for table in self._tables:
            table.append(table[0])
        self._count += 1
        return self._count - 1

    def _slot(self, instr: Instr, access: Access) -> _Slot:
        place, region, sync = access.place, access.region, instr.source.sync
        in_l0c = place.space is Space.L0C
        in_region = sync not in (Sync.MANUAL, Sync.SCALAR) and not (sync is Sync.AUTO_BUT_L0C and in_l0c)
        held_back = instr.overtakes and in_l0c and not access.writes and sync not in (Sync.MANUAL, Sync.SCALAR)
        use = _Use(instr.pipe, access.writes, in_region, instr.streams and in_l0c, sync is Sync.SCALAR, held_back)
        memory = self._memories.get((place.space, place.lane))
        if memory is None:
            memory = self._memories[place.space, place.lane] = _Memory()
        if known := memory.slots.get((region.key, use)):
            return known
        slot = memory.slots[region.key, use] = _Slot(self._number(), region, use)
        kinds = (use, region.low, None), (use, None, region.high)
        memory.alike.update(kinds)
        kind = max(kinds, key=memory.alike.__getitem__)
        if memory.alike[kind] <= _MOST_ALIKE:
            (memory.linked if (word := region.word()) is None else memory.scalars[word]).append(slot)
            memory.link(slot)
            return slot
        if kind not in memory.crowds:
            memory.crowds[kind] = _Crowd(self._number(), region, use)
            memory.linked.append(memory.crowds[kind])
        crowd = slot.crowd = memory.crowds[kind]
        crowd.region = union(crowd.region, region)
        memory.link(crowd)
        return slot
