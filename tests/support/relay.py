"""A kernel whose hand-overs are known by construction: the cube's nth store is read by each sub-block's nth load."""

import ascendsim
from ascendsim import Placeholder
from ascendsim.a2 import *

TILES = 5


@kernel
def relaying(a: GMTensor, ring: GMTensor, y: GMTensor, repeats):
    l1 = Tensor(DT.half, [64, 64], Position.L1)
    l0a, l0b = Tensor(DT.half, [64, 64], Position.L0A), Tensor(DT.half, [64, 64], Position.L0B)
    sums = Tensor(DT.float, [64, 64], Position.L0C)
    half, other = Tensor(DT.float, [32, 64], Position.UB), Tensor(DT.float, [32, 64], Position.UB)
    products = CvMutex(0, depth=2)
    with auto_sync():
        l1 <<= a[:, :]
        l0a <<= l1
        l0b <<= l1
        for i in range(TILES):
            slot = i % 2 * 64
            mmad(sums, l0a, l0b, is_init=True)
            products.lock()
            ring[slot : slot + 64, :] <<= sums
            products.ready()
            products.wait()
            dup(other, 1.0)  # the first work after the wait, but not on the tile
            mine = slot + GetSubBlockIdx() * 32
            half <<= ring[mine : mine + 32, :]
            products.free()
            for _ in unroll(repeats):
                exp(half, half)
            y[GetSubBlockIdx() * 32 : GetSubBlockIdx() * 32 + 32, :] <<= half
    return y


def relay(repeats=30, **options):
    """With many `repeats` the sub-blocks are the slow side, so tiles are ready before they are waited for."""
    tensors = Placeholder((64, 64), "fp16"), Placeholder((128, 64), "fp32"), Placeholder((64, 64), "fp32")
    return ascendsim.simulate(relaying, *tensors, repeats, **{"cores": 1, "mode": "timing"} | options)
