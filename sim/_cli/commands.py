"""The list of commands. Each imports what it needs when it runs, so that `--help` stays quick."""

from typing import Annotated

import typer

from .. import __version__
from .compare import compare
from .listings import devices, models
from .llm import llm
from .run import report, run
from .scripts import ExecCommand, exec_
from .sweep import sweep
from .timeline import timeline
from .tune import tune
from .validation import calibrate, validate

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"ascendsim {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Simulate Huawei Ascend kernels: values, cycles and pipe timelines."""


app.command()(run)
app.command()(compare)
app.command()(sweep)
app.command()(tune)
app.command()(llm)
app.command("exec", cls=ExecCommand, context_settings={"ignore_unknown_options": True})(exec_)
app.command()(validate)
app.command()(calibrate)
app.command()(report)
app.command()(timeline)
app.command()(devices)
app.command()(models)
