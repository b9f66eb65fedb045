"""UB-to-UB operations, with the language's default repeats and strides."""

import builtins
from typing import Any, Protocol

from ..._isa.machine import REPEAT_BYTES, DType, Space
from ..._ops import vector as ops
from ..._ops.casts import RoundMode
from ..._ops.reductions import REDUCTIONS
from ..._ops.vector import Algo
from ..._ops.walk import FULL_MASK, Walk
from ..._program.builder import user_location
from ..._program.nodes import Variable
from .docstrings import documented, on_ub, ub_reduction
from .moves import Optional, block_bursts, emit
from .recorder import misuse, recorder
from .scalars import Number, Size, Var, folded, scalar, whole
from .tensors import Tensor, expect, given, same_dtype


class VectorFunction(Protocol):
    def __call__(self, dst: Tensor, *args: Any, **kwargs: Any) -> None: ...


def lanes(dtype: DType) -> int:
    return REPEAT_BYTES * 8 // dtype.bits


def walk(view: Tensor, blk_stride: Optional = None, rep_stride: Optional = None, blocks: int = 8) -> Walk:
    """Default strides go by the span's width, and only if that is a plain int. A repeat takes `blocks`."""
    (rows, cols), C0 = view.span, view.dtype.C0
    blk, rep = 1, blocks
    if isinstance(cols, int) and cols in (C0, blocks * C0):
        blk, rep = int(cols != C0), 0 if isinstance(rows, int) and rows == 1 else view._cols // C0
    return _walk(view, blk_stride, rep_stride, blk, rep)


def _walk(view: Tensor, blk_stride: Optional, rep_stride: Optional, blk: int, rep: int) -> Walk:
    rows, cols = view.span
    inferred = blk_stride is None and rep_stride is None
    # A Var goes into the instruction's key, so it is passed only where the dense default can miss elements.
    may_miss = isinstance(cols, Var) and not (isinstance(rows, int) and rows == 1)
    known = may_miss or (isinstance(rows, int) and isinstance(cols, int))
    span: Any = (scalar(rows), scalar(cols), view._cols) if inferred and known else None
    strides = given(blk_stride, blk, "a stride"), given(rep_stride, rep, "a stride")
    return Walk(view._ref, scalar(strides[0]), scalar(strides[1]), span)


def repeats(view: Tensor, repeat: Optional, width: int = 0) -> Size:
    return given(repeat, lambda: folded("ceil_div", view.span[0] * view.span[1], width or lanes(view.dtype)), "repeat")


def check_operands(name: str, *views: Any) -> None:
    """They are in UB, and of one type. Which types an operation takes is up to the device."""
    for view in views:
        expect(view, f"an operand of {name}", Space.UB)
    same_dtype(name, *views)


