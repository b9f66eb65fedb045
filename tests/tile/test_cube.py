"""Products, accumulators, and the hand-offs between cube and vec."""

import numpy as np
import pytest
from support.tiles import DEVICES, check, load, normal, store

from ascendsim import tile as at

pytestmark = pytest.mark.parametrize("device", DEVICES)


def wide(*arrays):
    return [array.astype(np.float64) for array in arrays]


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_products_with_bias_and_transposes(dtype, device):
    arrays = normal(24, 10, dtype=dtype), normal(21, 24, dtype=dtype), normal(21)
    a, b, bias = wide(*arrays)
    check(lambda a, b, c: at.relu(at.matmul(a.T, b.T, c)), np.maximum(a.T @ b.T + bias, 0), *arrays, device=device)
    check(lambda a, b: b.to("L0A").T.T @ a.to("L1"), b @ a, *arrays[:2], device=device)


def test_a_chain_through_l1_and_ub(device):
    x = normal(32, 32, dtype=np.float16) / 4
    (a,) = wide(x)
    check(lambda t: (t @ t).to(at.float16) @ t, a @ a @ a, x, atol=5e-3, device=device)
    check(lambda t: ((t @ t) + 1).to(at.float16) @ (t * 2).T, (a @ a + 1) @ (2 * a.T), x, atol=1e-2, device=device)
    check(lambda t: at.concat(t @ t, t @ t.T, dim=1), np.hstack([a @ a, a @ a.T]), x, device=device)


@at.jit
def step(acc, a, b):
    at.matmul_acc(acc, a, b)
    return acc


@pytest.mark.parametrize("depth", [0, 80])
def test_an_accumulator_starts_at_its_bias(depth, device):
    @at.jit
    def kernel(a, b, bias, out, depth):
        left, right = load(a, [48, 80], location="L1"), at.global_tensor(b, [80, 40])
        column = at.block_idx() * 32
        acc = at.zeros_acc([48, 32], at.float32, bias=at.copy_in(at.global_tensor(bias, [40]), [column], [32], "BT"))
        for k in at.range(0, depth, 16, unroll_factor=2):
            part = at.copy(left, [0, k], [48, 16], at.TensorLocation.L0A)
            acc = step(acc, part, at.copy_in(right, [k, column], [16, 32], at.TensorLocation.L0B))
        at.copy_out(acc.to(at.float16), at.global_tensor(out, [48, 40]), [0, column])

    arrays = normal(48, 80, dtype=np.float16), normal(80, 40, dtype=np.float16), normal(40, dtype=np.float16)
    out = np.zeros((48, 40), np.float16)
    result = kernel[2](*arrays, out, depth, device=device, strict=True)
    a, b, bias = wide(*arrays)
    np.testing.assert_allclose(out, a[:, :depth] @ b[:depth] + bias, atol=0.02)
    assert set(result.trace.unit) == {"cube"}


def test_a_loop_carries_a_prefetched_tile_and_a_sum_of_products(device):
    @at.jit
    def kernel(x, out):
        rows = at.global_tensor(x, [48, 16])
        ahead, total = at.copy_in(rows, [0, 0], [16, 16], "L1"), at.zeros_acc([16, 16], at.float32)
        for i in range(3):
            total = total + ahead.T @ ahead
            ahead = at.copy_in(rows, [16 * i + 16, 0], [16, 16], "L1")
        store(total, out)

    x, out = normal(48, 16, dtype=np.float16), np.zeros((16, 16), np.float32)
    kernel[1](x, out, device=device, strict=True)
    np.testing.assert_allclose(out, wide(x.T)[0] @ x, atol=1e-4)


@pytest.mark.parametrize("size", [16, 128])
def test_more_hand_offs_than_flag_ids_or_memory(size, device):
    @at.jit
    def kernel(x, out):
        a = value = load(x, [size, size])
        for _ in range(2):
            for _ in at.static_range(9):
                value = at.tanh(value @ a).to(at.float16)
        at.copy_out(value, at.global_tensor(out, [2 * size, size]), [at.block_idx() * size, 0])

    x, out = np.eye(size, dtype=np.float16)[::-1], np.zeros((2 * size, size), np.float16)
    kernel[2](x, out, device=device, strict=True, cores=1)
    expected = x.astype(np.float64)
    for _ in range(18):
        expected = np.tanh(expected @ x)
    np.testing.assert_allclose(out, np.vstack([expected] * 2), atol=2e-3)


@pytest.mark.parametrize("axis", "MN")
def test_explicit_split_and_join(axis, device):
    @at.jit(cv_ratio=2)
    def kernel(x, out):
        a = load(x, [32, 32])
        half = at.copy(a @ a, location="UB", distrib=at.DistribMode[f"SplitBy{axis}"])
        assert half.shape == ((16, 32) if axis == "M" else (32, 16))
        half = (half + at.sub_block_idx()).to(at.float16)
        store(at.copy(half, location="L1", split=at.SplitMode[f"JoinBy{axis}"]) @ a, out)

    x, out = normal(32, 32, dtype=np.float16) / 4, np.zeros((32, 32), np.float32)
    kernel[1](x, out, device=device, strict=True)
    (a,), lane = wide(x), np.arange(32) // 16
    np.testing.assert_allclose(out, (a @ a + (lane[:, None] if axis == "M" else lane)) @ a, atol=0.01)


@pytest.mark.parametrize("lane", [0, 1])
def test_a_whole_tile_on_one_sub_block(lane, device):
    @at.jit(cv_ratio=2)
    def kernel(x, out):
        a = load(x, [16, 16])
        store(at.copy(a @ a, location="UB", distrib=at.DistribMode[f"FullVec{lane}"]) * 2, out)

    x, out = normal(16, 16, dtype=np.float16), np.zeros((16, 16), np.float32)
    trace = kernel[1](x, out, device=device, strict=True).trace
    np.testing.assert_allclose(out, 2 * wide(x)[0] @ x, atol=1e-4)
    assert set(trace.unit) == {"cube", f"vec{lane}"}
