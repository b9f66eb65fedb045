"""The timeline as one offline page: `page.html`, with its style, scripts and data inlined."""

import json
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from importlib import resources

from ..._files import StrPath, atomic_write
from ..._record.record import Record
from ..focus import leading_cores
from ..lanes import ITERATION_COLOURS, Cores, choose_cores, op_colours
from .data import Json, describe_run

_ROWS = 300_000  # by default, as many cores as fit in this
# They share one scope, and each uses only those before it.
_SCRIPTS = ("runs", "view", "paint", "layout", "links", "chart", "details", "source", "controls", "input", "main")


@dataclass(frozen=True)
class Page:
    """An HTML page. `str` gives its text, and a notebook shows it inline."""

    text: str
    height_px: int

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<timeline page, {len(self.text):,} characters>"

    def _repr_html_(self) -> str:
        # A frame of its own keeps each page's names, style and keys apart from the notebook's and from other pages'.
        frame = f'title="Timeline" sandbox="allow-scripts" style="width:100%;height:{self.height_px}px;border:0"'
        return f'<div><iframe {frame} srcdoc="{escape(self.text)}"></iframe></div>'


def timeline_page(records: Sequence[Record], path: StrPath | None, cores: Cores, names: Sequence[str] = ()) -> Page:
    """The runs one above the other. The page is written to `path`, if given."""
    if isinstance(cores, Iterator):
        cores = list(cores)  # it has to serve every run
    colours = op_colours(*records)
    runs: list[Json] = []
    for record, name in zip(records, names or _differences(records), strict=True):
        record.need_trace("a timeline")
        chosen = leading_cores(record, _ROWS // len(records)) if cores is None else choose_cores(record, cores, None)
        runs.append(describe_run(record, sorted(map(int, chosen)), colours) | {"name": name})
    data = {"runs": runs, "iterationColours": ITERATION_COLOURS, "checksum": zlib.crc32(json.dumps(runs).encode())}
    parts = {
        "STYLE": _asset("page.css"),
        "SCRIPT": "\n".join(_asset(f"{name}.js") for name in _SCRIPTS),
        # With every < escaped, no name can close the script element.
        "DATA": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    }
    text = re.sub("__(STYLE|SCRIPT|DATA)__", lambda match: parts[match[1]], _asset("page.html"))
    if path is not None:
        with atomic_write(path) as stream:
            stream.write(text.encode())
    lanes = sum(1 + sum(lane["core"] == run["focus"]["core"] for lane in run["lanes"]) for run in runs)
    return Page(text, min(max(330 + 24 * lanes, 520), 900))


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _differences(records: Sequence[Record]) -> list[str]:
    """For each run, the schedule keys that tell it from others of the same kernel and device."""
    names = []
    for record in records:
        peers = [r.schedule for r in records if (r.kernel, r.device.label) == (record.kernel, record.device.label)]
        keys = [key for key, value in record.schedule.items() if any(peer.get(key) != value for peer in peers)]
        names.append(" ".join(f"{key}={record.schedule[key]}" for key in keys))
    return names
