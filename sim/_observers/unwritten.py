"""Bytes that nothing wrote, and whether they reach an output.

Reading such bytes is common and mostly harmless: junk lanes get masked or are never stored. So the first pass
only notes who read them. If anyone did, the values are computed again with those bytes changed, and only a
change in an output is a fault.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import numpy as np

from .._diagnostics import KernelError
from .._isa.advice import Advice
from .._isa.instr import Instr, Trait
from .._isa.machine import BLOCK_BYTES, Space, Unit
from .._isa.memory import Access, Buffer, Bytes, Place, Run, offset_of
from .._isa.region import EMPTY, Region, moved, shared, union, without
from .._ops.tile_checks import WholeTile
from .._workload.facts import facts_of
from .._workload.protocol import Workload
from .overhangs import report_overhangs
from .padding import Readers, Spots, find_padding, spoiling
from .spans import describe, viewer, where
from .stale import StaleTails
from .twins import Twins
from .values import Effects, Probe, Rerun, Storage, as_run, owner

GAP_NOTE = "nothing writes"  # starts the note on an output that is written in part, whose code others share
_NAN = 0xFF  # in every float type; -1 as an integer
_LARGE = 0x7B  # finite, positive and large in every type
_READERS_TRIED = 6  # each costs a pass over the values

_Harm = tuple[str, Instr | None]  # what junk does, and the store that shows it


@dataclass
class _Junk:
    """The undefined bytes of one buffer, with the first instruction to read some."""

    reader: Instr
    place: Place
    region: Region
    load: Instr | None = None  # the load that leaves them undefined, if one does
    stale: bool = False  # they hold what that load brought in earlier
    on_chip: dict[tuple[Unit, Place, Region], None] = field(default_factory=dict)
    padding: Spots = field(default_factory=dict)

    def explain(self) -> tuple[str, str]:
        """The cause and the mend."""
        mend = "Fill them first, or leave them out with a mask, a count or a smaller view"
        if self.load is None:
            return "nothing has written", mend
        load = f"the load at line {self.load.location.line}"
        if self.stale:
            return f"still hold an earlier tile, because {load} is shorter this time", mend
        if isinstance(self.load.detail, WholeTile):
            return f"{load} leaves out at the tensor's edge", Advice.CLIPPED_TILE()
        return (
            f"are padding: {load} rounds each row up to 32 bytes with junk",
            "A fill before the load does not help. Mask the tail, or overwrite it after the load; load a column of "
            "scalars as one row",
        )


class Written:
    """`probe` follows which bytes have been written. That only grows, so it soon drops out of the way."""

    def __init__(self, workload: Workload, twins: Twins) -> None:
        self._workload = workload
        self._twins = twins
        self._junk: dict[Buffer, _Junk] = {}
        self._on_chip: dict[tuple[Unit, Space], Region] = {}
        self._gm = {
            buffer: np.zeros(buffer.slot_bytes, bool)
            for buffer in workload.buffers
            if buffer.space is Space.GM and (buffer.argument is None or buffer in workload.outputs)
        }
        self._stale = StaleTails(workload)
        self._settled: dict[Instr, dict[int, None]] = {}  # the GM offsets that need no more looking at
        self._updated: set[Buffer] = set()  # tensors whose earlier contents the kernel uses
        # Cores go through the same states, so all but the first find their answers here.
        self._union, self._without = lru_cache(1024)(union), lru_cache(1024)(without)

    @property
    def has_junk(self) -> bool:
        return bool(self._junk)

    def probe(self, effects: Effects, instr: Instr, run: Run) -> Run:
        is_twin = self._twins.leader_of(effects.unit.core) is not None
        accesses = sorted(instr.accesses, key=lambda access: access.writes) if instr.is_work else []
        on_chip = [access for access in accesses if access.place.space is not Space.GM and not is_twin]
        if not (is_twin or isinstance(instr.detail, WholeTile)):
            run = self._stale.probe(effects, instr, run)
        for access in accesses:
            if access.place.buffer in self._gm:
                run = self._follow_gm(instr, access, run)

        def until_settled(payload: Any) -> Any:
            if self._follow_on_chip(effects.unit, instr, on_chip):
                effects[instr] = run
            return run(payload)

        return until_settled if on_chip else run

    def _follow_on_chip(self, unit: Unit, instr: Instr, accesses: list[Access]) -> bool:
        defined = True
        for place, region, writes, _ in accesses:
            key = owner(unit, place), place.space
            written = self._on_chip.get(key, EMPTY)
            missing = self._without(region, written)
            if missing.high and writes:
                self._on_chip[key] = self._union(written, region)
            elif missing.high:
                self._note(instr, place, missing).on_chip[unit, place, missing] = None
                defined = False
        return defined

    def _follow_gm(self, instr: Instr, access: Access, run: Run) -> Run:
        buffer, reads = access.place.buffer, access.atomic or not access.writes
        if reads and buffer.argument is not None:
            self._updated.add(buffer)
            reads = False
        if not (reads or access.writes):
            return run
        written, views, settled = self._gm[buffer], viewer(access.region), self._settled.setdefault(instr, {})

        def follow(payload: Any) -> Any:
            if (offset := offset_of(access, payload)) not in settled:
                settled[offset] = None
                parts = views(written, offset)
                if reads and buffer not in self._junk and not all(part.all() for part in parts):
                    region = moved(access.region, offset)
                    missing = moved(where(~written[region.low : region.high]), region.low)
                    self._note(instr, access.place, shared(region, missing))
                for part in parts if access.writes else ():
                    part[...] = True
            return run(payload)

        return follow

    def _note(self, reader: Instr, place: Place, region: Region) -> _Junk:
        return self._junk.get(place.buffer) or self._junk.setdefault(place.buffer, _Junk(reader, place, region))

    def store_of(self, buffer: Buffer, byte: int) -> Instr | None:
        """A store that wrote this byte of an output, the latest as far as is known."""
        target = Region([byte], 1)
        for instr, offsets in reversed(self._settled.items()):
            for place, region, writes, _ in instr.accesses:
                near = (offset for offset in offsets if region.low <= byte - offset < region.high)
                if (
                    writes
                    and place.buffer is buffer
                    and any(target.first_shared(region, at) is not None for at in near)
                ):
                    return instr
        return None

    def report_gaps(self) -> None:
        """Notes outputs that are written only in part. That may be meant, so it is no warning."""
        for buffer in dict.fromkeys(self._workload.outputs):
            if buffer in self._gm and buffer not in self._updated and not self._gm[buffer][: buffer.data_bytes].all():
                gaps = where(~self._gm[buffer][: buffer.data_bytes])
                stores = (i for i in self._settled if any(a.writes and a.place.buffer is buffer for a in i.accesses))
                self._workload.findings.report(
                    "undefined-data",
                    "note",
                    f"{GAP_NOTE} {describe(Place(buffer, buffer.dtype, 0), gaps)}, from element "
                    f"{_position(buffer, gaps.low)} on, so they keep what the tensor held before the launch. If that "
                    "is not meant, check the loop bounds and the tail",
                    *(store.location for store in stores),
                    buffer.location,
                )

    def report_junk(self, outputs: Mapping[Buffer, Bytes], rerun: Rerun, fill: int) -> None:
        """`outputs` came from memory that began full of `fill`."""
        found = find_padding(self._workload.instrs)
        padding = [_Junk(r.reader, r.place, r.region, r.load, padding=spots) for r, spots in found]
        # What a tile's load clips is often never written as well, and the load says more.
        clipped = {junk.place.buffer for junk in padding if junk.load and isinstance(junk.load.detail, WholeTile)}
        suspects = [junk for buffer, junk in self._junk.items() if buffer not in clipped] + padding
        suspects += [_Junk(r.reader, r.place, r.region, r.load, stale=True) for r in self._stale.reads.values()]
        # NaN survives arithmetic, but a comparison or an integer may treat it just as it treats zero.
        integers = any(not a.place.dtype.is_float for instr in self._workload.instrs for a in instr.accesses)
        effect_of = partial(self._harm, outputs, rerun)
        patterns = (_NAN ^ fill, _LARGE)[: 1 + integers]
        report_overhangs(self._workload, (_NAN, _LARGE)[: 1 + integers], effect_of)
        for pattern in patterns if suspects else ():
            poison = partial(_poison, self._workload, pattern)
            if not (together := effect_of(partial(poison, suspects))):
                continue
            alone = [(j, effect_of(partial(poison, [j]))) for j in suspects] if len(suspects) > 1 else []
            for junk, harm in [(j, harm) for j, harm in alone if harm] or [(suspects[0], together)]:
                self._report(junk, *(self._blame(junk, pattern, harm, effect_of) if junk.padding else harm))
            return

    def _blame(self, junk: _Junk, pattern: int, harm: _Harm, effect_of: Callable[..., _Harm | None]) -> _Harm:
        """Finds the reader of padding. Of several, it is the first through which the junk does harm."""
        buffer, spots = junk.place.buffer, junk.padding
        readers = Readers(buffer, spots)
        effect_of(lambda _: readers.probe)
        reads = list(readers.reads.values())
        for read in reads[:_READERS_TRIED] if len(reads) > 1 else ():
            if own := effect_of(lambda _, line=read.reader.source: Readers(buffer, spots, line, pattern).probe):
                reads, harm = [read], own
                break
        if reads:
            junk.load, junk.reader, junk.place, junk.region = reads[0]
        return harm

    def _harm(self, outputs: Mapping[Buffer, Bytes], rerun: Rerun, spoil: Callable[[Storage], Probe]) -> _Harm | None:
        """What changes when the values are computed again under this probe."""
        try:
            poisoned = rerun(spoil)
        except (KernelError, ArithmeticError, ValueError):  # such as a NaN used as a loop bound
            poisoned = None
        if poisoned is None:
            return "steer a loop, a branch or an address", None
        for buffer, before in outputs.items():
            changed = (before != poisoned[buffer][: before.size]).reshape(-1, buffer.dtype.size).any(axis=1)
            if count := int(changed.sum()):
                byte = int(changed.argmax()) * buffer.dtype.size
                text = f"reach {some_elements(buffer, count, byte)}"
                return text, self.store_of(buffer, byte)
        return None

    def _is_filler(self, junk: _Junk) -> bool:
        """The rest of a block that holds a reduction's results, which a store of whole blocks has to take along."""
        if junk.load or Trait.STORES_BLOCKS not in junk.reader.traits:
            return False
        regions = (region for *_, region in junk.on_chip)
        inside = all((each.ends - each.starts <= -each.starts % BLOCK_BYTES).all() for each in regions)
        return inside and junk.place.buffer in facts_of(self._workload.resolver.uses, ()).row_scalars

    def _report(self, junk: _Junk, harm: str, store: Instr | None) -> None:
        cause, mend = junk.explain()
        self._workload.findings.report(
            "undefined-data",
            "note" if self._is_filler(junk) else "warning",
            f"{junk.reader.name} reads {describe(junk.place, junk.region)}, which {cause}. They {harm}. {mend}",
            *(instr.location for instr in (junk.reader, junk.load, store) if instr),
        )


def _poison(workload: Workload, pattern: int, suspects: Sequence[_Junk], storage: Storage) -> Probe:
    """Fills the bytes that start undefined, and gives the probe that spoils what each load leaves."""
    for junk in suspects:
        if junk.place.space is Space.GM:
            storage.gm[junk.place.buffer][:] = pattern
        for unit, place, region in junk.on_chip:
            for part in viewer(region)(storage.bytes_of(unit, place), 0):
                part[...] = pattern
    padding = spoiling({load: spot for junk in suspects for load, spot in junk.padding.items()}, pattern)
    tails = StaleTails(workload, {junk.place.buffer for junk in suspects if junk.stale})
    return lambda effects, instr, run: padding(effects, instr, as_run(tails.probe)(effects, instr, run))


def some_elements(buffer: Buffer, count: int, first_byte: int) -> str:
    return f"{count} element{'s' * int(count > 1)} of `{buffer.name}`, the first at {_position(buffer, first_byte)}"


def _position(buffer: Buffer, byte: int) -> list[int]:
    """The index of the element of a GM tensor that holds `byte`."""
    return [int(i) for i in np.unravel_index(byte * 8 // buffer.dtype.bits, buffer.shape)]
