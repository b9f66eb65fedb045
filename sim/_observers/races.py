"""Finds pairs of accesses that share a byte, include a write, and have nothing to order them.

Instructions arrive in an order that the flags allow, so each is compared with earlier ones only. A pipe's
clock field covers all its work up to some instruction, so for each instruction and footprint only the latest
execution needs keeping. Memory therefore follows the distinct footprints, not the length of the run.
"""

from collections import defaultdict
from collections.abc import Callable
from operator import itemgetter
from typing import Any

from .._engine.streams import Streams
from .._ops.base import Access, Instr
from .._ops.debug import CacheClean
from .._ops.region import Region
from .._program.machine import Pipe, Space, Unit
from .._program.nodes import Buffer, Ref, calls, leaves
from .areas import Areas
from .clocks import CORE_FIELDS, FIELD, SCALAR_STORES, Clocks, is_scalar_store, shift_in_core
from .race_report import UNFLUSHED, RaceLog, Touch
from .replay import Step
from .values import offset_of, owner

# How GM is used. A scalar store WRITEs its own bytes and writes back the whole LINE around them.
_READ, _WRITE, _ATOMIC, _LINE = range(4)
_CONFLICTS = ((_WRITE, _ATOMIC), (_READ, _WRITE, _ATOMIC, _LINE), (_READ, _WRITE, _LINE), (_WRITE, _ATOMIC))
# For each way of use, the latest index of each user.
_GmUses = defaultdict[int, dict["_GmUser", int]]


class _User:
    """An instruction on one of a core's units. All cores share it, and each has its own table of indices."""

    __slots__ = ("checks", "in_order", "instr", "number", "rivals", "shift", "slot")

    def __init__(self, number: int, slot: int, instr: Instr, in_order: bool) -> None:
        self.number = number
        self.slot = slot
        self.instr = instr
        self.in_order = in_order  # its pipe finishes one instruction before the next touches memory
        self.shift = shift_in_core(slot, SCALAR_STORES if is_scalar_store(instr) else instr.pipe)
        self.rivals: defaultdict[int, dict[_User, tuple[Access, Access]]] = defaultdict(dict)  # by their shift
        self.checks: list[tuple[int, Callable[[list[int]], Any]]] | None = None  # `rivals`, made quick

    def compile(self) -> list[tuple[int, Callable[[list[int]], Any]]]:
        # Entry 0 of a table is never set. It makes itemgetter return a tuple.
        self.checks = [(shift, itemgetter(0, *(r.number for r in rivals))) for shift, rivals in self.rivals.items()]
        return self.checks


class _GmUser:
    """The GM access of an instruction on one unit."""

    __slots__ = ("access", "areas", "instr", "shift", "unit", "way")

    def __init__(self, unit: Unit, instr: Instr, access: Access, shift: int, areas: Areas[_GmUses], way: int) -> None:
        self.unit = unit
        self.instr = instr
        self.access = access
        self.shift = shift
        self.areas = areas
        self.way = way

    def touch(self, offset: int, index: int) -> Touch:
        return Touch(self.unit, self.instr, self.access, offset, index, self.way == _LINE)


def written_tensors(streams: Streams) -> set[Buffer]:
    """The GM buffers that some call may write."""
    args = (arg for call in calls(streams.program.body) for name, arg in call.args.items() if name != "src")
    return {ref.buffer for arg in args for ref in leaves(arg) if isinstance(ref, Ref) and ref.buffer.space is Space.GM}


