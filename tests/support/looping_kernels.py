"""Kernels whose loops are awkward to extrapolate. Each runs on both chips."""

from ascendsim import Placeholder, simulate
from ascendsim.a2 import (
    DT,
    CvMutex,
    DBuff,
    DEvent,
    GetCubeIdx,
    GetCubeNum,
    GetSubBlockIdx,
    GetVecIdx,
    GetVecNum,
    GMTensor,
    Min,
    Pipe,
    Position,
    Tensor,
    Var,
    allvec_ready,
    allvec_wait,
    auto_sync,
    bar_all,
    cube_ready,
    cube_scope,
    exp,
    kernel,
    matmul,
    muls,
    range,
    split_workspace,
    unroll,
    vec_scope,
    wait_cube,
)

WIDTH = 1024


def launch(body, rows, *scalars, **options):
    x = Placeholder((rows, WIDTH), "float32")
    return simulate(body, x, x, *scalars, **options)


def scale_row(x, y, row, tile):
    tile <<= x[row : row + 1, :]
    muls(tile, tile, 2.0)
    y[row : row + 1, :] <<= tile


def row_buffers():
    return DBuff(DT.float, [1, WIDTH], Position.UB)


@kernel
def rare_pass(x: GMTensor, y: GMTensor, at: Var):
    """One pass in the middle does as much as hundreds of the others."""
    tiles, slot = row_buffers(), Var(0)
    with auto_sync():
        for row in range(GetVecIdx(), x.shape[0], GetVecNum()):
            scale_row(x, y, row, tiles[slot])
            if slot == at:
                for _ in unroll(100):
                    exp(tiles[slot], tiles[slot])
                    bar_all()
            slot += 1
    return y


@kernel
def flush_every(x: GMTensor, y: GMTensor, period: Var):
    """A counter that wraps by itself decides when to drain the pipes."""
    tiles, slot, since = row_buffers(), Var(0), Var(0)
    with auto_sync():
        for row in range(GetVecIdx(), x.shape[0], GetVecNum()):
            scale_row(x, y, row, tiles[slot])
            slot += 1
            since += 1
            if since == period:
                for _ in unroll(4):
                    scale_row(x, y, row, tiles[slot])
                bar_all()
                since <<= 0
    return y


@kernel
def triangle(x: GMTensor, y: GMTensor):
    """Contiguous shares of a triangle, so the last unit has by far the most to do."""
    tiles, slot = row_buffers(), Var(0)
    share = x.shape[0] // GetVecNum()
    with auto_sync():
        for i in range(GetVecIdx() * share, (GetVecIdx() + 1) * share):
            for row in range(i + 1):
                scale_row(x, y, row, tiles[slot])
                slot += 1
    return y


@kernel
def filtered(x: GMTensor, y: GMTensor):
    """Every unit goes through all the rows, and passes over those of the others."""
    tiles, slot = row_buffers(), Var(0)
    with auto_sync():
        for row in range(x.shape[0]):
            if row % GetVecNum() != GetVecIdx():
                continue
            scale_row(x, y, row, tiles[slot])
            slot += 1
    return y


@kernel
def two_phases(x: GMTensor, y: GMTensor):
    """One barrier between two loops. The first unit is the slowest before it, and the last one after it."""
    tiles, slot = row_buffers(), Var(0)
    with auto_sync():
        for row in range(GetVecIdx(), x.shape[0], GetVecIdx() + 2):
            scale_row(x, y, row, tiles[slot])
            slot += 1
        bar_all()
        allvec_ready()
        allvec_wait()
        for row in range(GetVecIdx(), x.shape[0], GetVecNum() - GetVecIdx() + 1):
            scale_row(y, x, row, tiles[slot])
            slot += 1
    return y


@kernel
def barrier_per_step(x: GMTensor, y: GMTensor, steps: Var):
    tiles, slot = row_buffers(), Var(0)
    with auto_sync():
        for _ in range(steps):
            for row in range(GetVecIdx(), x.shape[0], GetVecNum()):
                scale_row(x, y, row, tiles[slot])
                slot += 1
            allvec_ready()
            allvec_wait()
    return y


