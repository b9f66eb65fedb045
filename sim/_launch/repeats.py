"""Spares a launch the recording, compiling and resolving of an earlier one that differs only in the chip's rates."""

import pickle
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .._device import Device, apart_from_rates
from .._result.what_if import Variant
from .._workload.protocol import Launchable, Recording, Workload


class Spare:
    """Holds a workload between its runs. Whoever takes it has it alone, so threads do not meet in it."""

    def __init__(self) -> None:
        self._held: deque[tuple[Recording, Workload]] = deque(maxlen=1)

    def holding(self, variant: Variant, workload: Workload) -> "Spare":
        """This one if it is empty, and otherwise another."""
        spare = Spare() if self._held else self
        spare._held.append((variant.recording, workload))
        return spare

    def take(self, variant: Variant) -> Workload | None:
        with suppress(IndexError):
            recording, workload = held = self._held.pop()
            alike = recording is variant.recording and apart_from_rates(workload.device) == apart_from_rates(
                variant.device
            )
            if alike and workload.start_again(variant.device, variant.speedups):
                return workload
            self._held.append(held)
        return None


class Series:
    """Launches between which no global changes, so that a kernel given equal arguments does the same."""

    def __init__(self) -> None:
        self._last: tuple[Any, Recording, Spare] | None = None

    def recall(
        self, kernel: Launchable, device: Device, arguments: Any, record: Callable[[], Recording]
    ) -> tuple[Recording, Spare]:
        try:
            key = kernel, apart_from_rates(device), pickle.dumps(arguments)
        except Exception:  # an argument such as a lambda, which we cannot compare
            return record(), Spare()
        last = self._last
        if last is None or last[0] != key:
            last = self._last = key, record(), Spare()
        return last[1:]
