"""How fast the simulator is, as ratios to baselines taken in the same run. See docs/speed.md."""

from timer import best_seconds, show  # isort: skip

import compileall
import json
import resource
import subprocess
import sys
import time

import numpy as np
import simpy

import ascendsim
from ascendsim import Placeholder
from ascendsim.models import flash_attention

PAIRS = 5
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


def without_values(heads, sq, skv, **options):
    q, kv = Placeholder((1, heads, sq, D), "fp16"), Placeholder((1, heads, skv, D), "fp16")
    return flash_attention.run(q, kv, kv, device="a2", mode="timing", **options)


def once(function):
    start = time.process_time()
    result = function()
    return time.process_time() - start, result


def timing(*shape):
    first, result = once(lambda: without_values(*shape))
    again, _ = once(lambda: result.what_if(faster="HBM"))
    (bare,) = best_seconds(bare_timeouts)
    return first / TILES / (bare / 100_000), again / first, first, bare * 10


def full(device):
    rng = np.random.default_rng(0)
    halves = [rng.standard_normal((1, H, s, D), np.float32).astype(np.float16) for s in (SQ, SKV, SKV)]
    first, _ = once(lambda: flash_attention.run(*halves, device=device))
    floats = [x.astype(np.float32) for x in halves]
    (plain,) = best_seconds(lambda: numpy_attention(*floats))
    return first / plain, first


def memory(skv, trace):
    """Peak resident bytes, the instructions in the trace, and CPU seconds."""
    seconds, result = once(lambda: without_values(H, SQ, skv, trace=trace))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return peak, len(result.trace), seconds


def fresh(function, *args, rounds=PAIRS):
    """The medians of what the function returns, each time in a new process."""
    command = [sys.executable, __file__, function.__name__, json.dumps(args)]
    return np.median([json.loads(subprocess.check_output(command)) for _ in range(rounds)], axis=0)


def process_seconds(*args):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *args], check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def start_up():
    for folder in (*ascendsim.__path__, *ascendsim.models.__path__):  # as pip does when it installs
        compileall.compile_dir(folder, quiet=1)
    add = ["-m", "ascendsim", "run", "add", "rows=8", "cols=2048"]
    return np.median([process_seconds(*add) / process_seconds("-c", "import numpy, pandas") for _ in range(PAIRS)])


def main():
    print(f"flash_attention, H={H} Sq={SQ} Skv={SKV} D={D} ({TILES:,} tiles of 128 x 128)")
    timeouts, again, timing_s, timeout_us = fresh(timing, H, SQ, SKV)
    show("timing: bare SimPy timeouts per tile", timeouts, 200)
    show("  again with twice the HBM: times the first", again, 0.6)
    show("  the same at H=1 Sq=1024 Skv=2048", fresh(timing, 1, 1024, 2048)[1], 0.6)
    times_numpy, full_s = fresh(full, "a2")
    show("full, checks on: times plain float32 numpy", times_numpy, 6)
    show("full on 351x: times full on a2", fresh(full, "351x")[0] / times_numpy, 2)

    cases = (SKV, False), (10 * SKV, False), (10 * SKV, True)
    (low, _, short_s), (high, _, long_s), (traced, rows, _) = (fresh(memory, *case, rounds=1) for case in cases)
    show("timing at ten times the tiles, with no trace: times as long", long_s / short_s, 12)
    show("  times the peak memory", high / low, 1.5)
    show("a kept trace: bytes per instruction", (traced - high) / rows, 100)
    show("the process `run add rows=8 cols=2048`: times `import numpy, pandas`", start_up(), 2)
    print(f"\nseconds: timing {timing_s:.2f}, full {full_s:.2f}; a timeout is {timeout_us:.2f} us")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
    else:
        main()
