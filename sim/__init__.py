"""A simulator for the Huawei Ascend AI core: values, cycles and pipe timelines.

Kernels are written with `ascendsim.a2`, `ascendsim.a5` or `ascendsim.tile`, or in Ascend C for `ascendsim.ascendc`.
Ready-made ones are in `ascendsim.models`, and `ascendsim.modelling` makes more.
Modules and names that start with an underscore are private.
"""

import importlib as _importlib
import typing as _typing

from ._diagnostics import Diagnostic, KernelError, KernelWarning, UsageError

if _typing.TYPE_CHECKING:
    from ._compat import alias_imports
    from ._device import Device, load_device
    from ._isa.placeholder import Placeholder
    from ._launch.simulate import simulate
    from ._llm.step import llm
    from ._result.result import Result, load
    from ._tools.compare import compare
    from ._tools.sweep import sweep
    from ._tools.tune import tune

__version__ = "0.1.0"
__all__ = [
    "Device",
    "Diagnostic",
    "KernelError",
    "KernelWarning",
    "Placeholder",
    "Result",
    "UsageError",
    "alias_imports",
    "compare",
    "llm",
    "load",
    "load_device",
    "simulate",
    "sweep",
    "tune",
]

# Each loads on first use, so that `ascendsim --help` needs neither numpy nor pydantic.
_LAZY = {
    "Device": "._device",
    "Placeholder": "._isa.placeholder",
    "Result": "._result.result",
    "alias_imports": "._compat",
    "compare": "._tools.compare",
    "llm": "._llm.step",
    "load": "._result.result",
    "load_device": "._device",
    "simulate": "._launch.simulate",
    "sweep": "._tools.sweep",
    "tune": "._tools.tune",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def __getattr__(name: str) -> _typing.Any:
    if name in ("a2", "a5", "ascendc", "modelling", "models", "tile"):
        return _importlib.import_module(f".{name}", __name__)
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_importlib.import_module(_LAZY[name], __name__), name)
