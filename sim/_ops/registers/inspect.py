"""Looks at the registers that a call has just left behind, so that a check can name a line inside the function."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np

from ..._diagnostics import Findings
from ..._isa.instr import Source
from ..._isa.machine import DT
from ..._isa.memory import Array
from .evaluate import Evaluator, active_lanes
from .ordering import Part, part_of, race
from .patterns import INDEXED, Indexing, active_blocks, pieces
from .reductions import group_count
from .routine import Instruction, Routine
from .unroll import UNSET, Transfer

_SUMS = ("cadd", "cgadd", "cpadd")


def _may_overflow(instruction: Instruction) -> bool:
    return instruction.name in _SUMS and instruction.dtype is not DT.float and instruction.dtype is not DT.bfloat16


def _scatters(instruction: Instruction) -> bool:
    return instruction.name == "store" and instruction.option is INDEXED and instruction.indexing is Indexing.ELEMENTS


class Inspector:
    """The `detail` of a register function's call. Ask it straight after the effect has run.

    `overhangs` has the first execution of each load or store that runs past its view, but not out of the row.
    `doubts` are pairs of transfers that race if they meet.
    """

    def __init__(
        self,
        routine: Routine,
        steering: tuple[float, ...],
        evaluator: Callable[[], Evaluator],
        overhangs: Mapping[Instruction, Transfer],
        doubts: Sequence[tuple[int, int]],
    ) -> None:
        self._routine, self._steering, self._doubts = routine, steering, doubts
        self.evaluator, self.overhangs = evaluator, overhangs
        self.has_checks = bool(doubts) or any(_may_overflow(i) or _scatters(i) for i in routine.instructions)

    def report(self, findings: Findings) -> None:
        """The faults that depend on values."""
        evaluator = self.evaluator()
        for numbers, _ in evaluator.batches:
            instruction = evaluator.steps[numbers[0]].instruction
            if _may_overflow(instruction):
                self._check_sums(instruction, numbers, findings)
            elif _scatters(instruction):
                self._check_indices(instruction, numbers, findings)
        touched = cache(self._touched_bytes)
        for first, second in self._doubts:
            if shared := touched(first) & touched(second):
                findings.add(race(evaluator.steps[first], evaluator.steps[second], min(shared)))

    def picked(self) -> dict[Part, Array]:
        """Where in their arenas the elements lie that the gathers and scatters chose."""
        evaluator, found = self.evaluator(), defaultdict(list)
        for numbers, _ in evaluator.batches:
            if evaluator.steps[numbers[0]].instruction.option is INDEXED:
                for number, addresses in zip(numbers, self._elements(numbers), strict=True):
                    found[part_of(evaluator.steps[number])].append(addresses)
        return {part: np.concatenate(addresses) for part, addresses in found.items()}

    def _elements(self, numbers: Sequence[int]) -> list[Array]:
        """The addresses that each of some gathers or scatters of one kind chose."""
        steps = [self.evaluator().steps[number] for number in numbers]
        instruction, starts = steps[0].instruction, [step.transfer.address for step in steps if step.transfer]
        indices, active = active_lanes(instruction, *self._operands(numbers))
        addresses = np.array(starts)[:, None] + indices.astype(np.int64) * instruction.ub_dtype.size
        return [row[on] for row, on in zip(addresses, active, strict=True)]

    def _operands(self, numbers: Sequence[int]) -> tuple[Array, Array | None]:
        """The last source and the mask of some steps of one kind."""
        evaluator = self.evaluator()
        steps = [evaluator.steps[number] for number in numbers]
        sources, mask = steps[0].instruction.sources, steps[0].instruction.mask
        last = evaluator.values(sources[-1], [step.inputs[len(sources) - 1] for step in steps])
        return last, evaluator.values(mask, [step.inputs[-1] for step in steps]) if mask else None

    def _check_sums(self, instruction: Instruction, numbers: Sequence[int], findings: Findings) -> None:
        """Sums that left their type: integers clamp, and half becomes infinite."""
        (source, mask), dtype = self._operands(numbers), instruction.dtype
        terms = np.where(True if mask is None else mask, source.astype(np.float64), 0)
        groups = group_count(instruction.name, terms.shape[1])
        exact = terms.reshape(len(terms), groups, -1).sum(axis=2)
        if dtype.is_float:
            sums = self.evaluator().values(instruction.sources[0], numbers)[:, :groups]
            lost = np.isfinite(exact) & ~np.isfinite(sums)
        else:
            lost = (exact < np.iinfo(dtype.storage).min) | (exact > np.iinfo(dtype.storage).max)
        if lost.any():
            fate = "becomes infinite" if dtype.is_float else "is clamped"
            message = f"{instruction.name}: a sum does not fit {dtype} and {fate}. Cast to a wider type first"
            findings.report("overflow", "warning", message, instruction.location)

    def _check_indices(self, instruction: Instruction, numbers: Sequence[int], findings: Findings) -> None:
        indices, active = active_lanes(instruction, *self._operands(numbers))
        distinct = np.where(active, indices.astype(np.int64), -1 - np.arange(indices.shape[1]))
        ordered = np.sort(distinct, axis=1)
        if (clashes := np.argwhere(ordered[:, 1:] == ordered[:, :-1])).size:
            step, index = clashes[0][0], ordered[tuple(clashes[0])]
            first, second = np.flatnonzero(distinct[step] == index)[:2]
            message = (
                f"lanes {first} and {second} of the register scatter both have index {index}. The indices must all "
                "differ, or the chip may keep either value. Mask off all but one of those lanes"
            )
            findings.report("race", "warning", message, instruction.location)

    def _touched_bytes(self, number: int) -> set[int]:
        step = self.evaluator().steps[number]
        instruction, transfer = step.instruction, step.transfer
        assert transfer
        if instruction.option is INDEXED:
            size, (starts,) = instruction.ub_dtype.size, self._elements([number])
        else:
            count, size = pieces(instruction.option, instruction.dtype)
            if transfer.is_exact:
                return {byte for run in transfer.runs for byte in range(*run)}
            assert instruction.mask
            mask = self.evaluator().values(instruction.mask, step.inputs[-1:])
            size = count * size // mask.size if instruction.by_lane else size
            blocks = np.flatnonzero(mask if instruction.by_lane else active_blocks(mask)[0, :count])
            starts = transfer.address + blocks * transfer.blk_stride * size
        return set((starts[:, None] + np.arange(size)).ravel().tolist())

    def maker_of(self, test: np.ufunc, data: tuple[float, ...]) -> Source | None:
        """The instruction that made a stored value for which `test` (isnan or isinf) holds.

        None if the function only passed such a value on, from UB or from a scalar.
        """
        evaluator = self.evaluator()
        steps, scalars = (
            evaluator.steps,
            list(self._routine.scalars(*self._steering, *data, *[0] * bool(self._routine.counts))),
        )
        inputs = {n: each for batch in evaluator.batches for n, each in zip(*batch, strict=True)}

        def bad_input(number: int) -> int | None:
            for source in inputs[number]:
                register = None if source == UNSET else steps[source].instruction.dst
                if register and test(evaluator.values(register, [source])).any():
                    return source
            return None

        given = any(test(float(number)) for number in (*self._steering, *data, *self._routine.constants))
        visited = set()
        for number, step in enumerate(steps):
            if step.instruction.name != "store":
                continue
            while number not in visited and (source := bad_input(number)) is not None:
                visited.add(number)
                number = source
            origin = steps[number]
            spelled_out = origin.scalar is not None and given and test(float(scalars[origin.scalar]))
            if number not in visited and not origin.transfer and not spelled_out:
                return self._routine.instructions[origin.instruction]
        return None
