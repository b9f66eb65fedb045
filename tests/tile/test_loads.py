"""What a load or store takes on from its uses: zeros along K, a transpose, a higher rank, and its slots."""

import itertools

import numpy as np
import pytest
from support.tiles import DEVICES, check, load, normal, store

from ascendsim import KernelError, KernelWarning
from ascendsim import tile as at


def whole_numbers(*shape):
    return (normal(*shape) * 2).round().astype(np.float16)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("flip_a", "flip_b"), list(itertools.product([False, True], repeat=2)))
@pytest.mark.parametrize(("k", "places"), [(70, ("Auto", "Auto")), (48, ("L1", "L1")), (7, ("L0A", "L0B"))])
def test_a_ragged_k_is_filled_with_zeros(k, places, flip_a, flip_b, device):
    def operand(address, shape, offsets, size, place, flipped):
        step = -1 if flipped else 1
        loaded = at.copy_in(at.global_tensor(address, shape[::step]), offsets[::step], size[::step], place)
        return loaded.T if flipped else loaded

    @at.jit
    def product(a, b, c):
        acc = at.zeros_acc([32, 32])
        for start in range(0, k, 32):
            left = operand(a, [20, k], [0, start], [32, 32], places[0], flip_a)
            at.matmul_acc(acc, left, operand(b, [k, 27], [start, 0], [32, 32], places[1], flip_b))
        at.copy_out(acc, at.global_tensor(c, [20, 27]), [0, 0])

    a, b, c = whole_numbers(20, k), whole_numbers(k, 27), np.zeros((20, 27), np.float32)
    product[1](a.T if flip_a else a, b.T if flip_b else b, c, device=device, strict=True, poison=True)
    np.testing.assert_array_equal(c, a.astype(np.float64) @ b)


@pytest.mark.parametrize("device", DEVICES)
def test_a_ragged_k_that_a_loop_loads_ahead(device):
    @at.jit
    def gram(x, out):
        rows, acc = at.global_tensor(x, [16, 40]), at.zeros_acc([16, 16])
        ahead = at.copy_in(rows, [0, 0], [16, 32])
        for start in range(32, 96, 32):
            now, ahead = ahead, at.copy_in(rows, [0, start], [16, 32])
            at.matmul_acc(acc, now, now.T)
        store(acc, out)

    x, out = whole_numbers(16, 40), np.zeros((16, 16), np.float32)
    gram[1](x, out, device=device, strict=True, poison=True)
    np.testing.assert_array_equal(out, x.astype(np.float64) @ x.T)


@pytest.mark.parametrize(("m", "n"), [(20, 32), (32, 16)])
def test_m_and_n_are_not_filled(m, n):
    @at.jit
    def product(a, b, c):
        left = at.copy_in(at.global_tensor(a, [m, 10]), [0, 0], [32, 32])
        store(left @ at.copy_in(at.global_tensor(b, [10, n]), [0, 0], [32, 32]), c)

    with pytest.warns(KernelWarning, match="undefined-data"):
        product[1](whole_numbers(m, 10), whole_numbers(10, n), np.zeros((32, 32), np.float32))


@at.jit
def flip(x, out, shape: at.ConstExpr, order: at.ConstExpr, twice: at.ConstExpr = False):
    loaded = load(x, shape)
    if twice:
        store(loaded, x)
    store(loaded.transpose(*order).ravel(), out)


@pytest.mark.parametrize(
    ("shape", "order"), [((144, 256), (1, 0)), ((6, 48, 128), (2, 0, 1)), ((3, 4, 48, 64), (1, 3, 0, 2))]
)
def test_a_load_that_is_only_transposed_takes_one_tile_on_351x(shape, order):
    x = normal(*shape)  # 144 KiB
    out = np.zeros(x.size, np.float32)
    flip[1](x, out, shape, order, strict=True)
    np.testing.assert_array_equal(out, x.transpose(order).ravel())
    for how in ({"device": "a2"}, {"twice": True}):
        with pytest.raises(KernelError, match="UB needs"):
            flip[1](x, out, shape, order, **how)


@pytest.mark.parametrize("device", DEVICES)
def test_a_transposed_load_is_clipped_and_padded(device):
    @at.jit
    def kernel(x, out, pad: at.ConstExpr):
        store(at.copy_in(at.global_tensor(x, [5, 11]), [0, 0], [8, 16], pad_value=pad).T, out)

    x, out = normal(5, 11), np.zeros((16, 8), np.float32)
    kernel[1](x, out, 7, device=device, strict=True)
    np.testing.assert_array_equal(out, np.pad(x, ((0, 3), (0, 5)), constant_values=7).T)
    with pytest.warns(KernelWarning, match="undefined-data"):
        kernel[1](x, out, None, device=device)


def test_a_loop_too_short_to_unroll_has_one_slot():
    size = 18_000  # four slots of it overflow UB

    @at.jit
    def triple(x, out, passes: at.ConstExpr):
        for i in at.range(passes, unroll_factor=4):
            part = at.copy_in(at.global_tensor(x, [3 * size]), [i * size], [size])
            at.copy_out(part * 3, at.global_tensor(out, [3 * size]), [i * size])

    x, out = normal(3 * size), np.zeros(3 * size, np.float32)
    triple[1](x, out, 3, strict=True)
    np.testing.assert_array_equal(out, x * 3)
    with pytest.raises(KernelError, match="UB needs"):
        triple[1](x, out, 4)


def test_leading_sizes_of_one_may_exceed_the_tensors_rank():
    @at.jit
    def kernel(x, out, shape: at.ConstExpr):
        at.copy_out(load(x, [16]).reshape(shape), at.global_tensor(out, [20]), [8])

    x, out = normal(16), np.zeros(20, np.float32)
    kernel[1](x, out, [1, 1, 16], strict=True)
    np.testing.assert_array_equal(out, np.r_[np.zeros(8), x[:12]])
    with pytest.raises(ValueError, match="tensor has rank 1"):
        kernel[1](x, out, [2, 8])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("dtype", "index"), [(np.float16, np.int8), (np.int64, np.int16), (np.int8, np.int64)])
def test_reindex(dtype, index, device):
    x, positions = (normal(3, 32) * 30).astype(dtype), (np.arange(64) * 7 % 96).astype(index).reshape(2, 32)
    check(at.reindex, x.ravel()[positions], x, positions, device=device)
    positions[1, 5] = 96
    with pytest.raises(KernelError, match=r"holds 96, but .* has 96 elements"):
        check(at.reindex, x[:2], x, positions, device=device)


def test_get_value_reads_one_element():
    @at.jit
    def total(x, out, count):
        table, found = at.to_asc(load(x, [2, 8]) * 2), 0.0
        for i in range(1, count, 3):
            found += table.get_value(i)
        store(found, out, [1])

    x, out = np.arange(16, dtype=np.float32), np.zeros(1, np.float32)
    total[1](x, out, 16, strict=True)
    assert out[0] == 2 * (1 + 4 + 7 + 10 + 13)
    with pytest.raises(KernelError, match="elements of the tile"):
        total[1](x, out, 17)
    with pytest.raises(NotImplementedError, match=r"to_asc\(...\).set_value needs the vendor's compiler"):
        check(lambda a: at.to_asc(a).set_value(0, 1), x, x)
