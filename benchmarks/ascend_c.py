"""What Ascend C costs beside Python, as ratios of CPU time within one run. Child processes count."""

from timer import show  # isort: skip

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import ascendsim
from ascendsim.a2 import *

TILES, BLOCKS = 1000, 8
SOURCE = """#include "kernel_operator.h"
using namespace AscendC;
__global__ __vector__ void twice(__gm__ float* x, int tiles) {
  GlobalTensor<float> gm;
  gm.SetGlobalBuffer(x + GetBlockIdx() * tiles * 64);
  LocalTensor<float> tile(TPosition::VECCALC, 0, 64);
  for (int i = 0; i < tiles; ++i) {
    DataCopy(tile, gm[i * 64], 64);
    SetFlag<HardEvent::MTE2_V>(0), WaitFlag<HardEvent::MTE2_V>(0);
    Add(tile, tile, tile, 64);
    SetFlag<HardEvent::V_MTE3>(0), WaitFlag<HardEvent::V_MTE3>(0);
    DataCopy(gm[i * 64], tile, 64);
    SetFlag<HardEvent::MTE3_MTE2>(0), WaitFlag<HardEvent::MTE3_MTE2>(0);
  }
}
int main(int, char** argv) {
  const int tiles = atoi(argv[1]), blocks = atoi(argv[2]);
  twice<<<blocks, nullptr, nullptr>>>((float*)GmAlloc(blocks * tiles * 256), tiles);
}
"""


@kernel
def twice(x: GMTensor, tiles: Var):
    tile = Tensor(DT.float, [1, 64], Position.UB)
    loaded, added, stored = SEvent(Pipe.MTE2, Pipe.V), SEvent(Pipe.V, Pipe.MTE3), SEvent(Pipe.MTE3, Pipe.MTE2)
    for i in range(tiles):
        row = GetVecIdx() * tiles + i
        tile <<= x[row : row + 1, :]
        loaded.set()
        loaded.wait()
        add(tile, tile, tile, count=64)
        added.set()
        added.wait()
        x[row : row + 1, :] <<= tile
        stored.set()
        stored.wait()
    return x


def least_seconds(*functions, rounds=5):
    """They take turns, so that a busy spell hits all alike. The first round fills the caches."""
    seconds = np.zeros((rounds + 1, len(functions)))
    for at in np.ndindex(seconds.shape):
        start = sum(os.times()[:4])
        functions[at[1]]()
        seconds[at] = sum(os.times()[:4]) - start
    return seconds[1:].min(axis=0)


def per_instruction(source, mode):
    """From the difference between a long run and a short one, so that starting up does not count."""

    def in_cpp(tiles):
        ascendsim.compare(source, tiles, BLOCKS, devices=["a2"], mode=mode)

    def in_python(tiles):
        x = np.zeros((BLOCKS * tiles, 64), np.float32)
        ascendsim.compare(twice, x, tiles, devices=["a2"], mode=mode, cores=BLOCKS // 2)

    runs = [lambda run=run, tiles=tiles: run(tiles) for run in (in_cpp, in_python) for tiles in (TILES, 1)]
    cpp, cpp_start, python, python_start = least_seconds(*runs, rounds=3)
    return (cpp - cpp_start) / (python - python_start)


def command(*words):
    return lambda: subprocess.run([sys.executable, "-m", "ascendsim", *words], check=True, capture_output=True)


def main():
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, "twice.asc")).write_text(SOURCE)
        for mode in ("full", "timing"):
            show(
                f"An instruction from Ascend C over one from Python, in {mode} mode", per_instruction(source, mode), 1.5
            )
    example = Path(__file__).parents[1] / "examples" / "ascendc" / "add.asc"
    cpp, python = least_seconds(command("exec", example), command("run", "add", "rows=64", "cols=4096", "dtype=fp32"))
    show("exec of add.asc, already built, over run add of the same size", cpp / python, 1.5)


if __name__ == "__main__":
    main()
