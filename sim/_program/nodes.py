"""The recorded program. Scalars are three-address code over mutable variables."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from .._diagnostics import Diagnostic, Location
from .._isa.instr import Operation, Source, Sync
from .._isa.machine import DType, Side
from .._isa.memory import Buffer
from .._isa.operands import Symbol, leaves


@dataclass(eq=False, slots=True)
class Variable(Symbol):
    """A scalar cell. Each unit has its own copy, which starts at zero."""

    name: str

    def __repr__(self) -> str:
        return self.name


Scalar = Variable | int | float

# Set for each unit before it starts. The cube's lane is 0.
CORE = Variable("core")
LANE = Variable("lane")
IS_CUBE = Variable("is_cube")


@dataclass(frozen=True)
class Int32:
    """As the `what` of a `Bound`: its `high` was computed at this line, and would wrap if it left 32 bits."""

    location: Location


class Bound(NamedTuple):
    """`0 <= low <= high <= size` must hold whenever a call uses the view."""

    low: Scalar
    high: Scalar
    size: Scalar
    what: str | Int32

    @property
    def surely_holds(self) -> bool:
        low, high, size, _ = self
        return type(low) is type(high) is type(size) is int and 0 <= low <= high <= size


def unsure(bounds: Iterable[Bound]) -> tuple[Bound, ...]:
    return tuple(bound for bound in bounds if not bound.surely_holds)


@dataclass(unsafe_hash=True, slots=True)
class Ref:
    """An operand's start: `offset_bytes` into slot `slot % buffer.slots`. Never changed, though not frozen,
    which would make it several times slower to build."""

    buffer: Buffer
    dtype: DType
    offset_bytes: Scalar = 0
    slot: Scalar = 0
    bounds: tuple[Bound, ...] = ()


@dataclass(eq=False)
class Assign:
    target: Variable
    op: str  # a key of `arithmetic.FORMS`
    operands: tuple[Scalar, ...]
    location: Location


@dataclass(eq=False)
class Call:
    """One use of an operation.

    `args` hold constants, Variables, Refs and tuples of those. They decide cost and footprint, and the
    operation is resolved once for each distinct set. `data` are scalars that change values only; they
    reach the effect on each run. At most one Ref is in GM.
    """

    op: Operation
    side: Side
    args: dict[str, Any]
    location: Location
    data: tuple[Scalar, ...] = ()
    result: Variable | None = None  # receives what a scalar read returns
    sync: Sync = Sync.MANUAL

    @property
    def source(self) -> Source:
        return Source(self.op, self.side, self.location, self.sync)

    @property
    def refs(self) -> list[Ref]:
        return [leaf for leaf in leaves(tuple(self.args.values())) if type(leaf) is Ref]


@dataclass(eq=False)
class Loop:
    index: Variable
    start: Scalar
    stop: Scalar
    step: Scalar
    location: Location
    body: "list[Statement]" = field(default_factory=list)


@dataclass(eq=False)
class Branch:
    condition: Scalar
    location: Location
    then: "list[Statement]" = field(default_factory=list)
    otherwise: "list[Statement]" = field(default_factory=list)


@dataclass(eq=False)
class Jump:
    kind: Literal["break", "continue"]
    location: Location


Statement = Assign | Call | Loop | Branch | Jump


@dataclass(eq=False)
class Program:
    """One launch of a kernel: what every unit of `cores` cores runs."""

    name: str
    cores: int
    body: list[Statement]
    buffers: list[Buffer]
    outputs: list[Buffer]
    diagnostics: list[Diagnostic]  # found while recording


def walk(block: list[Statement]) -> Iterator[Statement]:
    """Every statement, nested ones too, in the order of the text."""
    pending = block[::-1]
    while pending:
        statement = pending.pop()
        yield statement
        if type(statement) is Loop:
            pending += statement.body[::-1]
        elif type(statement) is Branch:
            pending += statement.otherwise[::-1] + statement.then[::-1]


def calls(block: list[Statement]) -> Iterator[Call]:
    return (statement for statement in walk(block) if isinstance(statement, Call))


def rewritten(block: list[Statement], change: Callable[[Call], list[Statement]]) -> list[Statement]:
    """A copy of `block` in which each call has given way to what `change` makes of it."""
    result: list[Statement] = []
    for node in block:
        if isinstance(node, Loop):
            result.append(replace(node, body=rewritten(node.body, change)))
        elif isinstance(node, Branch):
            result.append(replace(node, then=rewritten(node.then, change), otherwise=rewritten(node.otherwise, change)))
        else:
            result += change(node) if isinstance(node, Call) else [node]
    return result


def reads(statement: Statement, *, data: bool = True) -> list[Variable]:
    """The variables that a statement itself reads, leaving out nested statements."""
    found: list[Variable] = []
    if isinstance(statement, Assign):
        _collect(statement.operands, found)
    elif isinstance(statement, Call):
        _collect(statement.data if data else (), found)
        _collect(statement.args.values(), found)
    elif isinstance(statement, Loop):
        _collect((statement.start, statement.stop, statement.step), found)
    elif isinstance(statement, Branch):
        _collect((statement.condition,), found)
    return found


def _collect(values: Iterable[Any], found: list[Variable]) -> None:
    for value in values:
        kind = type(value)
        if kind is Variable:
            found.append(value)
        elif kind is Ref:
            _collect((value.offset_bytes, value.slot, *value.bounds), found)
        elif kind is not int and isinstance(value, tuple):
            _collect(value, found)
