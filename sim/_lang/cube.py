"""Loads into L0, `mmad`, and the `matmul` that wraps both."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from .._ops import cube as ops
from .._ops import moves as move_ops
from .._program.machine import BLOCK_BYTES, DT, Space
from .._program.nodes import Buffer, Ref
from .control import RunTimeRange
from .moves import Optional, emit
from .recorder import misuse, recorder
from .scalars import Number, Size, Var, fixed, folded, scalar, snapshot
from .tensors import Tensor, expect, given, same_dtype

# Up to this many steps of a split are recorded one by one, which spares S the loop's arithmetic.
_UNROLLED_STEPS = 8


class _Loaded(NamedTuple):
    rows: Size
    cols: Size
    uniform: bool  # every load so far had these same constant sizes


def loaded_operands() -> dict[Buffer, _Loaded]:
    """What `l1_to_l0` last put in each L0 tensor; `mmad` takes its default sizes from there."""
    return recorder().state(loaded_operands, dict)


def _logical(view: Tensor) -> list[Size]:
    return view.span[::-1] if view._transposed else view.span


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
    stored = given(m_dst, src.span[0]), given(n_dst, src.span[1])
    rows, cols = stored[::-1] if src._transposed else stored
    before = loaded_operands().get(dst._buffer)
    uniform = isinstance(rows, int) and isinstance(cols, int)
    uniform = uniform and (before is None or (before.uniform and before[:2] == (rows, cols)))
    loaded_operands()[dst._buffer] = _Loaded(snapshot(rows), snapshot(cols), uniform)
    _load(dst._ref, src, rows, cols, given(m_src, src._rows))


def _load(dst: Ref, src: Tensor, rows: Size, cols: Size, src_rows: Size) -> None:
    emit(
        move_ops.l1_to_l0,
        dst=dst,
        src=src,
        rows=rows,
        cols=cols,
        src_rows=src_rows,
        transpose=src._transposed,
    )


def _check_types(dst: Tensor, a: Tensor, b: Tensor) -> None:
    if {a.dtype, b.dtype} != {DT.e4m3, DT.e5m2}:
        same_dtype("a matrix product", a, b)
    needed = DT.float if a.dtype.is_float else DT.int
    if dst.dtype is not needed:
        raise misuse(
            f"{a.dtype} operands accumulate in {needed}, but `{dst.name}` is {dst.dtype}. Declare it DT.{needed}"
        )


def _hidden(space: Space) -> tuple[Buffer, Var]:
    """The double buffer that `matmul` keeps in L0A, L0B or BT, and its slot counter."""
    rec = recorder()

    def make() -> tuple[Buffer, Var]:
        device = rec.device
        size_bytes = {Space.L0A: device.l0a_bytes, Space.L0B: device.l0b_bytes, Space.BT: device.bt_bytes}[space] // 2
        buffer = rec.allocate(f"matmul's {space.value}", space, DT.uint8, (1, size_bytes), size_bytes, 2)
        with rec.inside(rec.prologue):
            return buffer, Var(0)

    return rec.state((_hidden, space), make)


def _next_slot(space: Space, like: Tensor) -> Ref:
    buffer, counter = _hidden(space)
    ref = Ref(buffer, like.dtype, 0, scalar(snapshot(counter)))
    counter += 1
    return ref


def _bias(bias: Tensor | None, dst: Tensor, first: Size, n: Size) -> Ref | None:
    if bias is None:
        return None
    if expect(bias, "the bias", Space.L1, Space.BT)._space is Space.BT:
        same_dtype("a bias", dst, bias)
        return bias[first]._ref
    table = _next_slot(Space.BT, dst)
    emit(ops.l1_to_bt, dst=table, src=bias[0:1, first : first + n], cols=n, src_rows=bias._rows)
    return table


def mmad(
    dst: Tensor,
    src_a: Tensor,
    src_b: Tensor,
    M: Optional = None,
    N: Optional = None,
    K: Optional = None,
    is_init: Any = True,
    bias: Tensor | None = None,
    *,
    unit_flag: bool = False,
    hf32: bool = False,
) -> None:
    """A (M x K, in L0A) times the transpose of B (N x K, in L0B), replacing or adding to `dst`."""
    expect(dst, "the destination of mmad", Space.L0C)
    _check_types(dst, expect(src_a, "src_a of mmad", Space.L0A), expect(src_b, "src_b of mmad", Space.L0B))
    a, b = (loaded_operands().get(x._buffer, _Loaded(x.span[0], x.span[1], False)) for x in (src_a, src_b))
    n = given(N, b.rows)
    sizes = {"m": given(M, a.rows), "n": n, "k": given(K, a.cols), "dst_rows": dst._rows}
    stored = {"a_stored": a[:2] if a.uniform else None, "b_stored": b[:2] if b.uniform else None}
    how = {"init": is_init, "bias": _bias(bias, dst, 0, n), "unit_flag": unit_flag, "hf32": hf32}
    emit(ops.mmad, dst=dst, a=src_a, b=src_b, **sizes, **stored, **how)


def _steps(total: Size, split: Optional) -> Iterable[tuple[Size, Size]]:
    """(start, length) of each run of `split`, the last possibly shorter."""
    if split is None:
        yield 0, total
        return
    step = fixed(split, "a split")
    if step < 1:
        raise misuse(f"a split must be positive, not {step}")
    short = isinstance(total, int) and total <= _UNROLLED_STEPS * step
    for start in range(0, total, step) if short else RunTimeRange(0, total, step):
        yield start, folded("min", total - start, step)


def _part(view: Tensor, row: Size, rows: Size, col: Size, cols: Size) -> Tensor:
    """A window in the operand's own [M or N, K] coordinates."""
    index = slice(row, row + rows), slice(col, col + cols)
    return view.T[index[::-1]].T if view._transposed else view[index]


