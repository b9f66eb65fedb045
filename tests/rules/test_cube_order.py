"""Rules of the cube and of cross-core flags that go by the order of execution."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.kernels import product, run, staged, whole_numbers, zeros

import ascendsim
from ascendsim.a2 import *

CHIPS = pytest.mark.parametrize("device", ["a2", "351x"])
A = whole_numbers(80, 32, dtype=np.float16)


def warned(result):
    return [(d.code, d.message) for d in result.diagnostics if d.severity == "warning"]


def is_told(result, code, words):
    """With `words` None, whether it is told nothing."""
    return [(own, bool(words) and words in text) for own, text in warned(result)] == [(code, True)] * bool(words)


@CHIPS
@pytest.mark.parametrize(
    ("on_mmad", "on_store", "words"),
    [(True, True, None), (False, False, None), (False, True, "have none"), (True, False, "in a later launch")],
)
def test_the_unit_flag_is_on_both_or_neither(on_mmad, on_store, words, device):
    def body(out, x):
        a, sums = staged(x), Tensor(DT.float, [80, 80], Position.L0C)
        matmul(sums, a, a, splitk=16, unit_flag=on_mmad)
        l0c_to_gm_nz2nd(out, sums, unit_flag=on_store)

    assert is_told(run(body, zeros(80, 80), A, device=device), "unit-flag", words)


@pytest.mark.parametrize(
    ("pieces", "words"),
    [([(0, 80)], None), ([(0, 32), (32, 80)], None), ([(0, 64)], "clears 5"), ([(0, 80), (64, 80)], "5 of its 5")],
)
def test_flagged_stores_cover_the_product_once(pieces, words):
    def body(out, x):
        a, sums = staged(x), Tensor(DT.float, [80, 80], Position.L0C)
        matmul(sums, a, a, unit_flag=True)
        for low, high in pieces:
            l0c_to_gm_nz2nd(out[:, low:high], sums[:, low:high], unit_flag=True)
            bar_fix()

    assert is_told(run(body, zeros(80, 80), A), "unit-flag", words)


@pytest.mark.parametrize(("skipped", "words"), [(-1, None), (1, "no flagged store has cleared 10")])
def test_a_flagged_mmad_waits_for_the_store_of_its_slot(skipped, words):
    def body(out, x):
        a, sums = staged(x), DBuff(DT.float, [32, 80], Position.L0C)
        for i in range(5):
            rows = Min(32, 135 - 32 * i)
            matmul(sums[i], a, a, m=rows, unit_flag=True)
            if i != skipped:
                l0c_to_gm_nz2nd(out[32 * i : 32 * i + rows, :], sums[i], M_src=rows, unit_flag=True)

    assert is_told(run(body, zeros(135, 80), A), "unit-flag", words)


@pytest.mark.parametrize(
    ("mmads", "stores", "words"),
    [
        ((2, 3), (3,), None),
        ((2, 3), (2, 3), None),
        ((3, 3), (3,), "no flagged store has cleared"),
        ((2, 2), (3,), "have none"),
        ((2, 3), (2,), "in a later launch"),
    ],
)
def test_the_chips_modes_keep_or_change_the_marks(mmads, stores, words):
    def body(out, x):
        a, sums = staged(x), Tensor(DT.float, [80, 80], Position.L0C)
        for step, mode in enumerate(mmads):
            matmul(sums, a, a, is_init=not step, unit_flag=mode)
        for mode in stores:
            l0c_to_gm_nz2nd(out, sums, unit_flag=mode)
            bar_fix()

    assert is_told(run(body, zeros(80, 80), A), "unit-flag", words)


def two_products(m, n, between, **options):
    @kernel(mode="cube", block_dim=1)
    def twice(out, x):
        sums, other = (Tensor(DT.float, [m, n], Position.L0C) for _ in "ab")
        with auto_sync():
            l1 = staged(x)
            a, b = Tensor(DT.half, [m, 32], Position.L0A), Tensor(DT.half, [n, 32], Position.L0B)
            a <<= l1[:m, :]
            b <<= l1[:n, :]
        bar_all()
        mmad(sums, a, b)
        between(sums, other, a, b)
        bar_all()
        out <<= sums
        return out

    return ascendsim.simulate(twice, zeros(m, n), A, **options)


def add_to(sums, _, a, b):
    mmad(sums, a, b, is_init=False)


def after_barrier(*operands):
    bar_m()
    add_to(*operands)


def after_flags(*operands):
    for pipes in (Pipe.M, Pipe.MTE1), (Pipe.MTE1, Pipe.M):
        setflag(*pipes, 0)
        waitflag(*pipes, 0)
    add_to(*operands)


def in_a_region(*operands):
    with auto_sync():
        add_to(*operands)


def after_another_tile(sums, other, a, b):
    mmad(other, a, b)
    add_to(sums, other, a, b)


@CHIPS
@pytest.mark.parametrize(("m", "n", "small"), [(16, 16, True), (48, 48, True), (31, 80, True), (32, 80, False)])
@pytest.mark.parametrize("between", [add_to, after_another_tile])
def test_a_small_product_needs_a_barrier(m, n, small, between, device):
    assert is_told(two_products(m, n, between, device=device), "race", "bar_m()" if small else None)


@pytest.mark.parametrize("between", [after_barrier, after_flags, in_a_region])
def test_whatever_orders_two_small_products_will_do(between):
    assert_array_equal(two_products(16, 16, between, strict=True).outputs[0], 2 * product(A[:16], A[:16]))


def test_auto_sync_pays_for_the_wait_of_a_small_product_only():
    def extra_cycles(m, n):
        return two_products(m, n, in_a_region).cycles - two_products(m, n, add_to).cycles

    assert extra_cycles(32, 80) == 0 < extra_cycles(48, 48)


def launched(body, device="a2"):
    return run(lambda _: func(body)(), zeros(1), device=device, cores=2)


def all_vecs(number):
    allvec_ready(number)
    allvec_wait(number)


def both_vecs(number):
    intracore_allvec_ready(number)
    intracore_allvec_wait(number)


def to_vec(number):
    cube_ready(number)
    wait_cube(number)


def to_cube(number):
    vec_ready(number)
    wait_vec(number)


def answered(number):
    to_cube(7)
    to_vec(number)


@CHIPS
@pytest.mark.parametrize(
    ("first", "second", "safe"),
    [
        (to_vec, all_vecs, True),  # a vec signals only after its own wait
        (all_vecs, both_vecs, True),
        (to_vec, to_cube, True),  # one mode
        (all_vecs, to_vec, False),  # nothing holds the cube back
        (both_vecs, to_vec, False),
        (all_vecs, answered, True),
    ],
)
@pytest.mark.parametrize("other", [3, 4])
def test_an_id_changes_mode_only_when_the_old_one_is_done(first, second, safe, other, device):
    def body():
        first(3)
        second(Var(other))

    assert is_told(launched(body, device), "flag-id-shared", None if safe or other == 4 else "another id")


@pytest.mark.parametrize("other", [3, 4])
def test_a_signal_inside_an_open_barrier(other):
    def body():
        allvec_ready(3)
        to_cube(other)
        allvec_wait(3)

    assert is_told(launched(body), "flag-id-shared", "another id" if other == 3 else None)


@pytest.mark.parametrize("other", [0, 1])
def test_a_mutex_keeps_its_id_in_a_loop(other):
    def body():
        mutex = CvMutex(0)
        for _ in range(3):
            mutex.lock()
            mutex.ready()
            mutex.wait()
            mutex.free()
            all_vecs(other)

    found = warned(launched(body))
    assert {(code, "CvMutex `mutex`" in text) for code, text in found} == (
        set() if other else {("flag-id-shared", True)}
    )


@CHIPS
@pytest.mark.parametrize("pipe", [Pipe.S, Pipe.ALL, Pipe.MTE2])
@pytest.mark.parametrize(
    ("ready", "wait"), [(cube_ready, wait_cube), (vec_ready, wait_vec), (allvec_ready, allvec_wait)]
)
def test_s_may_wait_across_cores_but_not_signal(ready, wait, pipe, device):
    def body():
        ready(0, pipe)
        wait(0, Pipe.S)

    assert is_told(launched(body, device), "unsupported", None if pipe is Pipe.MTE2 else "cannot come from Pipe.S")
