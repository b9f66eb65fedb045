"""What lets a tile kernel be checked: prints, assertions, and loads that say what they leave undefined."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from .._isa.instr import Instr, Operation
from .._isa.machine import Pipe, Side
from .._isa.memory import Memory, Place, Run
from .._isa.region import Region
from . import moves
from .base import Site, operation


class WholeTile(NamedTuple):
    """The `detail` of a load that may be clipped. What it does not write of `region` is undefined."""

    place: Place
    region: Region


def _into_whole_tile(load: Operation) -> Operation:
    def resolve(site: Site, dst: Place, **args: Any) -> Instr:
        instr: Instr = load.resolve(site, dst=dst, **args)
        instr.detail = WholeTile(dst, Region([dst.address], dst.buffer.slot_bytes))
        return instr

    return replace(load, resolve=resolve)


tile_to_ub, tile_to_l1 = map(_into_whole_tile, (moves.gm_to_ub, moves.gm_to_l1))


@operation(Side.VEC)
def device_print(site: Site, items: tuple[Any, ...], sep: str, end: str) -> Instr:
    """Each item is text, None for the next value in `data`, or a UB tile as (place, shape)."""
    tiles = [item for item in items if isinstance(item, tuple)]
    accesses = tuple(
        site.strided(place, place.dtype.bytes_of(math.prod(shape)), writes=False) for place, shape in tiles
    )

    def effect(memory: Memory) -> Run:
        def run(data: tuple[float, ...]) -> None:
            values = iter(data)
            shown = (memory.view(*i) if isinstance(i, tuple) else next(values) if i is None else i for i in items)
            print(*shown, sep=sep, end=end)

        return run

    return Instr(Pipe.S, 1, 0, accesses, effect)


@operation(Side.BOTH)
def device_assert(site: Site, holds: bool, code: str, message: str) -> Instr:
    if not holds:
        site.fail(code, message)
    return Instr(Pipe.S)


check = replace(device_assert, name="check")  # one that the lowering adds
