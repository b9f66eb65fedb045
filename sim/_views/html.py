"""The timeline as one offline page, and a run's summary for notebooks."""

import json
from dataclasses import dataclass
from html import escape
from importlib import resources

import numpy as np

from .._diagnostics import short_name
from .._engine import trace
from .._record.record import Record
from .lanes import ITERATION_COLOURS, PIPE_COLOURS, Cores, choose_cores, lay_out, op_colours, title
from .verdict import judge
from .waits import critical_rows, describe_wait

_PAGE_ROWS = 200_000  # by default, as many cores as fit in this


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
        frame = f'sandbox="allow-scripts" style="width:100%;height:{self.height_px}px;border:0"'
        return f'<div><iframe {frame} srcdoc="{escape(self.text)}"></iframe></div>'


def cores_within(record: Record, rows: int) -> int:
    """How many cores' worth of trace fits in about `rows` rows; at least one."""
    return max(1, rows * len(record.traced_cores) // max(len(record.rows), 1))


def timeline_page(record: Record, cores: Cores) -> Page:
    record.need_trace("a timeline")
    chosen = choose_cores(record, cores, cores_within(record, _PAGE_ROWS))
    lanes, colours = lay_out(record, chosen), op_colours(record)
    critical = np.isin(lanes.rows, critical_rows(record).rows)
    kinds: dict[tuple[int, int, int], int] = {}  # (instr, cause, via), which the tooltip describes
    tracks = []
    for lane, (core, unit, pipe) in enumerate(lanes.labels):
        rows = record.rows[lanes.rows[lanes.lane == lane]]
        tracks.append(
            {"core": core, "unit": unit, "pipe": pipe, "critical": critical[lanes.lane == lane].astype(int).tolist()}
            | {column: rows[column].tolist() for column in ("start", "end", "iteration")}
            | {"kind": [kinds.setdefault(key, len(kinds)) for key in rows[["instr", "cause", "via"]].tolist()]}
        )
    described = []
    for number, cause, via in kinds:
        instr = record.instrs[number]
        wait = describe_wait(record, cause, via, instr)
        described.append(
            {
                "op": instr.op,
                "colour": colours[instr.op],
                "where": f"{short_name(instr.file)}:{instr.line}",
                "source": instr.source,
                "bytes": instr.size_bytes,
                "reads": instr.reads,
                "writes": instr.writes,
                "waited": "" if cause == trace.PIPE else f"{wait.cause} {wait.what}".strip(),
            }
        )
    data = {"title": title(record), "verdict": judge(record).summary, "clockMhz": record.device.clock_mhz}
    data |= {"tracks": tracks, "kinds": described, "iterationColours": ITERATION_COLOURS}
    # With every < escaped, no name can close the script element.
    payload = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    template = resources.files(__package__).joinpath("timeline.html").read_text("utf-8")
    lanes_per_core = len(lanes.labels) // max(len(chosen), 1)
    return Page(template.replace("__DATA__", payload), 250 + 26 * lanes_per_core)


def summary_html(record: Record) -> str:
    bars = "".join(
        f'<tr><td style="text-align:left;padding:0 8px 0 0">{unit} {pipe}</td><td style="width:240px;padding:0">'
        f'<div style="width:{ratio:.1%};height:11px;background:{PIPE_COLOURS[pipe]}"></div></td>'
        f'<td style="padding:0 0 0 8px">{ratio:.0%}</td></tr>'
        for (unit, pipe), ratio in record.busy_ratios().items()
        if ratio >= 0.005 and unit != "vec1"
    )
    text = "\n".join(map(str, [judge(record), *record.diagnostics]))
    return (
        f"<div><b>{escape(record.kernel)} on {escape(record.device.name)}</b>: {record.cycles:,} cycles, "
        f"{record.time_us:,.2f} µs ({record.mode} mode)<table>{bars}</table>"
        f'<pre style="white-space:pre-wrap">{escape(text)}</pre></div>'
    )
