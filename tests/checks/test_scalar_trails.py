"""A NaN or an infinity keeps its origin on the way through a scalar."""

import math

import numpy as np
import pytest
from support.kernels import on_ub, zeros
from support.tiles import load, store

import ascendsim
from ascendsim import tile as at
from ascendsim._streams.workload import ProgramWorkload
from ascendsim.a2 import DT, Var, dup, ln, muls, scalar_sqrt


def found(result):
    return [d.message.partition(" that reaches")[0] for d in result.diagnostics if d.code == "non-finite"]


def through_scalar(value, step, first=None):
    def body(x, y):
        if first:
            first(y, x)
        number = Var(0.0, DT.float)
        number <<= (y if first else x)[:, :1]
        dup(x, 1.0)
        muls(y, x, step(number))

    return on_ub(body, np.full((1, 64), value, np.float32), zeros(1, 64))[-1]


@pytest.mark.parametrize(
    ("value", "step", "first", "expected"),
    [
        (-1, lambda v: v * 2.0 + 1.0, ln, ["ln makes a NaN"]),
        (0, lambda v: v, ln, ["ln makes an infinity"]),
        (0, lambda v: 1.0 / v, None, ["a scalar div makes an infinity"]),
        (-4, lambda v: 1.0 / scalar_sqrt(v), None, ["a scalar sqrt makes a NaN"]),
        (2, lambda v: 1.0 / v, ln, []),
        (math.nan, lambda v: 1.0 / v, ln, []),  # it was passed in
        (0, lambda v: -math.inf, ln, []),  # a constant, though the kernel has read an infinity of its own making
        (1, lambda v: v * math.inf, None, []),
    ],
)
def test_the_maker_is_named_unless_the_value_was_given(value, step, first, expected):
    assert found(through_scalar(value, step, first)) == expected


def test_a_workload_with_no_account_of_its_scalars_still_follows_reads(monkeypatch):
    monkeypatch.setattr(ProgramWorkload, "scalar_trail", lambda *_: None)
    assert found(through_scalar(-1, lambda v: v * 2.0, ln)) == ["ln makes a NaN"]
    assert found(through_scalar(-1, scalar_sqrt)) == ["a scalar operation makes a NaN"]
    assert found(through_scalar(1, lambda v: math.inf)) == []


@pytest.mark.filterwarnings("ignore", category=ascendsim.KernelWarning)
@pytest.mark.parametrize(("value", "expected"), [(-2, ["ln makes a NaN"]), (2, [])])
def test_a_tile_reduced_to_a_scalar(value, expected):
    @at.jit
    def shift(x, out):
        tile = load(x, [128])
        store(tile - at.log(tile).max(), out)

    assert found(shift[1](np.full(128, value, np.float32), zeros(128))) == expected
