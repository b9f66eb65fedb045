"""Reads kernel_details.csv and op_summary.csv, and gathers the launches of each distinct operator."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from statistics import median
from typing import NamedTuple

from ..._diagnostics import UsageError
from ..numbers import NumberStyle
from ..reader import LONGEST_US, SHORTEST_US, TIME_UNITS, has_table_header
from ..rows import RATIOS
from ..sheet import BLANKS, Header, Sheet, letters, listed, quoted, tidy

# Each column's titles in the releases of CANN and torch_npu, as `letters` leaves them.
_TITLES = {
    "type": "type optype operatortype kerneltype",
    "core": "acceleratorcore tasktype coretype",
    "input_shapes": "inputshapes inputshape",
    "input_types": "inputdatatypes inputdatatype inputdtypes",
    "input_formats": "inputformats inputformat",
    "output_shapes": "outputshapes outputshape",
    "output_types": "outputdatatypes outputdatatype outputdtypes",
    "output_formats": "outputformats outputformat",
    "name": "name opname kernelname",
    "duration": "duration taskduration",
    "blocks": "blockdim blocknum",
    "cube_time": "aicoretime aictime",
    "cube_cycles": "aictotalcycles aictotalcycle totalcycles",
    "vec_time": "aivtime",
    "vec_cycles": "aivtotalcycles aivtotalcycle",
    "cube_mac": "aicmacratio aiccuberatio macratio macexeratio",
    "cube_mte1": "aicmte1ratio mte1ratio mte1exeratio",
    "cube_mte2": "aicmte2ratio mte2ratio mte2exeratio",
    "cube_fix": "aicfixpiperatio fixpiperatio fixpipeexeratio",
    "vec_vec": "aivvecratio vecratio vecexeratio",
    "vec_mte2": "aivmte2ratio",
    "vec_mte3": "aivmte3ratio mte3ratio mte3exeratio",
}
_COLUMNS = {title: column for column, titles in _TITLES.items() for title in titles.split()}
_TIMES = ("duration", "cube_time", "vec_time")
_SIGNATURE, _FIGURES = list(_TITLES)[:8], list(_TITLES)[8:]  # what makes an operator distinct, and the rest
_TELLING = ("core", "input_shapes", "blocks", "cube_cycles", "vec_cycles")  # no table typed by hand has these
_SAMPLE = 200  # rows that show which mark is the decimal one


class Signature(NamedTuple):
    """The cells that all launches of one operator share."""

    type: str
    core: str
    input_shapes: str
    input_types: str
    input_formats: str
    output_shapes: str
    output_types: str
    output_formats: str


@dataclass(frozen=True)
class Operator:
    id: str
    name: str  # of its first launch
    line: int  # the same
    signature: Signature
    times_us: list[float]
    figures: Mapping[str, float]  # the counters of its median launch, by their keys in `_TITLES`

    @property
    def measured_us(self) -> float:
        return median(self.times_us)

    @property
    def total_us(self) -> float:
        return sum(self.times_us)

    @property
    def ratios(self) -> dict[str, float]:
        """The kind of core that did not run has zeros, which are no measurements. The cube's MTE2 hides the other."""
        found: dict[str, float] = {}
        for side, pipes in (("vec", ("mte2", "mte3", "vec")), ("cube", ("mac", "mte1", "mte2", "fix"))):
            own = {pipe: ratio for pipe in pipes if (ratio := self.figures.get(f"{side}_{pipe}", 2)) <= 1.05}
            found |= own if any(own.values()) else {}
        return {pipe: found[pipe] for pipe in RATIOS if pipe in found}

    @property
    def side(self) -> str:
        """The kind of core that its blocks count."""
        if kind := letters(self.signature.core):
            return "vec" if "vector" in kind or "aiv" in kind else "cube"
        return "vec" if self.figures.get("vec_time") and not self.figures.get("cube_time") else "cube"

    @property
    def cores(self) -> int:
        """The whole cores that its blocks would fill; 0 if the export does not say."""
        return math.ceil(self.figures.get("blocks", 0) / (2 if self.side == "vec" else 1))


def _column(title: str) -> tuple[str, float]:
    """The column's name, and for a time the factor to microseconds."""
    word = letters(title)
    for unit, scale in TIME_UNITS.items():
        if word.endswith(unit) and (name := _COLUMNS.get(word.removesuffix(unit), "")) in _TIMES:
            return name, scale
    return _COLUMNS.get(word, ""), 1


def export_header(sheet: Sheet) -> Header | None:
    """None unless the file is one that msprof wrote."""
    header = sheet.header(lambda title: _column(title)[0], _TITLES)
    is_telling = header and any(_column(title)[0] in _TELLING for title in header.titles)
    return header if is_telling and not has_table_header(sheet) else None


