"""Matrix products and accumulators."""

from typing import Any

from ...._isa.machine import Space
from ..dtypes import FLOAT32, FLOATS, FP8, check_dtype, dtype_of
from ..errors import refused
from ..graph import Shape, Value, graph, nodes
from ..kinds import shape_of
from .tiles import LocalTensor, at, nearest, tile


def _operands(input: LocalTensor, other: LocalTensor, hf32: bool) -> tuple[Shape, Value, Value]:
    a, b = tile(input, "the left operand of matmul"), tile(other, "the right operand of matmul")
    if a.rank != 2 or b.rank != 2 or a.shape[1] != b.shape[0]:
        raise refused(f"matmul takes [M, K] and [K, N], not {list(a.shape)} and {list(b.shape)}")
    if a.dtype is not b.dtype:
        raise refused(f"matmul takes equal dtypes, not {a.dtype} and {b.dtype}. Cast one")
    check_dtype("matmul with hf32" if hf32 else "matmul", a.dtype, (FLOAT32,) if hf32 else (*FLOATS, *FP8))
    return (a.shape[0], b.shape[1]), at(a, Space.L0A), at(b, Space.L0B)


def _bias(bias: LocalTensor | None, columns: int) -> list[Value]:
    if bias is None:
        return []
    if tile(bias, "the bias").shape != (columns,):
        raise refused(f"the bias must have shape [{columns}], not {list(bias.shape)}")
    check_dtype("a bias", bias.dtype, FLOATS)
    return [at(bias, Space.BT)]


def matmul(
    input: LocalTensor, other: LocalTensor, bias: LocalTensor | None = None, *, hf32: bool = False
) -> LocalTensor:
    """[M, K] times [K, N], plus a bias of length N. The result is float32, in L0C."""
    shape, a, b = _operands(input, other, hf32)
    return LocalTensor(graph().make("matmul", shape, FLOAT32, Space.L0C, a, b, *_bias(bias, shape[1]), hf32=hf32))


def zeros_acc(shape: Any, dtype: Any = FLOAT32, *, bias: LocalTensor | None = None) -> LocalTensor:
    """An accumulator in L0C for `matmul_acc`, which starts at zero or at the bias."""
    size = shape_of(shape)
    check_dtype("zeros_acc", dtype_of(dtype), (FLOAT32,))
    if len(size) != 2:
        raise refused(f"an accumulator has rank 2, not shape {list(size)}")
    return LocalTensor(graph().make("zeros", size, FLOAT32, Space.L0C, *_bias(bias, size[1])))


def _keep_in_l0c(value: Value) -> None:
    """A loop would carry a name that it rebinds in UB. An accumulator, as in `acc = step(acc)`, stays put."""
    initial = value.node.attrs.get("initial") if value.node else None
    if value.node and initial and not any(value in node.values for node in nodes(value.block)):
        _keep_in_l0c(initial)
        if initial.space is Space.L0C:
            value.space, value.node.inputs, value.node.attrs = Space.L0C, [initial], {}


def matmul_acc(acc: LocalTensor, input: LocalTensor, other: LocalTensor, *, hf32: bool = False) -> None:
    """Adds a product to `acc`, in place."""
    total = nearest(tile(acc, "the accumulator"))
    _keep_in_l0c(total)
    if total.space is not Space.L0C or any(view.node and view.node.kind != "alias" for view in total.views[:-1]):
        raise refused(
            f"matmul_acc adds to the result of zeros_acc or matmul, not to {acc!r}. Pass that result itself: "
            "not one that was computed from it, or that a run-time branch chose"
        )
    shape, a, b = _operands(input, other, hf32)
    if shape != acc.shape:
        raise refused(f"the product has shape {list(shape)}, but the accumulator has {list(acc.shape)}")
    graph().add("accumulate", total, a, b, hf32=hf32)
    total.views[-1].updates += 1
