"""What a unit's generated code calls back into: loop limits, scalar reads, and its errors."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import NoReturn

from .._diagnostics import Diagnostic, KernelError, Severity, kernel_error
from .._isa.instr import Instr, Sync
from .._isa.machine import Unit
from .._program.arithmetic import to_int
from .._program.nodes import Call, Int32, Loop
from .._program.wrapped import Wrapped, meant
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

    def __init__(
        self,
        unit: Unit,
        open_loops: Collection[Loop],
        budget: IterationBudget,
        read: Reader,
        warn: Callable[[Diagnostic], None],
    ) -> None:
        self._warn = warn
        self.read = partial(read, unit)
        self._open_loops = open_loops
        self._unit = unit
        self._budget = budget

    def passes(self, loop: Loop, start: int, stop: int, step: int, weight: int) -> tuple[Iterable[int], int]:
        """A loop's indices, and how often its body will run if the enclosing loops go on like this."""
        if not step:
            raise kernel_error("operand", "the loop's step is 0, so it would never end", loop.location)
        indices: Iterable[int] = range(start, stop, step)
        if isinstance(start, Wrapped):  # `range` gives plain numbers
            indices = (start + steps for steps in range(0, stop - start, step))
        count = max(0, -((start - stop) // step))
        if loop in self._open_loops:
            return self._counted(loop, indices), 1
        budget = self._budget
        budget.used += count
        if budget.used > budget.limit or count * weight > budget.limit:
            raise self._runaway(loop, f"this loop takes the run to {max(budget.used, count * weight):,} loop passes")
        return indices, count * weight

    def _counted(self, loop: Loop, indices: Iterable[int]) -> Iterator[int]:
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

    def out_of_bounds(self, call: Call, what: str | Int32, low: int, high: int, size: int) -> None:
        if isinstance(what, Int32):
            if isinstance(wrapped := to_int(high, 32, True, what.location), Wrapped):
                text = f"on {self._unit}, the offset depends on a scalar that the chip would not get right"
                self._warn(self._wrap(call, text, wrapped, "warning"))
            return
        if low == high:  # an empty view touches nothing, wherever it starts
            return
        span = f"{low}" if high == low + 1 else f"{low}:{high}"
        for index in (low, high):
            if isinstance(index, Wrapped) and (0 <= meant(low) <= meant(high) <= size or abs(index.meant) >> 31):
                beyond = f", and its size is only {size}" * (not 0 <= index.meant <= size)
                text = f"{what} is indexed with {span} on {self._unit}{beyond}"
                raise KernelError([self._wrap(call, text, index, "error")])
        if high < low:
            why = "which ends before it starts. Clamp the length with Max(..., 0)"
        elif low < 0:
            why = "but negative indices do not count from the end"
        elif call.sync is Sync.COMPILER:
            why = f"but its size is {size}. Only the far edge of a tile's load or store is clipped; check the offsets"
        else:
            why = f"but its size is {size}. Views are never clipped; limit a tail with Min(...)"
        message = f"{call.op.name}: {what} is indexed with {span} on {self._unit}, {why}"
        raise kernel_error("out-of-bounds", message, call.location)

    def check_wrap(self, call: Call, what: str | Int32, low: int, size: int) -> None:
        """For an index that is inside its axis, but perhaps not where it was meant to be."""
        if isinstance(low, Wrapped) and 1 << 31 <= low.meant < size:
            self._warn(self._wrap(call, f"{what} is indexed with {low} on {self._unit}", low, "warning"))

    def _wrap(self, user: Call | Instr, text: str, value: Wrapped, severity: Severity) -> Diagnostic:
        widened = "x.to(asctile.int64)" if user.source.sync is Sync.COMPILER else "Var(x, DT.int64)"
        message = (
            f"{user.source.op.name}: {text}. The arithmetic wraps at 32 bits, and gives {value:,} in place of "
            f"{value.meant:,}. Make its first operand 64 bits wide, with {widened}"
        )
        lines = dict.fromkeys(filter(None, (user.location, value.where)))
        return Diagnostic("out-of-bounds" if severity == "error" else "overflow", severity, message, tuple(lines))

    def outside_tensor(self, instr: Instr, offset: int) -> NoReturn:
        if isinstance(offset, Wrapped) and 0 <= offset.meant <= instr.last_offset:
            text = f"on {self._unit}, the offset in bytes is outside the tensor"
            raise KernelError([self._wrap(instr, text, offset, "error")])
        raise outside_tensor(instr, offset, self._unit)
