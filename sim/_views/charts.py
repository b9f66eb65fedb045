"""Utilisation over time, the memory map and the roofline."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from .._diagnostics import UsageError
from .._files import StrPath
from .._isa.machine import UNIT_NAMES
from .._record.record import PIPE_NAMES, Record
from .figures import axes_for, finish, plain
from .focus import full_window
from .lanes import ITERATION_COLOURS, PIPE_COLOURS, title
from .timeline import WIDTH, Style
from .traffic import least_us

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
    ax.set_title(plain(f"On-chip memory of {record.kernel} on {record.device.label}"), loc="left", size=11)
    ax.spines[["top", "right", "left"]].set_visible(False)
    return finish(ax, path)


def _always_busy_tflops(record: Record, flops: float, pipe: str, units: int) -> float | None:
    """The rate if this pipe did the run's work without a pause, on every core of the chip."""
    cycles = sum(total.busy_cycles for total in record.pipes if total.pipe == pipe) / (units * record.device.cube_cores)
    return flops * record.device.clock_mhz / cycles / 1e6 if cycles else None


def plot_roofline(record: Record, path: StrPath | None, ax: Axes | None) -> Figure:
    flops = record.flops or record.useful_flops
    if not flops:
        raise UsageError("the roofline needs FLOPs, and this kernel runs no mmad. `traffic()` gives its bandwidth")
    ax, device, traffic, needs = axes_for(ax, 7.5, 4.8), record.device, record.traffic, least_us(record)
    tflops, tops = flops / record.time_us / 1e6, []
    if record.flops:
        # A kernel that mixes types can beat the peak of its first.
        peak = max(device.peak_tflops(record.cube_dtype), _always_busy_tflops(record, flops, "M", 1) or 0)
        tops.append((peak, f"cube roof, {peak:.0f} TFLOPS on {record.cube_dtype}", "#343a40"))
    if vector := _always_busy_tflops(record, flops, "V", 2):
        tops.append((vector, f"vector roof, {vector:,.4g} TFLOPS if V never paused", PIPE_COLOURS["V"]))
    top = tops[0][0] if tops else tflops
    levels = (
        ("L2", traffic.read_bytes + traffic.write_bytes, max(needs["L2 reads"], needs["L2 writes"]), "#2f7ed8"),
        ("HBM", traffic.hbm_read_bytes + traffic.hbm_write_bytes, needs["HBM"], "#d9480f"),
    )
    # Reads and writes have rates of their own, so a roof is that of the run's mix.
    roofs = [(name, flops / size, size / us / 1e6, colour) for name, size, us, colour in levels if size]
    marks = [x for _, intensity, tbps, _ in roofs for x in (intensity, top / tbps)] or [1.0]
    left, right = min(marks) / 4, max(marks) * 4
    for name, intensity, tbps, colour in roofs:
        ax.plot([left, top / tbps, right], [left * tbps, top, top], color=colour, label=f"{name} roof, {tbps:.3g} TB/s")
        ax.plot(intensity, tflops, "o", color=colour, label=f"this run, per {name} byte", zorder=3)
    for height, label, colour in tops:
        ax.axhline(height, color=colour, linestyle="--", label=label)
    ax.set(xscale="log", yscale="log", xlim=(left, right), ylabel="TFLOPS")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter="{x:,g}", minor_formatter=NullFormatter())
    ax.set(xlabel=f"{'cube ' * bool(record.flops)}FLOPs per byte, read or written")
    ax.set_ylim(top=1.5 * max([top, *(height for height, _, _ in tops if height < 10 * top)]))
    heading = f"{record.kernel} on {device.label}: {tflops:.3g} TFLOPS{' issued' * bool(record.flops)}"
    ax.set_title(plain(heading), loc="left", size=11)
    ax.grid(alpha=0.3)
    ax.legend(loc="best", fontsize=9)
    return finish(ax, path)
