"""The bytes of every memory, and each instruction's effect on them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._device import Device
from .._diagnostics import Findings
from .._isa.instr import Instr
from .._isa.machine import Space, Unit
from .._isa.memory import REACH, Buffer, Bytes, Memory, Place, Run, capacity_bytes


def owner(unit: Unit, place: Place) -> Unit:
    """The unit whose on-chip memory `place` is in, when `unit` names it."""
    if place.space is not Space.UB:
        return Unit(unit.core, 0)
    return unit if place.lane is None else Unit(unit.core, 1 + place.lane)


class Storage:
    """All memories of a launch. On-chip ones appear on first use, filled with `fill`."""

    def __init__(self, device: Device, gm: Mapping[Buffer, Bytes], fill: int = 0) -> None:
        self.gm = gm
        self._device = device
        self._fill = fill
        self._on_chip: dict[tuple[Unit, Space], Bytes] = {}

    def bytes_of(self, unit: Unit, place: Place) -> Bytes:
        if place.space is Space.GM:
            return self.gm[place.buffer]
        key = owner(unit, place), place.space
        if key not in self._on_chip:
            # Views may span masked-off elements and padding rows past the end. Untouched pages cost nothing.
            size_bytes = capacity_bytes(self._device, place.space)
            memory = self._on_chip[key] = np.zeros(REACH * size_bytes + 4096, np.uint8)
            if self._fill:
                memory[:size_bytes] = self._fill
        return self._on_chip[key]


# Asked once for each instruction of each unit. It returns the effect, or a function to run in its place.
Probe = Callable[["Effects", Instr, Run], Run]


class Effects(dict[Instr, Run]):
    """Each instruction's effect, bound to one unit's memory."""

    def __init__(self, storage: Storage, unit: Unit, probes: Sequence[Probe]) -> None:
        self.unit = unit
        self.memory = Memory(lambda place: storage.bytes_of(unit, place), str(unit))
        self._probes = probes

    def __missing__(self, instr: Instr) -> Run:
        run = instr.effect(self.memory) if instr.effect else nothing
        for probe in self._probes:
            run = probe(self, instr, run)
        self[instr] = run
        return run


def nothing(_: Any) -> None:
    return None


def as_run(probe: Probe) -> Probe:
    """For a probe that goes by footprints: where addresses are data, it sees each execution once that has run."""

    def exact(effects: Effects, instr: Instr, run: Run) -> Run:
        if (narrowed := instr.as_run) is None:
            return probe(effects, instr, run)

        def then_look(payload: Any) -> None:
            run(payload)
            probe(effects, twin := narrowed(), nothing)(payload)
            effects.pop(twin, None)

        return then_look

    return exact


def vetting(findings: Findings) -> Probe:
    """Reports what instructions find wrong with the values that they are given."""

    def probe(effects: Effects, instr: Instr, run: Run) -> Run:
        if instr.vet is None:
            return run
        faults = instr.vet(effects.memory)

        def vetted(payload: Any) -> Any:
            for fault in faults(payload):
                findings.add(fault)
            return run(payload)

        return vetted

    return probe


# Computes the values again, under a probe made for the fresh storage. Gives GM, or None after a deadlock.
Rerun = Callable[[Callable[[Storage], Probe]], Mapping[Buffer, Bytes] | None]
