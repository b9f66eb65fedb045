"""`estimate` against `timing`. benchmarks/estimate_accuracy.py does the same at full size."""

from functools import partial

import pytest
from support import looping_kernels as kernels

from ascendsim import load_device
from ascendsim._tools.finder import find_model

DEVICES = ["a2", "351x"]


def compare(run, most_simulated=0.6):
    estimated, exact = run(mode="estimate"), run(mode="timing")
    assert estimated.simulated_fraction < most_simulated
    assert estimated.cycles == pytest.approx(exact.cycles, rel=0.03)
    assert (estimated.utilisation.ratio - exact.utilisation.ratio).abs().max() < 0.1
    assert estimated.diagnostics == exact.diagnostics
    ours, theirs = estimated._record, exact._record
    assert (ours.flops, ours.instructions) == (theirs.flops, theirs.instructions)
    assert ours.traffic.read_bytes == theirs.traffic.read_bytes
    assert ours.traffic.write_bytes == theirs.traffic.write_bytes
    return ours, theirs


def model(name, device, cores, **params):
    return lambda mode: find_model(name).evaluate(params, device, mode, cores=cores).result


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("flash_attention", {"H": 1, "Sq": 4400, "Skv": 4400, "causal": 1, "tile_kv": 256}),
        ("flash_attention", {"H": 4, "Hkv": 2, "Sq": 1, "page": 128, "kv_lens": range(50, 3000, 75)}),
        ("matmul", {"M": 8400, "N": 2000, "K": 1000}),
        ("add", {"rows": 1001, "cols": 2000, "tile": 2048}),
    ],
)
def test_models(detail, device, name, params):
    compare(model(name, device, 2, **params))


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("flash_attention", {"H": 11, "Sq": 1000, "Skv": 7001}),
        ("flash_attention", {"H": 1, "Sq": 800, "Skv": 16384, "tile_kv": 128, "kv_splits": 1}),
        ("flash_attention", {"H": 2, "Sq": 5000, "Skv": 5000, "causal": 1}),
        ("matmul", {"M": 4096, "N": 4096, "K": 2048, "epilogue": "gelu", "out": "fp32"}),
        ("softmax", {"rows": 40_000, "cols": 1000, "tile_rows": 4}),
    ],
)
def test_larger_models_on_uneven_cores(detail, device, name, params):
    detail(15_000)
    compare(model(name, device, 5, **params))


@pytest.mark.parametrize(
    ("kernel", "arguments"),
    [
        (kernels.rare_pass, (3000, 333)),
        (kernels.flush_every, (2000, 7)),
        (kernels.flush_every, (3000, 100)),
        (kernels.triangle, (80,)),
        (kernels.filtered, (3000,)),
        (kernels.two_phases, (1500,)),
        (kernels.barrier_per_step, (64, 100)),
        (kernels.running_offset, (2000, 500)),
        (kernels.cyclic, (4, 1000 * kernels.WIDTH + 5)),
        (kernels.separate_sides, (4096, 400)),
        (kernels.cube_then_vec, (4096,)),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_awkward_loops(detail, kernel, arguments):
    compare(partial(kernels.launch, kernel, *arguments, cores=2))


def test_l2_fills_and_writes_back_during_skipped_passes(detail):
    chip = load_device("a2", **{"gm.l2_bytes": 16 << 20})
    detail(8000)
    ours, theirs = compare(model("add", chip, 12, rows=4096, cols=4096, tile=2048))
    assert theirs.traffic.hbm_write_bytes > 0
    assert ours.traffic.hbm_read_bytes == pytest.approx(2 * 4096 * 4096 * 2)
    assert ours.traffic.hbm_write_bytes == pytest.approx(theirs.traffic.hbm_write_bytes, rel=0.05)


def test_lines_loaded_by_skipped_passes_are_warm(detail):
    ours, _ = compare(model("matmul", "a2", 2, M=2048, N=2048, K=1024, l1_bufs=1))
    assert ours.traffic.hbm_read_bytes == pytest.approx(2 * 2048 * 1024 * 2)


def test_warm_start(detail):
    ours, _ = compare(partial(kernels.launch, kernels.filtered, 3000, cores=2, l2="warm"))
    assert ours.traffic.hbm_read_bytes == 0


def test_a_saturated_hbm_sets_the_time(detail):
    chip = load_device("a2")
    result = find_model("copy").evaluate({"rows": 1 << 20, "cols": 4096}, chip, "estimate").result
    size_bytes = 2 << 32
    assert result.traffic()["hbm_read_bytes"] == pytest.approx(size_bytes)
    row_cost = 1 + chip.gm.hbm_row_bytes / 1024  # it loads rows of 1024 bytes
    assert result.cycles / chip.clock_mhz == pytest.approx(
        size_bytes * row_cost / chip.gm.hbm_read_tbps / 1e6, rel=0.005
    )


@pytest.mark.slow
def test_the_passes_around_a_pipeline_are_shortened_too(detail):
    detail(8000)
    compare(model("attention_backward", "351x", 2, H=48, Sq=1024, Skv=128))


@pytest.mark.slow
def test_short_tasks_do_not_stand_for_a_million_causal_tiles():
    exact_cycles = 34_464_736  # from `timing`, which takes three minutes
    run = model("flash_attention", "351x", None, H=32, Hkv=8, Sq=32768, Skv=32768, causal=1)
    assert run("estimate").cycles == pytest.approx(exact_cycles, rel=0.02)
