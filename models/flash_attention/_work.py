"""The host's division of the work: which tasks there are, which are split, and which block takes each piece.

A task is one tile of rows against all the keys that it can see. A piece is a task, or some of its tiles.
"""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from ascendsim import Device, UsageError
from ascendsim.modelling import ceil_div

from ._plan import Plan
from ._schedule import MOST_SPLITS, Schedule
from ._shape import Array
from ._vendor import vendor_splits

# A split must bring the rough time below this share. That time leaves out the hand-offs, which tall tiles feel most.
_WORTH_IT, _WORTH_IT_IN_DECODE = 0.9, 0.97
_MOST_LISTED = 1 << 21


class Piece(IntEnum):
    """The columns of `Work.pieces`."""

    TASK = 0  # head set * tiles of queries in the longest sequence + tile of queries
    FIRST_TILE = 1
    TILES = 2
    PARTIAL = 3  # where its result waits to be merged; -1 for a whole task


class Merge(IntEnum):
    """The columns of `Work.merges`."""

    TASK = 0
    FIRST_PARTIAL = 1
    PARTIALS = 2


@dataclass(frozen=True, eq=False)
class Work:
    blocks: int
    kv_splits: int
    sets_in_l2: int  # head sets whose K and V stay in L2 together
    # [block, 1 + piece, Piece]. Row 0 starts with the count. None if the kernel can deal the tasks by arithmetic.
    pieces: Array | None = None
    merges: Array | None = None  # [split task, Merge]


def visible_keys(
    plan: Plan, first_query: Any, queries: Any, q_len: Any, kv_len: Any, larger: Callable[[Any, Any], Any]
) -> tuple[Any, Any, Any]:
    """The last key that a task's first query sees, and the start and end of the keys that the task walks.

    The host passes arrays and `np.maximum`, and the kernel Vars and `Max`.
    """
    diagonal, window = first_query + (kv_len - q_len), plan.shape.window
    first = larger(diagonal - (window - 1), 0) // plan.cube_kv * plan.cube_kv if window else 0
    # A task that sees nothing still runs one masked key, and so stores zeros.
    return diagonal, first, larger(diagonal + queries, 1) if plan.shape.masks else kv_len


def balance(costs: Array, blocks: int) -> tuple[Array, Array]:
    """Gives each cost in turn to the block that has least so far. Returns each one's block, and the sorted loads."""
    loads, chosen = [(0.0, block) for block in range(blocks)], []
    for cost in costs.tolist():
        load, block = loads[0]
        heapq.heapreplace(loads, (load + cost, block))
        chosen.append(block)
    return np.array(chosen, int), np.sort([load for load, _ in loads])


