"""The L2 and HBM bandwidth that all cores share. Each serves transfers in the order they start."""

import math
from dataclasses import dataclass

from .._device import Device
from .._ops.base import GmTransfer
from .l2 import L2


@dataclass
class Traffic:
    """Bytes moved in one run."""

    read_bytes: float = 0
    write_bytes: float = 0
    hbm_read_bytes: float = 0
    hbm_write_bytes: float = 0


class SharedMemory:
    def __init__(self, device: Device) -> None:
        gm = device.gm
        per_tbps = 1e6 / device.clock_mhz  # bytes per cycle
        self.l2 = L2(device)
        self.traffic = Traffic()
        self._l2_rate = gm.l2_tbps * per_tbps
        self._read_rate = gm.hbm_read_tbps * per_tbps
        self._write_rate = gm.hbm_write_tbps * per_tbps
        # Turning the bus round costs what brings an even mix of reads and writes down to the mixed rate.
        mixed_cycles = 2 / (gm.hbm_mixed_tbps * per_tbps) - 1 / self._read_rate - 1 / self._write_rate
        self._turn_cycles_per_byte = max(mixed_cycles, 0)
        self._hbm_latency_cycles = math.ceil(gm.hbm_latency_cycles)
        self._l2_free = 0.0
        self._hbm_free = 0.0

    def transfer(self, now: int, gm: GmTransfer, offset: int, hold_cycles: int) -> tuple[int, int]:
        """When the pipe can start its next transfer, and the latency to add for misses."""
        traffic, size_bytes = self.traffic, gm.rows * gm.row_bytes
        done = self._l2_free = max(self._l2_free, now) + size_bytes / self._l2_rate
        missing_bytes = self.l2.touch(gm, offset)
        if gm.writes:
            traffic.write_bytes += size_bytes
        else:
            traffic.read_bytes += size_bytes
        extra_cycles = 0
        if missing_bytes or gm.bypass_l2:
            fetched = 0 if gm.writes else missing_bytes
            written = self.l2.evicted_bytes() + (size_bytes if gm.writes and gm.bypass_l2 else 0)
            if fetched or written:
                traffic.hbm_read_bytes += fetched
                traffic.hbm_write_bytes += written
                cycles = fetched / self._read_rate + written / self._write_rate
                if traffic.hbm_read_bytes:
                    cycles += written * self._turn_cycles_per_byte
                self._hbm_free = max(self._hbm_free, now) + cycles
                done = max(done, self._hbm_free)
                extra_cycles = round(self._hbm_latency_cycles * min(fetched / size_bytes, 1))
        return max(now + hold_cycles, math.ceil(done - 1e-6)), extra_cycles
