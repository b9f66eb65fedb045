"""Attention as it is served: lengths, pages, windows, layouts, split keys, 8-bit types and MLA."""

import numpy as np
import pytest
from support.attention import E4M3, attention, mixed_problem

from ascendsim import KernelError, Placeholder, UsageError, load_device
from ascendsim.models import flash_attention, mla

both_chips = pytest.mark.parametrize("device", ["a2", "351x"])


def seeds(quick, every):
    return [*range(quick), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(quick, every))]


def check(model, device, seed, **schedule):
    tensors, keywords, (out, lse), error = mixed_problem(seed, fp8=device == "351x", latent=model is mla)
    result = model.run(*tensors, device=device, strict=True, poison=seed % 3 == 0, **keywords | schedule)
    may_give_way = device == "351x" and "gm" in result.schedule.values()
    assert [found.code for found in result.diagnostics] in ([], ["gm-route"] * may_give_way)
    assert len(result.outputs) == 1 + keywords["lse"]
    np.testing.assert_allclose(result.outputs[0].astype(np.float64), out, rtol=0, atol=error)
    assert not result.outputs[0][~out.any(axis=3)].any()
    if keywords["lse"]:
        assert result.outputs[1].dtype == np.float32
        np.testing.assert_allclose(result.outputs[1], lse, rtol=0, atol=1e-2 if "s_dtype" in schedule else 1e-3)


def timed(device="a2", mode="timing", model=flash_attention, cores=None, **keys):
    return model.MODEL.evaluate(keys, device, mode, cores=cores).result


def hbm_floor_us(result, keys):
    """Of 16-bit K and V with 128 columns."""
    return keys * 512 / result.device.gm.hbm_read_tbps / 1e6


@both_chips
@pytest.mark.parametrize("seed", seeds(4, 30))
def test_mixed_keywords_agree_with_float64(device, seed):
    check(flash_attention, device, 2 * seed + (device == "351x"))


@both_chips
@pytest.mark.parametrize("seed", seeds(1, 8))
def test_mla_agrees_with_float64(device, seed):
    check(mla, device, 100 + 2 * seed + (device == "351x"))


SCHEDULES = [
    {"vector": "ub"},
    {"s_via": "gm", "p_via": "gm", "o_via": "gm"},
    {"s_dtype": "fp16"},
    {"out": "fp32", "io_bufs": 1},
    {"kv_batch": 2},
    {"preload": 0},
    {"preload": 2, "cv_slots": 2},
    {"sync_every": 2},
    {"blocks": 7},
    {"drain": True, "v_prefetch": False},
    {"cube_kv": 32, "cube_d": 64},
]


@pytest.mark.slow
@both_chips
@pytest.mark.parametrize("number", range(len(SCHEDULES)))
def test_keywords_combine_with_schedule_keys(device, number):
    check(flash_attention, device, 200 + number, **SCHEDULES[number])


@pytest.mark.parametrize("seed", range(12))
def test_the_references_match_the_definition(seed):
    model = (flash_attention, mla)[seed % 2]
    tensors, keywords, expected, _ = mixed_problem(seed, fp8=True, latent=model is mla)
    del keywords["kv_splits"], keywords["cores"]
    for ours, theirs in zip(model.reference(*tensors, **keywords | {"lse": True}), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-10)


def test_torch_tensors_come_back_as_torch():
    torch = pytest.importorskip("torch")
    q, k, v = (torch.randn(2, heads, 20, 32).bfloat16() for heads in (4, 2, 2))
    lengths = torch.tensor([20, 7])
    out, lse = flash_attention.run(q, k, v, q_lens=lengths, kv_lens=lengths, layout="TND", lse=True).outputs
    expected = attention(*(x.double().numpy() for x in (q, k, v)), False, [20, 7], [20, 7])
    np.testing.assert_allclose(out.double().numpy(), expected[0], atol=3.2e-2)
    np.testing.assert_allclose(lse.numpy(), expected[1], atol=1e-3)


@both_chips
def test_the_chosen_schedule_and_the_timing_mode_repeat_a_run(device):
    problem = {"H": 4, "Hkv": 2, "q_lens": "1:2", "kv_lens": "6000:70", "page": 64, "causal": 1, "D": 64}
    full = timed(device, "full", **problem)
    again = timed(device, **problem, **full.schedule)
    assert full.schedule["kv_splits"] > 1
    assert (again.cycles, again.schedule) == (full.cycles, full.schedule)


@both_chips
def test_one_long_sequence_is_split_over_the_chip(device):
    result = timed(device, H=8, Hkv=1, Sq=1, Skv=32768)
    assert result.time_us < 3 * hbm_floor_us(result, 32768)


