"""Batched evaluation must give the bytes that one instruction at a time gives."""

import random

import numpy as np
import pytest
from support.registers import launch, values

from ascendsim import a5
from ascendsim._ops.registers import evaluate
from ascendsim._ops.registers.batches import Batch
from ascendsim.a5 import DT, MaskReg, Position, Reg, Tensor, VfPipe, vf


def in_program_order(steps):
    return [Batch([n], [step.inputs]) for n, step in enumerate(steps) if step.instruction.name != "barrier"]


def random_function(seed):
    """Nested loops whose accesses overlap within and across passes, and whose registers carry values."""

    def block(rng, views, regs, mask, indices):
        for _ in range(rng.randint(3, 7)):
            d, x, y = (rng.choice(regs) for _ in range(3))
            offset = sum(i * rng.choice((0, 8, 64, 64, 128)) for i in indices) + rng.choice((0, 8, 64))
            view, some = rng.choice(views)[offset], rng.choice((None, None, mask))
            match rng.randrange(13 if len(indices) < 2 else 10):
                case 0 | 1:
                    a5.ub_to_reg(d, view, rng.choice((1, 1, 0, 2)), some)
                case 2 | 3:
                    a5.reg_to_ub(view, x, rng.choice((1, 1, 0, 2)), some)
                case 4:
                    rng.choice((a5.add, a5.sub, a5.vmax, a5.vmin, a5.mul))(d, x, y, some)
                case 5:
                    term = Reg(d.dtype)
                    term <<= view
                    rng.choice((a5.add, a5.vmax))(d, d, term)
                case 6:
                    d <<= view[sum(indices)].single() if rng.random() < 0.5 else x + sum(indices)
                case 7:
                    view[sum(indices)] <<= x.cadd().single_value()
                case 8:
                    mask <<= x > y if rng.random() < 0.5 else sum(indices) * 9 + 3
                case 9:
                    d <<= mask.select(x, y * 3) if rng.random() < 0.5 else x
                case _:
                    for i in a5.range(rng.randint(1, 5)):
                        block(rng, views, regs, mask, [*indices, i])

    @vf
    def function(*views):
        rng, regs = random.Random(seed), [Reg(views[0].dtype) for _ in range(4)]
        for number, reg in enumerate(regs):
            reg <<= views[0][number * 64]
        mask = MaskReg(views[0].dtype)
        for i in a5.range(4):
            block(rng, views, regs, mask, [i])
        for number, reg in enumerate(regs):
            views[1][1280 + number * 64] <<= reg

    return lambda x, y: function(x, y, x[64])


def compare_orders(seed, monkeypatch):
    dtype = np.float32 if seed % 2 else np.int32
    arrays = (np.random.default_rng(seed).standard_normal((2, 1536)) * (1 if seed % 2 else 50)).astype(dtype)
    batched = launch(random_function(seed), *arrays).outputs
    monkeypatch.setattr(evaluate, "batches", in_program_order)
    for got, expected in zip(batched, launch(random_function(seed), *arrays).outputs, strict=True):
        np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("seed", range(30))
def test_random_functions(seed, monkeypatch):
    compare_orders(seed, monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(30, 250))
def test_more_random_functions(seed, monkeypatch):
    compare_orders(seed, monkeypatch)


@vf
def softmax(x, y, rows, chunks):
    value, top, total = Reg(DT.float), Reg(DT.float), Reg(DT.float)
    for row in a5.range(rows):
        top <<= -1e30
        total <<= 0
        for chunk in a5.range(chunks):
            value <<= x[(row * chunks + chunk) * 64]
            top <<= top.vmax(value)
        top <<= top.cmax().dup()
        for chunk in a5.range(chunks):
            value <<= x[(row * chunks + chunk) * 64]
            value <<= (value - top).exp()
            total += value
            y[(row * chunks + chunk) * 64] <<= value
        a5.vf_barrier(VfPipe.STORE, VfPipe.LOAD)
        total <<= total.cadd().dup()
        for chunk in a5.range(chunks):
            value <<= y[(row * chunks + chunk) * 64]
            y[(row * chunks + chunk) * 64] <<= value / total


@pytest.mark.parametrize(("rows", "chunks"), [(64, 2), (2, 64)])
def test_each_line_of_a_softmax_is_one_batch_whatever_the_trip_counts(rows, chunks, monkeypatch):
    found, batches = [], evaluate.batches
    monkeypatch.setattr(evaluate, "batches", lambda steps: found.append(batches(steps)) or found[-1])
    x = np.random.default_rng(0).standard_normal((rows, chunks * 64)).astype(np.float32)
    weights = np.exp(x.astype(np.float64))
    got = values(softmax, x, x, scalars=(rows, chunks))[1]
    np.testing.assert_allclose(got, weights / weights.sum(axis=1, keepdims=True), rtol=1e-5)
    assert [len(order) for order in found] == [16]  # the instructions in the text


@vf
def double_along(source, target):
    r = Reg(DT.float)
    for i in a5.range(4):
        r <<= source[i * 64]
        target[i * 64] <<= r * 2
        a5.vf_barrier(VfPipe.STORE, VfPipe.LOAD)


def test_overlapping_arguments_make_a_recurrence():
    got = values(lambda x: double_along(x, x[64]), np.ones((5, 64), np.float32))[0]
    assert got[:, 0].tolist() == [1, 2, 4, 8, 16]


def test_so_do_buffers_that_share_addresses():
    def aliased(x):
        a5.reset_cache()
        Tensor(DT.float, [1, 64], Position.UB)
        double_along(x, Tensor(DT.float, [4, 64], Position.UB))

    assert values(aliased, np.ones((5, 64), np.float32))[0][:, 0].tolist() == [1, 2, 4, 8, 16]


def test_calls_that_execute_the_same_share_one_analysis(monkeypatch):
    found, batches = [], evaluate.batches
    monkeypatch.setattr(evaluate, "batches", lambda steps: found.append(batches(steps)) or found[-1])

    @vf
    def ramp(target, level, count):
        r, mask = Reg(DT.float), MaskReg(DT.float)
        mask <<= count
        a5.dup(r, level * 2, mask)
        whole = MaskReg(DT.float)
        whole <<= level + 64
        target <<= whole * r

    def many(out):
        slots = a5.DBuff(DT.float, [1, 64], Position.UB)
        for i in a5.range(6):
            ramp(slots[i], i, i + 10)
            out[i : i + 1, :] <<= slots[i]

    row, lane = np.ogrid[:6, :64]
    np.testing.assert_array_equal(values(many, np.ones((6, 64), np.float32))[0], (lane < row + 10) * row * 2)
    assert len(found) == 1