class Races:
    """With `v_barriers`, V is not taken to order itself."""

    def __init__(self, streams: Streams, clocks: Clocks, v_barriers: bool) -> None:
        self.clocks = clocks
        self.log = RaceLog()
        self.line = Region([0], streams.device.scalar.cache_line_bytes)
        self.gm: dict[Buffer, Areas[_GmUses]] = {b: Areas(lambda: defaultdict(dict)) for b in written_tensors(streams)}
        self.tables = [[0] for _ in range(streams.program.cores)]
        self._in_order = {Pipe.S, Pipe.M} if v_barriers else {Pipe.S, Pipe.M, Pipe.V}
        self._users: dict[tuple[int, Instr], _User] = {}
        self._memories: defaultdict[tuple[int, Space], Areas[dict[int, list[tuple[_User, Access]]]]]
        self._memories = defaultdict(lambda: Areas(dict))

    def checker(self, unit: Unit) -> Callable[[Step], None]:
        """What to call for each WORK step of `unit`, once its clock is known."""
        return _UnitRaces(self, unit).check

    def user(self, slot: int, instr: Instr) -> _User:
        if (slot, instr) not in self._users:
            user = self._users[slot, instr] = _User(len(self._users) + 1, slot, instr, instr.pipe in self._in_order)
            for table in self.tables:
                table.append(0)
            for access in instr.accesses if instr.is_work else ():
                if access.place.space is not Space.GM:
                    self._find_rivals(user, access)
        return self._users[slot, instr]

    def _find_rivals(self, user: _User, access: Access) -> None:
        area = self._memories[owner(Unit(0, user.slot), access.place).slot, access.place.space].at(access.region)
        area.uses.setdefault(user.shift, []).append((user, access))
        for near in area.overlapping:
            for shift, uses in near.uses.items():
                peer = uses[0][0]
                if user.in_order and (peer.slot, peer.instr.pipe) == (user.slot, user.instr.pipe):
                    continue
                for rival, theirs in uses:
                    if access.writes or theirs.writes:
                        user.rivals[shift].setdefault(rival, (theirs, access))
                        rival.rivals[user.shift].setdefault(user, (access, theirs))
                        rival.checks = None


class _UnitRaces:
    def __init__(self, races: Races, unit: Unit) -> None:
        self._races = races
        self._unit = unit
        self._base = races.clocks.base(unit.core)
        self._latest = races.tables[unit.core]
        self._users: dict[Instr, tuple[_User, list[_GmUser]]] = {}
        # The scalar stores still in the data cache, by tensor and line.
        self._cached: defaultdict[tuple[Buffer, int], list[tuple[dict[_GmUser, int], _GmUser]]] = defaultdict(list)

    def check(self, step: Step) -> None:
        user, gm_users = self._users.get(step.instr) or self._first_use(step)
        latest, clock = self._latest, step.clock >> self._base & CORE_FIELDS
        checks = user.checks
        for shift, indices in user.compile() if checks is None else checks:
            if max(indices(latest)) > clock >> shift & FIELD:
                self._report(user, step, shift, clock >> shift & FIELD)
        latest[user.number] = step.index
        for gm_user in gm_users:
            self._check_gm(gm_user, step)
        if self._cached and isinstance(step.instr.detail, CacheClean):
            self._flush(step.instr.detail, step)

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

    def _first_use(self, step: Step) -> tuple[_User, list[_GmUser]]:
        instr, races, gm_users = step.instr, self._races, []
        for access in instr.accesses if instr.is_work else ():
            if areas := races.gm.get(access.place.buffer):
                way = _ATOMIC if access.atomic else _WRITE if access.writes else _READ
                gm_users.append(_GmUser(self._unit, instr, access, step.shift, areas, way))
                if access.writes and instr.pipe is Pipe.S:
                    line = access._replace(region=races.line)
                    gm_users.append(_GmUser(self._unit, instr, line, step.shift, areas, _LINE))
        found = self._users[instr] = races.user(self._unit.slot, instr), gm_users
        return found

    def _report(self, user: _User, step: Step, shift: int, complete: int) -> None:
        for rival, (theirs, ours) in user.rivals[shift].items():
            if (index := self._latest[rival.number]) > complete:
                earlier = Touch(Unit(self._unit.core, rival.slot), rival.instr, theirs, 0, index)
                self._races.log.add(earlier, Touch(self._unit, step.instr, ours, 0, step.index))

    def _check_gm(self, user: _GmUser, step: Step) -> None:
        offset, region, scalar = offset_of(user.access, step.payload), user.access.region, step.instr.pipe is Pipe.S
        if user.way == _LINE:
            offset -= offset % region.high
        area = user.areas.at(region, offset)
        clock, core, spans_cores = step.clock, self._unit.core, self._races.clocks.spans_cores
        for near in area.overlapping:
            for way, uses in near.uses.items():
                if way not in _CONFLICTS[user.way]:
                    continue
                for rival, index in uses.items():
                    in_sight = spans_cores or rival.unit.core == core
                    # S sees its own stores, flushed or not.
                    if in_sight and (index <= clock >> rival.shift & FIELD or (scalar and rival.shift == user.shift)):
                        continue
                    self._races.log.add(rival.touch(near.offset, index), user.touch(offset, step.index))
        uses = area.uses[user.way]
        if not (scalar and user.access.writes):
            uses[user] = step.index
        elif uses.get(user) != UNFLUSHED:
            uses[user] = UNFLUSHED
            self._cached[user.access.place.buffer, offset // self._races.line.high].append((uses, user))
