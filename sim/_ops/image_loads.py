"""The 3D load: a part of the matrix that has a row for each place of a filter on an image, and what it covers there."""

from typing import NamedTuple

import numpy as np

from .._isa.instr import Args, Instr
from .._isa.machine import BLOCK_BYTES, DT, FRACTAL_ROWS, Pipe, Side, Space, align, ceil_div
from .._isa.memory import Array, Memory, Place, Run
from .._isa.region import Region
from .._isa.rules import Form
from .base import Site, operation
from .fractals import Matrix
from .raw_loads import FRACTAL_BYTES
from .transfer_cost import on_chip_move

_PLAIN_READS = 2  # the cycles that L1 takes over a fractal whose rows adjoin
_QUICK_STRIDES = 1, 2, 4, 8


class Window(NamedTuple):
    """How the filter goes along one axis of the image."""

    size: int
    before: int  # padding
    after: int
    taps: int
    stride: int
    dilation: int

    @property
    def places(self) -> int:
        return max(
            (self.before + self.size + self.after - self.dilation * (self.taps - 1) - 1) // (self.stride or 1) + 1, 0
        )

    def at(self, place: Array, tap: Array) -> tuple[Array, Array]:
        """The pixel of each [place, tap], and whether it is in the image."""
        pixel = np.add.outer(place * self.stride - self.before, tap * self.dilation)
        return pixel, (pixel >= 0) & (pixel < self.size)


class Span(NamedTuple):
    """The rows or the columns that are loaded: `times` runs of `length`, which start `stride` apart."""

    start: int
    length: int
    times: int = 1
    stride: int = 0

    def padded(self, unit: int) -> int:
        return self.times * align(self.length, unit)

    def indices(self, unit: int, step: int) -> Array:
        """Every `step`th. Each run is rounded up to `unit` with -1."""
        run = np.arange(0, align(self.length, unit), step)
        return np.where(
            run < self.length, np.add.outer(self.start + np.arange(self.times) * self.stride, run), -1
        ).ravel()


def _sources(down: Window, across: Window, channels: int, c0: int, rows: Array, cols: Array) -> Array:
    """The image's element at each [row, column], or -1 for padding.

    The image is [C1, H, W, C0], and columns run over [C1, filter row, filter column, C0]. Channels that do not fill a
    last block come after the others in both, as a narrower block.
    """
    taps, whole = down.taps * across.taps, channels // c0 * c0
    first = np.minimum(cols // (taps * c0) * c0, whole)  # the first channel of each column's block
    width = np.where(first < whole, c0, channels - whole or 1)
    tap, channel = np.divmod(cols - first * taps, width)
    (y, has_y), (x, has_x) = (
        down.at(rows // across.places, tap // across.taps),
        across.at(rows % across.places, tap % across.taps),
    )
    exists = np.outer((rows >= 0) & (rows < down.places * across.places), (cols >= 0) & (cols < channels * taps))
    return np.where(
        exists & has_y & has_x, first * down.size * across.size + (y * across.size + x) * width + channel, -1
    )


def _read_cycles(across: Window, rows: Array) -> Array:
    """For each band of 16 rows, the cycles that L1 takes over one fractal. From the reference's table of cube rates."""
    lines = rows.reshape(-1, FRACTAL_ROWS) // across.places
    crossed = lines.max(axis=1) - lines[:, 0] + 1
    along = _PLAIN_READS * across.stride if across.stride in _QUICK_STRIDES else FRACTAL_ROWS
    cycles: Array = np.minimum(along + np.where(crossed > 1, crossed, 0), FRACTAL_ROWS)
    return cycles


def _forms(args: Args) -> list[Form]:
    return [Form("a transposing 3D load" if args["transpose"] else "a 3D load", (args["src"].dtype,))]


@operation(Side.CUBE, forms=_forms)
def load_3d(
    site: Site,
    dst: Place,
    src: Place,
    down: Window,
    across: Window,
    channels: int,
    rows: Span,
    cols: Span,
    transpose: bool,
    pad_bits: int = 0,
    dst_fractals: int = 0,
    wrap_bytes: int = 0,
) -> Instr:
    """L0 gets whole fractals. Into NZ, `dst_fractals` is the pitch, and 0 packs them.

    Addresses in L1 from `wrap_bytes` on start again at 0.
    """
    dtype, c0 = src.dtype, src.dtype.C0
    if not (down.size and across.size and down.taps and across.taps and channels and rows.padded(1) and cols.padded(1)):
        return Instr(Pipe.MTE1)
    if not down.places * across.places:
        site.fail("operand", "the filter is larger than the padded image. Check their sizes and the dilation")
    step = c0 if channels % c0 == 0 else channels % c0  # so many columns always lie together
    if step & step - 1 or step < 4:
        site.fail("alignment", f"{channels} channels leave {step} in the last block. Pad them to a multiple of {c0}")
    if cols.start % c0:
        site.fail("alignment", f"the first column is {cols.start}, but it must be a multiple of {c0}")
    site.check_aligned(src)
    site.check_extent(dst, dtype.bytes_of(rows.padded(FRACTAL_ROWS) * cols.padded(c0)))
    row_indices = rows.indices(FRACTAL_ROWS, 1)
    elements = _sources(down, across, channels, c0, row_indices, cols.indices(c0, step))
    is_padding, run_bytes = elements < 0, dtype.bytes_of(step)
    addresses = src.address + np.maximum(elements, 0) * dtype.bits // 8
    if wrap_bytes:
        addresses %= wrap_bytes
    read = site.touch(src, Region(addresses[~is_padding], run_bytes), writes=False, may_overrun=True)

    shape = len(row_indices), cols.padded(c0)
    height, width = (align(shape[1], FRACTAL_ROWS), align(shape[0], c0)) if transpose else shape
    zz = dst.space is Space.L0A and site.device.cube.l0a_layout == "ZZ"
    if transpose and not zz:  # where no pitch depends on it, the last fractals are written only if they hold data
        width = align(rows.padded(FRACTAL_ROWS) - -rows.length % FRACTAL_ROWS, c0)
    target = Matrix(dst, height, width, dst_fractals * FRACTAL_ROWS or height, width, zz, exact=True)

    def effect(memory: Memory) -> Run:
        kind = np.dtype(f"u{dtype.size}")
        image = memory.bytes_of(src)[: align(read.region.high + src.address, BLOCK_BYTES) + BLOCK_BYTES].view(
            f"V{run_bytes}"
        )
        runs, write = np.where(is_padding, 0, addresses // run_bytes), target.bind(memory).write
        padding = np.full(run_bytes // dtype.size, pad_bits * (17 if dtype is DT.int4 else 1), np.uint64).astype(kind)

        def run(_: object) -> None:
            taken = image[runs]
            taken[is_padding] = padding.view(image.dtype)
            values = taken.view(kind)
            if transpose:
                turned = np.zeros((height, width), kind)
                turned[: values.shape[1], : len(values)] = values.T[:, :width]
                values = turned
            write(values.view(dtype.storage))

        return run

    path, blocks = f"l1_to_{dst.space.value.lower()}", ceil_div(shape[1], c0)
    size_bytes = len(row_indices) // FRACTAL_ROWS * blocks * FRACTAL_BYTES
    instr = on_chip_move(site, Pipe.MTE1, path, size_bytes, (read, target.access(site, writes=True)), effect)
    instr.hold_cycles += blocks * int((_read_cycles(across, row_indices) - _PLAIN_READS).sum())
    return instr
