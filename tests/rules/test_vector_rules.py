"""What each chip computes on UB, and its limits. Each fault stands beside its legal neighbour."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.kernels import codes, on_ub, refusal, whole_numbers, zeros

from ascendsim.a2 import *

CHIPS = "a2", "351x"


def said(body, *arrays, **options):
    """The codes of a run, each of which must name the body's line."""
    result = on_ub(body, *arrays, **options)[-1]
    assert all(found.locations[0].file == __file__ for found in result.diagnostics)
    return codes(result)


def by_tree(terms):
    middle = len(terms) // 2
    return terms[0] if not middle else terms.dtype.type(float(by_tree(terms[:middle])) + float(by_tree(terms[middle:])))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(("operation", "groups"), [(cadd, 1), (cgadd, 8)])
def test_a_sum_rounds_at_each_level_of_a_tree(operation, groups, dtype):
    width = 256 // np.dtype(dtype).itemsize
    x = np.random.default_rng(0).standard_normal((4, width)).astype(dtype)
    out, *_ = on_ub(lambda d, s: operation(d, s, count_per_rep=width - 3), zeros(1, 32, dtype=dtype), x)
    x[:, -3:] = 0
    assert out[0, : 4 * groups].tolist() == [by_tree(terms) for terms in x.reshape(4 * groups, -1)]


@pytest.mark.parametrize(("terms", "total"), [([2048, 0.75, 0.75, 0], 2048), ([2048, 0, 0.75, 0.75], 2050)])
def test_small_terms_survive_only_as_neighbours(terms, total):
    x = np.float16([terms + [0] * 124])
    assert on_ub(lambda t: cadd(t, t), x)[0][0, 0] == total


def test_a_half_sum_that_overflows_on_the_way_is_reported():
    x = np.float16([[60000, 60000, -60000, -60000] + [0] * 124])
    assert "overflow" in said(lambda t: cadd(t, t), x)
    assert not said(lambda t: cadd(t, t), x[:, [0, 2, 1, 3, *np.arange(4, 128)]])


@pytest.mark.parametrize("operation", [rec, rsqrt])
def test_a2_only_estimates(operation):
    x = np.full((1, 64), 4, np.float32)
    (note,) = on_ub(lambda t: operation(t, t), x, strict=True)[-1].diagnostics
    assert (note.code, note.severity) == ("approximate", "note") and "sqrt and div" in note.message
    assert not said(lambda t: operation(t, t), x, device="351x")


@pytest.mark.parametrize(
    ("operation", "lanes", "result", "filler"),
    [(cgadd, 32, 8, 0), (cgmax, 32, 1, -np.inf), (cgmin, 32, 1, np.inf), (cpadd, 8, 2, 0)],
)
def test_a_group_that_the_mask_leaves_out(operation, lanes, result, filler):
    for device, rest in zip(CHIPS, (7, filler), strict=True):
        arrays = zeros(1, 64) + 7, zeros(1, 64) + 1
        out, *_ = on_ub(lambda d, s: operation(d, s, count_per_rep=lanes), *arrays, device=device)
        assert out[0, :8].tolist() == [result] * 4 + [rest] * 4


def test_a_missing_cast_names_the_chain_and_is_still_computed():
    out, _, result = on_ub(lambda d, s: cast(d, s), zeros(1, 64, dtype=np.int8), zeros(1, 64) + 2.5)
    assert "float to half to int8" in result.diagnostics[0].message and (out == 3).all()


def test_float_to_float_is_no_copy_on_the_chip():
    x = zeros(1, 64) + 2.5
    out, result = on_ub(lambda t: cast(t, t), x)
    assert (out == 2.5).all() and "adds(" in result.diagnostics[0].message
    out, result = on_ub(lambda t: cast(t, t, round_mode=RoundMode.CEIL), x)
    assert (out == 3).all() and not result.diagnostics


@pytest.mark.parametrize("mode", CompareMode)
def test_a2_compares_int_for_equality_only(mode):
    arrays = zeros(1, 32, dtype=np.uint8), whole_numbers(1, 64, dtype=np.int32)
    assert bool(said(lambda d, s: compare_scalar(d, s, 1, mode), *arrays)) is (mode is not CompareMode.EQ)
    assert not said(lambda d, s: compare_scalar(d, s, 1, mode), *arrays, device="351x")


@pytest.mark.parametrize(("bits", "faulty_on"), [(0, ""), (16, ""), (17, "a2"), (-1, "a2 351x")])
@pytest.mark.parametrize("device", CHIPS)
def test_the_range_of_a_shift(bits, faulty_on, device):
    found = said(lambda t: shiftrs(t, t, Var(bits)), whole_numbers(1, 128, dtype=np.int16), device=device)
    assert found == ({"limit"} if device in faulty_on else set())


