"""A search over schedule keys, for a few dozen runs. docs/tuning.md compares it with a library's.

Half of each round steps one key of the quickest point, the weightiest first. The other half changes one key or two of
the few quickest points, as `forecast` advises.
"""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .forecast import Ruler, by_promise

Keys = dict[str, Any]
Space = Mapping[str, Sequence[Any]]
# For each point its time, infinite if it cannot win, and the values that it ran with, chosen ones included.
Evaluate = Callable[[list[Keys]], list[tuple[float, Mapping[str, Any]]]]

_ROUNDS = 15  # whatever the number of workers, so that a seed gives the same result everywhere
_PARENTS = 4
_PAIRS = 150  # changes of two keys that are drawn for each parent
_WEIGHTY = 3  # after a change in one of the first keys, the steps in the others are worth taking again
_MOST_STEPS = 3


class Trial(NamedTuple):
    keys: Keys
    time: float
    values: Mapping[str, Any]


class _Offer(NamedTuple):
    keys: Keys
    parent: Trial

    @property
    def values(self) -> Keys:
        """Those that it will run with, if the target chooses as it did for the parent."""
        return {key: value for key, value in self.parent.values.items() if key not in self.parent.keys} | self.keys


def search(space: Space, start: Keys, evaluate: Evaluate, budget: int, seed: int) -> list[Trial]:
    """At most `budget` trials. The first is `start`, which may leave keys out for the target to choose."""
    trials = [Trial(start, *evaluate([start])[0])]
    rng, size = random.Random(seed), max(2, math.ceil(budget / _ROUNDS))
    is_small = math.prod(map(len, space.values())) + (start.keys() != space.keys()) <= budget
    while (left := budget - len(trials)) > 0:
        offers = _grid(space, trials[0]) if is_small else _round(space, trials, rng, left - size)
        fresh = (offer.keys for offer in _fresh(space, offers, trials))
        if not (batch := list(itertools.islice(fresh, left if is_small else min(left, size)))):
            break
        trials += [Trial(keys, *outcome) for keys, outcome in zip(batch, evaluate(batch), strict=True)]
    return trials


def ranked(trials: Sequence[Trial]) -> list[Trial]:
    """The quickest first, and of equals the one that changes the fewest keys of the default."""
    return sorted(trials, key=lambda trial: (trial.time, changes(trial.keys, trials[0].keys)))


def changes(keys: Keys, start: Keys) -> int:
    return sum(item not in start.items() for item in keys.items())


def put_back(keys: Keys, key: str, start: Keys) -> Keys:
    """`keys`, with this one as it is by default."""
    return keys | {key: start[key]} if key in start else {name: value for name, value in keys.items() if name != key}


def _grid(space: Space, default: Trial) -> Iterator[_Offer]:
    return (_Offer(dict(zip(space, values, strict=True)), default) for values in itertools.product(*space.values()))


def _round(space: Space, trials: Sequence[Trial], rng: random.Random, runs_after: int) -> Iterator[_Offer]:
    ruler, start = Ruler(space), trials[0].keys
    leaders: dict[str, Trial] = {}  # that differ in a weighty key, so that the search can leave a valley
    for trial in ranked(trials):
        leaders.setdefault(repr([trial.values.get(key) for key in list(space)[:_WEIGHTY]]), trial)
    parents = [trial for trial in leaders.values() if trial.time < math.inf][:_PARENTS]
    # Until something runs, a key of the default is the likeliest thing to be wrong.
    if parents := parents or [*trials[: len(trials) <= 2 * len(space)]]:
        best = parents[0]
        undone = list(_fresh(space, (_Offer(put_back(best.keys, key, start), best) for key in space), trials))
        # The last runs drop the winner's needless keys.
        if runs_after < 2 * len(undone):
            yield from undone
        steps = _fresh(space, _steps(space, ruler, best, trials), trials)
        for pair in itertools.zip_longest(steps, _forecast(space, ruler, parents, trials, rng)):
            yield from filter(None, pair)
    for _ in range(1000):
        yield _Offer({key: rng.choice(values) for key, values in space.items()}, trials[0])


def _fresh(space: Space, offers: Iterable[_Offer], trials: Sequence[Trial]) -> Iterator[_Offer]:
    """Leaves out what was tried, and what looks like another way to write it."""

    def names(point: Trial | _Offer) -> set[str]:
        return {repr([keys.get(key) for key in space]) for keys in (point.keys, point.values)}

    seen = {name for trial in trials for name in names(trial)}
    for offer in offers:
        if not seen & (own := names(offer)):
            seen |= own
            yield offer


def _steps(space: Space, ruler: Ruler, best: Trial, trials: Sequence[Trial]) -> Iterator[_Offer]:
    for key, values in space.items():
        others = [name for name in list(space)[:_WEIGHTY] if name != key]
        alike = (trial for trial in trials if all(trial.values.get(name) == best.values.get(name) for name in others))
        tried = [trial.values.get(key) for trial in alike]
        for value in values:
            if value not in tried and ruler.steps(key, value, best.values.get(key)) <= 1:
                yield _Offer(best.keys | {key: value}, best)


def _forecast(
    space: Space, ruler: Ruler, parents: Sequence[Trial], trials: Sequence[Trial], rng: random.Random
) -> Iterator[_Offer]:
    offers: list[_Offer] = []
    for parent in parents:
        steps = [(key, value, ruler.steps(key, value, parent.values.get(key))) for key in space for value in space[key]]
        if near := [(key, value, count) for key, value, count in steps if 0 < count <= _MOST_STEPS]:
            moves = [(key, value) for key, value, _ in near]
            odds = [(ruler.weights[key] / max(1, count)) ** 2 for key, _, count in near]
            edits = *([move] for move in moves), *(rng.choices(moves, odds, k=2) for _ in range(_PAIRS))
            offers += [_Offer(parent.keys | dict(edit), parent) for edit in edits]
    if offers := list(_fresh(space, offers, trials)):
        known = [(trial.values, trial.time) for trial in trials]
        yield from (offers[number] for number in by_promise(ruler, known, [offer.values for offer in offers]))
