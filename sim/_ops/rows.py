"""The end of a move that is laid out by strides."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from .._isa.instr import Args
from .._isa.machine import BLOCK_BYTES, DT, Space
from .._isa.memory import Access, Array, GmTransfer, Memory, Place
from .._isa.rules import Form
from .base import Site
from .casts import convert, widen

_ATOMICS: dict[str, Callable[[Array, Array], Array]] = {"add": np.add, "max": np.maximum, "min": np.minimum}


class Rows(NamedTuple):
    """`rows` x `cols` in row-major memory, repeated along each (count, stride_bytes) of `outer`, outermost first."""

    place: Place
    rows: int
    cols: int
    pitch_bytes: int
    outer: tuple[tuple[int, int], ...] = ()

    @property
    def size_bytes(self) -> int:
        return math.prod(count for count, _ in self.outer) * self.rows * self.row_bytes

    @property
    def row_bytes(self) -> int:
        return self.place.dtype.bytes_of(self.cols)

    @property
    def gap_bytes(self) -> int:
        """From the end of one row to the start of the next, if there is a next."""
        return self.pitch_bytes - self.row_bytes if self.rows > 1 else 0

    def access(self, site: Site, *, writes: bool, **how: bool) -> Access:
        if how.get("atomic"):
            check_computable(site, self.place)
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
        axes = (self.rows, self.pitch_bytes), *self.outer[::-1]
        return site.strided(self.place, self.row_bytes, *axes, writes=writes, **how)

    def bind(self, memory: Memory) -> Callable[[int], Array]:
        """The rows as an array, given the execution's GM offset."""
        size = self.place.dtype.size
        shape, strides = zip(*self.outer, (self.rows, self.pitch_bytes), (self.row_bytes // size, size), strict=True)
        if self.place.space is Space.GM:
            return memory.window(self.place, shape, strides)
        view = memory.view(self.place, shape, strides)
        return lambda _: view

    def transfer(self, path: str, *, writes: bool, bypass_l2: bool, to_fractals: bool = False) -> GmTransfer:
        """The memory system knows one pitch, so rows that are not evenly spaced count as if they were."""
        rows, row_bytes, pitch_bytes = self.rows, self.row_bytes, self.pitch_bytes
        for count, stride in self.outer[::-1]:
            if count > 1 and (rows == 1 or (pitch_bytes == row_bytes and stride != rows * row_bytes)):
                rows, row_bytes, pitch_bytes = count, rows * row_bytes, stride
            elif count > 1:
                pitch_bytes = ((count - 1) * stride + (rows - 1) * pitch_bytes) // (count * rows - 1)
                rows *= count
        return GmTransfer(self.place.buffer, path, rows, row_bytes, pitch_bytes, writes, bypass_l2, to_fractals)

    def bind_store(self, memory: Memory, atomic: str | None) -> Callable[[int, Array], None]:
        target, dtype = self.bind(memory), self.place.dtype

        def store(offset: int, values: Array) -> None:
            view = target(offset)
            view[...] = convert(_ATOMICS[atomic](widen(view), widen(values)), dtype) if atomic else values

        return store


def raw_rows(site: Site, dst: Place, src: Place, **sizes: int) -> tuple[Rows, Rows, tuple[Access, ...]]:
    site.check_counts(**sizes)
    shape = sizes["bursts"], sizes["burst_bytes"]
    source = Rows(src._replace(dtype=DT.uint8), *shape, sizes["src_pitch"])
    target = Rows(dst._replace(dtype=DT.uint8), *shape, sizes["dst_pitch"])
    if not all(shape):
        return source, target, ()
    accesses = source.access(site, writes=False), target.access(site, writes=True)
    return source, target, (accesses[0]._replace(place=src), accesses[1]._replace(place=dst))


def check_computable(site: Site, place: Place) -> None:
    if place.dtype.numpy is None:
        site.fail(
            "unsupported",
            f"arithmetic on {place.dtype} is not simulated. `{place.name}` can be moved, but not converted or "
            "computed with",
        )


def check_lane(site: Site, lane: int) -> None:
    if lane not in (0, 1):
        site.fail("operand", f"sub_block_id is {lane}; a core has sub-blocks 0 and 1")


def atomic_forms(args: Args) -> Iterator[Form]:
    if args.get("atomic"):
        yield Form("an atomic store", (args["dst"].dtype,))
