"""`key=value` words from the command line."""

from collections.abc import Iterable
from typing import Any

from .._diagnostics import UsageError
from .._launch.options import OPTION_NAMES, Options
from .._tools.host import typed
from .._tools.targets import SEQUENCE_OPTIONS


def parse_params(words: Iterable[str], *, lists: bool = False) -> dict[str, Any]:
    """With `lists`, a value may be several, separated by commas."""
    params: dict[str, Any] = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not (key and equals and text):
            raise UsageError(f"{word!r} is not of the form key=value. Write it without spaces, such as Sq=2048")
        if key.lower() in map(str.lower, params):
            raise UsageError(f"{key} is given twice")
        if key.lower() in ("device", "devices", "mode", "progress", "jobs", "scheduler", "store"):
            raise UsageError(f"{key} is not a key. See --help for the options, such as --device and --mode")
        values = [typed(part) for part in text.strip("[]()").split(",") if part.strip()]
        if key.lower() in OPTION_NAMES:
            key = key.lower()
            if isinstance(getattr(Options, key), bool) and not set(values) <= {0, 1}:
                raise UsageError(f"{word}: {key} takes 0 or 1")
        if lists or key in SEQUENCE_OPTIONS:
            params[key] = values
        elif len(values) > 1:
            raise UsageError(f"{word} has several values. To try each, use `ascendsim sweep`")
        else:
            params[key] = values[0] if values else text
    return params
