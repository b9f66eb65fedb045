"""A program made runnable: a lazy stream of resolved instructions for each unit."""

import math
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

from .._device import Device
from .._diagnostics import Findings, KernelError, kernel_error
from .._ops.base import ITERATION, SCALARS, WORK, Instr, Place, Site
from .._program.arithmetic import truncated_div
from .._program.machine import UNIT_NAMES, Pipe, Side, Space, Unit
from .._program.nodes import COMPILER_REGION, Call, Loop, Program, Ref, Variable, calls, map_leaves, walk
from .._program.specialise import specialise, steering_reads
from .codegen import Emitter, can_break, key_variables
from .hazards import Hazards

Stream = Iterator[tuple[Instr, Any]]
# Not instructions, but word to S: scalar work done, and a new pass of a main loop.
PSEUDO = {"SCALARS": Instr(Pipe.S, kind=SCALARS), "ITERATION": Instr(Pipe.S, kind=ITERATION)}
# A loop that only `break` can end gets this share of the limit, so that a runaway is refused quickly.
OPEN_LOOP_SHARE = 200


class _InstrCache(dict[Any, Instr]):
    """One call's instructions, by the values of its key variables."""

    def __init__(self, streams: "Streams", call: Call) -> None:
        self._streams = streams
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
        instr = self[key] = self._streams.resolve(self._call, args)
        return instr


class Streams:
    """Compiles each side once. Instructions are resolved on first use and shared by all units and passes."""

    def __init__(self, program: Program, device: Device, findings: Findings, max_iterations: int) -> None:
        self.program = program
        self.device = device
        self.findings = findings
        self.max_iterations = max_iterations
        self.instrs: list[Instr] = []
        self.bodies = {side: specialise(program, side) for side in (Side.CUBE, Side.VEC)}
        self.steering = [call for body in self.bodies.values() for call in steering_reads(body)]
        self.hazards = {side: Hazards() for side in self.bodies}
        self.open_loops = {
            node for body in self.bodies.values() for node in walk(body) if isinstance(node, Loop) and can_break(node)
        }
        busy = {side for side, body in self.bodies.items() if next(calls(body), None)}
        every = (Unit(core, slot) for core in range(program.cores) for slot in range(len(UNIT_NAMES)))
        self.units = [unit for unit in every if unit.side in busy]
        self._caches: dict[Call, _InstrCache] = {}
        self._emitters = {side: Emitter(body, self.cache_for, PSEUDO) for side, body in self.bodies.items()}
        self._functions = {side: self._compile(side) for side in self.bodies}

    def cache_for(self, call: Call) -> dict[Any, Instr]:
        if call not in self._caches:
            self._caches[call] = _InstrCache(self, call)
        return self._caches[call]

    def open(self, unit: Unit, host: "Host") -> Stream:
        return self._functions[unit.side](unit.core, unit.lane, host)

    def resolve(self, call: Call, args: dict[str, Any]) -> Instr:
        site = Site(self.device, call)
        instr: Instr = call.op.resolve(site, **args)
        instr.call, instr.number, instr.findings = call, len(self.instrs), tuple(site.findings)
        instr.hold_cycles, instr.latency_cycles = (
            math.ceil(instr.hold_cycles),
            math.ceil(instr.latency_cycles),
        )
        instr.is_work = instr.kind == WORK and bool(instr.hold_cycles or instr.latency_cycles)
        for access in instr.accesses:
            if access.place.space is Space.GM:
                instr.last_offset = access.place.buffer.slot_bytes - access.region.high
        for finding in site.findings:
            self.findings.add(finding)
        self.instrs.append(instr)
        self.hazards[call.side].add(instr)
        return instr

    def explain(self, error: ZeroDivisionError) -> Exception:
        """The kernel's own error for a division inside a stream; any other stays what it is."""
        # SimPy raises a copy, with the original as its cause.
        while isinstance(error.__cause__, ZeroDivisionError):
            error = error.__cause__
        frames = list(traceback.walk_tb(error.__traceback__))
        frame, line = frames[-2] if frames[-1][0].f_code is truncated_div.__code__ else frames[-1]
        for emitter in self._emitters.values():
            if frame.f_globals is emitter.namespace and (where := emitter.locations[line - 1]):
                return kernel_error("operand", "a scalar is divided by zero. Guard the divisor", where)
        return error

    def _compile(self, side: Side) -> Callable[..., Stream]:
        emitter = self._emitters[side]
        try:
            return emitter.compile(sum(unit.side is side for unit in self.units))
        except SyntaxError:
            where = next(filter(None, emitter.locations))
            raise kernel_error("limit", "loops or branches are nested too deeply. Flatten some", where) from None


class IterationBudget:
    """Counts the loop passes of all units in one pass over the program."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.used = 0


class Host:
    """What a unit's generated code calls back into. `read` gives the value of the last scalar read."""

    def __init__(self, streams: Streams, unit: Unit, budget: IterationBudget, read: Callable[[], Any]) -> None:
        self.read = read
        self._open_loops = streams.open_loops
        self._unit = unit
        self._budget = budget

    def passes(self, loop: Loop, start: int, stop: int, step: int, weight: int) -> tuple[Iterable[int], int]:
        """A loop's indices, and how often its body will run if the enclosing loops go on like this."""
        if not step:
            raise kernel_error("operand", "the loop's step is 0, so it would never end", loop.location)
        indices = range(start, stop, step)
        count = max(0, -((start - stop) // step))
        if loop in self._open_loops:
            return self._counted(loop, indices), 1
        budget = self._budget
        budget.used += count
        if budget.used > budget.limit or count * weight > budget.limit:
            raise self._runaway(loop, f"this loop takes the run to {max(budget.used, count * weight):,} loop passes")
        return indices, count * weight

    def _counted(self, loop: Loop, indices: range) -> Iterator[int]:
        budget = self._budget
        for count, index in enumerate(indices):
            budget.used += 1
            if count * OPEN_LOOP_SHARE > budget.limit or budget.used > budget.limit:
                raise self._runaway(loop, f"this loop has made {count:,} passes without reaching its `break`")
            yield index

    def _runaway(self, loop: Loop, what: str) -> KernelError:
        return kernel_error(
            "limit",
            f"{what} on {self._unit}; max_iterations is {self._budget.limit:,}. Check its bounds. For a run "
            'that really is so long, use mode="estimate" or raise max_iterations',
            loop.location,
        )

    def out_of_bounds(self, call: Call, what: str, low: int, high: int, size: int) -> None:
        if low == high:  # an empty view touches nothing, wherever it starts
            return
        if high < low:
            why = "which ends before it starts. Clamp the length with Max(..., 0)"
        elif low < 0:
            why = "but negative indices do not count from the end"
        elif call.region == COMPILER_REGION:
            why = f"but its size is {size}. Only the far edge of a tile's load or store is clipped; check the offsets"
        else:
            why = f"but its size is {size}. Views are never clipped; limit a tail with Min(...)"
        span = f"{low}" if high == low + 1 else f"{low}:{high}"
        message = f"{call.op.name}: {what} is indexed with {span} on {self._unit}, {why}"
        raise kernel_error("out-of-bounds", message, call.location)

    def outside_tensor(self, instr: Instr, offset: int) -> NoReturn:
        access = next(access for access in instr.accesses if access.place.space is Space.GM)
        message = (
            f"{instr.name}: touches bytes {offset} to {offset + access.region.high} of `{access.place.name}` on "
            f"{self._unit}, but it has {access.place.buffer.slot_bytes}. Check the sizes and strides"
        )
        raise kernel_error("out-of-bounds", message, instr.call.location)
