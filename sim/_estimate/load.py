"""How busy the whole chip keeps HBM and L2 during each stretch.

A skipped stretch meets the load of the whole run at its point of progress. A simulated one met that of the shortened
run, where other cores may have been at other work, or already done. The fit must know which, to tell a slow pass
from a crowded one.
"""

import numpy as np

from .._isa.machine import Unit
from .misses import Misses
from .plan import Group
from .progress import Progress
from .script import Script
from .work import Floats

_PIECES = 12  # of a stretch, since the load may change within it


def _spread(start: Floats, stop: Floats, amounts: Floats, low: Floats, high: Floats) -> Floats:
    """What falls between each `low` and `high`, of amounts that are each spread evenly from a start to a stop."""
    points = np.unique(np.r_[start, stop])
    rates = amounts / (stop - start)
    changes = (np.bincount(np.searchsorted(points, edge), rates, len(points)) for edge in (start, stop))
    totals = np.r_[0, np.cumsum(np.cumsum(np.subtract(*changes))[:-1] * np.diff(points))]
    return np.maximum(np.interp(high, points, totals) - np.interp(low, points, totals), 0) if len(points) else 0 * low


def loads(
    progress: Progress, misses: Misses, scripts: dict[Unit, Script], clocks: dict[Group, Floats]
) -> dict[Group, Floats]:
    """For each stretch, the cycles for which HBM, L2's reads and L2's writes are busy in each of its equal pieces.

    clocks: when the group reached each of its edges in the shortened run.
    """
    start, stop, begun, ended = (
        np.concatenate([own[part] for own in times.values()])
        for times in (progress.times, clocks)
        for part in np.s_[:-1, 1:]
    )
    firsts = dict(zip(clocks, np.cumsum([0, *(len(own) - 1 for own in clocks.values())]).tolist(), strict=False))
    # A row for each step of each group, from one edge to the next.
    demand = np.c_[np.zeros(len(start)), progress.l2_cycles]
    skipped = np.zeros(len(start), bool)  # or spent at a join, and so not at any steady rate
    for group, first in firsts.items():
        points, cycles = misses.simulated(group)
        np.add.at(demand[:, 0], first + np.searchsorted(progress.times[group][1:-1], points), cycles)
        skipped[first + progress.edges[group][[s.is_skip for s in scripts[group[0]].stretches], 0]] = True
        for unit in group:
            reached = progress.of_items(unit)[scripts[unit].joins]
            skipped[first + np.searchsorted(progress.times[group][1:-1], reached)] = True
    lasts, ran = stop > start, (stop > start) & (ended > begun) & ~skipped
    found = np.zeros((len(start), _PIECES, demand.shape[1]))
    cuts = np.linspace(start, stop, _PIECES + 1, axis=1)
    for server, own in enumerate(demand.T):
        found[..., server] = _spread(start[lasts], stop[lasts], own[lasts], cuts[:, :-1], cuts[:, 1:])
    found[..., 0] += _spread(*misses.skipped, cuts[:, :-1], cuts[:, 1:])
    # Each group is taken to ask at its nominal rate for as long as it really was at that step.
    begun, ended, slowness = begun[ran], ended[ran], (ended - begun)[ran] / (stop - start)[ran]
    for server, own in enumerate(demand[ran].T):
        found[ran, :, server] = (_spread(begun, ended, own * slowness, begun, ended) / slowness / _PIECES)[:, None]
    totals = np.cumsum(np.r_[np.zeros_like(found[:1]), found], 0)
    return {group: np.diff(totals[first + progress.edges[group]], axis=1)[:, 0] for group, first in firsts.items()}
