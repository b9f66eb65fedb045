"""Variants of a launch, for timing only: a faster pipe, other device values, or one more slot."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._device import Device, load_device
from .._diagnostics import Location, UsageError, unknown_name
from .._isa.machine import Pipe
from .._record.record import Record
from .._views.bounds import reuse_waits
from .._workload.protocol import Recording
from .._workload.resolver import Speedups

_BANDWIDTHS = {"HBM": ["hbm_speed"], "L2": ["l2_speed"], "GM": ["hbm_speed", "l2_speed"]}
SPEEDS = (*(pipe.value for pipe in Pipe if pipe is not Pipe.ALL), *_BANDWIDTHS)


def checked_speed(name: object) -> str:
    if str(name).upper() not in SPEEDS:
        raise unknown_name("pipe or bandwidth", name, SPEEDS)
    return str(name).upper()


class Variant(NamedTuple):
    """What a launch runs, and on what."""

    recording: Recording
    device: Device
    speedups: Speedups
    traced: bool = True  # as far as the launch's options ask for it

    def with_device_keys(self, keys: Mapping[str, Any]) -> "Variant":
        device = load_device(self.device, **keys)
        if device.cube_cores != self.device.cube_cores:
            raise UsageError(
                "what_if keeps the way that the work was dealt to cores, so it cannot change cube_cores. "
                f"Run the kernel again on load_device(..., cube_cores={device.cube_cores})"
            )
        return self._replace(device=device)

    def sped_up(self, name: str, factor: float) -> "Variant":
        """`name` is a pipe, whose rate goes up while its latencies stay, or a shared bandwidth."""
        name, device = checked_speed(name), self.device
        if name in _BANDWIDTHS:
            return self._replace(device=load_device(device, **dict.fromkeys(_BANDWIDTHS[name], factor)))
        if name == "S":
            costs = {"issue_cycles": device.scalar.issue_cycles / factor, "op_cycles": device.scalar.op_cycles / factor}
            return self._replace(device=load_device(device, scalar=costs))
        return self._replace(speedups={**self.speedups, Pipe(name): self.speedups.get(Pipe(name), 1) * factor})

    def with_extra_slot(self, name: str, record: Record) -> "Variant":
        """`record` is this variant's run, which shows the waits that guard the buffer."""
        waits = reuse_waits(record, np.flatnonzero(record.rows["via"] >= 0))
        guards = {record.instrs[via] for owner, _, via in waits if owner == name}
        lines = {Location(wait.file, wait.line) for wait in guards if wait.flag}
        recording, device = self.recording.with_extra_slot(self.device, name, lines)
        return self._replace(recording=recording, device=device)
