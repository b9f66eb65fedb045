"""How the simulator's time follows the way a kernel is written: flat or in a loop, with few or many lengths."""

from timer import best_seconds, show  # isort: skip

import builtins
import time

import numpy as np

import ascendsim
from ascendsim.a2 import *

WIDTH, TILES = 64, 3000
recorded_at = 0.0


def scale(x: GMTensor, y: GMTensor, loop):
    """Three calls for each tile. With several units, addresses are worked out as the kernel runs."""
    global recorded_at
    src, dst = DBuff(DT.float, [1, WIDTH], Position.UB), DBuff(DT.float, [1, WIDTH], Position.UB)
    first = GetVecIdx() * TILES if x.shape[0] > TILES else 0
    with auto_sync():
        for i in loop(TILES):
            row = first + i
            src[i] <<= x[row : row + 1, :]
            muls(dst[i], src[i], 2.0)
            y[row : row + 1, :] <<= dst[i]
    recorded_at = time.process_time()
    return y


@kernel
def ragged(x: GMTensor, y: GMTensor, lengths: GMTensor):
    tile, length = Tensor(DT.float, [1, x.shape[1]], Position.UB), Var(0)
    with auto_sync():
        for i in range(lengths.shape[0]):
            length.GetValueFrom(lengths[i : i + 1])
            tile[:, :length] <<= x[GetVecIdx() : GetVecIdx() + 1, :length]
            y[GetVecIdx() : GetVecIdx() + 1, :length] <<= tile[:, :length]
            bar_mte3()
    return y


def after_recording(loop, units, mode):
    """CPU seconds from the end of the kernel's body to the result."""
    x = np.ones((units * TILES, WIDTH), np.float32)
    ascendsim.simulate(kernel(mode="vec", block_dim=units)(scale), x, x, loop, mode=mode, strict=True)
    return time.process_time() - recorded_at


def with_lengths(count, mode):
    x = np.ones((2, 24_000), np.float32)
    lengths = (np.random.default_rng(0).permutation(3000)[:count].astype(np.int32) + 1) * 8
    return lambda: ascendsim.simulate(ragged, x, x, lengths, cores=1, mode=mode)


def main():
    print(f"{3 * TILES:,} calls written out, against the same loop")
    for mode, units, rounds in (("timing", 1, 5), ("full", 1, 3), ("timing", 40, 1)):
        pairs = [
            [after_recording(loop, units, mode) for loop in (range, builtins.range)] for _ in builtins.range(rounds)
        ]
        looped, flat = np.min(pairs, axis=0)
        where = "one unit, constant addresses" if units == 1 else "all units, each with its own addresses"
        show(f"  {mode}, {where}", flat / looped, 3)
    print("2,500 distinct lengths of a load and a store, against 250")
    for mode in ("timing", "full"):
        few, many = best_seconds(with_lengths(250, mode), with_lengths(2500, mode), rounds=2)
        show(f"  {mode}", many / few, 12)


if __name__ == "__main__":
    main()
