"""The kernels of examples/ascendc, instruction for instruction, in the a2 language."""

from ascendsim.a2 import *


def _load_b(l0, l1, n, k):
    load_2d(l0, l1, n * k // 256)


def _load_a(l0, l1, m, k):
    for band in unroll(m // 16):
        load_2d(l0[band * 16 * k], l1, k // 16, src_stride=m // 16, start_index=band)


@kernel
def add_queued(x: GMTensor, y: GMTensor, z: GMTensor):
    tiles, tile = 8, 4096
    src, dst = DBuff(DT.float, [2, tile], Position.UB), DBuff(DT.float, [1, tile], Position.UB)
    loaded, added = SEvent(Pipe.MTE2, Pipe.V), SEvent(Pipe.V, Pipe.MTE3)
    src_free, dst_free = DEvent(Pipe.V, Pipe.MTE2), DEvent(Pipe.MTE3, Pipe.V)
    for i in unroll(tiles):
        row = GetVecIdx() * tiles + i
        if i >= 2:
            src_free.wait()
        src[i][0:1, :] <<= x[row : row + 1, :]
        src[i][1:2, :] <<= y[row : row + 1, :]
        loaded.set()
        loaded.wait()
        if i >= 2:
            dst_free.wait()
        add(dst[i], src[i][0:1, :], src[i][1:2, :], count=tile)
        added.set()
        src_free.set()
        added.wait()
        z[row : row + 1, :] <<= dst[i]
        dst_free.set()
    for _ in unroll(2):
        src_free.wait()
        dst_free.wait()
    return z


@kernel
def matmul_rows(a: GMTensor, b: GMTensor, c: GMTensor):
    m, n, k, step = 128, 128, 512, 64
    a_l1, b_l1 = DBuff(DT.half, [m, step], Position.L1), DBuff(DT.half, [n, step], Position.L1)
    a_l0, b_l0 = DBuff(DT.half, [m, step], Position.L0A), DBuff(DT.half, [n, step], Position.L0B)
    total = Tensor(DT.float, [m, n], Position.L0C)
    l1_free, l0_free = DEvent(Pipe.MTE1, Pipe.MTE2, preset=True), DEvent(Pipe.M, Pipe.MTE1, preset=True)
    in_l1, in_l0, done = SEvent(Pipe.MTE2, Pipe.MTE1), SEvent(Pipe.MTE1, Pipe.M), SEvent(Pipe.M, Pipe.FIX)
    row = GetCubeIdx() * m
    for i in unroll(k // step):
        l1_free.wait()
        a_l1[i] <<= a[row : row + m, i * step : (i + 1) * step]
        b_l1[i] <<= b[:, i * step : (i + 1) * step]
        in_l1.set()
        in_l1.wait()
        l0_free.wait()
        _load_a(a_l0[i], a_l1[i], m, step)
        _load_b(b_l0[i], b_l1[i], n, step)
        l1_free.set()
        in_l0.set()
        in_l0.wait()
        mmad(total, a_l0[i], b_l0[i], m, n, step, is_init=i == 0)
        l0_free.set()
    done.set()
    done.wait()
    c[row : row + m, :] <<= total
    return c


@kernel
def cube_to_vec(a: GMTensor, b: GMTensor, y: GMTensor, slots: GMTensor):
    tiles, m, n, k = 6, 64, 128, 64
    a_l1, b_l1 = Tensor(DT.half, [m, k], Position.L1), Tensor(DT.half, [n, k], Position.L1)
    a_l0, b_l0 = Tensor(DT.half, [m, k], Position.L0A), Tensor(DT.half, [n, k], Position.L0B)
    product = Tensor(DT.float, [m, n], Position.L0C)
    part, total = Tensor(DT.float, [m // 2, n], Position.UB), Tensor(DT.float, [m // 2, n], Position.UB)
    l1_free, l0_free = SEvent(Pipe.MTE1, Pipe.MTE2, preset=True), SEvent(Pipe.M, Pipe.MTE1, preset=True)
    l0c_free, ub_free = SEvent(Pipe.FIX, Pipe.M, preset=True), SEvent(Pipe.MTE3, Pipe.MTE2, preset=True)
    in_l1, in_l0, done = SEvent(Pipe.MTE2, Pipe.MTE1), SEvent(Pipe.MTE1, Pipe.M), SEvent(Pipe.M, Pipe.FIX)
    loaded, added = SEvent(Pipe.MTE2, Pipe.V), SEvent(Pipe.V, Pipe.MTE3)
    b_l1 <<= b[:, :]
    for i in unroll(tiles):
        row, slot = (GetCubeIdx() * tiles + i) * m, (GetCubeIdx() * 2 + i % 2) * m
        l1_free.wait()
        a_l1 <<= a[row : row + m, :]
        in_l1.set()
        in_l1.wait()
        l0_free.wait()
        if i == 0:
            _load_b(b_l0, b_l1, n, k)
        _load_a(a_l0, a_l1, m, k)
        l1_free.set()
        in_l0.set()
        in_l0.wait()
        l0c_free.wait()
        mmad(product, a_l0, b_l0, m, n, k)
        l0_free.set()
        done.set()
        done.wait()
        if i >= 2:
            wait_vec(1, Pipe.FIX)
        slots[slot : slot + m, :] <<= product
        cube_ready(0, Pipe.FIX)
        l0c_free.set()

        own = GetSubBlockIdx() * (m // 2)
        ub_free.wait()
        total <<= y[row + own : row + own + m // 2, :]
        wait_cube(0, Pipe.MTE2)
        part <<= slots[slot + own : slot + own + m // 2, :]
        if i < tiles - 2:
            vec_ready(1, Pipe.MTE2)
        loaded.set()
        loaded.wait()
        add(total, total, part, count=m * n // 2)
        added.set()
        added.wait()
        y[row + own : row + own + m // 2, :] <<= total
        ub_free.set()
    return y
