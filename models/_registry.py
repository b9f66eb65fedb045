"""Finds a model by name. Each module describes itself in `_MODEL`."""

import importlib
from types import ModuleType
from typing import Any

from ascendsim._diagnostics import unknown_name

from . import __all__ as MODEL_NAMES
from ._model import Model

__all__ = ["MODEL_NAMES", "find_model"]


def find_model(name: str | ModuleType) -> Model[Any]:
    """`name` may be in any letter case, with hyphens for underscores, or the model's module."""
    if isinstance(name, ModuleType):
        name = name.__name__.rpartition(".")[2]
    key = name.strip().lower().replace("-", "_")
    if key not in MODEL_NAMES:
        raise unknown_name("model", name, MODEL_NAMES)
    return importlib.import_module(f"{__package__}.{key}")._MODEL  # type: ignore[no-any-return]
