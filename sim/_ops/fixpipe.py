"""The ways out of L0C, and what FIX does to the values on the way."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._isa.advice import Advice
from .._isa.instr import Args, Instr
from .._isa.machine import DT, DType, Pipe, Side
from .._isa.memory import Array, Memory, Place, Run
from .._isa.operands import Symbol
from .._isa.rules import Form
from .base import Site, needs_path, operation
from .casts import convert
from .fractals import ColumnView, L0Use, Matrix
from .rows import Rows, atomic_forms, check_computable, check_lane
from .transfer_cost import gm_move, on_chip_move

_SCALE_MASK = np.uint32(0xFFFFE000)  # the sign, the exponent and 10 bits of the fraction
_OFFSET_RANGE = 512  # 9 bits, signed


class Fixpipe(NamedTuple):
    """What is asked of FIX for each value: ReLU, then scale and offset, then the cast."""

    relu: bool = False
    scale: float = 1.0
    offset: float = 0

    def on_chip(self, site: Site, dst: Place) -> Callable[[Array], Array]:
        """What FIX does when asked for this. It reports where the two differ."""
        check_computable(site, dst)
        scale, offset = _held_scale(site, self.scale), _held_offset(site, self.offset, dst.dtype)

        def apply(values: Array) -> Array:
            if self.relu:
                values = np.maximum(values, 0)
            if scale != 1 or offset:
                values = values.astype(np.float32) * scale + np.float32(offset)
            return convert(values, dst.dtype)

        return apply


PLAIN = Fixpipe()


def _held_scale(site: Site, asked: float) -> np.float32:
    with np.errstate(over="ignore"):
        whole = np.float32(asked)
    held: np.float32 = (whole.view(np.uint32) & _SCALE_MASK).view(np.float32)
    if not np.isfinite(whole) or (asked and abs(whole) < np.finfo(np.float32).tiny):
        site.report(
            "unsupported",
            f"the scale is {asked}, but FIX takes none that is infinite, NaN or subnormal as a float. Store without "
            "a scale, and use muls on the vector side",
        )
    elif held != whole:
        site.report(
            "fix-scale",
            f"FIX keeps 10 fraction bits of its scale and clears the rest, so {asked:.9g} acts as {held:.9g}. For all "
            "23, store without a scale and use muls on the vector side",
            "note",
        )
    return held


def _held_offset(site: Site, asked: float, result: DType) -> int:
    counts = result in (DT.int8, DT.uint8)
    half = _OFFSET_RANGE // 2
    held = (int(asked) + half) % _OFFSET_RANGE - half if counts and math.isfinite(asked) else 0
    if held != asked:
        rule = f"is a whole number from {-half} to {half - 1}" if counts else "counts only for int8 and uint8 results"
        site.report("unsupported", f"FIX's offset {rule}, so {asked} acts as {held}. Use adds on the vector side")
    return held


def _forms(rule: str, args: Args) -> Iterator[Form]:
    types, scale = (args["src"].dtype, args["dst"].dtype), args.get("fixpipe", PLAIN).scale
    yield Form(rule, types)
    # A scale that is known only as the kernel runs is looked at then.
    if not isinstance(scale, Symbol) and scale != 1:
        yield Form("FIX with a scale", types)
    yield from atomic_forms(args)


def _source(site: Site, src: Place, rows: int, cols: int, src_rows: int) -> Matrix:
    site.check_fields("FIX", M=rows, N=cols, source_pitch=src_rows)
    return Matrix(src, rows, cols, src_rows)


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
) -> Instr:
    site.check_counts(rows=rows, cols=cols, dst_pitch=dst_pitch, src_rows=src_rows)
    if not rows or not cols:
        return Instr(Pipe.FIX)
    source, target = _source(site, src, rows, cols, src_rows), Rows(dst, rows, cols, dst_pitch)
    if target.gap_bytes < 0:
        site.report(
            "unsupported",
            f"its rows of {cols} elements are only {dst_pitch // dst.dtype.size} apart in `{dst.name}`, and where the "
            "rows of one store overlap the result is undefined. Give it a pitch of at least N, or store row by row",
        )
    apply = fixpipe.on_chip(site, dst)

    def effect(memory: Memory) -> Run:
        read, store = source.bind(memory).read, target.bind_store(memory, atomic)
        return lambda offset: store(offset, apply(read()))

    accesses = source.access(site, writes=False), target.access(site, writes=True, atomic=bool(atomic))
    instr = gm_move(site, Pipe.FIX, target.transfer("l0c_to_gm", writes=True, bypass_l2=bypass_l2), accesses, effect)
    instr.streams, instr.detail = bool(unit_flag), L0Use((source,), view=view, unit_flag=unit_flag)
    return instr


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
    dst_rows: int,
    src_rows: int,
    fixpipe: Fixpipe = PLAIN,
    view: ColumnView | None = None,
) -> Instr:
    site.check_counts(rows=rows, cols=cols, dst_rows=dst_rows, src_rows=src_rows)
    if not rows or not cols:
        return Instr(Pipe.FIX)
    source, target = _source(site, src, rows, cols, src_rows), Matrix(dst, rows, cols, dst_rows)
    apply = fixpipe.on_chip(site, dst)

    def effect(memory: Memory) -> Run:
        read, write = source.bind(memory).read, target.bind(memory).write
        return lambda _: write(apply(read()))

    accesses = source.access(site, writes=False), target.access(site, writes=True)
    instr = on_chip_move(site, Pipe.FIX, "l0c_to_l1", rows * target.row_bytes, accesses, effect)
    instr.detail = L0Use((source,), view=view)
    return instr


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
            "Send each sub-block its share with DualMode.SINGLE, or convert on the vector side",
        )
    check_lane(site, lane)
    share = (rows // 2 if split == "M" else rows, cols // 2 if split == "N" else cols)
    source = _source(site, src, rows, cols, src_rows)
    targets = [Rows(dst._replace(lane=i), *share, dst_pitch) for i in ((0, 1) if split else (lane,))]
    corners: list[Any] = [np.s_[: share[0], : share[1]], np.s_[-share[0] :, -share[1] :]]
    apply = fixpipe.on_chip(site, dst)

    def effect(memory: Memory) -> Run:
        read, views = source.bind(memory).read, [target.bind(memory)(0) for target in targets]

        def run(_: object) -> None:
            values = apply(read())
            for out, corner in zip(views, corners, strict=False):
                out[...] = values[corner]

        return run

    accesses = source.access(site, writes=False), *(target.access(site, writes=True) for target in targets)
    # The two UBs are written side by side, so one share sets the time.
    instr = on_chip_move(site, Pipe.FIX, "l0c_to_ub", share[0] * targets[0].row_bytes, accesses, effect)
    instr.size_bytes *= len(targets)
    instr.streams, instr.detail = bool(unit_flag), L0Use((source,), view=view, unit_flag=unit_flag)
    return instr
