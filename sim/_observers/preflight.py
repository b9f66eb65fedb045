"""What can be refused before anything runs: operations that the device lacks, and memory that overflows."""

from .._device import Device
from .._diagnostics import Diagnostic
from .._isa.machine import Space
from .._isa.memory import Buffer, capacity_bytes, usable_bytes
from .._workload.protocol import Workload


def preflight(workload: Workload) -> None:
    device, findings = workload.device, workload.findings
    for diagnostic in workload.diagnostics:
        findings.add(diagnostic)
    for use in workload.uses():
        workload.resolver.vet(*use)
    for space in Space:
        buffers = [buffer for buffer in workload.buffers if buffer.space is space]
        needed_bytes = used_bytes(buffers)
        if needed_bytes > capacity_bytes(device, space):
            findings.add(_overflow(space, buffers, needed_bytes, device))
        elif needed_bytes > usable_bytes(device, space):
            findings.add(_in_reserve(buffers, needed_bytes, device))


def used_bytes(buffers: list[Buffer]) -> int:
    """How much of one memory its buffers take. On chip they may share addresses."""
    if buffers and buffers[0].space is Space.GM:
        return sum(buffer.total_bytes for buffer in buffers)
    return max((buffer.address + buffer.total_bytes for buffer in buffers), default=0)


def _in_reserve(buffers: list[Buffer], needed_bytes: int, device: Device) -> Diagnostic:
    message = (
        f"UB needs {needed_bytes:,} bytes, but a kernel on {device.name} has {device.usable_ub_bytes:,}. The other "
        f"{device.ub_reserved_bytes:,} hold register spills and the libraries' scratch, which would overwrite its "
        "data. Use smaller tiles or fewer slots. If you compile with the options that release them, say so with "
        f'load_device("{device.name}", ub_reserved_bytes=0)'
    )
    beyond = (b.location for b in buffers if b.address + b.total_bytes > device.usable_ub_bytes)
    return Diagnostic("capacity", "warning", message, tuple(dict.fromkeys(beyond)))


def _overflow(space: Space, buffers: list[Buffer], needed_bytes: int, device: Device) -> Diagnostic:
    limit_bytes = capacity_bytes(device, space)
    listing = "".join(
        f"\n    {b.total_bytes:>9,} B  {b.name} ({f'{b.slots} x ' * (b.slots > 1)}{list(b.shape)} {b.dtype}) "
        f"at line {b.location.line}"
        for b in buffers
    )
    mend = "Check the shapes" if space is Space.GM else "Use smaller tiles or fewer slots, or reuse a buffer"
    message = (
        f"{space.value} needs {needed_bytes:,} bytes, but {device.name} has {limit_bytes:,} "
        f"({needed_bytes - limit_bytes:,} too few). {mend}:{listing}"
    )
    return Diagnostic("capacity", "error", message, tuple(dict.fromkeys(b.location for b in buffers)))
