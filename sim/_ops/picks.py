"""Compare, which leaves one bit for each element, and select, which picks by such bits."""

from enum import Enum
from typing import Any

import numpy as np

from .._isa.instr import Instr
from .._isa.machine import REPEAT_BYTES, Pipe, Side, ceil_div
from .._isa.memory import Access, Array, Memory, Place, Run
from .._isa.rules import rules_for
from .base import Site, operation
from .casts import convert, scalar_as, widen
from .overlap import check_apart, check_overlap, dense
from .vector import mapped_instr
from .vector_cost import vector_instr
from .vector_forms import not_simulated, typed
from .walk import FULL_MASK, Lanes, Operand, Walk, check_within_ub, lanes_of

COMPARED = "compare"  # in `Memory.special`


class CompareMode(Enum):
    """The test of `compare`. Every one is false for NaN, `NE` too."""

    LT = "lt"
    LE = "le"
    GT = "gt"
    GE = "ge"
    EQ = "eq"
    NE = "ne"

    def test(self, a: Array, b: Any) -> Array:
        """Every test is false for NaN, NE included."""
        return (a < b) | (a > b) if self is CompareMode.NE else getattr(a, f"__{self.value}__")(b)  # type: ignore[no-any-return]


class SelectMode(Enum):
    """Whether the second source of `select` is a whole tensor, or one value."""

    TENSOR_TENSOR = "tensor_tensor"
    TENSOR_SCALAR = "tensor_scalar"


def _bits(site: Site, place: Place, lanes: Lanes, *, writes: bool) -> Access:
    """One bit for each element, with no gap between repeats."""
    return site.strided(place, ceil_div(lanes.elements, 8), writes=writes, may_overrun=True)


@operation(Side.VEC, refusal=not_simulated, forms=typed("compare", "srcs", dst="the result of compare"))
def compare(
    site: Site,
    dst: Place,
    srcs: tuple[Walk, ...],
    mode: CompareMode,
    repeat: int = 0,
    count: int | None = None,
    mask: int = FULL_MASK,
) -> Instr:
    """Two sources, or one and the scalar in `data`. The lowest bit of `dst` is the first element's.

    On a chip that heeds the mask here, an element that is off gives 0.
    """
    dtype = srcs[0].place.dtype
    mask = mask if rules_for(site.device).behaviour("compare heeds the mask") else FULL_MASK
    lanes = Lanes(site, lanes_of(srcs[0].place), repeat, mask, count)
    if lanes.idle:
        return Instr(Pipe.V)
    if lanes.active is not None and count is not None:
        site.report("alignment", f"count must cover whole {REPEAT_BYTES} bytes. Round it up to {lanes.active.size}")
    sources = [Operand(site, src, lanes, "two sources" if len(srcs) == 2 else "one source") for src in srcs]
    accesses = [*(source.access(site, writes=False) for source in sources), _bits(site, dst, lanes, writes=True)]
    check_within_ub(site, sources)
    for source in sources:
        if source.region.overlaps(accesses[-1].region):
            check_overlap(site, dense(dst, lanes.repeat, lanes.width // 8, 8), source.reach())

    def effect(memory: Memory) -> Run:
        views = [source.view(memory) for source in sources]
        out = memory.view(dst, (ceil_div(lanes.elements, 8),), dtype=np.uint8)

        def run(data: tuple[float, ...]) -> None:
            other = scalar_as(data[0], dtype) if data else widen(views[1])
            passed = mode.test(widen(views[0]), other).ravel()
            if lanes.active is not None:
                passed &= lanes.active.ravel()
            out[...] = np.packbits(passed[: lanes.elements], bitorder="little")

        return run

    reads = [source.block_addresses for source in sources]
    return vector_instr(site, "compare", dtype, reads, None, accesses, effect, counted=count is not None)


@operation(Side.VEC, refusal=not_simulated, forms=typed("select", "srcs", "fallback", "dst", bits="the mask of select"))
def select(
    site: Site,
    dst: Walk,
    bits: Place | None,
    srcs: tuple[Walk, ...],
    repeat: int = 0,
    fallback: Place | None = None,
    mask: int = FULL_MASK,
    count: int | None = None,
    own_scratch: bool = False,
    reuses_bits: bool = False,
    inverted: bool = False,
) -> Instr:
    """A set bit picks the first source. A clear one picks the second, or `fallback`'s first element, or `data`.

    With `own_scratch` the kernel has set bytes aside, and the top of UB is left alone. With `reuses_bits` every
    repeat goes by the bits of the first. Those of the compare register stand in for no `bits`.
    """
    dtype = dst.place.dtype
    lanes = Lanes(site, lanes_of(dst.place), repeat, mask, count)
    if lanes.idle:
        return Instr(Pipe.V)
    picking = Lanes(site, lanes.width, 0, count=min(lanes.elements, lanes.width)) if reuses_bits else lanes
    extra = [_bits(site, bits, picking, writes=False)] if bits else []
    if fallback:
        extra.append(site.strided(fallback, dtype.size, writes=False))
    target, *sources = (Operand(site, walk, lanes, "two sources") for walk in (dst, *srcs))
    in_order = target.needs_order(sources)

    def effect(memory: Memory) -> Run:
        out, views = target.view(memory), [source.view(memory) for source in sources]
        size_bytes = picking.repeat * lanes.width // 8
        packed = memory.view(bits, (size_bytes,), dtype=np.uint8) if bits else memory.special[COMPARED][:size_bytes]
        first = memory.view(fallback, (1,)) if fallback else None
        on: Any = None if lanes.active is None else lanes.active.reshape(out.shape)

        def run(data: tuple[float, ...]) -> None:
            picks = np.unpackbits(~packed if inverted else packed, bitorder="little").view(bool)
            picks = (
                np.broadcast_to(picks.reshape(-1, *out.shape[1:]), out.shape)
                if reuses_bits
                else picks.reshape(out.shape)
            )
            other = convert(np.array([scalar_as(data[0], dtype)]), dtype) if data else first
            other = views[1] if other is None else np.broadcast_to(other.copy(), out.shape)
            if not in_order:
                np.copyto(out, np.where(picks, views[0], other), where=on is None or on)
                return
            for r in range(lanes.repeat):
                for j, block in enumerate(np.where(picks[r], views[0][r], other[r])):
                    np.copyto(out[r, j], block, where=on is None or on[r, j])

        return run

    instr = mapped_instr(site, "compare", target, sources, effect, extra)
    check_apart(site, instr.accesses[-1], *extra[: bool(bits)])
    if not own_scratch:
        instr.scratch_bytes = rules_for(site.device).behaviour("select scratch bytes")
    return instr
