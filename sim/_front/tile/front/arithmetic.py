"""Element-wise operations, casts and fills."""

import builtins
from collections.abc import Callable
from typing import Any

import numpy as np

from ...._isa.machine import DType
from ...._ops.vector_math import erf as erf_of
from ..dtypes import (
    BOOL,
    FLOAT32,
    FLOATS,
    HALF_OR_FLOAT,
    INT8,
    INT16,
    INT32,
    INTS,
    UINT8,
    UNSIGNED,
    check_dtype,
    dtype_of,
)
from ..errors import refused, type_error, unsupported
from ..graph import Shape, graph, is_tracing
from ..kinds import RoundMode, TensorLocation, shape_of
from .scalars import apply, as_scalar, integer, is_scalar
from .shapes import broadcast_shapes
from .tiles import LocalTensor, in_ub, nearest, tile, view

_NUMBERS = (*INTS, *FLOATS)
_BITS = (BOOL, INT8, *INTS)
_COMPARABLE = (INT8, INT16, INT32, *FLOATS)


def _promote(a: DType, b: DType) -> DType:
    if a is b:
        return a
    if a in UNSIGNED or b in UNSIGNED:
        raise unsupported(f"{a} and {b} have no common type. Cast one with .to(dtype)")
    if BOOL in (a, b):
        return b if a is BOOL else a
    if a.bits == b.bits:
        return a if a.is_float else b
    if a.is_float != b.is_float:
        raise refused(f"{a} and {b} differ in kind and width. Cast one with .to(dtype)")
    return a if a.bits > b.bits else b


def _unify(name: str, operands: tuple[Any, ...]) -> tuple[DType, list[Any]]:
    """The operands' common dtype; and the tiles cast to it, with the scalars as they are."""
    for operand in operands:
        if not isinstance(operand, LocalTensor) and not is_scalar(operand):
            raise type_error(f"{name} takes tiles and scalars, not {operand!r}")
    dtypes = [operand.dtype for operand in operands if isinstance(operand, LocalTensor)]
    if not dtypes:
        raise type_error(f"{name} needs at least one tile. Use Python's operators on scalars")
    dtype = _promote(dtypes[0], dtypes[-1])
    return dtype, [cast(x, dtype) if isinstance(x, LocalTensor) else as_scalar(x).raw for x in operands]


def _map(op: str, dtype: DType, *operands: Any) -> LocalTensor:
    shape = broadcast_shapes(*(operand.shape for operand in operands if isinstance(operand, LocalTensor)))
    return in_ub("map", shape, dtype, *operands, op=op, mask=graph().context.mask)


def _named(function: Callable[..., Any], name: str, doc: str) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def _binary(name: str, op: str, allowed: tuple[DType, ...], result: DType | None = None) -> Callable[..., LocalTensor]:
    def function(input: Any, other: Any) -> LocalTensor:
        dtype, operands = _unify(name, (input, other))
        check_dtype(name, dtype, allowed)
        return _map(op, result or dtype, *operands)

    return _named(function, name, f"Element-wise {name.replace('_', ' ')} of two tiles, or a tile and a scalar.")


add = _binary("add", "add", _NUMBERS)
sub = _binary("sub", "sub", _NUMBERS)
mul = _binary("mul", "mul", _NUMBERS)
div = _binary("div", "div", (*INTS, *HALF_OR_FLOAT))
maximum = _binary("maximum", "vmax", _NUMBERS)
minimum = _binary("minimum", "vmin", _NUMBERS)
_pow = _binary("pow", "pow", _NUMBERS)
bitwise_and = _binary("bitwise_and", "vand", _BITS)
bitwise_or = _binary("bitwise_or", "vor", _BITS)
bitwise_xor = _binary("bitwise_xor", "vxor", _BITS)
equal, not_equal, greater, greater_equal, less, less_equal = (
    _binary(name, name, _COMPARABLE, BOOL)
    for name in ("equal", "not_equal", "greater", "greater_equal", "less", "less_equal")
)


def _shift(name: str, op: str) -> Callable[..., LocalTensor]:
    def function(input: LocalTensor, other: Any) -> LocalTensor:
        check_dtype(name, tile(input, f"the input of {name}").dtype, INTS)
        return _map(op, input.dtype, input, integer(other, "a shift count"))

    return _named(function, name, "Shifts each element by a scalar count. A right shift keeps the sign.")


left_shift, right_shift = _shift("left_shift", "shiftls"), _shift("right_shift", "shiftrs")


def _unary(
    name: str, op: str = "", allowed: tuple[DType, ...] = HALF_OR_FLOAT, on_scalar: Callable[[Any], Any] | None = None
) -> Callable[..., Any]:
    def function(input: Any) -> Any:
        if on_scalar and is_scalar(input):
            return apply(on_scalar, input)
        check_dtype(name, tile(input, f"the input of {name}").dtype, allowed)
        return _map(op or name, input.dtype, input)

    return _named(function, name, f"Element-wise {name}.")


