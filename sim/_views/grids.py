"""The picture of a sweep: lines for one key, a heat map for two."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from .._files import StrPath
from .figures import finish, new_figure, plain

Row = Mapping[str, Any]
Axis = tuple[str, ...]  # keys that move together
Values = Sequence[tuple[Any, ...]]
_MOST_LABELS = 14  # along one side


def plot_sweep(
    rows: Sequence[Row], axes: Mapping[Axis, Values], shape_keys: Sequence[str], title: str, path: StrPath | None
) -> Figure | None:
    """None if no key was swept, or nothing ran. Of more than two keys, each cell is the best over the rest."""
    if not axes or all(row["reason"] for row in rows):
        return None
    by_device = defaultdict(list)
    for row in sorted(rows, key=lambda row: row["device"]):
        by_device[row["device"]].append(row)
    drawn = sorted(axes, key=lambda axis: axis[0] not in shape_keys)[:2]
    if len(drawn) == 1:
        figure = new_figure(7, 4.2)
        _draw_lines(figure.add_subplot(), by_device, drawn[0], axes[drawn[0]])
    else:
        height, width = (min(len(axes[axis]), _MOST_LABELS) for axis in drawn)
        figure = new_figure(2 + len(by_device) * max(3.5, 0.75 * width + 0.8), max(3, 0.42 * height + 1.6))
        _draw_maps(figure, by_device, {axis: axes[axis] for axis in drawn}, shape_keys)
    hidden = ", ".join(_name(axis) for axis in axes if axis not in drawn)
    figure.suptitle(plain(title + f", the best over {hidden}" * bool(hidden)))
    return finish(figure.axes[0], path)


def _name(axis: Axis) -> str:
    return ", ".join(axis)


def _label(values: Sequence[Any]) -> str:
    return ", ".join(dict.fromkeys(map(str, values)))


def _label_of(row: Row, axis: Axis) -> str:
    return _label([row[key] for key in axis])


def _label_side(side: Any, axis: Axis, values: Values, places: Sequence[float]) -> None:
    step = math.ceil(len(values) / _MOST_LABELS)
    side.set_ticks(places[::step], [plain(_label(each)) for each in values[::step]])
    side.set_minor_locator(NullLocator())
    side.set_label_text(plain(_name(axis)))


def _draw_lines(ax: Axes, by_device: Mapping[str, Sequence[Row]], axis: Axis, values: Values) -> None:
    is_number = all(type(each[0]) in (int, float) and math.isfinite(each[0]) for each in values)
    places = [each[0] for each in values] if is_number else list(range(len(values)))
    place_of, times = dict(zip(map(_label, values), places, strict=True)), []
    lines, names, crosses = [], [], []
    for device, rows in by_device.items():
        ran = sorted((place_of[_label_of(r, axis)], r["time_us"], bool(r["fault"])) for r in rows if not r["reason"])
        sound, faulty = (np.array([each[:2] for each in ran if each[2] is bad]).reshape(-1, 2) for bad in (False, True))
        lines += ax.plot(*sound.T, marker="o" if len(values) < 60 else None, linestyle="-" if is_number else ":")
        names.append(plain(device))
        crosses += ax.plot(*faulty.T, "x", color="crimson", markersize=9) if len(faulty) else []
        times += [each[1] for each in ran]
    if is_number and 0 < 8 * min(places) <= max(places):
        ax.set_xscale("log")
    if 0 < 8 * min(times) <= max(times):
        ax.set_yscale("log")
        ax.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:,.10g}", minor_locator=NullLocator())
    else:
        ax.set_ylim(0, 1.08 * max(times) or 1)
    _label_side(ax.xaxis, axis, values, places)
    ax.set_ylabel("time, µs")
    ax.grid(alpha=0.3)
    ax.legend([*lines, *crosses[:1]], [*names, *["faulty"] * bool(crosses)])


def _draw_maps(
    figure: Figure, by_device: Mapping[str, Sequence[Row]], axes: Mapping[Axis, Values], shape_keys: Sequence[str]
) -> None:
    (down, heights), (across, widths) = axes.items()
    cells = {device: _cells(rows, axes) for device, rows in by_device.items()}
    times = np.array([[[cell[0] for cell in line] for line in each] for each in cells.values()])
    # Times of different shapes would drown the differences between schedules.
    is_relative = down[0] in shape_keys and across[0] not in shape_keys
    shades = times / np.fmin.reduce(times, axis=2, keepdims=True) if is_relative else times
    known = shades[np.isfinite(shades) & (shades > 0)]
    norm = LogNorm(known.min(), max(known.max(), 1.01 * known.min())) if known.size else LogNorm(1, 2)
    panels, image = figure.subplots(1, len(cells), squeeze=False)[0], None
    for ax, (device, own), shade in zip(panels, cells.items(), shades, strict=True):
        image = ax.imshow(shade, cmap="viridis_r", norm=norm, aspect="auto")
        ax.set(title=plain(device), facecolor="0.92")
        _label_side(ax.yaxis, down, heights, range(len(heights)))
        _label_side(ax.xaxis, across, widths, range(len(widths)))
        for (y, x), value in np.ndenumerate(shade) if max(shade.shape) <= _MOST_LABELS else ():
            colour = "white" if value > 0 and norm(value) > 0.45 else "black"
            ax.text(x, y, own[y][x][1], ha="center", va="center", fontsize=9, color=colour)
    assert isinstance(image, AxesImage)
    label = "time over the row's best (cells: µs)" if is_relative else "time, µs"
    figure.colorbar(image, ax=panels, label=label, ticks=MaxNLocator(6), format="{x:,g}").minorticks_off()


def _cells(rows: Sequence[Row], axes: Mapping[Axis, Values]) -> list[list[tuple[float, str]]]:
    """Each cell's least time among its sound points, and its text."""
    (down, heights), (across, widths) = axes.items()
    found = defaultdict(list)
    for row in rows:
        found[_label_of(row, down), _label_of(row, across)].append(row)

    def cell(own: Sequence[Row]) -> tuple[float, str]:
        if best := min((row for row in own if row["place"]), key=lambda row: row["time_us"], default=None):
            time_us, mark = best["time_us"], "\npartial" * bool(best.get("unwritten"))
            return time_us, (f"{time_us:,.0f}" if time_us >= 1000 else f"{time_us:.4g}") + mark
        return math.nan, "faulty" if any(row["fault"] for row in own) else "refused"

    return [[cell(found[_label(y), _label(x)]) for x in widths] for y in heights]
