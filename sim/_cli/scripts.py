"""A user's own code as the target of `compare` and `sweep`."""

import contextlib
import runpy
import sys
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._compat import alias_imports
from .._device import Device
from .._diagnostics import KernelError, UsageError, unknown_name
from .._launch.hooks import launch_hooks
from .._result.result import Result
from .._tools.targets import HINTS, BadCall, TargetLike, call_host


@dataclass(frozen=True)
class UserFile:
    """Runs a file afresh for each call, so it can travel to a worker as just a path."""

    path: str
    function: str  # empty for a script, whose last launch counts
    source: str  # here so that a sweep notices an edit

    def __call__(self, device: Device, mode: str, **params: Any) -> Result:
        with _as_script(self.path):
            if self.function:
                names = runpy.run_path(self.path, run_name=Path(self.path).stem)
                if not callable(names.get(self.function)):
                    own = [k for k, v in names.items() if getattr(v, "__module__", "") == Path(self.path).stem]
                    raise BadCall(str(unknown_name(f"function in {self.path}", self.function, own)))
                return call_host(names[self.function], (), params, device, mode)
            if keys := [key for key in params if key not in HINTS]:
                raise BadCall(f"a whole script takes only device keys. To pass {keys[0]}, use FILE.py:FUNCTION")
            results: list[Result] = []
            with launch_hooks(device, results.append):
                try:
                    runpy.run_path(self.path, run_name="__main__")
                except SystemExit as stop:
                    if stop.code:
                        raise
        if not results:
            raise BadCall(f"{self.path} launched no kernel")
        return results[-1]


@contextlib.contextmanager
def _as_script(path: str) -> Iterator[None]:
    """As `python FILE` would have it, but with its printing on stderr, to keep the report clean."""
    argv, search = sys.argv, list(sys.path)
    sys.argv, sys.path[:0] = [path], [str(Path(path).parent)]
    alias_imports()
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except (KernelError, UsageError):
        raise
    except (Exception, SystemExit) as error:
        own = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
        where = f"{path}:{own[-1].lineno}" if own else path
        raise UsageError(f"{where} raised {type(error).__name__}: {error}") from None
    finally:
        sys.argv, sys.path[:] = argv, search


def find_target(text: str) -> TargetLike:
    """A model's name as it stands, or the code that `FILE.py` or `FILE.py:FUNCTION` names."""
    file, _, function = (text, "", "") if text.endswith(".py") else text.rpartition(":")
    if not file.endswith(".py"):
        if file:
            raise UsageError(f"{text} is not of the form FILE.py:FUNCTION")
        return text
    path = Path(file).resolve()
    if not path.is_file():
        raise UsageError(f"{file} does not exist")
    siblings = "".join(each.read_text(errors="replace") for each in sorted(path.parent.glob("*.py")) if each.is_file())
    return UserFile(str(path), function, siblings)
