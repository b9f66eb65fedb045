"""easyasc's way to launch a kernel."""

import numbers
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from ..._device import Device, DeviceLike, load_device
from ..._device.loader import device_names
from ..._diagnostics import KernelError, UsageError
from ..._files import StrPath
from ..._launch.hooks import current_hooks
from ..._launch.simulate import simulate
from ..._result.result import Result
from . import globvars
from .kernel import Kernel


class SimulatorConfig:
    """Assign one to a kernel's `_simulator_config`.

    `core_count` launches that many cores, and `local_memory_hazard_check="error"` makes a race an error.
    Other keywords are accepted and have no effect.
    """

    def __init__(self, core_count: int | None = None, local_memory_hazard_check: Any = None, **others: Any) -> None:
        self.core_count = core_count
        self.local_memory_hazard_check = local_memory_hazard_check
        vars(self).update({"execution_timeout_s": 40, "cycle_model_enabled": True} | others)


class OpExec:
    """`OpExec(kernel)(*tensors, *scalars)` simulates a launch and returns new outputs. `result` is its `Result`.

    `trace` names a Perfetto file to write. The other parameters concern builds for a board, and have no effect.
    """

    def __init__(
        self,
        op_func: Kernel,
        out_dir: StrPath = "",
        cann_path: StrPath | None = None,
        custom_op_path: StrPath | None = None,
        profile: bool = False,
        gen_only: bool = False,
        simulator: bool | str = False,
        skip_compile: bool = False,
        trace: StrPath | None = None,
        debug: bool = False,
    ) -> None:
        if not isinstance(op_func, Kernel):
            raise UsageError(f"{getattr(op_func, '__name__', op_func)!r} is not a kernel. Decorate it with @kernel")
        self.op_func = op_func
        self.trace = trace
        self.result: Result | None = None

    def __call__(self, *args: Any, shape_bindings: Mapping[int, Sequence[int | None]] | None = None) -> Any:
        kernel, config = self.op_func, self.op_func._simulator_config
        _check_bindings(args, shape_bindings or {})
        device, cores = _target(kernel, getattr(config, "core_count", None), current_hooks().device)
        self.result = result = simulate(kernel, *args, device=device, cores=cores)
        if self.trace:
            result.to_perfetto(self.trace)
        races = [found for found in result.diagnostics if found.code == "race"]
        if races and getattr(config, "local_memory_hazard_check", None) == "error":
            raise KernelError(races)
        return kernel._arrange(result.outputs)


def _target(kernel: Kernel, cores: int | None, override: DeviceLike | None) -> tuple[Device, int | None]:
    """The device and core count that a script asks for, unless its caller overrides the device."""
    name, default_cores = kernel._defaults()
    cores = default_cores if cores is None else cores
    chip = load_device(name if override is None else override)
    if not isinstance(cores, int) or cores <= chip.cube_cores:
        return chip, cores
    if override is not None:
        return chip, None
    if globvars.device_type is None:
        for sibling in map(load_device, device_names()):
            if (sibling.arch, sibling.gm) == (chip.arch, chip.gm) and sibling.cube_cores >= cores:
                return sibling, cores
    message = f"{cores} cores were asked for, but {chip.name} has {chip.cube_cores} cube cores; launching those"
    warnings.warn(message, stacklevel=3)
    return chip, None


def _check_bindings(args: Sequence[Any], bindings: Mapping[int, Sequence[int | None]]) -> None:
    """Each entry says which scalar, if any, every axis of a tensor equals."""
    scalars = [arg for arg in args if isinstance(arg, numbers.Number)]
    tensors = [arg for arg in args if hasattr(arg, "shape") and not isinstance(arg, numbers.Number)]
    if not isinstance(bindings, Mapping):
        raise UsageError(f"shape_bindings maps tensor positions to lists, and cannot be {bindings!r}")
    for position, axes in bindings.items():
        if position not in range(len(tensors)):
            raise UsageError(f"shape_bindings names tensor {position!r}, but the call has {len(tensors)} tensors")
        shape = list(tensors[position].shape)
        if not isinstance(axes, Sequence) or len(axes) != len(shape):
            raise UsageError(f"shape_bindings[{position}] is {axes!r}, but needs an entry for each axis of {shape}")
        for axis, index in enumerate(axes):
            if index is None:
                continue
            if index not in range(len(scalars)):
                raise UsageError(f"shape_bindings[{position}] names scalar {index!r}, but the call has {len(scalars)}")
            if not isinstance(scalars[index], numbers.Integral) or scalars[index] != shape[axis]:
                raise UsageError(
                    f"shape_bindings ties axis {axis} of tensor {position} to scalar {index}, but the axis is "
                    f"{shape[axis]} and the scalar is {scalars[index]!r}"
                )
