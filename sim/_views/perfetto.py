"""The trace in Chrome's trace-event JSON, which ui.perfetto.dev opens."""

import gzip
import json
import os
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np

from .._diagnostics import short_name
from .._engine import trace
from .._files import StrPath, atomic_write
from .._isa.machine import UNIT_NAMES
from .._record.record import PIPE_NAMES, Record
from .lanes import Cores, choose_cores, lay_out, title
from .waits import describe_wait

_ARROWS = (trace.FLAG, trace.MUTEX, trace.BUFFER, trace.UNIT_FLAG)


def _events(record: Record, cores: list[int]) -> Iterator[dict[str, Any]]:
    """A process for each unit and a thread for each pipe. Ids start at 1, as 0 is the idle task."""
    lanes, rows = lay_out(record, cores), record.rows
    tracks = []
    for core, unit, pipe in lanes.labels:
        pid = core * len(UNIT_NAMES) + UNIT_NAMES.index(unit) + 1
        track = {"pid": pid, "tid": pid * 10_000 + PIPE_NAMES.index(pipe)}
        names = {"process": (f"core {core} {unit}", pid), "thread": (pipe, PIPE_NAMES.index(pipe))}
        for level, (name, order) in names.items():
            yield {"ph": "M", "name": f"{level}_name", **track, "args": {"name": name}}
            yield {"ph": "M", "name": f"{level}_sort_index", **track, "args": {"sort_index": order}}
        tracks.append(track)
    track_of = dict(zip(lanes.rows.tolist(), (tracks[lane] for lane in lanes.lane), strict=True))
    # Whole nanoseconds, which is what Perfetto keeps; rounding there could make neighbours overlap.
    start_ns, end_ns = (np.rint(rows[edge] * 1e3 / record.device.clock_mhz).tolist() for edge in ("start", "end"))
    for row, (start, end, number, pred, via, iteration, _, _, cause) in zip(
        track_of, rows[lanes.rows].tolist(), strict=True
    ):
        instr, time_us = record.instrs[number], start_ns[row] / 1e3
        args = {"source": f"{short_name(instr.file)}:{instr.line}", "code": instr.source, "cycles": end - start}
        args |= {"bytes": instr.size_bytes, "iteration": iteration}
        if cause != trace.PIPE:
            args["waited for"] = describe_wait(record, cause, via, instr).text
        duration_us = (end_ns[row] - start_ns[row]) / 1e3
        yield {
            "ph": "X",
            "name": instr.op,
            "cat": instr.pipe,
            "ts": time_us,
            "dur": duration_us,
            **track_of[row],
            "args": args,
        }
        if cause in _ARROWS and pred in track_of:
            arrow = {"name": trace.CAUSES[cause], "cat": "sync", "id": row}
            yield {
                "ph": "s",
                **arrow,
                "ts": min(max(end_ns[pred] - 1, start_ns[pred]), start_ns[row]) / 1e3,
                **track_of[pred],
            }
            yield {"ph": "f", "bp": "e", **arrow, "ts": time_us, **track_of[row]}


def write_perfetto(record: Record, path: StrPath, cores: Cores) -> None:
    record.need_trace("a Perfetto export")
    chosen = choose_cores(record, cores, None)
    events, share = _events(record, chosen), f"{len(chosen)} of {len(record.active_cores)}"
    with (
        atomic_write(path) as file,
        gzip.GzipFile("", "wb", 4, file, mtime=0) if os.fspath(path).endswith(".gz") else nullcontext(file) as stream,
    ):
        about = json.dumps({"title": title(record), "clock_mhz": record.device.clock_mhz, "cores": share})
        stream.write(f'{{"displayTimeUnit": "ns", "otherData": {about}, "traceEvents": [\n'.encode())
        for count, event in enumerate(events):
            stream.write((",\n" * bool(count) + json.dumps(event, separators=(",", ":"))).encode())
        stream.write(b"\n]}\n")
