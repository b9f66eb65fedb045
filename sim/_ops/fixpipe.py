"""The ways out of L0C."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._isa.advice import Advice
from .._isa.instr import Args, Instr
from .._isa.machine import Pipe, Side, Space
from .._isa.memory import Access, Array, Memory, Place, Run
from .._isa.operands import Symbol
from .._isa.region import union
from .._isa.rules import Form
from .base import Site, needs_path, operation
from .fix_values import PLAIN, Fixpipe
from .fractals import CHANGE_MARKS, ColumnView, L0Use, Matrix
from .rows import Rows, atomic_forms, check_lane
from .transfer_cost import gm_move, on_chip_move


class Layout(NamedTuple):
    """How a store lays its results out. Its pitch is that of the rows, the columns or the groups."""

    by_columns: bool = False
    group: int = 0  # NZ: so many columns stay together
    matrices: int = 1
    src_step_bytes: int = 0
    dst_step_bytes: int = 0

    def target(self, dst: Place, rows: int, cols: int, pitch: int) -> Rows:
        shape = (
            (cols // self.group, rows * self.group) if self.group else (cols, rows) if self.by_columns else (rows, cols)
        )
        return Rows(dst, *shape, pitch, ((self.matrices, self.dst_step_bytes),))

    def arrange(self, values: Array) -> Array:
        """From [matrix, row, column] to the shape of `target`."""
        if not self.group:
            return values.swapaxes(1, 2) if self.by_columns else values
        matrices, rows, _ = values.shape
        return values.reshape(matrices, rows, -1, self.group).swapaxes(1, 2).reshape(matrices, -1, rows * self.group)


ROW_MAJOR = Layout()


class _Source:
    """What a store reads. With a `layout`, `src_rows` is the chip's own field, which nothing rounds up."""

    def __init__(
        self,
        site: Site,
        dst: Place,
        src: Place,
        rows: int,
        cols: int,
        src_rows: int,
        fixpipe: Fixpipe,
        layout: Layout | None,
    ) -> None:
        site.check_fields("FIX", M=rows, N=cols, source_pitch=src_rows)
        count, step = (layout.matrices, layout.src_step_bytes) if layout else (1, 0)
        if layout and layout.group and cols % layout.group:
            site.fail("alignment", f"N is {cols}, but this NZ result needs a multiple of {layout.group}. Round it up")
        site.check_extent(src, count * rows * cols * src.dtype.size)
        places = (src._replace(address=src.address + i * step) for i in range(count))
        self._matrices = tuple(Matrix(place, rows, cols, src_rows, exact=bool(layout)) for place in places)
        self.accesses = [Access(src, union(*(m.access(site, writes=False).region for m in self._matrices)), False)]
        self._conversion = fixpipe.on_chip(site, dst, cols)
        self._table_cycles = 0.0
        if isinstance(table := fixpipe.words, Place):
            self.accesses.append(site.strided(table, cols * 8, writes=False))
            if table.space is Space.L1:  # from where they first go to FIX's own table
                self._table_cycles = cols * 8 / site.path("l1_to_bt").bytes_per_cycle

    def bind(self, memory: Memory) -> Callable[[], Array]:
        """Gives the converted values as [matrix, row, column]."""
        apply, reads = self._conversion(memory), [matrix.bind(memory).read for matrix in self._matrices]
        if len(reads) == 1:
            return lambda: apply(reads[0]())[None]
        return lambda: apply(np.stack([read() for read in reads]))

    def finish(self, instr: Instr, view: ColumnView | None, unit_flag: int) -> Instr:
        instr.hold_cycles += self._table_cycles
        instr.streams, instr.detail = bool(unit_flag), L0Use(self._matrices, view=view, unit_flag=unit_flag)
        return instr


def _forms(rule: str, args: Args) -> Iterator[Form]:
    types, (_, scale, _, words) = (args["src"].dtype, args["dst"].dtype), args.get("fixpipe", PLAIN)
    yield Form(rule, types)
    # A scale that is known only as the kernel runs is looked at then.
    if words is not None or (not isinstance(scale, Symbol) and scale != 1):
        yield Form("FIX with a scale", types)
    yield from atomic_forms(args)


