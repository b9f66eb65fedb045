"""A run's summary for notebooks."""

from html import escape

from .._record.record import Record
from .lanes import PIPE_COLOURS
from .verdict import judge


def summary_html(record: Record) -> str:
    bars = "".join(
        f'<tr><td style="text-align:left;padding:0 8px 0 0">{unit} {pipe}</td><td style="width:240px;padding:0">'
        f'<div style="width:{ratio:.1%};height:11px;background:{PIPE_COLOURS[pipe]}"></div></td>'
        f'<td style="padding:0 0 0 8px">{ratio:.0%}</td></tr>'
        for (unit, pipe), ratio in record.busy_ratios().items()
        if ratio >= 0.005 and unit != "vec1"
    )
    text = "\n".join(map(str, [*record.wrong_values, judge(record), *record.diagnostics]))
    return (
        f"<div><b>{escape(record.kernel)} on {escape(record.device.label)}</b>: {record.cycles:,} cycles, "
        f"{record.time_us:,.2f} µs ({record.mode} mode)<table>{bars}</table>"
        f'<pre style="white-space:pre-wrap">{escape(text)}</pre></div>'
    )
