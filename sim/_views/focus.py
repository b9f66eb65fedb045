"""Where a timeline opens: the core that sets the run's length, and a stretch of it that can be read."""

from typing import NamedTuple

import numpy as np

from .._isa.machine import UNIT_NAMES
from .._record.record import Record
from .waits import critical_rows

_READABLE_ROWS = 300  # about as many bars as can be told apart across a page


class Focus(NamedTuple):
    core: int
    window: tuple[float, float]  # in cycles
    is_whole: bool  # the core has few enough rows to show them all


def full_window(record: Record) -> tuple[float, float]:
    return record.kept.start_cycle, min(float(record.rows["end"].max(initial=0)), record.kept.end_cycle)


def focus(record: Record, core: int | None = None) -> Focus:
    """The traced core that ends last, unless `core` names one. If it is too dense to read, a typical stretch.

    Typical means that half of the run's time passes at a quicker pace, and half at a slower one.
    """
    cores = record.rows["unit"] // len(UNIT_NAMES)
    if core is None:
        core = int(cores[record.rows["end"].argmax()]) if len(cores) else 0
    starts = np.sort(record.rows["start"][cores == core])
    if len(starts) <= 2 * _READABLE_ROWS:
        return Focus(core, full_window(record), True)
    spans = starts[_READABLE_ROWS:] - starts[:-_READABLE_ROWS]
    by_span = np.sort(spans)
    typical = by_span[np.searchsorted(np.cumsum(by_span), by_span.sum() / 2)]
    # Of the stretches with about that pace, the one in the middle is furthest from the start-up and the tail.
    misfit = np.abs(spans - typical)
    alike = np.flatnonzero(misfit <= 0.05 * typical)
    first = alike[np.abs(alike - len(spans) / 2).argmin()]
    return Focus(core, (float(starts[first]), float(starts[first] + max(spans[first], 1))), False)


def leading_cores(record: Record, rows: int) -> list[int]:
    """As many traced cores as fit in `rows` rows, but at least one. Those of the critical path come first."""
    cores = record.rows["unit"] // len(UNIT_NAMES)
    ranked = list(dict.fromkeys([*cores[critical_rows(record).rows[::-1]].tolist(), *record.traced_cores]))
    return sorted(ranked[: max(int((np.cumsum(np.bincount(cores)[ranked]) <= rows).sum()), 1)])
