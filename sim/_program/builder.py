"""Appends statements to a program while a front end runs the user's function."""

import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._device import Device
from .._diagnostics import Diagnostic, KernelError, Location, kernel_error
from .._isa.instr import Operation, Sync
from .._isa.machine import ALIGNMENT_BYTES, DType, Side, Space, align
from .._isa.memory import Buffer
from .arithmetic import fold
from .nodes import Assign, Call, Program, Scalar, Statement, Variable

MAX_STATEMENTS = 500_000

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_MODELS = _PACKAGE + "models" + os.sep
_CONTEXTLIB = contextmanager.__code__.co_filename
_ASSIGNED_NAME = re.compile(r"(?:self\.)?(\w+)\s*(?::[^=]+)?=[^=]")


def _is_users(file: str) -> bool:
    """The shipped models count as user code."""
    return file != _CONTEXTLIB and (not file.startswith(_PACKAGE) or file.startswith(_MODELS))


def user_location() -> Location:
    """The innermost line on the stack that is not ours."""
    frame = sys._getframe(1)
    while frame.f_back is not None and not _is_users(frame.f_code.co_filename):
        frame = frame.f_back
    return Location(frame.f_code.co_filename, frame.f_lineno)


@contextmanager
def explaining_numpy() -> Iterator[None]:
    """Operands opt out of numpy's ufuncs so that `np.float32(2) * tile` works, and numpy's refusal names no mend."""
    try:
        yield
    except TypeError as error:
        if "__array_ufunc__" not in str(error):
            raise
        lines = [
            Location(frame.f_code.co_filename, line)
            for frame, line in traceback.walk_tb(error.__traceback__)
            if _is_users(frame.f_code.co_filename) and not frame.f_globals.get("__name__", "").startswith("numpy.")
        ]
        message = (
            "numpy cannot compute on a kernel's tensors and scalars, which have no values while it is recorded. "
            "Use the language's own operation, such as `exp` for `np.exp`, or do this on the host"
        )
        raise kernel_error("operand", message, *lines[-1:]) from None


def error_here(code: str, message: str) -> KernelError:
    return kernel_error(code, message, user_location())


def assigned_name(location: Location, fallback: str) -> str:
    """What the user called the object made on that line."""
    match = _ASSIGNED_NAME.match(location.text)
    return match[1] if match else f"{fallback}@{location.line}"


class Builder:
    def __init__(self, name: str, device: Device, cores: int) -> None:
        self.device = device
        self.program = Program(name, cores, [], [], [], [])
        self.blocks: list[list[Statement]] = [self.program.body]
        self.sync = Sync.MANUAL
        self.next_address = dict.fromkeys(ALIGNMENT_BYTES, 0)
        self.narrow: dict[Variable, bool] = {}  # the results that wrap at 32 bits, and whether each is signed
        self._variables = 0
        self._statements = 0

    def variable(self) -> Variable:
        self._variables += 1
        return Variable(f"v{self._variables}")

    def append(self, statement: Statement) -> None:
        self._statements += 1
        if self._statements > MAX_STATEMENTS:
            raise error_here(
                "limit",
                f"the kernel records more than {MAX_STATEMENTS:,} statements. A Python loop is unrolled "
                "while recording; use the language's `range`, which is recorded once",
            )
        self.blocks[-1].append(statement)

    @contextmanager
    def inside(self, block: list[Statement]) -> Iterator[None]:
        self.blocks.append(block)
        try:
            yield
        finally:
            self.blocks.pop()

    def assign(self, target: Variable, op: str, *operands: Any) -> None:
        self.append(Assign(target, op, operands, user_location()))

    def compute(self, op: str, *operands: Any) -> Scalar:
        """A number if the operands are numbers, else a new variable that holds the result from here on."""
        if not any(isinstance(operand, Variable) for operand in operands):
            value = fold(op, operands)
            if value is not None:
                return value
        target = self.variable()
        self.assign(target, op, *operands)
        return target

    def call(
        self,
        op: Operation,
        /,
        *,
        side: Side | None = None,
        data: tuple[Scalar, ...] = (),
        result: Variable | None = None,
        **args: Any,
    ) -> None:
        self.append(Call(op, side or op.side, args, user_location(), data, result, self.sync))

    def allocate(
        self, name: str, space: Space, dtype: DType, shape: tuple[int, ...], size_bytes: int, slots: int = 1
    ) -> Buffer:
        """A buffer after the last one in its memory. Capacity is checked at launch, all buffers at once."""
        location = user_location()
        name = name or assigned_name(location, space.value)
        buffer = Buffer(name, space, dtype, shape, size_bytes, location, slots)
        if space is not Space.GM:
            buffer.slot_bytes = align(size_bytes, ALIGNMENT_BYTES[space])
            buffer.address = self.next_address[space]
            self.next_address[space] += buffer.total_bytes
        self.program.buffers.append(buffer)
        return buffer

    def report(self, diagnostic: Diagnostic) -> None:
        self.program.diagnostics.append(diagnostic)
