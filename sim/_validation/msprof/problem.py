"""An operator as one of the models' problems."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Problem:
    family: str
    dtype: str
    shape: dict[str, Any]
    schedule: dict[str, Any] = field(default_factory=dict)
    assumed: list[str] = field(default_factory=list)  # what the export does not say, or the model lacks
    is_certain: bool = True  # false where the amount of work is itself a guess, so that the error means little
    is_vendor: bool = True
