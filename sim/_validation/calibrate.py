"""Fits the guessed values of a device to measurements, and writes them as a device file."""

import importlib.util
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._device import Device, load_device
from .._device.loader import FORMAT_VERSION, _read, _shipped_name
from .._diagnostics import UsageError
from .._files import StrPath, atomic_write
from .fit import Fitter, Floats, Mask, mean_error
from .fit_bounds import FIT_BOUNDS
from .own_models import with_models
from .predict import Prediction, Progress, predict_all, time_us
from .reader import published_path, read_rows
from .report import JSON_FORMAT, Comparison, Skipped
from .rows import Row
from .validate import compare, require_rows, select

_FOLDS = 5
_Run = tuple[int, tuple[tuple[str, float], ...]]  # a row's index, and the settings that can change its cycles


class FittedKey(NamedTuple):
    key: str
    before: float
    after: float
    low: float
    high: float
    rows: int  # that feel it


class RowTimes(NamedTuple):
    id: str
    measured_us: float
    predicted_us: float
    cv_predicted_us: float  # with values fitted to the other folds


@dataclass(frozen=True)
class Calibration:
    """What `calibrate` returns. Errors are mean absolute fractions of the measured times."""

    device: Device  # with the fitted values
    keys: list[FittedKey]
    rows: int
    error_before: float
    error_after: float
    cross_validated_error: float | None  # None with a single row
    skipped: list[Skipped]
    out: Path | None
    times: Sequence[RowTimes] = ()

    def to_json(self) -> dict[str, Any]:
        figures = ("rows", "error_before", "error_after", "cross_validated_error")
        return {
            "format": JSON_FORMAT,
            "device": self.device.name,
            "out": self.out and str(self.out),
            **{name: getattr(self, name) for name in figures},
            "keys": [key._asdict() for key in self.keys],
            "skipped": [skipped.to_json() for skipped in self.skipped],
        }


def calibrate(
    path: StrPath | None,
    device: StrPath = "a2",
    out: StrPath | None = None,
    *,
    ids: Iterable[str] | str | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    models: Iterable[str] = (),
) -> Calibration:
    """Fits `device` to the scored rows of its architecture, and writes the result to `out` if that is given.

    `path`, `ids`, `jobs` and `models` are as for `validate`. `progress` starts again for each batch of runs.
    """
    if importlib.util.find_spec("scipy") is None:
        raise UsageError('calibrate needs scipy. Install it with: pip install "ascendsim[calibrate]"')
    base, rows = load_device(device), select(with_models(read_rows(path), models), ids)
    source = published_path() if path is None else Path(path)
    parent = "" if out is None else _parent_for(Path(out), device, source)
    if not (start := _free_values(base)):
        raise UsageError(f"{base.name} has no value graded guess or fitted, so there is nothing to fit")
    before = compare([row for row in rows if not _unfit(row)], base, {}, jobs, progress)
    skipped = before.skipped + [Skipped(row, reason) for row in rows if (reason := _unfit(row))]
    require_rows(before.rows, skipped)

    bounds = [FIT_BOUNDS[key] for key in start]
    limits = np.array([(v, min(b.low, v), max(b.high, v)) for v, b in zip(start.values(), bounds, strict=True)]).T
    may_feel = np.array([[all(map(row.prediction.ratios.get, b.needs)) for b in bounds] for row in before.rows])
    measured_us, start_us = np.array([(row.row.measured_us, row.prediction.time_us) for row in before.rows]).T
    simulator = _Simulator(before.rows, start, jobs, progress)
    fitter = Fitter.probe(simulator, measured_us, start_us, limits, may_feel)
    folds = _folds(before.rows)
    held_out_us = fitter.held_out_times(folds) if len(folds) > 1 else start_us
    held_out = mean_error(held_out_us, measured_us) if len(folds) > 1 else None
    values, fitted_us = fitter.fit()

    fitted, felt = simulator.settings(values), np.count_nonzero(fitter.slopes, axis=0)
    keys = [FittedKey(key, start[key], fitted[key], *FIT_BOUNDS[key][:2], int(felt[i])) for i, key in enumerate(start)]
    entries = {
        key.key: {"value": key.after, "grade": "fitted", "source": f"{source.name}, rows that feel it: {key.rows}"}
        for key in keys
        if key.rows
    }
    if out is not None:
        _write(out, parent, entries)
    errors = mean_error(start_us, measured_us), mean_error(fitted_us, measured_us), held_out
    written = None if out is None else Path(out)
    times = list(map(RowTimes, (row.row.id for row in before.rows), measured_us, fitted_us, held_out_us))
    return Calibration(load_device(base, **entries), keys, len(before.rows), *errors, skipped, written, times)


