"""Vector operations that the tile language needs and the chip has no single instruction for.

The vendor's libraries build each from several instructions. Every multiple of a cost class here is a guess at
the length of that sequence; none has been measured.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._isa.instr import Args, Instr, Operation
from .._isa.machine import DT, DType, Side
from .._isa.memory import Array, Memory, Place, Run
from .._isa.region import Region
from .._isa.rules import Form, rules_for
from .base import Site, operation
from .casts import convert, scalar_as, widen
from .indexed import narrow_by
from .picks import CompareMode
from .vector import Formula, computed_instr, elementwise, truncated_div
from .vector_cost import dense_blocks, vector_instr
from .vector_forms import tags, typed
from .walk import Lanes, Walk, lanes_of

TRANSPOSE_PASSES = 2
_REINDEX_PASSES = 1.25
_LIBRARY_INSTRUCTIONS = 4


def erf(x: Any) -> Array:
    return np.asarray(np.frompyfunc(math.erf, 1, 1)(x), np.float32)


def _power(a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        return np.power(a, b)
    # A negative power of an integer truncates to 0, but for 1 and -1.
    return np.where(b < 0, np.where(np.abs(a) == 1, a ** (b & 1), 0), a ** np.maximum(b, 0))


def _repeated(single: Operation, instructions: int) -> Operation:
    def resolve(site: Site, **args: Any) -> Instr:
        instr: Instr = single.resolve(site, **args)
        instr.hold_cycles *= instructions
        return instr

    return replace(single, resolve=resolve, forms=None)


@functools.cache
def from_library(op: Operation) -> Operation:
    """`op` on types for which the chip has no instruction, as int64 on a2."""
    return replace(_repeated(op, _LIBRARY_INSTRUCTIONS), name=f"lib_{op.name}")


_SEQUENCES: dict[str, tuple[Callable[..., Array], str, int]] = {
    "vcopy": (lambda x: x, "simple", 1),
    "floor": (np.floor, "cast", 1),
    "ceil": (np.ceil, "cast", 1),
    "vxor": (np.bitwise_xor, "simple", 4),
    "exp2": (np.exp2, "exp", 2),
    "log2": (np.log2, "exp", 2),
    "pow": (_power, "exp", 6),
    "int_div": (truncated_div, "div", 4),
    "sinh": (np.sinh, "exp", 4),
    "cosh": (np.cosh, "exp", 4),
    "tanh": (np.tanh, "exp", 5),
    "sin": (np.sin, "simple", 20),
    "cos": (np.cos, "simple", 20),
    "tan": (np.tan, "simple", 28),
    "erf": (erf, "simple", 24),
}
MATH = {
    name: _repeated(elementwise(name, Formula(function, cost_class)), instructions)
    for name, (function, cost_class, instructions) in _SEQUENCES.items()
}


def _with_scalar(operands: list[Array], position: int | None, data: Any, dtype: DType) -> list[Array]:
    if position is not None:
        operands.insert(position, convert(np.array([scalar_as(data[0], dtype)]), dtype))
    return operands


@operation(Side.VEC, name="compare", forms=typed("compare", "srcs"))
def compare_to_bytes(
    site: Site, dst: Walk, srcs: tuple[Walk, ...], count: int, mode: CompareMode, scalar_at: int | None
) -> Instr:
    """A byte, 0 or 1, for each element. The scalar in `data`, if any, is operand number `scalar_at`."""
    dtype = srcs[0].place.dtype

    def compute(sources: Sequence[Array], data: Any, _: Array | None) -> Array:
        a, b = map(widen, _with_scalar(list(sources), scalar_at, data, dtype))
        return mode.test(a, b).view(np.uint8)

    return computed_instr(site, "compare", Lanes(site, lanes_of(srcs[0].place), 0, count=count), dst, srcs, compute)


def _select_forms(args: Args) -> Iterator[Form]:
    """Select only moves bits, so any type will do as the float of its width."""
    dtype = args["dst"].place.dtype
    yield Form(
        "select", ({16: DT.half, 32: DT.float}.get(dtype.bits, dtype if dtype.bits > 8 else DT.uint8),), tags(args)
    )


@operation(Side.VEC, name="select", forms=_select_forms)
def select_by_bytes(site: Site, dst: Walk, srcs: tuple[Walk, ...], count: int, scalar_at: int | None) -> Instr:
    """The operands are the bytes of a comparison, then what a true and a false one pick."""

    def compute(sources: Sequence[Array], data: Any, _: Array | None) -> Array:
        flat = [source.reshape(len(source), -1) for source in sources]
        return np.where(*_with_scalar(flat, scalar_at, data, dst.place.dtype))

    instr = computed_instr(site, "compare", Lanes(site, lanes_of(dst.place), 0, count=count), dst, srcs, compute)
    instr.scratch_bytes = rules_for(site.device).behaviour("select scratch bytes")
    return instr


def _rearrangement(name: str, cost_class: str, passes: int) -> Operation:
    """Copies an array of `shape` between any two layouts. Strides count elements."""

    def resolve(
        site: Site,
        dst: Place,
        src: Place,
        shape: tuple[int, ...],
        dst_strides: tuple[int, ...],
        src_strides: tuple[int, ...],
    ) -> Instr:
        size = dst.dtype.size
        layouts = [
            (place, tuple(s * size for s in strides)) for place, strides in ((src, src_strides), (dst, dst_strides))
        ]
        accesses = [
            site.touch(
                place,
                Region.strided(place.address, size, *zip(shape[::-1], strides[::-1], strict=True)),
                writes=bool(i),
            )
            for i, (place, strides) in enumerate(layouts)
        ]

        def effect(memory: Memory) -> Run:
            source, target = (memory.view(place, shape, strides) for place, strides in layouts)
            return lambda _: np.copyto(target, source)

        blocks = dense_blocks(math.prod(shape) * size)
        return vector_instr(site, cost_class, dst.dtype, [], blocks, accesses, effect, slowdown=passes)

    return Operation(name, Side.VEC, resolve)


rearrange = _rearrangement("rearrange", "gather", 1)
transpose = _rearrangement("transpose", "simple", TRANSPOSE_PASSES)  # of whole 16 x 16 squares


@operation(Side.VEC, forms=typed("gather", "src"))
def reindex(site: Site, dst: Place, src: Place, index: Place, entries: int, count: int) -> Instr:
    """`count` of the `entries` of `src`, by their positions. It costs a gather, and the making of byte offsets."""
    operands = (src, entries), (index, count), (dst, count)
    accesses = [site.strided(place, size * place.dtype.size, writes=i == 2) for i, (place, size) in enumerate(operands)]

    latest = np.zeros(count, np.int64)

    def effect(memory: Memory) -> Run:
        table, positions, out = (memory.view(place, (size,)) for place, size in operands)

        def run(_: object) -> None:
            if (outside := positions[(positions < 0) | (positions >= entries)]).size:
                site.fail(
                    "out-of-bounds",
                    f"`{index.name}` holds {outside[0]}, but `{src.name}` has {entries} elements. Keep every index "
                    "in range, and load one that the tensor's edge may clip with pad_value=0",
                )
            latest[...] = positions
            out[...] = table[latest]

        return run

    blocks = dense_blocks(count * dst.dtype.size)
    instr = vector_instr(site, "gather", dst.dtype, [], blocks, accesses, effect, slowdown=_REINDEX_PASSES)
    return narrow_by(instr, lambda: {0: src.address + latest * src.dtype.size})
