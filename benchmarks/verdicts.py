"""Whether verdicts are true: follows each one's first advice with a fresh run. docs/analysis.md has the counts.

    python benchmarks/verdicts.py [--audit] [MODEL]...

`--audit` also tries every neighbouring schedule where a verdict says that little is left to gain.
"""

import sys
import time
import warnings
from collections import Counter

from ascendsim import models
from ascendsim.modelling import split_options

SHAPES = {
    "add": ["rows=8 cols=2048", "rows=4096 cols=4096", "rows=1024 cols=4096 bufs=1 tile=2048"],
    "copy": ["rows=2048 cols=2048", "rows=64 cols=512", "rows=1024 cols=2048 tile_rows=8 tile_cols=128"],
    "softmax": ["rows=32 cols=1024", "rows=2048 cols=512", "rows=4 cols=65536"],
    "rms_norm": ["rows=32 cols=4096", "rows=512 cols=8192 dtype=bf16", "rows=256 cols=4096 blocks=4"],
    "swiglu": ["rows=32 cols=4096", "rows=512 cols=4096", "rows=300 cols=11008 bufs=1"],
    "rope": ["rows=16 H=40", "rows=512 H=32", "rows=2048 H=2 D=64"],
    "matmul": ["M=256 N=256 K=256", "M=1024 N=1024 K=1024", "M=16 N=4096 K=4096", "M=3000 N=500 K=2000 epilogue=gelu"],
    "flash_attention": [
        "H=4 Sq=1024 Skv=1024",
        "H=32 Hkv=8 Sq=128 Skv=128 causal=1",
        "H=8 Hkv=1 Sq=1 Skv=8192",
        "H=2 Sq=1024 Skv=2048 D=64 preload=0",
    ],
    "mla": ["B=4 Skv=1024", "B=1 H=16 Skv=4096"],
    "attention_backward": ["H=2 Sq=512 Skv=512", "H=4 Hkv=1 Sq=256 Skv=256 D=64 causal=1"],
    "attention_scores": ["Sq=1024 Skv=1024", "H=4 Sq=512 Skv=2048 cv_slots=1"],
    "tile_attention": ["H=4 Sq=512 Skv=512", "H=2 Sq=256 Skv=1024 D=64"],
    "tile_matmul": ["M=1024 N=1024 K=1024", "M=256 N=512 K=2048 epilogue=none"],
}


def keys_of(words):
    return dict(word.split("=") for word in words.split())


def followed(keys, advice):
    """The keys that a reader of the printed advice would type."""
    if advice.startswith("leave out "):
        return {key: value for key, value in keys.items() if key not in advice.removeprefix("leave out ").split(", ")}
    return keys | keys_of(advice)


def check(name, words, device, audit=False):
    """The kind of outcome, and a few words on it."""
    model, keys = getattr(models, name).MODEL, keys_of(words)
    result = model.evaluate(keys, device, "timing").result
    verdict = result.verdict()
    if verdict.advice:
        text = verdict.advice[0].text
        options, keys = split_options(followed(keys, text))
        fresh = model.evaluate(keys, device, "timing", **{name: int(value) for name, value in options.items()})
        gain = 1 - fresh.result.time_us / result.time_us
        return "gains" if gain >= 0.02 else "FAILS", f"{text}: {gain:.1%}"
    if "Little is left to gain" not in str(verdict):
        return "NEITHER", ""
    missed = result.verdict(tries=1000).advice if audit else ()
    return ("little left, but", f"{missed[0].text}: {missed[0].gain:.1%}") if missed else ("little left", "")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    counts = Counter()
    for name in [word for word in sys.argv[1:] if word != "--audit"] or models.__all__:
        for words in SHAPES[name]:
            for device in ("a2", "351x"):
                start = time.process_time()
                outcome, detail = check(name, words, device, "--audit" in sys.argv)
                counts[outcome] += 1
                print(
                    f"{name} {words} on {device} ({time.process_time() - start:.1f} s): {outcome} {detail}", flush=True
                )
    print(dict(counts))
    sys.exit(bool(counts["FAILS"] or counts["NEITHER"]))
