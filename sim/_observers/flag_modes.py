"""A unit has one counter for each cross-core id, whatever the mode, so it can use an id in one mode at a time."""

from typing import Any

from .._diagnostics import Findings
from .._isa.flags import CROSS_CORE_MODES, Flag, Scope
from .._isa.instr import SIGNAL, Instr
from .._isa.machine import Unit
from .clocks import FIELD
from .replay import Step

_ONE_WAY = Scope.CUBE_TO_VEC, Scope.VEC_TO_CUBE


def _flag(instr: Instr) -> Flag:
    assert instr.flag is not None
    return instr.flag


def _differ(a: Instr, b: Instr) -> bool:
    return CROSS_CORE_MODES[_flag(a).scope] != CROSS_CORE_MODES[_flag(b).scope]


class FlagModes:
    """Follows the cross-core signals and waits of one unit."""

    def __init__(self, findings: Findings, unit: Unit) -> None:
        self._findings = findings
        self._unit = unit
        self._last_wait: dict[Any, Step] = {}  # by id
        self._open: dict[Any, list[Instr]] = {}  # the barriers that it has signalled and not yet waited for

    def add(self, step: Step) -> None:
        instr, flag = step.instr, _flag(step.instr)
        if flag.scope not in CROSS_CORE_MODES:
            return
        pending = self._open.get(flag.key)
        if pending and _differ(pending[-1], instr):
            self._report(instr, pending[-1])
        elif pending and instr.kind != SIGNAL:
            pending.pop()
        if instr.kind == SIGNAL:
            if flag.scope not in _ONE_WAY:
                self._open.setdefault(flag.key, []).append(instr)
            return
        last, self._last_wait[flag.key] = self._last_wait.get(flag.key), step
        if last is None or last.instr is instr or not _differ(last.instr, instr):
            return
        # The token arrives with the last of its signals, so it is enough that one of them follows the old wait.
        if all(signal.clock >> last.shift & FIELD < last.index for signal in step.after):
            self._report(instr, last.instr)

    def _report(self, new: Instr, old: Instr) -> None:
        flags = _flag(new), _flag(old)
        message = (
            f"{flags[0].label} and {flags[1].label} have the same id in different modes, and both can be pending on "
            f"{self._unit} at once. A unit has one counter for each id, so a wait can take the other's signal. Give "
            "one of them another id"
        )
        self._findings.report("flag-id-shared", "warning", message, new.location, old.location)
