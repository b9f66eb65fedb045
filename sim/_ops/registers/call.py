"""A call of a register function, as one operation on V."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from ..._device import Device
from ..._diagnostics import Findings, KernelError, kernel_error
from ..._isa.advice import Advice
from ..._isa.instr import Args, Instr, Operation
from ..._isa.machine import BLOCK_BYTES, Pipe, Side, align
from ..._isa.memory import Access, Array, Memory, Place, Run
from ..._isa.region import Region
from ..base import Site
from ..indexed import narrow_by
from .cost import issue_cycles, most_live
from .evaluate import Evaluator
from .forms import check_simulated, forms
from .inspect import Inspector
from .ordering import link_accesses, report_races
from .routine import Event, Routine
from .unroll import Window, unroll

SQUEEZED = "squeezed bytes"  # the special register that counts them


def _unit_of(device: Device) -> str:
    """What a call's cost depends on. A what-if gives the same routine another chip."""
    return device.model_dump_json(include={"registers", "vector"})


class _Analysis:
    """All that calls share when they execute the same, whichever slots and scalars they are given."""

    def __init__(self, site: Site, routine: Routine, events: Sequence[Event], windows: Sequence[Window]) -> None:
        device, registers, findings, where = site.device, site.device.registers, Findings(), site.source.location
        assert registers
        steps = unroll(routine, events, windows, device, findings)
        self.footprints = link_accesses(steps)
        self.doubts = report_races(steps, registers.window, findings)
        self.overhangs = {s.instruction: s.transfer for s in steps[::-1] if s.transfer and s.transfer.overhang}
        shape = tuple((s.instruction, s.starts_pass, s.transfer and s.transfer.blk_stride, *s.behind) for s in steps)
        if (key := (shape, _unit_of(device))) not in routine.cycles:
            routine.cycles[key] = registers.startup_cycles + issue_cycles(steps, device, registers)
            if (live := most_live(steps)) > registers.count:
                message = (
                    f"{routine.name} keeps {live} registers alive, but {device.name} has {registers.count}. The "
                    "compiler would spill some to UB, and that time is not counted. Work on fewer at once"
                )
                findings.report("limit", "note", message, where)
        self.hold_cycles, self.latency_cycles = routine.cycles[key], registers.drain_cycles
        self.findings = findings.collect()
        # Built on first use, since a run without values needs none.
        self.evaluator = functools.cache(lambda: Evaluator(routine, steps, device))


def _arenas(
    views: Sequence[Place], reaches: Mapping[int, int], ub_bytes: int
) -> tuple[list[tuple[int, int]], tuple[Window, ...]]:
    """The disjoint stretches of UB that hold the views' allocations, and each view within its own."""
    slots = [(view.slot_end - view.buffer.slot_bytes, view.slot_end) for view in views]
    ends = [min(align(view.address + reaches.get(i, 0), BLOCK_BYTES), ub_bytes) for i, view in enumerate(views)]
    merged: list[tuple[int, int]] = []
    for low, high in sorted((low, max(high, end)) for (low, high), end in zip(slots, ends, strict=True)):
        if merged and low < merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], high)
        else:
            merged.append((low, high))
    homes = [next(arena for arena in merged if arena[0] <= low and high <= arena[1]) for low, high in slots]
    arenas = list(dict.fromkeys(homes))  # numbered by first use, so that other slots give the same windows
    windows = tuple(
        Window(
            view.buffer.name,
            arenas.index(home),
            *(view.address - home[0], low - home[0], high - home[0], _row(view)),
            max(high, end * view.buffer.size_is_advice) - home[0],
        )
        for view, (low, high), home, end in zip(views, slots, homes, ends, strict=True)
    )
    return arenas, windows


def _row(view: Place) -> int:
    """The bytes in a row of its buffer."""
    return max(view.buffer.dtype.bytes_of(view.buffer.shape[-1]), 1)


def _resolve(site: Site, routine: Routine, views: tuple[Place, ...], steering: tuple[float, ...]) -> Instr:
    arenas, windows = _arenas(views, routine.reaches, site.device.ub_bytes)
    try:
        check_simulated(routine.instructions)
        key = routine.events(steering, site.source.location), windows
        known = key, _unit_of(site.device)
        analysis = routine.analyses.get(known) or routine.analyses.setdefault(known, _Analysis(site, routine, *key))
    except KernelError as error:
        (inner,) = error.diagnostics
        raise kernel_error(inner.code, inner.message, *inner.locations, site.source.location) from None
    site.findings += analysis.findings
    site.rated_by.add("registers")
    if any(part.indexed for part in analysis.footprints):
        site.rated_by.add("vector.repeat_cycles.gather")
    accesses = []
    for (view, dtype, writes, _), region in analysis.footprints.items():
        moved = Region(region.starts + arenas[windows[view].arena][0], region.ends - region.starts)
        accesses.append(Access(views[view]._replace(dtype=dtype), moved, writes))

    def effect(memory: Memory) -> Run:
        own = [memory.bytes_of(views[0])[low:high] for low, high in arenas]
        run = functools.partial(analysis.evaluator().run, own, steering)
        if not routine.counts:
            return run
        evaluator, counter, kept = analysis.evaluator(), routine.counts, memory.special[SQUEEZED].view(np.int64)
        last = max(number for number, step in enumerate(evaluator.steps) if step.instruction.dst is counter)

        def counting(data: tuple[float, ...]) -> None:
            run((*data, int(kept[0])))
            kept[0] = evaluator.values(counter, [last])[0, 1]

        return counting

    size_bytes = sum(access.region.size_bytes for access in accesses)
    inspector = Inspector(routine, steering, analysis.evaluator, analysis.overhangs, analysis.doubts)
    instr = Instr(
        Pipe.V,
        analysis.hold_cycles,
        analysis.latency_cycles,
        tuple(accesses),
        effect,
        size_bytes,
        detail=inspector,
    )
    indexed = {i: part for i, part in enumerate(analysis.footprints) if part.indexed}

    def picked() -> dict[int, Array]:
        found = inspector.picked()
        return {i: found[part] + arenas[windows[part.view].arena][0] for i, part in indexed.items()}

    return narrow_by(instr, picked) if indexed else instr


def _refusal(device: Device, _: Args) -> str | None:
    if device.registers and device.registers.enabled:
        return None
    return f"{device.name} has no register vector unit, {Advice.NO_REGISTERS()}"


def function_call(name: str) -> Operation:
    """The operation for calls of the function `name`, which is also what the trace calls them."""
    return Operation(
        name, Side.VEC, _resolve, _refusal, forms=lambda args: forms(args["routine"].instructions), targets=("views",)
    )
