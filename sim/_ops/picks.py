"""Vector operations that pick elements: compare, select, gather and scatter. The mask affects none of them."""

from enum import Enum
from typing import Any

import numpy as np

from .._isa.instr import Instr
from .._isa.machine import BLOCK_BYTES, DT, Pipe, Side
from .._isa.memory import Access, Array, Memory, Place, Run
from .base import Site, operation
from .casts import convert, scalar_as, widen
from .vector import mapped_instr
from .vector_cost import vector_instr
from .walk import Lanes, Operand, Walk, check_within_ub, lanes_of


class CompareMode(Enum):
    """The test of `compare`. Every one is false for NaN, `NE` too."""

    LT = "lt"
    LE = "le"
    GT = "gt"
    GE = "ge"
    EQ = "eq"
    NE = "ne"

    def test(self, a: Array, b: Any) -> Array:
        """Every test is false for NaN, NE included."""
        return (a < b) | (a > b) if self is CompareMode.NE else getattr(a, f"__{self.value}__")(b)  # type: ignore[no-any-return]


class SelectMode(Enum):
    """Whether the second source of `select` is a whole tensor, or one value."""

    TENSOR_TENSOR = "tensor_tensor"
    TENSOR_SCALAR = "tensor_scalar"


def _bits(site: Site, place: Place, lanes: Lanes, *, writes: bool) -> Access:
    """One bit for each element, with no gap between repeats."""
    return site.strided(place, lanes.repeat * lanes.width // 8, writes=writes, may_overrun=True)


@operation(Side.VEC)
def compare(site: Site, dst: Place, srcs: tuple[Walk, ...], mode: CompareMode, repeat: int) -> Instr:
    """Two sources, or one and the scalar in `data`. The lowest bit of `dst` is the first element's."""
    dtype = srcs[0].place.dtype
    lanes = Lanes(site, lanes_of(srcs[0].place), repeat)
    if lanes.idle:
        return Instr(Pipe.V)
    sources = [Operand(site, src, lanes) for src in srcs]
    accesses = [*(source.access(site, writes=False) for source in sources), _bits(site, dst, lanes, writes=True)]
    check_within_ub(site, sources)

    def effect(memory: Memory) -> Run:
        views = [source.view(memory) for source in sources]
        out = memory.view(dst, (repeat * lanes.width // 8,), dtype=np.uint8)

        def run(data: tuple[float, ...]) -> None:
            other = scalar_as(data[0], dtype) if data else widen(views[1])
            out[...] = np.packbits(mode.test(widen(views[0]), other), bitorder="little")

        return run

    reads = [source.block_addresses for source in sources]
    return vector_instr(site, "compare", dtype, reads, None, accesses, effect)


@operation(Side.VEC)
def select(
    site: Site, dst: Walk, bits: Place, srcs: tuple[Walk, ...], repeat: int, fallback: Place | None = None
) -> Instr:
    """A set bit picks the first source. A clear one picks the second, or `fallback`'s first element, or `data`."""
    dtype = dst.place.dtype
    lanes = Lanes(site, lanes_of(dst.place), repeat)
    if lanes.idle:
        return Instr(Pipe.V)
    extra = [_bits(site, bits, lanes, writes=False)]
    if fallback:
        extra.append(site.strided(fallback, dtype.size, writes=False))
    target, sources = Operand(site, dst, lanes), [Operand(site, src, lanes) for src in srcs]
    in_order = target.needs_order(sources)

    def effect(memory: Memory) -> Run:
        out, views = target.view(memory), [source.view(memory) for source in sources]
        packed = memory.view(bits, (repeat * lanes.width // 8,), dtype=np.uint8)
        first = memory.view(fallback, (1,)) if fallback else None

        def run(data: tuple[float, ...]) -> None:
            picks = np.unpackbits(packed, bitorder="little").view(bool).reshape(out.shape)
            other = convert(np.array([scalar_as(data[0], dtype)]), dtype) if data else first
            other = views[1] if other is None else np.broadcast_to(other.copy(), out.shape)
            if not in_order:
                out[...] = np.where(picks, views[0], other)
                return
            for r in range(repeat):
                for j, block in enumerate(np.where(picks[r], views[0][r], other[r])):
                    out[r, j] = block

        return run

    return mapped_instr(site, "compare", target, sources, effect, extra)


def _indexed(site: Site, dense: Walk, table: Place, offsets: Place, repeat: int, *, gathers: bool) -> Instr:
    """`dense` is walked in order. Each of its elements pairs with the one at a byte offset from `table`.

    The offsets are data, so the footprint takes in all of `table` from the view's start to the tensor's end.
    """
    dtype = table.dtype
    lanes = Lanes(site, lanes_of(table), repeat)
    if lanes.idle:
        return Instr(Pipe.V)
    walked, count = Operand(site, dense, lanes), repeat * lanes.width
    entries = max(table.slot_end - table.address, dtype.size) // dtype.size
    accesses = [
        site.strided(offsets, count * DT.uint32.size, writes=False, may_overrun=True),
        site.strided(table, entries * dtype.size, writes=not gathers),
        walked.access(site, writes=gathers),
    ]
    check_within_ub(site, [walked])

    def effect(memory: Memory) -> Run:
        view, whole = walked.view(memory), memory.view(table, (entries,))
        raw = memory.view(offsets, view.shape, dtype=np.uint32)

        def run(data: tuple[int]) -> None:
            index, odd = np.divmod(raw.astype(np.int64) + data[0], dtype.size)
            if odd.any():
                site.fail(
                    "alignment",
                    f"`{offsets.name}` holds an offset that is not a multiple of {dtype.size}. Offsets count "
                    f"bytes: multiply each index by {dtype.size}",
                )
            if (outside := index[(index < 0) | (index >= entries)]).size:
                site.fail(
                    "out-of-bounds",
                    f"`{offsets.name}` leads to byte {outside[0] * dtype.size} of `{table.name}`, which has "
                    f"{entries * dtype.size}. Set all {count} offsets, those past the useful ones too",
                )
            if gathers:
                view[...] = whole[index]
            else:
                whole[index] = view

        return run

    blocks = walked.block_addresses
    reads, write = ([], blocks) if gathers else ([blocks], None)
    instr = vector_instr(site, "gather", dtype, reads, write, sorted(accesses, key=lambda a: a.writes), effect)
    instr.size_bytes = blocks.size * BLOCK_BYTES
    return instr


@operation(Side.VEC)
def gather(site: Site, dst: Walk, src: Place, offsets: Place, repeat: int) -> Instr:
    """`data` holds a number of bytes to add to every offset."""
    return _indexed(site, dst, src, offsets, repeat, gathers=True)


@operation(Side.VEC)
def scatter(site: Site, dst: Place, src: Walk, offsets: Place, repeat: int) -> Instr:
    """`data` holds a number of bytes to add to every offset. The last element wins a clash."""
    return _indexed(site, src, dst, offsets, repeat, gathers=False)
