"""What lets a tile kernel be checked: prints, assertions, and loads that say what they leave undefined."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._isa.instr import Instr, Operation
from .._isa.machine import Pipe, Side
from .._isa.memory import Memory, Place, Run
from .._isa.region import Region
from . import moves
from .base import Site, operation
from .fractals import Matrix
from .rows import Rows
from .transfer_cost import gm_move


class WholeTile(NamedTuple):
    """The `detail` of a load that may be clipped. What it does not write of `region` is undefined."""

    place: Place
    region: Region


def _into_whole_tile(load: Operation) -> Operation:
    def resolve(site: Site, dst: Place, unfilled: tuple[int, int] | None = None, **args: Any) -> Instr:
        """In L1, all but the first `unfilled` rows and columns were set to zero before."""
        instr: Instr = load.resolve(site, dst=dst, **args)
        if unfilled is None:
            instr.detail = WholeTile(dst, Region([dst.address], dst.buffer.slot_bytes))
        elif all(unfilled):
            instr.detail = WholeTile(dst, Matrix(dst, *unfilled, args["dst_rows"]).access(site, writes=True).region)
        return instr

    return replace(load, resolve=resolve)


@operation(Side.VEC)
def gm_to_ub_permuted(
    site: Site,
    dst: Place,
    src: Place,
    rows: int,
    cols: int,
    dst_strides: tuple[int, int],
    src_pitch: int,
    bypass_l2: bool,
) -> Instr:
    """Rows of GM, whose elements land `dst_strides` bytes apart. That it is as quick as a plain load is a guess."""
    site.check_counts(rows=rows, cols=cols, src_pitch=src_pitch)
    if not rows or not cols:
        return Instr(Pipe.MTE2)
    source = Rows(src, rows, cols, src_pitch)

    def effect(memory: Memory) -> Run:
        load, target = source.bind(memory), memory.view(dst, (rows, cols), dst_strides)
        return lambda offset: np.copyto(target, load(offset))

    written = Region.strided(dst.address, dst.dtype.size, *zip((rows, cols), dst_strides, strict=True))
    accesses = source.access(site, writes=False), site.touch(dst, written, writes=True)
    return gm_move(site, Pipe.MTE2, source.transfer("gm_to_ub", writes=False, bypass_l2=bypass_l2), accesses, effect)


tile_to_ub, tile_to_l1, tile_to_ub_permuted = map(_into_whole_tile, (moves.gm_to_ub, moves.gm_to_l1, gm_to_ub_permuted))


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
