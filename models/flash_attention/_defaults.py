"""Completes a schedule, from the chip's sizes and the shape."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from ascendsim import Device, Diagnostic, UsageError
from ascendsim.a2 import DT
from ascendsim.modelling import ceil_div, round_up

from ._plan import FLOATS_PER_REPEAT, WIDENED_COLUMNS, Plan
from ._schedule import FLOAT_TYPES, Schedule
from ._shape import FP8, Shape
from ._stack import best_stack
from ._vendor import vendor_keys, vendor_slice_floats

_BEST_PRELOAD = 3
_SIDE = 128  # of the matrices that the cube takes at a time, unless its memories are too small
_WIDEST_O = 512

# What to give up, in this order, when the buffers do not fit. A key that the caller gave always stays.
_THROUGH_GM = {"vector": "ub", "s_via": "gm", "p_via": "gm", "o_via": "gm"}
_ECONOMIES: tuple[dict[str, Any], ...] = (
    {},
    {"io_bufs": 1},
    {"io_bufs": 1, "ub_bufs": 1},
    {"io_bufs": 1, "vector": "ub", "s_via": "gm"},
    {"io_bufs": 1, **_THROUGH_GM},
    {"io_bufs": 1, **_THROUGH_GM, "tile_q": 64, "kv_heads": 1},
    {"io_bufs": 1, "ub_bufs": 1, "vector": "ub", "tile_q": 32, "kv_heads": 1},
    {"io_bufs": 1, "ub_bufs": 1, **_THROUGH_GM, "tile_q": 32, "kv_heads": 1, "tile_kv": 64},
)


def plans(asked: Schedule, shape: Shape, device: Device, cores: int) -> Iterator[Plan]:
    """The plans that honour `asked`, from the fastest to the most frugal."""
    choices = list(itertools.product(_ECONOMIES, ({}, {"v_prefetch": False})))
    if shape.latent:  # a second load of the cache costs more than single buffers do
        choices[:6] = sorted(choices[:6], key=lambda choice: bool(choice[1]))
    if asked.is_vendor:
        choices = [(vendor_keys(shape, device) | economy, prefetch) for economy, prefetch in choices] + choices
    tried: dict[Plan, bool] = {}
    for economy, prefetch in choices:
        open_keys = {key: value for key, value in (economy | prefetch).items() if getattr(asked, key) is None}
        try:
            plan = _complete(asked.model_copy(update=open_keys), shape, device, cores)
        except UsageError:
            if open_keys:  # the economy contradicts a key that was given
                continue
            raise
        if plan not in tried:
            tried[plan] = _ub_bytes(plan) <= device.usable_ub_bytes
            if tried[plan]:
                yield plan
    yield from (plan for plan, fitted in tried.items() if not fitted)


def route_notes(asked: Schedule, plan: Plan, device: Device) -> Iterator[Diagnostic]:
    """Says so if a route that was left open goes through GM, on a chip that has a direct one."""
    direct = {"s_via": ("ub", "l0c_to_ub"), "p_via": ("l1", "ub_to_l1"), "o_via": ("ub", "l0c_to_ub")}
    left_open = {key: via for key, (via, path) in direct.items() if device.path(path) and getattr(asked, key) is None}
    if (lost := [key for key in left_open if getattr(plan, key) == "gm"]) and not asked.is_vendor:
        names = ", ".join(key[0].upper() for key in lost)
        yield Diagnostic(
            "gm-route",
            "note",
            f"the hand-over of {names} goes through GM, since the direct route does not fit beside the other keys. "
            f"To insist, give {' '.join(f'{key}={left_open[key]}' for key in lost)}, with smaller tiles if need be",
        )


def _ub_bytes(plan: Plan) -> int:
    """What the vec side declares, or slightly more. A launch only warns of a kernel that reaches into UB's reserve."""
    crossing, rows = FLOAT_TYPES[plan.s_dtype].size, plan.lane_rows
    s_rows = FLOATS_PER_REPEAT if plan.transposed else plan.slice_rows(plan.tile_kv)
    s_slice, o_slice = s_rows * plan.tile_kv, plan.slice_rows(plan.o_cols) * plan.o_cols
    direct = (plan.s_via == "ub") * min(plan.cv_slots, 2 * plan.sync_every) * max(s_rows, rows) * plan.tile_kv
    direct += (plan.o_via == "ub") * min(plan.cv_slots, plan.ub_bufs * plan.sync_every) * rows * plan.o_cols
    inbox = plan.ub_bufs * max(s_slice * (plan.s_via == "gm"), o_slice * (plan.o_via == "gm"))
    results = rows * plan.o_cols * (4 * plan.io_bufs if plan.out == "fp32" else 4 + 2 * plan.io_bufs)
    scratch = 0 if plan.transposed else 256 * s_rows + 64 * rows + 4 * max(s_slice, o_slice) * (crossing < 4)
    per_row = 4 * round_up(rows, FLOATS_PER_REPEAT) * (plan.in_flight + 8) + 64 * rows * plan.shape.variant.lse
    scratch += 25 * s_slice // 8 * plan.loads_mask
    return crossing * (direct + inbox) + plan.ub_bufs * s_slice * plan.p_dtype.size + results + scratch + per_row


