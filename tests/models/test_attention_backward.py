"""The gradients of attention, against float64 numpy that knows nothing of the model."""

import ml_dtypes
import numpy as np
import pytest

from ascendsim import Placeholder, UsageError, load_device
from ascendsim.models import attention_backward

DEVICES = ("a2", "351x")
SEEDS = [*range(10), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(10, 22))]


def attend(q, k, v, causal, scale):
    """One head with no padding: its weights, O and log-sum-exp."""
    seen = np.arange(len(k)) <= np.arange(len(q))[:, None] + (len(k) - len(q) if causal else len(k))
    exps = np.where(seen, np.exp(scale * q @ k.T), 0)
    sums = exps.sum(axis=1)
    weights = exps / np.where(sums > 0, sums, 1)[:, None]
    with np.errstate(divide="ignore"):
        return weights, weights @ v, np.log(sums)


def differentiate(q, k, v, do, causal, scale):
    """By the softmax's Jacobian, so with neither O nor the log-sum-exp."""
    weights = attend(q, k, v, causal, scale)[0]
    pulled = weights * (do @ v.T)
    by_scores = scale * (pulled - weights * pulled.sum(axis=1, keepdims=True))
    return by_scores @ k, by_scores.T @ q, weights.T @ do


def make(rng, H, Hkv, Sq, Skv, D, Dv, q_lens, kv_lens, dtype=np.float16, causal=False, scale=None):
    """The six inputs, with NaN for all padding, and the three gradients."""
    B, scale = len(q_lens), scale or D**-0.5
    q, k, v, do = (
        rng.standard_normal((B, *shape)).astype(dtype)
        for shape in ((H, Sq, D), (Hkv, Skv, D), (Hkv, Skv, Dv), (H, Sq, Dv))
    )
    o, lse = np.full_like(do, np.nan), np.full((B, H, Sq), np.nan, np.float32)
    dq, dk, dv = (np.zeros(x.shape) for x in (q, k, v))
    for b, head in np.ndindex(B, H):
        rows, keys = (b, head, slice(q_lens[b])), (b, head * Hkv // H, slice(kv_lens[b]))
        *qkv, own_do = (x.astype(float) for x in (q[rows], k[keys], v[keys], do[rows]))
        _, o[rows], lse[rows] = attend(*qkv, causal, scale)
        dq[rows], own_dk, own_dv = differentiate(*qkv, own_do, causal, scale)
        dk[keys] += own_dk
        dv[keys] += own_dv
    for b in range(B):
        q[b, :, q_lens[b] :] = do[b, :, q_lens[b] :] = k[b, :, kv_lens[b] :] = v[b, :, kv_lens[b] :] = np.nan
    return (q, k, v, o, do, lse), (dq, dk, dv)


def check(inputs, expected, device, **keywords):
    result = attention_backward.run(*inputs, device=device, strict=True, **keywords)
    for given, gradient, wanted in zip(inputs[:3], result.outputs, expected, strict=True):
        assert (gradient.shape, gradient.dtype) == (given.shape, given.dtype)
        # O, the weights and the result are rounded, each by half an epsilon.
        allowed = 2 * float(ml_dtypes.finfo(given.dtype).eps) * max(np.abs(wanted).max(), 1)
        assert np.abs(gradient.astype(float) - wanted).max() <= allowed
        assert not gradient[np.isnan(given.astype(float))].any()
    return result


def test_the_reference_here_is_the_slope_of_the_forward_pass():
    rng = np.random.default_rng(0)
    *qkv, do = (rng.standard_normal(shape) for shape in ((7, 4), (5, 4), (5, 3), (7, 3)))
    for index, gradient in enumerate(differentiate(*qkv, do, True, 0.4)):
        step = 1e-6 * rng.standard_normal(gradient.shape)
        up, down = (attend(*qkv[:index], qkv[index] + s, *qkv[index + 1 :], True, 0.4)[1] for s in (step, -step))
        assert ((up - down) * do).sum() / 2 == pytest.approx((gradient * step).sum(), rel=1e-5)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("seed", SEEDS)
def test_mixed_keywords_agree_with_float64(seed, device):
    rng = np.random.default_rng([seed, DEVICES.index(device)])

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    B, Hkv, D = pick(1, 2, 3), pick(1, 2), pick(16, 48, 64, 80, 128, 192, 256, 512)
    Sq, Skv = (pick(1, 17, 128, *rng.integers(2, 330, 4).tolist()) for _ in range(2))
    lengths = {
        name: [pick(0, 1, most, *rng.integers(1, most + 1, 4).tolist()) for _ in range(B)]
        for name, most in (("q_lens", Sq), ("kv_lens", Skv))
        if pick(True, False)
    }
    scores = {"causal": pick(True, False), "scale": pick(None, 0.05)}
    sizes = Hkv * pick(1, 2, 3), Hkv, Sq, Skv, D, pick(D, D, 32, 144)
    full = {"q_lens": [Sq] * B, "kv_lens": [Skv] * B}
    inputs, expected = make(rng, *sizes, **full | lengths, dtype=pick(np.float16, ml_dtypes.bfloat16), **scores)
    schedule = pick(
        *({}, {}, {}, {"preload": 0}, {"preload": 2}, {"rounds": 3}, {"route": "gm"}, {"vector": "ub"}),
        *({"tile_q": 48, "tile_kv": 192}, {"cube_side": 64}, {"hold_inputs": False, "hold_sums": False}),
    )
    layout = pick("BNSD", "BSND", "SBH", "TND")

    check(inputs, expected, device, layout=layout, cores=pick(1, 2, 3), **lengths, **scores, **schedule)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("layout", ["BNSD", "TND"])
def test_rows_that_see_no_key_give_zeros(device, layout):
    lengths = {"q_lens": [150, 40, 0], "kv_lens": [20, 0, 30]}
    inputs, expected = make(np.random.default_rng(1), 2, 1, 150, 30, 32, 32, **lengths, causal=True)
    assert np.isneginf(inputs[5][0, :, :130]).all()

    dq, dk, dv = check(inputs, expected, device, causal=True, layout=layout, cores=2, **lengths).outputs

    assert not (dq[0, :, :130].any() or dq[1:].any() or dk[1:].any() or dv[1:].any())


@pytest.mark.parametrize("device", DEVICES)
def test_the_chosen_schedule_repeats_the_run(device):
    keys = {"H": 4, "Hkv": 2, "q_lens": "100:600", "kv_lens": "300:400", "causal": 1, "layout": "TND", "dtype": "bf16"}
    model = attention_backward.MODEL
    first = model.evaluate(keys, device, "timing").result

    assert None not in first.schedule.values()
    assert model.evaluate(keys | dict(first.schedule), device, "timing").result.cycles == first.cycles
    assert all(key["means"] for key in model.keys().values())


@pytest.mark.parametrize("device", DEVICES)
def test_the_pipeline_and_the_mask_both_save_time(device):
    def cycles(**keys):
        sizes = {"H": 1, "Sq": 1024, "Skv": 1024, "blocks": 1, "tile_kv": 128}
        return attention_backward.MODEL.evaluate(sizes | keys, device, "timing").result.cycles

    assert cycles(causal=1) / 0.7 < cycles() < 0.9 * cycles(preload=0)


@pytest.mark.parametrize("device", DEVICES)
def test_defaults_follow_a_smaller_chip(device):
    sizes = {"l1_bytes": 128 << 10, "l0a_bytes": 16 << 10, "l0c_bytes": 64 << 10, "ub_bytes": 96 << 10}
    inputs, expected = make(np.random.default_rng(2), 1, 1, 200, 600, 128, 128, [200], [600], causal=True)

    check(inputs, expected, load_device(device, **sizes), causal=True, cores=1)


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_an_estimate_is_short_and_close(device):
    keys = {"H": {"a2": 4, "351x": 8}[device], "Hkv": 2, "Sq": 8192, "Skv": 8192, "causal": 1}
    exact, estimate = (attention_backward.MODEL.evaluate(keys, device, mode).result for mode in ("timing", "estimate"))

    assert estimate.simulated_fraction < 0.7
    assert estimate.cycles == pytest.approx(exact.cycles, rel=0.03)


def half(*shape):
    return Placeholder(shape, "fp16")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"q": Placeholder((2, 4, 32, 64), "fp32")}, "^q must be float16 or bfloat16"),
        ({"k": half(1, 2, 48, 64)}, r"^k must be .* here \[2, 2, 48, 64\]"),
        ({"v": half(2, 2, 40, 64)}, "^v must be"),
        ({"o": half(2, 4, 32, 32)}, "^o must be"),
        ({"do": Placeholder((2, 4, 32, 64), "bf16")}, "^do must be float16"),
        ({"lse": half(2, 4, 32)}, "^lse must be float32"),
        ({"lse": Placeholder((2, 4, 32, 1), "fp32")}, "^lse must have shape"),
        ({"k": half(2, 3, 48, 64), "v": half(2, 3, 48, 64)}, "Hkv=3"),
        ({"q": half(2, 4, 32, 40), "k": half(2, 2, 48, 40)}, "^D=40"),
        ({"q_lens": [32, 33]}, r"^q_lens\[1\] is 33"),
        ({"kv_lens": [48]}, "^kv_lens must have shape"),
        ({"scale": float("nan")}, "^scale=nan"),
        ({"layout": "NBSD"}, "^layout="),
        ({"blocks": 500}, "^blocks=500"),
        ({"route": "direct", "tile_q": 256}, "^tile_q=256"),
        ({"hold_sums": True, "tile_kv": 256}, "^tile_kv=256"),
    ],
)
def test_a_bad_argument_is_named(change, message):
    rows, keys = half(2, 4, 32, 64), half(2, 2, 48, 64)
    good = {"q": rows, "k": keys, "v": keys, "o": rows, "do": rows, "lse": Placeholder((2, 4, 32), "fp32")}

    with pytest.raises(UsageError, match=message):
        attention_backward.run(**good | change, device="351x", mode="timing")
