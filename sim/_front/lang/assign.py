"""What `dst <<= src` means."""

import numbers
from collections.abc import Callable
from typing import Any

from ..._isa.machine import Space
from ..._program.builder import error_here
from . import loads, moves, vector
from .absent import refuse
from .recorder import misuse
from .scalars import Var, number
from .tensors import Expression, SlotBuffer, Tensor, View, described, expect

_MOVES: dict[tuple[Space, Space], Callable[[Any, Any], None]] = {
    (Space.L1, Space.GM): moves.gm_to_l1_nd2nz,
    (Space.L0A, Space.L1): loads.l1_to_l0,
    (Space.L0B, Space.L1): loads.l1_to_l0,
    (Space.GM, Space.L0C): moves.l0c_to_gm_nz2nd,
    (Space.GM, Space.L1): moves.l1_to_gm,
    (Space.UB, Space.L1): moves.l1_to_ub,
    (Space.L1, Space.L0C): moves.l0c_to_l1,
    (Space.UB, Space.L0C): moves.l0c_to_ub,
    (Space.UB, Space.GM): moves.gm_to_ub_pad,
    (Space.GM, Space.UB): moves.ub_to_gm_pad,
    (Space.L1, Space.UB): lambda dst, src: (moves.ub_to_l1_nz if src._nz else moves.ub_to_l1_nd2nz)(dst, src),
    (Space.UB, Space.UB): vector.ub_to_ub,
}
_SCALAR_FORMS = {"add": "adds", "mul": "muls", "vmax": "vmaxs", "vmin": "vmins"}


def assign(dst: View, src: Any) -> None:
    if hasattr(src, "_store_into"):  # a register, or an expression of registers
        src._store_into(dst)
    elif isinstance(src, Expression):
        if dst._space is not Space.UB:
            raise misuse(
                f"an expression is computed into UB, not into `{dst.name}`. Store it in a UB tile with <<= first"
            )
        _evaluate(expect(dst, "the target of an expression", Space.UB), src)
    elif isinstance(src, View | SlotBuffer):
        source = expect(src, "the source of <<=", *Space)
        move = _MOVES.get((dst._space, source._space))
        if move is None and dst._space is Space.BT:
            refuse("a move into the bias table", "Pass an L1 tensor as bias= to matmul or mmad")
        if move is None:
            sources = ", ".join(pair[1].value for pair in _MOVES if pair[0] is dst._space)
            route = f"from {source._space.value} to {dst._space.value}"
            raise misuse(f"there is no move {route}. {dst._space.value} is filled from: {sources or 'matmul'}")
        move(dst, source)
    elif isinstance(src, Var | numbers.Number):
        raise misuse(f"cannot store a number into `{dst.name}` with <<=. Fill UB with dup, or use a Var's SetValueTo")
    else:
        raise misuse(f"the source of <<= must be a tensor, not {described(src)}")


def _evaluate(dst: Tensor, expression: Expression) -> None:
    name, operands = expression.function, expression.operands
    if any(isinstance(operand, Expression) for operand in operands):
        expression._nest()
    if len(operands) == 2 and not isinstance(operands[0], View) and name in _SCALAR_FORMS:
        operands = operands[::-1]
    if all(isinstance(operand, View) for operand in operands):
        getattr(vector, name)(dst, *operands)
        return
    tensor, value = operands
    if not isinstance(tensor, View) or name not in (*_SCALAR_FORMS, "sub", "div"):
        raise misuse(f"there is no single operation for this `{name}` with a scalar. Use dup to make it a tensor")
    value = number(value)
    if name == "sub":
        name, value = "add", -value
    elif name == "div":
        if not tensor.dtype.is_float:
            raise error_here("unsupported", f"div takes no scalar with {tensor.dtype}. Cast it first, or use dup")
        if not isinstance(value, Var) and not value:
            raise misuse("division by zero")
        name, value = "mul", 1.0 / value
    getattr(vector, _SCALAR_FORMS[name])(dst, tensor, value)


def maximum(a: Any, b: Any) -> Expression:
    """For the right of `<<=`: the larger of two tensors, or of a tensor and a scalar."""
    return Expression("vmax", (a, b))


def minimum(a: Any, b: Any) -> Expression:
    """For the right of `<<=`: the smaller of two tensors, or of a tensor and a scalar."""
    return Expression("vmin", (a, b))
