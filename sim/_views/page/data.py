"""One run as the page reads it: small tables as JSON, and the trace as compressed columns. `runs.js` unpacks it."""

import base64
import zlib
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..._diagnostics import short_name
from ..._engine import trace
from ..._isa.flags import Role
from ..._isa.machine import UNIT_NAMES
from ..._record.record import InstrInfo, Record
from ..focus import focus
from ..handovers import handovers
from ..lanes import Lanes, lay_out
from ..verdict import judge
from ..waits import DATA, FREE_SLOT, WAIT_COLOURS, Path, conflict, critical_rows, row_waits

Json = dict[str, Any]
LineNumbers = dict[tuple[str, int], int]  # (file, line) -> its place in the page's source


def describe_run(record: Record, cores: list[int], colours: dict[str, str]) -> Json:
    lanes, path = lay_out(record, cores), critical_rows(record)
    order = lanes.rows[np.argsort(lanes.lane, kind="stable")]
    # The page numbers rows lane by lane. The extra entry keeps -1 as -1.
    renumbered = np.full(len(record.rows) + 1, -1)
    renumbered[order] = np.arange(len(order))
    rows, preds = record.rows[order], renumbered[record.rows["pred"][order]]
    source, lines = _source(record, path)
    used, instrs = np.unique(rows["instr"], return_inverse=True)
    waits, wait_places = _waits(record, rows, lines)
    signals, arrows = _arrows(record, renumbered, lines)
    # Differences repeat from pass to pass, so they compress far better than times and row numbers do.
    columns = {
        "gap": rows["start"] - np.r_[0, rows["end"]][:-1],
        "length": rows["end"] - rows["start"],
        "predStep": np.diff(preds, prepend=0),
        "instr": instrs,
        "wait": wait_places,
        "iteration": rows["iteration"],
        "shared": rows["shared_cycles"],
        "path": renumbered[path.rows],
    }
    return _totals(record, cores, path) | {
        "lanes": _lanes(record, lanes),
        "source": source,
        "instrs": [_instr(record.instrs[number], colours, lines) for number in used],
        "waits": waits,
        "signals": signals,
        "columns": {name: _packed(column) for name, column in (columns | arrows).items()},
    }


def _packed(column: ArrayLike) -> str:
    return base64.b64encode(zlib.compress(np.asarray(column, "<f8").tobytes(), 3)).decode()


