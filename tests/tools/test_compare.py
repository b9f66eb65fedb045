import numpy as np
import pytest

import ascendsim
from ascendsim import UsageError
from ascendsim.a2 import *


@kernel
def logarithm(x: GMTensor, y: GMTensor):
    tile = Tensor(DT.float, [1, 64], Position.UB)
    with auto_sync(), If(GetVecIdx() == 0):
        tile <<= x[:]
        ln(tile, tile)
        vmaxs(tile, tile, -100.0)
        y[:] <<= tile
    return y


@kernel
def straight_to_ub(a: GMTensor):
    l1, sums = Tensor(DT.half, [32, 32], Position.L1), Tensor(DT.float, [32, 32], Position.L0C)
    half = Tensor(DT.float, [16, 32], Position.UB)
    with auto_sync():
        l1 <<= a[:, :]
        matmul(sums, l1, l1)
        half <<= sums


def test_a_model_on_both_chips():
    comparison = ascendsim.compare("flash_attention", Sq=256, Skv=256, H=1)
    table = comparison.table
    assert table["device"].tolist() == ["910B3", "950PR_9589"] and table["correct"].all()
    assert table["tflops"].tolist() == pytest.approx(
        [4 * 256 * 256 * 128 / r.time_us / 1e6 for r in comparison.results]
    )
    assert table["max_difference"][0] == 0 and table["max_difference"][1] < 4e-3
    assert table["gm_bytes"][1] < table["gm_bytes"][0]
    top, bottom = comparison.plot_timeline().axes
    assert top.get_xlim() == pytest.approx(bottom.get_xlim()) and top.get_xlabel() == "µs"


def test_the_largest_difference_shows_flushed_subnormals():
    x = np.full(64, 1e-40, np.float32)
    table = ascendsim.compare(logarithm, x, np.zeros_like(x)).table
    assert table["max_difference"][1] == pytest.approx(100 + np.log(1e-40), rel=1e-4)


def test_a_refusal_is_a_row_with_the_reason():
    comparison = ascendsim.compare(straight_to_ub, np.ones((32, 32), np.float16))
    assert comparison.results[0] is None and comparison.results[1].cycles > 0
    assert "no path from L0C to UB" in comparison.table["reason"][0]
    assert "no path" in repr(comparison) and len(comparison.plot_timeline().axes) == 1


def test_a_host_function_runs_on_each_device_without_taking_one():
    x = np.ones(64, np.float32)
    comparison = ascendsim.compare(lambda: ascendsim.simulate(logarithm, x, x), devices=["b1", "b4"])
    assert [result.device.name for result in comparison.results] == ["910B1", "910B4"]


@pytest.mark.parametrize("keys", [{"Sq": -1}, {"Sqq": 1}, {"devices": ["a2", "a3"]}, {"tile_kv": "wide"}])
def test_a_bad_call_is_an_error_and_not_a_row(keys):
    with pytest.raises(UsageError):
        ascendsim.compare("flash_attention", **keys)
