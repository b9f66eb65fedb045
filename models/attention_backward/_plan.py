"""The schedule: its keys, and their defaults from the chip's sizes and the shape."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Field

from ascendsim import Device, UsageError
from ascendsim.modelling import Implementation, ceil_div, round_up
from ascendsim.modelling.rows import LANES

from ._shape import Array, Shape
from ._storage import Storage

STREAMED_BLOCKS = 4  # in L1: both operands of one mmad, and of the next
_GM_TILE = 512  # the vendor's, where hand-offs cross GM
_MOST_TASKS = 1 << 22


class Schedule(Implementation):
    """How the gradients are computed. A key left out gets a value that suits the others."""

    blocks: int | None = Field(None, ge=1, description="Cores used")
    rounds: int | None = Field(
        None, ge=1, le=4096, description="Runs of tiles that each core takes. More keep fewer heads in L2 at once"
    )
    tile_q: int | None = Field(None, ge=16, le=1024, multiple_of=16, description="Queries in a tile, and in a hand-off")
    tile_kv: int | None = Field(None, ge=64, le=1024, multiple_of=64, description="Keys in a tile, and in a hand-off")
    cube_side: int | None = Field(None, ge=16, le=256, multiple_of=16, description="The largest M, N and K of an mmad")
    preload: int = Field(1, ge=0, le=3, description="Tiles by which S and dP run ahead of the gradients")
    route: Literal["gm", "direct"] | None = Field(None, description="Hand-offs: through GM, or L0C to UB and UB to L1")
    vector: Literal["ub", "registers"] | None = Field(None, description="P and dS by operations on UB, or in registers")
    hold_inputs: bool | None = Field(None, description="Q, K, V and dO stay in L1, rather than load for each mmad")
    hold_sums: bool | None = Field(None, description="dK and dV add up in L0C over a task, rather than in GM")


@dataclass(frozen=True, eq=False)
class Plan:
    """From `blocks` on, the fields are the keys of `Schedule`."""

    shape: Shape
    q_storage: Storage
    kv_storage: Storage
    ub_bytes: int
    slice_rows: int  # of a tile, that a sub-block works on at once
    blocks: int
    rounds: int
    tile_q: int
    tile_kv: int
    cube_side: int
    preload: int
    route: str
    vector: str
    hold_inputs: bool
    hold_sums: bool

    @property
    def slots(self) -> int:
        """Of each hand-off, and of held keys."""
        return self.preload + 1

    @property
    def key_tiles(self) -> int:
        """The tasks of one KV head. Those past a sequence's end are empty."""
        return ceil_div(self.shape.kv.longest, self.tile_kv)


