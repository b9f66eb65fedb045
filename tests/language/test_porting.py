"""Each difference between a2 and 351x, on both chips."""

import runpy
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.kernels import codes, on_ub, product, refusal, run, staged, whole_numbers, zeros

import ascendsim
from ascendsim.a2 import *

EXAMPLES = Path(__file__).parents[2] / "examples" / "porting"
A, B = whole_numbers(32, 64, dtype=np.float16), whole_numbers(48, 64, dtype=np.float16)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("store_by_identity", "Multiply by an identity"),
        ("store_through_ub", "go through UB"),
        ("int4_as_int8", "Cast int4 to half and then to int8"),
        ("dense_for_sparse", "Keep B dense"),
        ("two_step_load", "Go through L1"),
        ("fill_through_l1", "Fill an L1 tensor"),
    ],
)
def test_each_way_round_matches_the_original_that_351x_refuses(name, advice, monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "error[unsupported]" in printed and advice in printed and "Same values" in printed


def test_one_report_lists_every_problem():
    def old(x, out):
        l0a = Tensor(DT.half, [32, 64], Position.L0A)
        init_const(l0a, 0)
        load_2d(l0a, x, 8)
        out <<= staged(x)

    with pytest.raises(ascendsim.KernelError) as caught:
        run(old, A, A, device="351x")
    first = old.__code__.co_firstlineno
    assert [(d.code, d.locations[0].line - first) for d in caught.value.diagnostics] == [
        ("unsupported", i) for i in (2, 3, 4)
    ]


def from_l1(x, out):
    share, handoff = (
        Tensor(DT.half, [32, 64], Position.UB),
        CvMutex(0, 1, src_end_pipe=Pipe.MTE1, dst_end_pipe=Pipe.MTE3),
    )
    handoff.lock()
    share <<= staged(x)
    handoff.ready()
    handoff.wait()
    out[GetSubBlockIdx(), :, :] <<= share
    handoff.free()


def from_l0c(x, out):
    sums, share = Tensor(DT.float, [32, 32], Position.L0C), Tensor(DT.float, [16, 32], Position.UB)
    handoff = CvMutex(0, 1, dst_end_pipe=Pipe.MTE3)
    matmul(sums, staged(x), staged(x))
    handoff.lock()
    share <<= sums
    handoff.ready()
    handoff.wait()
    out[GetSubBlockIdx(), :, :] <<= share
    handoff.free()


def into_l1(x, out):
    tile, sums = Tensor(DT.half, [32, 64], Position.L1), Tensor(DT.float, [32, 32], Position.L0C)
    share, handoff, row = Tensor(DT.half, [16, 64], Position.UB), VcMutex(0, 1), GetSubBlockIdx() * 16
    share <<= x[row : row + 16, :]
    handoff.lock()
    tile[row : row + 16, :] <<= share
    handoff.ready()
    handoff.wait()
    matmul(sums, tile, tile)
    out <<= sums
    handoff.free()


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (from_l1, np.stack([A, A])),
        (from_l0c, product(A, A).astype(np.float32).reshape(2, 16, 32)),
        (into_l1, product(A, A).astype(np.float32)),
    ],
)
def test_paths_between_cube_and_vec_need_351x(body, expected):
    assert_array_equal(run(body, A, np.zeros_like(expected), device="351x", strict=True).outputs[1], expected)
    found = refusal(run, body, A, np.zeros_like(expected), device="a2")
    assert found.code == "unsupported" and "GM workspace" in found.message and "Mutex" in found.message


def test_a_path_is_device_data():
    imagined = ascendsim.load_device("a2", **{"paths.l0c_to_ub.bytes_per_cycle": 128})
    assert_array_equal(run(from_l0c, A, zeros(2, 16, 32), device=imagined).outputs[1].reshape(32, 32), product(A, A))


def test_l1_to_gm_takes_a_window_and_runs_on_the_cube():
    def body(x, out):
        out[1:21, 3:43] <<= staged(x)[4:, 16:]

    result = run(body, A, zeros(24, 50, dtype=np.float16))
    assert_array_equal(result.outputs[1], np.pad(A[4:24, 16:56], [(1, 3), (3, 7)]))
    assert result.trace.set_index("op").loc["l1_to_gm", ["unit", "pipe"]].tolist() == ["cube", "MTE3"]


def band_by_band(l0a, l1a, bands, blocks):
    for band in range(bands):
        load_2d(l0a[band * blocks * 256], l1a, blocks, src_stride=bands, start_index=band)


def fractal_by_fractal(l0a, l1a, bands, blocks):
    for band in range(bands):
        for block in range(blocks):
            load_2d(l0a[(band * blocks + block) * 256], l1a[(block * bands + band) * 256], 1)


def as_it_lies(l0a, l1a, bands, blocks):
    load_2d(l0a, l1a, bands * blocks)


