"""Moves between memories, with the language's default sizes and strides."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

from ..._isa.instr import Operation
from ..._isa.machine import BLOCK_BYTES, FRACTAL_ROWS, Space, align
from ..._ops import fixpipe as fix
from ..._ops import moves as ops
from ..._ops.fix_values import Fixpipe
from ..._ops.fractals import ColumnView
from .gm_tensors import GMTensor
from .recorder import misuse, recorder
from .scalars import Number, Size, Var, fixed, folded, scalar, whole
from .tensors import Tensor, expect, given, same_dtype, to_bytes

Optional = Size | None


class DualMode(IntEnum):
    """How `l0c_to_ub` shares a tile between the two vec sub-blocks."""

    SINGLE = 0
    SPLITM = 1
    SPLITN = 2


def emit(op: Operation, **args: Any) -> None:
    """Records a call, with views and Vars as the program holds them."""

    def held(value: Any) -> Any:
        return (
            value._ref if isinstance(value, Tensor | GMTensor) else scalar(value) if isinstance(value, Var) else value
        )

    recorder().call(op, **{name: held(value) for name, value in args.items()})


def _operands(name: str, dst: Any, dst_space: Space, src: Any, src_space: Space) -> None:
    expect(dst, f"the destination of {name}", dst_space)
    expect(src, f"the source of {name}", src_space)
    if dst._transposed:
        raise misuse(f"the destination of {name} cannot be transposed. Put .T on the source")
    # torch has few unsigned types, so their bytes often come as the signed ones.
    if src_space is not Space.L0C and (dst.dtype.is_float or src.dtype.is_float or dst.dtype.bits != src.dtype.bits):
        same_dtype(f"a move from {src_space.value} to {dst_space.value}", dst, src)


def _ub_pitch_bytes(ub: Tensor, cols: Size, gap_blocks: Optional) -> Size:
    """Rows take whole blocks, then a gap. The default gap is what is left of the declared width."""
    C0 = ub.dtype.C0
    if gap_blocks is None and ub._cols % C0 == 0:
        return ub.dtype.bytes_of(ub._cols)
    gap = given(gap_blocks, lambda: folded("max", folded("floor_div", ub._cols - cols, C0), 0), "a stride")
    return (folded("ceil_div", cols, C0) + gap) * BLOCK_BYTES  # type: ignore[no-any-return]


def _gm_ub_sizes(gm: GMTensor, ub: Tensor, rows: Optional, cols: Optional, gm_gap: Optional, ub_gap: Optional) -> Any:
    extent = gm._extent
    rows, cols = given(rows, extent.rows), given(cols, extent.cols)
    flat = len(gm.shape) == 1
    gm_pitch = extent.pitch if gm_gap is None and not flat else cols + given(gm_gap, 0, "a stride")
    ub_pitch = _ub_pitch_bytes(ub, cols, 0 if flat and ub_gap is None else ub_gap)
    return rows, cols, to_bytes(gm_pitch, gm.dtype), ub_pitch


def gm_to_ub_pad(
    dst: Tensor,
    src: GMTensor,
    n_burst: Optional = None,
    burst_len_element: Optional = None,
    src_stride_element: Optional = None,
    dst_stride: Optional = None,
    *,
    l2_bypass: bool = False,
) -> None:
    """Strides are gaps between rows: elements in GM, blocks in UB."""
    _operands("gm_to_ub_pad", dst, Space.UB, src, Space.GM)
    if src._transposed:
        raise misuse("a GM view can be transposed only on its way to L1")
    rows, cols, gm, ub = _gm_ub_sizes(src, dst, n_burst, burst_len_element, src_stride_element, dst_stride)
    emit(ops.gm_to_ub, dst=dst, src=src, rows=rows, cols=cols, dst_pitch=ub, src_pitch=gm, bypass_l2=l2_bypass)


def ub_to_gm_pad(
    dst: GMTensor,
    src: Tensor,
    n_burst: Optional = None,
    burst_len_element: Optional = None,
    src_stride: Optional = None,
    dst_stride_element: Optional = None,
    *,
    l2_bypass: bool = False,
) -> None:
    """Strides are gaps between rows: blocks in UB, elements in GM."""
    _operands("ub_to_gm_pad", dst, Space.GM, src, Space.UB)
    rows, cols, gm, ub = _gm_ub_sizes(dst, src, n_burst, burst_len_element, dst_stride_element, src_stride)
    sizes = {"rows": rows, "cols": cols, "dst_pitch": gm, "src_pitch": ub}
    emit(ops.ub_to_gm, dst=dst, src=src, atomic=recorder().atomic, bypass_l2=l2_bypass, **sizes)


def _gm_to_l1(dst: Tensor, src: GMTensor, rows: Optional, cols: Optional, pitch: Optional, **rest: Any) -> None:
    _operands("a load into L1", dst, Space.L1, src, Space.GM)
    extent = src._extent
    pitch_bytes = to_bytes(given(pitch, extent.pitch), src.dtype)
    sizes = {"rows": given(rows, extent.rows), "cols": given(cols, extent.cols), "src_pitch": pitch_bytes}
    emit(ops.gm_to_l1, dst=dst, src=src, dst_rows=given(rest.pop("dst_rows"), dst._rows), **sizes, **rest)


def gm_to_l1_nd2nz(
    dst: Tensor,
    src: GMTensor,
    M: Optional = None,
    N: Optional = None,
    N_src: Optional = None,
    M_dst: Optional = None,
    *,
    l2_bypass: bool = False,
) -> None:
    """M x N with GM pitch N_src, into a tile of M_dst rows. `src.T` is `gm_to_l1_dn2nz`."""
    transpose = isinstance(src, GMTensor) and src._transposed
    sizes = (N, M) if transpose else (M, N)
    _gm_to_l1(dst, src, *sizes, N_src, dst_rows=M_dst, transpose=transpose, bypass_l2=l2_bypass)


def gm_to_l1_dn2nz(
    dst: Tensor,
    src: GMTensor,
    M: Optional = None,
    N: Optional = None,
    N_src: Optional = None,
    M_dst: Optional = None,
) -> None:
    """The source is N rows of M values, and L1 gets its transpose."""
    _gm_to_l1(dst, src, N, M, N_src, dst_rows=M_dst, transpose=True)


def gm_to_l1_nz(dst: Tensor, src: GMTensor, *, l2_bypass: bool = False) -> None:
    """Data already in fractals. Each row of the GM view is one block of columns: C0 values for each L1 row."""
    _operands("gm_to_l1_nz", dst, Space.L1, src, Space.GM)
    extent, dtype = src._extent, src.dtype
    pitches = {
        "dst_pitch": align(dst._rows, FRACTAL_ROWS) * BLOCK_BYTES,
        "src_pitch": dtype.bytes_of(extent.pitch),
    }
    sizes = {"bursts": extent.rows, "burst_bytes": to_bytes(extent.cols, dtype)}
    emit(ops.gm_to_l1_raw, dst=dst, src=src, bypass_l2=l2_bypass, **sizes, **pitches)


def l1_to_gm(dst: GMTensor, src: Tensor) -> None:
    """`gm <<= l1`. The GM view decides the size."""
    _out_of_l1("l1_to_gm", dst, Space.GM, src)
    rows, cols, pitch = dst._extent
    sizes = {"rows": rows, "cols": cols, "dst_pitch": to_bytes(pitch, dst.dtype), "src_rows": src._rows}
    emit(ops.l1_to_gm, dst=dst, src=src, atomic=recorder().atomic, **sizes)


def l1_to_ub(dst: Tensor, src: Tensor, sub_block_id: Optional = None) -> None:
    """`ub <<= l1`. Both vec sub-blocks get the source's span, unless `sub_block_id` names one."""
    _out_of_l1("l1_to_ub", dst, Space.UB, src)
    lanes = (0, 1) if sub_block_id is None else (scalar(whole(sub_block_id, "sub_block_id")),)
    sizes = {"rows": src.span[0], "cols": src.span[1], "dst_pitch": to_bytes(dst._cols, dst.dtype)}
    emit(ops.l1_to_ub, dst=dst, src=src, src_rows=src._rows, lanes=lanes, **sizes)


