"""The nodes that work within UB."""

import math
from dataclasses import replace
from typing import Any

from ...._isa.instr import Operation
from ...._isa.machine import FRACTAL_ROWS, Pipe, Side, align, ceil_div
from ...._ops import scalar, tile_checks, vector, vector_math
from ...._ops.picks import CompareMode
from ...._ops.reductions import REDUCTIONS
from ...._ops.walk import FULL_MASK, MAX_REPEAT, Walk
from ...._program.nodes import LANE, Bound, Ref, Scalar
from ..graph import Node, Shape, Value
from .emitter import Emitter, Map, Placed, dense_strides
from .rows import COPY, OPERATIONS, Rows, apply, apply_flat, chunks, copy_strided, fill, lanes, repeats, spread

_COMPARISONS = {
    "equal": CompareMode.EQ,
    "not_equal": CompareMode.NE,
    "greater": CompareMode.GT,
    "greater_equal": CompareMode.GE,
    "less": CompareMode.LT,
    "less_equal": CompareMode.LE,
}
_WITH_SCALAR = {
    "add": "adds",
    "mul": "muls",
    "vmax": "vmaxs",
    "vmin": "vmins",
    "shiftls": "shiftls",
    "shiftrs": "shiftrs",
}
_COMBINE = {"sum": ("add", "cadd"), "max": ("vmax", "cmax"), "min": ("vmin", "cmin"), "prod": ("mul", None)}


def _result(node: Node) -> Value:
    assert node.result is not None
    return node.result


