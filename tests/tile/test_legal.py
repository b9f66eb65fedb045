"""Every operation on every dtype, and every cast, is right and clean under `strict` on both chips."""

import itertools
import math
import operator
import random
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from support.tiles import DEVICES, compute

from ascendsim import tile as at

I8, I16, I32, I64, F16, BF16, F32 = np.int8, np.int16, np.int32, np.int64, np.float16, ml_dtypes.bfloat16, np.float32
E4M3, E5M2 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
INTS, FLOATS = [I16, I32, I64], [F16, BF16, F32]
ALL = [I8, *INTS, np.uint8, np.uint16, np.uint32, np.uint64, *FLOATS, E4M3, E5M2]
SHAPES = [(1, 37), (3, 5), (4, 64), (9, 160), (2, 288)]


def is_int(dtype):
    return np.dtype(dtype).kind in "iu"


def values(rng, dtype, *shape):
    """Of every magnitude that the type has, up to a million for floats. None is zero."""
    rng = np.random.default_rng(rng.getrandbits(32))
    if is_int(dtype):
        limits = np.iinfo(dtype)
        x = rng.integers(limits.min, limits.max, shape, dtype, True) >> rng.integers(0, limits.bits, shape, dtype)
        return np.where(x == 0, dtype(limits.min or limits.max), x)
    top = min(math.log2(ml_dtypes.finfo(dtype).max), 20)
    return (rng.choice([-1, 1], shape) * 2 ** rng.uniform(-4, top, shape)).astype(dtype)


def wide(x):
    return x if is_int(x.dtype) else x.astype(np.float64)


def run(function, *arrays, like, device):
    """An overflow is rightly reported. Without the checks of values, `strict` still holds a kernel to the tables."""
    return compute(function, *arrays, like=like, device=device, checks=bool(np.isfinite(wide(like)).all()))


def toward_zero(a, b):
    return (a - np.fmod(a, b)) // b if is_int(a.dtype) else a / b


def masked(a, b):
    with at.mask(count=5, other=3):
        return at.maximum(a, b)


