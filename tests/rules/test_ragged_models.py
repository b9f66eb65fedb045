"""The models that use the cube obey the chips' rules where their last tiles are short."""

import pytest

from ascendsim.models import attention_scores, copy, flash_attention, matmul, tile_attention, tile_matmul

RUNS = [
    (matmul, {"M": 160, "N": 200, "K": 100, "base_m": 128}),
    (matmul, {"M": 1, "N": 70, "K": 300}),
    (matmul, {"M": 161, "N": 130, "K": 70, "epilogue": "gelu"}),
    (matmul, {"M": 160, "N": 128, "K": 128, "base_m": 128, "epilogue": "relu", "c_via": "gm"}),
    (matmul, {"M": 145, "N": 33, "K": 90, "dtype": "int8"}),
    (attention_scores, {"B": 1, "H": 1, "Sq": 160, "Skv": 200, "D": 64}),
    (copy, {"rows": 150, "cols": 200, "dst": "l1", "store": 1}),
    (flash_attention, {"B": 1, "H": 1, "Sq": 160, "Skv": 200, "D": 80}),
    (tile_matmul, {"M": 17, "N": 40, "K": 300, "epilogue": "gelu"}),
    (tile_attention, {"B": 1, "H": 1, "Sq": 160, "Skv": 200, "D": 64}),
]


@pytest.mark.parametrize("device", ["a2", "351x"])
@pytest.mark.parametrize(("model", "keys"), RUNS, ids=lambda value: getattr(value, "__name__", "").rpartition(".")[2])
def test_right_and_clean(model, keys, device):
    assert model.MODEL.evaluate(keys, device, strict=True, cores=2).correct
