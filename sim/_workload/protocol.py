"""From a kernel to what runs: a `Launchable` makes a `Recording`, and that makes a `Workload` for each timing."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from inspect import Signature
from types import MappingProxyType
from typing import Any, NamedTuple

from .._device import Device
from .._diagnostics import Diagnostic, Findings, KernelError, Location, UsageError, kernel_error
from .._isa.advice import Wording
from .._isa.instr import Instr, Source, Use
from .._isa.machine import Space, Unit
from .._isa.memory import Buffer, Bytes
from .facts import Facts
from .resolver import Resolver, Speedups

# Instructions in program order, each with its payload: the GM offset of a move, the scalars that change only
# its values as a tuple, or both in one tuple with the offset first.
Stream = Iterator[tuple[Instr, Any]]
# The value of the scalar read that a unit's stream has just yielded.
Reader = Callable[[Unit], Any]
Reads = Mapping[Unit, Sequence[Any]]
# The bytes that the caller passed for a GM buffer; None for a workspace or a Placeholder.
Inputs = Callable[[Buffer], Bytes | None]


class ScalarTrail(NamedTuple):
    """What the scalars in an instruction's payload are computed from."""

    reads: Collection[Location]  # of memory
    spelled: Sequence[float]  # the NaNs and infinities among the constants and arguments
    steps: Sequence[tuple[str, Location]]  # the arithmetic, by name


class Workload(ABC):
    """All that the engine, the observers and the record may see of a launch."""

    name: str
    cores: int
    units: Sequence[Unit]  # those that have work
    left_out: Collection[Unit] = ()  # of its cores' units, those that are not launched at all
    buffers: Sequence[Buffer]  # on-chip ones may be added as the streams run
    outputs: Sequence[Buffer]
    diagnostics: Sequence[Diagnostic]  # found while recording
    facts: Facts

    def __init__(self, resolver: Resolver) -> None:
        self.resolver = resolver

    @property
    def device(self) -> Device:
        return self.resolver.device

    @property
    def findings(self) -> Findings:
        return self.resolver.findings

    @property
    def instrs(self) -> Sequence[Instr]:
        """The distinct instructions that the streams have yielded so far, by number."""
        return self.resolver.instrs

    @abstractmethod
    def uses(self) -> Iterable[Use]:
        """What is known before the run to be in the kernel, whether it runs or not."""

    @abstractmethod
    def open(self, read: Reader) -> Mapping[Unit, Stream]:
        """Fresh streams for one pass. A stream may raise `KernelError`."""

    @abstractmethod
    def fingerprints(self) -> Mapping[Unit, Hashable]:
        """Equal for units with the same instructions, whatever their payloads; empty if that is not known.

        Only for a kernel that no read steers.
        """

    def start_again(self, device: Device, speedups: Speedups) -> bool:
        """Becomes as if newly made, for a chip that differs only in its rates. False if it cannot."""
        return False

    def scalar_trail(self, source: Source) -> ScalarTrail | None:
        """None if the workload keeps no account of its scalars."""
        return None

    def keep(self, gm: Mapping[Buffer, Bytes]) -> None:  # noqa: B027
        """Is shown all of GM after the launch, if values were computed. Most kernels leave only their outputs."""


class Recording(ABC):
    """One launch of a kernel, as its front end recorded it."""

    @property
    def blocks(self) -> int:
        """That the chip must dispatch; 0 in a language that launches one for each core."""
        return 0

    @abstractmethod
    def workload(self, resolver: Resolver, inputs: Inputs, max_iterations: int) -> Workload: ...

    def with_extra_slot(self, device: Device, name: str, guards: Collection[Location]) -> tuple["Recording", Device]:
        """The launch with one more slot in a buffer or mutex, and a chip with room for that.

        `guards` are the lines of the waits that protect the buffer's reuse.
        """
        raise UsageError("this kernel works out its own slots as it runs. Add the slot in its source, and run it again")


class Launchable(ABC):
    """A kernel of any front end."""

    _wording: Wording = MappingProxyType({})
    _signature: Signature | None = None  # if it is known before the launch

    @abstractmethod
    def _defaults(self) -> tuple[str, int | None]:
        """The device, and the core count or None for all, when the caller names no device."""

    @abstractmethod
    def _record(self, device: Device, cores: int, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Recording:
        """Records one launch. Tensors come as Placeholders; `Buffer.argument` counts them in order."""


def replaying(reads: Reads) -> Reader:
    """Gives again what each unit's scalar reads returned in an earlier pass, or 0 if there was none."""
    values = {unit: iter(own) for unit, own in reads.items()}
    return lambda unit: next(values[unit], 0) if values else 0


def outside_tensor(instr: Instr, offset: int, unit: Unit) -> KernelError:
    """What a stream raises in place of an execution whose GM offset is not in 0 to `instr.last_offset`."""
    access = next(access for access in instr.accesses if access.place.space is Space.GM)
    message = (
        f"{instr.name}: touches bytes {offset} to {offset + access.region.high} of `{access.place.name}` on "
        f"{unit}, but it has {access.place.buffer.data_bytes}. Check the sizes and strides"
    )
    return kernel_error("out-of-bounds", message, instr.location)
