"""The cube of 351x has no int4. The vec side casts int4 to half to int8, and hands that to the cube in L1."""

import numpy as np
from _check import check_port

from ascendsim.a2 import *

M = N = 64
K = 128


@kernel
@auto_sync()
def original(a: GMTensor, b: GMTensor, out: GMTensor):
    l1a = Tensor(DT.int4, [M, K], Position.L1)
    l1b = Tensor(DT.int4, [N, K], Position.L1)
    sums = Tensor(DT.int, [M, N], Position.L0C)
    l1a <<= a.reinterpret(DT.int4)
    l1b <<= b.reinterpret(DT.int4)
    matmul(sums, l1a, l1b)
    out <<= sums
    return out


def widen_into(l1, packed):
    """Each vec sub-block widens half of the rows."""
    rows = packed.shape[0] // 2
    mine = slice(GetSubBlockIdx() * rows, GetSubBlockIdx() * rows + rows)
    nibbles = Tensor(DT.uint8, [rows, K // 2], Position.UB)
    halves = Tensor(DT.half, [rows, K], Position.UB)
    widened = Tensor(DT.int8, [rows, K], Position.UB)
    nibbles <<= packed[mine, :]
    cast(halves, nibbles.reinterpret(DT.int4))
    cast(widened, halves)
    l1[mine, :] <<= widened


@kernel
@auto_sync()
def ported(a: GMTensor, b: GMTensor, out: GMTensor):
    l1a = Tensor(DT.int8, [M, K], Position.L1)
    l1b = Tensor(DT.int8, [N, K], Position.L1)
    sums = Tensor(DT.int, [M, N], Position.L0C)
    handoff = VcMutex(0, depth=1, dst_end_pipe=Pipe.MTE1)

    handoff.lock()
    widen_into(l1a, a)
    widen_into(l1b, b)
    handoff.ready()

    handoff.wait()
    matmul(sums, l1a, l1b)
    handoff.free()
    out <<= sums
    return out


def two_to_a_byte(values):
    return (values[:, ::2] & 15 | (values[:, 1::2] & 15) << 4).astype(np.uint8)


if __name__ == "__main__":
    a, b = np.random.default_rng(0).integers(-8, 8, (2, M, K))
    args = two_to_a_byte(a), two_to_a_byte(b), np.zeros((M, N), np.int32)
    check_port(original, args, ported, args, expected=a @ b.T)
