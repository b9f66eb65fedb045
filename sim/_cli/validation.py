"""`ascendsim validate` and `ascendsim calibrate`. The heavy imports wait until a command runs."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .._diagnostics import UsageError
from .._files import atomic_write
from . import report as show
from .options import Json, Out, check_folder

if TYPE_CHECKING:
    from .._validation.report import Validation
    from .._validation.sheet import Header, Sheet

_Jobs = Annotated[
    int | None, typer.Option("--jobs", "-j", help="Processes to use; by default one for each CPU.", show_default=False)
]
_Models = Annotated[
    list[str] | None,
    typer.Option(
        "--model", metavar="FILE.py", help="Your own model or functions, for the rows that name them. Repeatable."
    ),
]
_Ids = Annotated[list[str] | None, typer.Option("--id", help="Only rows with this id; * is a wildcard. Repeatable.")]


def validate(
    file: Annotated[
        Path | None, typer.Argument(help="Measurements as CSV, or an msprof export; by default the published ones.")
    ] = None,
    device: Annotated[
        str | None, typer.Option("--device", "-d", help="Run the rows of its architecture on this device.")
    ] = None,
    out: Out = None,
    ids: _Ids = None,
    jobs: _Jobs = None,
    as_json: Json = False,
    models: _Models = None,
) -> None:
    """Compare predicted times with times measured on real chips."""
    from .._progress import counting_bar
    from .._validation.msprof.profile import validate_export
    from .._validation.msprof.render import render_profile
    from .._validation.render import render_validation
    from .._validation.sheet import Sheet
    from .._validation.validate import require_rows
    from .._validation.validate import validate as run

    sheet = None if file is None else Sheet(file)
    check_folder(out)
    report: Validation
    with counting_bar("Predicting") as progress:
        if sheet and (header := _export_header(sheet, models)):
            report = profile = validate_export(sheet, header, device, ids or None, jobs, progress)
            rendered = render_profile(profile)
        else:
            report = run(sheet, device=device, ids=ids or None, jobs=jobs, progress=progress, models=models or ())
            require_rows(report.rows, report.skipped)
            rendered = render_validation(report)
    document = _show(report, rendered, sheet.notes if sheet else [], as_json)
    if out:
        from .._validation.plot import plot_validation

        with atomic_write(out / "validation.json") as stream:
            stream.write(f"{show.json_text(document)}\n".encode())
        plot_validation(report, out / "validation.png")
        show.print_written([out / "validation.png", out / "validation.json"])
    elif not as_json:
        print("Add --out DIR for a plot.")


def calibrate(
    file: Annotated[Path, typer.Argument(help="Measurements as CSV, or an msprof export.")],
    device: Annotated[
        str, typer.Option("--device", "-d", help="The device to start from: a name or a TOML file.")
    ] = "a2",
    out: Annotated[Path | None, typer.Option(help="The device file to write; without it, only report.")] = None,
    ids: _Ids = None,
    jobs: _Jobs = None,
    as_json: Json = False,
    models: _Models = None,
) -> None:
    """Fit a device's guessed values to your own measurements."""
    from .._progress import counting_bar
    from .._validation.calibrate import calibrate as run
    from .._validation.msprof.calibration import calibrate_board
    from .._validation.render import render_calibration
    from .._validation.sheet import Sheet

    sheet = Sheet(file)
    if header := _export_header(sheet, models):
        with counting_bar("Predicting") as progress:
            board = calibrate_board(sheet, header, device, out, ids or None, jobs, progress)
        _show(board, board, sheet.notes, as_json)
        return
    with counting_bar("Fitting") as progress:
        fit = run(sheet, device, out, ids=ids or None, jobs=jobs, progress=progress, models=models or ())
    _show(fit, render_calibration(fit), sheet.notes, as_json)


def _export_header(sheet: "Sheet", models: list[str] | None) -> "Header | None":
    from .._validation.msprof.export import export_header

    if (header := export_header(sheet)) and models:
        raise UsageError(
            f"{sheet.path} is an msprof export, which has no keys for --model. List your kernels in a table"
        )
    return header


def refuse_measurements(path: Path) -> None:
    """For `report`, which people try on any file of results. It returns if the file is none of these."""
    from .._validation.msprof.export import export_header
    from .._validation.reader import has_table_header
    from .._validation.sheet import Sheet

    try:
        sheet = Sheet(path)
    except UsageError:
        return
    if (is_export := export_header(sheet) is not None) or has_table_header(sheet):
        kind, option = ("an msprof export", " --device CHIP") if is_export else ("a table of measurements", "")
        raise UsageError(f"{path} is {kind}, not a saved run. Use: ascendsim validate {shlex.quote(str(path))}{option}")


def _show(report: Any, rendered: Any, notes: list[str], as_json: bool) -> dict[str, Any]:
    """Prints the report in one of its forms, and gives its JSON document."""
    from rich.console import Console

    document: dict[str, Any] = report.to_json() | {"notes": notes}
    if as_json:
        show.print_json(document)
    else:
        Console(width=None if sys.stdout.isatty() else 120).print(rendered)
        for note in notes:
            show.print_wrapped(f"note: {note}")
    return document
