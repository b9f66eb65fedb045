"""Registers that are loaded or stored through a view shorter than themselves, within one row of a tile.

The lanes past the view are harmless if they meet only spare columns. So the values are computed again with those
lanes changed, and only a change in an output is a fault.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from .._isa.instr import Instr
from .._isa.memory import Run
from .._ops.registers.inspect import Inspector
from .._ops.registers.routine import Instruction
from .._workload.protocol import Workload
from .values import Effects, Probe, Storage


def _spoiling(instructions: Collection[Instruction], pattern: int) -> Callable[[Storage], Probe]:
    def probe(_: Effects, instr: Instr, run: Run) -> Run:
        inspector = instr.detail
        if not isinstance(inspector, Inspector) or not inspector.overhangs:
            return run

        def spoilt(payload: Any) -> None:
            with inspector.evaluator().spoiling(instructions, pattern):
                run(payload)

        return spoilt

    return lambda _: probe


def report_overhangs(
    workload: Workload,
    patterns: Sequence[int],
    effect_of: Callable[[Callable[[Storage], Probe]], tuple[str, Instr | None] | None],
) -> None:
    inspectors = [instr.detail for instr in workload.instrs if isinstance(instr.detail, Inspector)]
    first = {i: transfer for inspector in inspectors[::-1] for i, transfer in inspector.overhangs.items()}
    lines = {(i.location, i.name): i for i in first}
    for pattern in patterns if lines else ():
        if not (together := effect_of(_spoiling(first, pattern))):
            continue
        alone = [
            (one, effect_of(_spoiling([i for i in first if (i.location, i.name) == line], pattern)))
            for line, one in (lines.items() if len(lines) > 1 else ())
        ]
        for instruction, (harm, store) in [(i, harm) for i, harm in alone if harm] or [(next(iter(first)), together)]:
            transfer = first[instruction]
            low, high, end = (
                x - transfer.window.low for x in (transfer.address, transfer.overhang[-1][1], transfer.view_end)
            )
            message = (
                f"the register {instruction.name} covers bytes {low} to {high} of `{transfer.window.name}`, but its "
                f"view ends at byte {end}, and the lanes past that {harm}. A register moves whole, whatever the "
                "view's span. Mask the tail, or widen the view if they are meant"
            )
            where = instruction.location, *([store.location] if store else ())
            workload.findings.report("out-of-bounds", "warning", message, *where)
        return
