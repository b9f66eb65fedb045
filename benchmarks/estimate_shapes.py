"""Seeded shapes of every shipped model, most of some hundred thousand instructions.

That is long enough for `estimate` to extrapolate, and short enough to time exactly. The sizes follow from rough
counts of the work alone, so nothing that a run shows has a say in which shapes are drawn.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from random import Random
from typing import Any

Keys = dict[str, Any]
TILE = 128 * 128


def size(rng: Random, low: float, high: float, step: int = 1) -> int:
    """Spread evenly over the logarithm. Half of the sizes are round, as real ones are."""
    value = math.exp(rng.uniform(math.log(low), math.log(high)))
    if rng.random() < 0.5:
        step = max(step, 2 ** max(int(math.log2(value)) - 2, 0))
    return max(round(value / step), 1) * step


def prefill(rng: Random, tiles: int, grouped: bool = True, masks: bool = True) -> Keys:
    causal, length = masks and rng.random() < 0.6, size(rng, 1000, 12_000)
    keys = length if causal else size(rng, 1000, 16_000)
    heads = max(round(tiles * TILE * (1 + causal) / (length * keys)), 1)
    found = {"H": heads, "Sq": length, "Skv": keys, "D": rng.choice([64, 128, 128, 128])}
    if grouped:
        found["Hkv"] = heads // rng.choice([group for group in (1, 2, 4, 8) if not heads % group])
    return found | ({"causal": 1} if causal else {})


def lengths(rng: Random, tokens: int) -> Keys:
    longest = size(rng, 2000, 16_000)
    batch = max(round(tokens / (0.55 * longest)), 2)
    if rng.random() < 0.25:
        return {"Sq": 1, "B": batch, "Skv": round(0.55 * longest)}
    return {"Sq": 1, "page": 128, "kv_lens": [rng.randint(longest // 10, longest) for _ in range(batch)]}


def decode(rng: Random, keys: int) -> Keys:
    heads = rng.choice([2, 4, 8])
    return {"H": heads * rng.choice([4, 8]), "Hkv": heads} | lengths(rng, keys // heads)


def mla(rng: Random, keys: int) -> Keys:
    return {"H": rng.choice([16, 32, 64, 128])} | lengths(rng, keys)


def product(rng: Random, macs: int, rows: tuple[int, int] = (1024, 16_384), **choices: list[str]) -> Keys:
    m, k = size(rng, *rows), size(rng, 1024, 16_384, 16)
    n = max(round(macs / (max(m, 128) * k) / 16), 16) * 16
    return {"M": m, "N": n, "K": k} | {key: rng.choice(values) for key, values in choices.items()}


def matrix(rng: Random, elements: int, cols: tuple[int, int] = (1024, 16_384)) -> Keys:
    width = size(rng, *cols, 16)
    return {"rows": elements // width, "cols": width}


def rope(rng: Random, elements: int) -> Keys:
    heads = rng.choice([8, 32, 40, 64])
    return {"rows": elements // (128 * heads), "H": heads}


matmul = partial(product, dtype=["fp16", "bf16", "int8"])
# The least work on a2 and on 351x, whose register functions need fewer instructions. A shape has up to twice that.
FAMILIES: list[tuple[str, Callable[[Random, int], Keys], float, float]] = [
    ("flash_attention", prefill, 6000, 12_000),
    ("matmul", matmul, 2e11, 4e11),
    ("flash_attention", decode, 1.2e6, 1.5e6),
    ("rms_norm", matrix, 1e8, 6e8),
    ("attention_backward", prefill, 4000, 7000),
    ("add", partial(matrix, cols=(1024, 50_000)), 3e8, 3e8),
    ("mla", mla, 2.5e5, 4e5),
    ("softmax", partial(matrix, cols=(512, 130_000)), 1.2e8, 2.4e8),
    ("tile_attention", prefill, 5000, 7000),
    ("swiglu", partial(matrix, cols=(4096, 30_000)), 2e8, 8e8),
    ("tile_matmul", partial(product, epilogue=["none", "gelu"]), 6e10, 6e10),
    ("rope", rope, 1e8, 4e8),
    ("attention_scores", partial(prefill, grouped=False, masks=False), 7000, 7000),
    ("copy", matrix, 2e9, 2e9),
    ("matmul", partial(matmul, rows=(1, 512)), 1.5e11, 2.5e11),
]


def shapes(seed: int) -> Iterator[tuple[str, str, Keys]]:
    """(model, device, keys), without end. Any thirty in a row hold each family on both chips."""
    for number in count():
        name, draw, *least = FAMILIES[number % len(FAMILIES)]
        rng, work = Random(f"{seed} {number}"), least[number % 2]
        yield name, ("a2", "351x")[number % 2], draw(rng, round(work * 2 ** rng.random()))
