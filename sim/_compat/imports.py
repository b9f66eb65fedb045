"""Makes `easyasc` and `asc` importable as aliases of our modules, and reports each launch."""

import importlib
import itertools
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from .._device import DeviceLike, load_device
from .._diagnostics import UsageError
from .._files import StrPath
from .._front.lang import globvars
from .._front.lang.launcher import SimulatorConfig
from .._isa.machine import DT, DType
from .._launch.hooks import launch_hooks
from .._result.outputs import write_outputs
from .._result.result import Result

_ROOTS = ("easyasc", "asc")
# Modules that are one of ours.
_ALIASES = {
    "easyasc.a2": "ascendsim.a2",
    "easyasc.a5": "ascendsim.a5",
    "easyasc.globvars": globvars.__name__,
    "asc.experimental.asctile": "ascendsim.tile",
    "asc.runtime.config": "ascendsim.tile",
    "asc.lib.profiling": "ascendsim._front.tile.host.profiling",
    "asc.lib.runtime": "ascendsim._front.tile.host.runtime",
}


def _tile_name(name: str) -> Any:
    # Submodules are asked for as attributes first, and must fall through to the import system.
    if name.startswith("_") or f"asc.{name}" in _PACKAGES:
        raise AttributeError(f"module 'asc' has no attribute {name!r}")
    return getattr(importlib.import_module("ascendsim.tile"), name)


# Modules that only hold these names, and the modules below them.
_PACKAGES: dict[str, dict[str, Any]] = {
    "easyasc": {},
    "easyasc.simulator": {"SimulatorConfig": SimulatorConfig},
    "easyasc.utils": {},
    "easyasc.utils.datatype": {"Datatype": DT, "DataTypeValue": DType},
    "asc": {"__getattr__": _tile_name},
    "asc.experimental": {},
    "asc.lib": {},
    "asc.runtime": {},
}


class _Finder(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name in _ALIASES or name in _PACKAGES:
            return ModuleSpec(name, self, is_package=name in _PACKAGES)
        if name.partition(".")[0] in _ROOTS:
            known = ", ".join(sorted([*_ALIASES, *(package for package, names in _PACKAGES.items() if names)]))
            raise ModuleNotFoundError(f"ascendsim has no stand-in for {name}. It has {known}", name=name)
        return None

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ in _ALIASES:
            sys.modules[module.__name__] = importlib.import_module(_ALIASES[module.__name__])
        else:
            vars(module).update(_PACKAGES[module.__name__])


def _remove_modules() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in _ROOTS}


def reporter(out: StrPath | None, printed: Sequence[str]) -> Callable[[Result], None]:
    """Diagnostics of the `printed` severities are shown in full, once however many launches have them."""
    numbers, seen = itertools.count(1), set[object]()

    def report(result: Result) -> None:
        number, kernel = next(numbers), result._record.kernel
        line = f"ascendsim: {kernel} on {result.device.name}: {result.cycles:,} cycles, {result.time_us:,.2f} us"
        if len(ratios := result.utilisation["ratio"]):
            line += f", {' '.join(ratios.index[int(ratios.argmax())])} {ratios.max():.0%} busy"
        if codes := dict.fromkeys(f"{found.severity}[{found.code}]" for found in result.diagnostics):
            line += f"; {', '.join(codes)}"
        print(line, file=sys.stderr)
        for found in result.diagnostics:
            if found.severity in printed and (found.code, found.locations) not in seen:
                seen.add((found.code, found.locations))
                print(found, file=sys.stderr)
        if out is not None:
            write_outputs(result, out, f"{number:03}-{kernel}")

    return report


def aliases_are_active() -> bool:
    return Aliases._active is not None


class Aliases:
    """What `alias_imports` set up. `close()`, or the end of a `with` block, undoes it."""

    _active: "Aliases | None" = None

    def __init__(self, device: DeviceLike | None, out: StrPath | None, printed: Sequence[str]) -> None:
        chip = None if device is None else load_device(device)
        folder = None if out is None else Path(out).resolve()
        if folder is not None and folder.exists() and not folder.is_dir():
            raise UsageError(f"cannot write results to {out}: it exists and is not a folder")
        if Aliases._active is not None:
            Aliases._active.close()
        Aliases._active = self
        finder, self._undo = _Finder(), ExitStack()
        self._undo.enter_context(launch_hooks(chip, reporter(folder, printed)))
        self._undo.callback(vars(globvars).update, device_type=globvars.device_type, core_num=globvars.core_num)
        self._undo.callback(sys.modules.update, _remove_modules())
        self._undo.callback(_remove_modules)
        sys.meta_path.insert(0, finder)
        self._undo.callback(sys.meta_path.remove, finder)

    def close(self) -> None:
        # A notebook may run each cell in a context of its own, in which the hooks cannot be reset.
        with suppress(ValueError):
            self._undo.close()
        if Aliases._active is self:
            Aliases._active = None

    def __repr__(self) -> str:
        return "<easyasc and asc now import ascendsim>" if Aliases._active is self else "<closed aliases>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def alias_imports(device: DeviceLike | None = None, out: StrPath | None = None) -> Aliases:
    """Lets `import easyasc...` and `import asc...` find this simulator, until the returned object is closed.

    Each launch then prints a line on stderr. `device` overrides the device that a script sets, and `out` is
    a folder for each launch's timeline and saved run. A second call replaces the first.
    """
    return Aliases(device, out, ["note"])  # warnings show as Python warnings
