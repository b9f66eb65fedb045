"""The range around a time, and the doubts beside it."""

import json

import numpy as np
import pytest

from ascendsim import Placeholder, load_device
from ascendsim._validation.validate import published_rows
from ascendsim._views.ranges import MeasuredRun, MeasuredRuns, Traits, measured_runs
from ascendsim.models import add, flash_attention, matmul

STREAM = Traits("a2", "", "", 0.0, 0.1, 0.9)


def runs(ratios, traits=STREAM, time_us=100.0):
    return [MeasuredRun("", "", time_us * ratio, time_us, traits) for ratio in ratios]


def streamed(device="a2", rows=2048):
    x = Placeholder((rows, 4096), "fp16")
    return add.run(x, x, device=device, mode="estimate")


def test_the_range_holds_four_fifths_of_like_runs():
    far = runs(np.linspace(2, 3, 40), STREAM._replace(arch="351x", hbm=0.1), 5.0)
    like = runs([*np.linspace(1, 1.5, 50), *1 / np.linspace(1, 1.5, 50)])
    assert MeasuredRuns(like + far).range_us(STREAM, 100) == pytest.approx((100 / 1.4, 140), abs=1)


def test_every_published_row_has_an_error_behind_the_ranges():
    assert {run.id: run.measured_us for run in measured_runs().runs} == pytest.approx(
        {row.id: row.measured_us for row in published_rows()}, abs=0.01
    )


def test_a_guess_is_named_only_where_it_decides():
    assert streamed().doubts == []
    (doubt,) = streamed("910B4").doubts
    assert doubt.startswith("gm.hbm_read_tbps is a guess")


@pytest.mark.slow
def test_a_fitted_rate_is_named_beside_a_measured_one_that_is_fuller():
    """S and P cross L2 at six bytes a score, which nearly fills its rate for writes."""
    q, k = Placeholder((1, 1, 2560, 128), "fp16"), Placeholder((1, 1, 8192, 128), "fp16")
    doubts = flash_attention.run(q, k, k, mode="estimate").doubts
    assert any(doubt.startswith("gm.l2_write_tbps is fitted") for doubt in doubts)


def test_what_nobody_measured_is_said():
    a, x = Placeholder((64, 64), "fp32"), Placeholder((8, 64), "fp16")
    assert "covers float on the cube of 351x" in matmul.run(a, a, device="351x", mode="timing").doubts[0]
    assert "covers the vendor's add on a2" in add.run(x, x, mode="timing", implementation="vendor").doubts[0]
    assert any("its own clock_mhz" in doubt for doubt in streamed(load_device("a2", clock_mhz=900), 8).doubts)
    assert not MeasuredRuns(runs([1.0])).has_near(STREAM, 1000)


@pytest.mark.parametrize("command", ["run", "compare"])
def test_json_has_the_range_and_the_doubts(command, cli):
    document = json.loads(cli(command, "add", "rows=8", "--mode", "timing", "--json").out)
    for run in [document] if command == "run" else document:
        assert run["low_us"] <= run["time_us"] <= run["high_us"]
        assert run["low_us"] < run["high_us"]
        assert isinstance(run["doubts"], list)
