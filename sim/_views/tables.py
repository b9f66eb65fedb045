"""A run as DataFrames."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._engine.trace import CAUSES
from .._isa.machine import UNIT_NAMES
from .._record.record import BufferInfo, InstrInfo, Record
from .waits import Wait, critical_rows, idle_by_wait, row_waits


def _rows_table(record: Record, order: NDArray[np.int64]) -> pd.DataFrame:
    """The index is each row's number in the record, which `pred` refers to."""
    rows = record.rows[order]
    instrs = pd.DataFrame(record.instrs, columns=list(InstrInfo._fields))

    def text(names: Any, codes: NDArray[Any]) -> Any:
        return pd.Categorical(names).take(codes).remove_unused_categories()

    waits, place = row_waits(record, rows)
    columns = {
        "core": rows["unit"] // len(UNIT_NAMES),
        "unit": text(UNIT_NAMES, rows["unit"] % len(UNIT_NAMES)),
        "pipe": text(instrs["pipe"], rows["instr"]),
        "op": text(instrs["op"], rows["instr"]),
        "start": rows["start"],
        "end": rows["end"],
        "bytes": instrs["size_bytes"].to_numpy(np.int64)[rows["instr"]],
        "file": text(instrs["file"], rows["instr"]),
        "line": instrs["line"].to_numpy(np.int32)[rows["instr"]],
        "iteration": rows["iteration"],
        "cause": text(CAUSES, rows["cause"]),
        "pred": rows["pred"],
        "needs": text([wait.needs for wait in waits], place),
    }
    return pd.DataFrame(columns, index=pd.Index(order.astype(np.int32), name="row"))


def trace_table(record: Record) -> pd.DataFrame:
    return _rows_table(record, np.argsort(record.rows["start"], kind="stable"))


def utilisation_table(record: Record) -> pd.DataFrame:
    ratios = record.busy_ratios()
    ratio = np.array(list(ratios.values()))
    index = pd.MultiIndex.from_tuples(list(ratios), names=["unit", "pipe"])
    return pd.DataFrame({"busy_cycles": np.round(ratio * record.cycles, 6), "ratio": ratio}, index)


def stalls_table(record: Record, per_core: bool) -> pd.DataFrame:
    record.need_trace("stalls()")
    cores = record.traced_cores
    sums: dict[tuple[Any, ...], list[float]] = defaultdict(lambda: [0.0, 0.0])

    def add(unit: int, pipe: str, wait: Wait, column: int, cycles: float) -> None:
        core, slot = divmod(unit, len(UNIT_NAMES))
        sums[core * per_core, UNIT_NAMES[slot], pipe, *wait][column] += cycles / (1 if per_core else len(cores))

    for (unit, pipe), waits in idle_by_wait(record).items():
        for wait, cycles in waits.items():
            add(unit, pipe, wait, 0, cycles)
    slowed = record.rows[record.rows["shared_cycles"] > 0]
    keys, group = np.unique(slowed[["unit", "instr"]], return_inverse=True)
    for (unit, number), cycles in zip(keys.tolist(), np.bincount(group, slowed["shared_cycles"]), strict=True):
        instr = record.instrs[number]
        wait = Wait("shared bandwidth", "L2 and HBM", instr.file, instr.line)
        add(unit, instr.pipe, wait, 1, cycles / record.simulated_fraction)
    columns = ["core", "unit", "pipe", *Wait._fields, "cycles", "slowed_cycles"]
    table = pd.DataFrame([(*key, *values) for key, values in sums.items()], columns=columns)
    table["needs"] = table.pop("needs")  # last, so that the released columns keep their places
    table = table.sort_values(["core", "unit", "pipe", "cycles"], ascending=[True, True, True, False])
    return table.drop(columns=[] if per_core else ["core"]).reset_index(drop=True)


