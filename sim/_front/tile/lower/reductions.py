"""Reductions along the axes of a tile."""

import math

from ...._isa.instr import Operation
from ...._isa.machine import Pipe, align, ceil_div
from ...._ops.reductions import REDUCTIONS
from ...._ops.walk import MAX_REPEAT, Walk
from ...._program.nodes import Ref
from ..graph import Node
from .casts import convert, widened
from .emitter import Emitter, Placed, dense_strides
from .legal import has, issue, stand_in
from .rows import COPY, OPERATIONS, Rows, apply, chunks, copy_strided, lanes, repeats
from .vector import lower_copy

_COMBINE = {"sum": ("add", "cadd"), "max": ("vmax", "cmax"), "min": ("vmin", "cmin"), "prod": ("mul", None)}


def _folded(e: Emitter, op: Operation, src: Ref, rows: int, cols: int, least: int) -> tuple[Ref, int]:
    """Combines the halves of each row, again and again, until it has at most `least` elements."""
    while cols > least:
        half = align(ceil_div(cols, 2), least)
        dst, paired = e.temporary(src, rows, half), cols - half
        if paired < half:
            start = paired - paired % src.dtype.C0
            apply(e, COPY, [Rows(e.advance(dst, start), half), Rows(e.advance(src, start), cols)], rows, half - start)
        apply(e, op, [Rows(dst, half), Rows(src, cols), Rows(e.advance(src, half), cols)], rows, paired)
        src, cols = dst, half
    return src, cols


def _blocks_reduced(e: Emitter, op: Operation, src: Ref, count: int) -> Ref:
    """One value for each block of `count` elements."""
    width, block = lanes(src), src.dtype.C0
    dst = e.temporary(src, count // block)
    for first, repeat, mask in repeats(count, width):
        source = Walk(e.advance(src, first))
        e.emit(op, Pipe.V, dst=e.advance(dst, first // block), src=source, repeat=repeat, mask=mask)
    return dst


def _reduced(e: Emitter, name: str, src: Ref, outer: int, length: int, inner: int) -> Ref:
    """[outer, length, inner] reduced along its middle axis."""
    pairwise, across = _COMBINE[name]
    op, block = OPERATIONS[pairwise], src.dtype.C0
    if length == 1:
        return src
    if not inner % block:
        return _folded(e, op, src, outer, length * inner, inner)[0]
    if across and not (e.frugal or has(e, across, src.dtype)):
        across = None
        if inner == 1 and (outer == 1 or not length % block):
            src, length = _folded(e, op, src, outer, length, block)
    if inner > 1 or not across or (outer > 1 and length % block):
        # No instruction steps through these; bring the reduced axis to the front, where whole rows combine.
        width = align(outer * inner, block)
        rows, shape = e.temporary(src, length, width), (outer, length, inner)
        copy_strided(e, rows, (inner, width, 1), src, dense_strides(shape), shape)
        return _folded(e, op, rows, 1, length * width, width)[0]
    src, cols = _folded(e, op, src, outer, length, lanes(src))
    rates = e.device.vector.repeat_cycles
    quicker = outer >= block and src.dtype.bits == 32 and rates["reduce_block"][0] < rates["reduce"][0]
    if quicker and has(e, f"cg{across[1:]}", src.dtype):
        by_block = REDUCTIONS[f"cg{across[1:]}"]
        if cols == lanes(src):
            src = _blocks_reduced(e, by_block, src, outer * cols)
        else:
            src, _ = _folded(e, op, src, outer, cols, block)
        return _blocks_reduced(e, by_block, src, outer * block)
    dst = e.temporary(src, outer)
    for row, repeat in chunks(outer, MAX_REPEAT):
        source = Walk(e.advance(src, row * cols), 1, cols // block)
        issue(e, REDUCTIONS[across], dst=e.advance(dst, row), src=source, repeat=repeat, mask=(1 << cols) - 1)
    return dst


def lower_reduce(e: Emitter, node: Node) -> None:
    ref, shape, axes = e.ref(node.inputs[0]), list(node.inputs[0].held), sorted(node.attrs["axes"])
    pairwise, across = _COMBINE[node.attrs["op"]]
    if wider := stand_in(e, across if across and len(shape) - 1 in axes else pairwise, ref.dtype):
        ref = widened(e, ref, math.prod(shape), wider)
    while axes:
        first = last = axes.pop()
        while axes and axes[-1] == first - 1:
            first = axes.pop()
        sizes = shape[:first], shape[first : last + 1], shape[last + 1 :]
        ref = _reduced(e, node.attrs["op"], ref, *map(math.prod, sizes))
        del shape[first : last + 1]
    if wider:
        convert(e, e.ref(node.result), ref, node.tile.size)
    elif ref is e.ref(node.inputs[0]):  # a copy all the same, since the input may be carried and change
        lower_copy(e, node)
    else:
        e.placed[node.tile] = Placed(ref)
