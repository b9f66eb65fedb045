"""More functions that the vendor's library builds from several instructions; see `vector_math`.

Each multiple of a cost class is a guess at the length of that sequence. None has been measured.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._isa.instr import Instr, Operation
from .._isa.machine import DT, Pipe, Side
from .._isa.memory import Array, Memory, Place, Run
from .base import Site, operation
from .casts import convert, widen
from .vector import computed_instr
from .vector_cost import dense_blocks, vector_instr
from .vector_forms import not_simulated
from .walk import FULL_MASK, Lanes, Walk, lanes_of


def _each(function: Callable[[float], float]) -> Callable[[Array], Array]:
    return lambda x: np.asarray(np.frompyfunc(function, 1, 1)(x), np.float64)


def _lgamma(x: float) -> float:
    return math.inf if x <= 0 and x % 1 == 0 else math.lgamma(x)


def _digamma(x: Array) -> Any:
    """By reflection, ten steps of the recurrence, and the asymptotic series."""
    y = np.where(x < 0.5, 1 - x, x)
    z = y + 10
    value = np.log(z) - 1 / (2 * z) - 1 / (12 * z**2) + 1 / (120 * z**4) - sum(1 / (y + i) for i in range(10))
    reflected = np.where((x < 0) & (x % 1 == 0), np.nan, value - np.pi / np.tan(np.pi * x))
    return np.where(x < 0.5, reflected, value)


def _lanewise(name: str, function: Callable[..., Any], cost_class: str, instructions: int) -> Operation:
    """Its operands may differ in type. A repeat holds 256 bytes of the widest."""

    def resolve(
        site: Site, dst: Walk, srcs: tuple[Walk, ...], repeat: int = 0, mask: int = FULL_MASK, count: int | None = None
    ) -> Instr:
        def compute(sources: Sequence[Array], *_: Any) -> Array:
            flat = (source.reshape(len(source), -1) for source in sources)
            result = function(*(x if x.dtype.kind in "iu" else x.astype(np.float64) for x in flat))
            return convert(result.view(np.uint8) if result.dtype == bool else result, dst.place.dtype)

        lanes = Lanes(site, min(lanes_of(walk.place) for walk in (dst, *srcs)), repeat, mask, count)
        return computed_instr(site, cost_class, lanes, dst, srcs, compute, instructions)

    return Operation(name, Side.VEC, resolve, not_simulated)


_FUNCTIONS: dict[str, tuple[Callable[..., Any], str, int]] = {
    "asin": (np.arcsin, "simple", 32),
    "acos": (np.arccos, "simple", 34),
    "atan": (np.arctan, "simple", 40),
    "asinh": (np.arcsinh, "exp", 6),
    "acosh": (np.arccosh, "exp", 4),
    "atanh": (np.arctanh, "exp", 4),
    "erfc": (_each(math.erfc), "simple", 36),
    "lgamma": (_each(_lgamma), "simple", 80),
    "digamma": (_digamma, "simple", 80),
    "fmod": (np.fmod, "div", 4),
    "hypot": (np.hypot, "exp", 4),
    "sign": (np.sign, "simple", 4),
    "fma": (lambda a, b, c: a * b + c, "simple", 1),
    "isnan": (np.isnan, "compare", 2),
    "isinf": (np.isinf, "compare", 3),
    "isfinite": (np.isfinite, "compare", 3),
    "logical_not": (np.logical_not, "compare", 2),
    "logical_and": (np.logical_and, "compare", 3),
    "logical_or": (np.logical_or, "compare", 3),
    "logical_xor": (np.logical_xor, "compare", 3),
    "where": (np.where, "compare", 3),
    "clamp": (lambda x, low, high: np.minimum(np.maximum(x, low), high), "simple", 2),
}
LIBRARY_MATH = {name: _lanewise(name, *row) for name, row in _FUNCTIONS.items()}


@operation(Side.VEC, refusal=not_simulated)
def radix_sort(site: Site, dst: tuple[Place, ...], src: tuple[Place, ...], count: int, descends: bool) -> Instr:
    """Each side is the values, then any indices. Without given ones those are positions. Equals keep their order.

    The guess at its cost is one pass at the rate of a sort for each byte of a value.
    """
    site.check_counts(count=count)
    if not count:
        return Instr(Pipe.V)
    accesses = [
        site.strided(place, count * place.dtype.size, writes=i >= len(src)) for i, place in enumerate(src + dst)
    ]

    def effect(memory: Memory) -> Run:
        ins, outs = ([memory.view(place, (count,)) for place in side] for side in (src, dst))

        def run(_: object) -> None:
            keys = widen(ins[0])
            order = np.argsort(keys if not descends else -keys if src[0].dtype.is_float else ~keys, kind="stable")
            for out, result in zip(outs, [*(given[order] for given in ins), order], strict=False):
                out[...] = result

        return run

    blocks = dense_blocks(count * DT.uint32.size)
    return vector_instr(site, "sort", DT.float, [], blocks, accesses, effect, slowdown=src[0].dtype.size)
