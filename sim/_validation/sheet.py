"""A CSV file as people and programs save it: its lines, its header row and its records."""

import csv
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from .._diagnostics import UsageError
from .._files import StrPath, read_text

BLANKS = {"", "-", "--", "\u2013", "\u2014", "n/a", "na", "#n/a", "nan", "null", "none", "?", "\\n"}
FULL_WIDTH = {",": "\uff0c", ";": "\uff1b", "\t": "\t", "|": "\uff5c"}  # each separator, as a Chinese keyboard types it
_MOST_BYTES = 512 << 20
_LONGEST_LINE = 1_000_000
_HEADER_LINES = 100  # it is among the first so many
_LONGEST_HEADER = 10_000
_MOST_NAMED = 8  # in one note


class Header(NamedTuple):
    line: int
    delimiter: str
    titles: list[str]  # as they are written
    is_full_width: bool


def tidy(cell: str) -> str:
    """Without invisible characters, a terminal's colour codes, full-width forms and spare spaces."""
    if not (cell.isascii() and cell.isprintable()):
        cell = unicodedata.normalize("NFKC", re.sub(r"\x1b\[[\d;]*m", "", cell))
        cell = "".join(char for char in cell if char.isspace() or unicodedata.category(char) not in ("Cc", "Cf"))
    return " ".join(cell.split())


def letters(title: str) -> str:
    """All that counts in a column's title, so that `Time (µs)` is `time_us`."""
    return re.sub("[^a-z0-9]", "", tidy(title).lower().replace("\u03bc", "u"))


def quoted(cell: str) -> str:
    """For a message, which a long cell must not swamp."""
    return repr(cell if len(cell) <= 60 else f"{cell[:57]}...")


def listed(what: str, things: Iterable[str]) -> list[str]:
    """A note that names the first few, or no note."""
    every = list(things)
    more = f" and {len(every) - _MOST_NAMED:,} more" if len(every) > _MOST_NAMED else ""
    return [f"{what}: {', '.join(every[:_MOST_NAMED])}{more}"] if every else []


class Sheet:
    """A file that has been read, since a pipe can be read only once. It stands wherever its path can."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self.notes: list[str] = []  # what its reader passed over or decided, for the user to see
        text = read_text(path, _MOST_BYTES)
        if "\0" in text or text.startswith("PK\3\4"):
            raise UsageError(f"{path} is not a text file. Save the sheet as CSV")
        self.lines = text.split("\n")
        for number, line in enumerate(self.lines, 1):
            if len(line) > _LONGEST_LINE:
                raise self.fault(number, f"it has {len(line):,} characters, and a line may have {_LONGEST_LINE:,}")

    def __fspath__(self) -> str:
        return str(self.path)

    def fault(self, line: int, cause: str) -> UsageError:
        return UsageError(f"{self.path}, line {line}: {cause}")

    def header(self, column: Callable[[str], str], known: Collection[str]) -> Header | None:
        """The line that has the most of the `known` columns, if it has two. `column` names the one for a title."""
        best, most = None, 1
        for number, line in enumerate(self.lines[:_HEADER_LINES], 1):
            if len(line) > _LONGEST_HEADER or re.match(r'"?#\s', line):
                continue
            for delimiter, wide in FULL_WIDTH.items():
                for text in dict.fromkeys([line, line.replace(wide, delimiter)]):
                    if (count := len({*map(column, {*text.split(delimiter)})}.intersection(known))) > most:
                        titles = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
                        best, most = Header(number, delimiter, [*map(tidy, titles)], text != line), count
        return best

    def records(self, header: Header) -> Iterator[tuple[int, list[str]]]:
        """Each record below the header that is not blank: the line where it starts, and its cells as written."""
        delimiter, width = header.delimiter, len(header.titles)
        wide = FULL_WIDTH[delimiter] if header.is_full_width else delimiter
        # Spaces after a closing quote are harmless, but a quote left open would swallow the rows below it.
        spaces = re.compile(rf'" +(?=[{delimiter}]|$)')
        lines = (spaces.sub('"', line.replace(wide, delimiter)) + "\n" for line in self.lines[header.line :])
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        line = header.line + 1
        try:
            for cells in reader:
                if any(map(tidy, cells[width:])) and not tidy(cells[0]).startswith("#"):
                    raise UsageError(
                        f"{self.path}, line {line} has {len(cells)} cells, but the header has {width}. "
                        "Put quotes around a cell that holds the separator, such as a number with a decimal comma"
                    )
                if any(map(tidy, cells)):
                    yield line, cells
                line = header.line + reader.line_num + 1
        except csv.Error as error:
            raise self.fault(line, f"{error}. Check its quotes") from None
