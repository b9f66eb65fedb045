"""A launch as flat lists of instructions, for a front end that has no program to give."""

import math
from array import array
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .._diagnostics import Diagnostic
from .._isa.instr import NEW_PASS, SCALAR_WORK, Instr, Use
from .._isa.machine import Unit
from .._isa.memory import Buffer
from .facts import facts_of
from .protocol import Inputs, Reader, Reads, Recording, Stream, Workload, outside_tensor, replaying
from .resolver import Resolver

# In a track, in place of a use's number.
SCALAR_WORK_NUMBER, NEW_PASS_NUMBER = -1, -2


@dataclass
class Track:
    """One unit's stream as two columns: a place in `Tape.uses`, and the payload."""

    numbers: "array[int]" = field(default_factory=lambda: array("i"))
    payloads: list[Any] = field(default_factory=list)

    def append(self, number: int, payload: Any) -> None:
        self.numbers.append(number)
        self.payloads.append(payload)


@dataclass(eq=False)
class Tape(Recording):
    """What scalar reads returned is part of the tape, so timing it needs no values."""

    name: str
    cores: int
    buffers: list[Buffer]
    outputs: list[Buffer]
    diagnostics: list[Diagnostic] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)  # with every address and size known
    tracks: dict[Unit, Track] = field(default_factory=dict)

    @classmethod
    def of(cls, workload: Workload, reads: Reads) -> "Tape":
        """Any workload, written out. `reads` are those of its value pass."""
        tape = cls(workload.name, workload.cores, [], list(workload.outputs), list(workload.diagnostics))
        pseudo = {SCALAR_WORK: SCALAR_WORK_NUMBER, NEW_PASS: NEW_PASS_NUMBER}
        for unit, stream in workload.open(replaying(reads)).items():
            track = tape.tracks[unit] = Track()
            for instr, payload in stream:
                track.append(pseudo.get(instr, instr.number), payload)
        tape.buffers += workload.buffers
        tape.uses += workload.resolver.uses
        return tape

    def workload(self, resolver: Resolver, inputs: Inputs, max_iterations: int) -> "TapeWorkload":
        return TapeWorkload(self, resolver)


class _Resolved(dict[int, Instr]):
    """A tape's instructions by number. Each is resolved when a stream first gets to it, as in any workload."""

    def __init__(self, tape: Tape, resolver: Resolver) -> None:
        super().__init__({SCALAR_WORK_NUMBER: SCALAR_WORK, NEW_PASS_NUMBER: NEW_PASS})
        self._tape = tape
        self._resolver = resolver

    def __missing__(self, number: int) -> Instr:
        instr = self[number] = self._resolver.instr(*self._tape.uses[number])
        return instr


class TapeWorkload(Workload):
    def __init__(self, tape: Tape, resolver: Resolver) -> None:
        super().__init__(resolver)
        self.name, self.cores, self.units = tape.name, tape.cores, sorted(tape.tracks)
        self.buffers, self.outputs, self.diagnostics = tape.buffers, tape.outputs, tape.diagnostics
        self.facts = facts_of(tape.uses, tape.buffers)
        self._tape = tape
        self._resolved = _Resolved(tape, resolver)

    def uses(self) -> Iterable[Use]:
        return self._tape.uses

    def fingerprints(self) -> Mapping[Unit, Hashable]:
        return {unit: tuple(track.numbers) for unit, track in self._tape.tracks.items()}

    def open(self, read: Reader) -> Mapping[Unit, Stream]:
        return {unit: self.play(unit, self._tape.tracks[unit]) for unit in self.units}

    def play(self, unit: Unit, track: Track) -> Stream:
        for item in zip(map(self._resolved.__getitem__, track.numbers), track.payloads, strict=True):
            instr, payload = item
            if instr.last_offset != math.inf:
                offset = payload[0] if type(payload) is tuple else payload
                if not 0 <= offset <= instr.last_offset:
                    raise outside_tensor(instr, offset, unit)
            yield item
