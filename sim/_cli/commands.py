"""The commands. Each imports what it needs when it runs, so that `--help` stays quick."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from .. import __version__
from .._diagnostics import KernelError, UsageError
from .._front.ascendc import SUFFIXES
from . import report as show
from .options import Json, Out, check_folder
from .validation import calibrate, validate

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Keys = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Sizes, schedule, and device keys such as clock_mhz or gm.l2_tbps."),
]
OneDevice = Annotated[
    list[str] | None, typer.Option("--device", "-d", help="A name from `ascendsim devices`, or a TOML file.")
]
Devices = Annotated[list[str] | None, typer.Option("--device", "-d", help="A device name or TOML file; repeat it.")]
Mode = Annotated[str, typer.Option(help="full, timing, estimate, or auto to choose by size.")]
Strict = Annotated[bool, typer.Option("--strict", help="Treat warnings as errors.")]
Defines = Annotated[list[str] | None, typer.Option("-D", metavar="NAME[=VALUE]", help="For Ascend C: define a macro.")]
Include = Annotated[list[Path] | None, typer.Option("-I", metavar="DIR", help="For Ascend C: look for headers here.")]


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


def _split_devices(names: list[str] | None) -> list[str]:
    return [part for name in names or () for part in ([name] if Path(name).is_file() else name.split(","))]


@app.command()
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
    as_json: Json = False,
) -> None:
    """Simulate a model and report its time, throughput, utilisation and what bounds it."""
    from .._device import load_device
    from .._tools.progress import run_spinner
    from .._tools.targets import Target, checked_mode, figures, refusal, split_config
    from .._tools.user_files import UserFile
    from .params import parse_params

    target, mode, chips = Target.of(model), checked_mode(mode), _split_devices(device)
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
    check_folder(out)
    try:
        with run_spinner(title) as progress:
            evaluation = target.run(params | {"progress": progress}, chip, mode)
            result = evaluation.result
            answers = {f"{name} were twice as fast": result.what_if(faster=name) for name in faster or ()}
            answers |= {f"{name} had another slot": result.what_if(extra_slot=name) for name in extra_slot or ()}
    except KernelError as error:
        if as_json:
            show.print_json(refusal(chip, error))
        raise
    numbers = figures(evaluation)
    if as_json:
        extras = {"verdict": str(result.verdict()), "what_if_us": {key: r.time_us for key, r in answers.items()}}
        show.print_json({"model": title} | numbers | extras)
    else:
        show.print_run(evaluation, numbers)
        show.print_what_ifs(result, answers)
    if out is not None:
        from .._result.outputs import write_outputs

        show.print_written(write_outputs(result, out))
    raise typer.Exit(int(evaluation.correct is False))


@app.command()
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
) -> None:
    """Run one kernel on several devices (a2 and 351x by default), side by side."""
    from .._tools.compare import compare as compare_target
    from .._tools.progress import run_spinner
    from .._views.csv import write_csv
    from .params import parse_params

    subject: Any = target
    if target.lower().endswith(SUFFIXES):
        from .._front.ascendc.program import Program
        from .._tools.programs import ProgramFile

        subject = ProgramFile(Program(Path(target), (), defines or (), include or ()))
    elif defines or include:
        raise UsageError("-D and -I are for Ascend C files. Pass sizes as KEY=VALUE")
    params = parse_params(keys or ())
    check_folder(out)
    with run_spinner(target) as progress:
        chips = _split_devices(device) or ["a2", "351x"]
        comparison = compare_target(subject, devices=chips, mode=mode, progress=progress, **params)
    (show.print_json if as_json else show.print_comparison)(comparison._rows)
    ran = [result for result in comparison.results if result]
    if out is not None:
        written = [out / "compare.csv"]
        write_csv(comparison.table, written[0])
        if any(len(result._record.rows) for result in ran):
            written.append(out / "compare.png")
            comparison.plot_timeline(written[-1])
        for number, result in enumerate(ran, 1):
            written.append(out / f"{number}-{Path(result.device.name).name}.ascendsim")
            result.save(written[-1])
        show.print_written(written)
    raise typer.Exit(_status(comparison._rows))


def _status(rows: list[dict[str, Any]]) -> int:
    """A refusal is an answer, unless nothing ran at all."""
    if all(row["reason"] for row in rows):
        return 1 if any(row["diagnostics"] for row in rows) else 2
    return int(any(row.get("correct") is False for row in rows))


@app.command()
def sweep(
    target: Annotated[str, typer.Argument(help="A model's name or file, or FILE.py:FUNCTION that returns a Result.")],
    keys: Annotated[list[str] | None, typer.Argument(metavar="[KEY=A,B,C]...", help="Every combination runs.")] = None,
    device: Devices = None,
    mode: Mode = "estimate",
    jobs: Annotated[int | None, typer.Option("--jobs", "-j", help="Local processes; by default one per core.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the finished points and a CSV here.")] = None,
    as_json: Json = False,
) -> None:
    """Try every combination of shapes, schedules and config values; the quickest comes first."""
    from .._tools.sweep import as_table, sweep_rows
    from .._tools.targets import Target
    from .._views.csv import write_csv
    from .params import parse_params

    axes = parse_params(keys or (), lists=True)
    chosen = Target.of(target)
    check_folder(out)
    store = out and out / "sweep.jsonl"
    try:
        rows = sweep_rows(chosen, axes, _split_devices(device) or None, mode, jobs, scheduler, store)
    except KeyboardInterrupt:
        typer.echo("interrupted; the same command goes on from the finished points", err=True)
        raise typer.Exit(130) from None
    if as_json:
        show.print_json(rows)
    else:
        show.print_sweep(rows, list(axes))
    if out is not None:
        write_csv(as_table(rows), out / "sweep.csv")
        show.print_written([out / "sweep.csv"])
    raise typer.Exit(_status(rows))


class _Exec(TyperCommand):
    """Leaves -D and -I to a Python script, which may have options of those names."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not any(arg.lower().endswith(SUFFIXES) or arg in ctx.help_option_names for arg in args):
            self.params = [param for param in self.params if param.name not in ("defines", "include")]
        return super().parse_args(ctx, args)


