"""cv_strategy: each sub-block holds, computes and stores its half."""

import contextlib
import random

import numpy as np
import pytest
from support.tiles import DEVICES, load, normal, store

import ascendsim
from ascendsim import tile as asctile

BY_M, BY_N = asctile.SplitMode.SplitByM, asctile.SplitMode.SplitByN
A, B = normal(32, 48, dtype=np.float16) / 4, normal(48, 64, dtype=np.float16)
PRODUCT = A.astype(np.float64) @ B


def rows_at(result, unit, text):
    trace = result.trace[result.trace.unit == unit]
    with open(__file__) as source:
        lines = [number for number, line in enumerate(source, 1) if line.strip().startswith(text)]
    return trace[trace.line.isin(lines)]


@pytest.mark.parametrize("device", DEVICES)
def test_the_manuals_example_of_a_split_by_m(device):
    @asctile.jit(cv_ratio=2)
    def kernel(a_ptr, b_ptr, input_ptr, output_ptr):
        a, b = load(a_ptr, [32, 48]), load(b_ptr, [48, 64])
        input_tensor = asctile.global_tensor(input_ptr, [32, 64])
        output_tensor = asctile.global_tensor(output_ptr, [32, 128])
        addend = asctile.copy_in(input_tensor, offsets=[0, 0], shape=[32, 64])
        with asctile.cv_strategy(asctile.SplitMode.SplitByM):
            matmul = asctile.copy(a @ b, location="UB")
            elwise = (matmul + addend) * 3
            reduce = elwise.sum(1)
            rshape = reduce.expand_dims(1)
            brcast = rshape.broadcast_to(32, 128)
            asctile.copy_out(brcast, output_tensor, [0, 0])
            assert (matmul.shape, reduce.shape, rshape.shape) == ((32, 64), (32,), (32, 1))

    addend, out = normal(32, 64), np.zeros((32, 128), np.float32)
    result = kernel[1](A, B, addend, out, device=device, strict=True)
    np.testing.assert_allclose(out, np.broadcast_to(((PRODUCT + addend) * 3).sum(1)[:, None], out.shape), atol=1e-3)
    for unit in ("vec0", "vec1"):
        assert rows_at(result, unit, "elwise =").bytes.tolist() == [16 * 64 * 4] * 2
        assert rows_at(result, unit, "reduce =").bytes.tolist() == [16 * 64 * 4] + [16 * 8 * 4] * (device == "a2")
        assert rows_at(result, unit, "brcast =").query("op == 'vcopy'").bytes.sum() == 16 * 128 * 4
        assert rows_at(result, unit, "asctile.copy_out(brcast").bytes.tolist() == [16 * 128 * 4]
    assert [d.code for d in result.diagnostics] == ["gm-route"] * (device == "a2")


@pytest.mark.parametrize("device", DEVICES)
def test_the_manuals_example_of_a_split_by_n(device):
    @asctile.jit(cv_ratio=2)
    def kernel(a_ptr, b_ptr, output_ptr, square_ptr):
        a, b = load(a_ptr, [32, 48]), load(b_ptr, [48, 64])
        output_tensor = asctile.global_tensor(output_ptr, [32, 64])
        with asctile.cv_strategy(asctile.SplitMode.SplitByN):
            c_l0 = asctile.matmul(a, b)
            c_ub = c_l0.to("UB") * 3.0
            asctile.copy_out(c_ub, output_tensor, [0, 0])
        c_l1 = asctile.copy(c_ub, location=asctile.TensorLocation.L1)
        store(c_l1 @ c_l1.T, square_ptr)

    out, square = np.zeros((32, 64), np.float32), np.zeros((32, 32), np.float32)
    result = kernel[1](A, B, out, square, device=device, strict=True)
    np.testing.assert_allclose(out, PRODUCT * 3, atol=1e-4)
    np.testing.assert_allclose(square, PRODUCT @ PRODUCT.T * 9, rtol=1e-5, atol=1e-2)
    for unit in ("vec0", "vec1"):
        for text in ("c_ub =", "asctile.copy_out(c_ub", "c_l1 ="):
            assert set(rows_at(result, unit, text).bytes) == {32 * 32 * 4}


def random_chain(seed):
    """Steps as (on tiles, on arrays), from [M, N] to [M, N]. A tile's lines are its rows or its columns."""
    rng = random.Random(seed)
    steps = []
    for _ in range(rng.randint(2, 6)):
        c, dtype = rng.uniform(-2, 2), rng.choice(["float32", "float32", "int32"])
        choices = [
            lambda xp, x, whole, line, across, c=c: x * c + 1,
            lambda xp, x, whole, line, across, c=c: xp.tanh(c - x),
            lambda xp, x, whole, line, across: whole - x,
            lambda xp, x, whole, line, across: xp.maximum(x, line) + across,
            lambda xp, x, whole, line, across, c=c: xp.where(whole > c / 2, x, c),
            lambda xp, x, whole, line, across, c=c: x + xp.full(x.shape, c),
            lambda xp, x, whole, line, across, t=dtype: x + xp.cast(xp.cast(whole * 4, t), "float32"),
            lambda xp, x, whole, line, across: x / (xp.abs(whole) + 1),
        ]
        steps.append(rng.choice(choices))
    return steps


class Numpy:
    cast = staticmethod(lambda x, dtype: x.astype(dtype).astype(np.float64))

    def __getattr__(self, name):
        return getattr(np, name)