def _out_of_l1(name: str, dst: Tensor | GMTensor, space: Space, src: Tensor) -> None:
    _operands(name, dst, space, src, Space.L1)
    if src._transposed:
        raise misuse("an L1 view can be transposed only on its way to L0A or L0B")


def _fixpipe(src: Tensor, relu: bool, scale: Number, offset: Number) -> Fixpipe:
    asked = {"relu": relu, "scale": scale, "offset": offset} | (src._fixpipe or {})
    factors: tuple[Any, Any] = scalar(asked["scale"]), scalar(asked["offset"])
    return Fixpipe(bool(asked["relu"]), *factors)


def _column_view(src: Tensor) -> ColumnView | None:
    row, col = src.offset
    where: tuple[Any, Any] = scalar(row), scalar(col)
    return None if isinstance(col, int) and not col else ColumnView(*where, src._rows)


def l0c_to_gm_nz2nd(
    dst: GMTensor,
    src: Tensor,
    M: Optional = None,
    N: Optional = None,
    N_dst: Optional = None,
    M_src: Optional = None,
    relu: bool = False,
    scale: Number = 1.0,
    offset: Number = 0,
    *,
    unit_flag: bool = False,
    l2_bypass: bool = False,
) -> None:
    """M x N with GM pitch N_dst, converted to the destination's type.

    M_src must be the mmad's M, and defaults to the tile's declared rows.
    """
    _operands("l0c_to_gm_nz2nd", dst, Space.GM, src, Space.L0C)
    extent = dst._extent
    emit(
        fix.l0c_to_gm,
        dst=dst,
        src=src,
        rows=given(M, extent.rows),
        cols=given(N, extent.cols),
        dst_pitch=to_bytes(given(N_dst, extent.pitch), dst.dtype),
        src_rows=given(M_src, src._rows),
        fixpipe=_fixpipe(src, relu, scale, offset),
        atomic=recorder().atomic,
        view=_column_view(src),
        unit_flag=unit_flag,
        bypass_l2=l2_bypass,
    )


