"""Element-wise vector calls."""

from typing import Any

from ...._isa.instr import Operation
from ...._isa.machine import DT, Side
from ...._ops.casts import RoundMode
from ...._ops.fused import CONVERTING, FUSED, with_stored_scalar
from ...._ops.vector import ELEMENTWISE, Algo, cast
from ..calls import Call, Fields, Scalar, Setting, Tensor, api
from .masks import Extent, Steps, under_control, vector_api

Source = Tensor | Scalar | Fields | float  # `Fields` holds the `element` of a tensor that stands for a scalar

DEQ_SCALE = Setting[float | None](None)
ROUND_MODES = {
    "CAST_NONE": RoundMode.NONE,
    "CAST_RINT": RoundMode.TO_EVEN,
    "CAST_FLOOR": RoundMode.FLOOR,
    "CAST_CEIL": RoundMode.CEIL,
    "CAST_ROUND": RoundMode.AWAY_FROM_ZERO,
    "CAST_TRUNC": RoundMode.TRUNC,
    "CAST_ODD": RoundMode.ODD,
    "CAST_HYBRID": RoundMode.HYBRID,
}
OPERATIONS = ELEMENTWISE | FUSED | CONVERTING
_ALIKE = """Add Sub Mul Div MulAddDst Exp Ln Sqrt Rsqrt Abs Relu Adds Muls Axpy AddRelu SubRelu MulAddRelu Neg Prelu
    AbsSub ExpSub Subs Divs Ands Ors"""
_NAMES = {name: name.lower() for name in _ALIKE.split()} | {
    **{name: f"v{name.lower()}" for name in ("Max", "Min", "And", "Or", "Not", "Maxs", "Mins")},
    **{f"{name}Cast": f"{name.lower()}conv" for name in ("AddRelu", "SubRelu", "Mul", "Muls")},
    **{f"Fused{name}": name.lower() for name in ("MulAdd", "MulAddRelu", "AbsSub", "ExpSub")},
    "Reciprocal": "rec",
    "LeakyRelu": "lrelu",
    "Duplicate": "dup",
}


def emit_mapped(call: Call, op: Operation, steps: Steps, dst: Any, *sources: Source, **args: Any) -> None:
    """`dst` is as the operation takes it."""
    data = [source for source in sources if isinstance(source, Scalar | float)]
    for source in sources:
        if isinstance(source, Fields):
            op, args["scalar"] = with_stored_scalar(op), source.element
    walks = steps.walks(*(source for source in sources if isinstance(source, Tensor)))
    call.emit(op, *data, dst=dst, srcs=walks, **steps.args, **args)


def _apply(call: Call, name: str, extent: Extent, dst: Tensor, *sources: Source, **args: Any) -> None:
    steps = Steps(call, extent)
    emit_mapped(call, under_control(call, OPERATIONS[name], dst), steps, steps.walk(dst, 0), *sources, **args)


@vector_api(*_NAMES)
def elementwise(call: Call, extent: Extent, dst: Tensor, *operands: Source | str) -> None:
    """A string after the operands names the algorithm."""
    name, sources = _NAMES[call.name], [operand for operand in operands if not isinstance(operand, str)]
    algo = {"algo": Algo[last]} if isinstance(last := operands[-1], str) else {}
    if not isinstance(sources[0], Tensor) and f"{name} reversed" in OPERATIONS:
        name += " reversed"
    _apply(call, name, extent, dst, *sources, **algo)


@vector_api("ShiftLeft", "ShiftRight")
def shift(call: Call, extent: Extent, dst: Tensor, src: Tensor, bits: Tensor | Scalar, rounds: bool = False) -> None:
    name = "shiftl" if call.name == "ShiftLeft" else "shiftr"
    if isinstance(bits, Tensor):
        _apply(call, name, extent, dst, src, bits.cast(src.dtype))
    else:
        rounds = rounds and name == "shiftr" and src.dtype.storage.kind == "i"
        _apply(call, f"{name}s{'_round' * rounds}", extent, dst, src, bits)


@vector_api("Truncate")
def truncate(call: Call, count: int, dst: Tensor, src: Tensor, mode: str) -> None:
    _apply(call, f"truncate {ROUND_MODES[mode].name}", count, dst, src)


@api("SetDeqScale", side=Side.VEC)
def set_deq_scale(call: Call, scale: float) -> None:
    call[DEQ_SCALE] = scale


def _deq_scale(call: Call) -> float:
    if (scale := call[DEQ_SCALE]) is None:
        message = "multiplies by the value of SetDeqScale, which nothing has set. It is 1 here. Call SetDeqScale first"
        call.report("undefined-data", message)
    return 1.0 if scale is None else scale


@vector_api("AddDeqRelu")
def add_deq_relu(call: Call, extent: Extent, dst: Tensor, src0: Tensor, src1: Tensor) -> None:
    _apply(call, "adddeqrelu", extent, dst, src0, src1, _deq_scale(call))


@vector_api("Cast")
def convert(call: Call, extent: Extent, dst: Tensor, src: Tensor, mode: str) -> None:
    if (src.dtype, dst.dtype) == (DT.int, DT.half):
        return _apply(call, "deq", extent, dst, src, _deq_scale(call))
    steps = Steps(call, extent)
    ends = {"dst": steps.walk(dst, 0), "src": steps.walk(src, 1)}
    call.emit(under_control(call, cast, dst), **ends, mode=ROUND_MODES[mode], **steps.args)
