"""`ascendsim validate` and `ascendsim calibrate`. The heavy imports wait until a command runs."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from .._diagnostics import UsageError
from .._files import atomic_write

_Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
_Jobs = Annotated[int | None, typer.Option(help="Processes to use; by default one for each CPU.", show_default=False)]
_Models = Annotated[
    list[str] | None,
    typer.Option("--model", metavar="FILE.py", help="Your own model, for the rows whose family names it. Repeatable."),
]
_Ids = Annotated[list[str] | None, typer.Option("--id", help="Only rows with this id; * is a wildcard. Repeatable.")]


def validate(
    file: Annotated[Path | None, typer.Argument(help="Measurements as CSV; by default the published ones.")] = None,
    device: Annotated[str | None, typer.Option(help="Run the rows of its architecture on this device.")] = None,
    out: Annotated[Path | None, typer.Option(help="A folder for the plot and the report as JSON.")] = None,
    ids: _Ids = None,
    jobs: _Jobs = None,
    as_json: _Json = False,
    models: _Models = None,
) -> None:
    """Compare predicted times with times measured on real chips."""
    from .._tools.progress import counting_bar
    from .render import render_validation
    from .validate import require_rows
    from .validate import validate as run

    if out and out.exists() and not out.is_dir():
        raise UsageError(f"--out takes a folder, but {out} is a file")
    with counting_bar("Predicting") as progress:
        report = run(file, device=device, ids=ids or None, jobs=jobs, progress=progress, models=models or ())
    require_rows(report.rows, report.skipped)
    _show(report, render_validation, as_json)
    if out:
        from .plot import plot_validation

        plot_validation(report, out / "validation.png")
        with atomic_write(out / "validation.json") as stream:
            stream.write(f"{json.dumps(report.to_json(), indent=2)}\n".encode())
        typer.echo(f"Wrote validation.png and validation.json in {out}", err=True)
    elif not as_json:
        typer.echo("Add --out DIR for a plot.")


def calibrate(
    file: Annotated[Path, typer.Argument(help="Measurements as CSV.")],
    device: Annotated[str, typer.Option(help="The device to start from: a name or a TOML file.")] = "a2",
    out: Annotated[Path | None, typer.Option(help="The device file to write; without it, only report.")] = None,
    ids: _Ids = None,
    jobs: _Jobs = None,
    as_json: _Json = False,
    models: _Models = None,
) -> None:
    """Fit a device's guessed values to your own measurements."""
    from .._tools.progress import counting_bar
    from .calibrate import calibrate as run
    from .render import render_calibration

    with counting_bar("Fitting") as progress:
        fit = run(file, device, out, ids=ids or None, jobs=jobs, progress=progress, models=models or ())
    _show(fit, render_calibration, as_json)


def _show(report: Any, render: Callable[[Any], Any], as_json: bool) -> None:
    from rich.console import Console

    if as_json:
        typer.echo(json.dumps(report.to_json(), indent=2))
    else:
        Console(width=None if sys.stdout.isatty() else 120).print(render(report))
