"""Runs a table of measurements through the simulator."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, Protocol, TypeVar

from .._device import Device, DeviceLike, load_device
from .._diagnostics import UsageError
from .._files import StrPath
from .own_models import with_models
from .predict import Prediction, Progress, device_for, predict_all
from .reader import read_rows
from .report import Comparison, Skipped, Validation
from .rows import Row


def validate(
    path: StrPath | None = None,
    *,
    device: DeviceLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    ids: Iterable[str] | str | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    models: Iterable[str] = (),
) -> Validation:
    """Predicts each row of a CSV file of measurements, or of the published ones.

    device: stands in for the devices of its architecture; each row keeps its own core count and clock.
    overrides: device keys to replace on every row, as `load_device` takes them.
    ids: only these rows; `*` and `?` are wildcards.
    jobs: processes to use; by default one for each CPU.
    progress: called with the rows finished and their total.
    models: files of the user's own models, for the rows whose family names them.
    """
    chosen = None if device is None else load_device(device)
    return compare(select(with_models(read_rows(path), models), ids), chosen, overrides or {}, jobs, progress)


class _Named(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def line(self) -> int: ...


R = TypeVar("R", bound=_Named)


def select(rows: list[R], ids: Iterable[str] | str | None) -> list[R]:
    if ids is None:
        return rows
    lines = set()
    for pattern in [ids] if isinstance(ids, str) else ids:
        if not (found := {row.line for row in rows if fnmatchcase(row.id.lower(), pattern.lower())}):
            raise UsageError(f"no row has an id like {pattern!r}")
        lines |= found
    return [row for row in rows if row.line in lines]


def compare(
    rows: Sequence[Row],
    chosen: Device | None,
    overrides: Mapping[str, Any],
    jobs: int | None,
    progress: Progress | None,
) -> Validation:
    placed, compared, skipped = [], [], []
    for row in rows:
        try:
            placed.append((row, device_for(row.launch, chosen, overrides)))
        except UsageError as error:
            skipped.append(Skipped(row, str(error)))
    # Longest first, so that no process is left alone with a long row at the end.
    placed.sort(key=lambda entry: -entry[0].measured_us)
    outcomes = predict_all([(row.launch, device) for row, device in placed], jobs, progress)
    for (row, device), outcome in zip(placed, outcomes, strict=True):
        if isinstance(outcome, Prediction):
            compared.append(Comparison(row, device, outcome))
        else:
            skipped.append(Skipped(row, outcome))
    return Validation(sorted(compared, key=lambda c: c.row.line), sorted(skipped, key=lambda s: s.row.line))


def require_rows(rows: Sequence[Comparison], skipped: Sequence[Skipped]) -> None:
    if not rows:
        reasons = "".join(f"\n  line {row.line} ({row.id}): {reason}" for row, reason in skipped)
        raise UsageError(f"no row can be used:{reasons}")
