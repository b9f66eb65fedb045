"""One kernel on several devices, side by side."""

import textwrap
from collections.abc import Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._device import Device, DeviceLike, load_device, split_config, told_apart
from .._diagnostics import KernelError, UsageError
from .._files import StrPath
from .._isa.placeholder import Placeholder
from .._result.result import Result
from .._result.tensors import to_numpy
from .._views.page import Page
from .._words import words_of
from ..modelling import Evaluation
from .points import Job
from .sweep import is_list
from .targets import Target, TargetLike, checked_mode, chip_notes, figures, refusal
from .tune import BUDGET, run_tune
from .tuning import Tuning

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Outcome = Evaluation | KernelError | UsageError


class Comparison:
    """What `compare` returns. `table` has a row per device, and `results` its run, or None if it refused."""

    def __init__(self, outcomes: Sequence[tuple[Device, Outcome]], tunings: Mapping[int, Tuning]) -> None:
        self.results: list[Result | None] = [o.result if isinstance(o, Evaluation) else None for _, o in outcomes]
        first = next(filter(None, self.results), None)
        self._rows = []
        for device, outcome in outcomes:
            if not isinstance(outcome, Evaluation):
                self._rows.append(refusal(device, outcome) | {"device": device.label})
                continue
            assert first is not None
            result = outcome.result
            speedup = first.time_us / result.time_us if result.time_us else None
            more = {"speedup": speedup, "max_difference": _difference(first, result), "doubts": result.doubts}
            self._rows.append(figures(outcome) | more | {"device": device.label})
        for number, found in tunings.items():
            self._rows[number] |= {"default_us": found.default_us, "tuned": words_of(found.keys) or "the default"}
        table = pd.DataFrame(self._rows).drop(columns=["diagnostics", "schedule", "doubts"], errors="ignore")
        self.table = table[[*table.columns.drop("reason"), "reason"]]

    def plot_timeline(self, path: StrPath | None = None, *, color: str = "op") -> "Figure":
        """The first core of each run, stacked on one axis of microseconds."""
        from .._views.timeline import plot_stacked

        return plot_stacked([result._record for result in self._traced()], path, color)

    def to_html(self, path: StrPath | None = None) -> Page:
        """The runs' timelines on one axis, as one offline page. It is written to `path` if given."""
        first, *others = self._traced()
        return first.to_html(path, beside=others)

    def _traced(self) -> list[Result]:
        if traced := [result for result in self.results if result and len(result._record.rows)]:
            return traced
        raise UsageError("no device ran the kernel with a trace, so there is no timeline")

    def _by_device(self) -> pd.DataFrame:
        table = self.table.set_index("device").drop(columns=["reason", "tuned"], errors="ignore")
        cells = table.dropna(axis="columns", how="all").astype(object).map(lambda x: "" if pd.isna(x) else _short(x))
        cells["time_us"] = [_short(row["time_us"]) if row["reason"] is None else "refused" for row in self._rows]
        return cells.T

    def _remarks(self) -> list[str]:
        """What is too long for a cell."""
        found = []
        for row in self._rows:
            found += [f"{row['device']} refuses: {row['reason']}"] * bool(row["reason"])
            found += [f"{row['device']}: values are WRONG"] * (row.get("correct") is False)
            found += [f"{row['device']} is quickest with {row.get('tuned')}"] * ("tuned" in row)
            found += [f"{row['device']}: {note}" for note in chip_notes(row)]
        return found

    def __repr__(self) -> str:
        return "\n\n".join([self._by_device().to_string(), *(textwrap.fill(text, 110) for text in self._remarks())])

    def _repr_html_(self) -> str:
        return self._by_device().to_html() + "".join(f"<p>{escape(text)}</p>" for text in self._remarks())


def _short(value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return value
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def _difference(first: Result, other: Result) -> float | None:
    """The largest difference between the outputs; None if there are no values to compare."""
    outputs = (*first.outputs, *other.outputs)
    if not outputs or any(isinstance(output, Placeholder) for output in outputs):
        return None
    largest = 0.0
    for pair in zip(first.outputs, other.outputs, strict=False):
        a, b = (to_numpy(output).astype(np.float64) for output in pair)
        if a.shape != b.shape:
            return None
        differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
        gaps = np.abs(a[differs] - b[differs])
        largest = max(largest, float(np.where(np.isnan(gaps), np.inf, gaps).max(initial=0)))
    return largest


def compare(
    target: TargetLike,
    *args: Any,
    devices: Sequence[DeviceLike] = ("a2", "351x"),
    mode: str = "auto",
    tune: bool | int = False,
    **params: Any,
) -> Comparison:
    """Runs `target` on each of `devices`. A device that refuses it gets a row with the reason.

    target: a model (its name, file, module or `Model`) with its keys in `params`; a kernel with its arguments in
        `args`; or a function that launches a kernel and returns the `Result`.
    devices: names, files, `Device`s, or variants such as "a2:hbm_speed=2".
    mode: a mode of `simulate`, or "auto" to choose by size.
    tune: True, or a budget, first searches for each device's best schedule. Lists in `params` are then choices.
    params: may also hold options of `simulate`, and device keys such as `clock_mhz`, for all devices.
    """
    if "device" in params:
        raise UsageError('compare takes a list: devices=["a2", "351x"]')
    chosen, mode = Target.of(target, args), checked_mode(mode)
    config, params = split_config(params)
    names: Any = devices if isinstance(devices, list | tuple) else [devices]
    chips = told_apart(map(load_device, names))
    changed = [load_device(chip, **config) for chip in chips]
    if not chips:
        raise UsageError("compare needs at least one device")
    if not tune:
        chosen.check(params)
    job = Job(chosen, "estimate" if mode == "auto" else mode)
    outcomes: list[tuple[Device, Outcome]] = []
    tunings: dict[int, Tuning] = {}
    for number, chip in enumerate(changed):
        try:
            keys = params
            if tune:
                choices = {key: value for key, value in params.items() if key != "progress"}
                tunings[number] = found = run_tune(job, choices, chip, BUDGET if tune is True else tune)
                keys = {key: value for key, value in params.items() if not is_list(key, value)} | found.keys
            outcomes.append((chips[number], evaluation := chosen.run(keys, chip, mode)))
            mode = evaluation.result.mode  # so that the rows are alike
        except (KernelError, UsageError) as error:
            outcomes.append((chips[number], error))
    raise_if_all_misused([outcome for _, outcome in outcomes])
    return Comparison(outcomes, tunings)


def raise_if_all_misused(outcomes: Sequence[Outcome]) -> None:
    """The same complaint from every device is about the call, not about a chip."""
    if isinstance(first := outcomes[0], UsageError) and len({str(outcome) for outcome in outcomes}) == 1:
        raise first
