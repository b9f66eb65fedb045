"""Infers what the skipped passes would have taken from the passes that were measured.

For each loop, innermost first, a sample's time is explained by its nominal work and by the chip's HBM traffic
meanwhile. Time is taken to grow with the busiest pipe's work, except as far as the samples show otherwise.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._isa.machine import Pipe, Side, Unit
from .._streams.workload import ProgramWorkload
from .joins import Join, waits_added
from .misses import Misses
from .plan import Group, Plan, Role, Rule
from .progress import Progress
from .script import Script, Stretch
from .work import FEATURES, PIPE_ORDER, Census, Floats

# Differences in work between samples that are below this share of their time explain nothing.
_RIDGE = 0.01
_HBM = 2 * len(FEATURES)  # the column after both sides' work


class Joint(NamedTuple):
    """The same stretch on each unit of a group."""

    group: Group
    number: int  # among each unit's stretches
    stretches: tuple[Stretch, ...]


def joints(plan: Plan, scripts: dict[Unit, Script]) -> dict[Rule, dict[Role, list[Joint]]]:
    """The samples and skips of each rule that has any, innermost loops first."""
    found: dict[Rule, dict[Role, list[Joint]]] = {}
    for group in plan.groups:
        for number, stretches in enumerate(zip(*(scripts[unit].stretches for unit in group), strict=True)):
            roles = found.setdefault(stretches[0].rule, {Role.SAMPLE: [], Role.SKIP: []})
            roles[stretches[0].role].append(Joint(group, number, stretches))
    return dict(sorted(found.items(), key=lambda entry: -entry[0].depth))


class Work:
    """Turns counts into rows of cycles: each side's `FEATURES`, then the number of passes."""

    def __init__(self, workload: ProgramWorkload, census: Census) -> None:
        device = workload.device
        cycles: dict[object, float] = {
            "transfers": device.gm.hbm_latency_cycles / 2,
            "barriers": device.sync.cross_core_cycles,
            "issued": max(device.scalar.issue_cycles, 1),
            "scalar ops": device.scalar.op_cycles,
        }
        self._cycles = np.array([cycles.get(name, 1) for name in FEATURES])
        self._ledger = census.ledger

    def of_counts(self, group: Group, counts: list[int]) -> Floats:
        """`counts` holds those of the group's units, for one stretch after another."""
        rows = self._ledger.features(counts).reshape(-1, len(group), len(FEATURES)) * self._cycles
        sides = [[unit.side is side for unit in group] for side in (Side.CUBE, Side.VEC)]
        return np.concatenate([rows[:, side].sum(1) / max(sum(side), 1) for side in sides], 1)

    def of(self, some: list[Joint]) -> Floats:
        return self.of_counts(some[0].group, [stretch.count for joint in some for stretch in joint.stretches])


def passes(some: list[Joint]) -> Floats:
    return np.array([len(joint.stretches[0].indices) for joint in some], float)


class _Clock:
    """Reads a unit's finished rows: when the work before a place in its script was over, and how busy it was."""

    def __init__(self, script: Script, rows: NDArray[np.void], pipe_of: NDArray[np.int64]) -> None:
        """The places are each stretch's start and stop, and then the joins."""
        edges = [place for stretch in script.stretches for place in (stretch.start, stretch.stop)]
        places = np.array(edges + script.joins, int)
        issued, ran = pipe_of[script.numbers], pipe_of[rows["instr"]]
        self.ends = np.zeros(len(places))
        self.totals = np.zeros((len(places), len(PIPE_ORDER), 2))
        for pipe in np.unique(ran).tolist():
            own, done = rows[ran == pipe], np.searchsorted(np.flatnonzero(issued == pipe), places)
            self.ends = np.maximum(self.ends, np.r_[0, own["end"]][done])
            for kind, cycles in enumerate((own["end"] - own["start"], own["shared_cycles"])):
                self.totals[:, pipe, kind] = np.cumsum(np.r_[0, cycles])[done]
        self.ends, self.join_times = np.split(self.ends, [len(edges)])
        self.totals = self.totals[: len(edges)]


