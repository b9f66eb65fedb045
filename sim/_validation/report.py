"""Predicted beside measured, and the errors that follow from that."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import permutations
from statistics import fmean
from typing import Any, NamedTuple

from .._device import Device
from .predict import Prediction
from .rows import KINDS, Row

JSON_FORMAT = 1
ORDER_MARGIN = 1.15  # two measured times closer than this are not a test of their order


def mean(values: Iterable[float]) -> float | None:
    listed = list(values)
    return fmean(listed) if listed else None


@dataclass(frozen=True)
class Comparison:
    row: Row
    device: Device
    prediction: Prediction

    @property
    def error(self) -> float:
        """Relative to the measured time; above zero if the prediction is too slow."""
        return self.prediction.time_us / self.row.measured_us - 1

    @property
    def in_range(self) -> bool:
        low_us, high_us = self.prediction.range_us
        return low_us <= self.row.measured_us <= high_us

    @property
    def ratios(self) -> dict[str, tuple[float, float]]:
        """(measured, predicted) for each pipe that the row has a ratio for."""
        return {name: (ratio, self.prediction.ratios.get(name, 0.0)) for name, ratio in self.row.ratios.items()}


class Skipped(NamedTuple):
    row: Row
    reason: str

    def to_json(self) -> dict[str, Any]:
        return {"id": self.row.id, "line": self.row.line, "measured_us": self.row.measured_us, "reason": self.reason}


class Summary(NamedTuple):
    """Means of absolute errors over some rows; None where there is nothing to average."""

    rows: int
    mean_error: float | None
    max_error: float | None
    mean_ratio_error: float | None


def summarise(rows: list[Comparison]) -> Summary:
    errors = [abs(row.error) for row in rows]
    ratio_errors = (abs(ours - theirs) for row in rows for theirs, ours in row.ratios.values())
    return Summary(len(rows), mean(errors), max(errors, default=None), mean(ratio_errors))


@dataclass(frozen=True)
class Validation:
    """What `validate` returns. Errors are fractions, and cover the scored rows that could be built."""

    rows: list[Comparison]
    skipped: list[Skipped]

    @property
    def scored(self) -> list[Comparison]:
        return [row for row in self.rows if row.row.scored]

    @property
    def summary(self) -> Summary:
        return summarise(self.scored)

    @property
    def parts(self) -> dict[str, "Validation"]:
        """The scored rows of each kind that has any."""
        groups = {kind: [row for row in self.scored if row.row.launch.kind == kind] for kind in KINDS}
        return {kind: Validation(rows, []) for kind, rows in groups.items() if rows}

    @property
    def families(self) -> dict[tuple[str, str], Summary]:
        """By family and architecture."""
        groups = defaultdict(list)
        for row in self.scored:
            groups[row.row.launch.family, row.device.arch].append(row)
        return {key: summarise(groups[key]) for key in sorted(groups)}

    @property
    def pairs(self) -> list[tuple[Comparison, Comparison]]:
        """(faster, slower), as measured, for every two rows of a series that clearly differ."""
        return [
            (fast, slow)
            for fast, slow in permutations(self.scored, 2)
            if slow.row.measured_us > ORDER_MARGIN * fast.row.measured_us and fast.row.series == slow.row.series
        ]

    @property
    def misordered(self) -> list[tuple[Comparison, Comparison]]:
        return [(fast, slow) for fast, slow in self.pairs if fast.prediction.time_us >= slow.prediction.time_us]

    def to_json(self) -> dict[str, Any]:
        wrong = [{"faster": fast.row.id, "slower": slow.row.id} for fast, slow in self.misordered]
        return {
            "format": JSON_FORMAT,
            "summary": self.summary._asdict(),
            "kinds": {kind: part.summary._asdict() for kind, part in self.parts.items()},
            "families": [
                {"kind": kind, "family": family, "arch": arch, **summary._asdict()}
                for kind, part in self.parts.items()
                for (family, arch), summary in part.families.items()
            ],
            "ordering": {"pairs": len(self.pairs), "wrong": wrong},
            "rows": [_row_json(row) for row in self.rows],
            "skipped": [skipped.to_json() for skipped in self.skipped],
        }


def _row_json(compared: Comparison) -> dict[str, Any]:
    row = compared.row
    return {
        "id": row.id,
        "kind": row.launch.kind,
        "family": row.launch.family,
        "device": compared.device.name,
        "arch": compared.device.arch,
        "scored": row.scored,
        "measured_us": row.measured_us,
        "predicted_us": compared.prediction.time_us,
        **dict(zip(("low_us", "high_us"), compared.prediction.range_us, strict=True)),
        "error": compared.error,
        "ratios": {name: {"measured": pair[0], "predicted": pair[1]} for name, pair in compared.ratios.items()},
        "source": row.source,
    }
