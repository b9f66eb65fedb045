"""An mmad has no strides: it packs L0C, and steps through L0A and L0B, by its own sizes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.kernels import product, run, staged, whole_numbers, zeros

from ascendsim.a2 import *
from ascendsim.a5 import DualMode, l0c_to_ub

A, B = whole_numbers(64, 64, dtype=np.float16), whole_numbers(64, 64, dtype=np.float16, seed=1)
CHIPS = pytest.mark.parametrize("device", ["a2", "351x"])


def launch(body, rows=64, **options):
    """The output of `body(out, l1a, l1b, sums)`, and what it is told of layouts."""
    step = func(body)

    def whole(out, a, b):
        step(out, staged(a), staged(b), Tensor(DT.float, [64, 64], Position.L0C))

    result = run(whole, zeros(rows, 64), A, B, **options)
    return result.outputs[0], [found for found in result.diagnostics if found.code == "layout"]


@CHIPS
@pytest.mark.parametrize(("m", "pitch"), [(1, 16), (16, 16), (20, 20), (20, 32), (49, 64)])
def test_a_store_at_the_mmads_pitch_is_right(m, pitch, device):
    def body(out, a, b, sums):
        matmul(sums, a, b, m=m, splitk=32)
        l0c_to_gm_nz2nd(out, sums, M_src=pitch)

    assert_array_equal(launch(body, m, device=device, strict=True)[0], product(A[:m], B))


@CHIPS
def test_a_store_by_the_declared_rows_gets_what_the_chip_would(device):
    def body(out, a, b, sums):
        matmul(sums, a, b, m=32)
        out <<= sums

    out, (found,) = launch(body, 32, device=device)
    right = product(A[:32], B)
    assert_array_equal(out, np.hstack([right[:, :16], right[:, 32:48], np.zeros((32, 32))]))
    assert "M_src=32" in found.message
    assert [where.text for where in found.locations] == ["out <<= sums", "matmul(sums, a, b, m=32)"]


@pytest.mark.parametrize("told", [True, False])
def test_a_ragged_tile_in_a_loop_over_slots(told):
    def body(out, a, b, _):
        sums = DBuff(DT.float, [32, 64], Position.L0C)
        for i in range(3):
            rows = Min(32, 80 - 32 * i)
            matmul(sums[i], a, b, m=rows)
            l0c_to_gm_nz2nd(out[32 * i : 32 * i + rows, :], sums[i], M_src=rows if told else None)

    out, found = launch(body, 80)
    assert [d.count for d in found] == ([] if told else [1])
    assert np.array_equal(out, product(np.vstack([A[:32], A[:32], A[:16]]), B)) == told


@pytest.mark.parametrize("pitch", [32, 64])
@pytest.mark.parametrize("to", [Position.L1, Position.UB])
def test_every_way_out_of_l0c_is_checked(to, pitch):
    def body(out, a, b, sums):
        matmul(sums, a, b, m=32)
        if to is Position.L1:
            l0c_to_l1(Tensor(DT.half, [32, 64], to), sums, M_src=pitch)
        else:
            l0c_to_ub(Tensor(DT.float, [32, 64], to), sums, M_src=pitch, dual_mode=DualMode.SINGLE)

    assert bool(launch(body, device="351x")[1]) == (pitch == 64)


@pytest.mark.parametrize("second", [17, 32, 16, 64])
def test_the_mmads_of_one_sum_share_their_m(second):
    def body(out, a, b, sums):
        matmul(sums, a, b, m=32)
        matmul(sums, a, b, m=second, is_init=False)

    assert ["same M" in d.message for d in launch(body)[1]] == ([] if second in (17, 32) else [True])


@pytest.mark.parametrize("reshaped", [True, False])
def test_a_view_of_later_columns_must_know_the_pitch(reshaped):
    def body(out, a, b, sums):
        matmul(sums, a, b)
        matmul(sums, b, a, m=16)
        if reshaped:
            sums.set_shape([16, 64])
        l0c_to_gm_nz2nd(out[:, 32:], sums[:, 32:], M_src=16)

    out, found = launch(body, 16)
    assert ["set_shape" in d.message for d in found] == ([] if reshaped else [True])
    assert np.array_equal(out[:, 32:], product(B[:16], A[32:])) == reshaped


@pytest.mark.parametrize(("splitn", "m", "right"), [(16, 16, True), (32, 64, True), (32, 16, False)])
def test_a_split_along_n_places_each_run_by_the_declared_rows(splitn, m, right):
    def body(out, a, b, sums):
        matmul(sums, a, b, m=m, splitn=splitn)
        out <<= sums

    out, found = launch(body, m)
    assert np.array_equal(out, product(A[:m], B)) == right == (not found)


@pytest.mark.parametrize("splitn", [16, 32])
@pytest.mark.parametrize("reshaped", [True, False])
def test_a_store_at_the_mmads_pitch_misses_the_runs_of_a_split(splitn, reshaped):
    def body(out, a, b, sums):
        matmul(sums, b, a)  # so that every byte is defined, and no other check speaks
        if reshaped:
            sums.set_shape([32, 64])
        matmul(sums, a, b, m=20, splitn=splitn)
        l0c_to_gm_nz2nd(out, sums, M_src=20)

    out, found = launch(body, 20)
    assert np.array_equal(out, product(A[:20], B)) == reshaped == (not found)
    assert all("32 rows with set_shape" in each.message for each in found)


def test_runs_left_from_an_earlier_split_and_parts_packed_by_hand_are_no_fault():
    def body(out, a, b, sums):
        matmul(sums, b, a, splitn=16)
        matmul(sums, a, b[:32, :], m=32)
        matmul(sums[32 * 32], a, b[32:, :], m=32, n=32)
        l0c_to_gm_nz2nd(out, sums, M_src=32)

    out, found = launch(body, 32)
    assert np.array_equal(out, product(A[:32], B)) and not found


@pytest.mark.parametrize(
    ("device", "size", "right"),
    [
        ("a2", "M", True), ("a2", "N", False), ("a2", "K", False),
        ("351x", "M", False), ("351x", "N", False), ("351x", "K", True),
    ],
)  # fmt: skip
@pytest.mark.parametrize("value", [32, 50])
def test_an_mmad_smaller_than_its_loads(device, size, right, value):
    m, n, k = (value if size == name else 64 for name in "MNK")

    def body(out, a, b, sums):
        mmad(sums, staged(a, Position.L0A), staged(b, Position.L0B), m, n, k)
        l0c_to_gm_nz2nd(out[:, :n], sums, M_src=m)

    out, found = launch(body, m, device=device)
    right = right or value == 50  # which rounds to the same fractals
    assert np.array_equal(out[:, :n], product(A[:m, :k], B[:n, :k])) == right
    assert [f"pass {size}=64" in d.message for d in found] == ([] if right else [True])


@CHIPS
def test_a_load_into_a_corner_is_packed_by_its_own_sizes(device):
    def body(out, a, b, sums):
        l0a, l0b = Tensor(DT.half, [64, 64], Position.L0A), Tensor(DT.half, [64, 64], Position.L0B)
        l0a[:32, :48] <<= a[:32, :48]
        l0b[:, :48] <<= b[:, :48]
        mmad(sums, l0a[:32, :48], l0b[:, :48])
        l0c_to_gm_nz2nd(out, sums, M_src=32)

    assert_array_equal(launch(body, 32, device=device, strict=True)[0], product(A[:32, :48], B[:, :48]))


def test_operands_that_overlap_once_packed():
    def body(out, a, b, sums):
        l0a, l0b = staged(a, Position.L0A), Tensor(DT.half, [64, 64], Position.L0B)
        l0b[:32, :] <<= b[:32, :]
        l0b[32:, :] <<= b[32:, :]
        mmad(sums[:, :32], l0a, l0b[:32, :])

    (found,) = launch(body)[1]
    assert "wrote over part" in found.message and len(found.locations) == 3
