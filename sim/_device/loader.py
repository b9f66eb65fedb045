"""Reads device files: names, `extends`, sourced values and overrides."""

import functools
import os
import tomllib
from collections.abc import Iterator, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from .._diagnostics import UsageError, unknown_name
from .._files import StrPath, read_text
from .._words import sized
from .schema import PATH_NAMES, DataPath, Device

DeviceLike = Device | StrPath
FORMAT_VERSION = 1
ALIASES = {
    "a2": "910B3", "b1": "910B1", "b2": "910B2", "b3": "910B3", "b4": "910B4",
    "351x": "950PR_9589", "a5": "950PR_9589", "950": "950PR_9589", "950pr": "950PR_9579", "950dt": "950DT_9582",
}  # fmt: skip

# Dotted key -> (value, provenance or None).
_Flat = dict[str, tuple[Any, Any]]


def _shipped_folder() -> Path:
    return Path(str(resources.files("ascendsim.configs")))


def device_names() -> list[str]:
    """The shipped chips."""
    return sorted(path.stem for path in _shipped_folder().glob("*.toml"))


def load_device(name: DeviceLike = "a2", /, **overrides: Any) -> Device:
    """A chip by name (any letter case), TOML path or `Device`, with some keys replaced.

    A nested key is written `gm={"l2_tbps": 4}`, `gm__l2_tbps=4` or `**{"gm.l2_tbps": 4}`.
    """
    if isinstance(name, Device):
        base = name
    elif not isinstance(name, str | os.PathLike):
        raise UsageError(f"device must be a name, a TOML path or a Device, not {name!r}")
    elif shipped := _shipped_name(name):
        base = _load_shipped(shipped)
    else:
        path = _existing_file(name, Path())
        base = _build(_read(path, ()), str(path))
    if not overrides:
        return base
    changes = dict(_flatten({key.replace("__", "."): v for key, v in overrides.items()}, "override"))
    return _build(flatten_device(base) | changes, f"override of {base.name}")


def _shipped_name(name: StrPath) -> str | None:
    key = os.fspath(name).strip().lower().removeprefix("ascend")
    return ALIASES.get(key) or {known.lower(): known for known in device_names()}.get(key)


@functools.cache
def _load_shipped(name: str) -> Device:
    return _build(_read(_shipped_folder() / f"{name}.toml", ()), name)


def _existing_file(name: StrPath, folder: Path) -> Path:
    path = folder / Path(name).expanduser()
    if path.is_file():
        return path
    if path.suffix.lower() == ".toml":
        raise UsageError(f"device file {path} does not exist")
    raise unknown_name("device", os.fspath(name), [*device_names(), *ALIASES])


def _read(path: Path, children: tuple[Path, ...]) -> _Flat:
    if path.resolve() in children:
        raise UsageError(f"{path}: `extends` leads back to this file")
    # Our own files need no guess at their encoding, which would slow every start.
    text = path.read_text("utf-8") if path.parent == _shipped_folder() else read_text(path)
    try:
        table = {key.lower(): value for key, value in tomllib.loads(text).items()}
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    version = table.pop("format", FORMAT_VERSION)
    if str(version) != str(FORMAT_VERSION):
        raise UsageError(f"{path} has format {version!r}; this ascendsim reads format {FORMAT_VERSION}")
    parent = table.pop("extends", None)
    own: _Flat = {"name": (path.stem, None)} | dict(_flatten(table, path.name))
    if parent is None:
        return own
    if "launch_per_core_us" in own:  # before launch_cold_us existed, this key covered it
        own.setdefault("launch_cold_us", (0, own["launch_per_core_us"][1]))
    if shipped := _shipped_name(str(parent)):
        return flatten_device(_load_shipped(shipped)) | own
    try:
        parent_path = _existing_file(str(parent), path.parent)
    except UsageError as error:
        raise UsageError(f"{path}: `extends`: {error}") from None
    return _read(parent_path, (*children, path.resolve())) | own


def _flatten(table: Mapping[str, Any], origin: str, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, entry in table.items():
        key = prefix + name.lower()
        note = {"source": origin, "grade": "user"}
        if isinstance(entry, Mapping) and "value" in (fields := {k.lower(): v for k, v in entry.items()}):
            value = fields.pop("value")
            yield key, (sized(value), note | fields)
        elif isinstance(entry, Mapping):
            yield from _flatten(entry, origin, key + ".")
        else:
            value = entry.item() if isinstance(entry, np.generic) else entry
            yield key, (value, None) if key in ("name", "arch") else (sized(value), note)


def flatten_device(device: Device) -> _Flat:
    values = _flatten(device.model_dump(exclude={"provenance"}, exclude_none=True), "")
    return {key: (value, device.provenance.get(key)) for key, (value, _) in values}


def _build(flat: _Flat, origin: str) -> Device:
    tree: dict[str, Any] = {}
    for key, (value, _) in flat.items():
        *sections, leaf = key.split(".")
        table = tree
        for section in sections:
            table = table.setdefault(section, {})
            if not isinstance(table, dict):
                raise UsageError(f"{origin}: {section!r} is a value, so it has no key {key!r}")
        table[leaf] = value
    tree["provenance"] = {key: note for key, (_, note) in flat.items() if note}
    try:
        device = Device.model_validate(tree)
    except ValidationError as error:
        raise UsageError(f"{origin}: {_explain(error)}") from None
    if device.gm.l2_knee_end <= device.gm.l2_knee_start:
        raise UsageError(f"{origin}: gm.l2_knee_end must be above gm.l2_knee_start")
    return device


def _explain(error: ValidationError) -> str:
    problems = error.errors()
    missing = [".".join(map(str, p["loc"])) for p in problems if p["type"] == "missing"]
    for problem in problems:
        key = ".".join(str(part) for part in problem["loc"] if part != "[key]")
        if problem["type"] == "extra_forbidden":
            return _unknown_key(key)
        if problem["type"] != "missing":
            return f"{key} = {problem['input']!r}: {problem['msg'].lower().removeprefix('value error, ')}"
    return f'missing {", ".join(missing)}. Give them, or start the file with extends = "a2"'


def _unknown_key(key: str) -> str:
    known = [*flatten_device(_load_shipped(ALIASES["351x"]))]
    known += [f"paths.{path}.{field}" for path in PATH_NAMES for field in DataPath.model_fields]
    same_leaf = [name for name in known if name.rpartition(".")[2] == key.rpartition(".")[2]]
    if same_leaf:
        return f"unknown key {key!r}. Did you mean {same_leaf[0]!r}?"
    return str(unknown_name("key", key, known)).partition(" Choose from")[0]
