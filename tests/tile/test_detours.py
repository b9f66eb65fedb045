"""What the lowering does where a chip lacks an instruction, a field's width or the top of UB."""

from contextlib import nullcontext

import ml_dtypes
import numpy as np
import pytest
from support.tiles import DEVICES, compute, load, normal, store

from ascendsim import KernelWarning
from ascendsim import tile as at

BF16 = ml_dtypes.bfloat16


def steps(function, x, dtype, device):
    """The vector instructions for a function of one tile."""

    @at.jit
    def kernel(x_ptr, out):
        store(function(load(x_ptr, x.shape)), out)

    result = kernel[1](x, np.zeros(x.shape, dtype), device=device, strict=True)
    assert not result.diagnostics
    return " ".join(result.trace.query("pipe == 'V'").op)


@pytest.mark.parametrize(
    ("function", "source", "target", "on_351x", "on_a2"),
    [
        (lambda a: a + a, BF16, BF16, "add", "cast add cast"),
        (lambda a: a + a, np.int64, np.int64, "add", "lib_add"),
        (lambda a: a & a, np.int32, np.int32, "vand", "vand"),
        (lambda a: a / a, np.int32, np.int32, "div", "int_div"),
        (abs, np.int32, np.int32, "abs", "muls vmax"),
        (at.rsqrt, np.float32, np.float32, "rsqrt", "sqrt dup div"),
        (lambda a: a, np.float32, np.int8, "cast cast cast", "cast cast cast"),
        (lambda a: a, BF16, np.float16, "cast", "cast cast"),
        (lambda a: a, np.int32, np.float16, "cast cast", "cast cast"),
        (lambda a: a, np.int32, BF16, "lib_cast", "lib_cast"),  # through float it would round twice
    ],
)
def test_the_steps_on_each_chip(function, source, target, on_351x, on_a2):
    assert [steps(function, np.ones(64, source), target, device) for device in DEVICES] == [on_351x, on_a2]


def test_a_wider_copy_that_does_not_fit_is_left_to_the_library():
    assert steps(lambda a: a + a, np.ones(40_000, BF16), BF16, "a2") == "lib_add"


@pytest.mark.parametrize(
    ("function", "reference", "dtype", "rows", "device"),
    [
        (at.rsqrt, lambda x: x**-0.5, np.float32, 192, "a2"),
        (lambda a: a - a.max(1, keep_dims=True), lambda x: x - x.max(1, keepdims=True), np.int16, 224, "a2"),
        (lambda a: a - a.max(1, keep_dims=True), lambda x: x - x.max(1, keepdims=True), BF16, 320, "351x"),
    ],
)
def test_a_detour_that_does_not_fit_is_left_to_the_library(function, reference, dtype, rows, device):
    x = np.random.default_rng(0).integers(1, 200, (rows, 256)).astype(dtype)
    got = compute(function, x, like=x, device=device)
    np.testing.assert_allclose(got.astype(np.float64), reference(x.astype(np.float64)), rtol=1e-6)


def test_where_keeps_clear_of_its_scratch_on_a2():
    @at.jit
    def clamp(x, size: at.ConstExpr):
        values = load(x, [size])
        store(at.where(values > 0, values, 0), x)

    # At 9 bytes an element this would reach the scratch, so it must work in place, at 5.
    x = normal(21_504)
    expected = np.maximum(x, 0)
    clamp[1](x, x.size, device="a2", strict=True)
    np.testing.assert_array_equal(x, expected)
    with pytest.warns(KernelWarning, match="as scratch"):
        clamp[1](normal(38_400), 38_400, device="a2")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("location", ["Auto", "UB", "L1", "BT"])
def test_a_bfloat16_bias(location, device):
    @at.jit
    def kernel(a, b, bias, out):
        for start in at.range(at.block_idx() * 32, 150, 64, unroll_factor=2):
            row = at.copy_in(at.global_tensor(bias, [150]), [start], [32], location)
            right = at.copy_in(at.global_tensor(b, [16, 150]), [0, start], [16, 32])
            at.copy_out(at.matmul(load(a, [16, 16]), right, row), at.global_tensor(out, [16, 150]), [0, start])

    a, b, bias = (normal(*shape, dtype=BF16) for shape in [(16, 16), (16, 150), (150,)])
    out = np.zeros((16, 150), np.float32)
    assert len(kernel[2](a, b, bias, out, device=device, strict=True).outputs) == 1
    np.testing.assert_allclose(out, a.astype(np.float64) @ b.astype(np.float64) + bias.astype(np.float64), atol=1e-5)


@pytest.mark.parametrize("device", DEVICES)
def test_a_float32_product_feeds_the_next(device):
    @at.jit
    def fifth_power(x, out):
        power = load(x, [24, 24], location="L1")
        for _ in range(2):
            power = (power @ power).to("L1")
        store(power @ load(x, [24, 24]), out)

    x, out = normal(24, 24) / 4, np.zeros((24, 24), np.float32)
    result = fifth_power[1](x, out, device=device, strict=True)
    np.testing.assert_allclose(out, np.linalg.matrix_power(x.astype(np.float64), 5), atol=1e-4)
    assert [found.code for found in result.diagnostics] == ["gm-route"] * (device == "a2")


@pytest.mark.parametrize("device", DEVICES)
def test_rows_too_far_apart_for_one_load_into_l1(device):
    @at.jit
    def gram(x, out, k):
        part = at.copy_in(at.global_tensor(x, [5, k]), [0, k - 20], [16, 32])
        at.copy_out(part @ part.T, at.global_tensor(out, [5, 5]), [0, 0])

    x, out = normal(5, 65_536, dtype=np.float16), np.zeros((5, 5), np.float32)
    gram[1](x, out, x.shape[1], device=device, strict=True, poison=True)
    np.testing.assert_allclose(out, x[:, -20:].astype(np.float64) @ x[:, -20:].T, atol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
def test_more_rows_than_a_move_has_bursts(device):
    @at.jit
    def kernel(x, out):
        store(load(x, [4100, 8]), out)

    x, out = normal(4100, 8), np.zeros((4100, 8), np.float32)
    kernel[1](x, out, device=device, strict=True)
    np.testing.assert_array_equal(out, x)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("mode", [at.SplitMode.SplitByM, at.SplitMode.SplitByN])
def test_a_split_copy_that_clamps_and_converts(mode, device):
    @at.jit(cv_ratio=2)
    def kernel(a, b, out):
        with at.cv_strategy(mode):
            store((load(a, [22, 16]) @ load(b, [16, 96])).relu().to(at.float16) + 1, out)

    a, b = ((normal(*shape) * 2).round().astype(np.float16) for shape in [(22, 16), (16, 96)])
    out = np.zeros((22, 96), np.float16)
    kernel[1](a, b, out, device=device, strict=True)
    np.testing.assert_array_equal(out, np.maximum(a.astype(np.float64) @ b, 0) + 1)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64, np.float16, BF16, np.float32])
def test_atomics_are_clean_but_for_int64(dtype, device):
    @at.jit
    def kernel(x, out):
        at.atomic_add(load(x, [32]), at.global_tensor(out, [32]), [0])

    x, out = np.arange(32).astype(dtype), np.ones(32, dtype)
    with pytest.warns(KernelWarning, match="atomic store") if dtype is np.int64 else nullcontext():
        kernel[2](x, out, device=device, strict=dtype is not np.int64)
    np.testing.assert_array_equal(out.astype(np.float64), 1 + 2 * np.arange(32))
