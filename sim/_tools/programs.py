"""An Ascend C file as a tool's target."""

import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

from .._device import Device
from .._diagnostics import Diagnostic
from .._front.ascendc.program import Program
from .._launch.hooks import launch_hooks
from .._launch.options import OPTION_NAMES, Options
from .._result.result import Result
from .host import BadCall

_STDERR = 2


@dataclass(frozen=True)
class ProgramFile:
    """Built and run afresh for each device, with its printing on stderr. As of a script, the last launch counts."""

    program: Program

    def __call__(self, device: Device, mode: str, **params: Any) -> Result:
        source, results = self.program.source, list[Result]()
        if keys := [key for key in params if key not in OPTION_NAMES or key == "cores"]:
            raise BadCall(f"an Ascend C program takes only device keys. To set {keys[0]}, make it a macro and pass -D")
        with launch_hooks(on_result=results.append), redirect_stdout(sys.stderr):
            status = self.program.run(device, Options(mode=mode, **params), _STDERR, goes_on=True)
        if not results:
            raise BadCall(f"{source} launched no kernel, and ended with status {status}")
        found = results[-1]._record.diagnostics
        found[:0] = dict.fromkeys(d for result in results[:-1] for d in result.diagnostics if d not in found)
        if status and mode == "full":
            message = f"{source} ends with status {status}. If it checks its results, they are wrong on this chip"
            found.append(Diagnostic("exit-status", "warning", message))
        return results[-1]
