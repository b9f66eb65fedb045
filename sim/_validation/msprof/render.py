"""A profile as text for a terminal."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from ..render import _figure, _ratios, _table
from .profile import Entry, Profile

_SHOWN = 30  # rows of a table
_WHOLE_ID = 30  # characters. One that is no longer stays on a line, to be pasted after --id
_US = ",.1f"


def _section(title: str, headers: Sequence[str], rows: Sequence[Sequence[str]], words: int) -> list[RenderableType]:
    """The first `words` columns hold text."""
    more = [Text(f"and {len(rows) - _SHOWN:,} more, which --json has.\n")] * (len(rows) > _SHOWN)
    table = _table(headers, rows[:_SHOWN], headers[:words])
    table.columns[0].no_wrap = all(len(row[0]) <= _WHOLE_ID for row in rows[:_SHOWN])
    return [Text(title, "bold"), table, *more] if rows else []


def _predicted(entries: Iterable[Entry]) -> Iterable[list[str]]:
    for entry in entries:
        if compared := entry.compared:
            row, ours = entry.row, compared.prediction
            keys = " ".join([*map("=".join, row.launch.shape), row.launch.dtype])
            times = format(row.measured_us, _US), format(ours.time_us, _US), "{:,.1f}-{:,.1f}".format(*ours.range_us)
            error = f"{compared.error:+.1%}" if row.scored else f"({compared.error:+.1%})"
            yield [row.id, keys, f"{len(entry.operator.times_us):,}", *times, error, *_floor(entry)]


def _floor(entry: Entry) -> tuple[str, str]:
    return _figure(entry.floor_us, _US), _figure(entry.to_win_us, _US)


def _others(entries: Iterable[Entry]) -> Iterable[list[str]]:
    for entry in sorted((entry for entry in entries if entry.reason), key=lambda entry: -entry.operator.total_us):
        operator = entry.operator
        shapes = operator.signature.input_shapes.strip('"').rstrip(";")[:80]
        count = f"{len(operator.times_us):,}"
        yield [operator.id, shapes, entry.reason, count, format(operator.measured_us, _US), *_floor(entry)]


def _assumed(entries: Sequence[Entry]) -> list[RenderableType]:
    ids = defaultdict(list)
    for entry in entries:
        for assumption in entry.assumed:
            ids[assumption].append(entry.row.id)
    lines = ["  For all: a cold L2", *(f"  For {', '.join(names)}: {text}" for text, names in ids.items())]
    return [Text("Assumed", "bold"), *map(Text, lines), Text()] if entries else []


def render_profile(profile: Profile) -> RenderableType:
    entries, device, kinds, summary = profile.entries, profile.device, profile.kinds, profile.summary
    predicted = [entry for entry in entries if entry.compared]
    total_us = sum(kind.total_us for kind in kinds)
    ranking = [
        [name, f"{launches:,}", format(own_us, _US), f"{own_us / total_us:.0%}", _figure(win_us, _US)]
        for name, launches, own_us, win_us in kinds
    ]
    covered = sum(entry.operator.total_us for entry in predicted) / total_us
    closing = f"Predicted {len(predicted):,} of {len(entries):,} operators, which take {covered:.0%} of the time."
    if summary.rows:
        closing += f" Mean error {summary.mean_error:.1%} on {summary.rows}, and at worst {summary.max_error:.1%}."
    if summary.rows < len(predicted):
        closing += " An error in brackets rests on a guess at the work, and is left out of the mean."
    headers = ("operator", "keys", "launches", "measured", "predicted", "range", "error", "floor", "to win")
    return Group(
        Text(
            f"An msprof export of {sum(kind.launches for kind in kinds):,} launches, {total_us:,.1f} us in all, on "
            f"{device.name} ({device.cube_cores} cores at {device.clock_mhz:g} MHz). Times are in us.\n"
        ),
        *_section("Predicted", headers, [*_predicted(entries)], 2),
        *_ratios(profile.rows[:_SHOWN]),
        *_assumed(predicted[:_SHOWN]),
        *_section(
            "Not predicted", ("operator", "inputs", "reason", *headers[2:4], *headers[-2:]), [*_others(entries)], 3
        ),
        *_section(
            "The most that could be won, if every launch took only its floor",
            ("type", "launches", "time", "share", "to win"),
            ranking,
            1,
        ),
        Text(closing),
    )
