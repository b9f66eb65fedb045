"""A program made runnable: a lazy stream of resolved instructions for each unit."""

import hashlib
from array import array
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from .._device import Device
from .._diagnostics import Diagnostic, KernelError, Location
from .._isa.instr import Source, Use
from .._isa.machine import UNIT_NAMES, Side, Unit
from .._program.nodes import Loop, Program, calls, walk
from .._program.specialise import specialise, steering_reads
from .._workload.facts import SteeringRead, facts_of
from .._workload.protocol import Inputs, Reader, Recording, ScalarTrail, Stream, Workload, replaying
from .._workload.resolver import Resolver, Speedups
from .codegen import StreamEmitter, can_break
from .extra_slot import with_extra_slot
from .host import Host, IterationBudget
from .tables import with_look_ups
from .templates import Templates
from .trails import scalar_trail


@dataclass(frozen=True)
class ProgramRecording(Recording):
    program: Program
    blocks: int = 0

    def workload(self, resolver: Resolver, inputs: Inputs, max_iterations: int) -> "ProgramWorkload":
        return ProgramWorkload(self.program, resolver, inputs, max_iterations)

    def with_extra_slot(self, device: Device, name: str, guards: Collection[Location]) -> tuple[Recording, Device]:
        program, device = with_extra_slot(self.program, device, name, guards)
        return ProgramRecording(program, self.blocks), device


class ProgramWorkload(Workload):
    """Compiles each side once. Instructions are resolved on first use and shared by all units and passes."""

    def __init__(self, program: Program, resolver: Resolver, inputs: Inputs, max_iterations: int) -> None:
        super().__init__(resolver)
        self.name, self.cores, self.diagnostics = program.name, program.cores, program.diagnostics
        self.buffers, self.outputs = program.buffers, program.outputs
        self.max_iterations = max_iterations
        self._program = program
        self.templates = Templates(resolver)
        self._warned: set[tuple[Location, ...]] = set()
        bodies = {side: specialise(program, side) for side in (Side.CUBE, Side.VEC)}
        used = {id(t := self.templates[call].template): t.use for body in bodies.values() for call in calls(body)}
        self._live = list(used.values())
        facts = facts_of(self._live, self.buffers)
        self.bodies = {side: with_look_ups(body, inputs, facts.may_write) for side, body in bodies.items()}
        steering = (call for body in self.bodies.values() for call in steering_reads(body))
        self.facts = replace(facts, steering=[SteeringRead(call.refs[0].buffer, call.location) for call in steering])
        self.open_loops = {
            node for body in self.bodies.values() for node in walk(body) if isinstance(node, Loop) and can_break(node)
        }
        busy = {side for side, body in self.bodies.items() if next(calls(body), None)}
        every = (Unit(core, slot) for core in range(program.cores) for slot in range(len(UNIT_NAMES)))
        self.units = [unit for unit in every if unit.side in busy]

    def uses(self) -> Iterable[Use]:
        # A compiler also refuses what this launch's arguments have made dead.
        live = {(source.op, source.location) for source, _ in self._live}
        dead = (call for call in calls(self._program.body) if (call.op, call.location) not in live)
        return [*self._live, *(Use(call.source, call.args) for call in dead)]

    def open(self, read: Reader) -> Mapping[Unit, Stream]:
        budget = IterationBudget(self.max_iterations)
        return {u: self._functions[u.side](u, Host(u, self.open_loops, budget, read, self.warn)) for u in self.units}

    def fingerprints(self) -> Mapping[Unit, Hashable]:
        try:
            return {
                unit: hashlib.blake2b(array("i", (instr.number for instr, _ in stream))).digest()
                for unit, stream in self.open(replaying({})).items()
            }
        except KernelError:  # the pass proper will meet it too
            return {}

    def start_again(self, device: Device, speedups: Speedups) -> bool:
        self._warned.clear()
        self.resolver.start_again(device, speedups)
        return True

    def scalar_trail(self, source: Source) -> ScalarTrail:
        return scalar_trail(self._program.body, source)

    def warn(self, diagnostic: Diagnostic) -> None:
        """Once for each set of lines, however many passes go over the program."""
        if diagnostic.locations not in self._warned:
            self._warned.add(diagnostic.locations)
            self.findings.add(diagnostic)

    @cached_property
    def _functions(self) -> dict[Side, Callable[[Unit, Host], Stream]]:
        return {
            side: StreamEmitter(body, self.templates).compile(sum(unit.side is side for unit in self.units))
            for side, body in self.bodies.items()
        }
