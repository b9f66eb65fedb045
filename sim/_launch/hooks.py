"""Lets a tool steer and watch the launches of a script that it does not control."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import NamedTuple

from .._device import DeviceLike
from .._result.result import Result
from .options import Options
from .repeats import Series


class Hooks(NamedTuple):
    device: DeviceLike | None = None  # for launches that name none
    on_result: Callable[[Result], None] | None = None
    mode: str | None = None  # for every launch, whatever it asks for
    strict: bool = False
    series: Series | None = None

    def steer(self, options: Options) -> Options:
        return replace(options, mode=self.mode or options.mode, strict=self.strict or options.strict)


_hooks: ContextVar[Hooks | None] = ContextVar("hooks", default=None)


def current_hooks() -> Hooks:
    return _hooks.get() or Hooks()


def launch_hooks(
    device: DeviceLike | None = None, on_result: Callable[[Result], None] | None = None
) -> AbstractContextManager[None]:
    """Replaces the device and the watcher of any outer block. Forced options stay."""
    return _using(current_hooks()._replace(device=device, on_result=on_result))


def forced_options(mode: str | None, strict: bool) -> AbstractContextManager[None]:
    checked = None if mode is None else Options(mode=mode).mode
    return _using(current_hooks()._replace(mode=checked, strict=strict))


def in_series(series: Series | None) -> AbstractContextManager[None]:
    return _using(current_hooks()._replace(series=series))


@contextmanager
def _using(hooks: Hooks) -> Iterator[None]:
    token = _hooks.set(hooks)
    try:
        yield
    finally:
        _hooks.reset(token)
