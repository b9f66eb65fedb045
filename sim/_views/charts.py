"""Utilisation over time, the memory map and the roofline."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._diagnostics import UsageError
from .._files import StrPath
from .._program.machine import UNIT_NAMES
from .._result.record import PIPE_NAMES, Record
from .figures import axes_for, finish, plain
from .lanes import ITERATION_COLOURS, PIPE_COLOURS, title
from .timeline import WIDTH, Style, full_window


def plot_utilisation(record: Record, path: StrPath | None, style: Style, bins: int, ax: Axes | None) -> Figure:
    record.need_trace("a utilisation plot")
    ax, rows, pipes = axes_for(ax, WIDTH, 3.4), record.rows, record.pipe_codes()
    edges = np.linspace(*full_window(record), max(bins, 1) + 1)
    on_vec = rows["unit"] % len(UNIT_NAMES) > 0
    for vec in (False, True):
        for code in np.unique(pipes[on_vec == vec]):
            own = rows[(on_vec == vec) & (pipes == code)]
            busy = _time_past(own["start"], edges) - _time_past(own["end"], edges)
            share = np.diff(busy) / np.diff(edges) / (len(record.traced_cores) * (2 if vec else 1))
            pipe = PIPE_NAMES[code]
            label, dashes = f"{'vec' if vec else 'cube'} {pipe}", "--" if vec and pipe != "V" else "-"
            middles = (edges[1:] + edges[:-1]) / 2 / style.cycles_per_unit(record)
            ax.plot(middles, 100 * share, dashes, color=PIPE_COLOURS[pipe], label=label)
    ax.set(xlabel="µs" if style.unit == "us" else "cycles", ylabel="busy, % (mean over cores)", ylim=(0, 102))
    ax.margins(x=0)
    ax.set_title(plain(title(record)), loc="left", size=11)
    if len(rows):
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=9)
    ax.spines[["top", "right"]].set_visible(False)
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
    ax.legend(loc="lower right", fontsize=9)
    return finish(ax, path)
