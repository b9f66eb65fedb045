import ml_dtypes
import numpy as np
import pytest

from ascendsim import KernelError, Placeholder, UsageError
from ascendsim.models import add


def timed(count, **keys):
    x = Placeholder((count,), "fp16")
    return add.run(x, x, mode="timing", blocks=1, **keys)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.int32])
@pytest.mark.parametrize(
    ("shape", "keys"),
    [
        ((), {}),
        ((3, 5, 701), {"device": "351x", "blocks": 3}),
        ((7, 333), {"blocks": 3, "tile": 100, "bufs": 1, "bank_conflict": 0, "l2_bypass": 1}),
        ((9000,), {"blocks": 30, "cores": 2, "tile": 128, "bufs": 3, "bank_conflict": 1}),
        ((70001,), {"blocks": 1, "tile": 100000, "bufs": 1, "device": "351x"}),
    ],
)
def test_sums_are_correctly_rounded(shape, keys, dtype):
    x, y = (np.asarray(100 * np.random.default_rng(seed).standard_normal(shape)).astype(dtype) for seed in (0, 1))
    (z,) = add.run(x, y, strict=True, check_v_barriers=True, **keys).outputs
    assert z.shape == shape
    np.testing.assert_array_equal(z, (x.astype(np.float64) + y.astype(np.float64)).astype(dtype))


def test_one_block_uses_one_vector_core():
    trace = timed(4 * 4096, tile=4096).trace
    assert set(zip(trace.core, trace.unit, strict=True)) == {(0, "vec0")}
    assert trace["pipe"].value_counts()[["MTE2", "V", "MTE3"]].tolist() == [8, 4, 4]


def test_a_bank_conflict_costs_a_cycle_for_each_repeat():
    def cycles(conflict):
        return timed(16256, tile=16256, bank_conflict=conflict).utilisation.busy_cycles["vec0", "V"]

    assert cycles(1) - cycles(0) == pytest.approx(127, abs=2)


def test_two_buffers_beat_one():
    assert timed(8 * 4096, tile=4096, bufs=2).cycles < timed(8 * 4096, tile=4096, bufs=1).cycles


@pytest.mark.parametrize("bufs", [300, 100_000])
def test_too_many_buffers_do_not_fit(bufs):
    with pytest.raises(KernelError, match="UB needs"):
        timed(4096, bufs=bufs)


def test_shapes_must_agree():
    with pytest.raises(UsageError, match=r"x and y must have one shape, not \[2, 3\] and \[3, 2\]"):
        add.run(np.zeros((2, 3), np.float16), np.zeros((3, 2), np.float16))
