"""Moves between memories. Sizes are in elements and pitches in bytes unless named otherwise."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._device import Device
from .._isa.instr import Args, Instr
from .._isa.machine import BLOCK_BYTES, DT, FRACTAL_ROWS, Pipe, Side, Space, align
from .._isa.memory import Access, Array, Effect, GmTransfer, Memory, Place, Run
from .._isa.region import Region
from .base import Site, needs_path, operation
from .casts import convert, scalar_as, widen
from .fractals import ColumnView, L0Use, Matrix
from .transfer_cost import gm_move, on_chip_move

_ATOMICS: dict[str, Callable[[Array, Array], Array]] = {"add": np.add, "max": np.maximum, "min": np.minimum}
_WORKSPACE_OUT = (
    "Go through a GM workspace: the cube stores with `ws[core, slot, ...] <<= l0c` between a CvMutex's lock() "
    "and ready(), and each vec sub-block loads its rows with `ub <<= ws[...]` between wait() and free()"
)
_WORKSPACE_IN = (
    "Go through a GM workspace: each vec sub-block stores with `ws[core, slot, ...] <<= ub` between a "
    "VcMutex's lock() and ready(), and the cube loads with `l1 <<= ws[...]` between wait() and free()"
)
_STORE_FROM_L1 = (
    "Multiply by an identity matrix and store from L0C, or go through UB: `ub <<= l1`, then `gm <<= ub` on the vec side"
)
_L1_TO_UB = "Go through a GM workspace: `ws[...] <<= l1` on the cube, a CvMutex, then `ub <<= ws[...]`"


class Rows(NamedTuple):
    """`rows` x `cols` in row-major memory, GM or UB."""

    place: Place
    rows: int
    cols: int
    pitch_bytes: int

    @property
    def row_bytes(self) -> int:
        return self.place.dtype.bytes_of(self.cols)

    def access(self, site: Site, *, writes: bool, **how: bool) -> Access:
        in_ub_rows = self.place.space is Space.UB and self.rows > 1
        if in_ub_rows and self.pitch_bytes < self.row_bytes:
            site.fail(
                "out-of-bounds",
                f"rows of {self.cols} elements do not fit the width of `{self.place.name}`. Widen it, or move less",
            )
        if in_ub_rows and self.pitch_bytes % BLOCK_BYTES:
            site.fail(
                "alignment",
                f"rows of `{self.place.name}` are {self.pitch_bytes} bytes apart, which is not whole "
                f"32-byte blocks. Pad its width to a multiple of {self.place.dtype.C0} elements",
            )
        return site.strided(self.place, self.row_bytes, (self.rows, self.pitch_bytes), writes=writes, **how)

    def bind(self, memory: Memory) -> Callable[[int], Array]:
        """The rows as an array, given the execution's GM offset."""
        size = self.place.dtype.size
        layout = (self.rows, self.row_bytes // size), (self.pitch_bytes, size)
        if self.place.space is Space.GM:
            return memory.window(self.place, *layout)
        view = memory.view(self.place, *layout)
        return lambda _: view

    def transfer(self, path: str, *, writes: bool, bypass_l2: bool, to_fractals: bool = False) -> GmTransfer:
        sizes = self.rows, self.row_bytes, self.pitch_bytes
        return GmTransfer(self.place.buffer, path, *sizes, writes, bypass_l2, to_fractals)

    def bind_store(self, memory: Memory, atomic: str | None) -> Callable[[int, Array], None]:
        target, dtype = self.bind(memory), self.place.dtype

        def store(offset: int, values: Array) -> None:
            view = target(offset)
            view[...] = convert(_ATOMICS[atomic](widen(view), widen(values)), dtype) if atomic else values

        return store


class Fixpipe(NamedTuple):
    """What FIX does to each value on its way out of L0C: ReLU, then scale and offset, then the cast."""

    relu: bool = False
    scale: float = 1.0
    offset: float = 0

    def apply(self, values: Array, dst: Place) -> Array:
        if self.relu:
            values = np.maximum(values, 0)
        if self.scale != 1 or self.offset:
            values = values.astype(np.float32) * np.float32(self.scale) + np.float32(self.offset)
        return convert(values, dst.dtype)


PLAIN = Fixpipe()


def _check_padded_rows(site: Site, ub: Place, rows: int, cols: int, pitch: int) -> None:
    """Explains the overrun of a tile that would hold its rows if they were packed."""
    room, row_bytes = ub.slot_end - ub.address, ub.dtype.bytes_of(cols)
    if row_bytes % BLOCK_BYTES and rows * row_bytes <= room < (rows - 1) * pitch + row_bytes:
        site.fail(
            "out-of-bounds",
            f"each row takes whole 32-byte blocks of UB, so {rows} rows of {cols} need {rows * pitch} bytes, and "
            f"`{ub.name}` has {room}. Declare it {align(cols, ub.dtype.C0)} wide, or move the values as one row",
        )


def _check_bursts(site: Site, rows: int) -> None:
    limit = site.device.gm.max_bursts
    if rows > limit:
        site.fail(
            "limit",
            f"{rows} bursts, but {site.device.name} takes at most {limit} and would move "
            f"{rows % (limit + 1)}. Split the copy",
        )


@operation(Side.VEC, refusal=needs_path("gm_to_ub", ""))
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
    _check_bursts(site, rows)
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


@operation(Side.VEC, refusal=needs_path("ub_to_gm", ""))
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
    _check_bursts(site, rows)
    if not rows or not cols:
        return Instr(Pipe.MTE3)
    _check_padded_rows(site, src, rows, cols, src_pitch)
    source, target = Rows(src, rows, cols, src_pitch), Rows(dst, rows, cols, dst_pitch)

    def effect(memory: Memory) -> Run:
        values, store = source.bind(memory)(0), target.bind_store(memory, atomic)
        return lambda offset: store(offset, values)

    accesses = source.access(site, writes=False), target.access(site, writes=True, atomic=bool(atomic))
    return gm_move(site, Pipe.MTE3, target.transfer("ub_to_gm", writes=True, bypass_l2=bypass_l2), accesses, effect)


def _into_fractals(source: Rows, target: Matrix, transpose: bool = False) -> Callable[[Memory], Run]:
    def effect(memory: Memory) -> Run:
        load, write = source.bind(memory), target.bind(memory).write
        return (lambda offset: write(load(offset).T)) if transpose else lambda offset: write(load(offset))

    return effect


def _refuse_gm_to_l1(device: Device, args: Args) -> str | None:
    if args.get("transpose") and not device.cube.transposing_load:
        return f"{device.name} cannot transpose on the way to L1. Load it as stored, and pass the L1 tensor with .T"
    return needs_path("gm_to_l1", "")(device, args)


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
) -> Instr:
    """ND to NZ. `rows` x `cols` describe the source; with `transpose` L1 gets `cols` x `rows`."""
    site.check_counts(rows=rows, cols=cols, dst_rows=dst_rows, src_pitch=src_pitch)
    if not rows or not cols:
        return Instr(Pipe.MTE2)
    source = Rows(src, rows, cols, src_pitch)
    target = Matrix(dst, cols, rows, dst_rows) if transpose else Matrix(dst, rows, cols, dst_rows)
    accesses = source.access(site, writes=False), target.access(site, writes=True)
    gm = source.transfer("gm_to_l1", writes=False, bypass_l2=bypass_l2, to_fractals=True)
    return gm_move(site, Pipe.MTE2, gm, accesses, _into_fractals(source, target, transpose))


