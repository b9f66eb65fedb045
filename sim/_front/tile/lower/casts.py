"""Casts that the chip lacks, as chains of those that it has. A chain gives just what one cast would."""

import functools
from collections.abc import Iterator
from itertools import pairwise

import ml_dtypes

from ...._isa.machine import FROM_NUMPY, DType, Pipe, Space
from ...._isa.rules import Form, Rules, holds
from ...._ops import vector
from ...._ops.casts import RoundMode
from ...._ops.vector_math import from_library
from ...._ops.walk import Walk
from ...._program.nodes import Ref
from .emitter import Emitter
from .rows import COPY, apply_flat

Step = tuple[DType, RoundMode]
_MOST_STEPS = 4
_DIRECTED = RoundMode.FLOOR, RoundMode.CEIL, RoundMode.TRUNC


def _rounds_once(source: DType, via: DType, target: DType, mode: RoundMode) -> bool:
    """Whether rounding to `via`, which does not hold `source`, and then to the float `target` is one rounding."""
    if not (via.is_float and target.numpy is not None and holds(via, target)):
        return False
    wide, narrow = (ml_dtypes.finfo(dtype.storage) for dtype in (via, target))  # type: ignore[no-untyped-call]
    # An integer that `via` has to round overflows `target` anyway.
    return mode in _DIRECTED or (not source.is_float and float(narrow.max) < 2.0**wide.nmant)


def _modes(rules: Rules, path: tuple[DType, ...], mode: RoundMode) -> Iterator[RoundMode | None]:
    """The mode of each step; None where a step does not exist, or could change the result."""
    source, target = path[0], path[-1]
    intact, whole = True, not source.is_float  # the values so far
    wanted: RoundMode | None
    for before, after in pairwise(path):
        if holds(after, source) and intact:
            wanted = RoundMode.TO_EVEN
        elif target.is_float and after is target:
            wanted = mode
        elif target.is_float:
            harmless = intact and _rounds_once(source, after, target, mode)
            wanted = None if not harmless else mode if mode in _DIRECTED else RoundMode.TRUNC
        elif not (after is target or holds(after, target)):
            wanted = None
        else:  # Once they are whole, a step changes only values that will saturate.
            wanted = RoundMode.TRUNC if whole else None if after.is_float else mode
        intact, whole = intact and holds(after, source), whole or not after.is_float
        # One that narrows to a float and takes no mode does not round as it is told to.
        unruly = after.is_float and not holds(after, before) and rules.allows(Form("cast", (before, after)))
        legal = wanted and not unruly and rules.allows(Form("cast", (before, after), (wanted.name,)))
        yield wanted if legal else None


@functools.cache
def cast_steps(rules: Rules, source: DType, target: DType, mode: RoundMode) -> list[Step] | None:
    """The shortest such chain, through the narrowest types."""
    mode = RoundMode.TO_EVEN if mode is RoundMode.NONE else mode
    vias = sorted((dtype for dtype in FROM_NUMPY.values() if dtype not in (source, target)), key=lambda t: t.bits)
    starts: list[tuple[DType, ...]] = [(source,)]
    for _ in range(_MOST_STEPS):
        for start in starts:
            if all(modes := list(_modes(rules, (*start, target), mode))):
                return list(zip((*start[1:], target), modes, strict=True))  # type: ignore[arg-type]
        starts = [
            (*start, via)
            for start in starts
            for via in vias
            if via not in start and all(list(_modes(rules, (*start, via, target), mode))[:-1])
        ]
    return None


def convert(e: Emitter, dst: Ref, src: Ref, count: int, mode: RoundMode = RoundMode.TO_EVEN) -> Ref:
    if dst.dtype is src.dtype:
        apply_flat(e, COPY, dst, [src], count)
        return dst
    steps = cast_steps(e.rules, src.dtype, dst.dtype, mode)
    if steps is None or (e.frugal and len(steps) > 1):
        e.emit(from_library(vector.cast), Pipe.V, dst=Walk(dst), src=Walk(src), mode=mode, count=count)
        return dst
    for dtype, own_mode in steps:
        into = dst if dtype is dst.dtype else e.buffer(Space.UB, dtype, (count,))
        e.emit(vector.cast, Pipe.V, dst=Walk(into), src=Walk(src), mode=own_mode, count=count)
        src = into
    return dst


def widened(e: Emitter, src: Ref, count: int, dtype: DType) -> Ref:
    return convert(e, e.buffer(Space.UB, dtype, (count,)), src, count)
