"""What bounds the cycles of a run. This is diagnosis only: advice comes from trials.

It judges the core that ends last. L2, HBM or a pipe that is nearly always busy is the bound. Otherwise it looks
at what the critical path keeps waiting for: a barrier, a slot that is still being read, S, or plain latency.
"""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from .._engine import trace
from .._isa.flags import Role
from .._isa.machine import UNIT_NAMES, Pipe
from .._record.record import PIPE_NAMES, InstrInfo, PipeTotal, Record
from .traffic import gm_traffic, least_us
from .waits import Path

LEAST_GAIN = 0.02  # of the time: less is not worth a change
WINDOW = "window"  # a pipe's reads in flight, as a rate beside the pipes, L2 and HBM

_SATURATED = 0.85  # busier than this, a pipe is the bound whatever else happens
_FULL = 0.9  # with M or V this busy, quicker transfers gain little, even those on the critical path
_DOMINANT = 0.6
_QUEUEING = 0.15  # of a pipe's busy time
_MOST_STAGES = 5  # a pass through MTE2, MTE1, M, FIX and S changes pipe this often
_PIPE_TITLES = {"M": "the cube's M pipe", "V": "the vector pipe", "MTE1": "the L1 to L0 pipe", "S": "the scalar unit"}


class Bound(NamedTuple):
    name: str
    subject: str
    text: str  # to follow "bound by"
    rates: tuple[str, ...]  # those that may set the pace, the likeliest first


def core_cycles(record: Record, core: int) -> int:
    return max(record.unit_cycles.get(core * len(UNIT_NAMES) + slot, 0) for slot in range(len(UNIT_NAMES)))


def last_core_pipes(record: Record) -> list[PipeTotal]:
    core = max(record.active_cores, key=lambda core: core_cycles(record, core), default=0)
    return [total for total in record.pipes if total.unit // len(UNIT_NAMES) == core]


def slack(record: Record) -> tuple[str, float]:
    """Of M, V, L2 and HBM, the one with most to do, and the share of the time that perfect overlap would save."""
    needs, device = least_us(record), record.device
    for pipe, units in (("M", device.cube_cores), ("V", 2 * device.cube_cores)):
        needs[pipe] = sum(total.busy_cycles for total in record.pipes if total.pipe == pipe) / units / device.clock_mhz
    fullest = max(needs, key=needs.__getitem__)
    idle = max(1 - needs[fullest] * device.clock_mhz / record.cycles, 0)
    return fullest.split()[0], idle * (1 - record.launch_us / record.time_us)


def _binding_pipe(record: Record, path: Path, totals: list[PipeTotal]) -> PipeTotal:
    """Of the pipes that are busy for most of the run, the one with most of the critical path.

    A transfer counts as busy while its latency runs, so MTE2 can look busier than the pipe that it feeds.
    """
    computing = max((t for t in totals if t.pipe in ("M", "V")), key=lambda total: total.busy_cycles, default=None)
    if computing and computing.busy_cycles >= _FULL * record.cycles:
        return computing
    on_vec, pipes = record.rows["unit"][path.rows] % len(UNIT_NAMES) > 0, record.pipe_codes()[path.rows]

    def weight(total: PipeTotal) -> tuple[int, int]:
        own = (pipes == PIPE_NAMES.index(total.pipe)) & (on_vec == bool(total.unit % len(UNIT_NAMES)))
        return int((path.cycles - path.wait_cycles)[own].sum()), total.busy_cycles

    return max((total for total in totals if total.busy_cycles / record.cycles >= _DOMINANT), key=weight)


def find_bound(record: Record, path: Path) -> Bound:
    totals = last_core_pipes(record)
    busiest = max(totals, key=lambda total: total.busy_cycles)
    ratio, own = busiest.busy_cycles / record.cycles, (busiest.pipe,)
    if shared := _full_server(record):
        return shared
    at_barrier = _at_full_barrier(record, path.rows)
    subject, slots, slot_waits = next(iter(contested_slots(record, path)), ("", 0, 0))
    turns = f"pipes take turns and the busiest, {busiest.pipe}, works only {ratio:.0%} of the time"
    if ratio < _SATURATED and len(barriers := _serialising(record, path.rows, at_barrier)) > slot_waits:
        lines = sorted({barrier.line for barrier in barriers})
        where = f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:4]))}{' and more' * (len(lines) > 4)}"
        call = re.search(r"\w+(<\w+>)?\(\)", barriers[0].source)
        text = (
            f"barriers: {f'`{call[0]}`' if call else 'the barrier'} at {where} waits for every pipe, so {turns}. "
            "Flags or automatic waits would order only the pipes that share data."
        )
        return Bound("barrier", "", text, ())
    if subject and ratio < (_SATURATED if slots == 1 else _DOMINANT):
        held = "a single slot" if slots == 1 else f"its {slots} slots"
        return Bound(
            "slot", subject, f"{held}: `{subject}` cannot be refilled until it has been read, so {turns}.", own
        )
    if ratio >= _DOMINANT:
        bound = _busy_pipe(record, _binding_pipe(record, path, totals))
        return bound._replace(text=bound.text + " No pipe is saturated." * (ratio < _SATURATED))
    text = (
        f"latency: each step waits for the one before, and the busiest pipe, {busiest.pipe}, works only "
        f"{ratio:.0%} of the time."
    )
    return Bound("latency", "", text, own)


