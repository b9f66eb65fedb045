"""A kernel that records in another process, which must live for as long as the launch."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from .._device import Device
from .._workload.protocol import Launchable, Recording
from .options import Options


class Stage(NamedTuple):
    """What is launched in the kernel's place."""

    kernel: Launchable
    tensors: Sequence[Any]
    options: Options


class Staged(Launchable):
    @abstractmethod
    def _stage(
        self, device: Device, options: Options, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> AbstractContextManager[Stage]: ...

    def _record(self, device: Device, cores: int, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Recording:
        raise AssertionError("only its stage is recorded")
