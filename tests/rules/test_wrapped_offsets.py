"""A GM index that 32-bit arithmetic has spoilt is named as that."""

import numpy as np
import pytest
from support.kernels import refusal

import ascendsim
from ascendsim import Placeholder
from ascendsim import tile as at
from ascendsim.a2 import DT, Position, Tensor, Var, kernel, range

pytestmark = pytest.mark.filterwarnings("ignore", category=ascendsim.KernelWarning)


def loads(index, size, step, passes=3, mode="timing"):
    @kernel(mode="vec", block_dim=1)
    def strided(x, step):
        tile = Tensor(DT.int8, [1, 64], Position.UB)
        for i in range(passes):
            start = index(i, step)
            tile <<= x[start : start + 64]

    return ascendsim.simulate(strided, Placeholder([size], np.int8), step, mode=mode)


def product(i, step):
    return i * step


@pytest.mark.parametrize("mode", ["timing", "estimate"])
@pytest.mark.parametrize(
    ("index", "size", "step", "passes", "numbers"),
    [
        (product, 2**32, 1_500_000_000, 3, "-1,294,967,296 in place of 3,000,000,000"),
        (product, 2**32, 2**31 - 32, 2, "-2,147,483,616 in place of 2,147,483,680"),  # only the end wraps
        (lambda i, step: i * step // 4, 2**30, 1_500_000_000, 3, "-323,741,824 in place of 750,000,000"),
        (lambda i, step: (i * step >> 2) & -64, 2**30, 1_500_000_000, 3, "-323,741,824 in place of 750,000,000"),
        (lambda i, step: i * step * 5, 4096, 2**30, 2, "1,073,741,824 in place of 5,368,709,120"),
    ],
)
def test_an_index_that_wraps_out_of_the_tensor(index, size, step, passes, numbers, mode):
    error = refusal(loads, index, size, step, passes, mode)
    assert error.code == "out-of-bounds" and numbers in error.message and "Var(x, DT.int64)" in error.message
    assert "negative" not in error.message and "ends before" not in error.message


def test_the_line_that_wrapped_is_given_and_64_bits_mend_it():
    assert refusal(loads, product, 2**32, 1_500_000_000).locations[1].text == "return i * step"
    assert loads(lambda i, step: Var(i, DT.int64) * step, 2**32, 1_500_000_000).diagnostics == []


def test_a_loop_that_starts_from_a_wrapped_number():
    @kernel(mode="vec", block_dim=1)
    def chunks(x, row, width):
        tile = Tensor(DT.int8, [1, 64], Position.UB)
        for start in range(row * width, row * width + 128, 64):
            tile <<= x[start : start + 64]

    error = refusal(ascendsim.simulate, chunks, Placeholder([2**32], np.int8), 50_000, 60_000, mode="timing")
    assert error.code == "out-of-bounds" and "in place of 3,000,000,000" in error.message


def test_an_index_that_wraps_to_another_place_in_the_tensor():
    (warning,) = loads(lambda i, step: i * step * 4, 2**33, 2**30 + 16, 2).diagnostics
    assert (warning.code, warning.severity) == ("overflow", "warning")
    assert "gives 64 in place of 4,294,967,360" in warning.message


def test_a_hash_may_wrap_and_a_negative_index_is_still_called_one():
    assert loads(lambda i, step: (i + 7) * step & 1023, 4096, 1_500_000_000).diagnostics == []
    assert "negative indices" in refusal(loads, product, 4096, -64).message


@pytest.mark.parametrize("where", ["offset", "pointer", "argument", "loop"])
@pytest.mark.parametrize("wide", [False, True])
def test_the_tile_language_warns_and_goes_on(where, wide):
    @at.jit
    def strided(x, out, step, last):
        for i in at.range(3):
            factor = last if where_is_argument else i
            start = (factor.to(at.int64) if wide else factor) * step
            if where_is_loop:
                for each in at.range(start, start + 1):
                    copy(at.global_tensor(x, [2**32]), each, out, i)
            elif where_is_pointer:
                copy(at.global_tensor(x + start, [64]), 0, out, i)
            else:
                copy(at.global_tensor(x, [2**32]), start, out, i)

    def copy(source, start, out, row):
        at.copy_out(at.copy_in(source, [start], [64]), at.global_tensor(out, [3, 64]), [row, 0])

    where_is_argument, where_is_pointer, where_is_loop = (where == name for name in ("argument", "pointer", "loop"))
    arguments = Placeholder([2**32], np.int8), Placeholder([3, 64], np.int8), 1_500_000_000, 2
    messages = [d.message for d in strided[1](*arguments, mode="timing").diagnostics if d.code == "overflow"]
    assert any("in place of 3,000,000,000" in text and "asctile.int64" in text for text in messages) == (not wide)
    assert not (wide and messages)
