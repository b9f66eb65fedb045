"""Matrices in the cube's layouts.

NZ keeps each block of columns whole, row after row; L1, L0B and L0C use it. ZZ keeps each band of 16 rows
whole, fractal after fractal. A block is 32 bytes of one row, or 16 elements in L0C.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._isa.machine import BLOCK_BYTES, DT, FRACTAL_ROWS, Space, align, ceil_div
from .._isa.memory import Access, Array, Memory, Place, Run
from .._isa.region import Region
from .base import Site


class Matrix(NamedTuple):
    """`rows` x `cols` from `place`, inside a stored matrix of `stored_rows` (NZ) or `stored_cols` (ZZ)."""

    place: Place
    rows: int
    cols: int
    stored_rows: int
    stored_cols: int = 0
    zz: bool = False
    exact: bool = False  # `stored_rows` is the pitch itself, and is not rounded up to whole fractals

    @property
    def block_bytes(self) -> int:
        return 16 * self.place.dtype.size if self.place.space is Space.L0C else BLOCK_BYTES

    @property
    def row_bytes(self) -> int:
        return self.place.dtype.bytes_of(self.cols)

    @property
    def blocks(self) -> int:
        return ceil_div(self.row_bytes, self.block_bytes)

    def _strides(self) -> tuple[int, int]:
        """Bytes from one band of 16 rows to the next, and from one block of columns to the next."""
        fractal = FRACTAL_ROWS * self.block_bytes
        if self.zz:
            return ceil_div(self.place.dtype.bytes_of(self.stored_cols), self.block_bytes) * fractal, fractal
        return fractal, align(self.stored_rows, 1 if self.exact else FRACTAL_ROWS) * self.block_bytes

    def lines(self) -> tuple[int, int]:
        """How many bands (ZZ) or blocks of columns (NZ) it has, and the bytes from one to the next."""
        band, block = self._strides()
        return (ceil_div(self.rows, FRACTAL_ROWS), band) if self.zz else (self.blocks, block)

    def access(self, site: Site, *, writes: bool) -> Access:
        """The matrix's own rows, in whole blocks."""
        site.check_aligned(self.place)
        site.check_extent(self.place, self.rows * self.row_bytes)
        if not (self.zz or self.exact) and self.rows > align(self.stored_rows, FRACTAL_ROWS):
            site.fail(
                "out-of-bounds",
                f"needs {self.rows} rows of `{self.place.name}`, which has {self.stored_rows}",
            )
        band, block = self._strides()
        first_rows = np.arange(0, self.rows, FRACTAL_ROWS)
        starts = np.add.outer(np.arange(self.blocks) * block, first_rows // FRACTAL_ROWS * band)
        runs = np.minimum(self.rows - first_rows, FRACTAL_ROWS) * self.block_bytes
        return site.touch(self.place, Region(starts + self.place.address, runs), writes=writes)

    def bind(self, memory: Memory) -> "BoundMatrix":
        band, block = self._strides()
        kind = np.dtype(f"V{self.block_bytes}")
        if not self.zz:
            return BoundMatrix(self, memory.view(self.place, (self.rows, self.blocks), (kind.itemsize, block), kind))
        shape = (ceil_div(self.rows, FRACTAL_ROWS), FRACTAL_ROWS, self.blocks)
        return BoundMatrix(self, memory.view(self.place, shape, (band, kind.itemsize, block), kind))

    def bind_copy(self, memory: Memory, target: "Matrix") -> Run:
        """Copies to a matrix of the same size, a fractal at a time if there are no partial ones."""
        if self.rows % FRACTAL_ROWS or self.row_bytes % self.block_bytes:
            read, write = self.bind(memory).read, target.bind(memory).write
            return lambda _: write(read())
        shape, kind = (self.rows // FRACTAL_ROWS, self.blocks), f"V{FRACTAL_ROWS * self.block_bytes}"
        src, dst = (memory.view(matrix.place, shape, matrix._strides(), kind) for matrix in (self, target))
        return lambda _: np.copyto(dst, src)


class ColumnView(NamedTuple):
    """How a front end found an address in L0C: as this element of a tile that is declared with `rows`."""

    row: int
    col: int
    rows: int

    @property
    def skipped_bytes(self) -> int:
        return (self.col // 16 * align(self.rows, FRACTAL_ROWS) + self.row) * 16 * DT.float.size


# The unit flag's modes: leave the marks of L0C as they are, or change them. True picks whichever fits.
KEEP_MARKS, CHANGE_MARKS = 2, 3


@dataclass(frozen=True)
class L0Use:
    """The `detail` of an instruction that takes what is in L0A, L0B or L0C for matrices.

    One with the unit flag and no matrix clears every mark.
    """

    reads: tuple[Matrix, ...] = ()
    writes: Matrix | None = None
    view: ColumnView | None = None
    unit_flag: int = False  # a bool, or one of the chip's two modes
    written_view: ColumnView | None = None


class BoundMatrix:
    """Reads and writes a `Matrix` as plain rows. Whole blocks move as single elements, which is quick."""

    def __init__(self, matrix: Matrix, blocks: Array) -> None:
        self._blocks = blocks
        self._storage = matrix.place.dtype.storage
        self._rows = matrix.rows
        self._cols = matrix.row_bytes // self._storage.itemsize
        self._padded = (
            blocks.size // matrix.blocks,
            matrix.blocks * matrix.block_bytes // self._storage.itemsize,
        )

    def read(self) -> Array:
        """A copy. 4-bit types stay packed, two to a byte."""
        dense = self._blocks.copy().view(self._storage).reshape(self._padded)
        return dense[: self._rows, : self._cols]

    def write(self, values: Array) -> None:
        """Stores `values`, and zeros in the rest of the last block."""
        if values.shape != self._padded:
            padded = self._blocks.copy().view(self._storage).reshape(self._padded)
            padded[: self._rows, : self._cols] = values
            padded[: self._rows, self._cols :] = 0
            values = padded
        elif values.strides[1] != values.itemsize:
            values = np.ascontiguousarray(values)
        self._blocks[...] = values.view(self._blocks.dtype).reshape(self._blocks.shape)
