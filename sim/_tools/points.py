"""What `sweep` and `tune` share: points that are run on workers, kept in a store, ranked and checked."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import UUID, uuid4

from .._device import Device, DeviceLike, load_device, split_config
from .._diagnostics import KernelError, KernelWarning, UsageError
from .._files import StrPath, noting_sources
from .._launch.hooks import in_series
from .._launch.repeats import Series
from .._workload.protocol import Launchable
from .checking import check_point, fault_of, outcome, unwritten_of
from .fingerprints import fingerprint, note_user_modules
from .host import BadCall
from .journal import Journal, cached_journal
from .targets import Row, Target, checked_mode, figures, refusal
from .workers import Workers, workers_for

if TYPE_CHECKING:
    import pandas as pd


class Point(NamedTuple):
    key: str
    shown: dict[str, Any]  # its columns in the table
    device: Device  # before the device keys among them

    def settings(self) -> tuple[dict[str, Any], Device]:
        config, params = split_config(self.shown)
        return params, load_device(self.device, **config)


@dataclass(frozen=True)
class Job:
    """What is run, and how."""

    target: Target
    mode: str = "estimate"
    jobs: int | None = None
    scheduler: str | None = None
    store: StrPath | None = None
    check_on: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "mode", checked_mode(self.mode))
        if not isinstance(self.check_on, Mapping | None):
            raise UsageError(f'check_on is a dict of keys, such as {{"rows": 256}}, not {self.check_on!r}')
        if self.check_on:
            self.target.check(self.check_on)

    def points_on(self, device: DeviceLike) -> Callable[[Mapping[str, Any]], Point]:
        """Makes the point that has some keys."""
        chip = load_device(device)
        base = fingerprint(self.target.subject, self.target.args, self.mode, chip.model_dump(exclude={"provenance"}))
        return lambda shown: Point(fingerprint(base, sorted(shown.items())), dict(shown), chip)

    @contextmanager
    def running(self, name: str, most_points: int) -> Iterator["Runner"]:
        """Without a store, `name` tells this job's finished points from another's."""
        with workers_for(self.target.subject, self.jobs, self.scheduler, most_points) as workers:
            journal = Journal(self.store) if self.store else cached_journal(name)
            yield Runner(self, journal, workers)
        if journal.path and not self.store:
            journal.path.unlink(missing_ok=True)


@dataclass
class Runner:
    job: Job
    journal: Journal
    workers: Workers
    _checks: dict[str, Row] = field(default_factory=dict)
    _outdone: set[str] = field(default_factory=set)
    _id: UUID = field(default_factory=uuid4)

    def is_finished(self, point: Point) -> bool:
        return point.key in self.journal.rows

    def run(self, points: Sequence[Point], advance: Callable[[], None]) -> None:
        task = partial(_run_point, self.job.target, self.job.mode, self._id)
        self._do({point.key: (point, task) for point in points}, advance)

    def size(self, point: Point) -> dict[str, Any]:
        """Its `instructions`, `flops`, `cores` and the shapes of its `outputs`. Empty if it was refused."""
        return self.journal.rows[point.key].get("size", {})  # type: ignore[no-any-return]

    def row(self, point: Point) -> Row:
        """Its keys, its figures and what is known of its soundness."""
        row = {key: value for key, value in self.journal.rows[point.key].items() if key != "size"}
        row["device"] = point.device.label  # without the point's own keys, which have their columns
        if row["reason"] or not point.shown.get("checks", True):
            return point.shown | row | outcome(False, fault=fault_of(row | {"diagnostics": []}))
        own = outcome(row["mode"] == "full", None, fault_of(row), unwritten_of(row))
        return point.shown | row | own | self._checks.get(point.key, {})

    def skips_work(self, point: Point) -> bool:
        """Whether it writes part of an output, which another point was seen to write whole."""
        return point.key in self._outdone

    def order(self, point: Point) -> tuple[bool, bool, bool, float]:
        """The quickest first; after the sound points those that skip work, then faulty ones, and refused ones last."""
        row = self.row(point)
        time_us = math.inf if row["time_us"] is None else row["time_us"]
        return bool(row["reason"]), bool(row["fault"]), self.skips_work(point), time_us

    def check_leaders(self, groups: Sequence[Sequence[Point]], count: int, baseline: Point | None = None) -> None:
        """Goes down each group until its `count` first points have been checked and have no fault."""
        target, check_on = self.job.target, self.job.check_on or {}
        first = baseline and baseline.settings()[0]

        def is_due(point: Point) -> bool:
            row = self.row(point)
            if point.key in self._checks or row["reason"] or row["fault"] or not point.shown.get("checks", True):
                return False
            return not row["checked"] or (baseline is not None and point.key != baseline.key)

        while due := [point for group in groups for point in self._leaders(group, count) if is_due(point)]:
            tasks = {}
            for point in due:
                against = first if baseline and point.key != baseline.key else None
                check = partial(check_point, target, row=self.journal.rows[point.key], check_on=check_on)
                tasks[fingerprint(point.key, check_on, against)] = point, partial(check, baseline=against)
            self._do(tasks, lambda: None)
            self._checks |= {point.key: self.journal.rows[key] for key, (point, _) in tasks.items()}

    def _leaders(self, group: Sequence[Point], count: int) -> list[Point]:
        """If one leaves output unwritten, the slowest point comes too, to show whether all do."""
        rows = {point.key: self.row(point) for point in group}
        sound = [point for point in group if not (rows[point.key]["reason"] or rows[point.key]["fault"])]
        in_part = {point.key for point in sound if rows[point.key]["unwritten"]}
        if any(rows[point.key]["checked"] and point.key not in in_part for point in sound):
            self._outdone |= in_part
        ranked = sorted(sound, key=self.order)
        return ranked[:count] + ranked[count:][-1:] * bool(in_part - self._outdone)

    def _do(self, tasks: Mapping[str, tuple[Point, Callable[..., Row]]], advance: Callable[[], None]) -> None:
        """Each task takes its point's keys and device. Those in the store are not run again."""
        own = not isinstance(self.job.target.subject, str)
        pending = [partial(_attempt, key, *task, own) for key, task in tasks.items() if key not in self.journal.rows]
        if pending:
            with closing(self.workers(pending)) as finished:  # type: ignore[type-var]
                for key, row, sources in finished:
                    point = tasks[key][0]
                    self.journal.add(key, point.shown | {"device": point.device.name}, row, sources)
                    advance()


