"""Which GM lines are in L2.

A clock counts the bytes that enter L2, and each line remembers the clock at its last entry. The difference
is its reuse distance: the line hits below the device's knee and misses above it. A hit on a line older than
half the cache enters it again, which approximates least-recently-used order at almost no cost.
"""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from .._device import Device
from .._ops.base import GmTransfer
from .._program.nodes import Buffer

_RECENT_TILES = 4096


class L2:
    def __init__(self, device: Device) -> None:
        gm = device.gm
        self._size_bytes = gm.l2_bytes
        self._line_bytes = gm.l2_line_bytes
        self._knee_start = gm.l2_knee_start * gm.l2_bytes
        self._knee_end = gm.l2_knee_end * gm.l2_bytes
        self._young = min(gm.l2_bytes / 2, self._knee_start)
        self.clock = 2 * self._knee_end  # so that a stamp of 0 means long gone
        self._stamps: dict[Buffer, NDArray[np.float32]] = {}
        self._patterns: dict[tuple[int, int, int, int], NDArray[np.int64]] = {}
        # Tiles seen lately, with the clock up to which all their lines stay young.
        self._recent: dict[tuple[GmTransfer, int], float] = {}
        self._dirty: deque[tuple[float, float]] = deque()  # (clock when evicted, bytes)

    def warm(self, buffers: list[Buffer]) -> None:
        """As after an identical launch: the buffers entered in order, and are clean."""
        for buffer in buffers:
            stamps = self._stamps_of(buffer)
            kept = min(len(stamps), int(self._knee_end) // self._line_bytes)
            self.clock += buffer.slot_bytes
            stamps[len(stamps) - kept :] = self.clock - np.arange(kept)[::-1] * self._line_bytes

    def touch(self, gm: GmTransfer, offset: int) -> float:
        """Records a transfer, and returns how many bytes of its lines were not in L2."""
        if self._recent.get((gm, offset), 0) > self.clock:
            return 0
        line, skew = divmod(offset, self._line_bytes)
        stamps, pattern = self._stamps_of(gm.buffer)[line:], self._pattern(gm, skew)
        found = stamps[pattern]
        oldest = float(found.min())
        missing_bytes = 0.0
        if self.clock - oldest >= self._young:
            if self.clock - float(found.max()) >= self._knee_end:
                stale, missing_lines = pattern, float(len(pattern))
            else:
                ages = self.clock - found
                stale = pattern[ages >= self._young]
                missing_lines = float(np.interp(ages, (self._knee_start, self._knee_end), (0, 1)).sum())
            missing_bytes = missing_lines * self._line_bytes
            if gm.bypass_l2:
                return missing_bytes
            self.clock += len(stale) * self._line_bytes
            stamps[stale] = self.clock
            oldest = self.clock if len(stale) == len(pattern) else float(stamps[pattern].min())
            if gm.writes and missing_bytes:
                self._dirty.append((self.clock + self._size_bytes, missing_bytes))
        if len(self._recent) >= _RECENT_TILES:
            self._recent.clear()
        self._recent[gm, offset] = oldest + self._young
        return missing_bytes

    def evicted_bytes(self) -> float:
        """Written data that has been pushed out since the last call, and must go to HBM."""
        total = 0.0
        while self._dirty and self._dirty[0][0] <= self.clock:
            total += self._dirty.popleft()[1]
        return total

    def _stamps_of(self, buffer: Buffer) -> NDArray[np.float32]:
        if buffer not in self._stamps:
            self._stamps[buffer] = np.zeros(buffer.slot_bytes // self._line_bytes + 1, np.float32)
        return self._stamps[buffer]

    def _pattern(self, gm: GmTransfer, skew: int) -> NDArray[np.int64]:
        """The lines that a transfer touches, counted from its first."""
        key = (gm.rows, gm.row_bytes, gm.pitch_bytes, skew)
        if key not in self._patterns:
            starts = skew + np.arange(gm.rows) * gm.pitch_bytes
            first, last = starts // self._line_bytes, (starts + gm.row_bytes - 1) // self._line_bytes
            lines = np.add.outer(first, np.arange((last - first).max() + 1))
            self._patterns[key] = np.unique(np.minimum(lines, last[:, None]))
        return self._patterns[key]
