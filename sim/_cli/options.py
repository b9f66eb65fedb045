"""The options and habits that several commands share."""

import os
import re
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from .._diagnostics import UsageError
from .leftovers import watch_folder

Out = Annotated[
    Path | None, typer.Option(metavar="DIR", callback=watch_folder, help="Write pictures, traces and tables here.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
Keys = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Sizes, schedule, and device keys such as clock_mhz or gm.l2_tbps."),
]
OneDevice = Annotated[
    list[str] | None, typer.Option("--device", "-d", help="A name from `ascendsim devices`, or a TOML file.")
]
Devices = Annotated[
    list[str] | None,
    typer.Option("--device", "-d", help="A name, a TOML file, or a variant such as a2:hbm_speed=2; repeat it."),
]
Mode = Annotated[str, typer.Option(help="full, timing, estimate, or auto to choose by size.")]
Budget = Annotated[int | None, typer.Option(metavar="N", help="The most points that a search times; by default 60.")]
Strict = Annotated[bool, typer.Option("--strict", help="Treat warnings as errors.")]
Defines = Annotated[list[str] | None, typer.Option("-D", metavar="NAME[=VALUE]", help="For Ascend C: define a macro.")]
Include = Annotated[list[Path] | None, typer.Option("-I", metavar="DIR", help="For Ascend C: look for headers here.")]
Others = Annotated[
    list[Path] | None, typer.Option("--with", metavar="FILE", help="For Ascend C: another source file of the program.")
]


def split_devices(names: list[str] | None) -> list[str]:
    """At commas, but for those among a variant's keys: `a2,a2:hbm_speed=2,cube_speed=2` is two."""
    between = re.compile(r",(?!\s*(?:[\w.]+=|[\d.]+[])]))")
    return [part for name in names or () for part in ([name] if os.path.isfile(name) else between.split(name))]


def check_folder(out: Path | None) -> None:
    """Before the run, so that a long one is not lost."""
    if out is not None:
        try:
            out.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=out).close()
        except OSError as error:
            why = "it is a file" if isinstance(error, FileExistsError) else error.strerror
            raise UsageError(f"--out needs a folder that it can write in, and cannot use {out}: {why}") from None


def exit_status(rows: list[dict[str, Any]]) -> int:
    """A refusal is an answer, unless nothing ran at all."""
    if all(row["reason"] for row in rows):
        return 1 if any(row["diagnostics"] for row in rows) else 2
    return int(any(row.get("correct") is False for row in rows))
