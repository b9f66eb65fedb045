"""Every rounding mode against exact rational arithmetic."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.kernels import on_ub, refusal, zeros

from ascendsim.a2 import DT, RoundMode, cast, reinterpret

BF16 = ml_dtypes.bfloat16
COUNT = 256
PAIRS = [
    (np.float32, np.float16),
    (np.float32, BF16),
    (np.float32, np.int32),
    (np.float32, np.int16),
    (np.float32, np.int64),
    (np.float16, np.int8),
    (np.float16, np.uint8),
    (np.float16, np.int32),
    (np.float16, np.float32),
    (BF16, np.float32),
    (BF16, np.int32),
    (np.int32, np.float32),
    (np.int64, np.float32),
    (np.int16, np.float16),
    (np.int64, np.int32),
]


def to_whole(x, mode):
    low = math.floor(x)
    if low == x:
        return low
    toward_zero, away = (low, low + 1) if x > 0 else (low + 1, low)
    nearest = None if x - low == Fraction(1, 2) else round(x)
    return {
        RoundMode.FLOOR: low,
        RoundMode.CEIL: low + 1,
        RoundMode.TRUNC: toward_zero,
        RoundMode.ODD: low | 1,
        RoundMode.AWAY_FROM_ZERO: away if nearest is None else nearest,
    }.get(mode, round(x))


def exact(value, target, mode):
    x = Fraction(value)
    if np.dtype(target).kind in "iu":
        return min(max(to_whole(x, mode), np.iinfo(target).min), np.iinfo(target).max)
    info = ml_dtypes.finfo(target)
    exponent = abs(x.numerator).bit_length() - x.denominator.bit_length()  # denominators are powers of two
    step = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    rounded = to_whole(x / step, mode) * step
    if abs(rounded) <= float(info.max):
        return float(rounded)
    clamps = mode in (RoundMode.TRUNC, RoundMode.ODD, RoundMode.FLOOR if x > 0 else RoundMode.CEIL)
    return math.copysign(float(info.max) if clamps else math.inf, x)


def samples(dtype, in_range):
    """Numbers with few set bits, so that ties, and values just beside ties, are common."""
    rng = np.random.default_rng(2)
    if np.dtype(dtype).kind == "i":
        bits = 8 * np.dtype(dtype).itemsize - 2
        tops = rng.integers(2, bits, COUNT).tolist()
        values = [(1 << top) + (int(rng.integers(8)) << max(top - rng.choice([11, 24]).item(), 0)) for top in tops]
        return (np.array(values) + rng.integers(-1, 2, COUNT)).astype(dtype) * rng.choice([-1, 1], COUNT).astype(dtype)
    fractions = (
        1 + rng.integers(0, 8, COUNT) * 2.0 ** -rng.choice([3, 8, 11], COUNT) + rng.integers(-1, 2, COUNT) * 2.0**-23
    )
    highest = 15 if in_range or dtype is np.float16 else 70
    exponents = np.where(rng.random(COUNT) < 0.5, rng.integers(-2, 4, COUNT), rng.integers(-27, highest, COUNT))
    return (fractions * 2.0**exponents * rng.choice([-1, 1], COUNT)).astype(dtype)


def converted(values, target, **how):
    out, *_ = on_ub(lambda d, s: cast(d, s, **how), zeros(1, values.size, dtype=target), values[None], checks=False)
    return out[0]


@pytest.mark.parametrize(("source", "target"), PAIRS)
def test_every_mode(source, target):
    # Floats that all fit in half take a quicker path.
    for in_range in {False, (source, target) == (np.float32, np.float16)}:
        values = samples(source, in_range)
        plain = values.tolist() if values.dtype.kind == "i" else values.astype(np.float64).tolist()
        for mode in RoundMode:
            expected = np.array([exact(value, target, mode) for value in plain]).astype(target)
            assert converted(values, target, round_mode=mode).tolist() == expected.tolist(), mode


def test_the_default_sends_ties_away_from_zero():
    assert_array_equal(converted(np.tile(np.float32([0.5, 1.5, 2.5, -2.5]), 16), np.int32)[:4], [1, 2, 3, -3])


def test_float_to_float_rounds_to_whole_numbers_when_given_a_mode():
    values = np.tile(np.float32([2.5, -2.5]), 32)
    assert_array_equal(converted(values, np.float32, round_mode=RoundMode.FLOOR)[:2], [2, -3])
    assert_array_equal(converted(values, np.float32), values)


def test_nan_and_infinities():
    values = np.tile(np.float32([np.nan, np.inf, -np.inf, 0]), 16)
    assert_array_equal(converted(values, np.int32)[:4], [0, 2**31 - 1, -(2**31), 0])
    for target in (np.float16, BF16):
        assert_array_equal(converted(values, target).astype(np.float32), values)


def test_int4_is_two_to_a_byte_low_nibble_first_and_saturates():
    values = np.tile(np.float16([1, -2, 7.5, -100]), 64)[None]

    def there_and_back(values, packed, back):
        cast(reinterpret(packed, DT.int4), values)
        cast(back, reinterpret(packed, DT.int4))

    _, packed, back, _ = on_ub(there_and_back, values, zeros(1, 128, dtype=np.uint8), np.zeros_like(values))
    assert_array_equal(packed[0], [0xE1, 0x87] * 64)
    assert_array_equal(back[0], [1, -2, 7, -8] * 64)


def test_int4_needs_half_and_whole_bytes():
    packed = zeros(1, 64, dtype=np.uint8)
    from_float = refusal(on_ub, lambda d, s: cast(d.reinterpret(DT.int4), s), packed, zeros(1, 128))
    odd = refusal(on_ub, lambda d, s: cast(d.reinterpret(DT.int4), s, count=3), packed, zeros(1, 128, dtype="f2"))
    assert (from_float.code, odd.code) == ("unsupported", "alignment")
