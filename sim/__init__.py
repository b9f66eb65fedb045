"""A simulator for the Huawei Ascend AI core: values, cycles and pipe timelines.

Kernels are written with `ascendsim.a2`, `ascendsim.a5` or `ascendsim.tile`; ready-made ones are in
`ascendsim.models`. Modules and names that start with an underscore are private.
"""

from ._device import Device, load_device
from ._diagnostics import Diagnostic, KernelError, KernelWarning, UsageError
from ._launch.simulate import simulate
from ._program.arguments import Placeholder
from ._result.result import Result

__version__ = "0.1.0"
__all__ = [
    "Device",
    "Diagnostic",
    "KernelError",
    "KernelWarning",
    "Placeholder",
    "Result",
    "UsageError",
    "load_device",
    "simulate",
]
