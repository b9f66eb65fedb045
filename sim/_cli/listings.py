"""`ascendsim devices` and `ascendsim models`."""

from typing import Annotated

import typer

from . import report as show
from .options import Json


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
