"""Element-wise operations beyond the plain ones: fused forms, scalars that lie in UB, and the modes of overflow.

A fused form costs what its slowest part does. The reference gives a2 one instruction for each; on 351x that is a guess.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np

from .._isa.instr import Args, Instr, Operation
from .._isa.machine import DT, Side
from .._isa.memory import Array, Memory, Place, Run
from .._isa.region import Region
from .._isa.rules import Form
from .base import Site
from .casts import TO_WHOLE, RoundMode, convert, widen
from .picks import COMPARED
from .vector import FORMULAS, Formula, cast, computed_instr, elementwise, truncated_div
from .vector_forms import dtypes, not_simulated, typed
from .walk import FULL_MASK, Lanes, Walk, lanes_of


def _relu(x: Array) -> Any:
    return np.maximum(x, 0)


def _shifted(x: Array, by: Array, *, left: bool) -> Any:
    """A negative amount shifts the other way."""
    signed = by.view(f"i{by.itemsize}")
    bits = np.minimum(np.abs(signed.astype(np.int64)), 8 * x.itemsize).astype(x.dtype)
    return np.where((signed >= 0) == left, x << bits, x >> bits)


# What follows a space only tells apart the operations of one name and rule.
_FORMULAS = {
    "addrelu": Formula(lambda a, b: _relu(a + b)),
    "subrelu": Formula(lambda a, b: _relu(a - b)),
    "muladd": Formula(lambda dst, a, b: dst * a + b, reads_dst=True),
    "muladdrelu": Formula(lambda dst, a, b: _relu(dst * a + b), reads_dst=True),
    "neg": Formula(np.negative),
    "prelu": Formula(lambda x, slope: np.where(x > 0, x, x * slope)),
    "abssub": Formula(lambda a, b: np.abs(a - b)),
    "expsub": Formula(lambda a, b: np.exp(a - b), "exp", flushes=True),
    "subs": Formula(np.subtract, wraps=True),
    "subs reversed": Formula(lambda x, scalar: scalar - x),
    "divs": FORMULAS["div"]._replace(on_integers=lambda x, scalar: truncated_div(x, np.asarray(scalar))),
    "divs reversed": FORMULAS["div"]._replace(
        function=lambda x, scalar: scalar / x, on_integers=lambda x, scalar: truncated_div(scalar, x)
    ),
    "ands": Formula(np.bitwise_and),
    "ors": Formula(np.bitwise_or),
    "shiftl": Formula(lambda x, by: _shifted(x, by, left=True)),
    "shiftr": Formula(lambda x, by: _shifted(x, by, left=False)),
    **{f"truncate {mode.name}": Formula(to_whole, "cast") for mode, to_whole in TO_WHOLE.items()},
}
FUSED = {key: elementwise(key.split()[0], formula, key.split()[0]) for key, formula in _FORMULAS.items()}


def _converting(name: str, function: Callable[..., Array], rule: str = "") -> Operation:
    """`function` of the sources and `data`, then a cast. A repeat holds 256 bytes of the sources."""

    def resolve(
        site: Site, dst: Walk, srcs: tuple[Walk, ...], repeat: int = 0, mask: int = FULL_MASK, count: int | None = None
    ) -> Instr:
        def compute(sources: Sequence[Array], data: Any, _: Array | None) -> Array:
            exact = (x if x.dtype.kind in "iu" and x.itemsize == 8 else x.astype(np.float64) for x in sources)
            return convert(function(*exact, *data or ()), dst.place.dtype)

        return computed_instr(
            site, "cast", Lanes(site, lanes_of(srcs[0].place), repeat, mask, count), dst, srcs, compute
        )

    return Operation(name, Side.VEC, resolve, not_simulated, (), typed(rule or name, "srcs", "dst"))


CONVERTING = {
    "addreluconv": _converting("addreluconv", lambda a, b: _relu(a + b)),
    "subreluconv": _converting("subreluconv", lambda a, b: _relu(a - b)),
    "mulconv": _converting("mulconv", np.multiply),
    "mulsconv": _converting("mulsconv", np.multiply),
    "deq": _converting("cast", np.multiply, "deq"),
    "adddeqrelu": _converting("adddeqrelu", lambda a, b, scale: _relu((a + b) * scale)),
}


@cache
def with_stored_scalar(op: Operation) -> Operation:
    """`op` with its scalar operand in UB, at `scalar`, or without that in the compare register."""

    def resolve(site: Site, scalar: Place | None, **args: Any) -> Instr:
        instr = op.resolve(site, **args)
        if (inner := instr.effect) is None:
            return instr

        def effect(memory: Memory) -> Run:
            run = inner(memory)
            cell = (
                memory.view(scalar, (1,)) if scalar else memory.special[COMPARED].view(args["dst"].place.dtype.storage)
            )
            return lambda _: run((widen(cell[:1]).item(),))

        if scalar:
            read = site.touch(scalar, Region([scalar.address], scalar.dtype.size), writes=False)
            instr.accesses = (read, *instr.accesses)
        instr.effect = effect
        return instr

    def forms(args: Args) -> Iterator[Form]:
        yield from op.forms(args) if op.forms else ()
        if args["scalar"]:
            yield Form("scalar in UB", dtypes(args["scalar"]))

    return replace(op, resolve=resolve, forms=forms, exact=None)


@cache
def saturating_floats(op: Operation) -> Operation:
    """An element-wise `op` that gives the largest finite value for an infinity, and 0 for NaN."""

    def resolve(site: Site, **args: Any) -> Instr:
        instr = op.resolve(site, **args)
        if (inner := instr.effect) is None:
            return instr
        target = instr.detail[0]
        largest = float(ml_dtypes.finfo(target.place.dtype.storage).max)  # type: ignore[no-untyped-call]

        def effect(memory: Memory) -> Run:
            run, out = inner(memory), target.view(memory)
            on = target.lanes.active is None or target.lanes.active.reshape(out.shape)

            def saturated(data: Any) -> None:
                run(data)
                np.copyto(out, np.nan_to_num(widen(out), posinf=largest, neginf=-largest), "unsafe", where=on)

            return saturated

        instr.effect = effect
        return instr

    return replace(op, resolve=resolve)


@cache
def saturating_integers(op: Operation) -> Operation:
    """`op`, which has an `exact` formula, with results that stop at the ends of their type."""

    def function(x: Array, other: Any) -> Any:
        assert op.exact
        limits = np.iinfo(x.dtype)
        return np.clip(op.exact(x.astype(object), np.asarray(other).astype(object)), limits.min, limits.max)

    return replace(elementwise(op.name, Formula(function)), forms=op.forms)


def _cast_wrapping(
    site: Site, dst: Walk, src: Walk, mode: RoundMode, repeat: int = 0, mask: int = FULL_MASK, count: int | None = None
) -> Instr:
    def compute(sources: Sequence[Array], *_: Any) -> Array:
        return convert(sources[0], DT.int64, mode).astype(dst.place.dtype.storage)

    lanes = Lanes(site, min(lanes_of(dst.place), lanes_of(src.place)), repeat, mask, count)
    return computed_instr(site, "cast", lanes, dst, [src], compute)


cast_wrapping = replace(cast, resolve=_cast_wrapping)  # to an integer type, keeping the low bits