def raw_product(load, a, **options):
    def body(a, b, out):
        l0a, l0b = Tensor(DT.half, a.shape, Position.L0A), Tensor(DT.half, b.shape, Position.L0B)
        sums = Tensor(DT.float, out.shape, Position.L0C)
        load(l0a, staged(a), a.shape[0] // 16, 4)
        load_2d(l0b, staged(b), 12)
        mmad(sums, l0a, l0b)
        out <<= sums

    return run(body, a, B, zeros(len(a), 48), **options)


# Bytes in one layout, read as the other.
ZZ_READ_AS_NZ = A.reshape(2, 16, 4, 16).transpose(0, 2, 1, 3).reshape(4, 32, 16).transpose(1, 0, 2).reshape(32, 64)
NZ_READ_AS_ZZ = A.reshape(32, 4, 16).transpose(1, 0, 2).reshape(2, 4, 16, 16).transpose(0, 2, 1, 3).reshape(32, 64)


@pytest.mark.parametrize(
    ("load", "right_on", "wrong_on", "misread"),
    [
        (band_by_band, "a2", "351x", ZZ_READ_AS_NZ),
        (fractal_by_fractal, "a2", "351x", ZZ_READ_AS_NZ),
        (as_it_lies, "351x", "a2", NZ_READ_AS_ZZ),
    ],
)
def test_a_load_loop_for_the_other_layout_gives_the_misread_product(load, right_on, wrong_on, misread):
    assert_array_equal(raw_product(load, A, device=right_on, strict=True).outputs[2], product(A, B))
    wrong = raw_product(load, A, device=wrong_on)
    assert_array_equal(wrong.outputs[2], product(misread, B))
    assert codes(wrong) == codes(raw_product(load, A, device=wrong_on, mode="timing")) == {"layout"}
    # With one band of rows the layouts coincide.
    assert_array_equal(raw_product(load, A[:16], device=wrong_on, strict=True).outputs[2], product(A[:16], B))


def test_load_2d_transposes_each_fractal():
    def body(a, b, out):
        l0b, sums = Tensor(DT.half, [48, 64], Position.L0B), Tensor(DT.float, [32, 48], Position.L0C)
        l1b = staged(b)
        for block in range(3):
            load_2d(l0b[block * 256], l1b, 4, dst_gap=2, start_index=4 * block, transpose=True)
        mmad(sums, staged(staged(a), Position.L0A), l0b)
        out <<= sums

    assert_array_equal(run(body, A, B.T, zeros(32, 48)).outputs[2], product(A, B))


def test_int4_arrays_multiply_on_a2():
    def body(a, b, out):
        sums = Tensor(DT.int, [32, 48], Position.L0C)
        matmul(sums, staged(a), staged(b))
        out <<= sums

    a, b = (x.astype(np.int8).astype(ml_dtypes.int4) for x in (A, B))
    assert_array_equal(run(body, a, b, zeros(32, 48, dtype=np.int32)).outputs[2], product(A, B))


def test_pack_sparse():
    values, indices = pack_sparse(np.int8([[0, 5, 0, 6, 7, 8, 0, 0], [0, 0, 0, 9, 0, 0, 1, 2]]))
    assert values.tolist() == [[5, 6, 7, 8], [0, 9, 1, 2]]
    assert indices.tolist() == [[0b00_00_10_01], [0b10_10_10_00]]
    with pytest.raises(ascendsim.UsageError, match="row 0, columns 4 to 7"):
        pack_sparse(np.int8([[0, 0, 0, 0, 1, 2, 3, 0]]))
    with pytest.raises(ascendsim.UsageError, match="takes int8"):
        pack_sparse(zeros(2, 8))


@pytest.mark.parametrize(
    ("operation", "value", "kept", "flushed"),
    [
        (ln, 1e-40, -92.1034, -np.inf),
        (exp, -95, 5.521e-42, 0),
        (rec, 1e-38, 1e38, np.inf),
        (sqrt, 1e-40, 1e-20, 0),
        (rsqrt, 1e-40, 1e20, np.inf),
        (lambda d, s, **how: div(d, s, s, **how), 1e-40, 1, np.nan),
    ],
)
def test_subnormals(operation, value, kept, flushed):
    def outcome(device, **how):
        tile, result = on_ub(lambda t: operation(t, t, **how), np.full((8, 64), value, np.float32), device=device)
        return tile[0, 0], result.cycles

    assert_allclose(outcome("a2")[0], kept, rtol=1e-3)
    quick, slow = outcome("351x"), outcome("351x", algo=Algo.PRECISION_1ULP_FTZ_FALSE)
    assert_array_equal([quick[0], outcome("351x", algo=Algo.PRECISION_1ULP_FTZ_TRUE)[0]], [flushed] * 2)
    assert_allclose(slow[0], kept, rtol=1e-3)
    assert slow[1] > quick[1]


def test_the_zero_ulp_modes():
    values = np.tile(np.float32([2.0**-140, 2.0**127]), (1, 32))
    roots, _ = on_ub(lambda t: sqrt(t, t, algo=Algo.FAST_INVERSE), values, device="351x")
    assert roots[0, :2].tolist() == [2.0**-70, 0]
    quotients, _ = on_ub(lambda t: div(t, t, t, algo=Algo.DIFF_COMPENSATION), values, device="351x")
    assert_array_equal(quotients[0, :2], [np.nan, 1])
    assert refusal(on_ub, lambda t: exp(t, t, algo=Algo.FAST_INVERSE), values).code == "unsupported"


def watched(tile):
    watch_ub(tile[1:2, :], read=False)
    exp(tile[0:1, :], tile[1:2, :])
    dup(tile, 0)
    unwatch_ub()


def test_the_ub_watch_names_both_lines_on_a2():
    found = refusal(on_ub, watched, zeros(2, 64), device="a2")
    assert {where.line - watched.__code__.co_firstlineno for where in found.locations} == {1, 3}


def test_the_ub_watch_is_a_note_on_351x():
    *_, result = on_ub(watched, zeros(2, 64), device="351x", strict=True)
    assert [(found.code, found.severity) for found in result.diagnostics] == [("no-effect", "note")]


def test_l1_is_dumped_on_a2_only(tmp_path):
    def body(x):
        dump_tensor(staged(x)[3:20, 16:], tmp_path / "l1.npy", Pipe.MTE2)

    assert codes(run(body, A, device="351x", strict=True)) == {"no-effect"}
    assert not list(tmp_path.iterdir())
    run(body, A, device="a2")
    assert_array_equal(np.load(tmp_path / "l1.npy"), A[3:20, 16:])
