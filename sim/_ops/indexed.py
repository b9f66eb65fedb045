"""Instructions whose addresses are data, such as a gather.

Their `accesses` hold all that they might touch. Timing goes by those, so that it is the same with and without
values. The checks ask `Instr.as_run` for what one execution did touch.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np

from .._isa.instr import Instr
from .._isa.memory import Array
from .._isa.region import Region, shared


def narrow_by(instr: Instr, picked: Callable[[], Mapping[int, Array]]) -> Instr:
    """`picked` gives the addresses of the elements that the latest execution chose, by position in `accesses`."""

    @lru_cache(8)  # most kernels use the same offsets over and over
    def narrowed(*picks: tuple[int, bytes]) -> Instr:
        regions = [access.region for access in instr.accesses]
        for position, addresses in picks:
            chosen = Region(np.frombuffer(addresses, np.int64), instr.accesses[position].place.dtype.size)
            regions[position] = shared(regions[position], chosen)
        return instr.touching(regions)

    instr.as_run = lambda: narrowed(*((i, at.astype(np.int64).tobytes()) for i, at in picked().items()))
    return instr
