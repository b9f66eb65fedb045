"""The cube's plain calls."""

from ...._isa.machine import Side
from ...._ops.cube import mmad
from ...._ops.fixpipe import Fixpipe, l0c_to_gm
from ...._ops.moves import gm_to_l1
from ...._ops.raw_loads import FRACTAL_BYTES, load_2d
from ..calls import Call, Fields, Tensor, api
from .moves import ATOMIC


@api("DataCopy/nd2nz", side=Side.CUBE)
def copy_to_fractals(call: Call, dst: Tensor, src: Tensor, p: Fields) -> None:
    if p.ndNum != 1 or p.dstNzNStride != 1 or p.dstNzC0Stride % 16:
        call.fail("unsupported", "only one matrix with adjacent rows, in whole fractals, is simulated")
    sizes = {"rows": p.nValue, "cols": p.dValue, "src_pitch": src.dtype.bytes_of(p.srcDValue)}
    call.emit(gm_to_l1, dst=dst, src=src, dst_rows=p.dstNzC0Stride, bypass_l2=src.bypass_l2, **sizes)


@api("LoadData/2d", side=Side.CUBE)
def load_fractals(call: Call, dst: Tensor, src: Tensor, p: Fields) -> None:
    steps = {"repeat": p.repeatTimes, "src_stride": p.srcStride, "dst_gap": p.dstGap}
    call.emit(load_2d, dst=dst, src=src.shifted(p.startIndex * FRACTAL_BYTES), transpose=bool(p.ifTranspose), **steps)


@api("Mmad", side=Side.CUBE)
def multiply(call: Call, c: Tensor, a: Tensor, b: Tensor, p: Fields) -> None:
    init = bool(p.cmatrixInitVal and not p.isBias)
    call.emit(mmad, dst=c, a=a, b=b, m=p.m, n=p.n, k=p.k, init=init, unit_flag=p.unitFlag)


@api("Fixpipe", side=Side.CUBE)
def store(call: Call, dst: Tensor, src: Tensor, p: Fields) -> None:
    sizes = {"rows": p.mSize, "cols": p.nSize, "dst_pitch": dst.dtype.bytes_of(p.dstStride), "src_rows": p.srcStride}
    how = {"fixpipe": Fixpipe(bool(p.reluEn)), "atomic": call[ATOMIC], "unit_flag": p.unitFlag}
    call.emit(l0c_to_gm, dst=dst, src=src, bypass_l2=dst.bypass_l2, **sizes, **how)
