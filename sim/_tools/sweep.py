"""Every combination of some shapes, schedules and config values, in parallel."""

import itertools
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd

from .._device import Device, DeviceLike, load_device, split_config
from .._diagnostics import KernelError, KernelWarning, UsageError
from .._files import StrPath, noting_sources
from .host import BadCall
from .journal import Journal, cached_journal, fingerprint
from .progress import points_bar
from .targets import SEQUENCE_OPTIONS, Target, TargetLike, checked_mode, figures, refusal
from .workers import worker_pool

MAX_POINTS = 100_000
_CONNECT_SECONDS = 10
Row = dict[str, Any]


class Point(NamedTuple):
    key: str
    shown: dict[str, Any]  # its columns in the table
    params: dict[str, Any]
    device: Device


def sweep(
    target: TargetLike,
    *args: Any,
    device: DeviceLike | Sequence[DeviceLike] | None = None,
    mode: str = "estimate",
    jobs: int | None = None,
    scheduler: str | None = None,
    store: StrPath | None = None,
    **axes: Any,
) -> pd.DataFrame:
    """Runs every combination of `axes`, and returns a row for each, the quickest first.

    target: a model (its name, file, module or `Model`); a kernel, with its arguments in `args`; or a function that
        launches a kernel and returns the `Result`. Each gets the point's values as keywords.
    axes: a list is swept and any other value is fixed. Device keys, such as `clock_mhz` or `gm__l2_tbps`,
        change the chip. `device` may be a list too.
    mode: "estimate" is exact for small runs, and extrapolates large ones.
    jobs: local processes; by default one per core.
    scheduler: the address of a Dask scheduler to run on instead.
    store: a file that keeps finished points. Without one they are kept only until the sweep completes.

    A point that the chip refuses is a row with a `reason`.
    """
    rows = sweep_rows(Target.of(target, args), axes, device, mode, jobs, scheduler, store)
    return as_table(rows)


def as_table(rows: list[Row]) -> pd.DataFrame:
    table = pd.DataFrame(rows).drop(columns=["diagnostics", "schedule"])
    return table[[*table.columns.drop("reason"), "reason"]].astype(
        {"cycles": "Int64", "time_us": float, "tflops": float}
    )


def sweep_rows(
    target: Target,
    axes: Mapping[str, Any],
    device: DeviceLike | Sequence[DeviceLike] | None,
    mode: str,
    jobs: int | None,
    scheduler: str | None,
    store: StrPath | None,
) -> list[Row]:
    if jobs is not None and (not isinstance(jobs, int) or (jobs < 1 and jobs != -1)):
        raise UsageError(f"jobs must be at least 1, not {jobs!r}")
    if "devices" in axes:
        raise UsageError('sweep takes its list under the name device: device=["a2", "351x"]')
    mode = checked_mode(mode)
    identity = fingerprint(target.subject, target.args, mode)
    points = _points(target, identity, axes, _values("device", device or target.default_device))
    journal = Journal(store) if store else cached_journal(fingerprint([point.key for point in points]))
    pending = [point for point in points if point.key not in journal.rows]
    by_key = {point.key: point for point in pending}
    with points_bar(len(points), len(points) - len(pending)) as advance:
        finished = _on_cluster(target, mode, pending, scheduler) if scheduler else _locally(target, mode, pending, jobs)
        with closing(finished):  # type: ignore[type-var]
            for key, row in finished:
                journal.add(key, by_key[key].shown | {"device": by_key[key].device.name}, row)
                advance()
    if journal.path and not store:
        journal.path.unlink(missing_ok=True)
    rows = [point.shown | journal.rows[point.key] for point in points]
    return sorted(rows, key=lambda row: math.inf if row["time_us"] is None else row["time_us"])


def _values(name: str, value: Any) -> list[Any]:
    if name in SEQUENCE_OPTIONS or not isinstance(value, list | tuple | range | set | Iterator | np.ndarray):
        return [value]
    items = list(itertools.islice(value, MAX_POINTS + 1))
    if not 0 < len(items) <= MAX_POINTS:
        raise UsageError(f"{name} has {f'more than {MAX_POINTS:,}' if items else 'no'} values to sweep")
    return [item.item() if isinstance(item, np.generic) else item for item in items]


def _points(target: Target, identity: str, axes: Mapping[str, Any], devices: list[DeviceLike]) -> list[Point]:
    choices = {name: _values(name, value) for name, value in axes.items()}
    if (count := len(devices) * math.prod(map(len, choices.values()))) > MAX_POINTS:
        raise UsageError(f"the sweep has {count:,} points, and the limit is {MAX_POINTS:,}. Split it")
    points: dict[str, Point] = {}
    for chip, *values in itertools.product([load_device(name) for name in devices], *choices.values()):
        shown = dict(zip(choices, values, strict=True))
        config, params = split_config(shown)
        target.check(params)
        variant = load_device(chip, **config)
        key = fingerprint(identity, sorted(params.items()), variant.model_dump_json(exclude={"provenance"}))
        points.setdefault(key, Point(key, shown, params, variant))
    return list(points.values())


def _run_point(target: Target, mode: str, point: Point) -> tuple[str, Row]:
    # The warnings are in the row.
    with warnings.catch_warnings(action="ignore", category=KernelWarning), noting_sources() as sources:
        try:
            row = figures(target.run({"trace_cores": 0} | point.params, point.device, mode))
        except BadCall:
            raise
        except (KernelError, UsageError) as error:
            row = refusal(point.device, error)
    return point.key, row | {"sources": sources}


def _locally(target: Target, mode: str, points: list[Point], jobs: int | None) -> Iterator[tuple[str, Row]]:
    workers = min(joblib.cpu_count() if jobs in (None, -1) else jobs, max(len(points), 1))
    # Large arrays are copied, not mapped: a read-only map would reach the user's function as another type.
    parallel = worker_pool(workers, target.subject, max_nbytes=None)
    try:
        yield from parallel(joblib.delayed(_run_point)(target, mode, point) for point in points)
    except BrokenExecutor:
        raise UsageError(
            "a worker process died, perhaps for lack of memory. Try fewer jobs; the finished points are kept"
        ) from None


def _on_cluster(target: Target, mode: str, points: list[Point], address: str) -> Iterator[tuple[str, Row]]:
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise UsageError('a sweep on a cluster needs Dask: pip install ".[dask]" in a clone of ascendsim') from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
        except TimeoutError:
            raise UsageError(f"the Dask scheduler at {address} has no workers") from None
        # In a closure, so that Dask does not search the arguments for tasks of its own.
        tasks: list[Callable[[], Any]] = [lambda point=point: _run_point(target, mode, point) for point in points]  # type: ignore[misc]
        for future in as_completed([client.submit(task, pure=False) for task in tasks], loop=client.loop):
            yield future.result()
