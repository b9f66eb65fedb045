"""Moves between memories. Sizes are in elements and pitches in bytes unless named otherwise."""

from collections.abc import Callable

import numpy as np

from .._device import Device
from .._isa.advice import Advice
from .._isa.instr import Args, Instr
from .._isa.machine import BLOCK_BYTES, FRACTAL_ROWS, Pipe, Side, Space, align
from .._isa.memory import Effect, Memory, Place, Run
from .._isa.region import Region
from .._isa.rules import rules_for
from .base import Site, needs_path, operation
from .casts import scalar_as
from .fractals import L0Use, Matrix
from .nd_to_nz import Spread, into_fractals
from .rows import Rows, atomic_forms, check_lane, raw_rows
from .transfer_cost import gm_move, on_chip_move

_NO_4_BIT_TRANSPOSE = "4-bit data cannot be transposed. Store it with K along the rows' length"


def _check_padded_rows(site: Site, ub: Place, rows: int, cols: int, pitch: int) -> None:
    """Explains the overrun of a tile that would hold its rows if they were packed."""
    room, row_bytes = ub.slot_end - ub.address, ub.dtype.bytes_of(cols)
    if row_bytes % BLOCK_BYTES and rows * row_bytes <= room < (rows - 1) * pitch + row_bytes:
        site.fail(
            "out-of-bounds",
            f"each row takes whole 32-byte blocks of UB, so {rows} rows of {cols} need {rows * pitch} bytes, and "
            f"`{ub.name}` has {room}. Declare it {align(cols, ub.dtype.C0)} wide, or move the values as one row",
        )


def check_bursts(site: Site, rule: str, gm: Rows) -> None:
    if gm.rows > (limit := site.device.gm.max_bursts):
        site.fail(
            "limit",
            f"{gm.rows} bursts, but {site.device.name} takes at most {most_bursts(site.device)} and would move "
            f"{gm.rows % (limit + 1)}. Split the copy",
        )
    site.check_fields(
        rule, the_number_of_bursts=gm.rows, a_burst_in_bytes=gm.row_bytes, the_GM_gap_in_bytes=gm.gap_bytes
    )


def most_bursts(device: Device) -> int:
    """The rows that one move between GM and UB can take."""
    return min(device.gm.max_bursts, rules_for(device).largest("GM to UB", "the number of bursts"))


@operation(Side.VEC, refusal=needs_path("gm_to_ub"))
def gm_to_ub(
    site: Site,
    dst: Place,
    src: Place,
    rows: int,
    cols: int,
    dst_pitch: int,
    src_pitch: int,
    bypass_l2: bool = False,
    pad: float | None = None,
) -> Instr:
    """Each row fills whole blocks of UB, with `pad` after the payload. Without one that is junk, and zeros here."""
    site.check_counts(rows=rows, cols=cols, dst_pitch=dst_pitch, src_pitch=src_pitch)
    check_bursts(site, "GM to UB", Rows(src, rows, cols, src_pitch))
    if not rows or not cols:
        return Instr(Pipe.MTE2)
    _check_padded_rows(site, dst, rows, cols, dst_pitch)
    source = Rows(src, rows, cols, src_pitch)
    target = Rows(dst, rows, align(cols, dst.dtype.C0), dst_pitch)
    width = source.row_bytes // src.dtype.size

    def effect(memory: Memory) -> Run:
        load, padded = source.bind(memory), target.bind(memory)(0)
        payload, padding = padded[:, :width], padded[:, width:]
        filler = scalar_as(pad, dst.dtype) if pad else 0

        def run(offset: int) -> None:
            payload[...] = load(offset)
            if padding.size:
                padding[...] = filler

        return run

    accesses = source.access(site, writes=False), target.access(site, writes=True)
    instr = gm_move(site, Pipe.MTE2, source.transfer("gm_to_ub", writes=False, bypass_l2=bypass_l2), accesses, effect)
    if pad is None and source.row_bytes % BLOCK_BYTES:
        instr.defined = Region.strided(dst.address, source.row_bytes, (rows, dst_pitch))
    return instr


@operation(Side.VEC, refusal=needs_path("ub_to_gm"), forms=atomic_forms)
def ub_to_gm(
    site: Site,
    dst: Place,
    src: Place,
    rows: int,
    cols: int,
    dst_pitch: int,
    src_pitch: int,
    atomic: str | None = None,
    bypass_l2: bool = False,
) -> Instr:
    site.check_counts(rows=rows, cols=cols, dst_pitch=dst_pitch, src_pitch=src_pitch)
    check_bursts(site, "UB to GM", Rows(dst, rows, cols, dst_pitch))
    if not rows or not cols:
        return Instr(Pipe.MTE3)
    _check_padded_rows(site, src, rows, cols, src_pitch)
    source, target = Rows(src, rows, cols, src_pitch), Rows(dst, rows, cols, dst_pitch)

    def effect(memory: Memory) -> Run:
        values, store = source.bind(memory)(0), target.bind_store(memory, atomic)
        return lambda offset: store(offset, values)

    accesses = source.access(site, writes=False), target.access(site, writes=True, atomic=bool(atomic))
    return gm_move(site, Pipe.MTE3, target.transfer("ub_to_gm", writes=True, bypass_l2=bypass_l2), accesses, effect)


