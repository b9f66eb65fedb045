"""Flash attention in the tile language. Each vec sub-block keeps the running softmax of half the query rows."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from ascendsim import Result, UsageError, load_device, simulate, tile
from ascendsim.modelling import (
    DeviceLike,
    DTypeName,
    Model,
    Params,
    Positive,
    empty_like,
    run_of,
    split_options,
    takes_device_keys,
    tensor_spec,
    usable_cores,
)
from ascendsim.models import flash_attention
from ascendsim.tile import ConstExpr, GlobalAddress, GlobalTensor, LocalTensor

__all__ = ["MODEL", "reference", "run"]

_MASKED = -1e30
_NO_KEY_YET = -1e29  # above _MASKED, so that a row which sees no key gets weights of zero


class _Problem(Params):
    B: Positive = Field(1, description="sequences in the batch")
    H: Positive = Field(4, description="query heads")
    Hkv: Positive | None = Field(None, description="heads of K and V; as many as H if left out")
    Sq: Positive = Field(1024, description="queries in a sequence")
    Skv: Positive = Field(1024, description="keys in a sequence")
    D: Positive = Field(128, description="the size of a head")
    causal: bool = Field(False, description="a query sees no later key, aligned bottom-right")
    dtype: DTypeName = Field("fp16", description="the inputs' type")


class _Schedule(Params):
    tile_q: Positive | None = Field(None, multiple_of=16, description="queries in a tile")
    tile_kv: Positive | None = Field(None, multiple_of=16, description="keys in a tile")
    group: Positive = Field(2, description="KV tiles in flight between the cube and the vec side")


class _Softmax(NamedTuple):
    """For each query row: its largest score so far, and the sums of weights and of weighted values under it."""

    peak: LocalTensor
    weight: LocalTensor
    total: LocalTensor


@tile.jit
def _attend(
    state: _Softmax, q: LocalTensor, k: GlobalTensor, v: GlobalTensor, head: Any, starts: Any, size: int, mask: Any
) -> _Softmax:
    """Takes in the KV tiles of `size` keys at `starts`."""
    peak, weight, total = state
    shape = [size, q.shape[1]]
    with tile.cv_strategy(tile.SplitMode.SplitByM):
        # Units run in order, so every product is asked for before the first is waited on.
        products = [(q @ tile.copy_in(k, [head, start, 0], shape, pad_value=0).T).to("UB") for start in starts]
        updates = []
        for start, product in zip(starts, products, strict=True):
            scores = mask(product * q.shape[1] ** -0.5, start, peak)
            higher = tile.maximum(peak, scores.max(1, keep_dims=True))
            weights, decay, peak = tile.exp(scores - higher), tile.exp(peak - higher), higher
            values = tile.copy_in(v, [head, start, 0], shape, pad_value=0)
            updates.append((decay, weights.to(v.dtype) @ values))
            weight = weight * decay + weights.sum(1, keep_dims=True)
        for decay, update in updates:
            total = total * decay + update
    return _Softmax(peak, weight, total)


@tile.jit(cv_ratio=2)
def _tile_attention(
    q_ptr: GlobalAddress,
    k_ptr: GlobalAddress,
    v_ptr: GlobalAddress,
    counting_ptr: GlobalAddress,
    out_ptr: GlobalAddress,
    shape: Annotated[_Problem, ConstExpr],
    tile_q: Annotated[int, ConstExpr],
    tile_kv: Annotated[int, ConstExpr],
    group: Annotated[int, ConstExpr],
) -> None:
    heads, kv_heads, step = shape.B * shape.H, shape.Hkv or shape.H, group * tile_kv
    q, out = (tile.global_tensor(pointer, [heads, shape.Sq, shape.D]) for pointer in (q_ptr, out_ptr))
    k, v = (tile.global_tensor(pointer, [shape.B * kv_heads, shape.Skv, shape.D]) for pointer in (k_ptr, v_ptr))
    counting = tile.global_tensor(counting_ptr, [max(tile_q, tile_kv)])
    rows, columns = tile.copy_in(counting, [0], [tile_q]).expand_dims(1), tile.copy_in(counting, [0], [tile_kv])
    q_tiles, blocks = tile.ceildiv(shape.Sq, tile_q), tile.block_num()
    for turn in range(tile.block_idx() / tile.sub_block_num(), heads * q_tiles, blocks):
        # Under a causal mask the last rows have the most keys, so they go first, and every other wave is reversed.
        wave = turn / blocks
        task = wave * blocks + min((wave + 1) * blocks, heads * q_tiles) - 1 - turn if wave % 2 else turn
        head, first = task % heads, (q_tiles - 1 - task / heads) * tile_q
        kv_head = head / (shape.H // kv_heads)
        queries = tile.copy_in(q, [head, first, 0], [tile_q, shape.D], "L1", pad_value=0)
        seen = first + 1 + shape.Skv - shape.Sq if shape.causal else shape.Skv  # keys that the first row sees

        def masked(scores: Any, start: Any, peak: Any, seen: Any = seen) -> Any:
            # `peak` is split, so with it each sub-block builds only its half of the mask.
            further = rows + peak * 0 if shape.causal else 0
            return tile.where(columns - (seen - start) < further, scores, _MASKED)

        state = _Softmax(
            tile.full([tile_q, 1], _NO_KEY_YET),
            tile.zeros([tile_q, 1], tile.float32),
            tile.zeros([tile_q, shape.D], tile.float32),
        )
        unmasked = max(seen, 0) // step * step
        for start in range(0, unmasked, step):
            starts = [start + i * tile_kv for i in tile.static_range(group)]
            state = _attend(state, queries, k, v, kv_head, starts, tile_kv, lambda scores, *_: scores)
        if shape.causal or shape.Skv % step:
            for start in range(unmasked, min(seen + tile_q - 1, shape.Skv), tile_kv):
                state = _attend(state, queries, k, v, kv_head, [start], tile_kv, masked)
        tile.copy_out((state.total / tile.maximum(state.weight, 1)).to(out.dtype), out, [head, first, 0])


@takes_device_keys
@run_of(lambda: MODEL)
def run(
    q: Any, k: Any, v: Any, causal: bool = False, device: DeviceLike = "351x", mode: str = "full", **keywords: Any
) -> Result:
    """As `flash_attention.run`, with the schedule keys of docs/tile.md."""
    options, keys = split_options(keywords)
    plan, shape, chip = _Schedule.parse(keys), _shape(q, k, v, causal), load_device(device)
    tile_q, tile_kv = (size or (128 if shape.D <= 128 else 64) for size in (plan.tile_q, plan.tile_kv))
    options["cores"] = min(usable_cores(chip, options), shape.B * shape.H * tile.ceildiv(shape.Sq, tile_q))
    counting = np.arange(max(tile_q, tile_kv), dtype=np.float32)
    tensors = q, k, v, counting, empty_like(q, tuple(q.shape), q.dtype)
    result = simulate(_tile_attention, *tensors, shape, tile_q, tile_kv, plan.group, device=chip, mode=mode, **options)
    result.schedule = plan.with_values(tile_q=tile_q, tile_kv=tile_kv)
    return result


def _shape(q: Any, k: Any, v: Any, causal: Any) -> _Problem:
    (B, H, Sq, D), dtype = tensor_spec(q, "q", "B H Sq D", tile.float16, tile.bfloat16)
    _, Hkv, Skv, _ = tensor_spec(k, "k", "B Hkv Skv D", dtype)[0]
    for name, tensor in (("k", k), ("v", v)):
        if (shape := tensor_spec(tensor, name, None, dtype)[0]) != (B, Hkv, Skv, D):
            raise UsageError(f"q is {[B, H, Sq, D]}, so {name} must be {[B, Hkv, Skv, D]}, not {list(shape)}")
    if H % Hkv:
        raise UsageError(f"H={H} query heads cannot be shared evenly among Hkv={Hkv} KV heads")
    if D % 16 or D > 256:
        raise UsageError(f"D={D}: the head size must be a multiple of 16, up to 256")
    return _Problem.parse({"B": B, "H": H, "Hkv": Hkv, "Sq": Sq, "Skv": Skv, "D": D, "causal": causal})


def reference(q: Any, k: Any, v: Any, causal: bool = False) -> np.ndarray[Any, Any]:
    """The same attention in float64."""
    return np.asarray(flash_attention.reference(q, k, v, causal))


def _as_flash(problem: _Problem) -> Any:
    return flash_attention.MODEL.problem.parse(problem.model_dump())


MODEL: Model[Any] = Model(
    name="tile_attention",
    summary="flash attention in the tile language, the softmax split between the vec sub-blocks",
    problem=_Problem,
    schedule=_Schedule,
    inputs=lambda p: flash_attention.MODEL.inputs(_as_flash(p)),
    run=run,
    reference=reference,
    flops=lambda p: flash_attention.MODEL.flops(_as_flash(p)),
    tolerance=lambda p, *_: 3.2e-2 if p.dtype == "bf16" else 4e-3,  # bfloat16 has three bits fewer than half
    keywords=lambda p: {"causal": p.causal},
    default_device="351x",
    choices={"tile_q": (32, 64, 128, 256), "tile_kv": (64, 128, 256, 512), "group": (1, 2, 3, 4)},
    stages={
        "loads of Q, K and V": ["MTE2 *_ptr"],
        "stores of O": ["out_ptr"],
        "Q K^T and P V": ["MTE1", "M"],
        "softmax and update of O": ["V"],
        "hand-overs between cube and vec": ["MTE2", "FIX", "MTE3"],
    },
    problem_of=lambda q, k, v, causal, **_: dict(_shape(q, k, v, causal)),
)
