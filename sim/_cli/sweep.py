"""`ascendsim sweep`, and what `tune` shares with it."""

import itertools
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from . import report as show
from .options import Devices, Json, Mode, check_folder, exit_status, split_devices

Swept = Annotated[str, typer.Argument(help="A model's name or file, or FILE.py:FUNCTION that returns a Result.")]
Jobs = Annotated[int | None, typer.Option("--jobs", "-j", help="Local processes; by default one per core.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
CheckOn = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=VALUE", help="Check the leading points on this smaller problem. Repeatable."),
]
_FIGURES = "time_us", "tflops", "share_of_peak", "bound", "gm_bytes"


def sweep(
    target: Swept,
    keys: Annotated[list[str] | None, typer.Argument(metavar="[KEY=A,B,C]...", help="Every combination runs.")] = None,
    device: Devices = None,
    mode: Mode = "estimate",
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the points, a CSV and a plot here.")] = None,
    as_json: Json = False,
    tie: Annotated[
        list[str] | None, typer.Option(metavar="KEY,KEY", help="Go through the lists of these keys in step.")
    ] = None,
    check_on: CheckOn = None,
) -> None:
    """Try every combination of shapes, schedules and config values; the quickest of each shape comes first."""
    from .._tools.points import Job, as_table
    from .._tools.sweep import run_sweep
    from .._tools.targets import Target
    from .._views.csv import write_csv
    from .params import parse_params, tied_keys

    axes = parse_params(keys or (), lists=True)
    ties = [*tied_keys(keys or ()), *([key.strip() for key in group.split(",")] for group in tie or ())]
    job = Job(Target.of(target), mode, jobs, scheduler, out and out / "sweep.jsonl", parse_params(check_on or ()))
    check_folder(out)
    with resumable():
        swept = run_sweep(job, axes, split_devices(device) or None, ties)
    if as_json:
        show.print_json(swept.rows)
    else:
        print_points(swept.rows, [key for axis in swept.axes for key in axis], swept.shape_keys)
    if out is not None:
        from .._views.grids import plot_sweep

        write_csv(as_table(swept.rows), out / "sweep.csv")
        drawn = plot_sweep(swept.rows, swept.axes, swept.shape_keys, target, out / "sweep.png")
        show.print_written([out / "sweep.csv", *[out / "sweep.png"] * bool(drawn)])
    raise typer.Exit(exit_status(swept.rows) or int(not any(row["place"] for row in swept.rows)))


@contextmanager
def resumable() -> Iterator[None]:
    """A scheduler's SIGTERM counts as Ctrl-C."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        typer.echo("interrupted; the same command goes on from the finished points", err=True)
        raise typer.Exit(130) from None
    finally:
        signal.signal(signal.SIGTERM, before)


def print_points(rows: Sequence[dict[str, Any]], keys: Sequence[str], shape_keys: Sequence[str] = ()) -> None:
    """A block of rows for each shape. Equal remarks share a note below."""
    keys = [*keys, *["device"] * (not keys or len({row["device"] for row in rows}) > 1)]
    shapes = [list(same) for _, same in itertools.groupby(rows, lambda row: [row[key] for key in shape_keys])]
    is_ranked, notes = len(shapes) < len(rows), dict[str, int]()
    lines: list[list[str]] = []
    for shape in shapes:
        lines += [[]] * (is_ranked and bool(lines))
        for row in shape:
            marks = [f"[{notes.setdefault(remark, len(notes) + 1)}]" for remark in _remarks(row)]
            checked = (
                "FAULTY" if row["fault"] else "PARTIAL" if row["unwritten"] else "sound" if row["checked"] else "-"
            )
            cells = [str(row.get(key, "auto")) for key in keys] + [show.cell(row, key) for key in _FIGURES]
            lines.append([*[str(row["place"] or "-")] * is_ranked, *cells, checked, " ".join(marks)])
    show.print_table([*["#"] * is_ranked, *keys, *map(show.heading, _FIGURES), "check", ""], lines)
    print(end="\n" * bool(notes))
    for remark, number in notes.items():
        print(f"[{number}] {remark}")


def _remarks(row: dict[str, Any]) -> list[str]:
    from .._tools.targets import chip_notes

    codes = ", ".join(dict.fromkeys(found["code"] for found in row["diagnostics"] if found["severity"] == "warning"))
    note = row["check_note"] and f"{'checked' if row['checked'] else 'not checked:'} {row['check_note']}"
    trouble = row["reason"] or row["fault"] or (codes and f"warns of {codes}")
    return [remark for remark in (trouble, row["unwritten"], note, *chip_notes(row)) if remark]
