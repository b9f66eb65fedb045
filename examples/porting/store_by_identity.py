"""351x has no path from L1 to GM. A cube-only kernel multiplies by an identity and stores from L0C.

This is exact for finite values. An infinity or NaN spreads along its row, because it meets the identity's zeros.
"""

import numpy as np
from _check import check_port

from ascendsim.a2 import *

M, N = 64, 128


@kernel
@auto_sync()
def original(x: GMTensor, out: GMTensor):
    tile = Tensor(DT.half, [M, N], Position.L1)
    tile <<= x
    out <<= tile
    return out


@kernel
@auto_sync()
def ported(x: GMTensor, identity: GMTensor, out: GMTensor):
    tile = Tensor(DT.half, [M, N], Position.L1)
    ones = Tensor(DT.half, [N, N], Position.L1)
    copy = Tensor(DT.float, [M, N], Position.L0C)
    tile <<= x
    ones <<= identity
    matmul(copy, tile, ones)
    out <<= copy
    return out


if __name__ == "__main__":
    x = np.random.default_rng(0).standard_normal((M, N)).astype(np.float16)
    out = np.zeros_like(x)
    check_port(original, (x, out), ported, (x, np.eye(N, dtype=np.float16), out), expected=x)
