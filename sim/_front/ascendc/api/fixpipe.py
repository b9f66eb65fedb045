"""The ways out of L0C."""

from ...._isa.machine import BLOCK_BYTES, DT, DTYPES, Pipe, Side, Space
from ...._ops.fix_values import Fixpipe
from ...._ops.fixpipe import Layout, clear_marks, l0c_to_gm, l0c_to_l1, l0c_to_ub
from ...._ops.sync import barrier
from ..calls import Call, Fields, Setting, Tensor, api
from .cube_operands import expect, require
from .mmad import check_unit_flag
from .moves import ATOMIC

_MATRICES = Setting[tuple[int, ...]]((), lasts=True)  # how many, and the steps between them
_WORD, _TABLE = Setting(0, lasts=True), Setting[Tensor | None](None, lasts=True)
# The source's type and the results of each mode. Those that scale have a twin, with a V, for a scale to each column.
_CASTS = {"F322F16": "float half", "F322BF16": "float bfloat16"}
_SCALING = {
    "DEQF16": "int half",
    "REQ8": "int int8 uint8",
    "QS322BF16_PRE": "int bfloat16",
    "QF322B8_PRE": "float int8 uint8",
    "QF322F16_PRE": "float half",
    "QF322BF16_PRE": "float bfloat16",
    "QF322F32_PRE": "float float",
    "QF322FP8_PRE": "float e4m3",
    "QF322HIF8_PRE": "float hif8",
    "QF322HIF8_PRE_HYBRID": "float hif8",
}
_GROUP = 16


@api("SetFixpipeNz2ndFlag", side=Side.CUBE)
def set_matrices(call: Call, *fields: int) -> None:
    call[_MATRICES] = fields


@api("SetFixpipePreQuantFlag", side=Side.CUBE)
def set_word(call: Call, word: int) -> None:
    call[_WORD] = word


@api("SetFixPipeConfig", side=Side.CUBE)
def set_table(call: Call, scales: Tensor, clears_marks: bool) -> None:
    if clears_marks:
        call.emit(clear_marks)
    if scales.space is Space.FB or not clears_marks:
        expect(call, "the scales", scales, Space.FB)
        call[_TABLE] = scales
        call.emit(barrier, pipe=Pipe.FIX)  # the public samples put none between the table's load and the store


@api("DataCopy/from L0C", side=Side.CUBE)
def copy_out(call: Call, dst: Tensor, src: Tensor, p: Fields) -> None:
    p.deqScalar = call[_WORD]
    if p.format != "NZ":
        if not call[_MATRICES]:
            call.fail(
                "operand", "with nz2ndEn it needs the number of matrices. Call SetFixpipeNz2ndFlag(1, 0, 0) first"
            )
        p.matrices, p.srcStepBytes, p.dstStep = call[_MATRICES]
    _store(call, dst, src, p, call[_TABLE])


@api("Fixpipe", side=Side.CUBE)
def fixpipe(call: Call, dst: Tensor, src: Tensor, p: Fields, scales: Tensor | None = None) -> None:
    if scales:
        expect(call, "the scales", scales, Space.L1)
    _store(call, dst, src, p, scales or call[_TABLE])


def modes_for(dst: Tensor, src: Tensor, *, scaled: bool) -> list[str]:
    fits = ["NoQuant"] * (src.dtype is dst.dtype and not scaled)
    for name, types in (_SCALING if scaled else _CASTS).items():
        source, *results = (DTYPES[word] for word in types.split())
        fits += [name] * (source is src.dtype and dst.dtype in results)
    return fits


def _check_mode(call: Call, dst: Tensor, src: Tensor, mode: str) -> None:
    fits = modes_for(dst, src, scaled=False) + modes_for(dst, src, scaled=True)
    if mode.removeprefix("V") not in fits:
        mend = (
            f"Set it to {' or '.join(fits)}" if fits else f"No mode does. Store {src.dtype}, and cast on the vec side"
        )
        call.fail("operand", f"quantPre is {mode}, which does not turn {src.dtype} into {dst.dtype}. {mend}")


def _store(call: Call, dst: Tensor, src: Tensor, p: Fields, scales: Tensor | None) -> None:
    expect(call, "the source", src, Space.L0C)
    expect(call, "the target", dst, Space.GM, Space.L1, Space.UB)
    check_unit_flag(call, p.unitFlag)
    _check_mode(call, dst, src, p.quantPre)
    if not p.quantPre.startswith("V"):
        scales = None
    elif scales is None:
        call.fail(
            "operand", f"{p.quantPre} needs a scale for each column. Pass them to Fixpipe, or to SetFixPipeConfig"
        )
    size, columns = dst.dtype.size, [(0, p.nSize, 0)]
    pitch, layout = (
        p.dstStride * size,
        Layout(p.format == "COLUMN_MAJOR", 0, p.matrices, p.srcStepBytes, p.dstStep * size),
    )
    if p.format == "NZ":
        pitch, layout = p.dstStride * (BLOCK_BYTES if p.nzInBlocks else size), Layout()
        group = _GROUP // 2 if p.channelSplit and dst.dtype is DT.float else max(_GROUP, dst.dtype.C0)
        # Groups of 8-bit results are merged in pairs, and an odd one stays as it is.
        merged = p.nSize - (_GROUP if group > _GROUP and p.nSize % group else 0)
        columns = [(0, merged, group), *[(merged, _GROUP, _GROUP)] * (merged < p.nSize)]
    elif layout.by_columns:
        require(call, "a store by columns", "Swap A and B, so that the product is the transpose")
        if p.srcRowStep != 1:
            call.fail("unsupported", f"srcNzC0Stride is {p.srcRowStep}, and only 1, for adjacent rows, is simulated")
    elif dst.space is Space.L1:
        require(call, "a store into L1 by rows", "Pass CFG_NZ")
    if p.dualDstCtl > 2:
        call.fail("operand", f"dualDstCtl is {p.dualDstCtl}. It is 0 for one vec unit, 1 to split M, or 2 to split N")
    op, more = {
        Space.GM: (l0c_to_gm, {"atomic": call[ATOMIC], "bypass_l2": dst.bypass_l2}),
        Space.L1: (l0c_to_l1, {}),
        Space.UB: (l0c_to_ub, {"split": (None, "M", "N")[p.dualDstCtl], "lane": p.subBlockId}),
    }[dst.space]
    for first, cols, group in columns if layout.matrices else ():
        words = scales[first].place if scales else p.deqScalar if p.quantPre in _SCALING else None
        call.emit(
            op,
            dst=dst.shifted(first // dst.dtype.C0 * pitch),
            src=src[first * p.srcStride],
            rows=p.mSize,
            cols=cols,
            src_rows=p.srcStride,
            dst_pitch=pitch,
            layout=layout._replace(group=group),
            fixpipe=Fixpipe(bool(p.relu), words=words),
            unit_flag=p.unitFlag,
            **more,
        )
