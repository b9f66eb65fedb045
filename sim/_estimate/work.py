"""Counts the nominal work of any stretch of passes, without simulating it.

A count is one integer with a wide field for each quantity, so that adding two is a single operation.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._isa.instr import BARRIER, Instr
from .._isa.machine import Pipe, Space, Unit
from .._isa.memory import Place
from .._isa.operands import leaves, map_leaves
from .._program.emitter import Emitter
from .._program.nodes import Call, Loop, Ref, Statement, Variable
from .._streams.codegen import scalar_ops
from .._streams.workload import ProgramWorkload
from .._workload.resolver import Resolver
from .skim import Allowance, Scalars, Skim
from .slices import Outline

Floats = NDArray[np.float64]
_FIELD_BITS = 128
_FIELD_MASK = (1 << _FIELD_BITS) - 1
PIPE_ORDER: list[Pipe] = [pipe for pipe in Pipe if pipe is not Pipe.ALL]
# What the time of a stretch is explained by: cycles held on each pipe, and counts of what causes waits.
_WAIT_CAUSES = ("transfers", "barriers")
FEATURES = (*PIPE_ORDER, *_WAIT_CAUSES, "issued", "scalar ops")
# Simulating a transfer of GM takes about as long as this many other instructions, on top of its own share.
TRANSFER_COST = 6


class StandIns:
    """Instructions with a call's sizes but with each operand at the start of its buffer."""

    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self._sizes: dict[Call, list[Variable]] = {}
        self._known: dict[tuple[Call, tuple[Any, ...]], Instr] = {}

    def sizes(self, call: Call) -> list[Variable]:
        """The variables that decide what a call costs."""
        if call not in self._sizes:
            found = (leaf for leaf in leaves(tuple(call.args.values())) if isinstance(leaf, Variable))
            self._sizes[call] = list(dict.fromkeys(found))
        return self._sizes[call]

    def of(self, call: Call, values: dict[Variable, Any]) -> Instr:
        def concrete(leaf: Any) -> Any:
            if not isinstance(leaf, Ref):
                return values[leaf] if isinstance(leaf, Variable) else leaf
            offset = 0 if isinstance(leaf.offset_bytes, Variable) else int(leaf.offset_bytes)
            return Place(leaf.buffer, leaf.dtype, 0 if leaf.buffer.space is Space.GM else leaf.buffer.address + offset)

        key = call, tuple(values[variable] for variable in self.sizes(call))
        if key not in self._known:
            args = {name: map_leaves(arg, concrete) for name, arg in call.args.items()}
            self._known[key] = self._resolver.costed(call.source, args)
        return self._known[key]


class Table(dict[Any, Any]):
    """A function of some variables' values, remembered."""

    def __init__(self, variables: list[Variable], function: Callable[[dict[Variable, Any]], Any]) -> None:
        self._variables = variables
        self._function = function

    def __missing__(self, key: tuple[Any, ...]) -> Any:
        value = self[key] = self._function(dict(zip(self._variables, key, strict=True)))
        return value

    def lookup(self, code: Emitter) -> str:
        """Source for the value where the variables are in scope."""
        if not self._variables:
            return f"{code.name(self)}[()]"
        return f"{code.name(self)}[{''.join(f'{variable}, ' for variable in self._variables)}]"


class Run(NamedTuple):
    """The field that counts how often some calls of `loop` itself ran."""

    loop: Loop
    calls: tuple[Call, ...]


