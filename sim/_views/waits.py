"""Why pipes were idle, and which chain of instructions set the run's length.

Every row of the trace names the one event that let it start. The gap before a row is charged to that
event, and following those links back from the last row gives the critical path.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._engine import trace
from .._engine.trace import CAUSES
from .._isa.flags import Role
from .._isa.machine import PIPES, UNIT_NAMES, Unit
from .._record.record import PIPE_NAMES, InstrInfo, Record

DATA, FREE_SLOT = "data", "free slot"
# By `Wait.kind`. None is near the blues of the loads, whose lanes have most of the waits.
WAIT_COLOURS = {
    DATA: "#82c91e", FREE_SLOT: "#f012be", "flag": "#fa5252", "mutex": "#a61e4d", "buffer": "#8d6e63",
    "barrier": "#b197fc", "dependence": "#ffc078", "unit flag": "#fab005", "queue": "#495057", "issue": "#adb5bd",
}  # fmt: skip


class Wait(NamedTuple):
    """A reason for idling, with the line to look at."""

    cause: str
    what: str = ""  # the flag, mutex, buffer or queue
    file: str = ""
    line: int = 0
    needs: str = ""  # DATA or FREE_SLOT, if the wait is between a writer and a reader

    @property
    def kind(self) -> str:
        return self.needs or self.cause

    @property
    def text(self) -> str:
        """To follow "waited for", as in "a free slot in l0c"."""
        if not self.needs:
            return "S to issue it" if self.cause == "issue" else f"{self.cause} {self.what}".strip()
        need = "a " * (self.needs == FREE_SLOT) + self.needs
        return f"{need}, at {self.what}" if self.cause in ("flag", "mutex") else f"{need} in {self.what}"


def describe_wait(record: Record, cause: int, via: int, waiter: InstrInfo | None) -> Wait:
    """`waiter` is the instruction that was held up, or None for S."""
    other = record.instrs[via] if via >= 0 else None
    blamed, what, needs = waiter or other, "", ""
    if other and cause in (trace.FLAG, trace.MUTEX, trace.BARRIER):
        blamed, what = other, other.flag
        if other.role:
            needs = FREE_SLOT if other.role == Role.FREE.value else DATA
        elif cause != trace.BARRIER and waiter and via in record.signallers:
            needs = conflict(record, waiter, record.signallers[via])[0]
    elif other and cause == trace.QUEUE:
        what = f"{other.pipe} queue"
    elif other:
        needs, what = conflict(record, waiter, other)
        what = what or next(iter((*other.writes, *other.reads)), "")
        needs = "" if cause == trace.DEPENDENCE else needs  # within a pipe nothing is handed over
    return Wait(CAUSES[cause], what, blamed.file, blamed.line, needs) if blamed else Wait(CAUSES[cause])


def conflict(record: Record, waiter: InstrInfo | None, earlier: InstrInfo) -> tuple[str, str]:
    """What `waiter` needs of `earlier`, and in which buffer. Two empty strings if they share none.

    A flag follows its pipe's last work, which need not touch the buffer, so all of that pipe's count next.
    """
    reads, writes = (waiter.reads, waiter.writes) if waiter else record.pipe_buffers["S"]
    for was_read, was_written in ((earlier.reads, earlier.writes), record.pipe_buffers[earlier.pipe]):
        found = [(DATA, name) for name in reads if name in was_written]
        found += [(FREE_SLOT, name) for name in writes if name in was_read or name in was_written]
        if found:
            return min(found, key=lambda pair: pair[1] not in record.slots)
    return "", ""


def row_waits(record: Record, rows: NDArray[np.void]) -> tuple[list[Wait], NDArray[np.int64]]:
    """The distinct waits of these rows, and each row's place among them."""
    keys = (rows["instr"].astype(np.int64) * (len(record.instrs) + 1) + rows["via"] + 1) * len(CAUSES) + rows["cause"]
    _, first, place = np.unique(keys, return_index=True, return_inverse=True)
    distinct = rows[["instr", "cause", "via"]][first].tolist()
    return [describe_wait(record, cause, via, record.instrs[instr]) for instr, cause, via in distinct], place


