"""Operations that take no time and order nothing: prints, dumps, the UB watch and cache cleaning."""

import sys
from typing import Any, NamedTuple

import numpy as np

from .._files import atomic_write
from .._isa.instr import Instr, Trait
from .._isa.machine import DT, Pipe, Side, Space
from .._isa.memory import Array, Memory, Place, Run
from .._isa.region import Region
from .base import Site, operation
from .casts import hif8_values, unpack_int4, widen
from .fractals import Matrix
from .moves import l0_matrix
from .rows import Rows


class Watch(NamedTuple):
    """The `detail` of `watch_ub`: UB bytes, and which accesses to them are errors."""

    place: Place
    region: Region
    read: bool
    write: bool


END_OF_WATCH = object()  # the `detail` of `unwatch_ub`


class CacheClean(NamedTuple):
    """The `detail` of `clean_dcache`. In GM the view starts at the execution's offset."""

    place: Place
    entire: bool  # the whole cache, not only the line in which the view starts


@operation(Side.BOTH)
def clean_dcache(site: Site, src: Place, entire: bool) -> Instr:
    return Instr(Pipe.S, detail=CacheClean(src, entire))


@operation(Side.VEC, Trait.WATCHES)
def watch_ub(site: Site, view: Place, rows: int, cols: int, pitch: int, read: bool, write: bool) -> Instr:
    """`detail` is None on a chip that has no watch."""
    site.check_counts(rows=rows, cols=cols)
    if not site.device.vector.ub_watch:
        site.report("no-effect", f"{site.device.name} has no UB watch, so this does nothing", "note")
        return Instr(Pipe.S)
    region = Region.strided(view.address, view.dtype.bytes_of(cols), (rows, pitch))
    return Instr(Pipe.S, detail=Watch(view, region, read, write))


@operation(Side.VEC)
def unwatch_ub(site: Site) -> Instr:
    return Instr(Pipe.S, detail=END_OF_WATCH)


@operation(Side.BOTH)
def sim_print(site: Site, pipe: Pipe, words: tuple[str | None, ...]) -> Instr:
    """Each None in `words` stands for the next value in `data`."""

    def effect(memory: Memory) -> Run:
        def run(data: tuple[float, ...]) -> None:
            values = (np.float32(value) if isinstance(value, float) else int(value) for value in data)
            print(f"[{memory.unit_name}]", *(next(values) if word is None else word for word in words))

        return run

    return Instr(pipe, effect=effect)


@operation(Side.BOTH)
def dump_tensor(site: Site, src: Place, rows: int, cols: int, stored: tuple[int, int], filename: str) -> Instr:
    """`stored` is the shape of the tensor that the view is cut from."""
    site.check_counts(rows=rows, cols=cols)
    if src.space is Space.L1 and not site.device.path("l1_to_gm"):
        site.report("no-effect", f"{site.device.name} has no path out of L1 to GM, so nothing is dumped", "note")
        return Instr(Pipe.S)
    if not rows or not cols:
        return Instr(Pipe.S)
    plain = Rows(src, rows, cols, src.dtype.bytes_of(stored[1]))
    fractals: Matrix | None = None
    if src.space in (Space.GM, Space.UB, Space.BT):
        site.touch(src, Region.strided(src.address, plain.row_bytes, (rows, plain.pitch_bytes)), writes=False)
    else:
        fractals = l0_matrix(site, src, *stored)._replace(rows=rows, cols=cols)
        fractals.access(site, writes=False)

    def effect(memory: Memory) -> Run:
        def run(offset: Any) -> None:
            values = fractals.bind(memory).read() if fractals else plain.bind(memory)(offset)
            _save(unpack_int4(values)[:, :cols] if src.dtype is DT.int4 else values.copy(), filename)

        return run

    return Instr(Pipe.S, effect=effect)


@operation(Side.BOTH)
def print_tensor(site: Site, src: Place, count: int, heading: str, row: int) -> Instr:
    """Prints `count` elements as they lie in memory, `row` to a line."""
    site.check_counts(count=count)
    size_bytes = src.dtype.bytes_of(count)
    site.check_extent(src, src.address + size_bytes)

    def effect(memory: Memory) -> Run:
        def run(offset: int | None) -> None:
            start = src.address + (offset or 0)
            data = memory.bytes_of(src)[start : start + size_bytes]
            values = unpack_int4(data) if src.dtype is DT.int4 else widen(data.view(src.dtype.storage))
            values = hif8_values()[data] if src.dtype is DT.hif8 else values
            words = [f"{value:f}" if isinstance(value, float) else str(value) for value in values.tolist()]
            lines = (f"[{', '.join(words[i : i + row])}]" for i in range(0, len(words), row))
            print(heading, *lines, sep="\n", flush=True)

        return run

    return Instr(Pipe.S, effect=effect)


@operation(Side.BOTH, Trait.READS_SCALAR)
def catch_up(site: Site, src: Place) -> Instr:
    """A read of nothing. It keeps a kernel that prints for itself from running ahead of what is printed for it."""
    return Instr(Pipe.S, effect=lambda _: lambda _: 0)


def _save(values: Array, filename: str) -> None:
    """With torch if the caller uses it, else with numpy, whose files hold no narrow floats but half."""
    torch = sys.modules.get("torch")
    with atomic_write(filename) as stream:
        if torch is None or filename.endswith(".npy"):
            np.save(stream, values if values.dtype.isbuiltin == 1 else values.astype(np.float32))
        else:
            torch.save(torch.from_numpy(values.view(np.uint8)).view(getattr(torch, values.dtype.name)), stream)
