"""The row-major end of a move, in GM or UB."""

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
    """`rows` x `cols` in row-major memory, GM or UB."""

    place: Place
    rows: int
    cols: int
    pitch_bytes: int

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
