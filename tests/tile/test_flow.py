"""Run-time scalars, and the names that loops and branches rebind."""

import numpy as np
import pytest
from support.tiles import load, normal, store

import ascendsim
from ascendsim import tile as at


def scalars(function, *args):
    """What a @jit function returns for run-time integers, which it gets from GM."""

    @at.jit
    def kernel(x, out):
        results = function(*(at.copy_in(at.global_tensor(x, [len(args)]), [i]) for i in at.static_range(len(args))))
        for i, value in enumerate(results):
            at.copy_out(value, at.global_tensor(out, [8]), [i])
        counts.append(len(results))

    counts, out = [], np.zeros(8, np.float32)
    kernel[1](np.array(args, np.int32), out, strict=True)
    return out[: counts[0]].tolist()


def test_integer_division_rounds_toward_zero():
    @at.jit
    def divide(a, b):
        return a / b, a // b, a % b, at.ceildiv(-a, b), a.to(at.float32) / 2.0, min(a, b, 1), max(a, b), sum([a, b])

    assert scalars(divide, -7, 2) == [-3, -3, -1, 4, -3.5, -7, 2, -5]


@pytest.mark.parametrize("n", [0, 1, 6, 27])
def test_control_flow_means_what_it_does_in_python(n):
    def walk(n):
        a, b, odd, steps = 0, 1, 0, 0
        for i in range(n):
            if i == 20:
                break
            a, b = b, a + b
            if i % 2 == 0 or not 2 < i < 9:
                continue
            odd += i
        while n > 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        if steps > 8:
            return a, odd, -steps
        elif steps != 0 and 8 // steps == 1:
            odd = 100
        return a, odd, steps

    assert scalars(at.jit(walk), n) == list(walk(n))


@pytest.mark.parametrize("passes", [0, 1, 4])
@pytest.mark.parametrize("unroll", [1, 3])
def test_tiles_are_carried_through_loops_and_branches(passes, unroll):
    def mix(x, loop, passes):
        a, b, history = x, x * 0 + 1, [x, x]
        for i in loop(passes):
            a, b = b, a + b
            for _ in loop(2):
                if i % 2 == 0:
                    b = b * 0.5
                else:
                    history[0] = history[1] + b
            history[1] = a
        return a + 2 * b + 3 * history[0] + 4 * history[1] + x

    @at.jit
    def kernel(x, out, passes):
        store(at.jit(mix)(load(x, [32]), lambda n: at.range(n, unroll_factor=unroll), passes), out)

    x, out = normal(32), np.zeros(32, np.float32)
    kernel[1](x, out, passes, strict=True)
    np.testing.assert_allclose(out, mix(x.astype(np.float64), range, passes), atol=1e-5)


def test_an_address_is_carried_and_a_name_may_be_used_again_for_another_shape():
    @at.jit
    def kernel(x, out):
        part = total = at.zeros([8], at.float32)
        for _ in range(3):
            part = load(x, [2, 8])
            total += part.sum(0)
            x += 16
        store(total, out)

    x, out = normal(6, 8), np.zeros(8, np.float32)
    kernel[1](x, out, strict=True)
    np.testing.assert_allclose(out, x.sum(0), atol=1e-5)


def test_print_and_assert_act_only_with_debug(capsys):
    @at.jit
    def kernel(x, n):
        print("first", n, load(x, [2]), sep="|")
        assert n < 3, "n is too large"

    x = np.array([1, 2], np.int32)
    kernel[1](x, 5)
    assert capsys.readouterr().out == ""
    kernel[1](x, 2, debug=True)
    assert capsys.readouterr().out == "first|2|[1 2]\n"
    with pytest.raises(ascendsim.KernelError, match="n is too large"):
        kernel[1](x, 5, debug=True)


def test_an_auto_tile_that_only_the_cube_uses_is_carried_in_l1():
    @at.jit
    def kernel(x_ptr, out):
        x, acc = at.global_tensor(x_ptr, [4, 16, 24]), at.zeros_acc([16, 16])
        a = at.copy_in(x, [0, 0, 0], [16, 24])
        for i in range(3):
            b = at.copy_in(x, [0, 0, 0], [16, 24]) if i % 2 else at.copy_in(x, [3, 0, 0], [16, 24])
            at.matmul_acc(acc, a, b.T)
            a = at.copy_in(x, [i + 1, 0, 0], [16, 24])
        store(acc, out)

    x, out = normal(4, 16, 24), np.zeros((16, 16), np.float32)
    result = kernel[1](x, out, strict=True)
    np.testing.assert_allclose(out, x[0] @ x[3].T + x[1] @ x[0].T + x[2] @ x[3].T, atol=1e-4)
    assert set(result.trace.unit) == {"cube"}


def test_a_carried_tile_keeps_what_was_loaded_before_a_store():
    @at.jit
    def kernel(x, out, location: at.ConstExpr):
        a, acc = load(x, [16, 16], location=location), at.zeros_acc([16, 16])
        store(at.zeros([16, 16], at.float32), x)
        for _ in range(2):
            at.matmul_acc(acc, a, a)
            a = load(x, [16, 16], location=location)
        store(acc, out)

    x, out = normal(16, 16), np.zeros((16, 16), np.float32)
    kernel[1](x.copy(), out, "Auto", strict=True)
    np.testing.assert_allclose(out, x @ x, atol=1e-4)
    with pytest.raises(ascendsim.KernelError, match="no store to its tensor in between"):
        kernel[1](x, out, "L1")
