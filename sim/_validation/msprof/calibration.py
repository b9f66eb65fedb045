"""`calibrate` on an export. The tiling of its kernels is unknown, so nothing is fitted to their times."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from ..._device import load_device
from ..._diagnostics import UsageError
from ..._files import StrPath
from ..calibrate import _parent_for, _write
from ..predict import Progress
from ..report import JSON_FORMAT
from ..sheet import Header, Sheet
from ..validate import select
from .board import board_of
from .export import read_operators
from .profile import Profile, profile_of

_NO_FIT = (
    "No hardware value is fitted to an msprof export: its kernels' tiling is unknown, and a fit would blame the chip "
    "for it. To fit, time kernels whose schedule you know, and list them in a table"
)


@dataclass(frozen=True)
class BoardCalibration:
    """The device with the core count and clock that the export's counters show."""

    values: dict[str, Any]
    before: Profile
    after: Profile
    out: Path | None

    def to_json(self) -> dict[str, Any]:
        return {
            "format": JSON_FORMAT,
            "device": self.after.device.name,
            "out": self.out and str(self.out),
            "rows": self.after.summary.rows,
            "error_before": self.before.summary.mean_error,
            "error_after": self.after.summary.mean_error,
            "cross_validated_error": None,
            "keys": [],
            "measured": self.values,
            "remark": _NO_FIT,
            "skipped": [skipped.to_json() for skipped in self.after.skipped],
        }

    def __rich__(self) -> RenderableType:
        lines = [f"{_NO_FIT}.", "", "From its counters:"]
        lines += [f"  {key} = {value}, was {getattr(self.before.device, key):g}" for key, value in self.values.items()]
        if self.after.summary.rows and self.before.summary.rows:
            before, after = (profile.summary.mean_error for profile in (self.before, self.after))
            lines.append(f"Mean error of the predicted operators: {before:.1%} before, {after:.1%} after.")
        lines += [f"Wrote {self.out}. Use it with --device {self.out}"] * bool(self.out)
        return Text("\n".join(lines))


def calibrate_board(
    sheet: Sheet,
    header: Header,
    device: StrPath,
    out: StrPath | None,
    ids: Iterable[str] | None,
    jobs: int | None,
    progress: Progress | None,
) -> BoardCalibration:
    base, operators = load_device(device), read_operators(sheet, header)
    parent = "" if out is None else _parent_for(Path(out), device, sheet.path)
    board = board_of(operators)
    if not (values := board.changes_to(base)):
        if board.cube_cores:
            raise UsageError(f"the msprof export shows {board}, which no {base.arch} chip has. Choose another --device")
        raise UsageError(f"{_NO_FIT}. This one does not show a core count or a clock either, but `validate` reads it")
    after = before = profile_of(select(operators, ids), base, jobs, progress)
    if any(getattr(base, key) != value for key, value in values.items()):
        after = profile_of(select(operators, ids), load_device(base, **values), jobs, progress)
    if out is not None:
        note = {"grade": "silicon", "source": f"the counters in {sheet.path.name}"}
        _write(out, parent, {key: {"value": value, **note} for key, value in values.items()})
    return BoardCalibration(values, before, after, None if out is None else Path(out))
