"""Kernels whose whole reports stand in tests/golden, line numbers included."""

import numpy as np

from ascendsim.a2 import *


@kernel(mode="vec", block_dim=1)
def one_slot(x: GMTensor, y: GMTensor):
    tile = Tensor(DT.float, [8, 64], Position.UB)
    with auto_sync():
        for row in range(0, 24, 8):
            tile <<= x[row : row + 8, :]
            exp(tile, tile)
            y[row : row + 8, :] <<= tile
    return y


@kernel(mode="vec", block_dim=1)
def missing_flag(x: GMTensor, y: GMTensor):
    tile = Tensor(DT.float, [24, 64], Position.UB)
    loaded = SEvent(Pipe.MTE2, Pipe.V)
    tile <<= x
    loaded.set()
    loaded.wait()
    muls(tile, tile, 2.0)
    y <<= tile
    return y


@kernel
def hand_off(a: GMTensor, c: GMTensor):
    rows, product = Tensor(DT.half, [32, 32], Position.L1), Tensor(DT.float, [32, 32], Position.L0C)
    share, ring = Tensor(DT.float, [16, 32], Position.UB), split_workspace(DT.float, [32, 32])
    ready = CvMutex(0, depth=1)
    with auto_sync():
        for i in range(3):
            rows <<= a[i * 32 : i * 32 + 32, :]
            matmul(product, rows, rows)
            ready.lock()
            ring <<= product
            ready.ready()
            first = GetSubBlockIdx() * 16
            ready.wait()
            share <<= ring[first : first + 16, :]
            ready.free()
            c[i * 32 + first : i * 32 + first + 16, :] <<= share
    return c


LAUNCHES = {
    "one_slot": lambda: (one_slot, *np.ones((2, 24, 64), np.float32)),
    "missing_flag": lambda: (missing_flag, *np.ones((2, 24, 64), np.float32)),
    "hand_off": lambda: (hand_off, np.ones((96, 32), np.float16), np.zeros((96, 32), np.float32)),
}
