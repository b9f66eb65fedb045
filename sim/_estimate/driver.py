"""Counts, plans, simulates the shortened program and scales its totals; or simulates exactly."""

from dataclasses import replace

import numpy as np

from .._diagnostics import KernelError, kernel_error
from .._engine.gm import Traffic
from .._engine.run import Progress as Report
from .._engine.run import TimedRun, Timing
from .._engine.trace import TraceFilter
from .._isa.machine import UNIT_NAMES, Pipe, Unit
from .._streams.workload import ProgramWorkload
from .._workload.protocol import Reads, Workload, replaying
from .coverage import unseen_pass
from .fit import Skipped, Work, joints
from .misses import KnownMisses, Misses
from .plan import Plan
from .progress import Progress
from .script import Script, Unbalanced, balance, write_scripts
from .skim import Allowance, TooLong, Unsafe
from .work import Census

# What the shortened run aims to cost, as `Census.cost` counts it. A run of up to twice this is exact.
DETAIL = 150_000
_MOST_DETAIL = 8_000_000  # a script is held in memory
_COUNTED_PASSES = 20_000_000
_UNEVEN = 1.2
_ATTEMPTS = 6  # at mending a plan
# While the samples' scatter leaves more doubt than this, the run is repeated with more detail.
_MOST_DOUBT, _GROWTH, _ROUNDS = 0.012, 4, 3


def estimate(workload: Workload, reads: Reads, keep: TraceFilter, warm_l2: bool, progress: Report | None) -> Timing:
    try:
        if timing := _extrapolate(workload, keep, warm_l2, progress):
            return timing
        unsafe = None
    except TooLong as error:
        message = f"{error.reason}, and they are too many for max_iterations. Check its bounds, or raise that"
        raise kernel_error("limit", message, *error.locations) from None
    except Unsafe as error:
        unsafe = error
    try:
        timing = TimedRun(workload, keep, warm_l2).run(workload.open(replaying(reads)), progress)
    except KernelError as error:
        if unsafe is None or error.diagnostics[0].code != "limit":
            raise
        if isinstance(unsafe.__cause__, KernelError):
            raise unsafe.__cause__ from None
        _note(workload, unsafe)
        advice = error.diagnostics[0].message.replace('use mode="estimate" or ', "")
        raise KernelError([replace(error.diagnostics[0], message=advice)]) from None
    if unsafe and timing.instructions > DETAIL:
        _note(workload, unsafe)
    return timing


def _note(workload: Workload, unsafe: Unsafe) -> None:
    message = f"the run cannot be extrapolated, so all of it is simulated: {unsafe.reason}"
    workload.findings.report("estimate", "note", message, *unsafe.locations)


def _extrapolate(workload: Workload, keep: TraceFilter, warm_l2: bool, report: Report | None) -> Timing | None:
    """None if the run is short."""
    if not isinstance(workload, ProgramWorkload):
        raise Unsafe("its language is recorded one instruction at a time, so its loops are not known")
    if steering := workload.facts.steering:
        raise Unsafe("the value read here steers a loop, a branch or an address", steering[0].location)
    if not workload.units:
        return None
    try:
        census = Census(workload, Allowance(max(workload.max_iterations, _COUNTED_PASSES)))
    except (KernelError, ArithmeticError, ValueError) as error:  # the exact run says what is wrong, and where
        raise Unsafe(f"its work could not be counted ({error})") from error
    if census.cost <= 2 * DETAIL:
        return None
    budget = DETAIL
    for _ in range(_ROUNDS):
        plan = Plan(workload, census, budget)
        try:
            timing, doubt = _shortened(workload, census, plan, warm_l2, report)
        except ArithmeticError as error:
            raise Unsafe(f"an address could not be worked out ({error})") from error
        if _drifts_through_l2(workload, timing):
            cause = "the cores' work is uneven and what they reuse overflows L2, so the misses depend on how they drift"
            if census.cost <= _MOST_DETAIL:
                raise Unsafe(cause, *plan.locations)
            workload.findings.report("estimate", "note", f"the estimate may be 10% out: {cause}", *plan.locations)
        budget = int(_GROWTH * max(budget, plan.cost()))
        if doubt <= _MOST_DOUBT or budget > _MOST_DETAIL:
            break
        if budget > 2 * census.cost:
            raise Unsafe("the times of its passes vary too much", *plan.locations)
    if doubt > _MOST_DOUBT:
        message = f"the times of the sampled passes vary so much that the estimate may be {2 * doubt:.0%} out"
        workload.findings.report("estimate", "note", message, *plan.locations)
    return _kept(timing, keep)


def _drifts_through_l2(workload: ProgramWorkload, timing: Timing) -> bool:
    """L2 is followed in the order of nominal work, which uneven cores leave."""
    read = {instr.gm.buffer for instr in workload.instrs if instr.gm and not instr.gm.writes and not instr.gm.bypass_l2}
    fetched_again = timing.traffic.hbm_read_bytes > _UNEVEN * sum(buffer.slot_bytes for buffer in read) > 0
    return fetched_again and timing.cycles > _UNEVEN * float(np.mean(list(timing.unit_cycles.values())))