def test_half_sources_accumulate_into_float_row_by_row():
    x = whole_numbers(4, 128, dtype=np.float16) * 64
    out, _, result = on_ub(lambda d, s: muladddst(d, s[:, :64], s[:, 64:]), zeros(4, 64) + 0.25, x)
    assert_array_equal(out, x[:, :64].astype(np.float64) * x[:, 64:] + 0.25)
    assert not result.diagnostics


LONG = zeros(1, 20000)


@pytest.mark.parametrize("device", CHIPS)
@pytest.mark.parametrize(
    ("body", "fits"),
    [
        (lambda d, s, n: add(d, s, s, 1, src2_blk_stride=n), False),
        (lambda d, s, n: compare(d.reinterpret(DT.uint8), s, s, CompareMode.LT, 1, src1_blk_stride=n), False),
        (lambda d, s, n: select(d, s.reinterpret(DT.uint8), s, 0.0, 1, src1_blk_stride=n), False),
        (lambda d, s, n: axpy(d, s, 2.0, 1, src_blk_stride=n), True),
        (lambda d, s, n: exp(d, s, 1, src_blk_stride=n), True),
        (lambda d, s, n: cmax(d, s, 1, src_blk_stride=n), True),
    ],
)
def test_only_two_sources_have_short_block_strides(body, fits, device):
    assert not said(lambda d, s: body(d, s, 255), zeros(1, 64), LONG, device=device)
    assert said(lambda d, s: body(d, s, 256), zeros(1, 64), LONG, device=device) == (set() if fits else {"limit"})


def test_reductions_and_gather_have_long_repeat_strides():
    x, offsets = np.arange(4096, dtype=np.float32)[None], np.arange(128, dtype=np.uint32)[None] * 4
    out, _, result = on_ub(lambda d, s: cmax(d, s, 2, 300, 1, 256), zeros(1, 512), x)
    assert out[0, [0, 300]].tolist() == [63, 2111] and not result.diagnostics
    out, *_, result = on_ub(lambda d, s, o: gather(d, s, o, 0, 2, 256), zeros(1, 4096), x, offsets)
    assert out[0, 2048] == 64 and not result.diagnostics
    for body in (
        lambda d, s, o: cmax(d, s, 2, 1, 1, 65536),
        lambda d, s, o: cmax(d, s, 2, 65536),
        lambda d, s, o: gather(d, s, o, 0, 2, 65536),
        lambda d, s, o: scatter(d, s, o, 0, 2, 256),
        lambda d, s, o: exp(d, s, 2, src_rep_stride=256),
    ):
        assert refusal(on_ub, body, x, x, offsets, device="351x").code == "limit"


@pytest.mark.parametrize(("dtype", "last"), [(np.uint8, 65535), (np.float16, 131070)])
@pytest.mark.parametrize("move", [gather, lambda d, s, o, count: scatter(s, d, o, count=count)])
def test_351x_has_short_offsets_for_narrow_data(dtype, last, move):
    size = np.dtype(dtype).itemsize
    for offset, expected in ((last, set()), (last + size, {"limit"})):
        arrays = zeros(1, 256, dtype=dtype), zeros(1, 65600, dtype=dtype), np.full((1, 8), offset, np.uint32)
        assert said(lambda d, s, o: move(d, s, o, count=1), *arrays, device="351x") == expected


def test_the_offsets_of_a_scatter_must_differ():
    offsets = np.arange(128, dtype=np.uint32)[None] * 4
    offsets[0, 100] = 8
    arrays = zeros(1, 128), zeros(1, 128), offsets
    (found,) = on_ub(lambda d, s, o: scatter(d, s, o), *arrays, device="351x")[-1].diagnostics
    assert found.severity == "warning" and "elements 2 and 100" in found.message
    assert not said(lambda d, s, o: scatter(d, s, o, count=100), *arrays, device="351x")
    assert not said(lambda d, s, o: gather(d, s, o), *arrays, device="351x")


