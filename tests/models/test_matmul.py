import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ascendsim import KernelError, Placeholder, UsageError, load_device
from ascendsim._validation.reader import read_rows
from ascendsim.models import matmul

TILE = {"base_m": 32, "base_n": 32, "base_k": 32}
PUBLISHED = {
    (row.launch.schedule, row.launch.dtype, row.launch.device): row.id
    for row in read_rows()
    if row.launch.family == "matmul"
}


def operands(m, n, k, dtype=np.float16):
    """Small whole numbers, whose products every type holds exactly."""
    rng = np.random.default_rng(0)
    return rng.integers(-2, 3, (m, k)).astype(dtype), rng.integers(-2, 3, (k, n)).astype(dtype)


def check(m, n, k, dtype=np.float16, **keys):
    a, b = operands(m, n, k, dtype)
    result = matmul.run(a, b, strict=True, check_v_barriers=True, **keys)
    expected = a.astype(np.float64) @ b.astype(np.float64)
    if keys.get("epilogue") == "gelu":
        expected = expected / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (expected + 0.044715 * expected**3)))
    elif keys.get("epilogue") == "relu":
        expected = np.maximum(expected, 0)
    rounded = 1e-3 * (keys.get("epilogue") == "gelu")
    np.testing.assert_allclose(result.outputs[0].astype(np.float64), expected, rtol=rounded, atol=rounded / 100)
    return result


def timed(m, n, k, dtype="fp16", **keys):
    return matmul.run(Placeholder((m, k), dtype), Placeholder((k, n), dtype), mode="timing", **keys)


def rows_of(result, op, core=0):
    trace = result.trace
    return trace[trace.op.astype(str).str.startswith(op) & (trace.core == core)]


@pytest.mark.slow
@pytest.mark.parametrize(("schedule", "dtype", "device"), PUBLISHED, ids=PUBLISHED.values())
def test_published_schedules_compute_the_product(schedule, dtype, device):
    check(273, 331, 1100, {"fp16": np.float16, "fp32": np.float32}[dtype], device=device, **dict(schedule))


@pytest.mark.parametrize("device", ["a2", "351x"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (17, 130, 65), (200, 3, 300)])
def test_default_schedule_takes_any_shape(shape, device):
    check(*shape, device=device)


@pytest.mark.parametrize("layout", ["nk", "kn", "nz"])
@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float32, np.int8, ml_dtypes.float8_e4m3fn])
def test_every_type_in_every_layout(dtype, layout):
    check(19, 37, 75, dtype, device="351x", b_layout=layout, step_ka=1, step_kb=2, blocks=1, **TILE)


@pytest.mark.parametrize(
    "keys",
    [
        {"core_m": 40, "core_n": 43, "m_passes": 2, "b_layout": "nz"},
        {"grid_m": 2, "grid_n": 3, "order": "swizzle", "swizzle_width": 2},
        {"swizzle_width": 2, "swizzle_dir": 0, "policy": "preload", "step_ka": 1, "step_kb": 1},
        {"swizzle_width": 3, "swizzle_dir": 1, "step_ka": 3, "step_kb": 2, "l1_bufs": 1, "l0ab_bufs": 1},
        {"order": "round_robin", "l0c_bufs": 2, "unit_flag": 0},
        {"epilogue": "gelu", "c_via": "gm", "out": "fp32"},
        {"epilogue": "gelu", "c_via": "ub", "device": "351x"},
        {"epilogue": "relu", "dtype": np.int8},
        {"epilogue": "gelu", "dtype": np.int8},
        {"c_via": "ub", "device": "351x"},
    ],
    ids=str,
)
def test_keys_combine(keys):
    check(65, 99, 110, blocks=3, **TILE, **keys)


def test_timing_gives_the_cycles_of_full():
    assert check(70, 80, 90).cycles == timed(70, 80, 90).cycles


def test_each_load_brings_its_steps():
    result = timed(32, 32, 256, step_ka=4, step_kb=2, **TILE)
    a_panel, b_panel = 32 * 128 * 2, 32 * 64 * 2
    assert list(rows_of(result, "gm_to_l1").bytes) == [a_panel, b_panel, b_panel] * 2
    assert len(rows_of(result, "mmad")) == 8


