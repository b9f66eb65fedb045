import ml_dtypes
import numpy as np
import pytest

from ascendsim import Placeholder, UsageError
from ascendsim.models import copy


@pytest.mark.parametrize("dst", ["ub", "l1"])
@pytest.mark.parametrize(
    ("dtype", "keys"),
    [
        (np.float16, {}),
        (np.float32, {"blocks": 3, "tile_rows": 4, "tile_cols": 20, "passes": 2, "col_slices": 2}),
        (ml_dtypes.bfloat16, {"blocks": 5, "cores": 1, "device": "351x"}),
        (np.int8, {"blocks": 1, "tile_cols": 64}),
    ],
)
def test_every_element_arrives(dtype, keys, dst):
    x = (30 * np.random.default_rng(0).standard_normal((19, 77))).astype(dtype)
    np.testing.assert_array_equal(copy.run(x, dst=dst, strict=True, **keys).outputs[0], x)


@pytest.mark.parametrize(("dst", "units"), [("ub", {"vec0", "vec1"}), ("l1", {"cube"})])
def test_timed_runs_only_load(dst, units):
    keys = {"blocks": 2, "tile_rows": 32, "tile_cols": 64, "passes": 3, "col_slices": 2}
    trace = copy.run(Placeholder((128, 255), "fp16"), mode="timing", dst=dst, **keys).trace
    assert (set(trace["pipe"]), set(trace.unit)) == ({"MTE2"}, units)
    assert len(trace) == 3 * 4 * 4
    assert trace.bytes.sum() == 3 * 128 * 255 * 2


def test_timing_with_store_gives_the_cycles_of_full():
    x = np.ones((40, 100), np.float16)
    assert copy.run(x, mode="timing", store=1).cycles == copy.run(x).cycles


def test_full_mode_needs_the_store():
    with pytest.raises(UsageError, match="store=0 leaves no values to check"):
        copy.run(np.ones((4, 4), np.float16), store=0)
