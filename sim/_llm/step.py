"""Simulates each distinct launch of a step once, and adds them up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .._device import Device, DeviceLike, load_device, split_config
from .._diagnostics import KernelError, UsageError
from .._files import StrPath
from .._progress import run_spinner
from .._result.result import Result
from .._tools.modes import run_by_size
from .._tools.targets import Target, checked_mode, refusal, refuse_near_device_keys
from .._views.verdict import judge
from .._words import words_of
from ..modelling import Evaluation
from .config import Config, ConfigLike, load_config
from .launches import Launch, Routing, launches
from .memory import memory_of
from .remarks import doubts, left_out, notes
from .serving import Serving

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_LARGE = 0.2  # of the step. The doubts about a smaller operator would bury those that matter


@dataclass(frozen=True)
class Operator:
    """`count` launches of the shipped `model` with `keys`. The other figures are for one launch."""

    name: str
    count: int
    time_us: float
    low_us: float
    high_us: float
    bound: str
    flops: float
    hbm_bytes: int
    model: str
    keys: dict[str, Any] = field(hash=False)
    result: Result = field(repr=False, compare=False)


class Step:
    """What `llm` returns: one step of a model on one of its `tp` chips. docs/llm.md lists the members."""

    def __init__(self, config: Config, serving: Serving, device: Device, operators: Sequence[Operator]) -> None:
        self._config, self._serving = config, serving
        self.name, self.device, self.operators = config.name, device, tuple(operators)
        self.keys = serving.model_dump(exclude_none=True)
        self.step_us = sum(each.count * each.time_us for each in operators)
        self.tokens_per_s = serving.tokens / self.step_us * 1e6
        # The operators' errors share their causes, so they are not taken to cancel.
        self.range_us = sum(x.count * x.low_us for x in operators), sum(x.count * x.high_us for x in operators)
        self.flops = sum(each.count * each.flops for each in operators)
        self.memory = memory_of(config.sizes, serving, device.gm.hbm_bytes)
        read_bytes = sum(each.count * each.read_bytes for each in launches(config.sizes, serving))
        self.hbm_floor_us = read_bytes / device.gm.hbm_read_tbps / 1e6
        whole = launches(config.sizes, serving.with_values(tp=1, ep=1))
        self.parameters = sum(each.count * each.parameters for each in whole)
        self.active_parameters = sum(each.count * each.active_parameters for each in whole)
        self.notes = notes(config, serving, {each.name: each.result for each in operators})
        self.doubts = doubts({x.name: x.result for x in operators if x.count * x.time_us >= _LARGE * self.step_us})
        self.left_out = left_out(config, serving)

    def to_dict(self) -> dict[str, Any]:
        """Plain values: what `ascendsim llm --json` prints."""
        sizes, routing = self._config.sizes, Routing.of(self._config.sizes, self._serving)
        experts = {"held": routing.held, "touched": routing.touched, "tokens_each": routing.tokens_each}
        return {
            "name": self.name,
            "architecture": self._config.family,
            "device": self.device.label,
            "keys": self.keys,
            "step_us": self.step_us,
            "tokens_per_s": self.tokens_per_s,
            **dict(zip(("low_us", "high_us"), self.range_us, strict=True)),
            **{key: getattr(self, key) for key in ("hbm_floor_us", "flops", "parameters", "active_parameters")},
            "memory": self.memory._asdict(),
            "experts": experts if sizes.expert_layers else None,
            "operators": [
                {key: value for key, value in vars(each).items() if key != "result"} | {"mode": each.result.mode}
                for each in self.operators
            ],
            "notes": self.notes,
            "doubts": self.doubts,
            "left_out": self.left_out,
            "reason": None,
        }

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each operator. `total_us` is `count` times `time_us`, and `share` its part of the step."""
        import pandas as pd

        table = pd.DataFrame(self.to_dict()["operators"])
        table.insert(3, "total_us", table["count"] * table["time_us"])
        table.insert(4, "share", table["total_us"] / self.step_us)
        return table.assign(keys=[words_of(each.keys) for each in self.operators])

    def plot(self, path: StrPath | None = None, *, beside: Sequence["Step"] = ()) -> "Figure":
        """Each operator's time in the step, coloured by its bound. Each step in `beside` gets a panel too."""
        from .plot import Panel, plot_panels

        panels = [
            Panel("\n".join(step._headline()), {x.name: (x.count * x.time_us, x.bound) for x in step.operators})
            for step in (self, *beside)
        ]
        return plot_panels(panels, path)

    def _headline(self) -> tuple[str, str, str]:
        keys, fit = self._serving, "" if self.memory.fits else "; does not fit HBM"
        shape = f"{keys.phase} batch={keys.batch} context={keys.context}" + f" tp={keys.tp}" * (keys.tp > 1)
        rate = f"{self.step_us / 1e3:,.2f} ms a step, {self.tokens_per_s:,.1f} tokens/s{fit}"
        return f"{self.name}, {shape}", f"on {self.device.label}", rate

    def __repr__(self) -> str:
        return "{} {}: {}".format(*self._headline())


