"""Operations, their uses in a kernel, and the instructions that those resolve to."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from .._device import Device
from .._diagnostics import Diagnostic, Location
from .flags import Flag
from .machine import Pipe, Side
from .memory import Access, Effect, GmTransfer, Memory
from .region import Region
from .rules import Form

Args = Mapping[str, Any]
# Says what a device lacks for a use with these arguments, and the way round; or None.
Refusal = Callable[[Device, Args], str | None]
# What the legality tables must allow of a use. Its numbers may be `Symbol`s yet, and its operands not `Place`s.
Forms = Callable[[Args], Iterable[Form]]


class Trait(Enum):
    """What the checks know an operation by. They never go by its name."""

    ELEMENTWISE = auto()  # each result comes from the same lane of sources of its own type
    REDUCES = auto()  # leaves one scalar for each repeat
    SUMS = auto()
    FILLS = auto()
    BROADCASTS = auto()  # spreads each source element over a block
    COPIES_BLOCKS = auto()
    STORES_BLOCKS = auto()  # to GM, and cannot stop inside one
    READS_SCALAR = auto()  # its effect returns a value to the kernel
    ACQUIRES = auto()  # a read of GM that is meant to meet other units' writes, and so follows those that it finds
    UNCACHED = auto()  # a scalar store that does not stay in the data cache
    SETS_SPECIAL = auto()  # its effect may be on `Memory.special` alone
    SIGNALS = auto()  # this and the next take `flag`, and may take the `number` that picks one of its family
    WAITS = auto()
    WATCHES = auto()

    __hash__ = object.__hash__


@dataclass(frozen=True, eq=False)
class Operation:
    """An entry of `_ops`; see `_ops.base.operation`."""

    name: str
    side: Side
    resolve: Callable[..., "Instr"]
    refusal: Refusal | None = None
    traits: tuple[Trait, ...] = ()
    forms: Forms | None = None
    targets: tuple[str, ...] = ("dst",)  # the arguments that it may write
    exact: Callable[..., Any] | None = None  # its formula, if an integer result can wrap


class Sync(Enum):
    """Who orders an instruction against the others of its unit."""

    MANUAL = auto()  # the author's flags and barriers
    AUTO = auto()  # an `auto_sync` region, by footprints
    AUTO_BUT_L0C = auto()
    COMPILER = auto()  # as AUTO, in a language whose authors write no flags
    SCALAR = auto()  # as MANUAL, but a compiler orders S against the other pipes

    __hash__ = object.__hash__


class Source(NamedTuple):
    """Where an instruction comes from."""

    op: Operation
    side: Side
    location: Location
    sync: Sync = Sync.MANUAL
    spelled: str = ""  # the call's name in its language, if that is not the operation's

    @property
    def name(self) -> str:
        return self.spelled or self.op.name


class Use(NamedTuple):
    """An operation with its arguments. Numbers that are not yet known are `Symbol`s.

    An operand is a `Place`, or before that anything else with its `buffer`, `dtype` and `offset_bytes`.
    """

    source: Source
    args: Args


# Instruction kinds. Plain numbers, because the engine compares them for every instruction.
WORK, SIGNAL, WAIT, BARRIER, SCALARS, ITERATION = range(6)


@dataclass(eq=False, slots=True)
class Instr:
    """A resolved instruction.

    It holds its pipe for `hold_cycles` and is complete `latency_cycles` later; an independent successor
    need not wait for the latency. WORK with no cycles at all is a no-op and leaves no trace row.
    """

    pipe: Pipe
    hold_cycles: float = 0
    latency_cycles: float = 0
    accesses: tuple[Access, ...] = ()
    effect: Effect | None = None
    size_bytes: int = 0
    flops: int = 0
    gm: GmTransfer | None = None
    cached: bool = False  # a scalar access to GM, whose `hold_cycles` are those of a hit
    kind: int = WORK
    flag: Flag | None = None
    streams: bool = False  # unit flag: ordered against other such instructions, block by block
    overtakes: bool = False  # its pipe may start it before an earlier result that it reads is complete
    defined: Region | None = None  # the part of what it writes that is not junk on the chip, if less than all
    scratch_bytes: int = 0  # at the top of UB, which it overwrites
    detail: Any = None  # for the checks that know this kind of operation
    # Binds to a unit's memory like `effect`. Asked before each execution for the faults that only values show.
    vet: Callable[[Memory], Callable[[Any], Iterable[Diagnostic]]] | None = None
    # Where addresses are data: asked straight after the effect, it gives a copy with that execution's footprints.
    as_run: Callable[[], "Instr"] | None = None

    # Filled in by the resolver.
    source: Source = field(init=False)
    rated_cycles: float = 0  # `hold_cycles` before a what-if speeds its pipe up
    number: int = -1
    findings: tuple[Diagnostic, ...] = ()
    is_work: bool = False
    last_offset: float = math.inf  # the highest GM offset at which it stays inside its tensor
    marks: tuple[int, ...] = ()
    waits_for: Any = None
    ordered_after: Any = None

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def location(self) -> Location:
        return self.source.location

    @property
    def traits(self) -> tuple[Trait, ...]:
        return self.source.op.traits

    def touching(self, regions: Iterable[Region]) -> "Instr":
        """A copy for the checks, with these bytes in its accesses."""
        twin = copy.copy(self)
        twin.accesses = tuple(a._replace(region=region) for a, region in zip(self.accesses, regions, strict=True))
        twin.as_run = None
        return twin


# Not instructions, but word to S. Their payloads are the scalar operations done, and the pass of a main loop.
SCALAR_WORK, NEW_PASS = Instr(Pipe.S, kind=SCALARS), Instr(Pipe.S, kind=ITERATION)
# Tells an untimed pass that the unit is polling, so that the others get a turn. Its payload is 0.
GIVE_WAY = Instr(Pipe.S, kind=SCALARS)
