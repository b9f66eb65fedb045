"""The quickest sound schedule that a few dozen runs can find."""

import math
import os
import shlex
import sys
from collections.abc import Mapping
from typing import Any

from .._device import Device, DeviceLike, device_names, load_device, split_config
from .._diagnostics import KernelError, UsageError, kernel_error
from .._files import StrPath
from .._progress import points_bar
from .._words import word_of
from ..modelling import split_options
from .finder import using
from .fingerprints import fingerprint
from .points import Job, Point, Runner
from .search import Keys, Space, changes, put_back, ranked, search
from .sweep import is_list, values_of
from .targets import SEQUENCE_OPTIONS, Row, Target, TargetLike
from .tuning import Tuning

BUDGET = 60
MAX_BUDGET = 10_000


def tune(
    target: TargetLike,
    *args: Any,
    device: DeviceLike | None = None,
    budget: int = BUDGET,
    seed: int = 0,
    mode: str = "estimate",
    jobs: int | None = None,
    scheduler: str | None = None,
    store: StrPath | None = None,
    check_on: Mapping[str, Any] | None = None,
    **keys: Any,
) -> Tuning:
    """Searches for the quickest schedule that has no race and no wrong value. It is never slower than a sound default.

    target: a model, a kernel with its arguments in `args`, or a function, as for `sweep`.
    keys: a list holds the values to choose from, and any other value is fixed. A model's schedule keys that are not
        given are searched too. For a kernel or a function, the first value of each list is the default.
    budget: the most points to try, the default and refused ones included.
    seed: the same seed gives the same result, with any number of workers.
    mode, jobs, scheduler, store, check_on: as for `sweep`.
    """
    job = Job(Target.of(target, args), mode, jobs, scheduler, store, check_on)
    name = job.target.subject if isinstance(job.target.subject, str) else target
    return run_tune(job, keys, device, budget, seed, os.fspath(name) if isinstance(name, str | os.PathLike) else None)


def run_tune(
    job: Job, keys: Mapping[str, Any], device: DeviceLike | None, budget: int, seed: int = 0, name: str | None = None
) -> Tuning:
    """`name` is the target as the command line would take it."""
    if type(budget) is not int or not 1 <= budget <= MAX_BUDGET:
        raise UsageError(f"budget must be a whole number from 1 to {MAX_BUDGET:,}, not {budget!r}")
    if type(seed) is not int:
        raise UsageError(f"seed must be a whole number, not {seed!r}")
    if isinstance(device, list | tuple) or "devices" in keys:
        raise UsageError("tune takes one device. For several, use compare with tune")
    device = device or job.target.default_device
    fixed = {key: value for key, value in keys.items() if not is_list(key, value)}
    lists = {key: values_of(key, value) for key, value in keys.items() if key not in fixed}
    space, chip = _space(job.target, fixed, lists, device), load_device(device, **split_config(fixed)[0])
    start = {} if job.target.is_model else {key: values[0] for key, values in space.items()}
    make, count = job.points_on(device), math.prod(map(len, space.values()))
    total = min(budget, count + job.target.is_model)
    with job.running(fingerprint(make(fixed).key, space, seed), total) as runner:
        if runner.is_finished(default := make(fixed | start)):
            print("going on from the points that were already finished", file=sys.stderr)
        contest: list[Point] = []

        def evaluate(batch: list[Keys]) -> list[tuple[float, Mapping[str, Any]]]:
            points = [make(fixed | each) for each in batch]
            for _ in filter(runner.is_finished, points):
                advance()
            runner.run(points, advance)
            # A sound default is the standard for the others' warnings, and for a kernel's outputs.
            standard = default if _time_us(runner.row(default)) < math.inf else None
            contest.extend(p for p in points if not standard or _warnings(runner, p) <= _warnings(runner, standard))
            contest.sort(key=lambda point: changes(point.shown, default.shown))  # so that ties fall as in `ranked`
            # A leader is checked at once, or the search would go on to explore its faulty neighbours.
            runner.check_leaders([contest], 1, None if job.target.is_model else standard)
            rows = [*map(runner.row, points)]
            times = [_time_us(row) if point in contest else math.inf for point, row in zip(points, rows, strict=True)]
            return [(time, (row["schedule"] or {}) | each) for time, row, each in zip(times, rows, batch, strict=True)]

        with points_bar("tune", total, 0) as advance:
            trials = search(space, start, evaluate, total, seed)
        trials = [t._replace(time=math.inf) if runner.skips_work(make(fixed | t.keys)) else t for t in trials]
        winner = ranked(trials)[0]
        chosen = {key: winner.keys[key] for key in space if key in winner.keys}
        undone = {key: make(fixed | keys) for key in chosen if (keys := put_back(chosen, key, start)) != chosen}
        runner.run(list(undone.values()), lambda: None)  # only to explain, and most have run already
    points = [make(fixed | trial.keys) for trial in trials]
    rows = [runner.row(point) | {"size": runner.size(point)} for point in points]
    if winner.time == math.inf:
        raise _failure(rows)
    without_us = {key: _time_us(runner.row(point)) for key, point in undone.items()}
    command = _command(name, fixed | chosen, device, rows[trials.index(winner)])
    return Tuning(job, chip, fixed, space, trials, rows, without_us, seed, name, command)


