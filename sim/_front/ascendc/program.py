"""Runs an Ascend C file: its `main()` in a child process, and each launch in the simulator."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..._device import Device
from ..._launch.options import Options
from ..._launch.simulate import launch
from .build import build
from .child import Child, started
from .recording import Launch


@dataclass(frozen=True)
class Program:
    source: Path
    args: Sequence[str] = ()
    defines: Sequence[str] = ()  # each NAME or NAME=VALUE
    include: Sequence[Path] = ()

    def run(self, device: Device, options: Options, stdout: int | None = None) -> int:
        """The program's exit status. Its results go to the launch hooks."""
        with started(build(self.source, device, self.defines, self.include), self.args, device, stdout) as child:
            return simulate_launches(child, device, options)


def simulate_launches(child: Child, device: Device, options: Options) -> int:
    for request in child.launches():
        kernel = Launch(child, request, device)
        launch(kernel, kernel.tensors, {}, device, options)
    return child.exit_status()
