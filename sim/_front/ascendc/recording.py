"""One launch of a program's kernel, recorded as a tape.

Every unit first runs until it ends or wants a value. If all end, the tape is whole. If not, the rest is recorded during
the first value pass, which answers the reads. A later pass plays the tape for as long as it reads the same values, and
from there has the kernel run again.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._device import Device
from ..._diagnostics import KernelError, kernel_error
from ..._isa.instr import GIVE_WAY, Trait, Use
from ..._isa.machine import UNIT_NAMES, Unit, ceil_div
from ..._isa.memory import Buffer, Bytes
from ..._isa.operands import operands
from ..._workload.facts import Facts, SteeringRead, facts_of
from ..._workload.protocol import Inputs, Launchable, Reader, Recording, Stream
from ..._workload.resolver import Resolver
from ..._workload.tape import Tape, TapeWorkload, Track
from .child import Child, Message, Request
from .memories import Memories
from .translate import Translator
from .wording import WORDING

_MOST_BLOCKS = 65535
_MOST_CALLS, _MOST_CALLS_OF_A_UNIT = 20_000_000, 2_000_000
_MOST_REPEATS, _LONGEST_POLL = 50_000, 256  # reads


class _Stretch(NamedTuple):
    """A unit's stream up to a read, or to its end."""

    track: Track
    reads: bool


