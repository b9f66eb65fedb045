"""Which loads and stores of a call touch the same bytes, and whether the chip keeps them in order."""

from collections import defaultdict
from collections.abc import Sequence
from enum import Enum

from ..._diagnostics import Findings
from ..._isa.machine import DType
from ..._isa.region import Region
from .patterns import INDEXED
from .unroll import Step


class VfPipe(Enum):
    """The two kinds of UB access that `vf_barrier` orders."""

    LOAD = "load"
    STORE = "store"


# By view, element type and whether they are written; in bytes from the start of the view's arena.
Footprints = dict[tuple[int, DType, bool], Region]


def link_accesses(steps: Sequence[Step]) -> Footprints:
    """Sets each step's `after`. The footprints leave out reads of what the call itself has stored."""
    by_arena = defaultdict(list)
    for number, step in enumerate(steps):
        if step.transfer:
            by_arena[step.transfer.window.arena].append((number, step, step.transfer))
    touched: dict[tuple[int, DType, bool], set[tuple[int, int]]] = defaultdict(set)
    for accesses in by_arena.values():
        # Cut at every edge of an access, so that each segment is touched whole or not at all.
        edges = sorted({edge for _, _, transfer in accesses for run in transfer.runs for edge in run})
        position = {edge: index for index, edge in enumerate(edges)}
        writer: dict[int, int] = {}
        readers: dict[int, list[int]] = defaultdict(list)
        for number, step, transfer in accesses:
            writes = step.instruction.name == "store"
            footprint = touched[transfer.view, step.instruction.dtype, writes]
            earlier = set()
            for low, high in transfer.runs:
                for segment in range(position[low], position[high]):
                    if segment in writer:
                        earlier.add(writer[segment])
                    if writes or segment not in writer:
                        footprint.add((edges[segment], edges[segment + 1] - edges[segment]))
                    if writes:
                        earlier.update(readers.pop(segment, ()))
                        writer[segment] = number
                    else:
                        readers[segment].append(number)
            step.after = sorted(earlier - {number})
    return {key: Region(*zip(*runs, strict=True)) for key, runs in touched.items() if runs}


def report_races(steps: Sequence[Step], findings: Findings) -> None:
    """A load may overtake a store, and a store may overtake a load that it does not need the value of."""
    if not any(step.after for step in steps):
        return
    # Sets of loads are bits. Only loads whose bytes are overwritten later get one.
    overwritten = {first for step in steps for first in step.after if steps[first].instruction.name == "load"}
    bit_of = {load: bit for bit, load in enumerate(overwritten)}
    last_use = {source: number for number, step in enumerate(steps) for source in step.inputs}
    needs: dict[int, int] = {}  # the loads that precede each live value
    seen = {"load": 0, "store": 0}  # that precede some access of this kind so far
    fenced = {"load": 0, "store": 0}  # that a barrier has put before all later ones
    stores_fenced = -1  # the last barrier from stores to loads
    reported = set()
    for number, step in enumerate(steps):
        later = step.instruction
        if later.name == "barrier":
            fenced[later.option[1]] |= seen[later.option[0]]
            stores_fenced = number if later.option == ("store", "load") else stores_fenced
        loads = 1 << bit_of[number] if number in bit_of else 0
        for source in set(step.inputs):
            loads |= needs.pop(source, 0) if last_use[source] == number else needs.get(source, 0)
        if step.transfer:
            loads |= fenced[later.name]
            seen[later.name] |= loads
        if loads and number in last_use:
            needs[number] = loads
        for first in step.after:
            earlier = steps[first].instruction
            if earlier.name == "store":
                safe = later.name == "store" or stores_fenced > first
            else:  # which bytes a gather has read is not known here
                safe = bool(loads >> bit_of[first] & 1) or earlier.option is INDEXED
            if not safe and (earlier, later) not in reported:
                reported.add((earlier, later))
                findings.report("race", "warning", _race_message(steps[first], step), earlier.location, later.location)


def _race_message(first: Step, second: Step) -> str:
    assert first.transfer
    assert second.transfer
    earlier, later, window = first.instruction, second.instruction, second.transfer.window
    shared = min(max(a, c) for a, b in first.transfer.runs for c, d in second.transfer.runs if a < d and c < b)
    return (
        f"inside a register function, the {later.name} at line {later.location.line} can overtake the {earlier.name} "
        f"at line {earlier.location.line}, and both touch byte {shared - window.low} of `{window.name}`. "
        f"Put vf_barrier(VfPipe.{earlier.name.upper()}, VfPipe.{later.name.upper()}) between them"
    )
