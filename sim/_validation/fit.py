"""Fits device keys to measured times in few simulations.

One finite difference for each key and row gives a cheap stand-in for the simulator, in which a row's time is linear in
each cost and in the inverse of each rate. scipy fits that, in log space, within bounds and with a pull toward the
present values. The simulator then checks the step, and what it finds corrects the stand-in for the next one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
# The times of some rows, for each (key values, which rows). A row outside the mask is NaN.
Simulate = Callable[[Sequence[tuple[Floats, Mask]]], list[Floats]]

_LARGEST_PROBE = 1.5
_FELT = 5e-4  # a smaller relative change in a row's time is noise
_LEAST_PULL = 0.04  # moving a key by a factor of e costs at least as much as this error on one row
_GUESS_SPREAD = 0.7  # in natural logs: a guess is taken to be good to a factor of two
_OUTLIER = 0.05  # beyond this, errors count by their size rather than its square
_STEPS = 4
_WORTHWHILE = 5e-4  # the least fall in the mean error that is worth another step


def mean_error(times_us: Floats, measured_us: Floats) -> float:
    return float(np.abs(times_us / measured_us - 1).mean())


@dataclass(frozen=True)
class Fitter:
    simulate: Simulate
    measured_us: Floats
    start_us: Floats  # each row's time at `start`
    start: Floats
    low: Floats
    high: Floats
    slopes: Floats  # [row, key]: the share of a row's time that scales with the key
    powers: Floats  # for each key, 1 for a cost and -1 for a rate

    @classmethod
    def probe(cls, simulate: Simulate, measured_us: Floats, start_us: Floats, keys: Floats, may_feel: Mask) -> "Fitter":
        """`keys` has the rows start, low and high. `may_feel` is [row, key]."""
        start, low, high = keys
        factors = np.minimum(_LARGEST_PROBE, (high / low) ** 0.25)
        factors = np.where(start * factors <= high, factors, 1 / factors)
        probes = start * (1 + np.diag(factors - 1))
        times_us = np.array(simulate(list(zip(probes, may_feel.T, strict=True)))).T
        changes = np.nan_to_num(times_us / start_us[:, None] - 1)
        changes[np.abs(changes) < _FELT] = 0
        powers = np.where(changes.sum(axis=0) * (factors - 1) < 0, -1.0, 1.0)
        return cls(simulate, measured_us, start_us, start, low, high, changes / (factors**powers - 1), powers)

    def fit(self) -> tuple[Floats, Floats]:
        """The best values found, never worse than the start, and the rows' times with them."""
        every = np.ones(len(self.start_us), bool)
        best, best_us = self.start, self.start_us
        correction, reach = np.ones(len(every)), 1.0
        for _ in range(_STEPS):
            values = best * (self._solve(every, correction) / best) ** reach
            if np.allclose(values, best, rtol=0.005):
                break
            (times_us,) = self.simulate([(values, every)])
            gain = mean_error(best_us, self.measured_us) - mean_error(times_us, self.measured_us)
            if not gain > 0:
                reach /= 2
                continue
            best, best_us, correction = values, times_us, times_us / self._stand_in(values)
            if gain < _WORTHWHILE:
                break
        return best, best_us

    def held_out_times(self, folds: Sequence[Mask]) -> Floats:
        """Each fold's rows, simulated with values fitted to the other rows alone."""
        uncorrected = np.ones(len(self.start_us))
        times_us = self.simulate([(self._solve(~fold, uncorrected), fold) for fold in folds])
        return np.asarray(np.fmax.reduce(times_us))

    def _stand_in(self, values: Floats) -> Floats:
        return self.start_us * np.maximum(1 + self.slopes @ ((values / self.start) ** self.powers - 1), 0.05)

    def _solve(self, rows: Mask, correction: Floats) -> Floats:
        from scipy.optimize import least_squares

        bounds = np.log(self.low / self.start), np.log(self.high / self.start)

        def errors(moves: Floats) -> Floats:
            return np.log(self._stand_in(self.start * np.exp(moves)) * correction / self.measured_us)[rows]

        def solve(pull: float) -> Floats:
            def residuals(moves: Floats) -> Floats:
                return np.concatenate([errors(moves), pull * moves])

            # dogbox, unlike the default method, can leave a start that lies on a bound.
            start = np.zeros(len(self.start))
            found = least_squares(residuals, start, bounds=bounds, method="dogbox", loss="soft_l1", f_scale=_OUTLIER)
            return np.asarray(found.x)

        # The more the rows scatter about the best fit, the less they may move a key.
        scatter = float(errors(solve(_LEAST_PULL)).std())
        moves = solve(max(_LEAST_PULL, scatter / _GUESS_SPREAD))
        return np.asarray(np.where(self.slopes[rows].any(axis=0), self.start * np.exp(moves), self.start))