class _Run:
    """The kernel, running in one worker."""

    def __init__(self, launch: "Launch", *, is_repeat: bool) -> None:
        launch.child.start_worker(launch.cores, is_repeat=is_repeat)
        self._launch = launch
        self._states = {unit: launch.translator.state(unit.side, {}) for unit in launch.units}
        self._calls = dict.fromkeys(launch.units, 0)
        self._all_calls = 0

    def next_stretch(self, unit: Unit, answer: int = 0) -> _Stretch:
        track, status, launch = Track(), Message.UNIT_GOES_ON, self._launch
        while status is Message.UNIT_GOES_ON:
            batch = launch.child.run(unit, answer)
            self._states[unit] = launch.translator.extend(track, self._states[unit], batch)
            self._count(unit, len(batch.executions) // 24, track)
            status = batch.status
            last = launch.translator.uses[track.numbers[-1]] if track.numbers else None
            if status is Message.UNIT_READS and not (last and Trait.READS_SCALAR in last.source.op.traits):
                # It reads what its side does not have, or the call has failed.
                failed = any(found.severity == "error" for found in launch.translator.diagnostics)
                status, answer = Message.UNIT_ENDED if failed else Message.UNIT_GOES_ON, 0
        return _Stretch(track, status is Message.UNIT_READS)

    def _count(self, unit: Unit, calls: int, track: Track) -> None:
        self._calls[unit] += calls
        self._all_calls += calls
        if self._calls[unit] > _MOST_CALLS_OF_A_UNIT or self._all_calls > _MOST_CALLS:
            uses = self._launch.translator.uses
            raise kernel_error(
                "limit",
                f"{unit} has made {self._calls[unit]:,} calls and not ended. A unit may make "
                f"{_MOST_CALLS_OF_A_UNIT:,}, and a launch {_MOST_CALLS:,}. Check the loop around this line",
                uses[track.numbers[-1]].source.location if track.numbers else self._launch.request.kernel_at,
            )


class Launch(Launchable, Recording):
    """`tensors` are the arguments to launch it with. The results go back into the program's memory."""

    _wording = WORDING

    def __init__(self, child: Child, request: Request, device: Device) -> None:
        if not 0 < request.blocks <= _MOST_BLOCKS:
            message = f"{request.name} is launched with {request.blocks} blocks. It takes 1 to {_MOST_BLOCKS}"
            raise kernel_error("launch", message, request.location)
        self.child, self.request, self._device = child, request, device
        self.cores = min(request.blocks if request.cubes else ceil_div(request.blocks, 2), device.cube_cores)
        self.units = [unit for core in range(self.cores) for unit in self._units_of(core)]
        self.memories = Memories(request)
        self.translator = Translator(device, self.memories)
        self.run = _Run(self, is_repeat=False)
        try:
            self.stretches = {unit: [self.run.next_stretch(unit)] for unit in self.units}
        except KernelError as error:
            raise KernelError([*self.translator.diagnostics, *error.diagnostics]) from None
        self.answers: dict[Unit, list[int]] = {unit: [] for unit in self.units}  # to the read that ends each stretch
        self.gm = [b for b in self.memories.gm.values() if b in self.memories.used or not self.is_whole]
        self._shared = {b: child.bytes_of(self.memories.allocations[b], b.slot_bytes) for b in self.gm}
        self.tensors: list[Bytes] = []
        for buffer, data in self._shared.items():
            if self.memories.allocations[buffer].written or data.any():
                buffer.argument = len(self.tensors)
                self.tensors.append(data.copy())

    def _units_of(self, core: int) -> Iterator[Unit]:
        """Blocks with no cube go two to a core."""
        request = self.request
        vecs = request.vecs if request.cubes else min(request.blocks - 2 * core, len(UNIT_NAMES) - 1)
        return (Unit(core, slot) for slot in range(not request.cubes, 1 + vecs))

    @property
    def is_whole(self) -> bool:
        return not any(stretches[-1].reads for stretches in self.stretches.values())

    def results(self) -> list[Buffer]:
        written = facts_of(self.translator.uses, ()).may_write
        return [b for b in self.gm if b not in self.memories.workspaces and (written(b) or not self.is_whole)]

    def keep(self, gm: Mapping[Buffer, Bytes]) -> None:
        """Only what has changed, because the kernel may have stored through plain pointers meanwhile."""
        written = facts_of(self.translator.uses, ()).may_write
        for buffer in filter(written, self.gm):
            before = 0 if buffer.argument is None else self.tensors[buffer.argument]
            np.copyto(self._shared[buffer], gm[buffer], where=gm[buffer] != before)
        self._shared.clear()

    def _defaults(self) -> tuple[str, int | None]:
        return self._device.name, None

    def _record(self, device: Device, cores: int, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Recording:
        return self

    def workload(self, resolver: Resolver, inputs: Inputs, max_iterations: int) -> TapeWorkload:
        return _Workload(self, resolver)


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
        translator, buffers = launch.translator, [*launch.gm, *launch.memories.buffers]
        tape = Tape(
            launch.request.name, launch.cores, buffers, launch.results(), translator.diagnostics, translator.uses
        )
        tape.tracks = {unit: stretches[0].track for unit, stretches in launch.stretches.items()}
        super().__init__(tape, resolver)
        self.left_out = {Unit(*at) for at in np.ndindex(self.cores, len(UNIT_NAMES))} - set(self.units)
        self._launch = launch
        self._reported = len(translator.diagnostics)
        self._passes = 0
        self._repeat: _Run | None = None
        self._polls = _Polls(tape.uses)
        self._follows_answers = launch.is_whole
        if not launch.is_whole:
            self.facts = Facts(
                polls=True, steering=[self._steering(s[0].track) for s in launch.stretches.values() if s[0].reads]
            )

    def _steering(self, track: Track) -> SteeringRead:
        source, args = self._tape.uses[track.numbers[-1]]
        return SteeringRead(operands(*args.values())[0].buffer, source.location)

    def keep(self, gm: Mapping[Buffer, Bytes]) -> None:
        if self._launch._shared:
            self._launch.keep(gm)

    def open(self, read: Reader) -> Mapping[Unit, Stream]:
        self._passes += 1
        self._repeat, self._polls = None, _Polls(self._tape.uses)
        launch = self._launch
        return {
            unit: self._steered(unit, read) if stretches[0].reads else self.play(unit, stretches[0].track)
            for unit, stretches in launch.stretches.items()
        }

    def _steered(self, unit: Unit, read: Reader) -> Stream:
        launch = self._launch
        stretches, answers = launch.stretches[unit], launch.answers[unit]
        for index, (track, reads) in enumerate(stretches):  # which may grow meanwhile
            yield from self.play(unit, track)
            if not reads:
                self._polls.repeats = 0
                return
            if self._follows_answers:
                continue
            answer = read(unit)
            if self._polls.is_repeat(unit, track, answer):
                yield GIVE_WAY, 0
            if index < len(answers) and answer == answers[index]:
                continue
            if self._passes > 1:
                yield from self._repeated(unit, [*answers[:index], answer], read)
                return
            answers.append(answer)
            stretches.append(self._fetch(launch.run, unit, answer))
            if not stretches[-1].reads and launch.is_whole:
                self._complete()

    def _repeated(self, unit: Unit, answers: list[int], read: Reader) -> Stream:
        """What follows these answers, in a run of this pass's own."""
        run = self._repeat = self._repeat or _Run(self._launch, is_repeat=True)
        for answer in (0, *answers):
            track, reads = self._fetch(run, unit, answer)
        yield from self.play(unit, track)
        while reads:
            if self._polls.is_repeat(unit, track, answer := read(unit)):
                yield GIVE_WAY, 0
            track, reads = self._fetch(run, unit, answer)
            yield from self.play(unit, track)

    def _fetch(self, run: _Run, unit: Unit, answer: int) -> _Stretch:
        launch = self._launch
        stretch = run.next_stretch(unit, answer)
        self._tape.buffers += launch.memories.buffers[len(self.buffers) - len(launch.gm) :]
        found = launch.translator.diagnostics[self._reported :]
        del launch.translator.diagnostics[self._reported :]
        if errors := [diagnostic for diagnostic in found if diagnostic.severity == "error"]:
            raise KernelError(errors)
        for diagnostic in found:
            self.findings.add(diagnostic)
        return stretch

    def _complete(self) -> None:
        """Now all that the kernel does is known."""
        self.outputs = self._launch.results()
        facts = facts_of(self._tape.uses, self.buffers)
        self.facts = replace(self.facts, signals=facts.signals, waits=facts.waits)
