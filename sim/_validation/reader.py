"""Reads a table of measurements, however it was typed or saved. docs/validation.md describes the format."""

import difflib
import os
import re
from collections import Counter
from collections.abc import Callable, Mapping
from importlib import resources
from pathlib import Path
from typing import TypeVar

from .._diagnostics import UsageError
from .._files import StrPath
from .methods import l2_state
from .numbers import NumberStyle
from .rows import RATIOS, Launch, Pairs, Row
from .sheet import BLANKS, FULL_WIDTH, Header, Sheet, letters, listed, quoted, tidy

FORMAT_VERSION = 1
_REQUIRED = ("family", "shape", "time_us")
# A typo in one of these would change the result.
_STEERING = ("device", "dtype", "schedule", "method", "cube_cores", "clock_mhz", "implementation")
_RATIO_COLUMNS = tuple(f"{name}_ratio" for name in RATIOS)
_COLUMNS = ("id", "scored", "source", *_REQUIRED, *_STEERING, *_RATIO_COLUMNS)
_REMARKS = ("note", "notes", "comment", "comments")  # plainly not meant to be read
_TRUTHS = dict.fromkeys(("1", "true", "yes", "y"), True) | dict.fromkeys(("0", "false", "no", "n"), False)
TIME_UNITS = {"us": 1, "ms": 1e3, "ns": 1e-3, "s": 1e6}
# For each column that has a unit, the others that its title or a cell may name, as multiples of it.
_UNITS = {"time_us": TIME_UNITS, "clock_mhz": {"mhz": 1, "ghz": 1e3}}
SHORTEST_US, LONGEST_US = 1e-3, 1e10
_MOST_ROWS = 100_000

T = TypeVar("T")


def published_path() -> Path:
    return Path(str(resources.files(__package__))) / "published.csv"


def read_rows(path: StrPath | None = None) -> list[Row]:
    """The rows of a CSV file, or the published ones. A fault raises UsageError with its line and cause."""
    sheet = path if isinstance(path, Sheet) else Sheet(published_path() if path is None else path)
    for text in sheet.lines:
        if (version := re.match(r'"?#\s*format\s*=\s*0*(\d+)', text, re.I)) and version[1] != str(FORMAT_VERSION):
            raise UsageError(f"{sheet.path} has format {version[1]}; this ascendsim reads format {FORMAT_VERSION}")
    if not (header := sheet.header(_column_name, _COLUMNS)):
        raise UsageError(f"{sheet.path} has no header row. It needs the columns {', '.join(_REQUIRED)}")
    names, scales = _columns(sheet, header)
    table, comments = [], []
    for line, written in sheet.records(header):
        cells = [*map(tidy, written)]
        if _is_comment(cells, names):
            comments += [f"line {line} ({cells[0][:40]})"] * (sum(map(bool, cells)) >= len(_REQUIRED))
        elif [*map(letters, cells)] != [*map(letters, header.titles)]:
            table.append((line, {n: c for n, c in zip(names, cells, strict=False) if c.lower() not in BLANKS}))
        if len(table) > _MOST_ROWS:
            raise UsageError(f"{sheet.path} has more than {_MOST_ROWS:,} rows, the most that a table may have")
    if not table:
        raise UsageError(f"{sheet.path} has a header but no rows" + ", only lines that start with #" * bool(comments))
    numbers = (cells.get(name, "") for _, cells in table for name in ("time_us", *_RATIO_COLUMNS))
    style = NumberStyle((_number_and_unit(text)[0].rstrip("% ") for text in numbers), header.delimiter)
    rows = [_RowReader(sheet, line, cells, style, scales).row(count) for count, (line, cells) in enumerate(table, 1)]

    unread = (title for title, name in zip(header.titles, names, strict=True) if name not in (*_COLUMNS, *_REMARKS))
    methods = dict.fromkeys(row.launch.method for row in rows)
    sheet.notes = [
        *listed("columns that were not read", map(quoted, filter(None, unread))),
        *listed("rows taken for comments, since they start with #", comments),
        *listed("methods taken to mean a warm L2", (quoted(text) for text in methods if l2_state(text) == "warm")),
    ]
    return rows


def has_table_header(sheet: Sheet) -> bool:
    header = sheet.header(_column_name, _COLUMNS)
    return header is not None and "family" in map(_column_name, header.titles)


def _column(title: str) -> tuple[str, float]:
    """The column's name, and the factor to its usual unit: `Time (ms)` is time_us, and 1000."""
    word = letters(title)
    for name, units in _UNITS.items():
        stem = name.partition("_")[0]
        if word.startswith(stem) and (unit := word.removeprefix(stem)) in units and tidy(title).lower() != "times":
            return name, units[unit]
    return next((name for name in _COLUMNS if name.replace("_", "") == word), word), 1


def _column_name(title: str) -> str:
    return _column(title)[0]


def _is_comment(cells: list[str], names: list[str]) -> bool:
    """An id such as #3 starts a row, not a comment."""
    return cells[0].startswith(("#", "```")) and not (names[0] == "id" and re.fullmatch(r"#\d+", cells[0]))


