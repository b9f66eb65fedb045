"""Vector operations on tiles, against numpy."""

import math
import operator

import ml_dtypes
import numpy as np
import pytest
from support.tiles import check, compute, load, normal, store

from ascendsim import tile as at


@pytest.mark.parametrize("op", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_operators_take_tiles_and_scalars_on_either_side(op):
    x, y = normal(4, 24), normal(4, 24, seed=1)
    check(lambda a, b: op(op(3, a), op(b, 0.5)), op(op(3, x), op(y, 0.5)), x, y, rtol=1e-4)


@pytest.mark.parametrize(
    ("shape", "other"),
    [
        ((8, 72), (72,)),
        ((8, 72), (8, 1)),
        ((300, 8), (300, 1)),
        ((2, 2056), (2, 1)),
        ((3, 2056), (1, 2056)),
        ((1, 16500), (1,)),
        ((5, 3), (5, 1)),
        ((2, 3, 8), (3, 1)),
        ((2, 3, 8), (2, 1, 8)),
        ((5, 1), (1, 16)),
    ],
)
def test_broadcasts(shape, other):
    x, y = normal(*shape), normal(*other, seed=1)
    check(lambda a, b: a.reshape(shape) - b.reshape(other), x - y, x.ravel(), y.ravel())
    full = np.broadcast_shapes(shape, other)
    check(lambda b: b.reshape(other).broadcast_to(full), np.broadcast_to(y, full), y.ravel())


@pytest.mark.parametrize("name", ["sum", "max", "min", "prod"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((5, 200), (1,)),
        ((5, 200), (0,)),
        ((260, 8), (1,)),
        ((2, 4104), (1,)),
        ((3, 7), (1,)),
        ((3, 7), (0,)),
        ((3, 5, 8), (1,)),
        ((3, 5, 8), (0, 2)),
        ((1, 8), (0,)),
    ],
)
def test_reductions_along_axes(name, shape, axes):
    x = 1 + normal(*shape) / 50
    expected = getattr(x.astype(np.float64), name)(axes, keepdims=True)
    check(lambda a: getattr(a.reshape(shape), name)(*axes, keep_dims=True), expected, x.ravel(), rtol=1e-4)


@pytest.mark.parametrize("size", [1, 37, 64, 1001])
def test_reductions_to_a_scalar(size):
    x = normal(size)
    check(lambda a: a - a.max() + at.reduce_sum(a) / 2, x - x.max() + x.astype(np.float64).sum() / 2, x, atol=1e-4)
    check(lambda a: a.min(), x.min(), x)


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int64, np.float16, ml_dtypes.bfloat16])
def test_max_of_other_dtypes(dtype):
    x = (normal(6, 320) * 20).astype(dtype)
    check(lambda a: a.max(1), x.max(1), x)
    check(lambda a: a.min(0), x.min(0), x)


AS_IN_NUMPY = "exp", "exp2", "log", "log2", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh", "floor", "ceil", "abs"
UNARY = {
    **{name: getattr(np, name) for name in AS_IN_NUMPY},
    "rsqrt": lambda x: x**-0.5,
    "erf": np.vectorize(math.erf),
    "relu": lambda x: np.maximum(x, 0),
}


@pytest.mark.parametrize("name", UNARY)
def test_unary(name):
    x = np.linspace(0.1, 1.5, 70, dtype=np.float32) - (name in ("relu", "abs", "floor", "ceil", "erf"))
    check(lambda a: getattr(a, name)(), UNARY[name](x.astype(np.float64)), x)


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64])
def test_integers(dtype):
    x, y = np.array([7, -7, 7, -7, 0, 9], dtype), np.array([2, 2, -2, -2, 5, 3], dtype)
    check(lambda a, b: a / b, np.array([3, -3, -3, 3, 0, 3], dtype), x, y)
    check(lambda a, b: (a & b | ~a) ^ (b << 2) ^ (a >> 1), (x & y | ~x) ^ (y << 2) ^ (x >> 1), x, y)
    check(lambda a: -(a**2) + a * 2.9, -(x**2) + x * 2, x)


