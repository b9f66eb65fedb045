"""Single values that the scalar unit reads from or writes to memory. S waits for each."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._device import Device
from .._isa.instr import Args, Instr, Trait
from .._isa.machine import Pipe, Side, Space
from .._isa.memory import Effect, Memory, Place, Run
from .._isa.region import Region
from .base import Site, operation
from .casts import scalar_as, widen


def _touching(site: Site, place: Place, effect: Effect, *, writes: bool, atomic: bool = False) -> Instr:
    scalar, in_gm = site.device.scalar, place.space is Space.GM
    cached = in_gm and scalar.cache_bytes > 0 and not {Trait.ACQUIRES, Trait.UNCACHED} & {*site.source.op.traits}
    cycles = scalar.cache_hit_cycles if cached else scalar.gm_access_cycles if in_gm else scalar.ub_access_cycles
    site.rated_by.add("scalar.gm_access_cycles" if in_gm else "scalar.ub_access_cycles")
    access = site.touch(place, Region([place.address], place.dtype.size), writes=writes, atomic=atomic)
    return Instr(Pipe.S, max(cycles, 1), 0, (access,), effect, place.dtype.size, cached=cached)


@operation(Side.BOTH, Trait.READS_SCALAR)
def get_value(site: Site, src: Place) -> Instr:

    def effect(memory: Memory) -> Run:
        if src.space is Space.GM:
            window = memory.window(src, (1,))
            return lambda offset: widen(window(offset)).item()
        view = memory.view(src, (1,))
        return lambda _: widen(view).item()

    return _touching(site, src, effect, writes=False)


@operation(Side.VEC)
def set_value(site: Site, dst: Place) -> Instr:
    """Writes the one value in `data`. For GM the execution carries (offset, value)."""

    def effect(memory: Memory) -> Run:
        if dst.space is Space.GM:
            window = memory.window(dst, (1,))
            return lambda data: np.copyto(window(data[0]), scalar_as(data[1], dst.dtype), "unsafe")
        view = memory.view(dst, (1,))
        return lambda data: np.copyto(view, scalar_as(data[0], dst.dtype), "unsafe")

    return _touching(site, dst, effect, writes=True)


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

    def effect(memory: Memory) -> Run:
        window = memory.window(dst, (1,))

        def run(data: tuple[Any, ...]) -> Any:
            view = window(data[0])
            bits = view.view(f"u{dst.dtype.size}").item()
            np.copyto(view, _ATOMICS[kind](widen(view), *(scalar_as(x, dst.dtype) for x in data[1:])), "unsafe")
            return bits

        return run

    return _touching(site, dst, effect, writes=True, atomic=True)
