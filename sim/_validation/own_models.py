"""The user's own models and functions as the families of rows.

A table is data: whatever it says, only a file that the command line names is ever run.
"""

import ast
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from .._device import Device
from .._diagnostics import UsageError
from .._launch.hooks import forced_options
from .._result.result import Result
from .._tools.finder import ModelRef, find_model, locate, locate_model
from .._tools.user_files import ModelFile, UserFile, user_target
from .._words import typed
from .rows import FAMILIES, Row

_Own = ModelRef | UserFile


def with_models(rows: list[Row], subjects: Iterable[str]) -> list[Row]:
    """Gives each of the user's models and functions the rows whose family stands for it."""
    families = dict.fromkeys(row.launch.family for row in rows)
    own: dict[str, _Own] = {}
    for subject in subjects:
        served = _served_by(subject, families)
        for family, found in served.items():
            if own.setdefault(family, found) != found:
                raise UsageError(f"two of the models are named {family}. Give each a name of its own")
    return [replace(row, launch=replace(row.launch, model=own.get(row.launch.family))) for row in rows]


def _served_by(subject: str, families: Iterable[str]) -> dict[str, _Own]:
    found = locate(subject)
    name = found.name if isinstance(found, UserFile) else find_model(subject).name
    served: dict[str, _Own] = {}
    for family in families:
        file, _, member = family.rpartition(":")
        if name and name.lower() in (family, FAMILIES.get(family)):
            served[family] = found
        elif isinstance(found, UserFile | ModelFile):
            if family.lower() == subject.lower():
                served[family] = found if name else locate_model(subject)
            elif _is_file(file, found.path) and found.name in ("", member):
                served[family] = found if found.name else _member(found.path, member)
    if not served:
        wanted = name or f"{Path(subject).name}:FUNCTION, and the file has no `MODEL`"
        raise UsageError(f"no row has the family {wanted}, so {subject} would not be used")
    return served


def _is_file(written: str, path: Path) -> bool:
    """Whether the end of `path` is what a table calls it, from whichever folder the table was written."""
    parts = tuple(part for part in PurePosixPath(written.replace("\\", "/").lower()).parts if part != "..")
    return bool(parts) and tuple(part.lower() for part in path.parts[-len(parts) :]) == parts


def _member(path: Path, name: str) -> _Own:
    """A model in the file, or a function that it defines itself: a table may not call what the file only imports."""
    found = user_target(f"{path}:{name}")
    defined = [node.name for node in ast.parse(path.read_bytes()).body if isinstance(node, ast.FunctionDef)]
    if isinstance(found, UserFile) and name not in defined:
        raise UsageError(f"{path} defines no function {name!r}. It has {', '.join(defined) or 'none'}")
    return found


def run_function(function: UserFile, params: Mapping[str, str], device: Device, l2: str) -> Result:
    """The keys are its keywords, with the types that they would have on the command line."""
    keywords = {key: typed(value) for key, value in params.items()} | ({"l2": l2} if l2 == "warm" else {})
    with forced_options("estimate", strict=False):
        result = function(device, "estimate", **keywords)
    if result.device != device:
        raise UsageError(f"{function.name} chose its own device. Pass its parameter `device` on to the launch")
    return result
