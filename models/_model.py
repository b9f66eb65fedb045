"""What every model has: typed parameters, inputs, a reference, and a way to run it from `key=value` pairs."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Generic, Self, TypeVar

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ascendsim import Device, Placeholder, Result, UsageError, load_device
from ascendsim._device import DeviceLike
from ascendsim._diagnostics import unknown_name
from ascendsim._isa.machine import DT, DType
from ascendsim._isa.placeholder import as_dtype
from ascendsim._launch.options import OPTION_NAMES, Options
from ascendsim._result.tensors import describe, empty_like

__all__ = [
    "DTypeName",
    "Evaluation",
    "Model",
    "Params",
    "Positive",
    "empty_like",
    "split_options",
    "tensor_spec",
]

_KINDS = {"integer": "a whole number", "number": "a number", "boolean": "0, 1"}
_SHORT_NAMES = {DT.half: "fp16", DT.bfloat16: "bf16", DT.float: "fp32"}


def _short_name(value: Any) -> str:
    dtype = as_dtype(value)
    return _SHORT_NAMES.get(dtype, dtype.name)


Positive = Annotated[int, Field(gt=0)]
# Any spelling of a dtype, held as "fp16", "bf16", "fp32" or our own name. `as_dtype` gives the type back.
DTypeName = Annotated[str, BeforeValidator(_short_name)]


class Params(BaseModel):
    """A model's problem or schedule. Keys and words may come in any letter case, and numbers as text."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        by_case = {name.lower(): name for name in cls.model_fields}
        cleaned = {}
        for key, value in values.items():
            if key.lower() not in by_case:
                raise unknown_name("key", key, cls.model_fields)
            plain = value.item() if isinstance(value, np.generic) else value
            cleaned[by_case[key.lower()]] = plain.strip().lower() if isinstance(plain, str) else plain
        try:
            return cls.model_validate(cleaned)
        except ValidationError as error:
            problem = error.errors()[0]
            cause = problem["msg"].removeprefix("Value error, ")
            key = f"{problem['loc'][0]}={problem['input']}: " if problem["loc"] else ""
            raise UsageError(f"{key}{cause[0].lower() if key else cause[0]}{cause[1:]}") from None


def split_options(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords of a model's `run` that are for `simulate`, and the rest, which are its schedule."""
    options = {key: value for key, value in keywords.items() if key in OPTION_NAMES}
    return options, {key: value for key, value in keywords.items() if key not in options}


def tensor_spec(tensor: Any, name: str, axes: str | None, *dtypes: DType) -> tuple[tuple[int, ...], DType]:
    """The shape and dtype of a model's input, checked against `axes` such as "B H S D" and `dtypes`."""
    spec = describe(tensor, name)
    if axes is not None and spec.ndim != len(axes.split()):
        raise UsageError(f"{name} must have shape [{', '.join(axes.split())}], not {list(spec.shape)}")
    if not spec.size:
        raise UsageError(f"{name} is empty: its shape is {list(spec.shape)}")
    if as_dtype(spec.dtype) not in dtypes:
        raise UsageError(f"{name} must be {' or '.join(dtype.storage.name for dtype in dtypes)}, not {spec.dtype}")
    return spec.shape, as_dtype(spec.dtype)


@dataclass(frozen=True)
class Evaluation:
    """A model's run, with what the model knows about it."""

    result: Result
    flops: float  # useful ones: padding and masked-off work do not count
    max_error: float | None  # against the float64 reference; None if no values were computed
    tolerance: float | None

    @property
    def correct(self) -> bool | None:
        return None if self.max_error is None or self.tolerance is None else self.max_error <= self.tolerance


P = TypeVar("P", bound=Params)


@dataclass(frozen=True)
class Model(Generic[P]):
    name: str
    summary: str
    problem: type[P]  # what is computed: sizes, `dtype`, and the like
    schedule: type[Params]  # how
    inputs: Callable[[P], tuple[Placeholder, ...]]
    run: Callable[..., Result]  # (*inputs, device=, mode=, **keywords)
    reference: Callable[..., np.ndarray[Any, Any]]  # (*inputs, **keywords), in float64
    flops: Callable[[P], float]
    # The largest error that rounding explains, given the reference and the output's dtype.
    tolerance: Callable[[P, np.ndarray[Any, Any], DType], float]
    keywords: Callable[[P], dict[str, Any]] = lambda _: {}  # the part of the problem that shapes do not show
    default_device: str = "a2"

    def keys(self) -> dict[str, dict[str, Any]]:
        """Each key's default, None where the device or the other keys decide, and the values that it takes."""
        found = {}
        for params in (self.problem, self.schedule):
            for key, schema in params.model_json_schema()["properties"].items():
                form = schema.get("anyOf", [schema])[0]
                choices = form.get("enum") or [form.get("const", _KINDS.get(form.get("type"), "a dtype"))]
                found[key] = {"default": schema.get("default"), "takes": ", ".join(map(str, choices))}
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

    def evaluate(
        self, params: Mapping[str, Any], device: DeviceLike | None = None, mode: str = "full", **options: Any
    ) -> Evaluation:
        """Runs the model on seeded random inputs, and in `full` mode checks it against the reference."""
        problem, schedule = self.parse(params)
        chip: Device = load_device(device or self.default_device)
        checked = Options(mode=mode, **options)
        specs = self.inputs(problem)
        inputs: tuple[Any, ...] = specs
        if checked.mode == "full":
            if (size_bytes := sum(s.size * s.dtype.itemsize for s in specs)) > checked.max_memory_bytes // 8:
                raise UsageError(
                    f'the inputs take {size_bytes:,} bytes, too many to check. Use mode "timing" or "estimate"'
                )
            inputs = tuple(_random(spec, seed) for seed, spec in enumerate(specs))
        keywords = self.keywords(problem)
        result = self.run(*inputs, device=chip, mode=mode, **keywords, **schedule, **options)
        max_error = tolerance = None
        if checked.mode == "full":
            expected, output = self.reference(*inputs, **keywords), result.outputs[0]
            max_error = float(
                np.nan_to_num(np.abs(output.astype(np.float64) - expected), nan=math.inf, posinf=math.inf).max()
            )
            tolerance = self.tolerance(problem, expected, as_dtype(output.dtype))
        return Evaluation(result, self.flops(problem), max_error, tolerance)


def _random(spec: Placeholder, seed: int) -> np.ndarray[Any, Any]:
    generator = np.random.default_rng(seed)
    if as_dtype(spec.dtype).is_float:
        return generator.standard_normal(spec.shape, np.float32).astype(spec.dtype)
    return generator.integers(-8, 8, spec.shape, np.int8).astype(spec.dtype)
