"""A recorded register function, and the Python generators that run its scalar side."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from ..._diagnostics import Location, kernel_error
from ..._isa.instr import Operation, Source
from ..._isa.machine import REPEAT_BYTES, DType, Side
from ..._program.emitter import Emitter
from ..._program.nodes import Assign, Bound, Branch, Call, Loop, Scalar, Statement, Variable, calls, reads, walk
from ..._program.specialise import depends_on
from .patterns import Indexing

MAX_PASSES = (1 << 16) - 1
MAX_EVENTS = 400_000  # instructions and loop passes in one call


@dataclass(frozen=True, eq=False)
class Register:
    """A vector or mask register, as the author declared it, or one way to look at the bytes of `home`.

    A mask with a `spacing` has a bit for each byte of a register, and its lanes are every so many bits from `first`.
    Any other has just a bit for each lane.
    """

    name: str
    dtype: DType
    is_mask: bool = False
    home: "Register | None" = None
    spacing: int = 0
    first: int = 0

    @property
    def key(self) -> "Register":
        return self.home or self

    @property
    def bits(self) -> slice:
        """Where a mask's lanes are kept."""
        return slice(self.first, self.first + self.lanes * (self.spacing or 1), self.spacing or 1)

    @property
    def lanes(self) -> int:
        return REPEAT_BYTES // self.dtype.size


@dataclass(frozen=True, eq=False)
class Instruction:
    """One register instruction in the text.

    `name` is a key of `lanes.RULES`, or "load", "store", "barrier" or "rename". `option` is what else
    decides its values: a pattern, a cast's settings, a comparison or an `Algo`.
    """

    name: str
    dst: Register | None
    sources: tuple[Register, ...]
    mask: Register | None
    option: Any
    location: Location
    widens: DType | None = None  # the type in UB, for a gather of bytes into 16-bit lanes
    part: int = 0  # the lane, half or piece of a source that it takes
    by_lane: bool = False  # a store whose mask acts on each element, not on whole blocks
    indexing: Indexing = Indexing.ELEMENTS
    rides: bool = False  # a further result of the instruction before it, which takes no time of its own

    @property
    def masks_lanes(self) -> bool:
        return self.by_lane or self.name not in ("load", "store")

    @property
    def dtype(self) -> DType:
        return (self.dst or self.sources[0]).dtype

    @property
    def ub_dtype(self) -> DType:
        return self.widens or self.dtype


class Address(NamedTuple):
    """Where a load or store goes. Offsets are from the start of the call's view number `view`."""

    view: int
    offset_bytes: Scalar
    end_bytes: Scalar  # of the view that the author named
    blk_stride: Scalar
    bounds: tuple[Bound, ...]


class Pointer(NamedTuple):
    """The same for a language that has only addresses, and in which a load may run past its tensor."""

    view: int
    offset_bytes: int
    blk_stride: int = 1
    used_bytes: int | None = None  # where that is less than the whole


# An instruction, its address or mask count, and whether it takes a scalar. None starts a loop pass.
Event = tuple[Instruction, Any, bool] | None


def _never(*_: Any, **__: Any) -> NoReturn:
    raise AssertionError("a register instruction is resolved with its function")


def body_operation(name: str) -> Operation:
    """For a Call in a body. It has the args `instruction` and `address`, and its scalar as `data`."""
    return Operation(name, Side.VEC, _never)


