"""What the checks want to know of a whole kernel before its first instruction runs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._diagnostics import Location
from .._isa.flags import CHIP_SCOPES
from .._isa.instr import Source, Trait, Use
from .._isa.machine import Space
from .._isa.memory import Buffer
from .._isa.operands import Symbol, operands


class SteeringRead(NamedTuple):
    """A scalar read whose value can change control flow, an address or a size, and so the timing."""

    buffer: Buffer
    location: Location


@dataclass(frozen=True, kw_only=True)
class Facts:
    """The defaults suit a kernel of which nothing is known: no check then raises a false alarm."""

    written: Collection[Buffer] | None = None  # the GM buffers that may be written; None for all
    spans_cores: bool = True  # it may use an all-core barrier
    watches_ub: bool = False
    polls: bool = False  # it may have an operation that ACQUIRES
    signals: Sequence[Use] | None = None
    waits: Sequence[Use] = ()
    row_scalars: Collection[Buffer] = ()  # UB buffers that may hold one scalar for each row
    varying_loads: Collection[tuple[Source, Buffer]] = ()  # from GM to one place, with more than one size
    steering: Sequence[SteeringRead] = ()  # these need the value pass in every mode

    def may_write(self, buffer: Buffer) -> bool:
        return self.written is None or buffer in self.written


def facts_of(uses: Sequence[Use], buffers: Iterable[Buffer]) -> Facts:
    """From all the uses that can run."""
    signals, waits = ([use for use in uses if t in use.source.op.traits] for t in (Trait.SIGNALS, Trait.WAITS))
    return Facts(
        written={buffer for use in uses for buffer in _targets(use) if buffer.space is Space.GM},
        spans_cores=any(use.args["flag"].scope in CHIP_SCOPES for use in (*signals, *waits)),
        watches_ub=any(Trait.WATCHES in use.source.op.traits for use in uses),
        signals=signals,
        waits=waits,
        row_scalars=_row_scalars(uses, buffers),
        varying_loads=_varying_loads(uses),
    )


def _targets(use: Use) -> list[Buffer]:
    return [operand.buffer for operand in operands(*map(use.args.get, use.source.op.targets))]


def _sources(use: Use) -> list[Buffer]:
    return [o.buffer for o in operands(*(arg for name, arg in use.args.items() if name not in use.source.op.targets))]


def _row_scalars(uses: Sequence[Use], buffers: Iterable[Buffer]) -> set[Buffer]:
    """Columns, reductions, and what is computed from them."""
    found = {buffer for buffer in buffers if buffer.space is Space.UB and buffer.shape[1:] == (1,)}
    found.update(buffer for use in uses if Trait.REDUCES in use.source.op.traits for buffer in _targets(use))
    for use in uses:
        if Trait.ELEMENTWISE in use.source.op.traits and (sources := _sources(use)) and found.issuperset(sources):
            found.update(_targets(use))
    return found


def _varying_loads(uses: Sequence[Use]) -> set[tuple[Source, Buffer]]:
    found = set()
    sizes: defaultdict[tuple[Source, Buffer, Any], set[tuple[Any, ...]]] = defaultdict(set)
    for use in uses:
        if [buffer.space for buffer in _sources(use)] != [Space.GM]:
            continue
        for target in operands(*map(use.args.get, use.source.op.targets)):
            own = tuple(arg for arg in use.args.values() if not operands(arg))
            alike = sizes[use.source, target.buffer, target.offset_bytes]
            alike.add(own)
            varies = len(alike) > 1 or any(isinstance(arg, Symbol) for arg in own)
            if varies and not isinstance(target.offset_bytes, Symbol):
                found.add((use.source, target.buffer))
    return found
