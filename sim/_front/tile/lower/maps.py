"""Element-wise nodes, with their broadcasts."""

import math
from dataclasses import replace
from typing import Any

from ...._isa.instr import Operation
from ...._isa.machine import DType
from ...._ops import vector_math
from ...._ops.casts import scalar_as
from ...._ops.picks import CompareMode
from ...._ops.walk import FULL_MASK, Walk
from ...._program.nodes import Ref, Scalar
from ..dtypes import stored
from ..graph import Node, Shape, Value
from .casts import convert
from .emitter import Emitter, Map, Placed, dense_strides
from .legal import COUNTED, has, issue, stand_in
from .rows import COPY, ON_BITS, OPERATIONS, Rows, apply, apply_flat, copy_strided, fill, lanes, repeats, spread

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
    form: dict[str, Any] = {"dst": Walk(dst), "srcs": ()}
    dense = not (e.frugal or op in ON_BITS or e.allows(op, **form)) and e.allows(op, **form, count=cols)
    sources = []
    for operand, own in zip(operands, shapes, strict=True):
        if dense and not isinstance(operand, Value):  # the chip has only the form with a count, which has no strides
            sources.append(Rows(e.temporary(dst, *shape), cols))
            fill(e, sources[-1].ref, rows * cols, operand)
        elif not isinstance(operand, Value):
            sources.append(Rows(e.temporary(dst, dst.dtype.C0), 0, spread=True))
            fill(e, sources[-1].ref, dst.dtype.C0, operand)
        elif axis is None or dense:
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
    name, result = node.attrs["op"], node.tile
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
    name, operands, shape = node.attrs["op"], node.inputs, node.tile.held
    if name == "sub" and not isinstance(operands[1], Value):
        name, operands = "add", [operands[0], e.compute("mul", operands[1], -1)]
    if name == "rsqrt" and e.rules.behaviour("error of estimates"):
        if e.frugal:  # no room even for a block of ones
            _broadcasting(e, vector_math.from_library(OPERATIONS[name]), dst, shape, operands)
            return
        e.placed[root := replace(node.tile)] = Placed(dst)
        _broadcasting(e, OPERATIONS["sqrt"], dst, shape, operands)
        _broadcasting(e, OPERATIONS["div"], dst, shape, [1, root])
    elif name == "abs" and not (e.frugal or has(e, name, dst.dtype, COUNTED)) and has(e, "muls", dst.dtype, COUNTED):
        _broadcasting(e, OPERATIONS["muls"], e.ref(negated := replace(node.tile)), shape, operands, (-1,))
        _broadcasting(e, OPERATIONS["vmax"], dst, shape, [*operands, negated])
    elif name in _WITH_SCALAR and len(node.values) == 1:
        number = next(x for x in operands if not isinstance(x, Value))
        if name.startswith("shift"):
            number = e.compute("min", number, dst.dtype.bits)
        _broadcasting(e, OPERATIONS[_WITH_SCALAR[name]], dst, shape, node.values, (number,))
    else:
        lacks_div = name == "div" and not has(e, name, dst.dtype, COUNTED)
        _broadcasting(e, OPERATIONS["int_div" if lacks_div else name], dst, shape, operands)


def _wider_type(e: Emitter, node: Node) -> DType | None:
    """The type to work in, if the chip lacks the operands' and that gives the same. A wider integer would not wrap."""
    name, dtype = node.attrs["op"], stored(node.values[0].dtype)
    if name in _COMPARISONS:
        return stand_in(e, "compare", dtype, (*COUNTED, _COMPARISONS[name].name))
    widens = name in ("vmax", "vmin") or (dtype.is_float and name in ("add", "sub", "mul"))
    return stand_in(e, name, dtype, COUNTED) if widens else None


def _with_operands_as(e: Emitter, node: Node, dtype: DType) -> Node:
    own = stored(node.values[0].dtype)
    wide = {value: replace(value, dtype=dtype) for value in node.values}
    for value, copy in wide.items():
        convert(e, e.ref(copy), e.ref(value), value.size)

    def rounded(number: float) -> float:
        return scalar_as(number, own).item()  # type: ignore[no-any-return]

    return replace(
        node, inputs=[wide[x] if isinstance(x, Value) else e.compute("apply", rounded, x) for x in node.inputs]
    )


def lower_map(e: Emitter, node: Node) -> None:
    dst, size = e.ref(node.result), node.tile.size
    wider = _wider_type(e, node)
    work = _with_operands_as(e, node, wider) if wider else node
    if node.attrs["op"] in (*_COMPARISONS, "select"):
        _picking(e, work, dst)
    elif wider:
        whole = next((value for value in work.values if value.size == size), None)  # a copy, so free to overwrite
        _arithmetic(e, work, result := e.ref(whole or replace(node.tile, dtype=wider)))
        convert(e, dst, result, size)
    else:
        _arithmetic(e, node, dst)
    if node.attrs["mask"]:
        active, other = node.attrs["mask"]
        idle = e.compute("bit_xor", active, FULL_MASK)
        for first, repeat, inside in repeats(size, lanes(dst)):
            target, mask = Walk(e.advance(dst, first)), e.compute("bit_and", idle, inside)
            issue(e, OPERATIONS["dup"], (other,), dst=target, srcs=(), repeat=repeat, mask=mask)
    stretched = {e.ref(x).buffer for x in node.values if x.size != size}
    in_step = [ref for ref in map(e.ref, node.values) if ref.dtype is dst.dtype and ref.buffer not in stretched]
    e.maps.append(Map(e.blocks[-1], e.blocks[-1][-1], dst.buffer, in_step))


def lower_broadcast(e: Emitter, node: Node) -> None:
    e.placed[node.tile] = Placed(_expanded(e, node.inputs[0], node.tile.held))
