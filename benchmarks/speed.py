"""How fast the simulator is, as ratios to baselines taken in the same run. See docs/speed.md."""

from timer import best_seconds, show  # isort: skip

import subprocess
import sys

import numpy as np
import simpy

from ascendsim import Placeholder
from ascendsim.models import flash_attention

TILE = D = 128
H, SQ, SKV = 3, 2048, 4096
TILES = H * SQ * SKV // TILE**2


def bare_timeouts():
    def process(env):
        for _ in range(1000):
            yield env.timeout(1)

    env = simpy.Environment()
    for _ in range(100):
        env.process(process(env))
    env.run()


def numpy_attention(q, k, v):
    out = np.empty_like(q)
    for head, row in np.ndindex(H, SQ // TILE):
        rows = np.s_[0, head, row * TILE : (row + 1) * TILE]
        top = np.full((TILE, 1), -np.inf, np.float32)
        total, acc = np.zeros((TILE, 1), np.float32), np.zeros((TILE, D), np.float32)
        for col in range(0, SKV, TILE):
            scores = q[rows] @ k[0, head, col : col + TILE].T * np.float32(D**-0.5)
            new_top = np.maximum(top, scores.max(axis=1, keepdims=True))
            p, fade = np.exp(scores - new_top), np.exp(top - new_top)
            total = total * fade + p.sum(axis=1, keepdims=True)
            acc = acc * fade + p @ v[0, head, col : col + TILE]
            top = new_top
        out[rows] = acc / total
    return out


def without_values(heads, sq, skv, mode="timing", **options):
    q, kv = Placeholder((1, heads, sq, D), "fp16"), Placeholder((1, heads, skv, D), "fp16")
    return flash_attention.run(q, kv, kv, device="a2", mode=mode, **options)


def peak_memory(skv, trace):
    """Peak resident bytes of a fresh process, and the instructions in its trace."""
    output = subprocess.check_output([sys.executable, __file__, "memory", str(skv), str(int(trace))])
    return tuple(map(int, output.split()))


def report_memory(skv, trace):
    import resource

    result = without_values(H, SQ, skv, trace=trace)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(peak, len(result.trace))


def main():
    print(f"flash_attention, H={H} Sq={SQ} Skv={SKV} D={D} ({TILES:,} tiles of 128 x 128)")
    # First, because a child process inherits its parent's peak.
    (low, _), (high, _), (traced, rows) = (peak_memory(*case) for case in ((SKV, 0), (10 * SKV, 0), (10 * SKV, 1)))
    bare, timing = best_seconds(bare_timeouts, lambda: without_values(H, SQ, SKV), rounds=5)
    show("timing: bare SimPy timeouts per tile", timing / TILES / (bare / 100_000), 800)

    rng = np.random.default_rng(0)
    halves = [rng.standard_normal((1, H, s, D), np.float32).astype(np.float16) for s in (SQ, SKV, SKV)]
    floats = [x.astype(np.float32) for x in halves]
    plain, full, full_351x = best_seconds(
        lambda: numpy_attention(*floats),
        lambda: flash_attention.run(*halves, device="a2"),
        lambda: flash_attention.run(*halves, device="351x"),
    )
    show("full, checks on: times plain float32 numpy", full / plain, 15)
    show("full on 351x: times full on a2", full_351x / full, 2)

    small, huge = best_seconds(
        lambda: without_values(4, 4096, 4096), lambda: without_values(32, 32768, 32768, "estimate")
    )
    show("estimate on 2 million tiles: times timing on 4,096", huge / small, 1)

    once, tenfold = best_seconds(lambda: without_values(H, SQ, SKV), lambda: without_values(H, SQ, 10 * SKV), rounds=2)
    show("timing at ten times the tiles: times as long", tenfold / once, 12)
    show("  and with no trace: times the peak memory", high / low, 1.5)
    show("a kept trace: bytes per instruction", (traced - high) / rows, 100)
    print(f"\nseconds: timing {timing:.2f}, full {full:.2f}, estimate {huge:.2f}; a timeout is {bare * 10:.2f} us")


if __name__ == "__main__":
    if sys.argv[1:2] == ["memory"]:
        report_memory(int(sys.argv[2]), bool(int(sys.argv[3])))
    else:
        main()