def _unfit(row: Row) -> str:
    """Why no value may be fitted to the row, if that is so."""
    if row.launch.kind == "library":
        return "a library's tiling is a guess, so no hardware value is fitted to it"
    return "" if row.scored else "it is not scored"


def _free_values(device: Device) -> dict[str, float]:
    """A value of zero switches its mechanism off, and stays."""
    values = {}
    for key in FIT_BOUNDS:
        if key in device.provenance and device.provenance[key].grade in ("guess", "fitted"):
            value: Any = device.model_dump()
            for part in key.split("."):
                value = value[part]
            values[key] = value
    return {key: value for key, value in values.items() if value}


def _folds(rows: Sequence[Comparison]) -> list[Mask]:
    """A series stays in one fold, since its rows share their quirks, unless it is the only one."""
    series = [row.row.series for row in rows]
    distinct = list(dict.fromkeys(series))
    groups = np.array([*map(distinct.index, series)] if len(distinct) > 1 else range(len(rows))) % _FOLDS
    return [groups == fold for fold in np.unique(groups)]


def _run(row: int, settings: Mapping[str, float]) -> _Run:
    return row, tuple(item for item in settings.items() if not item[0].startswith("launch_"))


class _Simulator:
    """Times rows under trial values. It never repeats a run, and the launch overhead needs none: it only adds."""

    def __init__(
        self, rows: Sequence[Comparison], start: Mapping[str, float], jobs: int | None, progress: Progress | None
    ) -> None:
        self._rows, self._start, self._jobs, self._progress = rows, start, jobs, progress
        self._cycles: dict[_Run, float] = {_run(i, start): row.prediction.cycles for i, row in enumerate(rows)}

    def settings(self, values: Floats) -> dict[str, float]:
        """As a device file will hold them: counts are whole, and a value that moved has four digits."""
        return {
            key: start if value == start else round(value) if isinstance(start, int) else float(f"{value:.4g}")
            for (key, start), value in zip(self._start.items(), values.tolist(), strict=True)
        }

    def __call__(self, trials: Sequence[tuple[Floats, Mask]]) -> list[Floats]:
        wanted = [(self.settings(values), np.flatnonzero(mask).tolist()) for values, mask in trials]
        self._simulate({_run(index, settings) for settings, indices in wanted for index in indices})
        times_us = np.full((len(trials), len(self._rows)), np.nan)
        for trial, (settings, indices) in enumerate(wanted):
            for index in indices:
                row, cycles = self._rows[index], self._cycles[_run(index, settings)]
                device = load_device(row.device, **settings)
                times_us[trial, index] = time_us(row.row.launch, device, cycles, row.prediction.cores)
        return list(times_us)

    def _simulate(self, runs: set[_Run]) -> None:
        new = sorted(runs - self._cycles.keys(), key=lambda run: -self._rows[run[0]].row.measured_us)
        launches = [(self._rows[i].row.launch, load_device(self._rows[i].device, **dict(keys))) for i, keys in new]
        for run, outcome in zip(new, predict_all(launches, self._jobs, self._progress), strict=True):
            self._cycles[run] = outcome.cycles if isinstance(outcome, Prediction) else np.nan


def _parent_for(out: Path, device: StrPath, measurements: Path) -> str:
    """What `out` will extend. Refuses, before any long run, a place that would destroy an input."""
    if out.is_dir():
        raise UsageError(f"cannot write {out}: it is a folder. Name a .toml file")
    if out.resolve() == measurements.resolve():
        raise UsageError(f"{out} holds the measurements. Write the device to another file")
    if isinstance(device, Device):
        raise UsageError("a file can extend only a device's name or path, not a Device")
    if shipped := _shipped_name(device):
        return shipped
    if not (parent := Path(os.path.expanduser(device)).resolve()).is_file():
        raise UsageError(f"a file can extend only a device's name or path. Put the keys of {device} in a device file")
    try:
        _read(parent, (out.resolve(),))
    except UsageError:
        raise UsageError(f"the result extends {device}, which needs {out} as it is. Write to another file") from None
    try:
        return Path(os.path.relpath(parent, out.resolve().parent)).as_posix()
    except ValueError:  # on another Windows drive
        return parent.as_posix()


def _write(out: StrPath, parent: str, entries: Mapping[str, Mapping[str, Any]]) -> None:
    def literal(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False)

    lines = ["# Written by `ascendsim calibrate`.", f"format = {FORMAT_VERSION}", f"extends = {literal(parent)}", ""]
    for key, fields in entries.items():
        lines.append(f"{key} = {{ {', '.join(f'{name} = {literal(value)}' for name, value in fields.items())} }}")
    with atomic_write(out) as stream:
        stream.write("".join(f"{line}\n" for line in lines).encode(errors="replace"))
