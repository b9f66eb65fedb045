"""Calling a user's host function."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._device import Device
from .._diagnostics import UsageError
from .._launch.hooks import launch_hooks
from .._result.result import Result

# The tools add these options themselves and no figure depends on them, so a function need not take them.
HINTS = ("progress", "trace_cores")


class BadCall(UsageError):
    """The user's function cannot be called this way at all, so no device or point is to blame."""


def call_host(
    function: Callable[..., Any], args: Sequence[Any], params: Mapping[str, Any], device: Device, mode: str
) -> Result:
    """Calls the user's function, offering it `device`, `mode` and the hints. It must take every other key."""
    signature, title = inspect.signature(function), getattr(function, "__name__", "the function")
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values())
    by_case = {name.lower(): name for name in signature.parameters}  # as a model takes its keys
    params = {key if key in signature.parameters else by_case.get(key, key): value for key, value in params.items()}
    offered = {"device": device, "mode": mode, **params}
    keywords = {name: value for name, value in offered.items() if takes_any or name in signature.parameters}
    if refused := [name for name in params if name not in keywords and name not in HINTS]:
        raise BadCall(f"{title} has no parameter {refused[0]!r}. It takes ({', '.join(signature.parameters)})")
    try:
        signature.bind(*args, **keywords)
    except TypeError as error:
        raise BadCall(f"{title}: {error}") from None
    with launch_hooks(device):
        result = function(*args, **keywords)
    if not isinstance(result, Result):
        raise BadCall(f"{title} must return the Result of its launch, not {type(result).__name__}")
    return result