class Routine(ABC):
    """A register function, from any language."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.analyses: dict[Any, Any] = {}  # kept by `call`, for calls that execute the same on any slots
        self.cycles: dict[Any, float] = {}  # and for those with the same instructions and trip counts
        self.scratch = bytearray()  # register values; calls run one at a time, so they share it
        self.instructions: dict[Instruction, Source] = {}
        self.constants: list[float] = []
        self.reaches: dict[int, int] = {}  # the bytes that it may touch from a view's start, even past the allocation
        self.counts: Register | None = None  # holds the unit's count of squeezed bytes, and is given it last

    @abstractmethod
    def events(self, steering: Sequence[float], where: Location) -> tuple[Event, ...]:
        """What a call executes, in order."""

    @abstractmethod
    def scalars(self, *inputs: float) -> Iterator[Any]:
        """The scalar of each event that takes one."""

    @abstractmethod
    def steers(self, instruction: Instruction) -> bool:
        """Whether it makes a mask that decides which blocks a load or store touches."""


class Body(Routine):
    """The body of one `@vf` call site.

    Its inputs are `steering` scalars, which decide control flow and footprints, and `data` scalars.
    """

    def __init__(self, name: str, body: list[Statement]) -> None:
        super().__init__(name)
        self.instructions = {call.args["instruction"]: call.source for call in calls(body)}
        self.steering_masks = _steering_masks(self.instructions)
        roots = [v for node in walk(body) if not isinstance(node, Assign) for v in reads(node, data=False)]
        roots += [v for call in calls(body) if self.steers(call.args["instruction"]) for v in reads(call)]
        steering = depends_on(body, roots)
        used = depends_on(body, [*roots, *(v for call in calls(body) for v in reads(call))])
        inputs = dict.fromkeys(_read_before_set(body, set()))
        self.steering = tuple(v for v in inputs if v in steering)
        self.data = tuple(v for v in inputs if v in used - steering)
        numbers = (x for n in walk(body) for x in (n.operands if isinstance(n, Assign) else getattr(n, "data", ())))
        self.constants = [number for number in numbers if isinstance(number, float)]
        self._events = _Events(body, self, steering)
        self._scalars = _Generator(body, self.steering + self.data, used)

    def events(self, steering: Sequence[float], where: Location) -> tuple[Event, ...]:
        events = tuple(itertools.islice(self._events(*steering), MAX_EVENTS + 1))
        if len(events) > MAX_EVENTS:
            message = f"one call of {self.name} runs over {MAX_EVENTS:,} instructions. Check its loops, or split it"
            raise kernel_error("limit", message, where)
        return events

    def scalars(self, *inputs: float) -> Iterator[Any]:
        return self._scalars(*inputs)

    def steers(self, instruction: Instruction) -> bool:
        return instruction.dst in self.steering_masks and instruction.name != "compare"


def _steering_masks(instructions: Collection[Instruction]) -> set[Register]:
    found = {i.mask for i in instructions if i.name in ("load", "store") and i.mask}
    while True:
        feeding = {r for i in instructions if i.dst in found for r in (*i.sources, i.mask) if r and r.is_mask}
        if feeding <= found:
            return found
        found |= feeding


def _read_before_set(block: list[Statement], assigned: set[Variable]) -> Iterator[Variable]:
    for node in block:
        yield from (variable for variable in reads(node) if variable not in assigned)
        if isinstance(node, Assign):
            assigned.add(node.target)
        elif isinstance(node, Loop):
            yield from _read_before_set(node.body, assigned | {node.index})
        elif isinstance(node, Branch):
            yield from _read_before_set(node.then, set(assigned))
            yield from _read_before_set(node.otherwise, set(assigned))


def _passes(where: Location, start: int, stop: int, step: int) -> range:
    if not step:
        raise kernel_error("operand", "the loop's step is 0, so it would never end", where)
    count = -((start - stop) // step)
    if count > MAX_PASSES:
        message = f"this loop makes {count:,} passes, but a register function counts in 16 bits. Check its bounds"
        raise kernel_error("limit", message, where)
    return range(start, stop, step)


def _outside(where: Location, what: str, low: int, high: int, size: int) -> NoReturn:
    message = f"{what} is indexed with {low}:{high}, but its size is {size}. Views are never clipped; check the loop"
    raise kernel_error("out-of-bounds", message, where)


class _Generator(Emitter):
    """A body as a Python generator that computes the `needed` variables. It yields each call's scalars."""

    def __init__(self, body: list[Statement], inputs: Sequence[Variable], needed: set[Variable]) -> None:
        super().__init__({"passes": _passes, "outside": _outside})
        self._needed = needed
        with self.under(f"def run({self.names(*inputs)})"):
            self.block(body)
            self.line("yield from ()")
        self.define()

    def __call__(self, *inputs: float) -> Iterator[Any]:
        return self.explained(self.namespace["run"](*inputs))

    def assign(self, node: Assign) -> None:
        if node.target in self._needed:
            super().assign(node)

    def loop(self, node: Loop) -> None:
        with self.under(f"for {node.index} in passes({self.names(node.location, node.start, node.stop, node.step)})"):
            self.start_pass()
            self.block(node.body)

    def start_pass(self) -> None:
        pass

    def call(self, node: Call) -> None:
        for value in node.data:
            self.line(f"yield {self.name(value)}")


class _Events(_Generator):
    """Yields an `Event` for each instruction and loop pass."""

    def __init__(self, body: list[Statement], routine: Body, needed: set[Variable]) -> None:
        self._steers = routine.steers
        super().__init__(body, routine.steering, needed)

    def start_pass(self) -> None:
        self.line("yield None")

    def call(self, node: Call) -> None:
        instruction, address = node.args["instruction"], node.args.get("address")
        detail = "None"
        if node.data and self._steers(instruction):  # a count; clamped, so that more calls turn out alike
            detail = f"min(max({self.name(node.data[0])}, 0), {instruction.dst.lanes})"
        if address is not None:
            for *sizes, what in address.bounds:
                test = " <= ".join(map(self.name, (0, *sizes)))
                self.line(f"if not {test}: outside({self.names(node.location, what, *sizes)})")
            detail = f"({self.names(*address[:4])})"
        self.line(f"yield {self.name(instruction)}, {detail}, {bool(node.data)}")
