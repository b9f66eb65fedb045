"""The counts are exact, however the passes are summed."""

import pytest
from support import looping_kernels as kernels
from support.looping_kernels import WIDTH, launch

from ascendsim.a2 import DT, GMTensor, Max, Min, Position, Tensor, Var, auto_sync, kernel
from ascendsim.a2 import range as loop

PASSES = 3000


def test_a_long_loop_with_a_tail_is_not_counted_pass_by_pass():
    elements = 2_000_000 * WIDTH + 8
    result = launch(kernels.cyclic, 4, elements, cores=1, mode="estimate")
    assert result.traffic()["read_bytes"] == 2 * 4 * elements


# Each gives the blocks that pass `i` loads. `total` is the sum of the indices so far, and `last` the index before.
LENGTHS = {
    "one odd pass": lambda i, total, last, low, high: 1 + 9 * (1 - low(high(i - 1777, 1777 - i), 1)),
    "a plateau": lambda i, total, last, low, high: high(low(i - 1000, low(2000 - i, 5)), 1),
    "steps": lambda i, total, last, low, high: 1 + i // 700,
    "a sawtooth": lambda i, total, last, low, high: 1 + low(i % 900, 3) + i // 2999,
    "a square": lambda i, total, last, low, high: 1 + low((i - 1500) * (i - 1500), 20),
    "a growing step": lambda i, total, last, low, high: 1 + low(high(total - 2_000_000, 0), 7),
    "a copy that lags": lambda i, total, last, low, high: 1 + low(high(2500 - last, 0), 2),
}


@pytest.mark.parametrize("shape", LENGTHS)
def test_passes_that_differ_from_both_ends_are_counted(detail, shape):
    length = LENGTHS[shape]

    @kernel
    def loads(x: GMTensor, y: GMTensor):
        tile, total, last = Tensor(DT.float, [1, WIDTH], Position.UB), Var(0), Var(0)
        with auto_sync():
            for i in loop(PASSES):
                count = 8 * length(i, total, last, Min, Max)
                tile[:, 0:count] <<= x[0:1, 0:count]
                total += i
                last <<= i
        return y

    blocks = sum(length(i, i * (i - 1) // 2, max(i - 1, 0), min, max) for i in range(PASSES))
    result = launch(loads, 4, cores=1, mode="estimate")
    assert result.simulated_fraction < 1
    assert result.traffic()["read_bytes"] == 2 * 32 * blocks
