"""A model as the tools see it: keys in, and a checked run out."""

import functools
import inspect
import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from .._device import Device, DeviceLike, load_device
from .._diagnostics import UsageError, unknown_name
from .._isa.machine import DType
from .._isa.placeholder import Placeholder, as_dtype
from .._launch.hooks import forced_options, launch_hooks
from .._launch.options import OPTION_NAMES, Options
from .._record.record import OutputError, Record
from .._result.result import Result
from .._result.tensors import describe, is_tensor
from .._result.trials import Schedules
from ._host import as_float64
from ._params import Params

_KINDS = {"integer": "a whole number", "number": "a number", "boolean": "0, 1"}

P = TypeVar("P", bound=Params)
_Arguments = ParamSpec("_Arguments")
Array = np.ndarray[Any, Any]
Tolerance = Callable[[P, Array, DType], float]
Choices = Mapping[str, Iterable[Any]]


@dataclass(frozen=True)
class Evaluation:
    """A model's run, with what the model knows about it."""

    result: Result
    flops: float  # useful ones: padding and masked-off work do not count
    errors: tuple[OutputError, ...] = ()  # one for each output; none if no values were computed

    @property
    def _worst(self) -> OutputError | None:
        def share(error: OutputError) -> float:
            return error.max_error / error.tolerance if error.tolerance else math.inf if error.max_error else 0.0

        return max(self.errors, key=share, default=None)

    @property
    def max_error(self) -> float | None:
        """That of the output which uses most of its tolerance."""
        return self._worst.max_error if self._worst else None

    @property
    def tolerance(self) -> float | None:
        """That of the same output."""
        return self._worst.tolerance if self._worst else None

    @property
    def correct(self) -> bool | None:
        """Whether every output is within its tolerance. None if no values were computed."""
        return all(error.max_error <= error.tolerance for error in self.errors) if self.errors else None


def _no_keywords(problem: Params) -> dict[str, Any]:
    """The default: the inputs show the whole problem."""
    return {}


def _as_given(problem: Params, *inputs: Any) -> Sequence[Any]:
    """The default: random values will do."""
    return inputs