def l0c_to_l1(
    dst: Tensor,
    src: Tensor,
    M: Optional = None,
    N: Optional = None,
    M_dst: Optional = None,
    M_src: Optional = None,
    relu: bool = False,
) -> None:
    """The destination's span decides the size. M_src must be the mmad's M."""
    _operands("l0c_to_l1", dst, Space.L1, src, Space.L0C)
    sizes = {"rows": given(M, dst.span[0]), "cols": given(N, dst.span[1])}
    stored = {"dst_rows": given(M_dst, dst._rows), "src_rows": given(M_src, src._rows)}
    emit(
        fix.l0c_to_l1,
        dst=dst,
        src=src,
        fixpipe=_fixpipe(src, relu, 1.0, 0),
        view=_column_view(src),
        **sizes,
        **stored,
    )


def l0c_to_ub(
    dst: Tensor,
    src: Tensor,
    M: Optional = None,
    N: Optional = None,
    N_dst: Optional = None,
    M_src: Optional = None,
    dual_mode: DualMode | int = DualMode.SPLITM,
    sub_block_id: Size = 0,
    relu: bool = False,
    scale: Number = 1.0,
    offset: Number = 0,
    *,
    unit_flag: bool = False,
) -> None:
    """`dst` describes one sub-block's share; M and N describe the source. M_src must be the mmad's M."""
    _operands("l0c_to_ub", dst, Space.UB, src, Space.L0C)
    if dual_mode not in list(DualMode):
        raise misuse(f"dual_mode must come from DualMode, not be {dual_mode!r}")
    mode = DualMode.SINGLE if src._fixpipe else DualMode(dual_mode)
    fixpipe = _fixpipe(src, relu, scale, offset)
    emit(
        fix.l0c_to_ub,
        dst=dst,
        src=src,
        rows=given(M, lambda: dst.span[0] * (2 if mode is DualMode.SPLITM else 1)),
        cols=given(N, lambda: dst.span[1] * (2 if mode is DualMode.SPLITN else 1)),
        dst_pitch=to_bytes(given(N_dst, dst._cols), dst.dtype),
        src_rows=given(M_src, src._rows),
        split={DualMode.SPLITM: "M", DualMode.SPLITN: "N"}.get(mode),
        lane=(src._fixpipe or {}).get("sub_block_id", sub_block_id),
        fixpipe=fixpipe,
        view=_column_view(src),
        unit_flag=unit_flag,
    )