def llm(config: ConfigLike, *, device: DeviceLike = "a2", mode: str = "estimate", **keys: Any) -> Step:
    """Times one step of a language model: each operator, and the tokens a second that they come to.

    config: a preset's name, a Hugging Face config.json or its folder, or a dict of its contents.
    mode: "estimate", "timing", or "auto" to choose between them for each operator.
    keys: `phase`, `batch`, `context`, `tp` and the others of docs/llm.md; and device keys such as `clock_mhz`.
    """
    if (mode := checked_mode(mode)) == "full":
        raise UsageError("llm computes no values, so its mode is estimate, timing or auto")
    if "devices" in keys or isinstance(device, list | tuple):
        raise UsageError("llm takes one device. Call it for each, and draw them with step.plot(beside=[other])")
    changes, keys = split_config(keys)
    found, chip = load_config(config), load_device(device, **changes)
    refuse_near_device_keys("llm", keys, Serving.model_fields, chip)
    serving = Serving.settled(keys, found.dtype)
    serving.check_against(found.sizes)
    if "fp8" in (serving.weight_dtype, serving.kv_dtype) and "e4m3" not in chip.cube.macs_per_cycle:
        raise UsageError(f"the cube of {chip.name} has no fp8. Use int8, which takes the same room")
    planned, operators = launches(found.sizes, serving), []
    if large := next((x for x in planned if x.read_bytes > chip.gm.hbm_bytes), None):
        overflow = memory_of(found.sizes, serving, chip.gm.hbm_bytes).overflow_text(chip.label)
        raise UsageError(f"a single launch of {large.name} overflows HBM, so it cannot be timed. {overflow}")
    results: dict[tuple[str, str], Result] = {}
    with run_spinner(f"{found.name} on {chip.label}") as show:
        for number, launch in enumerate(planned, 1):
            own = launch.keys | _implementation(launch, serving)
            if (same := (launch.model, words_of(own))) not in results:
                results[same] = _simulate(launch, own, chip, mode, show, f"{launch.name} ({number} of {len(planned)})")
            operators.append(_operator(launch, own, results[same]))
    return Step(found, serving, chip, operators)


def _implementation(launch: Launch, serving: Serving) -> dict[str, Any]:
    has_one = "implementation" in Target.of(launch.model).model.schedule.model_fields
    return {"implementation": "vendor"} if has_one and serving.implementation == "vendor" else {}


def _simulate(
    launch: Launch, keys: dict[str, Any], chip: Device, mode: str, show: Callable[[str, int], None], label: str
) -> Result:
    def run(mode: str) -> Evaluation:
        return Target.of(launch.model).run(keys | {"progress": lambda _, count: show(label, count)}, chip, mode)

    show(label, 0)
    try:
        return (run_by_size(run) if mode == "auto" else run(mode)).result
    except (KernelError, UsageError) as error:  # the kernel is not the user's, so its fault is one of the sizes
        reason = refusal(chip, error)["reason"]
        raise UsageError(f"{launch.name} cannot run as `{launch.model} {words_of(keys)}`: {reason}") from None


def _operator(launch: Launch, keys: dict[str, Any], result: Result) -> Operator:
    verdict = judge(result._record)
    bound = verdict.subject if verdict.subject in ("HBM", "L2") else verdict.bound
    low_us, high_us = result.time_range_us
    hbm_bytes = round(result._record.traffic.hbm_read_bytes + result._record.traffic.hbm_write_bytes)
    return Operator(
        launch.name,
        launch.count,
        result.time_us,
        low_us,
        high_us,
        bound,
        result.flops,
        hbm_bytes,
        launch.model,
        keys,
        result,
    )
