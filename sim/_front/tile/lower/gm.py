"""Moves to and from GM, clipped at the tensor's edge."""

import math
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

from ...._isa.machine import BLOCK_BYTES, Pipe, Side, Space
from ...._ops import cube, fix_values, fixpipe, moves, scalar, tile_checks
from ...._program.nodes import LANE, Bound, Ref, Scalar
from ..errors import unsupported
from ..graph import Node, Shape, Value, Window, is_matrix
from .emitter import Emitter, Placed, as_matrix, dense_strides
from .rows import chunks, fill, from_padded, padded_shape, to_padded


class _Piece(NamedTuple):
    """What one instruction moves."""

    gm: Ref
    gm_pitch_bytes: Scalar
    rows: Scalar
    cols: Scalar
    tile_offset: Scalar  # elements
    tile_pitch: int


class Clipped:
    """A tile's window of a tensor. `counts` is how much of each dimension lies inside the tensor."""

    def __init__(self, e: Emitter, window: Window, shape: Shape) -> None:
        self._e = e
        lead = (1,) * (len(window.sizes) - len(shape))
        self._shape = lead + shape
        self._starts = [e.compute("min", start, size) for start, size in zip(window.offsets, window.sizes, strict=True)]
        limits: tuple[Scalar, ...] = self._shape
        if window.limits is not None:
            limits = lead + tuple(
                e.compute("max", e.compute("min", *pair), 0) for pair in zip(window.limits, shape, strict=True)
            )
        self.counts = [
            e.compute("min", limit, e.compute("sub", size, start))
            for limit, size, start in zip(limits, window.sizes, self._starts, strict=True)
        ]
        self._strides = _strides(e, window.sizes)
        self._ref = _gm_ref(
            e, window, self._strides, [(start, size) for start, size in zip(self._starts, window.sizes, strict=True)]
        )

    def is_short(self) -> Scalar:
        inside: Scalar = 1
        for count in self.counts:
            inside = self._e.compute("mul", inside, count)
        return self._e.compute("lt", inside, math.prod(self._shape))

    def pieces(self, layout: Shape, max_rows: int | None = None, strides: Shape | None = None) -> Iterator[_Piece]:
        """`layout` is the tile's shape in memory, dense unless it has `strides`.

        Dimensions beyond two become loops around each piece.
        """
        e, shape = self._e, self._shape
        tile_strides = (math.prod(layout),) * (len(shape) - len(layout)) + (strides or dense_strides(layout))
        *outer, row_axis = [axis for axis, size in enumerate(shape[:-1]) if size > 1] or [max(len(shape) - 2, 0)]
        rows: Scalar = 1
        for axis, count in enumerate(self.counts[:-1]):
            rows = rows if axis in outer else e.compute("mul", rows, count)
        pitch_bytes = e.compute("mul", self._strides[row_axis] if len(shape) > 1 else 0, self._ref.dtype.size)
        with ExitStack() as loops:
            indices = tuple(loops.enter_context(e.counting_to(self.counts[axis])) for axis in outer)
            total = shape[row_axis] if len(shape) > 1 else 1
            for first, most in chunks(total, max_rows or total):
                some = (
                    rows
                    if most == total
                    else e.compute("max", e.compute("min", e.compute("sub", rows, first), most), 0)
                )
                gm_offset, tile_offset = (
                    e.dot((*indices, first), tuple(strides[axis] for axis in (*outer, row_axis)))
                    for strides in (self._strides, tile_strides)
                )
                yield _Piece(
                    e.advance(self._ref, gm_offset),
                    pitch_bytes,
                    some,
                    self.counts[-1],
                    tile_offset,
                    tile_strides[row_axis],
                )


def _strides(e: Emitter, sizes: tuple[Scalar, ...]) -> tuple[Scalar, ...]:
    strides: list[Scalar] = [1]
    for size in sizes[:0:-1]:
        strides.insert(0, e.compute("mul", strides[0], size))
    return tuple(strides)


def _gm_ref(e: Emitter, window: Window, strides: tuple[Scalar, ...], spans: list[tuple[Scalar, Scalar]]) -> Ref:
    """The start of `spans`, each of which must lie inside its dimension."""
    buffer = window.buffer
    bounds = tuple(
        Bound(*span, size, f"dimension {axis} of `{buffer.name}`")
        for axis, (span, size) in enumerate(zip(spans, window.sizes, strict=True))
    )
    elements = e.compute("add", window.base, e.dot(tuple(start for start, _ in spans), strides))
    return e.advance(Ref(buffer, buffer.dtype, bounds=bounds), elements)


