"""The UB watch: while it is armed, touching the watched bytes stops the kernel."""

from collections import defaultdict
from typing import Any

from .._diagnostics import kernel_error
from .._isa.instr import Instr
from .._isa.machine import Space, Unit
from .._isa.memory import Run
from .._isa.region import shared
from .._ops.debug import END_OF_WATCH, Watch
from .spans import describe
from .values import Effects


class UbWatch:
    def __init__(self) -> None:
        self._armed: defaultdict[Unit, dict[Instr, Watch]] = defaultdict(dict)

    def probe(self, effects: Effects, instr: Instr, run: Run) -> Run:
        armed = self._armed[effects.unit]

        def watched(payload: Any) -> Any:
            if isinstance(instr.detail, Watch):
                armed[instr] = instr.detail
            elif instr.detail is END_OF_WATCH:
                armed.clear()
            for setter, watch in armed.items():
                _check(setter, watch, instr, effects.unit)
            return run(payload)

        return watched


def _check(setter: Instr, watch: Watch, instr: Instr, unit: Unit) -> None:
    for place, region, writes, _ in instr.accesses:
        if place.space is Space.UB and (watch.write if writes else watch.read) and region.overlaps(watch.region):
            raise kernel_error(
                "ub-watch",
                f"{instr.name} {'writes' if writes else 'reads'} {describe(watch.place, shared(watch.region, region))} "
                f"on {instr.pipe.value} of {unit}, which line {setter.location.line} watches. Check its sizes "
                "and strides, or call unwatch_ub() first",
                instr.location,
                setter.location,
            )
