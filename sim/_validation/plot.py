"""The picture of a validation."""

from itertools import cycle
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from .._diagnostics import UsageError
from .._files import StrPath, atomic_write
from .._views.fonts import make_legible
from .report import Validation
from .rows import KINDS

# Distinct to colour-blind readers too.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#882255", "#999933")
_BAND = 0.1
_LABELLED = 3


def _draw(times: Axes, errors: Axes, report: Validation, colours: dict[str, str], title: str) -> None:
    rows, summary = report.scored, report.summary
    markers = dict(zip(sorted({arch for _, arch in report.families}, reverse=True), cycle("o^sD"), strict=False))
    for (family, arch), group in report.families.items():
        members = [row for row in rows if (row.row.launch.family, row.device.arch) == (family, arch)]
        measured = [row.row.measured_us for row in members]
        label = f"{family}, {arch}: {group.mean_error:.1%} on {group.rows}"
        for axes, values in ((times, [m.prediction.time_us for m in members]), (errors, [m.error for m in members])):
            axes.plot(measured, values, markers[arch], color=colours[family], alpha=0.75, markersize=5.5, label=label)

    every = [time for row in rows for time in (row.row.measured_us, row.prediction.time_us)] or [1.0]
    span = min(every) / 2, max(every) * 2
    times.plot(span, span, color="0.4", linewidth=0.8, zorder=0)
    times.set(xscale="log", yscale="log", xlim=span, ylim=span, ylabel="predicted time (µs)")
    if rows:
        times.set_title(f"{title}: mean error {summary.mean_error:.1%} on {summary.rows}")
        for entry in times.legend(loc="upper left", frameon=False, fontsize=9).get_texts():
            entry.set_parse_math(False)

    errors.axhspan(-_BAND, _BAND, color="0.92", zorder=0)
    errors.axhline(0, color="0.4", linewidth=0.8, zorder=1)
    errors.set(xlabel="measured time (µs)", ylabel=f"error (band: ±{_BAND:.0%})")
    errors.yaxis.set_major_formatter(PercentFormatter(1))
    errors.margins(y=0.12)
    for axes in (times, errors):
        axes.grid(color="0.88", linewidth=0.5)
    if worst := sorted(rows, key=lambda row: -abs(row.error))[:_LABELLED]:
        listed = "\n".join(f"{row.row.id}  {row.error:+.0%}" for row in worst)
        times.text(0.98, 0.03, f"Worst rows\n{listed}", transform=times.transAxes, ha="right", size=9, parse_math=False)


def plot_validation(report: Validation, path: StrPath | None) -> Figure:
    """A column for each kind of row."""
    parts = report.parts or {"known": report}
    figure = Figure(figsize=(7 * len(parts), 8.5), dpi=130, layout="constrained")
    grid = figure.subplots(2, len(parts), sharex="col", height_ratios=(2.2, 1), squeeze=False)
    colours = dict(zip(sorted({family for family, _ in report.families}), cycle(_COLOURS), strict=False))
    for (times, errors), (name, part) in zip(grid.T, parts.items(), strict=True):
        _draw(times, errors, part, colours, KINDS[name].capitalize())
    make_legible(figure)
    if path is not None:
        kind = Path(path).suffix.lstrip(".").lower() or "png"
        if kind not in figure.canvas.get_supported_filetypes():
            raise UsageError(f"cannot write a plot as {path}. Use .png, .svg or .pdf")
        with atomic_write(path) as stream:
            figure.savefig(stream, format=kind)
    return figure
