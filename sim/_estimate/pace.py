"""How the time of a stretch follows from its work, and from the load on the chip meanwhile.

Its own time is taken to grow with its busiest pipe's work, except as far as the samples show otherwise. It then lasts
as long as that or the busiest of HBM and L2, and somewhat longer where the two are close.
"""

from typing import NamedTuple

import numpy as np

from .work import FEATURES, PIPE_ORDER, Floats

# Differences in work between samples that are below this share of their time explain nothing.
_RIDGE = 0.01
_HELD = [name in PIPE_ORDER or name == "issued" for name in FEATURES] * 2
_POWERS = 12, 32, 128  # of the norm that joins the two times; the samples choose
_NEWTON_STEPS = 12
_FILLING = 0.9  # a sample can end a little before the servers have done what it asked


class Stretches(NamedTuple):
    """A row for each."""

    work: Floats
    passes: Floats
    load: Floats  # by piece and server; see `loads`

    @property
    def busiest(self) -> Floats:
        return np.maximum(self.work[:, _HELD].max(1), 1)  # type: ignore[no-any-return]


class Pace:
    """Fitted to samples. A row of `seen` is a sample's time, and then other totals that go with it."""

    def __init__(self, samples: Stretches, seen: Floats, weights: Floats) -> None:
        samples = samples._replace(load=samples.load.sum(1, keepdims=True))
        times, busiest = seen[:, 0], samples.busiest
        self._hbm_rates = np.percentile(samples.load[:, 0, 0] / busiest, (0, 100))
        self._per_pass = times.sum() / samples.passes.sum()
        self._usual = weights @ self._features(samples) / (weights @ busiest)
        # Units that hardly use a server do not wait for it.
        self._felt = min(weights @ times / (_FILLING * weights @ samples.load.max(2).sum(1) or 1), 1)
        # A long sample scatters more than a short one, but less in proportion.
        scale = np.sqrt(weights / np.maximum(times, busiest / 2))
        ridge = _RIDGE**2 * ((scale * times) ** 2).sum() + 1e-9
        start = max(float(weights @ times / (weights @ busiest)), 1)
        fits: list[tuple[float, int, Floats]] = []
        self._slopes: Floats
        for self._power in _POWERS:
            free = np.ones(len(self._usual) + 1)
            error = self._fit(samples, times, scale, ridge, start, free)
            if self._slopes[-1] < 0:  # misses cannot save time, so they only coincide with what does
                free[-1] = 0
                error = self._fit(samples, times, scale, ridge, start, free)
            fits.append((error * (1 + len(fits) / 20), self._power, self._slopes))
        _, self._power, self._slopes = min(fits, key=lambda fit: fit[:2])
        self.fitted, self.own_share = self.times(samples)
        self._usual_of_time = weights @ self._features(samples) / (weights @ self.fitted)
        self._rates = weights @ seen[:, 1:] / (weights @ self.fitted)
        odd = (self._features(samples) - np.outer(self.fitted, self._usual_of_time)) * scale[:, None]
        left = (seen[:, 1:] - np.outer(self.fitted, self._rates)) * scale[:, None]
        self._total_slopes = np.linalg.solve(odd.T @ odd + ridge * np.eye(odd.shape[1]), odd.T @ left)

    def times(self, some: Stretches) -> tuple[Floats, Floats]:
        """The cycles of each, and how much longer they would be for each further cycle of its own time."""
        pieces = some.load.shape[1]
        own = np.maximum(self._terms(some) @ self._slopes, some.busiest / 2)[:, None] / pieces
        load = self._felt * some.load.max(2)
        larger = np.maximum(own, load)
        joined = larger * (1 + (np.minimum(own, load) / larger) ** self._power) ** (1 / self._power)
        return joined.sum(1), ((own / joined) ** (self._power - 1)).mean(1)

    def totals(self, some: Stretches, times: Floats) -> Floats:
        odd = self._features(some) - np.outer(times, self._usual_of_time)
        return np.outer(times, self._rates) + odd @ self._total_slopes

    def _features(self, some: Stretches) -> Floats:
        # What misses do to a unit's own time is known only as far as some sample shows it.
        hbm = np.clip(some.load[..., 0].sum(1), *np.outer(self._hbm_rates, some.busiest))
        return np.c_[some.work, some.passes * self._per_pass, hbm]  # type: ignore[no-any-return]

    def _terms(self, some: Stretches) -> Floats:
        """The busiest pipe's work, and what proportion to that leaves of each feature."""
        return np.c_[some.busiest, self._features(some) - np.outer(some.busiest, self._usual)]  # type: ignore[no-any-return]

    def _fit(self, samples: Stretches, times: Floats, scale: Floats, ridge: float, start: float, free: Floats) -> float:
        """Sets the slopes of the terms that are `free`, and returns the squared error."""
        terms = self._terms(samples) * free * scale[:, None]
        self._slopes = np.r_[start, np.zeros(len(free) - 1)]
        prior = ridge * (np.arange(len(free)) > 0)
        for _ in range(_NEWTON_STEPS):
            fitted, own_share = self.times(samples)
            slopes = terms * own_share[:, None]
            pull = slopes.T @ ((times - fitted) * scale) - prior * self._slopes
            step = np.linalg.solve(slopes.T @ slopes + np.diag(prior + ridge / 100), pull)
            self._slopes += step
            self._slopes[0] = min(max(self._slopes[0], 1), 2 * start)
            if np.abs(step).max() < 1e-4:
                break
        return float((((times - self.times(samples)[0]) * scale) ** 2).sum() + prior @ self._slopes**2)
