"""What bounds a run, in a few plain lines:

    Bound by V: the vector pipe is busy for 91% of the run. Use fewer or cheaper vector operations.
    Lines that cost most on the critical path:
      31%  softmax.py:40  exp(scores, scores)

It judges the core that ends last. A pipe that is nearly always busy there is the bound. Otherwise it looks
at what the critical path keeps waiting for: a barrier, a slot that is still being read, S, or plain latency.
"""

import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._diagnostics import short_name
from .._engine import trace
from .._isa.flags import Role
from .._isa.machine import UNIT_NAMES, Pipe
from .._record.record import PIPE_NAMES, InstrInfo, PipeTotal, Record
from .traffic import gm_traffic
from .waits import Path, critical_rows

_SATURATED = 0.85  # busier than this, a pipe is the bound whatever else happens
_DOMINANT = 0.6
_MOST_STAGES = 5  # a pass through MTE2, MTE1, M, FIX and S changes pipe this often
_ADVICE = {
    "M": ("the cube's M pipe", "Use fewer mmads, less padding or a narrower type."),
    "V": ("the vector pipe", "Use fewer or cheaper vector operations."),
    "MTE1": ("the L1 to L0 pipe", "Larger L0 tiles reuse each load more."),
    "S": ("the scalar unit", "Use fewer, larger instructions."),
}


class Hotspot(NamedTuple):
    file: str
    line: int
    source: str
    share: float  # of the critical path


@dataclass(frozen=True)
class Verdict:
    """`bound` is a pipe's name, "GM", "barrier", "slot", "latency" or "none".

    `subject` names the buffer or mutex of a slot.
    """

    bound: str
    subject: str
    summary: str
    hotspots: tuple[Hotspot, ...]

    def __str__(self) -> str:
        lines = [f"  {h.share:4.0%}  {short_name(h.file)}:{h.line}  {h.source}" for h in self.hotspots]
        return "\n".join([self.summary, *["Lines that cost most on the critical path:"] * bool(lines), *lines])

    __repr__ = __str__


def judge(record: Record) -> Verdict:
    if not record.cycles:
        return Verdict("none", "", "The kernel does no work.", ())
    path = critical_rows(record)
    bound, subject, summary = _bound(record, path)
    cores = record.device.cube_cores
    mean_cycles = np.mean([_core_cycles(record, core) for core in record.active_cores])
    if (active := len(record.active_cores)) < cores:
        summary += f" Only {active} of {cores} cores {'has' if active == 1 else 'have'} work."
    elif mean_cycles < 0.9 * record.cycles:
        summary += f" The load is uneven: the average core ends at {mean_cycles / record.cycles:.0%} of the run."
    return Verdict(bound, subject, summary, _hotspots(record, path))


def _core_cycles(record: Record, core: int) -> int:
    return max(record.unit_cycles.get(core * len(UNIT_NAMES) + slot, 0) for slot in range(len(UNIT_NAMES)))


def _binding_pipe(record: Record, path: Path, totals: list[PipeTotal]) -> PipeTotal:
    """Of the pipes that are busy for most of the run, the one with most of the critical path.

    A transfer counts as busy while its latency runs, so MTE2 can look busier than the pipe that it feeds.
    """
    on_vec, pipes = record.rows["unit"][path.rows] % len(UNIT_NAMES) > 0, record.pipe_codes()[path.rows]

    def weight(total: PipeTotal) -> tuple[int, int]:
        own = (pipes == PIPE_NAMES.index(total.pipe)) & (on_vec == bool(total.unit % len(UNIT_NAMES)))
        return int((path.cycles - path.wait_cycles)[own].sum()), total.busy_cycles

    return max((total for total in totals if total.busy_cycles / record.cycles >= _DOMINANT), key=weight)


def _bound(record: Record, path: Path) -> tuple[str, str, str]:
    core = max(record.active_cores, key=lambda core: _core_cycles(record, core))
    totals = [total for total in record.pipes if total.unit // len(UNIT_NAMES) == core]
    busiest = max(totals, key=lambda total: total.busy_cycles)
    ratio = busiest.busy_cycles / record.cycles
    traffic, gm = gm_traffic(record), record.device.gm
    mixed = min(traffic["hbm_read_bytes"], traffic["hbm_write_bytes"]) > 0
    if traffic["hbm_tbps"] >= _SATURATED * (gm.hbm_mixed_tbps if mixed else gm.hbm_read_tbps):
        return "GM", "HBM", (
            f"Bound by GM: HBM moves {traffic['hbm_tbps']:.2f} TB/s, close to its limit, with "
            f"{traffic['l2_hit_rate']:.0%} of reads hitting L2. Move fewer bytes, or reuse them while they are in L2."
        )  # fmt: skip
    at_barrier = _at_full_barrier(record, path.rows)
    subject, slots, slot_waits = _contested_slot(record, path.rows[~at_barrier])
    if ratio < _SATURATED and len(barriers := _serialising(record, path.rows, at_barrier)) > slot_waits:
        lines = sorted({barrier.line for barrier in barriers})
        where = f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:4]))}{' and more' * (len(lines) > 4)}"
        call = re.search(r"\w+(<\w+>)?\(\)", barriers[0].source)
        what = f"`{call[0]}`" if call else "the barrier"
        return "barrier", "", (
            f"Bound by barriers: {what} at {where} waits for every pipe, so pipes take turns and the busiest, "
            f"{busiest.pipe}, works only {ratio:.0%} of the time. More slots cannot help until the barriers go: "
            "order only the pipes that share data, with flags or automatic waits."
        )  # fmt: skip
    if subject and ratio < (_SATURATED if slots == 1 else _DOMINANT):
        held = "a single slot" if slots == 1 else f"its {slots} slots"
        return "slot", subject, (
            f"Bound by {held}: `{subject}` cannot be refilled until it has been read, so pipes take turns and the "
            f"busiest, {busiest.pipe}, works only {ratio:.0%} of the time. Give it another slot."
        )  # fmt: skip
    if ratio >= _DOMINANT:
        bound, subject, summary = _busy_pipe(record, _binding_pipe(record, path, totals))
        return bound, subject, summary + " No pipe is saturated, so more overlap can help too." * (ratio < _SATURATED)
    return "latency", "", (
        f"Bound by latency: each step waits for the one before, and the busiest pipe, {busiest.pipe}, works only "
        f"{ratio:.0%} of the time. Overlap independent work, or give each core more of it."
    )  # fmt: skip


