"""Run-time scalars, with C's integer division, and the block indices."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ...._diagnostics import Diagnostic
from ...._isa.machine import FROM_NUMPY, DType
from ...._program import nodes
from ...._program.builder import user_location
from ...._program.nodes import IS_CUBE, LANE
from ...._program.overflow import GROWING
from ..dtypes import BOOL, FLOAT32, INT32, INT64, dtype_of
from ..errors import refused, type_error
from ..graph import graph
from ..kinds import RoundMode

_TRUTHS = ("lt", "le", "eq", "ne", "and", "or", "not")
_INTEGER_ONLY = ("mod", "bit_and", "bit_or", "bit_xor", "shift_left", "shift_right", "ceil_div")


def _operator(op: str, swapped: bool = False) -> Callable[["Scalar", Any], Any]:
    def method(self: "Scalar", other: Any) -> Any:
        if not is_scalar(other):
            return NotImplemented
        result = compute(op, other, self) if swapped else compute(op, self, other)
        return _watched(result) if op in GROWING and result.dtype.storage == np.int32 else result

    return method


def _watched(result: "Scalar") -> "Scalar":
    """Marks an int32 result, so that a GM offset which depends on it is reported if it would wrap."""
    if isinstance(result.raw, int) and not -(2**31) <= result.raw < 2**31:
        graph().assign(cell := graph().variable(), "copy", result.raw)
        result.raw = cell
    if isinstance(result.raw, nodes.Variable):
        graph().narrow[result.raw] = True
    return result


def _operators(op: str) -> tuple[Callable[["Scalar", Any], Any], ...]:
    return _operator(op), _operator(op, swapped=True)


class Scalar:
    """A number that the kernel has only at run time. `raw` may be a constant all the same."""

    __array_ufunc__ = None
    truncated = False  # made by integer arithmetic from a float

    def __init__(self, raw: nodes.Scalar, dtype: DType) -> None:
        self.raw = raw
        self.dtype = dtype

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("sub")
    __mul__, __rmul__ = _operators("mul")
    __truediv__, __rtruediv__ = __floordiv__, __rfloordiv__ = _operators("div")
    __mod__, __rmod__ = _operators("mod")
    __and__, __rand__ = _operators("bit_and")
    __or__, __ror__ = _operators("bit_or")
    __xor__, __rxor__ = _operators("bit_xor")
    __lshift__, __rlshift__ = _operators("shift_left")
    __rshift__, __rrshift__ = _operators("shift_right")
    __lt__, __gt__ = _operators("lt")
    __le__, __ge__ = _operators("le")
    __eq__, __ne__ = _operator("eq"), _operator("ne")
    __hash__ = object.__hash__

    def __neg__(self) -> "Scalar":
        return compute("mul", self, -1)

    def __pos__(self) -> "Scalar":
        return self

    def __abs__(self) -> "Scalar":
        return compute("abs", self)

    def __invert__(self) -> "Scalar":
        return compute("not", self) if self.dtype is BOOL else compute("bit_xor", self, -1)

    def __pow__(self, exponent: Any) -> Any:
        if not isinstance(exponent, int | float):
            return NotImplemented
        if isinstance(exponent, int) and exponent >= 0 and not self.dtype.is_float:
            return Scalar(graph().compute("apply", lambda x: x**exponent, self.raw), self.dtype)
        return apply(lambda x: np.power(x, exponent), self)

    def __bool__(self) -> NoReturn:
        raise type_error(
            "a run-time scalar has no value while the kernel is traced. Use it in a @jit function whose source "
            "is in a file, or annotate the parameter with ConstExpr"
        )

    __index__ = __int__ = __float__ = __bool__

    def __repr__(self) -> str:
        return f"<run-time {self.dtype}{', cut from a float' * self.truncated}>"

    def to(self, dtype: Any, round_mode: RoundMode = RoundMode.Default) -> "Scalar":
        if round_mode is not RoundMode.Default:
            raise refused("a scalar is cast without a rounding mode")
        to = dtype_of(dtype)
        if to is BOOL:
            return compute("ne", self, 0)
        if to.is_float:
            return Scalar(apply(to.storage.type, self).raw, to)
        return Scalar(graph().compute("to_int", self.raw, to.bits, to.storage.kind == "i"), to)

    cast = to


class _BlockIndex(Scalar):
    """Knows that dividing it by `sub_block_num()` gives a number that both sub-blocks share."""

    def __truediv__(self, other: Any) -> Any:
        if isinstance(other, _SubBlockCount):
            return Scalar(graph().block_index, INT32)
        return compute("div", self, other) if is_scalar(other) else NotImplemented

    __floordiv__ = __truediv__


class _SubBlockCount(Scalar):
    pass


def is_scalar(value: Any) -> bool:
    return isinstance(value, Scalar | int | float | np.number | np.bool_) or (
        isinstance(value, np.generic) and value.dtype in FROM_NUMPY
    )


def as_scalar(value: Any, what: str = "this operand") -> Scalar:
    if isinstance(value, Scalar):
        return value
    if not is_scalar(value):
        raise type_error(f"{what} must be a scalar, not {value!r}")
    number = value.item() if isinstance(value, np.generic) else value
    return Scalar(number, BOOL if isinstance(number, bool) else INT32 if isinstance(number, int) else FLOAT32)


def argument(value: Any) -> Scalar:
    """A launch's number. One of numpy's keeps its dtype, but for float64, which the chip lacks."""
    scalar = as_scalar(value)
    if isinstance(value, np.generic) and value.dtype in FROM_NUMPY:
        return Scalar(scalar.raw, dtype_of(value.dtype))
    return scalar.to(FLOAT32) if scalar.dtype is FLOAT32 else scalar


def integer(value: Any, what: str) -> nodes.Scalar:
    if not is_scalar(value) or as_scalar(value).dtype.is_float:
        raise type_error(f"{what} must be an integer, not {value!r}")
    return as_scalar(value).raw


def integers(values: Any, what: str) -> tuple[nodes.Scalar, ...]:
    if not isinstance(values, list | tuple):
        raise type_error(f"{what} must be a list of integers, not {values!r}")
    return tuple(integer(value, f"each of {what}") for value in values)


def common_dtype(*scalars: Scalar) -> DType:
    dtypes = {scalar.dtype for scalar in scalars}
    if len(dtypes) == 1:
        return scalars[0].dtype
    return FLOAT32 if any(dtype.is_float for dtype in dtypes) else INT64 if INT64 in dtypes else INT32


def _deciding_dtype(operands: tuple[Any, ...]) -> DType:
    """The first run-time scalar's. A truth value has no say."""
    deciding = (x.dtype for x in operands if isinstance(x, Scalar) and x.dtype is not BOOL)
    return next(deciding, None) or common_dtype(*map(as_scalar, operands))


