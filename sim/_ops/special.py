"""V's special registers: the bits of a comparison, and the counts and sums that operations leave for S."""

from dataclasses import replace

import numpy as np

from .._isa.instr import Instr, Trait
from .._isa.machine import Pipe, Side
from .._isa.memory import Memory, Place, Run
from .._isa.region import Region
from .base import Site, operation
from .casts import widen
from .picks import COMPARED, CompareMode, select
from .scalar import get_value
from .vector_cost import dense_blocks, vector_instr
from .vector_forms import typed
from .walk import FULL_MASK, Lanes, Operand, Walk, check_within_ub, lanes_of

_COMPARED_BYTES = 16


def keep(memory: Memory, register: str, *values: np.generic) -> None:
    data = np.array(values).view(np.uint8)
    memory.special[register][:] = 0
    memory.special[register][: data.size] = data


@operation(Side.VEC, Trait.READS_SCALAR)
def get_special(site: Site, src: Place, register: str) -> Instr:
    """`src` is a result of the operation that set the register, so that S waits for that operation."""
    instr = get_value.resolve(site, src=src)
    instr.effect = lambda memory: lambda _: memory.special[register].view(np.uint64)[0].item()
    return instr


@operation(Side.VEC)
def await_result(site: Site, src: Place) -> Instr:
    """S waits for V's result at `src`, and takes the time to store it."""
    instr = get_value.resolve(site, src=src)
    instr.effect = None
    return instr


@operation(Side.VEC, Trait.SETS_SPECIAL, name="compare", forms=typed("compare into the register", "srcs"))
def compare_to_register(
    site: Site,
    srcs: tuple[Walk, Walk],
    mode: CompareMode,
    repeat: int = 1,
    mask: int = FULL_MASK,
    count: int | None = None,
) -> Instr:
    """One repeat. An element that is off gives 0."""
    width = lanes_of(srcs[0].place)
    lanes = Lanes(site, width, repeat, mask, count and min(count, width))
    if lanes.idle:
        return Instr(Pipe.V)
    sources = [Operand(site, src, lanes, "two sources") for src in srcs]
    accesses = [source.access(site, writes=False) for source in sources]
    check_within_ub(site, sources)

    def effect(memory: Memory) -> Run:
        a, b = (source.view(memory) for source in sources)

        def run(_: object) -> None:
            passed = mode.test(widen(a), widen(b)).reshape(1, -1) & (lanes.active is None or lanes.active)
            keep(memory, COMPARED, *np.packbits(passed, bitorder="little"))

        return run

    reads = [source.block_addresses for source in sources]
    return vector_instr(site, "compare", srcs[0].place.dtype, reads, None, accesses, effect)


def _move_compared(site: Site, place: Place, *, stores: bool) -> Instr:
    site.check_aligned(place, _COMPARED_BYTES)
    access = site.touch(place, Region([place.address], _COMPARED_BYTES), writes=stores, may_overrun=True)

    def effect(memory: Memory) -> Run:
        ends = memory.view(place, (_COMPARED_BYTES,), dtype=np.uint8), memory.special[COMPARED][:_COMPARED_BYTES]
        return lambda _: np.copyto(ends[not stores], ends[stores])

    return vector_instr(site, "simple", place.dtype, [], dense_blocks(1), [access], effect)


@operation(Side.VEC)
def get_cmpmask(site: Site, dst: Place) -> Instr:
    return _move_compared(site, dst, stores=True)


@operation(Side.VEC, Trait.SETS_SPECIAL)
def set_cmpmask(site: Site, src: Place) -> Instr:
    return _move_compared(site, src, stores=False)


select_by_register = replace(select, forms=typed("select", "srcs", "dst"))
