"""Follows a NaN or an infinity through the scalar unit, from the read that fetched it to the instruction given it."""

import math
from collections import defaultdict
from functools import cache
from typing import NamedTuple

from .._diagnostics import Location
from .._isa.instr import Instr
from .._isa.machine import Unit
from .._workload.protocol import Workload

# The steps that are suspected first of each kind. Any other comes after them.
_LIKELY = {"NaN": ("sqrt", "function", "div"), "infinity": ("div", "function")}


def kind_of(value: float) -> str:
    return "NaN" if math.isnan(value) else "infinity"


class Made(NamedTuple):
    """The step of scalar arithmetic that made a value, and the tag of the infinity that it took, or 0."""

    name: str
    location: Location
    parent: int


class ScalarOrigins:
    """Scalars carry no tags. So one is put down to the latest like value that its unit has read and it depends on."""

    def __init__(self, workload: Workload) -> None:
        self._trail = cache(workload.scalar_trail)
        self._read: defaultdict[Unit, dict[tuple[Location, str], int]] = defaultdict(dict)  # oldest first

    def note_read(self, unit: Unit, instr: Instr, value: float, tag: int) -> None:
        """For each read of a float, finite or not."""
        own, key = self._read[unit], (instr.location, "finite" if math.isfinite(value) else kind_of(value))
        own.pop(key, None)
        own[key] = tag

    def origin(self, unit: Unit, instr: Instr, value: float) -> int | Made:
        """The tag that a non-finite scalar of `instr` inherits, or what made it."""
        trail, kind = self._trail(instr.source), kind_of(value)
        read = {own: tag for (where, own), tag in self._read[unit].items() if trail is None or where in trail.reads}
        if kind in read:
            return read[kind]
        if trail is None:  # an infinity may well be a constant, but a NaN is taken to come of what was read
            return Made("operation", instr.location, read.get("infinity", 0)) if read and kind == "NaN" else 0
        if not trail.steps or kind in map(kind_of, trail.spelled):
            return 0
        likely = [step for name in _LIKELY[kind] for step in trail.steps if step[0] == name]
        return Made(*(likely or trail.steps)[0], read.get("infinity", 0))