def critical_path_table(record: Record) -> pd.DataFrame:
    record.need_trace("critical_path()")
    path = critical_rows(record)
    table = _rows_table(record, path.rows).drop(columns=["bytes", "pred"]).reset_index(drop=True)
    table = table.astype(dict.fromkeys(("unit", "pipe", "op", "file", "cause", "needs"), str))
    table["wait_cycles"], table["cycles"] = path.wait_cycles, path.cycles
    table["needs"] = table.pop("needs")
    if path.missing_cycles:
        why = "extrapolated" if record.simulated_fraction < 1 else "not traced"
        blank = {name: "" if isinstance(value, str) else 0 for name, value in table.iloc[0].items()}
        rest = blank | {"core": -1, "op": why, "cause": why, "cycles": path.missing_cycles}
        table = pd.concat([table, pd.DataFrame([rest])], ignore_index=True)
    return table


def lines_table(record: Record) -> pd.DataFrame:
    record.need_trace("lines()")
    rows, path, cores = record.rows, critical_rows(record), max(len(record.traced_cores), 1)
    size, scale = len(record.instrs), 1 / record.simulated_fraction
    instrs = pd.DataFrame(record.instrs, columns=list(InstrInfo._fields))[["file", "line", "source"]]
    instrs["count"] = np.bincount(rows["instr"], minlength=size) * scale / cores
    instrs["busy_cycles"] = np.bincount(rows["instr"], rows["end"] - rows["start"], size) * scale / cores
    stretch = record.cycles / path.cycles.sum() if record.simulated_fraction < 1 else 1
    instrs["critical_cycles"] = np.bincount(rows["instr"][path.rows], path.cycles, size) * stretch
    table = instrs.groupby(["file", "line", "source"], as_index=False).sum()
    stalls = stalls_table(record, per_core=False)
    idle = stalls[stalls["pipe"] != "S"].groupby(["file", "line"])["cycles"].sum().rename("stall_cycles")
    table = table.join(idle, on=["file", "line"]).fillna({"stall_cycles": 0.0})
    table = table[(table["count"] > 0) | (table["stall_cycles"] > 0)]
    order = ["file", "line", "source", "count", "busy_cycles", "stall_cycles", "critical_cycles"]
    return table[order].reset_index(drop=True)


def memory_table(record: Record) -> pd.DataFrame:
    table = pd.DataFrame(record.buffers, columns=list(BufferInfo._fields))
    table.insert(5, "total_bytes", table["slots"] * table["slot_bytes"])
    table.insert(7, "share", table["total_bytes"] / table["capacity_bytes"])
    return table.sort_values(["space", "address"], kind="stable").reset_index(drop=True)


_PROFILER_PIPES = {
    "aic": {"mac": "M", "scalar": "S", "mte1": "MTE1", "mte2": "MTE2", "fixpipe": "FIX"},
    "aiv": {"vec": "V", "scalar": "S", "mte2": "MTE2", "mte3": "MTE3"},
}


def profile_table(record: Record) -> pd.DataFrame:
    """msprof's pipe metrics. As there, times are means over cores and ratios divide by the mean core time."""
    clock_mhz = record.device.clock_mhz
    row: dict[str, Any] = {"Name": record.kernel, "Duration(us)": record.time_us, "Block Dim": len(record.active_cores)}
    for prefix, pipes in _PROFILER_PIPES.items():
        units = {u: c for u, c in record.unit_cycles.items() if bool(u % len(UNIT_NAMES)) == (prefix == "aiv")}
        total_cycles, count = sum(units.values()), max(len(units), 1)
        row["aicore_time(us)" if prefix == "aic" else "aiv_time(us)"] = total_cycles / count / clock_mhz
        row[f"{prefix}_total_cycles"] = total_cycles
        for name, pipe in pipes.items():
            busy = sum(min(t.busy_cycles, units[t.unit]) for t in record.pipes if t.unit in units and t.pipe == pipe)
            row[f"{prefix}_{name}_time(us)"] = busy / count / clock_mhz
            row[f"{prefix}_{name}_ratio"] = busy / max(total_cycles, 1)
    if not row["aic_total_cycles"]:
        row["Block Dim"] = len(record.unit_cycles)
    chip_cycles = max(record.time_us * clock_mhz, 1) * record.device.cube_cores  # the launch included
    row["cube_utilization(%)"] = 100 * row["aic_total_cycles"] / chip_cycles
    return pd.DataFrame([row])