@dataclass(frozen=True)
class Model(Generic[P]):
    """A host function, described so that `run`, `compare`, `sweep` and `validate` can drive it from keys alone.

    problem: the keys that say what is computed, such as sizes and `dtype`.
    schedule: the keys that say how. They go to `run` as keywords.
    inputs: the positional arguments of `run` for a problem. A `Placeholder` is a tensor whose values do not matter
        to the time, and `full` mode fills it at random. Anything else is passed as it is in every mode: use real
        arrays for tensors that steer the kernel, such as lengths and block tables.
    run: `(*inputs, device=, mode=, **keywords)`, which returns the `Result` of its launch.
    reference: `(*inputs, **keywords)` in float64: an array, or a tuple with one for each output.
    flops: the useful operations of a problem.
    tolerance: `(problem, an output's reference, its dtype)` gives the largest error that rounding explains.
        A sequence of such functions gives each output its own.
    keywords: the part of the problem that `inputs` does not show, for both `run` and `reference`. Tensors among
        them are treated as those of `inputs`.
    prepare: `(problem, *random inputs)` gives the inputs to use in `full` mode, for those that must lie in a range
        or agree with each other, such as the output and log-sum-exp that a backward pass takes.
    choices: the values worth trying for each schedule key, or a function of `(problem, device)` that gives them.
        `tune` searches these, the first keys first. Leave out keys that change the result or the inputs' layout.
        A verdict tries a few of them.
    stages: names for parts of the kernel, which a verdict then gives in place of lines. Each has patterns such as
        "V" or "FIX ub_s*": pipes and buffers, all of which an instruction must have. The first that fits counts.
    problem_of: the problem's keys, from the arguments of `run` by name. `run_of` needs it.
    """

    name: str
    summary: str
    problem: type[P]
    schedule: type[Params]
    inputs: Callable[[P], Sequence[Any]]
    run: Callable[..., Result]
    reference: Callable[..., Array | tuple[Array, ...]]
    flops: Callable[[P], float]
    tolerance: Tolerance[P] | Sequence[Tolerance[P]]
    keywords: Callable[[P], dict[str, Any]] = _no_keywords
    default_device: str = "a2"
    prepare: Callable[..., Sequence[Any]] = _as_given
    choices: Choices | Callable[[P, Device], Choices] = field(default_factory=dict, hash=False)
    stages: Mapping[str, Sequence[str]] = field(default_factory=dict, hash=False)
    problem_of: Callable[..., Mapping[str, Any]] | None = None

    def keys(self) -> dict[str, dict[str, Any]]:
        """Each key's `default`, None where the device or the other keys decide, what it `takes` and what it `means`."""
        found = {}
        for params in (self.problem, self.schedule):
            for key, schema in params.model_json_schema()["properties"].items():
                form = schema.get("anyOf", [schema])[0]
                choices = form.get("enum") or [
                    form.get("const", form.get("takes") or _KINDS.get(form.get("type"), "text"))
                ]
                takes, means = ", ".join(map(str, choices)), schema.get("description", "")
                found[key] = {"default": schema.get("default"), "takes": takes, "means": means}
        return found

    def parse(self, params: Mapping[str, Any]) -> tuple[P, dict[str, Any]]:
        """The problem, and the schedule keys that were given."""
        problem_keys = {name.lower() for name in self.problem.model_fields}
        known = [*self.problem.model_fields, *self.schedule.model_fields]
        for key in params:
            if key.lower() not in map(str.lower, known):
                raise unknown_name(f"key for {self.name}", key, known)
        problem = self.problem.parse({k: v for k, v in params.items() if k.lower() in problem_keys})
        return problem, {k: v for k, v in params.items() if k.lower() not in problem_keys}

    def choices_for(self, params: Mapping[str, Any], device: DeviceLike | None = None) -> dict[str, list[Any]]:
        """The values worth trying for each schedule key that `params` leaves open. Some mixes of them will not fit."""
        problem, given = self.parse(params)
        found, taken = self._choices(problem, load_device(device or self.default_device)), set(map(str.lower, given))
        return {key: values for key, values in found.items() if key.lower() not in taken}

    def _choices(self, problem: P, chip: Device) -> dict[str, list[Any]]:
        declared = self.choices(problem, chip) if callable(self.choices) else self.choices
        found = {}
        for key, values in declared.items():
            if key not in self.schedule.model_fields:
                raise unknown_name(f"schedule key in the choices of {self.name}:", key, self.schedule.model_fields)
            if isinstance(values, str) or not isinstance(values, Iterable):
                raise UsageError(f"the choices of {self.name} for {key} must be a list, not {values!r}")
            found[key] = list(dict.fromkeys(x.item() if isinstance(x, np.generic) else x for x in values))
        return {key: values for key, values in found.items() if values}

    def input_bytes(self, problem: P) -> int:
        """The size of the problem's tensors."""
        given = *self.inputs(problem), *self.keywords(problem).values()
        return sum(x.size * x.dtype.itemsize for x in given if isinstance(x, Placeholder | np.ndarray))

    def evaluate(
        self, params: Mapping[str, Any], device: DeviceLike | None = None, mode: str = "full", **options: Any
    ) -> Evaluation:
        """Runs the model on seeded inputs, and in `full` mode checks it against the reference."""
        problem, schedule = self.parse(params)
        chip, checked = load_device(device or self.default_device), Options(mode=mode, **options)
        inputs, keywords = self.inputs(problem), self.keywords(problem)
        again = functools.partial(self.run, *inputs, **keywords)
        if checked.mode == "full":
            if (size_bytes := self.input_bytes(problem)) > checked.max_memory_bytes // 8:
                raise UsageError(
                    f'the inputs take {size_bytes:,} bytes, too many to check. Use mode "timing" or "estimate"'
                )
            keywords = {key: filled(x, seed) for seed, (key, x) in enumerate(keywords.items(), len(inputs))}
            inputs = self.prepare(problem, *(filled(x, seed) for seed, x in enumerate(inputs)))
        result = self.run(*inputs, device=chip, mode=mode, **keywords, **schedule, **options)
        if not isinstance(result, Result):
            raise UsageError(f"`run` of {self.name} must return the Result of its launch, not {type(result).__name__}")
        result.schedule = result.schedule or self.schedule.parse(schedule)
        self._claim(result, problem, again, schedule | options)
        errors = self._errors(problem, result, self.reference(*inputs, **keywords)) if result.mode == "full" else ()
        result._record = replace(result._record, errors=errors)
        return Evaluation(result, self.flops(problem), errors)

    def _claim(self, result: Result, problem: P, again: Callable[..., Result], keywords: Mapping[str, Any]) -> None:
        """Gives `result` what the model knows. `again` runs its problem, and `keywords` were its keys and options."""
        stages = {name: (each,) if isinstance(each, str) else tuple(each) for name, each in self.stages.items()}
        result._record = replace(result._record, useful_flops=float(self.flops(problem)), stages=stages)
        chip, mode = result.device, "estimate" if result.mode == "estimate" else "timing"
        options = {key: keywords[key] for key in ("l2", "max_iterations", "max_memory_bytes") if key in keywords}
        names = {name.lower(): name for name in (*self.schedule.model_fields, "cores")}
        given = {names[key.lower()]: x for key, x in keywords.items() if key.lower() in names and x is not None}

        def timed(keys: Mapping[str, Any]) -> Record:
            # A tool that watches or steers the user's launches must not take a trial for one.
            with launch_hooks(), forced_options(None, False), warnings.catch_warnings(action="ignore"):
                return again(device=chip, mode=mode, trace=False, **options, **keys)._record

        result._schedules = Schedules(given, functools.partial(self._choices, problem, chip), timed)

    def _errors(self, problem: P, result: Result, reference: Array | tuple[Array, ...]) -> tuple[OutputError, ...]:
        references = reference if isinstance(reference, tuple | list) else (reference,)
        shapes, wanted = ([list(np.shape(x)) for x in group] for group in (result.outputs, references))
        if shapes != wanted:
            raise UsageError(f"the outputs of {self.name} have shapes {shapes}, but its reference gives {wanted}")
        rules = self.tolerance if isinstance(self.tolerance, Sequence) else [self.tolerance] * len(references)
        if len(rules) < len(references):
            raise UsageError(f"{self.name} has {len(references)} outputs, but a tolerance for only {len(rules)}")
        return tuple(
            OutputError(_distance(as_float64(output), expected), float(rule(problem, expected, as_dtype(output.dtype))))
            for output, expected, rule in zip(result.outputs, references, rules, strict=False)
        )


