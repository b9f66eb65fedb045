"""How far the destination of an operation on UB may share bytes with a source.

The chip works on several repeats at once, so it promises a result only where the order cannot show. The
simulator runs them one after another, and warns.
"""

from typing import NamedTuple

import numpy as np

from .._isa.memory import Access, Array, Place
from .base import Site

_STEPS = 512  # into which a repeat is cut to compare operands with different numbers of lanes
_APART = "Give the destination bytes of its own"


class Reach(NamedTuple):
    """The bytes of each lane of an operand."""

    place: Place
    addresses: Array  # [repeat, lane]
    bits: int  # of one lane
    active: Array | None = None

    def pieces(self, size_bytes: int) -> tuple[Array, Array]:
        """The number of each piece of UB that it touches, and the step at which that lane is done."""
        repeats, lanes = self.addresses.shape
        steps = np.add.outer(np.arange(repeats) * _STEPS, np.arange(1, lanes + 1) * _STEPS // lanes - 1)
        on = ... if self.active is None else self.active
        inside = np.arange(max(self.bits // 8 // size_bytes, 1))
        return np.add.outer(self.addresses[on] // size_bytes, inside).ravel(), steps[on].repeat(inside.size)


def dense(place: Place, repeat: int, lanes: int, bits: int) -> Reach:
    return Reach(place, place.address + np.arange(repeat * lanes).reshape(repeat, lanes) * bits // 8, bits)


def overlap_fault(dst: Reach, src: Reach, *, accumulates: bool = False) -> str | None:
    """What is wrong with the bytes that the two share. With `accumulates`, a repeat may read an earlier result."""
    size_bytes = max(min(dst.bits, src.bits) // 8, 1)
    (written, write_steps), (read, read_steps) = dst.pieces(size_bytes), src.pieces(size_bytes)
    if not written.size or not read.size:
        return None
    last_read = np.full(max(written.max(), read.max()) + 1, -1)
    np.maximum.at(last_read, read, read_steps)
    reader = last_read[written]
    if not accumulates and (early := np.flatnonzero(reader // _STEPS > write_steps // _STEPS)).size:
        return (
            f"repeat {write_steps[early[0]] // _STEPS} writes bytes of `{src.place.name}` that repeat "
            f"{reader[early[0]] // _STEPS} reads, and the chip does not wait for that. {_APART}, or use one "
            "operation for each repeat"
        )
    dst_bits, src_bits = (reach.addresses.shape[1] * reach.bits for reach in (dst, src))
    if dst_bits < src_bits:  # narrowing and reducing in place land on what has been read
        clashes = reader > write_steps
    else:
        writes, reads = (steps // _STEPS << 32 | at for steps, at in ((write_steps, written), (read_steps, read)))
        clashes = np.isin(writes, reads)
        if dst_bits == src_bits:
            clashes = np.isin(write_steps // _STEPS, write_steps[clashes] // _STEPS) & (written != read)
    if not clashes.any():
        return None
    return (
        f"in repeat {write_steps[clashes.argmax()] // _STEPS} the destination covers part of the source "
        f"`{src.place.name}`. Within a repeat they must be the same bytes or share none. {_APART}"
    )


def check_overlap(site: Site, dst: Reach, src: Reach) -> None:
    if fault := overlap_fault(dst, src):
        site.report("overlap", fault)


def shared_bytes_fault(src: Place) -> str:
    return f"the destination shares bytes with the source `{src.name}`, and here the chip allows no overlap. {_APART}"


def check_apart(site: Site, dst: Access, *sources: Access) -> None:
    """For the operations that allow no overlap at all."""
    for source in sources:
        if dst.region.overlaps(source.region):
            site.report("overlap", shared_bytes_fault(source.place))
            return
