"""Computes a launch's values, with the checks that need them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from .._diagnostics import Findings
from .._engine.streams import Streams
from .._ops.base import Instr, Run
from .._program.machine import Unit
from .._program.nodes import Buffer, calls
from .flags import report_raised_flags
from .nonfinite import overflow_probe, report_non_finite
from .ordering import Ordering
from .patterns import Patterns
from .replay import Replay
from .unwritten import Written
from .values import Bytes, Effects, Probe, Storage, nothing
from .watch import UbWatch


@dataclass(frozen=True, kw_only=True)
class Checks:
    """What to look for while computing values."""

    enabled: bool = True
    v_barriers: bool = False  # dependent V operations need a barrier between them
    poison: bool = False  # memory starts as 0xFF bytes, not zeros


@dataclass
class Values:
    gm: Mapping[Buffer, Bytes]
    reads: dict[Unit, list[Any]]


def compute_values(
    streams: Streams,
    fresh_gm: Callable[[int], dict[Buffer, Bytes]],
    checks: Checks,
    progress: Callable[[int], None] | None = None,
) -> Values:
    """`fresh_gm(fill)` gives GM as it is at launch, with workspaces full of that byte.

    Findings go to `streams.findings`. After a deadlock the values are partial; the timed pass raises.
    """
    fill = 0xFF if checks.poison else 0

    def fresh_storage() -> Storage:
        return Storage(streams.device, fresh_gm(fill), fill)

    storage, findings = fresh_storage(), streams.findings
    # The watch is the chip's own, so it works without our checks too.
    probes: list[Probe] = [UbWatch().probe] * any(call.op.name == "watch_ub" for call in calls(streams.program.body))
    if not checks.enabled:
        replay = Replay(streams, storage, probes, None, progress)
        replay.run()
        return Values(storage.gm, replay.reads)

    ordering, written = Ordering(streams, checks.v_barriers), Written(streams)
    # `written` comes last: it takes itself out, and would take any later probe with it.
    probes += [Patterns(streams).probe, overflow_probe(findings), written.probe]
    replay = Replay(streams, storage, probes, ordering.observer, progress)
    try:
        finished = replay.run()
    finally:
        ordering.report()
    if finished:
        outputs = {buffer: storage.gm[buffer] for buffer in streams.program.outputs}
        rerun = partial(_rerun, streams, fresh_storage)
        report_raised_flags(findings, replay.wiring)
        written.report_gaps()
        written.report_junk(outputs, rerun, fill)
        report_non_finite(findings, outputs, rerun, written.store_of)
    return Values(storage.gm, replay.reads)


def _rerun(
    streams: Streams, fresh_storage: Callable[[], Storage], probe_for: Callable[[Storage], Probe]
) -> Mapping[Buffer, Bytes] | None:
    """The values once more, with nothing printed and nothing that this pass finds reported."""
    storage = fresh_storage()
    findings, streams.findings = streams.findings, Findings()
    try:
        finished = Replay(streams, storage, (_silent, probe_for(storage))).run()
    finally:
        streams.findings = findings
    return storage.gm if finished else None


def _silent(_: Effects, instr: Instr, run: Run) -> Run:
    return run if instr.call.result is not None or any(access.writes for access in instr.accesses) else nothing
