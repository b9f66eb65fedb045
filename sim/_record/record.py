"""A finished run as plain data. Views read this and nothing else."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._device import Device
from .._device.vendor import VendorCost
from .._diagnostics import Diagnostic, UsageError
from .._engine.gm import Traffic
from .._engine.run import Timing
from .._engine.trace import HANDOVER, NO_TRACE, TraceFilter
from .._isa.instr import Instr
from .._isa.machine import PIPES, UNIT_NAMES, Pipe, Space, Unit
from .._isa.memory import capacity_bytes
from .._workload.protocol import Workload
from .listing import Listing, list_around

PIPE_NAMES = tuple(pipe.value for pipe in Pipe)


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
    mutex_depth: int
    uses_gm: bool
    mutex: str = ""  # the name of the one that owns `flag`
    role: str = ""  # of `flag` in it: a `Role`'s value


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
    untraced_end: int = -1  # when it last worked before its first row, if that is known


class ScalarStall(NamedTuple):
    unit: int
    cause: int
    via: int
    cycles: int


class Trial(NamedTuple):
    """The time of the launch with one change. Just one of `keys`, `slots` and `rate` is set."""

    time_us: float
    keys: dict[str, bool | int | float | str | None] = {}  # noqa: RUF012  # of a model; None leaves a key out
    slots: tuple[str, ...] = ()  # the buffers and mutexes that got another
    rate: str = ""  # what was made twice as fast
    lacks: str = ""  # why the chip has no room for it


class OutputError(NamedTuple):
    """The largest distance of one output from its reference, and the most that rounding explains."""

    max_error: float
    tolerance: float


@dataclass(frozen=True)
class Record:
    kernel: str
    device: Device
    mode: str
    cores: int
    cycles: int
    flops: int  # of the cube
    cube_dtype: str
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
    schedule: dict[str, bool | int | float | str] = field(default_factory=dict)  # the keys that a model chose
    handovers: NDArray[np.void] = field(default_factory=lambda: np.empty(0, HANDOVER))
    listing: Listing = field(default_factory=dict)
    warm: bool = False  # as after an identical launch
    blocks: int = 0  # as `Recording.blocks`
    useful_flops: float | None = None  # as a model counts them
    stages: dict[str, tuple[str, ...]] = field(default_factory=dict)  # see `Model.stages`
    trials: tuple[Trial, ...] = ()  # made when a verdict was asked for
    tried: str = ""  # how far they went: "enough", "few" or, if no verdict was asked for, empty
    vendor: VendorCost | None = None  # if the run stands for one of the vendor's operators
    rated_by: tuple[str, ...] = ()  # the device's keys that the costs of its instructions come from
    errors: tuple[OutputError, ...] = ()  # one for each output, if a model checked them

    @property
    def time_us(self) -> float:
        simulated_us = self.cycles / self.device.clock_mhz
        return self.launch_us + (self.vendor.time_us(simulated_us) if self.vendor else simulated_us)

    @property
    def launch_us(self) -> float:
        """Blocks beyond the first wave are dispatched while others run, so that shows only if it takes longer."""
        device, cores = self.device, len(self.active_cores)
        dispatch_us = (self.blocks - 2 * cores) * device.block_dispatch_us
        return device.launch_overhead_us(cores, warm=self.warm) + max(dispatch_us - self.cycles / device.clock_mhz, 0)

    @property
    def wrong_values(self) -> list[str]:
        """A sentence for each output that a model found beyond its tolerance."""
        return [
            f"Output {number} is WRONG: off by {error:.2g} from float64, with a tolerance of {tolerance:.2g}."
            for number, (error, tolerance) in enumerate(self.errors)
            if not error <= tolerance
        ]

    @property
    def active_cores(self) -> list[int]:
        return sorted({unit // len(UNIT_NAMES) for unit in self.unit_cycles})

    @property
    def traced_cores(self) -> list[int]:
        return sorted({int(unit) // len(UNIT_NAMES) for unit in np.unique(self.rows["unit"])})

    @cached_property
    def slots(self) -> dict[str, int]:
        """Of each on-chip buffer."""
        return {buffer.name: buffer.slots for buffer in self.buffers}

    @cached_property
    def pipe_buffers(self) -> dict[str, tuple[set[str], set[str]]]:
        """The names of the buffers that each pipe reads, and of those that it writes."""
        found: dict[str, tuple[set[str], set[str]]] = {name: (set(), set()) for name in PIPE_NAMES}
        for instr in self.instrs:
            found[instr.pipe][0].update(instr.reads)
            found[instr.pipe][1].update(instr.writes)
        return found

    @cached_property
    def signallers(self) -> dict[int, InstrInfo]:
        """For each `via` in the trace, the work that its last wait followed."""
        held = self.rows[(self.rows["via"] >= 0) & (self.rows["pred"] >= 0)]
        latest = dict(zip(held["via"].tolist(), self.rows["instr"][held["pred"]].tolist(), strict=True))
        return {via: self.instrs[number] for via, number in latest.items()}

    def pipe_codes(self) -> NDArray[np.int64]:
        """Each row's pipe, as an index into `PIPE_NAMES`."""
        return np.take(np.array([PIPE_NAMES.index(instr.pipe) for instr in self.instrs], np.int64), self.rows["instr"])

    def busy_ratios(self) -> dict[tuple[str, str], float]:
        """The share of the run that each (unit, pipe) is busy, as a mean over the active cores."""
        active = set(self.active_cores)
        ratios = {(name, pipe.value): 0.0 for slot, name in enumerate(UNIT_NAMES) for pipe in PIPES[Unit(0, slot).side]}
        for total in self.pipes:
            core, slot = divmod(total.unit, len(UNIT_NAMES))
            if core in active:
                ratios[UNIT_NAMES[slot], total.pipe] += total.busy_cycles / len(active) / self.cycles
        return ratios

    def need_trace(self, what: str) -> None:
        if self.instructions and not len(self.rows):
            mend = "Run it with trace=True" if self.kept == NO_TRACE else "Widen trace_window or trace_cores"
            raise UsageError(f"{what} needs a trace, and this run kept none. {mend}")


