"""Reads a matrix into UB or L1, tile by tile, to measure what GM delivers.

Timed, it only loads, back to back. With `store`, each tile also goes back to GM so that its values can be checked.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ascendsim import Placeholder, Result, UsageError, load_device, simulate
from ascendsim.a2 import (
    DT,
    GetCubeIdx,
    GetCubeNum,
    GetVecIdx,
    GetVecNum,
    GMTensor,
    Min,
    Position,
    Tensor,
    Var,
    auto_sync,
    kernel,
    matmul,
    range,
)
from ascendsim.modelling import (
    DeviceLike,
    DTypeName,
    Model,
    Params,
    Positive,
    Size,
    as_float64,
    ceil_div,
    empty_like,
    round_up,
    spans,
    split_options,
    tensor_spec,
    usable_cores,
)

__all__ = ["MODEL", "reference", "run"]

_DTYPES = DT.half, DT.bfloat16, DT.float, DT.int8, DT.e4m3, DT.e5m2, DT.int16, DT.int
_PIECE_ROWS, _PIECE_COLS = 128, 32  # what the cube hands back at a time


class _Problem(Params):
    rows: Positive = 2048
    cols: Positive = 2048
    dtype: DTypeName = "fp16"


class _Schedule(Params):
    blocks: Positive | None = None  # shares of the rows: vector cores for UB, cube cores for L1
    dst: Literal["ub", "l1"] = "ub"
    tile_rows: Positive = 64
    tile_cols: Positive | None = None
    passes: Positive = 1
    col_slices: Positive = 1  # all passes over one slice of the columns come before the next slice
    store: bool | None = None  # left out, only in `full` mode


@dataclass(frozen=True)
class _Plan:
    share_rows: int
    slice_cols: int
    tile_rows: int
    tile_cols: int
    passes: int


def _tiles(x: GMTensor, plan: _Plan, unit: Var, units: Var) -> Iterator[tuple[Size, Size, Size, Size]]:
    """(row, rows, col, cols) of each tile that this unit loads."""
    height, width = x.shape
    for left, slice_cols in spans(0, width, plan.slice_cols):
        for _ in range(plan.passes):
            for top in range(unit * plan.share_rows, height, units * plan.share_rows):
                bottom = Min(top + plan.share_rows, height)
                for row in range(top, bottom, plan.tile_rows):
                    rows = Min(plan.tile_rows, bottom - row)
                    for col, cols in spans(left, left + slice_cols, plan.tile_cols):
                        yield row, rows, col, cols


def _buffer(x: GMTensor, plan: _Plan, position: Position) -> Tensor:
    return Tensor(x.dtype, [plan.tile_rows, round_up(plan.tile_cols, x.dtype.C0)], position, name="tile")


@kernel
def _load(x: GMTensor, plan: _Plan, position: Position) -> None:
    """Nothing reads the buffer, so nothing orders the loads."""
    tile = _buffer(x, plan, position)
    units = (GetVecIdx(), GetVecNum()) if position is Position.UB else (GetCubeIdx(), GetCubeNum())
    for row, rows, col, cols in _tiles(x, plan, *units):
        tile <<= x[row : row + rows, col : col + cols]


@kernel
def _copy_through_ub(x: GMTensor, out: GMTensor, plan: _Plan) -> GMTensor:
    tile = _buffer(x, plan, Position.UB)
    with auto_sync():
        for row, rows, col, cols in _tiles(x, plan, GetVecIdx(), GetVecNum()):
            tile <<= x[row : row + rows, col : col + cols]
            out[row : row + rows, col : col + cols] <<= tile
    return out


@kernel
def _copy_through_l1(x: GMTensor, identity: GMTensor, out: GMTensor, plan: _Plan) -> GMTensor:
    """The way from L1 back to rows in GM leads through the cube, which multiplies by the identity."""
    tile = _buffer(x, plan, Position.L1)
    ones = Tensor(x.dtype, identity.shape, Position.L1)
    piece = Tensor(DT.float if x.dtype.is_float else DT.int, [_PIECE_ROWS, _PIECE_COLS], Position.L0C)
    with auto_sync():
        ones <<= identity[:, :]
        for row, rows, col, cols in _tiles(x, plan, GetCubeIdx(), GetCubeNum()):
            tile <<= x[row : row + rows, col : col + cols]
            for i in range(0, rows, _PIECE_ROWS):
                for j in range(0, cols, _PIECE_COLS):
                    m, n = Min(_PIECE_ROWS, rows - i), Min(_PIECE_COLS, cols - j)
                    matmul(piece, tile[i : i + m, j : j + n], ones, m=m, n=n, k=n)
                    out[row + i : row + i + m, col + j : col + j + n] <<= piece
    return out


def run(x: Any, *, device: DeviceLike = "a2", mode: str = "full", **keywords: Any) -> Result:
    """Loads the matrix `x`. `keywords` are the schedule (docs/models.md) and `simulate`'s options."""
    options, keys = split_options(keywords)
    schedule, chip = _Schedule.parse(keys), load_device(device)
    (rows, cols), dtype = tensor_spec(x, "x", "rows cols", *_DTYPES)
    needs_output = str(mode).lower() == "full"
    if needs_output and schedule.store is False:
        raise UsageError('store=0 leaves no values to check. Use mode "timing" or "estimate"')

    units_per_core = 2 if schedule.dst == "ub" else 1
    cores = usable_cores(chip, options)
    share_rows = ceil_div(rows, schedule.blocks or units_per_core * cores)
    slice_cols = ceil_div(cols, schedule.col_slices)
    tile_cols = min(schedule.tile_cols or 1024 // dtype.size, slice_cols)
    plan = _Plan(share_rows, slice_cols, min(schedule.tile_rows, share_rows), tile_cols, schedule.passes)
    options["cores"] = options.get("cores") or min(cores, ceil_div(rows, units_per_core * share_rows))
    options |= {"device": chip, "mode": mode}

    if not (needs_output or schedule.store):
        return simulate(_load, x, plan, Position[schedule.dst.upper()], **options)
    out = empty_like(x, (rows, cols), dtype)
    if schedule.dst == "ub":
        return simulate(_copy_through_ub, x, out, plan, **options)
    return simulate(_copy_through_l1, x, np.eye(_PIECE_COLS).astype(dtype.storage), out, plan, **options)


def reference(x: Any) -> np.ndarray[Any, Any]:
    """x in float64."""
    return np.asarray(as_float64(x))


MODEL = Model(
    name="copy",
    summary="loads a matrix into UB or L1: what GM delivers for a tile shape",
    problem=_Problem,
    schedule=_Schedule,
    inputs=lambda p: (Placeholder((p.rows, p.cols), p.dtype),),
    run=run,
    reference=reference,
    flops=lambda _: 0,
    tolerance=lambda *_: 0,
)
