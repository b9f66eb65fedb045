"""Races in GM, where one instruction touches other bytes at each execution, and all cores meet."""

from bisect import bisect_left
from collections import defaultdict

from .._isa.instr import Instr, Source, Sync, Trait
from .._isa.machine import Pipe, Space, Unit
from .._isa.memory import Access, Buffer, offset_of
from .._isa.region import Region
from .._ops.debug import CacheClean
from .._workload.protocol import Workload
from .areas import Area, Areas
from .clocks import FIELD
from .race_report import UNFLUSHED, RaceLog, Touch
from .replay import Step

# How GM is used. A scalar store WRITEs its own bytes and writes back the whole LINE around them.
_READ, _WRITE, _ATOMIC, _LINE = range(4)
_CONFLICTS = ((_WRITE, _ATOMIC), (_READ, _WRITE, _ATOMIC, _LINE), (_READ, _WRITE, _LINE), (_WRITE, _ATOMIC))
_EXACT_LENGTHS = 16


class GmUser:
    """The GM access of an instruction on one unit.

    A line whose length keeps changing would make a crowd of areas that all overlap. So past a few lengths, its
    users share the area of a `hull` that is longer than each, and a suspected race gets a second, exact look.
    """

    __slots__ = ("access", "areas", "hull", "instr", "shift", "unit", "way")

    def __init__(self, unit: Unit, step: Step, access: Access, areas: "Areas[_Uses]", way: int) -> None:
        self.unit = unit
        self.instr = step.instr
        self.access = access
        self.shift = step.shift
        self.areas = areas
        self.way = way
        self.hull: Region | None = None

    def touch(self, offset: int, index: int) -> Touch:
        return Touch(self.unit, self.instr, self.access, offset, index, self.way == _LINE)


def _stays_in_cache(instr: Instr, access: Access) -> bool:
    return access.writes and instr.pipe is Pipe.S and Trait.UNCACHED not in instr.traits


def _is_minded(user: GmUser) -> bool:
    """Whether a compiler orders it against the other pipes of its unit. In GM it does so only for scalar reads."""
    return user.instr.source.sync is Sync.SCALAR and user.instr.pipe is Pipe.S and not user.access.writes


class _Lengths(list[tuple[GmUser, int]]):
    """One line's executions from one offset on one unit, with their indices. Each is shorter than the one before."""

    def add(self, user: GmUser, index: int) -> None:
        while self and self[-1][0].access.region.high <= user.access.region.high:
            self.pop()
        self.append((user, index))

    def latest_over(self, byte: int | None) -> list[tuple[GmUser, int]]:
        longer = 0 if byte is None else bisect_left(self, -byte, key=lambda use: -use[0].access.region.high)
        return [self[longer - 1]] if longer else []


class _Uses:
    """The latest index of each user of an area, for each way of use."""

    __slots__ = ("exact", "loose")

    def __init__(self) -> None:
        self.exact: defaultdict[int, dict[GmUser, int]] = defaultdict(dict)
        self.loose: dict[tuple[int, Unit, Source], _Lengths] | None = None


class GmRaces:
    """What all units share."""

    def __init__(self, workload: Workload, log: RaceLog) -> None:
        self.log = log
        self.spans_cores = workload.facts.spans_cores
        self.line = Region([0], workload.device.scalar.cache_line_bytes)
        written = (b for b in workload.buffers if b.space is Space.GM and workload.facts.may_write(b))
        self.areas = {buffer: Areas(_Uses) for buffer in written}
        self._lengths: defaultdict[Source, set[int]] = defaultdict(set)

    def hull_of(self, instr: Instr, region: Region) -> Region | None:
        lengths = self._lengths[instr.source]
        if len(region.starts) > 1 or region.low or instr.pipe is Pipe.S:
            return None
        if len(lengths) < _EXACT_LENGTHS:
            lengths.add(region.high)
        return None if region.high in lengths else Region([0], 1 << (region.high - 1).bit_length())


