"""The library's element-wise functions: mathematics, logic and activation."""

import math
from collections.abc import Callable

from ....._isa.machine import DT
from ....._ops.casts import RoundMode
from ....._ops.fused import with_stored_scalar
from ....._ops.shuffles import vec_index
from ....._ops.vector import cast
from ....._ops.walk import Walk
from ...calls import Fields, Tensor
from ..vector import OPERATIONS
from .routine import FILL, FLOATS, NEWER, Grid, Routine, library_api, line

_GELU_SCALE, _GELU_CUBIC = 1.59576912, 0.044715
# The last step of a sequence, which is left to be aimed at the destination: an operation's name and its sources.
Last = tuple[str | Grid | float, ...]


def _logistic(r: Routine, top: Grid, x: Grid, slope: float) -> Last:
    return "div", top, r.do("adds", r.do("exp", r.do("muls", x, -slope)), 1)


def _gelu(r: Routine, x: Grid) -> Last:
    inner = r.do("mul", r.do("adds", r.do("muls", r.do("mul", x, x), _GELU_CUBIC), 1), x)
    return _logistic(r, x, inner, _GELU_SCALE)


def _faster_gelu_v2(r: Routine, x: Grid) -> Last:
    gap = r.do("adds", r.do("vmins", r.do("abs", r.do("muls", x, 0.7071)), 1.769), -1.769)
    rise = r.do("adds", r.do("muls", r.do("mul", gap, gap), -0.1444), 0.5)
    return "mul", x, r.do("adds", r.do("mul", r.do("sign", x), rise), 0.5)


def _whole(r: Routine, x: Grid, mode: RoundMode) -> Grid:
    result = r.temp(x.rows, x.cols)
    r.apply(cast, result, x, mode=mode)
    return result


def _done(r: Routine, last: Last, into: Grid | None = None) -> Grid:
    return r.do(*last, into=into)  # type: ignore[arg-type]


_SINGLE = """Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Erf Erfc Lgamma Digamma Sign Floor Ceil Log2
    Fmod Hypot Exp"""
_SEQUENCES: dict[str, Callable[..., Last]] = {
    "Log": lambda r, x: ("ln", x),
    "Log10": lambda r, x: ("muls", r.do("ln", x), 1 / math.log(10)),
    "Round": lambda r, x: ("vcopy", _whole(r, x, RoundMode.TO_EVEN)),
    "Rint": lambda r, x: ("vcopy", _whole(r, x, RoundMode.TO_EVEN)),
    "Trunc": lambda r, x: ("vcopy", _whole(r, x, RoundMode.TRUNC)),
    "Frac": lambda r, x: ("sub", x, _whole(r, x, RoundMode.TRUNC)),
    "Sigmoid": lambda r, x: _logistic(r, r.filled(x, 1), x, 1),
    "Silu": lambda r, x: _logistic(r, x, x, 1),
    "Swish": lambda r, x, beta: _logistic(r, x, x, beta),
    "Gelu": _gelu,
    "FasterGelu": lambda r, x: _logistic(r, x, x, 1.702),
    "FasterGeluV2": _faster_gelu_v2,
    "SwiGLU": lambda r, a, b, beta: ("mul", a, _done(r, _logistic(r, b, b, beta))),
    "GeGLU": lambda r, a, b: ("mul", a, _done(r, _gelu(r, b))),
    "ReGlu": lambda r, a, b: ("mul", a, r.do("relu", b)),
}


@library_api(*(f"{name}/library" for name in (*_SINGLE.split(), *_SEQUENCES)))
def of_floats(r: Routine, count: int, dst: Tensor, *operands: Tensor | float) -> None:
    name = r.call.name
    r.require(NEWER if name in ("Rint", "Hypot") else FLOATS, dst.dtype)
    values = [r.load(line(x, count)) if isinstance(x, Tensor) else x for x in operands]
    _done(r, _SEQUENCES[name](r, *values) if name in _SEQUENCES else (name.lower(), *values), line(dst, count))


def _as_line(r: Routine, operand: Tensor | Fields | float, like: Grid) -> Grid:
    """A scalar is spread over a tensor first."""
    if isinstance(operand, Tensor):
        return line(operand, like.cols)
    if not isinstance(operand, Fields):
        return r.filled(like, operand)
    result = r.temp(1, like.cols, operand.element.dtype)
    r.apply(with_stored_scalar(FILL), result, scalar=operand.element)
    return result


_AS_THEY_ARE = {
    "Xor": "vxor",
    "Power": "pow",
    "ClampMax": "vmins",
    "ClampMin": "vmaxs",
    "Axpy": "axpy",
}
_NEWER = {
    **{f"Bitwise{name}": f"v{name.lower()}" for name in ("And", "Or", "Xor", "Not")},
    **{f"Logical{name}": f"logical_{name.lower().rstrip('s')}" for name in ("And", "Or", "Xor", "Not", "Ands", "Ors")},
    **{name: name.lower() for name in ("IsNan", "IsInf", "IsFinite", "Fma", "Clamp", "Where")},
}


@library_api(*(f"{name}/library" for name in (*_AS_THEY_ARE, *_NEWER)))
def in_own_types(r: Routine, count: int, dst: Tensor, *operands: Tensor | Fields | float) -> None:
    name = (_AS_THEY_ARE | _NEWER)[r.call.name]
    target = line(dst, count)
    like = next(line(x, count) for x in (*operands * name.startswith("logical"), dst) if isinstance(x, Tensor))
    if r.call.name in _NEWER:
        r.require(NEWER, like.dtype)
    takes_scalar = name in OPERATIONS
    r.apply(
        name, target, *(x if takes_scalar and isinstance(x, int | float) else _as_line(r, x, like) for x in operands)
    )


@library_api("SinCos/library")
def sine_and_cosine(r: Routine, count: int, sines: Tensor, cosines: Tensor, src: Tensor) -> None:
    r.require(NEWER, src.dtype)
    x = r.load(line(src, count))
    r.do("sin", x, into=line(sines, count))
    r.do("cos", x, into=line(cosines, count))


@library_api("Arange", "ArithProgression")
def arange(r: Routine, count: int, dst: Tensor, first: float, step: float) -> None:
    numbers = r.temp(1, count, DT.float if dst.dtype.is_float else dst.dtype)
    r.call.emit(vec_index, 0, dst=Walk(numbers.tensor), count=count)
    r.do("adds", r.do("muls", numbers, step), first, into=line(dst, count))
