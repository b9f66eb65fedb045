"""Descending sorts of (float value, uint32 index) pairs. Equal values keep their order."""

from collections.abc import Callable, Sequence

import numpy as np

from .._isa.instr import Instr
from .._isa.machine import BLOCK_BYTES, DT, REPEAT_BYTES, Pipe, Side, ceil_div
from .._isa.memory import Array, Memory, Place, Run
from .base import Site, operation
from .vector_cost import vector_instr
from .walk import Lanes

_PAIR_BYTES = 8
_SORTED_AT_ONCE = 32


def _sort(
    site: Site,
    dst: Place,
    sources: Sequence[tuple[Place, int]],
    lists: int,
    pairs: int,
    as_pairs: Callable[[list[Array]], Array],
) -> Instr:
    """Writes `lists` lists of `pairs` pairs. `as_pairs` lays out the sources, given with their bytes, as words."""
    size_bytes = lists * pairs * _PAIR_BYTES
    if not size_bytes:
        return Instr(Pipe.V)
    accesses = [site.strided(place, size, writes=False, may_overrun=True) for place, size in sources]
    accesses.append(site.strided(dst, size_bytes, writes=True, may_overrun=True))

    def effect(memory: Memory) -> Run:
        views = [memory.view(place, (size // 4,), dtype=np.uint32) for place, size in sources]
        out = memory.view(dst, (lists, pairs, 2), dtype=np.uint32)

        def run(_: object) -> None:
            words = as_pairs(views).reshape(out.shape)
            order = np.argsort(-words[:, :, 0].view(np.float32), kind="stable")
            out[...] = np.take_along_axis(words, order[:, :, None], axis=1)

        return run

    written = dst.address + np.arange(ceil_div(size_bytes, REPEAT_BYTES) * 8).reshape(-1, 8) * BLOCK_BYTES
    return vector_instr(site, "sort", DT.float, [], written, accesses, effect)


@operation(Side.VEC)
def sort32(site: Site, dst: Place, src: Place, indices: Place, repeat: int) -> Instr:
    """Each repeat pairs 32 values with 32 indices, and sorts the pairs."""
    size_bytes = Lanes(site, _SORTED_AT_ONCE, repeat).repeat * _SORTED_AT_ONCE * 4
    sources = (src, size_bytes), (indices, size_bytes)
    return _sort(site, dst, sources, repeat, _SORTED_AT_ONCE, lambda views: np.stack(views, axis=1))


@operation(Side.VEC)
def mergesort4(site: Site, dst: Place, src: Place, length: int, repeat: int) -> Instr:
    """Each repeat merges four adjacent lists of `length` pairs."""
    site.check_counts(length_per_seq=length)
    size_bytes = Lanes(site, _SORTED_AT_ONCE, repeat).repeat * 4 * length * _PAIR_BYTES
    return _sort(site, dst, [(src, size_bytes)], repeat, 4 * length, np.concatenate)


@operation(Side.VEC)
def mergesort_2seq(site: Site, dst: Place, src1: Place, src2: Place, size1: int, size2: int) -> Instr:
    site.check_counts(size1=size1, size2=size2)
    sources = (src1, size1 * _PAIR_BYTES), (src2, size2 * _PAIR_BYTES)
    return _sort(site, dst, sources, 1, size1 + size2, np.concatenate)
