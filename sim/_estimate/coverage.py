"""Finds skipped passes whose work is unlike that of any measured pass."""

import numpy as np

from .fit import Joint, Work, passes
from .rule import Role, Rule
from .skim import Scalars
from .work import Census, Floats

# The share of a run's nominal work that may be of a kind that no sample shows.
_TOLERANCE = 0.004
# And the share that may be in passes this many times shorter or longer than any sampled one.
_SHARE_BEYOND, _MOST_BEYOND = 0.1, 1.25


def _middle(skip: Joint) -> int:
    return skip.stretches[0].first_pass + len(skip.stretches[0].indices) // 2


def unseen_pass(roles: dict[Role, list[Joint]], rule: Rule, work: Work, census: Census, whole: float) -> int | None:
    """The number of a pass that should be measured too, if the samples leave too much unexplained.

    `whole` is the nominal work of the run, summed over its groups.
    """
    samples, skips = roles[Role.SAMPLE] + roles[Role.FIRST], roles[Role.SKIP]
    if not skips:
        return None
    if not samples:
        return _middle(skips[0])
    known = work.of(samples)
    per_pass = known.max(1).sum() / passes(samples).sum()
    _, strengths, directions = np.linalg.svd(np.c_[known, passes(samples) * per_pass], full_matrices=False)
    seen = directions[strengths > 1e-4 * strengths[0]]

    def unexplained(rows: Floats, counts: Floats) -> Floats:
        rows = np.c_[rows, counts * per_pass]
        return np.abs(rows - rows @ seen.T @ seen).max(1)  # type: ignore[no-any-return]

    wanted = work.of(skips)
    left = unexplained(wanted, passes(skips))
    if left.sum() <= _TOLERANCE * whole:
        # Passes of a known kind may still be much shorter or longer than every sample. That is mended once.
        seen_sizes, sizes = known.max(1) / passes(samples), wanted.max(1) / passes(skips)
        beyond = np.maximum(seen_sizes.min() / np.maximum(sizes, 1), sizes / max(seen_sizes.max(), 1))
        if rule.forced or wanted.max(1) @ (beyond > _MOST_BEYOND) <= _SHARE_BEYOND * whole:
            return None
        return _middle(skips[int(beyond.argmax())])
    group, _, stretches = skips[int(left.argmax())]
    scalars: list[Scalars] = [stretch.scalars or {} for stretch in stretches]

    def run(low: int, high: int, scalars: list[Scalars]) -> tuple[float, list[Scalars]]:
        counts = []
        after: list[Scalars] = []
        for unit, stretch, before in zip(group, stretches, scalars, strict=True):
            skim, indices = census.skims[unit.side], stretch.indices[low:high]
            count, changed = skim.run(stretch.loop, indices, before) if stretch.runs_on(unit) else (0, {})
            counts.append(count)
            after.append({**before, **changed})
        return float(unexplained(work.of_counts(group, counts), np.array([high - low]))[0]), after

    low, high = 0, len(stretches[0].indices)
    while high - low > 1:
        middle = (low + high) // 2
        first, after = run(low, middle, scalars)
        if first >= run(middle, high, after)[0]:
            high = middle
        else:
            low, scalars = middle, after
    return stretches[0].first_pass + low