def test_regions_are_dealt_m_first():
    result = timed(64, 80, 32, core_m=32, core_n=64, **TILE)
    assert [rows_of(result, "l0c_to_gm", core).bytes.sum() // (32 * 2) for core in range(4)] == [64, 64, 16, 16]


def test_swizzle_turns_round_in_every_second_band():
    # The last row of tiles is 16 high and the last column 16 wide, so a store's size tells where it is.
    result = timed(48, 112, 32, blocks=1, swizzle_width=2, swizzle_dir=1, **TILE)
    assert list(rows_of(result, "l0c_to_gm").bytes // 512) == [4, 4, 2, 2, 2, 1, 4, 2]


def test_the_next_tile_loads_while_this_one_multiplies():
    result = timed(256, 256, 512, blocks=1, base_m=128, base_n=256, base_k=64, policy="preload")
    assert rows_of(result, "gm_to_l1").start.iloc[4] < rows_of(result, "mmad").end.iloc[7]


@pytest.mark.parametrize(("key", "slow", "fast"), [("l1_bufs", 1, 2), ("l0ab_bufs", 1, 2), ("unit_flag", 0, 1)])
def test_overlap_saves_time(key, slow, fast):
    def cycles(value):
        return timed(256, 256, 1024, blocks=1, base_m=128, base_n=256, l2="warm", **{key: value}).cycles

    assert cycles(fast) < cycles(slow)


def test_single_buffers_change_hands_together():
    result = timed(128, 256, 256, blocks=1, base_m=128, base_n=256, base_k=64, step_ka=1, step_kb=1, l1_bufs=1)
    loads, slices = rows_of(result, "gm_to_l1"), rows_of(result, "l1_to_l0")
    assert (slices.start.values[0::2] >= loads.end.values[1::2]).all()
    assert (loads.start.values[2::2] >= slices.end.values[1:-1:2]).all()


def test_steps_shrink_to_fit_l1():
    result = timed(128, 256, 4096, blocks=1, base_m=128, base_n=256, base_k=64, step_ka=64, step_kb=64)
    assert set(rows_of(result, "gm_to_l1").bytes) == {load_device("a2").l1_bytes // 4}


def test_a_tile_too_large_for_l0c_is_refused():
    with pytest.raises(KernelError, match="L0C"):
        timed(512, 512, 64, base_m=256, base_n=256)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"base_m": 100}, "base_m=100: input should be a multiple of 16"),
        ({"c_via": "ub"}, "c_via=ub: 910B3 has no path from L0C to UB. Use c_via=gm"),
        ({"out": "int32"}, "out=int32: must be fp16, bf16 or fp32"),
        ({"core_m": 16, "grid_m": 2}, "core_m=16 cuts 64 into 4 regions, but grid_m is 2"),
        ({"bas_m": 16}, "Did you mean 'base_m'"),
    ],
)
def test_bad_keys_are_named(keys, message):
    with pytest.raises(UsageError, match=message):
        timed(64, 64, 64, **keys)


def test_inner_sizes_must_agree():
    with pytest.raises(UsageError, match=r"a has shape \[4, 8\] and b has \[4, 8\]"):
        matmul.run(np.zeros((4, 8), np.float16), np.zeros((4, 8), np.float16))


def test_reference_gelu_matches_a_known_value():
    assert matmul.reference(np.ones((1, 1)), np.ones((1, 1)), "gelu").item() == pytest.approx(0.841192, abs=1e-6)