exp, sqrt, erf = _unary("exp", on_scalar=np.exp), _unary("sqrt", on_scalar=np.sqrt), _unary("erf", on_scalar=erf_of)
log, _abs = _unary("log", "ln"), _unary("abs", allowed=(INT8, *INTS, *HALF_OR_FLOAT))
log2, exp2, rsqrt, floor, ceil = map(_unary, ("log2", "exp2", "rsqrt", "floor", "ceil"))
sin, cos, tan, sinh, cosh, tanh = map(_unary, ("sin", "cos", "tan", "sinh", "cosh", "tanh"))
_relu, _invert = _unary("relu"), _unary("bitwise_not", "vnot", _BITS)


# A star import hides Python's own abs and pow, so these two also serve for what is not a tile.
def abs(input: Any) -> Any:
    """Element-wise absolute value."""
    return _abs(input) if isinstance(input, LocalTensor) else builtins.abs(input)


def pow(input: Any, other: Any) -> Any:
    """Element-wise power of two tiles, or a tile and a scalar."""
    return _pow(input, other) if is_tracing() else input**other


def relu(input: LocalTensor) -> LocalTensor:
    """Element-wise max(x, 0). For a tile in L0C it folds into the copy out."""
    if tile(input, "the input of relu").location is TensorLocation.L0C:
        return LocalTensor(view("fixpipe", nearest(input), relu=True))
    return _relu(input)  # type: ignore[no-any-return]


def bitwise_not(input: LocalTensor) -> LocalTensor:
    """Element-wise complement."""
    return bitwise_xor(input, 1) if tile(input, "the input").dtype is BOOL else _invert(input)


def negative(input: LocalTensor) -> LocalTensor:
    """Multiplies by -1."""
    return mul(input, -1)


def where(mask: LocalTensor, src0: Any, src1: Any) -> LocalTensor:
    """`src0` where the mask is true, else `src1`. Either may be a scalar."""
    check_dtype("the mask of where", tile(mask, "the mask of where").dtype, (BOOL, UINT8))
    if is_scalar(src0) and is_scalar(src1):
        src0 = full(mask.shape, src0, FLOAT32 if as_scalar(src1).dtype.is_float else None)
    dtype, sources = _unify("where", (src0, src1))
    return _map("select", dtype, mask, *sources)


def cast(input: Any, dtype: Any, round_mode: RoundMode = RoundMode.Default) -> Any:
    """Converts a tile or a scalar. Integer results saturate."""
    if not isinstance(round_mode, RoundMode):
        raise type_error(f"round_mode must be a RoundMode, not {round_mode!r}")
    if is_scalar(input):
        return as_scalar(input).to(dtype, round_mode)
    source, to = tile(input, "the input of cast"), dtype_of(dtype)
    if source.dtype is to:
        return source
    if to is BOOL:
        return _map("not_equal", BOOL, source, 0)
    to_nearest = round_mode in (RoundMode.Default, RoundMode.Rint)
    if source.location is TensorLocation.L0C and source.dtype is FLOAT32 and to in FLOATS and to_nearest:
        return LocalTensor(view("fixpipe", nearest(source), dtype=to, relu=False))
    if round_mode is RoundMode.Default:
        round_mode = RoundMode.Rint if to.is_float else RoundMode.Trunc
    return in_ub("cast", source.shape, to, source, mode=round_mode.value)


def full(shape: Any, value: Any, dtype: Any = None) -> LocalTensor:
    """A tile of one value in UB; int32 or float32 unless `dtype` says otherwise."""
    scalar = as_scalar(value, "the value of full")
    return in_ub("fill", shape_of(shape), dtype_of(scalar.dtype if dtype is None else dtype), scalar.raw, optional=True)


def zeros(shape: Any, dtype: Any = INT32) -> LocalTensor:
    """A tile of zeros in UB."""
    return full(shape, 0, dtype)


def empty(shape: Any, dtype: Any = INT32) -> LocalTensor:
    """A tile in UB whose contents are undefined."""
    return in_ub("empty", shape_of(shape), dtype_of(dtype))


def _like(input: LocalTensor) -> tuple[Shape, DType]:
    return tile(input, "the input").shape, input.dtype


def full_like(input: LocalTensor, value: Any) -> LocalTensor:
    """`full` with another tile's shape and dtype."""
    shape, dtype = _like(input)
    return full(shape, value, dtype)


def zeros_like(input: LocalTensor) -> LocalTensor:
    """`zeros` with another tile's shape and dtype."""
    return zeros(*_like(input))


def empty_like(input: LocalTensor) -> LocalTensor:
    """`empty` with another tile's shape and dtype."""
    return empty(*_like(input))
