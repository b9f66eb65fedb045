"""exp(S - max) for the scores S = Q Kᵀ / sqrt(D), the maximum being a row's within each tile of 128 keys.

This is the first half of flash attention, and the smallest kernel in which the cube feeds the vec side. On
a2 nothing leads from L0C to UB, so each tile crosses a workspace in GM. With two slots there, the cube fills
one while the vec sub-blocks read the other.
"""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ascendsim import Placeholder, Result, UsageError, simulate
from ascendsim.a2 import (
    DT,
    CvMutex,
    DBuff,
    GetCubeIdx,
    GetCubeNum,
    GetSubBlockIdx,
    GMTensor,
    Max,
    Min,
    Pipe,
    Position,
    RoundMode,
    Tensor,
    Var,
    auto_sync,
    brcb,
    cast,
    cmax,
    dup,
    exp,
    kernel,
    l0c_to_gm_nz2nd,
    matmul,
    muls,
    range,
    reset_mask,
    set_mask,
    split_workspace,
    sub,
    vmax,
)
from ascendsim.modelling import (
    DeviceLike,
    DTypeName,
    Model,
    Params,
    Positive,
    as_float64,
    ceil_div,
    empty_like,
    epsilon,
    run_of,
    split_options,
    takes_device_keys,
    tensor_spec,
)

__all__ = ["MODEL", "reference", "run"]

_TILE = 128  # queries, and keys
_HALF = 64  # the queries of one vec sub-block, and the floats in a repeat
_MASKED = -1e30


class _Problem(Params):
    B: Positive = Field(1, description="sequences in the batch")
    H: Positive = Field(1, description="heads")
    Sq: Positive = Field(1024, description="queries in a sequence")
    Skv: Positive = Field(1024, description="keys in a sequence")
    D: Positive = Field(128, description="the size of a head")
    dtype: DTypeName = Field("fp16", description="the inputs' type")


class _Schedule(Params):
    cv_slots: Annotated[int, Field(ge=1, le=15)] = Field(
        2, description="tiles in the workspace between the cube and the vec side"
    )


@kernel
def _attention_scores(q: GMTensor, k: GMTensor, out: GMTensor, schedule: _Schedule) -> GMTensor:
    slots = schedule.cv_slots
    (B, H, Sq, D), Skv = q.shape, k.shape[2]
    workspace = split_workspace(DT.float, [GetCubeNum(), slots, _TILE, _TILE])
    l1_q = DBuff(q.dtype, [_TILE, D], Position.L1)
    l1_k = DBuff(q.dtype, [_TILE, D], Position.L1)
    l0c = DBuff(DT.float, [_TILE, _TILE], Position.L0C)
    scores = Tensor(DT.float, [_HALF, _TILE], Position.UB)
    result = Tensor(q.dtype, [_HALF, _TILE], Position.UB)
    folded = Tensor(DT.float, [_HALF, _HALF], Position.UB)
    row_max = Tensor(DT.float, [_HALF, 1], Position.UB)
    max_blocks = Tensor(DT.float, [_HALF, 8], Position.UB)
    halves = scores[:, :_HALF], scores[:, _HALF:]
    mutex = CvMutex(0, depth=slots, src_end_pipe=Pipe.FIX, dst_end_pipe=Pipe.MTE2)

    core, own_row, turn = GetCubeIdx(), GetSubBlockIdx() * _HALF, Var(0)
    q_tiles, k_tiles = ceil_div(Sq, _TILE), ceil_div(Skv, _TILE)
    with auto_sync():
        for tile in range(core, B * H * q_tiles * k_tiles, GetCubeNum()):
            head = tile // (q_tiles * k_tiles)
            b, h = head // H, head % H
            row, key = tile // k_tiles % q_tiles * _TILE, tile % k_tiles * _TILE
            rows, keys = Min(_TILE, Sq - row), Min(_TILE, Skv - key)
            slot = workspace[core, turn % slots, :, :]

            # The cube. An mmad packs L0C by its own M, so the store must be told it.
            l1_q[turn] <<= q[b, h, row : row + rows, :]
            l1_k[turn] <<= k[b, h, key : key + keys, :]
            matmul(l0c[turn], l1_q[turn], l1_k[turn], m=rows, n=keys)
            mutex.lock()
            l0c_to_gm_nz2nd(slot[0:rows, :], l0c[turn], M_src=rows)
            mutex.ready()

            # Each vec sub-block, on its half of the rows.
            mutex.wait()
            scores <<= slot[own_row : own_row + _HALF, :]
            mutex.free()
            if keys < _TILE:
                for index, half in enumerate(halves):
                    if keys < (index + 1) * _HALF:
                        set_mask(0, -1 << Max(keys - index * _HALF, 0))
                        dup(half, _MASKED)
                reset_mask()
            muls(scores, scores, D**-0.5)
            vmax(folded, *halves)
            cmax(row_max, folded)
            brcb(max_blocks, row_max, dst_blk_stride=1, dst_rep_stride=8)  # `sub` needs a block per row
            for half in halves:
                sub(half, half, max_blocks)
            exp(scores, scores)
            cast(result, scores, round_mode=RoundMode.TO_EVEN)
            if rows > own_row:
                out[b, h, row + own_row : row + Min(rows, own_row + _HALF), key : key + keys] <<= result
            turn += 1
    return out


