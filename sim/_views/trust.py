"""How far to trust a run's time."""

from .._record.record import Record
from .ranges import Traits, measured_runs


def time_range_us(record: Record) -> tuple[float, float]:
    return measured_runs().range_us(Traits.of(record), record.time_us)
