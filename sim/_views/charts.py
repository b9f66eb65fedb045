"""Utilisation over time, the memory map and the roofline."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._diagnostics import UsageError
from .._files import StrPath
from .._isa.machine import UNIT_NAMES
from .._record.record import PIPE_NAMES, Record
from .figures import axes_for, finish, plain
from .focus import full_window
from .lanes import ITERATION_COLOURS, PIPE_COLOURS, title
from .timeline import WIDTH, Style

_MAX_BINS = 10_000
_STRIP = 0.85  # of a lane, for a pipe that is always busy


def plot_utilisation(record: Record, path: StrPath | None, style: Style, bins: int, ax: Axes | None) -> Figure:
    """A strip for each pipe, filled as high as the pipe is busy."""
    record.need_trace("a utilisation plot")
    if not (isinstance(bins, int | np.integer) and 1 <= bins <= _MAX_BINS):
        raise UsageError(f"bins must be a whole number from 1 to {_MAX_BINS:,}, not {bins!r}")
    rows, pipes = record.rows, record.pipe_codes()
    start, end = full_window(record)
    edges = np.linspace(start, max(end, start + 1), bins + 1)
    on_vec, times = rows["unit"] % len(UNIT_NAMES) > 0, edges / style.cycles_per_unit(record)
    strips = [(vec, code) for vec in (False, True) for code in np.unique(pipes[on_vec == vec])]
    ax, labels = axes_for(ax, WIDTH, 1.0 + 0.5 * len(strips)), []
    for number, (vec, code) in enumerate(strips):
        own, floor = rows[(on_vec == vec) & (pipes == code)], -number
        busy = _time_past(own["start"], edges) - _time_past(own["end"], edges)
        share = np.diff(busy) / np.diff(edges) / (len(record.traced_cores) * (2 if vec else 1))
        labels.append(f"{'vec' if vec else 'cube'} {PIPE_NAMES[code]}")
        ax.axhspan(floor, floor + _STRIP, color="#f1f3f5", linewidth=0, zorder=0)
        colour = PIPE_COLOURS[PIPE_NAMES[code]]
        ax.stairs(floor + _STRIP * share, times, baseline=floor, fill=True, color=colour, label=labels[-1])
        ax.text(1.01, floor + _STRIP / 2, f"{share.mean():.0%}", transform=ax.get_yaxis_transform(), va="center")
    ax.set_yticks(_STRIP / 2 - np.arange(len(strips)), labels)
    ax.set(xlabel="µs" if style.unit == "us" else "cycles", xlim=times[[0, -1]], ylim=(_STRIP - len(strips), 1))
    ax.set_title(f"{plain(title(record))}. A full strip is 100% busy on every core", loc="left", size=11)
    ax.tick_params(axis="y", length=0)
    ax.spines[["top", "right", "left"]].set_visible(False)
    return finish(ax, path)


def _time_past(times: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """For each edge, the sum of `edge - time` over the times before it."""
    times = np.sort(times)
    counts = np.searchsorted(times, edges)
    return counts * edges - np.concatenate(([0], np.cumsum(times)))[counts]  # type: ignore[no-any-return]


def plot_memory(record: Record, path: StrPath | None, ax: Axes | None) -> Figure:
    used = {buffer.space for buffer in record.buffers}
    spaces = [space for space in ("L1", "L0A", "L0B", "L0C", "BT", "UB") if space in used]
    ax = axes_for(ax, WIDTH, 1.1 + 0.55 * len(spaces))
    for y, space in enumerate(spaces):
        buffers = [buffer for buffer in record.buffers if buffer.space == space]
        percent = 100 / buffers[0].capacity_bytes
        ax.barh(y, 100, 0.75, color="#f1f3f5")
        labelled = 0.0  # buffers that share addresses would print over each other
        for number, buffer in enumerate(sorted(buffers, key=lambda buffer: buffer.address)):
            left, width = buffer.address * percent, buffer.slot_bytes * percent
            colour = ITERATION_COLOURS[number % len(ITERATION_COLOURS)]
            ax.barh(y, width, 0.75, left + width * np.arange(buffer.slots), color=colour, edgecolor="white", lw=0.6)
            if width * buffer.slots > 0.65 * len(buffer.name) + 0.5 and left >= labelled:
                labelled = left + width * buffer.slots - 1e-9
                text = f"{plain(buffer.name)}\n{buffer.slots * buffer.slot_bytes / 1024:g} KB"
                box = {"facecolor": colour, "linewidth": 0, "pad": 0.5}
                ax.text((left + labelled) / 2, y, text, ha="center", va="center", color="white", size=8, bbox=box)
        top_bytes = max(buffer.address + buffer.slots * buffer.slot_bytes for buffer in buffers)
        ax.text(101, y, f"{top_bytes / 1024:.4g} of {buffers[0].capacity_bytes / 1024:g} KB", va="center", size=9)
    ax.set_yticks(range(len(spaces)), spaces)
    ax.set(xlim=(0, 100), ylim=(max(len(spaces), 1) - 0.5, -0.5), xlabel="% of capacity")
    ax.set_title(plain(f"On-chip memory of {record.kernel} on {record.device.name}"), loc="left", size=11)
    ax.spines[["top", "right", "left"]].set_visible(False)
    return finish(ax, path)


def plot_roofline(record: Record, path: StrPath | None, ax: Axes | None) -> Figure:
    if not record.flops:
        raise UsageError("the roofline is the cube's, and this kernel runs no mmad. `traffic()` gives its bandwidth")
    ax, device, traffic = axes_for(ax, 6.5, 4.2), record.device, record.traffic
    tflops, peak = record.flops / record.time_us / 1e6, device.peak_tflops(record.cube_dtype)
    levels = {
        "L2": (device.gm.l2_tbps, traffic.read_bytes + traffic.write_bytes, "#2f7ed8"),
        "HBM": (device.gm.hbm_read_tbps, traffic.hbm_read_bytes + traffic.hbm_write_bytes, "#d9480f"),
    }
    intensities = [record.flops / size for _, size, _ in levels.values() if size]
    x = np.geomspace(min([10, *intensities]) / 2, max([1000, *intensities]) * 2, 400)
    for name, (tbps, size_bytes, colour) in levels.items():
        ax.plot(x, np.minimum(peak, tbps * x), color=colour, label=f"{name} roof, {tbps:.3g} TB/s")
        if size_bytes:
            ax.plot(record.flops / size_bytes, tflops, "o", color=colour, label=f"this run, per {name} byte")
    ax.annotate(
        f"peak for {record.cube_dtype} operands: {peak:.0f} TFLOPS",
        (x[-1], peak),
        (0, 4),
        textcoords="offset points",
        ha="right",
    )
    ax.set(xscale="log", yscale="log", xlabel="cube FLOPs per byte", ylabel="TFLOPS", ylim=(None, peak * 1.8))
    ax.set_title(plain(f"{record.kernel} on {device.name}: {tflops:.3g} TFLOPS issued"), loc="left", size=11)
    ax.grid(alpha=0.3)
    ax.legend(loc="best", fontsize=9)
    return finish(ax, path)
