"""The other nodes that work within UB: casts, fills and copies."""

import math
from dataclasses import replace

from ...._isa.machine import FRACTAL_ROWS, Pipe, Side
from ...._ops import scalar, tile_checks, vector_math
from ...._program.nodes import LANE, Bound, Ref
from ..graph import Node, Value
from .casts import convert
from .emitter import Emitter, Placed, dense_strides
from .legal import issue
from .rows import COPY, apply_flat, copy_strided, fill


def lower_cast(e: Emitter, node: Node) -> None:
    convert(e, e.ref(node.result), e.ref(node.inputs[0]), node.tile.size, node.attrs["mode"])


def lower_fill(e: Emitter, node: Node) -> None:
    fill(e, e.ref(node.result), node.tile.size, node.inputs[0])


def lower_copy(e: Emitter, node: Node) -> None:
    apply_flat(e, COPY, e.ref(node.result), [e.ref(node.inputs[0])], node.tile.size)


def lower_transpose(e: Emitter, node: Node) -> None:
    source, shape = node.inputs[0], node.tile.shape
    if source.node.kind == "load" and "order" in source.node.attrs:
        e.placed[node.tile] = e.place(source)
        return
    strides = tuple(dense_strides(source.shape)[axis] for axis in node.attrs["order"])
    dst, src = e.ref(node.result), e.ref(source)
    if strides[-2] == 1 and not math.gcd(*shape[-2:]) % FRACTAL_ROWS:
        e.emit(
            vector_math.transpose,
            Pipe.V,
            dst=dst,
            src=src,
            shape=shape,
            dst_strides=dense_strides(shape),
            src_strides=strides,
        )
    else:
        copy_strided(e, dst, dense_strides(shape), src, strides, shape)


def window_bounds(e: Emitter, node: Node) -> tuple[Bound, ...]:
    dims = zip(node.attrs["starts"], node.tile.shape, node.inputs[0].shape, strict=True)
    return tuple(
        Bound(start, e.compute("add", start, size), full, f"dimension {axis} of the tile")
        for axis, (start, size, full) in enumerate(dims)
    )


def lower_slice(e: Emitter, node: Node) -> None:
    starts, shape, strides = node.attrs["starts"], node.tile.shape, dense_strides(node.inputs[0].shape)
    src = e.advance(e.ref(node.inputs[0]), e.dot(starts, strides))
    src = Ref(src.buffer, src.dtype, src.offset_bytes, src.slot, window_bounds(e, node))
    step = math.gcd(
        *(stride * (start if isinstance(start, int) else 1) for start, stride in zip(starts, strides, strict=True))
    )
    copy_strided(e, e.ref(node.result), dense_strides(shape), src, strides, shape, step)


def lower_half(e: Emitter, node: Node) -> None:
    """This sub-block's half of a whole value."""
    half, strides = node.tile, dense_strides(node.inputs[0].shape)
    step = half.held[half.split_axis] * strides[half.split_axis]
    src = e.advance(e.ref(node.inputs[0]), e.compute("mul", LANE, step))
    if step == half.size and not step % max(src.dtype.C0, 8):
        e.placed[half] = Placed(src)
    else:
        copy_strided(e, e.ref(half), dense_strides(half.held), src, strides, half.held, step)


def lower_concat(e: Emitter, node: Node) -> None:
    dst, strides, start = e.ref(node.result), dense_strides(node.tile.shape), 0
    for part in node.inputs:
        copy_strided(e, e.advance(dst, start), strides, e.ref(part), dense_strides(part.shape), part.shape, start)
        start += part.shape[node.attrs["dim"]] * strides[node.attrs["dim"]]


def lower_item(e: Emitter, node: Node) -> None:
    source, src = node.inputs[0], e.ref(node.inputs[0])
    if (index := node.attrs.get("index")) is not None:
        bound = Bound(index, e.compute("add", index, 1), source.size, "the elements of the tile")
        src = replace(e.advance(src, index), bounds=(bound,))
    e.emit(scalar.get_value, Pipe.S, side=Side.VEC, result=node.target, src=src)


def lower_reindex(e: Emitter, node: Node) -> None:
    (src, index), sizes = map(e.ref, node.inputs), {"entries": node.inputs[0].size, "count": node.tile.size}
    issue(e, vector_math.reindex, dst=e.ref(node.result), src=src, index=index, **sizes)


def lower_print(e: Emitter, node: Node) -> None:
    items = tuple(
        (e.ref(x), x.held) if isinstance(x, Value) else x if isinstance(x, str) else None for x in node.inputs
    )
    data = tuple(x for x in node.inputs if not isinstance(x, Value | str))
    e.emit(tile_checks.device_print, Pipe.S, data=data, items=items, **node.attrs)