@operation(Side.CUBE, refusal=needs_path("l0c_to_gm"), forms=partial(_forms, "FIX to GM"))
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
    unit_flag: int = False,
    bypass_l2: bool = False,
    view: ColumnView | None = None,
    layout: Layout | None = None,
) -> Instr:
    site.check_counts(rows=rows, cols=cols, dst_pitch=dst_pitch, src_rows=src_rows)
    if not rows or not cols:
        return Instr(Pipe.FIX)
    source, layout = _Source(site, dst, src, rows, cols, src_rows, fixpipe, layout), layout or ROW_MAJOR
    target = layout.target(dst, rows, cols, dst_pitch)
    if target.gap_bytes < 0:
        site.report(
            "unsupported",
            f"its rows of {target.cols} elements are only {dst_pitch // dst.dtype.size} apart in `{dst.name}`, and "
            "where the rows of one store overlap the result is undefined. Give it a pitch of at least a row, or store "
            "row by row",
        )

    def effect(memory: Memory) -> Run:
        read, store = source.bind(memory), target.bind_store(memory, atomic)
        return lambda offset: store(offset, layout.arrange(read()))

    accesses = *source.accesses, target.access(site, writes=True, atomic=bool(atomic))
    instr = gm_move(site, Pipe.FIX, target.transfer("l0c_to_gm", writes=True, bypass_l2=bypass_l2), accesses, effect)
    return source.finish(instr, view, unit_flag)


@operation(
    Side.CUBE,
    refusal=needs_path("l0c_to_l1", Advice.NO_L0C_TO_L1),
    forms=partial(_forms, "FIX to L1"),
)
def l0c_to_l1(
    site: Site,
    dst: Place,
    src: Place,
    rows: int,
    cols: int,
    src_rows: int,
    dst_rows: int = 0,
    fixpipe: Fixpipe = PLAIN,
    view: ColumnView | None = None,
    layout: Layout | None = None,
    dst_pitch: int = 0,
    unit_flag: int = False,
) -> Instr:
    """Into an NZ tile of `dst_rows`, or as `layout` and `dst_pitch` say."""
    site.check_counts(rows=rows, cols=cols, dst_rows=dst_rows, src_rows=src_rows)
    if not rows or not cols:
        return Instr(Pipe.FIX)
    source, tile = _Source(site, dst, src, rows, cols, src_rows, fixpipe, layout), Matrix(dst, rows, cols, dst_rows)
    target = (layout or ROW_MAJOR).target(dst, rows, cols, dst_pitch)

    def effect(memory: Memory) -> Run:
        read = source.bind(memory)
        if layout:
            out = target.bind(memory)(0)
            return lambda _: np.copyto(out, layout.arrange(read()))
        write = tile.bind(memory).write
        return lambda _: write(read()[0])

    accesses = *source.accesses, (target if layout else tile).access(site, writes=True)
    return source.finish(
        on_chip_move(site, Pipe.FIX, "l0c_to_l1", target.size_bytes, accesses, effect), view, unit_flag
    )


@operation(Side.CUBE, refusal=needs_path("l0c_to_ub", Advice.NO_L0C_TO_UB), forms=partial(_forms, "FIX to UB"))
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
    unit_flag: int = False,
    view: ColumnView | None = None,
    layout: Layout | None = None,
) -> Instr:
    """`rows` x `cols` describe the source. `split` "M" or "N" gives each lane half; None gives `lane` all."""
    site.check_counts(rows=rows, cols=cols, dst_pitch=dst_pitch, src_rows=src_rows)
    if not rows or not cols:
        return Instr(Pipe.FIX)
    if split == "M" and rows % 2:
        site.fail("alignment", f"M is {rows}, but a split by M needs it even. Round it up")
    if split == "N" and cols % 32:
        site.fail("alignment", f"N is {cols}, but a split by N needs a multiple of 32. Round it up")
    if split and (dst.dtype is not src.dtype or fixpipe != PLAIN):
        site.report(
            "unsupported",
            "the chip cannot convert, scale or clamp while it splits a tile; the values here are as if it could. "
            "Send each sub-block its share in a store of its own, or convert on the vector side",
        )
    check_lane(site, lane)
    share = (rows // 2 if split == "M" else rows, cols // 2 if split == "N" else cols)
    source, layout = _Source(site, dst, src, rows, cols, src_rows, fixpipe, layout), layout or ROW_MAJOR
    targets = [layout.target(dst._replace(lane=i), *share, dst_pitch) for i in ((0, 1) if split else (lane,))]
    corners: list[Any] = [np.s_[:, : share[0], : share[1]], np.s_[:, -share[0] :, -share[1] :]]

    def effect(memory: Memory) -> Run:
        read, views = source.bind(memory), [target.bind(memory)(0) for target in targets]

        def run(_: object) -> None:
            values = read()
            for out, corner in zip(views, corners, strict=False):
                out[...] = layout.arrange(values[corner])

        return run

    accesses = *source.accesses, *(target.access(site, writes=True) for target in targets)
    # The two UBs are written side by side, so one share sets the time.
    instr = on_chip_move(site, Pipe.FIX, "l0c_to_ub", targets[0].size_bytes, accesses, effect)
    instr.size_bytes *= len(targets)
    return source.finish(instr, view, unit_flag)


@operation(Side.CUBE)
def clear_marks(site: Site) -> Instr:
    """Unmarks all of L0C for the unit flag. That it takes one cycle is a guess."""
    return Instr(Pipe.FIX, 1, detail=L0Use(unit_flag=CHANGE_MARKS))