def _refuse_gm_to_l1(device: Device, args: Args) -> str | None:
    if args.get("transpose") and not device.cube.transposing_load:
        return f"{device.name} cannot transpose on the way to L1. {Advice.NO_TRANSPOSE_TO_L1()}"
    return needs_path("gm_to_l1")(device, args)


@operation(Side.CUBE, refusal=_refuse_gm_to_l1)
def gm_to_l1(
    site: Site,
    dst: Place,
    src: Place,
    rows: int,
    cols: int,
    dst_rows: int,
    src_pitch: int,
    transpose: bool = False,
    bypass_l2: bool = False,
    spread: Spread | None = None,
) -> Instr:
    """ND to NZ. `rows` x `cols` describe the source; with `transpose` L1 gets `cols` x `rows`."""
    site.check_counts(rows=rows, cols=cols, dst_rows=dst_rows, src_pitch=src_pitch)
    if not rows or not cols:
        return Instr(Pipe.MTE2)
    if transpose and src.dtype.bits < 8:
        site.fail("unsupported", _NO_4_BIT_TRANSPOSE)
    site.check_fields(
        "GM to L1 as ND to NZ",
        the_number_of_rows=rows,
        the_number_of_columns=src.dtype.bytes_of(cols) // src.dtype.size,
        the_height_of_the_tile=dst_rows,
        the_GM_pitch_in_elements=src_pitch // src.dtype.size if rows > 1 else 0,
    )
    source, accesses, effect = into_fractals(site, dst, Rows(src, rows, cols, src_pitch), dst_rows, spread, transpose)
    gm = source.transfer("gm_to_l1", writes=False, bypass_l2=bypass_l2, to_fractals=True)
    instr = gm_move(site, Pipe.MTE2, gm, accesses, effect)
    if spread is None:
        instr.detail = Matrix(dst, cols, rows, dst_rows) if transpose else Matrix(dst, rows, cols, dst_rows)
    return instr


def copy_rows(source: Rows, target: Rows) -> Callable[[Memory], Run]:
    def effect(memory: Memory) -> Run:
        load, store = source.bind(memory), target.bind(memory)
        return lambda offset: np.copyto(store(offset), load(offset))

    return effect


@operation(Side.CUBE, refusal=needs_path("gm_to_l1"))
def gm_to_l1_raw(site: Site, dst: Place, src: Place, bypass_l2: bool = False, **sizes: int) -> Instr:
    """Data that is already in fractals: `bursts` of `burst_bytes`, with `dst_pitch` and `src_pitch`."""
    source, target, accesses = raw_rows(site, dst, src, **sizes)
    if not accesses:
        return Instr(Pipe.MTE2)
    site.check_fields(
        "GM to L1 as blocks",
        the_number_of_bursts=source.rows,
        a_burst_in_blocks=source.row_bytes // BLOCK_BYTES,
        a_gap_in_blocks=max(source.gap_bytes, target.gap_bytes) // BLOCK_BYTES,
    )
    gm = source.transfer("gm_to_l1", writes=False, bypass_l2=bypass_l2)
    return gm_move(site, Pipe.MTE2, gm, accesses, copy_rows(source, target))


@operation(Side.VEC, refusal=needs_path("ub_to_l1", Advice.NO_UB_TO_L1))
def ub_to_l1_raw(site: Site, dst: Place, src: Place, **sizes: int) -> Instr:
    """`bursts` of `burst_bytes`, with `dst_pitch` and `src_pitch`."""
    source, target, accesses = raw_rows(site, dst, src, **sizes)
    if not accesses:
        return Instr(Pipe.MTE3)
    size_bytes = source.rows * source.row_bytes
    return on_chip_move(site, Pipe.MTE3, "ub_to_l1", size_bytes, accesses, copy_rows(source, target))


@operation(Side.VEC, refusal=needs_path("ub_to_l1", Advice.NO_UB_TO_L1))
def ub_to_l1(
    site: Site,
    dst: Place,
    src: Place,
    rows: int,
    cols: int,
    dst_rows: int,
    src_pitch: int,
    spread: Spread | None = None,
) -> Instr:
    """ND to NZ."""
    site.check_counts(rows=rows, cols=cols, dst_rows=dst_rows, src_pitch=src_pitch)
    if not rows or not cols:
        return Instr(Pipe.MTE3)
    _, accesses, effect = into_fractals(site, dst, Rows(src, rows, cols, src_pitch), dst_rows, spread)
    return on_chip_move(site, Pipe.MTE3, "ub_to_l1", accesses[1].region.size_bytes, accesses, effect)


