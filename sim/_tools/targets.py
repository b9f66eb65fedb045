"""One way to run whatever a tool is pointed at: a model, a kernel, or the user's own host function."""

import difflib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from .._device import Device, DeviceLike, load_device
from .._device.loader import flatten_device
from .._device.speeds import SPEED_KEYS
from .._diagnostics import Diagnostic, KernelError, UsageError, unknown_name
from .._front.ascendc import SUFFIXES
from .._isa.placeholder import Placeholder
from .._launch.options import MODES, Options
from .._launch.simulate import launch
from .._result.result import Result
from .._workload.protocol import Launchable
from ..modelling import Evaluation, Model, split_options
from .finder import ModelLike, find_model, locate, using
from .host import call_host
from .modes import run_by_size
from .user_files import ModelFile, UserFile

TargetLike = ModelLike | Launchable | Callable[..., Result]
Row = dict[str, Any]

SEQUENCE_OPTIONS = ("trace_cores", "trace_window")  # several numbers are one value


def checked_mode(mode: Any) -> str:
    if str(mode).lower() not in (*MODES, "auto"):
        raise unknown_name("mode", mode, (*MODES, "auto"))
    return str(mode).lower()


@dataclass(frozen=True)
class Target:
    """`subject` is a `ModelRef`, a kernel or a function, and `args` are the positional arguments of the last two."""

    subject: Any
    args: Sequence[Any] = ()

    @classmethod
    def of(cls, subject: TargetLike, args: Sequence[Any] = ()) -> "Target":
        if isinstance(subject, str | os.PathLike) and os.fspath(subject).lower().endswith(SUFFIXES):
            from .._front.ascendc.program import Program
            from .programs import ProgramFile

            return cls(ProgramFile(Program(Path(subject), [*map(str, args)])))
        if isinstance(subject, str | os.PathLike | ModuleType | Model):
            found = locate(subject)
            if args and isinstance(found, UserFile):
                raise UsageError(f"{subject} takes keywords only. To pass tensors, import the function")
            # Given tensors, a model is just its host function.
            return cls(find_model(subject).run, args) if args else cls(found)
        if not isinstance(subject, Launchable) and not callable(subject):
            raise UsageError(f"expected a model, a kernel or a function that returns a Result, not {subject!r}")
        return cls(subject, args)

    @property
    def is_model(self) -> bool:
        return isinstance(self.subject, str | Model | ModelFile)

    @property
    def model(self) -> Model[Any]:
        with using(self.subject) as model:
            return model

    @property
    def default_device(self) -> str:
        if isinstance(self.subject, Launchable):
            return self.subject._defaults()[0]
        return self.model.default_device if self.is_model else "a2"

    def check(self, params: Mapping[str, Any]) -> None:
        """Refuses keys and sizes that no device could run."""
        if not self.is_model:
            return
        model, own = self.model, split_options(params)[1]
        known = *model.problem.model_fields, *model.schedule.model_fields
        refuse_near_device_keys(model.name, own, known, self.default_device)
        with using(self.subject):
            model.parse(own)

    def run(self, params: Mapping[str, Any], device: Device, mode: str) -> Evaluation:
        """`params` may hold options of `simulate` too. Mode "auto" is the most thorough one that stays quick."""
        if mode == "auto":
            return self._run_by_size(params, device)
        options, own = split_options(params)
        if self.is_model:
            with using(self.subject) as model:
                evaluation = model.evaluate(own, device, mode, **options)
            if schedules := evaluation.result._schedules:  # a verdict runs the model's code later
                evaluation.result._schedules = schedules._replace(setting=partial(using, self.subject))
            return evaluation
        if isinstance(self.subject, Launchable):
            return evaluation_of(launch(self.subject, self.args, own, device, Options(mode=mode, **options)))
        return evaluation_of(call_host(self.subject, self.args, params, device, mode))

    def _run_by_size(self, params: Mapping[str, Any], device: Device) -> Evaluation:
        if not self.is_model:
            blank = any(isinstance(arg, Placeholder) for arg in self.args)
            return self.run(params, device, "estimate" if blank else "full")
        with using(self.subject) as model:
            input_bytes = model.input_bytes(model.parse(split_options(params)[1])[0])
        # The estimate that only sizes the run must not refuse it, since `full` may find more.
        lenient = {**params, "strict": False}
        found = run_by_size(lambda mode: self.run(lenient if mode == "estimate" else params, device, mode), input_bytes)
        warned = any(diagnostic.severity == "warning" for diagnostic in found.result.diagnostics)
        if warned and params.get("strict"):
            raise KernelError(found.result.diagnostics)
        return found


