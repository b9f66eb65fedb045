"""M orders two mmads into one tile only if the tile is large. A small one needs a barrier."""

from .._diagnostics import Findings
from .._isa.advice import Advice
from .._isa.instr import Instr
from .._ops.cube import ORDERED_FRACTALS
from .clocks import FIELD
from .replay import Step


class SmallProducts:
    """Follows the M pipe of one cube."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._latest: dict[Instr, int] = {}  # the index of each mmad's last execution, oldest first

    def add(self, step: Step) -> None:
        instr = step.instr
        if instr.overtakes:
            self._check(instr, step.clock >> step.shift & FIELD)
        if instr.is_work:
            self._latest.pop(instr, None)
            self._latest[instr] = step.index

    def _check(self, instr: Instr, complete: int) -> None:
        result = next(access for access in instr.accesses if access.writes)
        for earlier, index in reversed(self._latest.items()):
            if index <= complete:
                return
            if any(access.writes and access.region.overlaps(result.region) for access in earlier.accesses):
                sums = instr.detail.writes
                message = (
                    f"{instr.name} adds to `{result.place.name}`, and nothing makes it wait for the {earlier.name} at "
                    f"line {earlier.location.line} to finish writing there. M orders the two by itself only when "
                    f"(M // 16) * (N // 16) is {ORDERED_FRACTALS} or more, and M x N is {sums.rows} x {sums.cols}. "
                    f"{Advice.BARRIER_BEFORE_MMAD()}"
                )
                self._findings.report("race", "warning", message, instr.location, earlier.location)
                return
