"""Reads a matrix into UB or L1, tile by tile, to measure what GM delivers.

Timed, it only loads, back to back. With `store`, each tile also goes back to GM so that its values can be checked.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Field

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
    l0c_to_gm_nz2nd,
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
    run_of,
    spans,
    split_options,
    takes_device_keys,
    tensor_spec,
    usable_cores,
)

__all__ = ["MODEL", "reference", "run"]

_DTYPES = DT.half, DT.bfloat16, DT.float, DT.int8, DT.e4m3, DT.e5m2, DT.int16, DT.int
_PIECE_ROWS, _PIECE_COLS = 128, 32  # what the cube hands back at a time


class _Problem(Params):
    rows: Positive = Field(2048, description="rows of the input")
    cols: Positive = Field(2048, description="columns of the input")
    dtype: DTypeName = Field("fp16", description="the inputs' type")


class _Schedule(Params):
    blocks: Positive | None = Field(None, description="shares of the rows: vector cores for ub, cube cores for l1")
    dst: Literal["ub", "l1"] = Field("ub", description="the memory that is loaded")
    tile_rows: Positive = Field(64, description="rows of one load")
    tile_cols: Positive | None = Field(None, description="columns of one load")
    passes: Positive = Field(1, description="how often everything is read")
    col_slices: Positive = Field(1, description="make all passes over one slice of the columns before the next")
    store: bool | None = Field(None, description="write each tile back to GM; if left out, only in full mode")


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
                    l0c_to_gm_nz2nd(out[row + i : row + i + m, col + j : col + j + n], piece, M_src=m)
    return out


@takes_device_keys
@run_of(lambda: MODEL)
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
    blocks = schedule.blocks or units_per_core * cores
    share_rows = ceil_div(rows, blocks)
    slice_cols = ceil_div(cols, schedule.col_slices)
    tile_cols = min(schedule.tile_cols or 1024 // dtype.size, slice_cols)
    plan = _Plan(share_rows, slice_cols, min(schedule.tile_rows, share_rows), tile_cols, schedule.passes)
    options["cores"] = options.get("cores") or min(cores, ceil_div(rows, units_per_core * share_rows))
    options |= {"device": chip, "mode": mode}

    store = bool(needs_output or schedule.store)
    if not store:
        result = simulate(_load, x, plan, Position[schedule.dst.upper()], **options)
    elif schedule.dst == "ub":
        result = simulate(_copy_through_ub, x, empty_like(x, (rows, cols), dtype), plan, **options)
    else:
        identity = np.eye(_PIECE_COLS).astype(dtype.storage)
        result = simulate(_copy_through_l1, x, identity, empty_like(x, (rows, cols), dtype), plan, **options)
    result.schedule = schedule.with_values(blocks=blocks, tile_rows=plan.tile_rows, tile_cols=tile_cols, store=store)
    return result


def reference(x: Any) -> np.ndarray[Any, Any]:
    """x in float64."""
    return np.asarray(as_float64(x))


MODEL: Model[Any] = Model(
    name="copy",
    summary="loads a matrix into UB or L1: what GM delivers for a tile shape",
    problem=_Problem,
    schedule=_Schedule,
    inputs=lambda p: (Placeholder((p.rows, p.cols), p.dtype),),
    run=run,
    reference=reference,
    flops=lambda _: 0,
    tolerance=lambda *_: 0,
    choices={"tile_rows": (8, 16, 32, 64, 128, 256), "tile_cols": (128, 256, 512, 1024, 2048, 4096)},
    stages={"way out through the cube": ["MTE1", "M", "FIX"]},
    problem_of=lambda x, **_: {"rows": x.shape[0], "cols": x.shape[1]},
)