@takes_device_keys
@run_of(lambda: MODEL)
def run(q: Any, k: Any, *, device: DeviceLike = "a2", mode: str = "full", **keywords: Any) -> Result:
    """q is [B, H, Sq, D] and k is [B, H, Skv, D]; `outputs[0]` is [B, H, Sq, Skv].

    `keywords` are `cv_slots`, the slots of the workspace, and the options of `simulate`.
    """
    options, keys = split_options(keywords)
    schedule = _Schedule.parse(keys)
    (B, H, Sq, D), dtype = tensor_spec(q, "q", "B H Sq D", DT.half, DT.bfloat16)
    shape, _ = tensor_spec(k, "k", "B H Skv D", dtype)
    if shape != (B, H, shape[2], D):
        raise UsageError(f"q is {[B, H, Sq, D]}, so k must be [{B}, {H}, Skv, {D}], not {list(shape)}")
    if D > _TILE:
        raise UsageError(f"D={D}: a tile of Q must fit half of L0A, so the head size is at most {_TILE}")
    out = empty_like(q, (B, H, Sq, shape[2]), dtype)
    result = simulate(_attention_scores, q, k, out, schedule, device=device, mode=mode, **options)
    result.schedule = schedule
    return result


def reference(q: Any, k: Any) -> np.ndarray[Any, Any]:
    """The same in float64."""
    scores = as_float64(q) @ as_float64(k).swapaxes(-1, -2) / np.sqrt(q.shape[-1])
    tiles = np.split(scores, np.arange(_TILE, scores.shape[-1], _TILE), axis=-1)
    return np.concatenate([np.exp(tile - tile.max(axis=-1, keepdims=True)) for tile in tiles], axis=-1)


MODEL: Model[Any] = Model(
    name="attention_scores",
    summary="exp(Q K^T / sqrt(D) - max) by tiles: the cube feeds the vec side through a ping-pong workspace",
    problem=_Problem,
    schedule=_Schedule,
    inputs=lambda p: tuple(Placeholder((p.B, p.H, rows, p.D), p.dtype) for rows in (p.Sq, p.Skv)),
    run=run,
    reference=reference,
    flops=lambda p: 2.0 * p.B * p.H * p.Sq * p.Skv * p.D,
    tolerance=lambda _, __, dtype: epsilon(dtype),
    choices={"cv_slots": (1, 2, 3, 4, 6)},
    stages={"hand-over of the scores": ["workspace"], "Q K^T": ["MTE1", "M"], "maximum and exp": ["V"]},
    problem_of=lambda q, k, **_: dict(zip(("B", "H", "Sq", "D"), q.shape, strict=True), Skv=k.shape[2]),
)
