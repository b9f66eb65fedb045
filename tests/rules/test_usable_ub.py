"""351x keeps the top 8 KB of UB from a kernel."""

from pathlib import Path

import numpy as np
import pytest
from support.kernels import refusal, run, zeros

import ascendsim
import ascendsim.tile as asctile
from ascendsim.a2 import *


def holding(kb, device):
    def body(x):
        tile = Tensor(DT.float, [kb, 256], Position.UB)
        tile <<= x

    return [(d.code, d.severity) for d in run(body, zeros(1, 256), device=device).diagnostics]


def test_the_reserve_is_a_warning_and_can_be_released():
    assert holding(248, "351x") == holding(192, "a2") == []
    assert holding(249, "351x") == holding(256, "351x") == [("capacity", "warning")]
    assert holding(256, ascendsim.load_device("351x", ub_reserved_bytes=0)) == []
    assert refusal(holding, 257, "351x").code == "capacity"


def test_a_device_file_without_the_key_has_its_architectures_reserve():
    old = Path(__file__).parents[1] / "formats" / "device-v1.toml"
    assert [ascendsim.load_device(name).usable_ub_bytes >> 10 for name in ("a2", "351x", old)] == [192, 248, 248]


@pytest.mark.parametrize(("kb", "codes"), [(248, []), (252, ["capacity"])])
def test_a_tile_kernel_takes_the_reserve_only_if_it_must(kb, codes):
    @asctile.jit
    def copy(x: asctile.GlobalAddress, y: asctile.GlobalAddress):
        source, target = asctile.global_tensor(x, [kb * 256]), asctile.global_tensor(y, [kb * 256])
        asctile.copy_out(asctile.copy_in(source, [0], [kb * 256]), target, [0])

    x = np.arange(kb * 256, dtype=np.float32)
    result = ascendsim.simulate(copy, x, np.zeros_like(x), device="351x", cores=1)
    assert [d.code for d in result.diagnostics if d.severity == "warning"] == codes