@pytest.mark.parametrize("kv_splits", [1, 3])
def test_each_part_of_the_keys_gets_a_core(kv_splits):
    trace = timed(H=8, Hkv=1, Sq=1, Skv=1536, tile_kv=128, kv_splits=kv_splits).trace
    assert trace[trace["pipe"] == "M"].groupby("core").size().tolist() == [2 * 12 // kv_splits] * kv_splits


def test_mixed_lengths_are_balanced_by_their_cost():
    lengths = ":".join(str(128 * tiles) for tiles in (1, 9, 1, 4, 1, 1))  # with one more each: 10 + 2 and 5 + 2 + 2 + 2
    trace = timed(H=1, Sq=1, kv_lens=lengths, tile_kv=128, kv_splits=1, cores=2).trace
    assert trace[trace["pipe"] == "M"].groupby("core").size().tolist() == [2 * 10, 2 * 7]


@both_chips
@pytest.mark.parametrize("layout", ["BNSD", "BSND"])
def test_heads_that_share_the_cache_read_it_once(device, layout):
    trace = timed(device, H=8, Hkv=2, Sq=4, Skv=256, causal=1, layout=layout, kv_splits=1).trace
    loads = trace[(trace.op == "gm_to_l1") & (trace["bytes"] >= 128 * 256)]  # P is smaller
    assert loads["bytes"].sum() == 2 * 256 * 512


@pytest.mark.slow
@both_chips
def test_more_queries_and_pages_cost_little_in_decode(device):
    batch = {"B": 32, "H": 32, "Hkv": 8, "Skv": 4096, "causal": 1}
    plain = timed(device, **batch, Sq=1).time_us
    assert timed(device, **batch, Sq=4).time_us <= 1.2 * plain
    assert timed(device, **batch, Sq=1, page=128).time_us <= 1.15 * plain


def test_tiles_outside_the_window_are_skipped():
    trace = timed(H=1, Sq=1024, Skv=1024, causal=1, window=128, tile_q=128, tile_kv=128, cores=1).trace
    assert (trace["pipe"] == "M").sum() == 2 * (1 + 7 * 2)  # the diagonal tile, and the one before it


@pytest.mark.slow
@both_chips
def test_a_window_saves_most_of_a_long_prefill(device):
    whole, windowed = (timed(device, Sq=8192, Skv=8192, causal=1, **keys).time_us for keys in ({}, {"window": 1024}))
    assert windowed < 0.45 * whole


@both_chips
def test_the_next_task_starts_before_the_last_is_complete(device):
    def products(**keys):
        trace = timed(device, H=2, Sq=128, Skv=512, D=64, tile_q=128, tile_kv=128, cores=1, **keys).trace
        return "".join("S" if size == 4 * 128 * 128 else "O" for size in trace[trace["pipe"] == "M"]["bytes"])

    assert products() == "SSS" + "SO" * 5 + "OOO"
    assert products(drain=True) == "SSSSOOOO" * 2


def test_interleaved_heads_cost_more_than_contiguous_ones():
    contiguous, strided = (timed(H=8, Sq=128, Skv=1024, layout=layout).cycles for layout in ("BNSD", "BSND"))
    assert strided > contiguous


@both_chips
def test_mla_loads_its_cache_once(device):
    def cache_bytes(**keys):
        trace = timed(device, model=mla, H=64, Skv=512, cores=1, **keys).trace
        loads = trace[(trace.op == "gm_to_l1") & (trace["bytes"] >= 64 * 1024)]
        return loads["bytes"].sum() - 64 * 576 * 2  # less Q

    assert cache_bytes() == 512 * 576 * 2
    assert cache_bytes(v_prefetch=False) == 512 * (576 + 512) * 2


@pytest.mark.parametrize(("keys", "device"), [({"kv_dtype": "int8"}, "a2"), ({"dtype": "fp8"}, "351x")])
def test_an_8_bit_cache_halves_what_hbm_gives(keys, device):
    wide, narrow = (timed(device, H=2, Sq=1, Skv=4096, kv_splits=1, **each).traffic() for each in ({}, keys))
    assert narrow["hbm_read_bytes"] == pytest.approx(wide["hbm_read_bytes"] / 2, rel=0.01)


def test_a2_refuses_fp8():
    q = Placeholder((1, 1, 64, 64), E4M3)
    with pytest.raises(KernelError, match="e4m3"):
        flash_attention.run(q, q, q, mode="timing")


@pytest.mark.parametrize(
    ("device", "keys"),
    [
        ("351x", {"D": 64, "Skv": 2048}),
        ("351x", {"D": 256, "causal": 1, "lse": 1, "kv_splits": 2}),
        (load_device("a2", ub_bytes=96 * 1024, l1_bytes=256 * 1024), {"Skv": 2048}),
        (load_device("351x", l0a_bytes=32768, l0b_bytes=32768, l0c_bytes=65536), {"D": 256}),
    ],
)
def test_defaults_fit_the_chip(device, keys):
    result = timed(device, **{"H": 1, "Sq": 128, "Skv": 256} | keys, cores=1)
    assert not result.diagnostics


def test_the_schedule_shows_a_route_that_gave_way():
    def routes(**keys):
        result = timed("351x", H=1, Sq=128, Skv=2048, vector="ub", cores=1, **keys)
        return result.schedule["s_via"], "l0c_to_gm" in set(result.trace.op)

    assert routes() == ("ub", False)
    assert routes(tile_q=128, tile_kv=512) == ("gm", True)


@pytest.mark.parametrize(
    ("keys", "pairs"),
    [
        ({"q_lens": "2:3", "kv_lens": "10:4"}, 20 + 12),
        ({"q_lens": "2:5", "kv_lens": "10:3", "causal": 1}, 9 + 10 + 1 + 2 + 3),
        ({"Sq": 5, "Skv": 6, "causal": 1, "window": 3}, 2 + 3 * 4),
    ],
)
def test_useful_flops_count_the_pairs_that_are_seen(keys, pairs):
    problem, _ = flash_attention.MODEL.parse({"H": 3, "D": 32, "Dv": 16} | keys)
    assert flash_attention.MODEL.flops(problem) == 2 * 3 * pairs * (32 + 16)


Q, KV, PAGES = (Placeholder(shape, "fp16") for shape in ((2, 4, 8, 64), (2, 2, 32, 64), (5, 16, 2, 64)))


@pytest.mark.parametrize(
    ("kv", "keywords", "message"),
    [
        (KV, {"q_lens": [8, 9]}, r"q_lens\[1\] is 9, but must be from 0 to the 8 queries"),
        (KV, {"kv_lens": [-1, 9]}, r"kv_lens\[0\] is -1"),
        (KV, {"kv_lens": [3]}, r"kv_lens must have shape \[2\]"),
        (KV, {"kv_lens": [3.5, 2]}, "kv_lens must hold whole numbers"),
        (KV, {"kv_lens": Placeholder((2,), "int32")}, "kv_lens steers the kernel"),
        (KV, {"window": 4}, "window=4 .* needs causal"),
        (KV, {"window": 0, "causal": True}, "window=0"),
        (KV, {"scale": float("nan")}, "scale=nan"),
        (KV, {"softcap": -1}, "softcap=-1"),
        (KV, {"k_scale": 1e-30}, "k_scale is 1.25e-31"),
        (KV, {"layout": "SBND"}, "layout=SBND: .*'BNSD', 'BSND' or 'TND'"),
        (KV, {"kv_splits": 0}, "kv_splits=0"),
        (KV, {"kv_heads": 2}, "kv_heads=2: only heads that interleave"),
        (KV, {"drain": False, "kv_batch": 2}, "drain=0 .* needs a preload"),
        (KV, {"latent": 32}, "v must be None"),
        (PAGES, {"block_table": [[0, 1], [2, 5]]}, r"block_table\[1, 1\] is 5, but k has pages 0 to 4"),
        (PAGES, {"block_table": [[0, -1], [2, 3]], "kv_lens": [17, 1]}, r"block_table\[0, 1\] is -1"),
        (PAGES, {"block_table": [[0, 1], [2]]}, "block_table .* rows differ in length"),
        (PAGES, {"block_table": [0, 1]}, r"block_table must have shape \[2, most pages\]"),
        (PAGES, {"block_table": [[0], [1]], "kv_lens": [17, 1]}, r"kv_lens\[0\] is 17, .* 16 that block_table has"),
        (PAGES, {}, r"k must be \[2, Hkv, Skv, 64\]"),
    ],
)
def test_a_bad_argument_is_named(kv, keywords, message):
    with pytest.raises(UsageError, match=message):
        flash_attention.run(Q, kv, kv, mode="timing", **keywords)


@pytest.mark.parametrize(
    ("shape", "latent", "message"),
    [
        ((2, 32, 48), 32, r"cache must be \[2, Skv, 64\]"),
        ((2, 1, 32, 64), 32, r"cache must have shape \[B, Skv, D\+Dr\]"),
        ((2, 32, 64), 512, "latent=512 must be .* up to the 64"),
        ((2, 32, 64), 24, "latent=24"),
        ((2, 32, 64), None, "latent"),
    ],
)
def test_a_bad_argument_of_mla_is_named(shape, latent, message):
    with pytest.raises(UsageError, match=message):
        mla.run(Q, Placeholder(shape, "fp16"), latent, mode="timing")
