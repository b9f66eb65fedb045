"""Run-time scalars."""

import numbers
from collections.abc import Callable
from typing import Any, NoReturn, Self

import numpy as np

from ..._diagnostics import Diagnostic
from ..._isa.machine import DT, DType
from ..._program.arithmetic import fold, to_int
from ..._program.builder import user_location
from ..._program.nodes import CORE, LANE, Scalar, Variable
from ..._program.overflow import GROWING, TESTS
from .recorder import is_recording, misuse, recorder

_DESCRIBED = Variable("described")  # the cell of every Var made outside a kernel, where it is just its value


def _new_cell() -> Variable:
    return recorder().variable() if is_recording() else _DESCRIBED


def _open_block() -> object:
    return recorder().blocks[-1] if is_recording() else None


class Var:
    """A mutable scalar that each unit holds for itself. An int makes a `DT.int`, a float a `DT.float`.

    Outside a kernel it only describes an argument, by its `dtype`, `value` and `name`.
    """

    __array_ufunc__ = None  # so that `np.float32(2) * var` reaches __rmul__

    def __init__(self, value: "Number" = 0, dtype: DType | None = None, name: str = "") -> None:
        if dtype is not None and not isinstance(dtype, DType):
            raise misuse(f"a Var's dtype must come from DT, not be {dtype!r}")
        self._start(dtype or dtype_of(value), _new_cell())
        self.name = name
        self._assign(value)

    def _start(self, dtype: DType, cell: Variable) -> None:
        self.dtype = dtype
        self.name = ""
        self.value: Any = 0  # as far as it is known while recording
        self._cell = cell
        self._fixed = False  # whether `value` holds on every unit and in every pass
        self._version = 0
        self._block = _open_block()
        self._shift: tuple[Var, int, int] | None = None  # equals that Var, at that version, plus a number

    @classmethod
    def _over(cls, cell: Variable, dtype: DType = DT.int) -> Self:
        var = cls.__new__(cls)
        var._start(dtype, cell)
        return var

    def _set(self, op: str, *operands: Any) -> None:
        """Records `self = op(operands)`, and follows the value as far as it is known."""
        value = fold(op, tuple(x.value if isinstance(x, Var) else x for x in operands))
        if not is_recording() and self._cell is _DESCRIBED:
            if value is None:
                raise misuse("a scalar is divided by zero")
            self.value, self._fixed = value, True
            return
        rec = recorder()
        if self._cell is _DESCRIBED:
            raise misuse("this Var was made outside the kernel, so the kernel cannot change it. Copy it with Var(x)")
        rec.assign(self._cell, op, *(scalar(x) if isinstance(x, Var) else x for x in operands))
        known = value is not None and all(x._fixed for x in operands if isinstance(x, Var))
        if self.dtype in (DT.int, DT.uint32) and op in GROWING:
            signed = rec.narrow[self._cell] = self.dtype is DT.int
            exact, value = value, to_int(value or 0, 32, signed)
            if known and signed and value != exact:
                message = f"{exact:,} does not fit a 32-bit Var, and wraps to {value:,}. Start from Var(x, DT.int64)"
                rec.report(Diagnostic("overflow", "warning", message, (user_location(),)))
        self.value, self._fixed = value or 0, known and rec.blocks[-1] is self._block
        self._version += 1
        self._shift = None

    def _assign(self, value: "Number") -> None:
        value, own = number(value), self.dtype
        if own.is_float:
            self._set("copy" if isinstance(value, Var) and value.dtype.is_float else "to_float", value)
        elif isinstance(value, Var) and value.dtype is own and own in (DT.int, DT.int64):
            shift = value._as_shift(0)
            self._set("copy", value)
            # Set in a branch or a loop, it may hold either value afterwards.
            self._shift = shift if _open_block() is self._block else None
        else:
            self._set("to_int", value, own.bits, not own.name.startswith("u"))

    def _as_shift(self, amount: int) -> "tuple[Var, int, int]":
        if self._shift and is_recording() and self._block is _open_block():
            base, version, own = self._shift
            if base._version == version:
                return base, version, own + amount
        return self, self._version, amount

    def __ilshift__(self, value: Any) -> Self:  # type: ignore[misc]
        if hasattr(value, "_load_into"):
            value._load_into(self)
        elif isinstance(value, Var) and value._shift and value._shift[0] is self and value._shift[1] == self._version:
            self._update("add", value._shift[2])
        elif self.dtype is DT.int64 and isinstance(value, Var):
            self._set("to_int", value, 64, True)
        elif self.dtype is DT.int and isinstance(value, Var) and not (value._shift and abs(value.value) < 1 << 31):
            # Only a step such as `i + 1` is spared the wrap, so that a counter stays a plain one.
            self._set("to_int", value, 32, True)
        else:
            self._assign(value)
        return self

    def __irshift__(self, target: Any) -> Self:  # type: ignore[misc]
        self.SetValueTo(target)
        return self

    def GetValueFrom(self, source: Any) -> Self:
        """Reads the first element of a GM or UB view, on S."""
        if not hasattr(source, "_load_into"):
            raise misuse(f"GetValueFrom takes a GM or UB view, not {source!r}")
        source._load_into(self)
        return self

    def SetValueTo(self, target: Any) -> None:
        """Writes the first element of a UB or GM view, on S."""
        if not hasattr(target, "_store_scalar"):
            raise misuse(f"SetValueTo takes a UB or GM view, not {target!r}")
        target._store_scalar(self)

    def _update(self, op: str, other: "Number") -> Self:
        other = number(other)
        if self.dtype is DT.int and not dtype_of(other).is_float and op in ("add", "sub", "mul"):
            self._set(op, self, other)
        else:
            self._assign(apply(op, self, other))
        return self

    def __iadd__(self, other: "Number") -> Self:
        return self._update("add", other)

    def __isub__(self, other: "Number") -> Self:
        return self._update("sub", other)

    def __imul__(self, other: "Number") -> Self:
        return self._update("mul", other)

    def __ifloordiv__(self, other: "Number") -> Self:
        return self._update("div", other)

    def __imod__(self, other: "Number") -> Self:
        return self._update("mod", other)

    __itruediv__ = __ifloordiv__

    def __neg__(self) -> "Var":
        return apply("mul", self, -1)

    def __pos__(self) -> "Var":
        return Var(self)

    def __abs__(self) -> "Var":
        return apply("abs", self)

    def __invert__(self) -> "Var":
        return apply("not", self) if isinstance(self, Condition) else apply("bit_xor", self, -1)

    def __eq__(self, other: Any) -> "Var":  # type: ignore[override]
        return _binary("eq")(self, other)

    def __ne__(self, other: Any) -> "Var":  # type: ignore[override]
        return _binary("ne")(self, other)

    __hash__ = object.__hash__

    def __bool__(self) -> NoReturn:
        raise misuse(
            "Python needs this run-time value while recording. `if`, `and`, `or` and `not` work in a @kernel or "
            "@func whose source can be read; elsewhere write `with If(...)` and `& | ~`. For min and max use "
            "Min and Max, and for `in` a chain of `==`"
        )

    def __index__(self) -> NoReturn:
        raise misuse(
            "Python needs a plain number here, but this is a run-time Var. Import the language's own `range`, and "
            "index slots with DBuff, TBuff or QBuff rather than a list"
        )

    def __float__(self, *_: Any) -> NoReturn:
        hint = ", or take the number that it has at launch from `.value`" * self._fixed
        raise misuse(
            f"Python's own arithmetic cannot take a Var. Use *, CeilDiv, scalar_sqrt or Var(x, DT.float){hint}"
        )

    __int__ = __round__ = __pow__ = __rpow__ = __divmod__ = __float__

    def __repr__(self) -> str:
        return f"Var({self.value if self._fixed else self.name or '?'}, {self.dtype})"

    @staticmethod
    def _operator(op: str, swap: bool = False) -> "Callable[[Var, Number], Var]":
        return lambda self, other: _binary(op, swap)(self, other)

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __truediv__ = __floordiv__ = _operator("div")
    __rtruediv__ = __rfloordiv__ = _operator("div", True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", True)
    __lshift__, __rlshift__ = _operator("shift_left"), _operator("shift_left", True)
    __rshift__, __rrshift__ = _operator("shift_right"), _operator("shift_right", True)
    __and__ = __rand__ = _operator("bit_and")
    __or__ = __ror__ = _operator("bit_or")
    __xor__ = __rxor__ = _operator("bit_xor")
    __lt__, __gt__ = _operator("lt"), _operator("lt", True)
    __le__, __ge__ = _operator("le"), _operator("le", True)


class Condition(Var):
    """The result of a comparison. Combine it with `&`, `|` and `~`."""


Number = Var | int | float
Size = Var | int

_WHOLE_ONLY = {"mod", "floor_div", "ceil_div", "bit_and", "bit_or", "bit_xor", "shift_left", "shift_right"}


def _binary(op: str, swap: bool = False) -> Callable[[Var, Any], Var]:
    def method(self: Var, other: Any) -> Var:
        if not isinstance(other, Var | numbers.Real | np.generic):
            return NotImplemented  # type: ignore[no-any-return]
        return apply(op, other, self) if swap else apply(op, self, other)

    return method


def number(value: Any) -> Number:
    """`value` as a Var or a plain Python number."""
    if isinstance(value, Var):
        return value
    if isinstance(value, numbers.Integral | np.bool_):
        return int(value)
    if isinstance(value, numbers.Real | np.generic):
        return float(value)
    raise misuse(f"expected a number or a Var, not {value!r}")


def whole(value: Any, what: str) -> Size:
    value = number(value)
    if dtype_of(value).is_float:
        raise misuse(f"{what} must be a whole number, not a float. Divide with // or CeilDiv")
    return value  # type: ignore[no-any-return]


def dtype_of(value: Any) -> DType:
    value = number(value)
    if isinstance(value, Var):
        return value.dtype
    if isinstance(value, float):
        return DT.float
    return DT.int if -(1 << 31) <= value < 1 << 31 else DT.int64 if value < 1 << 63 else DT.uint64


def scalar(value: Any) -> Scalar:
    """What the program holds for `value` if it is used at once."""
    value = number(value)
    if isinstance(value, Var) and value._cell is _DESCRIBED:
        value = number(value.value)
    return value._cell if isinstance(value, Var) else value


def snapshot(value: Size) -> Size:
    """`value` as it is now, whatever happens to the Var later."""
    return Var(value) if isinstance(value, Var) else value


def fixed(value: Any, what: str) -> int:
    """A size that must be the same on every unit and in every pass."""
    value = whole(value, what)
    if isinstance(value, Var) and not value._fixed:
        raise misuse(f"{what} must be known at launch, but this Var changes while the kernel runs. Use its upper limit")
    return int(value.value) if isinstance(value, Var) else value


def apply(op: str, *operands: Any) -> Var:
    """A new Var that holds `op` of the operands."""
    values = [number(operand) for operand in operands]
    types = [dtype_of(value) for value in (values[1:] if op == "select" else values)]
    is_float = op == "sqrt" or any(dtype.is_float for dtype in types)
    if is_float and op in _WHOLE_ONLY:
        raise misuse("this operation takes whole numbers, but an operand is a float")
    if op.startswith("bit_") and all(isinstance(value, Condition | int) for value in values):
        op = {"bit_and": "and", "bit_or": "or", "bit_xor": "ne"}[op]
    if op == "shift_left" and not isinstance(values[0], Var):
        types.append(DT.int64)  # `-1 << n` builds a mask
    kind = Condition if op in TESTS else Var
    widest = max(types, key=lambda dtype: (dtype.bits, dtype.name.startswith("u")))
    dtype = DT.int if kind is Condition else DT.float if is_float else widest if widest.bits >= 32 else DT.int
    result = kind._over(_new_cell(), dtype)
    shifts = [value._as_shift(0) if isinstance(value, Var) and not is_float else None for value in values]
    if op == "sub" and shifts[0] and shifts[1] and shifts[0][0] is shifts[1][0]:
        # `x[a : a + 64]` has a constant span, which keeps it out of the instruction's key.
        result._set("copy", shifts[0][2] - shifts[1][2])
        return result
    result._set("real_div" if op == "div" and is_float else op, *values)
    if op in ("add", "sub") and shifts[0] and isinstance(values[1], int):
        base, version, amount = shifts[0]
        result._shift = base, version, amount + (values[1] if op == "add" else -values[1])
    return result


def wide(op: str, a: Size, b: Size) -> Size:
    """A sum or product for an address, which has 64 bits whatever the type of the index."""
    if isinstance(a, int) and isinstance(b, int):
        return folded(op, a, b)  # type: ignore[no-any-return]
    result = Var._over(_new_cell(), DT.int64)
    result._set(op, a, b)
    result.dtype = DT.int  # so that copying it is free
    return result


def folded(op: str, *operands: Any) -> Any:
    """Like `apply`, but plain numbers give a plain number."""
    value = None if any(isinstance(operand, Var) for operand in operands) else fold(op, operands)
    return apply(op, *operands) if value is None else value


def _named(op: str, doc: str) -> Callable[..., Var]:
    def function(a: Number, b: Number, name: str = "") -> Var:
        return apply(op, a, b)

    function.__doc__ = doc
    return function


var_add = _named("add", "a + b, as a new Var.")
var_sub = _named("sub", "a - b, as a new Var.")
var_mul = _named("mul", "a * b, as a new Var.")
var_div = _named("div", "The quotient: toward zero for integers, real for floats.")
var_mod = _named("mod", "The remainder, with the sign of a.")
CeilDiv = _named("ceil_div", "a / b, rounded up.")
Min = _named("min", "The smaller of a and b.")
Max = _named("max", "The larger of a and b.")


def _aligner(multiple: int) -> Callable[..., Var]:
    def function(a: Size, name: str = "") -> Var:
        return CeilDiv(a, multiple) * multiple

    function.__doc__ = f"a, rounded up to a multiple of {multiple}."
    return function


Align8, Align16, Align32, Align64, Align128, Align256 = map(_aligner, (8, 16, 32, 64, 128, 256))


def scalar_sqrt(a: Number, name: str = "") -> Var:
    """The square root of a, worked out on S."""
    return apply("sqrt", a)


def GetCubeNum(name: str = "") -> Var:
    """How many cores were launched."""
    return Var(recorder().program.cores)


def GetVecNum(name: str = "") -> Var:
    """How many vec units were launched: two for each core, unless `block_dim` caps a "vec" kernel."""
    return Var(recorder().vec_count)


def GetCubeIdx(name: str = "") -> Var:
    """This unit's core."""
    return Var(Var._over(CORE))


def GetSubBlockIdx(name: str = "") -> Var:
    """0 or 1 on a vec unit, and 0 on the cube."""
    return Var(Var._over(LANE))


def GetVecIdx(name: str = "") -> Var:
    """This vec unit's number in the launch: 2 * core + sub-block."""
    return 2 * GetCubeIdx() + GetSubBlockIdx()
