"""351x has no path from GM to L0A or L0B. The load goes through L1, which also takes care of the layout."""

import numpy as np
from _check import check_port

from ascendsim.a2 import *

M, N, K = 32, 48, 64


def operands():
    return Tensor(DT.half, [M, K], Position.L0A), Tensor(DT.half, [N, K], Position.L0B)


def multiply(out, l0a, l0b):
    sums = Tensor(DT.float, [M, N], Position.L0C)
    mmad(sums, l0a, l0b)
    out <<= sums
    return out


@kernel
@auto_sync()
def original(a_zz: GMTensor, b_nz: GMTensor, out: GMTensor):
    l0a, l0b = operands()
    load_2d(l0a, a_zz, repeat=M * K // 256)
    load_2d(l0b, b_nz, repeat=N * K // 256)
    return multiply(out, l0a, l0b)


@kernel
@auto_sync()
def ported(a: GMTensor, b: GMTensor, out: GMTensor):
    l0a, l0b = operands()
    l1a = Tensor(DT.half, [M, K], Position.L1)
    l1b = Tensor(DT.half, [N, K], Position.L1)
    l1a <<= a
    l1b <<= b
    l0a <<= l1a
    l0b <<= l1b
    return multiply(out, l0a, l0b)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-4, 5, (rows, K)).astype(np.float16) for rows in (M, N))
    a_zz = a.reshape(M // 16, 16, K // 16, 16).transpose(0, 2, 1, 3).ravel()
    b_nz = b.reshape(N, K // 16, 16).transpose(1, 0, 2).ravel()
    out = np.zeros((M, N), np.float32)
    check_port(original, (a_zz, b_nz, out), ported, (a, b, out), expected=a.astype(float) @ b.T)
