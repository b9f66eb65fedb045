"""The keys of a model: typed, described, and read from `key=value` pairs."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Self, get_args

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, WithJsonSchema

from .._device import split_config
from .._diagnostics import UsageError, unknown_name
from .._isa.machine import DT
from .._isa.placeholder import as_dtype
from .._words import sized

_SHORT_NAMES = {DT.half: "fp16", DT.bfloat16: "bf16", DT.float: "fp32"}


def _short_name(value: Any) -> str:
    dtype = as_dtype(value)
    return _SHORT_NAMES.get(dtype, dtype.name)


def _takes_number(annotation: Any) -> bool:
    return annotation in (int, float) or any(map(_takes_number, get_args(annotation)))


Positive = Annotated[int, Field(gt=0)]
# Any spelling of a dtype, held as "fp16", "bf16", "fp32" or our own name. `as_dtype` gives the type back.
DTypeName = Annotated[str, BeforeValidator(_short_name), WithJsonSchema({"type": "string", "takes": "a dtype"})]


class Params(BaseModel):
    """A model's problem or schedule, as a pydantic class. A field's `description` says what its key means.

    Keys and words may come in any letter case, and numbers as text, such as "4k".
    "auto" stands for a default of None.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Checks `values`, and raises a `UsageError` that names the first bad key."""
        by_case = {name.lower(): name for name in cls.model_fields}
        cleaned = {}
        for key, value in values.items():
            if key.lower() not in by_case:
                if split_config({key: value})[0]:
                    raise UsageError(f"{key} is a device key. Pass device=ascendsim.load_device(name, {key}=...)")
                raise unknown_name("key", key, cls.model_fields)
            plain = value.item() if isinstance(value, np.generic) else value
            name, word = by_case[key.lower()], plain.strip().lower() if isinstance(plain, str) else None
            if word != "auto" or cls.model_fields[name].default is not None:
                is_number = _takes_number(cls.model_fields[name].annotation)
                cleaned[name] = plain if word is None else sized(word) if is_number else word
        try:
            return cls.model_validate(cleaned)
        except ValidationError as error:
            problem = error.errors()[0]
            cause = problem["msg"].removeprefix("Value error, ")
            key = f"{problem['loc'][0]}={problem['input']}: " if problem["loc"] else ""
            raise UsageError(f"{key}{cause[0].lower() if key else cause[0]}{cause[1:]}") from None

    def with_values(self, **values: Any) -> Self:
        """A checked copy with these keys changed: the way to fill in what was chosen, for `Result.schedule`."""
        return self.parse(dict(self) | values)

    def smaller(self) -> dict[str, Any]:
        """The keys to change for a problem of about half the size, on which a schedule can be checked; or none.

        It halves the first whole number above 1,024, or else the largest above 64. Override it if that breaks a rule
        of your kernel, or shortens the loop in which a race would show.
        """
        sizes = {key: value for key, value in self if isinstance(value, int) and value > 64}
        for key in sorted(sizes, key=lambda key: -min(sizes[key], 1025)):
            with suppress(UsageError):
                self.with_values(**(half := {key: (sizes[key] + 1) // 2}))
                return half
        return {}
