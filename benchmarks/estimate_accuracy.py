"""Compares `estimate` with `timing` at full size, on both chips. Takes several minutes.

python benchmarks/estimate_accuracy.py [WORD ...]    only the cases whose names hold one of the words
"""

import sys
import time
from collections.abc import Callable
from functools import partial

from estimate_kernels import run_experts, run_merge_passes, run_stencil

from ascendsim import Result
from ascendsim._tools.finder import find_model

TOLERANCE = 0.03
Case = Callable[[str, str], Result]  # (device, mode)


def model(name: str, **params: object) -> tuple[str, Case]:
    label = " ".join([name, *(f"{key}={value}" for key, value in params.items())])
    return label, lambda device, mode: find_model(name).evaluate(params, device, mode, trace=False).result


attention = partial(model, "flash_attention")
CASES: dict[str, Case] = dict(
    [
        attention(H=8, Sq=3072, Skv=8192),
        attention(H=5, Sq=3000, Skv=10001),
        attention(H=6, Sq=8192, Skv=8192, causal=1),
        attention(H=100, Sq=2000, Skv=2000, causal=1),
        attention(B=12, H=16, Sq=512, Skv=2048),
        attention(H=1, Sq=4300, Skv=32768, tile_kv=128),
        model("matmul", M=8192, N=8192, K=8192),
        model("matmul", M=10000, N=7000, K=7000),
        model("matmul", M=256, N=65536, K=32768),
        model("add", rows=8192, cols=20000, tile=2048),
        model("add", rows=30000, cols=50000),
        model("softmax", rows=150_000, cols=1000),
        ("stencil", run_stencil),
        # Nothing in the estimate was designed or changed for these.
        ("experts", run_experts),
        ("merge passes", run_merge_passes),
        model("attention_scores", Sq=16384, Skv=16000),
    ]
)


def timed(case: Case, device: str, mode: str) -> tuple[Result, float]:
    start = time.process_time()
    return case(device, mode), time.process_time() - start


def main(words: list[str]) -> int:
    print(
        "| Case | Device | Simulated | Error in cycles | Largest error in a pipe's ratio | CPU time against `timing` |"
    )
    print("|---|---|--:|--:|--:|--:|")
    worst = 0.0
    for name, case in CASES.items():
        for device in ("a2", "351x") if not words or any(word in name for word in words) else ():
            (estimate, quick), (exact, slow) = (timed(case, device, mode) for mode in ("estimate", "timing"))
            error = estimate.cycles / exact.cycles - 1
            ratios = (estimate.utilisation.ratio - exact.utilisation.ratio).abs().max()
            share = estimate.simulated_fraction
            print(f"| {name} | {device} | {share:.0%} | {error:+.2%} | {ratios:.3f} | {quick / slow:.2f} |", flush=True)
            worst = max(worst, abs(error))
    print(f"\nworst error {worst:.2%}; the target is {TOLERANCE:.0%}")
    return worst > TOLERANCE


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
