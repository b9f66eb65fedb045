"""The state of the launch that is being recorded."""

import ast
import linecache
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeVar

from ..._device import Device
from ..._diagnostics import KernelError, Location
from ..._isa.machine import Side
from ..._ops.walk import FULL_MASK
from ..._program.builder import Builder, error_here, user_location
from ..._program.nodes import Loop, Program, Statement
from ..._program.overflow import wrap_overflows

T = TypeVar("T")


class Recorder(Builder):
    def __init__(self, name: str, device: Device, cores: int, language: str, store: Callable[[Any, Any], None]) -> None:
        super().__init__(name, device, cores)
        self.language = language
        self.store = store  # what `view <<= source` does. It needs every operation, and those need the views
        self.vec_count = 2 * cores
        self.prologue: list[Statement] = []  # run before the body, wherever they were declared
        self.epilogue: list[Statement] = []
        self.loops: list[Loop] = []
        self.scope = Side.BOTH
        self.atomic: str | None = None
        self.abandoned: Location | None = None  # a run-time loop that Python left early
        self._state: dict[Any, Any] = {}
        self.mask = self.variable()  # V's mask, which is known in program order
        with self.inside(self.prologue):
            self.assign(self.mask, "copy", FULL_MASK)

    def state(self, key: Any, make: Callable[[], T]) -> T:
        """What one part of the language keeps for the length of a launch."""
        if key not in self._state:
            self._state[key] = make()
        return self._state[key]  # type: ignore[no-any-return]

    def finish(self) -> Program:
        self.program.body[:] = [*self.prologue, *self.program.body, *self.epilogue]
        wrap_overflows(self.program, self.narrow)
        return self.program


_current: ContextVar[Recorder | None] = ContextVar("recorder", default=None)


def recorder() -> Recorder:
    current = _current.get()
    if current is None:
        raise misuse("this belongs inside a kernel. Launch the kernel with ascendsim.simulate or OpExec")
    return current


def is_recording() -> bool:
    return _current.get() is not None


@contextmanager
def recording(new: Recorder) -> Iterator[Recorder]:
    token = _current.set(new)
    try:
        yield new
    finally:
        _current.reset(token)


def name_on_line() -> str:
    """On a line that makes several things, as `a, b = ...` or `a = ...; b = ...`, the running call's name."""
    where = user_location()
    if "," not in where.text.partition("=")[0] and ";" not in where.text:
        return ""
    frame = next(f for f, line in traceback.walk_stack(sys._getframe()) if (f.f_code.co_filename, line) == where)
    column = list(frame.f_code.co_positions())[frame.f_lasti // 2][2]
    pairs: list[tuple[ast.expr, ast.expr]] = []
    with suppress(SyntaxError):
        for statement in ast.parse(where.text).body:
            match statement:
                case ast.Assign([ast.Tuple(names)], ast.Tuple(values)):
                    pairs += zip(names, values, strict=False)
                case ast.Assign([name], value):
                    pairs.append((name, value))
    indent = linecache.getline(*where).index(where.text)
    return next((ast.unparse(name) for name, value in pairs if indent + value.col_offset == column), "")


def misuse(message: str) -> KernelError:
    """The error for an operand or construct that the language does not take, at the user's line."""
    return error_here("operand", message)
