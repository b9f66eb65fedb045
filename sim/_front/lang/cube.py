"""`mmad`, and the `matmul` that loads its operands too."""

from collections.abc import Iterable
from typing import Any

from ..._isa.instr import Operation
from ..._isa.machine import DT, FRACTAL_ROWS, Space
from ..._isa.memory import Buffer
from ..._ops import cube as ops
from ..._program.builder import error_here
from ..._program.nodes import Ref
from .control import RunTimeRange
from .loads import load_operand, loaded
from .moves import Optional, emit
from .recorder import misuse, recorder
from .scalars import Size, Var, fixed, folded, number, scalar, snapshot
from .tensors import Tensor, expect, given

# Up to this many steps of a split are recorded one by one, which spares S the loop's arithmetic.
_UNROLLED_STEPS = 8


def _logical(view: Tensor) -> list[Size]:
    return view.span[::-1] if view._transposed else view.span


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
    _mmad(ops.mmad, dst, src_a, src_b, (M, N, K), is_init, bias, unit_flag=unit_flag, hf32=hf32)


def mmad_sparse(
    dst: Tensor,
    a: Tensor,
    b: Tensor,
    M: Optional = None,
    N: Optional = None,
    K: Optional = None,
    is_init: Any = True,
) -> None:
    """`mmad` of int8, with a B that `load_sparse` brought. K is the dense length."""
    _mmad(ops.mmad_sparse, dst, a, b, (M, N, K), is_init, None)


def _mmad(
    op: Operation, dst: Tensor, a: Tensor, b: Tensor, sizes: tuple[Optional, ...], init: Any, bias: Any, **how: bool
) -> None:
    expect(dst, f"the destination of {op.name}", Space.L0C)
    expect(a, f"operand A of {op.name}", Space.L0A)
    expect(b, f"operand B of {op.name}", Space.L0B)
    left, right = loaded(a), loaded(b)
    m, n, k = map(given, sizes, (left.rows, right.rows, left.cols))
    layout = {"dst_rows": dst._rows, "origins": left.origins}
    emit(op, dst=dst, a=a, b=b, m=m, n=n, k=k, init=number(init), bias=_bias(bias, dst, 0, n), **layout, **how)


def _steps(total: Size, split: Optional, name: str, multiple: int) -> Iterable[tuple[Size, Size]]:
    """(start, length) of each run of `split`, the last possibly shorter."""
    if split is None:
        yield 0, total
        return
    step = fixed(split, name)
    if step < 1:
        raise misuse(f"a split must be positive, not {step}")
    if step % multiple and isinstance(total, int) and total > step:
        raise error_here(
            "alignment", f"{name} is {step}, but each run must start a fractal. Use a multiple of {multiple}"
        )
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
    expect(l1a, "l1a of matmul", Space.L1)
    expect(l1b, "l1b of matmul", Space.L1)
    if splitn is not None and splitk is not None:
        raise misuse("matmul takes splitn or splitk, not both")
    (a_rows, a_cols), (b_rows, b_cols) = _logical(l1a), _logical(l1b)
    if k is None and isinstance(a_cols, int) and isinstance(b_cols, int) and a_cols > b_cols:
        raise misuse(
            f"l1a is [M, K] and l1b is [N, K], but K is {a_cols} in `{l1a.name}` and {b_cols} in `{l1b.name}`. "
            "Pass an operand stored the other way round with .T"
        )
    m, n, k, is_init = given(m, a_rows), given(n, b_rows), given(k, a_cols), number(is_init)
    for k0, depth in _steps(k, splitk, "splitk", l1a.dtype.C0 if not l1a._transposed or not l1b._transposed else 1):
        a = _next_slot(Space.L0A, l1a)
        load_operand(a, _part(l1a, 0, m, k0, depth), m, depth, l1a._rows)
        for n0, width in _steps(n, splitn, "splitn", FRACTAL_ROWS):
            b = _next_slot(Space.L0B, l1b)
            load_operand(b, _part(l1b, n0, width, k0, depth), width, depth, l1b._rows)
            first = k0 == 0
            init = is_init if first is True else False if first is False else folded("and", is_init, first)
            table = None if not isinstance(init, Var) and not init else _bias(bias, dst, n0, width)
            target = dst if splitn is None else dst[:, n0 : n0 + width]
            sizes = {"m": m, "n": width, "k": depth, "dst_rows": dst._rows}
            emit(ops.mmad, dst=target, a=a, b=b, init=init, bias=table, unit_flag=unit_flag, **sizes)
