"""Runs an Ascend C program as its own build would, and reports each launch as for a script."""

import warnings
from pathlib import Path

from .._device import DeviceLike, load_device
from .._diagnostics import KernelWarning
from .._front.ascendc.program import Program
from .._launch.hooks import launch_hooks
from .._launch.options import Options
from .imports import reporter
from .script import note_missing_values


def run_program(program: Program, device: DeviceLike | None, out: Path | None, mode: str | None, strict: bool) -> int:
    """The program's exit status."""
    chip, options = load_device(device or "a2"), Options(mode=mode or "full", strict=strict)
    with (
        launch_hooks(on_result=reporter(out, ["warning", "note"])),
        warnings.catch_warnings(action="ignore", category=KernelWarning),
    ):
        status = program.run(chip, options)
    note_missing_values(mode)
    return status
