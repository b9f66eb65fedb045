"""Compare and select."""

from typing import Any

from ...._ops import special
from ...._ops.fused import with_stored_scalar
from ...._ops.picks import CompareMode, compare, select
from ..calls import Call, Fields, Tensor
from .masks import Extent, Steps, vector_api
from .vector import Source, emit_mapped

_MIRRORED = {"LT": "GT", "GT": "LT", "LE": "GE", "GE": "LE"}


@vector_api("Compare", "Compares", "CompareScalar")
def compare_to_bits(call: Call, extent: Extent, dst: Tensor, src0: Source, src1: Source, mode: str) -> None:
    mode = mode if isinstance(src0, Tensor) else _MIRRORED.get(mode, mode)
    emit_mapped(call, compare, Steps(call, extent), dst, src0, src1, mode=CompareMode[mode])


@vector_api("Compare/register")
def compare_to_register(call: Call, extent: Fields, src0: Tensor, src1: Tensor, mode: str) -> None:
    steps = Steps(call, extent)
    call.emit(special.compare_to_register, srcs=steps.walks(src0, src1), mode=CompareMode[mode], **steps.args)


@vector_api("GetCmpMask")
def get_register(call: Call, dst: Tensor) -> None:
    call.emit(special.get_cmpmask, dst=dst)


@vector_api("SetCmpMask")
def set_register(call: Call, src: Tensor) -> None:
    call.emit(special.set_cmpmask, src=src)


@vector_api("Select")
def select_by_bits(
    call: Call, extent: Extent, dst: Tensor, bits: Tensor, src0: Source, src1: Source, mode: str, scalar_at: int
) -> None:
    sources, steps = [src0, src1], Steps(call, extent)
    if mode == "VSEL_TENSOR_SCALAR_MODE" and isinstance(src0, Tensor) and isinstance(src1, Tensor):
        sources[scalar_at] = Fields(element=sources[scalar_at])
    reuses = mode == "VSEL_CMPMASK_SPR"
    how: dict[str, Any] = {"reuses_bits": reuses, "own_scratch": reuses, "inverted": not isinstance(sources[0], Tensor)}
    emit_mapped(call, select, steps, steps.walk(dst, 0), *sources, bits=bits, **how)


@vector_api("Select/scalar")
def select_scalar_in_register(call: Call, extent: Fields, dst: Tensor, bits: Tensor, src: Tensor) -> None:
    steps = Steps(call, extent)
    emit_mapped(
        call, with_stored_scalar(select), steps, steps.walk(dst, 0), src, bits=bits, scalar=None, own_scratch=True
    )


@vector_api("Select/register")
def select_by_register(call: Call, extent: Fields, dst: Tensor, src0: Tensor, src1: Tensor) -> None:
    steps, how = Steps(call, extent), {"bits": None, "reuses_bits": True, "own_scratch": True}
    emit_mapped(call, special.select_by_register, steps, steps.walk(dst, 0), src0, src1, **how)
