"""The trace and the utilisation as DataFrames."""

import numpy as np
import pandas as pd

from .._engine.trace import CAUSES
from .._program.machine import PIPES, UNIT_NAMES, Unit
from .record import InstrInfo, Record


def trace_table(record: Record) -> pd.DataFrame:
    """Rows are in order of start. The index is the row's number in the record, which `pred` refers to."""
    order = np.argsort(record.rows["start"], kind="stable")
    rows = record.rows[order]
    instrs = pd.DataFrame(record.instrs, columns=list(InstrInfo._fields))

    def text(column: str) -> pd.Categorical:
        return pd.Categorical(instrs[column]).take(rows["instr"]).remove_unused_categories()  # type: ignore[no-any-return]

    def named(codes: np.ndarray, names: tuple[str, ...]) -> pd.Categorical:
        return pd.Categorical.from_codes(codes, pd.Index(names)).remove_unused_categories()  # type: ignore[arg-type]

    columns = {
        "core": rows["unit"] // len(UNIT_NAMES),
        "unit": named(rows["unit"] % len(UNIT_NAMES), UNIT_NAMES),
        "pipe": text("pipe"),
        "op": text("op"),
        "start": rows["start"],
        "end": rows["end"],
        "bytes": instrs["size_bytes"].to_numpy(np.int64)[rows["instr"]],
        "file": text("file"),
        "line": instrs["line"].to_numpy(np.int32)[rows["instr"]],
        "iteration": rows["iteration"],
        "cause": named(rows["cause"], CAUSES),
        "pred": rows["pred"],
    }
    return pd.DataFrame(columns, index=pd.Index(order.astype(np.int32), name="row"))


def utilisation_table(record: Record) -> pd.DataFrame:
    """Means over the cores that did any work."""
    active = {unit // len(UNIT_NAMES) for unit in record.unit_cycles}
    busy = {(name, pipe.value): 0.0 for slot, name in enumerate(UNIT_NAMES) for pipe in PIPES[Unit(0, slot).side]}
    for total in record.pipes:
        core, slot = divmod(total.unit, len(UNIT_NAMES))
        if core in active:
            busy[UNIT_NAMES[slot], total.pipe] += total.busy_cycles
    cycles = np.array(list(busy.values())) / max(len(active), 1)
    index = pd.MultiIndex.from_tuples(list(busy), names=["unit", "pipe"])
    return pd.DataFrame({"busy_cycles": cycles, "ratio": cycles / max(record.cycles, 1)}, index)
