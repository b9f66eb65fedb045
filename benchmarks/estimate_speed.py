"""How long `estimate` takes at serving sizes, and its memory. Each figure is a first launch in a fresh process."""

from timer import show  # isort: skip

import argparse
import json
import resource
import statistics
import subprocess
import sys
import time
from random import Random

from ascendsim._tools.finder import find_model


def mixed(sequences):
    rng = Random(0)
    return {"Sq": 1, "page": 128, "kv_lens": [rng.randint(256, 8192) for _ in range(sequences)]}


GROUPS = {"H": 32, "Hkv": 8}
BASELINE = "flash_attention", {"H": 4, "Sq": 4096, "Skv": 4096}  # 4,096 tiles
# A model, and its keys at so many times the size.
CASES = {
    "prefill, 32K": ("flash_attention", lambda n: {"B": n, "H": 32, "Sq": 32768, "Skv": 32768}),
    "causal prefill, 32K": ("flash_attention", lambda n: GROUPS | {"B": n, "Sq": 32768, "Skv": 32768, "causal": 1}),
    "paged decode, 128 mixed lengths": ("flash_attention", lambda n: GROUPS | mixed(128 * n)),
    "MLA decode, 128 mixed lengths": ("mla", lambda n: mixed(128 * n)),
    "causal backward, 8K": ("attention_backward", lambda n: GROUPS | {"B": n, "Sq": 8192, "Skv": 8192, "causal": 1}),
    "matmul M=32 N=128256": ("matmul", lambda n: {"M": 32, "N": 128_256 * n, "K": 4096}),
    "matmul M=4096 N=128256": ("matmul", lambda n: {"M": 4096 * n, "N": 128_256, "K": 4096}),
    "rms_norm, 128K rows": ("rms_norm", lambda n: {"rows": 131_072 * n, "cols": 4096}),
    "softmax, 4K rows of 128256": ("softmax", lambda n: {"rows": 4096 * n, "cols": 128_256}),
}


def launch(name, keys, device, mode):
    """CPU seconds, and the peak resident memory of this process."""
    model, start = find_model(name), time.process_time()
    model.evaluate(keys, device, mode, trace=False)
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def fresh(*args):
    return json.loads(subprocess.check_output([sys.executable, __file__, "--launch", json.dumps(args)]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the cases whose names hold one of these")
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--device", default="a2", help="of the estimates; `timing` is always on a2")
    parser.add_argument("--launch", type=json.loads, help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.launch:
        print(json.dumps(launch(*asked.launch)))
        return
    for label, (name, keys) in CASES.items():
        if asked.words and not any(word in label for word in asked.words):
            continue
        run = name, keys(1), asked.device, "estimate"
        pairs = [(fresh(*run), fresh(*BASELINE, "a2", "timing")) for _ in range(asked.pairs)]
        show(f"estimate of {label}: times timing on 4,096 tiles", statistics.median(a[0] / b[0] for a, b in pairs), 1)
        _, tenfold_peak = fresh(name, keys(10), asked.device, "estimate")
        show("  at ten times the size: times the peak memory", tenfold_peak / pairs[0][0][1], 1.5)


if __name__ == "__main__":
    main()
