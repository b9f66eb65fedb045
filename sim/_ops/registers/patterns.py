"""How a load or store pairs the lanes of a register with UB."""

from enum import Enum

import numpy as np

from ..._isa.machine import BLOCK_BYTES, REPEAT_BYTES, DType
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


class Spacing(Enum):
    """The patterns that the a5 language has no names for."""

    UNALIGNED = "unaligned"  # as NORMAL, from any element
    BLOCK = "block"  # a load: u[i % C0]
    ODD = "odd"  # a load: u[2 i + 1]
    PAIR = "pair"  # a store of two registers, a lane of each in turn
    BITS = "bits"  # of a mask: a bit for each lane
    BITS_TWICE = "bits twice"  # a load of a mask: bit i // 2
    EVEN_BITS = "even bits"  # a load of a mask: bit 2 i


class Indexing(Enum):
    """What the index register of an indexed load or store holds."""

    ELEMENTS = "elements"
    BLOCKS = "blocks"  # a byte offset for each block
    APPENDED = "appended"  # the bytes at which the lowest lanes start and end


Pattern = LoadDist | StoreDist | Spacing
_BITS_PER_LANE = {Spacing.BITS: 1.0, Spacing.BITS_TWICE: 0.5, Spacing.EVEN_BITS: 2.0}
OF_MASKS = tuple(_BITS_PER_LANE)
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
    if pattern is Spacing.UNALIGNED:
        return REPEAT_BYTES // dtype.size, dtype.size
    if pattern is Spacing.BLOCK:
        return 1, BLOCK_BYTES
    if pattern in _BITS_PER_LANE:
        return int(REPEAT_BYTES // dtype.size * _BITS_PER_LANE[pattern]) // 8, 1
    if pattern in (LoadDist.DOWNSAMPLE, Spacing.ODD, Spacing.PAIR):
        return 2 * BLOCKS, BLOCK_BYTES
    return BLOCKS, BLOCK_BYTES // LANES_PER_ELEMENT.get(pattern, 1)


def alignment_bytes(pattern: Pattern, dtype: DType) -> int:
    """A block, or all that is moved if that is less."""
    count, size = pieces(pattern, dtype)
    return size if pattern is Spacing.UNALIGNED else min(count * size, BLOCK_BYTES)


def active_blocks(mask: Array) -> Array:
    """[row, block]: a block moves whole if any of its lanes is on."""
    return mask.reshape(len(mask), BLOCKS, -1).any(axis=2)  # type: ignore[return-value]


def spread(pattern: Pattern, elements: Array, out: Array) -> None:
    """Fills the registers `out` from the elements that each has loaded. Both hold unsigned integers."""
    if pattern in OF_MASKS:
        elements = np.unpackbits(elements, axis=1, bitorder="little")
    if pattern in (LoadDist.DOWNSAMPLE, Spacing.EVEN_BITS, Spacing.ODD):
        out[...] = elements[:, pattern is Spacing.ODD :: 2]
    elif pattern is Spacing.BLOCK:
        out.reshape(len(out), BLOCKS, -1)[...] = elements[:, None]
    elif pattern in (LoadDist.UNPACK, LoadDist.UNPACK4):
        out[...] = 0
        out[:, :: LANES_PER_ELEMENT[pattern]] = elements
    else:
        out.reshape(*elements.shape, -1)[...] = elements[..., None]


def collect(pattern: Pattern, registers: Array, *others: Array) -> Array:
    """The elements that each register stores."""
    if pattern is Spacing.BITS:
        return np.packbits(registers, axis=1, bitorder="little")
    if pattern is Spacing.PAIR:
        return np.stack((registers, *others), axis=2).reshape(len(registers), -1)
    lanes = slice(1) if pattern in SINGLE else slice(None, None, LANES_PER_ELEMENT.get(pattern, 1))
    return np.ascontiguousarray(registers[:, lanes])