def matmul(
    dst: Tensor,
    l1a: Tensor,
    l1b: Tensor,
    splitn: Optional = None,
    splitk: Optional = None,
    m: Optional = None,
    n: Optional = None,
    k: Optional = None,
    is_init: Any = True,
    bias: Tensor | None = None,
    *,
    unit_flag: bool = False,
) -> None:
    """`l1a` [M, K] times the transpose of `l1b` [N, K], through hidden L0A and L0B double buffers."""
    expect(dst, "the destination of matmul", Space.L0C)
    _check_types(dst, expect(l1a, "l1a of matmul", Space.L1), expect(l1b, "l1b of matmul", Space.L1))
    if splitn is not None and splitk is not None:
        raise misuse("matmul takes splitn or splitk, not both")
    (a_rows, a_cols), (b_rows, b_cols) = _logical(l1a), _logical(l1b)
    if k is None and isinstance(a_cols, int) and isinstance(b_cols, int) and a_cols > b_cols:
        raise misuse(
            f"l1a is [M, K] and l1b is [N, K], but K is {a_cols} in `{l1a.name}` and {b_cols} in `{l1b.name}`. "
            "Pass an operand stored the other way round with .T"
        )
    m, n, k = given(m, a_rows), given(n, b_rows), given(k, a_cols)
    for k0, depth in _steps(k, splitk):
        a = _next_slot(Space.L0A, l1a)
        _load(a, _part(l1a, 0, m, k0, depth), m, depth, l1a._rows)
        for n0, width in _steps(n, splitn):
            b = _next_slot(Space.L0B, l1b)
            _load(b, _part(l1b, n0, width, k0, depth), width, depth, l1b._rows)
            first = k0 == 0
            init = is_init if first is True else False if first is False else folded("and", is_init, first)
            table = None if init is False else _bias(bias, dst, n0, width)
            target = dst if splitn is None else dst[:, n0 : n0 + width]
            sizes = {"m": m, "n": width, "k": depth, "dst_rows": dst._rows}
            emit(ops.mmad, dst=target, a=a, b=b, init=init, bias=table, unit_flag=unit_flag, **sizes)


def set_constant_to_l1(tensor: Tensor, val: Number, n_blocks: Optional = None) -> None:
    """Fills `n_blocks` blocks from the start of an L1 tensor; by default all of it."""
    expect(tensor, "the tensor of set_constant_to_l1", Space.L1)
    if any(not isinstance(offset, int) or offset for offset in tensor.offset):
        raise misuse("set_constant_to_l1 fills from the start of a tensor, so the view's offset must be zero")
    _fill(tensor, val, n_blocks)


def init_const(tensor: Tensor, value: Number) -> None:
    """Fills a whole L1, L0A or L0B tensor."""
    _fill(expect(tensor, "the tensor of init_const", Space.L1, Space.L0A, Space.L0B), value, None)


def _fill(tensor: Tensor, value: Number, blocks: Optional) -> None:
    count = given(blocks, tensor._buffer.slot_bytes // BLOCK_BYTES)
    emit(ops.init_const, data=(scalar(value),), dst=tensor, blocks=count)
