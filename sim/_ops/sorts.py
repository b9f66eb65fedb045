"""Descending sorts of (value, uint32 index) pairs. A pair has 8 bytes, for half too. Equal values keep their order."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from .._diagnostics import Diagnostic
from .._isa.instr import Instr
from .._isa.machine import BLOCK_BYTES, DT, REPEAT_BYTES, DType, Pipe, Side, ceil_div
from .._isa.memory import Array, Memory, Place, Run
from .base import Site, operation
from .casts import widen
from .overlap import check_apart, check_overlap, dense
from .vector_cost import vector_instr
from .vector_forms import not_simulated, typed
from .walk import Lanes

PAIR_BYTES = 8
_SORTED_AT_ONCE = 32


def scores_of(pairs: Array, dtype: DType) -> Array:
    """Of pairs whose last axis holds their two words."""
    return widen(pairs.view(dtype.storage)[..., 0])


def _sort(
    site: Site,
    dst: Place,
    sources: Sequence[tuple[Place, int]],
    lists: int,
    pairs: int,
    as_pairs: Callable[[list[Array]], Array],
) -> Instr:
    """Writes `lists` lists of `pairs` pairs. `as_pairs` lays out the sources, given with their bytes, as words."""
    size_bytes = lists * pairs * PAIR_BYTES
    if not size_bytes:
        return Instr(Pipe.V)
    accesses = [site.strided(place, size, writes=False, may_overrun=True) for place, size in sources]
    accesses.append(site.strided(dst, size_bytes, writes=True, may_overrun=True))

    def effect(memory: Memory) -> Run:
        views = [memory.view(place, (size // 4,), dtype=np.uint32) for place, size in sources]
        out = memory.view(dst, (lists, pairs, 2), dtype=np.uint32)

        def run(_: object) -> None:
            words = as_pairs(views).reshape(out.shape)
            order = np.argsort(-scores_of(words, dst.dtype), kind="stable")
            out[...] = np.take_along_axis(words, order[:, :, None], axis=1)

        return run

    written = dst.address + np.arange(ceil_div(size_bytes, REPEAT_BYTES) * 8).reshape(-1, 8) * BLOCK_BYTES
    return vector_instr(site, "sort", dst.dtype, [], written, accesses, effect)


@operation(Side.VEC, refusal=not_simulated, forms=typed("sort32", "src", "dst", indices="an index tensor"))
def sort32(site: Site, dst: Place, src: Place, indices: Place, repeat: int) -> Instr:
    """Each repeat pairs 32 values with 32 indices, and sorts the pairs."""
    count = Lanes(site, _SORTED_AT_ONCE, repeat).elements
    sources = (src, count * src.dtype.size), (indices, count * DT.uint32.size)

    def as_pairs(views: list[Array]) -> Array:
        return np.stack((views[0].view(f"u{src.dtype.size}"), views[1]), axis=1)

    instr = _sort(site, dst, sources, repeat, _SORTED_AT_ONCE, as_pairs)
    for place, region, *_ in instr.accesses[:-1]:
        if region.overlaps(instr.accesses[-1].region):
            written = dense(dst, repeat, _SORTED_AT_ONCE, PAIR_BYTES * 8)
            check_overlap(site, written, dense(place, repeat, _SORTED_AT_ONCE, place.dtype.bits))
    return instr


def vet_descending(
    site: Site, dtype: DType, sources: Sequence[tuple[Place, int, int]], memory: Memory
) -> Callable[[object], Iterator[Diagnostic]]:
    views = [(place, memory.view(place, (*shape, 2), dtype=np.uint32)) for place, *shape in sources]

    def faults(_: object) -> Iterator[Diagnostic]:
        for place, view in views:
            values = scores_of(view, dtype)
            for number, i in np.argwhere(values[:, 1:] > values[:, :-1])[:1]:
                yield site.finding(
                    "unsorted",
                    f"list {number} of `{place.name}` rises from {values[number, i]:g} to "
                    f"{values[number, i + 1]:g} at pair {i + 1}, but the chip only merges lists that already "
                    "descend. Run sort32 first, and merge lists of 32, then 128, and so on",
                )

    return faults


def _merge(site: Site, dst: Place, sources: Sequence[tuple[Place, int, int]], repeat: int) -> Instr:
    """Each source is a place with a number of lists and their length. The repeats share all the pairs equally."""
    for *_, length in sources:
        site.check_fields("merge", list_length=length)
    sizes = [(place, lists * length * PAIR_BYTES) for place, lists, length in sources]
    pairs = sum(size for _, size in sizes) // PAIR_BYTES // max(repeat, 1)
    instr = _sort(site, dst, sizes, repeat, pairs, np.concatenate)

    if instr.accesses:
        check_apart(site, instr.accesses[-1], *instr.accesses[:-1])
        instr.vet = partial(vet_descending, site, dst.dtype, sources)
    return instr


@operation(Side.VEC, refusal=not_simulated, forms=typed("merge", "src", "dst"))
def mergesort4(site: Site, dst: Place, src: Place, length: int, repeat: int) -> Instr:
    """Each repeat merges four adjacent lists of `length` pairs."""
    site.check_counts(length_per_seq=length)
    return _merge(site, dst, [(src, 4 * Lanes(site, _SORTED_AT_ONCE, repeat).repeat, length)], repeat)


@operation(Side.VEC, refusal=not_simulated, forms=typed("merge", "src1", "src2", "dst"))
def mergesort_2seq(site: Site, dst: Place, src1: Place, src2: Place, size1: int, size2: int) -> Instr:
    site.check_counts(size1=size1, size2=size2)
    return _merge(site, dst, [(src1, 1, size1), (src2, 1, size2)], 1)
