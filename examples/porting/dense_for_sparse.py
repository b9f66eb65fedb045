"""351x has no 4:2 sparsity. B stays dense, zeros included."""

import numpy as np
from _check import check_port

from ascendsim.a2 import *

M, N, K = 32, 64, 256


@kernel
@auto_sync()
def original(a: GMTensor, values: GMTensor, indices: GMTensor, out: GMTensor):
    l1a = Tensor(DT.int8, [M, K], Position.L1)
    l1b = Tensor(DT.int8, [N, K // 2], Position.L1)
    l1_index = Tensor(DT.uint8, [N, K // 8], Position.L1)
    l0a = Tensor(DT.int8, [M, K], Position.L0A)
    l0b = Tensor(DT.int8, [N, K // 2], Position.L0B)
    sums = Tensor(DT.int, [M, N], Position.L0C)
    l1a <<= a
    l1b <<= values
    l1_index <<= indices
    l0a <<= l1a
    load_sparse(l0b, l1b, l1_index)
    mmad_sparse(sums, l0a, l0b)
    out <<= sums
    return out


@kernel
@auto_sync()
def ported(a: GMTensor, b: GMTensor, out: GMTensor):
    l1a = Tensor(DT.int8, [M, K], Position.L1)
    l1b = Tensor(DT.int8, [N, K], Position.L1)
    sums = Tensor(DT.int, [M, N], Position.L0C)
    l1a <<= a
    l1b <<= b
    matmul(sums, l1a, l1b)
    out <<= sums
    return out


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    a = rng.integers(-128, 128, (M, K), np.int8)
    two_of_four = rng.permuted(np.tile([True, True, False, False], (N, K // 4, 1)), axis=2).reshape(N, K)
    b = rng.integers(-3, 4, (N, K), np.int8) * two_of_four
    out = np.zeros((M, N), np.int32)
    check_port(original, (a, *pack_sparse(b), out), ported, (a, b, out), expected=a.astype(int) @ b.T)
