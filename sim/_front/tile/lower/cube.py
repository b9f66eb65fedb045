"""The nodes that stay within the cube: views, loads into L0, and products."""

from dataclasses import replace
from typing import NamedTuple

from ...._isa.machine import BLOCK_BYTES, DT, FRACTAL_ROWS, Pipe, Side, Space, align
from ...._isa.memory import Buffer
from ...._ops import cube, fix_values, fixpipe, moves
from ...._program.nodes import Ref, Scalar, Variable
from ..errors import unsupported
from ..graph import Node, Value
from .emitter import L0C_BLOCK, Emitter, Placed, as_matrix
from .vector import window_bounds


def corner(e: Emitter, placed: Placed, row: Scalar, col: Scalar) -> Ref:
    """Where an element of an NZ matrix is, given a `col` that starts a block."""
    block = L0C_BLOCK if placed.ref.buffer.space is Space.L0C else placed.ref.dtype.C0
    return e.advance(placed.ref, e.dot((row, col), (block, align(placed.stored_rows, FRACTAL_ROWS))))


def lower_view(e: Emitter, node: Node) -> None:
    assert node.result is not None
    placed = e.place(node.inputs[0])
    if node.kind == "flip":
        placed = placed._replace(flipped=not placed.flipped)
    elif node.kind == "fixpipe":
        placed = placed._replace(relu=placed.relu or node.attrs["relu"])
    elif node.kind == "window":
        row, col = (0, *node.attrs["starts"])[-2:][:: -1 if placed.flipped else 1]
        block = L0C_BLOCK if node.result.space is Space.L0C else placed.ref.dtype.C0
        message = f"a window of {node.result.space.value} must start at a stored column that is a multiple of {block}"
        e.require(e.compute("eq", e.compute("bit_and", col, block - 1), 0), "alignment", message, Side.CUBE)
        ref = corner(e, placed, row, col)
        placed = placed._replace(ref=replace(ref, bounds=ref.bounds + window_bounds(e, node)))
    e.placed[node.result] = placed


def lower_transfer(e: Emitter, node: Node) -> None:
    assert node.result is not None
    source, target, space = e.place(node.inputs[0]), e.place(node.result), node.result.space
    rows, cols = as_matrix(node.result.shape)
    ends = {"dst": target.ref, "src": source.ref, "src_rows": source.stored_rows}
    if space is Space.L1:
        e.emit(
            fixpipe.l0c_to_l1,
            Pipe.FIX,
            **ends,
            rows=rows,
            cols=cols,
            dst_rows=rows,
            fixpipe=fix_values.Fixpipe(source.relu),
        )
    elif space is Space.L0A:
        e.emit(moves.l1_to_l0, Pipe.MTE1, **ends, rows=rows, cols=cols, transpose=source.flipped)
    elif space is Space.L0B:  # which holds N x K
        e.emit(moves.l1_to_l0, Pipe.MTE1, **ends, rows=cols, cols=rows, transpose=not source.flipped)
    elif source.flipped:
        raise unsupported("a bias cannot come from a transposed tile. Load it as a row", e.location)
    else:
        e.emit(cube.l1_to_bt, Pipe.MTE1, **ends, cols=cols)


class _Accumulator(NamedTuple):
    fresh: Variable  # no product has been added yet
    bias: Ref | None
    shape: tuple[int, ...]


class Products:
    """An accumulator is not cleared; its first product overwrites it."""

    def __init__(self, e: Emitter) -> None:
        self._e = e
        self._accumulators: dict[Buffer, _Accumulator] = {}
        self.started: set[Buffer] = set()  # those that are sure to hold a product by now

    def _mmad(self, dst: Ref, shape: tuple[int, ...], a: Ref, b: Ref, k: int, **how: object) -> None:
        m, n = shape
        self._e.emit(cube.mmad, Pipe.M, dst=dst, a=a, b=b, m=m, n=n, k=k, **how)

    def _product(self, node: Node, result: Value, a: Value, b: Value, **how: object) -> None:
        e = self._e
        self._mmad(e.ref(result), result.shape, e.ref(a), e.ref(b), a.shape[1], hf32=bool(node.attrs["hf32"]), **how)

    def matmul(self, node: Node) -> None:
        assert node.result is not None
        a, b, *bias = node.inputs
        self._product(node, node.result, a, b, init=True, bias=self._e.ref(bias[0]) if bias else None)

    def zeros(self, node: Node) -> None:
        assert node.result is not None
        e = self._e
        accumulator = _Accumulator(e.variable(), e.ref(node.inputs[0]) if node.inputs else None, node.result.shape)
        self._accumulators[e.ref(node.result).buffer] = accumulator
        e.assign(accumulator.fresh, "copy", True)

    def accumulate(self, node: Node) -> None:
        buffer = self._e.ref(node.inputs[0]).buffer
        if buffer in self.started or buffer not in self._accumulators:
            self._product(node, *node.inputs, init=False)
            return
        fresh, bias, _ = self._accumulators[buffer]
        self._product(node, *node.inputs, init=fresh, bias=bias)
        self._e.assign(fresh, "copy", False)
        self.started.add(buffer)

    def before_reading(self, value: Value) -> None:
        """An accumulator that may have had no product gets one of zeros."""
        e, ref = self._e, self._e.ref(value)
        if ref.buffer in self.started or ref.buffer not in self._accumulators:
            return
        fresh, bias, shape = self._accumulators[ref.buffer]
        k = DT.half.C0
        with e.when(fresh):
            zeros = e.buffer(Space.L1, DT.half, (max(shape), k))
            e.emit(cube.init_const, Pipe.MTE2, data=(0,), dst=zeros, blocks=zeros.buffer.slot_bytes // BLOCK_BYTES)
            a, b = (
                e.buffer(space, DT.half, (rows, k)) for space, rows in zip((Space.L0A, Space.L0B), shape, strict=True)
            )
            for operand, rows in zip((a, b), shape, strict=True):
                e.emit(
                    moves.l1_to_l0,
                    Pipe.MTE1,
                    dst=operand,
                    src=zeros,
                    rows=rows,
                    cols=k,
                    src_rows=max(shape),
                    transpose=False,
                )
            self._mmad(Ref(ref.buffer, ref.dtype, 0, ref.slot), shape, a, b, k, init=True, bias=bias)
            e.assign(fresh, "copy", False)
        self.started.add(ref.buffer)
