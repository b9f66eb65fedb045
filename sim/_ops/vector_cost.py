"""What a UB-to-UB operation costs: its class's rate per repeat, bank conflicts and start-up."""

from collections.abc import Sequence

import numpy as np

from .._device import Device
from .._program.machine import BLOCK_BYTES, DType, Pipe
from .base import Access, Array, Effect, Instr, Site


def _busiest_group(device: Device, blocks: Array, ports: int) -> Array:
    """Cycles that each repeat needs for its [repeat, block] addresses. A block named twice is read once."""
    vector = device.vector
    blocks = np.sort(blocks, axis=1)
    distinct = np.ones(blocks.shape, bool)
    distinct[:, 1:] = blocks[:, 1:] != blocks[:, :-1]
    group = blocks // BLOCK_BYTES % vector.bank_groups
    bank = (blocks >> vector.bank_shift) % vector.banks_per_group
    load = np.zeros((len(blocks), vector.bank_groups, vector.banks_per_group), np.int64)
    np.add.at(load, (np.arange(len(blocks))[:, None], group, bank), distinct)
    return np.maximum(-(-load.sum(axis=2) // ports), load.max(axis=2)).max(axis=1)  # type: ignore[no-any-return]


def repeats_cycles(device: Device, rate_cycles: float, reads: Sequence[Array], write: Array | None) -> float:
    """The time for all repeats, given each operand's [repeat, block] addresses."""
    repeats = len(reads[0] if write is None else write)
    cycles = np.full(repeats, rate_cycles)
    if reads:
        cycles = np.maximum(cycles, _busiest_group(device, np.hstack(reads), device.vector.reads_per_group))
    if write is not None:
        cycles = np.maximum(cycles, _busiest_group(device, write, 1))
    return float(cycles.sum())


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
    rate_cycles = vector.repeat_cycles[cost_class][dtype.bits < 32] * slowdown
    hold_cycles = max(vector.min_cycles, repeats_cycles(site.device, rate_cycles, reads, write))
    hold_cycles += vector.count_mode_cycles if counted else 0
    latency_cycles = vector.startup_cycles
    if not vector.overlaps_startup:
        hold_cycles, latency_cycles = hold_cycles + latency_cycles, 0
    size_bytes = max((access.region.size_bytes for access in accesses), default=0)
    return Instr(Pipe.V, hold_cycles, latency_cycles, tuple(accesses), effect, size_bytes)