class Ledger:
    """The fields of a count, and the collector that fills them."""

    def __init__(self, resolver: Resolver) -> None:
        self.stand_ins = StandIns(resolver)
        self.runs: dict[Run, None] = {}
        self.flags: dict[Hashable, Instr] = {}  # a signal or wait for each field that counts some
        self._shifts: dict[Hashable, int] = {name: i * _FIELD_BITS for i, name in enumerate(FEATURES)}

    def field(self, count: int, name: Hashable) -> int:
        return count >> self._shifts[name] & _FIELD_MASK if name in self._shifts else 0

    def moved_bytes(self, count: int, writes: bool) -> int:
        return sum(self.field(count, ("bytes", writes, bypass)) for bypass in (False, True))

    def mask(self, names: Iterable[Hashable]) -> int:
        return self._pack((name, _FIELD_MASK) for name in names)

    def features(self, counts: Iterable[int]) -> Floats:
        """A row of `FEATURES` for each count."""
        size_bytes = len(FEATURES) * _FIELD_BITS // 8
        mask = (1 << 8 * size_bytes) - 1
        data = b"".join((count & mask).to_bytes(size_bytes, "little") for count in counts)
        low, high = np.frombuffer(data, "<u8").reshape(-1, len(FEATURES), 2).transpose(2, 0, 1)
        return np.asarray(low + high * 2.0**64, np.float64)

    def _pack(self, amounts: Iterable[tuple[Hashable, int]]) -> int:
        shifts = self._shifts
        return sum(amount << shifts.setdefault(name, len(shifts) * _FIELD_BITS) for name, amount in amounts if amount)

    def _one(self, name: Hashable) -> str:
        """Source for a count of one. Python refuses decimal literals that are this long."""
        return hex(self._pack([(name, 1)]))

    def _amounts(self, instr: Instr) -> list[tuple[Hashable, int]]:
        amounts: list[tuple[Hashable, int]] = [("issued", 1), ("barriers", instr.kind == BARRIER)]
        if instr.flag is not None:
            self.flags[instr.flag, instr.kind] = instr
            amounts.append(((instr.flag, instr.kind), 1))
        if instr.is_work:
            amounts += (instr.pipe, int(instr.hold_cycles)), ("instructions", 1), ("flops", instr.flops)
            if gm := instr.gm:
                size_bytes = gm.rows * gm.row_bytes
                amounts += ("transfers", 1), (("bytes", gm.writes, bool(gm.bypass_l2)), size_bytes)
                amounts.append(((gm.buffer, gm.writes), size_bytes * (not gm.bypass_l2)))
        return amounts

    def roots(self, call: Call) -> list[Variable]:
        return self.stand_ins.sizes(call)

    def collect(self, code: Emitter, loop: Loop, run: list[Statement]) -> None:
        calls = tuple(node for node in run if isinstance(node, Call))
        fixed: list[tuple[Hashable, int]] = [("scalar ops", scalar_ops(run))]
        if calls:
            self.runs[Run(loop, calls)] = None
            fixed.append((Run(loop, calls), 1))

        def count(values: dict[Variable, Any]) -> int:
            return self._pack(fixed) + sum(self._pack(self._amounts(self.stand_ins.of(c, values))) for c in calls)

        if run:
            variables = list(dict.fromkeys(variable for call in calls for variable in self.roots(call)))
            code.line(f"total += {Table(variables, count).lookup(code)}")

    def start(self, code: Emitter, loop: Loop) -> str:
        return f"len(indices) * {self._one(('passes', loop))}"

    def result(self, code: Emitter) -> str:
        return "total"

    def include(self, code: Emitter, loop: Loop) -> None:
        code.line(f"total += part + {self._one(('entries', loop))}")


class Census:
    """The work of every unit's whole stream."""

    def __init__(self, workload: ProgramWorkload, allowance: Allowance) -> None:
        self.ledger = Ledger(workload.resolver)
        sides = dict.fromkeys(unit.side for unit in workload.units)
        self.outlines = {side: Outline(workload.bodies[side]) for side in sides}
        self.skims = {s: Skim(o, self.ledger, allowance, whole_state=True) for s, o in self.outlines.items()}
        self.counts = {unit: self._whole(unit) for unit in workload.units}
        self.total = sum(self.counts.values())
        self.cost = self.sum("issued") + TRANSFER_COST * self.sum("transfers")  # of simulating all of it

    def _whole(self, unit: Unit) -> int:
        scalars: Scalars = {"core": unit.core, "lane": unit.lane}
        return int(self.skims[unit.side].run(self.outlines[unit.side].top, range(1), scalars)[0])

    def sum(self, name: Hashable) -> int:
        return self.ledger.field(self.total, name)