def _describe(instr: Instr) -> InstrInfo:
    def names(writes: bool) -> tuple[str, ...]:
        return tuple(dict.fromkeys(a.place.buffer.name for a in instr.accesses if a.writes == writes))

    where = instr.location
    flag, mutex, role = (instr.flag.label, instr.flag.mutex, instr.flag.role) if instr.flag else ("", None, None)
    owner = (mutex.name, role.value) if mutex and role else ()
    moved = instr.size_bytes, names(False), names(True)
    source = where.file, where.line, where.text
    return InstrInfo(
        instr.name, instr.pipe.value, *source, *moved, flag, mutex.depth if mutex else 0, instr.gm is not None, *owner
    )


def make_record(workload: Workload, timing: Timing, mode: str, kept: TraceFilter, warm: bool, blocks: int) -> Record:
    device = workload.device
    return Record(
        kernel=workload.name.lstrip("_"),
        device=device,
        mode=mode,
        cores=workload.cores,
        cycles=timing.cycles,
        flops=timing.flops,
        cube_dtype=next((i.accesses[0].place.dtype.name for i in workload.instrs if i.flops), "half"),
        instructions=timing.instructions,
        simulated_fraction=timing.simulated_fraction,
        rows=timing.rows,
        kept=kept,
        instrs=[_describe(instr) for instr in workload.instrs],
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
            for b in workload.buffers
            if b.space is not Space.GM
        ],
        pipes=[
            PipeTotal(key[0].number, key[1].value, busy, timing.shared_cycles[key], timing.untraced_ends.get(key, -1))
            for key, busy in timing.busy_cycles.items()
        ],
        unit_cycles={unit.number: cycles for unit, cycles in timing.unit_cycles.items()},
        scalar_stalls=[
            ScalarStall(unit.number, cause, via, held) for (unit, cause, via), held in timing.scalar_stalls.items()
        ],
        traffic=timing.traffic,
        diagnostics=workload.findings.collect(),
        handovers=timing.handovers,
        warm=warm,
        blocks=blocks,
        rated_by=tuple(sorted(workload.resolver.rated_by)),
        listing=list_around(instr.location for instr in workload.instrs) if len(timing.rows) else {},
    )
