"""Row maxima and sums on a2: the patterns that work, and the wrong numbers that the chip gives for the others."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.kernels import codes, on_ub, zeros

from ascendsim.a2 import *

SCORES = np.random.default_rng(1).standard_normal((3, 64, 128)).astype(np.float32)


def per_row(combine, reduce, stats, tile):
    halves = Tensor(DT.float, [64, 64], Position.UB)
    combine(halves, tile[:, :64], tile[:, 64:])
    reduce(stats, halves)


def apply_per_row(operation, tile, stats):
    spread = Tensor(DT.float, [64, 8], Position.UB)
    brcb(spread, stats, dst_blk_stride=1, dst_rep_stride=8)
    for half in (tile[:, :64], tile[:, 64:]):
        operation(half, half, spread)


def test_cmax_packs_one_value_for_each_row():
    _, stats, _ = on_ub(lambda tile, stats: per_row(vmax, cmax, stats, tile), SCORES[0], zeros(64, 1))
    assert_array_equal(stats[:, 0], SCORES[0].max(axis=1))


def test_softmax_through_brcb():
    def softmax(tile, stats):
        per_row(vmax, cmax, stats, tile)
        apply_per_row(sub, tile, stats)
        exp(tile, tile)
        per_row(add, cadd, stats, tile)
        apply_per_row(div, tile, stats)

    tile, _, result = on_ub(softmax, SCORES[0], zeros(64, 1))
    weights = np.exp(SCORES[0].astype(np.float64))
    assert_allclose(tile, weights / weights.sum(axis=1, keepdims=True), rtol=1e-5)
    assert not result.diagnostics


def test_maxima_fed_to_sub_without_brcb_come_from_other_rows():
    def subtract(tile, stats):
        cmax(stats, tile)
        sub(tile, tile, stats)

    scores = SCORES[0, :, :64]
    tile, *_ = on_ub(subtract, scores, zeros(64, 8))
    maxima = np.zeros(512, np.float32)
    maxima[:64] = scores.max(axis=1)
    assert_array_equal(tile, scores - np.tile(maxima.reshape(64, 8), 8))
    assert np.exp(tile).max() > 1


def test_an_operation_between_broadcast_tensors_reaches_eight_rows():
    a, b = SCORES[0, :, :8], SCORES[1, :, :8]
    merged, *_ = on_ub(lambda a, b: vmax(a, a, b), a, b)
    assert_array_equal(merged, np.vstack([np.maximum(a, b)[:8], a[8:]]))


def test_an_operation_between_columns_reaches_every_row():
    a, b = SCORES[0, :, :1], SCORES[1, :, :1]
    merged, *_ = on_ub(lambda a, b: vmax(a, a, b), a, b)
    assert_array_equal(merged, np.maximum(a, b))


@pytest.mark.parametrize("shape", [(64, 1), (1, 64)])
def test_brcb_needs_its_strides(shape):
    stats = np.arange(1, 65, dtype=np.float32).reshape(shape)
    right, *_ = on_ub(lambda d, s: brcb(d, s, repeat=8, dst_blk_stride=1, dst_rep_stride=8), zeros(64, 8), stats)
    assert_array_equal(right, np.repeat(stats.ravel(), 8).reshape(64, 8))
    # By default all eight values of a repeat land on one block, and the last stays.
    wrong, *_ = on_ub(lambda d, s: brcb(d, s), zeros(64, 8), stats)
    assert_array_equal(wrong[:, 0], [8, 16, 24, 32, 40, 48, 56, 64, *[0] * 56])


def test_ub_to_ub_on_a_column_copies_a_block_for_each_row():
    column, after_column = SCORES[0, :, :1], SCORES[1, :56, :8]
    copied = on_ub(lambda src, _, dst, __: ub_to_ub(dst, src), column, after_column, zeros(64, 1), zeros(56, 8))
    assert_array_equal(copied[3], after_column)  # the tensor beside the destination is overwritten
    assert "out-of-bounds" in codes(copied[-1])


def test_running_maximum_and_sum_over_tiles():
    def online(first, second, third, top, total):
        stats, zero = Tensor(DT.float, [64, 1], Position.UB), Tensor(DT.float, [64, 1], Position.UB)
        before = DBuff(DT.float, [64, 1], Position.UB)
        dup(top, -1e30)
        dup(zero, 0.0)
        for slot, tile in enumerate((first, second, third)):
            add(before[slot], top, zero)
            per_row(vmax, cmax, stats, tile)
            vmax(top, top, stats)
            sub(before[slot], before[slot], top)
            exp(before[slot], before[slot])
            apply_per_row(sub, tile, top)
            exp(tile, tile)
            add(tile[:, :64], tile[:, :64], tile[:, 64:])
            cadd(stats, tile[:, :64])
            mul(total, total, before[slot])
            add(total, total, stats)

    *_, top, total, result = on_ub(online, *SCORES, zeros(64, 1), zeros(64, 1))
    rows = np.hstack(SCORES).astype(np.float64)
    assert_array_equal(top[:, 0], rows.max(axis=1))
    assert_allclose(total[:, 0], np.exp(rows - top).sum(axis=1), rtol=1e-5)
    assert not result.diagnostics
