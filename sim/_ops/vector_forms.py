"""What the tables of legal types are told about a use of an operation on UB."""

from collections.abc import Iterator
from typing import Any

from .._device import Device
from .._isa.instr import Args, Forms
from .._isa.machine import DT, DType
from .._isa.operands import operands
from .._isa.rules import Form


def dtypes(*values: Any) -> tuple[DType, ...]:
    """The distinct types of these operands, in order."""
    return tuple(dict.fromkeys(operand.dtype for operand in operands(*values)))


def tags(args: Args) -> tuple[str, ...]:
    return ("count",) * (args.get("count") is not None) + ((args["mode"].name,) if "mode" in args else ())


def typed(rule: str, *names: str, **others: str) -> Forms:
    """`rule` is about the arguments `names`, sources first. Each of `others` has a rule of its own."""

    def forms(args: Args) -> Iterator[Form]:
        yield Form(rule, dtypes(*map(args.get, names)), tags(args))
        for name, own in others.items():
            yield Form(own, dtypes(args[name]))

    return forms


def not_simulated(_: Device, args: Args) -> str | None:
    """The refusal of types that can only be moved. For int4 the tables know what a chip lacks."""
    for dtype in dtypes(*args.values()):
        if dtype.numpy is None and dtype is not DT.int4:
            return f"computing with {dtype} is not simulated, though it can be moved. Use e4m3, e5m2 or a wider type"
    return None
