"""`ascendsim timeline`."""

from pathlib import Path
from typing import Annotated

import typer

from . import report as show
from .options import check_folder
from .run import saved_run_at


def timeline(
    saved_runs: Annotated[list[Path], typer.Argument(help="Files from `--out` or `Result.save`, or their folders.")],
    out: Annotated[Path, typer.Option(metavar="PATH", help="An .html file, or a folder for it.")] = Path("."),
) -> None:
    """Write one page with the timelines of saved runs, on one axis."""
    from .._result.result import load
    from .._views.page import timeline_page

    records = [load(saved_run_at(path))._record for path in saved_runs]
    several = len(records) > 1
    if out.suffix.lower() not in (".html", ".htm"):
        out /= "compare.html" if several else "timeline.html"
    check_folder(out.parent)
    timeline_page(records, out, None, [str(path) for path in saved_runs] * several)
    show.print_written([out])
