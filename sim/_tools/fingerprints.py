"""Digests of everything that can change a result: ascendsim itself, the user's code and its arguments."""

import functools
import hashlib
import os
import re
import sys
import sysconfig
import types
from pathlib import Path
from typing import Any

from .._diagnostics import UsageError
from .._files import file_digest, note_digests
from .._isa.placeholder import Placeholder
from .._result.tensors import describe, is_tensor, to_bytes

_as_imported: dict[str, tuple[Any, str]] = {}  # by file: the module's spec, which a reload replaces, and the digest


def user_modules() -> dict[str, str]:
    """The files of the imported modules that are not installed libraries, each with its digest when first seen."""
    found = {}
    for name, module in list(sys.modules.items()):
        fields = getattr(module, "__dict__", {})
        file, spec = fields.get("__file__"), fields.get("__spec__")
        if isinstance(file, str) and not name.startswith("__") and not _is_installed(name, file):
            if file not in _as_imported or _as_imported[file][0] is not spec:
                _as_imported[file] = spec, file_digest(file)
            found[os.path.abspath(file)] = _as_imported[file][1]
    return found


def note_user_modules() -> None:
    """What a target imports as it runs cannot be known before, so it is stored with the point."""
    note_digests(user_modules())


@functools.cache
def _is_installed(name: str, file: str) -> bool:
    if name.partition(".")[0] == "ascendsim" or Path(file).is_relative_to(sysconfig.get_path("stdlib")):
        return True
    return bool({"site-packages", "dist-packages"} & set(Path(file).parts))


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


@functools.cache
def _own_source() -> str:
    folders = (Path(sys.modules[name].__file__ or "").parent for name in ("ascendsim", "ascendsim.models"))
    files = (path for folder in folders for path in sorted(folder.rglob("*")) if path.suffix in (".py", ".h", ".cpp"))
    return digest(b"".join(map(Path.read_bytes, files)))


def fingerprint(*values: Any) -> str:
    return digest(repr([_own_source(), _essence(values, set())]).encode())


def _is_library(module_name: str | None) -> bool:
    name = module_name or ""
    if name.partition(".")[0] in ("ascendsim", *sys.stdlib_module_names) and name != "__main__":
        return True
    return _is_installed(name, getattr(sys.modules.get(name), "__file__", None) or "")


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
            return describe(value, ""), digest(to_bytes(value).tobytes())
        except UsageError:  # a dtype that no kernel takes, such as a float64 reference
            return digest(repr(value.tolist()).encode())
    if id(value) in seen:
        return "again"
    seen.add(id(value))
    return _essence_of_object(value, seen)


def _essence_of_object(value: Any, seen: set[int]) -> Any:
    if isinstance(value, types.ModuleType):
        file = None if _is_library(value.__name__) else getattr(value, "__file__", None)
        return digest(Path(file).read_bytes()) if file else value.__name__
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
