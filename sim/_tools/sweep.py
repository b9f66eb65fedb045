"""Every combination of some shapes, schedules and config values, in parallel."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._device import DeviceLike, load_device, split_config, told_apart
from .._diagnostics import UsageError
from .._files import StrPath
from .._progress import points_bar
from ..modelling import split_options
from .finder import using
from .fingerprints import fingerprint
from .points import Job, Point, Runner, as_table
from .targets import SEQUENCE_OPTIONS, Row, Target, TargetLike

if TYPE_CHECKING:
    import pandas as pd

MAX_POINTS = 100_000
_LEADERS = 3  # that are checked. Of several shapes or devices, only the first of each is
_DEVICES_TRIED = 100  # before the start. A bad value among any further ones is a refused row
Ties = Sequence[str] | Sequence[Sequence[str]]
Axis = tuple[str, ...]  # keys that move together


class Swept(NamedTuple):
    rows: list[Row]
    axes: dict[Axis, list[tuple[Any, ...]]]  # those with several values
    shape_keys: list[str]  # rows are ranked together only if they agree on these


def sweep(
    target: TargetLike,
    *args: Any,
    device: DeviceLike | Sequence[DeviceLike] | None = None,
    mode: str = "estimate",
    jobs: int | None = None,
    scheduler: str | None = None,
    store: StrPath | None = None,
    tie: Ties = (),
    check_on: Mapping[str, Any] | None = None,
    **axes: Any,
) -> "pd.DataFrame":
    """Runs every combination of `axes`, and returns a row for each. Within each shape the quickest comes first.

    target: a model (its name, file, module or `Model`); a kernel, with its arguments in `args`; or a function that
        launches a kernel and returns the `Result`. Each gets the point's values as keywords.
    axes: a list is swept and any other value is fixed. Device keys, such as `clock_mhz` or `gm__l2_tbps`,
        change the chip. `device` may be a list too.
    mode: "estimate" is exact for small runs, and extrapolates large ones.
    jobs: local processes; by default one per core.
    scheduler: the address of a Dask scheduler to run on instead.
    store: a file that keeps finished points. Without one they are kept only until the sweep completes.
    tie: keys whose lists are gone through in step, such as ["Sq", "Skv"], or several such groups. A key with no
        list of its own takes the first one's.
    check_on: the keys of a smaller problem on which to check the leading points. A model finds one by itself.

    The leading points are checked for races and wrong values. One that fails has a `fault` and follows the sound
    ones. A point that the chip refuses has a `reason`.
    """
    job = Job(Target.of(target, args), mode, jobs, scheduler, store, check_on)
    return as_table(run_sweep(job, axes, device, tie).rows)


def run_sweep(job: Job, keys: Mapping[str, Any], device: DeviceLike | Sequence[DeviceLike] | None, tie: Ties) -> Swept:
    if "devices" in keys:
        raise UsageError('sweep takes its list under the name device: device=["a2", "351x"]')
    axes = _axes({name: values_of(name, value) for name, value in keys.items()}, tie)
    points = _points(job, axes, values_of("device", device or job.target.default_device))
    axes = {axis: values for axis, values in axes.items() if len(values) > 1}
    with job.running(fingerprint([point.key for point in points]), len(points)) as runner:
        with points_bar("sweep", len(points), sum(map(runner.is_finished, points))) as advance:
            runner.run(points, advance)
        shape_keys = [key for axis in axes if _sets_shape(axis, axes, points, runner) for key in axis]
        shapes = _grouped(points, lambda point: _text(point, shape_keys))
        contests = [contest for shape in shapes for contest in _contests(shape)]
        runner.check_leaders(contests, _LEADERS if len(contests) == 1 else 1)
    ranked = sorted((sorted(shape, key=runner.order) for shape in shapes), key=lambda shape: runner.order(shape[0]))
    return Swept([row for shape in ranked for row in _placed([*map(runner.row, shape)])], axes, shape_keys)


def is_list(name: str, value: Any) -> bool:
    return name not in SEQUENCE_OPTIONS and isinstance(value, list | tuple | range | set | Iterator | np.ndarray)


def values_of(name: str, value: Any) -> list[Any]:
    if not is_list(name, value):
        return [value]
    items = list(itertools.islice(value, MAX_POINTS + 1))
    if not 0 < len(items) <= MAX_POINTS:
        raise UsageError(f"{name} has {f'more than {MAX_POINTS:,}' if items else 'no'} values to try")
    return [item.item() if isinstance(item, np.generic) else item for item in items]


def _axes(lists: Mapping[str, list[Any]], tie: Any) -> dict[Axis, list[tuple[Any, ...]]]:
    groups = [tie] if isinstance(tie, list | tuple) and tie and isinstance(tie[0], str) else tie
    if not isinstance(groups, list | tuple) or not all(
        isinstance(group, list | tuple) and len(group) > 1 and all(isinstance(key, str) for key in group)
        for group in groups
    ):
        raise UsageError(f'tie takes two or more keys, such as ["Sq", "Skv"], not {tie!r}')
    spelt = {key.lower(): key for key in lists}
    tied = [tuple(key if key in lists else spelt.get(key.lower(), key) for key in group) for group in groups]
    axis_of = {key: axis for axis in tied for key in axis}
    if len(axis_of) < sum(map(len, tied)):
        raise UsageError("a key is tied twice. Name all the keys that move together in one group")
    axes = {}
    for axis in dict.fromkeys([*(axis_of.get(key, (key,)) for key in lists), *tied]):
        given = [lists[key] for key in axis if key in lists]
        if len(set(map(len, given))) != 1:
            counts = ", ".join(f"{key} has {len(lists.get(key, ()))}" for key in axis)
            raise UsageError(f"tied keys need lists of one length, but {counts}")
        axes[axis] = list(zip(*(lists.get(key, given[0]) for key in axis), strict=True))
    return axes


def _points(job: Job, axes: Mapping[Axis, list[tuple[Any, ...]]], devices: list[DeviceLike]) -> list[Point]:
    if (count := len(devices) * math.prod(map(len, axes.values()))) > MAX_POINTS:
        raise UsageError(f"the sweep has {count:,} points, and the limit is {MAX_POINTS:,}. Split it")
    names = [key for axis in axes for key in axis]
    mixes = [dict(zip(names, itertools.chain(*values), strict=True)) for values in itertools.product(*axes.values())]
    _refuse_early(job.target, mixes, devices)
    points = (make(mix) for make in map(job.points_on, told_apart(map(load_device, devices))) for mix in mixes)
    return list({point.key: point for point in points}.values())


def _refuse_early(target: Target, mixes: Sequence[Mapping[str, Any]], devices: Sequence[DeviceLike]) -> None:
    parts = [split_config(mix) for mix in mixes]
    configs = list({repr(config): config for config, _ in parts}.values())
    for device in devices:
        for config in (*configs[:: math.ceil(len(configs) / _DEVICES_TRIED)], configs[-1]):
            load_device(device, **config)
    target.check(parts[0][1])
    if target.is_model:
        with using(target.subject) as model:
            for params in {repr(params): params for _, params in parts}.values():
                model.parse(split_options(params)[1])


def _text(point: Point, keys: Iterable[str]) -> str:
    return repr([point.shown[key] for key in keys])


def _grouped(points: Iterable[Point], by: Callable[[Point], Hashable]) -> list[list[Point]]:
    groups = defaultdict(list)
    for point in points:
        groups[by(point)].append(point)
    return list(groups.values())


def _contests(shape: list[Point]) -> list[list[Point]]:
    """The groups of one shape's points whose leaders a reader would pick."""
    if len(shape) == 1:
        return []
    return by_device if len(by_device := _grouped(shape, lambda point: id(point.device))) < len(shape) else [shape]


def _sets_shape(axis: Axis, axes: Iterable[Axis], points: Sequence[Point], runner: Runner) -> bool:
    """A model says which keys are its problem's. For a kernel, they are those that change an output's shape."""
    if (target := runner.job.target).is_model:
        return bool({key.lower() for key in axis} & {key.lower() for key in target.model.problem.model_fields})
    others = [key for other in axes if other != axis for key in other]
    lines = _grouped(filter(runner.size, points), lambda point: (id(point.device), _text(point, others)))
    return any(len({repr(runner.size(point)["outputs"]) for point in line}) > 1 for line in lines)


def _placed(rows: Sequence[Row]) -> list[Row]:
    """Rows in order, each with its `place`. A faulty or refused one has none."""
    return [row | {"place": None if row["reason"] or row["fault"] else n} for n, row in enumerate(rows, 1)]
