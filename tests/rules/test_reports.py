"""The profile's cube utilisation, and the verdict on pipes that take turns."""

import numpy as np
import pytest
from support.kernels import run, staged, zeros

import ascendsim
from ascendsim.a2 import DT, DBuff, Position, Tensor, auto_sync, bar_all, exp, kernel, matmul, range


def test_cube_utilization_counts_the_launch_and_every_core():
    def square(x, y):
        product = Tensor(DT.float, [16, 16], Position.L0C)
        matmul(product, staged(x), staged(x))
        y <<= product

    result = run(square, zeros(16, 16, dtype=np.float16), zeros(16, 16), device="910B3", cores=2)
    row = result.profile().iloc[0]
    assert row["Duration(us)"] * 1800 > 1.2 * result.cycles
    assert row["cube_utilization(%)"] == pytest.approx(row["aic_total_cycles"] / (row["Duration(us)"] * 1800 * 0.2))


def stream(barriers, slots=DBuff, passes=12, work=2):
    """`barriers` says after which of the load, the work and the store each pass has one."""

    @kernel(mode="vec", block_dim=1)
    def rows(x, y):
        tiles = slots(DT.float, [1, 4096], Position.UB)
        with auto_sync():
            for i in range(passes):
                tile = tiles if slots is Tensor else tiles[i]
                tile <<= x[i, :]
                if "load" in barriers:
                    bar_all()
                for _ in range(work):
                    exp(tile, tile)
                if "work" in barriers:
                    bar_all()
                y[i, :] <<= tile
                if "store" in barriers:
                    bar_all()
            bar_all()
        return y

    return ascendsim.simulate(rows, zeros(passes, 4096), zeros(passes, 4096), mode="timing").verdict()


@pytest.mark.parametrize("slots", [Tensor, DBuff])
@pytest.mark.parametrize("barriers", ["load work store", "store"])
def test_barriers_that_make_pipes_take_turns_are_the_bound(barriers, slots):
    verdict = stream(barriers, slots)
    assert verdict.bound == "barrier" and "`bar_all()` at line" in verdict.summary
    assert not verdict.advice


def test_barriers_are_not_blamed_where_they_cost_little():
    assert stream("", Tensor).bound == "slot"
    assert stream("load work store", work=200).bound == "V"
    assert stream("load work store", passes=1).bound != "barrier"