def _load_ub(e: Emitter, dst: Ref, layout: Shape, clipped: Clipped, window: Window, pad: Scalar | None) -> None:
    padding = {} if pad is None else {"pad": pad}
    at_once = is_matrix(layout) and math.prod(layout[:-1]) <= moves.most_bursts(e.device)
    for piece in clipped.pieces(layout, moves.most_bursts(e.device)):
        e.emit(
            tile_checks.tile_to_ub if pad is None and at_once else moves.gm_to_ub,
            Pipe.MTE2,
            dst=e.advance(dst, piece.tile_offset),
            src=piece.gm,
            rows=piece.rows,
            cols=piece.cols,
            dst_pitch=piece.tile_pitch * dst.dtype.size,
            src_pitch=piece.gm_pitch_bytes,
            bypass_l2=window.bypass_l2,
            **padding,
        )


def _store_ub(e: Emitter, src: Ref, layout: Shape, clipped: Clipped, window: Window, atomic: str | None) -> None:
    for piece in clipped.pieces(layout, moves.most_bursts(e.device)):
        e.emit(
            moves.ub_to_gm,
            Pipe.MTE3,
            dst=piece.gm,
            src=e.advance(src, piece.tile_offset),
            rows=piece.rows,
            cols=piece.cols,
            dst_pitch=piece.gm_pitch_bytes,
            src_pitch=piece.tile_pitch * src.dtype.size,
            atomic=atomic,
            bypass_l2=window.bypass_l2,
        )


def _load_permuted(e: Emitter, value: Value, window: Window, pad: Scalar | None, order: Shape) -> None:
    """The value's buffer gets its transpose."""
    clipped, permuted = Clipped(e, window, value.shape), tuple(value.shape[axis] for axis in order)
    dst = e.buffer(Space.UB, value.dtype, permuted)
    e.placed[value] = Placed(dst)
    if pad is not None:
        with e.when(clipped.is_short()):
            fill(e, dst, value.size, pad)
    strides = tuple(dense_strides(permuted)[order.index(axis)] for axis in range(len(order)))
    at_once = pad is None and is_matrix(value.shape) and as_matrix(value.shape)[0] <= moves.most_bursts(e.device)
    for piece in clipped.pieces(value.shape, moves.most_bursts(e.device), strides):
        e.emit(
            tile_checks.tile_to_ub_permuted if at_once else tile_checks.gm_to_ub_permuted,
            Pipe.MTE2,
            dst=e.advance(dst, piece.tile_offset),
            src=piece.gm,
            rows=piece.rows,
            cols=piece.cols,
            dst_strides=(piece.tile_pitch * dst.dtype.size, strides[-1] * dst.dtype.size),
            src_pitch=piece.gm_pitch_bytes,
            bypass_l2=window.bypass_l2,
        )


