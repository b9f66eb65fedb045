"""The pipe timeline, drawn with matplotlib."""

from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter
from matplotlib.transforms import ScaledTranslation
from numpy.typing import NDArray

from .._diagnostics import UsageError, unknown_name
from .._files import StrPath
from .._record.record import Record
from .figures import axes_for, finish, new_figure, plain
from .focus import focus, full_window
from .lanes import ITERATION_COLOURS, Cores, Lanes, choose_cores, lay_out, op_colours, title
from .waits import WAIT_COLOURS, critical_rows, idle_before, row_waits

WIDTH = 12.0
_LANE_INCHES = 0.27
_UNIT_GAP = 0.5  # lanes
_LAUNCH_SHARE = 1.0  # of the trace's width, at most


@dataclass(frozen=True, kw_only=True)
class Style:
    """See `Result.plot_timeline`."""

    unit: str = "cycles"
    color: str = "op"
    stalls: bool = False
    critical_path: bool = False

    def __post_init__(self) -> None:
        if self.unit not in ("cycles", "us"):
            raise unknown_name("time unit", self.unit, ("cycles", "us"))
        if self.color not in ("op", "iteration"):
            raise unknown_name("colouring", self.color, ("op", "iteration"))

    def cycles_per_unit(self, record: Record) -> float:
        return record.device.clock_mhz if self.unit == "us" else 1.0


def height_for(lanes: int) -> float:
    return 1.25 + _LANE_INCHES * lanes


def _boxes(left: NDArray[Any], right: NDArray[Any], middle: NDArray[Any], height: float) -> Any:
    top, bottom = middle - height / 2, middle + height / 2
    return np.stack([left, top, left, bottom, right, bottom, right, top], axis=1).reshape(-1, 4, 2)


def _lane_positions(ax: Axes, lanes: Lanes) -> NDArray[np.float64]:
    """Spaces the units apart, shades and names each, and labels the pipes."""
    positions: list[float] = []
    many_cores = len({label[0] for label in lanes.labels}) > 1
    for number, ((core, unit), members) in enumerate(groupby(lanes.labels, lambda label: label[:2])):
        first = len(positions) + number * _UNIT_GAP
        positions += [first + offset for offset in range(len(list(members)))]
        ax.axhspan(first - 0.55, positions[-1] + 0.55, color="#f1f3f5", linewidth=0, zorder=0)
        name = f"core {core}\n{unit}" if many_cores else unit
        spot = (0, (first + positions[-1]) / 2)
        ax.annotate(name, spot, (-46, 0), ("axes fraction", "data"), "offset points", ha="right", va="center",
                    weight="bold", size=9)  # fmt: skip
    ax.set_yticks(positions, [label[2] for label in lanes.labels], size=9)
    ax.set_ylim(max(positions, default=0) + 0.7, -0.7)
    ax.tick_params(axis="y", length=0)
    ax.spines[["top", "right", "left"]].set_visible(False)
    return np.array(positions)


def _colours(record: Record, rows: NDArray[np.void], style: Style) -> tuple[NDArray[Any], list[Any]]:
    if style.color == "iteration":
        palette = to_rgba_array([*ITERATION_COLOURS, "#868e96"])
        count = len(ITERATION_COLOURS)
        wraps = int(rows["iteration"].max(initial=0)) >= count
        codes = np.where(rows["iteration"] < 0, count, rows["iteration"] % count)
        labels = [*(f"iteration {i}" + f", {i + count}, …" * wraps for i in range(count)), "outside the loop"]
        return palette[codes], [Patch(color=palette[code], label=labels[code]) for code in np.unique(codes)]
    by_op = op_colours(record)
    colours = to_rgba_array([by_op.get(instr.op, "black") for instr in record.instrs] or "black")[rows["instr"]]
    odd = (rows["iteration"] > 0) & (rows["iteration"] % 2 == 1)
    colours[odd, :3] += (1 - colours[odd, :3]) * 0.45
    shown = {record.instrs[number].op for number in np.unique(rows["instr"])}
    legend = [Patch(color=colour, label=plain(op)) for op, colour in by_op.items() if op in shown]
    return colours, legend + [Patch(color="none", label="pale: odd iterations")] * bool(odd.any())


