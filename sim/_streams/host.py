"""What a unit's generated code calls back into: loop limits, scalar reads, and its errors."""

from collections.abc import Collection, Iterable, Iterator
from functools import partial
from typing import NoReturn

from .._diagnostics import KernelError, kernel_error
from .._isa.instr import Instr, Sync
from .._isa.machine import Unit
from .._program.nodes import Call, Loop
from .._workload.protocol import Reader, Stream, outside_tensor
from .templates import Constant

# A loop that only `break` can end gets this share of the limit, so that a runaway is refused quickly.
OPEN_LOOP_SHARE = 200


class IterationBudget:
    """Counts the loop passes of all units in one pass over the program."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.used = 0


class Host:
    """`open_loops` are those that a `break` can end."""

    def __init__(self, unit: Unit, open_loops: Collection[Loop], budget: IterationBudget, read: Reader) -> None:
        self.read = partial(read, unit)
        self._open_loops = open_loops
        self._unit = unit
        self._budget = budget

    def passes(self, loop: Loop, start: int, stop: int, step: int, weight: int) -> tuple[Iterable[int], int]:
        """A loop's indices, and how often its body will run if the enclosing loops go on like this."""
        if not step:
            raise kernel_error("operand", "the loop's step is 0, so it would never end", loop.location)
        indices = range(start, stop, step)
        count = max(0, -((start - stop) // step))
        if loop in self._open_loops:
            return self._counted(loop, indices), 1
        budget = self._budget
        budget.used += count
        if budget.used > budget.limit or count * weight > budget.limit:
            raise self._runaway(loop, f"this loop takes the run to {max(budget.used, count * weight):,} loop passes")
        return indices, count * weight

    def _counted(self, loop: Loop, indices: range) -> Iterator[int]:
        budget = self._budget
        for count, index in enumerate(indices):
            budget.used += 1
            if count * OPEN_LOOP_SHARE > budget.limit or budget.used > budget.limit:
                raise self._runaway(loop, f"this loop has made {count:,} passes without reaching its `break`")
            yield index

    def _runaway(self, loop: Loop, what: str) -> KernelError:
        return kernel_error(
            "limit",
            f"{what} on {self._unit}; max_iterations is {self._budget.limit:,}. Check its bounds. For a run "
            'that really is so long, use mode="estimate" or raise max_iterations',
            loop.location,
        )

    def play(self, calls: list[Constant]) -> Stream:
        for template, payload, offset in calls:
            instr = template[()]
            if offset is not None and not 0 <= offset <= instr.last_offset:
                self.outside_tensor(instr, offset)
            yield instr, payload

    def out_of_bounds(self, call: Call, what: str, low: int, high: int, size: int) -> None:
        if low == high:  # an empty view touches nothing, wherever it starts
            return
        if high < low:
            why = "which ends before it starts. Clamp the length with Max(..., 0)"
        elif low < 0:
            why = "but negative indices do not count from the end"
        elif call.sync is Sync.COMPILER:
            why = f"but its size is {size}. Only the far edge of a tile's load or store is clipped; check the offsets"
        else:
            why = f"but its size is {size}. Views are never clipped; limit a tail with Min(...)"
        span = f"{low}" if high == low + 1 else f"{low}:{high}"
        message = f"{call.op.name}: {what} is indexed with {span} on {self._unit}, {why}"
        raise kernel_error("out-of-bounds", message, call.location)

    def outside_tensor(self, instr: Instr, offset: int) -> NoReturn:
        raise outside_tensor(instr, offset, self._unit)