def _copy_rows(source: Rows, target: Rows) -> Callable[[Memory], Run]:
    def effect(memory: Memory) -> Run:
        load, store = source.bind(memory), target.bind(memory)
        return lambda offset: np.copyto(store(offset), load(offset))

    return effect


def raw_rows(site: Site, dst: Place, src: Place, **sizes: int) -> tuple[Rows, Rows, tuple[Access, ...]]:
    site.check_counts(**sizes)
    shape = sizes["bursts"], sizes["burst_bytes"]
    source = Rows(src._replace(dtype=DT.uint8), *shape, sizes["src_pitch"])
    target = Rows(dst._replace(dtype=DT.uint8), *shape, sizes["dst_pitch"])
    if not all(shape):
        return source, target, ()
    accesses = source.access(site, writes=False), target.access(site, writes=True)
    return source, target, (accesses[0]._replace(place=src), accesses[1]._replace(place=dst))


@operation(Side.CUBE, refusal=needs_path("gm_to_l1", ""))
def gm_to_l1_raw(site: Site, dst: Place, src: Place, bypass_l2: bool = False, **sizes: int) -> Instr:
    """Data that is already in fractals: `bursts` of `burst_bytes`, with `dst_pitch` and `src_pitch`."""
    source, target, accesses = raw_rows(site, dst, src, **sizes)
    if not accesses:
        return Instr(Pipe.MTE2)
    gm = source.transfer("gm_to_l1", writes=False, bypass_l2=bypass_l2)
    return gm_move(site, Pipe.MTE2, gm, accesses, _copy_rows(source, target))


