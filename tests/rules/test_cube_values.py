"""What FIX and HF32 keep of the numbers that they are given."""

from pathlib import Path

import numpy as np
import pytest
from support.kernels import run, staged, zeros

from ascendsim.a2 import *


def stored(dtype, device="351x", **how):
    """What FIX makes of a sum of 32, and what is said of it."""

    def body(out, x):
        a, sums = staged(x), Tensor(DT.float, [16, 16], Position.L0C)
        matmul(sums, a, a)
        l0c_to_gm_nz2nd(out, sums, **{name: Var(value) for name, value in how.items()})

    result = run(body, zeros(16, 16, dtype=dtype), np.ones((16, 32), np.float16), device=device)
    return float(result.outputs[0][0, 0]), [(d.code, d.severity) for d in result.diagnostics]


@pytest.mark.parametrize(
    ("scale", "kept"),
    [(1 + 2**-10, 1 + 2**-10), (1 + 2**-10 - 2**-20, 1), (-(1 + 2**-9 - 2**-20), -(1 + 2**-10)), (0.1, 1638 / 16384)],
)
def test_the_scale_is_cut_to_ten_fraction_bits(scale, kept):
    assert stored(np.float32, scale=scale) == (32 * kept, [] if scale == kept else [("fix-scale", "note")])


@pytest.mark.parametrize(
    ("scale", "legal"), [(0.0, True), (2.0**-126, True), (2.0**-127, False), (np.inf, False), (np.nan, False)]
)
def test_the_scale_is_a_normal_number(scale, legal):
    assert (("unsupported", "warning") in stored(np.float32, scale=scale)[1]) != legal


@pytest.mark.parametrize("device", ["a2", "351x"])
@pytest.mark.parametrize(
    ("dtype", "offset", "value", "legal"),
    [
        (np.int8, -40, -8, True),
        (np.uint8, 200, 232, True),
        (np.uint8, 255, 255, True),
        (np.int8, -256, -128, True),
        (np.int8, 256, -128, False),
        (np.int8, 515, 35, False),
        (np.int8, 2.75, 34, False),
        (np.float16, 3, 32, False),
    ],
)
def test_the_offset_has_nine_bits_and_is_for_8_bit_integers(dtype, offset, value, legal, device):
    assert stored(dtype, device, offset=offset) == (value, [] if legal else [("unsupported", "warning")])


@pytest.mark.parametrize(("pitch", "legal"), [(16, True), (15, False)])
def test_the_rows_of_a_store_do_not_overlap(pitch, legal):
    assert (("unsupported", "warning") in stored(np.float32, N_dst=pitch)[1]) != legal


@pytest.mark.parametrize(
    ("device", "bits"), [("a2", 11), ("351x", 10), (Path(__file__).parents[1] / "formats" / "device-v1.toml", 10)]
)
def test_hf32_rounds_to_the_chips_fraction_bits(device, bits):
    def body(out, x, eye):
        sums = Tensor(DT.float, [16, 16], Position.L0C)
        mmad(sums, staged(staged(x), Position.L0A), staged(staged(eye), Position.L0B), hf32=True)
        out <<= sums

    x = zeros(16, 16)
    x[0, :3] = 1 + np.array([1, 0.375, 0.625]) * 2.0**-bits
    out = run(body, zeros(16, 16), x, np.eye(16, dtype=np.float32), device=device, strict=True).outputs[0]
    assert out[0, :3].tolist() == [1 + 2.0**-bits, 1, 1 + 2.0**-bits]
