"""Which counters a signal adds to and a wait takes from.

Every flag is a set of point-to-point counters, one for each (flag, signaller, waiter). A signal adds a
token to each counter that leaves its unit, and a wait needs one from each that arrives.
"""

from collections.abc import Callable, Collection
from typing import Generic, NamedTuple, TypeVar

from .._isa.flags import Flag, Scope
from .._isa.instr import SIGNAL, Instr
from .._isa.machine import Unit

T = TypeVar("T")
_ANYONE = Unit(-1, 0)


class Wire(NamedTuple):
    flag: Flag
    signaller: Unit
    waiter: Unit


def _partners(flag: Flag, unit: Unit, cores: int) -> list[Unit]:
    scope, vecs = flag.scope, [Unit(unit.core, 1 + lane) for lane in (0, 1) if flag.lane in (None, lane)]
    if scope is Scope.UNIT:
        return [unit]
    if scope is Scope.CORE_VECS:
        return vecs
    if scope is Scope.ALL_CUBES:
        return [Unit(core, 0) for core in range(cores)]
    if scope is Scope.ALL_VECS:
        return [Unit(core, slot) for core in range(cores) for slot in (1, 2)]
    return [Unit(unit.core, 0)] if unit.slot else vecs


class Wiring(Generic[T]):
    """All the counters of one pass, each made by `make` on first use. `left_out` units take no part."""

    def __init__(self, cores: int, make: Callable[[Wire], T], left_out: Collection[Unit] = ()) -> None:
        self._left_out = left_out
        self.counters: dict[Wire, T] = {}
        self._cores = cores
        self._make = make

    def of(self, unit: Unit, instr: Instr) -> tuple[T, ...]:
        flag = instr.flag
        assert flag is not None
        if flag.scope is Scope.ANY:
            unit, partners = _ANYONE, [_ANYONE]
        else:
            partners = _partners(flag, unit, self._cores)
            partners = [other for other in partners if other not in self._left_out] or partners
        wires = [Wire(flag, unit, other) if instr.kind == SIGNAL else Wire(flag, other, unit) for other in partners]
        for wire in wires:
            if wire not in self.counters:
                self.counters[wire] = self._make(wire)
        return tuple(self.counters[wire] for wire in wires)


class UnitWiring(dict[Instr, tuple[T, ...]]):
    """`Wiring.of` for one unit, remembered."""

    def __init__(self, wiring: Wiring[T], unit: Unit) -> None:
        self._wiring = wiring
        self._unit = unit

    def __missing__(self, instr: Instr) -> tuple[T, ...]:
        counters = self[instr] = self._wiring.of(self._unit, instr)
        return counters
