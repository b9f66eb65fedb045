"""Seeded attention problems that mix every keyword, and float64 attention written apart from the models' own."""

import ml_dtypes
import numpy as np

BF16, E4M3 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn
WIDTHS = *[(64, 64), (128, 128)] * 2, (48, 80), (192, 128), (256, 256), (512, 512), (64, 400)
LATENT_WIDTHS = (80, 64), (192, 128), (576, 512)


def attention(q, k, v, causal=False, q_lens=None, kv_lens=None, window=None, scale=None, softcap=None):
    """O and the log-sum-exp, one query at a time."""
    q, k, v = (x.astype(np.float64) for x in (q, k, v))
    B, H, Sq, D = q.shape
    out, lse = np.zeros((B, H, Sq, v.shape[3])), np.zeros((B, H, Sq))
    for b, h, i in np.ndindex(B, H, Sq):
        queries, keys = Sq if q_lens is None else q_lens[b], k.shape[2] if kv_lens is None else kv_lens[b]
        if i >= queries:
            continue
        end = i + 1 + keys - queries if causal else keys
        if end <= 0:
            lse[b, h, i] = -np.inf
            continue
        seen = b, h // (H // k.shape[1]), slice(max(end - window, 0) if window else 0, end)
        scores = k[seen] @ q[b, h, i] * (scale or D**-0.5)
        if softcap:
            scores = softcap * np.tanh(scores / softcap)
        lse[b, h, i] = np.logaddexp.reduce(scores)
        out[b, h, i] = np.exp(scores - lse[b, h, i]) @ v[seen]
    return out, lse


def junk(dtype):
    return 127 if dtype == np.int8 else np.nan


def padded(tensor, lengths):
    """[B, H, S, D] with NaN past each sequence's length."""
    tensor = tensor.copy()
    for b, length in enumerate(lengths):
        tensor[b, :, length:] = junk(tensor.dtype)
    return tensor


def paged(generator, page, lengths, *tensors):
    """A shuffled block table, and each [B, Hkv, S, D] tensor as [pages, page, Hkv, D], with NaN where nothing is."""
    counts = [-(-length // page) for length in lengths]
    free = list(generator.permutation(sum(counts) + 2))
    table = np.full((len(lengths), max(counts) + 1), -1, np.int32)
    caches = [np.full((len(free), page, x.shape[1], x.shape[3]), junk(x.dtype), x.dtype) for x in tensors]
    for b, length in enumerate(lengths):
        table[b, : counts[b]] = [free.pop() for _ in range(counts[b])]
        for position in range(length):
            for cache, tensor in zip(caches, tensors, strict=True):
                cache[table[b, position // page], position % page] = tensor[b, :, position]
    return table, *caches


def stored(generator, shape, dtype):
    """Normal values in `dtype`, and the scale that gives them back."""
    scale = {np.int8: 1 / 30, E4M3: 1 / 16}.get(dtype, 1)
    values = generator.standard_normal(shape) / scale
    return (np.clip(values.round(), -127, 127) if dtype is np.int8 else values).astype(dtype), scale


def mixed_problem(seed, fp8, latent=False):
    """The tensors and keywords of a run, what it should give, and the error that rounding explains in O."""
    generator = np.random.default_rng(seed)

    def pick(*choices):
        return choices[generator.integers(len(choices))]

    B, Hkv, Sq, Skv = pick(1, 2, 3), 1 if latent else pick(1, 2, 4), pick(1, 1, 3, 20, 70, 150), pick(50, 256, 333, 700)
    H = Hkv * pick(1, 2, 3, *([8, 40] if Sq < 20 and Hkv == 1 else []))
    D, Dv = pick(*(LATENT_WIDTHS if latent else WIDTHS))
    dtype = pick(np.float16, np.float16, BF16, *[E4M3] * fp8)
    kv_dtype = dtype if dtype is E4M3 else pick(dtype, dtype, np.int8)
    q, q_scale = stored(generator, (B, H, Sq, D), dtype)
    (k, k_scale), (v, _) = (stored(generator, (B, Hkv, Skv, width), kv_dtype) for width in (D, Dv))
    if latent:
        v = k[..., :Dv]

    def lengths(most):
        return pick(None, [int(pick(0, most, *generator.integers(1, most + 1, 5))) for _ in range(B)])

    causal = pick(False, True, True)
    meaning = {
        "causal": causal,
        "q_lens": lengths(Sq),
        "kv_lens": lengths(Skv),
        "window": pick(None, None, 1, 40, 200) if causal else None,
        "scale": pick(None, None, 0.5 * D**-0.5),
        "softcap": pick(None, None, 2.0, 30.0),
    }
    expected = attention(*(x.astype(np.float64) * s for x, s in ((q, q_scale), (k, k_scale), (v, k_scale))), **meaning)
    keywords = meaning | {
        "q_scale": q_scale,
        "k_scale": k_scale,
        "lse": pick(False, True),
        "layout": pick("BNSD", "BSND", "TND"),
        "kv_splits": pick(None, 1, 2, 5),
        "cores": pick(1, 2, 3, 5),
    }
    kv_lens = meaning["kv_lens"] or [Skv] * B
    q, k, v = padded(q, meaning["q_lens"] or [Sq] * B), padded(k, kv_lens), padded(v, kv_lens)
    if page := pick(0, 0, 0, 16, 100, 128, 256):
        table, k, v = paged(generator, page, kv_lens, k, v)
        keywords |= {"block_table": table, "kv_lens": kv_lens}
    error = {np.float16: 4e-3, BF16: 3.2e-2, E4M3: 0.125}[dtype]
    if latent:
        return (q, k[:, :, 0] if page else k[:, 0]), keywords | {"latent": Dv}, expected, error
    return (q, k, v), keywords | {"v_scale": k_scale}, expected, error