def _fitted(raw: nodes.Scalar, dtype: DType) -> nodes.Scalar:
    """Rounded to a float type, or wrapped into an integer type. int32 and int64 are taken to be wide enough."""
    if dtype is FLOAT32:
        return graph().compute("to_float", raw)
    return raw if dtype in (BOOL, INT32, INT64) else Scalar(raw, FLOAT32 if dtype.is_float else INT64).to(dtype).raw


def _converted(scalar: Scalar, dtype: DType) -> nodes.Scalar:
    if scalar.dtype.is_float and not dtype.is_float:
        return scalar.to(dtype).raw
    is_cheap = dtype is FLOAT32 and isinstance(scalar.raw, nodes.Variable)  # the result is rounded anyway
    return scalar.raw if is_cheap or (scalar.dtype is dtype and dtype is not FLOAT32) else _fitted(scalar.raw, dtype)


def compute(op: str, *operands: Any) -> Scalar:
    """As in asctile, nothing is promoted: the operands are converted to the type of the first run-time one."""
    scalars, dtype = [as_scalar(operand) for operand in operands], _deciding_dtype(operands)
    if dtype is BOOL and op in ("add", "sub", "mul"):
        dtype = INT32
    if op in _INTEGER_ONLY and (real := next((x.dtype for x in scalars if x.dtype.is_float), None)):
        raise type_error(f"this operator takes integers, not {real}")
    if op == "div" and not dtype.is_float and isinstance(divisor := scalars[1].raw, float) and 0 < abs(divisor) < 1:
        message = (
            f"the divisor {divisor:g} is cut to {dtype}, the type of the run-time scalar, so the chip divides by zero. "
            "It is divided as float32 here. Use .to(float32) on the integer"
        )
        graph().report(Diagnostic("operand", "warning", message, (user_location(),)))
        dtype = FLOAT32
    values = (_converted(scalar, dtype) for scalar in scalars)
    raw = graph().compute("real_div" if dtype.is_float and op == "div" else op, *values)
    result = Scalar(raw, BOOL) if op in _TRUTHS else Scalar(_fitted(raw, dtype), dtype)
    result.truncated = not dtype.is_float and any(scalar.dtype.is_float for scalar in scalars)
    if result.truncated:
        message = f"the float is cut to {dtype}, the type of the run-time scalar. For float arithmetic use .to(float32)"
        graph().report(Diagnostic("operand", "note", message, (user_location(),)))
    return result


def apply(function: Callable[[Any], Any], value: Any) -> Scalar:
    """A float32 function of a scalar."""

    def quietly(x: float) -> float:
        with np.errstate(all="ignore"):
            return float(np.float32(function(np.float32(x))))

    return Scalar(graph().compute("apply", quietly, as_scalar(value).raw), FLOAT32)


def ceildiv(x: Any, y: Any) -> Any:
    """`x / y` rounded up, in a kernel or on the host."""
    return compute("ceil_div", x, y) if isinstance(x, Scalar) or isinstance(y, Scalar) else -(-x // y)


def block_idx() -> Scalar:
    """With `cv_ratio=2`, vector code sees 2 x block + sub-block, and cube code the plain block."""
    block = Scalar(graph().block_index, INT32)
    if graph().options.cv_ratio == 2:
        block = block * sub_block_num() + sub_block_idx()
    return _BlockIndex(block.raw, INT32)


def block_num() -> Scalar:
    """The number of blocks launched."""
    return Scalar(graph().block_count, INT32)


def sub_block_idx() -> Scalar:
    """0 or 1 in vector code with `cv_ratio=2`; otherwise 0."""
    return Scalar(LANE if graph().options.cv_ratio == 2 else 0, INT32)


def sub_block_num() -> Scalar:
    """2 in vector code with `cv_ratio=2`; otherwise 1."""
    return _SubBlockCount(graph().compute("sub", 2, IS_CUBE) if graph().options.cv_ratio == 2 else 1, INT32)
