"""Infers what the skipped passes would have taken from the passes that were measured.

Loops are taken innermost first, so that a sample of an outer loop includes what was skipped inside it.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._isa.machine import Pipe, Side, Unit
from .._streams.workload import ProgramWorkload
from .joins import Join, waits_added
from .load import loads
from .misses import Misses
from .pace import Pace, Stretches
from .plan import Group, Plan
from .progress import Progress
from .rule import Role, Rule
from .script import Script, Stretch
from .work import FEATURES, PIPE_ORDER, Census, Floats

_FIRST_WEIGHT = 0.02  # of a pass that also fills the pipelines
_EARLY_WEIGHT = 0.05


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
            roles = found.setdefault(stretches[0].rule, {role: [] for role in Role})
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
        self.ends, self.last = np.zeros(len(places)), rows["end"].max(initial=0)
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
        self._work = work
        pipe_of = np.array([PIPE_ORDER.index(i.pipe) if i.is_work else -1 for i in workload.instrs] + [-1])
        rows = rows[np.argsort(rows["unit"], kind="stable")]
        edges = np.searchsorted(rows["unit"], np.arange(max(scripts).number + 2))
        # For each group and stretch, a row: the time, then the pipe totals of one unit after another.
        self._measured: dict[Group, Floats] = {}
        self._added: dict[Group, Floats] = {}
        clock_of = {
            u: _Clock(script, rows[edges[u.number] : edges[u.number + 1]], pipe_of) for u, script in scripts.items()
        }
        self._ends: dict[Group, Floats] = {}  # of each stretch
        reached: dict[Group, Floats] = {}  # each edge
        for group in plan.groups:
            clocks = [clock_of[unit] for unit in group]
            ends = np.max([clock.ends for clock in clocks], 0)
            self._ends[group] = ends[1::2]
            reached[group] = np.r_[0, np.sort(ends), max(clock.last for clock in clocks)]
            marks = np.c_[(ends, *(clock.totals.reshape(len(ends), 2 * len(PIPE_ORDER)) for clock in clocks))]
            self._measured[group] = marks[1::2] - marks[::2]
            self._added[group] = np.zeros_like(self._measured[group])
        self._loads = loads(progress, misses, scripts, reached)
        self.doubt_cycles = 0.0  # about one standard error of a group's time
        for roles in joints(plan, scripts).values():
            if roles[Role.SKIP]:
                self._infer(roles[Role.SAMPLE], roles[Role.FIRST], roles[Role.SKIP])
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

    def _explain(self, some: list[Joint]) -> Stretches:
        return Stretches(self._work.of(some), passes(some), np.array([self._loads[j.group][j.number] for j in some]))

    def _infer(self, samples: list[Joint], firsts: list[Joint], skips: list[Joint]) -> None:
        weights = np.r_[np.ones(len(samples)), np.full(len(firsts), _FIRST_WEIGHT)]
        samples = samples + firsts
        # Cores start in step and contend more than they do once they have drifted apart, so late samples count most.
        ends = np.array([self._ends[joint.group][joint.number] for joint in samples])
        latest: dict[Group, float] = {}
        for joint, end in zip(samples, ends.tolist(), strict=True):
            latest[joint.group] = max(latest.get(joint.group, 1), end)
        weights *= np.maximum((ends / [latest[joint.group] for joint in samples]) ** 4, _EARLY_WEIGHT)
        seen = np.array(
            [
                self._measured[j.group][j.number] + self._added[j.group][j.number : j.stretches[0].end].sum(0)
                for j in samples
            ]
        )
        pace, skipped = Pace(self._explain(samples), seen, weights), self._explain(skips)
        times = pace.times(skipped)[0]
        # A core that is slow only because the others crowd it catches up when they are done.
        own = _own_pace(samples, seen[:, 0] * weights, pace.fitted * weights)
        alone = np.maximum(1 - 2 * skipped.load.max(2).sum(1) / times, 0)
        times *= 1 + alone * np.array([own.get(joint.group, 1) - 1 for joint in skips])
        # Cores that run side by side err together in part, so they count for less than independent samples.
        groups = len({joint.group for joint in samples})
        left = (seen[:, 0] - pace.fitted) * weights * pace.own_share
        variance = (left**2).sum() / ((weights @ pace.fitted) ** 2 or 1) * groups**0.5
        self.doubt_cycles = math.hypot(self.doubt_cycles, times.sum() * variance**0.5 / groups)
        for joint, row in zip(skips, np.c_[times, pace.totals(skipped, times)], strict=True):
            self._added[joint.group][joint.number] = row


def _own_pace(samples: list[Joint], seen: Floats, fitted: Floats) -> dict[Group, float]:
    """How much slower than the fit each group is, as far as that stands out from the scatter of its samples."""
    groups = {group: number for number, group in enumerate(dict.fromkeys(joint.group for joint in samples))}
    # With fewer than about three of like size for each, a core that is out of step would seem slow.
    if fitted.sum() ** 2 < 2.5 * len(groups) * (fitted**2).sum() or len(groups) < 2:
        return {}
    member = np.array([groups[joint.group] for joint in samples])
    weights = np.bincount(member, fitted)
    pace = np.bincount(member, seen) / weights
    within = (fitted * (seen / fitted - pace[member]) ** 2).sum() / (len(samples) - len(groups))
    between = (weights * (pace - 1) ** 2).sum() / (len(groups) - 1)
    trust = max(1 - 2 * within / between, 0) if between else 0
    return dict(zip(groups, (1 + trust * (pace - 1)).tolist(), strict=True))
