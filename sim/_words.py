"""The value in a `key=value` word, wherever one is read or written."""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_SIZE = re.compile(r"([0-9]{1,18}(?:\.[0-9]{1,18})?) ?([kmg])i?b?", re.ASCII | re.IGNORECASE)


def sized(value: Any) -> Any:
    """The number that text such as `4k`, `384KB` or `1.5M` stands for, in powers of 1,024. Anything else as it is."""
    if isinstance(value, str) and (found := _SIZE.fullmatch(value.strip())):
        size = Fraction(found[1]) * 1024 ** " kmg".index(found[2].lower())
        return int(size) if size.denominator == 1 else float(size)
    return value


def typed(text: str) -> Any:
    """A number, a truth or the text."""
    text = text.strip()
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            pass
    return _TRUTHS.get(text.lower(), sized(text))


def word_of(key: str, value: Any, separator: str = ":") -> str:
    """As the command line takes it."""
    parts = value if isinstance(value, list | tuple) else [value]
    return f"{key}={separator.join(str(int(part) if isinstance(part, bool) else part) for part in parts)}"


def words_of(keys: Mapping[str, Any]) -> str:
    return " ".join(word_of(key, value) for key, value in keys.items())