def idle_before(record: Record) -> NDArray[np.int64]:
    """For each row, how long its pipe had been idle, as far as the trace shows."""
    rows = record.rows
    lane = rows["unit"].astype(np.int64) * len(PIPE_NAMES) + record.pipe_codes()
    order = np.lexsort((rows["start"], lane))
    previous_end = np.roll(rows["end"][order], 1)
    previous_end[np.diff(lane[order], prepend=-1) != 0] = int(record.kept.start_cycle)
    idle = np.empty(len(rows), np.int64)
    idle[order] = np.maximum(rows["start"][order] - previous_end, 0)
    return idle


def idle_by_wait(record: Record) -> dict[tuple[int, str], dict[Wait, float]]:
    """For each (unit number, pipe) of the traced cores, its idle cycles. They sum to cycles less busy cycles."""
    rows, idle = record.rows, idle_before(record)
    found: dict[tuple[int, str], dict[Wait, float]] = defaultdict(lambda: defaultdict(float))
    waited = idle > 0
    keys, group = np.unique(rows[["unit", "instr", "cause", "via"]][waited], return_inverse=True)
    for (unit, instr, cause, via), cycles in zip(keys.tolist(), np.bincount(group, idle[waited]), strict=True):
        waiter = record.instrs[instr]
        if waiter.pipe != "S":
            found[unit, waiter.pipe][describe_wait(record, cause, via, waiter)] += cycles
    for stall in record.scalar_stalls:
        found[stall.unit, "S"][describe_wait(record, stall.cause, stall.via, None)] += stall.cycles

    busy = {(total.unit, total.pipe): total.busy_cycles for total in record.pipes}
    windowed = (record.kept.start_cycle, record.kept.end_cycle) != (0, float("inf"))
    # An estimate's trace is a sample, so its gaps stand for those of the whole run.
    traced_busy = _traced_busy(record) if record.simulated_fraction < 1 and not windowed else {}
    accounts = {}
    for unit in (Unit(core, slot) for core in record.traced_cores for slot in range(len(UNIT_NAMES))):
        for pipe in PIPES[unit.side]:
            key = unit.number, pipe.value
            waits, left = found[key], record.cycles - busy.get(key, 0)
            total = sum(waits.values())
            if traced_busy.get(key):
                target = min(left, record.unit_cycles[unit.number] - busy[key], total * busy[key] / traced_busy[key])
            else:
                target = min(left, total)  # S can still be waiting after the last work has ended
            accounts[key] = {wait: cycles * max(target, 0) / total for wait, cycles in waits.items() if cycles}
            rest = "unused" if not busy.get(key) else "not traced" if windowed else "finished"
            if (remainder := left - sum(accounts[key].values())) > 1e-6:
                accounts[key][Wait(rest)] = remainder
    return accounts


def _traced_busy(record: Record) -> dict[tuple[int, str], float]:
    lane = record.rows["unit"].astype(np.int64) * len(PIPE_NAMES) + record.pipe_codes()
    sums = np.bincount(lane, record.rows["end"] - record.rows["start"])
    lanes = ((int(i) // len(PIPE_NAMES), PIPE_NAMES[i % len(PIPE_NAMES)], sums[i]) for i in np.flatnonzero(sums))
    return {(unit, pipe): cycles for unit, pipe, cycles in lanes if pipe != "S"}


class Path(NamedTuple):
    """The critical path, first row first. `cycles` runs from the end of the row before to the row's own end."""

    rows: NDArray[np.int64]
    cycles: NDArray[np.int64]
    wait_cycles: NDArray[np.int64]  # the part of `cycles` before the row started
    missing_cycles: int  # extrapolated, or outside the trace


def critical_rows(record: Record) -> Path:
    rows, chain = record.rows, []
    row = int(rows["end"].argmax()) if len(rows) else -1
    preds = rows["pred"]
    while row >= 0:
        chain.append(row)
        row = int(preds[row])
    order = np.array(chain[::-1], np.int64)
    ends = np.maximum.accumulate(rows["end"][order])
    origin = min(int(record.kept.start_cycle), int(rows["start"][order[0]])) if chain else 0
    before = np.concatenate(([origin], ends[:-1]))[: len(order)]
    cycles = ends - before
    return Path(order, cycles, np.clip(rows["start"][order] - before, 0, cycles), record.cycles - int(cycles.sum()))
