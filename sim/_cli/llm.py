"""`ascendsim llm`."""

from typing import Annotated, Any

import typer

from .._diagnostics import UsageError
from . import report as show
from .options import Devices, Json, Out, check_folder, split_devices

_KEYS = (
    "phase=decode|prefill, batch=1, context=4096, new_tokens, tp=1, ep=1, dtype=bf16|fp16, "
    "weight_dtype and kv_dtype (also int8|fp8), page, implementation=vendor, and device keys."
)


def llm(
    config: Annotated[
        str, typer.Argument(help="A Hugging Face config.json or its folder, or a preset such as llama-3-8b.")
    ],
    keys: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help=_KEYS)] = None,
    device: Devices = None,
    mode: Annotated[str, typer.Option(help="estimate, timing, or auto to choose for each operator.")] = "estimate",
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Time one step of a whole language model: each operator, and the tokens a second."""
    from .._device import load_device, split_config, told_apart
    from .._llm.step import Step
    from .._llm.step import llm as time_step
    from .llm_report import print_steps
    from .params import parse_choices

    given = parse_choices(keys or ())
    if several := [key for key, value in given.items() if isinstance(value, list)]:
        raise UsageError(f"llm takes one value of {several[0]}. Run it once for each")
    changes, params = split_config(given)
    if "config" in params:
        raise UsageError("config is not a key. Give it first, as in `ascendsim llm llama-3-8b batch=32`")
    chips = told_apart(load_device(name, **changes) for name in split_devices(device) or ["a2"])
    check_folder(out)
    steps: list[Step] = []
    rows: list[dict[str, Any]] = []
    for chip in chips:
        try:
            steps.append(time_step(config, device=chip, mode=mode, **params))
            rows.append(steps[-1].to_dict())
        except UsageError as error:
            rows.append(
                {"device": chip.label, "step_us": None, "tokens_per_s": None, "operators": [], "reason": str(error)}
            )
    if not steps:
        raise UsageError(rows[0]["reason"])
    if as_json:
        show.print_json(rows if len(rows) > 1 else rows[0])
    else:
        print_steps(rows)
    if out is not None:
        import pandas as pd

        from .._views.csv import write_csv

        table = pd.concat([step.table.assign(device=step.device.label) for step in steps])
        write_csv(table[["device", *table.columns.drop("device")]], out / "llm.csv")
        steps[0].plot(out / "llm.png", beside=steps[1:])
        show.print_written([out / "llm.csv", out / "llm.png"])
