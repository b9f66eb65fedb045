"""The merge of up to four sorted lists that lie anywhere and differ in length."""

from functools import partial

import numpy as np

from .._isa.instr import Instr
from .._isa.machine import Pipe, Side
from .._isa.memory import Memory, Place, Run
from .._isa.region import Region
from .base import Site, operation
from .indexed import narrow_by
from .overlap import check_apart
from .sorts import PAIR_BYTES, scores_of, vet_descending
from .special import keep
from .vector_cost import dense_blocks, vector_instr
from .vector_forms import not_simulated, typed
from .walk import Lanes

TAKEN = "taken"  # in `Memory.special`: from each list, as uint16


@operation(Side.VEC, refusal=not_simulated, forms=typed("merge", "srcs", "dst"))
def merge(
    site: Site, dst: Place, srcs: tuple[Place, ...], lengths: tuple[int, ...], repeat: int = 1, stops: bool = False
) -> Instr:
    """Each repeat moves on by the length of all lists. With `stops` it ends when one list runs out."""
    total = sum(lengths)
    if Lanes(site, 1, repeat).idle or not total:
        return Instr(Pipe.V)
    lists = [(place, length) for place, length in zip(srcs, lengths, strict=True) if length]
    pitch_bytes, accesses = total * PAIR_BYTES, []
    for place, length in lists:
        site.check_fields("merge", list_length=length)
        site.check_aligned(place, PAIR_BYTES)
        region = Region.strided(place.address, length * PAIR_BYTES, (repeat, pitch_bytes))
        accesses.append(site.touch(place, region, writes=False, may_overrun=True))
    room = min(total, max((dst.slot_end - dst.address) // PAIR_BYTES, 1)) if stops else total
    accesses.append(site.strided(dst, room * PAIR_BYTES, (repeat, pitch_bytes), writes=True, may_overrun=True))
    check_apart(site, accesses[-1], *accesses[:-1])
    owners, lasts = np.repeat(np.arange(len(srcs)), lengths), np.cumsum([length for _, length in lists]) - 1
    latest = [room]

    def effect(memory: Memory) -> Run:
        strides = pitch_bytes, PAIR_BYTES, 4
        views = [memory.view(place, (repeat, length, 2), strides, np.uint32) for place, length in lists]
        out = memory.view(dst, (repeat, room, 2), strides, np.uint32)

        def run(_: object) -> None:
            pairs = np.concatenate(views, axis=1)
            order = np.argsort(-scores_of(pairs, dst.dtype), kind="stable")
            done = latest[0] = int(np.isin(order[0], lasts).argmax()) + 1 if stops else total
            if done > room:
                site.fail("out-of-bounds", f"merges {done} pairs, but `{dst.name}` has room for {room}. Make it larger")
            out[:, :done] = np.take_along_axis(pairs, order[:, :done, None], axis=1)
            keep(memory, TAKEN, *np.bincount(owners[order[0, :done]], minlength=4).astype(np.uint16))

        return run

    instr = vector_instr(site, "sort", dst.dtype, [], dense_blocks(repeat * pitch_bytes, dst.address), accesses, effect)
    starts = [
        (place._replace(address=place.address + r * pitch_bytes), 1, n) for r in range(repeat) for place, n in lists
    ]
    instr.vet = partial(vet_descending, site, dst.dtype, starts)
    if not stops:
        return instr
    return narrow_by(instr, lambda: {len(lists): dst.address + np.arange(0, latest[0] * PAIR_BYTES, dst.dtype.size)})
