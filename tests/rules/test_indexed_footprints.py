"""Where addresses are data, the checks go by the bytes that were really touched."""

import numpy as np
import pytest
from support.kernels import codes, refusal, zeros

import ascendsim
from ascendsim.a2 import gather, unwatch_ub, watch_ub
from ascendsim.a5 import *

UB = Position.UB
one_vec = kernel(mode="vec", block_dim=1)


@vf()
def gather_in_registers(dst, table, index):
    at, values = Reg(DT.uint32), Reg(DT.float)
    at <<= index
    values.ub_gather(table, at)
    dst <<= values


@vf()
def scatter_in_registers(table, src, index):
    at, values = Reg(DT.uint32), Reg(DT.float)
    at <<= index
    values <<= src
    reg_to_ub_scatter(table, values, at)


# The gather, the scatter, and what an index is multiplied by.
FORMS = {"UB": (gather, scatter, 4), "registers": (gather_in_registers, scatter_in_registers, 1)}
forms = pytest.mark.parametrize("form", FORMS)


def indices(form, *last):
    """A row for each of `last`: the first 63 elements backwards, and then that one."""
    return np.uint32([[*np.arange(63)[::-1], each] for each in last]) * FORMS[form][2]


def tensors():
    return Tensor(DT.float, [2, 64], UB), Tensor(DT.float, [1, 64], UB), Tensor(DT.uint32, [1, 64], UB)


def launch(body, *args, device="351x"):
    return ascendsim.simulate(one_vec(body), *args, device=device)


@forms
@pytest.mark.parametrize("scatters", [False, True])
@pytest.mark.parametrize("load_first", [False, True])
@pytest.mark.parametrize(
    ("last", "expected"), [([63], set()), ([64], {"race"}), ([63, 64, 63], {"race"}), ([63] * 3, set())]
)
def test_the_other_half_of_a_table_may_be_loaded_meanwhile(form, scatters, load_first, last, expected):
    def body(x, at):
        table, dense, _ = tensors()
        index = Tensor(DT.uint32, [len(last), 64], UB)
        table <<= x[:, :]
        dense <<= x[:1, :]
        index <<= at[:, :]
        bar_all()
        if load_first:
            table[1:, :] <<= x[1:, :]
        for row in range(len(last)):
            FORMS[form][scatters](*(dense, table)[:: -1 if scatters else 1], index[row : row + 1, :])
        if not load_first:
            table[1:, :] <<= x[1:, :]

    assert codes(launch(body, zeros(2, 64), indices(form, *last))) == expected


@pytest.mark.parametrize(("first", "expected"), [(63, set()), (64, {"race"})])
def test_a_race_is_remembered_over_many_different_offsets(first, expected):
    rows = np.random.default_rng(0).integers(0, 64, (200, 64)).astype(np.uint32)
    rows[0, 0] = first

    def body(x, at):
        (table, dense, _), index = tensors(), Tensor(DT.uint32, [1, 64], UB)
        every = Tensor(DT.uint32, [200, 64], UB)
        table <<= x[:, :]
        every <<= at[:, :]
        bar_all()
        for row in range(200):
            index <<= every[row : row + 1, :]
            gather(dense, table, index)
        table[1:, :] <<= x[1:, :]

    assert codes(launch(body, zeros(2, 64), 4 * rows)) == expected


@forms
@pytest.mark.parametrize(("last", "expected"), [(63, set()), (64, {"undefined-data"})])
def test_a_scatter_defines_only_what_it_writes(form, last, expected):
    def body(x, at, y):
        table, dense, index = tensors()
        with auto_sync():
            dense <<= x[:, :]
            index <<= at[:, :]
            FORMS[form][1](table, dense, index)
            y[:, :] <<= table[:1, :]
        return y

    assert codes(launch(body, zeros(1, 64), indices(form, last), zeros(1, 64))) == expected


@forms
@pytest.mark.parametrize("last", [63, 70])
def test_a_gather_is_blamed_only_for_the_undefined_bytes_that_it_reads(form, last):
    def body(x, at, y):
        table, dense, index = tensors()
        with auto_sync():
            table[:1, :] <<= x[:, :]
            index <<= at[:, :]
            FORMS[form][0](dense, table, index)
            y[:, :] <<= dense
        return y

    found = launch(body, zeros(1, 64), indices(form, last), zeros(1, 64)).diagnostics
    assert ["reads bytes 280 to 284 of" in each.message for each in found] == [True] * (last == 70)


@forms
def test_a_scatter_is_not_blamed_for_an_infinity_that_it_left_alone(form):
    def body(x, at, y):
        table, dense, index = tensors()
        with auto_sync():
            dup(table, -np.inf)
            dense <<= x[:, :]
            index <<= at[:, :]
            FORMS[form][1](table, dense, index)
            y[:, :] <<= table
        return y

    result = launch(body, zeros(1, 64), indices(form, 63), zeros(2, 64))
    assert np.isinf(result.outputs[0][1]).all() and not result.diagnostics


def test_the_ub_watch_sees_the_real_offsets():
    def body(x, at):
        table, dense, index = tensors()
        with auto_sync():
            table <<= x[:, :]
            index <<= at[:, :]
            watch_ub(table[1:, :])
            gather(dense, table, index)
            unwatch_ub()

    assert not launch(body, zeros(2, 64), indices("UB", 63), device="a2").diagnostics
    assert refusal(launch, body, zeros(2, 64), indices("UB", 64), device="a2").code == "ub-watch"


@pytest.mark.parametrize(("last", "expected"), [(63, set()), (64, {"race"})])
@pytest.mark.parametrize("order", ["store gather", "gather store", "scatter load", "load scatter"])
def test_inside_a_register_function_only_real_offsets_race(order, last, expected):
    @vf()
    def both(table, index):
        at, ones, first, second = Reg(DT.uint32), Reg(DT.float), Reg(DT.float), Reg(DT.float)
        at <<= index
        ones <<= 1.0
        steps = {
            "store": lambda: table[1:, :].__ilshift__(ones),
            "load": lambda: first.__ilshift__(table[1:, :]),
            "gather": lambda: second.ub_gather(table, at),
            "scatter": lambda: reg_to_ub_scatter(table, ones, at),
        }
        for name in order.split():
            steps[name]()

    def body(x, at):
        table, _, index = tensors()
        with auto_sync():
            table <<= x[:, :]
            index <<= at[:, :]
            both(table, index)

    assert codes(launch(body, zeros(2, 64), indices("registers", last))) == expected
