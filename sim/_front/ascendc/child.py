"""The user's program as a child process, and the channel to its runtime. runtime/runtime.h has the other end."""

import json
import mmap
import os
import selectors
import signal
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from enum import IntEnum, auto
from typing import IO, Any, BinaryIO, NamedTuple

import numpy as np

from ..._device import Device
from ..._diagnostics import KernelError, Location, UsageError, kernel_error
from ..._isa.machine import Unit
from ..._isa.memory import Bytes
from .build import Built, dialect_of
from .faults import fault_error

_STOP_SECONDS = 5  # in case the program has started something that outlives it
# Of CPU time in which the program makes no call that is simulated. The environment may set them.
_LIMITS = {"ASCENDSIM_KERNEL_SECONDS": "5", "ASCENDSIM_HOST_SECONDS": "30"}
_WORDS = struct.Struct("3q")
_LAST_WORDS = struct.Struct("2qQ")


class Message(IntEnum):
    LAUNCH = 0
    FAULT = auto()
    WORKER_ENDED = auto()
    UNIT_ENDED = auto()
    UNIT_READS = auto()
    UNIT_GOES_ON = auto()


class _Order(IntEnum):
    RESUME_HOST = 0
    START_WORKER = auto()
    STOP_WORKER = auto()
    RUN_UNIT = auto()


class Allocation(NamedTuple):
    number: int
    file_offset: int
    size_bytes: int
    written: bool
    location: Location


class Request(NamedTuple):
    """A launch that the program waits for."""

    name: str
    kernel_at: Location
    location: Location
    cubes: int  # units for each block
    vecs: int
    blocks: int
    parameters: list[tuple[str, int]]  # with the allocation that each points into, or -1
    allocations: list[Allocation]


class Batch(NamedTuple):
    """What a unit did in one turn."""

    status: Message
    records: list[bytes]  # all of its worker's, by number
    executions: bytes  # three words each: a record's number, the GM offset and the scalar

    @property
    def calls(self) -> int:
        return len(self.executions) // _WORDS.size


def parse(text: bytes, **how: Any) -> Any:
    return json.loads(text.decode(errors="replace"), **how)


class Child:
    def __init__(
        self, process: "subprocess.Popen[bytes]", messages: BinaryIO, commands: BinaryIO, memory: IO[bytes]
    ) -> None:
        self.written: set[int] = set()  # the allocations that launches have written
        self._process = process
        self._messages = messages
        self._commands = commands
        self._memory = memory
        self._records: list[bytes] | None = None  # while there is a worker
        self._location = Location("", 0)

    def launches(self) -> Iterator[Request]:
        """Until the program ends. It goes on from each launch when the next is asked for."""
        while received := self._receive():
            name, kernel_at, at, cubes, vecs, blocks, names, arguments, allocations = parse(received[1])
            self._location = Location(*at)
            parameters = list(zip(names.split(","), arguments, strict=False))
            live = [
                Allocation(number, start, size_bytes, written or number in self.written, Location(*where))
                for number, start, size_bytes, written, where in allocations
            ]
            yield Request(name, Location(*kernel_at), self._location, cubes, vecs, blocks, parameters, live)
            self.stop_worker()
            self._send(_Order.RESUME_HOST)

    def exit_status(self) -> int:
        if (status := self._process.wait()) < 0:
            raise kernel_error("crash", f"the host program was ended by a signal: {signal.strsignal(-status)}")
        return status

    def bytes_of(self, allocation: Allocation, size_bytes: int) -> Bytes:
        """The program's own memory, not a copy."""
        return np.frombuffer(mmap.mmap(self._memory.fileno(), size_bytes, offset=allocation.file_offset), np.uint8)

    def start_worker(self, cores: int, *, is_repeat: bool) -> None:
        """A fresh run of the kernel, in place of any other. A repeat leaves no mark on the program's memory."""
        self.stop_worker()
        self._send(_Order.START_WORKER, cores, is_repeat)
        self._records = []

    def stop_worker(self) -> None:
        if self._records is not None:
            self._send(_Order.STOP_WORKER)
            self._records = None
            self._receive()

    def run(self, unit: Unit, answer: int = 0) -> Batch:
        """Lets a unit go on, with the bits of the value that it waits for."""
        assert self._records is not None
        self._send(_Order.RUN_UNIT, unit.number, answer)
        message, text, executions = self._receive() or (Message.WORKER_ENDED, b"", b"")
        if message is Message.WORKER_ENDED:
            self._records = None
            raise kernel_error(
                "crash",
                f"the kernel's process ended while it ran {unit}. A kernel cannot call exit; if this one does not, "
                "the system killed it, perhaps for lack of memory",
                self._location,
            )
        self._records += text.splitlines()
        return Batch(message, self._records, executions)

    def _send(self, order: _Order, first: int = 0, second: int = 0) -> None:
        with suppress(BrokenPipeError):  # the next message, or the lack of one, says why
            self._commands.write(_LAST_WORDS.pack(order, first, second))

    def _receive(self) -> tuple[Message, bytes, bytes] | None:
        if len(head := self._messages.read(_WORDS.size)) < _WORDS.size:
            return None
        kind, text_bytes, data_bytes = _WORDS.unpack(head)
        text, data = self._messages.read(text_bytes), self._messages.read(data_bytes)
        if kind == Message.FAULT:
            raise self._fault(*parse(text))
        return Message(kind), text, data

    def _fault(self, code: str, at: list[Any], message: str, frames: list[tuple[str, int]]) -> KernelError:
        if self._records is not None:
            self._records = None
            self._receive()
        return fault_error(code, message, Location(*at), frames)


