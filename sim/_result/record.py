"""A finished run as plain data. Views read this and nothing else."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._device import Device
from .._diagnostics import Diagnostic
from .._engine.gm import Traffic
from .._engine.run import Timing
from .._engine.streams import Streams
from .._engine.trace import TraceFilter
from .._ops.base import Instr, capacity_bytes
from .._program.machine import Space


class InstrInfo(NamedTuple):
    """What the trace's `instr` and `via` columns point to."""

    op: str
    pipe: str
    file: str
    line: int
    source: str
    size_bytes: int
    reads: tuple[str, ...]  # buffer names
    writes: tuple[str, ...]
    flag: str


class BufferInfo(NamedTuple):
    name: str
    space: str
    address: int
    slots: int
    slot_bytes: int
    capacity_bytes: int
    file: str
    line: int


class PipeTotal(NamedTuple):
    unit: int  # 3 * core + (0 cube, 1 vec0, 2 vec1)
    pipe: str
    busy_cycles: int
    shared_cycles: int


class ScalarStall(NamedTuple):
    unit: int
    cause: int
    via: int
    cycles: int


@dataclass(frozen=True)
class Record:
    kernel: str
    device: Device
    mode: str
    cores: int
    cycles: int
    flops: int  # of the cube
    instructions: int
    simulated_fraction: float  # below 1 when `estimate` extrapolated
    rows: NDArray[np.void]  # of `_engine.trace.ROW`
    kept: TraceFilter
    instrs: list[InstrInfo]
    buffers: list[BufferInfo]
    pipes: list[PipeTotal]
    unit_cycles: dict[int, int]
    scalar_stalls: list[ScalarStall]
    traffic: Traffic
    diagnostics: list[Diagnostic]


def _describe(instr: Instr) -> InstrInfo:
    def names(writes: bool) -> tuple[str, ...]:
        return tuple(dict.fromkeys(a.place.buffer.name for a in instr.accesses if a.writes == writes))

    where, flag = instr.call.location, instr.flag.label if instr.flag else ""
    return InstrInfo(
        instr.name, instr.pipe.value, *where, where.text, instr.size_bytes, names(False), names(True), flag
    )


def make_record(streams: Streams, timing: Timing, mode: str, kept: TraceFilter) -> Record:
    program, device = streams.program, streams.device
    return Record(
        kernel=program.name,
        device=device,
        mode=mode,
        cores=program.cores,
        cycles=timing.cycles,
        flops=timing.flops,
        instructions=timing.instructions,
        simulated_fraction=timing.simulated_fraction,
        rows=timing.rows,
        kept=kept,
        instrs=[_describe(instr) for instr in streams.instrs],
        buffers=[
            BufferInfo(
                b.name,
                b.space.value,
                b.address,
                b.slots,
                b.slot_bytes,
                capacity_bytes(device, b.space),
                *b.location,
            )
            for b in program.buffers
            if b.space is not Space.GM
        ],
        pipes=[
            PipeTotal(unit.number, pipe.value, busy, timing.shared_cycles[unit, pipe])
            for (unit, pipe), busy in timing.busy_cycles.items()
        ],
        unit_cycles={unit.number: cycles for unit, cycles in timing.unit_cycles.items()},
        scalar_stalls=[ScalarStall(unit.number, *why, held) for (unit, *why), held in timing.scalar_stalls.items()],
        traffic=timing.traffic,
        diagnostics=streams.findings.collect(),
    )