def run_of(
    model: Callable[[], Model[Any]],
) -> Callable[[Callable[_Arguments, Result]], Callable[_Arguments, Result]]:
    """On `run`, as `@run_of(lambda: MODEL)`: a direct call then gives a `Result` like that of `MODEL.evaluate`.

    Its `flops` are the model's, and its verdict names stages and tries keys. The model needs `problem_of`.
    """

    def decorate(run: Callable[_Arguments, Result]) -> Callable[_Arguments, Result]:
        signature = inspect.signature(run)
        rest = next((p.name for p in signature.parameters.values() if p.kind is p.VAR_KEYWORD), "")

        @functools.wraps(run)
        def claiming(*args: _Arguments.args, **keywords: _Arguments.kwargs) -> Result:
            own = model()
            if own.problem_of is None:
                raise UsageError(f"`run` of {own.name} has @run_of, so its Model needs `problem_of`")
            result, call = run(*args, **keywords), signature.bind(*args, **keywords)
            call.apply_defaults()
            named = call.arguments.pop(rest, {}) | call.arguments
            with suppress(UsageError):  # `run` may take more than the keys can say
                problem = own.problem.parse(own.problem_of(**named))
                # The result must not keep large inputs alive.
                for name, spec in zip(signature.parameters, own.inputs(problem), strict=False):
                    if isinstance(spec, Placeholder) and is_tensor(named.get(name)):
                        named[name] = describe(named[name], name)
                how = {name.lower() for name in (*own.schedule.model_fields, *OPTION_NAMES, "device")}
                what = {name: value for name, value in named.items() if name.lower() not in how}
                own._claim(
                    result, problem, functools.partial(run, **what), {k: named[k] for k in named if k not in what}
                )
            return result

        return claiming

    return decorate


def _distance(output: Array, expected: Array) -> float:
    """Equal infinities agree, as in the log-sum-exp of a row with no keys. A NaN agrees with nothing."""
    differs = output != expected
    gaps = np.abs(output[differs] - expected[differs])
    return math.inf if np.isnan(gaps).any() else float(gaps.max(initial=0.0))


def filled(spec: Any, seed: int) -> Any:
    if not isinstance(spec, Placeholder):
        return spec
    generator = np.random.default_rng(seed)
    if as_dtype(spec.dtype).is_float:
        return generator.standard_normal(spec.shape, np.float32).astype(spec.dtype)
    return generator.integers(-8, 8, spec.shape, np.int8).astype(spec.dtype)
