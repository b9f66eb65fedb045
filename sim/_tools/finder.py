"""Finds the model that a tool is pointed at: a shipped one, a user's object, or one in a user's file."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import ModuleType
from typing import Any

from .. import models
from .._diagnostics import UsageError, unknown_name
from ..modelling import Model
from .user_files import ModelFile, UserFile, user_target

ModelLike = str | os.PathLike[str] | ModuleType | Model[Any]
# As a worker is sent it: a shipped model by its name.
ModelRef = str | Model[Any] | ModelFile


def locate(subject: ModelLike) -> ModelRef | UserFile:
    """A shipped model's name may be in any letter case, with hyphens for underscores."""
    if isinstance(subject, ModuleType):
        if not isinstance(model := getattr(subject, "MODEL", None), Model):
            raise UsageError(f"the module {subject.__name__} has no `MODEL` that is an ascendsim.modelling.Model")
        subject = model
    if isinstance(subject, Model):
        shipped = sys.modules.get(f"{models.__name__}.{subject.name}")
        return subject.name if getattr(shipped, "MODEL", None) is subject else subject
    text = os.fspath(subject)
    is_package = os.path.isfile(os.path.join(text, "__init__.py"))
    if isinstance(subject, str) and (key := text.strip().lower().replace("-", "_")) in models.__all__:
        if is_package and Path(text).resolve().parent != Path(models.__file__).parent:
            print(f"note: {key} is the shipped model. For the folder here, write ./{text}", file=sys.stderr)
        return key
    if is_package or text.endswith(".py") or {":", "/", os.sep} & set(text):
        return user_target(text)
    raise unknown_name("model", text, models.__all__)


def locate_model(subject: ModelLike) -> ModelRef:
    if isinstance(found := locate(subject), UserFile):
        raise UsageError(f"{found.path} has no `{found.name or 'MODEL'}` that is an ascendsim.modelling.Model")
    return found


@contextmanager
def using(ref: ModelRef) -> Iterator[Model[Any]]:
    """The model, with a file's code running as a script's does."""
    model = getattr(models, ref).MODEL if isinstance(ref, str) else ref.load() if isinstance(ref, ModelFile) else ref
    with ref.running() if isinstance(ref, ModelFile) else nullcontext():
        yield model


def find_model(subject: ModelLike) -> Model[Any]:
    with using(locate_model(subject)) as model:
        return model
