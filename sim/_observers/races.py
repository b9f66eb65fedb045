"""Finds pairs of accesses that share a byte, include a write, and have nothing to order them.

Instructions arrive in an order that the flags allow, so each is compared with earlier ones only. A pipe's
clock field covers all its work up to some instruction, so for each instruction and footprint only the latest
execution needs keeping. Memory therefore follows the distinct footprints, not the length of the run.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from itertools import product, takewhile
from operator import itemgetter
from typing import Any

from .._isa.instr import Instr
from .._isa.machine import Pipe, Space, Unit
from .._isa.memory import Access
from .._isa.region import Region, union
from .._ops.fractal_loads import FractalCopy
from .._workload.protocol import Workload
from .areas import Areas
from .clocks import CORE_FIELDS, FIELD, SCALAR_STORES, Clocks, is_scalar_store, shift_in_core
from .gm_races import GmRaces
from .race_report import RaceLog, Touch
from .replay import Step
from .values import owner

_EXACT_USERS = 4
_EXACT_RUNS = 64  # of an instruction whose addresses are data


class _User:
    """An instruction on one of a core's units. All cores share it, and each has its own table of indices.

    A call whose length keeps changing would make a crowd of users that all overlap. So after a few, one `loose`
    user stands for the rest. Its footprint holds all of theirs, and a suspected race gets a second, exact look.
    An instruction whose addresses are data is always loose, and stands for its own executions.
    """

    __slots__ = ("checks", "instr", "loose", "number", "rivals", "shift", "slot")

    def __init__(self, number: int, slot: int, instr: Instr, loose: bool) -> None:
        self.number = number
        self.slot = slot
        self.instr = instr
        # For each core, the latest index of each instruction that it stands for, oldest first.
        self.loose: defaultdict[int, dict[Instr, int]] | None = defaultdict(dict) if loose else None
        self.shift = shift_in_core(slot, SCALAR_STORES if is_scalar_store(instr) else instr.pipe)
        self.rivals: defaultdict[int, dict[_User, None]] = defaultdict(dict)  # by their shift
        self.checks: list[tuple[int, Callable[[list[int]], Any]]] | None = None  # `rivals`, made quick

    def compile(self) -> list[tuple[int, Callable[[list[int]], Any]]]:
        # Entry 0 of a table is never set. It makes itemgetter return a tuple.
        self.checks = [(shift, itemgetter(0, *(r.number for r in rivals))) for shift, rivals in self.rivals.items()]
        return self.checks


class Races:
    """With `v_barriers`, V is not taken to order itself."""

    def __init__(self, workload: Workload, clocks: Clocks, v_barriers: bool) -> None:
        self.clocks = clocks
        self.log = RaceLog()
        self.gm = GmRaces(workload, self.log)
        self.tables = [[0] for _ in range(workload.cores)]
        # The pipes that finish with memory in the order of their instructions.
        self._in_order = {Pipe.S, Pipe.M} if v_barriers else {Pipe.S, Pipe.M, Pipe.V}
        self._users: dict[tuple[int, Instr], _User] = {}
        self._alike: defaultdict[object, list[_User]] = defaultdict(list)  # the same but for their lengths
        self._memories: defaultdict[tuple[int, Space], Areas[dict[int, list[tuple[_User, bool]]]]]
        self._memories = defaultdict(lambda: Areas(dict))
        self.clash = lru_cache(4096)(_clash)

    def checker(self, unit: Unit) -> Callable[[Step], None]:
        """What to call for each WORK step of `unit`, once its clock is known."""
        return _UnitRaces(self, unit).check

    def user(self, slot: int, instr: Instr) -> _User:
        return self._users.get((slot, instr)) or self._users.setdefault((slot, instr), self._add_user(slot, instr))

    def _add_user(self, slot: int, instr: Instr) -> _User:
        accesses = _on_chip(instr)
        bounds = tuple((a.place, a.writes, a.region.low, max(a.region.high, a.place.slot_end)) for a in accesses)
        alike = self._alike[slot, instr.source, bounds]
        if len(alike) > _EXACT_USERS:
            return alike[-1]
        user = _User(len(self.tables[0]), slot, instr, len(alike) == _EXACT_USERS or instr.as_run is not None)
        alike.append(user)
        for table in self.tables:
            table.append(0)
        for access, (*_, low, high) in zip(accesses, bounds, strict=True):
            self._find_rivals(user, access if user.loose is None else access._replace(region=Region([low], high - low)))
        return user

    def _find_rivals(self, user: _User, access: Access) -> None:
        area = self._memories[_memory(user.slot, access)].at(access.region)
        area.uses.setdefault(user.shift, []).append((user, access.writes))
        for near in area.overlapping:
            for shift, uses in near.uses.items():
                peer = uses[0][0]
                if (peer.slot, peer.instr.pipe) == (user.slot, user.instr.pipe) and peer.instr.pipe in self._in_order:
                    continue
                for rival, writes in uses:
                    if access.writes or writes:
                        user.rivals[shift][rival] = rival.rivals[user.shift][user] = rival.checks = None


def _on_chip(instr: Instr) -> list[Access]:
    return [a for a in instr.accesses if instr.is_work and a.place.space is not Space.GM]


def _memory(slot: int, access: Access) -> tuple[int, Space]:
    return owner(Unit(0, slot), access.place).slot, access.place.space


def _clash(slot: int, instr: Instr, other_slot: int, other: Instr) -> tuple[Access, Access] | None:
    """An access of each instruction, such that the two conflict."""
    if isinstance(instr.detail, FractalCopy) and isinstance(other.detail, FractalCopy):
        return None  # they land in order: the public samples overlap them on purpose, with no barrier
    for a, b in product(_on_chip(instr), _on_chip(other)):
        if (a.writes or b.writes) and _memory(slot, a) == _memory(other_slot, b) and a.region.overlaps(b.region):
            return a, b
    return None


def _oldest_merged(executions: dict[Instr, int]) -> dict[Instr, int]:
    """Bounds the memory. The merged ones count as old as the first of them, which raises no false alarm."""
    entries = list(executions.items())
    old, recent = entries[:-_EXACT_RUNS], entries[-_EXACT_RUNS:]
    footprints = zip(*((access.region for access in instr.accesses) for instr, _ in old), strict=True)
    first, index = old[0]
    return dict([(first.touching(union(*regions) for regions in footprints), index), *recent])


class _UnitRaces:
    def __init__(self, races: Races, unit: Unit) -> None:
        self._races = races
        self._unit = unit
        self._base = races.clocks.base(unit.core)
        self._latest = races.tables[unit.core]
        self._users: dict[Instr, _User] = {}

    def check(self, step: Step) -> None:
        user = self._users.get(step.instr) or self._first_use(step)
        latest, clock = self._latest, step.clock >> self._base & CORE_FIELDS
        checks, instr = user.checks, step.instr
        if instr.as_run is not None:
            instr = instr.as_run()
        for shift, indices in user.compile() if checks is None else checks:
            if max(indices(latest)) > clock >> shift & FIELD:
                self._report(user, instr, step.index, shift, clock >> shift & FIELD)
        latest[user.number] = step.index
        if user.loose is not None:
            executions = user.loose[self._unit.core]
            executions.pop(instr, None)
            executions[instr] = step.index
            if instr is not step.instr and len(executions) > 2 * _EXACT_RUNS:
                user.loose[self._unit.core] = _oldest_merged(executions)

    def _first_use(self, step: Step) -> _User:
        found = self._users[step.instr] = self._races.user(self._unit.slot, step.instr)
        return found

    def _report(self, user: _User, later: Instr, position: int, shift: int, complete: int) -> None:
        core = self._unit.core
        for rival in user.rivals[shift]:
            executions = {rival.instr: self._latest[rival.number]} if rival.loose is None else rival.loose[core]
            for instr, index in takewhile(lambda entry: entry[1] > complete, reversed(executions.items())):
                if clash := self._races.clash(rival.slot, instr, user.slot, later):
                    earlier = Touch(Unit(core, rival.slot), instr, clash[0], 0, index)
                    self._races.log.add(earlier, Touch(self._unit, later, clash[1], 0, position))
