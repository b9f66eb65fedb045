"""Where a step's time goes, as bars."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from .._files import StrPath
from .._views.figures import finish, new_figure, plain
from .._views.lanes import PIPE_COLOURS

_COLOURS = PIPE_COLOURS | {"HBM": "#1c4f8f", "L2": "#17a2b8", "GM": "#74b0f0", "launch": "#adb5bd"}
_WAITING = "#8d6e63"  # for a slot, a barrier or latency


class Panel(NamedTuple):
    title: str
    operators: dict[str, tuple[float, str]]  # each one's microseconds in the step, and its bound


def plot_panels(panels: Sequence[Panel], path: StrPath | None) -> Figure:
    """The panels share both axes, so that bars can be compared across them."""
    names = list(dict.fromkeys(name for panel in panels for name in panel.operators))
    figure = new_figure(2.2 + 5.8 * len(panels), 1.9 + 0.27 * len(names))
    axes = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)[0]
    colours = {bound: _COLOURS.get(bound, _WAITING) for panel in panels for _, bound in panel.operators.values()}
    for ax, panel in zip(axes, panels, strict=True):
        times_us, bounds = zip(*panel.operators.values(), strict=True)
        rows = [names.index(name) for name in panel.operators]
        bars = ax.barh(rows, [time_us / 1e3 for time_us in times_us], 0.72, color=[colours[b] for b in bounds])
        labels = [f"{time_us / sum(times_us):.1%}, {bound}" for time_us, bound in panel.operators.values()]
        ax.bar_label(bars, labels, padding=3, size=8)
        ax.set_title(plain(panel.title), loc="left", size=10)
        ax.set_xlabel("ms in a step, all layers together")
        ax.margins(x=0.24)
        ax.tick_params(axis="y", length=0)
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_yticks(range(len(names)), names, size=9)
    axes[0].set_ylim(len(names) - 0.4, -0.6)
    handles = [Patch(color=colour, label=f"bound by {bound}") for bound, colour in colours.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=min(len(handles), 5), frameon=False, fontsize=9)
    return finish(axes[0], path)
