"""Reads device files: names, `extends`, sourced values and overrides."""

import functools
import os
from collections.abc import Iterator, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from .._diagnostics import UsageError, unknown_name
from .._files import StrPath, read_text
from .schema import PATH_NAMES, DataPath, Device
from .speeds import SPEED_KEYS, Flat, layered
from .tables import flat_keys, parse_toml
from .variants import changes_after, split_variant

DeviceLike = Device | StrPath
FORMAT_VERSION = 1
ALIASES = {
    "a2": "910B3", "b1": "910B1", "b2": "910B2", "b3": "910B3", "b4": "910B4",
    "351x": "950PR_9589", "a5": "950PR_9589", "950": "950PR_9589", "950pr": "950PR_9579", "950dt": "950DT_9582",
}  # fmt: skip
_MOST_FILES = 200  # in a chain of `extends`
_MOST_FILE_BYTES = 1 << 20


def _shipped_folder() -> Path:
    return Path(str(resources.files("ascendsim.configs")))


def device_names() -> list[str]:
    """The shipped chips."""
    return sorted(path.stem for path in _shipped_folder().glob("*.toml"))


def load_device(name: DeviceLike = "a2", /, **overrides: Any) -> Device:
    """A chip by name (any letter case), TOML path or `Device`, with some keys replaced.

    A nested key is written `gm={"l2_tbps": 4}`, `gm__l2_tbps=4` or `**{"gm.l2_tbps": 4}`. `vector_speed`, `cube_speed`,
    `hbm_speed` and `l2_speed` are factors on all the values that belong together. A name may bring keys of its own,
    as in "a2:hbm_speed=2".
    """
    if isinstance(name, Device):
        base = name
    elif not isinstance(name, str | os.PathLike):
        raise UsageError(f"device must be a name, a TOML path or a Device, not {name!r}")
    elif shipped := _shipped_name(name):
        base = _load_shipped(shipped)
    elif isinstance(name, str) and not os.path.isfile(_expanded(name)) and (parts := split_variant(name))[1]:
        base = load_device(parts[0], **parts[1])
    else:
        path = _existing_file(name, Path())
        base = _build(_read(path, ()), str(path))
    if not overrides:
        return base
    origin = f"override of {base.name}"
    own = flat_keys(((key.replace("__", "."), value) for key, value in overrides.items()), origin, "override")
    flat = layered(flatten_device(base), own, origin)
    return _build(flat, origin, changes_after(base.changes, {key: value for key, (value, _) in own.items()}))


def _shipped_name(name: StrPath) -> str | None:
    key = os.fspath(name).strip().lower().removeprefix("ascend")
    return ALIASES.get(key) or {known.lower(): known for known in device_names()}.get(key)


@functools.cache
def _load_shipped(name: str) -> Device:
    return _build(_read(_shipped_folder() / f"{name}.toml", ()), name)


def _expanded(name: StrPath) -> str:
    """Unlike Path's methods, those of os.path raise nothing for a `~` that names no user, or a name too long."""
    return os.fspath(name) if "\0" in os.fspath(name) else os.path.expanduser(name)


def _existing_file(name: StrPath, folder: Path) -> Path:
    path = folder / _expanded(name)
    if os.path.isfile(path):
        return path
    if path.suffix.lower() == ".toml":
        raise UsageError(f"device file {path} does not exist")
    raise unknown_name("device", os.fspath(name), [*device_names(), *ALIASES])


def _read(path: Path, children: tuple[Path, ...]) -> Flat:
    if path.resolve() in children:
        raise UsageError(f"{path}: `extends` leads back to this file")
    if len(children) == _MOST_FILES:
        raise UsageError(f"{children[0]}: `extends` leads through more than {_MOST_FILES} files")
    # Our own files need no guess at their encoding, which would slow every start.
    text = path.read_text("utf-8") if path.parent == _shipped_folder() else read_text(path, _MOST_FILE_BYTES)
    own: Flat = {"name": (path.stem, None)} | flat_keys(parse_toml(text, str(path)).items(), str(path), path.name)
    version, _ = own.pop("format", (FORMAT_VERSION, None))
    if str(version) != str(FORMAT_VERSION):
        raise UsageError(f"{path} has format {version!r:.60}; this ascendsim reads format {FORMAT_VERSION}")
    parent, _ = own.pop("extends", (None, None))
    if parent is None:
        return layered({}, own, str(path))
    if "launch_per_core_us" in own:  # before launch_cold_us existed, this key covered it
        own.setdefault("launch_cold_us", (0, own["launch_per_core_us"][1]))
    if shipped := _shipped_name(str(parent)):
        return layered(flatten_device(_load_shipped(shipped)), own, str(path))
    try:
        parent_path = _existing_file(str(parent), path.parent)
    except UsageError as error:
        raise UsageError(f"{path}: `extends`: {error}") from None
    return layered(_read(parent_path, (*children, path.resolve())), own, str(path))


def flatten_device(device: Device) -> Flat:
    def leaves(table: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in table.items():
            yield from leaves(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]

    table = device.model_dump(exclude={"provenance", "changes"}, exclude_none=True)
    return {key: (value, device.provenance.get(key)) for key, value in leaves(table, "")}


def _build(flat: Flat, origin: str, changes: Mapping[str, str] | None = None) -> Device:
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
    tree["changes"] = changes or {}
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
            return f"{key} = {problem['input']!r:.100}: {problem['msg'].lower().removeprefix('value error, ')}"
    return f'missing {", ".join(missing)}. Give them, or start the file with extends = "a2"'


def _unknown_key(key: str) -> str:
    known = [*flatten_device(_load_shipped(ALIASES["351x"])), *SPEED_KEYS]
    known += [f"paths.{path}.{field}" for path in PATH_NAMES for field in DataPath.model_fields]
    same_leaf = [name for name in known if name.rpartition(".")[2] == key.rpartition(".")[2]]
    if same_leaf:
        return f"unknown key {key!r}. Did you mean {same_leaf[0]!r}?"
    return str(unknown_name("key", key, known)).partition(" Choose from")[0]
