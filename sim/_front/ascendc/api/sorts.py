"""Sorts of 8-byte records, each a score and an index."""

from ...._isa.machine import DT, REPEAT_BYTES
from ...._ops.merges import TAKEN, merge
from ...._ops.shuffles import compress
from ...._ops.sorts import PAIR_BYTES, sort32
from ...._ops.special import get_special
from ...._ops.walk import Walk
from ..calls import Call, Tensor
from .masks import vector_api


@vector_api("Sort32")
def sort_groups(call: Call, dst: Tensor, scores: Tensor, indices: Tensor, repeat: int) -> None:
    call.emit(sort32, dst=dst, src=scores, indices=indices, repeat=repeat)


@vector_api("MrgSort")
def merge_lists(
    call: Call, dst: Tensor, lists: tuple[Tensor, ...], lengths: tuple[int, ...], repeat: int, stops: int
) -> None:
    """Repeats count only for four lists that run to their ends."""
    repeat = repeat if len(lists) == 4 and not stops else min(repeat, 1)
    call.emit(merge, dst=dst, srcs=lists, lengths=lengths, repeat=repeat, stops=bool(stops))


@vector_api("GetMrgSortResult")
def last_merge(call: Call, result: Tensor) -> None:
    call.emit(get_special, src=result, register=TAKEN)


@vector_api("Sort")
def sort_all(call: Call, dst: Tensor, scores: Tensor, indices: Tensor, work: Tensor, repeat: int) -> None:
    """The merges go to and fro between `dst` and `work`, and end in `dst`."""
    total, rounds = 32 * repeat, (max(min(repeat, 256) - 1, 0).bit_length() + 1) // 2
    here, there = (work, dst) if rounds % 2 else (dst, work)
    if rounds and here.place == scores.place:  # the records would overtake the scores
        sort_groups(call, there, scores, indices, repeat)
        call.emit(merge, dst=here, srcs=(there,), lengths=(32,), repeat=repeat)
    else:
        sort_groups(call, here, scores, indices, repeat)
    for length in (32 << 2 * i for i in range(rounds)):
        whole, rest = divmod(total, 4 * length)
        for start, size, times in (0, 4 * length, whole), (total - rest, rest, 1):
            starts = range(start, start + size, length)
            lists = tuple(here.shifted(at * PAIR_BYTES) for at in starts)
            lengths = tuple(min(length, start + size - at) for at in starts)
            if times and size:
                call.emit(merge, dst=there.shifted(start * PAIR_BYTES), srcs=lists, lengths=lengths, repeat=times)
        here, there = there, here


@vector_api("Extract")
def extract(call: Call, scores: Tensor, indices: Tensor, records: Tensor, repeat: int) -> None:
    for dst, first in (scores, 0), (indices.cast(DT.uint32), 1):
        size = dst.dtype.size
        how = {"pattern": (first, PAIR_BYTES // size), "pattern_stride": 0, "length": REPEAT_BYTES // size}
        call.emit(compress, dst=dst, src=Walk(records.cast(dst.dtype)), repeat=repeat, **how)
