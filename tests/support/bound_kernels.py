"""Small kernels, each built to be held back by one thing."""

import numpy as np

import ascendsim
from ascendsim import Placeholder
from ascendsim.a2 import *

ROWS, COLS = 32, 128


@kernel
def streaming(x: GMTensor, y: GMTensor, slots, repeats, label):
    """Loads a tile, runs `repeats` exps over it and stores it."""
    tiles = SlotBuffer(slots, DT.float, [ROWS, COLS], Position.UB, name=label)
    results = DBuff(DT.float, [ROWS, COLS], Position.UB)
    count = Var(0)
    with auto_sync():
        for row in range(GetVecIdx() * ROWS, x.shape[0], GetVecNum() * ROWS):
            tiles[count] <<= x[row : row + ROWS, :]
            for _ in unroll(repeats):
                exp(results[count], tiles[count])
            y[row : row + ROWS, :] <<= results[count]
            count += 1
    return y


def stream(tiles=48, slots=2, repeats=1, label="tiles", values=False, **options):
    shape = (tiles * ROWS, COLS)
    x = np.linspace(-1, 1, shape[0] * COLS, dtype=np.float32).reshape(shape) if values else Placeholder(shape, "fp32")
    options = {"cores": 1, "mode": "full" if values else "timing"} | options
    return ascendsim.simulate(streaming, x, x, slots, repeats, label, **options)


@kernel
def multiplying(a: GMTensor, c: GMTensor):
    l1 = Tensor(DT.half, [128, 128], Position.L1)
    l0a, l0b = Tensor(DT.half, [128, 128], Position.L0A), Tensor(DT.half, [128, 128], Position.L0B)
    sums = Tensor(DT.float, [128, 128], Position.L0C)
    with auto_sync():
        l1 <<= a[:, :]
        l0a <<= l1
        l0b <<= l1
        for step in range(64):
            mmad(sums, l0a, l0b, is_init=step == 0)
        c[:, :] <<= sums
    return c


def multiply(**options):
    tensors = Placeholder((128, 128), "fp16"), Placeholder((128, 128), "fp32")
    return ascendsim.simulate(multiplying, *tensors, **{"cores": 1, "mode": "timing"} | options)
