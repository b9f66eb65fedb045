"""A search over schedule keys, for a few dozen runs. docs/tuning.md compares it with a library's.

Each round changes one key, or two, of the quickest points so far. `forecast` says which changes to time.
"""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .forecast import Ruler, by_promise

Keys = dict[str, Any]
Space = Mapping[str, Sequence[Any]]
# For each point its time, infinite if it cannot win, and the values that it ran with, chosen ones included.
Evaluate = Callable[[list[Keys]], list[tuple[float, Mapping[str, Any]]]]

_ROUNDS = 15  # whatever the number of workers, so that a seed gives the same result everywhere
_PARENTS = 4
_PAIRS = 150  # changes of two keys that are drawn for each parent


@dataclass(frozen=True)
class Trial:
    keys: Keys
    time: float
    values: Mapping[str, Any]


Offer = tuple[Keys, Trial]  # keys to try, and the trial that they are a change of


def search(space: Space, start: Keys, evaluate: Evaluate, budget: int, seed: int) -> list[Trial]:
    """At most `budget` trials. The first is `start`, which may leave keys out for the target to choose."""
    trials = [Trial(start, *evaluate([start])[0])]
    rng, size = random.Random(seed), math.ceil(budget / _ROUNDS)
    is_small = math.prod(map(len, space.values())) + (start.keys() != space.keys()) <= budget
    while (left := budget - len(trials)) > 0:
        if is_small:
            offers: Iterator[Offer] = ((keys, trials[0]) for keys in _grid(space))
        else:
            best = min(trials, key=lambda trial: trial.time)
            undone = list(_fresh(space, ((put_back(best.keys, key, start), best) for key in space), trials))
            # The last runs show what each of the winner's keys is worth.
            ending = undone if left < len(undone) + size else []
            offers = itertools.chain(ending, _nearby(space, trials, rng), _anywhere(space, trials[0], rng))
        fresh = (keys for keys, _ in _fresh(space, offers, trials))
        batch = list(itertools.islice(fresh, left if is_small else min(left, size)))
        if not batch:
            break
        trials += [Trial(keys, *outcome) for keys, outcome in zip(batch, evaluate(batch), strict=True)]
    return trials


def put_back(keys: Keys, key: str, start: Keys) -> Keys:
    """`keys`, with this one as it is by default."""
    return keys | {key: start[key]} if key in start else {name: value for name, value in keys.items() if name != key}


def _grid(space: Space) -> Iterator[Keys]:
    return (dict(zip(space, values, strict=True)) for values in itertools.product(*space.values()))


def _anywhere(space: Space, first: Trial, rng: random.Random) -> Iterator[Offer]:
    return (({key: rng.choice(values) for key, values in space.items()}, first) for _ in range(1000))


def _name(space: Space, keys: Mapping[str, Any]) -> str:
    return repr([keys.get(key) for key in space])


def _fresh(space: Space, offers: Iterable[Offer], trials: Sequence[Trial]) -> Iterator[Offer]:
    """Leaves out what was tried, and what looks like another way to write it."""
    seen = {_name(space, keys) for trial in trials for keys in (trial.keys, trial.values)}
    for keys, parent in offers:
        kept = {key: value for key, value in parent.values.items() if key not in parent.keys}
        if not seen & (names := {_name(space, keys), _name(space, kept | keys)}):
            seen |= names
            yield keys, parent


def _nearby(space: Space, trials: Sequence[Trial], rng: random.Random) -> Iterator[Offer]:
    """Changes to the quickest points, the most promising first."""
    ruler = Ruler(space)
    distinct = {trial.time: trial for trial in reversed(trials) if trial.time < math.inf}
    # Until something runs, a key of the default is the likeliest thing to be wrong.
    parents = [distinct[time] for time in sorted(distinct)[:_PARENTS]] or trials[: len(trials) <= 2 * len(space)]
    offers: list[Offer] = []
    for parent in parents:
        here = parent.values
        moves = [(key, value) for key, values in space.items() for value in values if value != here.get(key)]
        odds = [(ruler.weights[key] / max(1, ruler.steps(key, value, here.get(key)))) ** 2 for key, value in moves]
        pairs = [rng.choices(moves, odds, k=2) for _ in range(_PAIRS if moves else 0)]
        offers += [(parent.keys | dict(changes), parent) for changes in (*([move] for move in moves), *pairs)]
    if offers := list(_fresh(space, offers, trials)):
        known = [(trial.values, trial.time) for trial in trials]
        for number in by_promise(ruler, known, [{**parent.values, **keys} for keys, parent in offers]):
            yield offers[number]