@operation(Side.VEC, refusal=needs_path("ub_to_l1", _WORKSPACE_IN))
def ub_to_l1_raw(site: Site, dst: Place, src: Place, **sizes: int) -> Instr:
    """`bursts` of `burst_bytes`, with `dst_pitch` and `src_pitch`."""
    source, target, accesses = raw_rows(site, dst, src, **sizes)
    if not accesses:
        return Instr(Pipe.MTE3)
    size_bytes = source.rows * source.row_bytes
    return on_chip_move(site, Pipe.MTE3, "ub_to_l1", size_bytes, accesses, _copy_rows(source, target))


@operation(Side.VEC, refusal=needs_path("ub_to_l1", _WORKSPACE_IN))
def ub_to_l1(site: Site, dst: Place, src: Place, rows: int, cols: int, dst_rows: int, src_pitch: int) -> Instr:
    """ND to NZ."""
    site.check_counts(rows=rows, cols=cols, dst_rows=dst_rows, src_pitch=src_pitch)
    if not rows or not cols:
        return Instr(Pipe.MTE3)
    source, target = Rows(src, rows, cols, src_pitch), Matrix(dst, rows, cols, dst_rows)
    accesses = source.access(site, writes=False), target.access(site, writes=True)
    size_bytes = rows * target.blocks * BLOCK_BYTES
    return on_chip_move(site, Pipe.MTE3, "ub_to_l1", size_bytes, accesses, _into_fractals(source, target))


def _out_of_fractals(source: Matrix, targets: list[Rows], atomic: str | None = None) -> Effect:
    def effect(memory: Memory) -> Run:
        read, stores = source.bind(memory).read, [target.bind_store(memory, atomic) for target in targets]

        def run(offset: int) -> None:
            for store in stores:
                store(offset, read())

        return run

    return effect


@operation(Side.CUBE, refusal=needs_path("l1_to_gm", _STORE_FROM_L1))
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


def _check_lane(site: Site, lane: int) -> None:
    if lane not in (0, 1):
        site.fail("operand", f"sub_block_id is {lane}; a core has sub-blocks 0 and 1")


@operation(Side.CUBE, refusal=needs_path("l1_to_ub", _L1_TO_UB))
def l1_to_ub(
    site: Site, dst: Place, src: Place, rows: int, cols: int, dst_pitch: int, src_rows: int, lanes: tuple[int, ...]
) -> Instr:
    """NZ to ND. Each of `lanes` gets all of it, one after the other."""
    site.check_counts(rows=rows, cols=cols, dst_pitch=dst_pitch, src_rows=src_rows)
    for lane in lanes:
        _check_lane(site, lane)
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
        site.fail("unsupported", "4-bit data cannot be transposed. Store it with K along the rows' length")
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