def _source_blocks(name: str, dst: Tensor, *sources: Tensor) -> int:
    """Checks the operands, and gives the blocks that a source fills in one repeat. Accumulating may widen."""
    if not ops.FORMULAS[name].reads_dst:
        check_operands(name, dst, *sources)
        return 8
    check_operands(name, dst)
    check_operands(name, *sources)
    return max(8 * sources[0].dtype.bits // dst.dtype.bits, 1)


def extent(view: Tensor, repeat: Optional, count: Optional, count_per_rep: Optional, width: int = 0) -> dict[str, Any]:
    """The arguments that say which elements are active. Either count leaves the mask fully set."""
    rec = recorder()
    if count is not None and count_per_rep is not None:
        raise misuse("give count or count_per_rep, not both")
    if count is None and count_per_rep is None:
        return {"repeat": repeats(view, repeat, width), "mask": rec.mask}
    rec.assign(rec.mask, "copy", FULL_MASK)
    if count is not None:
        return {"count": whole(count, "count")}
    return {"repeat": repeats(view, repeat, width), "mask": _prefix(count_per_rep)}


def _prefix(count: Any) -> Any:
    bits = folded("min", folded("max", whole(count, "a mask count"), 0), 256)
    return folded("shift_left", 1, bits) - 1


def _algo(name: str, algo: Algo | None) -> dict[str, Algo]:
    if algo is None:
        return {}
    if not (isinstance(algo, Algo) and ops.FORMULAS[name].flushes):
        raise misuse("algo= takes a member of Algo, and only on exp, ln, rec, sqrt, rsqrt and div")
    return {"algo": algo}


def _named(function: Any, name: str, doc: str) -> VectorFunction:
    return documented(function, doc, name)  # type: ignore[no-any-return]


def _binary(name: str) -> VectorFunction:
    def function(
        dst: Tensor,
        src1: Tensor,
        src2: Tensor,
        repeat: Optional = None,
        dst_blk_stride: Optional = None,
        src1_blk_stride: Optional = None,
        src2_blk_stride: Optional = None,
        dst_rep_stride: Optional = None,
        src1_rep_stride: Optional = None,
        src2_rep_stride: Optional = None,
        *,
        count: Optional = None,
        count_per_rep: Optional = None,
        algo: Algo | None = None,
    ) -> None:
        blocks = _source_blocks(name, dst, src1, src2)
        srcs = (
            walk(src1, src1_blk_stride, src1_rep_stride, blocks),
            walk(src2, src2_blk_stride, src2_rep_stride, blocks),
        )
        target, active = walk(dst, dst_blk_stride, dst_rep_stride), extent(dst, repeat, count, count_per_rep)
        emit(ops.ELEMENTWISE[name], dst=target, srcs=srcs, **active, **_algo(name, algo))

    return _named(function, name, on_ub(name, "src1", "src2"))


def _one_source(name: str, data: tuple[Any, ...], dst: Tensor, src: Tensor, *rest: Any) -> None:
    repeat, dst_blk, src_blk, dst_rep, src_rep, count, count_per_rep, algo = rest
    blocks = _source_blocks(name, dst, src)
    if not dst.dtype.is_float and any(isinstance(value, float) and not value.is_integer() for value in data):
        raise misuse(f"{name} on {dst.dtype} takes a whole number, not {data[0]}. Cast the tensor to float first")
    walks = {"dst": walk(dst, dst_blk, dst_rep), "srcs": (walk(src, src_blk, src_rep, blocks),)}
    emit(
        ops.ELEMENTWISE[name],
        data=data,
        **walks,
        **extent(dst, repeat, count, count_per_rep),
        **_algo(name, algo),
    )


def _unary(name: str) -> VectorFunction:
    def function(
        dst: Tensor,
        src: Tensor,
        repeat: Optional = None,
        dst_blk_stride: Optional = None,
        src_blk_stride: Optional = None,
        dst_rep_stride: Optional = None,
        src_rep_stride: Optional = None,
        *,
        count: Optional = None,
        count_per_rep: Optional = None,
        algo: Algo | None = None,
    ) -> None:
        strides = dst_blk_stride, src_blk_stride, dst_rep_stride, src_rep_stride
        _one_source(name, (), dst, src, repeat, *strides, count, count_per_rep, algo)

    return _named(function, name, on_ub(name, "src"))


def _with_scalar(name: str) -> VectorFunction:
    def function(
        dst: Tensor,
        src: Tensor,
        val: Number,
        repeat: Optional = None,
        dst_blk_stride: Optional = None,
        src_blk_stride: Optional = None,
        dst_rep_stride: Optional = None,
        src_rep_stride: Optional = None,
        *,
        count: Optional = None,
        count_per_rep: Optional = None,
    ) -> None:
        strides = dst_blk_stride, src_blk_stride, dst_rep_stride, src_rep_stride
        _one_source(name, (scalar(val),), dst, src, repeat, *strides, count, count_per_rep, None)

    return _named(function, name, on_ub(name, "src"))


def _reduction(name: str) -> VectorFunction:
    def function(
        dst: Tensor,
        src: Tensor,
        repeat: Optional = None,
        dst_rep_stride: Size = 1,
        src_blk_stride: Optional = None,
        src_rep_stride: Optional = None,
        *,
        count_per_rep: Optional = None,
    ) -> None:
        check_operands(name, dst)
        check_operands(name, src, *[dst] * (dst.dtype.bits <= src.dtype.bits))  # a sum may widen
        source, active = walk(src, src_blk_stride, src_rep_stride), extent(src, repeat, None, count_per_rep)
        emit(REDUCTIONS[name], dst=dst, src=source, dst_stride=given(dst_rep_stride, 1), **active)

    return _named(function, name, ub_reduction(name))


add, sub, mul, div, vmax, vmin = map(_binary, ("add", "sub", "mul", "div", "vmax", "vmin"))
muladddst, vand, vor = map(_binary, ("muladddst", "vand", "vor"))
exp, ln, rec, sqrt, rsqrt, _abs, relu, vnot = map(_unary, ("exp", "ln", "rec", "sqrt", "rsqrt", "abs", "relu", "vnot"))
adds, muls, vmaxs, vmins, lrelu, axpy = map(_with_scalar, ("adds", "muls", "vmaxs", "vmins", "lrelu", "axpy"))
shiftls, _shiftrs, _shiftrs_round = map(_with_scalar, ("shiftls", "shiftrs", "shiftrs_round"))
cmax, cmin, cadd, cgmax, cgmin, cgadd, cpadd = map(
    _reduction, ("cmax", "cmin", "cadd", "cgmax", "cgmin", "cgadd", "cpadd")
)


def abs(*args: Any, **kwargs: Any) -> Any:
    """`abs(dst, src, ...)` on UB. With one argument it is Python's own, which a star import hides."""
    return builtins.abs(args[0]) if len(args) == 1 and not kwargs else _abs(*args, **kwargs)


def shiftrs(dst: Tensor, *args: Any, round_en: bool = False, **kwargs: Any) -> None:
    """Signed types keep their sign, and with `round_en` add the last bit shifted out."""
    rounds = round_en and not expect(dst, "an operand of shiftrs", Space.UB).dtype.name.startswith("u")
    (_shiftrs_round if rounds else _shiftrs)(dst, *args, **kwargs)


def dup(
    dst: Tensor,
    value: Number,
    repeat: Optional = None,
    dst_blk_stride: Optional = None,
    dst_rep_stride: Optional = None,
    *,
    count: Optional = None,
    count_per_rep: Optional = None,
) -> None:
    """Fills `dst` with one value."""
    check_operands("dup", dst)
    target, active = walk(dst, dst_blk_stride, dst_rep_stride), extent(dst, repeat, count, count_per_rep)
    emit(ops.ELEMENTWISE["dup"], data=(scalar(value),), dst=target, srcs=(), **active)


def brcb(
    dst: Tensor,
    src: Tensor,
    dst_blk_stride: Optional = None,
    dst_rep_stride: Optional = None,
    repeat: Optional = None,
) -> None:
    """Spreads each source element over one block. For an [M, 8] result pass strides 1 and 8."""
    check_operands("brcb", dst, src)
    emit(ops.brcb, dst=walk(dst, dst_blk_stride, dst_rep_stride), src=src, repeat=repeats(src, repeat, 8))


def cast(
    dst: Tensor,
    src: Tensor,
    repeat: Optional = None,
    dst_blk_stride: Optional = None,
    src_blk_stride: Optional = None,
    dst_rep_stride: Optional = None,
    src_rep_stride: Optional = None,
    round_mode: RoundMode | None = None,
    *,
    count: Optional = None,
    count_per_rep: Optional = None,
) -> None:
    """Converts between types, by default with ties away from zero. The default strides are dense."""
    for view in (dst, src):
        check_operands("cast", view)
    if round_mode is None:
        round_mode = RoundMode.NONE if dst.dtype is src.dtype else RoundMode.AWAY_FROM_ZERO
    if not isinstance(round_mode, RoundMode):
        raise misuse(f"round_mode must come from RoundMode, not be {round_mode!r}")
    wide_bits = max(dst.dtype.bits, src.dtype.bits)

    def dense(view: Tensor, blk: Optional, rep: Optional) -> Walk:
        return _walk(view, blk, rep, 1, 8 * view.dtype.bits // wide_bits)

    walks = {
        "dst": dense(dst, dst_blk_stride, dst_rep_stride),
        "src": dense(src, src_blk_stride, src_rep_stride),
    }
    emit(
        ops.cast,
        mode=round_mode,
        **walks,
        **extent(dst, repeat, count, count_per_rep, REPEAT_BYTES * 8 // wide_bits),
    )


def ub_to_ub(
    dst: Tensor,
    src: Tensor,
    n_burst: Optional = None,
    burst_len: Optional = None,
    src_stride: Optional = None,
    dst_stride: Optional = None,
) -> None:
    """Copies whole blocks; lengths and gaps are in blocks."""
    check_operands("ub_to_ub", dst, src)
    bursts, blocks, src_gap, dst_gap = block_bursts(dst, src, n_burst, burst_len, src_stride, dst_stride)
    emit(ops.ub_to_ub, dst=dst, src=src, bursts=bursts, blocks=blocks, dst_gap=dst_gap, src_gap=src_gap)


def set_mask(mask_high: Size, mask_low: Size) -> None:
    """Sets mask bits 64 to 127 and 0 to 63."""
    high, low = (folded("bit_and", whole(word, "a mask word"), (1 << 64) - 1) for word in (mask_high, mask_low))
    _set_mask(folded("bit_or", folded("bit_or", folded("shift_left", high, 64), low), FULL_MASK >> 128 << 128))


def set_mask_by_count(count: Size) -> None:
    """Enables the first `count` elements of each repeat."""
    _set_mask(_prefix(count))


def reset_mask() -> None:
    """Enables every element of each repeat again."""
    _set_mask(FULL_MASK)


def _set_mask(bits: Var | int) -> None:
    rec = recorder()

    def check_at_exit() -> tuple[Variable, ops.MaskSetters]:
        setter, setters = rec.variable(), ops.MaskSetters()
        with rec.inside(rec.epilogue):
            emit(ops.leave_mask, mask=rec.mask, setter=setter, setters=setters)
        return setter, setters

    rec.assign(rec.mask, "copy", scalar(bits))
    if isinstance(bits, Var) or bits != FULL_MASK:
        setter, setters = rec.state(_set_mask, check_at_exit)
        rec.assign(setter, "copy", len(setters.lines))
        setters.lines.append(user_location())