def read_operators(sheet: Sheet, header: Header) -> list[Operator]:
    """In the order of their first launches."""
    places, scales = _places(sheet, header)
    width = len(header.titles)  # the place of a blank cell, which stands for each column that is absent
    signature_of, figures_of = (itemgetter(*(places.get(n, width) for n in names)) for names in (_SIGNATURE, _FIGURES))
    written: dict[tuple[str, ...], list[tuple[int, tuple[str, ...]]]] = defaultdict(list)
    for line, cells in sheet.records(header):
        cells[width:] = []
        cells += [""] * (width + 1 - len(cells))
        if "type" not in places or cells[places["type"]].strip().lower() in BLANKS:
            key = _type_in(cells[places.get("name", width)]), *signature_of(cells)[1:]
        else:
            key = signature_of(cells)
        if not cells[0].startswith("#"):
            written[key].append((line, figures_of(cells)))

    sample = islice((figures for group in written.values() for _, figures in group), _SAMPLE)
    style = NumberStyle((tidy(text) for figures in sample for text in figures[1:]), header.delimiter)
    launches: dict[Signature, list[tuple[float, int, tuple[str, ...]]]] = defaultdict(list)
    untimed = []
    for key, group in written.items():
        signature = Signature(tidy(key[0]), *(tidy(cell).upper() for cell in key[1:]))
        is_launch = signature.type.lower() not in (*BLANKS, "total", "sum")
        for line, figures in group:
            if time_us := is_launch and _duration(sheet, line, figures[1], style) * scales["duration"]:
                if not SHORTEST_US <= time_us <= LONGEST_US:
                    raise sheet.fault(line, f"the duration {quoted(figures[1])} is impossible. Check its unit")
                launches[signature].append((time_us, line, figures))
            elif not _column(figures[1])[0]:  # the header again, where files were joined, is no launch
                untimed.append(line)
    if not launches:
        raise UsageError(f"{sheet.path} is an msprof export, but it has no launch with a duration")
    sheet.notes = listed("lines with no operator or no duration, which were left out", map(str, sorted(untimed)))

    operators, counts = [], Counter[str]()
    for signature, timed in launches.items():
        counts[signature.type] += 1
        _, line, (name, *_) = min(timed, key=itemgetter(1))
        counters = _counters(sorted(timed)[(len(timed) - 1) // 2][2], style, scales)
        label = f"{signature.type[:60]}#{counts[signature.type]}"
        operators.append(Operator(label, tidy(name), line, signature, [launch[0] for launch in timed], counters))
    return operators


def _places(sheet: Sheet, header: Header) -> tuple[dict[str, int], dict[str, float]]:
    places, scales = {}, {}
    for place, (name, scale) in enumerate(map(_column, header.titles)):
        if name and name not in places:
            places[name], scales[name] = place, scale
    if "duration" not in places or not {"type", "name"} & {*places}:
        raise UsageError(
            f"{sheet.path} is an msprof file, but not a list of kernels with their durations. "
            "Give kernel_details.csv or op_summary_*.csv"
        )
    if "input_shapes" not in places:
        raise UsageError(
            f"{sheet.path} is an msprof export with no column Input Shapes. "
            "Give kernel_details.csv or op_summary_*.csv, from a profile at level 1 or above"
        )
    return places, scales


def _type_in(name: str) -> str:
    """aclnnMatmul_MatMulV3Common_MatMulV3 ends in its type, and Default/network/MatMul-op12 nearly does."""
    name = name.strip().rpartition("/")[2]
    return name.rpartition("_")[2] if name.startswith("aclnn") else re.sub(r"(-op|_|(?<![V\d]))\d{1,9}$", "", name)


def _duration(sheet: Sheet, line: int, text: str, style: NumberStyle) -> float:
    """Zero if the line has none."""
    try:
        return style.read(text := tidy(text))
    except ValueError as error:
        if text.lower() in BLANKS or _column(text)[0]:
            return 0
        raise sheet.fault(line, f"the duration {quoted(text)} {error}") from None


def _counters(cells: Iterable[str], style: NumberStyle, scales: Mapping[str, float]) -> dict[str, float]:
    """Those that were collected."""
    found = {}
    for name, text in islice(zip(_FIGURES, map(tidy, cells), strict=True), 2, None):
        try:
            value = style.read(text.rstrip("% "), whole=name.endswith("cycles")) / (100 if text.endswith("%") else 1)
        except ValueError:
            continue
        if 0 <= value < 1e18:
            found[name] = value * scales[name]
    return found
