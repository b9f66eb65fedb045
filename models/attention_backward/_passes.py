"""The vec side's passes over whole tensors, before and after the tiles. Each has all of UB."""

from collections.abc import Iterator

from ascendsim.a2 import (
    DT,
    GetVecIdx,
    GetVecNum,
    GMTensor,
    If,
    Min,
    Position,
    RoundMode,
    Tensor,
    bar_all,
    cast,
    dup,
    mul,
    muls,
    range,
    reset_cache,
)
from ascendsim.modelling import Pool, Size, ceil_div, round_up
from ascendsim.modelling.rows import LANES, RowFolder, widened
from ascendsim.modelling.rows import Tile as Rows

from ._plan import Plan
from ._storage import Place
from ._tiles import sequence


def hand_over_ub() -> None:
    """What comes next may place its buffers over those so far."""
    bar_all()
    reset_cache()


def _shares(plan: Plan, matrix: GMTensor, floats: int) -> Iterator[tuple[slice, Size, tuple[int, int]]]:
    """A loop over this sub-block's rows, up to `floats` values at a time, with that count and a buffer's shape."""
    height, width = matrix.shape
    step = ceil_div(height, 2 * plan.blocks * ceil_div(height, 2 * plan.blocks * max(floats // width, 1)))
    for row in range(GetVecIdx() * step, height, GetVecNum() * step):
        rows = Min(step, height - row)
        yield slice(row, row + rows), rows * width, (step, width)


def _floats(plan: Plan, bytes_each: int) -> int:
    """The most values in a pass's buffer: what fits, and no more than a move's rows can hold."""
    return min(plan.ub_bytes // bytes_each // 512 * 512, 8192)


def clear(plan: Plan, totals: tuple[GMTensor, ...]) -> None:
    floats = _floats(plan, 16)
    zeros = Tensor(DT.float, [1, floats], Position.UB, "ub_zeros")
    dup(zeros, 0.0, count=floats)
    for total in totals:
        for rows, _, shape in _shares(plan, total, floats):
            source = zeros[0]
            source.set_shape(shape)
            total[rows, :] <<= source


def row_dots(plan: Plan, delta: GMTensor, o: GMTensor, do: GMTensor, sequences: GMTensor | None) -> None:
    """delta = the sum of O dO along each row. It has three quarters of UB, beside the zeros."""
    shape, heads = plan.shape, plan.shape.B * plan.shape.q.heads
    fitting = plan.ub_bytes * 5 // 8 // (16 * shape.Dv + 5 * LANES) // 8 * 8
    step = max(min(fitting, round_up(ceil_div(shape.q.longest, ceil_div(2 * plan.blocks, heads)), 8), 128), 8)
    steps, matrix = ceil_div(shape.q.longest, step), (step, shape.Dv)
    inbox, outbox = (
        Pool(4, shape.dtype, matrix, Position.UB, "ub_o"),
        Pool(2, DT.float, (1, step), Position.UB, "ub_dots"),
    )
    wide, folder = [Tensor(DT.float, matrix, Position.UB, f"ub_wide_{name}") for name in ("o", "do")], RowFolder(step)
    for index in range(GetVecIdx(), heads * steps, GetVecNum()):
        batch, head, query = index // steps // shape.q.heads, index // steps % shape.q.heads, index % steps * step
        length, token = sequence(shape, shape.q, sequences, batch)
        rows = Min(step, length - query)
        with If(rows > 0):
            area, dots = Rows(0, rows, 0, shape.Dv, step), outbox.take()
            for tensor, floats in zip((o, do), wide, strict=True):
                narrow = inbox.take()
                narrow <<= plan.q_storage.window(tensor, Place(batch, token, head, query), 0, rows)
                widened(narrow, floats, area)
            mul(wide[0], wide[0], wide[1], count=rows * shape.Dv)
            folder.sum(dots, wide[0], area)
            delta[batch, head, query : query + rows] <<= dots


def round_off(plan: Plan, totals: tuple[GMTensor, ...], gradients: tuple[GMTensor, ...]) -> None:
    """Scales dQ and dK, and casts all three. Nothing was added to padded rows, so they come out as zeros."""
    floats, scale = _floats(plan, 12), plan.shape.scale
    inbox = Pool(2, DT.float, (1, floats), Position.UB, "ub_sums")
    outbox = Pool(2, plan.shape.dtype, (1, floats), Position.UB, "ub_gradients")
    for total, gradient, factor in zip(totals, gradients, (scale, scale, 1.0), strict=True):
        for rows, count, shape in _shares(plan, total, floats):
            wide, narrow = inbox.take(shape), outbox.take(shape)
            wide <<= total[rows, :]
            if factor != 1:
                muls(wide, wide, factor, count=count)
            cast(narrow, wide, round_mode=RoundMode.TO_EVEN, count=count)
            gradient[rows, :] <<= narrow
