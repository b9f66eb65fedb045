"""The cube-to-vec kernel: its values, its buffers and its ping-pong."""

import numpy as np
import pytest

from ascendsim import Placeholder, UsageError
from ascendsim.models import attention_scores


@pytest.mark.parametrize("device", ["a2", "351x"])
@pytest.mark.parametrize(("Sq", "Skv", "D"), [(256, 256, 128), (130, 193, 64), (1, 10, 128)])
def test_each_tile_is_exponentiated_against_its_own_row_maxima(device, Sq, Skv, D):
    generator = np.random.default_rng(0)
    q, k = (generator.standard_normal((1, 2, rows, D)).astype(np.float16) for rows in (Sq, Skv))
    out = attention_scores.run(q, k, device=device, cores=2, strict=True).outputs[0]
    scores = np.einsum("bhqd,bhkd->bhqk", q.astype(np.float64), k.astype(np.float64)) / D**0.5
    for key in range(0, Skv, 128):
        tile = scores[..., key : key + 128]
        np.testing.assert_allclose(out[..., key : key + 128], np.exp(tile - tile.max(-1, keepdims=True)), atol=1e-3)
    np.testing.assert_allclose(out, attention_scores.reference(q, k), atol=1e-3)


def timed(**keywords):
    q, k = (Placeholder((1, 1, rows, 128), np.float16) for rows in (128, 1024))
    return attention_scores.run(q, k, device="a2", mode="timing", cores=1, **keywords)


def test_the_buffers_are_those_of_the_published_capacity_table():
    """CANNBot's "a2 Cube-to-Vec Pattern" lists these for 128 x 128 tiles and D = 128, with UB as about 66 KB."""
    buffers = timed().memory_map()
    used_kb = (buffers.groupby("space")["total_bytes"].sum() / 1024).to_dict()
    assert used_kb.items() >= {"L1": 128, "L0C": 128, "L0A": 64, "L0B": 64, "UB": 66.25}.items()


def test_the_cube_runs_as_far_ahead_as_the_workspace_has_slots():
    for slots in (1, 2):
        trace = timed(cv_slots=slots).trace
        stores = trace[trace["pipe"] == "FIX"]
        loads = trace[(trace.unit == "vec0") & (trace["pipe"] == "MTE2")]
        assert (stores.start.values[slots:] >= loads.end.values[:-slots]).all()
    assert (stores.start.values[1:] < loads.end.values[:-1]).any()


def test_mismatched_inputs_are_refused():
    with pytest.raises(UsageError, match=r"k must be \[1, 1, Skv, 64\]"):
        attention_scores.run(np.ones((1, 1, 4, 64), np.float16), np.ones((1, 1, 4, 32), np.float16))
