"""Computes a launch's values, with the checks that need them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from .._diagnostics import Findings
from .._isa.instr import Instr, Trait
from .._isa.machine import Unit
from .._isa.memory import Buffer, Bytes, Run
from .._workload.protocol import Workload
from .flags import report_raised_flags
from .fractal_order import FractalOrder
from .nonfinite import overflow_probe, report_non_finite
from .ordering import Ordering
from .packing import Packings
from .patterns import Patterns
from .replay import Replay
from .twins import Twins
from .unit_flag import UnitFlags
from .unwritten import Written
from .values import Effects, Probe, Storage, as_run, nothing, vetting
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
    workload: Workload,
    fresh_gm: Callable[[int], dict[Buffer, Bytes]],
    checks: Checks,
    progress: Callable[[int], None] | None = None,
) -> Values:
    """`fresh_gm(fill)` gives GM as it is at launch, with workspaces full of that byte.

    Findings go to `workload.findings`. After a deadlock the values are partial; the timed pass raises.
    """
    fill = 0xFF if checks.poison else 0

    def fresh_storage() -> Storage:
        return Storage(workload.device, fresh_gm(fill), fill)

    storage, findings = fresh_storage(), workload.findings
    # The watch is the chip's own, so it works without our checks too.
    probes: list[Probe] = [as_run(UbWatch().probe)] * workload.facts.watches_ub
    if not checks.enabled:
        replay = Replay(workload, storage, probes, None, progress)
        replay.run()
        return Values(storage.gm, replay.reads)

    def is_clean(core: int) -> bool:
        return replay.has_ended(core) and findings.count() == known and not (ordering.races.log or written.has_junk)

    twins = Twins(workload, is_clean)
    known = findings.count()
    ordering, written = Ordering(workload, checks.v_barriers, twins), Written(workload, twins)
    unit_flags = UnitFlags(findings)
    probes += [twins.spared(Packings(findings).probe), FractalOrder(workload).probe, unit_flags.probe]
    # `written` comes last: it takes itself out, and would take any later probe with it.
    probes += [Patterns(workload).probe, overflow_probe(findings), vetting(findings)]
    probes.append(as_run(written.probe))
    replay = Replay(workload, storage, probes, ordering.observer, progress)
    try:
        finished = replay.run()
    finally:
        ordering.report()
    if finished:
        outputs = {buffer: storage.gm[buffer][: buffer.data_bytes] for buffer in workload.outputs}
        rerun = partial(_rerun, workload, fresh_storage)
        report_raised_flags(findings, replay.wiring)
        unit_flags.report_left()
        written.report_gaps()
        written.report_junk(outputs, rerun, fill)
        report_non_finite(workload, outputs, rerun, written.store_of)
    return Values(storage.gm, replay.reads)


def _rerun(
    workload: Workload, fresh_storage: Callable[[], Storage], probe_for: Callable[[Storage], Probe]
) -> Mapping[Buffer, Bytes] | None:
    """The values once more, with nothing printed and nothing that this pass finds reported."""
    storage = fresh_storage()
    resolver = workload.resolver
    findings, resolver.findings = resolver.findings, Findings()
    try:
        finished = Replay(workload, storage, (_silent, probe_for(storage))).run()
    finally:
        resolver.findings = findings
    return storage.gm if finished else None


def _silent(_: Effects, instr: Instr, run: Run) -> Run:
    matters = Trait.READS_SCALAR in instr.traits or Trait.SETS_SPECIAL in instr.traits
    return run if matters or any(access.writes for access in instr.accesses) else nothing
