"""Views, and moves between GM and UB."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.kernels import on_ub, product, refusal, run, whole_numbers, zeros

from ascendsim.a2 import *

X = np.arange(2 * 6 * 3 * 20, dtype=np.float32).reshape(2, 6, 3, 20)


def loaded(load, shape=(4, 16), source=X):
    """The whole UB tile, full of -1 beforehand, after `load(tile, x)`."""

    def body(x, out):
        if GetSubBlockIdx() == 0:
            tile = Tensor(DT.float, shape, Position.UB)
            dup(tile, -1, count=out.shape[0])
            load(tile, x)
            out <<= tile

    return run(body, source, zeros(shape[0] * shape[1])).outputs[1].reshape(shape)


def test_the_gm_view_decides_the_size_and_rows_are_padded_to_blocks():
    expected = np.full((4, 16), -1)
    expected[:3, :8] = np.pad(X[1, 2:5, 1, 4:9], [(0, 0), (0, 3)])
    assert_array_equal(loaded(lambda tile, x: gm_to_ub_pad(tile[:1, :1], x[1, 2:5, 1, 4:9])), expected)
    assert_array_equal(loaded(lambda tile, x: gm_to_ub_pad(tile, x[1, 1:, :, 2:][1:4, 1, 2:7])), expected)


def test_explicit_strides_are_gaps():
    tile = loaded(lambda tile, x: gm_to_ub_pad(tile, x, 2, 8, 12, 3), source=X.ravel())
    assert_array_equal(tile[::2, :8], X[0, 0, :2, :8])


def test_a_column_takes_a_block_for_each_value():
    assert_array_equal(loaded(lambda tile, x: gm_to_ub_pad(tile, x[0, :4, 0, 5]), (4, 8))[:, 0], X[0, :4, 0, 5])


def test_an_index_moves_the_start_by_elements():
    assert_array_equal(loaded(lambda tile, x: gm_to_ub_pad(tile[24], x[0, 0, 0, :8]))[1, 8:], X[0, 0, 0, :8])


def test_a_move_of_no_rows_may_lie_past_the_end():
    assert (loaded(lambda tile, x: gm_to_ub_pad(tile, x[0, Var(8) : Var(8), 0, :16])) == -1).all()


def test_a_slot_is_fixed_when_the_subscript_is_evaluated():
    def body(out):
        slots, i = TBuff(DT.float, [1, 64], Position.UB), Var(4)
        chosen = slots[i]
        i += 1
        dup(slots[1], 7)
        dup(slots[i], 8)
        out <<= chosen

    assert (run(body, zeros(1, 64)).outputs[0] == 7).all()


def test_reinterpret_set_shape_and_reset_cache_keep_the_bytes():
    def body(first, second):
        reset_cache()
        again = Tensor(DT.uint16, [1, 256], Position.UB).reinterpret(DT.float)
        again.set_shape([2, 64])
        second <<= again[1:, :]

    assert_array_equal(on_ub(body, X.ravel()[:128].reshape(2, 64), zeros(1, 64))[1][0], np.arange(64, 128))


@pytest.mark.parametrize(
    ("atomic", "combine"), [(atomic_add, np.add), (atomic_max, np.maximum), (atomic_min, np.minimum)]
)
def test_atomics_combine_every_unit_with_what_gm_held(atomic, combine):
    def body(x, from_vec, from_cube):
        mine, sums = Tensor(DT.float, [16, 16], Position.UB), Tensor(DT.float, [16, 16], Position.L0C)
        mine <<= x[GetVecIdx(), :, :]
        tile = Tensor(DT.float, [16, 16])
        tile <<= x[GetCubeIdx(), :, :]
        matmul(sums, tile, tile)
        with atomic():
            from_vec <<= mine
            from_cube <<= sums

    x, start = whole_numbers(6, 16, 16), whole_numbers(16, 16)
    _, from_vec, from_cube = run(body, x, start, start, cores=3, strict=True).outputs
    assert_array_equal(from_vec, combine.reduce([start, *x]))
    assert_array_equal(from_cube, combine.reduce([start, *(product(tile, tile) for tile in x[:3])]))


@pytest.mark.parametrize(
    ("mistake", "code", "words"),
    [
        (lambda t, x: gm_to_ub_pad(t, x[0, 4:8, 0, :16]), "out-of-bounds", "4:8"),
        (lambda t, x: gm_to_ub_pad(t, x[0, :5, 0, :16]), "out-of-bounds", "of `tile`"),
        (lambda t, x: gm_to_ub_pad(t, x[0, :2, 0, :]), "out-of-bounds", "do not fit the width"),
        (lambda t, x: gm_to_ub_pad(t, x[0]), "operand", "3 sliced axes"),
        (lambda t, x: gm_to_ub_pad(t, x[0, ::2, 0, :8]), "operand", "step 1"),
        (lambda t, x: gm_to_ub_pad(t.reinterpret(DT.half), x[0, 0, 0, :8]), "operand", "one dtype"),
        (lambda t, x: gm_to_ub_pad(DBuff(DT.float, [1, 8], Position.UB), x), "operand", "Pick a slot"),
        (lambda t, x: Tensor(DT.float, [GetCubeIdx(), 8]), "operand", "known at launch"),
    ],
)
def test_mistakes(mistake, code, words):
    found = refusal(loaded, mistake)
    assert found.code == code and words in found.message


def test_buffers_take_the_names_they_are_assigned_to():
    def body():
        first, (second, third) = Tensor(DT.half, [16, 16]), [Tensor(DT.half, [16, 16], name=n) for n in "bc"]
        count, slots, tile = Var(0), DBuff(DT.half, [16, 16]), Tensor(DT.half, [16, 16])
        return first, second, third, count, slots, tile

    assert run(body).memory_map()["name"].tolist() == ["first", "b", "c", "slots", "tile"]


def test_a_move_may_change_the_sign_of_an_integer_type():
    def body(signed, out):
        tile = Tensor(DT.uint32, [1, 8], Position.UB)
        tile <<= signed
        out <<= tile

    assert run(body, np.int32([-1, 5]), zeros(2, dtype=np.uint32)).outputs[1].tolist() == [2**32 - 1, 5]
