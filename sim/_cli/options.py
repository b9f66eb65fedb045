"""The options that several commands share."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from .._diagnostics import UsageError

Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Write pictures, traces and tables here.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]


def check_folder(out: Path | None) -> None:
    """Before the run, so that a long one is not lost."""
    if out is not None:
        try:
            out.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=out).close()
        except OSError as error:
            why = "it is a file" if isinstance(error, FileExistsError) else error.strerror
            raise UsageError(f"--out needs a folder that it can write in, and cannot use {out}: {why}") from None