class Skipped:
    """The cycles, and each pipe's busy and shared cycles, that the skipped passes add."""

    def __init__(
        self,
        workload: ProgramWorkload,
        work: Work,
        plan: Plan,
        scripts: dict[Unit, Script],
        progress: Progress,
        misses: Misses,
        rows: NDArray[np.void],
    ) -> None:
        self._work, self._progress, self._misses = work, progress, misses
        pipe_of = np.array([PIPE_ORDER.index(i.pipe) if i.is_work else -1 for i in workload.instrs] + [-1])
        rows = rows[np.argsort(rows["unit"], kind="stable")]
        edges = np.searchsorted(rows["unit"], np.arange(max(scripts).number + 2))
        # For each group and stretch, a row: the time, then the pipe totals of one unit after another.
        self._measured: dict[Group, Floats] = {}
        self._added: dict[Group, Floats] = {}
        clock_of = {
            u: _Clock(script, rows[edges[u.number] : edges[u.number + 1]], pipe_of) for u, script in scripts.items()
        }
        for group in plan.groups:
            clocks = [clock_of[unit] for unit in group]
            ends = np.max([clock.ends for clock in clocks], 0)
            marks = np.c_[(ends, *(clock.totals.reshape(len(ends), 2 * len(PIPE_ORDER)) for clock in clocks))]
            self._measured[group] = marks[1::2] - marks[::2]
            self._added[group] = np.zeros_like(self._measured[group])
        self.doubt_cycles = 0.0  # about one standard error of a group's time
        for roles in joints(plan, scripts).values():
            if roles[Role.SKIP]:
                self._infer(roles[Role.SAMPLE], roles[Role.SKIP])
        joins = {u: list(self._joins(group, scripts[u], clock_of[u])) for group in plan.groups for u in group}
        waits = waits_added(joins, plan.groups, workload.cores).at_end
        self.cycles: dict[Unit, int] = {}
        self.busy_cycles: dict[tuple[Unit, Pipe], int] = {}
        self.shared_cycles: dict[tuple[Unit, Pipe], int] = {}
        for group, added in self._added.items():
            time, *totals = (max(round(cycles), 0) for cycles in added.sum(0).tolist())
            self.cycles |= dict.fromkeys(group, time + round(waits[group]))
            pipes = [(unit, pipe) for unit in group for pipe in PIPE_ORDER]
            self.busy_cycles |= zip(pipes, totals[::2], strict=True)
            self.shared_cycles |= zip(pipes, totals[1::2], strict=True)

    def _joins(self, group: Group, script: Script, clock: _Clock) -> Iterator[Join]:
        for place, reached in zip(script.joins, clock.join_times.tolist(), strict=True):
            before = sum(stretch.start <= place for stretch in script.stretches)
            yield Join(script.items[place][0], reached, float(self._added[group][:before, 0].sum()))

    def _explain(self, some: list[Joint]) -> tuple[Floats, Floats]:
        """The work of each stretch, and the HBM time meanwhile."""
        spans = np.array([[self._progress.span(stretch) for stretch in joint.stretches] for joint in some])
        return self._work.of(some), self._misses.hbm_cycles(spans[..., 0], spans[..., 1]).mean(1)

    def _infer(self, samples: list[Joint], skips: list[Joint]) -> None:
        seen = np.array(
            [
                self._measured[j.group][j.number] + self._added[j.group][j.number : j.stretches[0].end].sum(0)
                for j in samples
            ]
        )
        (work, hbm), (skipped_work, skipped_hbm) = self._explain(samples), self._explain(skips)
        busiest, skipped_busiest = work.max(1), skipped_work.max(1)
        # Bulk entries blur the order of reuse, so HBM traffic is believed only as far as some sample shows it.
        rates = np.sort(hbm[busiest > 0] / busiest[busiest > 0]) if busiest.any() else np.zeros(1)
        skipped_rates = skipped_hbm / np.maximum(skipped_busiest, 1)
        # A run's very first pass also fills the pipelines, so it does not vouch for its rate.
        later = (busiest > 0) & np.array([joint.number + joint.stretches[0].first_pass > 0 for joint in samples])
        sure = np.sort(hbm[later] / busiest[later]) if later.any() else rates
        nearest = sure[np.searchsorted((sure[1:] + sure[:-1]) / 2, skipped_rates)]
        unseen_hbm = np.abs(skipped_rates - nearest) @ skipped_busiest
        skipped_hbm = np.clip(skipped_rates, rates[0], rates[-1]) * skipped_busiest
        per_pass = seen[:, 0].sum() / passes(samples).sum()
        known = np.c_[work, hbm, passes(samples) * per_pass]
        wanted = np.c_[skipped_work, skipped_hbm, passes(skips) * per_pass]
        # What proportion alone leaves unexplained is fitted to what it leaves of each feature.
        rate, usual = seen.sum(0) / (busiest.sum() or 1), known.sum(0) / (busiest.sum() or 1)
        odd, skipped_odd = known - np.outer(busiest, usual), wanted - np.outer(skipped_busiest, usual)
        left = seen - np.outer(busiest, rate)
        ridge = (_RIDGE**2 * (seen[:, 0] ** 2).sum() + 1) * np.eye(odd.shape[1])
        slopes = np.linalg.solve(odd.T @ odd + ridge, odd.T @ left)
        if (spurious := slopes[_HBM] < 0).any():  # misses cannot save time, so they only coincide with what does
            rest = odd * (np.arange(odd.shape[1]) != _HBM)
            slopes[:, spurious] = np.linalg.solve(rest.T @ rest + ridge, rest.T @ left[:, spurious])
        fitted = busiest * rate[0] + odd @ slopes[:, 0]
        inferred = np.outer(skipped_busiest, rate) + skipped_odd @ slopes
        own = _own_pace(samples, seen[:, 0], fitted)
        # Cores that run side by side err together in part, so they count for less than independent samples.
        groups = len({joint.group for joint in samples})
        variance = ((seen[:, 0] - fitted) ** 2).sum() / (seen[:, 0].sum() ** 2 or 1) * groups**0.5
        # The fit has already absorbed some of the scatter of a few samples.
        free = len(samples) - 1 - np.trace(np.linalg.solve(odd.T @ odd + ridge, odd.T @ odd))
        variance *= len(samples) / max(free, 1)
        # The effect of misses need not be linear between the rates that were seen.
        doubts = inferred[:, 0].sum() * variance**0.5, unseen_hbm * slopes[_HBM, 0] / 2
        self.doubt_cycles = math.hypot(self.doubt_cycles, *(doubt / groups for doubt in doubts))
        for joint, row in zip(skips, inferred, strict=True):
            self._added[joint.group][joint.number] = row * own.get(joint.group, 1)


def _own_pace(samples: list[Joint], seen: Floats, fitted: Floats) -> dict[Group, float]:
    """How much slower than the fit each group is, as far as that stands out from the scatter of its samples."""
    groups = {group: number for number, group in enumerate(dict.fromkeys(joint.group for joint in samples))}
    if len(samples) <= len(groups) or len(groups) < 2 or fitted.min() <= 0:
        return {}
    member = np.array([groups[joint.group] for joint in samples])
    weights = np.bincount(member, fitted)
    pace = np.bincount(member, seen) / weights
    within = (fitted * (seen / fitted - pace[member]) ** 2).sum() / (len(samples) - len(groups))
    between = (weights * (pace - 1) ** 2).sum() / (len(groups) - 1)
    trust = max(1 - 2 * within / between, 0) if between else 0
    return dict(zip(groups, (1 + trust * (pace - 1)).tolist(), strict=True))