@pytest.mark.parametrize(("length", "expected"), [(4095, set()), (4096, {"limit"})])
def test_the_length_of_a_merged_list(length, expected):
    assert said(lambda d, s: mergesort_2seq(d, s, s, length, 4), zeros(1, 8200), zeros(1, 8192)) == expected


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("merge", [lambda d, s: mergesort4(d, s, 8), lambda d, s: mergesort_2seq(d, s, s, 4, 8)])
def test_a_merge_needs_descending_lists(merge, dtype):
    pairs = zeros(32, 8 // np.dtype(dtype).itemsize, dtype=dtype)
    pairs[:, 0] = [9, 9, 7, 6, 5, 4, 3, -1] * 4
    assert not said(merge, 0 * pairs.reshape(1, -1), pairs.reshape(1, -1))
    pairs[7, 0] = 3.5
    assert said(merge, 0 * pairs.reshape(1, -1), pairs.reshape(1, -1)) == {"unsorted"}


@pytest.mark.parametrize("mode", ["full", "timing", "estimate"])
def test_select_on_a2_needs_the_top_of_ub(mode):
    def with_spare(spare_bytes, scratch=False, device="a2"):
        def body(x, bits):
            Tensor(DT.uint8, [1, spare_bytes - 256 - 32], Position.UB)
            select(x, bits, x, 0.0, tmp_addr_buf=bits if scratch else None)

        return said(body, zeros(1, 64), zeros(1, 32, dtype=np.uint8), device=device, mode=mode) - {"estimate"}

    assert with_spare(184 * 1024 + 32) == {"capacity"}
    assert not with_spare(184 * 1024)
    assert not with_spare(190 * 1024, scratch=True)
    assert not with_spare(247 * 1024, device="351x")


def halves(tile):
    return tile.reinterpret(DT.half)


def running(operation, tile, first=False):
    """Rows 1 to 3 go into row 0."""
    sources = tile[1:, :], tile[:1, :]
    operation(tile[:1, :], *sources[:: -1 if first else 1], repeat=3)


OVERLAPS = {
    "a shift by one block": (lambda t: adds(t[8], t, 1.0, count=64), lambda t: adds(t[64], t, 1.0, count=64)),
    "a shift down by one block": (lambda t: adds(t, t[8], 1.0, count=64), lambda t: adds(t, t, 1.0, count=64)),
    "a shift by one repeat": (lambda t: adds(t[64], t, 1.0, count=128), lambda t: adds(t, t[64], 1.0, count=128)),
    "halves of a row": (
        lambda t: add(t, t, t[32], 1, count_per_rep=40),
        lambda t: add(t, t, t[32], 1, count_per_rep=32),
    ),
    "a block of the result": (
        lambda t: mul(t[:1, :], t[:1, :], t[:1, :8]),
        lambda t: mul(t[:1, :], t[:1, :], t[1:2, :8]),
    ),
    "a running first source": (lambda t: running(add, t, first=True), lambda t: running(add, t)),
    "a running quotient": (lambda t: running(div, t), lambda t: running(vmin, t)),
    "a running int16": (
        lambda t: running(vmax, t.reinterpret(DT.int16)),
        lambda t: running(vmax, t.reinterpret(DT.int)),
    ),
    "a running axpy": (lambda t: axpy(t[:1, :], t[1:, :], 2.0, 3), lambda t: axpy(t, t, 2.0)),
    "a cast in place": (lambda t: cast(t, halves(t), count=128), lambda t: cast(halves(t), t, count=256)),
    "one repeat of a cast": (lambda t: cast(t, halves(t), count=64), lambda t: cast(halves(t), t, count=64)),
    "narrowing ahead": (lambda t: cast(halves(t)[128], t, count=256), lambda t: cast(halves(t), t[64], count=192)),
    "a sum in place": (lambda t: cadd(t[64], t), lambda t: cadd(t, t)),
    "blocks in place": (lambda t: cgmax(t[128], t), lambda t: cgmax(t, t)),
    "pairs in place": (lambda t: cpadd(t[64], t, 2), lambda t: cpadd(t, t)),
    "bits in place": (
        lambda t: compare_scalar(t.reinterpret(DT.uint8)[256], t, 0.0, CompareMode.LT),
        lambda t: compare_scalar(t.reinterpret(DT.uint8), t, 0.0, CompareMode.LT),
    ),
    "select": (
        lambda t: select(t[8], t[192].reinterpret(DT.uint8), t, 0.0, 1),
        lambda t: select(t, t[192].reinterpret(DT.uint8), t, 0.0, 1),
    ),
    "brcb": (lambda t: brcb(t, t, 1, 8, 1), lambda t: brcb(t[8], t, 1, 8, 1)),
    "half into float": (
        lambda t: axpy(t, halves(t)[128], 2.0, count=128),
        lambda t: axpy(t, halves(t)[256], 2.0, count=128),
    ),
    "a merge": (lambda t: mergesort4(t[56], t, 8), lambda t: mergesort4(t[64], t, 8)),
    "sort32": (
        lambda t: sort32(t, t, t[128].reinterpret(DT.uint32), 1),
        lambda t: sort32(t[64], t, t[128].reinterpret(DT.uint32), 1),
    ),
}


@pytest.mark.parametrize("device", CHIPS)
@pytest.mark.parametrize("name", OVERLAPS)
def test_overlap(name, device):
    wrong, right = (said(body, zeros(4, 64) + 1, device=device, mode="timing") for body in OVERLAPS[name])
    assert (wrong, right) == ({"overlap"}, set())


@pytest.mark.parametrize(("first", "expected"), [(0, set()), (1, {"overlap"})])
def test_a_gather_overlaps_by_its_real_offsets(first, expected):
    offsets = (np.arange(64, dtype=np.uint32)[None] + first) * 4
    assert said(lambda t, o: gather(t[1:, :], t, o), zeros(2, 64), offsets) == expected
    assert said(lambda t, o: scatter(t, t[1:, :], o), zeros(2, 64), offsets, device="351x") == expected
