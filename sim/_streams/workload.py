"""A program made runnable: a lazy stream of resolved instructions for each unit."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from .._device import Device
from .._diagnostics import Location
from .._isa.instr import Instr, Use
from .._isa.machine import UNIT_NAMES, Side, Space, Unit
from .._isa.memory import Place
from .._isa.operands import map_leaves
from .._program.nodes import Call, Loop, Program, Ref, Variable, calls, walk
from .._program.specialise import specialise, steering_reads
from .._workload.facts import SteeringRead, facts_of
from .._workload.protocol import Inputs, Reader, Recording, Stream, Workload
from .._workload.resolver import Resolver
from .codegen import StreamEmitter, can_break, key_variables
from .extra_slot import with_extra_slot
from .host import Host, IterationBudget
from .tables import with_look_ups


class _InstrCache(dict[Any, Instr]):
    """One call's instructions, by the values of its key variables."""

    def __init__(self, resolver: Resolver, call: Call) -> None:
        self._resolver = resolver
        self._call = call
        self._variables = key_variables(call)

    def __missing__(self, key: Any) -> Instr:
        values = dict(zip(self._variables, [key] if len(self._variables) == 1 else key, strict=True))

        def concrete(leaf: Any, slots: int = 0) -> Any:
            if isinstance(leaf, Variable):
                return values[leaf, slots]
            if not isinstance(leaf, Ref):
                return leaf
            buffer = leaf.buffer
            if buffer.space is Space.GM:
                return Place(buffer, leaf.dtype, 0)
            slot = concrete(leaf.slot, buffer.slots) % buffer.slots if buffer.slots > 1 else 0
            address = buffer.address + slot * buffer.slot_bytes + concrete(leaf.offset_bytes)
            return Place(buffer, leaf.dtype, address, slot)

        args = {name: map_leaves(arg, concrete) for name, arg in self._call.args.items()}
        instr = self[key] = self._resolver.instr(self._call.source, args)
        return instr


@dataclass(frozen=True)
class ProgramRecording(Recording):
    program: Program

    def workload(self, resolver: Resolver, inputs: Inputs, max_iterations: int) -> "ProgramWorkload":
        return ProgramWorkload(self.program, resolver, inputs, max_iterations)

    def with_extra_slot(self, device: Device, name: str, guards: Collection[Location]) -> tuple[Recording, Device]:
        program, device = with_extra_slot(self.program, device, name, guards)
        return ProgramRecording(program), device


class ProgramWorkload(Workload):
    """Compiles each side once. Instructions are resolved on first use and shared by all units and passes."""

    def __init__(self, program: Program, resolver: Resolver, inputs: Inputs, max_iterations: int) -> None:
        super().__init__(resolver)
        self.name, self.cores, self.diagnostics = program.name, program.cores, program.diagnostics
        self.buffers, self.outputs = program.buffers, program.outputs
        self.max_iterations = max_iterations
        self._program = program
        self._caches: dict[Call, _InstrCache] = {}
        bodies = {side: specialise(program, side) for side in (Side.CUBE, Side.VEC)}
        facts = facts_of(
            [Use(call.source, call.args) for body in bodies.values() for call in calls(body)], self.buffers
        )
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
        return (Use(call.source, call.args) for call in calls(self._program.body))

    def open(self, read: Reader) -> Mapping[Unit, Stream]:
        budget = IterationBudget(self.max_iterations)
        return {u: self._functions[u.side](u, Host(u, self.open_loops, budget, read)) for u in self.units}

    def cache_for(self, call: Call) -> dict[Any, Instr]:
        if call not in self._caches:
            self._caches[call] = _InstrCache(self.resolver, call)
        return self._caches[call]

    @cached_property
    def _functions(self) -> dict[Side, Callable[[Unit, Host], Stream]]:
        return {
            side: StreamEmitter(body, self.cache_for).compile(sum(unit.side is side for unit in self.units))
            for side, body in self.bodies.items()
        }