def ub_to_l1_nd2nz(
    dst: Tensor,
    src: Tensor,
    m_dst: Optional = None,
    n_dst: Optional = None,
    m_src: Optional = None,
    n_src: Optional = None,
) -> None:
    """The source's span, to the destination's offset."""
    _operands("ub_to_l1_nd2nz", dst, Space.L1, src, Space.UB)
    sizes = {"rows": given(m_src, src.span[0]), "cols": given(n_src, src.span[1])}
    emit(
        ops.ub_to_l1,
        dst=dst,
        src=src,
        dst_rows=given(m_dst, dst._rows),
        src_pitch=src.dtype.bytes_of(src._cols),
        **sizes,
    )


def ub_to_l1_nz(
    dst: Tensor,
    src: Tensor,
    m_dst: Optional = None,
    n_dst: Optional = None,
    m_src: Optional = None,
    n_src: Optional = None,
) -> None:
    """The source is already in NZ order, its blocks of columns spaced by its declared rows."""
    _operands("ub_to_l1_nz", dst, Space.L1, src, Space.UB)
    emit(
        ops.ub_to_l1_raw,
        dst=dst,
        src=src,
        bursts=folded("ceil_div", given(n_src, src.span[1]), src.dtype.C0),
        burst_bytes=given(m_src, src.span[0]) * BLOCK_BYTES,
        dst_pitch=align(fixed(given(m_dst, dst._rows), "m_dst"), FRACTAL_ROWS) * BLOCK_BYTES,
        src_pitch=src._rows * BLOCK_BYTES,
    )


def block_bursts(
    dst: Tensor,
    src: Tensor,
    n_burst: Optional,
    burst_len: Optional,
    src_stride: Optional,
    dst_stride: Optional,
) -> tuple[Size, Size, Size, Size]:
    """Bursts, their length, and the source's and destination's gaps, all in blocks."""
    (rows, cols), C0 = dst.span, dst.dtype.C0

    def gap(view: Tensor) -> Any:
        return lambda: folded("max", folded("ceil_div", view._cols - cols, C0), 0)

    length = given(burst_len, lambda: folded("ceil_div", cols, C0))
    return given(n_burst, rows), length, given(src_stride, gap(src)), given(dst_stride, gap(dst))


def ub_to_l1(
    dst: Tensor,
    src: Tensor,
    n_burst: Optional = None,
    burst_len: Optional = None,
    src_stride: Optional = None,
    dst_stride: Optional = None,
) -> None:
    """A raw copy; lengths and gaps are in blocks."""
    _operands("ub_to_l1", dst, Space.L1, src, Space.UB)
    bursts, blocks, src_gap, dst_gap = block_bursts(dst, src, n_burst, burst_len, src_stride, dst_stride)
    pitches = {"dst_pitch": (blocks + dst_gap) * BLOCK_BYTES, "src_pitch": (blocks + src_gap) * BLOCK_BYTES}
    emit(ops.ub_to_l1_raw, dst=dst, src=src, bursts=bursts, burst_bytes=blocks * BLOCK_BYTES, **pitches)


@contextmanager
def _atomic(kind: str) -> Iterator[None]:
    rec = recorder()
    outer, rec.atomic = rec.atomic, kind
    try:
        yield
    finally:
        rec.atomic = outer


def atomic_add() -> Any:
    """The FIX and MTE3 stores inside add to what GM holds."""
    return _atomic("add")


def atomic_max() -> Any:
    """The FIX and MTE3 stores inside keep the larger of their value and what GM holds."""
    return _atomic("max")


def atomic_min() -> Any:
    """The FIX and MTE3 stores inside keep the smaller of their value and what GM holds."""
    return _atomic("min")