@kernel
def running_offset(x: GMTensor, y: GMTensor, passes: Var):
    """A carried offset, and flags of its own with loads one pass ahead."""
    tiles, row = row_buffers(), Var(GetVecIdx())
    loaded, freed = DEvent(Pipe.MTE2, Pipe.MTE3), DEvent(Pipe.MTE3, Pipe.MTE2, preset=True)
    for i in range(passes + 1):
        if i < passes:
            freed.wait()
            tiles[i] <<= x[row : row + 1, :]
            loaded.set()
        if i > 0:
            loaded.wait()
            y[row - GetVecNum() : row - GetVecNum() + 1, :] <<= tiles[i + 1]
            freed.set()
        row += GetVecNum()
    return y


@kernel
def cyclic(x: GMTensor, y: GMTensor, elements: Var):
    """Any number of passes over the same row, the last one short."""
    tile = Tensor(DT.float, [1, WIDTH], Position.UB)
    with auto_sync():
        for start in range(0, elements, WIDTH):
            count = Min(WIDTH, elements - start)
            tile[:, 0:count] <<= x[0:1, 0:count]
            muls(tile, tile, 2.0)
    return y


@kernel
def until_limit(x: GMTensor, y: GMTensor, limit: Var):
    tiles, slot = row_buffers(), Var(0)
    with auto_sync():
        for i in range(1 << 40):
            if i >= limit:
                break
            scale_row(x, y, i % x.shape[0], tiles[slot])
            slot += 1
    return y


@kernel
def steered(x: GMTensor, y: GMTensor, by: str):
    tiles, passes = row_buffers(), Var(0)
    passes.GetValueFrom((x if by == "x" else y)[0:1, 0:1])
    with auto_sync():
        for i in range(passes):
            scale_row(x, y, i % x.shape[0], tiles[i])
    return y


@kernel
def separate_sides(x: GMTensor, y: GMTensor, passes: Var):
    """The cube and vec each have a loop of their own, and hand over through a mutex."""
    ws = split_workspace(DT.float, [GetCubeNum(), 2, 64, 64], name="ws")
    a, c = DBuff(DT.float, [64, 64], Position.L1), DBuff(DT.float, [64, 64], Position.L0C)
    half = Tensor(DT.float, [32, 64], Position.UB)
    mutex = CvMutex(0, src_end_pipe=Pipe.FIX, dst_end_pipe=Pipe.MTE2)
    core, top = GetCubeIdx(), GetSubBlockIdx() * 32
    with auto_sync():
        with cube_scope():
            for i in range(passes):
                row = i * 64 % x.shape[0]
                a[i] <<= x[row : row + 64, 0:64]
                matmul(c[i], a[i], a[i])
                mutex.lock()
                ws[core, i % 2, :, :] <<= c[i]
                mutex.ready()
        with vec_scope():
            for j in range(passes):
                mutex.wait()
                half <<= ws[core, j % 2, top : top + 32, :]
                mutex.free()
                exp(half, half)
    return y


@kernel
def cube_then_vec(x: GMTensor, y: GMTensor):
    """The cube fills a core's share of `y`, and signals once. Only then does vec read it."""
    a, c = DBuff(DT.float, [64, 64], Position.L1), DBuff(DT.float, [64, 64], Position.L0C)
    half = DBuff(DT.float, [32, 64], Position.UB)
    share, slot = x.shape[0] // GetCubeNum(), Var(0)
    first = GetCubeIdx() * share
    with auto_sync():
        for row in range(first, first + share, 64):
            for col in range(0, WIDTH, 64):
                a[slot] <<= x[row : row + 64, col : col + 64]
                matmul(c[slot], a[slot], a[slot])
                y[row : row + 64, col : col + 64] <<= c[slot]
                slot += 1
        cube_ready()
        wait_cube()
        for row in range(first + GetSubBlockIdx() * 32, first + share, 64):
            for col in range(0, WIDTH, 64):
                half[slot] <<= y[row : row + 32, col : col + 64]
                exp(half[slot], half[slot])
                y[row : row + 32, col : col + 64] <<= half[slot]
                slot += 1
    return y
