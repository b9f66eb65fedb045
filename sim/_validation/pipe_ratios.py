"""A run's pipe ratios, counted as msprof counts them. docs/timing.md says how that differs from the busy ratios."""

import numpy as np

from .._engine.trace import UNIT_FLAG
from .._isa.machine import UNIT_NAMES
from .._record.record import PIPE_NAMES, Record

_CUBE_PIPES = {"mac": "M", "mte1": "MTE1", "mte2": "MTE2", "fix": "FIX"}
_VEC_PIPES = {"vec": "V", "mte2": "MTE2", "mte3": "MTE3"}
_SLOTS_PER_MMAD = 3  # of M's queue on the chip: a wait for its operands, itself, and the flag that frees them


def pipe_ratios(record: Record) -> dict[str, float]:
    """Each pipe's time over the mean time of that kind of core. The cube's MTE2 hides the vector's."""
    device, cores, ratios = record.device, len(record.active_cores), {}
    cold_us = device.launch_overhead_us(cores, warm=record.warm) - device.launch_overhead_us(cores, warm=True)
    for is_cube, pipes in ((False, _VEC_PIPES), (True, _CUBE_PIPES)):
        totals = [
            total
            for total in record.pipes
            if (total.unit % len(UNIT_NAMES) == 0) == is_cube and total.pipe in pipes.values() and total.busy_cycles
        ]
        if units := {total.unit for total in totals}:
            cycles = sum(record.unit_cycles[unit] + cold_us * device.clock_mhz for unit in units)
            for name, pipe in pipes.items():
                ratios[name] = sum(total.busy_cycles for total in totals if total.pipe == pipe) / cycles
    if ratios.get("fix"):
        ratios["fix"] = min(ratios["fix"] * _fix_held_per_busy(record), 1)
    return ratios


def _fix_held_per_busy(record: Record) -> float:
    """Under the unit flag FIX starts when it is issued, and waits inside. S is then a queue's worth of mmads ahead."""
    rows, pipes = record.rows, record.pipe_codes()
    ahead, busy_cycles, waiting_cycles = max(record.device.scalar.queue_depth // _SLOTS_PER_MMAD, 1), 0, 0
    for core in record.traced_cores:
        own = rows["unit"] == core * len(UNIT_NAMES)
        mmads, fixes = (rows[own & (pipes == PIPE_NAMES.index(name))] for name in ("M", "FIX"))
        if len(mmads) and len(fixes):
            issued = mmads["start"][np.maximum(np.searchsorted(mmads["start"], fixes["start"]) - ahead, 0)]
            waits = fixes["start"] - np.maximum(issued, np.r_[0, fixes["end"][:-1]])
            waiting_cycles += int(waits[fixes["cause"] == UNIT_FLAG].clip(0).sum())
        busy_cycles += int((fixes["end"] - fixes["start"]).sum())
    return 1 + waiting_cycles / (busy_cycles or 1)