def _space(target: Target, fixed: Mapping[str, Any], lists: Mapping[str, list[Any]], device: DeviceLike) -> Space:
    config, params = split_config(fixed)
    sizes = {key.lower() for key in target.model.problem.model_fields} if target.is_model else set()
    for key, values in lists.items():
        if key.lower() in sizes or split_config({key: values[0]})[0]:
            raise UsageError(f"{key} has several values, but is no part of the schedule. Give it one, or use sweep")
    if not target.is_model:
        if not lists:
            raise UsageError("there is nothing to tune. Give the values to choose from, as in rows=16,32,64")
        return lists
    target.check(params | {key: values[0] for key, values in lists.items()})
    with using(target.subject) as model:
        spelt = {key.lower(): key for key in model.schedule.model_fields}
        own = {spelt.get(key.lower(), key): values for key, values in lists.items()}
        space = own | model.choices_for(split_options(params | own)[1], load_device(device, **config))
    if not space:
        raise UsageError(f"{model.name} has no choices left to search. Leave a key out, or give it several values")
    return space


def _warnings(runner: Runner, point: Point) -> set[str]:
    """A schedule that draws a new warning, as by taking the reserved part of UB, is no fair winner."""
    return {found["code"] for found in runner.row(point)["diagnostics"] if found["severity"] == "warning"}


def _time_us(row: Row) -> float:
    return math.inf if row["reason"] or row["fault"] else row["time_us"]


def _failure(rows: list[Row]) -> KernelError | UsageError:
    first = next((row for row in rows if row["fault"]), rows[0])
    if not first["fault"] and not first["diagnostics"]:
        return UsageError(first["reason"])
    cause = first["fault"] or first["reason"]
    return kernel_error("no-winner", f"each of the {len(rows)} points is refused or faulty. The first: {cause}")


def _command(name: str | None, keys: Mapping[str, Any], device: DeviceLike, row: Row) -> str | None:
    """None if the target, the device or a value exists only in Python."""
    if isinstance(device, Device):
        if device.name not in device_names() or device != load_device(device.name):
            return None
        device = device.name
    if name is None or not all(map(_can_be_typed, keys.values())):
        return None
    words = (word_of(key, value, "," if key in SEQUENCE_OPTIONS else ":") for key, value in keys.items())
    mode = ["--mode", "estimate"] * (row["simulated_fraction"] < 1)
    name = f"./{name}" if name.startswith("-") else name
    return shlex.join(["ascendsim", "run", name, *words, "--device", os.fspath(device), *mode])


def _can_be_typed(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_can_be_typed, value))
    return isinstance(value, int | float) or (isinstance(value, str) and bool(value) and "," not in value)
