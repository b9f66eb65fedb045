"""Reductions: by repeat, block or pair, and of a whole tensor."""

from ...._isa.rules import rules_for
from ...._ops.reductions import REDUCTIONS
from ...._ops.special import await_result, get_special
from ...._ops.totals import INDEXED, SUM, TOTALS
from ..calls import Call, Fields, Tensor
from .masks import Extent, Steps, vector_api

_KINDS = {"SUM": "add", "MAX": "max", "MIN": "min"}
_BY_PART = [f"{part}Reduce{kind}" for part in ("Whole", "Block") for kind in ("Sum", "Max", "Min")]


@vector_api(*_BY_PART, "PairReduceSum", "RepeatReduceSum", "ReduceRepeat", "ReduceDataBlock", "ReducePairElem")
def by_part(call: Call, extent: Fields, dst: Tensor, src: Tensor, group: str, kind: str, order: str) -> None:
    """`group` is as in the operations' names: nothing for a repeat, "g" for a block and "p" for a pair."""
    steps, name = Steps(call, extent), f"c{group}{_KINDS[kind]}"
    if name not in REDUCTIONS:
        call.fail("unsupported", "pairs can only be summed. Part them with GatherMask, and use Max or Min")
    args = {"dst": dst, "src": steps.walk(src, 1), "dst_stride": extent.strides[1], **steps.args}
    if group or kind == "SUM" or order == "ORDER_ONLY_VALUE":
        call.emit(REDUCTIONS[name], **args)
    else:
        fields = order.removeprefix("ORDER_").removeprefix("ONLY_").lower().split("_")
        call.emit(INDEXED[_KINDS[kind]], fields=tuple(fields), **args)


@vector_api("ReduceSum", "ReduceMax", "ReduceMin")
def total(call: Call, extent: Extent, dst: Tensor, src: Tensor, work: Tensor, with_index: bool, **how: bool) -> None:
    steps, op = Steps(call, extent), TOTALS[_KINDS[call.name.removeprefix("Reduce").upper()]]
    call.emit(op, dst=dst, src=steps.walk(src, 0), work=work, with_index=bool(with_index), **steps.args, **how)


@vector_api("ReduceSum/count")
def counted_sum(call: Call, extent: Extent, dst: Tensor, src: Tensor, work: Tensor) -> None:
    on_scalar_unit = rules_for(call.device).behaviour("a counted sum ends on S")
    total(call, extent, dst, src, work, False, one_pass=on_scalar_unit)
    if on_scalar_unit and extent:
        call.emit(await_result, src=dst)


@vector_api("GetAccVal", "GetReduceRepeatSumSpr")
def last_sum(call: Call, result: Tensor) -> None:
    call.emit(get_special, src=result, register=SUM)
