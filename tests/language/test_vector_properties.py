"""Vector operations against an oracle that visits one element at a time, over random strides, masks and repeats."""

import builtins
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.kernels import on_ub, whole_numbers

import ascendsim.a2 as a2
from ascendsim.a2 import CompareMode, SelectMode, reset_mask, set_mask

BLOCKS = 256  # of the one tensor that all operands are cut from, so that they often overlap
CASES = 12
FORMULAS = {
    "add": (2, lambda old, a, b: a + b),
    "sub": (2, lambda old, a, b: a - b),
    "mul": (2, lambda old, a, b: a * b),
    "vmax": (2, lambda old, a, b: max(a, b)),
    "vmin": (2, lambda old, a, b: min(a, b)),
    "muladddst": (2, lambda old, a, b: old + a * b),
    "abs": (1, lambda old, a: builtins.abs(a)),
    "relu": (1, lambda old, a: max(a, 0)),
    "adds": (1, lambda old, a: a + 3),
    "muls": (1, lambda old, a: a * 3),
    "vmaxs": (1, lambda old, a: max(a, 3)),
    "vmins": (1, lambda old, a: min(a, 3)),
    "lrelu": (1, lambda old, a: a if a > 0 else a * 3),
    "axpy": (1, lambda old, a: old + a * 3),
    "dup": (0, lambda old: 3),
}
WITH_SCALAR = {"adds", "muls", "vmaxs", "vmins", "lrelu", "axpy", "dup"}


class Case:
    def __init__(self, name, number, operands, dtypes=(np.float32, np.float16)):
        self.rng = rng = random.Random(f"{name} {number}")
        dtype = np.dtype(rng.choice(dtypes))
        self.C0, self.width = 32 // dtype.itemsize, 256 // dtype.itemsize
        self.memory = whole_numbers(1, BLOCKS * self.C0, dtype=dtype, low=-2, high=3, seed=number)
        self.repeat = rng.choice([0, 1, 2, 3, 3])
        self.mask = rng.choice([(1 << 128) - 1, rng.getrandbits(128), (1 << rng.randrange(128)) - 1])
        self.starts = [rng.choice([0, rng.randrange(100)]) * self.C0 for _ in range(operands)]
        self.blk = [rng.choice([0, 1, 1, 2, 5]) for _ in range(operands)]
        self.rep = [rng.choice([0, 1, 8, 8, 17]) for _ in range(operands)]

    def address(self, operand, repeat, lane):
        block = repeat * self.rep[operand] + lane // self.C0 * self.blk[operand]
        return self.starts[operand] + block * self.C0 + lane % self.C0

    def active(self):
        return [lane for lane in range(self.width) if self.mask >> lane & 1]

    def simulate(self, operation, *others):
        def body(memory, *rest):
            set_mask(self.mask >> 64, self.mask & (1 << 64) - 1)
            operation(*(memory[start] for start in self.starts), *rest)
            reset_mask()

        return [out[0] for out in on_ub(body, self.memory, *others, checks=False)[:-1]]


@pytest.mark.parametrize("name", FORMULAS)
def test_element_wise(name):
    sources, formula = FORMULAS[name]
    for number in range(CASES):
        case = Case(name, number, 1 + sources, [np.float32, np.float16, *[np.int32] * (name not in ("lrelu", "axpy"))])
        expected = case.memory[0].copy()
        for r in range(case.repeat):
            before = expected.tolist()
            for lane in case.active():
                values = [before[case.address(i, r, lane)] for i in range(1 + sources)]
                expected[case.address(0, r, lane)] = formula(*values)
        trailing = [*[3] * (name in WITH_SCALAR), case.repeat, *case.blk, *case.rep]
        (got,) = case.simulate(lambda *views, rest=trailing: getattr(a2, name)(*views, *rest))
        assert_array_equal(got, expected, err_msg=f"case {number}")


@pytest.mark.parametrize("name", ["cadd", "cmax", "cmin", "cgadd", "cgmax", "cgmin", "cpadd"])
def test_reductions(name):
    combine = {"add": sum, "max": max, "min": min}[name[-3:]]
    for number in range(CASES):
        case = Case(name, number, 1)
        group = 2 if name == "cpadd" else case.C0 if name.startswith("cg") else case.width
        results, stride = case.width // group, case.rng.choice([0, 1, 1, 2])
        target = np.full((1, 512), 99, case.memory.dtype)
        expected = target[0].copy()
        for r in range(case.repeat):
            for g in range(results):
                values = [float(case.memory[0, case.address(0, r, i)]) for i in case.active() if i // group == g]
                if values:
                    expected[r * stride * results + g] = combine(values)
        trailing = case.repeat, stride, *case.blk, *case.rep
        _, got = case.simulate(lambda src, dst, rest=trailing: getattr(a2, name)(dst, src, *rest), target)
        assert_array_equal(got, expected, err_msg=f"case {number}")


@pytest.mark.parametrize("mode", CompareMode)
def test_compare_ignores_the_mask_and_is_false_for_nan(mode):
    for number in range(CASES // 2):
        case = Case(mode, number, 2)
        case.memory[0, ::7] = np.nan
        expected = np.zeros(512, np.uint8)
        for r, lane in np.ndindex(case.repeat, case.width):
            a, b = (float(case.memory[0, case.address(i, r, lane)]) for i in (0, 1))
            expected[r * case.width + lane] = a == a and b == b and getattr(a, f"__{mode.name.lower()}__")(b)
        trailing = mode, case.repeat, 1, *case.blk, 8, *case.rep
        _, got = case.simulate(lambda a, b, dst, rest=trailing: a2.compare(dst, a, b, *rest), np.zeros((1, 64), "u1"))
        assert_array_equal(np.unpackbits(got, bitorder="little"), expected, err_msg=f"case {number}")


def test_select():
    for number in range(2 * CASES):
        case = Case("select", number, 3)
        bits = whole_numbers(1, 64, dtype=np.uint8, low=0, high=256, seed=number)
        expected = case.memory[0].copy()
        for r in range(case.repeat):
            before = expected.tolist()
            for lane in range(case.width):
                byte, bit = divmod(r * case.width + lane, 8)
                expected[case.address(0, r, lane)] = before[case.address(2 - (int(bits[0, byte]) >> bit & 1), r, lane)]
        trailing = SelectMode.TENSOR_TENSOR, case.repeat, *case.blk, *case.rep
        got, _ = case.simulate(lambda dst, a, b, mask, rest=trailing: a2.select(dst, mask, a, b, *rest), bits)
        assert_array_equal(got, expected, err_msg=f"case {number}")


def test_brcb():
    for number in range(CASES):
        case = Case("brcb", number, 1)
        values = np.arange(32, dtype=case.memory.dtype).reshape(1, -1)
        expected = case.memory[0].copy()
        for r, lane in np.ndindex(case.repeat, case.width):
            expected[case.address(0, r, lane)] = 8 * r + lane // case.C0
        trailing = *case.blk, *case.rep, case.repeat
        got, _ = case.simulate(lambda dst, src, rest=trailing: a2.brcb(dst, src, *rest), values)
        assert_array_equal(got, expected, err_msg=f"case {number}")
