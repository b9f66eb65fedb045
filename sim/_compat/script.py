"""Runs a script as `python script.py ARGS` would, with the aliases in place."""

import os
import runpy
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .._device import DeviceLike
from .._diagnostics import KernelError, KernelWarning, Location, UsageError
from .._files import StrPath, read_text
from .._launch.hooks import forced_options
from .imports import Aliases

_OURS = (str(Path(__file__).parents[1]) + os.sep, "<frozen ", "<ascendsim", runpy.__file__)


@contextmanager
def as_script(script: Path, args: Sequence[str]) -> Iterator[None]:
    """The arguments and import path of `python script ARGS`.

    Afterwards the script's sibling modules are forgotten, so that another script can have its own.
    """
    argv, path, modules, folder = sys.argv, list(sys.path), set(sys.modules), os.getcwd()
    home = script.resolve().parent
    sys.argv = [str(script), *args]
    sys.path.insert(0, str(home))
    try:
        yield
    finally:
        added = [Path(entry).absolute() for entry in sys.path if entry not in path or entry == str(home)]
        for name, file in {name: _place_of(sys.modules[name]) for name in set(sys.modules) - modules}.items():
            top = name.partition(".")[0]
            if any(file == entry / f"{top}.py" or file.is_relative_to(entry / top) for entry in added):
                del sys.modules[name]
        sys.argv, sys.path[:] = argv, path
        os.chdir(folder)


def _place_of(module: object) -> Path:
    """Its file. A folder with no __init__.py has none, but holds on to the modules in it."""
    fields = getattr(module, "__dict__", {})
    return Path(fields.get("__file__") or next(iter(fields.get("__path__") or ()), os.devnull))


def _without_our_frames(error: BaseException) -> traceback.TracebackException:
    report = traceback.TracebackException.from_exception(error)
    pending: list[traceback.TracebackException | None] = [report]
    while pending:
        if (link := pending.pop()) is not None:
            link.stack[:] = [frame for frame in link.stack if not frame.filename.startswith(_OURS)]
            pending += [link.__cause__, link.__context__, *(link.exceptions or ())]
    return report


def run_script(
    path: StrPath,
    args: Sequence[str],
    device: DeviceLike | None = None,
    out: StrPath | None = None,
    mode: str | None = None,
    strict: bool = False,
) -> int:
    """The exit status: the script's own, 1 after an exception or a kernel error, and 2 after bad usage.

    `mode` and `strict` apply to every launch. Raises `UsageError` if the script, the device, the mode or the folder
    is unusable.
    """
    read_text(path)
    script = Path(path).absolute()
    with (
        forced_options(mode, strict),
        Aliases(device, out, ["warning", "note"]),
        as_script(script, args),
        warnings.catch_warnings(action="ignore", category=KernelWarning),
    ):
        status = _status_of(script)
    note_missing_values(mode)
    return status


def note_missing_values(mode: str | None) -> None:
    if mode is not None and mode.lower() != "full":
        print(
            f"note: --mode {mode} computes no values, so the script's outputs mean nothing, and a check of them fails. "
            "The times hold. To check values, leave --mode out",
            file=sys.stderr,
        )


def _status_of(script: Path) -> int:
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except KernelError as error:
        print(error, file=sys.stderr)
        return 1
    except UsageError as error:
        print(f"error: {error}", file=sys.stderr)
        for frame in _without_our_frames(error).stack[-1:]:
            print(f"  {Location(frame.filename, frame.lineno or 0)}: {frame.line}", file=sys.stderr)
        return 2
    except Exception as error:
        print("".join(_without_our_frames(error).format()), end="", file=sys.stderr)
        return 1
    return 0
