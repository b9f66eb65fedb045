"""The forms of matmul and mmad, and the ways out of L0C."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.kernels import product, refusal, run, staged, whole_numbers, zeros

from ascendsim.a2 import *

A, B = whole_numbers(40, 168, dtype=np.float16), whole_numbers(72, 168, dtype=np.float16)


def multiplied(step, a=A, b=B, *others, out=None, **options):
    """`step(sums, l1a, l1b, ...)` leaves a 40 x 72 result in L0C."""
    step = func(step)

    def body(out, *inputs):
        sums = Tensor(DT.int if out.dtype is DT.int else DT.float, [40, 72], Position.L0C)
        step(sums, *map(staged, inputs))
        out <<= sums

    return run(body, zeros(40, 72) if out is None else out, a, b, *others, **options).outputs[0]


@pytest.mark.parametrize("device", ["a2", "351x"])
@pytest.mark.parametrize("split", [{}, {"splitk": 64}, {"splitk": 16}, {"splitn": 32}])
def test_splits_and_transposes(split, device):
    expected = product(A, B)
    assert_array_equal(multiplied(lambda c, a, b: matmul(c, a, b, **split), device=device, strict=True), expected)
    assert_array_equal(multiplied(lambda c, a, b: matmul(c, a.T, b.T, **split), A.T, B.T, device=device), expected)


@pytest.mark.parametrize(
    ("dtype", "total"),
    [(ml_dtypes.bfloat16, np.float32), (np.float32, np.float32), (np.int8, np.int32), (np.float16, np.float16)],
)
def test_types(dtype, total):
    out = multiplied(
        lambda c, a, b: matmul(c, a, b, splitk=64), A.astype(dtype), B.astype(dtype), out=zeros(40, 72, dtype=total)
    )
    assert_array_equal(out, product(A, B))


def test_data_beyond_the_given_sizes_does_not_count():
    poisoned = A.copy()
    poisoned[:, 70:] = np.nan
    out = multiplied(lambda c, a, b: matmul(c, a, b, splitk=32, m=Var(33), n=Var(50), k=Var(70)), poisoned)
    assert_array_equal(out[:33, :50], product(A[:33, :70], B[:50, :70]))


def test_is_init_may_be_a_condition():
    def step(sums, a, b):
        for i in range(4):
            matmul(sums, a, b, splitk=64, is_init=i <= 1)

    assert_array_equal(multiplied(step), 3 * product(A, B))


@pytest.mark.parametrize("split", [{}, {"splitk": 16}, {"splitn": 32}])
def test_the_bias_is_added_once(split):
    def step(sums, a, b, bias):
        matmul(sums, a, b, bias=bias, **split)
        matmul(sums, a, b, bias=bias, is_init=False, **split)

    bias = whole_numbers(1, 72)
    assert_array_equal(multiplied(step, A, B, bias, strict=True), 2 * product(A, B) + bias)


def test_mmad_follows_loads_of_changing_size():
    def step(sums, a, b):
        l0a, l0b = DBuff(DT.half, [40, 64], Position.L0A), DBuff(DT.half, [72, 64], Position.L0B)
        l0a[0] <<= a[:, :64]
        l0b[0] <<= b[:, :64]
        for i in range(3):
            mmad(sums, l0a[i], l0b[i], K=Min(64, 168 - 64 * i), is_init=i == 0)
            if i < 2:
                ahead = slice(64 * i + 64, Min(64 * i + 128, 168))
                l0a[i + 1] <<= a[:, ahead]
                l0b[i + 1] <<= b[:, ahead]

    assert_array_equal(multiplied(step), product(A, B))


def test_slices_of_l0_are_separate_operands():
    def step(sums, a, b):
        l0a, l0b = staged(a, Position.L0A), Tensor(DT.half, [80, 168], Position.L0B)
        first, second = l0b[:32, :], l0b[32 * 176][:40, :]
        first <<= b[:32, :]
        second <<= b[32:, :]
        mmad(sums[:, :32], l0a, first)
        mmad(sums[:, 32:], l0a, second)

    assert_array_equal(multiplied(step), product(A, B))


def test_a_product_goes_back_to_l1_through_relu():
    def step(sums, a, b):
        hidden = Tensor(DT.half, [40, 72], Position.L1)
        matmul(sums, a[:, :16], b[:, :16])
        hidden <<= sums.relu()
        matmul(sums, hidden, b[:, :72])

    assert_array_equal(multiplied(step), product(np.maximum(product(A[:, :16], B[:, :16]), 0), B[:, :72]))


def test_a_store_requantises_after_relu():
    def body(a, b, out):
        sums = Tensor(DT.float, [40, 72], Position.L0C)
        matmul(sums, staged(a), staged(b))
        out[...] = sums.relu().requant(Var(0.5), 3)

    expected = np.minimum(np.rint(np.maximum(product(A, B), 0) / 2 + 3), 127)
    assert_array_equal(run(body, A, B, zeros(40, 72, dtype=np.int8)).outputs[2], expected)


def test_a_fill_of_l1():
    def step(sums, a, b):
        twos = Tensor(DT.half, [40, 168], Position.L1)
        set_constant_to_l1(twos, 2.0)
        matmul(sums, twos, b)

    assert_array_equal(multiplied(step), product(np.full(A.shape, 2), B))


@pytest.mark.parametrize(
    ("mistake", "code", "words"),
    [
        (lambda c, a, b: matmul(c[16:, :], a[:16, :], b), "unsupported", "non-zero row"),
        (lambda c, a, b: matmul(c, a, b.T), "operand", "with .T"),
        (lambda c, a, b: matmul(c, a, b, splitk=16, splitn=16), "operand", "not both"),
        (lambda c, a, b: matmul(c, *[Tensor(DT.half, [32, 1024])] * 2), "capacity", "splitk="),
        (lambda c, a, b: mmad(c, a, b), "operand", "must be in L0A"),
    ],
)
def test_mistakes(mistake, code, words):
    found = refusal(multiplied, mistake)
    assert found.code == code and words in found.message
