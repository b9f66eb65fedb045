"""From a trace to a routine, and a call of it."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from ....._diagnostics import Diagnostic, Location
from ....._isa.machine import BLOCK_BYTES, REPEAT_BYTES, Side
from ....._ops.registers.call import SQUEEZED, function_call
from ....._ops.registers.routine import Pointer, Register
from ....._ops.registers.trace import Given, Trace
from ....._ops.special import get_special
from ...calls import Call, Fields, Tensor, api
from ..masks import CONTROL, MASK
from .forms import INSTRUCTIONS, Form, Takes

_operation = cache(function_call)


@api("register trace")
def keep_trace(call: Call, identity: int, forms: tuple[Any, ...], steps: str) -> None:
    call.memo["trace", identity] = forms, steps


@api("register function", side=Side.VEC)
def call_function(call: Call, name: str, identity: int, views: tuple[Tensor, ...], scalars: tuple[float, ...]) -> None:
    forms, steps = call.memo["trace", identity]
    key = name, identity, call[CONTROL], call[MASK] if any(form[0] == "MoveMask" for form in forms) else None
    if key not in call.memo:
        call.memo[key] = _routine(call, name, forms, steps)
    call.name = name
    call.emit(_operation(name), *scalars, routine=call.memo[key], views=views, steering=())


@api("GetSpr", side=Side.VEC)
def squeezed_bytes(call: Call, touched: Tensor) -> None:
    call.emit(get_special, src=touched, register=SQUEEZED)


def _form(call: Call, homes: dict[Any, Register], record: str, file: str, line: int, *args: Any) -> Form:
    form, (function, takes_pairs) = Form(call, record, Location(file, line), homes, args), INSTRUCTIONS[record]
    vectors = [arg for arg in args if isinstance(arg, Fields) and arg.parts]
    pairs = [vector for vector in vectors if vector.parts == 2]
    if pairs and not (takes_pairs and pairs == vectors and all(pair.dtype.size == 8 for pair in pairs)):
        form.fail(
            "unsupported",
            "RegTraitNumTwo is simulated for aligned moves and lane-by-lane arithmetic on 64-bit integers. Use "
            "RegTraitNumOne here",
        )
    for form.half in (0, 1) if pairs else (None,):
        function(form, *args)
    return form


def _routine(call: Call, name: str, described: Sequence[Any], steps: str) -> Trace:
    homes: dict[Any, Register] = {}
    forms, trace, unaligned = [_form(call, homes, *each) for each in described], Trace(name), _Unaligned()
    for step in steps.split(";")[:-1]:
        number, *values = map(int, step.split())
        form = forms[number]
        if form.kept:
            values = unaligned.follow(form, values)
        for instruction, takes, shift_bytes in form.planned:
            if takes is Takes.NOTHING:
                trace.add(instruction, form.name)
            elif takes in (Takes.SCALAR, Takes.COUNT, Takes.ZERO):
                scalar = 0 if takes is Takes.ZERO else values[0] if takes is Takes.COUNT else Given(values[0])
                trace.add(instruction, form.name, scalar=scalar)
            elif values:
                stride = values[2] if takes is Takes.STRIDED_POINTER else 1
                used_bytes = (
                    values[2] if takes is Takes.POINTER_AND_BYTES else 0 if takes is Takes.POINTER_UNUSED else None
                )
                if used_bytes and used_bytes > REPEAT_BYTES:
                    form.fail(
                        "operand", f"stores {used_bytes} bytes, but a register has {REPEAT_BYTES}. Lower the count"
                    )
                trace.add(instruction, form.name, Pointer(values[0], values[1] + shift_bytes, stride, used_bytes))
    call.findings += unaligned.finish()
    return trace.finish()


class _Unaligned:
    """An unaligned move keeps a part of a block in a register of its own, which must be primed and flushed."""

    def __init__(self) -> None:
        self._primed: set[Register | None] = set()
        self._stored: dict[Register | None, tuple[Form, list[int], bool]] = {}  # where each ended, and if in a block
        self._found: dict[Location, str] = {}

    def follow(self, form: Form, values: list[int]) -> list[int]:
        """The step's values. Those of `StoreUnAlignPost` are where the last store ended."""
        kept = form.kept
        if form.name == "LoadUnAlignPre":
            self._primed.add(kept)
        elif form.name == "LoadUnAlign" and kept not in self._primed and values[1] % BLOCK_BYTES:
            self._found[form.location] = (
                "LoadUnAlign takes its first lanes from the UnalignRegForLoad, which nothing has filled. Call "
                "LoadUnAlignPre before the first load"
            )
        elif form.name == "StoreUnAlignPost":
            return self._stored.pop(kept)[1] if kept in self._stored else []
        elif form.name == "StoreUnAlign":
            view, offset, *size = values
            self._stored[kept] = form, [view, offset], not size or bool((offset + size[0]) % BLOCK_BYTES)
        return values

    def finish(self) -> list[Diagnostic]:
        for form, _, is_partial in self._stored.values():
            if is_partial:
                self._found[form.location] = (
                    "StoreUnAlign keeps its last, partial block in the UnalignRegForStore, so on the chip those bytes "
                    "never reach UB. Call StoreUnAlignPost after the last store"
                )
        return [Diagnostic("undefined-data", "warning", text, (where,)) for where, text in self._found.items()]
