"""`@vf`: records a function's body apart from the kernel, and calls it as one operation."""

import functools
import numbers
from collections.abc import Callable, Sequence
from typing import Any, overload

from ...._diagnostics import kernel_error
from ...._isa.machine import DType, Space
from ...._ops.registers.call import function_call
from ...._ops.registers.routine import Address, Body, Instruction, Register, body_operation
from ...._program.builder import user_location
from ...._program.nodes import Call, Jump, Loop, Ref, Statement, walk
from ..recorder import misuse, recorder
from ..rewrite import F, rewrite
from ..scalars import Number, Size, Var, folded, scalar, whole
from ..tensors import SlotBuffer, Tensor, View, expect, to_bytes


class _Frame:
    """The call being recorded. Inside it, views count their offsets from the view that was passed."""

    def __init__(self) -> None:
        self.views: list[Ref] = []
        self._numbers: dict[object, int] = {}  # by buffer and slot; an argument gets a slot that stands for it
        self._ends: dict[int, Size] = {}

    def number(self, ref: Ref) -> int:
        """Of the view that an operand lies in. One that the body takes from its closure is added here."""
        if (ref.buffer, ref.slot) not in self._numbers:
            self._numbers[ref.buffer, ref.slot] = len(self.views)
            self.views.append(Ref(ref.buffer, ref.dtype, 0, ref.slot))
        return self._numbers[ref.buffer, ref.slot]

    def parameter(self, view: Tensor, ref: Ref) -> Tensor:
        marker = Var._over(recorder().variable())
        self._numbers[ref.buffer, scalar(marker)] = len(self.views)
        self._ends[len(self.views)] = _extent_bytes(view)
        self.views.append(ref)
        return view._with(_base_bytes=0, offset=[0, 0], _bounds=(), _slot=marker)

    def address(self, view: Tensor, blk_stride: Size) -> Address:
        offset = view._offset_bytes()
        number = self.number(Ref(view._buffer, view.dtype, slot=scalar(view._slot)))
        end = folded("add", offset, _extent_bytes(view))
        if number in self._ends:
            end = folded("min", end, self._ends[number]) if view._bounds else self._ends[number]
        return Address(number, scalar(offset), scalar(end), scalar(blk_stride), view._bounds)


def _extent_bytes(view: Tensor) -> Size:
    rows, cols = view.span
    return to_bytes((rows - 1) * view._cols + cols, view.dtype)


def _frames() -> list[_Frame]:
    return recorder().state(_frames, list)


def frame() -> _Frame:
    if not _frames():
        raise misuse("registers exist only inside a register function. Move this into a function marked @vf")
    return _frames()[0]


def emit(
    name: str,
    dst: Register | None,
    sources: Sequence[Register] = (),
    mask: Register | None = None,
    option: Any = None,
    *,
    value: Number | None = None,
    view: Tensor | None = None,
    blk_stride: Size = 1,
    widens: DType | None = None,
) -> None:
    """Records one instruction, with its scalar `value` or the `view` that it loads or stores."""
    current = frame()
    address = None if view is None else current.address(view, whole(blk_stride, "blk_stride"))
    instruction = Instruction(name, dst, tuple(sources), mask, option, user_location(), widens)
    data = () if value is None else (scalar(value),)
    recorder().call(body_operation(name), data=data, instruction=instruction, address=address)


def _by_value(argument: Any) -> Any:
    is_scalar = isinstance(argument, Var | numbers.Real) and not isinstance(argument, bool)
    return Var(argument) if is_scalar else argument


def _check_body(name: str, body: list[Statement]) -> None:
    looped = {inner for node in walk(body) if isinstance(node, Loop) for inner in walk(node.body)}
    for node in walk(body):
        if isinstance(node, Jump) and node not in looped:
            raise kernel_error("unsupported", f"`{node.kind}` cannot leave the register function {name}", node.location)
        if isinstance(node, Call) and "instruction" not in node.args:
            message = (
                f"{node.op.name} cannot run inside the register function {name}, which holds only register "
                "instructions and scalar arithmetic. Do it before or after the call, or load into a Reg"
            )
            raise kernel_error("unsupported", message, node.location, user_location())


def _record_call(name: str, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    rec, current = recorder(), _Frame()
    views = [x for x in (*args, *kwargs.values()) if isinstance(x, View | SlotBuffer)]
    refs = {id(view): expect(view, f"an argument of {name}", Space.UB)._ref for view in views}

    def inner(argument: Any) -> Any:
        if id(argument) in refs:
            return current.parameter(argument, refs[id(argument)])
        return Var(argument) if isinstance(argument, Var) else argument

    body: list[Statement] = []
    _frames().append(current)
    try:
        with rec.inside(body):
            positional = [inner(x) if id(x) in refs else _by_value(x) for x in args]
            returned = function(*positional, **{key: inner(x) for key, x in kwargs.items()})
    finally:
        _frames().pop()
    if not isinstance(returned, View | None):
        raise misuse(f"{name} returns a value, but nothing outlives a register function. Store it to a UB view")
    _check_body(name, body)
    routine = Body(name, body)
    rec.call(
        function_call(name), data=routine.data, routine=routine, views=tuple(current.views), steering=routine.steering
    )


@overload
def vf(function: F, /) -> F: ...
@overload
def vf() -> Callable[[F], F]: ...
def vf(function: Any = None, /) -> Any:
    """Marks a register function. It takes UB views and scalars, and a call is one operation on V.

    Positional numbers arrive as Vars; numbers passed by keyword stay plain Python values.
    """
    if function is None:
        return vf
    body = rewrite(function)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if _frames():  # from another register function, it is inlined
            return body(*map(_by_value, args), **kwargs)
        return _record_call(function.__name__, body, args, kwargs)

    return call
