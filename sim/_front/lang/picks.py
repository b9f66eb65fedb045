"""Compare, select, gather, scatter and the sorts on UB."""

from typing import Any

from ..._ops import gathers, sorts
from ..._ops import picks as ops
from ..._ops.picks import CompareMode, SelectMode
from .moves import Optional, emit
from .recorder import misuse
from .scalars import Number, Size, folded, scalar, whole
from .tensors import SlotBuffer, Tensor, given
from .vector import check_operands, repeats, walk


def _extent(view: Tensor, repeat: Optional, count: Optional) -> dict[str, Any]:
    """None of these operations goes by the mask."""
    return {"repeat": repeats(view, repeat)} if count is None else {"count": whole(count, "count")}


def _compare(
    name: str, dst: Tensor, sources: list[tuple[Any, ...]], mode: Any, repeat: Optional, count: Optional, *data: Any
) -> None:
    check_operands(name, dst)
    check_operands(name, *(source[0] for source in sources))
    if not isinstance(mode, CompareMode):
        raise misuse(f"the mode must come from CompareMode, such as CompareMode.LT, not be {mode!r}")
    srcs = tuple(walk(*source) for source in sources)
    emit(ops.compare, data=data, dst=dst, srcs=srcs, mode=mode, **_extent(sources[0][0], repeat, count))


def compare(
    dst: Tensor,
    src1: Tensor,
    src2: Tensor,
    mode: CompareMode,
    repeat: Optional = None,
    dst_blk_stride: Optional = None,
    src1_blk_stride: Optional = None,
    src2_blk_stride: Optional = None,
    dst_rep_stride: Optional = None,
    src1_rep_stride: Optional = None,
    src2_rep_stride: Optional = None,
    *,
    count: Optional = None,
) -> None:
    """One bit for each element, lowest first. The bits are dense, so the strides of `dst` do nothing."""
    sources = [(src1, src1_blk_stride, src1_rep_stride), (src2, src2_blk_stride, src2_rep_stride)]
    _compare("compare", dst, sources, mode, repeat, count)


def compare_scalar(
    dst: Tensor,
    src1: Tensor,
    src2: Number,
    mode: CompareMode,
    repeat: Optional = None,
    dst_blk_stride: Optional = None,
    src1_blk_stride: Optional = None,
    dst_rep_stride: Optional = None,
    src1_rep_stride: Optional = None,
    *,
    count: Optional = None,
) -> None:
    """`compare` against one number."""
    _compare("compare_scalar", dst, [(src1, src1_blk_stride, src1_rep_stride)], mode, repeat, count, scalar(src2))


def select(dst: Tensor, selmask: Tensor, src1: Tensor, src2: Tensor | Number, *args: Any, **kwargs: Any) -> None:
    """`src1` where a bit of `selmask` is set, else `src2`. A `SelectMode` may come before repeat and the strides."""
    if args and isinstance(args[0], SelectMode):
        kwargs["mode"], args = args[0], args[1:]
    _select(dst, selmask, src1, src2, *args, **kwargs)


def _select(
    dst: Tensor,
    selmask: Tensor,
    src1: Tensor,
    src2: Any,
    repeat: Optional = None,
    dst_blk_stride: Optional = None,
    src1_blk_stride: Optional = None,
    src2_blk_stride: Optional = None,
    dst_rep_stride: Optional = None,
    src1_rep_stride: Optional = None,
    src2_rep_stride: Optional = None,
    tmp_addr_buf: Tensor | None = None,
    *,
    mode: SelectMode = SelectMode.TENSOR_TENSOR,
    count: Optional = None,
) -> None:
    if not isinstance(mode, SelectMode):
        raise misuse(f"the mode must come from SelectMode, not be {mode!r}")
    is_tensor = isinstance(src2, Tensor | SlotBuffer)
    check_operands("select", dst, src1, *[src2] * is_tensor)
    check_operands("select", selmask)
    srcs, other = [walk(src1, src1_blk_stride, src1_rep_stride)], dict[str, Any]()
    if not is_tensor:
        other["data"] = (scalar(src2),)
    elif mode is SelectMode.TENSOR_SCALAR:
        other["fallback"] = src2
    else:
        srcs.append(walk(src2, src2_blk_stride, src2_rep_stride))
    target = walk(dst, dst_blk_stride, dst_rep_stride)
    if tmp_addr_buf is not None:
        other["own_scratch"] = True
    emit(ops.select, dst=target, bits=selmask, srcs=tuple(srcs), **_extent(dst, repeat, count), **other)


def _offsets(name: str, dst: Tensor, src: Tensor, offset: Tensor, start_idx: Size) -> dict[str, Any]:
    check_operands(name, dst, src)
    check_operands(name, offset)
    return {"offsets": offset, "data": (scalar(whole(start_idx, "start_idx")),)}


def gather(
    dst: Tensor,
    src: Tensor,
    offset: Tensor,
    start_idx: Size = 0,
    repeat: Optional = None,
    dst_rep_stride: Optional = None,
    *,
    count: Optional = None,
) -> None:
    """Element i of `dst` comes from `offset[i] + start_idx` bytes into `src`."""
    offsets = _offsets("gather", dst, src, offset, start_idx)
    emit(gathers.gather, dst=_whole_blocks(dst, dst_rep_stride), src=src, **_extent(dst, repeat, count), **offsets)


def scatter(
    dst: Tensor,
    src: Tensor,
    offset: Tensor,
    start_idx: Size = 0,
    repeat: Optional = None,
    src_rep_stride: Optional = None,
    *,
    count: Optional = None,
) -> None:
    """Element i of `src` goes to `offset[i] + start_idx` bytes into `dst`."""
    offsets = _offsets("scatter", dst, src, offset, start_idx)
    emit(gathers.scatter, dst=dst, src=_whole_blocks(src, src_rep_stride), **_extent(src, repeat, count), **offsets)


def _whole_blocks(view: Tensor, rep_stride: Optional) -> Any:
    """These two have no block stride, so a view one block wide is dense and not a broadcast."""
    default = walk(view)
    return walk(view, 1, rep_stride if default.blk_stride else given(rep_stride, 8))


def sort32(dst: Tensor, src: Tensor, idx: Tensor, repeat: Optional = None) -> None:
    """Sorts each 32 values, descending, into 32 (value, index) pairs."""
    check_operands("sort32", dst, src)
    check_operands("sort32", idx)
    count = given(repeat, lambda: folded("floor_div", src.span[0] * src.span[1], 32), "repeat")
    emit(sorts.sort32, dst=dst, src=src, indices=idx, repeat=count)


def mergesort4(dst: Tensor, src: Tensor, length_per_seq: Size, repeat: Size = 1) -> None:
    """Each repeat merges four adjacent descending lists of `length_per_seq` pairs."""
    check_operands("mergesort4", dst, src)
    sizes = {"length": whole(length_per_seq, "length_per_seq"), "repeat": given(repeat, 1, "repeat")}
    emit(sorts.mergesort4, dst=dst, src=src, **sizes)


def mergesort_2seq(dst: Tensor, src1: Tensor, src2: Tensor, size1: Size, size2: Size) -> None:
    """Merges two descending lists. The sizes count pairs."""
    check_operands("mergesort_2seq", dst, src1, src2)
    sizes = {"size1": whole(size1, "size1"), "size2": whole(size2, "size2")}
    emit(sorts.mergesort_2seq, dst=dst, src1=src1, src2=src2, **sizes)
