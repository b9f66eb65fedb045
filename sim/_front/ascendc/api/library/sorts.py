"""The largest or smallest few of each row, and the sort of plain values."""

import math

from ....._isa.machine import DT, align, ceil_div
from ....._ops.library_math import radix_sort
from ....._ops.shuffles import vec_index
from ....._ops.walk import Walk
from ...calls import Fields, Tensor
from ..sorts import extract, sort_all
from .routine import FLOATS, NEWER, Grid, Routine, library_api, packed, padded


@library_api("TopK")
def top_k(
    r: Routine,
    values: Tensor,
    indices: Tensor,
    src: Tensor,
    given: tuple[Tensor, ...],
    finished: tuple[Tensor, ...],
    k: int,
    p: Fields,
    largest: int,
    is_small: int,
) -> None:
    """In the small mode each row has indices of its own, and the results are packed."""
    r.require(FLOATS, src.dtype)
    if not 0 < k <= p.n <= p.inner or p.inner % 32:
        r.call.fail(
            "operand",
            f"k is {k}, n {p.n} and inner {p.inner}. They may not fall in that order, and inner is a multiple of 32",
        )
    scores = r.temp(p.outter, p.inner)
    if p.n < p.inner:
        r.apply("fill", scores, -math.inf)
    r.do("muls", r.load(Grid(src, p.outter, p.n, p.inner)), 1 if largest else -1, into=scores._replace(cols=p.n))
    numbers = given[0] if given else r.temp(1, p.inner, DT.int).tensor
    if not given:
        r.call.emit(vec_index, 0, dst=Walk(numbers), count=p.inner)
    records, work = (r.temp(1, 2 * p.inner).tensor for _ in range(2))
    best, where = (r.temp(p.outter, align(k, 32), dtype) for dtype in (DT.float, DT.int))
    for row in range(p.outter):
        own = numbers[row * p.inner * bool(given and is_small)]
        sort_all(r.call, records, scores.tensor[row * p.inner], own, work, p.inner // 32)
        extract(r.call, best.tensor[row * best.pitch], where.tensor[row * where.pitch], records, ceil_div(k, 32))
    for flags in finished:
        spread = r.temp(p.outter, k, DT.uint8)
        r.move(spread.tensor, flags, (p.outter, spread.pitch, 1), (k, 1, 0))
        r.apply("where", where._replace(cols=k), spread, r.filled(where, p.n), where)
    layout = packed if is_small else padded
    r.do("muls", best._replace(cols=k), 1 if largest else -1, into=layout(values, p.outter, k))
    r.store(layout(indices, p.outter, k), where._replace(cols=k))


@library_api("Sort/library")
def sort_values(r: Routine, count: int, dst: tuple[Tensor, ...], src: tuple[Tensor, ...], descends: int) -> None:
    r.require(NEWER, src[0].dtype)
    r.call.emit(radix_sort, dst=dst, src=src, count=count, descends=bool(descends))