def _shortened(
    workload: ProgramWorkload, census: Census, plan: Plan, warm_l2: bool, report: Report | None
) -> tuple[Timing, float]:
    """The estimate with all its rows, and its relative standard error."""
    work = Work(workload, census)
    scripts = _scripts(workload, census, plan, work)
    progress = Progress(workload, census, plan, scripts)
    misses = Misses(workload, census, scripts, progress, warm_l2)
    run = TimedRun(workload, TraceFilter(), warm_l2=False)
    run.chip.memory.l2 = KnownMisses()  # type: ignore[assignment]
    try:
        short = run.run({unit: iter(script.items) for unit, script in scripts.items()}, report)
    except KernelError as error:
        raise Unsafe("the shortened run failed", *error.diagnostics[0].locations[:1]) from error
    misses.learn(run.chip.memory)
    skipped = Skipped(workload, work, plan, scripts, progress, misses, short.rows)
    timing = _scaled(workload, short, census, scripts, skipped, misses)
    for script in scripts.values():
        script.items.clear()  # far quicker than leaving them to the collector
    # Samples that came out smaller than planned, as the short tasks under a mask do, say less about the rest.
    shortfall = max(plan.cost() / census.cost / (timing.simulated_fraction or 1), 1)
    return timing, shortfall * skipped.doubt_cycles / (timing.cycles or 1)


def _scripts(workload: ProgramWorkload, census: Census, plan: Plan, work: Work) -> dict[Unit, Script]:
    """Scripts whose flags balance and whose samples show every kind of pass. Mends the plan until they do."""
    whole = sum(work.of_counts(group, [census.counts[unit] for unit in group]).max() for group in plan.groups)
    for attempt in range(1, _ATTEMPTS + 1):
        if plan.cost() > min(0.8 * census.cost, _MOST_DETAIL):
            raise plan.obstacle()
        scripts = write_scripts(workload, census, plan, _COUNTED_PASSES)
        try:
            balance(scripts, census, plan, workload.cores)
        except Unbalanced as error:
            if attempt == _ATTEMPTS:
                raise
            plan.revise(error.rule)
            continue
        found = joints(plan, scripts).items()
        unseen = {rule: n for rule, roles in found if (n := unseen_pass(roles, rule, work, census, whole)) is not None}
        if not unseen:
            return scripts
        for rule, number in unseen.items():
            rule.forced.add(number)
    loops = (loop.location for rule in unseen for loop in rule.loops.values())
    raise Unsafe("this loop's passes are of too many kinds to sample", *loops)


def _scaled(
    workload: ProgramWorkload,
    short: Timing,
    census: Census,
    scripts: dict[Unit, Script],
    skipped: Skipped,
    misses: Misses,
) -> Timing:
    unit_cycles = {unit: cycles + skipped.cycles[unit] for unit, cycles in short.unit_cycles.items()}
    # No run is over before HBM has moved its misses.
    slower = max(misses.busy_cycles / max(unit_cycles.values(), default=1), 1)
    unit_cycles = {unit: round(cycles * slower) for unit, cycles in unit_cycles.items()}
    cycles, scalar = max(unit_cycles.values(), default=0), workload.device.scalar
    busy = {key: min(own + skipped.busy_cycles[key], cycles) for key, own in short.busy_cycles.items()}
    stalled = dict.fromkeys(scripts, 0)
    for (unit, _, _), held in short.scalar_stalls.items():
        stalled[unit] += held
    stall_scale = {}
    for unit, script in scripts.items():
        count = sum(skip.count for skip in script.skips)
        issued, operations, own = (census.ledger.field(count, name) for name in ("issued", "scalar ops", Pipe.S))
        added = round(issued * scalar.issue_cycles + operations * scalar.op_cycles + own)
        busy[unit, Pipe.S] = min(short.busy_cycles[unit, Pipe.S] + added, cycles)
        stall_scale[unit] = 1 + max(skipped.cycles[unit] - added, 0) / (stalled[unit] or 1)
    read_bytes, write_bytes = (census.ledger.moved_bytes(census.total, writes) for writes in (False, True))
    return replace(
        short,
        cycles=cycles,
        busy_cycles=busy,
        shared_cycles={k: min(own + skipped.shared_cycles[k], busy[k]) for k, own in short.shared_cycles.items()},
        unit_cycles=unit_cycles,
        scalar_stalls={key: round(held * stall_scale[key[0]]) for key, held in short.scalar_stalls.items()},
        traffic=Traffic(read_bytes, write_bytes, misses.hbm_read_bytes, misses.hbm_write_bytes),
        flops=census.sum("flops"),
        instructions=census.sum("instructions"),
        simulated_fraction=short.instructions / (census.sum("instructions") or 1),
    )


def _kept(timing: Timing, keep: TraceFilter) -> Timing:
    rows, handovers = timing.rows, timing.handovers
    chosen = (rows["end"] > keep.start_cycle) & (rows["start"] < keep.end_cycle)
    if keep.cores is not None:
        chosen &= np.isin(rows["unit"] // len(UNIT_NAMES), list(keep.cores))
    renumbered = np.r_[np.where(chosen, np.cumsum(chosen) - 1, -1), -1]
    rows, handovers = rows[chosen], handovers[chosen[handovers["giver"]]]
    rows["pred"], handovers["giver"] = renumbered[rows["pred"]], renumbered[handovers["giver"]]
    return replace(timing, rows=rows, handovers=handovers, untraced_ends={})
