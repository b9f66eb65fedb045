"""Flash attention gives the right values, on every shape and under every schedule."""

import ml_dtypes
import numpy as np
import pytest
from support.attention import attention as attention_and_lse

from ascendsim import KernelError, Placeholder, UsageError, load_device
from ascendsim.models import flash_attention

HALF_ERROR = 4e-3
both_chips = pytest.mark.parametrize("device", ["a2", "351x"])


def inputs(Sq, Skv, B=1, H=1, Hkv=None, D=128, dtype=np.float16):
    generator = np.random.default_rng(Sq + Skv)
    shapes = (B, H, Sq, D), (B, Hkv or H, Skv, D), (B, Hkv or H, Skv, D)
    return [generator.standard_normal(shape, np.float32).astype(dtype) for shape in shapes]


def attention(*arguments):
    return attention_and_lse(*arguments)[0]


def check(tensors, causal=False, error=HALF_ERROR, cores=1, **keywords):
    """On one core unless told otherwise, so that small inputs still get whole tiles."""
    result = flash_attention.run(*tensors, causal=causal, cores=cores, strict=True, **keywords)
    np.testing.assert_allclose(result.outputs[0].astype(np.float64), attention(*tensors, causal), rtol=0, atol=error)
    return result


def timed(Sq, Skv, H=1, **keywords):
    q, kv = Placeholder((1, H, Sq, 128), np.float16), Placeholder((1, H, Skv, 128), np.float16)
    return flash_attention.run(q, kv, kv, mode="timing", **keywords)


def schedule(text):
    return dict(pair.split("=") for pair in text.split())


@both_chips
@pytest.mark.parametrize("Skv", [256, 129, 138, 193, 255, 1])
def test_key_tails(device, Skv):
    check(inputs(128, Skv), device=device)


@both_chips
@pytest.mark.parametrize(("Sq", "Skv"), [(256, 256), (70, 333), (300, 100), (1, 200), (2, 129)])
def test_the_causal_mask_is_aligned_bottom_right(device, Sq, Skv):
    out = check(inputs(Sq, Skv), causal=True, device=device).outputs[0]
    assert not out[:, :, : max(Sq - Skv, 0)].any()


@both_chips
@pytest.mark.parametrize("Sq", [1, 130])
def test_batches_and_grouped_heads_on_fewer_cores_than_tasks(device, Sq):
    check(inputs(Sq, 150, B=2, H=4, Hkv=2, D=64), causal=True, device=device, cores=3)


@both_chips
def test_scores_that_are_all_far_below_zero(device):
    q, k, v = inputs(64, 138)
    check([np.abs(q) + 4, -np.abs(k) - 4, v], device=device)


@both_chips
def test_bfloat16(device):
    result = check(inputs(100, 200, dtype=ml_dtypes.bfloat16), error=8 * HALF_ERROR, device=device)
    assert result.outputs[0].dtype == ml_dtypes.bfloat16


@both_chips
@pytest.mark.parametrize("D", [80, 256])
def test_other_head_sizes(device, D):
    check(inputs(128, 140, D=D), device=device)


@both_chips
def test_stale_memory_never_reaches_the_output(device):
    check(inputs(33, 131, D=80), causal=True, device=device, poison=True)


