"""Walking a row inside a register function. A row's pitch in UB is a whole number of registers."""

from collections.abc import Callable, Iterator

from ...a5 import DT, MaskReg, Reg, Var, range, select, unroll
from .._tiling import Size
from ._plan import LANES

_CHAINS = 2  # independent running results, which hide each other's latency


def loaded(source: object) -> Reg:
    """A new register of floats, from a UB view of any float type, a pattern such as `view.single()`, or a number."""
    register = Reg(DT.float)
    register <<= source
    return register


def registers_of(cols: int) -> Iterator[Size]:
    """A loop over the first column of each register of a row. The last register may reach into the padding."""
    yield from range(0, cols, LANES) if cols > LANES else [0]


def fold_registers(pairwise: Callable[..., None], neutral: float, cols: int, term: Callable[[Size], Reg]) -> Reg:
    """Combines `term(column)` over a row, lane by lane, with `add` or `vmax`. The padding is left out."""
    looped = cols // (_CHAINS * LANES) * _CHAINS * LANES
    chains = [loaded(neutral) for _ in unroll(_CHAINS if looped else 1)]
    if looped:
        for col in range(0, looped, _CHAINS * LANES):
            for index, chain in enumerate(chains):
                pairwise(chain, chain, term(col + index * LANES))
    total = chains[0]
    for chain in chains[1:]:
        pairwise(total, total, chain)
    for first in unroll(looped, cols, LANES):
        value = term(first)
        if cols - first < LANES:
            live = MaskReg(DT.float)
            live.update(Var(cols - first, DT.uint32))
            select(value, value, loaded(neutral), mask=live)
        pairwise(total, total, value)
    return total
