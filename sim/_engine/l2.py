"""Which GM lines are in L2.

A clock counts the bytes that enter L2, and each line remembers the clock at its last entry. The difference
is its reuse distance: the line hits below the device's knee and misses above it. A hit on a line older than
half the cache enters it again, which approximates least-recently-used order at almost no cost.
"""

import mmap
from collections import deque

import numpy as np
from numpy.typing import NDArray

from .._device import Device
from .._isa.memory import Buffer, GmTransfer
from .._isa.region import Region

_RECENT_TILES = 4096  # for each shape
_Lines = NDArray[np.int64] | slice  # a slice where they are consecutive, which is quicker


class _Tiles:
    """What is kept for equal `GmTransfer`s."""

    __slots__ = ("lines", "stamps", "young_until")

    def __init__(self, stamps: NDArray[np.float32]) -> None:
        self.stamps = stamps
        self.lines: dict[int, _Lines] = {}  # by the offset within the first line
        self.young_until: dict[int, float] = {}  # GM offset -> the clock up to which all its lines stay young


class L2:
    def __init__(self, device: Device) -> None:
        gm = device.gm
        self._line_bytes = gm.l2_line_bytes
        self._knee_start = gm.l2_knee_start * gm.l2_bytes
        self._knee_end = gm.l2_knee_end * gm.l2_bytes
        self._young = min(gm.l2_bytes / 2, self._knee_start)
        self.clock = 2 * self._knee_end  # so that a stamp of 0 means long gone
        self._stamps: dict[Buffer, NDArray[np.float32]] = {}
        self._patterns: dict[tuple[int, int, int, int], NDArray[np.int64]] = {}
        self._tiles: dict[GmTransfer, _Tiles] = {}
        self._by_id: dict[int, tuple[_Tiles, GmTransfer]] = {}  # spares the hash; holding the key keeps its id
        self._filled_bytes = 0.0  # by misses: unlike a hit that enters again, they push something out
        self._dirty: deque[tuple[float, float]] = deque()  # (filled bytes when evicted, bytes)

    def warm(self, buffers: list[Buffer]) -> None:
        """As after an identical launch: the buffers entered in order, and are clean."""
        for buffer in buffers:
            stamps = self._stamps_of(buffer)
            kept = min(len(stamps), int(self._knee_end) // self._line_bytes)
            self.clock += buffer.slot_bytes
            stamps[len(stamps) - kept :] = self.clock - np.arange(kept)[::-1] * self._line_bytes

    def touch(self, gm: GmTransfer, offset: int) -> float:
        """Records a transfer, and returns how many bytes of its lines were not in L2."""
        known = self._by_id.get(id(gm))
        if known is None:
            known = self._by_id[id(gm)] = self._tiles.setdefault(gm, _Tiles(self._stamps_of(gm.buffer))), gm
        tiles = known[0]
        if tiles.young_until.get(offset, 0) > self.clock:
            return 0
        first, skew = divmod(offset, self._line_bytes)
        if skew not in tiles.lines:
            pattern = self.pattern(gm, skew)
            tiles.lines[skew] = slice(len(pattern)) if pattern[-1] == len(pattern) - 1 else pattern
        missing_bytes, oldest = self._enter(tiles.stamps[first:], tiles.lines[skew], gm.writes, gm.bypass_l2)
        if len(tiles.young_until) >= _RECENT_TILES:
            tiles.young_until.clear()
        tiles.young_until[offset] = oldest + self._young
        return missing_bytes

    def touch_lines(self, buffer: Buffer, lines: NDArray[np.int64], writes: bool) -> float:
        """As `touch`, for any distinct lines of a buffer."""
        return self._enter(self._stamps_of(buffer), lines, writes, bypass=False)[0]

    def pass_through(self, size_bytes: float, writes: bool) -> float:
        """As `touch`, for bytes that nothing else touches."""
        self.clock += size_bytes
        self._fill(size_bytes, writes)
        return size_bytes

    def pattern(self, gm: GmTransfer, skew: int) -> NDArray[np.int64]:
        """The lines that a transfer touches, counted from its first, if it starts `skew` bytes into that."""
        key = gm.rows, gm.row_bytes, gm.pitch_bytes, skew
        if key not in self._patterns:
            starts = skew + np.arange(gm.rows) * gm.pitch_bytes
            first, last = starts // self._line_bytes, (starts + gm.row_bytes - 1) // self._line_bytes
            self._patterns[key] = Region(first, last - first + 1).addresses()
        return self._patterns[key]

    def evicted_bytes(self) -> float:
        """Written data that has been pushed out since the last call, and must go to HBM."""
        total = 0.0
        while self._dirty and self._dirty[0][0] <= self._filled_bytes:
            total += self._dirty.popleft()[1]
        return total

    def _enter(self, stamps: NDArray[np.float32], lines: _Lines, writes: bool, bypass: bool) -> tuple[float, float]:
        """Brings the lines in. Returns the bytes that were missing, and the oldest stamp that is left among them."""
        found = stamps[lines]
        oldest = found.item(found.argmin())  # several times quicker than min() on short arrays
        if self.clock - oldest < self._young:
            return 0, oldest
        all_gone = self.clock - found.item(found.argmax()) >= self._knee_end
        missing_bytes = self._line_bytes * (len(found) if all_gone else self._missing_lines(found, oldest))
        if bypass:
            return missing_bytes, oldest
        if all_gone:
            self.clock += missing_bytes
            stamps[lines] = oldest = self.clock
        else:
            stale = found <= self.clock - self._young
            self.clock += int(np.count_nonzero(stale)) * self._line_bytes
            found[stale] = self.clock
            stamps[lines], oldest = found, found.item(found.argmin())
        self._fill(missing_bytes, writes)
        return missing_bytes, oldest

    def _fill(self, missing_bytes: float, writes: bool) -> None:
        self._filled_bytes += missing_bytes
        if writes and missing_bytes:
            self._dirty.append((self._filled_bytes + self._knee_start, missing_bytes))

    def _missing_lines(self, stamps: NDArray[np.float32], oldest: float) -> float:
        """The expected number: across the knee a line's chance of a miss rises from 0 to 1."""
        if self.clock - oldest <= self._knee_start:
            return 0
        return float(np.interp(stamps, (self.clock - self._knee_end, self.clock - self._knee_start), (1, 0)).sum())

    def _stamps_of(self, buffer: Buffer) -> NDArray[np.float32]:
        if buffer not in self._stamps:
            # Not `np.zeros`, whose huge pages would make a few lines of a vast tensor cost memory for all of it.
            try:
                pages = mmap.mmap(-1, 4 * (buffer.slot_bytes // self._line_bytes + 1))
            except (OSError, OverflowError) as error:
                raise MemoryError from error
            self._stamps[buffer] = np.frombuffer(pages, np.float32)
        return self._stamps[buffer]
