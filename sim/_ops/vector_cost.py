"""What a UB-to-UB operation costs: its class's rate per repeat, bank conflicts and start-up."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from .._device import Device
from .._isa.instr import Instr
from .._isa.machine import BLOCK_BYTES, REPEAT_BYTES, DType, Pipe, ceil_div
from .._isa.memory import Access, Array, Effect
from .base import Site

_ACCESSES_PER_GROUP = 2  # in one cycle, reads and writes together


def _bank_loads(device: Device, blocks: Array) -> Array:
    """Accesses as [repeat, group, bank], for addresses as [repeat, block]. A block named twice is read once."""
    vector = device.vector
    blocks = np.sort(blocks, axis=1)
    distinct = np.ones(blocks.shape, bool)
    distinct[:, 1:] = blocks[:, 1:] != blocks[:, :-1]
    group = blocks // BLOCK_BYTES % vector.bank_groups
    bank = (blocks >> vector.bank_shift) % vector.banks_per_group
    shape = len(blocks), vector.bank_groups, vector.banks_per_group
    cells = np.ravel_multi_index((np.arange(len(blocks))[:, None], group, bank), shape)
    return np.bincount(cells[distinct], minlength=math.prod(shape)).reshape(shape)


def _busiest_group(loads: Array, ports: int) -> Array:
    return -(-loads.sum(axis=2).max(axis=1) // ports)  # type: ignore[no-any-return]


@lru_cache(4096)  # repeats go through a few patterns, so the arrays come as bytes
def _after_a_cycle(wanted: bytes, shut: bytes | None, shape: tuple[int, ...], ports: int) -> bytes:
    """The reads that each [group, bank] still owes; empty if there are none."""
    loads = np.frombuffer(wanted, np.intp).reshape(shape)
    ready = loads > 0
    if shut:
        ready &= ~np.frombuffer(shut, bool).reshape(shape)
    left = loads - (ready & (ready.cumsum(axis=1) <= ports))
    return left.tobytes() if left.any() else b""


def _cycles_with_writes(reads: Array, writes: Array, least_cycles: list[int], ports: int, lag_cycles: int) -> int:
    """Steps through the cycles. A repeat's write follows its last read by the lag, and shuts reads out of its banks."""
    cycle, shape = 0, reads.shape[1:]
    due: dict[int, bytes] = {}
    repeats = zip(reads, reads.sum(axis=(1, 2)).tolist(), writes > 0, least_cycles, strict=True)
    for loads, some, written, least in repeats:
        earliest_end = cycle + least
        wanted = loads.tobytes() if some else b""
        while wanted:
            wanted = _after_a_cycle(wanted, due.get(cycle), shape, ports)
            cycle += 1
        due[cycle - 1 + lag_cycles] = written.tobytes()
        cycle = max(cycle, earliest_end)
    return cycle


def repeats_cycles(device: Device, rate_cycles: float, reads: Sequence[Array], write: Array | None) -> float:
    """The time for all repeats, given each operand's [repeat, block] addresses."""
    vector = device.vector
    unused = np.zeros((len(reads[0] if write is None else write), vector.bank_groups, vector.banks_per_group), np.intp)
    read_loads = _bank_loads(device, np.hstack(reads)) if reads else unused
    write_loads = unused if write is None else _bank_loads(device, write)
    cycles = np.maximum.reduce(
        [
            _busiest_group(read_loads, vector.reads_per_group),
            read_loads.max(axis=(1, 2)),
            _busiest_group(write_loads, 1),
            _busiest_group(read_loads + write_loads, max(_ACCESSES_PER_GROUP, vector.reads_per_group)),
        ]
    )
    total = float(np.maximum(cycles, rate_cycles).sum())

    # Writes meet later reads only in a long operation that shares banks and leaves them no idle cycles.
    lag_cycles = round(vector.write_lag_cycles)
    shares_banks = (read_loads.any(axis=0) & write_loads.any(axis=0)).any()
    if not (0 < lag_cycles < total < 2 * len(cycles) and shares_banks):
        return total
    steps = read_loads, write_loads, cycles.tolist(), vector.reads_per_group
    late = _cycles_with_writes(*steps, lag_cycles)
    # A write in step with the reads is held back one cycle, which takes it clear of all of them.
    return total if late <= total or _cycles_with_writes(*steps, lag_cycles + 1) <= total else late


def dense_blocks(size_bytes: int, address: int = 0) -> Array:
    """The [repeat, block] addresses of adjacent bytes."""
    repeats = ceil_div(size_bytes, REPEAT_BYTES)
    return address + np.arange(0, repeats * REPEAT_BYTES, BLOCK_BYTES).reshape(repeats, -1)


def vector_instr(
    site: Site,
    cost_class: str,
    dtype: DType,
    reads: Sequence[Array],
    write: Array | None,
    accesses: Sequence[Access],
    effect: Effect,
    *,
    counted: bool = False,
    slowdown: float = 1,
) -> Instr:
    """A V instruction. `reads` and `write` hold block addresses as [repeat, block]."""
    vector = site.device.vector
    if cost_class not in vector.repeat_cycles:
        site.fail("unsupported", f"{site.device.name} gives no cost for vector.repeat_cycles.{cost_class}")
    site.rated_by.add(f"vector.repeat_cycles.{cost_class}")
    rate_cycles = vector.repeat_cycles[cost_class][dtype.bits < 32] * slowdown
    hold_cycles = max(vector.min_cycles, repeats_cycles(site.device, rate_cycles, reads, write))
    hold_cycles += vector.count_mode_cycles if counted else 0
    latency_cycles = vector.startup_cycles
    if not vector.overlaps_startup:
        hold_cycles, latency_cycles = hold_cycles + latency_cycles, 0
    size_bytes = max((access.region.size_bytes for access in accesses), default=0)
    return Instr(Pipe.V, hold_cycles, latency_cycles, tuple(accesses), effect, size_bytes)
