"""Covers a rectangle of UB with as few vector instructions as the repeat and stride limits allow."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...._isa.instr import Operation
from ...._isa.machine import BLOCK_BYTES, DT, REPEAT_BYTES, Pipe, align, ceil_div
from ...._ops import casts, vector, vector_math
from ...._ops.walk import FULL_MASK, MAX_REPEAT, MAX_REPEAT_STRIDE, Walk
from ...._program.nodes import Ref, Scalar
from ..graph import Shape
from .emitter import Emitter, dense_strides
from .legal import COUNTED, has, issue

OPERATIONS = vector.ELEMENTWISE | vector_math.MATH
COPY = OPERATIONS["vcopy"]
ON_BITS = {OPERATIONS[name] for name in ("vand", "vor", "vnot")}  # for which any type will do as int16
_BRCB_REPEATS = 248  # the most that leave the next instruction's source aligned


class Rows(NamedTuple):
    """An operand whose rows start `pitch` elements apart. If `spread`, one block stands for a whole row."""

    ref: Ref
    pitch: int
    spread: bool = False


def lanes(ref: Ref) -> int:
    return REPEAT_BYTES // ref.dtype.size


def chunks(total: int, step: int) -> Iterator[tuple[int, int]]:
    return ((start, min(step, total - start)) for start in range(0, total, step))


def repeats(count: int, width: int) -> Iterator[tuple[int, int, int]]:
    """The first element, repeat and mask of each instruction that covers `count` consecutive elements."""
    for first, repeat in chunks(count // width, MAX_REPEAT):
        yield first * width, repeat, FULL_MASK
    if tail := count % width:
        yield count - tail, 1, (1 << tail) - 1


def apply_flat(
    e: Emitter, op: Operation, dst: Ref, srcs: Sequence[Ref], count: int, data: tuple[Scalar, ...] = (), **args: object
) -> None:
    issue(e, op, data, dst=Walk(dst), srcs=tuple(map(Walk, srcs)), count=count, **args)


def fill(e: Emitter, dst: Ref, count: int, value: Scalar) -> None:
    """`count` is a whole tile, so a byte that it is rounded up by is padding."""
    dtype = dst.dtype
    if not has(e, "dup", dtype, COUNTED) and (dtype.size == 1 or value == 0):

        def two_bytes(number: float) -> int:
            return int(casts.convert(np.array([casts.scalar_as(number, dtype)]), dtype).view(np.uint8)[0]) * 0x101

        dst, count, value = (
            replace(dst, dtype=DT.uint16),
            ceil_div(count * dtype.size, 2),
            e.compute("apply", two_bytes, value),
        )
    apply_flat(e, OPERATIONS["dup"], dst, [], count, (value,))


def apply(
    e: Emitter, op: Operation, operands: Sequence[Rows], rows: int, cols: int, data: tuple[Scalar, ...] = ()
) -> None:
    """An element-wise operation. The first operand is the destination."""
    if all(not x.pitch if x.spread else x.pitch == cols for x in operands):
        rows, cols = 1, rows * cols
    dtype, along = operands[0].ref.dtype, [0 if x.spread else 8 for x in operands]
    form: dict[str, Any] = {"dst": Walk(operands[0].ref), "srcs": ()}
    if op in ON_BITS and not e.allows(op, **form):
        halves = [Rows(replace(x.ref, dtype=DT.int16), x.pitch * dtype.size // 2, x.spread) for x in operands]
        apply(e, op, halves, rows, ceil_div(cols * dtype.size, 2))
        return
    needs_count = all(along) and not e.allows(op, **form) and e.allows(op, **form, count=cols)
    width, block = lanes(operands[0].ref), dtype.C0

    def emit(row: int, col: int, rep_strides: list[int], **how: int) -> None:
        dst, *srcs = (
            Walk(e.advance(x.ref, row * x.pitch + (0 if x.spread else col)), int(not x.spread), stride)
            for x, stride in zip(operands, rep_strides, strict=True)
        )
        issue(e, op, data, dst=dst, srcs=tuple(srcs), **how)

    down = [x.pitch // block for x in operands]
    if rows > 1 and max(down) <= MAX_REPEAT_STRIDE and ceil_div(cols, width) <= rows and not needs_count:
        for row, repeat in chunks(rows, MAX_REPEAT):
            for col, active in chunks(cols, width):
                emit(row, col, down, repeat=repeat, mask=(1 << active) - 1)
        return
    for row in range(rows):
        if all(along):
            emit(row, 0, along, count=cols)
            continue
        for first, repeat, mask in repeats(cols, width):
            emit(row, first, along, repeat=repeat, mask=mask)


def spread(e: Emitter, src: Ref, count: int) -> Ref:
    """A block for each of `count` elements."""
    blocks = e.temporary(src, align(count, 8), src.dtype.C0)
    for first, repeat in chunks(ceil_div(count, 8), _BRCB_REPEATS):
        dst = Walk(e.advance(blocks, first * lanes(src)))
        issue(e, vector.brcb, dst=dst, src=e.advance(src, first * 8), repeat=repeat)
    return blocks


def copy_strided(
    e: Emitter,
    dst: Ref,
    dst_strides: Shape,
    src: Ref,
    src_strides: Shape,
    shape: Shape,
    start_step: int = 0,
) -> None:
    """Copies between layouts, by whole blocks if it can. Both starts are multiples of `start_step` elements."""
    dims = [dim for dim in zip(shape, dst_strides, src_strides, strict=True) if dim[0] > 1]
    run = 1
    while dims and dims[-1][1:] == (run, run):
        run *= dims.pop()[0]
    block = dst.dtype.C0
    bursts, dst_pitch, src_pitch = dims[0] if dims else (1, run, run)
    if len(dims) > 1 or math.gcd(run, dst_pitch, src_pitch, start_step) % block or src_pitch < run:
        e.emit(
            vector_math.rearrange,
            Pipe.V,
            dst=dst,
            src=src,
            shape=shape,
            dst_strides=dst_strides,
            src_strides=src_strides,
        )
        return
    gaps = {"dst_gap": (dst_pitch - run) // block, "src_gap": (src_pitch - run) // block}
    for first, some in chunks(bursts, e.rules.largest("UB to UB", "the number of bursts")):
        ends = {"dst": e.advance(dst, first * dst_pitch), "src": e.advance(src, first * src_pitch)}
        e.emit(vector.ub_to_ub, Pipe.V, **ends, bursts=some, blocks=run * dst.dtype.size // BLOCK_BYTES, **gaps)


def padded_shape(ref: Ref, shape: Shape) -> Shape:
    """`shape` with its rows in whole blocks, as moves need them. A single row needs no padding."""
    return shape if math.prod(shape[:-1]) == 1 else (*shape[:-1], align(shape[-1], ref.dtype.C0))


def to_padded(e: Emitter, src: Ref, shape: Shape) -> tuple[Ref, Shape]:
    wide = padded_shape(src, shape)
    if wide == shape:
        return src, shape
    dst = e.temporary(src, *wide)
    copy_strided(e, dst, dense_strides(wide), src, dense_strides(shape), shape)
    return dst, wide


def from_padded(e: Emitter, src: Ref, shape: Shape) -> Ref:
    wide = padded_shape(src, shape)
    if wide == shape:
        return src
    dst = e.temporary(src, *shape)
    copy_strided(e, dst, dense_strides(shape), src, dense_strides(wide), shape)
    return dst
