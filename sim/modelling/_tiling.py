"""Cutting a range into tiles, and buffers for them."""

import builtins
from collections.abc import Iterator

from .._isa import machine
from ..a2 import If, Position, SlotBuffer, Tensor, Var, range

Size = Var | int


def ceil_div(size: int, step: int) -> int:
    """How many steps cover `size`."""
    return machine.ceil_div(size, step)


def round_up(size: int, step: int) -> int:
    """The least multiple of `step` that is not below `size`."""
    return machine.align(size, step)


def ladder(least: int, most: int) -> list[int]:
    """`least` times 1, 2, 3, 4, 6, 8, 12 and so on, and then `most`: counts or sizes for a model's `choices`."""
    rungs = {least * factor << power for factor in (1, 3) for power in builtins.range(most.bit_length())}
    return sorted({most, *(rung for rung in rungs if rung < most)})


def spans(start: Size, stop: Size, step: int) -> Iterator[tuple[Size, Size]]:
    """(start, length) of each step. The tail is recorded apart, so whole steps need no arithmetic for their length."""
    tail = (stop - start) % step
    for position in range(start, stop - tail, step):
        yield position, step
    if isinstance(tail, Var):
        with If(tail > 0):
            yield stop - tail, tail
    elif tail:
        yield stop - tail, tail


class Pool:
    """On-chip buffers that are used in turn, each in whatever shape its user needs."""

    def __init__(self, slots: int, dtype: machine.DType, shape: tuple[int, int], position: Position, name: str) -> None:
        self._buffers = SlotBuffer(slots, dtype, shape, position, name)
        self._turn = Var(0)

    def take(self, shape: tuple[int, int] | None = None) -> Tensor:
        """The next one."""
        buffer = self._buffers[self._turn]
        self._turn += 1
        if shape:
            buffer.set_shape(shape)
        return buffer
