"""Whether a record that comes from a file could be that of a run. Views rely on this, and check nothing themselves."""

from collections.abc import Iterable
from dataclasses import astuple

import numpy as np

from .._engine.trace import CAUSES
from .._isa.flags import Role
from .._isa.machine import DTYPES, PIPES, UNIT_NAMES, Space, Unit
from .record import PIPE_NAMES, Record

_MOST_CORES = 1024
_MOST_CYCLES = 1 << 60
_MOST_COUNTED = 1e30
_SLACK = 2  # only what is far beyond the run's length is refused, since `estimate` extrapolates that


def _within(what: str, values: Iterable[float], low: float, high: float = _MOST_COUNTED) -> None:
    for value in values:
        if not low <= value <= high:
            raise ValueError(f"{what} is {str(value)[:40]}, which is impossible for this run")


def _among(what: str, values: Iterable[object], known: Iterable[object]) -> None:
    if unknown := {*values} - {*known}:
        raise ValueError(f"{what} {str(unknown.pop())[:40]!r} is unknown")


def check_record(record: Record) -> None:
    """Raises ValueError with the first value that no run has."""
    _within("`cores`", [record.cores], 1, _MOST_CORES)
    _within("`cycles`", [record.cycles], int(bool(record.unit_cycles or len(record.rows))), _MOST_CYCLES)
    _within("`simulated_fraction`", [record.simulated_fraction], 1e-30, 1)
    _within("a count of work or bytes", [record.flops, record.instructions, *astuple(record.traffic)], 0)
    _within("the trace's window", [record.kept.start_cycle], -_MOST_CYCLES, _MOST_CYCLES)
    _within("a vendor's cost", record.vendor[1:] if record.vendor else (), 0, 1e6)
    _within("a model's FLOPs or a trial's time", [record.useful_flops or 0, *(t.time_us for t in record.trials)], 0)
    _among("the mode", [record.mode], ("full", "timing", "estimate"))
    _among("the cube's type", [record.cube_dtype], (*DTYPES, "hf32"))
    for instr in record.instrs:
        _among("the pipe", [instr.pipe], PIPE_NAMES)
        _among("the role", [instr.role], ("", *(role.value for role in Role)))
        _within("an instruction's line, size or depth", (instr.line, instr.size_bytes, instr.mutex_depth), 0, 1 << 62)
    for buffer in record.buffers:
        _among("the memory", [buffer.space], (space.value for space in Space))
        _within("a buffer's slots or capacity", (buffer.slots, buffer.capacity_bytes), 1, 1 << 40)
        _within("a buffer's place or size", (buffer.address, buffer.slot_bytes, buffer.line), 0, 1 << 40)
    _check_totals(record)
    _check_trace(record)


def _check_totals(record: Record) -> None:
    longest = _SLACK * record.cycles
    units = *record.unit_cycles, *(total.unit for total in record.pipes), *(it.unit for it in record.scalar_stalls)
    _within("a unit's number", units, 0, record.cores * len(UNIT_NAMES) - 1)
    active, listed = {*record.active_cores}, {total.unit // len(UNIT_NAMES) for total in record.pipes}
    if active - listed or (record.cycles and not active):
        raise ValueError("the totals of a core that worked are missing")
    _within("a unit's time", record.unit_cycles.values(), 0, longest)
    for total in record.pipes:
        own = PIPES[Unit(*divmod(total.unit, len(UNIT_NAMES))).side]
        _among("the pipe", [total.pipe], (pipe.value for pipe in own))
        _within("a pipe's busy time", [total.busy_cycles], 0, longest)
        _within("a pipe's time", (total.shared_cycles, total.untraced_end + 1), 0, _MOST_CYCLES)
    for stall in record.scalar_stalls:
        _within("a stall's cause", [stall.cause], 0, len(CAUSES) - 1)
        _within("a stall's instruction", [stall.via], -1, len(record.instrs) - 1)
        _within("a stall's time", [stall.cycles], 0, _MOST_CYCLES)


def _check_trace(record: Record) -> None:
    rows = record.rows
    limits = {
        "start": (0, _MOST_CYCLES),
        "end": (rows["start"], _SLACK * record.cycles + 1),
        "instr": (0, len(record.instrs)),
        "via": (-1, len(record.instrs)),
        "pred": (-1, np.arange(len(rows))),  # an earlier row, so following it always ends
        "cause": (0, len(CAUSES)),
        "unit": (0, record.cores * len(UNIT_NAMES)),
        "giver": (0, len(rows)),
        "pipe": (0, len(PIPE_NAMES)),
    }
    for table in (rows, record.handovers):
        for name, (low, high) in limits.items():
            if name in (table.dtype.names or ()) and ((table[name] < low) | (table[name] >= high)).any():
                raise ValueError(f"the trace's `{name}` column is out of range")
    if (record.handovers["via"] < 0).any():  # unlike a row, a hand-over always has its wait
        raise ValueError("the hand-overs' `via` column is out of range")
