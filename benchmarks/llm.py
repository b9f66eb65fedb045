"""How long `ascendsim llm` takes, against `timing` on 20,000 attention tiles. See docs/llm.md."""

from timer import show  # isort: skip

import resource
import statistics
import subprocess
import sys

ROUNDS = 3
STEP = "llm llama-3-8b batch=32 context=4096 phase=decode"
TILES = "run flash_attention H=5 Sq=4096 Skv=16000 --mode timing --tries 0"  # 5 x 32 x 125 tiles of 128 x 128


def cpu_seconds(words):
    """Of the whole command, in a fresh process."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "ascendsim", *words.split()], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


if __name__ == "__main__":
    pairs = [(cpu_seconds(STEP), cpu_seconds(TILES)) for _ in range(ROUNDS)]
    show("llm on llama-3-8b: times timing on 20,000 tiles", statistics.median(a / b for a, b in pairs), 1)
    print("  {:.1f} s against {:.1f} s".format(*map(statistics.median, zip(*pairs, strict=True))))