def refuse_near_device_keys(owner: str, keys: Iterable[str], known: Iterable[str], device: DeviceLike) -> None:
    """For a key that is not `known`, but is the start of a device's key or a slip in one."""
    own = [key.lower() for key in known]
    for key in (key for key in keys if key.lower() not in own and len(key) > 3):
        paths: dict[str, str] = {}
        for path in (*flatten_device(load_device(device)), *SPEED_KEYS):
            paths.setdefault(path.rpartition(".")[2], path)
        starts = [name for name in paths if name.startswith(key.lower())]
        near = starts or difflib.get_close_matches(key.lower(), [*own, *paths], n=1, cutoff=0.8)
        if near and near[0] not in own:
            raise UsageError(f"{owner} has no key {key!r}. Did you mean the device key {paths[near[0]]!r}?")


def evaluation_of(result: Result) -> Evaluation:
    return Evaluation(result, result.flops, result._record.errors)


def figures(evaluation: Evaluation) -> dict[str, Any]:
    """The numbers that `run`, `compare` and `sweep` report, as plain values."""
    result, record = evaluation.result, evaluation.result._record
    tflops = evaluation.flops / result.time_us / 1e6 if result.time_us else 0.0
    peak = result.device.peak_tflops(record.cube_dtype)
    ratios, traffic = record.busy_ratios(), result.traffic()
    sides = {f"cube_{pipe}": ratio for (unit, pipe), ratio in ratios.items() if unit == "cube"}
    sides |= {f"vec_{pipe}": (r + ratios["vec1", pipe]) / 2 for (unit, pipe), r in ratios.items() if unit == "vec0"}
    return {
        "device": result.device.name,
        "mode": result.mode,
        "cycles": result.cycles,
        "time_us": result.time_us,
        **dict(zip(("low_us", "high_us"), result.time_range_us, strict=True)),
        "tflops": tflops,
        "share_of_peak": tflops / peak if record.flops else None,
        "bound": result.verdict(tries=0).bound,
        **sides,
        "gm_bytes": round(traffic["read_bytes"] + traffic["write_bytes"]),
        "l2_hit_rate": traffic["l2_hit_rate"],
        "simulated_fraction": result.simulated_fraction,
        "max_error": evaluation.max_error,
        "correct": evaluation.correct,
        "schedule": result.schedule,
        "diagnostics": [diagnostic_json(diagnostic) for diagnostic in result.diagnostics],
        "reason": None,
    }


def refusal(device: Device, error: KernelError | UsageError) -> dict[str, Any]:
    """The figures of a run that did not happen."""
    found = error.diagnostics if isinstance(error, KernelError) else []
    errors = [d for d in found if d.severity == "error"] or found
    reasons = [f"{d.code}: {d.message.splitlines()[0].rstrip(':')}" for d in errors]
    blank = dict.fromkeys(("cycles", "time_us", "low_us", "high_us", "tflops", "schedule"))
    reason = "; ".join(dict.fromkeys(reasons)) or str(error)
    return {"device": device.name, **blank, "diagnostics": [diagnostic_json(d) for d in found], "reason": reason}


def chip_notes(row: Row) -> list[str]:
    """The notes on a run's device values, and on routes that it could not take."""
    return [found["message"] for found in row["diagnostics"] if found["code"] in ("device", "gm-route")]


def diagnostic_json(diagnostic: Diagnostic) -> dict[str, Any]:
    return vars(diagnostic) | {"locations": [list(where) for where in diagnostic.locations]}
