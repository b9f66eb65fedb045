"""How a vector operation walks UB: repeats, block strides, repeat strides and the mask."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._isa.machine import BLOCK_BYTES, REPEAT_BYTES, ceil_div
from .._isa.memory import Access, Array, Effect, Memory, Place, Run
from .._isa.region import Region
from .._isa.rules import rules_for
from .base import Site
from .overlap import Reach

FULL_MASK = (1 << 256) - 1
# What a lowering can count on for every operation and chip. The checks go by the tables of field widths.
MAX_REPEAT = 255
MAX_REPEAT_STRIDE = 255


class Walk(NamedTuple):
    """An operand. Block j of repeat r starts `r * rep_stride + j * blk_stride` blocks after `place`."""

    place: Any  # a Ref while recording, a Place once resolved
    blk_stride: Any = 1
    rep_stride: Any = 8
    span: tuple[int, int, int] | None = None  # rows, columns and pitch of a constant view left to default strides
    keeps_strides: bool = False  # under a count too, which otherwise means adjacent elements


class Lanes:
    """Which elements of which repeats an operation works on."""

    def __init__(self, site: Site, width: int, repeat: int, mask: int = FULL_MASK, count: int | None = None) -> None:
        """`count` replaces repeat and mask: that many consecutive elements."""
        self.width = width
        self.count = count
        self.repeat = repeat if count is None else ceil_div(count, width)
        site.check_counts(repeat=self.repeat, count=count or 0)
        if count is None and (found := rules_for(site.device).against_field("vector", "repeat", repeat)):
            site.fail("limit", f"{found.text}; as it is, the chip would run {repeat % (MAX_REPEAT + 1)}")
        if self.repeat * width > site.device.ub_bytes * 2:
            site.fail("out-of-bounds", f"count is {count}, which is more than UB holds")
        # None when every element is active, else a flag for each (repeat, element).
        self.active: Array | None = None
        if count is not None and count % width:
            self.active = np.arange(self.repeat * width).reshape(-1, width) < count
        elif count is None and ~mask & ((1 << width) - 1):
            bits = np.array([mask >> i & 1 for i in range(width)], bool)
            self.active = np.broadcast_to(bits, (repeat, width))

    @property
    def idle(self) -> bool:
        return not self.repeat

    @property
    def elements(self) -> int:
        """How many it steps through, whatever the mask."""
        return self.repeat * self.width if self.count is None else self.count


class Operand:
    """A `Walk` over given `Lanes`. `fields` names the rule for the widths of its strides."""

    def __init__(self, site: Site, walk: Walk, lanes: Lanes, fields: str) -> None:
        self.place: Place = walk.place
        self.lanes = lanes
        self.span = walk.span
        self.blocks = ceil_div(self.place.dtype.bytes_of(lanes.width), BLOCK_BYTES)  # in one repeat
        counted = lanes.count is not None and not walk.keeps_strides
        self.blk_stride: int = 1 if counted else walk.blk_stride
        self.rep_stride: int = self.blocks if counted else walk.rep_stride
        site.check_counts(blk_stride=self.blk_stride, rep_stride=self.rep_stride)
        site.check_fields(fields, block_stride=self.blk_stride, repeat_stride=self.rep_stride * (lanes.repeat > 1))
        site.check_aligned(self.place)
        steps = np.add.outer(np.arange(lanes.repeat) * self.rep_stride, np.arange(self.blocks) * self.blk_stride)
        self.block_addresses: Array = self.place.address + steps * BLOCK_BYTES  # [repeat, block]
        if lanes.active is None:
            self.region = Region(self.block_addresses, BLOCK_BYTES)
        else:
            self.region = Region(self.element_addresses()[lanes.active], self.place.dtype.size)

    def element_addresses(self) -> Array:
        """The byte that holds each [repeat, element]."""
        dtype = self.place.dtype
        inside = np.arange(dtype.C0) * dtype.bits // 8
        return np.add.outer(self.block_addresses, inside).reshape(self.lanes.repeat, -1)

    def reach(self) -> Reach:
        return Reach(self.place, self.element_addresses(), self.place.dtype.bits, self.lanes.active)

    def access(self, site: Site, *, writes: bool) -> Access:
        return site.touch(self.place, self.region, writes=writes, may_overrun=True)

    def view(self, memory: Memory) -> Array:
        """[repeat, block, element]. Masked-off elements may lie in the slack past the end of UB."""
        size = self.place.dtype.size
        shape = (self.lanes.repeat, self.blocks, BLOCK_BYTES // size)
        return memory.view(self.place, shape, (self.rep_stride * BLOCK_BYTES, self.blk_stride * BLOCK_BYTES, size))

    @property
    def repeats_itself(self) -> bool:
        """Whether two active elements share an address."""
        active = self.lanes.active
        elements = self.lanes.repeat * self.lanes.width if active is None else int(active.sum())
        return self.region.size_bytes < self.place.dtype.bytes_of(elements)

    def needs_order(self, sources: Sequence["Operand"]) -> bool:
        """Whether, as a destination, this may write what a later repeat reads or writes."""
        return self.repeats_itself or any(
            self.region.overlaps(source.region) and not np.array_equal(self.block_addresses, source.block_addresses)
            for source in sources
        )


def in_step(a: Operand, b: Operand) -> bool:
    """Whether each lane has the same bytes in both."""
    return (a.place.address, a.blocks, a.blk_stride, a.rep_stride) == (
        b.place.address,
        b.blocks,
        b.blk_stride,
        b.rep_stride,
    )


def check_within_ub(site: Site, operands: Sequence[Operand]) -> None:
    for operand in operands:
        if operand.place.address < 0 or operand.block_addresses.max() >= max(
            2 * site.device.ub_bytes, operand.place.slot_end + REPEAT_BYTES
        ):
            site.fail("out-of-bounds", f"the strides of `{operand.place.name}` lead far outside UB")


def lanes_of(place: Place) -> int:
    return REPEAT_BYTES * 8 // place.dtype.bits


# (sources as [repeat, block, element], the call's data, an array to write to or None) -> the result
Compute = Callable[[Sequence[Array], Any, Array | None], Array]


def mapped(dst: Operand, sources: Sequence[Operand], compute: Compute) -> Effect:
    """The effect of an element-wise operation. Repeats run in order wherever the order can show."""
    active = dst.lanes.active
    if active is not None and dst.place.dtype.bits < 8:
        active = active[:, ::2]
    in_order = dst.needs_order(sources)
    spreads = len(sources) == 2 and not sources[1].blk_stride and dst.lanes.repeat >= 16

    def effect(memory: Memory) -> Run:
        out, ins = dst.view(memory), [source.view(memory) for source in sources]
        where: Any = None if active is None else active.reshape(out.shape)

        def run_whole(data: Any) -> None:
            result = compute(ins, data, out)
            if result is not out:
                out[...] = result.reshape(out.shape) if result.ndim > 1 else result

        def run_spread(data: Any) -> None:
            # numpy would work a block at a time on an operand that repeats one block.
            result = compute([ins[0], ins[1][:, :1].repeat(ins[1].shape[1], axis=1)], data, out)
            if result is not out:
                out[...] = result.reshape(out.shape)

        def run_masked(data: Any) -> None:
            result = compute(ins, data, None)
            np.copyto(out, result.reshape(out.shape) if result.ndim > 1 else result, where=where)

        def run_in_order(data: Any) -> None:
            for r in range(len(out)):
                result = np.array(compute([view[r : r + 1] for view in ins], data, None))
                blocks = np.resize(result, out.shape[1:])
                for j, block in enumerate(blocks):
                    np.copyto(out[r, j], block, where=where is None or where[r, j])

        if in_order or active is not None:
            return run_in_order if in_order else run_masked
        return run_spread if spreads else run_whole

    return effect
