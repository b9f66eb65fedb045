"""Single values that the scalar unit reads from or writes to memory. S waits for each."""

import numpy as np

from .._isa.instr import Instr, Trait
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