def _full_server(record: Record) -> Bound | None:
    needs, run_us, traffic = least_us(record), record.cycles / record.device.clock_mhz, gm_traffic(record)
    server = max(needs, key=needs.__getitem__)
    if (load := needs[server] / run_us) < _SATURATED:
        return None
    name, _, way = server.partition(" ")
    if name == "HBM":
        what = f"HBM moves {traffic['hbm_tbps']:.2f} TB/s"
        rest = f", with {traffic['l2_hit_rate']:.0%} of reads hitting L2"
    else:
        what = f"L2 serves {way} at {traffic[f'{way[:-1]}_bytes'] / run_us / 1e6:.2f} TB/s"
        rest = f", while HBM is at {needs['HBM'] / run_us:.0%} of its own"
    return Bound("GM", name, f"GM: {what}, {min(load, 1):.0%} of its limit{rest}.", (name,))


def _busy_pipe(record: Record, total: PipeTotal) -> Bound:
    on_pipe = [instr for instr in record.instrs if instr.pipe == total.pipe and instr.size_bytes]
    side = "vec" if total.unit % len(UNIT_NAMES) else "cube"
    busy = f"is busy for {total.busy_cycles / record.cycles:.0%} of the run"
    if total.pipe in _PIPE_TITLES or 2 * sum(i.uses_gm for i in on_pipe) < len(on_pipe):
        title = _PIPE_TITLES.get(total.pipe, f"the {side} side's {total.pipe} pipe")
        return Bound(total.pipe, "", f"{total.pipe}: {title} {busy}.", (total.pipe,))
    rates, gm = _gm_suspects(record, total, side), record.device.gm
    cause = next((rate for rate in rates if not _is_cleared(record, rate)), "")
    if cause == WINDOW:
        why = f"held back by its request window: a pipe has at most {gm.requests_in_flight:g} reads in flight"
    elif cause in ("L2", "HBM"):
        share = total.shared_cycles / total.busy_cycles
        why = f"{share:.0%} of that waiting for {cause} bandwidth that all cores share"
    else:
        why = "limited by the core's own path and its latency" if cause else "mostly with the latency of its transfers"
    return Bound("GM", total.pipe, f"GM: {side} {total.pipe} {busy}, {why}.", rates)


def _gm_suspects(record: Record, total: PipeTotal, side: str) -> tuple[str, ...]:
    """The pipe's totals do not tell a wait for a server from one for its window, but their rates do."""
    device, needs, traffic = record.device, least_us(record), record.traffic
    reads = total.pipe == Pipe.MTE2.value
    servers = {"L2": needs["L2 reads" if reads else "L2 writes"], "HBM": needs["HBM"]}
    if reads and (route := device.path("gm_to_ub" if side == "vec" else "gm_to_l1")):
        readers = sum(other.busy_cycles for other in record.pipes if other.pipe == total.pipe) / total.busy_cycles
        trip_cycles = route.latency_cycles + device.gm.hbm_latency_cycles * (1 - gm_traffic(record)["l2_hit_rate"])
        windows = traffic.read_bytes / readers / device.gm.max_request_bytes / device.gm.requests_in_flight
        servers[WINDOW] = windows * trip_cycles / device.clock_mhz
    shared = sorted((name for name in servers if servers[name]), key=servers.__getitem__, reverse=True)
    queues = total.shared_cycles > _QUEUEING * total.busy_cycles
    return (*shared, total.pipe) if queues else (total.pipe, *shared)


def _is_cleared(record: Record, rate: str) -> bool:
    """Whether a trial has doubled it, for next to no gain in the kernel's own time."""
    worth_us = LEAST_GAIN * (record.time_us - record.launch_us)
    return any(trial.rate == rate and record.time_us - trial.time_us < worth_us for trial in record.trials)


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


def contested_slots(record: Record, path: Path) -> list[tuple[str, int, int]]:
    """What the critical path waits to reuse more than once, the worst first: its name, slots and waits."""
    counts = Counter(wait[:2] for wait in reuse_waits(record, path.rows[~_at_full_barrier(record, path.rows)]))
    found = [(name, slots, waits) for (name, slots), waits in counts.items() if waits > 1]
    return sorted(found, key=lambda each: -each[2] / each[1])