def _out_of_fractals(source: Matrix, targets: list[Rows], atomic: str | None = None) -> Effect:
    def effect(memory: Memory) -> Run:
        read, stores = source.bind(memory).read, [target.bind_store(memory, atomic) for target in targets]

        def run(offset: int) -> None:
            for store in stores:
                store(offset, read())

        return run

    return effect


@operation(Side.CUBE, refusal=needs_path("l1_to_gm", Advice.NO_L1_TO_GM), forms=atomic_forms)
def l1_to_gm(
    site: Site, dst: Place, src: Place, rows: int, cols: int, dst_pitch: int, src_rows: int, atomic: str | None = None
) -> Instr:
    """NZ to ND, on the cube's own MTE3."""
    site.check_counts(rows=rows, cols=cols, dst_pitch=dst_pitch, src_rows=src_rows)
    if not rows or not cols:
        return Instr(Pipe.MTE3)
    source, target = Matrix(src, rows, cols, src_rows), Rows(dst, rows, cols, dst_pitch)
    accesses = source.access(site, writes=False), target.access(site, writes=True, atomic=bool(atomic))
    gm = target.transfer("l1_to_gm", writes=True, bypass_l2=False)
    return gm_move(site, Pipe.MTE3, gm, accesses, _out_of_fractals(source, [target], atomic))


@operation(Side.CUBE, refusal=needs_path("l1_to_ub", Advice.NO_L1_TO_UB))
def l1_to_ub(
    site: Site, dst: Place, src: Place, rows: int, cols: int, dst_pitch: int, src_rows: int, lanes: tuple[int, ...]
) -> Instr:
    """NZ to ND. Each of `lanes` gets all of it, one after the other."""
    site.check_counts(rows=rows, cols=cols, dst_pitch=dst_pitch, src_rows=src_rows)
    for lane in lanes:
        check_lane(site, lane)
    if not rows or not cols:
        return Instr(Pipe.MTE1)
    source = Matrix(src, rows, cols, src_rows)
    targets = [Rows(dst._replace(lane=lane), rows, cols, dst_pitch) for lane in lanes]
    accesses = source.access(site, writes=False), *(target.access(site, writes=True) for target in targets)
    size_bytes = len(lanes) * rows * source.blocks * BLOCK_BYTES
    return on_chip_move(site, Pipe.MTE1, "l1_to_ub", size_bytes, accesses, _out_of_fractals(source, targets))


def l0_matrix(site: Site, place: Place, rows: int, cols: int) -> Matrix:
    """An mmad operand, packed by its own sizes: M x K in L0A or N x K in L0B."""
    zz = place.space is Space.L0A and site.device.cube.l0a_layout == "ZZ"
    return Matrix(place, rows, cols, rows, cols, zz)


@operation(Side.CUBE)
def l1_to_l0(
    site: Site,
    dst: Place,
    src: Place,
    rows: int,
    cols: int,
    src_rows: int,
    transpose: bool,
) -> Instr:
    """`rows` x `cols` describe the operand in L0; with `transpose` L1 holds `cols` x `rows`."""
    site.check_counts(rows=rows, cols=cols, src_rows=src_rows)
    if not rows or not cols:
        return Instr(Pipe.MTE1)
    if transpose and src.dtype.bits < 8:
        site.fail("unsupported", _NO_4_BIT_TRANSPOSE)
    source = Matrix(src, cols, rows, src_rows) if transpose else Matrix(src, rows, cols, src_rows)
    target = l0_matrix(site, dst, rows, cols)
    size_bytes = align(rows, FRACTAL_ROWS) * target.blocks * BLOCK_BYTES
    if size_bytes > dst.buffer.slot_bytes:
        site.fail(
            "capacity",
            f"a {rows} x {cols} {src.dtype} operand takes {size_bytes} bytes, but a slot of `{dst.buffer.name}` "
            f"in {dst.space.value} has {dst.buffer.slot_bytes}. Pass splitk= or splitn= to matmul, or use "
            "smaller tiles",
        )

    def effect(memory: Memory) -> Run:
        if not transpose:
            return source.bind_copy(memory, target)
        read, write = source.bind(memory).read, target.bind(memory).write
        return lambda _: write(read().T)

    accesses = source.access(site, writes=False), target.access(site, writes=True)
    instr = on_chip_move(site, Pipe.MTE1, f"l1_to_{dst.space.value.lower()}", size_bytes, accesses, effect)
    instr.detail = L0Use(writes=target)
    return instr
