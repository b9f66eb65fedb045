"""Vector operations: default strides, counts, expressions, gathers and sorts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.kernels import codes, on_ub, refusal, whole_numbers, zeros

from ascendsim.a2 import *

X, Y = whole_numbers(4, 64), whole_numbers(4, 64, low=1, high=9)


@pytest.mark.parametrize(
    ("operation", "reference"),
    [(exp, np.exp), (ln, np.log), (sqrt, np.sqrt), (rec, lambda x: 1 / x), (rsqrt, lambda x: x**-0.5)],
)
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 1e-6), (np.float16, 1e-3)])
def test_unary_mathematics(operation, reference, dtype, rtol):
    out, _ = on_ub(lambda t: operation(t, t), Y.reshape(2, 128).astype(dtype))
    assert_allclose(out.ravel(), reference(Y.astype(np.float64)).ravel(), rtol=rtol)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (lambda x, y: x + y, X + Y),
        (lambda x, y: x / y, X / Y),
        (lambda x, y: 3 * x, 3 * X),
        (lambda x, y: x - Var(2), X - 2),
        (lambda x, y: x / 4, X / 4),
        (lambda x, y: maximum(x, y), np.maximum(X, Y)),
        (lambda x, y: minimum(1, x), np.minimum(X, 1)),
        (lambda x, y: x.relu(), np.maximum(X, 0)),
        (lambda x, y: y, Y),
    ],
)
def test_expressions(expression, expected):
    def body(x, y):
        x <<= expression(x, y)

    assert_array_equal(on_ub(body, X, Y)[0], expected)


def test_a_row_is_reused_and_a_var_width_walks_densely():
    assert_array_equal(on_ub(lambda x, row: add(x, x, row), X, Y[:1])[0], X + Y[:1])
    wide = np.ones((4, 128), np.float32)
    assert_array_equal(on_ub(lambda t: dup(t[:, :64], 0), wide)[0].sum(axis=1), [64] * 4)
    assert_array_equal(on_ub(lambda t: dup(t[:, : Var(64)], 0), wide)[0].sum(axis=1), [0, 0, 128, 128])


def test_counts_disregard_the_mask_and_leave_it_full():
    def body(a, b, c):
        set_mask_by_count(3)
        dup(a, 1, count=70)
        dup(b, 1)
        dup(c, 1, count_per_rep=Var(5))

    *tiles, result = on_ub(body, zeros(2, 64), zeros(2, 64), zeros(2, 64))
    assert [tile.sum(axis=1).tolist() for tile in tiles] == [[64, 6], [64, 64], [5, 5]]
    assert not result.diagnostics


def test_a_mask_built_at_run_time():
    def body(tile):
        ones, low = Var(-1, DT.int64), Var(0, DT.uint64)
        for _ in range(10):
            ones <<= ones * 2
        low <<= ones
        set_mask(0, low)
        dup(tile, 1)

    tile, result = on_ub(body, zeros(1, 64))
    assert_array_equal(tile[0], [0] * 10 + [1] * 54)
    assert codes(result) == {"mask-left-set"}


def test_shifts():
    values = np.tile(np.int32([7, -7, 6, 5]), (1, 16))
    assert on_ub(lambda t: shiftls(t, t, 2), values)[0][0, :4].tolist() == [28, -28, 24, 20]
    assert on_ub(lambda t: shiftrs(t, t, 2), values)[0][0, :4].tolist() == [1, -2, 1, 1]
    assert on_ub(lambda t: shiftrs(t, t, 2, round_en=True), values)[0][0, :4].tolist() == [2, -2, 2, 1]


@pytest.mark.parametrize(
    "choose",
    [
        lambda x, bits, nines: select(x, bits, x, 9),
        lambda x, bits, nines: select(x, bits, x, nines, 4),
        lambda x, bits, nines: select(x, bits, x, nines, SelectMode.TENSOR_SCALAR, tmp_addr_buf=bits),
        lambda x, bits, nines: select(x, bits, x, nines, mode=SelectMode.TENSOR_TENSOR),
    ],
)
def test_each_form_of_select(choose):
    def body(x, bits, nines):
        compare_scalar(bits, x, 0, CompareMode.GT)
        choose(x, bits, nines)

    out, *_ = on_ub(body, X, zeros(1, 32, dtype=np.uint8), np.full((1, 64), 9, np.float32))
    assert_array_equal(out, np.where(X > 0, X, 9))


def test_gather_and_scatter_take_byte_offsets():
    table = np.arange(256, dtype=np.float32).reshape(4, 64)
    order = np.random.default_rng(0).permutation(128).astype(np.uint32).reshape(2, 64)
    gathered, *_ = on_ub(lambda d, s, o: gather(d, s, o, Var(40)), zeros(2, 64), table, 4 * order)
    assert_array_equal(gathered, order + 10)
    scattered, *_ = on_ub(lambda d, s, o: scatter(d, s, o), zeros(2, 64), table[:2], 4 * order)
    assert_array_equal(scattered.ravel(), np.argsort(order.ravel()))
    assert refusal(on_ub, lambda d, s, o: gather(d, s, o), zeros(2, 64), table, order).code == "alignment"
    assert refusal(on_ub, lambda d, s, o: gather(d, s, o), zeros(2, 64), table, 16 * order).code == "out-of-bounds"


def test_the_three_sorts_sort_256_values():
    values = np.random.default_rng(0).standard_normal((1, 256)).astype(np.float32)

    def body(values, indices, pairs):
        merged = Tensor(DT.float, [1, 512], Position.UB)
        sort32(pairs, values, indices)
        mergesort4(merged, pairs, 32, 2)
        mergesort_2seq(pairs, merged[:, :256], merged[:, 256:], 128, 128)

    *_, pairs, _ = on_ub(body, values, np.arange(256, dtype=np.uint32)[None], zeros(1, 512), checks=False)
    assert_array_equal(pairs[0, ::2], np.sort(values[0])[::-1])
    assert_array_equal(pairs[0, 1::2].view(np.uint32), np.argsort(-values[0]))


@pytest.mark.parametrize(
    ("mistake", "code", "words"),
    [
        (lambda t: exp(t[:, 4:], t), "alignment", "multiple of 8 elements"),
        (lambda t: exp(t, t, repeat=256), "limit", "would run 0"),
        (lambda t: add(t, t, t.reinterpret(DT.int)), "operand", "needs one dtype"),
        (lambda t: exp(t.reinterpret(DT.bfloat16), t.reinterpret(DT.bfloat16)), "unsupported", "Cast it first"),
        (lambda t: t.__ilshift__(t * t + t), "operand", "single vector operation"),
        (lambda t: t.reinterpret(DT.int).__ilshift__(t.reinterpret(DT.int) / 2), "unsupported", "div takes"),
        (lambda t: exp(t, t, dst_rep_stride=10**20), "limit", "beyond any memory"),
        (lambda t: muls(t.reinterpret(DT.int), t.reinterpret(DT.int), 0.5), "operand", "whole number"),
        (lambda t: exp(t, t, count=1, count_per_rep=1), "operand", "not both"),
        (lambda t: add(t, t, t, algo=Algo.INTRINSIC), "operand", "only on exp"),
    ],
)
def test_mistakes_name_their_line(mistake, code, words):
    found = refusal(on_ub, mistake, X)
    assert (found.code, found.locations[0]) == (code, (__file__, mistake.__code__.co_firstlineno))
    assert words in found.message
