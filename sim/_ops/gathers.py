"""Gather and scatter on UB. Offsets are data, and count bytes."""

from collections.abc import Callable, Iterator

import numpy as np

from .._diagnostics import Diagnostic
from .._isa.instr import Instr
from .._isa.machine import BLOCK_BYTES, DT, Pipe, Side
from .._isa.memory import Array, Memory, Place, Run
from .._isa.region import Region
from .._isa.rules import rules_for
from .base import Site, operation
from .indexed import narrow_by
from .overlap import Reach, overlap_fault, shared_bytes_fault
from .vector_cost import vector_instr
from .vector_forms import not_simulated, typed
from .walk import FULL_MASK, Lanes, Operand, Walk, check_within_ub, lanes_of


class _Indexed:
    """`walked` goes in order. Each of its active elements pairs with the one at an offset from `table`."""

    def __init__(self, site: Site, walked: Operand, table: Place, offsets: Place, *, gathers: bool) -> None:
        self.site, self.walked, self.table, self.offsets, self.gathers = site, walked, table, offsets, gathers
        lanes, size = walked.lanes, table.dtype.size
        self.entries = max(table.slot_end - table.address, size) // size
        self.on = np.ones((lanes.repeat, lanes.width), bool) if lanes.active is None else lanes.active
        self.latest = np.zeros(0, np.int64)  # the entries that the last execution took

    def _given(self, memory: Memory) -> Array:
        return memory.view(self.offsets, self.on.shape, dtype=np.uint32)

    def _entries(self, given: Array, start: int) -> Array:
        name, size = self.offsets.name, self.table.dtype.size
        index, odd = np.divmod(given[self.on].astype(np.int64) + start, size)
        if odd.any():
            self.site.fail(
                "alignment",
                f"`{name}` holds an offset that is not a multiple of {size}. Offsets count bytes: multiply each "
                f"index by {size}",
            )
        if (outside := index[(index < 0) | (index >= self.entries)]).size:
            self.site.fail(
                "out-of-bounds",
                f"`{name}` leads to byte {outside[0] * size} of `{self.table.name}`, which has "
                f"{self.entries * size}. Set all {index.size} offsets, those past the useful ones too",
            )
        return index

    def addresses(self, index: Array) -> Array:
        return self.table.address + index * self.table.dtype.size  # type: ignore[no-any-return]

    def effect(self, memory: Memory) -> Run:
        view, whole, given = self.walked.view(memory), memory.view(self.table, (self.entries,)), self._given(memory)
        on = self.on.reshape(view.shape)

        def run(data: tuple[int]) -> None:
            index = self.latest = self._entries(given, data[0])
            if self.gathers:
                view[on] = whole[index]
            else:
                whole[index] = view[on]

        return run

    def vet(self, memory: Memory) -> Callable[[tuple[int]], Iterator[Diagnostic]]:
        site, dtype, given = self.site, self.table.dtype, self._given(memory)
        rules, field = rules_for(site.device), f"byte offset for {dtype.bits}-bit data"
        may_overlap = self.walked.region.overlaps(Region([self.table.address], self.entries * dtype.size))

        def faults(data: tuple[int]) -> Iterator[Diagnostic]:
            index = self._entries(given, data[0])
            if dtype.bits <= 16 and (found := rules.against_field("gather", field, int(given[self.on].max(initial=0)))):
                yield site.finding("limit", found.text)
            if may_overlap and (fault := self._overlap(index)):
                yield site.finding("overlap", fault)
            if not self.gathers and (uses := np.bincount(index, minlength=1)).max() > 1:
                first, second = np.flatnonzero(index == uses.argmax())[:2]
                yield site.finding(
                    "race",
                    f"elements {first} and {second} both go to byte {index[first] * dtype.size} of "
                    f"`{self.table.name}`, and the chip does not say which stays. Make all the offsets in "
                    f"`{self.offsets.name}` differ, and leave out spare elements with count=",
                )

        return faults

    def _overlap(self, index: Array) -> str | None:
        if self.gathers:
            read = Region(self.addresses(index), self.table.dtype.size)
            return shared_bytes_fault(self.table) if read.overlaps(self.walked.region) else None
        written = np.zeros(self.on.shape, np.int64)
        written[self.on] = self.addresses(index)
        return overlap_fault(Reach(self.table, written, self.table.dtype.bits, self.on), self.walked.reach())


def _indexed(site: Site, dense: Walk, table: Place, offsets: Place, lanes: Lanes, *, gathers: bool) -> Instr:
    if lanes.idle:
        return Instr(Pipe.V)
    walked = Operand(site, dense, lanes, "gather" if gathers else "scatter")
    moves = _Indexed(site, walked, table, offsets, gathers=gathers)
    whole = site.strided(table, moves.entries * table.dtype.size, writes=not gathers)
    last = int(np.flatnonzero(moves.on).max(initial=0))
    given = site.strided(offsets, (last + 1) * DT.uint32.size, writes=False, may_overrun=True)
    own = walked.access(site, writes=gathers)
    check_within_ub(site, [walked])
    blocks = walked.block_addresses
    reads, write, accesses = ([], blocks, (given, whole, own)) if gathers else ([blocks], None, (given, own, whole))
    counted = lanes.count is not None
    instr = vector_instr(site, "gather", table.dtype, reads, write, accesses, moves.effect, counted=counted)
    instr.size_bytes, instr.vet = blocks.size * BLOCK_BYTES, moves.vet
    return narrow_by(instr, lambda: {accesses.index(whole): moves.addresses(moves.latest)})


@operation(Side.VEC, refusal=not_simulated, forms=typed("gather", "src", "dst", offsets="an offset tensor"))
def gather(
    site: Site, dst: Walk, src: Place, offsets: Place, repeat: int = 0, count: int | None = None, mask: int = FULL_MASK
) -> Instr:
    """`data` holds a number of bytes to add to every offset."""
    return _indexed(site, dst, src, offsets, Lanes(site, lanes_of(src), repeat, mask, count), gathers=True)


@operation(Side.VEC, refusal=not_simulated, forms=typed("scatter", "src", "dst", offsets="an offset tensor"))
def scatter(
    site: Site, dst: Place, src: Walk, offsets: Place, repeat: int = 0, count: int | None = None, mask: int = FULL_MASK
) -> Instr:
    """`data` holds a number of bytes to add to every offset. Here the last element wins a clash."""
    return _indexed(site, src, dst, offsets, Lanes(site, lanes_of(dst), repeat, mask, count), gathers=False)
