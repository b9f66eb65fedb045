"""Guesses which untimed points are worth a run, with a Gaussian process over the timed ones."""

import bisect
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
Values = Mapping[str, Any]

_DECAY = 0.5  # of the likeness of two points, for each step in the first key
_HALF_WEIGHT = 4.0  # a key this far down the list counts half
_FINE = 0.05  # times are told apart on a log scale from this share above the best
_NOISE = 0.02
_DARING = 1.0  # standard deviations of hope
_MOST_KNOWN = 200


class Ruler:
    """Distances between points, in steps along each key's choices. Words are all one step apart."""

    def __init__(self, space: Mapping[str, Sequence[Any]]) -> None:
        self._space = space
        self._sorted = {key: sorted(values) for key, values in space.items() if all(map(_is_number, values))}
        self.weights = {key: 1 / (1 + rank / _HALF_WEIGHT) for rank, key in enumerate(space)}

    def steps(self, key: str, one: Any, other: Any) -> float:
        gap = abs(self._place(key, one) - self._place(key, other))
        return gap if key in self._sorted else min(gap, 1)

    def places(self, points: Sequence[Values]) -> Array:
        return np.array([[self._place(key, point.get(key)) for key in self._space] for point in points], float)

    def likeness(self, these: Array, those: Array) -> Array:
        total = np.zeros((len(these), len(those)))
        for column, (key, weight) in enumerate(self.weights.items()):
            gaps = np.abs(these[:, column, None] - those[:, column])
            total += weight * (gaps if key in self._sorted else gaps > 0)
        return np.exp(-_DECAY * total)

    def _place(self, key: str, value: Any) -> float:
        """A model's own choice may lie between two of the listed ones."""
        if key in self._sorted and _is_number(value):
            return (
                bisect.bisect_left(self._sorted[key], value) + bisect.bisect_right(self._sorted[key], value) - 1
            ) / 2
        return self._space[key].index(value) if value in self._space[key] else -1


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def by_promise(ruler: Ruler, known: Sequence[tuple[Values, float]], candidates: Sequence[Values]) -> Iterator[int]:
    """The candidates' numbers, by the time that each could reach. Those that follow keep away from those before."""
    known = sorted(known, key=lambda each: each[1])[:_MOST_KNOWN]
    timed, others = ruler.places([values for values, _ in known]), ruler.places(candidates)
    root = np.linalg.cholesky(ruler.likeness(timed, timed) + _NOISE * np.eye(len(timed)))
    scores = np.linalg.solve(root, _scores(np.array([time for _, time in known])))
    shared = np.linalg.solve(root, ruler.likeness(timed, others))
    mean, variance = shared.T @ scores, 1 - (shared**2).sum(axis=0)
    spread = math.sqrt(scores @ scores / len(scores)) or 1
    for _ in candidates:
        # Rounded, so that a tie falls the same way with any BLAS.
        best = int((mean - _DARING * spread * np.sqrt(variance.clip(0))).round(9).argmin())
        yield best
        learnt = ruler.likeness(others[best, None], others)[0] - shared[:, best] @ shared
        learnt /= math.sqrt(max(variance[best], 0) + _NOISE)
        shared, variance, mean[best] = np.vstack([shared, learnt]), variance - learnt**2, math.inf


def _scores(times: Array) -> Array:
    """Around 0, and lower is better. A point that cannot win counts as middling: the best often lies beside one."""
    ran = np.isfinite(times)
    if not ran.any() or not times.min():
        return np.zeros(len(times))
    scores = np.log(_FINE + times / times.min() - 1)
    scores[~ran] = max(np.median(scores[ran]), math.log(2 * _FINE))
    return scores - scores.mean()  # type: ignore[no-any-return]