@operation(Side.CUBE, refusal=needs_path("l0c_to_gm", ""))
def l0c_to_gm(
    site: Site,
    dst: Place,
    src: Place,
    rows: int,
    cols: int,
    dst_pitch: int,
    src_rows: int,
    fixpipe: Fixpipe = PLAIN,
    atomic: str | None = None,
    unit_flag: bool = False,
    bypass_l2: bool = False,
    view: ColumnView | None = None,
) -> Instr:
    site.check_counts(rows=rows, cols=cols, dst_pitch=dst_pitch, src_rows=src_rows)
    if not rows or not cols:
        return Instr(Pipe.FIX)
    source, target = Matrix(src, rows, cols, src_rows), Rows(dst, rows, cols, dst_pitch)

    def effect(memory: Memory) -> Run:
        read, store = source.bind(memory).read, target.bind_store(memory, atomic)
        return lambda offset: store(offset, fixpipe.apply(read(), dst))

    accesses = source.access(site, writes=False), target.access(site, writes=True, atomic=bool(atomic))
    instr = gm_move(site, Pipe.FIX, target.transfer("l0c_to_gm", writes=True, bypass_l2=bypass_l2), accesses, effect)
    instr.streams, instr.detail = unit_flag, L0Use((source,), view=view)
    return instr


@operation(Side.CUBE, refusal=needs_path("l0c_to_l1", "Store to a GM workspace and load from there"))
def l0c_to_l1(
    site: Site,
    dst: Place,
    src: Place,
    rows: int,
    cols: int,
    dst_rows: int,
    src_rows: int,
    fixpipe: Fixpipe = PLAIN,
    view: ColumnView | None = None,
) -> Instr:
    site.check_counts(rows=rows, cols=cols, dst_rows=dst_rows, src_rows=src_rows)
    if not rows or not cols:
        return Instr(Pipe.FIX)
    source, target = Matrix(src, rows, cols, src_rows), Matrix(dst, rows, cols, dst_rows)

    def effect(memory: Memory) -> Run:
        read, write = source.bind(memory).read, target.bind(memory).write
        return lambda _: write(fixpipe.apply(read(), dst))

    accesses = source.access(site, writes=False), target.access(site, writes=True)
    instr = on_chip_move(site, Pipe.FIX, "l0c_to_l1", rows * target.row_bytes, accesses, effect)
    instr.detail = L0Use((source,), view=view)
    return instr


@operation(Side.CUBE, refusal=needs_path("l0c_to_ub", _WORKSPACE_OUT))
def l0c_to_ub(
    site: Site,
    dst: Place,
    src: Place,
    rows: int,
    cols: int,
    dst_pitch: int,
    src_rows: int,
    split: str | None,
    lane: int = 0,
    fixpipe: Fixpipe = PLAIN,
    unit_flag: bool = False,
    view: ColumnView | None = None,
) -> Instr:
    """`rows` x `cols` describe the source. `split` "M" or "N" gives each lane half; None gives `lane` all."""
    site.check_counts(rows=rows, cols=cols, dst_pitch=dst_pitch, src_rows=src_rows)
    if not rows or not cols:
        return Instr(Pipe.FIX)
    if split == "M" and rows % 2:
        site.fail("alignment", f"M is {rows}, but a split by M needs it even. Round it up")
    if split == "N" and cols % 32:
        site.fail("alignment", f"N is {cols}, but a split by N needs a multiple of 32. Round it up")
    _check_lane(site, lane)
    share = (rows // 2 if split == "M" else rows, cols // 2 if split == "N" else cols)
    source = Matrix(src, rows, cols, src_rows)
    targets = [Rows(dst._replace(lane=i), *share, dst_pitch) for i in ((0, 1) if split else (lane,))]
    corners: list[Any] = [np.s_[: share[0], : share[1]], np.s_[-share[0] :, -share[1] :]]

    def effect(memory: Memory) -> Run:
        read, views = source.bind(memory).read, [target.bind(memory)(0) for target in targets]

        def run(_: object) -> None:
            values = fixpipe.apply(read(), dst)
            for out, corner in zip(views, corners, strict=False):
                out[...] = values[corner]

        return run

    accesses = source.access(site, writes=False), *(target.access(site, writes=True) for target in targets)
    # The two UBs are written side by side, so one share sets the time.
    instr = on_chip_move(site, Pipe.FIX, "l0c_to_ub", share[0] * targets[0].row_bytes, accesses, effect)
    instr.size_bytes *= len(targets)
    instr.streams, instr.detail = unit_flag, L0Use((source,), view=view)
    return instr
