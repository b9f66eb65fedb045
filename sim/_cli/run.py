"""`ascendsim run`, and `ascendsim report` for a run that was saved."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .._diagnostics import KernelError, UsageError
from . import report as show
from .options import (
    Json,
    Keys,
    Mode,
    OneDevice,
    Out,
    Strict,
    check_folder,
    split_devices,
)

if TYPE_CHECKING:
    from .._result.result import Result


def run(
    model: Annotated[
        str, typer.Argument(help="A name from `ascendsim models`, your model's file or folder, or FILE.py:FUNCTION.")
    ],
    keys: Keys = None,
    device: OneDevice = None,
    mode: Mode = "auto",
    out: Out = None,
    cores: Annotated[int | None, typer.Option(help="Launch fewer cube cores.")] = None,
    l2: Annotated[str | None, typer.Option(help="cold, or warm as after an identical launch.")] = None,
    strict: Strict = False,
    faster: Annotated[
        list[str] | None, typer.Option(metavar="PIPE", help="Also time it with this pipe, or L2, HBM or GM, doubled.")
    ] = None,
    extra_slot: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Also time it with another slot in this buffer or mutex.")
    ] = None,
    sensitivity: Annotated[
        bool, typer.Option("--sensitivity", help="Rank the chip's values by what a 20% change of each gains.")
    ] = False,
    tries: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Launches that the verdict may spend on trying its advice.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Simulate a model and report its time, throughput, utilisation and what bounds it."""
    from .._device import load_device, split_config
    from .._progress import run_spinner
    from .._result.what_if import checked_speed
    from .._tools.targets import Target, checked_mode, figures, refusal
    from .._tools.user_files import UserFile
    from .params import parse_params

    target, mode, chips = Target.of(model), checked_mode(mode), split_devices(device)
    if isinstance(target.subject, UserFile) and not target.subject.name:
        raise UsageError(
            f"{model} has no `MODEL`. Name a model or function in it, as FILE.py:FUNCTION. "
            f"For a script, use: ascendsim exec {model}"
        )
    title = target.model.name if target.is_model else model
    if len(chips) > 1:
        raise UsageError("`run` takes one device. For several, use `ascendsim compare`")
    config, params = split_config(parse_params(keys or ()))
    chip = load_device(chips[0] if chips else target.default_device, **config)
    params |= {
        key: value for key, value in {"cores": cores, "l2": l2, "strict": strict or None}.items() if value is not None
    }
    target.check(params)
    speeds = [checked_speed(name) for name in faster or ()]
    check_folder(out)
    refused = None
    try:
        with run_spinner(title) as progress:
            evaluation = target.run(params | {"progress": progress}, chip, mode)
            result = evaluation.result
            verdict = result.verdict(tries=tries)
            answers = {f"{name} were twice as fast": result.what_if(faster=name) for name in speeds}
            for name in extra_slot or ():
                try:
                    answers[f"{name} had another slot"] = result.what_if(extra_slot=name)
                except UsageError as error:  # only the run shows which names there are, and it must not be lost
                    refused = error
    except KernelError as error:
        if as_json:
            show.print_json({"model": title} | refusal(chip, error))
        raise
    numbers = figures(evaluation)
    with _writing(result, out):
        if as_json:
            more: dict[str, Any] = {
                "doubts": result.doubts,
                "what_if_us": {key: r.time_us for key, r in answers.items()},
            }
            more["changes"] = chip.changes
            if sensitivity:
                more["sensitivity"] = [gain._asdict() for gain in result._ranked()]
            show.print_json({"model": title} | numbers | show.verdict_json(verdict) | more)
        else:
            show.print_run(evaluation, numbers, verdict)
            show.print_what_ifs(result, answers)
            if sensitivity:  # last, since it takes longest
                show.print_gains(result._ranked())
    if refused:
        raise refused
    raise typer.Exit(int(evaluation.correct is False))


@contextmanager
def _writing(result: "Result", out: Path | None, *, save: bool = True) -> Iterator[None]:
    """Writes the files of `--out` after the report, even if its reader has gone, as `head` does."""
    try:
        yield
    finally:
        if out is not None:
            from .._result.outputs import write_outputs

            show.print_written(write_outputs(result, out, save=save))


def saved_run_at(path: Path) -> Path:
    """The file itself, or the only saved run in a folder."""
    found = sorted(path.glob("*.ascendsim")) if path.is_dir() else [path]
    if len(found) != 1:
        names = ", ".join(path.name for path in found)
        raise UsageError(f"{path} holds " + (f"several saved runs. Name one: {names}" if found else "no saved run"))
    return found[0]


def report(
    saved_run: Annotated[Path, typer.Argument(help="A file from `--out` or `Result.save`.")],
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Print the report of a saved run."""
    import zipfile

    from .._result.result import load
    from .._tools.targets import evaluation_of, figures
    from .validation import refuse_measurements

    if saved_run.is_file() and not zipfile.is_zipfile(saved_run):
        refuse_measurements(saved_run)
    evaluation = evaluation_of(load(saved_run_at(saved_run)))
    check_folder(out)
    verdict = evaluation.result.verdict()
    with _writing(evaluation.result, out, save=False):
        if as_json:
            more = {"doubts": evaluation.result.doubts, "changes": evaluation.result.device.changes}
            show.print_json(figures(evaluation) | show.verdict_json(verdict) | more)
        else:
            show.print_run(evaluation, figures(evaluation), verdict)
    raise typer.Exit(int(evaluation.correct is False))
