"""The data cache between a unit's S and GM. It decides only how long an access takes."""

from typing import Any

from .._device import Device
from .._isa.instr import Instr
from .._isa.memory import Buffer


class ScalarCache:
    def __init__(self, device: Device) -> None:
        scalar = device.scalar
        self._line_bytes = scalar.cache_line_bytes
        self._most_lines = scalar.cache_bytes // scalar.cache_line_bytes
        self._miss_cycles = max(round(scalar.gm_access_cycles), 1)
        self._lines: dict[tuple[Buffer, int], bool] = {}  # the least recently used first

    def cycles(self, instr: Instr, payload: Any) -> int:
        place, lines = instr.accesses[0].place, self._lines
        offset = payload[0] if type(payload) is tuple else payload
        line = place.buffer, (place.address + offset) // self._line_bytes
        hit = lines.pop(line, False)
        lines[line] = True
        if len(lines) > self._most_lines:
            del lines[next(iter(lines))]
        return int(instr.hold_cycles) if hit else self._miss_cycles