def _draw_stalls(
    ax: Axes, record: Record, lanes: Lanes, positions: NDArray[Any], end_cycle: float, scale: float
) -> list[Any]:
    rows, idle = record.rows[lanes.rows], idle_before(record)[lanes.rows]
    shown = (idle > 0) & (rows["start"] - idle < end_cycle)
    start, (waits, place) = rows["start"][shown], row_waits(record, rows[shown])
    gaps = _boxes((start - idle[shown]) / scale, start / scale, positions[lanes.lane[shown]], 0.2)
    kinds = [wait.kind if wait.kind in WAIT_COLOURS else "issue" for wait in waits]
    faces = [WAIT_COLOURS[kinds[number]] for number in place]
    ax.add_collection(PolyCollection(gaps, facecolors=faces, linewidths=0), autolim=False)
    return [Line2D([], [], color=c, lw=3, label=f"waits: {kind}") for kind, c in WAIT_COLOURS.items() if kind in kinds]


def draw(ax: Axes, record: Record, cores: list[int], window: tuple[float, float], style: Style) -> list[Any]:
    """Draws the rows of `cores` within `window`, which is in cycles. Returns the legend's entries."""
    lanes, scale = lay_out(record, cores, *window), style.cycles_per_unit(record)
    positions = _lane_positions(ax, lanes)
    rows, y = record.rows[lanes.rows], positions[lanes.lane]
    start, end = rows["start"] / scale, rows["end"] / scale
    colours, legend = _colours(record, rows, style)
    # A white edge separates neighbours, but would hide a bar that is only a pixel or two wide.
    wide = (rows["end"] - rows["start"]) * 250 > window[1] - window[0]
    bars = PolyCollection(_boxes(start, end, y, 0.78), facecolors=colours, edgecolors="white", linewidths=wide * 0.4)
    ax.add_collection(bars, autolim=False)
    if style.stalls:
        # A wait can lie in the window although the row that ends it does not.
        legend += _draw_stalls(ax, record, lay_out(record, cores, window[0]), positions, window[1], scale)
    if style.critical_path:
        on_path = np.flatnonzero(np.isin(lanes.rows, critical_rows(record).rows))
        on_path = on_path[np.argsort(end[on_path])]
        points = np.stack([start[on_path], y[on_path], end[on_path], y[on_path]], axis=1).reshape(-1, 2)
        ax.add_collection(LineCollection([points], colors="black", linewidths=1.1), autolim=False)
        legend.append(Line2D([], [], color="black", lw=1.1, label="critical path"))
    ax.set_xlim(window[0] / scale, max(window[1], window[0] + 1) / scale)
    ax.set_xlabel("µs" if style.unit == "us" else "cycles", size=9, labelpad=1)
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    ax.tick_params(axis="x", labelsize=9)
    return legend


def add_legend(ax: Axes, handles: list[Any]) -> None:
    if handles:
        unique = list({handle.get_label(): handle for handle in handles}.values())
        columns = len(unique) if len(unique) <= 11 else 8
        below = ax.transAxes + ScaledTranslation(0, -26 / 72, ax.figure.dpi_scale_trans)
        ax.legend(handles=unique, loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=below, ncols=columns,
                  frameon=False, fontsize=8, handlelength=1.2, columnspacing=1.2)  # fmt: skip


