"""Finds the model that a tool is pointed at."""

from types import ModuleType
from typing import Any

from .. import models
from .._diagnostics import unknown_name
from ..modelling import Model


def find_model(name: str | ModuleType) -> Model[Any]:
    """`name` may be in any letter case, with hyphens for underscores, or the model's module."""
    if isinstance(name, ModuleType):
        name = name.__name__.rpartition(".")[2]
    key = name.strip().lower().replace("-", "_")
    if key not in models.__all__:
        raise unknown_name("model", name, models.__all__)
    return getattr(models, key).MODEL  # type: ignore[no-any-return]
