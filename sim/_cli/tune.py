"""`ascendsim tune`."""

from pathlib import Path
from typing import Annotated

import typer

from .._diagnostics import KernelError, UsageError
from . import report as show
from .options import Budget, Json, Mode, OneDevice, check_folder, split_devices
from .sweep import CheckOn, Jobs, Scheduler, Swept, resumable


def tune(
    target: Swept,
    keys: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=VALUE]...", help="Sizes and fixed keys. KEY=A,B,C gives values to choose from."),
    ] = None,
    device: OneDevice = None,
    budget: Budget = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same result.")] = 0,
    mode: Mode = "estimate",
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    check_on: CheckOn = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the points, a CSV and the JSON here.")] = None,
    as_json: Json = False,
) -> None:
    """Search the schedule keys that were not given for the quickest sound schedule."""
    from .._device import load_device
    from .._files import atomic_write
    from .._tools.points import Job
    from .._tools.targets import Target, refusal
    from .._tools.tune import BUDGET, run_tune
    from .._views.csv import write_csv
    from .params import parse_choices, parse_params

    if len(chips := split_devices(device)) > 1:
        raise UsageError("`tune` takes one device. For several, use `ascendsim compare --tune`")
    choices = parse_choices(keys or ())
    job = Job(Target.of(target), mode, jobs, scheduler, out and out / "tune.jsonl", parse_params(check_on or ()))
    check_folder(out)
    chip = chips[0] if chips else job.target.default_device
    try:
        with resumable():
            found = run_tune(job, choices, chip, BUDGET if budget is None else budget, seed, target)
    except KernelError as error:
        if as_json:
            show.print_json(refusal(load_device(chip), error) | dict.fromkeys(("default_us", "keys", "command")))
        raise
    print(show.json_text(found._document()) if as_json else found)
    if out is not None:
        write_csv(found.table, out / "tune.csv")
        with atomic_write(out / "tune.json") as stream:
            stream.write(f"{show.json_text(found._document())}\n".encode())
        show.print_written([out / "tune.csv", out / "tune.json"])