GM = "s_via=gm p_via=gm o_via=gm"
SINGLE = "l0ab_bufs=1 l0c_bufs=1 fused_vf=0"
PUBLISHED = {
    "pto": ("a2", f"tile_kv=256 cube_kv=128 preload=4 fifo=8 {GM} s_dtype=fp32 out=fp32"),
    "pto-dsl": ("a2", f"tile_kv=512 cube_kv=128 preload=3 {GM}"),
    "tilelang": ("a2", f"tile_kv=128 kv_batch=14 sync_every=2 l1_bufs=1 l0ab_bufs=2 l0c_bufs=2 {GM} s_dtype=fp16"),
    "falite-v0": ("351x", f"{GM} cv_slots=1 {SINGLE}"),
    "falite-v1": ("351x", f"p_via=gm cv_slots=1 {SINGLE}"),
    "falite-v2": ("351x", f"cv_slots=1 {SINGLE}"),
    "falite-v3": ("351x", f"cv_slots=2 kv_batch=2 {SINGLE}"),
    "falite-v4": ("351x", "cv_slots=2 kv_batch=2 l0ab_bufs=2 l0c_bufs=2 fused_vf=0"),
    "falite-v5": ("351x", "cv_slots=2 kv_batch=2 l0ab_bufs=2 l0c_bufs=2 v_prefetch=1 io_bufs=2 fused_vf=0"),
    "falite-v8": ("351x", "cv_slots=4 preload=3 l0ab_bufs=2 l0c_bufs=4 io_bufs=2 fused_vf=1"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLISHED)
def test_published_schedules(name):
    device, keys = PUBLISHED[name]
    check(inputs(130, 1100 if device == "351x" else 2100), device=device, blocks=2, **schedule(keys))


def test_the_351x_rewrite_beats_the_a2_routes_and_arithmetic_on_the_same_chip():
    ported, rewritten = (timed(128, 2048, device="351x", cores=1, **schedule(keys)) for keys in (f"{GM} vector=ub", ""))
    assert rewritten.cycles < ported.cycles


@pytest.mark.slow
@both_chips
@pytest.mark.parametrize(
    "keys",
    [
        "tile_kv=64 tile_q=32 preload=0",
        "tile_kv=256 cube_kv=64 preload=2 cv_slots=2 v_prefetch=1",
        "tile_kv=512 io_bufs=1 l1_bufs=1",
        "tile_q=256 tile_kv=128",
        "tile_q=96 tile_kv=128 sync_every=2 s_dtype=fp16",
        "tile_kv=128 kv_batch=3 sync_every=3 out=fp32",
        "tile_kv=128 vector=ub blocks=5",
        "tile_kv=128 s_via=gm ub_bufs=1",
    ],
)
def test_keys_combine(device, keys):
    check(inputs(330, 900, H=2), causal=True, device=device, cores=2, **schedule(keys))


@both_chips
def test_timing_mode_gives_the_cycles_of_full(device):
    full = flash_attention.run(*inputs(200, 700), causal=True, device=device, cores=2)
    assert timed(200, 700, causal=True, device=device, cores=2).cycles == full.cycles


def test_the_reference_matches_the_definition():
    tensors = inputs(9, 5, B=2, H=4, Hkv=2, D=16)
    for causal in (False, True):
        np.testing.assert_allclose(flash_attention.reference(*tensors, causal), attention(*tensors, causal), atol=1e-12)


def test_causal_skips_masked_tiles_and_balances_the_rest():
    trace = timed(1024, 1024, causal=True, cores=4, tile_q=128, tile_kv=128).trace
    # Query tile i sees i + 1 key tiles, at two products each; 1 + 8 = 2 + 7 = 3 + 6 = 4 + 5.
    assert trace[trace["pipe"] == "M"].groupby("core").size().tolist() == [18] * 4


@pytest.mark.parametrize(("device", "tile_q"), [("a2", 32), ("351x", 64)])
def test_few_queries_are_spread_over_more_cores(device, tile_q):
    assert check(inputs(256, 140), device=device, cores=None).trace.core.nunique() == 256 // tile_q


def test_one_slot_overlaps_nothing_and_look_ahead_does():
    def overlaps(result):
        cube, vec = (result.trace[result.trace["pipe"] == pipe] for pipe in ("M", "V"))
        vec = vec[vec.start > cube.end.min()]  # the accumulator is cleared during the first product
        return ((cube.start.values[:, None] < vec.end.values) & (vec.start.values < cube.end.values[:, None])).any()

    serial, rolling = (timed(128, 1024, tile_q=128, tile_kv=128, cv_slots=slots) for slots in (1, 3))
    assert not overlaps(serial)
    assert overlaps(rolling)
    assert rolling.cycles < 0.7 * serial.cycles


def test_routes_follow_the_paths_of_the_device_not_its_name():
    def fixpipe_ops(device):
        trace = timed(128, 256, device=device).trace
        return set(trace[trace["pipe"] == "FIX"].op)

    assert fixpipe_ops("a2") == {"l0c_to_gm"}
    assert fixpipe_ops("351x") == {"l0c_to_ub"}
    assert fixpipe_ops(load_device("351x", **{"paths.l0c_to_ub.enabled": False})) == {"l0c_to_gm"}


@pytest.mark.parametrize(
    ("keys", "code"),
    [("l0c_bufs=4 tile_q=128", "capacity"), ("s_via=ub", "unsupported"), ("vector=registers", "unsupported")],
)
def test_a_schedule_that_the_chip_cannot_run_is_refused(keys, code):
    with pytest.raises(KernelError) as raised:
        timed(128, 256, device="a2", **schedule(keys))
    assert raised.value.diagnostics[0].code == code


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("preload=4 fifo=2", "fifo=2 is too few: preload=4 needs 4 slots"),
        ("kv_batch=4 cv_slots=2", "cv_slots=2 is too few: kv_batch=4 needs 4 slots"),
        ("kv_batch=4 preload=2", "two ways to run ahead"),
        ("kv_batch=3 sync_every=2", "sync_every=2 must divide kv_batch=3"),
        ("kv_batch=20", "kv_batch=20 needs a flag that counts to 20"),
        ("tile_kv=128 cube_kv=96", "cube_kv=96 must divide tile_kv=128"),
        ("tile_kv=100", "tile_kv=100: input should be a multiple of 64"),
        ("out=int8", "out=int8: choose from fp16, bf16, fp32"),
        ("prelaod=2", "preload"),
    ],
)
def test_a_schedule_that_contradicts_itself_is_refused(keys, message):
    with pytest.raises(UsageError, match=message):
        timed(128, 256, **schedule(keys))


def test_mismatched_inputs_are_refused():
    q, k, v = inputs(8, 8, H=3, Hkv=2)
    for tensors, message in [
        ((q, k, v), "H=3 query heads cannot be shared evenly among Hkv=2"),
        ((q[0], k, v), r"q must have shape \[B, H, Sq, D\]"),
        ((q, k, v[:, :1]), "k and v must have one shape"),
        ((q, k.astype(np.float32), v), "k must be float16"),
        ((k[..., :20], k[..., :20], v[..., :20]), "D=20"),
    ]:
        with pytest.raises(UsageError, match=message):
            flash_attention.run(*tensors)
