"""Buffers, and how instructions name and reach their bytes."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._device import Device
from .._diagnostics import Location
from .machine import DType, Space
from .region import Region

Array = NDArray[Any]
Bytes = NDArray[np.uint8]
REACH = 16  # an on-chip memory's array is this many times its size; the rest is for views and a library's scratch


@dataclass(eq=False)
class Buffer:
    """A named piece of memory. On chip its `slots` lie side by side from `address`."""

    name: str
    space: Space
    dtype: DType
    shape: tuple[int, ...]
    slot_bytes: int
    location: Location
    slots: int = 1
    address: int = 0
    argument: int | None = None  # position among the launch's tensors; None for a workspace or on chip
    spare_bytes: int = 0  # the end of its slot, which may be read but not written
    size_is_advice: bool = False  # so running past its end is only noted

    @property
    def data_bytes(self) -> int:
        """What the shape of a tensor in GM covers. Its slot may be padded."""
        return self.dtype.bytes_of(math.prod(self.shape))

    @property
    def total_bytes(self) -> int:
        return self.slots * self.slot_bytes


class Place(NamedTuple):
    """A resolved operand. `lane` names the vec unit whose UB the cube reaches into."""

    buffer: Buffer
    dtype: DType
    address: int
    slot: int = 0
    lane: int | None = None

    @property
    def space(self) -> Space:
        return self.buffer.space

    @property
    def name(self) -> str:
        return f"{self.buffer.name}[{self.slot}]" if self.buffer.slots > 1 else self.buffer.name

    @property
    def offset_bytes(self) -> int:
        """From the start of its slot."""
        return self.address - self.buffer.address - self.slot * self.buffer.slot_bytes

    @property
    def slot_end(self) -> int:
        return self.buffer.address + (self.slot + 1) * self.buffer.slot_bytes


class Access(NamedTuple):
    """Bytes that an instruction reads or writes. In GM they are relative to the execution's offset."""

    place: Place
    region: Region
    writes: bool
    atomic: bool = False


class GmTransfer(NamedTuple):
    """The GM end of a move, as the shared memory system sees it."""

    buffer: Buffer
    path: str
    rows: int
    row_bytes: int
    pitch_bytes: int
    writes: bool
    bypass_l2: bool = False
    to_fractals: bool = False  # ND to NZ on the way


class Memory:
    """One unit's view of the bytes. Effects bind to it once, then run many times."""

    def __init__(self, space_of: Callable[[Place], NDArray[np.uint8]], unit_name: str) -> None:
        self.bytes_of = space_of
        self.unit_name = unit_name
        self.special: defaultdict[str, Bytes] = defaultdict(lambda: np.zeros(32, np.uint8))  # registers, by name

    def view(
        self,
        place: Place,
        shape: tuple[int, ...],
        strides: tuple[int, ...] | None = None,
        dtype: DTypeLike | None = None,
    ) -> Array:
        """An array over on-chip bytes from `place`. Strides are in bytes."""
        kind = place.dtype.storage if dtype is None else dtype
        return np.ndarray(shape, kind, self.bytes_of(place).data, place.address, strides)

    def window(
        self,
        place: Place,
        shape: tuple[int, ...],
        strides: tuple[int, ...] | None = None,
        dtype: DTypeLike | None = None,
    ) -> Callable[[int], Array]:
        """The same for GM, as a function of the execution's offset."""
        kind = np.dtype(place.dtype.storage if dtype is None else dtype)
        data = self.bytes_of(place).data
        return lambda offset: np.ndarray(shape, kind, data, offset, strides)


# Takes the GM offset, or the call's `data`; returns what a scalar read yields.
Run = Callable[[Any], Any]
Effect = Callable[[Memory], Run]


def capacity_bytes(device: Device, space: Space) -> int:
    return device.gm.hbm_bytes if space is Space.GM else int(getattr(device, f"{space.value.lower()}_bytes"))


def usable_bytes(device: Device, space: Space) -> int:
    return device.usable_ub_bytes if space is Space.UB else capacity_bytes(device, space)


def offset_of(access: Access, payload: Any) -> int:
    """How far this execution moves the access's region."""
    if access.place.space is not Space.GM:
        return 0
    return payload[0] if isinstance(payload, tuple) else payload  # type: ignore[no-any-return]
