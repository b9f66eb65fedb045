"""Reductions that give an index as well, and reductions of all repeats to one value."""

from collections.abc import Iterator

import numpy as np

from .._isa.instr import Args, Instr, Operation, Trait
from .._isa.machine import DT, Pipe, Side, ceil_div
from .._isa.memory import Array, Memory, Place, Run
from .._isa.region import Region
from .._isa.rules import Form, rules_for
from .base import Site
from .casts import widen
from .overlap import Reach, check_overlap
from .reductions import neutral_of
from .special import keep
from .sums import tree_sum
from .vector_cost import dense_blocks, vector_instr
from .vector_forms import dtypes, not_simulated, typed
from .walk import FULL_MASK, Lanes, Operand, Walk, check_within_ub, lanes_of

SUM = "sum"  # in `Memory.special`
_EXTREMES = {"max": (np.maximum, np.argmax), "min": (np.minimum, np.argmin)}


def _by_repeat(source: Operand, view: Array, ufunc: np.ufunc) -> Array:
    """[repeat, lane], with a value that cannot count in the lanes that are off."""
    values, active = view.reshape(len(view), -1), source.lanes.active
    return values if active is None else np.where(active, values, neutral_of(ufunc, source.place.dtype))


def _indexed(kind: str) -> Operation:
    ufunc, find = _EXTREMES[kind]

    def resolve(
        site: Site,
        dst: Place,
        src: Walk,
        fields: tuple[str, ...],
        repeat: int = 0,
        dst_stride: int = 1,
        mask: int = FULL_MASK,
        count: int | None = None,
    ) -> Instr:
        """Each repeat gives `fields`, of "value" and "index". An index alone takes 4 bytes. Ties go to the first."""
        site.check_counts(dst_rep_stride=dst_stride)
        lanes = Lanes(site, lanes_of(src.place), repeat, mask, count)
        if lanes.idle:
            return Instr(Pipe.V)
        source, size = Operand(site, src, lanes, "reduction"), src.place.dtype.size
        kinds = {"value": src.place.dtype.storage, "index": np.dtype(f"u{size if len(fields) > 1 else 4}")}
        result = np.dtype([(name, kinds[name]) for name in fields])
        pitch_bytes = dst_stride * result.itemsize
        site.check_aligned(dst, result.itemsize)
        addresses = dst.address + np.arange(lanes.repeat)[:, None] * pitch_bytes
        target = site.touch(dst, Region(addresses, result.itemsize), writes=True, may_overrun=True)
        accesses = source.access(site, writes=False), target
        check_within_ub(site, [source])
        if target.region.overlaps(source.region):
            check_overlap(site, Reach(dst, addresses, result.itemsize * 8), source.reach())

        def effect(memory: Memory) -> Run:
            view, out = source.view(memory), memory.view(dst, (lanes.repeat,), (pitch_bytes,), result)

            def run(_: object) -> None:
                values = _by_repeat(source, view, ufunc)
                index = find(widen(values), axis=1)
                found = {"index": index, "value": values[np.arange(lanes.repeat), index]}
                for name in fields:
                    out[name] = found[name] if dst_stride else found[name][-1]

            return run

        return vector_instr(site, "reduce", src.place.dtype, [source.block_addresses], None, accesses, effect)

    return Operation(f"c{kind}", Side.VEC, resolve, not_simulated, (Trait.REDUCES,), typed(f"c{kind}", "src", "dst"))


def _sum(terms: Array, *, in_order: bool) -> Array:
    """Of the repeats' sums, as an array of one."""
    if in_order:
        return np.cumsum(terms, dtype=terms.dtype)[-1:]
    return tree_sum(np.pad(terms, (0, (1 << (len(terms) - 1).bit_length()) - len(terms)))[None])


def _total(kind: str) -> Operation:
    ufunc, find = _EXTREMES.get(kind, (np.add, np.argmax))

    def resolve(
        site: Site,
        dst: Place,
        src: Walk,
        work: Place,
        repeat: int = 0,
        mask: int = FULL_MASK,
        count: int | None = None,
        with_index: bool = False,
        one_pass: bool = False,
    ) -> Instr:
        """The repeats' results are reduced in further passes, or with `one_pass` summed as they come.

        Some chips keep those results in `work`. The index counts lanes, and follows the value.
        """
        dtype, width = src.place.dtype, lanes_of(src.place)
        site.check_counts(repeat=repeat)
        lanes = Lanes(site, width, 0, count=repeat * width if count is None else count)  # any number of repeats
        if lanes.idle:
            return Instr(Pipe.V)
        if count is None and (active := Lanes(site, width, 1, mask).active) is not None:
            lanes.active = np.broadcast_to(active, (repeat, width))
        source = Operand(site, src._replace(keeps_strides=True), lanes, "reduction")
        each = 1 if ufunc is np.add else 2
        through_work = not one_pass and rules_for(site.device).behaviour("whole reductions go through UB")
        accesses = [source.access(site, writes=False)]
        check_within_ub(site, [source])
        if through_work:
            partial_results = Region([work.address], lanes.repeat * each * dtype.size)
            accesses.append(site.touch(work, partial_results, writes=True, may_overrun=True))
        site.check_aligned(dst, dtype.size)
        accesses.append(site.touch(dst, Region([dst.address], dtype.size << with_index), writes=True))

        def effect(memory: Memory) -> Run:
            view, out = source.view(memory), memory.view(dst, (1 + with_index,))
            partials = memory.view(work, (lanes.repeat, each)) if through_work else np.zeros((1, 1))

            def run(_: object) -> None:
                values = _by_repeat(source, view, ufunc)
                results = tree_sum(values) if ufunc is np.add else ufunc.reduce(values, axis=1)
                index = find(widen(values)) if with_index else 0
                if through_work:
                    partials[...] = results[:, None]
                out[0] = _sum(results, in_order=one_pass)[0] if ufunc is np.add else ufunc.reduce(results)
                out[1:].view(f"u{dtype.size}")[...] = np.array(index).astype(f"u{dtype.size}")
                if ufunc is np.add:
                    keep(memory, SUM, out[0])

            return run

        counted = count is not None
        instr = vector_instr(site, "reduce", dtype, [source.block_addresses], None, accesses, effect, counted=counted)
        left = 1 if one_pass else lanes.repeat
        while left > 1:
            blocks = dense_blocks(left * each * dtype.size)
            further = vector_instr(site, "reduce", dtype, [blocks], None, (), effect)
            instr.hold_cycles += further.hold_cycles + further.latency_cycles
            left = ceil_div(left * each, width)
        return instr

    def forms(args: Args) -> Iterator[Form]:
        types = dtypes(args["src"], args["dst"])
        wide = args.get("count") is not None and types in ((DT.int64,), (DT.uint64,))
        yield Form("64-bit reduction" if wide else f"c{kind}", types)

    traits = (Trait.REDUCES, Trait.SUMS)[: 1 + (ufunc is np.add)]
    return Operation(f"reduce_{kind}", Side.VEC, resolve, not_simulated, traits, forms, targets=("dst", "work"))


INDEXED = {kind: _indexed(kind) for kind in _EXTREMES}
TOTALS = {kind: _total(kind) for kind in ("add", *_EXTREMES)}
