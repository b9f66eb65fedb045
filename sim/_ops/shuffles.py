"""Operations on UB that move elements, or number them, without computing with them.

None has a published rate. Each costs a guess: one simple pass over its larger side, and two for a transpose.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._isa.instr import Instr, Trait
from .._isa.machine import BLOCK_BYTES, DT, Pipe, Side, align, ceil_div
from .._isa.memory import Access, Array, Memory, Place, Run
from .._isa.region import Region
from .base import Site, operation
from .casts import convert, scalar_as
from .indexed import narrow_by
from .overlap import check_apart, shared_bytes_fault
from .special import keep
from .vector import mapped_instr
from .vector_cost import dense_blocks, vector_instr
from .vector_forms import not_simulated, typed
from .vector_math import TRANSPOSE_PASSES, transpose
from .walk import FULL_MASK, Lanes, Operand, Walk, check_within_ub, lanes_of, mapped

KEPT = "kept"  # in `Memory.special`
_SIDE = 16  # of a transposed square


@operation(Side.VEC, Trait.ELEMENTWISE, forms=typed("copy", "src", "dst"))
def copy(
    site: Site,
    dst: Walk,
    src: Walk,
    repeat: int = 0,
    mask: int = FULL_MASK,
    count: int | None = None,
    length: int | None = None,
) -> Instr:
    """With `length` each repeat takes that many elements, in as many blocks as they need."""
    width = lanes_of(dst.place) if length is None else align(length, dst.place.dtype.C0)
    lanes = Lanes(site, width, repeat * (width > 0), mask if length is None else (1 << length) - 1, count)
    if lanes.idle:
        return Instr(Pipe.V)
    target, source = (Operand(site, walk, lanes, "copy") for walk in (dst, src))
    effect = mapped(target, [source], lambda sources, *_: sources[0])
    return mapped_instr(site, "simple", target, [source], effect, slowdown=ceil_div(target.blocks, 8))


@operation(Side.VEC, Trait.FILLS, refusal=not_simulated, forms=typed("vec_index", "dst"))
def vec_index(site: Site, dst: Walk, repeat: int = 0, mask: int = FULL_MASK, count: int | None = None) -> Instr:
    """Each lane gets its own number plus the scalar in `data`."""
    dtype, lanes = dst.place.dtype, Lanes(site, lanes_of(dst.place), repeat, mask, count)
    if lanes.idle:
        return Instr(Pipe.V)
    target = Operand(site, dst, lanes, "one source")

    def effect(memory: Memory) -> Run:
        out = target.view(memory)
        numbers, on = np.arange(out.size).reshape(out.shape), lanes.active is None or lanes.active.reshape(out.shape)

        def run(data: tuple[float]) -> None:
            values = numbers + scalar_as(data[0], dtype)
            np.copyto(out, convert(values, dtype) if dtype.is_float else values, "unsafe", where=on)

        return run

    return mapped_instr(site, "simple", target, [], effect)


@operation(Side.VEC, forms=typed("gather_blocks", "src", "dst", offsets="an offset tensor"))
def gather_blocks(site: Site, dst: Walk, src: Place, offsets: Place, repeat: int) -> Instr:
    """Each block of `dst` is the block of `src` at the next byte offset."""
    lanes = Lanes(site, lanes_of(dst.place), repeat)
    if lanes.idle:
        return Instr(Pipe.V)
    target, entries = Operand(site, dst, lanes, "gather"), max((src.slot_end - src.address) // BLOCK_BYTES, 1)
    accesses = (
        site.strided(src, entries * BLOCK_BYTES, writes=False),
        site.strided(offsets, repeat * 8 * DT.uint32.size, writes=False, may_overrun=True),
        target.access(site, writes=True),
    )
    check_within_ub(site, [target])
    latest = np.zeros((repeat, 8), np.int64)

    def effect(memory: Memory) -> Run:
        out, given = target.view(memory), memory.view(offsets, latest.shape, dtype=np.uint32)
        table = memory.view(src, (entries, out.shape[2]))

        def run(_: object) -> None:
            if (given % BLOCK_BYTES).any():
                site.fail(
                    "alignment", f"`{offsets.name}` holds an offset that is not a multiple of 32. They count bytes"
                )
            if given.max() >= entries * BLOCK_BYTES:
                site.fail(
                    "out-of-bounds",
                    f"`{offsets.name}` leads to byte {given.max()} of `{src.name}`, which has {entries * BLOCK_BYTES}. "
                    f"Set all {given.size} offsets, those past the useful ones too",
                )
            latest[...] = given
            out[...] = table[latest // BLOCK_BYTES]

        return run

    instr = vector_instr(site, "simple", src.dtype, [], target.block_addresses, accesses, effect)
    return narrow_by(instr, lambda: {0: np.add.outer(latest, src.address + np.arange(0, BLOCK_BYTES, src.dtype.size))})


@operation(Side.VEC, forms=typed("compress", "src", "dst"))
def compress(
    site: Site, dst: Place, src: Walk, pattern: Place | tuple[int, int], pattern_stride: int, repeat: int, length: int
) -> Instr:
    """Packs the chosen elements of `repeat` rows of `length`, and leaves their number in a register.

    `pattern` has a bit for each element, with rows `pattern_stride` blocks apart. Or it is (first, step).
    """
    site.check_counts(repeat=repeat, mask=length, pattern_stride=pattern_stride)
    dtype, size, blocks = src.place.dtype, src.place.dtype.size, ceil_div(length, src.place.dtype.C0)
    if not repeat * length:
        return Instr(Pipe.V, 1, effect=lambda memory: lambda _: keep(memory, KEPT, np.uint64(0)))
    site.check_aligned(src.place)
    site.check_aligned(dst)
    site.check_extent(src.place, max(length * size, repeat * length // 16))
    starts = np.add.outer(np.arange(repeat) * src.rep_stride, np.arange(blocks) * src.blk_stride) * BLOCK_BYTES
    at = np.add.outer(starts // size, np.arange(dtype.C0)).reshape(repeat, -1)[:, :length]
    if not isinstance(pattern, Place):
        at = at[:, pattern[0] :: pattern[1]]
    accesses = [site.touch(src.place, Region(src.place.address + at * size, size), writes=False, may_overrun=True)]
    room, bit_rows = at.size, (repeat, pattern_stride * BLOCK_BYTES)
    if isinstance(pattern, Place):
        accesses.append(site.strided(pattern, ceil_div(length, 8), bit_rows, writes=False, may_overrun=True))
        room = min(room, max((dst.slot_end - dst.address) // size, 1))
    accesses.append(site.touch(dst, Region([dst.address], room * size), writes=True, may_overrun=True))
    latest = [at.ravel()]

    def effect(memory: Memory) -> Run:
        table, out = memory.view(src.place, (int(at.max(initial=0)) + 1,)), memory.view(dst, (room,))

        def run(_: object) -> None:
            if isinstance(pattern, Place):
                bits = memory.view(pattern, (repeat, ceil_div(length, 8)), (bit_rows[1], 1), np.uint8)
                latest[0] = at[np.unpackbits(bits, axis=1, count=length, bitorder="little").view(bool)]
            if (kept := latest[0].size) > room:
                site.fail(
                    "out-of-bounds", f"keeps {kept} elements, but `{dst.name}` has room for {room}. Make it larger"
                )
            out[:kept] = table[latest[0]]
            keep(memory, KEPT, np.uint64(kept))

        return run

    reads = np.pad(src.place.address + starts, ((0, 0), (0, -blocks % 8)), "edge").reshape(-1, 8)
    instr = vector_instr(site, "simple", dtype, [reads], None, accesses, effect)
    if not isinstance(pattern, Place):
        return instr
    return narrow_by(
        instr, lambda: {0: src.place.address + latest[0] * size, 2: dst.address + np.arange(latest[0].size) * size}
    )


def _listed(site: Site, places: Sequence[Place], steps: Array, run_bytes: int, *, writes: bool) -> list[Access]:
    """One access for each buffer among `places`."""
    groups: dict[object, list[Place]] = {}
    for place in places:
        site.check_aligned(place)
        groups.setdefault((place.buffer, place.slot), []).append(place)
    regions = (Region(np.add.outer([place.address for place in group], steps), run_bytes) for group in groups.values())
    return [
        site.touch(group[0], region, writes=writes, may_overrun=True)
        for group, region in zip(groups.values(), regions, strict=True)
    ]


@operation(Side.VEC, forms=typed("transpose_blocks", "src", "dst"))
def transpose_blocks(
    site: Site,
    dst: tuple[Place, ...],
    src: tuple[Place, ...],
    repeat: int,
    strides: tuple[int, int],
    high_halves: tuple[bool, bool],
) -> Instr:
    """Each repeat transposes 16 blocks, and moves on by so many blocks. Pairs are for `dst`, then `src`.

    Of 8-bit data it takes half of each block. A single repeat is moved on before it starts, as on the chip.
    """
    dtype, size = src[0].dtype, src[0].dtype.size
    if Lanes(site, 1, repeat).idle:
        return Instr(Pipe.V)
    run_bytes = min(_SIDE * size, BLOCK_BYTES)
    steps = [
        (np.arange(repeat) + (repeat == 1)) * stride * BLOCK_BYTES + high * (BLOCK_BYTES - run_bytes)
        for stride, high in zip(strides, high_halves, strict=True)
    ]
    writes, reads = (
        _listed(site, *side, run_bytes, writes=i == 0) for i, side in enumerate(zip((dst, src), steps, strict=True))
    )
    written, read = (
        np.add.outer(step, [place.address for place in side]) for step, side in zip(steps, (dst, src), strict=True)
    )
    target, source = (np.add.outer(starts // size, np.arange(run_bytes // size)) for starts in (written, read))
    source = source.transpose(0, 2, 1).reshape(target.shape)
    in_order = np.isin(written, read).any() or np.unique(written).size < written.size

    def effect(memory: Memory) -> Run:
        everything = memory.bytes_of(src[0]).view(f"u{size}")

        def run(_: object) -> None:
            for to, at in zip(target, source, strict=True) if in_order else [(target, source)]:
                everything[to] = everything[at]

        return run

    blocks = [read.reshape(-1, 8)], written.reshape(-1, 8)
    return vector_instr(site, "simple", dtype, *blocks, [*reads, *writes], effect, slowdown=TRANSPOSE_PASSES)


def _transpose_axes(site: Site, dst: Place, src: Place, batch: int, rows: int, cols: int) -> Instr:
    site.check_aligned(dst)
    site.check_aligned(src)
    if not batch * rows * cols:
        return Instr(Pipe.V)
    site.check_extent(src, batch * rows * cols * src.dtype.size)
    strides = {"dst_strides": (rows * cols, 1, rows), "src_strides": (rows * cols, cols, 1)}
    instr = transpose.resolve(site, dst=dst, src=src, shape=(batch, rows, cols), **strides)
    in_place = dst.address == src.address and (batch, rows, cols) == (1, _SIDE, _SIDE)
    if not in_place and instr.accesses[1].region.overlaps(instr.accesses[0].region):
        site.report("overlap", shared_bytes_fault(src))
    return instr


# Each swaps the last two axes of [batch, rows, cols].
transpose_square = replace(transpose, resolve=_transpose_axes, forms=typed("transpose_square", "src", "dst"))
transpose_axes = replace(transpose_square, forms=typed("transpose_blocks", "src", "dst"))


@operation(Side.VEC, forms=typed("interleave", "src", "dst"))
def interleave(site: Site, dst: tuple[Place, Place], src: tuple[Place, ...], count: int, undo: bool) -> Instr:
    """Takes the two sources in turns, or with `undo` parts even elements from odd. `count` is each source's length."""
    site.check_counts(count=count)
    if count % 2:
        site.fail("alignment", f"count is {count}, but it must be even. Round it up")
    if not count:
        return Instr(Pipe.V)
    dtype, each = src[0].dtype, count * len(src) // 2
    reads = [site.strided(place, count * dtype.size, writes=False, may_overrun=True) for place in src]
    writes = [site.strided(place, each * dtype.size, writes=True, may_overrun=True) for place in dst]
    for write in writes:
        check_apart(site, write, *reads)

    def effect(memory: Memory) -> Run:
        ins, outs = [memory.view(place, (count,)) for place in src], [memory.view(place, (each,)) for place in dst]

        def run(_: object) -> None:
            joined = np.concatenate(ins)
            outs[0][:], outs[1][:] = joined.reshape(-1, 2).T if undo else joined.reshape(2, -1).T.reshape(2, -1)

        return run

    return vector_instr(site, "simple", dtype, [], dense_blocks(2 * each * dtype.size), [*reads, *writes], effect)