def task_tiles(shape: Shape, tile_q: int, tile_kv: int) -> Array:
    """The tiles of each task, in order. A task is one tile of keys against all the queries that see them."""
    if shape.B * shape.kv.heads * ceil_div(shape.kv.longest, tile_kv) > _MOST_TASKS:
        raise UsageError(f"B * Hkv * Skv / tile_kv gives more than {_MOST_TASKS:,} tasks. Time a part of the batch")
    q_lens, kv_lens = shape.q.lengths[:, None], shape.kv.lengths[:, None]
    later_keys = np.maximum(kv_lens - np.arange(0, shape.kv.longest, tile_kv), 0)
    queries = np.minimum(q_lens, later_keys) if shape.causal else q_lens * (later_keys > 0)
    tiles: Array = np.repeat(-(-queries // tile_q) * shape.group, shape.kv.heads, axis=0).ravel()
    if tiles.max() >= 2**31:
        raise UsageError("a task has too many tiles to count in 32 bits. Time fewer heads")
    return tiles


def make_plan(asked: Schedule, shape: Shape, device: Device, cores: int) -> Plan:
    if (asked.blocks or 1) > cores:
        raise UsageError(f"blocks={asked.blocks}: all must meet at barriers, so they cannot exceed the {cores} cores")
    if asked.is_vendor:
        asked = asked.with_defaults(blocks=cores)
    cores, slots = asked.blocks or cores, asked.preload + 1
    ub_bytes = device.ub_bytes - device.ub_reserved_bytes
    # Two operands fit each of L0A and L0B, and two products L0C.
    most = min(min(device.l0a_bytes, device.l0b_bytes) // 4, device.l0c_bytes // 8)
    side = asked.cube_side or next((side for side in (128, 64, 32) if side * side <= most), 16)
    has_paths = device.path("l0c_to_ub") and device.path("ub_to_l1")
    route = asked.route or ("direct" if has_paths and _fits_directly(asked, side, device, ub_bytes) else "gm")
    tile_q, tile_kv = _tile(asked, shape, side, route, cores, device.gm.l2_bytes)
    if route == "direct" and tile_q > side:
        raise UsageError(f"tile_q={tile_q}: route=direct sends the rows of one mmad, at most cube_side={side}")

    row_bytes, streamed_bytes = 2 * (shape.D + shape.Dv), STREAMED_BLOCKS * 2 * side * side
    weights_bytes = 4 * slots * tile_q * tile_kv if route == "direct" else streamed_bytes
    inputs_bytes = ((slots + 1) * tile_q + slots * tile_kv) * row_bytes
    sums = round_up(shape.D, min(side, shape.D)) + round_up(shape.Dv, min(side, shape.Dv))
    if asked.hold_sums and tile_kv > side:
        raise UsageError(f"tile_kv={tile_kv}: hold_sums keeps the rows of one mmad, at most cube_side={side}")
    holds = {
        "hold_inputs": weights_bytes + inputs_bytes <= device.l1_bytes,
        "hold_sums": tile_kv <= side and 4 * (2 * side * side + tile_kv * sums) <= device.l0c_bytes,
    }

    storages = Storage(shape, shape.q), Storage(shape, shape.kv)
    tiles = int(task_tiles(shape, tile_q, tile_kv).sum())
    # Clearing and casting want cores too, even where few pairs are seen.
    blocks = asked.blocks or min(cores, max(tiles, sum(each.rows for each in storages) // (4 * side), 1))
    # What a round reads and adds to should fit half of L2, unless all cores work on one KV head anyway.
    touched_bytes = 3 * row_bytes * int(shape.q.lengths.sum() * shape.q.heads + shape.kv.lengths.sum() * shape.kv.heads)
    rounds = min(ceil_div(touched_bytes, max(device.gm.l2_bytes // 2, 1)), shape.B * shape.kv.heads, tiles // blocks)
    has_registers = device.registers is not None and device.registers.enabled
    chosen: dict[str, Any] = holds | {
        "blocks": blocks,
        "rounds": min(max(rounds, 1), 4096),
        "tile_q": tile_q,
        "tile_kv": tile_kv,
        "cube_side": side,
        "route": route,
        "vector": "registers" if has_registers else "ub",
    }
    # A slice has S, dP, P and dS twice each, a mask, and a repeat and a block for each row. The statistics stay too.
    fitting = max((ub_bytes - 16 * round_up(tile_q // 2, LANES)) // (28 * tile_kv + 288) // 8 * 8, 8)
    slice_rows = tile_q // 2 if route == "direct" else min(fitting, tile_q // 2, 128)
    given = asked.model_dump(exclude_none=True, exclude={"implementation"})
    return Plan(shape, *storages, ub_bytes, slice_rows, **chosen | given)


def _fits_directly(asked: Schedule, side: int, device: Device, ub_bytes: int) -> bool:
    """Whether whole tiles of S and dP can wait in UB, and those of P and dS in L1."""
    tile_q, slots = asked.tile_q or side, asked.preload + 1
    scores = tile_q * (asked.tile_kv or round_up(side, LANES))
    in_l1 = 4 * slots * scores + STREAMED_BLOCKS * 2 * side * side
    in_ub = (8 * slots + 12) * scores // 2 + 160 * round_up(tile_q, LANES)
    return tile_q <= side and in_ub <= ub_bytes and in_l1 <= device.l1_bytes


def _tile(asked: Schedule, shape: Shape, side: int, route: str, cores: int, l2_bytes: int) -> tuple[int, int]:
    """A hand-off through GM is costly, so there it is the largest tile that leaves each core two, and stays in L2."""
    queries = side if route == "direct" else max(_GM_TILE, side)
    keys = side if asked.hold_sums else queries
    while True:
        tile_q = asked.tile_q or _evened(shape.q.longest, queries, 16, side)
        tile_kv = asked.tile_kv or _evened(shape.kv.longest, keys, LANES, side)
        rings_bytes = 12 * tile_q * tile_kv * (asked.preload + 1) * cores
        if queries <= side or (3 * rings_bytes <= l2_bytes and task_tiles(shape, tile_q, tile_kv).sum() >= 2 * cores):
            return tile_q, tile_kv
        # Keys go first: a tall tile stores dK and dV less often, and has less above the diagonal.
        queries, keys = (queries, max(keys // 2, side)) if keys > side else (max(queries // 2, side), keys)


def _evened(length: int, most: int, unit: int, side: int) -> int:
    """As few tiles as those of `most` would be, but of like size. They are whole mmads, unless one will do."""
    size = ceil_div(length, ceil_div(length, most))
    return round_up(size if length <= side else round_up(size, side), unit)
