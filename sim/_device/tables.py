"""From a device file's text, or from keywords, to a flat list of dotted keys."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from .._diagnostics import UsageError
from .._words import sized, typed
from .speeds import Flat

_MOST_DEPTH = 16
# The parser's time grows with the square of a key's length.
_LONG_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{2 * _MOST_DEPTH}}}""")
_PAIR_KEY = re.compile(r"vector\.repeat_cycles\.\w+", re.IGNORECASE)


def is_pair(key: str) -> bool:
    """Whether the key's one value is two numbers."""
    return bool(_PAIR_KEY.fullmatch(key.replace("__", ".")))


def parse_toml(text: str, origin: str) -> dict[str, Any]:
    if _LONG_KEY.search(text):
        raise _too_deep(origin)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise _too_deep(origin) from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{origin} is not valid TOML: {error}{_odd_character(text, str(error))}") from None
    except ValueError:
        raise _too_long(origin) from None


def flat_keys(entries: Iterable[tuple[str, Any]], origin: str, source: str) -> Flat:
    """Keys in lower case, with their provenance. A plain value has `source`."""
    entries = list(entries)
    _check_size([value for _, value in entries], origin, 0)
    return _once(_flatten(entries, origin, {"source": source, "grade": "user"}, ""), origin)


def _odd_character(text: str, complaint: str) -> str:
    """A curly quote or a no-break space looks right in an editor, so the place alone does not help."""
    if not (place := re.search(r"line (\d+), column (\d+)\)$", complaint)):
        return ""
    found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
    return "" if found.isascii() else f". The character there is {unicodedata.name(found, 'not ASCII')}. Retype it"


def _too_deep(origin: str) -> UsageError:
    return UsageError(f"{origin} nests tables or arrays more than {_MOST_DEPTH} deep. A device needs only 4")


def _too_long(origin: str) -> UsageError:
    return UsageError(f"{origin} has a whole number of more than 64 bits")


def _check_size(value: Any, origin: str, depth: int) -> None:
    if isinstance(value, Mapping | list | tuple):
        if depth > _MOST_DEPTH:
            raise _too_deep(origin)
        for item in value.values() if isinstance(value, Mapping) else value:
            _check_size(item, origin, depth + 1)
    elif isinstance(value, int) and value.bit_length() > 64:
        raise _too_long(origin)


def _once(entries: Iterable[tuple[str, Any]], origin: str) -> dict[str, Any]:
    table = {}
    for key, value in entries:
        if key in table:
            raise UsageError(f"{origin}: {key} is given twice. Letter case does not tell keys apart")
        table[key] = value
    return table


def _flatten(
    entries: Iterable[tuple[Any, Any]], origin: str, note: dict[str, str], prefix: str
) -> Iterator[tuple[str, tuple[Any, Any]]]:
    for name, entry in entries:
        key = prefix + str(name).lower()
        if not isinstance(entry, Mapping):
            yield key, (entry, None) if key in ("name", "arch", "extends", "format") else (_value(key, entry), note)
        elif any(str(field).lower() == "value" for field in entry):
            fields = _once(((str(field).lower(), item) for field, item in entry.items()), f"{origin}: {key}")
            yield key, (_value(key, fields.pop("value")), note | fields)
        else:
            yield from _flatten(entry.items(), origin, note, key + ".")


def _value(key: str, given: Any) -> Any:
    value = sized(given.item() if isinstance(given, np.generic) else given)
    if not is_pair(key):
        return value
    if isinstance(value, str):
        value = [typed(part) for part in re.split("[:,]", value.strip("[]()"))]
    parts = value if isinstance(value, list | tuple) else [value]
    return (parts[0], parts[0]) if len(parts) == 1 else parts
