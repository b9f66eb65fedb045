"""A recorded launch as the engine takes it.

A kernel that reads values is recorded on as the first pass answers its reads. A later pass plays the tape for as long
as it reads the same values, and from there has the kernel run again.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._device import Device
from ..._diagnostics import KernelError, kernel_error
from ..._isa.instr import GIVE_WAY, Use
from ..._isa.machine import UNIT_NAMES, Unit
from ..._isa.memory import Buffer, Bytes, capacity_bytes
from ..._isa.operands import operands
from ..._workload.facts import Facts, SteeringRead
from ..._workload.protocol import Inputs, Launchable, Reader, Recording, Stream
from ..._workload.resolver import Resolver
from ..._workload.tape import Tape, TapeWorkload, Track
from .recording import Launch, Run, Stretch
from .serving import any_rings, served
from .wording import WORDING

_MOST_REPEATS, _LONGEST_POLL = 50_000, 256  # reads


@dataclass(frozen=True)
class Recorded(Launchable, Recording):
    """Launch it with `launch.tensors`. The results go back into the program's memory."""

    launch: Launch
    _wording = WORDING

    def _defaults(self) -> tuple[str, int | None]:
        return self.launch.device.name, None

    def _record(self, device: Device, cores: int, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Recording:
        return self

    @property
    def blocks(self) -> int:
        return self.launch.request.blocks

    def workload(self, resolver: Resolver, inputs: Inputs, max_iterations: int) -> TapeWorkload:
        return _Workload(self.launch, resolver)


class _Polls:
    """Notices units that go round and round: the same calls, up to a read that gives the same value."""

    def __init__(self, uses: Sequence[Use]) -> None:
        self.repeats = 0  # since any unit did anything new
        self._uses = uses
        self._recent: defaultdict[Unit, set[int]] = defaultdict(set)

    def is_repeat(self, unit: Unit, track: Track, answer: int) -> bool:
        recent, key = self._recent[unit], hash((track.numbers.tobytes(), *track.payloads, answer))
        if key not in recent:
            if len(recent) > _LONGEST_POLL:
                recent.clear()
            recent.add(key)
            self.repeats = 0
            return False
        self.repeats += 1
        if self.repeats > _MOST_REPEATS:
            raise kernel_error(
                "deadlock",
                f"{unit} keeps reading the same value here, and in {_MOST_REPEATS:,} reads no unit has done anything "
                "new. Check that the value which ends the loop is stored, and not through a plain pointer",
                self._uses[track.numbers[-1]].source.location,
            )
        return True


class _Workload(TapeWorkload):
    def __init__(self, launch: Launch, resolver: Resolver) -> None:
        launch.check_waves()
        translator, buffers = launch.translator, [*launch.gm, *launch.memories.buffers]
        tracks = {unit: stretches[0].track for unit, stretches in launch.stretches.items()}
        found = list(translator.diagnostics)
        super().__init__(
            Tape(launch.request.name, launch.cores, buffers, launch.results(), found, translator.uses, tracks), resolver
        )
        self.left_out = {Unit(*at) for at in np.ndindex(self.cores, len(UNIT_NAMES))} - set(self.units)
        self._launch = launch
        self._reported = len(found)
        self._passes = 0
        self._repeat: Run | None = None
        self._polls = _Polls(translator.uses)
        self._was_whole = launch.is_whole  # as for a what-if, which needs no values
        if not launch.is_whole:
            reads = (translator.uses[s[0].track.numbers[-1]] for s in launch.stretches.values() if s[0].reads)
            steering = [SteeringRead(operands(*args.values())[0].buffer, source.location) for source, args in reads]
            self.facts = Facts(polls=True, steering=steering)

    def keep(self, gm: Mapping[Buffer, Bytes]) -> None:
        self._launch.keep(gm)

    def open(self, read: Reader) -> Mapping[Unit, Stream]:
        self._passes += 1
        self._repeat, self._polls = None, _Polls(self._tape.uses)
        streams = {
            unit: self._steered(unit, read) if stretches[0].reads else self.play(unit, stretches[0].track)
            for unit, stretches in self._launch.stretches.items()
        }
        request = self._launch.request
        may_serve = request.cubes and request.vecs and (not self._launch.is_whole or any_rings(self._tape.uses))
        return served(streams, request.vecs) if may_serve else streams

    def _steered(self, unit: Unit, read: Reader) -> Stream:
        launch = self._launch
        stretches, answers = launch.stretches[unit], launch.answers[unit]
        for index, (track, reads) in enumerate(stretches):  # which may grow meanwhile
            yield from self.play(unit, track)
            if not reads or self._was_whole:
                self._polls.repeats = 0
                continue
            if self._polls.is_repeat(unit, track, answer := read(unit)):
                yield GIVE_WAY, 0
            if index < len(answers) and answer == answers[index]:
                continue
            if self._passes > 1:
                yield from self._repeated(unit, [*answers[:index], answer], read)
                return
            answers.append(answer)
            stretches.append(self._fetch(launch.run, unit, answer))
            if stretches[-1].reads:
                launch.check_read(self._tape.uses[stretches[-1].track.numbers[-1]])
            else:
                launch.check_waves()
            if not stretches[-1].reads and launch.is_whole:
                self.outputs = launch.results()

    def _repeated(self, unit: Unit, answers: list[int], read: Reader) -> Stream:
        """What follows these answers, in a run of this pass's own."""
        run = self._repeat = self._repeat or Run(self._launch, is_repeat=True)
        for answer in (0, *answers):
            track, reads = self._fetch(run, unit, answer)
        yield from self.play(unit, track)
        while reads:
            if self._polls.is_repeat(unit, track, answer := read(unit)):
                yield GIVE_WAY, 0
            track, reads = self._fetch(run, unit, answer)
            yield from self.play(unit, track)

    def _fetch(self, run: Run, unit: Unit, answer: int) -> Stretch:
        launch = self._launch
        stretch = run.next_stretch(unit, answer)
        for buffer in launch.memories.buffers[len(self.buffers) - len(launch.gm) :]:
            self._tape.buffers.append(buffer)
            if (over := buffer.address + buffer.total_bytes - capacity_bytes(self.device, buffer.space)) > 0:
                message = f"`{buffer.name}` ends {over:,} bytes past the end of {buffer.space.value}. Use smaller tiles"
                raise kernel_error("capacity", message, buffer.location)
        if found := launch.translator.diagnostics[self._reported :]:
            del launch.translator.diagnostics[self._reported :]
            if errors := [diagnostic for diagnostic in found if diagnostic.severity == "error"]:
                raise KernelError(errors)
            for diagnostic in found:
                self.findings.add(diagnostic)
        return stretch
