"""Ways into L0A and L0B, and fills. Each load leaves a note of its sizes, which `mmad` takes as its defaults."""

from dataclasses import dataclass, replace

from ..._isa.machine import BLOCK_BYTES, Space
from ..._isa.memory import Buffer
from ..._ops import cube, moves, raw_loads, sparse
from ..._program.nodes import Ref
from .gm_tensors import GMTensor
from .moves import Optional, emit
from .recorder import misuse, recorder
from .scalars import Number, Size, Var, scalar, snapshot, whole
from .tensors import Tensor, expect, given, same_dtype


@dataclass
class Loaded:
    """What was last put in an L0 tensor."""

    rows: Size
    cols: Size
    origins: raw_loads.Origins | None = None


def _loads() -> dict[Buffer, Loaded]:
    return recorder().state(_loads, dict)


def loaded(view: Tensor) -> Loaded:
    last = _loads().get(view._buffer)
    if last is None:
        return Loaded(view.span[0], view.span[1])
    # A slice is one of several operands in its tensor, so the last load need not be its own.
    return replace(last, rows=view.span[0], cols=view.span[1]) if view._bounds else last


def _note_load(dst: Tensor, rows: Size, cols: Size) -> None:
    _loads()[dst._buffer] = Loaded(snapshot(rows), snapshot(cols))


def load_operand(dst: Ref, src: Tensor, rows: Size, cols: Size, src_rows: Size) -> None:
    emit(moves.l1_to_l0, dst=dst, src=src, rows=rows, cols=cols, src_rows=src_rows, transpose=src._transposed)


def l1_to_l0(
    dst: Tensor,
    src: Tensor,
    m_dst: Optional = None,
    n_dst: Optional = None,
    m_src: Optional = None,
    n_src: Optional = None,
) -> None:
    """Sizes are in the source's stored coordinates; `src.T` transposes on the way."""
    expect(dst, "the destination of l1_to_l0", Space.L0A, Space.L0B)
    same_dtype("a move from L1 to L0", dst, expect(src, "the source of l1_to_l0", Space.L1))
    sizes = given(m_dst, src.span[0]), given(n_dst, src.span[1])
    rows, cols = sizes[::-1] if src._transposed else sizes
    _note_load(dst, rows, cols)
    load_operand(dst._ref, src, rows, cols, given(m_src, src._rows))


def load_2d(
    dst: Tensor,
    src: Tensor | GMTensor,
    repeat: Size,
    src_stride: Size = 1,
    dst_gap: Size = 0,
    start_index: Size = 0,
    transpose: bool = False,
) -> None:
    """Copies 512-byte fractals as they lie: number `start_index + r * src_stride` to number `r * (1 + dst_gap)`."""
    expect(dst, "the destination of load_2d", Space.L0A, Space.L0B)
    same_dtype("load_2d", dst, expect(src, "the source of load_2d", Space.L1, Space.GM))
    if src._transposed:
        raise misuse("load_2d copies raw fractals and does not take .T. Pass transpose=True to turn each one")
    last = _loads().get(dst._buffer)
    origins = (last and last.origins) or raw_loads.Origins() if dst._space is Space.L0A else None
    _loads()[dst._buffer] = Loaded(dst.shape[0], dst.shape[1], origins=origins)
    start = src._ref
    skipped = scalar(whole(start_index, "start_index") * raw_loads.FRACTAL_BYTES)
    start = replace(start, offset_bytes=recorder().compute("add", start.offset_bytes, skipped))
    counts = {"repeat": repeat, "src_stride": src_stride, "dst_gap": dst_gap, "start_index": start_index}
    counts = {name: whole(count, name) for name, count in counts.items()}
    emit(raw_loads.load_2d, dst=dst, src=start, transpose=bool(transpose), origins=origins, **counts)


def load_sparse(l0b: Tensor, l1b: Tensor, l1_index: Tensor) -> None:
    """Loads a B that `pack_sparse` made: int8 values [N, K/2], and their indices [N, K/8]."""
    expect(l0b, "the destination of load_sparse", Space.L0B)
    same_dtype("load_sparse", l0b, expect(l1b, "the source of load_sparse", Space.L1))
    expect(l1_index, "the index tensor of load_sparse", Space.L1)
    if l1b._transposed:
        raise misuse("load_sparse takes int8 values stored as [N, K/2], and uint8 indices stored as [N, K/8]")
    rows, cols = l1b.span
    _note_load(l0b, rows, cols)
    sizes = {"rows": rows, "cols": cols, "src_rows": l1b._rows, "index_rows": l1_index._rows}
    emit(sparse.load_sparse, dst=l0b, src=l1b, index=l1_index, **sizes)


def set_constant_to_l1(tensor: Tensor, val: Number, n_blocks: Optional = None) -> None:
    """Fills `n_blocks` blocks from the start of an L1 tensor; by default all of it."""
    _fill(expect(tensor, "the tensor of set_constant_to_l1", Space.L1), val, n_blocks)


def init_const(tensor: Tensor, value: Number) -> None:
    """Fills a whole L1, L0A or L0B tensor."""
    _fill(expect(tensor, "the tensor of init_const", Space.L1, Space.L0A, Space.L0B), value, None)
    _loads().pop(tensor._buffer, None)


def _fill(tensor: Tensor, value: Number, blocks: Optional) -> None:
    if any(not offset._fixed or offset.value if isinstance(offset, Var) else offset for offset in tensor.offset):
        raise misuse("a fill starts at the beginning of a tensor, so the view's offset must be zero")
    count = given(blocks, tensor._buffer.slot_bytes // BLOCK_BYTES)
    emit(cube.init_const, data=(scalar(value),), dst=tensor, blocks=count)
