"""Python that does not mean in a kernel what it seems to, and other slips of a newcomer."""

import math
import subprocess
import sys

import numpy as np
import pytest
from support.kernels import codes, on_ub, refusal, run, staged, zeros

from ascendsim.a2 import DT, DBuff, DualMode, Position, Tensor, Var, dup, exp, l0c_to_ub, matmul, range, unroll


def tile(rows=8, cols=64, dtype=DT.float):
    return Tensor(dtype, [rows, cols], Position.UB, "tile")


def counts_in_an_int(n):
    count = 0
    for _ in range(n):
        count += 2


def swaps_two_tiles(n):
    a, b = tile(), tile()
    for _ in range(n):
        exp(a, b)
        a, b = b, a


def binds_in_both_arms(n):
    if n > 3:
        rows = Var(1)
    else:
        rows = Var(2)
    dup(tile(), rows)


def rebinds_in_one_arm(n):
    rows = 8
    if n < 8:
        rows = n
    dup(tile(), rows)


@pytest.mark.parametrize("body", [counts_in_an_int, swaps_two_tiles, binds_in_both_arms, rebinds_in_one_arm])
def test_a_rebound_name_is_reported(body):
    assert codes(run(body, 4)) == {"rebound-name"}


def test_names_may_be_reused():
    def body(n):
        target, row = tile(), n * 2
        dup(target, row)
        for i in range(n):
            if i < 2:
                row = i * 2
                only_here = i + 1
                dup(target, row)
            if i > 0:
                row = i - 1
                dup(target, row + only_here)
            row = i + 5
            row = row * 2
            for i in unroll(2):
                row = row + i
            dup(target, row + only_here)

    assert run(body, 4).diagnostics == []


def test_guards_on_arguments_act_at_launch():
    def body(n):
        assert n % 4 == 0, "a multiple of 4"
        if n > 100:
            raise ValueError("too long")

    run(body, 8)
    with pytest.raises(AssertionError, match="a multiple of 4"):
        run(body, 9)
    with pytest.raises(ValueError, match="too long"):
        run(body, 104)


def test_a_comprehension_has_every_element():
    def body(x):
        for i, row in enumerate([x[i : i + 1, :] for i in range(3)]):
            dup(row, i)

    assert on_ub(body, zeros(3, 64))[0][:, 0].tolist() == [0, 1, 2]


def enumerates(n):
    for _ in enumerate(range(n)):
        pass


def never_ends(n):
    while True:
        pass


def waits_on_a_var(n):
    while n > 0:
        n -= 1


def forgets_the_slot(n):
    other = tile(); slots = DBuff(DT.float, [8, 64], Position.UB)  # fmt: skip # noqa: E702
    slots <<= other


def adds_in_place(n):
    a = tile()
    a += a


def splits_a_fractal(n):
    a = Tensor(DT.half, [64, 64])
    matmul(Tensor(DT.float, [64, 64], Position.L0C), a, a, splitn=24)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (enumerates, "Use `unroll`"),
        (never_ends, "more than 20,000 passes"),
        (lambda n: unroll(10**30), "more than 20,000 passes"),
        (waits_on_a_var, "no run-time `while`"),
        (forgets_the_slot, "Pick a slot: slots[i]"),
        (adds_in_place, "tile <<= tile + x"),
        (splits_a_fractal, "splitn is 24"),
        (lambda n: math.sqrt(n), "`.value`"),
        (lambda n: exp(tile(), tile() * 2), "never computed"),
        (lambda n: tile().__ilshift__(np.ones((8, 64))), "a host array"),
    ],
)
def test_the_message_names_the_mend(body, words):
    found = refusal(run, body, 4)
    assert words in found.message and found.locations[0].file == __file__


def test_a_column_does_not_fit_a_packed_tile():
    found = refusal(run, lambda x: tile(64, 1).__ilshift__(x[:, 0:1]), zeros(64, 64))
    assert "64 rows of 1 need 2048 bytes, and `tile` has 256" in found.message


@pytest.mark.parametrize(("cols", "found"), [(64, {"skipped-elements"}), (128, set()), (0, set())])
def test_a_var_width_walks_densely(cols, found):
    def body(x):
        view = x[:, 0 : Var(cols)]
        exp(view, view)

    assert codes(on_ub(body, zeros(8, 128))[1]) == found


@pytest.mark.parametrize(("mode", "found"), [(DualMode.SPLITM, {"unsupported"}), (DualMode.SINGLE, set())])
def test_a_split_move_to_ub_cannot_convert(mode, found):
    def body(x):
        product, a = Tensor(DT.float, [32, 32], Position.L0C), staged(x)
        matmul(product, a, a)
        l0c_to_ub(tile(16, 32, DT.half), product, dual_mode=mode)

    assert codes(run(body, zeros(32, 32, dtype=np.float16), device="351x")) == found


def test_only_351x_transposes_on_the_way_to_l1():
    def body(x, out):
        product, a = Tensor(DT.float, [16, 16], Position.L0C), staged(x)
        turned = Tensor(DT.half, [16, 16])
        turned <<= x.T
        matmul(product, a, turned)
        out <<= product

    x = (np.arange(256).reshape(16, 16) % 7).astype(np.float16)
    assert (run(body, x, zeros(16, 16), device="351x").outputs[1] == x @ x).all()
    assert "cannot transpose on the way to L1" in refusal(run, body, x, zeros(16, 16)).message


def test_a_kernel_on_the_command_line_has_its_source():
    command = "from ascendsim.a2 import *\n@kernel\ndef k(n):\n  if GetVecIdx() == n: sim_print(7)\nOpExec(k)(3)"
    done = subprocess.run([sys.executable, "-c", command, "extra"], capture_output=True, text=True, check=True)
    assert done.stdout == "[core 1 vec1] 7\n"