def as_masked(a, b, dtype):
    top = np.maximum(a, b)
    return np.where(np.arange(top.size).reshape(top.shape) % (256 // np.dtype(dtype).itemsize) < 5, top, 3)


COMPARISONS = operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne
# The dtypes, the function of tiles and the function of arrays. `b` may be a row, a column or a scalar.
OPERATIONS = {
    **{op.__name__: (INTS + FLOATS, op, op) for op in (operator.add, operator.sub, operator.mul)},
    **{op.__name__: ([I8, *INTS], op, op) for op in (operator.and_, operator.or_, operator.xor)},
    **{op.__name__: ([I8, I16, I32, *FLOATS], op, op) for op in COMPARISONS},
    "div": ([*INTS, F16, F32], operator.truediv, toward_zero),
    "rsub": (INTS + FLOATS, lambda a, b: b - a, lambda a, b: b - a),
    "maximum": (INTS + FLOATS, at.maximum, np.maximum),
    "minimum": (INTS + FLOATS, at.minimum, np.minimum),
    "mask": (INTS + FLOATS, masked, as_masked),
    "square": (INTS + FLOATS, lambda a, _: a**2, lambda a, _: a * a),
    "invert": ([I8, *INTS], lambda a, _: ~a, lambda a, _: ~a),
    "shift": (INTS, lambda a, _: (a << 3) ^ (a >> 40), lambda a, _: (a << 3) ^ (a >> 40)),
    "abs": ([I8, *INTS, F16, F32], lambda a, _: abs(a), lambda a, _: abs(a)),
    "floor": ([F16, F32], lambda a, _: at.relu(a).floor(), lambda a, _: np.floor(np.maximum(a, 0))),
    "rsqrt": ([F16, F32], lambda a, _: abs(a).rsqrt(), lambda a, _: abs(a) ** -0.5),
    "logic": ([F32], lambda a, b: (a > 0) & ~(a > b) | (a < -9), lambda a, b: (a > 0) & ~(a > b) | (a < -9)),
    "where": (ALL, lambda a, b: at.where(a.to(at.float32) > 9, a, b), lambda a, b: np.where(a > 9, a, b)),
    "truth": (ALL, lambda a, _: a.to(at.bool_), lambda a, _: a != 0),
    "full": (ALL, lambda a, _: at.full_like(a, 3), lambda a, _: np.full_like(a, 3)),
    "zeros": (ALL, lambda a, _: at.zeros_like(a), lambda a, _: np.zeros_like(a)),
    "spread": (
        ALL,
        lambda a, _: at.copy(a, shape=[a.shape[0], 1]).broadcast_to(a.shape),
        lambda a, _: a[:, :1] + 0 * a,
    ),
    "row max": ([I8, *INTS, *FLOATS], lambda a, _: a.max(1), lambda a, _: a.max(1)),
    "column min": ([I8, *INTS, *FLOATS], lambda a, _: a.min(0), lambda a, _: a.min(0)),
    "min": ([*INTS, F16, F32], lambda a, _: at.full([1], a.min(), a.dtype), lambda a, _: a.min().reshape(1)),
    "row sum": ([I32, I64, F32], lambda a, _: abs(a).sum(1), lambda a, _: abs(a).sum(1)),
}
ULPS = {"div": 1, "square": 1, "rsqrt": 2, "row sum": 8}


def check_operation(name, dtype, device, rng):
    _, on_tiles, on_arrays = OPERATIONS[name]
    rows, cols = shape = rng.choice(SHAPES)
    other = rng.choice([shape, (1, cols), (rows, 1), ()])
    a, b = values(rng, dtype, *shape), values(rng, dtype, *other or (1,))
    a.flat[0] = b.flat[0]  # so that some are equal
    with np.errstate(all="ignore"):
        exact = on_arrays(wide(a), wide(b), *[dtype] * (name == "mask"))
        expected = exact.astype(np.uint8 if exact.dtype == bool else dtype)

    def function(x, y):
        return on_tiles(x.reshape(shape), y.reshape(other) if other else b.item())

    got = run(function, a.ravel(), b.ravel(), like=expected, device=device)
    what = f"{name} of {np.dtype(dtype)} {shape} and {other} on {device}"
    if name in ULPS and not is_int(dtype):
        info = ml_dtypes.finfo(dtype)  # 351x flushes a subnormal quotient
        np.testing.assert_allclose(
            wide(got), wide(expected), ULPS[name] * float(info.eps), float(info.tiny), err_msg=what
        )
    else:
        np.testing.assert_array_equal(wide(got), wide(expected), what)


def away(x):
    return math.floor(abs(x) + Fraction(1, 2)) * (1 if x > 0 else -1)


def odd(x):
    return x if x == int(x) else math.floor(x) | 1


ROUNDERS = {
    "Rint": round,
    "NoRound": round,
    "Floor": math.floor,
    "Ceil": math.ceil,
    "Trunc": int,
    "Round": away,
    "Odd": odd,
}


def rounded(x, dtype, mode):
    """One rounding, in exact fractions."""
    if is_int(dtype):
        return min(max(int(ROUNDERS.get(mode, int)(x)), np.iinfo(dtype).min), np.iinfo(dtype).max)
    info = ml_dtypes.finfo(dtype)
    exponent = abs(x.numerator).bit_length() - x.denominator.bit_length()
    step = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    result, largest = float(ROUNDERS.get(mode, round)(x / step) * step), float(info.max)
    stays_finite = mode in ("Trunc", "Odd", "Floor" if x > 0 else "Ceil")
    return result if abs(result) <= largest else math.copysign(largest if stays_finite else math.inf, result)


def check_cast(source, target, mode, device, rng):
    x = values(rng, source, 90)
    # Just beside the ties of each narrower type, where rounding twice goes wrong.
    traps = (
        [2**30 + 2**22 + 1, 2**30 + 3 * 2**22 - 1, 2049, 257, 17] if is_int(source) else [2.5, 2.5001, 126.9999, 1.0626]
    )
    fitting = [trap for trap in traps if not is_int(source) or trap <= np.iinfo(source).max]
    x[: len(fitting)] = fitting
    exact = [rounded(Fraction(number), target, mode) for number in wide(x).tolist()]
    expected = np.array(exact, target if is_int(target) else np.float64).astype(target)
    got = run(lambda a: a.to(target, at.RoundMode[mode]), x, like=expected, device=device)
    what = f"{np.dtype(source)} to {np.dtype(target)} by {mode} on {device}"
    np.testing.assert_array_equal(wide(got), wide(expected), what)


USES = [(name, dtype) for name, (dtypes, *_) in OPERATIONS.items() for dtype in dtypes]
CASTS = [(*pair, mode) for pair in itertools.permutations(ALL, 2) for mode in at.RoundMode.__members__]
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("seed", SEEDS)
def test_operations_match_numpy(seed, device):
    rng = random.Random(f"{seed} {device}")
    for name, dtype in USES:
        check_operation(name, dtype, device, rng)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("seed", SEEDS)
def test_casts_round_once(seed, device):
    """Each seed has every pair of types, and the seeds together have each pair in all eight modes."""
    for i in range(len(CASTS) // 8):
        check_cast(*CASTS[8 * i + (i + seed) % 8], device, random.Random(f"{seed} {i}"))