@pytest.mark.parametrize("device", ["a2", "351x"])
@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    sizes=st.tuples(st.integers(1, 3), st.integers(1, 70), st.integers(1, 150), st.integers(1, 900)),
    dtype=st.sampled_from([np.int8, np.float16]),
    scales=st.tuples(*[st.sampled_from([None, "number", "shared", "each"])] * 2),
    out=st.sampled_from(["fp16", "bf16", "fp32"]),
    epilogue=st.sampled_from(["none", "relu"]),
    split_k=st.sampled_from([1, 2, 5]),
    b_layout=st.sampled_from(["nk", "kn", "nz"]),
)
def test_batches_parts_and_scales_combine(device, sizes, dtype, scales, out, epilogue, **keys):
    (batch, m, n, k), rng = sizes, np.random.default_rng(0)
    a, b = rng.integers(-3, 4, (batch, m, k)).astype(dtype), rng.integers(-3, 4, (batch, k, n)).astype(dtype)
    by_row, by_column = (
        {None: None, "number": 0.3, "shared": each[0], "each": each}[kind]
        for kind, each in zip(scales, (rng.uniform(-1, 1, (batch, size)).astype("f") for size in (m, n)), strict=True)
    )
    expected = np.einsum(
        "bmk,bkn,bm,bn->bmn",
        a.astype(float),
        b.astype(float),
        *(np.broadcast_to(1.0 if s is None else s, (batch, size)) for s, size in ((by_row, m), (by_column, n))),
        optimize=True,
    ).clip(0 if epilogue == "relu" else -np.inf)
    asked = {"scale_a": by_row, "scale_b": by_column, "epilogue": epilogue}
    result = matmul.run(a, b, out=out, device=device, cores=3, strict=True, check_v_barriers=True, **asked, **keys)
    rtol = {"fp16": 2**-10, "bf16": 2**-7, "fp32": 1e-6}[out]
    np.testing.assert_allclose(result.outputs[0].astype(float), expected, rtol=rtol, atol=1e-7)
    np.testing.assert_allclose(matmul.reference(a, b, **asked), expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("device", ["a2", "351x"])
def test_parts_of_integer_sums_add_up_exactly(device):
    a, b = np.full((3, 2001), 127, np.int8), np.full((2001, 5), -127, np.int8)
    result = matmul.run(a, b, split_k=6, device=device, strict=True)
    assert result.schedule["split_k"] == 6 and (result.outputs[0] == -127 * 127 * 2001).all()


@pytest.mark.parametrize("device", ["a2", "351x"])
def test_a_long_k_is_split_unasked_where_that_is_quicker(device):
    chosen = timed(128, 128, 32768, device=device)
    assert chosen.schedule["split_k"] > 1
    assert chosen.time_us < 0.8 * timed(128, 128, 32768, device=device, split_k=1).time_us
    assert timed(1024, 1024, 512, device=device).schedule["split_k"] == 1


def test_a_small_product_launches_few_cores_where_each_costs_time():
    assert timed(64, 64, 64).schedule["blocks"] == 1


def test_rows_too_long_for_one_load_come_one_at_a_time():
    check(3, 2, 65_600, np.int8, split_k=1, step_ka=16, step_kb=16)
    check(2, 65_600, 3, b_layout="kn")


def test_int8_with_a_16_bit_result_is_scaled_on_the_command_line():
    keys = {"M": 20, "N": 30, "K": 600, "dtype": "int8", "batch": 2}
    scaled, plain = (matmul.MODEL.evaluate(keys | more) for more in ({"out": "bf16"}, {}))
    assert scaled.correct and plain.correct and plain.result.outputs[0].dtype == np.int32
    assert np.abs(scaled.result.outputs[0]).max() < np.abs(plain.result.outputs[0]).max() / 10


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"scale_b": np.ones(3, np.float32)}, r"scale_b must be a number or have shape \[64\], not \[3\]"),
        ({"scale_a": np.ones(64, np.float16)}, "scale_a must be float32"),
        ({"scale_a": float("nan")}, "scale_a must be finite"),
        ({"scale_a": 2, "out": "int32"}, "int32 for int8 without scales"),
        ({"split_k": 2, "c_via": "ub", "device": "351x"}, "c_via=ub: with split_k"),
    ],
)
def test_bad_scales_and_parts_are_named(keys, message):
    with pytest.raises(UsageError, match=message):
        timed(64, 64, 512, "int8", **keys)


def test_batches_must_agree():
    with pytest.raises(UsageError, match=r"a has shape \[2, 4, 8\] and b has \[3, 8, 4\]"):
        matmul.run(np.zeros((2, 4, 8), np.float16), np.zeros((3, 8, 4), np.float16))
