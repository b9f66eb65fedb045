"""Carries skipped time across the signals and waits that stand outside every loop.

Between two such joins the groups run freely, and each falls behind the shortened run by what it skipped. At a
join the group that waits takes on the delay of the one that signals last in the whole run.
"""

from collections import deque
from typing import NamedTuple

from .._engine.wiring import Wiring
from .._isa.instr import SIGNAL, Instr
from .._isa.machine import Unit
from .plan import Group


class Join(NamedTuple):
    instr: Instr
    reached: float  # in the shortened run
    skipped_cycles: float  # by the unit's group before it


class Waits(NamedTuple):
    """How much longer a group has waited in the whole run than in the shortened one; less, if negative."""

    at_joins: dict[Unit, list[float]]
    at_end: dict[Group, float]


def waits_added(joins: dict[Unit, list[Join]], groups: list[Group], cores: int) -> Waits:
    history: dict[Unit, list[float]] = {unit: [] for unit in joins}
    group_of = {unit: group for group in groups for unit in group}
    added, released = dict.fromkeys(groups, 0.0), dict.fromkeys(joins, 0.0)
    # A token is its time in the shortened run and in the whole one.
    wiring: Wiring[deque[tuple[float, float]]] = Wiring(cores, lambda _: deque())
    moved = True
    while moved:
        moved = False
        for unit, passed in history.items():
            for instr, reached, skipped_cycles in joins[unit][len(passed) :]:
                short = max(reached, released[unit])
                own, counters = (short, short + skipped_cycles + added[group_of[unit]]), wiring.of(unit, instr)
                if instr.kind == SIGNAL:
                    for tokens in counters:
                        tokens.append(own)
                elif all(counters):
                    released[unit], whole = map(max, zip(own, *(tokens.popleft() for tokens in counters), strict=True))
                    added[group_of[unit]] = whole - released[unit] - skipped_cycles
                else:
                    break
                passed.append(added[group_of[unit]])
                moved = True
    for unit, passed in history.items():  # what is left deadlocks, as the timed run will report
        passed += [added[group_of[unit]]] * (len(joins[unit]) - len(passed))
    return Waits(history, added)
