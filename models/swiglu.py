"""SwiGLU: a / (1 + exp(-a)) * b, where a and b are the halves of each row. docs/row-operators.md has the keys.

The kernel sees x as twice as many rows of half the length. One load then brings a and b, in alternate rows.
"""

import math
from typing import Any

import numpy as np
from pydantic import Field

from ascendsim import Placeholder, Result, UsageError, load_device, simulate
from ascendsim.a5 import DT, GMTensor, Position, Tensor, adds, auto_sync, div, exp, kernel, mul, muls, range, unroll, vf
from ascendsim.modelling import (
    DeviceLike,
    DTypeName,
    Model,
    Params,
    Positive,
    Size,
    as_float64,
    empty_like,
    epsilon,
    reshaped,
    run_of,
    split_options,
    takes_device_keys,
    tensor_spec,
)
from ascendsim.modelling.rows import (
    LANES,
    Demand,
    Ring,
    RowPlan,
    RowSchedule,
    Strided,
    Tile,
    across,
    in_place,
    into,
    loaded,
    plan_rows,
    registers_of,
    widened,
)

__all__ = ["MODEL", "reference", "run"]


def _negate(dst: Tensor, src: Tensor, *strides: Any, **mask: Any) -> None:
    muls(dst, src, -1.0, *strides, **mask)


def _gate_on_ub(out: Tensor, x: Tensor, work: Tensor, tile: Tile) -> None:
    pitch = int(x.shape[1])
    a, b = Strided(x, 2 * pitch), Strided(x[pitch], 2 * pitch)
    across(_negate, tile, work, a)
    in_place(exp, tile, work)
    in_place(adds, tile, work, 1.0)
    across(div, tile, work, a, work)
    into(out, work, tile, lambda dst: across(mul, tile, dst, work, b))


@vf()
def gate(out: Tensor, x: Tensor, rows: Size, *, cols: int) -> None:
    pitch = x.shape[1]
    for row in range(rows):
        for col in registers_of(cols):
            a, b = loaded(x[2 * row * pitch + col]), loaded(x[(2 * row + 1) * pitch + col])
            out[row * pitch + col] <<= a / ((a * -1.0).exp() + 1.0) * b


def _load_apart(halves: Tensor, x: GMTensor, tile: Tile) -> None:
    """The vendor's way: a load for a and one for b. Their rows have gaps in GM, which short rows feel."""
    pitch, side_by_side = int(halves.shape[1]), halves[0]
    side_by_side.set_shape([tile.most_rows, 2 * pitch])
    for half in unroll(2):
        side_by_side[0 : tile.rows, half * pitch : half * pitch + tile.cols] <<= x[tile.area[0], half, tile.area[1]]


@kernel(mode="vec")
def _swiglu(x: GMTensor, y: GMTensor, plan: RowPlan) -> GMTensor:
    """x is [2 * rows, half], or [rows, 2, half] to load the halves apart."""
    shape, both = [plan.tile_rows, plan.pitch], [2 * plan.tile_rows, plan.pitch]
    inputs, outputs = Ring(plan.bufs, x.dtype, both, "inputs"), Ring(plan.bufs, x.dtype, shape, "outputs")
    work = None if plan.registers else Tensor(DT.float, shape, Position.UB, "work")
    wide = None if plan.registers or x.dtype is DT.float else Tensor(DT.float, both, Position.UB, "wide")
    with auto_sync():
        for tile in plan.tiles():
            halves, out = inputs.take(), outputs.take()
            pairs = Tile(2 * tile.row, 2 * tile.rows, tile.col, tile.cols, 2 * tile.most_rows)
            if len(x.shape) == 2:
                halves <<= x[pairs.area]
            else:
                _load_apart(halves, x, tile)
            if work is None:
                gate(out, halves, tile.rows, cols=tile.cols)
            else:
                _gate_on_ub(out, widened(halves, wide, pairs), work, tile)
            y[tile.area] <<= out
    return y


class _Problem(Params):
    rows: Positive = Field(1024, description="rows of x: tokens")
    cols: Positive = Field(8192, multiple_of=2, description="the length of a row of x; the result has half of it")
    dtype: DTypeName = Field("fp16", description="the type of x and of the result")


@takes_device_keys
@run_of(lambda: MODEL)
def run(x: Any, *, device: DeviceLike = "a2", mode: str = "full", **keywords: Any) -> Result:
    """silu(a) * b, where x [..., 2n] is a and then b along its last axis. The result is [..., n].

    `keywords` are the schedule (docs/row-operators.md) and `simulate`'s options.
    """
    options, keys = split_options(keywords)
    asked, chip = RowSchedule.parse(keys), load_device(device)
    shape, dtype = tensor_spec(x, "x", None, DT.half, DT.bfloat16, DT.float)
    if not shape or shape[-1] % 2:
        raise UsageError(f"x must have a last axis of even length, to be cut in halves, but has shape {list(shape)}")
    rows, half = math.prod(shape[:-1]), shape[-1] // 2
    scratch_bytes, cycles = (0, 6) if asked.uses_registers(chip) else (4 if dtype is DT.float else 12, 11)
    demand = Demand(2 * dtype.size, dtype.size, scratch_bytes, cycles / LANES)
    plan = plan_rows(rows, half, demand, asked, chip, options)
    options["cores"] = plan.cores
    tensors = reshaped(x, (rows, 2, half) if asked.is_vendor else (2 * rows, half)), empty_like(x, (rows, half), dtype)
    result = simulate(_swiglu, *tensors, plan, device=chip, mode=mode, **options)
    result.outputs, result.schedule = (reshaped(result.outputs[0], (*shape[:-1], half)),), plan.schedule
    return asked.charged(result, "swiglu")


def reference(x: Any) -> np.ndarray[Any, Any]:
    """The same in float64."""
    a, b = np.split(as_float64(x), 2, axis=-1)
    return np.asarray(a * np.exp(-np.logaddexp(0, -a)) * b)


MODEL: Model[Any] = Model(
    name="swiglu",
    summary="silu(a) * b for the two halves of each row",
    problem=_Problem,
    schedule=RowSchedule,
    inputs=lambda p: (Placeholder((p.rows, p.cols), p.dtype),),
    run=run,
    reference=reference,
    flops=lambda p: 2.5 * p.rows * p.cols,  # negate, exp, add, divide and multiply for each pair
    tolerance=lambda _, expected, dtype: max(epsilon(dtype), 1e-6) * float(np.abs(expected).max()),
    choices=RowSchedule.choices,
    stages={"gating": ["V"]},
    problem_of=lambda x, **_: {"rows": math.prod(x.shape[:-1]), "cols": x.shape[-1]},
)