def test_comparisons_are_false_on_nan_and_where_takes_scalars():
    x, y = np.array([1, 2, 3, np.nan], np.float32), np.full(4, 2, np.float32)
    for op in (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne):
        expected = np.where(op(x, y) & ~np.isnan(x), 1.5, 0)
        check(lambda a, b, op=op: at.where(op(a, b), 1.5, 0), expected, x, y)
    x, y = normal(3, 48, dtype=np.float16), normal(48, dtype=np.float16)
    check(lambda a, b: at.where((a > 0) & ~(b > 1), a, b), np.where((x > 0) & ~(y > 1), x, y), x, y)
    check(lambda a: at.where(at.less(0, a), -1, a), np.where(x > 0, np.float16(-1), x), x)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("Default", [2, -2, 3, 0]),
        ("Rint", [2, -2, 4, -1]),
        ("Round", [3, -3, 4, -1]),
        ("Floor", [2, -3, 3, -1]),
        ("Ceil", [3, -2, 4, 0]),
    ],
)
def test_rounding_modes(mode, expected):
    x = np.array([2.5, -2.5, 3.5, -0.75], np.float32)
    check(lambda a: a.to(at.int32, at.RoundMode[mode]), np.array(expected, np.int32), x)


def test_promotion():
    half, single, whole = normal(16, dtype=np.float16), normal(16), np.arange(16, dtype=np.int32)
    check(lambda a, b, c: a + b + c, half + single + whole.astype(np.float32), half, single, whole)
    with pytest.raises(RuntimeError, match="float16 and int32 differ in kind and width"):
        compute(operator.add, half, whole, like=half)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_normalisations(dtype):
    x, gamma, beta = normal(5, 96, dtype=dtype), normal(96, dtype=dtype), normal(96, dtype=dtype, seed=1)
    wide, tolerance = x.astype(np.float64), {"atol": 8 * np.finfo(dtype).eps, "rtol": 1e-3}
    check(at.softmax, np.exp(wide) / np.exp(wide).sum(1, keepdims=True), x, **tolerance)
    rms = np.sqrt((wide**2).mean(1, keepdims=True) + 1e-5)
    check(lambda a, g: at.rms_norm(a, g, 1e-5), wide / rms * gamma, x, gamma, **tolerance)
    rstd = (wide.var(1) + 1e-5) ** -0.5
    outputs = (wide - wide.mean(1, keepdims=True)) * rstd[:, None] * gamma + beta, wide.mean(1), rstd
    for i, expected in enumerate(outputs):
        check(lambda *tiles, i=i: at.layer_norm(*tiles, 1e-5)[i], expected, x, gamma, beta, **tolerance)


def test_shape_operations():
    x, cube = normal(16, 32), normal(2, 3, 5)
    check(lambda a: (a + 1).T, (x + 1).T, x)
    check(lambda a: a.transpose(2, 0, 1), cube.transpose(2, 0, 1), cube)
    check(lambda a: at.concat(a, a * 2, dim=0), np.concatenate([x, x * 2]), x)
    check(lambda a: at.copy(a, [2, 3], [4, 8]), x[2:6, 3:11], x)
    check(lambda a: a.expand_dims(0, 2).squeeze(0), x[:, None], x)


def test_mask_limits_the_lanes_of_each_repeat():
    def masked(a):
        with at.mask(count=10, other=-1):
            return a + 1

    x = normal(150)
    check(masked, np.where(np.arange(150) % 64 < 10, x + 1, -1), x)


@pytest.mark.parametrize("shape", [(13, 200), (9, 24)])
def test_rows_are_reduced_by_blocks_where_that_is_quicker(shape):
    @at.jit
    def kernel(x, out):
        store(load(x, shape).sum(1), out)

    x, out = normal(*shape), np.zeros(shape[0], np.float32)
    used = set(kernel[1](x, out, device="a2", strict=True).trace.op)
    np.testing.assert_allclose(out, x.astype(np.float64).sum(1), atol=1e-4)
    assert used & {"cadd", "cgadd"} == {"cgadd"}