@contextmanager
def started(built: Built, args: Sequence[str], device: Device, stdout: int | None = None) -> Iterator[Child]:
    """Nothing of the program is left running afterwards."""
    dialect = dialect_of(device)
    with ExitStack() as stack:
        memory = stack.enter_context(tempfile.TemporaryFile())
        (messages, their_messages), (their_commands, commands) = os.pipe(), os.pipe()
        ends = stack.enter_context(open(messages, "rb")), stack.enter_context(open(commands, "wb", buffering=0))
        files = {"messages": their_messages, "commands": their_commands, "memory": memory.fileno()}
        values: dict[str, object] = {
            **files,
            **{key: getattr(device, key) for key in ("cube_cores", "l0a_bytes", "l0b_bytes", "l0c_bytes", "l1_bytes")},
            "ub_bytes": device.usable_ub_bytes,
            "whole_ub_bytes": device.ub_bytes,
            "bt_bytes": device.bt_bytes,
            "l0c_to_ub": int(bool(device.path("l0c_to_ub"))),
            "queue_depth": device.scalar.queue_depth,
            "l2_bytes": device.gm.l2_bytes,
            "hbm_bytes": device.gm.hbm_bytes,
            "has_mutexes": int(dialect.has_mutexes),
        }
        if built.cube_side:
            values["cube_side"] = built.cube_side
        environment = _LIMITS | os.environ | {f"ASCENDSIM_{key}": str(value) for key, value in values.items()}
        sys.stdout.flush()
        try:
            process = subprocess.Popen(
                [built.program, *args], env=environment, pass_fds=list(files.values()), stdout=stdout
            )
        except OSError as error:
            raise UsageError(
                f"cannot start {built.program}: {error.strerror}. Set $ASCENDSIM_CACHE elsewhere"
            ) from None
        finally:
            os.close(their_messages)
            os.close(their_commands)
        stack.callback(_stop, process, messages)
        yield Child(process, *ends, memory)


def _stop(process: subprocess.Popen[bytes], messages: int) -> None:
    """Its workers die a moment after it. They hold the pipe too, so it closes when the last has gone."""
    process.kill()
    process.wait()
    deadline = time.monotonic() + _STOP_SECONDS
    with selectors.DefaultSelector() as pipe:
        pipe.register(messages, selectors.EVENT_READ)
        while (left := deadline - time.monotonic()) > 0 and pipe.select(left) and os.read(messages, 1 << 16):
            continue
