"""Turns uses of operations into instructions. Every front end goes through here, and so through the same rules."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from .._device import Device
from .._diagnostics import Findings, KernelError, Location
from .._isa.advice import Advice
from .._isa.instr import WORK, Args, Instr, Source, Use
from .._isa.machine import Pipe, Side, Space
from .._isa.memory import Buffer
from .._isa.operands import operands
from .._isa.rules import Objection, rules_for
from .._ops.base import Site
from .hazards import Hazards

# How many times as fast some pipes are than the device says. Their latencies stay.
Speedups = Mapping[Pipe, float]


class Resolver:
    """One for a launch. It settles an instruction's legality, cost, footprint, effect and hazards, once."""

    def __init__(self, device: Device, speedups: Speedups | None = None) -> None:
        self.device = device
        self.findings = Findings()
        self.instrs: list[Instr] = []
        self.uses: list[Use] = []  # that each of `instrs` came from
        self.rated_by: set[str] = set()  # see `Site`
        self.hazards = {side: Hazards() for side in (Side.CUBE, Side.VEC)}
        self._speedups = speedups or {}
        self._rules = rules_for(device)
        self._objections: set[tuple[Location, str]] = set()
        self._known: dict[tuple[Any, ...], Instr] = {}

    def instr(self, source: Source, args: Args) -> Instr:
        """Equal inputs give the same object. `source` names one side, and a GM operand has address 0."""
        key = source, *args.items()
        return self._known.get(key) or self._known.setdefault(key, self._add(source, args))

    def vet(self, source: Source, args: Args) -> bool:
        """Reports what the device has against a use, once, and says whether it can run all the same.

        Its sizes and addresses need not be known.
        """
        op = source.op
        if op.refusal and (reason := op.refusal(self.device, args)):
            found = [(Objection("error", reason), source.location)]
        else:
            verdicts = ((self._rules.against(form), form.location) for form in (op.forms(args) if op.forms else ()))
            found = [(objection, where or source.location) for objection, where in verdicts if objection]
        for (severity, text), where in found:
            if (where, text) not in self._objections:
                self._objections.add((where, text))
                self.findings.report("unsupported", severity, f"{source.name}: {text}", where)
        return all(objection.severity != "error" for objection, _ in found)

    def costed(self, source: Source, args: Args) -> Instr:
        """An instruction that is only looked at: it gets no number, and what it finds is not reported."""
        site = Site(self.device, source)
        instr = source.op.resolve(site, **args)
        instr.source, instr.findings = source, tuple(site.findings)
        self.rated_by |= site.rated_by
        instr.rated_cycles = instr.hold_cycles
        self._speed_up(instr)
        instr.latency_cycles = math.ceil(instr.latency_cycles)
        instr.is_work = instr.kind == WORK and bool(instr.hold_cycles or instr.latency_cycles)
        return instr

    def check_scratch(self, buffers: Iterable[Buffer]) -> None:
        """Once all instructions and buffers are known: whether some overwrite the top of UB while it is in use."""
        in_ub = (buffer for buffer in buffers if buffer.space is Space.UB)
        top = max(in_ub, key=lambda buffer: buffer.address + buffer.total_bytes, default=None)
        for instr in {instr.source: instr for instr in self.instrs if instr.scratch_bytes}.values():
            start_bytes = self.device.ub_bytes - instr.scratch_bytes
            if top and (end_bytes := top.address + top.total_bytes) > start_bytes:
                message = (
                    f"{instr.name}: {self.device.name} uses UB from byte {start_bytes:,} as scratch for this, but "
                    f"`{top.name}` reaches to byte {end_bytes:,}. {Advice.SCRATCH(bytes=instr.scratch_bytes)}"
                )
                self.findings.report("capacity", "warning", message, instr.location, top.location)

    def start_again(self, device: Device, speedups: Speedups) -> None:
        """Keeps the instructions for a chip that differs only in its rates, and forgets what the passes found."""
        self.device, self._speedups = device, speedups
        self.findings, self._objections = Findings(), set()
        for instr, use in zip(self.instrs, self.uses, strict=True):
            self.vet(*use)
            self._speed_up(instr)
            for finding in instr.findings:
                self.findings.add(finding)

    def end_pass(self) -> None:
        for hazards in self.hazards.values():
            hazards.release()

    def _speed_up(self, instr: Instr) -> None:
        factor = self._speedups.get(instr.pipe, 1) * (self.device.vector.rate_factor if instr.pipe is Pipe.V else 1)
        instr.hold_cycles = math.ceil(instr.rated_cycles / factor)

    def _add(self, source: Source, args: Args) -> Instr:
        if not self.vet(source, args):
            raise KernelError(self.findings.collect())
        instr = self.costed(source, args)
        targets = [operand.buffer for operand in operands(*map(args.get, source.op.targets))]
        for place, region, writes, _ in instr.accesses:
            assert not writes or place.buffer in targets, f"{instr.name} writes an argument that is not a target"
            if place.space is Space.GM:
                instr.last_offset = place.buffer.slot_bytes - place.buffer.spare_bytes * writes - region.high
        for finding in instr.findings:
            self.findings.add(finding)
        instr.number = len(self.instrs)
        self.instrs.append(instr)
        self.uses.append(Use(source, args))
        self.hazards[source.side].add(instr)
        return instr
