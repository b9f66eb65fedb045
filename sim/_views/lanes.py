"""What every timeline shares: the choice of cores and window, a lane per pipe, and colours."""

import colorsys
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._diagnostics import UsageError
from .._isa.machine import UNIT_NAMES
from .._record.record import PIPE_NAMES, Record

Cores = Iterable[int] | int | None

PIPE_COLOURS = {
    "S": "#7f7f7f", "MTE2": "#2f7ed8", "MTE1": "#17a2b8", "M": "#d9480f",
    "FIX": "#8e44ad", "V": "#2b9348", "MTE3": "#e0a100",
}  # fmt: skip
# Vector operations share a lane, so each needs a colour of its own.
_VECTOR_COLOURS = ("#2b9348", "#c2255c", "#5c940d", "#364fc7", "#8d6e63", "#0b7285", "#f76707", "#9c36b5",
                   "#495057", "#a61e4d", "#087f5b", "#b08900")  # fmt: skip
ITERATION_COLOURS = ("#2f7ed8", "#e8590c", "#2b9348", "#c2255c", "#8e44ad", "#e0a100", "#17a2b8", "#8d6e63")


@dataclass(frozen=True)
class Lanes:
    """Some rows of a record, each on the lane of its pipe. Lanes are in display order."""

    rows: NDArray[np.int64]
    lane: NDArray[np.int64]
    labels: list[tuple[int, str, str]]  # core, unit, pipe


def choose_cores(record: Record, cores: Cores, default: int | None) -> list[int]:
    """The cores asked for, or else the first `default` traced ones (None: all)."""
    traced = record.traced_cores
    if cores is None:
        return traced[:default]
    chosen = list(dict.fromkeys(cores)) if isinstance(cores, Iterable) else [cores]
    if isinstance(cores, str) or not chosen:
        raise UsageError(f"cores must be one or more of the traced cores, {traced}, not {cores!r}")
    if missing := [core for core in chosen if core not in traced]:
        raise UsageError(f"core {missing[0]!r} has no rows in the trace. These have: {traced}")
    return chosen


def lay_out(record: Record, cores: list[int], start_cycle: float = 0, end_cycle: float = np.inf) -> Lanes:
    """A pipe gets a lane if it works at any time, so that windows of one run line up."""
    rows = record.rows
    chosen = np.flatnonzero(np.isin(rows["unit"] // len(UNIT_NAMES), cores))
    keys = rows["unit"][chosen].astype(np.int64) * len(PIPE_NAMES) + record.pipe_codes()[chosen]
    used, lane = np.unique(keys, return_inverse=True)
    places = [(*divmod(key // len(PIPE_NAMES), len(UNIT_NAMES)), key % len(PIPE_NAMES)) for key in used.tolist()]
    visible = (rows["end"][chosen] > start_cycle) & (rows["start"][chosen] < end_cycle)
    return Lanes(chosen[visible], lane[visible], [(c, UNIT_NAMES[slot], PIPE_NAMES[p]) for c, slot, p in places])


def op_colours(*records: Record) -> dict[str, str]:
    """Each operation that does work, in the order of the pipes. A pipe's first takes the pipe's colour."""
    colours: dict[str, str] = {}
    used = [record.instrs[number] for record in records for number in np.unique(record.rows["instr"])]
    for pipe, base in PIPE_COLOURS.items():
        names = [name for name in dict.fromkeys(i.op for i in used if i.pipe == pipe) if name not in colours]
        for count, name in enumerate(names):
            colours[name] = _vector_colour(count) if pipe == "V" else _darker(base, count)
    return colours


def _vector_colour(count: int) -> str:
    if count < len(_VECTOR_COLOURS):
        return _VECTOR_COLOURS[count]
    # Lighter than those listed, and a golden angle apart in hue, so that no two are the same.
    return _hex(count * 0.382 % 1, 0.62, 0.75)


def _darker(colour: str, steps: int) -> str:
    hue, light, saturation = colorsys.rgb_to_hls(*(int(colour[i : i + 2], 16) / 255 for i in (1, 3, 5)))
    return _hex(hue, light * 0.68**steps, saturation)


def _hex(hue: float, light: float, saturation: float) -> str:
    return "#" + "".join(f"{round(channel * 255):02x}" for channel in colorsys.hls_to_rgb(hue, light, saturation))


def title(record: Record) -> str:
    sample = f", showing the {record.simulated_fraction:.1%} that was simulated" * (record.simulated_fraction < 1)
    return f"{record.kernel} on {record.device.label}: {record.time_us:,.1f} µs{sample}"