def divide(plan: Plan, asked: Schedule, device: Device, cores: int) -> Work:
    shape, stack, most_blocks = plan.shape, plan.stack, asked.blocks or cores
    sets_in_l2 = max(1, device.gm.l2_bytes // 2 // (shape.Skv * shape.key_bytes * stack.kv_heads))
    sets_in_l2 *= ceil_div(shape.group, stack.heads)
    count, ragged = stack.tasks(shape), shape.ragged_q or shape.ragged_kv
    regular = Work(min(most_blocks, count), 1, sets_in_l2)
    wanted = asked.kv_splits or (vendor_splits(plan, most_blocks) if asked.is_vendor else None)
    # With so many tasks of like size, a core that has one more than another hardly matters.
    kv_splits = wanted or (1 if most_blocks > cores or (not ragged and count >= 10 * most_blocks) else None)
    if kv_splits == 1 and not ragged:
        return regular
    numbers = shape.B * stack.head_sets(shape) * ceil_div(shape.Sq, stack.queries)  # which must fit an int32
    if count * (1 if ragged else kv_splits or 1) > _MOST_LISTED or numbers >= 2**31:
        raise UsageError(
            f"lengths or kv_splits need a list of the work, which holds {_MOST_LISTED:,} pieces, and this has more. "
            "Time a part of the batch"
        )
    tasks = _tasks(plan, device.gm.l2_bytes // 2)
    longest = int(tasks.tiles.max(initial=1))
    kv_splits = min(kv_splits or _best_splits(plan, tasks, device, most_blocks), longest)
    if kv_splits == 1 and not ragged:
        return regular
    pieces, merges = _cut(tasks, kv_splits)
    blocks = max(min(most_blocks, len(pieces)), 1)
    owners = balance(_cost(pieces), blocks)[0]
    table = np.zeros((blocks, 1 + np.bincount(owners, minlength=1).max(), len(Piece)), np.int32)
    for block, own in enumerate(
        np.split(pieces[np.argsort(owners, kind="stable")], np.cumsum(np.bincount(owners))[:-1])
    ):
        table[block, 0, 0], table[block, 1 : 1 + len(own)] = len(own), own
    return Work(blocks, kv_splits, sets_in_l2, table, merges.astype(np.int32) if len(merges) else None)


class _Tasks(NamedTuple):
    numbers: Array
    tiles: Array
    waves: Array  # the tasks of one wave keep their K and V in L2 together


def _counting(counts: Array) -> tuple[Array, Array]:
    """Each index `counts[index]` times, and 0, 1, 2, ... beside it."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]


def _tasks(plan: Plan, wave_bytes: int) -> _Tasks:
    """Those of the longest sequences first. A sequence without keys has none."""
    shape, stack = plan.shape, plan.stack
    sets = stack.head_sets(shape)
    batch = np.repeat(np.argsort(-shape.kv_lens, kind="stable"), sets)
    head_set = batch * sets + np.arange(len(batch)) % sets
    waves = np.cumsum(shape.kv_lens[batch] * shape.key_bytes * shape.Hkv // sets) // max(wave_bytes, 1)
    owners, q_tile = _counting(-(-shape.q_lens[batch] // stack.queries) * (shape.kv_lens[batch] > 0))
    first_query, q_len, kv_len = q_tile * stack.queries, shape.q_lens[batch[owners]], shape.kv_lens[batch[owners]]
    queries = np.minimum(stack.queries, q_len - first_query)
    _, first, end = visible_keys(plan, first_query, queries, q_len, kv_len, np.maximum)
    numbers = head_set[owners] * ceil_div(shape.Sq, stack.queries) + q_tile
    return _Tasks(numbers, -((first - end) // plan.tile_kv), waves[owners])


def _cut(tasks: _Tasks, kv_splits: int) -> tuple[Array, Array]:
    """The longest task in `kv_splits` pieces, and the others in pieces no longer. Each wave is sorted by length."""
    counts = -(-tasks.tiles * kv_splits // tasks.tiles.max(initial=1))
    owners, part = _counting(counts)
    first, end = (tasks.tiles[owners] * edge // counts[owners] for edge in (part, part + 1))
    is_part = counts[owners] > 1
    partial = np.where(is_part, np.cumsum(is_part) - 1, -1)
    pieces = np.c_[tasks.numbers[owners], first, end - first, partial]
    merges = np.c_[tasks.numbers[owners], partial, counts[owners]][is_part & (part == 0)]
    return pieces[np.lexsort((first - end, tasks.waves[owners]))], merges


def _cost(pieces: Array) -> Array:
    """In tiles. Loading Q and storing the result count as one."""
    return pieces[:, Piece.TILES] + 1


def _best_splits(plan: Plan, tasks: _Tasks, device: Device, blocks: int) -> int:
    """The count with the least rough time: that of the cores or of HBM, the launch, and the merge."""
    shape, gm, load = plan.shape, device.gm, device.path("gm_to_l1")
    if load is None or not (macs := device.macs_per_cycle(plan.operand_dtype.name)):
        return 1  # the launch is refused
    cycles_per_byte = device.clock_mhz / 1e6  # at 1 TB/s
    trip_cycles = load.latency_cycles + gm.hbm_latency_cycles
    load_rate = min(load.bytes_per_cycle, gm.requests_in_flight * gm.max_request_bytes / max(trip_cycles, 1))
    key_cycles = max(plan.tile_q * (plan.D + plan.Dv) / macs, plan.kv_heads * shape.key_bytes / load_rate)
    keys = np.minimum(shape.kv_lens, shape.window + shape.q_lens) if shape.window else shape.kv_lens
    hbm_cycles = int(keys.sum()) * shape.Hkv * shape.key_bytes * cycles_per_byte / gm.hbm_read_tbps
    # A guess: a barrier, the reads of the tables, and a few trips to GM. Each partial result is written and read.
    merge_cycles = device.sync.cross_core_cycles + 8 * device.scalar.gm_access_cycles + 3 * trip_cycles
    partial_cycles = 4 * plan.stack.rows * plan.Dv * cycles_per_byte * (1 / gm.l2_write_tbps + 1 / gm.l2_tbps)

    def cycles(pieces: Array, loads: Array) -> float:
        partials = int((pieces[:, Piece.PARTIAL] >= 0).sum())
        # The blocks that are still at work share HBM. Where they can only just keep it busy, both limits show.
        shared_cycles = np.arange(blocks, 0, -1) * hbm_cycles / max(loads.sum(), 1)
        tile_cycles = (shared_cycles**8 + float(plan.tile_kv * key_cycles) ** 8) ** (1 / 8)
        busy = float(np.diff(loads, prepend=0) @ tile_cycles)
        launch = device.launch_overhead_us(min(blocks, len(pieces))) * device.clock_mhz
        return busy + launch + (merge_cycles + partials * partial_cycles if partials else 0)

    best, least, worth_it = 1, np.inf, _WORTH_IT if plan.stack.rows > 32 else _WORTH_IT_IN_DECODE
    for kv_splits in range(1, min(blocks, MOST_SPLITS, int(tasks.tiles.max(initial=1))) + 1):
        pieces = _cut(tasks, kv_splits)[0]
        if cycles(pieces, np.full(blocks, _cost(pieces).sum() / blocks)) >= least:  # and so would all finer cuts be
            break
        if (own := cycles(pieces, balance(_cost(pieces), blocks)[1])) < least:
            best, least = kv_splits, own * (worth_it if kv_splits == 1 else 1)
    return best
