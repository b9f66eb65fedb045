"""Checks a point that leads a ranking. A missing wait saves time, so faulty points tend to win."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._device import Device
from .._diagnostics import KernelError, UsageError
from .._isa.placeholder import Placeholder, as_dtype
from .._launch.hooks import forced_options
from .._observers.unwritten import GAP_NOTE
from .._result.result import Result
from .._words import words_of
from ..modelling import as_float64, split_options
from ..modelling._model import filled
from .finder import using
from .host import BadCall
from .targets import Row, Target, figures, refusal


class _Size(NamedTuple):
    instructions: float
    flops: float
    input_bytes: float

    def exceeds(self, limit: "_Size") -> bool:
        return any(own > most for own, most in zip(self, limit, strict=True))


_QUICK = _Size(100_000, 1e10, 32 << 20)  # a few seconds. A model's problem is shrunk to this
_BEARABLE = _Size(1_000_000, 3e11, 512 << 20)  # for what cannot be shrunk
_HARMLESS = "capacity", "flag-left-raised", "mask-left-set"  # to the result of this launch
_OF_THE_INPUTS = "non-finite", "overflow"  # which made-up inputs can cause in a sound kernel
_SAME_RESULT = 0.02  # of the largest value. Another order of sums in 16 bits stays well within it


def fault_of(row: Row, excused: Collection[str] = ()) -> str | None:
    """What a run shows to be wrong with its point."""
    firsts = {found["code"]: found for found in reversed(row["diagnostics"]) if found["severity"] != "note"}
    faults = [_described(found) for code, found in firsts.items() if code not in (*_HARMLESS, *excused)]
    if row.get("correct") is False:
        faults.append(f"wrong values: off by {row['max_error']:.2g}")
    return "; ".join(faults) or None


def _described(found: Mapping[str, Any]) -> str:
    where = "".join(f" at {file}:{line}" for file, line in found["locations"][:1])
    return f"{found['code']}{where}: {found['message'].splitlines()[0].partition('. ')[0].rstrip('.:')}"


def unwritten_of(row: Row) -> str | None:
    """The part of an output that a run left alone. A tile size that drops the tail saves time, but it may be meant."""
    gaps = (found["message"] for found in row["diagnostics"] if found["message"].startswith(GAP_NOTE))
    return None if row.get("correct") else next((text.partition(", so ")[0] for text in gaps), None)


def outcome(checked: bool, note: str | None = None, fault: str | None = None, unwritten: str | None = None) -> Row:
    return {"checked": checked, "check_note": note, "unwritten": unwritten, "fault": fault}


def check_point(
    target: Target,
    params: Mapping[str, Any],
    device: Device,
    row: Row,
    check_on: Mapping[str, Any],
    baseline: Mapping[str, Any] | None,
) -> Row:
    """Runs the point of `row` with values. A kernel has no reference, so its outputs are held to `baseline`'s."""
    params = {key: value for key, value in params.items() if key != "strict"}
    excused = _OF_THE_INPUTS if any(isinstance(arg, Placeholder) for arg in target.args) else ()
    if target.is_model:
        params, smaller, size = _for_model(target, params, row, check_on)
    else:
        smaller, size = dict(check_on), _Size(row["size"]["instructions"], row["size"]["flops"], _bytes(target.args))
    if size.exceeds(_BEARABLE) and not check_on:
        return outcome(False, "too large. Name a smaller problem with check_on")
    target = replace(target, args=[filled(arg, seed) for seed, arg in enumerate(target.args)])

    def run(keys: Mapping[str, Any]) -> Any:
        with forced_options("full", strict=False):
            return target.run({"trace_cores": 0, **keys, **smaller}, device, "full")

    note = f"on {words_of(smaller)}" if smaller else None
    try:
        evaluation = run(params)
        numbers = figures(evaluation)
        fault, unwritten = fault_of(numbers, excused), unwritten_of(numbers)
        if baseline is None or fault:
            return outcome(True, note, fault, unwritten)
        first = run(baseline)
        if not unwritten and unwritten_of(figures(first)):
            return outcome(True, "for races only, since the default leaves part of an output unwritten")
        if gap := _gap(evaluation.result, first.result):
            if _gap(run(baseline).result, first.result):
                return outcome(
                    True, "for races only, since the default's outputs vary from call to call", None, unwritten
                )
            fault = f"wrong values: off by {gap:.2g} from those of the default"
    except BadCall:
        raise
    except (KernelError, UsageError) as error:
        refused = refusal(device, error)
        # A smaller problem may not suit the schedule, which is no fault of the point.
        if smaller or isinstance(error, UsageError) or any(d.code == "limit" for d in error.diagnostics):
            return outcome(False, f"{note or 'with values'} it is refused: {refused['reason']}")
        return outcome(True, note, refused["reason"])
    return outcome(True, note, fault, unwritten)


def _bytes(args: Iterable[Any]) -> int:
    return sum(arg.size * arg.dtype.itemsize for arg in args if isinstance(arg, Placeholder))


def _for_model(
    target: Target, params: Mapping[str, Any], row: Row, check_on: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any], _Size]:
    """The keys of the point, those that make its problem small enough, and the size of that."""
    options, own = split_options(params)
    with using(target.subject) as model:
        whole = model.parse(own)[0]
        names = {name.lower(): name for name in model.problem.model_fields}
        given = {names[key.lower()]: value for key, value in own.items() if key.lower() in names}
        smaller = {names.get(key.lower(), key): value for key, value in check_on.items()}
        while True:
            problem = model.parse(given | smaller)[0]
            share = model.flops(problem) / model.flops(whole) if model.flops(whole) else 1
            size = _Size(share * row["size"]["instructions"], model.flops(problem), model.input_bytes(problem))
            if check_on or not size.exceeds(_QUICK) or not (step := problem.smaller()):
                break
            smaller |= step
    # Left to choose, the model would give a smaller problem another schedule.
    return {**options, **given, **row["schedule"]} if smaller else dict(params), smaller, size


def _gap(result: Result, other: Result) -> float:
    """The largest difference between their outputs, or 0 if rounding explains it. Padding is not compared."""
    largest = 0.0
    for mine, theirs in zip(result.outputs, other.outputs, strict=False):
        if np.ndim(mine) != np.ndim(theirs):
            continue
        common = tuple(slice(min(sizes)) for sizes in zip(mine.shape, theirs.shape, strict=True))
        a, b = as_float64(mine)[common], as_float64(theirs)[common]
        differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
        gap = float(np.nan_to_num(np.abs(a[differs] - b[differs]), nan=np.inf, posinf=np.inf).max(initial=0))
        allowed = _SAME_RESULT * float(np.abs(b[np.isfinite(b)]).max(initial=0))
        if gap > (allowed if as_dtype(mine.dtype).is_float else min(allowed, 1)):
            largest = max(largest, gap)
    return largest
