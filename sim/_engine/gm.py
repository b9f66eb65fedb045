"""The way from a pipe to GM: its requests in flight, and the L2 and HBM bandwidth that all cores share.

L2 reads, L2 writes and HBM are three servers, each taking transfers in the order they start. A transfer
holds its pipe until the slowest of these is done with it: its own path, its window of requests, and the
servers that it uses.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._device import Device
from .._isa.memory import GmTransfer
from .._ops.transfer_cost import gm_runs
from .l2 import L2

_READS_KEPT = 4096
_LOAD_SPAN_CYCLES = 4000  # over which the load on HBM is averaged: a few round trips


@dataclass
class Traffic:
    """Bytes moved in one run."""

    read_bytes: float = 0
    write_bytes: float = 0
    hbm_read_bytes: float = 0
    hbm_write_bytes: float = 0


class Window:
    """One pipe's reads in flight. Each request keeps one of a fixed number of slots for a round trip."""

    __slots__ = ("drained",)

    def __init__(self) -> None:
        self.drained = 0.0  # when the slots, all working side by side, are through with the requests so far


class _Read:
    """A tile on its way, to one pipe or to several at once."""

    __slots__ = ("arrival", "complete", "others", "window")

    def __init__(self, window: Window) -> None:
        self.window = window  # of the first
        self.others = 0
        self.arrival = 0  # from HBM
        self.complete = 0


class _Demand(NamedTuple):
    """What one shape of transfer asks for, at one alignment."""

    size_bytes: int
    l2_cycles: float
    split_cycles: float  # that the pipe loses to rows which straddle lines
    windows: float  # requests, in units of the most that may be in flight; 0 for a write
    latency_cycles: int  # of the path
    line_bytes: int  # of the whole lines that are its own: a line shared with a neighbour counts once
    penalty_bytes: float  # HBM time lost to short and straddling rows if all of it misses
    asked_bytes: int  # in whole requests


class _Shape:
    """What is kept for equal `GmTransfer`s."""

    __slots__ = ("demands", "last", "reads")

    def __init__(self) -> None:
        self.demands: dict[int, _Demand] = {}  # by alignment
        self.reads: dict[int, _Read] = {}  # the latest at each GM offset
        self.last: dict[Window, _Read] = {}  # the latest of each pipe


