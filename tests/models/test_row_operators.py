"""RMSNorm, SwiGLU, RoPE and softmax against float64, in every arrangement of their shared stages."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ascendsim import Placeholder, UsageError, load_device
from ascendsim.models import rms_norm, rope, softmax, swiglu

CHECKED = {"strict": True, "check_v_barriers": True, "poison": True}
RTOL = {np.float16: 2**-10, ml_dtypes.bfloat16: 2**-7, np.float32: 1e-5}
CHIPS = [{"device": "a2"}, {"device": "351x"}, {"device": "351x", "vector": "ub"}]


def normal(dtype, *shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def case(model, dtype, rows, cols):
    """The inputs, and the answer worked out here."""
    if model is rope:
        heads, half = 1 + cols % 7, 1 + cols % 100
        x, angles = normal(dtype, rows, heads, 2 * half), normal(float, rows, half)
        cos, sin = np.cos(angles).astype(dtype), np.sin(angles).astype(dtype)
        turned = (x[..., :half].astype(float) + 1j * x[..., half:].astype(float)) * (
            cos.astype(float) + 1j * sin.astype(float)
        )[:, None]
        return (x, cos, sin), np.concatenate([turned.real, turned.imag], axis=-1)
    x = normal(dtype, rows, cols * (2 if model is swiglu else 1))
    wide = x.astype(float)
    if model is swiglu:
        return (x,), wide[:, :cols] / (1 + np.exp(-wide[:, :cols])) * wide[:, cols:]
    if model is softmax:
        return (x,), np.exp(wide) / np.exp(wide).sum(axis=1, keepdims=True)
    gamma = normal(dtype, cols)
    return (x, gamma), wide / np.sqrt((wide**2).sum(axis=1, keepdims=True) / cols + 1e-6) * gamma.astype(float)


def check(model, dtype, rows, cols, **keys):
    inputs, expected = case(model, dtype, rows, cols)
    result = model.run(*inputs, **CHECKED, **keys)
    assert (result.outputs[0].dtype, result.outputs[0].shape) == (dtype, expected.shape)
    atol = 1e-6 if model is rope else 2**-24 * (dtype is np.float16)
    np.testing.assert_allclose(result.outputs[0].astype(float), expected, rtol=RTOL[dtype], atol=atol)
    np.testing.assert_allclose(model.reference(*inputs), expected, rtol=1e-9, atol=1e-12)
    return result


@pytest.mark.parametrize("model", [rms_norm, rope, softmax, swiglu], ids=lambda model: model.MODEL.name)
@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    chip=st.sampled_from(CHIPS),
    dtype=st.sampled_from(list(RTOL)),
    rows=st.integers(1, 20),
    cols=st.sampled_from([1, 63, 64, 67, 200, 1000, 2049]),
    splits=st.sampled_from([None, None, 2, 5]),
    tile=st.sampled_from([None, None, 64, 333]),
    blocks=st.sampled_from([None, 1, 3]),
    bufs=st.integers(1, 3),
)
def test_any_schedule_gives_the_values(model, chip, dtype, rows, cols, **keys):
    check(model, dtype, rows, cols, cores=2, **chip, **keys)


@pytest.mark.parametrize("device", ["a2", "351x"])
@pytest.mark.parametrize("model", [rms_norm, softmax, swiglu], ids=lambda model: model.MODEL.name)
def test_one_long_row_is_shared_among_cores(model, device):
    result = check(model, ml_dtypes.bfloat16, 1, 150_001, device=device, cores=4)
    assert result.schedule["splits"] == 8 and result.schedule["vector"] == {"a2": "ub", "351x": "registers"}[device]


@pytest.mark.parametrize("chip", CHIPS, ids=str)
def test_many_short_rows_in_one_tile(chip):
    check(rope, np.float16, 600, 14, cores=1, blocks=1, tile_rows=150, **chip)
    check(swiglu, np.float16, 500, 5, cores=1, blocks=1, tile_rows=248, **chip)


@pytest.mark.parametrize("chip", CHIPS, ids=str)
def test_known_values(chip):
    def run(model, *inputs, **keywords):
        return model.run(*(np.array(x, np.float32) for x in inputs), strict=True, **keywords, **chip).outputs[0]

    assert run(rms_norm, [[[3, 4]], [[0, 0]]], [1, 2], eps=3.5).tolist() == [[[0.75, 2]], [[0, 0]]]
    assert run(swiglu, [0, 200, -200, 5, 2, 7]).tolist() == [0, 400, 0]
    assert run(rope, [[1, 2, 3, 4]], [0, 1], [1, 0]).tolist() == [[-3, 2, 1, 4]]


@pytest.mark.parametrize("chip", CHIPS, ids=str)
def test_weights_and_angles_may_be_float32(chip):
    for model in rms_norm, rope:
        (x, *others), expected = case(model, np.float16, 5, 130)
        out = model.run(x, *(each.astype(np.float32) for each in others), **CHECKED, **chip).outputs[0]
        np.testing.assert_allclose(out, expected, rtol=2**-10, atol=1e-6)


@pytest.mark.parametrize("device", ["a2", "351x"])
@pytest.mark.parametrize("model", [rms_norm, rope, softmax, swiglu], ids=lambda model: model.MODEL.name)
def test_a_large_problem_nears_the_hbm_floor(model, device):
    sizes = {"H": 32, "D": 128} if model is rope else {"cols": 4096}
    result = model.MODEL.evaluate({"rows": 2048, "dtype": "fp32", **sizes}, device, "estimate", trace=False).result
    floor_us = 2048 * 4096 * 4 / result.device.gm.hbm_read_tbps / 1e6  # the result stays in L2
    assert floor_us < result.cycles / result.device.clock_mhz < 1.3 * floor_us


def test_defaults_follow_the_chip():
    small = load_device("a2", ub_bytes=32 << 10)
    assert check(rms_norm, np.float16, 4, 4096, device=small, cores=1).schedule["tile"] < 2048
    decode = rms_norm.MODEL.evaluate({"rows": 8, "cols": 1024}, mode="timing").result
    spread = rms_norm.MODEL.evaluate({"rows": 8, "cols": 1024, "blocks": 8}, mode="timing").result
    assert decode.time_us < spread.time_us  # a core costs more to launch than it saves


X = Placeholder((4, 2, 8), "fp16")


@pytest.mark.parametrize(
    ("model", "inputs", "keys", "message"),
    [
        (rms_norm, (X, Placeholder(7, "fp16")), {}, "gamma must be as long as the last axis of x"),
        (rms_norm, (X, Placeholder(8, "bf16")), {}, "gamma must be float16 or float32"),
        (rms_norm, (X, Placeholder(8, "fp16")), {"eps": -1}, "eps=-1"),
        (swiglu, (Placeholder((4, 7), "fp16"),), {}, "x must have a last axis of even length"),
        (swiglu, (X,), {"vector": "registers"}, "vector=registers: 910B3 has no register unit"),
        (rope, (X, Placeholder((4, 4), "fp16"), Placeholder((4, 8), "fp16")), {}, r"sin must have shape \[4, 4\]"),
        (rope, (Placeholder((4, 7), "fp16"), X, X), {}, "even D"),
        (softmax, (X,), {"splits": 65}, "splits=65"),
    ],
)
def test_a_bad_argument_is_named(model, inputs, keys, message):
    with pytest.raises(UsageError, match=message):
        model.run(*inputs, mode="timing", **keys)
