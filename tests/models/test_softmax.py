"""Softmax gives the right values for narrow, wide and very long rows."""

import ml_dtypes
import numpy as np
import pytest

from ascendsim import UsageError
from ascendsim.models import softmax


def check(x, rtol, **keywords):
    out = softmax.run(x, strict=True, **keywords).outputs[0]
    weights = np.exp(x.astype(np.float64) - float(x.max()))
    expected = weights / weights.sum(-1, keepdims=True)
    assert (out.shape, out.dtype) == (x.shape, x.dtype)
    np.testing.assert_allclose(out.astype(np.float64), expected, rtol=rtol, atol=1e-7)
    np.testing.assert_allclose(softmax.reference(x), expected, rtol=1e-12)


def logits(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@pytest.mark.parametrize("device", ["a2", "351x"])
@pytest.mark.parametrize("shape", [(7,), (37, 1), (2, 3, 100), (70, 512), (19, 1500), (3, 20001)])
def test_shapes(device, shape):
    check(logits(*shape), 1e-5, device=device, cores=2)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float16, 2**-10), (ml_dtypes.bfloat16, 2**-7)])
def test_narrow_types(dtype, rtol):
    check(logits(21, 200).astype(dtype), rtol, cores=2)


@pytest.mark.parametrize("tile", [8192, 100])
def test_very_negative_and_masked_logits(tile):
    x = logits(9, 250) - 1000
    x[:, :120] = -np.inf
    check(x, 1e-5, tile=tile, tile_rows=2, blocks=3, bufs=1, cores=1)


@pytest.mark.parametrize("tile", [8192, 64])
def test_padding_weighs_nothing_even_beside_the_lowest_float(tile):
    check(np.full((2, 100), np.finfo(np.float32).min), 1e-6, tile=tile)


def test_bad_inputs_are_refused():
    with pytest.raises(UsageError, match="x must be float32 or float16 or bfloat16"):
        softmax.run(np.ones((2, 2), np.int32))
    with pytest.raises(UsageError, match="tile_rows=0"):
        softmax.run(logits(2, 2), tile_rows=0)
