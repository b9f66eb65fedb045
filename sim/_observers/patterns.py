"""Vector operations that are legal, but whose strides do not do what their shapes suggest.

A reduction leaves one scalar per row, packed densely. Arithmetic on rows needs one block per row, which
`brcb` makes. Most of these mistakes take one layout for the other.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from .._diagnostics import Diagnostic
from .._isa.advice import Advice
from .._isa.instr import Instr, Trait
from .._isa.machine import BLOCK_BYTES, ceil_div
from .._isa.memory import Array, Run
from .._isa.region import Region, without
from .._ops.walk import Operand
from .._workload.protocol import Workload
from .values import Effects


def operands(instr: Instr) -> tuple[Operand, ...]:
    """The destination and the sources of an operation that walks lanes; otherwise nothing."""
    detail = instr.detail
    return detail if isinstance(detail, tuple) and all(isinstance(item, Operand) for item in detail) else ()


class Patterns:
    """`probe` reports a mistake at each execution, and leaves other instructions alone."""

    def __init__(self, workload: Workload) -> None:
        self._findings = workload.findings
        self._scalars = workload.facts.row_scalars
        self._mistake = cache(self._find_mistake)
        self._counted: set[Instr] = set()

    def probe(self, effects: Effects, instr: Instr, run: Run) -> Run:
        if mistake := self._mistake(instr):
            run = self._reporting(mistake, run)
        elif Trait.ELEMENTWISE in instr.traits:
            for source in operands(instr)[1:]:
                if not source.blk_stride and source.place.buffer in self._scalars:
                    run = self._expecting_blocks(effects, instr, source, run)
        return self._counting(instr, run) if instr.findings else run

    def _reporting(self, mistake: Diagnostic, run: Run) -> Run:
        def report(payload: Any) -> Any:
            self._findings.add(mistake)
            return run(payload)

        return report

    def _counting(self, instr: Instr, run: Run) -> Run:
        """What an operation found out about itself has been reported once; this adds the later executions."""

        def count(payload: Any) -> Any:
            for finding in instr.findings if instr in self._counted else ():
                self._findings.add(finding)
            self._counted.add(instr)
            return run(payload)

        return count

    def _expecting_blocks(self, effects: Effects, instr: Instr, source: Operand, run: Run) -> Run:
        """The buffer may hold scalars at one time and blocks at another, so the values decide."""
        size, active = source.place.dtype.size, source.lanes.active
        blocks = source.view(effects.memory)[:, 0].view(f"u{size}")
        used = True if active is None else active.reshape(len(blocks), source.blocks, -1).any(axis=1)
        message = (
            f"{instr.name} repeats one block of `{source.place.name}` across each row, but that block holds the "
            f"scalars of {blocks.shape[1]} different rows. {Advice.SPREAD_SCALARS()}"
        )

        def check(payload: Any) -> Any:
            if ((blocks != blocks[:, :1]) & used).any():
                self._findings.report("bad-broadcast", "warning", message, instr.location)
            return run(payload)

        return check

    def _find_mistake(self, instr: Instr) -> Diagnostic | None:
        for code, text in self._mistakes(instr):
            return Diagnostic(code, "warning", f"{instr.name} {text}", (instr.location,))
        return None

    def _mistakes(self, instr: Instr) -> Iterator[tuple[str, str]]:
        for place, region, *_ in instr.accesses if Trait.COPIES_BLOCKS in instr.traits else ():
            if place.buffer.shape[1] == 1 and region.high > place.slot_end:
                yield (
                    "bad-broadcast",
                    f"copies a whole block for each row, but `{place.name}` is {list(place.buffer.shape)} and holds "
                    "one scalar for each. Copy it with adds(dst, src, 0.0)",
                )
        if not operands(instr):
            return
        target, *sources = operands(instr)
        if Trait.BROADCASTS in instr.traits:
            if target.repeats_itself:
                yield (
                    "bad-broadcast",
                    f"writes {target.block_addresses.size} scalars over {target.region.size_bytes // BLOCK_BYTES} "
                    f"blocks of `{target.place.name}`, since its block stride is {target.blk_stride} and its repeat "
                    f"stride {target.rep_stride}. {Advice.SPREAD_STRIDES()}",
                )
            return
        for source in sources if target.place.buffer not in self._scalars else ():
            if source.place.buffer.shape[1] == 1 and source.region.high > source.place.slot_end:
                yield (
                    "bad-broadcast",
                    f"reads `{source.place.name}` as a full operand, but it holds one scalar for each row. "
                    + Advice.SPREAD_SCALARS(),
                )
        for text in (*_missed(target, "writes"), *(t for s in sources for t in _misread(s, target))):
            yield "skipped-elements", text
        if _loses_results(target, sources):
            yield (
                "skipped-elements",
                f"writes different results to the same block of `{target.place.name}`, since its block stride is "
                f"{target.blk_stride} and its repeat stride {target.rep_stride}; only the last is kept. Give the "
                "destination strides that move on, such as 1 and 8",
            )


def _missed(operand: Operand, does: str) -> Iterator[str]:
    """Whether the default walk leaves out part of the view that it was worked out from."""
    lanes, dtype = operand.lanes, operand.place.dtype
    if operand.span is None or lanes.count is not None:
        return
    rows, cols, pitch = operand.span
    if not lanes.repeat or lanes.repeat != ceil_div(rows * cols, lanes.width):
        return
    view = Region.strided(operand.place.address, dtype.bytes_of(cols), (rows, dtype.bytes_of(pitch)))
    if missed := without(view, Region(operand.block_addresses, BLOCK_BYTES)).size_bytes * 8 // dtype.bits:
        reason = (
            "A view one block wide gets block stride 0. Do this on the [M, 1] scalars before brcb, or pass "
            "strides 1 and 8"
            if not operand.blk_stride
            else f"The default strides ignore its row pitch of {pitch}. Pass repeat and strides, or work row by row"
        )
        yield f"{does} only {rows * cols - missed} of the {rows} x {cols} elements of `{operand.place.name}`. {reason}"


def _misread(source: Operand, target: Operand) -> Iterator[str]:
    """A source of another shape, or with stride 0, is a broadcast and is meant to be read in part."""
    if source.blk_stride and source.span and target.span and source.span[:2] == target.span[:2]:
        yield from _missed(source, "reads")


def _loses_results(target: Operand, sources: list[Operand]) -> bool:
    """Whether lanes with different inputs share an address. One repeat may build on another's result."""
    if not target.repeats_itself:
        return False
    active = target.lanes.active
    lanes: list[Array] = [operand.element_addresses() for operand in (target, *sources)]
    if any(target.region.overlaps(source.region) for source in sources):
        lanes[0] = lanes[0] + (np.arange(target.lanes.repeat) << 32)[:, None]
    columns = np.array([addresses.ravel() if active is None else addresses[active] for addresses in lanes])
    return bool(np.unique(columns, axis=1).shape[1] > np.unique(columns[0]).size)
