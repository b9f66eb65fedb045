"""Vector clocks over pipes, each packed into one integer.

A clock has a 32-bit field for each pipe. A field that holds n says that the pipe's work is complete up to
instruction n of its unit. Packed like this a clock is immutable and shared for free, and the maximum of two
takes a few machine-speed operations instead of a Python loop.
"""

from .._isa.instr import Instr
from .._isa.machine import PIPES, UNIT_NAMES, Pipe, Space, Unit
from .._workload.protocol import Workload

FIELD_BITS = 32
FIELD = (1 << FIELD_BITS - 1) - 1  # the top bit stays clear, for `join` to borrow from
# S goes on issuing while its stores to UB are under way, so they have a field of their own.
SCALAR_STORES = "scalar stores"
_CORE_PIPES = [(slot, pipe) for slot in range(len(UNIT_NAMES)) for pipe in (*PIPES[Unit(0, slot).side], SCALAR_STORES)]
_CORE_BITS = len(_CORE_PIPES) * FIELD_BITS
CORE_FIELDS = (1 << _CORE_BITS) - 1


def is_scalar_store(instr: Instr) -> bool:
    return instr.pipe is Pipe.S and any(a.writes and a.place.space is Space.UB for a in instr.accesses)


def shift_in_core(slot: int, pipe: Pipe | str) -> int:
    """Where a pipe's field lies among those of its core."""
    return _CORE_PIPES.index((slot, pipe)) * FIELD_BITS


def advance(clock: int, shift: int, index: int) -> int:
    """`clock` with one field set to `index`."""
    return clock + (index - (clock >> shift & FIELD) << shift)


class Clocks:
    """The layout of a launch's clocks. Cores learn of each other only through all-core barriers, so without
    one a clock holds its own core alone."""

    def __init__(self, workload: Workload) -> None:
        self.spans_cores = workload.facts.spans_cores
        fields = len(_CORE_PIPES) * (workload.cores if self.spans_cores else 1)
        self._top_bits = sum(FIELD + 1 << field * FIELD_BITS for field in range(fields))

    def base(self, core: int) -> int:
        """Where a core's fields begin."""
        return core * _CORE_BITS if self.spans_cores else 0

    def join(self, a: int, b: int) -> int:
        """The maximum of each field."""
        a_wins = ((a | self._top_bits) - b) & self._top_bits
        return b ^ ((a ^ b) & (a_wins - (a_wins >> FIELD_BITS - 1)))
