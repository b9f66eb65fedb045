"""How a load or store pairs the lanes of a register with UB."""

from enum import Enum

import numpy as np

from ..._isa.machine import BLOCK_BYTES, DType
from ..._isa.memory import Array

BLOCKS = 8
INDEXED = "indexed"  # the pattern of a gather or scatter: each lane has its own element index


class LoadDist(Enum):
    """What lane i of a load gets from the elements u."""

    NORMAL = "normal"  # u[i]
    SINGLE_VALUE = "single"  # u[0]
    UNPACK = "unpack"  # u[i / 2] on even lanes
    UNPACK4 = "unpack4"  # u[i / 4] on every fourth lane
    UPSAMPLE = "upsample"  # u[i // 2]
    DOWNSAMPLE = "downsample"  # u[2 i]
    BRCB = "brcb"  # u[i // C0]


class StoreDist(Enum):
    """Which lane of a store goes to element i."""

    NORMAL = "normal"  # i
    SINGLE_VALUE = "single"  # lane 0 only
    DOWNSAMPLE = "downsample"  # 2 i
    PACK4 = "pack4"  # 4 i


Pattern = LoadDist | StoreDist
SINGLE = (LoadDist.SINGLE_VALUE, StoreDist.SINGLE_VALUE)
LANES_PER_ELEMENT: dict[Pattern, int] = {
    LoadDist.UNPACK: 2,
    LoadDist.UPSAMPLE: 2,
    LoadDist.UNPACK4: 4,
    StoreDist.DOWNSAMPLE: 2,
    StoreDist.PACK4: 4,
}


def pieces(pattern: Pattern, dtype: DType) -> tuple[int, int]:
    """The UB side as (count, bytes of each). Where a mask applies, piece j goes with register block j."""
    if pattern in SINGLE:
        return 1, dtype.size
    if pattern is LoadDist.BRCB:
        return BLOCKS, dtype.size
    if pattern is LoadDist.DOWNSAMPLE:
        return 2 * BLOCKS, BLOCK_BYTES
    return BLOCKS, BLOCK_BYTES // LANES_PER_ELEMENT.get(pattern, 1)


def active_blocks(mask: Array) -> Array:
    """[row, block]: a block moves whole if any of its lanes is on."""
    return mask.reshape(len(mask), BLOCKS, -1).any(axis=2)  # type: ignore[return-value]


def spread(pattern: LoadDist, elements: Array, out: Array) -> None:
    """Fills the registers `out` from the elements that each has loaded. Both hold unsigned integers."""
    if pattern is LoadDist.DOWNSAMPLE:
        out[...] = elements[:, ::2]
    elif pattern in (LoadDist.UNPACK, LoadDist.UNPACK4):
        out[...] = 0
        out[:, :: LANES_PER_ELEMENT[pattern]] = elements
    else:
        out.reshape(*elements.shape, -1)[...] = elements[..., None]


def collect(pattern: StoreDist, registers: Array) -> Array:
    """The elements that each register stores."""
    lanes = slice(1) if pattern in SINGLE else slice(None, None, LANES_PER_ELEMENT.get(pattern, 1))
    return np.ascontiguousarray(registers[:, lanes])
