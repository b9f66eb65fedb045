"""What a recorded call is to the function that gives it a meaning.

    @api("DataCopy/count")
    def copy_count(call: Call, dst: Tensor, src: Tensor, count: int) -> None:
        call.emit(gm_to_ub, dst=dst, src=src, rows=1, cols=count, ...)

The function runs once for each distinct record and state of the unit, so it may depend on nothing else.
include/ascendsim/core/record.h says how each C++ argument arrives.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar

from ..._device import Device
from ..._diagnostics import Diagnostic, Location, Severity, kernel_error
from ..._isa.instr import Operation, Source, Sync, Use
from ..._isa.machine import DType, Side, Space
from ..._isa.memory import Buffer, Place
from ..._isa.operands import leaves, map_leaves

T = TypeVar("T", bound=Hashable)
F = TypeVar("F", bound=Callable[..., None])


class Fields(SimpleNamespace):
    """A parameter struct, with the names that `ASC_FIELDS` lists."""


@dataclass(frozen=True)
class Scalar:
    """Stands for a value that each execution brings. It can only be passed on to `emit`."""

    is_float: bool


@dataclass(frozen=True)
class Tensor:
    """A `LocalTensor` or a `GlobalTensor`. `emit` makes a `Place` of it."""

    buffer: Buffer
    dtype: DType
    address: int  # in bytes. In GM it counts from the execution's offset if `varies`
    slot: int = 0
    varies: bool = False
    bypass_l2: bool = False

    @property
    def space(self) -> Space:
        return self.buffer.space

    @property
    def place(self) -> Place:
        return Place(self.buffer, self.dtype, 0 if self.space is Space.GM else self.address, self.slot)

    def __getitem__(self, elements: int) -> "Tensor":
        return self.shifted(elements * self.dtype.bits // 8)

    def shifted(self, offset_bytes: int) -> "Tensor":
        return replace(self, address=self.address + offset_bytes)

    def cast(self, dtype: DType) -> "Tensor":
        return replace(self, dtype=dtype)


@dataclass(frozen=True, eq=False)
class Setting(Generic[T]):
    """A piece of a unit's state, such as the mask: `call[MASK]` reads it, and `call[MASK] = ...` sets it."""

    default: T
    lasts: bool = False  # through `InitSocState` and `TPipe::Reset`


class Emitted(NamedTuple):
    use: Use
    gm: Tensor | None
    data: Sequence[Any]


class Call:
    """`name` is as the user wrote it, and `side` is that of the unit which makes the call."""

    def __init__(
        self,
        name: str,
        location: Location,
        side: Side,
        device: Device,
        settings: Mapping[Setting[Any], Any],
        memo: dict[Any, Any],
    ) -> None:
        self.name = name
        self.location = location
        self.side = side
        self.device = device
        self.settings = dict(settings)  # those that are not at their defaults
        self.memo = memo  # lasts for the launch, for what is costly to work out again
        self.emitted: list[Emitted] = []
        self.findings: list[Diagnostic] = []

    def __getitem__(self, setting: Setting[T]) -> T:
        value: T = self.settings.get(setting, setting.default)
        return value

    def __setitem__(self, setting: Setting[T], value: T) -> None:
        self.settings[setting] = value
        if value == setting.default:
            del self.settings[setting]

    def emit(self, op: Operation, /, *data: Any, **args: Any) -> None:
        """Adds a use of `op`, unless that is for the other side, where the call does nothing.

        A `Tensor` may stand at any depth in `args`, as in a `Walk`. `data` are the operation's scalar operands:
        numbers, or the record's `Scalar`.
        """
        if op.side not in (self.side, Side.BOTH):
            return
        gm = next((t for t in leaves(tuple(args.values())) if isinstance(t, Tensor) and t.space is Space.GM), None)
        args = {name: map_leaves(arg, lambda x: x.place if isinstance(x, Tensor) else x) for name, arg in args.items()}
        sync = Sync.SCALAR if self.side is Side.VEC else Sync.MANUAL
        self.emitted.append(Emitted(Use(Source(op, self.side, self.location, sync, self.name), args), gm, data))

    def fail(self, code: str, message: str, *others: Location) -> NoReturn:
        raise kernel_error(code, f"{self.name}: {message}", self.location, *others)

    def report(self, code: str, message: str, severity: Severity = "warning") -> None:
        self.findings.append(Diagnostic(code, severity, f"{self.name}: {message}", (self.location,)))


class Meaning(NamedTuple):
    function: Callable[..., None]
    side: Side


MEANINGS: dict[str, Meaning] = {}


def api(*names: str, side: Side = Side.BOTH) -> Callable[[F], F]:
    """Marks the meaning of the records with these names. What follows a "/" in one only tells overloads apart.

    On a unit of the other `side` the function is not called.
    """

    def mark(function: F) -> F:
        assert not MEANINGS.keys() & names, f"{function.__name__} gives a record a second meaning"
        MEANINGS.update(dict.fromkeys(names, Meaning(function, side)))
        return function

    return mark
