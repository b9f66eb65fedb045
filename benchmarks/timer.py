"""What the benchmarks share. Import it before numpy, since BLAS reads its thread count on import."""

import os
import time

for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
    os.environ[name] = "1"


def best_seconds(*functions, rounds=3):
    """The least CPU time of each function. They take turns, so that a busy spell hits all alike."""
    best = [float("inf")] * len(functions)
    for _ in range(rounds):
        for number, function in enumerate(functions):
            start = time.process_time()
            function()
            best[number] = min(best[number], time.process_time() - start)
    return best


def show(what, value, target):
    print(f"{what:<72}{value:>8.{0 if value >= 100 else 2}f}   target: at most {target}", flush=True)
