"""z = x + y. Each vector core streams a contiguous share through UB: two loads, an add and a store for each tile."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Field

from ascendsim import Device, Placeholder, Result, UsageError, load_device, simulate
from ascendsim.a2 import (
    DT,
    GetVecIdx,
    GetVecNum,
    GMTensor,
    Min,
    Position,
    RoundMode,
    SlotBuffer,
    Tensor,
    Var,
    add,
    auto_sync,
    bar_v,
    cast,
    gm_to_ub_pad,
    kernel,
    range,
)
from ascendsim.modelling import (
    DeviceLike,
    DType,
    DTypeName,
    Implementation,
    Model,
    Params,
    Positive,
    Size,
    as_float64,
    ceil_div,
    empty_like,
    epsilon,
    ladder,
    reshaped,
    round_up,
    run_of,
    spans,
    split_options,
    streaming_cores,
    takes_device_keys,
    tensor_spec,
    usable_cores,
)

__all__ = ["MODEL", "reference", "run"]

_DTYPES = DT.half, DT.bfloat16, DT.float, DT.int16, DT.int
_REPEAT_BYTES = 256
_MAX_REPEATS = 255
_BANK_ROW_BYTES = 512  # addresses this far apart fall in the same bank group
_LINE_BYTES = 512
_DEFAULT_TILE_BYTES = 127 * _REPEAT_BYTES  # an odd number of repeats keeps x and y in different bank groups


class _Problem(Params):
    op: Literal["add"] = Field("add", description="the operation")
    rows: Positive = Field(1024, description="rows of the input")
    cols: Positive = Field(4096, description="columns of the input")
    dtype: DTypeName = Field("fp16", description="the inputs' type")


class _Schedule(Implementation):
    blocks: Positive | None = Field(None, description="shares of the elements, one for each vector core")
    tile: Positive | None = Field(None, description="elements in a tile; fewer if the buffers would not fit UB")
    bufs: Positive = Field(2, description="buffers for each of x, y and z")
    l2_bypass: bool = Field(False, description="the loads go round L2")
    bank_conflict: bool | None = Field(
        None, description="1 starts x and y in one UB bank group, 0 in two; else they adjoin"
    )


@dataclass(frozen=True)
class _Plan:
    share: int
    tile: int
    pitch: int  # from a tile of x to its tile of y, in elements
    bufs: int
    l2_bypass: bool


@kernel
def _add(x: GMTensor, y: GMTensor, z: GMTensor, plan: _Plan) -> GMTensor:
    total = x.shape[0]
    inputs = SlotBuffer(plan.bufs, x.dtype, [2, plan.pitch], Position.UB)
    sums = SlotBuffer(plan.bufs, x.dtype, [1, plan.pitch], Position.UB)
    wide = Tensor(DT.float, [2, plan.pitch], Position.UB) if x.dtype is DT.bfloat16 else None
    slot, share = Var(0), Var(plan.share, DT.int64 if total > 1 << 30 else DT.int)
    with auto_sync():
        for first in range(GetVecIdx() * share, total, GetVecNum() * share):
            for start, count in spans(first, Min(first + plan.share, total), plan.tile):
                tile = slice(start, start + count)
                left, right, out = inputs[slot][0:1, :], inputs[slot][1:2, :], sums[slot]
                gm_to_ub_pad(left, x[tile], l2_bypass=plan.l2_bypass)
                gm_to_ub_pad(right, y[tile], l2_bypass=plan.l2_bypass)
                if wide is None:
                    add(out, left, right, **_extent(count, x.dtype))
                else:
                    _add_widened(out, left, right, wide, count)
                z[tile] <<= out
                slot += 1
    return z


def _extent(count: Size, dtype: DType) -> dict[str, Size]:
    """Whole repeats where they fit, since setting up a count costs cycles."""
    lanes = _REPEAT_BYTES // dtype.size
    whole = isinstance(count, int) and count % lanes == 0 and count <= _MAX_REPEATS * lanes
    return {"repeat": count // lanes} if whole else {"count": count}


def _add_widened(out: Tensor, left: Tensor, right: Tensor, wide: Tensor, count: Size) -> None:
    """The vector unit has no bfloat16 add."""
    extent: dict[str, Any] = _extent(count, DT.float)
    cast(wide[0:1, :], left, **extent)
    cast(wide[1:2, :], right, **extent)
    bar_v()
    add(wide[0:1, :], wide[0:1, :], wide[1:2, :], **extent)
    bar_v()
    cast(out, wide[0:1, :], round_mode=RoundMode.TO_EVEN, **extent)
    bar_v()


def _pitch_bytes(tile_bytes: int, bank_conflict: bool | None) -> int:
    if bank_conflict is None:
        return round_up(tile_bytes, 32)
    shift = 0 if bank_conflict else _REPEAT_BYTES
    return round_up(tile_bytes - shift, _BANK_ROW_BYTES) + shift


def _plan(total: int, dtype: DType, blocks: int, schedule: _Schedule, device: Device) -> _Plan:
    share = round_up(ceil_div(total, blocks), _LINE_BYTES // dtype.size)
    tile_bytes = min(schedule.tile or _DEFAULT_TILE_BYTES // dtype.size, share) * dtype.size
    room_bytes = device.usable_ub_bytes // (3 * schedule.bufs + 4 * (dtype is DT.bfloat16))
    tile_bytes = min(tile_bytes, round_up(max(room_bytes, 1), _REPEAT_BYTES))
    while tile_bytes > _REPEAT_BYTES and _pitch_bytes(tile_bytes, schedule.bank_conflict) > room_bytes:
        tile_bytes = round_up(tile_bytes, _REPEAT_BYTES) - _REPEAT_BYTES
    pitch = _pitch_bytes(tile_bytes, schedule.bank_conflict) // dtype.size
    return _Plan(share, tile_bytes // dtype.size, pitch, schedule.bufs, schedule.l2_bypass)


@takes_device_keys
@run_of(lambda: MODEL)
def run(x: Any, y: Any, *, device: DeviceLike = "a2", mode: str = "full", op: str = "add", **keywords: Any) -> Result:
    """Adds two tensors of one shape. `keywords` are the schedule (docs/models.md) and `simulate`'s options."""
    options, keys = split_options(keywords)
    _Problem.parse({"op": op})
    schedule, chip = _Schedule.parse(keys), load_device(device)
    shape, dtype = tensor_spec(x, "x", None, *_DTYPES)
    if (other := tensor_spec(y, "y", None, dtype)[0]) != shape:
        raise UsageError(f"x and y must have one shape, not {list(shape)} and {list(other)}")
    total, cores = math.prod(shape), usable_cores(chip, options)
    if not (schedule.blocks or options.get("cores") or schedule.is_vendor):
        cores = streaming_cores(chip, cores, 2 * total * dtype.size, total * dtype.size)
    blocks = schedule.blocks or 2 * cores
    plan = _plan(total, dtype, blocks, schedule, chip)
    options["cores"] = options.get("cores") or min(cores, ceil_div(total, 2 * plan.share))
    flat = reshaped(x, (total,)), reshaped(y, (total,)), empty_like(x, (total,), dtype)
    result = simulate(_add, *flat, plan, device=chip, mode=mode, **options)
    result.outputs = (reshaped(result.outputs[0], shape),)
    result.schedule = schedule.with_values(blocks=blocks, tile=plan.tile)
    return schedule.charged(result, "add")


def reference(x: Any, y: Any) -> np.ndarray[Any, Any]:
    """x + y in float64."""
    return np.asarray(as_float64(x) + as_float64(y))


def _tolerance(_: _Problem, expected: np.ndarray[Any, Any], dtype: DType) -> float:
    return epsilon(dtype) * float(np.abs(expected).max()) if dtype.is_float else 0.0


MODEL: Model[Any] = Model(
    name="add",
    summary="x + y, streamed through UB by every vector core",
    problem=_Problem,
    schedule=_Schedule,
    inputs=lambda p: (Placeholder((p.rows, p.cols), p.dtype),) * 2,
    run=run,
    reference=reference,
    flops=lambda p: p.rows * p.cols,
    tolerance=_tolerance,
    choices=lambda _, device: {
        "blocks": ladder(2, 2 * device.cube_cores),
        "tile": ladder(1024, 32768),
        "bufs": (1, 2, 3, 4),
        "l2_bypass": (False, True),
        "bank_conflict": (False,),
    },
    stages={"add": ["V"]},
    problem_of=lambda x, **_: {"rows": 1, "cols": math.prod(x.shape)},
)
