"""Reductions, and the normalisations that are built from them."""

from collections.abc import Callable
from typing import Any

from ...._isa.machine import DType, Space
from ..dtypes import FLOAT32, FLOATS, HALF_OR_FLOAT, INT8, INT32, INT64, INTS, check_dtype
from ..errors import refused
from ..graph import graph
from ..kinds import constants
from .arithmetic import exp, rsqrt
from .scalars import Scalar
from .tiles import LocalTensor, at, in_ub, tile


def _reduction(name: str, along: tuple[DType, ...], to_scalar: tuple[DType, ...]) -> Callable[..., Any]:
    what = f"reduce_{name}"

    def reduce(input: LocalTensor, *dims: Any, keep_dims: bool = False) -> Any:
        shape, axes = tile(input, f"the input of {what}").shape, constants(dims, "dims")
        if not axes:
            if not to_scalar:
                raise refused(f"{what} cannot give a scalar. Name the dimensions")
            check_dtype(f"{what} to a scalar", input.dtype, to_scalar)
            total = in_ub("reduce", (1,), input.dtype, input, op=name, axes=tuple(range(input.rank)))
            return Scalar(graph().yield_scalar("item", at(total, Space.UB)), input.dtype)
        if len(set(axes)) < len(axes) or not all(0 <= axis < input.rank for axis in axes):
            raise refused(f"the dims of {what} must be distinct, from 0 to {input.rank - 1}, not {list(axes)}")
        if len(axes) == input.rank and not keep_dims:
            raise refused(f"{what} over every dimension leaves no tile. Name none for a scalar, or pass keep_dims=True")
        check_dtype(f"{what} along dimensions", input.dtype, along)
        kept = tuple(1 if i in axes else size for i, size in enumerate(shape) if keep_dims or i not in axes)
        return in_ub("reduce", kept, input.dtype, input, op=name, axes=axes)

    reduce.__name__ = reduce.__qualname__ = what
    reduce.__doc__ = f"The {name} along `dims`; with none, of the whole tile, as a scalar."
    return reduce


reduce_sum = _reduction("sum", (INT32, INT64, FLOAT32), (INT64, *HALF_OR_FLOAT))
reduce_max = _reduction("max", (INT8, *INTS, *FLOATS), (*INTS, *HALF_OR_FLOAT))
reduce_min = _reduction("min", (INT8, *INTS, *FLOATS), (*INTS, *HALF_OR_FLOAT))
reduce_prod = _reduction("prod", (FLOAT32,), ())


def _rows(name: str, input: LocalTensor, *weights: LocalTensor) -> LocalTensor:
    """The input of a normalisation, checked, as float32."""
    check_dtype(name, tile(input, f"the input of {name}").dtype, HALF_OR_FLOAT)
    if input.rank > 2:
        raise refused(f"{name} takes a tile of rank 1 or 2, not {list(input.shape)}")
    for weight in weights:
        if tile(weight, f"each weight of {name}").shape not in (input.shape[-1:], (1, input.shape[-1])):
            raise refused(f"the weights of {name} must have shape [{input.shape[-1]}], not {list(weight.shape)}")
    rows = at(input, Space.UB)
    graph().add("whole", rows, name=name)
    return LocalTensor(rows).to(FLOAT32)


def _mean(x: LocalTensor) -> Any:
    return reduce_sum(x, x.rank - 1, keep_dims=True) * (1 / x.shape[-1])


def softmax(input: LocalTensor) -> LocalTensor:
    """Softmax along the last axis, computed in float32."""
    x = _rows("softmax", input)
    powers = exp(x - reduce_max(x, x.rank - 1, keep_dims=True))
    return (powers / reduce_sum(powers, x.rank - 1, keep_dims=True)).to(input.dtype)  # type: ignore[no-any-return]


def rms_norm(input: LocalTensor, gamma: LocalTensor, epsilon: Any) -> LocalTensor:
    """x / sqrt(mean(x * x) + epsilon) * gamma along the last axis, computed in float32."""
    x = _rows("rms_norm", input, gamma)
    scaled = x * rsqrt(_mean(x * x) + epsilon) * gamma.ravel().to(FLOAT32)
    return scaled.to(input.dtype)  # type: ignore[no-any-return]


def layer_norm(
    input: LocalTensor, gamma: LocalTensor, beta: LocalTensor, epsilon: Any, output_rstd: bool = True
) -> tuple[LocalTensor, LocalTensor, LocalTensor]:
    """The normalised tile; and for each row, in float32, the mean and the reciprocal deviation or variance."""
    x = _rows("layer_norm", input, gamma, beta)
    mean = _mean(x)
    centred = x - mean
    variance = _mean(centred * centred)
    rstd = rsqrt(variance + epsilon)
    output = centred * rstd * gamma.ravel().to(FLOAT32) + beta.ravel().to(FLOAT32)
    return output.to(input.dtype), mean.ravel(), (rstd if output_rstd else variance).ravel()
