"""Fits the two numbers of each vendor's operator, and cross-validates them and the ranges. No chip's value moves."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .._device.vendor import VendorCost
from .._views.ranges import MeasuredRun, MeasuredRuns
from .predict import operator_of, overhead_us
from .report import Comparison

FOLDS = 5
_NOISE = 0.05  # between repeats of a measurement. Larger errors count only in proportion
_PULL = (4.0, 0.2)  # a fixed cost in us, or a share slower, of this size weighs as much as one row's noise
_FEWEST_FOR_TWO = 4  # rows; fewer get a factor alone


def _simulated_us(row: Comparison) -> float:
    return row.prediction.cycles / row.device.clock_mhz


def predicted_us(row: Comparison, cost: VendorCost) -> float:
    return cost.time_us(_simulated_us(row)) + overhead_us(row.row.launch, row.device, row.prediction.cores)


def fit_cost(operator: str, rows: Sequence[Comparison]) -> VendorCost:
    """For rows of one operator and architecture. A number that would make the operator quicker is left out."""
    from scipy.optimize import least_squares

    def residuals(added: NDArray[np.float64]) -> list[float]:
        cost = VendorCost(operator, added[0] * (len(rows) >= _FEWEST_FOR_TWO), 1 + added[1])
        return [*(np.log(predicted_us(row, cost) / row.row.measured_us) for row in rows), *(_NOISE * added / _PULL)]

    if not rows:
        return VendorCost(operator)
    fixed_us, slower = least_squares(residuals, [1.0, 0.1], bounds=(0, np.inf), loss="soft_l1", f_scale=_NOISE).x
    return VendorCost(operator, round(float(fixed_us), 1) * (len(rows) >= _FEWEST_FOR_TWO), round(1 + float(slower), 2))


def by_operator(rows: Sequence[Comparison]) -> dict[tuple[str, str], list[Comparison]]:
    """The vendor's rows, by operator and architecture."""
    groups = defaultdict(list)
    for row in rows:
        if row.row.launch.is_vendor:
            groups[operator_of(row.row.launch), row.device.arch].append(row)
    return dict(sorted(groups.items()))


def folds_of(rows: Sequence[Comparison]) -> dict[str, int]:
    """By id. Shapes are dealt in turn, so that one shape in another type, layout or schedule stays in its fold."""

    def shape(row: Comparison) -> tuple[object, ...]:
        return row.row.launch.kind, row.row.launch.family, row.device.arch, *sorted(row.row.launch.shape)

    numbers = {key: number for number, key in enumerate(sorted({shape(row) for row in rows}))}
    return {row.row.id: numbers[shape(row)] % FOLDS for row in rows}


def held_out_us(rows: Sequence[Comparison]) -> dict[str, float]:
    """By id, each vendor's row as predicted by a fit to the other folds."""
    folds = folds_of(rows)
    times: dict[str, float] = {}
    for (operator, _), group in by_operator(rows).items():
        for fold in range(FOLDS):
            cost = fit_cost(operator, [row for row in group if folds[row.row.id] != fold])
            times |= {row.row.id: predicted_us(row, cost) for row in group if folds[row.row.id] == fold}
    return times


def held_out_ranges(runs: Sequence[MeasuredRun], folds: dict[str, int]) -> dict[str, tuple[float, float]]:
    """By id, each run's range from the errors of the other folds."""
    others = {fold: MeasuredRuns([run for run in runs if folds[run.id] != fold]) for fold in set(folds.values())}
    return {run.id: others[folds[run.id]].range_us(run.traits, run.predicted_us) for run in runs}
