"""Loads, stores, launches and the order of GM accesses."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from support.tiles import DEVICES, load, normal, store

import ascendsim
from ascendsim import tile as at


@at.jit(always_compile=True)
def add(x_ptr: at.GlobalAddress, y_ptr, z_ptr, size: int, step: at.ConstExpr[int], unroll: at.ConstExpr = 2):
    x, y, z = (at.global_tensor(pointer, [size]) for pointer in (x_ptr, y_ptr, z_ptr))
    tiles = at.ceildiv(at.ceildiv(size, step), at.block_num())
    for i in at.range(tiles, unroll_factor=unroll):
        start = (at.block_idx() * tiles + i) * step
        at.copy_out(at.copy_in(x, [start], [step]) + at.copy_in(y, [start], [step]), z, [start])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("blocks", [1, 3, 35, 70, None])
def test_a_launch_writes_in_place_and_clips_its_tail(blocks, device):
    x, y, z = normal(9001), normal(9001, seed=1), np.zeros(9001, np.float32)
    result = add[blocks](x, y, z, 9001, 128, device=device, strict=True)
    np.testing.assert_array_equal(z, x + y)
    assert result.cycles > 0


def test_simulate_leaves_the_tensors_alone_and_defaults_to_351x():
    x, z = normal(300), np.zeros(300, np.float32)
    result = ascendsim.simulate(add, x, x, z, 300, 64, cores=2)
    np.testing.assert_array_equal(result.outputs[0], 2 * x)
    assert not z.any()
    assert result.device.arch == "351x"
    assert set(result.trace.file) == {__file__}
    assert ascendsim.simulate(add, x, x, z, 300, 64, cores=2, mode="timing").cycles == result.cycles


def test_set_platform_chooses_the_device():
    x = normal(64)
    try:
        at.set_platform(at.Backend.Model, at.Platform.Ascend910B1)
        assert add[1](x, x, x.copy(), 64, 64).device.name == "910B1"
    finally:
        at.set_platform(at.Backend.Model)


@pytest.mark.slow
def test_torch_tensors_are_written_in_place():
    torch = pytest.importorskip("torch")
    x, z = torch.arange(100, dtype=torch.bfloat16), torch.zeros(100, dtype=torch.bfloat16)
    add[2](x, x, z_ptr=z, size=100, step=32)
    assert torch.equal(z, 2 * x)


@pytest.mark.parametrize(
    ("how", "rows", "cols", "pad"),
    [
        ({"pad_value": -1}, 3, 11, -1),
        ({"real_shape": [2, 5]}, 2, 5, 0),
        ({"real_shape": [4, 3], "pad_value": 7}, 3, 3, 7),
    ],
)
def test_padding(how, rows, cols, pad):
    @at.jit
    def kernel(x, out):
        store(at.copy_in(at.global_tensor(x, [5, 13]), [2, 2], [4, 16], **how), out)

    x, out, expected = normal(5, 13), np.zeros((4, 16), np.float32), np.full((4, 16), pad, np.float32)
    kernel[1](x, out, strict=True)
    expected[:rows, :cols] = x[2 : 2 + rows, 2 : 2 + cols]
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("size", [40, 104, 128])
def test_what_the_edge_clipped_is_undefined_even_after_a_full_tile(size):
    @at.jit
    def kernel(x, out):
        for start in range(0, size, 64):
            total = at.copy_in(at.global_tensor(x, [size]), [start], [64]).sum()
            at.copy_out(total, at.global_tensor(out, [at.ceildiv(size, 64)]), [start / 64])

    result = kernel[1](normal(size), np.zeros(at.ceildiv(size, 64), np.float32))
    assert [d.code for d in result.diagnostics] == ["undefined-data"] * bool(size % 64)


def test_windows_of_a_tensor_of_higher_rank():
    @at.jit
    def kernel(x, out):
        source, target = at.global_tensor(x, [3, 5, 4, 10]), at.global_tensor(out, [3, 5, 4, 10])
        for i in range(0, 4, 2):
            for j in range(5):
                at.copy_out(at.copy_in(source, [i, j, 1, 0], [2, 1, 4, 16]) * 2, target, [i, j, 1, 0])
        at.copy_out(at.full([8], 5.0), target, [0, 0, 0, 0], real_shape=[3])

    x, out = normal(3, 5, 4, 10), np.zeros((3, 5, 4, 10), np.float32)
    kernel[1](x, out, strict=True)
    expected = 2 * x
    expected[:, :, 0], expected[0, 0, 0, :3] = 0, 5
    np.testing.assert_array_equal(out, expected)


def test_more_rows_than_one_move_takes():
    @at.jit
    def kernel(x, out):
        store(load(x, [4200, 8]), out)

    x, out = normal(4200, 8), np.zeros((4200, 8), np.float32)
    kernel[1](x, out, device="a2", strict=True)
    np.testing.assert_array_equal(out, x)


def test_scalars_and_atomics_from_many_blocks():
    @at.jit
    def kernel(x, each, total):
        value = at.copy_in(at.global_tensor(x + 1, [6]), [at.block_idx()])
        at.copy_out(at.sqrt(value * value), at.global_tensor(each, [6]), [at.block_idx()])
        at.atomic_add(at.full([8], value), at.global_tensor(total, [8]), [0])

    x, each, total = np.arange(7, dtype=np.float32), np.zeros(6, np.int32), np.ones(8, np.float32)
    kernel[6](x, each, total, strict=True)
    assert each.tolist() == [1, 2, 3, 4, 5, 6]
    assert total.tolist() == [22] * 8


def test_gather_and_scatter():
    @at.jit
    def kernel(x, indices, picked, out):
        index = load(indices, [4])
        rows = at.gather(at.global_tensor(x, [6, 5]), [1], 0, index, pad_value=9)
        store(rows, picked)
        at.scatter(rows, 0, index, at.global_tensor(out, [6, 5]), [0], num_indices=2)

    x, picked, out = normal(6, 5), np.zeros((4, 8), np.float32), np.zeros((6, 5), np.float32)
    kernel[1](x, np.array([3, -1, 0, 5], np.int32), picked, out, strict=True)
    expected = np.full((4, 8), 9, np.float32)
    expected[[0, 2], :5] = x[[4, 1]]
    np.testing.assert_array_equal(picked, expected)
    np.testing.assert_array_equal(out, np.where(np.arange(6)[:, None] == 3, x[4], 0))


@pytest.mark.parametrize("cv_ratio", [1, 2])
@pytest.mark.parametrize("barrier", [True, False])
def test_a_pass_reads_what_the_last_one_stored_only_with_gm_barrier(barrier, cv_ratio):
    @at.jit(cv_ratio=cv_ratio)
    def kernel(x):
        rows = at.global_tensor(x, [5, 8])
        for i in at.range(4, unroll_factor=2, gm_barrier=barrier):
            at.copy_out(at.copy_in(rows, [i, 0], [1, 8]) + 1, rows, [i + 1, 0])

    x = np.zeros((5, 8), np.float32)
    assert {d.code for d in kernel[1](x).diagnostics} == (set() if barrier else {"race"})
    assert not barrier or x[:, 0].tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("device", DEVICES)
def test_a_block_sees_its_own_stores_on_either_side(device):
    @at.jit
    def kernel(a, scratch, halves, out):
        store(load(a, [16, 16]) @ load(a, [16, 16]), scratch)
        store(load(scratch, [16, 16]) / 4, scratch)
        store(load(scratch, [16, 16]), halves)
        store(load(halves, [16, 16]) @ load(a, [16, 16]), out)

    a, out = normal(16, 16, dtype=np.float16), np.zeros((16, 16), np.float32)
    kernel[1](a, out.copy(), np.zeros_like(a), out, device=device, strict=True)
    wide = a.astype(np.float64)
    np.testing.assert_allclose(out, wide @ wide / 4 @ wide, atol=0.02)


@pytest.mark.parametrize("blocks", [3, 34])
def test_sync_all(blocks):
    @at.jit
    def kernel(x, out):
        rows, i = at.global_tensor(x, [at.block_num(), 8]), at.block_idx()
        at.copy_out(at.full([8], i), rows, [i, 0])
        at.sync_all()
        neighbour = at.copy_in(rows, [(i + 1) % at.block_num(), 0], [1, 8])
        at.copy_out(neighbour, at.global_tensor(out, rows.shape), [i, 0])

    x, out = np.zeros((2, blocks, 8), np.int32)
    kernel[blocks](x, out, strict=True)
    assert out[:, 0].tolist() == [*range(1, blocks), 0]


def test_dead_buffers_are_reused():
    @at.jit
    def kernel(x, out):
        value = load(x, [16384])
        for _ in at.static_range(20):
            value = value + 1
        store(value, out)

    x, out = np.zeros((2, 16384), np.float32)
    kernel[1](x, out, device="a2", strict=True)
    assert (out == 20).all()


@pytest.mark.parametrize("device", DEVICES)
def test_results_overwrite_dead_operands_when_ub_is_short(device):
    @at.jit
    def kernel(x_ptr, z_ptr, size: at.ConstExpr):
        x, z = (at.global_tensor(pointer, [3 * size]) for pointer in (x_ptr, z_ptr))
        for start in at.range(0, 3 * size, size, unroll_factor=2):
            value = at.copy_in(x, [start], [size])
            at.copy_out(value / (1 + at.exp(value * value * -0.5)), z, [start])

    size = ascendsim.load_device(device).ub_bytes // 16  # two slots in and two out would fill it
    x, z = normal(3 * size), np.zeros(3 * size, np.float32)
    kernel[1](x, z, size, device=device, strict=True)
    np.testing.assert_allclose(z, x / (1 + np.exp(-0.5 * x.astype(np.float64) ** 2)), rtol=1e-5)


def overlap_cycles(trace, first, second):
    a, b = (trace[trace.pipe_name == pipe] for pipe in (first, second))
    shared = np.minimum.outer(a.end.values, b.end.values) - np.maximum.outer(a.start.values, b.start.values)
    return shared.clip(0).sum()


@pytest.mark.parametrize("device", DEVICES)
def test_unrolling_overlaps_loads_with_compute(device):
    @at.jit
    def kernel(x, out, unroll: at.ConstExpr):
        for i in at.range(16, unroll_factor=unroll):
            value = at.copy_in(at.global_tensor(x, [16, 4096]), [i, 0], [1, 4096])
            at.copy_out(at.tanh(value * 2) + value, at.global_tensor(out, [16, 4096]), [i, 0])

    x = ascendsim.Placeholder((16, 4096), "fp32")
    plain, unrolled = (kernel[1](x, x, unroll, device=device, mode="timing") for unroll in (1, 2))
    traces = [result.trace.rename(columns={"pipe": "pipe_name"}) for result in (plain, unrolled)]
    compute_cycles = unrolled.utilisation.busy_cycles["vec0", "V"]
    assert overlap_cycles(traces[0], "MTE2", "V") == 0
    assert overlap_cycles(traces[1], "MTE2", "V") > compute_cycles / 2
    assert unrolled.cycles < 0.8 * plain.cycles


def test_the_example_in_the_docs(tmp_path, capsys):
    page = (Path(__file__).parents[2] / "docs" / "tile.md").read_text("utf-8")
    (tmp_path / "example.py").write_text(page.split("```python\n")[1].split("```")[0], "utf-8")
    runpy.run_path(str(tmp_path / "example.py"))
    assert capsys.readouterr().out.count("row_softmax") == 2
