"""`ascendsim compare`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from .._diagnostics import UsageError
from .._front.ascendc import SUFFIXES
from . import report as show
from .options import (
    Budget,
    Defines,
    Devices,
    Include,
    Json,
    Keys,
    Mode,
    Others,
    Out,
    check_folder,
    exit_status,
    split_devices,
)


def compare(
    target: Annotated[
        str, typer.Argument(help="A model's name or file, FILE.py:FUNCTION, a script, or an Ascend C file.")
    ],
    keys: Keys = None,
    device: Devices = None,
    mode: Mode = "auto",
    out: Out = None,
    as_json: Json = False,
    defines: Defines = None,
    include: Include = None,
    others: Others = None,
    tune: Annotated[bool, typer.Option("--tune", help="First search for each device's best schedule.")] = False,
    budget: Budget = None,
    before: Annotated[
        bool, typer.Option("--before", help="Show each device without the device keys too, ahead of the changed one.")
    ] = False,
) -> None:
    """Run one kernel on several devices (a2 and 351x by default), side by side."""
    from .._device import load_device, split_config
    from .._progress import run_spinner
    from .._result.outputs import file_name
    from .._tools.compare import compare as compare_target
    from .._views.csv import write_csv
    from .params import parse_choices, parse_params

    subject: Any = target
    if target.lower().endswith(SUFFIXES):
        from .._front.ascendc.program import Program
        from .._tools.programs import ProgramFile

        subject = ProgramFile(Program(Path(target), (), defines or (), include or (), others or ()))
    elif defines or include or others:
        raise UsageError("-D, -I and --with are for Ascend C files. Pass sizes as KEY=VALUE")
    if budget is not None and (budget < 1 or not tune):
        raise UsageError("--budget goes with --tune, and is at least 1")
    params = (parse_choices if tune else parse_params)(keys or ())
    chips = [load_device(name) for name in split_devices(device) or ["a2", "351x"]]
    if before:
        config, params = split_config(params)
        if not config:
            raise UsageError("--before needs a change to the chip, such as hbm_speed=2")
        chips = [each for chip in chips for each in (chip, load_device(chip, **config))]
    check_folder(out)
    with nullcontext() if tune else run_spinner(target) as progress:  # a search has a bar of its own
        comparison = compare_target(subject, devices=chips, mode=mode, tune=budget or tune, progress=progress, **params)
    (show.print_json if as_json else show.print_comparison)(comparison._rows)
    ran = [result for result in comparison.results if result]
    if out is not None:
        written = [out / "compare.csv"]
        write_csv(comparison.table, written[0])
        if any(len(result._record.rows) for result in ran):
            written.append(out / "compare.png")
            comparison.plot_timeline(written[-1])
            written.append(out / "compare.html")
            comparison.to_html(written[-1])
        for number, result in enumerate(ran, 1):
            written.append(out / f"{number}-{file_name(result.device.name)}.ascendsim")
            result.save(written[-1])
        show.print_written(written)
    raise typer.Exit(exit_status(comparison._rows))
