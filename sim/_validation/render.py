"""Validations and calibrations as text for a terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from .calibrate import Calibration
from .report import ORDER_MARGIN, Comparison, Skipped, Summary, Validation
from .rows import KINDS

_NOTABLE_ERROR = 0.15


def _table(headers: Sequence[str], rows: Iterable[Sequence[str | Text]], words: Sequence[str]) -> Table:
    """Columns named in `words` are set left and may wrap; the others hold numbers."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for header in headers:
        is_text = header in words
        table.add_column(header, justify="left" if is_text else "right", no_wrap=not is_text, overflow="fold")
    for row in rows:
        table.add_row(*(Text(cell) if isinstance(cell, str) else cell for cell in row))
    return table


def _figure(value: float | None, spec: str) -> str:
    return "" if value is None else format(value, spec)


def _row(compared: Comparison) -> list[str | Text]:
    row = compared.row
    return [
        row.id if row.scored else f"{row.id} (not scored)",
        f"{row.measured_us:,.1f}",
        f"{compared.prediction.time_us:,.1f}",
        "{:,.1f} to {:,.1f}".format(*compared.prediction.range_us),
        Text(f"{compared.error:+.1%}", "yellow" if abs(compared.error) > _NOTABLE_ERROR else ""),
    ]


def _ratios(rows: Sequence[Comparison]) -> list[RenderableType]:
    listed = [
        (row.row.id, "  ".join(f"{name}\xa0{theirs:.2f}/{ours:.2f}" for name, (theirs, ours) in row.ratios.items()))
        for row in rows
        if row.ratios
    ]
    headers = ("row", "pipe ratios, measured/predicted")
    return [_table(headers, listed, headers)] if listed else []


def _summary(family: str, arch: str, summary: Summary) -> list[str]:
    errors = _figure(summary.mean_error, ".1%"), _figure(summary.max_error, ".1%")
    return [family, arch, str(summary.rows), *errors, _figure(summary.mean_ratio_error, ".3f")]


def _skipped(rows: Sequence[Skipped]) -> list[RenderableType]:
    headers = ("line", "row left out", "reason")
    return [_table(headers, ((str(row.line), row.id, reason) for row, reason in rows), headers[1:])] if rows else []


def _families(kind: str, part: Validation) -> Table:
    families = [_summary(*key, summary) for key, summary in part.families.items()]
    headers = (KINDS[kind], "arch", "rows", "mean error", "worst", "ratio error")
    return _table(headers, [*families, _summary("all", "", part.summary)], headers[:2])


def render_validation(report: Validation) -> RenderableType:
    parts = [
        _table(("row", "measured us", "predicted us", "range us", "error"), map(_row, report.rows), ["row"]),
        *_ratios(report.rows),
        *_skipped(report.skipped),
        *(_families(*entry) for entry in report.parts.items()),
    ]
    if scored := report.scored:
        parts.append(Text(f"Measured within the range: {sum(row.in_range for row in scored)} of {len(scored)} rows."))
    if pairs := len(report.pairs):
        right = pairs - len(report.misordered)
        parts.append(Text(f"Schedules over {ORDER_MARGIN - 1:.0%} apart: {right} of {pairs} pairs in the right order."))
        parts += [Text(f"  wrong: {fast.row.id} is faster than {slow.row.id}") for fast, slow in report.misordered]
    if report.skipped:
        parts.append(Text(f"Left out: {len(report.skipped)} of {len(report.skipped) + len(report.rows)} rows."))
    return Group(*parts)


def render_calibration(fit: Calibration) -> RenderableType:
    def note(after: float, low: float, high: float, rows: int) -> str:
        return "no row feels it" if not rows else "" if low < after < high else "at its bound"

    keys = [
        (key, f"{before:g}", f"{after:g}", f"{low:g} to {high:g}", str(rows), note(after, low, high, rows))
        for key, before, after, low, high, rows in fit.keys
    ]
    held_out = "" if fit.cross_validated_error is None else f", {fit.cross_validated_error:.1%} cross-validated"
    return Group(
        *_skipped(fit.skipped),
        _table(("key", "before", "after", "bounds", "rows", ""), keys, ["key", ""]),
        Text(f"Mean error on {fit.rows} rows: {fit.error_before:.1%} before, {fit.error_after:.1%} after{held_out}."),
        *([Text(f"Wrote {fit.out}. Use it with --device {fit.out}")] if fit.out else []),
    )