def _draw_launch(ax: Axes, record: Record, style: Style, room_cycles: float | None = None) -> None:
    """A band before cycle 0. Without `room_cycles` to draw it in, a long launch is cut short, and says so."""
    if record.kept.start_cycle or not record.launch_us:
        return
    scale, end = style.cycles_per_unit(record), float(ax.get_xlim()[1])
    launch = record.launch_us * record.device.clock_mhz / scale
    width = min(launch, _LAUNCH_SHARE * end) if room_cycles is None else launch
    ax.axvspan(-width, 0, facecolor="white", edgecolor="#ced4da", hatch="//", linewidth=0.5, zorder=1)
    ax.set_xlim(-width if room_cycles is None else -room_cycles / scale, end)
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}" * int(value >= 0)))
    if width > 0.015 * end:
        text = f"launch, {record.launch_us:.1f} µs" + " (cut short)" * (width < launch)
        ax.text(-width / 2, 0.5, text, transform=ax.get_xaxis_transform(), ha="center", va="center", size=8,
                rotation=90 * (width < 0.2 * end), bbox={"color": "white", "pad": 1})  # fmt: skip


def _heading(record: Record, cores: list[int]) -> str:
    which = f", core {cores[0]}" if len(cores) == 1 else ""
    return f"{plain(title(record))}{which}. The launch takes {record.launch_us:.1f} µs"


def _window_cycles(record: Record, window: Any, style: Style) -> tuple[float, float]:
    whole, scale = full_window(record), style.cycles_per_unit(record)
    try:
        start, end = (
            edge if given is None or np.isinf(given) else float(given) * scale
            for given, edge in zip(window, whole, strict=True)
        )
    except (TypeError, ValueError):
        start = end = 0
    if not (start < end and start < whole[1] and end > whole[0]):
        raise UsageError(
            f"window must be (start, end) in {style.unit}, and overlap the trace's {whole[0] / scale:,.10g} to "
            f"{round(whole[1] / scale, 2):,.10g}. It is {window!r}"
        )
    return start, end


def plot_timeline(
    record: Record,
    path: StrPath | None,
    cores: Cores,
    window: tuple[float | None, float | None] | None,
    style: Style,
    ax: Axes | None,
) -> Figure:
    record.need_trace("a timeline")
    chosen = choose_cores(record, _default_cores(record) if cores is None else cores, 1)
    height = height_for(len(lay_out(record, chosen).labels))
    _, span, is_whole = focus(record, chosen[0] if chosen else None)
    heading = _heading(record, chosen)
    if window is not None:
        span, is_whole = _window_cycles(record, window, style), False
    elif not is_whole and ax is None:
        top, ax = new_figure(WIDTH, 2 * height).subplots(2)
        draw(top, record, chosen, full_window(record), replace(style, stalls=False))
        _draw_launch(top, record, style)
        top.axvspan(*np.divide(span, style.cycles_per_unit(record)), fill=False, edgecolor="black", lw=1.2, zorder=3)
        top.set_title(heading, loc="left", size=11)
        heading = "The framed stretch"
    elif not is_whole:
        heading += ". A typical stretch"
    ax = axes_for(ax, WIDTH, height + 0.3)
    add_legend(ax, draw(ax, record, chosen, span, style))
    if is_whole:
        _draw_launch(ax, record, style)
    ax.set_title(heading, loc="left", size=11)
    return finish(ax, path)


def _default_cores(record: Record) -> list[int] | None:
    return [focus(record).core] if len(record.rows) else None


def plot_stacked(records: list[Record], path: StrPath | None, color: str = "op") -> Figure:
    """The core that ends last in each run, one above the other on one axis of microseconds."""
    style = Style(unit="us", color=color)
    cores = [choose_cores(record, _default_cores(record), 1) for record in records]
    heights = [height_for(len(lay_out(r, c).labels)) for r, c in zip(records, cores, strict=True)]
    figure = new_figure(WIDTH, sum(heights))
    axes = figure.subplots(len(records), squeeze=False, height_ratios=heights)[:, 0]
    end_us = max(full_window(record)[1] / record.device.clock_mhz for record in records)
    launch_us = max(record.launch_us for record in records)
    for ax, record, chosen in zip(axes, records, cores, strict=True):
        add_legend(ax, draw(ax, record, chosen, (0, end_us * record.device.clock_mhz), style))
        _draw_launch(ax, record, style, launch_us * record.device.clock_mhz)
        ax.set_title(_heading(record, chosen), loc="left", size=11)
    return finish(axes[0], path)