class UnitGmRaces:
    def __init__(self, races: GmRaces, unit: Unit) -> None:
        self._races = races
        self._unit = unit
        # The scalar stores still in the data cache, by tensor and line.
        self._cached: defaultdict[tuple[Buffer, int], list[tuple[dict[GmUser, int], GmUser]]] = defaultdict(list)
        self._users: dict[Instr, list[GmUser]] = {}

    def check(self, step: Step) -> bool:
        """For a WORK step whose clock is known. Says whether it mattered here."""
        users = self._users.get(step.instr)
        if users is None:
            users = self._users[step.instr] = self._users_of(step)
        for user in users:
            self._check(user, step)
        if isinstance(step.instr.detail, CacheClean):
            self._flush(step.instr.detail, step)
            return True
        return bool(users)

    def _users_of(self, step: Step) -> list[GmUser]:
        instr, races, users = step.instr, self._races, []
        for access in instr.accesses if instr.is_work else ():
            polls = Trait.ACQUIRES in instr.traits and not access.writes
            if (areas := races.areas.get(access.place.buffer)) and not polls:
                way = _ATOMIC if access.atomic else _WRITE if access.writes else _READ
                users.append(GmUser(self._unit, step, access, areas, way))
                users[-1].hull = races.hull_of(instr, access.region)
                if _stays_in_cache(instr, access):
                    users.append(GmUser(self._unit, step, access._replace(region=races.line), areas, _LINE))
        return users

    def _check(self, user: GmUser, step: Step) -> None:
        offset, region = offset_of(user.access, step.payload), user.access.region
        if user.way == _LINE:
            offset -= offset % region.high
        area, conflicts = user.areas.at(user.hull or region, offset), _CONFLICTS[user.way]
        clock, core, spans_cores = step.clock, self._unit.core, self._races.spans_cores
        scalar = step.instr.pipe is Pipe.S
        for near in area.overlapping:
            rivals = [use for way, uses in near.uses.exact.items() if way in conflicts for use in uses.items()]
            if near.uses.loose:
                byte = near.region.first_shared(region, offset - near.offset)
                for (way, _, _), lengths in near.uses.loose.items():
                    rivals += lengths.latest_over(byte) if way in conflicts else ()
            for rival, index in rivals:
                in_sight = spans_cores or rival.unit.core == core
                # S sees its own stores, flushed or not.
                if in_sight and (index <= clock >> rival.shift & FIELD or (scalar and rival.shift == user.shift)):
                    continue
                if rival.unit == self._unit and (_is_minded(user) or _is_minded(rival)):
                    continue
                if rival.instr is user.instr and Trait.FILLS in user.instr.traits:  # each is taken to store the same
                    continue
                if user.hull is None or region.first_shared(rival.access.region, near.offset - offset) is not None:
                    self._races.log.add(rival.touch(near.offset, index), user.touch(offset, step.index))
        self._note(user, area, step.index)

    def _note(self, user: GmUser, area: Area[_Uses], index: int) -> None:
        if user.hull is not None:
            loose = area.uses.loose = area.uses.loose or {}
            loose.setdefault((user.way, user.unit, user.instr.source), _Lengths()).add(user, index)
            return
        uses = area.uses.exact[user.way]
        if not _stays_in_cache(user.instr, user.access):
            uses[user] = index
        elif uses.get(user) != UNFLUSHED:
            uses[user] = UNFLUSHED
            self._cached[user.access.place.buffer, area.offset // self._races.line.high].append((uses, user))

    def _flush(self, clean: CacheClean, step: Step) -> None:
        """A scalar store is complete only from here."""
        if clean.entire:
            lines = list(self._cached)
        else:
            in_gm = clean.place.space is Space.GM
            lines = [(clean.place.buffer, step.payload // self._races.line.high)] if in_gm else []
        for line in lines:
            for uses, store in self._cached.pop(line, ()):
                uses[store] = step.index
