"""The object that a run returns. pandas and matplotlib load only when a table or a picture is asked for."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .._device import Device
from .._diagnostics import Diagnostic
from .._program.nodes import Program
from .record import Record

if TYPE_CHECKING:
    import pandas as pd

# Times a variant of the launch: the same arguments and options, on this program and device.
Rerun = Callable[[Program, Device], "Result"]


class Result:
    """One run of a kernel: its outputs, its time, and where that time went."""

    def __init__(
        self,
        record: Record,
        outputs: tuple[Any, ...],
        program: Program | None = None,
        rerun: Rerun | None = None,
    ) -> None:
        self._record = record
        self._program = program
        self._rerun = rerun
        self.outputs = outputs

    @property
    def device(self) -> Device:
        return self._record.device

    @property
    def mode(self) -> str:
        return self._record.mode

    @property
    def cycles(self) -> int:
        """The end of the last instruction."""
        return self._record.cycles

    @property
    def time_us(self) -> float:
        """`cycles` at the device's clock, plus its launch overhead."""
        return self.cycles / self.device.clock_mhz + self.device.launch_us

    @property
    def simulated_fraction(self) -> float:
        """The share of the instructions that was simulated; `estimate` extrapolates the rest."""
        return self._record.simulated_fraction

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return self._record.diagnostics

    @cached_property
    def trace(self) -> "pd.DataFrame":
        """A row for each instruction that does work."""
        from .tables import trace_table

        return trace_table(self._record)

    @cached_property
    def utilisation(self) -> "pd.DataFrame":
        """Busy cycles of each (unit, pipe), and their share of `cycles`, as means over the active cores."""
        from .tables import utilisation_table

        return utilisation_table(self._record)
