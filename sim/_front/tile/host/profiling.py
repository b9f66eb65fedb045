"""`asc.lib.profiling`: the predicted time of each tile launch in a block of host code."""

import csv
import statistics
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple, Self

from ...._files import StrPath
from ...._result.result import Result

__all__ = ["Profiler", "ProfilingResult", "Task", "task_time_median"]


class Task(NamedTuple):
    """One launch. `duration` is in microseconds."""

    id: int
    name: str
    type: str
    duration: float


class ProfilingResult(NamedTuple):
    """The launches of one `profile` block, and the folder that holds them, if they were kept."""

    tasks: list[Task]
    run_id: str
    stored_at: Path | None


_open: ContextVar[tuple[list[Task], ...]] = ContextVar("profiles", default=())


def record(name: str, result: Result) -> None:
    """Adds a launch to each open profile."""
    for tasks in _open.get():
        tasks.append(Task(len(tasks), name, "AI_CORE", result.time_us))


class Profiler:
    """Collects the launches in `with profiler.profile():`. `result_path` is a folder for the runs that are kept."""

    def __init__(self, result_path: StrPath | None = None) -> None:
        self.result_path = result_path
        self._last: ProfilingResult | None = None

    @contextmanager
    def profile(
        self, device_id: int | None = None, cleanup: bool = True, metrics: Any = None, profile_types: Any = None
    ) -> Iterator[Self]:
        """With a `result_path` and `cleanup=False`, the tasks also go to `tasks.csv` in a new folder there."""
        tasks: list[Task] = []
        token = _open.set((*_open.get(), tasks))
        try:
            yield self
        finally:
            _open.reset(token)
        run_id, folder = uuid.uuid4().hex, None
        if self.result_path is not None and not cleanup:
            (folder := Path(self.result_path, run_id)).mkdir(parents=True)
            with (folder / "tasks.csv").open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([("id", "name", "type", "duration_us"), *tasks])
        self._last = ProfilingResult(tasks, run_id, folder)

    @property
    def last_result(self) -> ProfilingResult:
        """What the latest `profile` block collected."""
        if self._last is None:
            raise RuntimeError("nothing has been profiled yet. Launch a kernel inside `with profiler.profile():`")
        return self._last


def task_time_median(tasks: Sequence[Task], name: str | None = None, skip: int = 0) -> float:
    """In microseconds, of the tasks of one name, by default the first. `skip` drops some, if any would remain."""
    times = [task.duration for task in tasks if task.name == (name or tasks[0].name)]
    if not times:
        raise ValueError(f"no task is named {name!r}" if tasks else "there are no tasks: no kernel was launched")
    return round(statistics.median(times[skip:] or times), 3)
