"""The buffers of one launch, named as the source names them."""

import linecache
import re
from collections import Counter
from typing import Any

from ..._device import Device
from ..._diagnostics import Location
from ..._isa.machine import BLOCK_BYTES, DT, DType, Space, align, ceil_div
from ..._isa.memory import Buffer, usable_bytes
from .child import Allocation, Request

_SPACES = Space.GM, Space.UB, Space.L1, Space.L0A, Space.L0B, Space.L0C, Space.BT, Space.FB  # as `Hardware` has them
_NAME = r"(?:this\s*->\s*)?([\w.]+(?:\[\w*\])?)"
_ON_CHIP_NAME = re.compile(rf"InitBuffer\s*\(\s*{_NAME}|{_NAME}\s*=[^=]|(?:(?<!-)>|\),)\s*{_NAME}\s*[({{](?!\))")
_GM_NAME = re.compile(rf"&\s*\(?\s*{_NAME}|{_NAME}\s*=[^=]")


def _names_at(location: Location, pattern: re.Pattern[str]) -> list[str]:
    """A statement may start on the line before that of its call, and go on in the next."""
    before, own, after = (linecache.getline(location.file, location.line + i).partition("//")[0] for i in (-1, 0, 1))
    text = before * before.rstrip().endswith("=") + own + after * (";" not in own)
    return [next(filter(None, found.groups())) for found in pattern.finditer(text)]


class Memories:
    def __init__(self, request: Request, device: Device) -> None:
        self._device = device
        self._declared: Counter[Location] = Counter()
        self.allocations: dict[Buffer, Allocation] = {}
        self.workspaces: set[Buffer] = set()  # what is left in these is no result
        self.gm: dict[int, Buffer] = {}
        self.buffers: list[Buffer] = []  # on chip
        self.used: dict[Buffer, None] = {}  # in GM
        self._on_chip: dict[tuple[Any, ...], Buffer] = {}
        labels = {number: label for label, number in reversed(request.parameters)}
        order = {number: i for i, (_, number) in enumerate(request.parameters)}
        for allocation in sorted(request.allocations, key=lambda each: order.get(each.number, len(order))):
            label = labels.get(allocation.number) or (*_names_at(allocation.location, _GM_NAME), "device memory")[0]
            # The allocator rounds up to whole blocks, and leaves one more that can be read.
            whole_bytes, shape = align(allocation.size_bytes, BLOCK_BYTES), (allocation.size_bytes,)
            buffer = Buffer(
                label.rstrip("!."), Space.GM, DT.uint8, shape, whole_bytes + BLOCK_BYTES, allocation.location
            )
            buffer.spare_bytes = BLOCK_BYTES
            self.gm[allocation.number], self.allocations[buffer] = buffer, allocation
            if label.endswith("!") or "workspace" in label.lower():
                self.workspaces.add(buffer)

    def in_gm(self, number: int, dtype: DType) -> Buffer | None:
        """An allocation has the type of the first tensor that is laid over it."""
        buffer = self.gm.get(number)
        if buffer is not None and buffer not in self.used:
            self.used[buffer] = None
            buffer.dtype = dtype if dtype.numpy else DT.uint8
            buffer.shape = (ceil_div(buffer.shape[0], buffer.dtype.size),)
        return buffer

    def on_chip(self, memory: int, address: int, slot_bytes: int, slots: int, at: list[Any]) -> Buffer:
        key = memory, address, slot_bytes, slots, *at
        if key not in self._on_chip:
            space, location = _SPACES[memory], Location(*at)
            names = _names_at(location, _ON_CHIP_NAME) or [f"{space.value} at {address}"]
            name = names[self._declared[location] % len(names)]
            self._declared[location] += 1
            if not slots and address < (room := usable_bytes(self._device, space)):
                slot_bytes = min(align(slot_bytes, BLOCK_BYTES), room - address)
            shape = 1, slot_bytes
            self._on_chip[key] = Buffer(name, space, DT.uint8, shape, slot_bytes, location, slots or 1, address)
            self._on_chip[key].size_is_advice = not slots
            self.buffers.append(self._on_chip[key])
        return self._on_chip[key]
