"""Reads a table of measurements, however it was typed or saved. docs/validation.md describes the format."""

import csv
import difflib
import io
import re
import unicodedata
from collections.abc import Callable, Iterator
from importlib import resources
from pathlib import Path
from typing import TypeVar

from .._diagnostics import UsageError
from .._files import StrPath, read_text
from .numbers import NumberStyle
from .rows import RATIOS, Launch, Pairs, Row

FORMAT_VERSION = 1
_REQUIRED = ("family", "shape", "time_us")
_STEERING = ("device", "dtype", "schedule", "method", "cube_cores", "clock_mhz")  # a typo here would change the result
_RATIO_COLUMNS = tuple(f"{name}_ratio" for name in RATIOS)
_COLUMNS = ("id", "scored", "source", *_REQUIRED, *_STEERING, *_RATIO_COLUMNS)
_BLANKS = {"", "-", "--", "\u2013", "\u2014", "n/a", "na", "#n/a", "nan", "null", "none", "?", "\\n"}
_TRUTHS = dict.fromkeys(("1", "true", "yes", "y"), True) | dict.fromkeys(("0", "false", "no", "n"), False)
_DELIMITERS = ",;\t|"

T = TypeVar("T")
_Record = tuple[int, list[str]]  # the line where it starts, and its cells


def published_path() -> Path:
    return Path(str(resources.files(__package__))) / "published.csv"


def read_rows(path: StrPath | None = None) -> list[Row]:
    """The rows of a CSV file, or the published ones. A fault raises UsageError with its line and cause."""
    file = published_path() if path is None else Path(path)
    text = read_text(file)
    if "\0" in text or text.startswith("PK\3\4"):
        raise UsageError(f"{file} is not a text file. Save the sheet as CSV")
    if (version := re.search(r'^"?#\s*format\s*=\s*(\d+)', text, re.I | re.M)) and int(version[1]) != FORMAT_VERSION:
        raise UsageError(f"{file} has format {version[1]}; this ascendsim reads format {FORMAT_VERSION}")
    lines = io.StringIO(text).readlines()
    start, delimiter, header = _find_header(lines, file)
    table = [
        (line, _by_column(cells, header, f"{file}, line {line}"))
        for line, cells in _records(lines, start + 1, delimiter, file)
        if any(cells) and not _is_comment(cells, header) and [*map(_column_name, cells)] != header
    ]
    if not table:
        raise UsageError(f"{file} has a header but no rows")
    numbers = (cells.get(name, "").rstrip("% ") for _, cells in table for name in ("time_us", *_RATIO_COLUMNS))
    style = NumberStyle(numbers, delimiter)
    return [_RowReader(file, line, cells, style).row(count) for count, (line, cells) in enumerate(table, 1)]


def _tidy(cell: str) -> str:
    visible = (char for char in unicodedata.normalize("NFKC", cell) if unicodedata.category(char) != "Cf")
    return " ".join("".join(visible).split())


def _column_name(cell: str) -> str:
    """Only letters and digits count, so `Time (µs)` is time_us."""
    letters = re.sub("[^a-z0-9]", "", _tidy(cell).lower().replace("\u03bc", "u"))
    return next((name for name in _COLUMNS if name.replace("_", "") == letters), letters)


def _is_comment(cells: list[str], header: list[str]) -> bool:
    """An id such as #3 starts a row, not a comment."""
    return cells[0].startswith(("#", "```")) and not (header[0] == "id" and re.fullmatch(r"#\d+", cells[0]))


