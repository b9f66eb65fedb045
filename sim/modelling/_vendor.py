"""The key that makes a model stand for the vendor's operator. See docs/vendor.md."""

from dataclasses import replace
from typing import Any, Literal, Self

from pydantic import Field

from .._device.vendor import vendor_cost
from .._result.result import Result
from ._params import Params


class Implementation(Params):
    """A base for the schedule of a model that can stand for one of the vendor's operators."""

    implementation: Literal["default", "vendor"] | None = Field(
        None, description="vendor takes the vendor's tiling for the keys left out, and adds its fitted costs"
    )

    @property
    def is_vendor(self) -> bool:
        """Whether the vendor's operator was asked for."""
        return self.implementation == "vendor"

    def with_defaults(self, **values: Any) -> Self:
        """A checked copy in which the keys that the caller left out have these values."""
        given = {key: value for key in self.model_fields_set if (value := getattr(self, key)) is not None}
        return self.parse(values | given)

    def charged(self, result: Result, operator: str) -> Result:
        """`result`, whose time now includes the fitted costs of the vendor's `operator`, if that was asked for."""
        if self.is_vendor:
            result.schedule = {"implementation": "vendor"} | result.schedule
            result._record = replace(result._record, vendor=vendor_cost(operator, result.device.arch))
        return result
