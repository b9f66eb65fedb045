"""A run's verdict, in a few plain lines:

    Bound by V: the vector pipe is busy for 71% of the run. The launch takes 26% of the time.
    Quicker when tried:
      blocks=16: 27.84 us, 4% less
    With V twice as fast it would take 22.10 us, 24% less.
    Stages that cost most on the critical path:
       52%  softmax (V)

The first line is diagnosis. Every gain is that of a trial in the record, so a run without trials promises none.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._diagnostics import short_name
from .._record.record import Record, Trial
from .bounds import LEAST_GAIN, WINDOW, Bound, core_cycles, find_bound, slack
from .stages import Stage, costly_stages
from .waits import Path, critical_rows

_LAUNCH_BOUND, _LAUNCH_NAMED = 0.5, 0.2  # shares of the time
LITTLE_SLACK = 0.1
_MOST_LINES = 3
_DOUBLED = {
    "HBM": "twice the HBM bandwidth",
    "L2": "twice the L2 bandwidth",
    WINDOW: "twice the `gm.requests_in_flight`",
}
# What a kernel's author can do that has the effect of a higher rate.
_MENDS = {
    "M": "Use fewer mmads, less padding or a narrower type",
    "V": "Use fewer or cheaper vector operations",
    "MTE1": "Reuse each load more, with larger L0 tiles",
    "S": "Use fewer, larger instructions",
    "HBM": "Move fewer bytes, or reuse them while they are in L2",
    "L2": "Move fewer bytes through GM",
    WINDOW: "Move fewer bytes on each core",
}


class Hotspot(NamedTuple):
    file: str
    line: int
    source: str
    share: float  # of the critical path


class Advice(NamedTuple):
    """A change that was tried, and gained at least 2%."""

    text: str
    time_us: float
    gain: float  # as a share of the run's `time_us`
    keys: dict[str, Any]  # to give the model beside the caller's own; None leaves one of those out
    slots: tuple[str, ...]  # the buffers and mutexes to give another slot


@dataclass(frozen=True)
class Verdict:
    """`bound` is a pipe's name, "GM", "launch", "barrier", "slot", "latency" or "none".

    `subject` names the buffer or mutex of a slot. `advice` has the best first, and `remarks` say what else the trials
    showed. `stages` are given for a model that names them.
    """

    bound: str
    subject: str
    summary: str
    hotspots: tuple[Hotspot, ...]
    advice: tuple[Advice, ...] = field(default=(), hash=False)
    remarks: tuple[str, ...] = ()
    stages: tuple[Stage, ...] = ()

    def __str__(self) -> str:
        advice = [f"  {each.text}: {_outcome(each.time_us, each.gain)}" for each in self.advice]
        costly = [f"  {stage.share:4.0%}  {stage.name} ({', '.join(stage.pipes)})" for stage in self.stages] or [
            f"  {h.share:4.0%}  {short_name(h.file)}:{h.line}  {h.source}" for h in self.hotspots
        ]
        heading = f"{'Stages' if self.stages else 'Lines'} that cost most on the critical path:"
        tried = [*["Quicker when tried:"] * bool(advice), *advice, *self.remarks]
        return "\n".join([self.summary, *tried, *[heading] * bool(costly), *costly])

    __repr__ = __str__


def judge(record: Record) -> Verdict:
    if not record.cycles:
        return Verdict("none", "", "The kernel does no work.", ())
    path = critical_rows(record)
    bound, advice = find_bound(record, path), _advice(record)
    name, subject = ("launch", "") if is_launch_bound(record) else bound[:2]
    remarks = (*([] if advice else _why_no_advice(record)), *_limits(record))
    stages = tuple(stage for stage in costly_stages(record, path)[:_MOST_LINES] if stage.share >= 0.01)
    return Verdict(name, subject, _summary(record, bound), _hotspots(record, path), advice, remarks, stages)


def is_launch_bound(record: Record) -> bool:
    return record.launch_us >= _LAUNCH_BOUND * record.time_us


def _summary(record: Record, bound: Bound) -> str:
    text, share = f"Bound by {bound.text}", record.launch_us / record.time_us
    if is_launch_bound(record):
        return f"Bound by the launch: it takes {share:.0%} of the time. The rest is bound by {bound.text}"
    if share >= _LAUNCH_NAMED:
        text += f" The launch takes {share:.0%} of the time."
    cores, active = record.device.cube_cores, len(record.active_cores)
    mean_cycles = np.mean([core_cycles(record, core) for core in record.active_cores])
    if active < cores:
        text += f" Only {active} of {cores} cores {'has' if active == 1 else 'have'} work."
    elif mean_cycles < 0.9 * record.cycles:
        text += f" The load is uneven: the average core ends at {mean_cycles / record.cycles:.0%} of the run."
    return text


def _outcome(time_us: float, gain: float) -> str:
    return f"{time_us:,.2f} us, {gain:.0%} less"


def _gains(record: Record) -> list[tuple[Trial, float]]:
    """The trials that are worth a word, the best first."""
    gains = ((trial, 1 - trial.time_us / record.time_us) for trial in record.trials)
    return sorted((pair for pair in gains if pair[1] >= LEAST_GAIN), key=lambda pair: -pair[1])


def _change(trial: Trial) -> str:
    if trial.slots:
        return f"another slot in {' and in '.join(f'`{name}`' for name in trial.slots)}"
    if None in trial.keys.values():
        return f"leave out {', '.join(trial.keys)}"
    return " ".join(f"{key}={int(value) if isinstance(value, bool) else value}" for key, value in trial.keys.items())


def _advice(record: Record) -> tuple[Advice, ...]:
    best: dict[tuple[str, ...], Advice] = {}  # one for each key
    for trial, gain in _gains(record):
        if not (trial.rate or trial.lacks):
            advice = Advice(_change(trial), trial.time_us, gain, dict(trial.keys), trial.slots)
            best.setdefault((*trial.keys, *trial.slots), advice)
    return tuple(best.values())[:_MOST_LINES]


def _why_no_advice(record: Record) -> list[str]:
    schedules = sum(bool(trial.keys) for trial in record.trials)
    slots = [trial for trial in record.trials if trial.slots and not trial.lacks]
    found = "the one that was tried is not" if schedules == 1 else f"none of the {schedules} tried is"
    if record.tried == "few":
        fullest, share = slack(record)
        if share <= LITTLE_SLACK:
            finding = (
                f"Little is left to gain unless {fullest} does less: overlap can save at most {max(share, 0.01):.0%}."
            )
        else:
            finding = (
                f"Of other schedules, {found} 2% quicker."
                if schedules
                else "No change was tried." * (not record.trials)
            )
        return [f"{finding} `--tries N` or `verdict(tries=N)` tries N changes, each a launch like this one.".strip()]
    if schedules:
        return [f"Little is left to gain from a nearby schedule: {found} 2% quicker. `tune` searches further."]
    return [f"Little is left to gain from {_change(slots[-1])}."] if slots else []


def _limits(record: Record) -> list[str]:
    """What gained, but takes another chip or another kernel."""
    gains, found = _gains(record), []
    for trial, gain in [pair for pair in gains if pair[0].lacks][:1]:
        found.append(f"With {_change(trial)} it would take {_outcome(trial.time_us, gain)}, but {trial.lacks}.")
    for trial, gain in [pair for pair in gains if pair[0].rate][:1]:
        outcome = (
            f"{_DOUBLED.get(trial.rate, f'{trial.rate} twice as fast')} it would take {_outcome(trial.time_us, gain)}"
        )
        mend = _MENDS.get(trial.rate, f"Move fewer bytes through {trial.rate}")
        # Whoever is shown stages sets keys, and does not rewrite the kernel.
        found.append(f"With {outcome}." if record.stages else f"{mend}: with {outcome}.")
    return found


def _hotspots(record: Record, path: Path) -> tuple[Hotspot, ...]:
    cycles: Counter[tuple[str, int, str]] = Counter()
    for number, total in enumerate(np.bincount(record.rows["instr"][path.rows], path.cycles)):
        if total:
            instr = record.instrs[number]
            cycles[instr.file, instr.line, instr.source] += int(total)
    return tuple(Hotspot(*where, total / cycles.total()) for where, total in cycles.most_common(_MOST_LINES))
