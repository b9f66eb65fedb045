"""Refusals, recovery, and how the checks scale."""

import sys
import tracemalloc

import numpy as np
import pytest
from support.faults import FAULTS, diagnose, noise, on_tile, one_vec, run, zeros

import ascendsim
from ascendsim import a2
from ascendsim.a2 import DT, Position, Tensor
from ascendsim.models import add, attention_scores, copy, flash_attention, matmul, softmax


def doubles():
    x = noise(2, 64)
    result = on_tile(x, lambda tile: a2.add(tile, tile, tile), strict=True)
    return np.array_equal(result.outputs[0], 2 * x)


@one_vec
def spin(n, stop_at):
    tile = Tensor(DT.float, [1, 64], Position.UB)
    for i in a2.range(n):
        if i == stop_at:
            break
        a2.dup(tile, 0.0)


def test_the_loop_limit_is_stated_and_adjustable():
    with pytest.raises(ascendsim.KernelError, match=r"without reaching its `break`.*max_iterations is 10,000"):
        run(spin, 10**12, 500, max_iterations=10_000)
    assert len(run(spin, 10**12, 500).trace) == 500


def test_an_absurd_workspace_is_refused_before_it_is_allocated():
    @one_vec
    def body(rows):
        a2.split_workspace(DT.float, [rows, 1024])

    with pytest.raises(ascendsim.KernelError, match="max_memory_bytes is 8,589,934,592"):
        run(body, 1 << 22)
    with pytest.raises(ascendsim.KernelError, match="max_memory_bytes is 4,096"):
        run(body, 2, max_memory_bytes=4096)
    with pytest.raises(ascendsim.KernelError, match=r"error\[capacity\]: GM needs"):
        run(body, 1 << 40)


@pytest.mark.parametrize("name", ["cube_and_vec_wait_for_each_other", "tail_past_the_tensor", "too_many_event_ids"])
def test_the_next_launch_works_after_an_error(name):
    assert diagnose(FAULTS[name][0], False)[0].severity == "error"
    assert doubles()


@pytest.mark.parametrize("stage", ["recording", "values", "timing"])
def test_the_next_launch_works_after_ctrl_c(stage):
    def interrupt(now, _=0):
        if now == stage:
            raise KeyboardInterrupt

    @one_vec
    def body(x):
        tile = Tensor(DT.float, [1, 64], Position.UB)
        with a2.auto_sync():
            for _ in a2.range(50_000):
                interrupt("recording")
                tile <<= x[:]

    with pytest.raises(KeyboardInterrupt):
        run(body, zeros(64), progress=interrupt, mode="timing" if stage == "timing" else "full")
    assert doubles()


def halves(*shapes):
    return [noise(*shape, dtype=np.float16) for shape in shapes]


MODEL_RUNS = {
    "add": lambda **options: add.run(*halves((70_001,), (70_001,)), **options),
    "copy": lambda **options: copy.run(*halves((70, 1001)), **options),
    "softmax": lambda **options: softmax.run(*halves((100, 333)), **options),
    "matmul": lambda **options: matmul.run(*halves((300, 200), (200, 200)), **options),
    "scores": lambda **options: attention_scores.run(*halves((1, 2, 200, 64), (1, 2, 333, 64)), **options),
    "attention": lambda **options: flash_attention.run(*halves(*[(1, 2, 333, 64)] * 3), causal=True, **options),
}


@pytest.mark.parametrize("device", ["a2", "351x"])
@pytest.mark.parametrize("model", MODEL_RUNS)
def test_shipped_models_are_clean(model, device):
    assert MODEL_RUNS[model](device=device, cores=2, strict=True).diagnostics == []


@a2.kernel
def column_tiles(x, out, length):
    """Strided tiles through a workspace. Every tile's first and last bytes enclose most of the others."""
    ws = a2.split_workspace(DT.float, [a2.GetVecNum(), 8, 64])
    tile = Tensor(DT.float, [8, 64], Position.UB)
    with a2.auto_sync():
        for start in a2.range(a2.GetVecIdx() * 64, length, a2.GetVecNum() * 64):
            tile <<= x[:, start : start + 64]
            a2.exp(tile, tile)
            ws[a2.GetVecIdx(), :, :] <<= tile
            a2.bar_all()
            tile <<= ws[a2.GetVecIdx(), :, :]
            out[:, start : start + 64] <<= tile
    return out


def cost(length):
    """The lines of Python run and the peak memory, which unlike seconds do not depend on the host."""
    x, lines = zeros(8, length), 0

    def count(*_):
        nonlocal lines
        lines += 1
        return count

    previous = sys.gettrace()
    tracemalloc.start()
    sys.settrace(count)
    try:
        run(column_tiles, x, x, length, cores=1, strict=True, trace=False)
        return np.array([lines, tracemalloc.get_traced_memory()[1]])
    finally:
        sys.settrace(previous)
        tracemalloc.stop()


@pytest.mark.slow
def test_work_and_memory_grow_linearly():
    cost(128)
    base, short, long = cost(128), cost(128 + 8192), cost(128 + 81920)
    assert (long - base < 12 * (short - base)).all()
