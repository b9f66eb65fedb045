"""A user's own file as a tool's target. Each kind travels to a worker as little more than a path."""

import ast
import hashlib
import importlib.util
import linecache
import os
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from .._compat import Aliases, aliases_are_active, as_script
from .._device import Device
from .._diagnostics import KernelError, UsageError, unknown_name
from .._files import file_digest, note_digests, note_source, noting_sources
from .._launch.hooks import launch_hooks
from .._result.result import Result
from ..modelling import Model
from .fingerprints import note_user_modules, user_modules
from .host import HINTS, BadCall, call_host


@dataclass(frozen=True)
class _Named:
    path: Path  # of a package, its __init__.py
    name: str  # what follows the colon, if anything does
    digest: str  # of the code around the file, so that a sweep notices an edit

    @classmethod
    def at(cls, path: Path, name: str) -> Self:
        digest = hashlib.sha256(bytes(path))
        for home in dict.fromkeys([path.parent, _root(path).parent]):
            packages = (init.parent.rglob("*.py") for init in home.glob("*/__init__.py"))
            for file in sorted([*home.glob("*.py"), *(file for files in packages for file in files)]):
                with suppress(OSError):
                    digest.update(file.read_bytes() if file.is_file() else b"")
        return cls(path, name, digest.hexdigest()[:32])

    @contextmanager
    def running(self) -> Iterator[None]:
        """As `python FILE` would have it, but with its printing on stderr, to keep the report clean."""
        aliases = nullcontext() if aliases_are_active() else Aliases(None, None, ())
        try:
            with aliases, launch_hooks(), as_script(self._script, ()), redirect_stdout(sys.stderr):
                try:
                    yield
                finally:
                    note_user_modules()  # before those beside the file are forgotten
        except (KernelError, UsageError, MemoryError):
            raise
        except (Exception, SystemExit) as error:
            note_source(None)  # the mend may be in a module that did not import
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if Path(frame.filename).is_relative_to(_root(self.path))]
            where = f"{own[-1].filename}:{own[-1].lineno}" if own else self.path
            raise UsageError(f"{where} raised {type(error).__name__}: {error}") from None

    @property
    def _script(self) -> Path:
        return self.path


class UserFile(_Named):
    """A function, or without a name a script whose last launch counts. The file runs afresh for each call."""

    def __call__(self, device: Device, mode: str, **params: Any) -> Result:
        with self.running():
            if self.name:
                names = runpy.run_path(str(self.path), run_name=self.path.stem)
                if not callable(names.get(self.name)):
                    own = [
                        name
                        for name, value in names.items()
                        if isinstance(value, Model) or getattr(value, "__module__", "") == self.path.stem
                    ]
                    raise BadCall(str(unknown_name(f"function or model in {self.path}", self.name, own)))
                return call_host(names[self.name], (), params, device, mode)
            if keys := [key for key in params if key not in HINTS]:
                raise BadCall(f"a whole script takes only device keys. To pass {keys[0]}, use FILE.py:FUNCTION")
            results: list[Result] = []
            with launch_hooks(device, results.append):
                try:
                    runpy.run_path(str(self.path), run_name="__main__")
                except SystemExit as stop:
                    if stop.code:
                        raise
        if not results:
            raise BadCall(f"{self.path} launched no kernel, and has no MODEL")
        return results[-1]


class ModelFile(_Named):
    """A `Model` in a file or package, which each process imports once."""

    def load(self) -> Any:
        """What the name is bound to, if anything."""
        return getattr(_imported(self), self.name or "MODEL", None)

    @property
    def _script(self) -> Path:
        return _root(self.path)


def user_target(text: str) -> UserFile | ModelFile:
    """What `FILE.py`, `FOLDER`, or either with `:NAME`, stands for."""
    file, _, name = (text, "", "") if text.endswith(".py") or Path(text).is_dir() else text.rpartition(":")
    path = Path(os.path.expanduser(file or text)).resolve()
    if path.is_dir() and file:
        if not (path / "__init__.py").is_file():
            raise UsageError(f"{file} is a folder with no __init__.py. Name the model's file in it")
        if not isinstance((found := ModelFile.at(path / "__init__.py", name)).load(), Model):
            raise UsageError(f"{file}/__init__.py has no `{name or 'MODEL'}` that is an ascendsim.modelling.Model")
        return found
    if file and not file.endswith(".py"):
        raise UsageError(f"{text} is not of the form FILE.py:FUNCTION or FILE.py:MODEL")
    if not file or not path.is_file():
        raise UsageError(f"{file or text} does not exist" if not path.exists() else f"{text} is not a .py file")
    if _may_be_model(path, name or "MODEL") and isinstance((found := ModelFile.at(path, name)).load(), Model):
        return found
    return UserFile.at(path, name)


def _may_be_model(path: Path, name: str) -> bool:
    """Judged from the text, so that a script is not run an extra time to find out."""
    try:
        tree = ast.parse(path.read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except (SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", None) or 1
        raise UsageError(f"{path}:{line} raised {type(error).__name__}: {getattr(error, 'msg', error)}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.alias) and (node.asname or node.name) == name:
            return True
        if isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Call | ast.Attribute | ast.Name):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            if any(getattr(target, "id", "") == name for target in targets):
                return True
    return False


def _root(path: Path) -> Path:
    """The outermost package that holds the file, or else the file."""
    while path.parent != path and (path.parent / "__init__.py").is_file():
        path = path.parent
    return path


_modules: dict[ModelFile, tuple[ModuleType, dict[str, str]]] = {}


def _imported(file: ModelFile) -> ModuleType:
    """Once, and again after an edit to a file that it imports."""
    if file not in _modules or any(file_digest(path) != was for path, was in _modules[file][1].items()):
        outside = user_modules()
        with noting_sources() as sources:
            module = _import(file)
        _modules[file] = module, {path: was for path, was in sources.items() if path not in outside}
    note_digests(_modules[file][1])
    return _modules[file][0]


def _import(file: ModelFile) -> ModuleType:
    """Under a name of its own, since a copy may be called `copy`, and an edited one must not meet its old self."""
    root, name = _root(file.path), f"_user_{file.digest}"
    inner = file.path.relative_to(root).with_suffix("").parts if root.is_dir() else ()
    spec = importlib.util.spec_from_file_location(name, root / "__init__.py" if root.is_dir() else root)
    assert spec is not None and spec.loader is not None
    linecache.checkcache()
    for stale in [each for each in sys.modules if each.startswith(f"{name}.")]:
        del sys.modules[stale]
    with file.running():
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return importlib.import_module(".".join([name, *(part for part in inner if part != "__init__")]))
