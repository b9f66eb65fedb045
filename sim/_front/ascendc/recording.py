"""One launch of a program's kernel, recorded as a tape.

Every unit first runs until it ends or wants a value. If all end, the tape is whole. If not, `workload` records the rest
during the first value pass, which answers the reads.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ..._device import Device
from ..._diagnostics import Diagnostic, KernelError, UsageError, kernel_error
from ..._isa.flags import Scope
from ..._isa.instr import Trait, Use
from ..._isa.machine import UNIT_NAMES, Unit, ceil_div
from ..._isa.memory import Buffer, Bytes
from ..._workload.facts import facts_of
from ..._workload.resolver import Resolver
from ..._workload.tape import Track
from .child import Child, Message, Request
from .memories import Memories
from .translate import Translator

_MOST_BLOCKS = 65535
_CALLS_KEY, _MOST_CALLS = "ASCENDSIM_CALLS", "2000000"  # of a unit. A launch may make ten times as many
_SURVEYED_READS = 2000


def _most_calls() -> int:
    text = os.environ.get(_CALLS_KEY) or _MOST_CALLS
    with suppress(ValueError, OverflowError):
        if (calls := int(float(text))) > 0:
            return calls
    raise UsageError(f"${_CALLS_KEY} is the most calls that a unit may make, such as 5e7, not {text!r}")


class Stretch(NamedTuple):
    """A unit's stream up to a read, or to its end."""

    track: Track
    reads: bool


class Run:
    """The kernel, running in one worker."""

    def __init__(self, launch: "Launch", *, is_repeat: bool) -> None:
        launch.child.start_worker(launch.cores, is_repeat=is_repeat)
        self._launch = launch
        self._states = {unit: launch.translator.state(unit.side, {}) for unit in launch.units}
        self._calls = dict.fromkeys(launch.units, 0)
        self._all_calls, self._most = 0, _most_calls()

    def next_stretch(self, unit: Unit, answer: int = 0) -> Stretch:
        track, status, translator = Track(), Message.UNIT_GOES_ON, self._launch.translator
        while status is Message.UNIT_GOES_ON:
            batch = self._launch.child.run(unit, answer)
            self._states[unit] = translator.extend(track, self._states[unit], batch)
            self._count(unit, batch.calls, track)
            status = batch.status
            last = translator.uses[track.numbers[-1]] if track.numbers else None
            if status is Message.UNIT_READS and not (last and Trait.READS_SCALAR in last.source.op.traits):
                # It reads what its side does not have, or the call has failed.
                failed = any(found.severity == "error" for found in translator.diagnostics)
                status, answer = Message.UNIT_ENDED if failed else Message.UNIT_GOES_ON, 0
        return Stretch(track, status is Message.UNIT_READS)

    def _count(self, unit: Unit, calls: int, track: Track) -> None:
        self._calls[unit] += calls
        self._all_calls += calls
        if self._calls[unit] > self._most or self._all_calls > 10 * self._most:
            uses = self._launch.translator.uses
            raise kernel_error(
                "limit",
                f"{unit} has made {self._calls[unit]:,} calls and not ended. A unit may make "
                f"{self._most:,}, and a launch {10 * self._most:,}. Check the loop around this line. If it really is "
                f"so long, raise ${_CALLS_KEY}, and use timing mode",
                uses[track.numbers[-1]].source.location if track.numbers else self._launch.request.kernel_at,
            )


class Launch:
    """`tensors` are copies of the allocations that hold anything, in the order of `Buffer.argument`."""

    def __init__(self, child: Child, request: Request, device: Device) -> None:
        if not 0 < request.blocks <= _MOST_BLOCKS:
            message = f"{request.name} is launched with {request.blocks} blocks. It takes 1 to {_MOST_BLOCKS:,}"
            raise kernel_error("launch", message, request.location)
        self.child, self.request, self.device = child, request, device
        self._needed_cores = request.blocks if request.cubes else ceil_div(request.blocks, 2)
        self.cores = min(self._needed_cores, device.cube_cores)
        self.units = [unit for core in range(self.cores) for unit in self._units_of(core)]
        self.memories = Memories(request, device)
        self.translator = Translator(device, self.memories)
        self.run = Run(self, is_repeat=False)
        try:
            self.stretches = {unit: [self.run.next_stretch(unit)] for unit in self.units}
        except KernelError as error:
            raise KernelError([*self.translator.diagnostics, *error.diagnostics]) from None
        self.answers: dict[Unit, list[int]] = {unit: [] for unit in self.units}  # to the read that ends each stretch
        self.tensors: list[Any] = []
        self.take_tensors()

    def take_tensors(self) -> None:
        self.gm = [b for b in self.memories.gm.values() if b in self.memories.used or not self.is_whole]
        self._shared = {b: self.child.bytes_of(self.memories.allocations[b], b.slot_bytes) for b in self.gm}
        for buffer, data in self._shared.items():
            if self.memories.allocations[buffer].written or data.any():  # a plain pointer's store goes unseen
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
        written = facts_of(self.translator.uses, ()).may_write if self.is_whole else lambda _: True
        return [buffer for buffer in self.gm if buffer not in self.memories.workspaces and written(buffer)]

    def check_read(self, use: Use) -> None:
        """Is shown each scalar read before it is answered. A program's memory always has values."""

    def check_waves(self) -> None:
        """A barrier of all blocks cannot be passed while some wait for a core."""
        for source, args in self.translator.uses if self._needed_cores > self.cores else ():
            if Trait.WAITS in source.op.traits and args["flag"].scope in (Scope.ALL_CUBES, Scope.ALL_VECS):
                most = self.cores * (1 if self.request.cubes else 2)
                raise kernel_error(
                    "deadlock",
                    f"{source.name} waits for all {self.request.blocks} blocks, but {self.device.name} runs only "
                    f"{most} at a time, and the rest start when those end. Launch at most {most}",
                    source.location,
                    self.request.location,
                )

    def keep(self, gm: Mapping[Buffer, Bytes]) -> None:
        """Gives the program what has changed, and only that, because plain pointers may have stored meanwhile."""
        for buffer in filter(facts_of(self.translator.uses, ()).may_write, self._shared):
            before = 0 if buffer.argument is None else self.tensors[buffer.argument]
            np.copyto(self._shared[buffer], gm[buffer], where=gm[buffer] != before)
            self.child.written.add(self.memories.allocations[buffer].number)
        self._shared.clear()

    def other_refusals(self) -> list[Diagnostic]:
        """What the chip has against the rest of a kernel that it has refused part of. All reads give 0."""
        with suppress(KernelError):
            run = Run(self, is_repeat=True)
            for unit in self.units[: len(UNIT_NAMES)]:
                any(not run.next_stretch(unit).reads for _ in range(_SURVEYED_READS))
        resolver = Resolver(self.device)
        for use in self.translator.uses:
            resolver.vet(*use)
        return [d for d in (*self.translator.diagnostics, *resolver.findings.collect()) if d.code == "unsupported"]