def _aligned_to(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def _row_axis(shape: Shape, operands: list[Shape], block: int) -> int | None:
    """Where to cut `shape` into rows and columns so that each operand is whole, one row or one column."""
    for axis in range(len(shape)):
        rows, cols = shape[:axis], shape[axis:]
        fits = all(
            (x[:axis] == rows or math.prod(x[:axis]) == 1) and (x[axis:] == cols or math.prod(x[axis:]) == 1)
            for x in operands
        )
        if fits and (math.prod(rows) == 1 or not math.prod(cols) % block):
            return axis
    return None


def _broadcasting(
    e: Emitter, op: Operation, dst: Ref, shape: Shape, operands: list[Any], data: tuple[Scalar, ...] = ()
) -> None:
    """An operation whose operands are values that broadcast to `shape`, or scalars."""
    shapes = [_aligned_to(x.held if isinstance(x, Value) else (), len(shape)) for x in operands]
    axis = _row_axis(shape, shapes, dst.dtype.C0)
    rows, cols = math.prod(shape[: axis or 0]), math.prod(shape[axis or 0 :])
    sources = []
    for operand, own in zip(operands, shapes, strict=True):
        if not isinstance(operand, Value):
            sources.append(Rows(e.temporary(dst, dst.dtype.C0), 0, spread=True))
            fill(e, sources[-1].ref, dst.dtype.C0, operand)
        elif axis is None:
            sources.append(Rows(_expanded(e, operand, shape), cols))
        elif math.prod(own[axis:]) == cols:
            sources.append(Rows(e.ref(operand), cols if own == shape else 0))
        else:
            sources.append(Rows(spread(e, e.ref(operand), operand.size), dst.dtype.C0 * (operand.size > 1), True))
    apply(e, op, [Rows(dst, cols), *sources], rows, cols, data)


def _expanded(e: Emitter, value: Value, shape: Shape) -> Ref:
    """The value broadcast to `shape`, in memory."""
    src, own = e.ref(value), _aligned_to(value.held, len(shape))
    if own == shape:
        return src
    dst = e.temporary(src, *shape)
    if _row_axis(shape, [own], src.dtype.C0) is not None:
        _broadcasting(e, COPY, dst, shape, [value])
    else:
        strides = tuple(stride * (size > 1) for size, stride in zip(own, dense_strides(own), strict=True))
        copy_strided(e, dst, dense_strides(shape), src, strides, shape)
    return dst


def _picking(e: Emitter, node: Node, dst: Ref) -> None:
    """A comparison or a select."""
    name, result = node.attrs["op"], _result(node)
    sources = [_expanded(e, value, result.held) for value in node.values]
    scalar_at = next((i for i, x in enumerate(node.inputs) if not isinstance(x, Value)), None)
    data = () if scalar_at is None else (node.inputs[scalar_at],)
    if name == "select":
        apply_flat(e, vector_math.select_by_bytes, dst, sources, result.size, data, scalar_at=scalar_at)
    else:
        apply_flat(
            e,
            vector_math.compare_to_bytes,
            dst,
            sources,
            result.size,
            data,
            scalar_at=scalar_at,
            mode=_COMPARISONS[name],
        )


def _arithmetic(e: Emitter, node: Node, dst: Ref) -> None:
    name, operands, shape = node.attrs["op"], node.inputs, _result(node).held
    if name == "sub" and not isinstance(operands[1], Value):
        name, operands = "add", [operands[0], e.compute("mul", operands[1], -1)]
    if name in _WITH_SCALAR and len(node.values) == 1:
        number = next(x for x in operands if not isinstance(x, Value))
        _broadcasting(e, OPERATIONS[_WITH_SCALAR[name]], dst, shape, node.values, (number,))
    else:
        _broadcasting(
            e, OPERATIONS["int_div" if name == "div" and not dst.dtype.is_float else name], dst, shape, operands
        )


def lower_map(e: Emitter, node: Node) -> None:
    dst, size = e.ref(node.result), _result(node).size
    (_picking if node.attrs["op"] in (*_COMPARISONS, "select") else _arithmetic)(e, node, dst)
    if node.attrs["mask"]:
        active, other = node.attrs["mask"]
        idle = e.compute("bit_xor", active, FULL_MASK)
        for first, repeat, inside in repeats(size, lanes(dst)):
            target, mask = Walk(e.advance(dst, first)), e.compute("bit_and", idle, inside)
            e.emit(OPERATIONS["dup"], Pipe.V, data=(other,), dst=target, srcs=(), repeat=repeat, mask=mask)
    stretched = {e.ref(x).buffer for x in node.values if x.size != size}
    in_step = [ref for ref in map(e.ref, node.values) if ref.dtype is dst.dtype and ref.buffer not in stretched]
    e.maps.append(Map(e.blocks[-1], e.blocks[-1][-1], dst.buffer, in_step))


def lower_cast(e: Emitter, node: Node) -> None:
    dst, src = Walk(e.ref(node.result)), Walk(e.ref(node.inputs[0]))
    e.emit(vector.cast, Pipe.V, dst=dst, src=src, mode=node.attrs["mode"], count=_result(node).size)


def lower_fill(e: Emitter, node: Node) -> None:
    fill(e, e.ref(node.result), _result(node).size, node.inputs[0])


def lower_broadcast(e: Emitter, node: Node) -> None:
    e.placed[_result(node)] = Placed(_expanded(e, node.inputs[0], _result(node).held))


def lower_copy(e: Emitter, node: Node) -> None:
    apply_flat(e, COPY, e.ref(node.result), [e.ref(node.inputs[0])], _result(node).size)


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
    if inner > 1 or not across or (outer > 1 and length % block):
        # No instruction steps through these; bring the reduced axis to the front, where whole rows combine.
        width = align(outer * inner, block)
        rows, shape = e.temporary(src, length, width), (outer, length, inner)
        copy_strided(e, rows, (inner, width, 1), src, dense_strides(shape), shape)
        return _folded(e, op, rows, 1, length * width, width)[0]
    src, cols = _folded(e, op, src, outer, length, lanes(src))
    rates = e.device.vector.repeat_cycles
    if outer >= block and src.dtype.bits == 32 and rates["reduce_block"][0] < rates["reduce"][0]:
        by_block = REDUCTIONS[f"cg{across[1:]}"]
        if cols == lanes(src):
            src = _blocks_reduced(e, by_block, src, outer * cols)
        else:
            src, _ = _folded(e, op, src, outer, cols, block)
        return _blocks_reduced(e, by_block, src, outer * block)
    dst = e.temporary(src, outer)
    for row, repeat in chunks(outer, MAX_REPEAT):
        source = Walk(e.advance(src, row * cols), 1, cols // block)
        e.emit(REDUCTIONS[across], Pipe.V, dst=e.advance(dst, row), src=source, repeat=repeat, mask=(1 << cols) - 1)
    return dst


def lower_reduce(e: Emitter, node: Node) -> None:
    ref, shape, axes = e.ref(node.inputs[0]), list(node.inputs[0].held), sorted(node.attrs["axes"])
    while axes:
        first = last = axes.pop()
        while axes and axes[-1] == first - 1:
            first = axes.pop()
        sizes = shape[:first], shape[first : last + 1], shape[last + 1 :]
        ref = _reduced(e, node.attrs["op"], ref, *map(math.prod, sizes))
        del shape[first : last + 1]
    if ref is e.ref(node.inputs[0]):  # a copy all the same, since the input may be carried and change
        lower_copy(e, node)
    else:
        e.placed[_result(node)] = Placed(ref)


def lower_transpose(e: Emitter, node: Node) -> None:
    source, shape = node.inputs[0], _result(node).shape
    if source.node.kind == "load" and "order" in source.node.attrs:
        e.placed[_result(node)] = e.place(source)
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
    dims = zip(node.attrs["starts"], _result(node).shape, node.inputs[0].shape, strict=True)
    return tuple(
        Bound(start, e.compute("add", start, size), full, f"dimension {axis} of the tile")
        for axis, (start, size, full) in enumerate(dims)
    )


def lower_slice(e: Emitter, node: Node) -> None:
    starts, shape, strides = node.attrs["starts"], _result(node).shape, dense_strides(node.inputs[0].shape)
    src = e.advance(e.ref(node.inputs[0]), e.dot(starts, strides))
    src = Ref(src.buffer, src.dtype, src.offset_bytes, src.slot, window_bounds(e, node))
    step = math.gcd(
        *(stride * (start if isinstance(start, int) else 1) for start, stride in zip(starts, strides, strict=True))
    )
    copy_strided(e, e.ref(node.result), dense_strides(shape), src, strides, shape, step)


def lower_half(e: Emitter, node: Node) -> None:
    """This sub-block's half of a whole value."""
    half, strides = _result(node), dense_strides(node.inputs[0].shape)
    step = half.held[half.split_axis] * strides[half.split_axis]
    src = e.advance(e.ref(node.inputs[0]), e.compute("mul", LANE, step))
    if step == half.size and not step % max(src.dtype.C0, 8):
        e.placed[half] = Placed(src)
    else:
        copy_strided(e, e.ref(half), dense_strides(half.held), src, strides, half.held, step)


def lower_concat(e: Emitter, node: Node) -> None:
    dst, strides, start = e.ref(node.result), dense_strides(_result(node).shape), 0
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
    (src, index), sizes = map(e.ref, node.inputs), {"entries": node.inputs[0].size, "count": _result(node).size}
    e.emit(vector_math.reindex, Pipe.V, dst=e.ref(node.result), src=src, index=index, **sizes)


def lower_print(e: Emitter, node: Node) -> None:
    items = tuple(
        (e.ref(x), x.held) if isinstance(x, Value) else x if isinstance(x, str) else None for x in node.inputs
    )
    data = tuple(x for x in node.inputs if not isinstance(x, Value | str))
    e.emit(tile_checks.device_print, Pipe.S, data=data, items=items, **node.attrs)