def _columns(sheet: Sheet, header: Header) -> tuple[list[str], dict[str, float]]:
    """Each column's name, and the factors of the units."""
    found = [*map(_column, header.titles)]
    # Beside a column in the usual unit, one in another unit is not read.
    found = [("", 1) if scale != 1 and (name, 1) in found else (name, scale) for name, scale in found]
    names = [name for name, _ in found]
    unknown = {name: title for name, title in zip(names, header.titles, strict=True) if name not in _COLUMNS}
    for name in _COLUMNS:
        if names.count(name) > 1:
            raise sheet.fault(header.line, f"the column {name} appears twice. Remove one")
        if name in names or name not in (*_REQUIRED, *_STEERING):
            continue
        spellings = [f"{name.partition('_')[0]}_{unit}" for unit in _UNITS.get(name, ())]
        by_unit = f" by its unit, as one of {', '.join(spellings)}" if spellings else ""
        close = difflib.get_close_matches(letters(name), unknown, n=1, cutoff=0.82)
        if name == "time_us":
            close += [word for word in unknown if word.startswith(("time", "duration", "latency"))]
        if close:
            there = quoted(unknown[close[0]])
            raise sheet.fault(header.line, f"there is no column {name}, but there is {there}. Rename it{by_unit}")
        if name in _REQUIRED:
            raise sheet.fault(header.line, f"there is no column {name}. A table needs {', '.join(_REQUIRED)}")
    return names, dict(found)


def _number_and_unit(text: str) -> tuple[str, str]:
    text = text.lower().replace("\u03bc", "u")
    number = text.rstrip("abcdefghijklmnopqrstuvwxyz")
    return number.rstrip(), text[len(number) :]


def _pairs(text: str) -> Pairs:
    """The pairs in text like `M=1, N = 2`. A bare word, such as `vendor`, has an empty value."""
    text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", re.sub(r"\s*([=:])\s*", r"\1", text.lower()))
    # Only a word's first colon can stand for `=`: the others belong to its value, as in kv_lens=300:400.
    words = (re.sub("[=:]", "=", word, count=1) for word in re.split(r"[\s,;]+", text) if word)
    pairs = [word.partition("=")[::2] for word in words]
    if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise ValueError(f"gives {repeated[0]} twice")
    return tuple(pairs)


class _RowReader:
    def __init__(
        self, sheet: Sheet, line: int, cells: dict[str, str], style: NumberStyle, scales: Mapping[str, float]
    ) -> None:
        self._sheet, self._line, self._cells, self._style, self._scales = sheet, line, cells, style, scales

    def row(self, count: int) -> Row:
        cells = self._cells
        for name in _REQUIRED:
            if name not in cells:
                is_wide = {FULL_WIDTH[","], FULL_WIDTH[";"]}.intersection(self._sheet.lines[self._line - 1])
                mend = ". The line has full-width commas or semicolons. Part its cells as the header does"
                raise self._fault(f"{name} has no value{mend * bool(is_wide)}")
        family = cells["family"]
        launch = Launch(
            family=family if ".py:" in family else family.lower(),
            device=self._cell("device", self._device) or "",
            dtype=cells.get("dtype", "").lower(),
            shape=self._cell("shape", _pairs) or (),
            schedule=self._cell("schedule", _pairs) or (),
            method=cells.get("method", "").lower(),
            cube_cores=self._cell("cube_cores", self._count),
            clock_mhz=self._cell("clock_mhz", self._clock),
            implementation=cells.get("implementation", "").lower(),
        )
        ratios = {name: self._cell(f"{name}_ratio", self._ratio) for name in RATIOS}
        return Row(
            id=cells.get("id", f"row {count}"),
            line=self._line,
            launch=launch,
            measured_us=self._cell("time_us", self._time) or 0,
            ratios={name: ratio for name, ratio in ratios.items() if ratio is not None},
            source=cells.get("source", ""),
            scored=self._cell("scored", self._truth) is not False,
        )

    def _fault(self, cause: str) -> UsageError:
        name = f" ({self._cells['id'][:60]})" if "id" in self._cells else ""
        return UsageError(f"{self._sheet.path}, line {self._line}{name}: {cause}")

    def _cell(self, column: str, parse: Callable[[str], T]) -> T | None:
        if column not in self._cells:
            return None
        try:
            return parse(self._cells[column])
        except ValueError as error:
            raise self._fault(f"{column} {quoted(self._cells[column])} {error}") from None

    def _device(self, text: str) -> str:
        beside = self._sheet.path.parent / text
        return str(beside) if text.lower().endswith(".toml") and os.path.isfile(beside) else text

    def _quantity(self, column: str, text: str, whole: bool = False) -> float:
        """A cell's own unit counts before that of its column."""
        number, unit = _number_and_unit(text)
        if unit and unit not in _UNITS[column]:
            raise ValueError(f"is not a number, alone or with one of the units {', '.join(_UNITS[column])}")
        scale = _UNITS[column].get(unit, self._scales[column])
        return self._style.read(number, whole=whole and scale == 1) * scale

    def _time(self, text: str) -> float:
        if (time_us := self._quantity("time_us", text)) <= 0:
            raise ValueError("must be above zero")
        if not SHORTEST_US <= time_us <= LONGEST_US:
            raise ValueError(f"must be from a nanosecond to {LONGEST_US / 1e6:,.0f} seconds. Check its unit")
        return time_us

    def _count(self, text: str) -> int:
        count = self._style.read(text)
        if count < 1 or not count.is_integer():
            raise ValueError("must be a whole number above zero")
        return int(count)

    def _clock(self, text: str) -> float:
        if (clock_mhz := self._quantity("clock_mhz", text, whole=True)) < 10:
            raise ValueError("is too low. Give it in MHz, such as 1800")
        return clock_mhz

    def _ratio(self, text: str) -> float:
        # A ratio never reaches the thousands, so either mark is the decimal one.
        ratio = NumberStyle((), ";").read(text.rstrip("% ")) / (100 if text.endswith("%") else 1)
        if not 0 <= ratio <= 1.05:  # profilers round a little past 1
            raise ValueError("must be from 0 to 1, or a percentage such as 85%")
        return ratio

    def _truth(self, text: str) -> bool:
        word = re.sub(r"[.,]0+$", "", text.lower())
        if word not in _TRUTHS:
            raise ValueError("must be 1 or 0")
        return _TRUTHS[word]
