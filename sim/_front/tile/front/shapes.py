"""Reshapes, broadcasts, transposes and concatenation."""

import math
from typing import Any

import numpy as np

from ...._isa.machine import FRACTAL_ROWS, Space
from ..dtypes import INT8, INTS, check_dtype
from ..errors import refused, value_error
from ..graph import Shape, Value, graph, is_matrix
from ..kinds import TensorLocation, constants, shape_of
from .tiles import LocalTensor, at, forms_of, in_ub, nearest, tile, transfer, view


def reshape(input: LocalTensor, *shape: Any) -> LocalTensor:
    """The same elements in another shape, given as separate sizes or as one sequence."""
    new = shape_of(shape)
    if math.prod(new) != tile(input, "the input of reshape").size:
        raise refused(f"{list(input.shape)} has {input.size} elements, so it cannot become {list(new)}")
    if new == input.shape:
        return input
    same_matrix = new[-1] == input.shape[-1] and is_matrix(new)
    if same_matrix and input.location in (TensorLocation.L1, TensorLocation.Auto):
        return LocalTensor(*(view("reshape", nearest(input, form.space), new) for form in input._forms))
    return in_ub("reshape", new, input.dtype, input)


def ravel(input: LocalTensor) -> LocalTensor:
    """The tile as rank 1."""
    return reshape(input, tile(input, "the input of ravel").size)


def _axes(axes: tuple[Any, ...], rank: int) -> list[int]:
    given = constants(axes, "axes")
    if any(not -rank <= axis < rank for axis in given) or len({axis % rank for axis in given}) < len(given):
        raise refused(f"axes {list(given)} must be distinct, and below the rank of {rank}")
    return [axis % rank for axis in given]


def expand_dims(input: LocalTensor, *axis: Any) -> LocalTensor:
    """Inserts axes of size 1, in ascending order."""
    shape = list(tile(input, "the input of expand_dims").shape)
    for position in sorted(_axes(axis, input.rank + len(constants(axis, "axes")))):
        shape.insert(position, 1)
    return reshape(input, shape)


def squeeze(input: LocalTensor, *axis: Any) -> LocalTensor:
    """Drops the named axes of size 1; by default all of them."""
    shape = tile(input, "the input of squeeze").shape
    dropped = _axes(axis, input.rank) or [i for i, size in enumerate(shape) if size == 1]
    if any(shape[i] != 1 for i in dropped):
        raise refused(f"only axes of size 1 can be squeezed, not axes {dropped} of {list(shape)}")
    return reshape(input, [size for i, size in enumerate(shape) if i not in dropped] or [1])


def broadcast_shapes(*shapes: Any) -> Shape:
    """The shape that all of `shapes` broadcast to, as in numpy."""
    checked = [shape_of(shape) for shape in shapes]
    try:
        return np.broadcast_shapes(*checked)
    except ValueError:
        listing = " and ".join(str(list(shape)) for shape in checked)
        raise refused(f"shapes {listing} do not broadcast. After a reduction, try keep_dims=True") from None


def broadcast_to(input: LocalTensor, *shape: Any) -> LocalTensor:
    """Repeats the tile along its axes of size 1, and along new leading ones."""
    new = shape_of(shape)
    if broadcast_shapes(tile(input, "the input of broadcast_to").shape, new) != new:
        raise refused(f"{list(input.shape)} cannot be broadcast to {list(new)}")
    return reshape(input, new) if math.prod(new) == input.size else in_ub("broadcast", new, input.dtype, input)


def broadcast_tensors(*tensors: LocalTensor) -> tuple[LocalTensor, ...]:
    """Each tile, broadcast to their common shape."""
    shape = broadcast_shapes(*(tile(tensor, "each input").shape for tensor in tensors))
    return tuple(broadcast_to(tensor, shape) for tensor in tensors)


def transpose(input: LocalTensor, *axis: Any) -> LocalTensor:
    """Permutes the axes; by default swaps the last two."""
    rank = tile(input, "the input of transpose").rank
    order = tuple(_axes(axis, rank) or (*range(rank - 2), rank - 1, rank - 2))
    if len(order) != rank or not 2 <= rank <= 4:
        raise refused(
            f"transpose takes a tile of rank 2 to 4 and all of its axes, not {list(input.shape)} and {list(axis)}"
        )
    if order == tuple(range(rank)):
        return input
    if input.location is TensorLocation.L0C:
        return LocalTensor(_transposed(at(input, Space.UB), order))
    return LocalTensor(*(_transposed(form, order) for form in forms_of(input)))


def _transposed(value: Value, order: tuple[int, ...]) -> Value:
    shape, node = tuple(value.shape[axis] for axis in order), value.node
    if value.space is Space.L1:
        return view("flip", value, shape)
    if value.space is not Space.UB:  # L0 is loaded again from L1, the other way round
        assert node is not None
        node.optional = True
        return transfer(view("flip", node.inputs[0], shape), value.space)
    step, fault = max(FRACTAL_ROWS, value.dtype.C0), None
    if node and node.kind == "load":
        node.attrs["fault"] = None
    elif len(shape) != 2 or any(size % step for size in shape):
        fault = (
            f"a transpose in UB takes rank 2 and sizes that are multiples of {step}, not {list(value.shape)}. "
            "Transpose straight after the load, or pad the tile"
        )
    optional = bool(node and node.optional)  # as the UB form of an Auto tile is
    return graph().make("transpose", shape, value.dtype, Space.UB, value, order=order, fault=fault, optional=optional)


def reindex(src: LocalTensor, index: LocalTensor) -> LocalTensor:
    """The elements of `src`, taken as flat, at the positions in `index`. The result has the shape of `index`."""
    check_dtype("the index of reindex", tile(index, "the index of reindex").dtype, (INT8, *INTS))
    return in_ub("reindex", index.shape, tile(src, "the source of reindex").dtype, src, index)


def concat(*inputs: Any, dim: int = 0) -> LocalTensor:
    """Joins UB tiles along dimension 0, or L0C tiles along dimension 1. The result is in UB."""
    parts = [
        tile(part, "each input of concat")
        for part in (inputs[0] if len(inputs) == 1 and isinstance(inputs[0], list | tuple) else inputs)
    ]
    if not parts:
        raise value_error("concat needs at least one tile")
    if dim != 0 and (dim != 1 or any(part.location is not TensorLocation.L0C for part in parts)):
        raise value_error(f"concat joins along dimension 0 in UB, or 1 in L0C, not along {dim!r} here")
    if len({(part.dtype, part.shape[:dim], part.shape[dim + 1 :]) for part in parts}) > 1:
        raise refused(f"the inputs of concat must agree in dtype and in their other sizes: {parts}")
    shape = list(parts[0].shape)
    shape[dim] = sum(part.shape[dim] for part in parts)
    return in_ub("concat", tuple(shape), parts[0].dtype, *parts, dim=dim)
