import gc

import numpy as np
import pytest

import ascendsim
from ascendsim import KernelError, Placeholder, UsageError
from ascendsim.a2 import *

X = np.arange(64, dtype=np.float32)


@kernel
def scale(x: GMTensor, y: GMTensor, factor: Var):
    tile = Tensor(DT.float, [1, 64], Position.UB)
    with auto_sync(), If(GetVecIdx() == 0):
        tile <<= x[:]
        muls(tile, tile, factor)
        y[:] <<= tile
    return y


def test_arguments_are_left_unchanged_and_may_be_any_view():
    x, y = np.arange(128, dtype=">f4")[::-2], np.zeros(64, np.float32)
    x.flags.writeable = False
    (out,) = ascendsim.simulate(scale, x, y, np.float32(3)).outputs
    assert out.tolist() == list(range(381, 0, -6)) and not y.any()


def test_timing_needs_no_values_and_gives_the_same_trace():
    blank = Placeholder(64, np.float32)
    full, timing = ascendsim.simulate(scale, X, X, 2), ascendsim.simulate(scale, blank, blank, 2, mode="TIMING")
    assert timing.outputs == (blank,) and timing.trace.equals(full.trace)
    assert full.time_us == pytest.approx(full.cycles / 1800 + full.device.launch_us)


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        ((X, X), {}, r"scale takes \(x, y, factor\)"),
        ((X.astype(np.float64), X, 1), {}, "argument 1: the chip has no dtype float64. Cast it"),
        ((X.tolist(), X, 1), {}, "`x` of scale is a tensor, but was given list"),
        ((X, X, X), {}, "`factor` of scale is a scalar"),
        ((Placeholder(64, "fp32"), X, 1), {}, '`x` is a Placeholder, but mode="full" needs values'),
        ((X, X, 1), {"mode": "fast"}, "unknown mode 'fast'"),
        ((X, X, 1), {"cores": 0}, "cores must be a whole number of at least 1"),
        ((X, X, 1), {"cores": 21}, "910B3 has 20 cube cores"),
        ((X, X, 1), {"stict": True}, "Did you mean 'strict'"),
        ((X, X, 1), {"device": 3}, "device must be a name"),
        ((X, X, 1), {"trace_window": (9, 1)}, "trace_window must be"),
        ((X, X, 1), {"trace_cores": [40]}, "trace_cores names core 40"),
    ],
)
def test_a_bad_call(args, options, message):
    with pytest.raises(UsageError, match=message):
        ascendsim.simulate(scale, *args, **options)


def test_a_plain_function_and_a_negative_shape():
    with pytest.raises(UsageError, match="Decorate it"):
        ascendsim.simulate(lambda: None)
    with pytest.raises(UsageError, match="negative size"):
        Placeholder((4, -1), "fp16")


@pytest.mark.parametrize("mode", ["full", "timing", "estimate"])
@pytest.mark.parametrize("divide", [var_div, var_mod, CeilDiv])
def test_a_division_by_zero_names_its_line(mode, divide):
    @kernel
    def divides(x: GMTensor):
        tile = Tensor(DT.float, [1, 64], Position.UB)
        for i in range(2):
            count = divide(64, i)
            tile <<= x[0:count]

    with pytest.raises(KernelError, match=r"divided by zero(.|\n)*count = divide"):
        ascendsim.simulate(divides, X, mode=mode)
    assert gc.isenabled()


def test_progress_is_reported_and_changes_nothing():
    from support.bound_kernels import stream

    seen = []
    watched = stream(6000, progress=lambda stage, count: seen.append((stage, count)))
    assert seen and seen == sorted(seen) and watched.cycles == stream(6000).cycles
