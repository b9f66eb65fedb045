"""Builds the program, and keeps what placement and hand-offs need to know about its buffers and calls."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from ...._diagnostics import Location
from ...._isa.instr import Operation, Sync
from ...._isa.machine import ALIGNMENT_BYTES, DT, FRACTAL_ROWS, DType, Pipe, Side, Space, align
from ...._isa.memory import Buffer
from ...._isa.rules import rules_for
from ...._ops.tile_checks import check
from ...._program.builder import Builder, assigned_name
from ...._program.nodes import Assign, Branch, Call, Loop, Ref, Scalar, Statement, Variable
from ..dtypes import stored
from ..errors import refused
from ..graph import Graph, Shape, Value

L0C_BLOCK = 16  # elements
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1}


class Placed(NamedTuple):
    """Where a value is. In UB it is dense and row-major; in the cube's memories it is in fractals."""

    ref: Ref
    stored_rows: int = 0  # of the matrix that it is a window of
    flipped: bool = False  # L1 holds its transpose
    relu: bool = False  # to be applied on the way out of L0C


class Lifetime(NamedTuple):
    """Where a buffer was declared."""

    block: list[Statement]
    loops: tuple[Loop, ...]
    slots: int  # that the nearest unrolled loop asks for


class Map(NamedTuple):
    """An element-wise node once lowered, and the operands that it reads in step with writing `dst`."""

    block: list[Statement]
    last: Statement
    dst: Buffer
    in_step: list[Ref]


def as_matrix(shape: Shape) -> tuple[int, int]:
    return math.prod(shape[:-1]), shape[-1]


def dense_strides(shape: Shape) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class Emitter(Builder):
    def __init__(self, graph: Graph, location: Location, frugal: bool = False) -> None:
        super().__init__(graph.program.name, graph.device, graph.program.cores)
        self.graph = graph
        self.rules = rules_for(graph.device)
        self.frugal = frugal  # UB is short: no wider copies of tiles, which libraries make a piece at a time
        self.program.buffers += graph.program.buffers
        self.program.diagnostics += graph.program.diagnostics
        self.sync = Sync.COMPILER if graph.options.insert_sync else Sync.MANUAL
        self.location = location  # of the node being lowered
        self.placed: dict[Value, Placed] = {}
        self.pipes: dict[Call, Pipe] = {}
        self.lifetimes: dict[Buffer, Lifetime] = {}
        self.maps: list[Map] = []
        self._loops: list[Loop] = []
        self._slots: list[tuple[Scalar, int]] = [(0, 1)]

    def variable(self) -> Variable:
        return self.graph.variable()

    def assign(self, target: Variable, op: str, *operands: Any) -> None:
        self.append(Assign(target, op, operands, self.location))

    def compute(self, op: str, *operands: Any) -> Scalar:
        """Leaves out arithmetic that changes nothing, since S pays for each step."""
        if op == "mul" and 0 in operands:
            return 0
        if op in _NEUTRAL and operands[1] == _NEUTRAL[op]:
            return operands[0]  # type: ignore[no-any-return]
        if op in ("add", "mul") and operands[0] == _NEUTRAL[op]:
            return operands[1]  # type: ignore[no-any-return]
        return super().compute(op, *operands)

    def dot(self, indices: tuple[Scalar, ...], strides: tuple[Scalar, ...]) -> Scalar:
        total: Scalar = 0
        for index, stride in zip(indices, strides, strict=True):
            total = self.compute("add", total, self.compute("mul", index, stride))
        return total

    def advance(self, ref: Ref, elements: Scalar) -> Ref:
        distance = self.compute("mul", elements, ref.dtype.size)
        return replace(ref, offset_bytes=self.compute("add", ref.offset_bytes, distance))

    def make_call(
        self,
        op: Operation,
        on: Pipe,
        /,
        *,
        side: Side | None = None,
        data: tuple[Scalar, ...] = (),
        result: Variable | None = None,
        **args: Any,
    ) -> Call:
        call = Call(op, side or op.side, args, self.location, data, result, self.sync)
        self.pipes[call] = on
        return call

    def emit(self, op: Operation, on: Pipe, /, **args: Any) -> None:
        self.append(self.make_call(op, on, **args))

    def allows(self, op: Operation, **args: Any) -> bool:
        """Whether the chip has this use of the operation."""
        return op.forms is None or all(map(self.rules.allows, op.forms(args)))

    def require(self, condition: Scalar, code: str, message: str, side: Side) -> None:
        """An error now if `condition` is known to be false, else on the unit that finds it so."""
        if isinstance(condition, Variable):
            with self.when(self.compute("not", condition)):
                self.emit(check, Pipe.S, side=side, holds=False, code=code, message=message)
        elif not condition:
            raise refused(message, self.location, code=code)

    @contextmanager
    def when(self, condition: Scalar) -> Iterator[None]:
        branch = Branch(condition, self.location)
        with self.inside(branch.then):
            yield
        if isinstance(condition, Variable):
            self.append(branch)
        elif condition:
            self.blocks[-1] += branch.then

    @contextmanager
    def looping(self, loop: Loop, unroll_factor: int = 1) -> Iterator[Variable]:
        self.append(loop)
        self._loops.append(loop)
        with self.inside(loop.body):
            self._slots.append((self.count(), unroll_factor) if unroll_factor > 1 else self._slots[-1])
            yield loop.index
        self._slots.pop()
        self._loops.pop()

    def counting_to(self, stop: Scalar) -> Any:
        return self.looping(Loop(self.variable(), 0, stop, 1, self.location))

    def count(self) -> Variable:
        """How often the unit has come past this point."""
        counter = self.variable()
        self.assign(counter, "add", counter, 1)
        return counter

    @property
    def unroll_factor(self) -> int:
        return self._slots[-1][1]

    def buffer(self, space: Space, dtype: DType, shape: Shape) -> Ref:
        """A new buffer on chip. It gets its slots and address once all lifetimes are known."""
        dtype, (rows, cols) = stored(dtype), as_matrix(shape)
        if space in (Space.UB, Space.BT):
            elements = align(rows * cols, 8)  # brcb reads eight at a time
        else:
            elements = align(rows, FRACTAL_ROWS) * align(cols, L0C_BLOCK if space is Space.L0C else dtype.C0)
        size_bytes = align(dtype.bytes_of(elements), ALIGNMENT_BYTES[space])
        buffer = Buffer(assigned_name(self.location, "tile"), space, dtype, (rows, cols), size_bytes, self.location)
        self.program.buffers.append(buffer)
        slot, slots = self._slots[-1]
        self.lifetimes[buffer] = Lifetime(self.blocks[-1], tuple(self._loops), slots)
        return Ref(buffer, dtype, 0, slot)

    def temporary(self, like: Ref, *shape: int) -> Ref:
        return self.buffer(Space.UB, like.dtype, shape)

    def place(self, value: Value | None) -> Placed:
        """The value's place, which is a new buffer unless it has one."""
        assert value is not None
        if value not in self.placed:
            shape = value.held[::-1] if value.space is Space.L0B else value.held
            dtype = DT.float if value.space is Space.BT else value.dtype
            self.placed[value] = Placed(self.buffer(value.space, dtype, shape), as_matrix(shape)[0])
        return self.placed[value]

    def ref(self, value: Value | None) -> Ref:
        return self.place(value).ref
