"""What an export shows of its chip, which it does not name: the count of cores and the clock."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._device import Device, device_names, load_device
from .export import Operator

_CLOCKS_MHZ = 500, 3000  # a figure outside these comes from a counter that means something else


class Board(NamedTuple):
    cube_cores: int | None
    clock_mhz: int | None

    def __str__(self) -> str:
        parts = f"{self.cube_cores} cores" * bool(self.cube_cores), f"{self.clock_mhz} MHz" * bool(self.clock_mhz)
        return " at ".join(filter(None, parts))

    @property
    def chips(self) -> list[Device]:
        """The shipped ones with as many cores."""
        return [chip for chip in map(load_device, device_names()) if chip.cube_cores == self.cube_cores]

    def changes_to(self, device: Device) -> dict[str, Any]:
        """The keys that make `device` this board. None if the cores show a chip of another architecture."""
        is_foreign = self.cube_cores and device.arch not in (chip.arch for chip in self.chips)
        return {} if is_foreign else {key: value for key, value in self._asdict().items() if value}


def _clock_mhz(operator: Operator) -> float:
    """Cycles are summed over the blocks, and a time is one core's. It is 0 if the counters do not tell."""
    keys = "blocks", f"{operator.side}_time", f"{operator.side}_cycles"
    blocks, time_us, cycles = (operator.figures.get(key, 0) for key in keys)
    clock_mhz = cycles / blocks / time_us if blocks >= 1 and time_us >= 1 else 0
    return clock_mhz if _CLOCKS_MHZ[0] <= clock_mhz <= _CLOCKS_MHZ[1] else 0


def board_of(operators: Sequence[Operator]) -> Board:
    # Blocks that ran in turns show half the clock or less, and say nothing of the cores.
    fastest_mhz = max(map(_clock_mhz, operators))
    at_once = [operator for operator in operators if _clock_mhz(operator) >= 0.75 * fastest_mhz]
    longest = max(at_once, key=lambda operator: operator.measured_us)  # its times are the least rounded
    board = Board(max(operator.cores for operator in at_once), round(_clock_mhz(longest) / 10) * 10 or None)
    # Small operators leave cores idle, so the widest launch counts only if some chip is that wide.
    return board if board.chips else board._replace(cube_cores=None)
