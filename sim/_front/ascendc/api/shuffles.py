"""Vector calls that move elements: copy, broadcast, gather, scatter and transpose."""

from ...._ops import shuffles
from ...._ops.gathers import gather, scatter
from ...._ops.special import get_special
from ...._ops.vector import brcb
from ...._ops.walk import Walk
from ..calls import Call, Fields, Scalar, Tensor
from .masks import COUNTS, Extent, Steps, vector_api
from .scalars import as_bits


@vector_api("Copy")
def copy(call: Call, extent: Extent, dst: Tensor, src: Tensor) -> None:
    """Here the count of counter mode is that of each repeat."""
    steps = Steps(call, extent)
    counted = call[COUNTS] and isinstance(extent, Fields) and {"repeat": extent.repeat, "length": steps.args["count"]}
    call.emit(shuffles.copy, dst=steps.walk(dst, 0), src=steps.walk(src, 1), **counted or steps.args)


@vector_api("CreateVecIndex")
def number_lanes(call: Call, extent: Extent, dst: Tensor, first: Scalar) -> None:
    steps = Steps(call, extent)
    call.emit(shuffles.vec_index, first, dst=steps.walk(dst, 0), **steps.args)


@vector_api("Brcb")
def broadcast(call: Call, dst: Tensor, src: Tensor, repeat: int, *strides: int) -> None:
    call.emit(brcb, dst=Walk(dst, strides[0], strides[1]), src=src, repeat=repeat)


@vector_api("Gather")
def gather_elements(call: Call, extent: Extent, dst: Tensor, src: Tensor, offsets: Tensor, base: Scalar) -> None:
    steps = Steps(call, extent)
    call.emit(gather, base, dst=steps.walk(dst, 0), src=src, offsets=offsets, **steps.args)


@vector_api("Scatter")
def scatter_elements(call: Call, extent: Extent, dst: Tensor, src: Tensor, offsets: Tensor, base: Scalar) -> None:
    steps = Steps(call, extent)
    call.emit(scatter, base, dst=dst, src=steps.walk(src, 0), offsets=offsets, **steps.args)


@vector_api("Gatherb")
def gather_blocks(call: Call, dst: Tensor, src: Tensor, offsets: Tensor, repeat: int, *strides: int) -> None:
    call.emit(shuffles.gather_blocks, dst=Walk(dst, strides[0], strides[1]), src=src, offsets=offsets, repeat=repeat)


@vector_api("GatherMask")
def compress(call: Call, dst: Tensor, src: Tensor, pattern: Tensor | tuple[int, int], length: int, p: Fields) -> None:
    rows = {"repeat": p.repeatTimes, "length": length, "pattern_stride": p.src1RepeatStride}
    call.emit(shuffles.compress, dst=dst, src=Walk(src, p.src0BlockStride, p.src0RepeatStride), pattern=pattern, **rows)
    call[COUNTS] = False
    if isinstance(pattern, Tensor):
        call.emit(get_special, src=as_bits(dst), register=shuffles.KEPT)


@vector_api("Transpose")
def transpose(call: Call, dst: Tensor, src: Tensor, p: Fields) -> None:
    plane = p.hSize * p.wSize
    match p.transposeType.removeprefix("TRANSPOSE_"):
        case "ND2ND_B16":
            call.emit(shuffles.transpose_square, dst=dst, src=src, batch=1, rows=16, cols=16)
        case "NCHW2NHWC":
            call.emit(shuffles.transpose_axes, dst=dst, src=src, batch=p.nSize, rows=p.cSize, cols=plane)
        case "NHWC2NCHW":
            call.emit(shuffles.transpose_axes, dst=dst, src=src, batch=p.nSize, rows=plane, cols=p.cSize)
        case other if other != "TYPE_NONE":
            call.fail(
                "unsupported", f"with TransposeParamsExt the type is ND2ND_B16, NCHW2NHWC or NHWC2NCHW, not {other}"
            )


@vector_api("TransDataTo5HD")
def transpose_blocks(call: Call, dst: tuple[Tensor, ...], src: tuple[Tensor, ...], p: Fields) -> None:
    how = {"strides": (p.dstRepStride, p.srcRepStride), "high_halves": (p.dstHighHalf, p.srcHighHalf)}
    call.emit(shuffles.transpose_blocks, dst=dst, src=src, repeat=p.repeatTimes, **how)


@vector_api("Interleave", "DeInterleave")
def interleave(call: Call, count: int, *tensors: Tensor) -> None:
    call.emit(shuffles.interleave, dst=tensors[:2], src=tensors[2:], count=count, undo=call.name == "DeInterleave")
