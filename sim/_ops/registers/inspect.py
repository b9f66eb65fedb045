"""Looks at the registers that a call has just left behind, so that a check can name a line inside the function."""

import math
from collections.abc import Callable

import numpy as np

from ..._diagnostics import Findings
from ..._isa.instr import Source
from ..._isa.machine import DT
from .evaluate import Evaluator
from .patterns import BLOCKS
from .routine import Instruction, Routine
from .unroll import UNSET

_SUMS = ("cadd", "cgadd", "cpadd")


def _may_overflow(instruction: Instruction) -> bool:
    return instruction.name in _SUMS and instruction.dtype is not DT.float and instruction.dtype is not DT.bfloat16


class Inspector:
    """The `detail` of a register function's call. Ask it straight after the effect has run."""

    def __init__(self, routine: Routine, steering: tuple[float, ...], evaluator: Callable[[], Evaluator]) -> None:
        self._routine, self._steering, self._evaluator = routine, steering, evaluator
        self.has_narrow_sums = any(map(_may_overflow, routine.calls))

    def report_overflow(self, findings: Findings) -> None:
        """Sums that left their type: integers clamp, and half becomes infinite."""
        evaluator = self._evaluator()
        for numbers, inputs in evaluator.batches:
            instruction = evaluator.steps[numbers[0]].instruction
            if not _may_overflow(instruction):
                continue
            source, dtype = instruction.sources[0], instruction.dtype
            terms = evaluator.values(source, [each[0] for each in inputs]).astype(np.float64)
            if instruction.mask:
                terms[~evaluator.values(instruction.mask, [each[1] for each in inputs])] = 0
            groups = {"cadd": 1, "cgadd": BLOCKS, "cpadd": source.lanes // 2}[instruction.name]
            exact = terms.reshape(len(terms), groups, -1).sum(axis=2)
            if dtype.is_float:
                lost = np.isfinite(exact) & np.isinf(evaluator.values(source, numbers)[:, :groups])
            else:
                lost = (exact < np.iinfo(dtype.storage).min) | (exact > np.iinfo(dtype.storage).max)
            if lost.any():
                fate = "becomes infinite" if dtype.is_float else "is clamped"
                message = f"{instruction.name}: a sum does not fit {dtype} and {fate}. Cast to a wider type first"
                findings.report("overflow", "warning", message, instruction.location)

    def maker_of(self, test: np.ufunc, data: tuple[float, ...]) -> Source | None:
        """The instruction that made a stored value for which `test` (isnan or isinf) holds.

        None if the function only passed such a value on, from UB or from a scalar.
        """
        evaluator = self._evaluator()
        steps, scalars = evaluator.steps, list(self._routine.scalars(*self._steering, *data))
        inputs = {n: each for batch in evaluator.batches for n, each in zip(*batch, strict=True)}

        def bad_input(number: int) -> int | None:
            for source in inputs[number]:
                register = None if source == UNSET else steps[source].instruction.dst
                if register and test(evaluator.values(register, [source])).any():
                    return source
            return None

        visited = set()
        for number, step in enumerate(steps):
            if step.instruction.name != "store":
                continue
            while number not in visited and (source := bad_input(number)) is not None:
                visited.add(number)
                number = source
            origin = steps[number]
            spelled_out = (
                origin.scalar is not None and not math.isfinite(given := scalars[origin.scalar]) and test(given)
            )
            if number not in visited and not origin.transfer and not spelled_out:
                return self._routine.calls[origin.instruction].source
        return None
