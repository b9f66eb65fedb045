"""From a launch to a predicted time. Nothing here can see a row's id, source or measured values."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from joblib import cpu_count, delayed

from .. import models
from .._device import Device, load_device
from .._device.vendor import vendor_cost
from .._diagnostics import KernelError, KernelWarning, UsageError, unknown_name
from .._result.result import Result
from .._tools.finder import ModelRef, using
from .._tools.user_files import UserFile
from .._tools.workers import worker_pool
from .._views.ranges import Traits, measured_runs
from .methods import is_host_timed, l2_state
from .own_models import run_function
from .pipe_ratios import pipe_ratios
from .rows import FAMILIES, Launch

_SIZES = ("M", "N", "K", "Sq", "Skv", "rows", "cols")  # a row must state those that its model has

# Called with the runs finished and their total.
Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Prediction:
    time_us: float
    cycles: int
    cores: int
    ratios: Mapping[str, float]  # of the pipes of the units that did work
    traits: Traits

    @cached_property
    def range_us(self) -> tuple[float, float]:
        return measured_runs().range_us(self.traits, self.time_us)


def operator_of(launch: Launch) -> str:
    return FAMILIES.get(launch.family, launch.family)


def overhead_us(launch: Launch, device: Device, cores: int) -> float:
    warm = l2_state(launch.method) == "warm"
    return device.launch_overhead_us(cores, host_timed=is_host_timed(launch.method), warm=warm)


def time_us(launch: Launch, device: Device, cycles: float, cores: int) -> float:
    """What the row's timer would show for a run of this length."""
    kernel_us = cycles / device.clock_mhz
    if launch.is_vendor:
        kernel_us = vendor_cost(operator_of(launch), device.arch).time_us(kernel_us)
    return kernel_us + overhead_us(launch, device, cores)


def device_for(launch: Launch, chosen: Device | None, overrides: Mapping[str, Any]) -> Device:
    """The row's device, or `chosen` in its place, with the row's own core count and clock."""
    if not launch.device and chosen is None:
        raise UsageError("it names no device. Fill in the device column, or pass --device")
    own = load_device(launch.device or chosen or "")
    base = chosen or own
    if own.arch != base.arch:
        raise UsageError(f"it was measured on {own.arch}, and {base.name} is {base.arch}")
    stated = {"cube_cores": launch.cube_cores or own.cube_cores, "clock_mhz": launch.clock_mhz or own.clock_mhz}
    changes = {key: value for key, value in stated.items() if value != getattr(base, key)}
    return load_device(base, **{**changes, **overrides})


def _model_of(launch: Launch) -> ModelRef | UserFile:
    """A table is data: whatever it says, it never causes a file to be run."""
    if launch.model is not None:
        return launch.model
    if (name := operator_of(launch)) in models.__all__:
        return name
    if ".py:" in launch.family:
        raise UsageError(f"a table alone never runs a file. Add --model {launch.family.rpartition(':')[0]}")
    unknown = str(unknown_name("family", launch.family, [*FAMILIES, *models.__all__])).partition(" Choose from")[0]
    raise UsageError(f"{unknown} For a model of your own, add --model FILE.py")


def predict(launch: Launch, device: Device) -> Prediction:
    ref = _model_of(launch)
    pairs = [*launch.shape, *launch.schedule, *[("dtype", launch.dtype)] * bool(launch.dtype)]
    params = dict(pairs)
    if "vendor" in params or "unknown" in params.values():
        raise UsageError("its schedule is not known. For the vendor's operator, write implementation=vendor")
    for key, value in pairs:
        if not value:
            raise UsageError(f"{key!r} is not of the form key=value")
        if params[key] != value:
            raise UsageError(f"{key} is given as both {value} and {params[key]}")
    with warnings.catch_warnings(action="ignore", category=KernelWarning):
        given = params, device, l2_state(launch.method)
        result = run_function(ref, *given) if isinstance(ref, UserFile) else _run_model(ref, *given, launch.is_vendor)
    record = result._record
    predicted_us = time_us(launch, device, record.cycles, record.cores)
    return Prediction(predicted_us, record.cycles, record.cores, pipe_ratios(record), Traits.of(record))


def _run_model(ref: ModelRef, params: Mapping[str, str], device: Device, l2: str, vendor: bool) -> Result:
    with using(ref) as model:
        if missing := [size for size in _SIZES if size in model.problem.model_fields and size.lower() not in params]:
            raise UsageError(f"its shape lacks {', '.join(missing)}")
        if vendor and "implementation" in model.schedule.model_fields:
            params = {**params, "implementation": "vendor"}
        return model.evaluate(params, device, "estimate", trace_cores=0, l2=l2).result


def _attempt(index: int, launch: Launch, device: Device) -> tuple[int, Prediction | str]:
    try:
        return index, predict(launch, device)
    except UsageError as error:
        return index, str(error).partition(" Choose from")[0]  # too long to repeat on every row
    except KernelError as error:
        return index, error.diagnostics[0].message


def predict_all(
    runs: Sequence[tuple[Launch, Device]], jobs: int | None, progress: Progress | None
) -> list[Prediction | str]:
    """A prediction for each run, or the reason why it cannot be built. Runs start in the order given."""
    if jobs is not None and jobs < 1:
        raise UsageError(f"jobs must be at least 1, not {jobs}")
    workers = min(jobs or cpu_count(), len(runs)) or 1
    pool = worker_pool(workers, *(launch.model for launch, _ in runs))
    finished: Iterator[tuple[int, Prediction | str]] = pool(delayed(_attempt)(i, *run) for i, run in enumerate(runs))
    outcomes: dict[int, Prediction | str] = {}
    if progress:
        progress(0, len(runs))
    for index, outcome in finished:
        outcomes[index] = outcome
        if progress:
            progress(len(outcomes), len(runs))
    return [outcomes[index] for index in range(len(runs))]
