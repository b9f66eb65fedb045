"""The two models in the tile language, against their float64 references."""

import numpy as np
import pytest
from support.tiles import DEVICES, normal

from ascendsim import UsageError
from ascendsim.models import tile_attention, tile_matmul

pytestmark = pytest.mark.parametrize("device", DEVICES)


@pytest.mark.parametrize(
    "keys",
    [
        {"M": 200, "N": 300, "K": 150},
        {"M": 256, "N": 512, "K": 64, "dtype": "bf16", "split": "n"},
        {"M": 161, "N": 259, "K": 131, "dtype": "bf16"},
        {"M": 33, "N": 17, "K": 300, "dtype": "fp32", "epilogue": "relu"},
    ],
)
def test_matmul(keys, device):
    assert tile_matmul.MODEL.evaluate(keys, device, strict=True, cores=2).correct


def test_matmul_without_a_bias(device):
    a, b = normal(20, 30, dtype=np.float16), normal(30, 40, dtype=np.float16)
    result = tile_matmul.run(a, b, epilogue="none", device=device, strict=True)
    np.testing.assert_allclose(result.outputs[0], a.astype(np.float64) @ b, atol=0.02)
    with pytest.raises(UsageError, match=r"bias must have shape \[40\]"):
        tile_matmul.run(a, b, normal(41), device=device)


@pytest.mark.parametrize(
    "keys",
    [
        {"H": 2, "Sq": 256, "Skv": 512},
        {"H": 2, "Hkv": 1, "Sq": 200, "Skv": 450, "causal": True},
        {"B": 2, "H": 1, "Sq": 70, "Skv": 300, "D": 64, "dtype": "bf16"},
        {"H": 1, "Sq": 150, "Skv": 20, "D": 256, "causal": True},
    ],
)
def test_attention(keys, device):
    assert tile_attention.MODEL.evaluate(keys, device, strict=True, cores=2).correct
