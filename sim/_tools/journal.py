"""The finished points of a sweep, on disk, so that an interrupted sweep goes on where it stopped.

The file is JSON lines: a header, then one line per point. A point is known by a fingerprint of everything
that decides its result, so a changed kernel, device or ascendsim is simulated afresh.
"""

import functools
import hashlib
import json
import os
import re
import sys
import sysconfig
import types
from pathlib import Path
from typing import Any

from .._diagnostics import UsageError
from .._files import StrPath, atomic_write, file_digest
from .._isa.placeholder import Placeholder
from .._result.tensors import describe, is_tensor, to_bytes

HEADER = {"format": "ascendsim sweep", "version": 1}


def cached_journal(key: str) -> "Journal":
    """For a sweep that names no store. A read-only home folder is no reason to refuse it."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ascendsim"
    try:
        return Journal(folder / f"sweep-{key}.jsonl")
    except (UsageError, OSError) as error:
        print(f"finished points will not survive an interruption: {error}", file=sys.stderr)
        return Journal(None)


class Journal:
    """Without a path, the rows are kept in memory only."""

    def __init__(self, path: StrPath | None) -> None:
        self.path = None if path is None else Path(path)
        self.rows: dict[str, dict[str, Any]] = {}
        self._needs_newline = False
        if self.path and self.path.is_file() and self.path.stat().st_size:
            self._read(self.path.read_bytes())
        elif self.path:
            with atomic_write(self.path) as stream:
                stream.write(json.dumps(HEADER).encode() + b"\n")

    def _read(self, data: bytes) -> None:
        header, *entries = map(_parsed, data.splitlines())
        if header.get("format") != HEADER["format"]:
            raise UsageError(f"{self.path} exists and is not a sweep's store. Choose another path")
        if header.get("version") != HEADER["version"]:
            raise UsageError(f"{self.path} is a store of version {header.get('version')!r}. Upgrade ascendsim")
        # A kill can cut a line short; that point simply runs again.
        digest = functools.cache(file_digest)
        self.rows = {
            entry["key"]: entry["row"]
            for entry in entries
            if "key" in entry
            and "row" in entry
            and all(digest(f) == was for f, was in entry.get("sources", {}).items())
        }
        self._needs_newline = not data.endswith(b"\n")

    def add(self, key: str, point: dict[str, Any], row: dict[str, Any]) -> None:
        """The row may hold `sources`: the files outside Python that the point depends on, with their digests."""
        sources = row.pop("sources", {})
        self.rows[key] = row
        if self.path is None:
            return
        line = json.dumps({"key": key, "point": point, "row": row, "sources": sources}, default=str)
        try:
            with self.path.open("a", encoding="utf-8") as stream:
                stream.write("\n" * self._needs_newline + line + "\n")
        except OSError as error:
            raise UsageError(f"cannot write {self.path}: {error.strerror}") from None
        self._needs_newline = False


def _parsed(line: bytes) -> dict[str, Any]:
    try:
        value = json.loads(line)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


@functools.cache
def _own_source() -> str:
    folders = (Path(sys.modules[name].__file__ or "").parent for name in ("ascendsim", "ascendsim.models"))
    files = (path for folder in folders for path in sorted(folder.rglob("*")) if path.suffix in (".py", ".h", ".cpp"))
    return _digest(b"".join(map(Path.read_bytes, files)))


def fingerprint(*values: Any) -> str:
    return _digest(repr([_own_source(), _essence(values, set())]).encode())


def _is_library(module_name: str | None) -> bool:
    if (module_name or "").partition(".")[0] in ("ascendsim", *sys.stdlib_module_names) and module_name != "__main__":
        return True
    return (getattr(sys.modules.get(module_name or ""), "__file__", None) or "").startswith(
        sysconfig.get_path("purelib")
    )


def _essence(value: Any, seen: set[int]) -> Any:
    """What of `value` can change a result, in a form whose repr is the same in every process."""
    if value is None or isinstance(value, str | bytes | int | float | Placeholder):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple):
        return [_essence(item, seen) for item in value]
    if isinstance(value, dict):
        return [(repr(key), _essence(item, seen)) for key, item in value.items()]
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if is_tensor(value):
        try:
            return describe(value, ""), _digest(to_bytes(value).tobytes())
        except UsageError:  # a dtype that no kernel takes, such as a float64 reference
            return _digest(repr(value.tolist()).encode())
    if id(value) in seen:
        return "again"
    seen.add(id(value))
    return _essence_of_object(value, seen)


def _essence_of_object(value: Any, seen: set[int]) -> Any:
    if isinstance(value, types.ModuleType):
        file = None if _is_library(value.__name__) else getattr(value, "__file__", None)
        return _digest(Path(file).read_bytes()) if file else value.__name__
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_names, _essence(value.co_consts, seen)
    if isinstance(value, functools.partial):
        return _essence((value.func, value.args, value.keywords), seen)
    if isinstance(value, types.FunctionType | type) and _is_library(value.__module__):
        return value.__module__, value.__qualname__
    if isinstance(value, types.FunctionType):
        used = {name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__}
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return _essence((value.__code__, value.__defaults__, value.__kwdefaults__, cells, used), seen)
    if isinstance(value, property | staticmethod | classmethod):
        return _essence(value.fget if isinstance(value, property) else value.__func__, seen)
    fields = {k: v for k, v in getattr(value, "__dict__", {}).items() if not k.startswith("__") and k != "_location"}
    if isinstance(value, type):
        keys = getattr(value, "model_fields", {})  # those of a pydantic class, which keeps them out of sight
        fields |= {"bases": value.__bases__, "keys": [re.sub(" at 0x[0-9a-f]+", "", repr(key)) for key in keys.items()]}
    return type(value).__qualname__, _essence(fields, seen) if fields else repr(value).partition(" at 0x")[0]


def _names(code: types.CodeType) -> list[str]:
    nested = (name for const in code.co_consts if isinstance(const, types.CodeType) for name in _names(const))
    return [*code.co_names, *nested]
