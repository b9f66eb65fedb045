"""Single values that the scalar unit reads from or writes to memory. S waits for each."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._device import Device
from .._isa.instr import Args, Instr, Trait
from .._isa.machine import Pipe, Side, Space
from .._isa.memory import Access, Memory, Place, Run
from .._isa.region import Region
from .base import Site, operation
from .casts import scalar_as, widen


def _access(site: Site, place: Place, *, writes: bool) -> tuple[Access, float]:
    scalar = site.device.scalar
    cycles = scalar.gm_access_cycles if place.space is Space.GM else scalar.ub_access_cycles
    return site.touch(place, Region([place.address], place.dtype.size), writes=writes), max(cycles, 1)


@operation(Side.BOTH, Trait.READS_SCALAR)
def get_value(site: Site, src: Place) -> Instr:
    access, cycles = _access(site, src, writes=False)

    def effect(memory: Memory) -> Run:
        if src.space is Space.GM:
            window = memory.window(src, (1,))
            return lambda offset: widen(window(offset)).item()
        view = memory.view(src, (1,))
        return lambda _: widen(view).item()

    return Instr(Pipe.S, cycles, 0, (access,), effect, src.dtype.size)


@operation(Side.VEC)
def set_value(site: Site, dst: Place) -> Instr:
    """Writes the one value in `data`. For GM the execution carries (offset, value)."""
    access, cycles = _access(site, dst, writes=True)

    def effect(memory: Memory) -> Run:
        if dst.space is Space.GM:
            window = memory.window(dst, (1,))
            return lambda data: np.copyto(window(data[0]), scalar_as(data[1], dst.dtype), "unsafe")
        view = memory.view(dst, (1,))
        return lambda data: np.copyto(view, scalar_as(data[0], dst.dtype), "unsafe")

    return Instr(Pipe.S, cycles, 0, (access,), effect, dst.dtype.size)


poll_value = replace(get_value, name="poll_value", traits=(Trait.READS_SCALAR, Trait.ACQUIRES))
store_uncached = replace(set_value, name="store_uncached", side=Side.BOTH, traits=(Trait.UNCACHED,))

_ATOMICS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "max": np.maximum,
    "min": np.minimum,
    "exchange": lambda _, new: new,
    "compare and swap": lambda old, expected, new: np.where(old == expected, new, old),
}


def _refuse_atomic(device: Device, _: Args) -> str | None:
    if device.registers is not None:
        return None
    return f"the scalar unit of {device.name} has no atomics. Put the value in UB, and store it with an atomic move"


@operation(Side.BOTH, Trait.READS_SCALAR, Trait.ACQUIRES, Trait.UNCACHED, refusal=_refuse_atomic)
def scalar_atomic(site: Site, dst: Place, kind: str) -> Instr:
    """Combines the values in `data` with the one in GM, and returns that one's bits."""
    access, cycles = _access(site, dst, writes=True)

    def effect(memory: Memory) -> Run:
        window = memory.window(dst, (1,))

        def run(data: tuple[Any, ...]) -> Any:
            view = window(data[0])
            bits = view.view(f"u{dst.dtype.size}").item()
            np.copyto(view, _ATOMICS[kind](widen(view), *(scalar_as(x, dst.dtype) for x in data[1:])), "unsafe")
            return bits

        return run

    return Instr(Pipe.S, cycles, 0, (access._replace(atomic=True),), effect, dst.dtype.size)
