"""Moves between GM and UB that pad, pack or walk more than two axes. They cost what a plain move of their rows does."""

import math
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from .._device import Device
from .._isa.instr import Args, Instr, Refusal
from .._isa.machine import Pipe, Side
from .._isa.memory import Memory, Place, Run
from .._isa.region import Region, union
from .._isa.rules import rules_for
from .base import Site, operation
from .moves import check_bursts
from .rows import Rows, atomic_forms
from .transfer_cost import gm_move

Fill = int | Literal["first", "nearest"]  # an element's bits, or the element to repeat


class Axis(NamedTuple):
    """Strides are in bytes. `before` and `after` count padding, which only UB gets."""

    size: int
    src_stride: int
    dst_stride: int
    before: int = 0
    after: int = 0


def _needs_packing(way_round: str) -> Refusal:
    def refusal(device: Device, _: Args) -> str | None:
        if rules_for(device).behaviour("moves pack rows and walk many axes"):
            return None
        return f"{device.name} only moves rows that start on 32-byte blocks of UB. {way_round}"

    return refusal


def _as_rows(src: Place, axes: tuple[Axis, ...]) -> Rows:
    """What the memory system sees: the axis along which GM is adjacent makes a row."""
    size = src.dtype.size
    rest = sorted((axis for axis in axes if axis.size > 1), key=lambda axis: (axis.src_stride != size, axis.src_stride))
    cols = rest.pop(0).size if rest and rest[0].src_stride == size else 1
    rows = math.prod(axis.size for axis in rest)
    return Rows(src, rows, cols, sum((axis.size - 1) * axis.src_stride for axis in rest) // max(rows - 1, 1))


@operation(Side.VEC, name="gm_to_ub")
def padded_load(
    site: Site,
    dst: Place,
    src: Place,
    axes: tuple[Axis, ...],
    fill: Fill,
    junk: bool = False,
    tail: int = 0,
    asked_bytes: int = 0,
    bypass_l2: bool = False,
) -> Instr:
    """`axes` come outermost first, and `tail` more elements of padding follow the end.

    With `junk` a kernel cannot count on the padding. `asked_bytes` is the most that it asked for on one side of a row.
    """
    for axis in axes:
        site.check_counts(**axis._asdict())
    site.check_fields("padded move", padding_in_bytes=asked_bytes)
    if not all(axis.size for axis in axes):
        return Instr(Pipe.MTE2)
    size, bits = src.dtype.size, np.dtype(f"u{src.dtype.size}")
    shape, src_strides, dst_strides, befores, afters = zip(*axes, strict=True)
    padded = tuple(axis.before + axis.size + axis.after for axis in axes)
    read = site.strided(src, size, *zip(shape[::-1], src_strides[::-1], strict=True), writes=False)
    body = site.strided(dst, size, *zip(padded[::-1], dst_strides[::-1], strict=True), writes=True).region
    written = site.touch(dst, union(body, Region([body.high], tail * size)), writes=True)

    def effect(memory: Memory) -> Run:
        load, out = memory.window(src, shape, src_strides, bits), memory.view(dst, padded, dst_strides, bits)
        payload = out[tuple(slice(axis.before, axis.before + axis.size) for axis in axes)]
        end = memory.view(dst._replace(address=body.high), (tail,), dtype=bits)

        def run(offset: int) -> None:
            values = load(offset)
            filler: Any = values[..., :1] if isinstance(fill, str) else np.array([fill], np.uint64).astype(bits)
            out[...] = np.pad(values, list(zip(befores, afters, strict=True)), "edge") if fill == "nearest" else filler
            end[...], payload[...] = filler.flat[0], values

        return run

    gm = _as_rows(src, axes).transfer(f"gm_to_{dst.space.value.lower()}", writes=False, bypass_l2=bypass_l2)
    instr = gm_move(site, Pipe.MTE2, gm, (read, written), effect)
    if junk:
        start = dst.address + sum(axis.before * axis.dst_stride for axis in axes)
        instr.defined = Region.strided(start, size, *zip(shape[::-1], dst_strides[::-1], strict=True))
    return instr


def _padded_rows(site: Site, axes: tuple[Axis, Axis], **args: Any) -> Instr:
    check_bursts(site, "GM to UB", Rows(args["src"], axes[0].size, axes[1].size, axes[0].src_stride))
    return padded_load.resolve(site, axes=axes, **args)


_REPACK = "Move them with padding, and pack them in UB with a gather"
padded_rows = replace(padded_load, resolve=_padded_rows)
packed_load = replace(padded_rows, refusal=_needs_packing(_REPACK))
padded_to_l1 = replace(
    padded_rows, name="gm_to_l1", side=Side.CUBE, refusal=_needs_packing("Into L1, move whole blocks, or as ND to NZ")
)
strided_load = replace(padded_load, refusal=_needs_packing("Move whole rows, and rearrange them in UB"))


@operation(
    Side.VEC, name="ub_to_gm", refusal=_needs_packing("Spread them over blocks with a gather first"), forms=atomic_forms
)
def packed_store(
    site: Site, dst: Place, src: Place, rows: int, cols: int, dst_pitch: int, atomic: str | None, bypass_l2: bool
) -> Instr:
    """The rows adjoin in UB."""
    site.check_counts(rows=rows, cols=cols, dst_pitch=dst_pitch)
    check_bursts(site, "UB to GM", Rows(dst, rows, cols, dst_pitch))
    if not rows or not cols:
        return Instr(Pipe.MTE3)
    source, target = Rows(src, 1, rows * cols, 0), Rows(dst, rows, cols, dst_pitch)

    def effect(memory: Memory) -> Run:
        values, store = source.bind(memory)(0).reshape(rows, -1), target.bind_store(memory, atomic)
        return lambda offset: store(offset, values)

    accesses = source.access(site, writes=False), target.access(site, writes=True, atomic=bool(atomic))
    return gm_move(site, Pipe.MTE3, target.transfer("ub_to_gm", writes=True, bypass_l2=bypass_l2), accesses, effect)
