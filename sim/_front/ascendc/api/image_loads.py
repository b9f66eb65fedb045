"""The 3D load, and the registers that describe its image."""

from ...._isa.machine import FRACTAL_ROWS, Side, Space
from ...._ops.image_loads import Span, Window, load_3d
from ..calls import Call, Fields, Setting, Tensor, api
from .cube_operands import expect, require

_IMAGES = [Setting[tuple[int, ...]]((), lasts=True) for _ in ("left", "right")]  # height, width and four paddings
_PADDING, _BOUNDARY = Setting(0), Setting(0)
_REPEAT = Setting((0, 1, 0, 0))  # stride, times, mode and the target's stride


@api("SetFmatrix", side=Side.CUBE)
def set_image(call: Call, height: int, width: int, padding: tuple[int, ...], mode: int) -> None:
    call[_IMAGES[mode]] = height, width, *padding


@api("SetLoadDataPaddingValue", side=Side.CUBE)
def set_padding(call: Call, bits: int) -> None:
    call[_PADDING] = bits


@api("SetLoadDataRepeat", side=Side.CUBE)
def set_repeat(call: Call, p: Fields) -> None:
    call[_REPEAT] = p.repeatStride, p.repeatTime, p.repeatMode, p.dstStride


@api("SetLoadDataBoundary", side=Side.CUBE)
def set_boundary(call: Call, boundary_bytes: int) -> None:
    require(call, "a boundary for the 3D load", "Load the part on each side of the wrap with a call of its own")
    call[_BOUNDARY] = boundary_bytes


@api("LoadData/3d", side=Side.CUBE)
def load_image(call: Call, dst: Tensor, src: Tensor, p: Fields) -> None:
    expect(call, "the source", src, Space.L1)
    expect(call, "the target", dst, Space.L0A, Space.L0B)
    if not (image := call[_IMAGES[p.fMatrixCtrl]]):
        call.fail("operand", "nothing has said how large the image is. Call SetFmatrix first")
    height, width, left, right, top, bottom = image
    stride, times, along_k, dst_fractals = call[_REPEAT]
    rows, cols = Span(p.mStartPt, p.mExtension), Span(p.kStartPt, p.kExtension)
    if not dst_fractals and call.device.cube.l0a_layout == "NZ":
        call.report(
            "unsupported",
            f"on {call.device.name} a 3D load takes the target's pitch from dstStride, which is 0. The fractals are "
            "packed here. Set it first with SetLoadDataRepeatWithStride",
        )
    call.emit(
        load_3d,
        dst=dst,
        src=src,
        down=Window(height, top, bottom, p.filterH + 256 * p.filterSizeH, p.strideH, p.dilationFilterH),
        across=Window(width, left, right, p.filterW + 256 * p.filterSizeW, p.strideW, p.dilationFilterW),
        channels=p.channelSize,
        rows=rows if along_k else rows._replace(times=times, stride=stride * FRACTAL_ROWS),
        cols=cols._replace(times=times, stride=stride * src.dtype.C0) if along_k else cols,
        transpose=bool(p.enTranspose) or dst.space is Space.L0B,
        pad_bits=call[_PADDING],
        dst_fractals=dst_fractals * (call.device.cube.l0a_layout == "NZ"),
        wrap_bytes=call[_BOUNDARY],
    )
