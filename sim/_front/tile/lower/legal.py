"""Asks the chip's tables what it has, and stands in for what it lacks."""

from typing import Any

from ...._isa.instr import Operation
from ...._isa.machine import DType, Pipe
from ...._isa.rules import Form, holds
from ...._ops.vector_math import from_library
from ...._program.nodes import Scalar
from .emitter import Emitter

COUNTED = ("count",)


def issue(e: Emitter, op: Operation, data: tuple[Scalar, ...] = (), **args: Any) -> None:
    """Emits on V. For types that the chip lacks here, that is a library's sequence."""
    e.emit(op if e.allows(op, **args) else from_library(op), Pipe.V, data=data, **args)


def has(e: Emitter, rule: str, dtype: DType, tags: tuple[str, ...] = ()) -> bool:
    return e.rules.allows(Form(rule, (dtype,), tags))


def stand_in(e: Emitter, rule: str, dtype: DType, tags: tuple[str, ...] = ()) -> DType | None:
    """A type that holds every value of `dtype`, and that `rule` takes though it does not take `dtype`."""
    if e.frugal or has(e, rule, dtype, tags):
        return None
    other = e.rules.stand_in(Form(rule, (dtype,), tags))
    return other if other and holds(other, dtype) else None
