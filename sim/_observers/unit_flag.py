"""The marks by which, under the unit flag, M and FIX hand L0C to each other.

A flagged mmad waits for its fractals to be unmarked and marks them. A flagged store waits for the marks and clears
them. The chip marks half a fractal at a time; whole ones are followed here, since an mmad rounds its sizes to those.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import Any

from .._diagnostics import Findings
from .._isa.instr import Instr
from .._isa.machine import FRACTAL_ROWS, Unit
from .._isa.memory import Run
from .._ops.fractals import CHANGE_MARKS, KEEP_MARKS, L0Use, Matrix
from .values import Effects

_RULE = "Put the unit flag on both the mmad and its store, with the same M and N, or on neither"


@dataclass
class _Marks:
    """Sets of fractals, with a bit for each."""

    marked: int = 0
    closed: int = 0  # marked by an mmad that said it was the last of its sum
    setters: dict[Instr, int] = field(default_factory=dict)  # oldest first

    def clear(self) -> None:
        self.marked = self.closed = 0

    def setter(self, fractals: int) -> Instr:
        return next(instr for instr, own in reversed(self.setters.items()) if own & fractals)


def _fractals(matrix: Matrix) -> int:
    size_bytes = FRACTAL_ROWS * matrix.block_bytes
    (blocks, pitch_bytes), start = matrix.lines(), matrix.place.address
    end = start + matrix.rows * matrix.block_bytes
    column = (1 << -(-end // size_bytes)) - (1 << start // size_bytes)
    return sum(column << block * pitch_bytes // size_bytes for block in range(blocks))


class UnitFlags:
    """`probe` leaves alone every instruction without the flag."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._marks: defaultdict[Unit, _Marks] = defaultdict(_Marks)

    def probe(self, effects: Effects, instr: Instr, run: Run) -> Run:
        use = instr.detail
        if not isinstance(use, L0Use) or not use.unit_flag:
            return run
        marks = self._marks[effects.unit]
        if not (use.writes or use.reads):
            return lambda _: marks.clear()
        matrix = use.writes or use.reads[0]
        fractals = reduce(or_, map(_fractals, [matrix] if use.writes else use.reads))
        name = matrix.place.name
        accumulates = matrix in use.reads

        def multiply(payload: Any) -> Any:
            if stuck := fractals & (marks.closed if accumulates else marks.marked):
                earlier = marks.setter(stuck)
                self._report(
                    f"{instr.name} has the unit flag, and on the chip would wait for ever: the mmad at line "
                    f"{earlier.location.line} marked `{name}`, and no flagged store has cleared "
                    f"{stuck.bit_count()} of those fractals",
                    instr,
                    earlier,
                )
            if use.unit_flag != KEEP_MARKS:
                marks.marked |= fractals
                marks.closed |= fractals * (use.unit_flag == CHANGE_MARKS)
                marks.setters.pop(instr, None)
                marks.setters[instr] = fractals
            return run(payload)

        def store(payload: Any) -> Any:
            if missing := fractals & ~marks.marked:
                self._report(
                    f"{instr.name} has the unit flag, and on the chip would wait for ever: it needs the marks that "
                    f"a flagged mmad sets, and {missing.bit_count()} of its {fractals.bit_count()} fractals of "
                    f"`{name}` have none. A flagged store clears them, and auto_sync does not set them",
                    instr,
                )
            if use.unit_flag != KEEP_MARKS:
                marks.marked &= ~fractals
                marks.closed &= ~fractals
            return run(payload)

        return multiply if use.writes else store

    def report_left(self) -> None:
        """After a complete replay."""
        for marks in self._marks.values():
            if marks.marked:
                mmad = marks.setter(marks.marked)
                self._report(
                    f"{mmad.name} has the unit flag, but no flagged store clears {marks.marked.bit_count()} of the "
                    "fractals marked in L0C, so the next flagged mmad there, in a later launch, would wait for ever",
                    mmad,
                )

    def _report(self, text: str, *instrs: Instr) -> None:
        self._findings.report("unit-flag", "warning", f"{text}. {_RULE}", *(instr.location for instr in instrs))
