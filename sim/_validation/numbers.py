"""Numbers as people and spreadsheets write them: 1234.5, 1234,5, 1,234.5, 1.234,5 or 1 234,5."""

import math
import re
from collections.abc import Iterable

_OTHER = {".": ",", ",": "."}
_PLAIN = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


def _compact(text: str) -> str:
    return re.sub(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))", "", text).removeprefix("'")


def _read(text: str, decimal: str) -> float | None:
    """The value if `decimal` is the decimal mark and the other mark groups thousands."""
    group = _OTHER[decimal]
    if re.fullmatch(rf"[1-9]\d{{0,2}}([{group}]\d{{2,3}})*[{group}]\d{{3}}([{decimal}]\d*)?", text):
        text = text.replace(group, "")
    if group in text or not _PLAIN.fullmatch(text := text.replace(decimal, ".")):
        return None
    return float(text) if math.isfinite(float(text)) else None


class NumberStyle:
    """Learns a file's marks from its unambiguous numbers, in order to read those like 1,234."""

    def __init__(self, cells: Iterable[str], delimiter: str) -> None:
        self._decimals: set[str] = set()
        self._groups: set[str] = set()
        for text in map(_compact, cells):
            marks = [mark for mark in _OTHER if _read(text, mark) is not None]
            if len(marks) == 1:
                self._decimals.add(marks[0])
                self._groups.update({_OTHER[marks[0]]} & set(text))
        if not self._decimals:
            # Spreadsheets switch to semicolons where the comma is the decimal mark.
            self._decimals = {",": {"."}, ";": {".", ","}}.get(delimiter, {"."})

    def read(self, text: str, *, whole: bool = False) -> float:
        """With `whole`, a mark before the last three digits groups thousands. Raises ValueError with the cause."""
        text = _compact(text)
        if match := _AMBIGUOUS.fullmatch(text):
            mark = match[1]
            if whole or (mark in self._groups and mark not in self._decimals):
                return float(text.replace(mark, ""))
            if mark in self._groups or mark not in self._decimals:
                digits, decimal = text.replace(mark, ""), text.replace(mark, ".")
                raise ValueError(f"could mean {digits} or {decimal}. Write {digits} or {decimal}0")
            return float(text.replace(mark, "."))
        for mark in _OTHER:
            if (value := _read(text, mark)) is not None:
                return value
        raise ValueError("is not a number")
