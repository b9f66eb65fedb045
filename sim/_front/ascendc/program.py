"""Runs an Ascend C file: its `main()` in a child process, and each launch in the simulator."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..._device import Device
from ..._diagnostics import Diagnostic, KernelError
from ..._isa.advice import worded
from ..._launch.options import Options
from ..._launch.simulate import launch
from .build import build
from .child import Child, started
from .recording import Launch
from .wording import WORDING
from .workload import Recorded


@dataclass(frozen=True)
class Program:
    source: Path
    args: Sequence[str] = ()
    defines: Sequence[str] = ()  # each NAME or NAME=VALUE
    include: Sequence[Path] = ()
    others: Sequence[Path] = ()  # its other source files

    def run(self, device: Device, options: Options, stdout: int | None = None, *, goes_on: bool = False) -> int:
        """The program's exit status. Its results go to the launch hooks."""
        built = build(self.source, device, self.defines, self.include, others=self.others)
        with started(built, self.args, device, stdout) as child:
            return simulate_launches(child, device, options, goes_on=goes_on)


def simulate_launches(child: Child, device: Device, options: Options, *, goes_on: bool = False) -> int:
    """With `goes_on`, a launch that the chip refuses is skipped, so that one error has all of the program's."""
    found: list[Diagnostic] = []
    try:
        for request in child.launches():
            with worded(WORDING):
                found += _refusals(Launch(child, request, device), options)
            if found and not goes_on:
                break
    except KernelError as error:
        found += error.diagnostics
    if found:
        first = {(each.code, each.message, each.locations): each for each in reversed(found)}
        in_order = dict.fromkeys((each.code, each.message, each.locations) for each in found)
        raise KernelError(first[key] for key in in_order)
    return child.exit_status()


def _refusals(recorded: Launch, options: Options) -> list[Diagnostic]:
    """Simulates the launch, unless the chip lacks something that it needs."""
    try:
        launch(Recorded(recorded), recorded.tensors, {}, recorded.device, options)
    except KernelError as error:
        if not any(
            found.code in ("unsupported", "capacity") and found.severity == "error" for found in error.diagnostics
        ):
            raise
        return error.diagnostics + ([] if recorded.is_whole else recorded.other_refusals())
    return []