def _fill_l1(e: Emitter, dst: Ref, value: int) -> None:
    e.emit(cube.init_const, Pipe.MTE2, data=(value,), dst=dst, blocks=dst.buffer.slot_bytes // BLOCK_BYTES)


def lower_ones(e: Emitter, node: Node) -> None:
    _fill_l1(e, e.ref(node.result), 1)


def load(e: Emitter, value: Value, window: Window, pad: Scalar | None = None, k_axes: Collection[int] = ()) -> None:
    """In L1, what the edge clips along `k_axes` becomes zero even without `pad`."""
    clipped = Clipped(e, window, value.held)
    if value.space is Space.UB:
        layout = padded_shape(Ref(window.buffer, window.buffer.dtype), value.held)
        dst = e.buffer(Space.UB, value.dtype, layout)
        if pad is not None:
            with e.when(clipped.is_short()):
                fill(e, dst, math.prod(layout), pad)
        _load_ub(e, dst, layout, clipped, window, pad)
        e.placed[value] = Placed(from_padded(e, dst, value.held))
    else:
        _load_l1(e, value, clipped, window, pad, k_axes)


def _load_l1(
    e: Emitter, value: Value, clipped: Clipped, window: Window, pad: Scalar | None, k_axes: Collection[int]
) -> None:
    dst, stored_rows, *_ = e.place(value)
    if pad is not None and pad != 0:
        raise unsupported("a tile for the cube can only be padded with 0. Load it to UB instead", e.location)
    whole, padded = as_matrix(value.shape), pad is not None or len(k_axes) == 2
    for piece in clipped.pieces(value.shape):
        loaded, short = (piece.rows, piece.cols), clipped.is_short() if padded else False
        args: dict[str, Any] = {
            "dst_rows": stored_rows,
            "src_pitch": piece.gm_pitch_bytes,
            "bypass_l2": window.bypass_l2,
        }
        for axis in () if padded else k_axes:
            short = e.compute("lt", loaded[axis], whole[axis])
            args["unfilled"] = (whole[0], piece.cols) if axis else (piece.rows, whole[1])
        with e.when(short):
            _fill_l1(e, dst, 0)
        op = moves.gm_to_l1 if padded else tile_checks.tile_to_l1
        most_bytes = e.rules.largest("GM to L1 as ND to NZ", "the GM pitch in elements") * dst.dtype.size
        near = window.buffer.slot_bytes <= most_bytes or e.compute("le", piece.gm_pitch_bytes, most_bytes)
        with e.when(near):
            e.emit(op, Pipe.MTE2, dst=dst, src=piece.gm, rows=piece.rows, cols=piece.cols, **args)
        if near is not True:
            args.pop("unfilled", None)
            with e.when(e.compute("not", near)), e.counting_to(piece.rows) as row:
                src = e.advance(piece.gm, e.compute("mul", row, e.compute("div", piece.gm_pitch_bytes, dst.dtype.size)))
                into = e.advance(dst, e.compute("mul", row, dst.dtype.C0))
                e.emit(moves.gm_to_l1, Pipe.MTE2, dst=into, src=src, rows=1, cols=piece.cols, **args)


def shifted(e: Emitter, window: Window, axis_from_end: int, distance: Scalar) -> Window:
    offsets = list(window.offsets)
    offsets[-axis_from_end] = e.compute("add", offsets[-axis_from_end], distance)
    return window._replace(offsets=tuple(offsets))


def own_half(e: Emitter, window: Window, half: Shape, axis: int) -> Window:
    return shifted(e, window, len(half) - axis, e.compute("mul", LANE, half[axis]))


def store(e: Emitter, value: Value, window: Window, atomic: str | None = None) -> None:
    clipped, placed = Clipped(e, window, value.held), e.place(value)
    if value.space is Space.UB:
        _store_ub(e, *to_padded(e, placed.ref, value.held), clipped, window, atomic)
        return
    for piece in clipped.pieces(value.shape):
        sizes = {
            "rows": piece.rows,
            "cols": piece.cols,
            "dst_pitch": piece.gm_pitch_bytes,
            "src_rows": placed.stored_rows,
        }
        how = {"fixpipe": fix_values.Fixpipe(placed.relu), "atomic": atomic, "bypass_l2": window.bypass_l2}
        e.emit(fixpipe.l0c_to_gm, Pipe.FIX, dst=piece.gm, src=placed.ref, **sizes, **how)


def lower_load(e: Emitter, node: Node) -> None:
    assert node.result is not None
    if "order" in node.attrs:
        _load_permuted(e, node.result, node.attrs["window"], node.attrs["pad"], node.attrs["order"])
    else:
        load(e, node.result, node.attrs["window"], node.attrs["pad"], node.attrs.get("k_axes", ()))


def lower_store(e: Emitter, node: Node) -> None:
    value, window = node.inputs[0], node.attrs["window"]
    store(e, value, own_half(e, window, value.held, value.split_axis) if value.split else window, node.attrs["atomic"])


def read(e: Emitter, node: Node, side: Side) -> None:
    window = node.attrs["window"]
    src = _gm_ref(
        e, window, _strides(e, window.sizes), [(start, e.compute("add", start, 1)) for start in window.offsets]
    )
    e.emit(scalar.get_value, Pipe.S, side=side, result=node.target, src=src)


def lower_indexed(e: Emitter, node: Node) -> None:
    """A gather or a scatter: S reads each index, and a move takes its slice."""
    index, window = node.inputs[0], node.attrs["window"]
    tile = node.result or node.inputs[1]
    ref, (_, *shape), dim = e.ref(tile), tile.shape, len(window.offsets) - 1
    if node.result:
        fill(e, ref, tile.size, node.attrs["pad"])
    with e.counting_to(e.compute("min", node.attrs["count"], index.size)) as row:
        picked = e.variable()
        e.emit(scalar.get_value, Pipe.S, side=Side.VEC, result=picked, src=e.advance(e.ref(index), row))
        window = shifted(e, window, 1, picked)
        valid = e.compute("and", e.compute("le", 0, picked), e.compute("lt", window.offsets[dim], window.sizes[dim]))
        if not node.attrs["check_bounds"]:
            e.require(valid, "out-of-bounds", "an index lies outside the tensor. Pass check_bounds=True", Side.VEC)
        with e.when(valid):
            window = window._replace(offsets=window.offsets + (0,) * len(shape))
            part, clipped = e.advance(ref, e.compute("mul", row, math.prod(shape))), Clipped(e, window, tuple(shape))
            if node.result:
                _load_ub(e, part, tuple(shape), clipped, window, node.attrs["pad"])
            else:
                _store_ub(e, part, tuple(shape), clipped, window, None)