def _find_header(lines: list[str], file: Path) -> tuple[int, str, list[str]]:
    """The index of the line that names the most columns, its delimiter and its names."""
    candidates = [
        (index, delimiter, [_column_name(cell) for cell in line.split(delimiter)])
        for index, line in enumerate(lines[:100])
        for delimiter in _DELIMITERS
        if not re.match(r'"?#\s', line)
    ]
    index, delimiter, header = max(candidates, key=lambda c: len({*c[2]} & {*_COLUMNS}), default=(0, ",", []))
    if len({*header} & {*_COLUMNS}) < 2:
        raise UsageError(f"{file} has no header row. It needs the columns {', '.join(_REQUIRED)}")
    header = [*map(_column_name, next(csv.reader([lines[index]], delimiter=delimiter, skipinitialspace=True)))]
    where, unknown = f"{file}, line {index + 1}", [name for name in header if name not in _COLUMNS]
    for name in _COLUMNS:
        if header.count(name) > 1:
            raise UsageError(f"{where}: the column {name} appears twice. Remove one")
        if name in header or name not in (*_REQUIRED, *_STEERING):
            continue
        if close := difflib.get_close_matches(name.replace("_", ""), unknown, n=1, cutoff=0.82):
            raise UsageError(f"{where}: there is no column {name}, but there is {close[0]!r}. Rename it")
        if name in _REQUIRED:
            raise UsageError(f"{where}: there is no column {name}. A table needs {', '.join(_REQUIRED)}")
    return index, delimiter, header


def _records(lines: list[str], start: int, delimiter: str, file: Path) -> Iterator[_Record]:
    # Spaces after a closing quote are harmless, but a quote left open would swallow the rows below it.
    closed = (re.sub(rf'" +(?=[{delimiter}]|$)', '"', line) for line in lines[start:])
    reader = csv.reader(closed, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            yield line, [*map(_tidy, cells)]
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise UsageError(f"{file}, line {line}: {error}. Check its quotes") from None


def _by_column(cells: list[str], header: list[str], where: str) -> dict[str, str]:
    if any(cells[len(header) :]):
        raise UsageError(
            f"{where} has {len(cells)} cells, but the header has {len(header)}. "
            "Put quotes around a cell that holds the separator, such as a number with a decimal comma"
        )
    return {name: cell for name, cell in zip(header, cells, strict=False) if cell.lower() not in _BLANKS}


def _pairs(text: str) -> Pairs:
    """The pairs in text like `M=1, N = 2`. A bare word, such as `vendor`, has an empty value."""
    text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", re.sub(r"\s*([=:])\s*", r"\1", text.lower()))
    # Only a word's first colon can stand for `=`: the others belong to its value, as in kv_lens=300:400.
    words = (re.sub("[=:]", "=", word, count=1) for word in re.split(r"[\s,;]+", text) if word)
    pairs = [word.partition("=")[::2] for word in words]
    keys = [key for key, _ in pairs]
    if repeated := [key for key in keys if keys.count(key) > 1]:
        raise ValueError(f"gives {repeated[0]} twice")
    return tuple(pairs)


class _RowReader:
    def __init__(self, file: Path, line: int, cells: dict[str, str], style: NumberStyle) -> None:
        self._file, self._line, self._cells, self._style = file, line, cells, style

    def row(self, count: int) -> Row:
        cells = self._cells
        for name in _REQUIRED:
            if name not in cells:
                raise self._fault(f"{name} has no value")
        launch = Launch(
            family=cells["family"].lower(),
            device=self._cell("device", self._device) or "",
            dtype=cells.get("dtype", "").lower(),
            shape=self._cell("shape", _pairs) or (),
            schedule=self._cell("schedule", _pairs) or (),
            method=cells.get("method", "").lower(),
            cube_cores=self._cell("cube_cores", self._count),
            clock_mhz=self._cell("clock_mhz", self._clock),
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
        name = f" ({self._cells['id']})" if "id" in self._cells else ""
        return UsageError(f"{self._file}, line {self._line}{name}: {cause}")

    def _cell(self, column: str, parse: Callable[[str], T]) -> T | None:
        if column not in self._cells:
            return None
        try:
            return parse(self._cells[column])
        except ValueError as error:
            raise self._fault(f"{column} {self._cells[column]!r} {error}") from None

    def _device(self, text: str) -> str:
        beside = self._file.parent / text
        return str(beside) if text.lower().endswith(".toml") and beside.is_file() else text

    def _time(self, text: str) -> float:
        if (time_us := self._style.read(re.sub(r"\s*[u\u03bc]s$", "", text.lower()))) <= 0:
            raise ValueError("must be above zero")
        return time_us

    def _count(self, text: str) -> int:
        count = self._style.read(text)
        if count < 1 or not count.is_integer():
            raise ValueError("must be a whole number above zero")
        return int(count)

    def _clock(self, text: str) -> float:
        if (clock_mhz := self._style.read(text, whole=True)) < 10:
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