def _complete(asked: Schedule, shape: Shape, device: Device, cores: int) -> Plan:
    has_registers = device.registers is not None and device.registers.enabled
    vector = asked.vector or ("registers" if has_registers and (asked.tile_q or 0) <= 128 else "ub")
    direct = "ub" if device.path("l0c_to_ub") else "gm"
    size = 1 if shape.dtype in FP8 else 2  # of the cube's operands
    # In L1, a sub-block's half of a transposed P must start a block.
    direct_rows = 64 if vector == "registers" and size == 1 else 32
    can_reach_l1 = device.path("ub_to_l1") and not (asked.tile_q or 0) % direct_rows
    s_via, p_via = asked.s_via or direct, asked.p_via or ("l1" if can_reach_l1 else "gm")
    kv_heads = _kv_heads(asked, shape, device)
    D, Dv = kv_heads * shape.D, kv_heads * shape.Dv
    shortest = direct_rows if p_via == "l1" else 32
    tile_q = asked.tile_q or max(
        _best_tile_q(shape, device, min(cores, asked.blocks or cores), vector, kv_heads), shortest
    )
    if vector == "registers" and tile_q > 2 * FLOATS_PER_REPEAT:
        raise UsageError(f"tile_q={tile_q}: a register holds 64 queries, so vector=registers takes at most 128")
    if tile_q % shortest:
        raise UsageError(f"tile_q={tile_q}: fp8 with vector=registers and p_via=l1 takes a multiple of {shortest}")
    if kv_heads > tile_q:
        raise UsageError(f"kv_heads={kv_heads} need a row each, but tile_q={tile_q}")

    best_tile_kv = _best_tile_kv(shape, device, tile_q, D, Dv, whole_in_ub=vector == "registers" or s_via == "ub")
    tile_kv = asked.tile_kv or round_up(best_tile_kv, math.lcm(64, asked.cube_kv or 1))
    is_wide = _SIDE * max(D, Dv) * size > device.l1_bytes // 8
    cube_kv = asked.cube_kv or (_SIDE // 2 if tile_kv % _SIDE or is_wide else _SIDE)
    if tile_kv % cube_kv:
        raise UsageError(f"cube_kv={cube_kv} must divide tile_kv={tile_kv}")
    l0ab_bytes = min(device.l0a_bytes, device.l0b_bytes)
    two_fit = l0ab_bytes // 4 // min(max(tile_q, cube_kv), _SIDE) // 32 * 32
    cube_d = asked.cube_d or min(max(two_fit, 32), round_up(max(D, Dv), 32))
    k_cols, v_cols = min(D, cube_d), min(Dv, cube_d)
    operand_bytes = size * max(tile_q * max(cube_kv, k_cols), cube_kv * max(k_cols, v_cols))
    widening_bytes = 2 * 4 * cube_kv * WIDENED_COLUMNS * (shape.kv_dtype is DT.int8)

    q_bytes, best_preload = tile_q * D * size, _BEST_PRELOAD
    if shape.latent and asked.v_prefetch is not False:  # as far ahead as L1 can hold the cache
        tiles = (device.l1_bytes - q_bytes - cube_kv * D * size) // (tile_kv * (D + tile_q) * size)
        best_preload = max(1, min(tiles - 1, best_preload))
    preload, cv_slots, fifo = _look_ahead(asked, device, best_preload)
    must_drain = not preload or asked.sync_every > 1
    if must_drain and asked.drain is False:
        raise UsageError("drain=0 carries the look-ahead into the next task, so it needs a preload, and sync_every=1")
    prefetches = shape.latent or (preload > 0 and (p_via == "l1" or shape.kv_dtype is DT.int8))
    slice_floats = _slice_floats(device, tile_q, Dv)
    return Plan(
        shape=shape,
        stack=best_stack(shape, tile_q, kv_heads, asked.is_vendor),
        slice_floats=min(slice_floats, vendor_slice_floats(shape)) if asked.is_vendor else slice_floats,
        loads_mask=asked.is_vendor and shape.masks and vector == "ub",
        kv_heads=kv_heads,
        tile_q=tile_q,
        tile_kv=tile_kv,
        cube_kv=cube_kv,
        cube_d=cube_d,
        preload=preload,
        drain=must_drain or bool(asked.drain),
        kv_batch=asked.kv_batch,
        sync_every=asked.sync_every,
        cv_slots=cv_slots,
        fifo=fifo,
        l1_bufs=asked.l1_bufs,
        l0ab_bufs=asked.l0ab_bufs or _fitting(l0ab_bytes, operand_bytes, 2),
        l0c_bufs=asked.l0c_bufs or _fitting(device.l0c_bytes - widening_bytes, 4 * tile_q * max(cube_kv, v_cols), 4),
        ub_bufs=asked.ub_bufs or 2,
        io_bufs=asked.io_bufs or _fitting(device.l1_bytes // 4, q_bytes, 2),
        v_prefetch=prefetches if asked.v_prefetch is None else asked.v_prefetch,
        s_via=s_via,
        p_via=p_via,
        o_via=asked.o_via or direct,
        vector=vector,
        fused_vf=asked.fused_vf,
        s_dtype=asked.s_dtype,
        out=asked.out or ("fp16" if shape.dtype is DT.half else "bf16"),
    )


def _kv_heads(asked: Schedule, shape: Shape, device: Device) -> int:
    """Interleaved heads give short rows, which waste requests to GM. In decode a tile has rows to spare for more."""

    def obstacle(count: int) -> str | None:
        if count == 1:
            return None
        if shape.latent or not (shape.page or shape.variant.layout != "BNSD"):
            return (
                "only heads that interleave in GM, as in pages, BSND and TND, and have a V of their own, can be joined"
            )
        if shape.Hkv % count:
            return f"it must divide Hkv={shape.Hkv}"
        if count * max(shape.D, shape.Dv) > _WIDEST_O or shape.D % shape.dtype.C0:
            return f"the heads must be whole blocks of 32 bytes, and together have at most {_WIDEST_O} columns"
        return None

    if asked.kv_heads and (cause := obstacle(asked.kv_heads)):
        raise UsageError(f"kv_heads={asked.kv_heads}: {cause}")
    in_line = device.gm.l2_line_bytes // (max(shape.D, shape.Dv) * shape.dtype.size)
    most = min(in_line, min(asked.tile_q or 64, 64) // (shape.group * shape.Sq))
    return asked.kv_heads or next((count for count in range(most, 1, -1) if not obstacle(count)), 1)


def _best_tile_q(shape: Shape, device: Device, cores: int, vector: str, kv_heads: int) -> int:
    """A tall tile makes the most of each K and V that is loaded, but an idle core is worse.

    A register function takes as long for a few queries as for 64, so there the shortest tile gains little.
    """
    rows = kv_heads * shape.group * int(shape.q_lens.max())
    for tile_q in (32, 64):
        if tile_q < kv_heads:
            continue
        spreads = (tile_q > 32 or vector == "ub") and best_stack(shape, tile_q, kv_heads).tasks(shape) <= cores
        if rows <= tile_q or spreads or _total_bytes(2 * tile_q, kv_heads * shape.Dv) > device.usable_ub_bytes // 3:
            return tile_q
    return 128


def _best_tile_kv(shape: Shape, device: Device, tile_q: int, D: int, Dv: int, whole_in_ub: bool) -> int:
    """A wide tile spares hand-offs and updates of O, but takes room, and short sequences do not fill it."""
    keys = int(shape.kv_lens.mean())  # of the average task
    if shape.variant.causal:
        keys = min(keys - min(shape.Sq, keys) // 2, shape.window or keys)
    if keys <= 512:
        return 128
    if whole_in_ub:  # narrow heads, or few rows on a narrow cache, leave too little work between two hand-offs
        is_light = D + Dv <= _SIDE or (tile_q == 32 and shape.key_bytes <= 2 * _SIDE)
        return 256 if is_light and keys >= 2048 and device.usable_ub_bytes > 3 * 256 * tile_q * 2 else 128
    best = 512 if keys >= 2048 and tile_q >= 128 else 256
    return min(best, max(device.l1_bytes // 4 // (2 * (D if shape.latent else Dv)) // 128 * 128, 128))


def _total_bytes(tile_q: int, Dv: int) -> int:
    """Of a sub-block's accumulator."""
    return 4 * ceil_div(tile_q, 2) * round_up(Dv, FLOATS_PER_REPEAT)


def _slice_floats(device: Device, tile_q: int, Dv: int) -> int:
    """Beside the accumulator and the result, UB holds two slices coming in, two going out and some scratch."""
    return 8192 if device.usable_ub_bytes - 3 * _total_bytes(tile_q, Dv) // 2 >= 14 * 8192 else 4096


def _fitting(capacity_bytes: int, buffer_bytes: int, most: int) -> int:
    return max(1, min(most, capacity_bytes // buffer_bytes))


def _look_ahead(asked: Schedule, device: Device, best: int) -> tuple[int, int, int]:
    """preload, cv_slots and fifo. Each follows from the others, and too few slots would deadlock."""
    batch, group = asked.kv_batch, asked.sync_every
    given = {name: slots for name in ("cv_slots", "fifo") if (slots := getattr(asked, name))}
    if batch > 1:
        if asked.preload:
            raise UsageError("kv_batch and preload are two ways to run ahead. Give only one")
        if batch % group:
            raise UsageError(f"sync_every={group} must divide kv_batch={batch}")
        preload, fewest, ample, cause = 0, batch, batch, f"kv_batch={batch}"
    else:
        allowed = min([best + group, *given.values()]) // group * group - group
        preload = max(allowed, group - 1) if asked.preload is None else asked.preload
        if preload < group - 1:
            raise UsageError(f"sync_every={group} needs a preload of at least {group - 1}, or a kv_batch")
        ample = round_up(preload + group, group)
        fewest, cause = max(preload, 1), f"preload={preload}"
        if group > 1:
            fewest, cause = ample, f"{cause} with sync_every={group}"
    slots = {"cv_slots": asked.cv_slots or ample, "fifo": asked.fifo or asked.cv_slots or ample}
    for name, count in slots.items():
        if count < fewest:
            raise UsageError(f"{name}={count} is too few: {cause} needs {fewest} slots")
        if count // group > device.sync.counter_limit:
            raise UsageError(
                f"{name if name in given else cause} needs a flag that counts to {count // group}, and those of "
                f"{device.name} stop at {device.sync.counter_limit}. Lower it, or raise sync_every"
            )
    return preload, slots["cv_slots"], slots["fifo"]
