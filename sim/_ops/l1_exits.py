"""Runs of bytes out of L1, to all but L0: `bursts` of `burst_bytes`, with `dst_pitch` and `src_pitch`."""

import numpy as np

from .._isa.advice import Advice
from .._isa.instr import Instr
from .._isa.machine import DT, Pipe, Side
from .._isa.memory import Memory, Place, Run
from .._isa.rules import Form
from .base import Site, needs_path, operation
from .casts import convert
from .moves import copy_rows
from .rows import Rows, atomic_forms, check_lane, raw_rows
from .transfer_cost import gm_move, on_chip_move


@operation(Side.CUBE, refusal=needs_path("l1_to_gm", Advice.NO_L1_TO_GM), forms=atomic_forms)
def l1_to_gm_raw(site: Site, dst: Place, src: Place, atomic: str | None = None, **sizes: int) -> Instr:
    source, target, accesses = raw_rows(site, dst, src, **sizes)
    if not accesses:
        return Instr(Pipe.MTE3)
    cols = source.cols // dst.dtype.size
    source, target = source._replace(place=src, cols=cols), target._replace(place=dst, cols=cols)

    def effect(memory: Memory) -> Run:
        values, store = source.bind(memory)(0), target.bind_store(memory, atomic)
        return lambda offset: store(offset, values)

    accesses = accesses[0], accesses[1]._replace(atomic=bool(atomic))
    return gm_move(site, Pipe.MTE3, target.transfer("l1_to_gm", writes=True, bypass_l2=False), accesses, effect)


@operation(Side.CUBE, refusal=needs_path("l1_to_ub", Advice.NO_L1_TO_UB))
def l1_to_ub_raw(site: Site, dst: Place, src: Place, lane: int, **sizes: int) -> Instr:
    check_lane(site, lane)
    source, target, accesses = raw_rows(site, dst._replace(lane=lane), src, **sizes)
    if not accesses:
        return Instr(Pipe.MTE1)
    return on_chip_move(site, Pipe.MTE1, "l1_to_ub", source.size_bytes, accesses, copy_rows(source, target))


@operation(Side.CUBE)
def l1_to_fb(site: Site, dst: Place, src: Place, **sizes: int) -> Instr:
    """Into FIX's table of scales, on FIX itself. The reference gives it the rate of the bias table's path."""
    source, target, accesses = raw_rows(site, dst, src, **sizes)
    if not accesses:
        return Instr(Pipe.FIX)
    return on_chip_move(site, Pipe.FIX, "l1_to_bt", source.size_bytes, accesses, copy_rows(source, target))


@operation(Side.CUBE, forms=lambda args: [Form("bias", (args["src"].dtype,))])
def l1_to_bt_raw(
    site: Site, dst: Place, src: Place, bursts: int, burst_bytes: int, dst_gap_bytes: int, src_pitch: int
) -> Instr:
    """`burst_bytes` counts the source. The table holds 32-bit values, whatever its tensor's type."""
    if not bursts or not burst_bytes:
        return Instr(Pipe.MTE1)
    dst, cols = dst._replace(dtype=DT.float if src.dtype.is_float else DT.int), burst_bytes // src.dtype.size
    source, target = Rows(src, bursts, cols, src_pitch), Rows(dst, bursts, cols, cols * dst.dtype.size + dst_gap_bytes)

    def effect(memory: Memory) -> Run:
        values, table = source.bind(memory)(0), target.bind(memory)(0)
        return lambda _: np.copyto(table, convert(values, dst.dtype))

    accesses = source.access(site, writes=False, may_overrun=True), target.access(site, writes=True, may_overrun=True)
    return on_chip_move(site, Pipe.MTE1, "l1_to_bt", target.size_bytes, accesses, effect)
