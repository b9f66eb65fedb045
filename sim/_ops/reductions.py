"""Reductions on UB: one result for each repeat, block or pair."""

from typing import Any

import numpy as np

from .._isa.instr import Instr, Operation, Trait
from .._isa.machine import DType, Pipe, Side
from .._isa.memory import Array, Memory, Place, Run
from .._isa.region import Region
from .._isa.rules import rules_for
from .base import Site
from .casts import convert, widen
from .overlap import Reach, check_overlap
from .sums import tree_sum
from .vector_cost import vector_instr
from .vector_forms import not_simulated, typed
from .walk import FULL_MASK, Lanes, Operand, Walk, check_within_ub, lanes_of

_COST_CLASSES = {"repeat": "reduce", "block": "reduce_block", "pair": "simple"}


def _reduced(ufunc: np.ufunc, groups: Array, dtype: DType) -> Array:
    """[repeat, group, lane] reduced along its lanes, as `dtype`."""
    if ufunc is np.add:
        return tree_sum(groups.astype(dtype.storage, copy=False))
    if groups.shape[1] == 1:
        return convert(ufunc.reduce(widen(groups), axis=2), dtype)
    return convert(ufunc.reduce(widen(groups).transpose(2, 0, 1).copy()), dtype)  # numpy is slow along a short axis


def neutral_of(ufunc: np.ufunc, dtype: DType) -> Array:
    """What stands in for a lane that is off."""
    lowest, highest = (-np.inf, np.inf) if dtype.is_float else ((limits := np.iinfo(dtype.storage)).min, limits.max)
    return np.array(0 if ufunc is np.add else lowest if ufunc is np.maximum else highest, dtype.storage)


def reduction(name: str, ufunc: np.ufunc, group: str) -> Operation:
    """One value for each `group`: "repeat", "block" or "pair". `dst_stride` counts one repeat's results."""

    def resolve(
        site: Site,
        dst: Place,
        src: Walk,
        repeat: int = 0,
        dst_stride: int = 1,
        mask: int = FULL_MASK,
        count: int | None = None,
    ) -> Instr:
        site.check_counts(dst_rep_stride=dst_stride)
        lanes = Lanes(site, lanes_of(src.place), repeat, mask, count)
        if lanes.idle:
            return Instr(Pipe.V)
        repeat = lanes.repeat
        dtype, source = dst.dtype, Operand(site, src, lanes, "reduction")
        if repeat > 1:
            site.check_fields("reduction", repeat_stride=dst_stride)
        results = {"repeat": 1, "block": 8, "pair": lanes.width // 2}[group]
        grouped = (repeat, results, lanes.width // results)
        active = None if lanes.active is None else lanes.active.reshape(grouped)
        fills = group != "repeat" and rules_for(site.device).behaviour("reductions write masked groups")
        written: Any = np.ones(grouped[:2], bool) if active is None or fills else active.any(axis=2)
        strides = (dst_stride * results * dtype.size, dtype.size)
        addresses = dst.address + np.add.outer(np.arange(repeat) * strides[0], np.arange(results) * strides[1])
        site.check_aligned(dst, dtype.size * min(results, 8))
        target = site.touch(dst, Region(addresses[written], dtype.size), writes=True, may_overrun=True)
        check_within_ub(site, [source])
        if not 0 <= addresses.min() <= addresses.max() < max(2 * site.device.ub_bytes, dst.slot_end):
            site.fail("out-of-bounds", f"the results for `{dst.name}` would lie far outside UB")
        if target.region.overlaps(source.region):
            check_overlap(site, Reach(dst, addresses, dtype.bits, written), source.reach())
        neutral = neutral_of(ufunc, src.place.dtype)

        def effect(memory: Memory) -> Run:
            view, out = source.view(memory), memory.view(dst, grouped[:2], strides)

            def run(_: object) -> None:
                values = view.reshape(grouped)
                result = _reduced(ufunc, values if active is None else np.where(active, values, neutral), dtype)
                if dst_stride:
                    np.copyto(out, result, where=active is None or written)
                else:
                    np.copyto(out[0], result[-1], where=written[-1])

            return run

        accesses = source.access(site, writes=False), target
        return vector_instr(
            site, _COST_CLASSES[group], src.place.dtype, [source.block_addresses], None, accesses, effect
        )

    traits = (Trait.REDUCES,) * (group == "repeat") + (Trait.SUMS,) * (ufunc is np.add)
    return Operation(name, Side.VEC, resolve, not_simulated, traits, typed(name, "src", "dst"))


_COMBINE: dict[str, np.ufunc] = {"add": np.add, "max": np.maximum, "min": np.minimum}
REDUCTIONS = {
    **{f"c{name}": reduction(f"c{name}", ufunc, "repeat") for name, ufunc in _COMBINE.items()},
    **{f"cg{name}": reduction(f"cg{name}", ufunc, "block") for name, ufunc in _COMBINE.items()},
    "cpadd": reduction("cpadd", np.add, "pair"),
}
