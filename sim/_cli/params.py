"""`key=value` words from the command line."""

from collections.abc import Iterable
from typing import Any

from .._diagnostics import UsageError


def _typed(text: str) -> Any:
    text = text.strip()
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            pass
    return {"true": True, "false": False}.get(text.lower(), text)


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
        if "," in text and not lists:
            raise UsageError(f"{word} has several values. To try each, use `ascendsim sweep`")
        values = [_typed(part) for part in text.split(",") if part.strip()]
        params[key] = values if lists else values[0] if values else text
    return params
