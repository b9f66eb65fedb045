"""The buffers of one launch, named as the source names them."""

import linecache
import re
from typing import Any

from ..._diagnostics import Location
from ..._isa.machine import BLOCK_BYTES, DT, DType, Space, align
from ..._isa.memory import Buffer
from .child import Allocation, Request

_SPACES = Space.GM, Space.UB, Space.L1, Space.L0A, Space.L0B, Space.L0C, Space.BT  # in the order of `Hardware`
_NAME = r"(?:this\s*->\s*)?([\w.]+(?:\[\w*\])?)"
_ON_CHIP_NAME = re.compile(rf"InitBuffer\s*\(\s*{_NAME}|{_NAME}\s*=[^=]|>\s*{_NAME}\s*[({{]")
_GM_NAME = re.compile(rf"&\s*\(?\s*{_NAME}|{_NAME}\s*=[^=]")


def _name_at(location: Location, pattern: re.Pattern[str]) -> str | None:
    """A statement may start on the line before that of its call, and go on in the next."""
    before, own, after = (linecache.getline(location.file, location.line + i).partition("//")[0] for i in (-1, 0, 1))
    found = pattern.search(before * before.rstrip().endswith("=") + own + after * (";" not in own))
    return next(filter(None, found.groups())) if found else None


class Memories:
    def __init__(self, request: Request) -> None:
        self.allocations: dict[Buffer, Allocation] = {}
        self.workspaces: set[Buffer] = set()  # what is left in these is no result
        self.gm: dict[int, Buffer] = {}
        self.buffers: list[Buffer] = []  # on chip
        self.used: dict[Buffer, None] = {}  # in GM
        self._on_chip: dict[tuple[Any, ...], Buffer] = {}
        labels = {number: label for label, number in reversed(request.parameters)}
        order = {number: i for i, (_, number) in enumerate(request.parameters)}
        for allocation in sorted(request.allocations, key=lambda each: order.get(each.number, len(order))):
            label = labels.get(allocation.number) or _name_at(allocation.location, _GM_NAME) or "device memory"
            size_bytes = align(allocation.size_bytes, BLOCK_BYTES)
            buffer = Buffer(label.rstrip("!."), Space.GM, DT.uint8, (size_bytes,), size_bytes, allocation.location)
            self.gm[allocation.number], self.allocations[buffer] = buffer, allocation
            if label.endswith("!") or "workspace" in label.lower():
                self.workspaces.add(buffer)

    def in_gm(self, number: int, dtype: DType) -> Buffer | None:
        """An allocation has the type of the first tensor that is laid over it."""
        buffer = self.gm.get(number)
        if buffer is not None and buffer not in self.used:
            self.used[buffer] = None
            buffer.dtype = dtype if dtype.numpy else DT.uint8
            buffer.shape = (buffer.slot_bytes // buffer.dtype.size,)
        return buffer

    def on_chip(self, memory: int, address: int, slot_bytes: int, slots: int, at: list[Any]) -> Buffer:
        key = memory, address, slot_bytes, slots, *at
        if key not in self._on_chip:
            space, location = _SPACES[memory], Location(*at)
            name = _name_at(location, _ON_CHIP_NAME) or f"{space.value} at {address}"
            self._on_chip[key] = Buffer(name, space, DT.uint8, (1, slot_bytes), slot_bytes, location, slots, address)
            self.buffers.append(self._on_chip[key])
        return self._on_chip[key]