class SharedMemory:
    def __init__(self, device: Device) -> None:
        gm = device.gm
        per_tbps = 1e6 / device.clock_mhz  # bytes per cycle
        self.l2 = L2(device)
        self.traffic = Traffic()
        self.hbm_penalty_bytes = 0.0  # the time that HBM lost to short rows, as bytes read
        self._device = device
        self._l2_rates = gm.l2_tbps * per_tbps, gm.l2_write_tbps * per_tbps
        self._read_rate = gm.hbm_read_tbps * per_tbps
        self._write_rate = gm.hbm_write_tbps * per_tbps
        # Turning the bus round costs what brings an even mix of reads and writes down to the mixed rate.
        mixed_cycles = 2 / (gm.hbm_mixed_tbps * per_tbps) - 1 / self._read_rate - 1 / self._write_rate
        self._turn_cycles_per_byte = max(mixed_cycles, 0)
        self._hbm_latency_cycles = gm.hbm_latency_cycles
        self._hbm_loaded_cycles = gm.hbm_loaded_cycles
        self._same_line_cycles = gm.same_line_cycles
        self._line_bytes = gm.l2_line_bytes
        self._alignment_bytes = math.lcm(gm.l2_line_bytes, gm.request_bytes, gm.max_request_bytes)
        self._shapes: dict[GmTransfer, _Shape] = {}
        self._by_id: dict[int, tuple[_Shape, GmTransfer]] = {}  # spares the hash; holding the key keeps its id
        self._l2_read_free = self._l2_write_free = self._hbm_free = 0.0
        self._hbm_load, self._hbm_load_at = 0.0, 0  # the share of the recent past that it was busy, and as of when

    def transfer(self, now: int, gm: GmTransfer, offset: int, hold_cycles: int, window: Window) -> tuple[int, int]:
        """When the pipe can start its next transfer, and what to add to the path's latency from then on."""
        known = self._by_id.get(id(gm))
        if known is None:
            known = self._by_id[id(gm)] = self._shapes.setdefault(gm, _Shape()), gm
        shape, skew = known[0], offset % self._alignment_bytes
        demand = shape.demands.get(skew)
        if demand is None:
            demand = shape.demands[skew] = self._demand(gm, skew)
        size_bytes, l2_cycles, split_cycles, windows, latency_cycles, line_bytes, penalty_bytes, asked_bytes = demand
        missing_bytes = self.l2.touch(gm, offset)
        served = now + hold_cycles + split_cycles

        if gm.writes:
            self.traffic.write_bytes += size_bytes
            done = self._l2_write_free = max(self._l2_write_free, now) + l2_cycles
            if missing_bytes or gm.bypass_l2:
                done = max(done, self._use_hbm(now, 0, size_bytes if gm.bypass_l2 else 0, 0))
            return math.ceil(max(served, done) - 1e-6), 0

        self.traffic.read_bytes += size_bytes
        done = self._l2_read_free
        done = self._l2_read_free = (done if done > now else now) + l2_cycles
        if done > served:
            served = done
        # Who else will want this tile is not known yet, so the crowd at the pipe's last such tile stands in for it.
        before = shape.last.get(window)
        trip_cycles = latency_cycles + (before.others * self._same_line_cycles if before else 0)
        if missing_bytes:
            missed = min(missing_bytes / line_bytes, 1)
            unqueued = served
            # Only a line that L2 will keep is fetched whole.
            fetched_bytes = min(missing_bytes, missed * asked_bytes) if gm.bypass_l2 else missing_bytes
            # L2 answers in order, so later hits wait behind this miss.
            done = self._l2_read_free = max(done, self._use_hbm(now, fetched_bytes, 0, missed * penalty_bytes))
            served = max(served, done)
            loaded_cycles = self._hbm_loaded_cycles * min(self._hbm_load, 1) ** 2
            # One missing line is enough to delay the end, but only the missing requests keep their slots longer.
            delay = min(missing_bytes / self._line_bytes, 1)
            end = max(served, unqueued + loaded_cycles * delay) + trip_cycles + self._hbm_latency_cycles * delay
            trip_cycles += (self._hbm_latency_cycles + loaded_cycles) * missed
        else:
            end = served + trip_cycles
        drained = window.drained
        drained = window.drained = (drained if drained > now else now) + windows * trip_cycles
        if drained > served:
            served = max(served, drained - trip_cycles)  # when the last request has left
            end = max(end, drained + hold_cycles / max(windows, 1))  # the data of the last window follows
        free, complete = math.ceil(served - 1e-6), math.ceil(end - 1e-6)

        read = shape.reads.get(offset)
        if read is None or read.complete <= now:
            if len(shape.reads) >= _READS_KEPT:
                shape.reads = {at: other for at, other in shape.reads.items() if other.complete > now}
            read = shape.reads[offset] = _Read(window)
            read.complete = complete
        elif read.window is not window:
            read.others += 1
        shape.last[window] = read
        if missing_bytes:
            read.arrival = complete
        elif read.arrival > complete:
            complete = read.arrival  # another core has asked for this tile, and it is still on its way
        return free, complete - free - latency_cycles

    def _use_hbm(self, now: int, fetched_bytes: float, written_bytes: float, penalty_bytes: float) -> float:
        """When HBM has moved these bytes, and the written data that made room for them in L2."""
        self.hbm_penalty_bytes += penalty_bytes
        written_bytes += self.l2.evicted_bytes()
        if not (fetched_bytes or written_bytes):
            return now
        traffic = self.traffic
        traffic.hbm_read_bytes += fetched_bytes
        traffic.hbm_write_bytes += written_bytes
        cycles = fetched_bytes / self._read_rate + written_bytes / self._write_rate
        if traffic.hbm_read_bytes:
            cycles += written_bytes * self._turn_cycles_per_byte
        fading = math.exp((self._hbm_load_at - now) / _LOAD_SPAN_CYCLES)
        self._hbm_load, self._hbm_load_at = self._hbm_load * fading + cycles / _LOAD_SPAN_CYCLES, now
        self._hbm_free = max(self._hbm_free, now) + cycles + penalty_bytes / self._read_rate
        return self._hbm_free

    def _demand(self, gm: GmTransfer, skew: int) -> _Demand:
        memory, path = self._device.gm, self._device.path(gm.path)
        assert path is not None
        runs, run_bytes = gm_runs(gm)
        starts = skew + np.arange(runs) * gm.pitch_bytes
        ends = starts + run_bytes

        def touched(unit_bytes: int) -> int:
            return int(((ends - 1) // unit_bytes - starts // unit_bytes + 1).sum())

        line = memory.l2_line_bytes
        straddles = (starts // line != (ends - 1) // line) & (starts % line + ends % line > 0)
        split_runs = int(straddles.sum())
        # Rows that lie closer than a line share their lines, and their visits to HBM.
        spread = 1 if runs == 1 else min(max(gm.pitch_bytes / line, 1 / runs), 1)
        in_flight = (not gm.to_fractals and path.plain_requests_in_flight) or memory.requests_in_flight
        asked_bytes = touched(memory.request_bytes) * memory.request_bytes
        return _Demand(
            size_bytes=runs * run_bytes,
            l2_cycles=asked_bytes / self._l2_rates[gm.writes],
            split_cycles=split_runs * path.split_row_cycles,
            windows=0 if gm.writes else touched(memory.max_request_bytes) / in_flight,
            latency_cycles=math.ceil(path.latency_cycles),
            line_bytes=math.ceil(runs * spread) * max(run_bytes // line, 1) * line,
            penalty_bytes=spread * (runs * memory.hbm_row_bytes + split_runs * memory.hbm_split_row_bytes),
            asked_bytes=asked_bytes,
        )
