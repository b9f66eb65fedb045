"""`ascendsim exec`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from .._diagnostics import UsageError
from .._front.ascendc import SUFFIXES
from .options import (
    Defines,
    Include,
    Others,
    Out,
    Strict,
    check_folder,
)


class ExecCommand(TyperCommand):
    """Leaves -D, -I and --with to a Python script, which may have options of those names."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not any(arg.lower().endswith(SUFFIXES) or arg in ctx.help_option_names for arg in args):
            self.params = [param for param in self.params if param.name not in ("defines", "include", "others")]
        return super().parse_args(ctx, args)


def exec_(
    script: Annotated[Path, typer.Argument(help="An Ascend C file (.asc or .cpp), or an easyasc or asctile script.")],
    args: Annotated[list[str] | None, typer.Argument(help="The script's own. Put -- before any that clash.")] = None,
    device: Annotated[str | None, typer.Option(help="Run every launch on this device.")] = None,
    out: Out = None,
    mode: Annotated[str | None, typer.Option(help="Run every launch in this mode: full, timing or estimate.")] = None,
    strict: Strict = False,
    defines: Defines = None,
    include: Include = None,
    others: Others = None,
) -> None:
    """Run an Ascend C program, or an easyasc or asctile script, unchanged, with a summary of each launch."""

    if str(script).startswith("-"):
        raise UsageError(f"`exec` has no option {script}. See --help for its own; the script's follow its name")
    check_folder(out)
    if script.suffix.lower() in SUFFIXES:
        from .._compat.program import run_program
        from .._front.ascendc.program import Program

        program = Program(script, args or (), defines or (), include or (), others or ())
        raise typer.Exit(run_program(program, device=device, out=out, mode=mode, strict=strict))
    from .._compat import run_script

    raise typer.Exit(run_script(script, args or [], device=device, out=out, mode=mode, strict=strict))
