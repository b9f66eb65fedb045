"""The object that a run returns. pandas and matplotlib load only when a table or a picture is asked for."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import BaseModel

from .._device import Device
from .._diagnostics import Diagnostic, UsageError
from .._files import StrPath
from .._isa.machine import Pipe
from .._isa.placeholder import Placeholder
from .._record import store
from .._record.record import Record
from .._views import html, page, perfetto, trust, verdict
from .._views.gains import CHANGE, Gain, plot_gains
from .._views.traffic import gm_traffic
from .sensitivity import gains
from .tensors import to_numpy
from .trials import Schedules, run_trials
from .what_if import Variant

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Times a variant of the launch: the same arguments and options.
Rerun = Callable[[Variant], "Result"]


class Result:
    """One run of a kernel: its outputs, its time, and where that time went. `simulate` and `load` make it."""

    def __init__(self, record: Record, outputs: tuple[Any, ...], live: tuple[Variant, Rerun] | None = None) -> None:
        self._record = record
        self._live = live
        self._schedules: Schedules | None = None
        self._tries: int | None = None
        self._gains: dict[float, list[Gain]] = {}
        self.outputs = outputs

    def __getstate__(self) -> dict[str, Any]:
        # The recording holds closures, which cannot be pickled; a copy is like a loaded run.
        return vars(Result(self._record, self.outputs)) | {"_gains": self._gains}

    @property
    def device(self) -> Device:
        """The device that the kernel ran on, with any overrides."""
        return self._record.device

    @property
    def mode(self) -> str:
        """The mode of the run: "full", "timing" or "estimate"."""
        return self._record.mode

    @property
    def cycles(self) -> int:
        """The end of the last instruction."""
        return self._record.cycles

    @property
    def time_us(self) -> float:
        """`cycles` at the device's clock, plus its launch overhead, and any fitted costs of a vendor's operator."""
        return self._record.time_us

    @property
    def time_range_us(self) -> tuple[float, float]:
        """(low, high) around `time_us`. Four measurements in five should fall within it."""
        return trust.time_range_us(self._record)

    @property
    def doubts(self) -> list[str]:
        """Sentences on what weakens `time_us`: no measurement is near this run, or a guessed value decides it."""
        return trust.doubts(self._record)

    @property
    def flops(self) -> float:
        """A model's useful operations, without padding or masked-off work. For a bare kernel, those of its mmads."""
        return self._record.flops if self._record.useful_flops is None else self._record.useful_flops

    @property
    def tflops(self) -> float:
        """`flops` over `time_us`."""
        return self.flops / self.time_us / 1e6 if self.time_us else 0.0

    @property
    def simulated_fraction(self) -> float:
        """The share of the instructions that was simulated; `estimate` extrapolates the rest."""
        return self._record.simulated_fraction

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """The warnings and notes of the run, each with a code and the kernel's file and line."""
        return self._record.diagnostics

    @property
    def schedule(self) -> dict[str, Any]:
        """The schedule keys that a model ran with, chosen ones included. Giving them back repeats the run.

        A model's `run` assigns it a mapping or its `Params`; keys that are None are left out. Empty for a bare kernel.
        """
        return dict(self._record.schedule)

    @schedule.setter
    def schedule(self, keys: Mapping[str, Any] | BaseModel) -> None:
        plain = {key: value.item() if isinstance(value, np.generic) else value for key, value in dict(keys).items()}
        for key, value in plain.items():
            if not isinstance(key, str) or not isinstance(value, int | float | str | None):
                raise UsageError(f"a schedule holds numbers and words, to be typed as key=value, not {key}={value!r}")
        self._record = replace(self._record, schedule={key: value for key, value in plain.items() if value is not None})

    @cached_property
    def trace(self) -> "pd.DataFrame":
        """A row for each instruction that does work, in order of start."""
        from .._views.tables import trace_table

        return trace_table(self._record)

    @cached_property
    def utilisation(self) -> "pd.DataFrame":
        """Busy cycles of each (unit, pipe), and their share of `cycles`, as means over the active cores."""
        from .._views.tables import utilisation_table

        return utilisation_table(self._record)

    def stalls(self, *, per_core: bool = False) -> "pd.DataFrame":
        """Each pipe's idle `cycles` by cause and source line. With its busy cycles they add up to the run.

        `needs` tells a wait for "data" from one for a "free slot".
        `slowed_cycles` is the part of the busy time that transfers spent waiting for shared bandwidth.
        """
        from .._views.tables import stalls_table

        return stalls_table(self._record, per_core)

    def critical_path(self) -> "pd.DataFrame":
        """The chain of instructions that sets the run's length. Its `cycles` column sums to `cycles`."""
        from .._views.tables import critical_path_table

        return critical_path_table(self._record)

    def lines(self) -> "pd.DataFrame":
        """For each line of the kernel, per core: executions, busy and stall cycles, and critical-path cycles."""
        from .._views.tables import lines_table

        return lines_table(self._record)

    def memory_map(self) -> "pd.DataFrame":
        """Each on-chip buffer's address and size, against its memory's capacity."""
        from .._views.tables import memory_table

        return memory_table(self._record)

    def profile(self) -> "pd.DataFrame":
        """One row under msprof's column names, to lay beside a real profile."""
        from .._views.tables import profile_table

        return profile_table(self._record)

    def traffic(self) -> dict[str, float]:
        """Bytes to and from GM and HBM, their rates, and the share of reads that hit L2."""
        return gm_traffic(self._record)

    def verdict(self, *, tries: int | None = None) -> verdict.Verdict:
        """What bounds the kernel, the changes that gained when they were tried, and what costs most. Print it.

        tries: the most launches to spend on trials, or 0 for none. By default as many as take a few seconds. The
            trials are kept, and saved with the run.
        """
        if tries is not None and not (isinstance(tries, Integral) and tries >= 0):
            raise UsageError(f"tries must be a whole number of at least 0, not {tries!r}")
        if tries == 0:
            return verdict.judge(replace(self._record, trials=(), tried=""))
        if self._live and self.cycles and (not self._record.tried or tries not in (None, self._tries)):
            variant, rerun = self._live
            self._record = run_trials(
                self._record, variant, lambda v: self._rerun(rerun, v)._record, self._schedules, tries
            )
            self._tries = tries
        return verdict.judge(self._record)

    def what_if(
        self, *, faster: str | Pipe | None = None, factor: float = 2, extra_slot: str | None = None, **device_keys: Any
    ) -> "Result":
        """Times the launch again with one change, or several. The kernel keeps its schedule and its cores.

        faster: a pipe, or "L2", "HBM" or "GM" (both), which becomes `factor` times as fast.
        extra_slot: the name of a buffer or mutex, which gets one more slot.
        device_keys: new values, written as for `load_device`, such as `gm__requests_in_flight=80`.
        """
        if self._live is None:
            raise UsageError("what_if simulates the kernel again, and a saved run does not hold the kernel")
        if faster is None and extra_slot is None and not device_keys:
            raise UsageError('give what_if a change, such as faster="V", extra_slot="name" or clock_mhz=2000')
        if not (isinstance(factor, Real) and 1e-3 <= factor <= 1e6):
            raise UsageError(f"factor must be a number from 0.001 to 1,000,000, not {factor!r}")
        variant, rerun = self._live
        if device_keys:
            variant = variant.with_device_keys(device_keys)
        if extra_slot is not None:
            variant = variant.with_extra_slot(extra_slot, self._record)
        if faster is not None:
            variant = variant.sped_up(faster.value if isinstance(faster, Pipe) else faster, factor)
        return self._rerun(rerun, variant)

    def sensitivity(self, *, change: float = CHANGE, progress: bool = True) -> "pd.DataFrame":
        """The chip's values, ranked by the share of `time_us` that is saved if one of them is 20% better.

        Each row is a `what_if` with its `key` set to `changed`. Values that the run cannot depend on are left out.
        A long run tries minor values in groups, and those of a group that gains under 0.5% get NaN.

        change: by this share a rate or a size goes up, and a time goes down.
        progress: False keeps stderr silent.
        """
        import pandas as pd

        return pd.DataFrame(self._ranked(change, progress))

    def _ranked(self, change: float = CHANGE, progress: bool = True) -> list[Gain]:
        from .._progress import counting_bar

        if isinstance(change, bool) or not (isinstance(change, Real) and 0.01 <= change <= 0.9):
            raise UsageError(f"change must be a share from 0.01 to 0.9, such as 0.2 for 20%, not {change!r}")
        if (change := float(change)) not in self._gains:
            if self._live is None:
                raise UsageError("sensitivity simulates the kernel again, and a saved run does not hold the kernel")
            variant, rerun = self._live
            with counting_bar("sensitivity") if progress else nullcontext(lambda done, total: None) as show:
                found = gains(self._record, variant, lambda v: self._rerun(rerun, v)._record, change, show)
            self._gains[change] = found
        return self._gains[change]

    def _rerun(self, rerun: Rerun, variant: Variant) -> "Result":
        answer = rerun(variant)
        of_model = {name: getattr(self._record, name) for name in ("schedule", "vendor", "useful_flops", "stages")}
        answer._record = replace(answer._record, **of_model)
        return answer

    def plot_timeline(
        self,
        path: StrPath | None = None,
        *,
        cores: Iterable[int] | int | None = None,
        window: tuple[float | None, float | None] | None = None,
        unit: str = "cycles",
        color: str = "op",
        stalls: bool = False,
        critical_path: bool = False,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """A lane per pipe, grouped by unit; the core that ends last, unless `cores` says others. Saved to `path`.

        window: (start, end) in `unit`, which is "cycles" or "us". None leaves that end open. Without a window, a run
            that is too dense to read gets a second panel with a typical stretch.
        color: by "op" or by loop "iteration".
        """
        from .._views.timeline import Style, plot_timeline

        style = Style(unit=unit, color=color, stalls=stalls, critical_path=critical_path)
        return plot_timeline(self._record, path, cores, window, style, ax)

    def plot_utilisation(
        self, path: StrPath | None = None, *, unit: str = "cycles", bins: int = 100, ax: "Axes | None" = None
    ) -> "Figure":
        """How busy each pipe is over time."""
        from .._views.charts import plot_utilisation
        from .._views.timeline import Style

        return plot_utilisation(self._record, path, Style(unit=unit), bins, ax)

    def plot_memory(self, path: StrPath | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """How much of each on-chip memory the kernel's buffers take."""
        from .._views.charts import plot_memory

        return plot_memory(self._record, path, ax)

    def plot_roofline(self, path: StrPath | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """The run's rate and arithmetic intensity, against the device's limits."""
        from .._views.charts import plot_roofline

        return plot_roofline(self._record, path, ax)

    def plot_sensitivity(
        self, path: StrPath | None = None, *, change: float = CHANGE, ax: "Axes | None" = None
    ) -> "Figure":
        """`sensitivity()` as bars. The launches are made once for both."""
        ranked = self._ranked(change)
        return plot_gains(self._record, ranked, change, path, ax)

    def to_perfetto(self, path: StrPath, *, cores: Iterable[int] | int | None = None) -> None:
        """Writes trace-event JSON for ui.perfetto.dev, compressed if `path` ends in .gz."""
        perfetto.write_perfetto(self._record, path, cores)

    def to_html(
        self,
        path: StrPath | None = None,
        *,
        cores: Iterable[int] | int | None = None,
        beside: "Result | Sequence[Result]" = (),
    ) -> page.Page:
        """The timeline and the source as one offline page, written to `path` if given. A notebook shows it inline.

        beside: another run, or several, to show under this one on the same axis.
        """
        others = beside if isinstance(beside, list | tuple) else [beside]
        if strangers := [other for other in others if not isinstance(other, Result)]:
            raise UsageError(f"beside takes a Result or a list of them, not {strangers[0]!r}. `load` opens a saved run")
        return page.timeline_page([run._record for run in (self, *others)], path, cores)

    def save(self, path: StrPath) -> None:
        """Writes the run, outputs included, for `ascendsim.load` and `ascendsim report`."""
        outputs = [output if isinstance(output, Placeholder) else to_numpy(output) for output in self.outputs]
        store.save_run(path, self._record, outputs)

    def __repr__(self) -> str:
        found = f", {len(self.diagnostics)} diagnostics" * bool(self.diagnostics)
        time = f"{self.cycles:,} cycles, {self.time_us:,.2f} us"
        return f"<Result of {self._record.kernel} on {self.device.label}: {time}{found}>"

    def _repr_html_(self) -> str:
        return html.summary_html(self._record)


def load(path: StrPath) -> Result:
    """Reads back what `Result.save` wrote. Outputs come as numpy arrays."""
    return Result(*store.load_run(path))