def _busy_pipe(record: Record, total: PipeTotal) -> tuple[str, str, str]:
    ratio = total.busy_cycles / record.cycles
    on_pipe = [instr for instr in record.instrs if instr.pipe == total.pipe and instr.size_bytes]
    side = "vec" if total.unit % len(UNIT_NAMES) else "cube"
    if total.pipe not in _ADVICE and 2 * sum(i.uses_gm for i in on_pipe) >= len(on_pipe):
        shared = total.shared_cycles / total.busy_cycles
        why = (
            f"{shared:.0%} of that waiting for bandwidth that all cores share. Move fewer bytes."
            if shared > 0.2
            else "limited by the core's own path and its latency. Move fewer bytes, in larger and wider transfers."
        )
        return "GM", total.pipe, f"Bound by GM: {side} {total.pipe} is busy for {ratio:.0%} of the run, {why}"
    name, advice = _ADVICE.get(total.pipe, (f"the {side} side's {total.pipe} pipe", "Move less through it."))
    return total.pipe, "", f"Bound by {total.pipe}: {name} is busy for {ratio:.0%} of the run. {advice}"


def reuse_waits(record: Record, rows: "np.ndarray") -> list[tuple[str, int, int]]:
    """For each of `rows` that waited for a slot to be free: the buffer or mutex, its slots, and the row's `via`."""
    slots = {buffer.name: buffer.slots for buffer in record.buffers}
    read_on = {(name, instr.pipe) for instr in record.instrs for name in instr.reads if name in slots}
    found = []
    for instr, pred, via, cause in record.rows[["instr", "pred", "via", "cause"]][rows].tolist():
        if cause == trace.MUTEX and record.instrs[via].role == Role.FREE.value:
            found.append((record.instrs[via].mutex, record.instrs[via].mutex_depth, via))
        elif cause in (trace.BUFFER, trace.FLAG, trace.MUTEX, trace.BARRIER) and pred >= 0:
            writer, earlier = record.instrs[instr], record.instrs[record.rows["instr"][pred]]
            if earlier.pipe == writer.pipe or set(earlier.writes) & set(writer.reads):
                continue  # it waited for its input
            names = [name for name in writer.writes if (name, earlier.pipe) in read_on]
            found += [(name, slots[name], via) for name in names[:1]]
    return found


def _at_full_barrier(record: Record, rows: "np.ndarray") -> "np.ndarray":
    """Which of `rows` waited at a barrier of all pipes."""
    full = [number for number, instr in enumerate(record.instrs) if instr.pipe == Pipe.ALL.value]
    return np.isin(record.rows["via"][rows], full) & (record.rows["cause"][rows] == trace.BARRIER)  # type: ignore[no-any-return]


def _serialising(record: Record, rows: "np.ndarray", at_barrier: "np.ndarray") -> list[InstrInfo]:
    """The barriers at which the critical path changes pipe, if it does so pass after pass."""
    pipes = record.pipe_codes()[rows]
    changes = np.flatnonzero(np.diff(pipes)) + 1
    turns = changes[at_barrier[changes]]
    repeats = len(set(pipes[turns].tolist())) < len(turns)
    if not repeats or (len(turns) + 1) * _MOST_STAGES < len(changes):
        return []
    return [record.instrs[via] for via in record.rows["via"][rows[turns]]]


def _contested_slot(record: Record, rows: "np.ndarray") -> tuple[str, int, int]:
    """What these rows most often wait to reuse, if they do so more than once: its name, slots and waits."""
    counts = Counter(wait[:2] for wait in reuse_waits(record, rows))
    if not counts or max(counts.values()) < 2:
        return "", 0, 0
    worst = max(counts, key=lambda key: counts[key] / key[1])
    return *worst, counts[worst]


def _hotspots(record: Record, path: Path) -> tuple[Hotspot, ...]:
    cycles: Counter[tuple[str, int, str]] = Counter()
    for number, total in enumerate(np.bincount(record.rows["instr"][path.rows], path.cycles)):
        if total:
            instr = record.instrs[number]
            cycles[instr.file, instr.line, instr.source] += int(total)
    return tuple(Hotspot(*where, total / cycles.total()) for where, total in cycles.most_common(3))
