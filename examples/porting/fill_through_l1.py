"""351x cannot fill L0A or L0B. Fill L1 and load that. Here an operand of ones sums each row of x."""

import numpy as np
from _check import check_port

from ascendsim.a2 import *

M, N, K = 32, 16, 64


def row_sums(out, x, ones):
    l1a = Tensor(DT.half, [M, K], Position.L1)
    l0a = Tensor(DT.half, [M, K], Position.L0A)
    sums = Tensor(DT.float, [M, N], Position.L0C)
    l1a <<= x
    l0a <<= l1a
    mmad(sums, l0a, ones)
    out <<= sums
    return out


@kernel
@auto_sync()
def original(x: GMTensor, out: GMTensor):
    ones = Tensor(DT.half, [N, K], Position.L0B)
    init_const(ones, 1.0)
    return row_sums(out, x, ones)


@kernel
@auto_sync()
def ported(x: GMTensor, out: GMTensor):
    staged = Tensor(DT.half, [N, K], Position.L1)
    ones = Tensor(DT.half, [N, K], Position.L0B)
    init_const(staged, 1.0)
    ones <<= staged
    return row_sums(out, x, ones)


if __name__ == "__main__":
    x = np.random.default_rng(0).integers(-4, 5, (M, K)).astype(np.float16)
    args = x, np.zeros((M, N), np.float32)
    check_port(original, args, ported, args, expected=np.repeat(x.sum(axis=1, keepdims=True), N, axis=1))
