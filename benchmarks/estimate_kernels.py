"""Kernels beyond the models, for comparing `estimate` with `timing`. Only their timing matters."""

from ascendsim import Placeholder, Result, simulate
from ascendsim.a2 import (
    DT,
    CvMutex,
    DBuff,
    GetCubeIdx,
    GetCubeNum,
    GetSubBlockIdx,
    GetVecIdx,
    GetVecNum,
    GMTensor,
    Min,
    Pipe,
    Position,
    SlotBuffer,
    Var,
    add,
    allvec_ready,
    allvec_wait,
    auto_sync,
    cast,
    exp,
    kernel,
    l0c_to_gm_nz2nd,
    matmul,
    muls,
    range,
    split_workspace,
    vmin,
)

TILE = 128
EXPERTS, MOST_TOKENS, DEPTH, WIDTH = 40, 1600, 1024, 4096
STRIP = 1024


@kernel
def experts(tokens: GMTensor, weights: GMTensor, out: GMTensor) -> GMTensor:
    """A grouped matmul with ragged groups, and an activation on vec. Each group has its own weights."""
    ws = split_workspace(DT.float, [GetCubeNum(), 2, TILE, TILE], name="ws")
    a, b = (DBuff(DT.half, [TILE, TILE], Position.L1, name=name) for name in "ab")
    sums = DBuff(DT.float, [TILE, TILE], Position.L0C)
    wide, narrow = DBuff(DT.float, [TILE // 2, TILE], Position.UB), DBuff(DT.half, [TILE // 2, TILE], Position.UB)
    mutex = CvMutex(0, src_end_pipe=Pipe.FIX, dst_end_pipe=Pipe.MTE2)
    core, half = GetCubeIdx(), GetSubBlockIdx() * (TILE // 2)
    first, tile, step = Var(0), Var(0), Var(0)
    with auto_sync():
        for expert in range(EXPERTS):
            count = 100 + expert * expert * 977 % (MOST_TOKENS - 100)
            across = WIDTH // TILE
            for number in range((core + expert) % GetCubeNum(), (count + TILE - 1) // TILE * across, GetCubeNum()):
                top, col = number // across * TILE, number % across * TILE
                row, rows = first + top, Min(TILE, count - top)
                for k in range(0, DEPTH, TILE):
                    a[step][0:rows, :] <<= tokens[row : row + rows, k : k + TILE]
                    b[step] <<= weights[expert, col : col + TILE, k : k + TILE]
                    matmul(sums[tile], a[step], b[step], m=rows, is_init=k == 0)
                    step += 1
                mutex.lock()
                l0c_to_gm_nz2nd(ws[core, tile % 2, 0:rows, :], sums[tile], M_src=rows)
                mutex.ready()
                mutex.wait()
                wide[tile] <<= ws[core, tile % 2, half : half + TILE // 2, :]
                mutex.free()
                if rows > half:
                    own = Min(rows - half, TILE // 2)
                    exp(wide[tile], wide[tile])
                    cast(narrow[tile], wide[tile])
                    out[row + half : row + half + own, col : col + TILE] <<= narrow[tile][0:own, :]
                tile += 1
            first += count
    return out


def run_experts(device: str, mode: str) -> Result:
    rows = EXPERTS * MOST_TOKENS
    shapes = (rows, DEPTH), (EXPERTS, WIDTH, DEPTH), (rows, WIDTH)
    return simulate(experts, *(Placeholder(s, "float16") for s in shapes), device=device, mode=mode, trace=False)


@kernel
def stencil(grid: GMTensor, out: GMTensor, sweeps: Var) -> GMTensor:
    """Averages each row with its neighbours, down strips of columns, with a rolling window of rows."""
    height, width = grid.shape
    window = SlotBuffer(4, DT.float, [1, STRIP], Position.UB)
    means = DBuff(DT.float, [1, STRIP], Position.UB)
    with auto_sync():
        for _ in range(sweeps):
            for left in range(GetVecIdx() * STRIP, width, GetVecNum() * STRIP):
                cols = Min(STRIP, width - left)
                for row in range(height):
                    window[row][:, 0:cols] <<= grid[row : row + 1, left : left + cols]
                    if row >= 2:
                        add(means[row], window[row - 2], window[row - 1])
                        add(means[row], means[row], window[row])
                        muls(means[row], means[row], 1 / 3)
                        out[row - 1 : row, left : left + cols] <<= means[row][:, 0:cols]
    return out


def run_stencil(device: str, mode: str) -> Result:
    grid = Placeholder((300, 70_000), "float32")
    return simulate(stencil, grid, grid, 5, device=device, mode=mode, trace=False)


@kernel
def merge_passes(a: GMTensor, b: GMTensor) -> GMTensor:
    """The traffic of a merge sort: each level pairs runs twice as far apart, and ends in a barrier."""
    rows = a.shape[0]
    low, high = (DBuff(DT.float, [1, STRIP], Position.UB, name=name) for name in ("low", "high"))
    smaller, slot, gap = DBuff(DT.float, [1, STRIP], Position.UB), Var(0), Var(1)
    with auto_sync():
        for level in range(rows.bit_length() - 1):
            for pair in range(GetVecIdx(), rows // 2, GetVecNum()):
                row = pair // gap * 2 * gap + pair % gap
                low[slot] <<= a[row : row + 1, :]
                high[slot] <<= a[row + gap : row + gap + 1, :]
                vmin(smaller[slot], low[slot], high[slot])
                if level % 3 == 0:
                    exp(smaller[slot], smaller[slot])
                b[row : row + 1, :] <<= smaller[slot]
                slot += 1
            gap *= 2
            allvec_ready()
            allvec_wait()
    return b


def run_merge_passes(device: str, mode: str) -> Result:
    values = Placeholder((16384, STRIP), "float32")
    return simulate(merge_passes, values, values, device=device, mode=mode, trace=False)
