"""The range around a predicted time, from the cross-validated errors of the measured runs that are most like it."""

import csv
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._device.vendor import fitted_folder
from .._record.record import Record

COVERAGE = 0.8
# Each of these makes a distance of 1 between two runs.
_TIME_FACTOR = 4.0
_BUSY_SHARE = 0.4
_NEIGHBOURS = 24  # the weights fall off so that about this many runs count


class Traits(NamedTuple):
    """What runs are compared by, beside their time. Any kernel has them, with or without a trace."""

    arch: str
    operator: str  # the vendor's, or empty for a kernel that is simulated as it is written
    cube_dtype: str  # empty if it does not use the cube
    cube: float  # the share of the run for which M is busy, as a mean over the whole chip
    vector: float  # the same for V
    hbm: float  # and for HBM

    @classmethod
    def of(cls, record: Record) -> "Traits":
        device, cycles = record.device, max(record.cycles, 1)
        cube, vector = (
            sum(total.busy_cycles for total in record.pipes if total.pipe == pipe) / units / cycles
            for pipe, units in (("M", device.cube_cores), ("V", 2 * device.cube_cores))
        )
        hbm_us = (record.traffic.hbm_read_bytes + record.traffic.hbm_write_bytes) / device.gm.hbm_read_tbps / 1e6
        operator, dtype = record.vendor.operator if record.vendor else "", record.cube_dtype if record.flops else ""
        return cls(device.arch, operator, dtype, cube, vector, hbm_us * device.clock_mhz / cycles)


class MeasuredRun(NamedTuple):
    id: str
    device: str
    measured_us: float
    predicted_us: float  # by a fit that did not see it
    traits: Traits

    @property
    def log_error(self) -> float:
        return abs(math.log(self.measured_us / self.predicted_us))


class MeasuredRuns:
    def __init__(self, runs: Sequence[MeasuredRun]) -> None:
        self.runs = sorted(runs, key=lambda run: run.log_error)
        self._times_us = np.array([run.predicted_us for run in self.runs])
        self._errors = np.array([run.log_error for run in self.runs])
        self._archs, self._operators, _, *shares = map(np.array, zip(*(run.traits for run in self.runs), strict=True))
        self._shares = np.array(shares).T

    def _squares(self, traits: Traits, time_us: float) -> NDArray[np.float64]:
        """Of the distances from each of `runs`, by what the chip does. Another architecture counts 1."""
        lengths = np.log(self._times_us / max(time_us, 1e-3)) / np.log(_TIME_FACTOR)
        shares = (self._shares - (traits.cube, traits.vector, traits.hbm)) / _BUSY_SHARE
        return np.asarray(lengths**2 + (shares**2).sum(axis=1) + (self._archs != traits.arch))

    def has_near(self, traits: Traits, time_us: float) -> bool:
        return bool(self._squares(traits, time_us).min() < 1)

    def distances(self, traits: Traits, time_us: float) -> NDArray[np.float64]:
        """Another operator counts 1 more."""
        squares = self._squares(traits, time_us) + (self._operators != traits.operator)
        # A known schedule errs for other reasons than a guess at a library's does.
        squares += 3.0 * ((self._operators == "") != (traits.operator == ""))
        return np.asarray(np.sqrt(squares))

    def range_us(self, traits: Traits, time_us: float) -> tuple[float, float]:
        """`time_us` over and times the factor that four in five of the nearest runs stay within."""
        distances = self.distances(traits, time_us)
        reach = max(float(np.sort(distances)[:_NEIGHBOURS][-1]), 1e-6)
        weights = np.exp(-((distances / reach) ** 4))
        spread = np.exp(np.interp(COVERAGE, (np.cumsum(weights) - weights / 2) / weights.sum(), self._errors))
        return time_us / float(spread), time_us * float(spread)


@functools.cache
def measured_runs() -> MeasuredRuns:
    lines = (fitted_folder() / "errors.csv").read_text("utf-8").splitlines()
    _, *rows = csv.reader(line for line in lines if not line.startswith("#"))
    return MeasuredRuns(
        [
            MeasuredRun(name, device, float(measured), float(predicted), Traits(*words, *map(float, (m, v, hbm))))  # type: ignore[arg-type]
            for name, device, measured, predicted, *words, m, v, hbm in rows
        ]
    )
