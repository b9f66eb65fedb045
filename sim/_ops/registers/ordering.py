"""Which loads and stores of a call touch the same bytes, and whether the chip keeps them in order."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from enum import Enum
from typing import NamedTuple

from ..._diagnostics import Diagnostic, Findings
from ..._isa.advice import Advice
from ..._isa.machine import DType
from ..._isa.region import Region
from .patterns import INDEXED
from .unroll import Step


class VfPipe(Enum):
    """The two kinds of UB access that `vf_barrier` orders."""

    LOAD = "load"
    STORE = "store"


class Part(NamedTuple):
    """The transfers of a call that share one access."""

    view: int
    dtype: DType
    writes: bool
    indexed: bool


def part_of(step: Step) -> Part:
    assert step.transfer
    instruction = step.instruction
    return Part(step.transfer.view, instruction.ub_dtype, instruction.name == "store", instruction.option is INDEXED)


Footprints = dict[Part, Region]  # in bytes from the start of the view's arena


def link_accesses(steps: Sequence[Step]) -> Footprints:
    """Sets each step's `after`. The footprints leave out reads of what the call itself has stored."""
    by_arena = defaultdict(list)
    for number, step in enumerate(steps):
        if step.transfer:
            by_arena[step.transfer.window.arena].append((number, step, step.transfer))
    touched: dict[Part, set[tuple[int, int]]] = defaultdict(set)
    for accesses in by_arena.values():
        # Cut at every edge of an access, so that each segment is touched whole or not at all.
        edges = sorted({edge for _, _, transfer in accesses for run in transfer.runs for edge in run})
        position = {edge: index for index, edge in enumerate(edges)}
        writer: dict[int, int] = {}
        readers: dict[int, list[int]] = defaultdict(list)
        for number, step, transfer in accesses:
            writes = step.instruction.name == "store"
            footprint = touched[part_of(step)]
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
            if earlier:
                step.behind = [first for first in step.after if _same_register(steps[first], step)]
    return {key: Region(*zip(*runs, strict=True)) for key, runs in touched.items() if runs}


def _same_register(first: Step, second: Step) -> bool:
    """The chip keeps the accesses of one register in order. The two of a pair count as one."""
    a, b = first.instruction, second.instruction
    return (a.dst or a.sources[0]).key.key is (b.dst or b.sources[0]).key.key


class _Lineage:
    """Passes sets of steps, as bits, along the dataflow. Only the `marked` steps get a bit."""

    def __init__(self, steps: Sequence[Step], marked: Collection[int]) -> None:
        self._bit_of = {number: bit for bit, number in enumerate(marked)}
        self._last_use = {source: number for number, step in enumerate(steps) for source in step.inputs}
        self._live: dict[int, int] = {}

    def bit(self, number: int) -> int:
        return 1 << self._bit_of[number] if number in self._bit_of else 0

    def follow(self, number: int, step: Step, more: int = 0) -> int:
        """The step itself, `more`, and all that its inputs came from. Call it for each step in order."""
        bits = self.bit(number) | more
        for source in set(step.inputs):
            bits |= self._live.pop(source, 0) if self._last_use[source] == number else self._live.get(source, 0)
        if bits and number in self._last_use:
            self._live[number] = bits
        return bits


def _related_stores(steps: Sequence[Step], pairs: Collection[tuple[int, int]]) -> set[tuple[int, int]]:
    """The pairs of stores in which one value is the other, or is computed from it."""
    asked = defaultdict(list)  # by the value that is made later
    for pair in pairs:
        older, newer = sorted(steps[store].inputs[0] for store in pair)
        asked[newer].append((older, pair))
    lineage = _Lineage(steps, {older for each in asked.values() for older, _ in each})
    related: set[tuple[int, int]] = set()
    for number, step in enumerate(steps if asked else ()):
        bits = lineage.follow(number, step)
        related.update(pair for older, pair in asked.get(number, ()) if bits & lineage.bit(older))
    return related


def report_races(steps: Sequence[Step], window: int, findings: Findings) -> list[tuple[int, int]]:
    """An access may overtake an earlier one, unless a barrier, their register or the dataflow holds it back.

    A barrier of the wrong kind is only noted where the two are too far apart to be in the unit's `window` together.
    Returns the unordered pairs of which only the values can say whether they meet.
    """
    pairs = [(a, b) for b, step in enumerate(steps) for a in step.after if a not in step.behind]
    if not pairs:
        return []
    stores = {pair for pair in pairs if all(steps[number].instruction.name == "store" for number in pair)}
    related = _related_stores(steps, stores)
    lineage = _Lineage(steps, {a for a, b in pairs if steps[b].instruction.name == "store" and (a, b) not in related})
    seen = {"load": 0, "store": 0}  # the accesses that precede some access of this kind so far
    fenced = {"load": 0, "store": 0}  # and those that a barrier has put before all later ones
    stores_fenced = -1  # the last barrier from stores to loads
    last_barrier = -1
    reported, noted, doubts = set[object](), set[object](), []
    for number, step in enumerate(steps):
        later = step.instruction
        if later.name == "barrier":
            last_barrier = number
            fenced[later.option[1]] |= seen[later.option[0]]
            stores_fenced = number if later.option == ("store", "load") else stores_fenced
        # A load follows the stores whose bytes it reads; if it may not, that is the race to report.
        held = sum(map(lineage.bit, step.after if later.name == "load" else step.behind))
        before = lineage.follow(number, step, fenced.get(later.name, 0) | held)
        if step.transfer:
            seen[later.name] |= before
        for first in step.after:
            earlier = steps[first].instruction
            if first in step.behind or (first, number) in related:
                continue
            safe = stores_fenced > first if later.name == "load" else before & lineage.bit(first)
            if safe or (earlier, later) in reported:
                continue
            transfers = [transfer for transfer in (steps[first].transfer, step.transfer) if transfer]
            by_values = (first, number) in stores or earlier.by_lane or later.by_lane
            masked = by_values and not all(transfer.is_exact for transfer in transfers)
            if masked or INDEXED in (earlier.option, later.option):
                doubts.append((first, number))
                continue
            is_far = last_barrier > first and number - first > 2 * window
            if is_far and (earlier, later) in noted:
                continue
            (noted if is_far else reported).add((earlier, later))
            shared = min(max(a, c) for a, b in transfers[0].runs for c, d in transfers[1].runs if a < d and c < b)
            found = race(steps[first], step, shared)
            if is_far:
                line = steps[last_barrier].instruction.location.line
                why = f". The barrier at line {line} is of another kind, but they are {number - first} steps apart"
                found = replace(found, severity="note", message=found.message + why)
            findings.add(found)
    return doubts


def race(first: Step, second: Step, address: int) -> Diagnostic:
    assert second.transfer
    earlier, later, window = first.instruction, second.instruction, second.transfer.window
    message = (
        f"inside a register function, the {later.name} at line {later.location.line} can overtake the {earlier.name} "
        f"at line {earlier.location.line}, and both touch byte {address - window.low} of `{window.name}`. "
        f"{Advice.REGISTER_BARRIER(first=earlier.name.upper(), second=later.name.upper())}"
    )
    return Diagnostic("race", "warning", message, tuple(dict.fromkeys((earlier.location, later.location))))
