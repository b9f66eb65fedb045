"""32-bit Vars wrap as the chip's do, and cost nothing more where they cannot overflow."""

import builtins
import operator
import random

import numpy as np
import pytest
from support.kernels import codes, zeros

import ascendsim
from ascendsim.a2 import DT, CeilDiv, Max, Min, Position, Tensor, Var, func, kernel, range


def launch(body, *scalars, **options):
    """Stores the Var that `body` returns."""
    body = func(body)

    @kernel(mode="vec", block_dim=1)
    def wrapper(out, *params):
        body(*params).SetValueTo(out[0:1])
        return out

    return ascendsim.simulate(wrapper, zeros(1, dtype=np.int64), *scalars, **options)


def wrapped(value):
    return (value + 2**31) % 2**32 - 2**31


def test_a_product_of_arguments_wraps_with_a_warning():
    result = launch(lambda a, b: a * b, 50_000, 60_000)
    assert (result.outputs[0][0], codes(result)) == (3_000_000_000 - 2**32, {"overflow"})
    result = launch(lambda a, b: Var(a, DT.int64) * b, 50_000, 60_000)
    assert (result.outputs[0][0], codes(result)) == (3_000_000_000, set())


@pytest.mark.parametrize("seed", builtins.range(60))
def test_random_loops_agree_with_wrapping_every_step(seed):
    rng = random.Random(seed)
    forms = [(f, f) for f in (operator.add, operator.sub, operator.mul)] + [(Min, min), (Max, max)]
    starts = [rng.choice([1, -3, 1000, 70_000, -(2**30), 2**31 - 5]) for _ in builtins.range(3)]
    steps = [(rng.randrange(3), rng.choice(forms), rng.randrange(4), rng.randrange(4)) for _ in builtins.range(3)]

    def body(*cells):
        cells = list(cells)
        for i in range(9):
            for target, (form, _), a, b in steps:
                if form is operator.add:
                    cells[target] += [*cells, i][a]
                else:
                    cells[target] <<= form([*cells, i][a], [*cells, i][b])
        return cells[0] + cells[1] * 3 - cells[2]

    values = list(starts)
    for i in builtins.range(9):
        for target, (_, form), a, b in steps:
            left, right = (target, a) if form is operator.add else (a, b)
            values[target] = wrapped(form([*values, i][left], [*values, i][right]))
    assert launch(body, *starts).outputs[0][0] == wrapped(values[0] + values[1] * 3 - values[2])


def test_arithmetic_that_fits_takes_no_longer_than_with_64_bits():
    def tiling(dtype):
        def body(size):
            total = Var(0, dtype)
            for i in range(CeilDiv(size, 128)):
                row = Var(i, dtype) * 128
                total.SetValueTo(Tensor(DT.int, [1, 8], Position.UB))
                row = Min(128, size - row) * size + row
                row.SetValueTo(Tensor(DT.int, [1, 8], Position.UB))
            return total

        return launch(body, 4096, mode="timing").cycles

    assert tiling(DT.int) <= tiling(DT.int64)


def test_masks_and_addresses_have_64_bits():
    assert launch(lambda n: -1 << n, 40).outputs[0][0] == -(2**40)

    @kernel(mode="vec", block_dim=1)
    def last_row(x, rows):
        Tensor(DT.float, [1, 1024], Position.UB).__ilshift__(x[rows - 1, :])

    result = ascendsim.simulate(last_row, ascendsim.Placeholder([2**20, 1024], np.float32), 2**20, mode="timing")
    assert result.diagnostics == []


def test_an_argument_beyond_64_bits_is_refused():
    with pytest.raises(ascendsim.UsageError, match="does not fit 64 bits"):
        launch(lambda n: n, 2**70)
