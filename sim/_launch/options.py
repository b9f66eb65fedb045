"""The options of one launch, checked once."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from typing import Any

from .._device import Device
from .._diagnostics import UsageError, unknown_name
from .._engine.trace import NO_TRACE, TraceFilter

MODES = ("full", "timing", "estimate")
# Called now and then with the pass ("values" or "timing") and the instructions that it has run.
Progress = Callable[[str, int], None]


@dataclass(frozen=True, kw_only=True)
class Options:
    """See `simulate`."""

    mode: str = "full"
    cores: int | None = None
    strict: bool = False
    l2: str = "cold"
    trace: bool = True
    trace_cores: Iterable[int] | int | None = None
    trace_window: tuple[float, float] | None = None
    checks: bool = True
    check_v_barriers: bool = False
    poison: bool = False
    max_iterations: int = 20_000_000
    max_memory_bytes: int = 8 << 30
    progress: Progress | None = None

    def __post_init__(self) -> None:
        for name, choices in (("mode", MODES), ("l2", ("cold", "warm"))):
            value = str(getattr(self, name)).lower()
            if value not in choices:
                raise unknown_name(name, getattr(self, name), choices)
            object.__setattr__(self, name, value)
        for name in ("cores", "max_iterations", "max_memory_bytes"):
            if name != "cores" or self.cores is not None:
                object.__setattr__(self, name, _whole(name, getattr(self, name), 1))
        if self.trace_cores is not None:
            chosen = self.trace_cores if isinstance(self.trace_cores, Iterable) else [self.trace_cores]
            object.__setattr__(self, "trace_cores", frozenset(_whole("trace_cores", core, 0) for core in chosen))
        if self.trace_window is not None:
            try:
                start, end = map(float, self.trace_window)
            except (TypeError, ValueError):
                start = end = 0
            if not start < end:
                raise UsageError(f"trace_window must be (start, end) in cycles, not {self.trace_window!r}")

    def cores_on(self, device: Device, default: int | None = None) -> int:
        cores = self.cores or default or device.cube_cores
        if cores > device.cube_cores:
            raise UsageError(f"cores is {cores}, but {device.name} has {device.cube_cores} cube cores")
        return cores

    @property
    def trace_filter(self) -> TraceFilter:
        cores = self.trace_cores
        assert cores is None or isinstance(cores, frozenset)
        return TraceFilter(cores, *(self.trace_window or ())) if self.trace else NO_TRACE


OPTION_NAMES = tuple(field.name for field in fields(Options))


def _whole(name: str, value: Any, lowest: int) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not hasattr(value, "__index__") or operator.index(value) < lowest:
        raise UsageError(f"{name} must be a whole number of at least {lowest}, not {value!r}")
    return operator.index(value)
