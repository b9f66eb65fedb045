"""Lets a tool steer and watch the launches of a script that it does not control."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from .._device import DeviceLike
from .._result.result import Result


class Hooks(NamedTuple):
    device: DeviceLike | None = None  # for launches that name none
    on_result: Callable[[Result], None] | None = None


_hooks: ContextVar[Hooks | None] = ContextVar("hooks", default=None)


def current_hooks() -> Hooks:
    return _hooks.get() or Hooks()


@contextmanager
def launch_hooks(device: DeviceLike | None = None, on_result: Callable[[Result], None] | None = None) -> Iterator[None]:
    token = _hooks.set(Hooks(device, on_result))
    try:
        yield
    finally:
        _hooks.reset(token)
