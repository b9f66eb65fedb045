"""Reports for the terminal, and their JSON forms."""

from __future__ import annotations

import json
import math
import shutil
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .._result.result import Result
    from .._views.gains import Gain
    from .._views.verdict import Verdict
    from ..modelling import Evaluation, Model

_BAR_CELLS = 30
_APART = 0.1  # of the run: a smaller gap to the mean is not worth a word


def json_text(document: Any) -> str:
    def finite(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: finite(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [finite(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps(finite(document), indent=2, default=str)


def print_json(document: Any) -> None:
    print(json_text(document))


def print_wrapped(text: str) -> None:
    width = min(shutil.get_terminal_size().columns, 110)
    for line in text.splitlines():
        print(line if line.startswith(" ") else textwrap.fill(line, width))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> None:
    """The first `left` columns are aligned left, and the others right."""
    table = [header, *rows]
    widths = [max(len(row[i]) for row in table if i < len(row)) for i in range(len(header))]
    for row in table:
        cells = (c.ljust(w) if i < left else c.rjust(w) for i, (c, w) in enumerate(zip(row, widths, strict=False)))
        print("  ".join(cells).rstrip())


def size_text(size_bytes: float) -> str:
    power = min(int(math.log10(max(size_bytes, 1))) // 3, 4)
    return f"{size_bytes / 1000**power:.4g} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def _mode_text(evaluation: Evaluation) -> str:
    result = evaluation.result
    if result.mode == "estimate":
        return f"estimate ({result.simulated_fraction:.2%} of the instructions simulated); values not checked"
    if result.mode == "timing":
        return "timing; values not checked"
    if evaluation.max_error is None:
        return "full"
    judgement = "values checked" if evaluation.correct else "values are WRONG"
    error = f"max error {evaluation.max_error:.2g} against float64 (tolerance {evaluation.tolerance:.2g})"
    return f"full; {judgement}: {error}"


def _last_core_ratios(result: Result) -> dict[str, float]:
    """The verdict quotes these, and they can be far above the mean."""
    from .._isa.machine import UNIT_NAMES
    from .._views.bounds import last_core_pipes

    ratios = defaultdict[str, float](float)
    for total in last_core_pipes(result._record):
        name = f"{'vec' if total.unit % len(UNIT_NAMES) else 'cube'}_{total.pipe}"
        ratios[name] = max(ratios[name], total.busy_cycles / max(result.cycles, 1))
    return ratios


def print_run(evaluation: Evaluation, figures: dict[str, Any], verdict: Verdict) -> None:
    result, traffic = evaluation.result, evaluation.result.traffic()
    record, device = result._record, result.device
    active = len(record.active_cores)
    cores = f"{active} of " * (active < device.cube_cores) + f"{device.cube_cores} core{'s' * (device.cube_cores > 1)}"
    print(f"{record.kernel} on {device.label} ({device.arch}, {cores} at {device.clock_mhz:g} MHz)")
    print(f"  mode        {_mode_text(evaluation)}")
    if result.schedule:
        words = (f"{key}={int(value) if isinstance(value, bool) else value}" for key, value in result.schedule.items())
        print(f"  schedule    {' '.join(words)}")  # on one line, to be pasted into a command
    print(f"  time        {result.time_us:,.2f} us ({result.cycles:,} cycles, plus the launch)")
    if vendor := record.vendor:
        print(f"  vendor      includes fitted costs: {vendor.fixed_us:g} us, and the cycles times {vendor.factor:g}")
    print(f"  range       {figures['low_us']:,.2f} to {figures['high_us']:,.2f} us, for four measurements in five")
    for doubt in result.doubts:
        print(textwrap.fill(doubt, 110, initial_indent="  doubt       ", subsequent_indent=" " * 14))
    share = "" if figures["share_of_peak"] is None else f", {figures['share_of_peak']:.1%} of the cube's peak"
    print(f"  throughput  {figures['tflops']:.4g} TFLOPS{share}")
    print(
        f"  GM traffic  {size_text(figures['gm_bytes'])} at {traffic['gm_tbps']:.2f} TB/s; "
        f"{traffic['l2_hit_rate']:.0%} of reads hit L2; HBM at {traffic['hbm_share']:.0%} of its limit"
    )
    print("\nPipe utilisation (mean over active cores)")
    full, empty = "█·" if (sys.stdout.encoding or "").lower().startswith("utf") else "#."
    last = _last_core_ratios(result)
    for name, ratio in figures.items():
        if name.startswith(("cube_", "vec_")) and ratio > 0:
            cells = round(ratio * _BAR_CELLS)
            apart = f"  ({last[name]:.0%} on the core that ends last)" * (last[name] - ratio >= _APART)
            print(f"  {name.replace('_', ' '):<10}  {full * cells}{empty * (_BAR_CELLS - cells)} {ratio:6.1%}{apart}")
    print()
    print_wrapped(str(verdict))
    for diagnostic in result.diagnostics:
        print(f"\n{diagnostic}")


def verdict_json(verdict: Verdict) -> dict[str, Any]:
    return {"verdict": str(verdict), "advice": [advice._asdict() for advice in verdict.advice]}


def print_what_ifs(result: Result, answers: dict[str, Result]) -> None:
    if answers:
        print("\nWhat if")
    for question, answer in answers.items():
        notes = "".join(f"; {d.message}" for d in answer.diagnostics if d.code == "capacity")
        print(f"  {question}: {answer.time_us:,.2f} us ({answer.time_us / result.time_us - 1:+.1%}){notes}")


def print_gains(gains: Sequence[Gain]) -> None:
    from .._views.gains import CHANGE, notable

    shown, rest = notable(gains)
    print(f"\nWhat matters: each value {CHANGE:.0%} better, with the same schedule")
    rows = ([f"  {gain.what}", gain.word, f"{gain.time_us:,.2f}", f"{gain.gain:.1%}"] for gain in shown)
    print_table(["  value", "set to", "time, us", "saves"], rows, left=2)
    print(f"  {rest}".rstrip(), end="\n" * bool(rest))


_ROWS = {
    "mode": ("mode", "{}"),
    "time_us": ("time, us", "{:,.2f}"),
    "low_us": ("range from, us", "{:,.2f}"),
    "high_us": ("range to, us", "{:,.2f}"),
    "default_us": ("before tuning, us", "{:,.2f}"),
    "cycles": ("cycles", "{:,}"),
    "speedup": ("speed-up", "{:.2f}x"),
    "tflops": ("TFLOPS", "{:.4g}"),
    "share_of_peak": ("share of peak", "{:.1%}"),
    "bound": ("bound by", "{}"),
    **{
        f"{side}_{pipe}": (f"{side} {pipe} busy", "{:.1%}")
        for side, pipes in (("cube", "S MTE2 MTE1 M FIX MTE3"), ("vec", "S MTE2 V MTE3"))
        for pipe in pipes.split()
    },
    "gm_bytes": ("GM traffic", ""),
    "l2_hit_rate": ("L2 hit rate", "{:.0%}"),
    "max_error": ("error against reference", "{:.2g}"),
    "max_difference": ("largest output difference", "{:.2g}"),
}


def heading(key: str) -> str:
    return _ROWS[key][0]


def cell(row: dict[str, Any], key: str) -> str:
    if row.get(key) is None:
        return "refused" if key == "time_us" else "-"
    return size_text(row[key]) if key == "gm_bytes" else _ROWS[key][1].format(row[key])


def print_comparison(rows: list[dict[str, Any]]) -> None:
    keys = [
        k for k in _ROWS if k == "time_us" or any(r.get(k) or (k.startswith("max_") and r.get(k) == 0) for r in rows)
    ]
    print_table(["", *(row["device"] for row in rows)], ([heading(k), *(cell(r, k) for r in rows)] for k in keys))
    for row in rows:
        if row.get("correct") is False:
            print(f"\n{row['device']}: values are WRONG: max error {row['max_error']:.2g} against float64")
        if row.get("tuned"):
            print(f"\n{row['device']} is quickest with {row['tuned']}")
        for doubt in row.get("doubts", ()):
            print_wrapped(f"\n{row['device']}: {doubt}")
        if row["reason"] and not row["diagnostics"]:
            print(f"\n{row['device']} refuses: {row['reason']}")
        for found in row["diagnostics"]:
            lines = "".join(f"\n  {file}:{line}" for file, line in found["locations"])
            print(f"\n{row['device']}: {found['severity']}[{found['code']}]: {found['message']}{lines}")


def print_keys(model: Model[Any]) -> None:
    """Two groups, each key with its default, what it means and the values that it takes."""
    keys = model.keys()
    defaults = {key: "auto" if it["default"] is None else it["default"] for key, it in keys.items()}
    heads = {key: f"  {key}={int(value) if isinstance(value, bool) else value}  " for key, value in defaults.items()}
    indent, width = max(map(len, heads.values()), default=0), min(shutil.get_terminal_size().columns, 110)
    for title, params in (("Problem", model.problem), ("Schedule", model.schedule)):
        if params.model_fields:
            print(f"\n{title}")
        for key in params.model_fields:
            text = f"{keys[key]['means']} ({keys[key]['takes']})".strip()
            first, rest = heads[key].ljust(indent), " " * indent
            print(textwrap.fill(text, max(width, indent + 30), initial_indent=first, subsequent_indent=rest))


def print_written(paths: Iterable[Path]) -> None:
    print("".join(f"\nwrote {path}" for path in paths), file=sys.stderr)