def across_the_other_axis(xp, x, axis, seed):
    """Reduces each line, takes the result through the reshape family, and broadcasts it back."""
    name = random.Random(seed).choice(["sum", "max", "min"])
    if xp is asctile:
        reduced = getattr(x, name)(1 - axis, keep_dims=bool(seed % 2)).ravel().expand_dims(1 - axis)
        return x - (reduced.broadcast_to(x.shape) if seed % 3 else reduced) / 8
    return x - getattr(x, name)(1 - axis, keepdims=True) / 8


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(s, marks=pytest.mark.slow) for s in range(4, 40))])
def test_random_chains_agree_however_they_are_split(seed):
    rng = random.Random(seed)
    m, n, steps = rng.choice([2, 16, 22, 40]), rng.choice([32, 96, 160]), random_chain(seed)
    a, b, whole = normal(m, 16, dtype=np.float16), normal(16, n, dtype=np.float16), normal(m, n)
    line, across = normal(n), normal(m, seed=1)

    def chain(xp, x, *operands, axis):
        for i, step in enumerate(steps):
            x = step(xp, x, *operands)
            x = x if axis is None or i % 2 else across_the_other_axis(xp, x, axis, seed + i)
        return x

    @asctile.jit(cv_ratio=2)
    def kernel(a, b, whole, line, across, out, mode: asctile.ConstExpr, axis: asctile.ConstExpr):
        for i in asctile.range(3, unroll_factor=1 + seed % 2):
            operands = load(whole, [m, n]), load(line, [n]), load(across, [m]).expand_dims(1)
            with asctile.cv_strategy(mode) if mode else contextlib.nullcontext():
                x = chain(asctile, (load(a, [m, 16]) @ load(b, [16, n])).to("UB"), *operands, axis=axis)
            asctile.copy_out(x, asctile.global_tensor(out, [3, m, n]), [i, 0, 0])

    # Element-wise chains split either way; one with reductions splits along the axis that they keep.
    for axis, modes in ((None, (BY_M, BY_N, None)), (0, (BY_M, None)), (1, (BY_N, None))):
        expected = chain(Numpy(), a.astype(np.float64) @ b, whole, line, across[:, None], axis=axis)
        for mode in modes:
            for device in DEVICES:
                out = np.zeros((3, m, n), np.float32)
                kernel[1](a, b, whole, line, across, out, mode, axis, device=device, strict=True)
                np.testing.assert_allclose(out, [expected] * 3, atol=1e-4 * max(np.abs(expected).max(), 10))


@pytest.mark.parametrize("device", DEVICES)
def test_the_split_halves_the_v_time_of_each_sub_block(device):
    @asctile.jit(cv_ratio=2)
    def kernel(a, b, out, mode: asctile.ConstExpr):
        with asctile.cv_strategy(mode) if mode else contextlib.nullcontext():
            x = load(a, [128, 16]) @ load(b, [16, 128])
            for _ in asctile.static_range(4):
                x = asctile.erf(asctile.exp(x) * 0.5)
            store(x, out)

    shapes = [ascendsim.Placeholder(*spec) for spec in (((128, 16), "fp16"), ((16, 128), "fp16"), ((128, 128), "fp32"))]
    whole, *halved = (
        ascendsim.simulate(kernel, *shapes, mode, device=device, mode="timing", cores=1) for mode in (None, BY_M, BY_N)
    )
    for result in halved:
        for unit in ("vec0", "vec1"):
            share = result.utilisation.busy_cycles[unit, "V"] / whole.utilisation.busy_cycles[unit, "V"]
            assert 0.45 < share < 0.6
        assert result.cycles < 0.7 * whole.cycles


@pytest.mark.parametrize("device", DEVICES)
def test_a_loop_around_two_blocks_carries_split_state(device):
    @asctile.jit(cv_ratio=2)
    def kernel(a, b, start, out):
        best = load(start, [32])
        for i in range(3):
            with asctile.cv_strategy(BY_M):
                best = asctile.maximum(best, (load(a, [32, 48]) @ load(b, [48, 64]) * i).max(1))
            with asctile.cv_strategy(BY_M):
                best = best + 1
        block = asctile.block_idx() / asctile.sub_block_num()
        asctile.copy_out(best, asctile.global_tensor(out, [2, 32]), [block, 0])

    expected, out = normal(32) * 4, np.zeros((2, 32), np.float32)
    kernel[2](A, B, expected, out, device=device, strict=True)
    for i in range(3):
        expected = np.maximum(expected, (PRODUCT * i).max(1)) + 1
    np.testing.assert_allclose(out, [expected] * 2, atol=1e-4)


@pytest.mark.parametrize(("device", "mode"), list(zip(DEVICES, (BY_M, BY_N), strict=True)))
def test_whole_loads_are_ordered_with_a_split_store_to_the_same_place(device, mode):
    @asctile.jit(cv_ratio=2)
    def kernel(a_ptr, b_ptr, c_ptr, out_ptr):
        with asctile.cv_strategy(mode):
            store(load(a_ptr, [32, 48]) @ load(b_ptr, [48, 64]) + load(c_ptr, [32, 64]), c_ptr)
        store(load(c_ptr, [32, 64]).sum(0), out_ptr)

    c, out = normal(32, 64), np.zeros(64, np.float32)
    expected = (PRODUCT + c).sum(0)
    kernel[1](A, B, c, out, device=device, strict=True)
    np.testing.assert_allclose(out, expected, atol=1e-3)
