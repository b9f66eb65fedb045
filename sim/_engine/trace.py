"""The trace as the engine writes it: one packed row per instruction that does work."""

import struct
from dataclasses import dataclass

import numpy as np

# Why an instruction started when it did. `pred` is the row that it waited for, and `via` the wait
# instruction or, for BUFFER, DEPENDENCE and UNIT_FLAG, the instruction that it conflicts with.
CAUSES = ("pipe", "issue", "flag", "mutex", "buffer", "dependence", "queue", "barrier", "unit flag")
PIPE, ISSUE, FLAG, MUTEX, BUFFER, DEPENDENCE, QUEUE, BARRIER, UNIT_FLAG = range(len(CAUSES))

ROW = np.dtype(
    [
        ("start", "<i8"),
        ("end", "<i8"),
        ("instr", "<i4"),
        ("pred", "<i4"),  # -1 if there is none, or it was not kept
        ("via", "<i4"),
        ("iteration", "<i4"),
        ("shared_cycles", "<i4"),  # spent waiting for L2 or HBM bandwidth, between start and end
        ("unit", "<i2"),
        ("cause", "<i2"),
    ]
)
pack_row = struct.Struct("<qqiiiiihh").pack

# A signal between the cube and a vec sub-block, whether or not it held anything up. It has one of these for each pipe
# that its wait guards.
HANDOVER = np.dtype(
    [
        ("after", "<i8"),  # the pipe's rows that start at this cycle or later follow the wait
        ("giver", "<i4"),  # the row that the signal follows
        ("via", "<i4"),  # the wait
        ("unit", "<i2"),  # that waits
        ("pipe", "<i2"),  # in the order of `Pipe`
    ]
)


@dataclass(frozen=True)
class TraceFilter:
    """Which rows to keep: those of `cores` (None: all) that overlap the window."""

    cores: frozenset[int] | None = None
    start_cycle: float = 0
    end_cycle: float = float("inf")


NO_TRACE = TraceFilter(frozenset())