def _totals(record: Record, cores: list[int], path: Path) -> Json:
    ends = dict.fromkeys(cores, 0)
    for unit, cycles in record.unit_cycles.items():
        if (core := unit // len(UNIT_NAMES)) in ends:
            ends[core] = max(ends[core], cycles)
    path_cores = (record.rows["unit"][path.rows] // len(UNIT_NAMES)).tolist()
    # The path's last core ends last, though a window can cut several off at the same cycle.
    opening = focus(record, path_cores[-1] if path_cores[-1:] and path_cores[-1] in cores else _latest(ends))
    kept, sampled = record.kept, record.simulated_fraction < 1
    span_cycles = int(record.rows["end"].max(initial=0)) if sampled else record.cycles
    return {
        "kernel": record.kernel,
        "device": record.device.label,
        "arch": record.device.arch,
        "clockMhz": record.device.clock_mhz,
        "cycles": record.cycles,
        "timeUs": record.time_us,
        "launchUs": record.launch_us,
        "simulatedFraction": record.simulated_fraction,
        "spanCycles": span_cycles,
        "traced": [max(float(kept.start_cycle), 0), min(float(kept.end_cycle), span_cycles)],
        "verdict": judge(record).summary,
        "faults": [*record.wrong_values, *_warnings(record)],
        "activeCores": len(record.active_cores),
        "tracedCores": len(record.traced_cores),
        "cores": [{"core": core, "cycles": cycles} for core, cycles in ends.items()],
        "pathCores": list(dict.fromkeys(reversed(path_cores))),
        "focus": {"core": opening.core, "window": opening.window, "isWhole": opening.is_whole},
    }


def _warnings(record: Record) -> list[str]:
    """The first of each kind. A race may make a run quicker, so its timeline must not pass for a sound one."""
    firsts = {found.code: found for found in reversed(record.diagnostics) if found.severity != "note"}
    lines = []
    for code, found in reversed(firsts.items()):
        where = "".join(f" at {short_name(file)}:{line}" for file, line in found.locations[:1])
        lines.append(f"{found.severity}[{code}]{where}: {found.message.splitlines()[0].rstrip(':')}")
    return lines


def _latest(ends: dict[int, int]) -> int:
    return max(ends, key=ends.__getitem__, default=0)


def _lanes(record: Record, lanes: Lanes) -> list[Json]:
    totals = {(total.unit, total.pipe): total for total in record.pipes}
    described = []
    for (core, unit, pipe), count in zip(lanes.labels, np.bincount(lanes.lane).tolist(), strict=True):
        total = totals.get((core * len(UNIT_NAMES) + UNIT_NAMES.index(unit), pipe))
        busy, worked_until = (total.busy_cycles / max(record.cycles, 1), total.untraced_end) if total else (0, -1)
        lane = {"core": core, "unit": unit, "pipe": pipe, "count": count}
        described.append(lane | {"busy": busy, "workedUntil": worked_until})
    return described


def _source(record: Record, path: Path) -> tuple[list[Json], LineNumbers]:
    """Files come in the order of their share of the critical path."""
    shares: Counter[tuple[str, int]] = Counter()
    on_path = np.bincount(record.rows["instr"][path.rows], path.cycles, len(record.instrs))
    files: dict[str, dict[int, str]] = {}
    for instr, share in zip(record.instrs, (on_path / max(on_path.sum(), 1)).tolist(), strict=True):
        shares[instr.file, instr.line] += share
        if instr.file not in files:
            files[instr.file] = dict(record.listing.get(instr.file, {}))
        files[instr.file].setdefault(instr.line, instr.source)  # all that a run saved without a listing has
    by_share = sorted(files, key=lambda file: -sum(shares[file, line] for line in files[file]))
    places = [(file, line) for file in by_share for line in sorted(files[file])]
    source = [
        {"file": short_name(file), "fileNumber": by_share.index(file), "line": line, "text": files[file][line]}
        | {"share": round(shares[file, line], 5)}
        for file, line in places
    ]
    return source, {place: number for number, place in enumerate(places)}


def _instr(instr: InstrInfo, colours: dict[str, str], lines: LineNumbers) -> Json:
    moved = {"bytes": instr.size_bytes, "reads": instr.reads, "writes": instr.writes}
    return {"op": instr.op, "colour": colours[instr.op], "line": lines[instr.file, instr.line], **moved}


def _waits(record: Record, rows: NDArray[np.void], lines: LineNumbers) -> tuple[list[Json], NDArray[np.int64]]:
    """The distinct waits, and each row's place among them: -1 if it followed its own pipe's last without a gap."""
    found, places = row_waits(record, rows)
    numbers = {wait: number for number, wait in enumerate(dict.fromkeys(found))}
    described = []
    for wait in numbers:
        kind = wait.kind if wait.kind in WAIT_COLOURS else "issue"
        line = lines.get((wait.file, wait.line), -1)
        described.append({"kind": kind, "colour": WAIT_COLOURS[kind], "text": wait.text, "line": line})
    places = np.array([numbers[wait] for wait in found], np.int64)[places]
    return described, np.where(rows["cause"] == trace.PIPE, -1, places)


def _arrows(record: Record, renumbered: NDArray[np.int64], lines: LineNumbers) -> tuple[list[Json], Json]:
    """The distinct signals, and the columns of the hand-overs that have both ends on the page."""
    givers, takers, waits = handovers(record)
    shown = (renumbered[givers] >= 0) & (renumbered[takers] >= 0)
    givers, takers, waits = givers[shown], takers[shown], waits[shown]
    _, first, places = np.unique(waits, return_index=True, return_inverse=True)
    signals = []
    for giver, taker, number in zip(givers[first], takers[first], waits[first], strict=True):
        wait, ends = record.instrs[number], (record.instrs[i] for i in record.rows["instr"][[taker, giver]])
        needs = (FREE_SLOT if wait.role == Role.FREE.value else DATA) if wait.role else conflict(record, *ends)[0]
        signals.append({"name": wait.mutex or wait.flag, "needs": needs, "line": lines[wait.file, wait.line]})
    return signals, {"giver": renumbered[givers], "taker": renumbered[takers], "signal": places}
