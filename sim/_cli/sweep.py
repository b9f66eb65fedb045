"""`ascendsim sweep`."""

from pathlib import Path
from typing import Annotated

import typer

from . import report as show
from .options import (
    Devices,
    Json,
    Mode,
    check_folder,
    exit_status,
    split_devices,
)


def sweep(
    target: Annotated[str, typer.Argument(help="A model's name or file, or FILE.py:FUNCTION that returns a Result.")],
    keys: Annotated[list[str] | None, typer.Argument(metavar="[KEY=A,B,C]...", help="Every combination runs.")] = None,
    device: Devices = None,
    mode: Mode = "estimate",
    jobs: Annotated[int | None, typer.Option("--jobs", "-j", help="Local processes; by default one per core.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the finished points and a CSV here.")] = None,
    as_json: Json = False,
) -> None:
    """Try every combination of shapes, schedules and config values; the quickest comes first."""
    from .._tools.sweep import as_table, sweep_rows
    from .._tools.targets import Target
    from .._views.csv import write_csv
    from .params import parse_params

    axes = parse_params(keys or (), lists=True)
    chosen = Target.of(target)
    check_folder(out)
    store = out and out / "sweep.jsonl"
    try:
        rows = sweep_rows(chosen, axes, split_devices(device) or None, mode, jobs, scheduler, store)
    except KeyboardInterrupt:
        typer.echo("interrupted; the same command goes on from the finished points", err=True)
        raise typer.Exit(130) from None
    if as_json:
        show.print_json(rows)
    else:
        show.print_sweep(rows, list(axes))
    if out is not None:
        write_csv(as_table(rows), out / "sweep.csv")
        show.print_written([out / "sweep.csv"])
    raise typer.Exit(exit_status(rows))
