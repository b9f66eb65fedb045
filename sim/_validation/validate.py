"""Runs a table of measurements through the simulator."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, Protocol, TypeVar

from .._device import Device, DeviceLike, load_device
from .._diagnostics import UsageError
from .._files import StrPath
from .own_models import with_models
from .predict import Prediction, Progress, device_for, predict_all
from .reader import published_path, read_rows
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
    rows = published_rows() if path is None else read_rows(path)
    return compare(select(with_models(rows, models), ids), chosen, overrides or {}, jobs, progress)


def published_rows() -> list[Row]:
    """The kernels whose schedules are known, and then the library operators."""
    return read_rows() + read_rows(published_path().with_name("operators.csv"))


class _Named(Protocol):
    @property
    def id(self) -> str: ...


R = TypeVar("R", bound=_Named)


def select(rows: list[R], ids: Iterable[str] | str | None) -> list[R]:
    if ids is None:
        return rows
    kept = set()
    for pattern in [ids] if isinstance(ids, str) else ids:
        if not (found := {index for index, row in enumerate(rows) if fnmatchcase(row.id.lower(), pattern.lower())}):
            raise UsageError(f"no row has an id like {pattern!r}")
        kept |= found
    return [rows[index] for index in sorted(kept)]


def compare(
    rows: Sequence[Row],
    chosen: Device | None,
    overrides: Mapping[str, Any],
    jobs: int | None,
    progress: Progress | None,
) -> Validation:
    placed = []
    found: dict[int, Comparison | Skipped] = {}
    for index, row in enumerate(rows):
        try:
            placed.append((row, device_for(row.launch, chosen, overrides), index))
        except UsageError as error:
            found[index] = Skipped(row, str(error))
    # Longest first, so that no process is left alone with a long row at the end.
    placed.sort(key=lambda entry: -entry[0].measured_us)
    outcomes = predict_all([(row.launch, device) for row, device, _ in placed], jobs, progress)
    for (row, device, index), outcome in zip(placed, outcomes, strict=True):
        found[index] = Comparison(row, device, outcome) if isinstance(outcome, Prediction) else Skipped(row, outcome)
    listed = [found[index] for index in sorted(found)]
    return Validation(
        [it for it in listed if isinstance(it, Comparison)], [it for it in listed if isinstance(it, Skipped)]
    )


def require_rows(rows: Sequence[Comparison], skipped: Sequence[Skipped]) -> None:
    if not rows:
        reasons = "".join(f"\n  line {row.line} ({row.id}): {reason}" for row, reason in skipped)
        raise UsageError(f"no row can be used:{reasons}")