@app.command("exec", cls=_Exec, context_settings={"ignore_unknown_options": True})
def exec_(
    script: Annotated[Path, typer.Argument(help="An Ascend C file (.asc or .cpp), or an easyasc or asctile script.")],
    args: Annotated[list[str] | None, typer.Argument(help="The script's own. Put -- before any that clash.")] = None,
    device: Annotated[str | None, typer.Option(help="Run every launch on this device.")] = None,
    out: Out = None,
    mode: Annotated[str | None, typer.Option(help="Run every launch in this mode: full, timing or estimate.")] = None,
    strict: Strict = False,
    defines: Defines = None,
    include: Include = None,
) -> None:
    """Run an Ascend C program, or an easyasc or asctile script, unchanged, with a summary of each launch."""

    if str(script).startswith("-"):
        raise UsageError(f"`exec` has no option {script}. See --help for its own; the script's follow its name")
    check_folder(out)
    if script.suffix.lower() in SUFFIXES:
        from .._compat.program import run_program
        from .._front.ascendc.program import Program

        program = Program(script, args or (), defines or (), include or ())
        raise typer.Exit(run_program(program, device=device, out=out, mode=mode, strict=strict))
    from .._compat import run_script

    raise typer.Exit(run_script(script, args or [], device=device, out=out, mode=mode, strict=strict))


app.command()(validate)
app.command()(calibrate)


def _only_run_in(folder: Path) -> Path:
    found = sorted(folder.glob("*.ascendsim"))
    if len(found) != 1:
        names = ", ".join(path.name for path in found)
        raise UsageError(f"{folder} holds " + (f"several saved runs. Name one: {names}" if found else "no saved run"))
    return found[0]


@app.command()
def report(
    saved_run: Annotated[Path, typer.Argument(help="A file from `--out` or `Result.save`.")],
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Print the report of a saved run."""
    from .._result.result import load
    from .._tools.targets import evaluation_of, figures

    evaluation = evaluation_of(load(_only_run_in(saved_run) if saved_run.is_dir() else saved_run))
    check_folder(out)
    if as_json:
        show.print_json(figures(evaluation) | {"verdict": str(evaluation.result.verdict())})
    else:
        show.print_run(evaluation, figures(evaluation))
    if out is not None:
        from .._result.outputs import write_outputs

        show.print_written(write_outputs(evaluation.result, out, save=False))


@app.command()
def devices(
    name: Annotated[str | None, typer.Argument(help="Show every value of this device, with its source.")] = None,
    as_json: Json = False,
) -> None:
    """List the chips, or one chip's values."""
    from .._device import device_names, load_device
    from .._device.loader import ALIASES

    if name is not None:
        _print_device(name, as_json)
        return
    rows = [
        {
            "name": chip.name,
            "aliases": [alias for alias, full in ALIASES.items() if full == chip.name],
            **{key: getattr(chip, key) for key in ("arch", "cube_cores", "clock_mhz", "ub_bytes")},
            "peak_tflops": chip.peak_tflops(),
            "hbm_read_tbps": chip.gm.hbm_read_tbps,
            "l2_bytes": chip.gm.l2_bytes,
        }
        for chip in map(load_device, device_names())
    ]
    if as_json:
        show.print_json(rows)
        return
    form = "{name}|{also}|{arch}|{cube_cores}|{clock_mhz:g}|{peak_tflops:.0f}|{hbm_read_tbps:.2f}|{l2}|{ub}"
    extras = ({"also": ", ".join(r["aliases"]), "l2": r["l2_bytes"] >> 20, "ub": r["ub_bytes"] >> 10} | r for r in rows)
    header = ["device", "also", "arch", "cores", "MHz", "fp16 TFLOPS", "HBM TB/s", "L2 MiB", "UB KiB"]
    show.print_table(header, (form.format(**row).split("|") for row in extras), left=3)


def _print_device(name: str, as_json: bool) -> None:
    from .._device.loader import flatten_device, load_device

    chip = load_device(name)
    if as_json:
        show.print_json(chip.model_dump(mode="json"))
        return
    entries = flatten_device(chip).items()
    rows = ([key, str(value), *([note.grade, note.source] if note else [])] for key, (value, note) in entries)
    show.print_table(["key", "value", "grade", "source"], rows, left=4)


@app.command()
def models(
    name: Annotated[str | None, typer.Argument(help="Show the keys of this model: a name, a file or a folder.")] = None,
    as_json: Json = False,
) -> None:
    """List the models, or one model's keys."""
    from .._tools.finder import find_model
    from ..models import __all__ as MODEL_NAMES

    chosen = [find_model(each) for each in ([name] if name else MODEL_NAMES)]
    entries = [{"name": model.name, "summary": model.summary, "keys": model.keys()} for model in chosen]
    if as_json:
        show.print_json(entries)
    elif name:
        print(f"{chosen[0].name}: {chosen[0].summary}")
        show.print_keys(chosen[0])
    else:
        show.print_table(["model", "what it is"], ([model.name, model.summary] for model in chosen), left=2)
        print("\n`ascendsim models NAME` lists a model's keys.")
