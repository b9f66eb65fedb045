"""`key=value` words from the command line."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from .._device import is_pair
from .._diagnostics import UsageError
from .._launch.options import OPTION_NAMES, Options
from .._tools.targets import SEQUENCE_OPTIONS
from .._words import typed

_NOT_KEYS = "device", "devices", "mode", "progress", "jobs", "scheduler", "store", "tune"


def parse_params(words: Iterable[str], *, lists: bool = False) -> dict[str, Any]:
    """With `lists`, a value may be several, separated by commas. `Sq=Skv=4k` gives both keys the value."""
    params: dict[str, Any] = {}
    for word in words:
        keys, text = _split(word)
        for key in keys:
            if key.lower() in map(str.lower, params):
                raise UsageError(f"{key} is given twice")
            if key.lower() in _NOT_KEYS:
                raise UsageError(f"{key} is not a key. See --help for the options, such as --device and --mode")
            key = key.lower() if key.lower() in OPTION_NAMES else key
            params[key] = _value(word, key, text, lists)
    return params


def parse_choices(words: Sequence[str]) -> dict[str, Any]:
    """A list for each key that has several values, and the value of any other."""
    lists = parse_params(words, lists=True)
    if tied := [keys for keys in tied_keys(words) if len(lists.get(keys[0], ())) > 1]:
        raise UsageError(f"{'='.join(tied[0])} has several values, and only `ascendsim sweep` ties keys")
    return {key: each[0] if len(each) == 1 and key not in SEQUENCE_OPTIONS else each for key, each in lists.items()}


def tied_keys(words: Iterable[str]) -> list[list[str]]:
    """The groups of keys that share one word."""
    return [keys for keys, _ in map(_split, words) if len(keys) > 1]


def _split(word: str) -> tuple[list[str], str]:
    *keys, text = (part.strip() for part in word.split("="))
    if keys and not all(key.replace(".", "_").isidentifier() for key in keys[1:]):  # the value has a = of its own
        keys, text = keys[:1], word.partition("=")[2]
    if not (keys and keys[0] and text):
        raise UsageError(f"{word!r} is not of the form key=value. Write it without spaces, such as Sq=2048")
    return keys, text


def _value(word: str, key: str, text: str, lists: bool) -> Any:
    if is_pair(key):  # a comma separates points, unless it is in brackets or there is only one point
        text = re.sub(r"[\[(]([^][()]*)[])]", lambda pair: pair[1].replace(",", ":"), text)
        text = text if lists else text.replace(",", ":")
    if re.search(r"(^|,)[0-9]{1,3},0[0-9][0-9](,|$)", text):
        raise UsageError(f"{word}: a comma separates values. Write a number without one, such as 4096 or 4k")
    values = [typed(part) for part in re.split("[,\uff0c]", text.strip("[]()")) if part.strip()]
    if key in OPTION_NAMES and isinstance(getattr(Options, key), bool) and not (values and set(values) <= {0, 1}):
        raise UsageError(f"{word}: {key} takes 0 or 1")
    if lists or key in SEQUENCE_OPTIONS:
        return values
    if len(values) > 1:
        raise UsageError(f"{word} has several values. To try each, use `ascendsim sweep`")
    return values[0] if values else text