def _attempt(key: str, point: Point, task: Callable[..., Row], is_users: bool) -> tuple[str, Row, dict[str, str]]:
    # The warnings are in the row.
    with warnings.catch_warnings(action="ignore", category=KernelWarning), noting_sources() as sources:
        try:
            row = task(*point.settings())
        except BadCall:
            raise
        except (KernelError, UsageError) as error:
            row = refusal(point.device, error)
        if is_users:
            note_user_modules()
    return key, row, sources


@lru_cache(1)
def _series_of(runner: UUID) -> Series:
    """One in each worker."""
    return Series()


def _run_point(target: Target, mode: str, runner: UUID, params: Mapping[str, Any], device: Device) -> Row:
    # A user's host code may change what a kernel reads besides its arguments.
    with in_series(_series_of(runner) if isinstance(target.subject, str | Launchable) else None):
        evaluation = target.run({"trace_cores": 0, **params}, device, mode)
    record, outputs = evaluation.result._record, [list(output.shape) for output in evaluation.result.outputs]
    size = {"instructions": record.instructions, "flops": record.flops, "cores": record.cores, "outputs": outputs}
    return figures(evaluation) | {"size": size}


def as_table(rows: Sequence[Row]) -> "pd.DataFrame":
    import pandas as pd

    table, last = pd.DataFrame(rows).drop(columns=["diagnostics", "schedule"]), ["fault", "reason"]
    kinds: dict[str, Any] = {"cycles": "Int64", "place": "Int64", "time_us": float, "tflops": float}
    return table[[*table.columns.drop(last), *last]].astype(kinds)
