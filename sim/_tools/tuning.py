"""What `tune` returns, and its account of why the winner wins."""

import functools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .._device import Device, split_config
from .._result.result import Result
from .._words import word_of, words_of
from .points import Job, as_table
from .search import Space, Trial, ranked
from .targets import Row

if TYPE_CHECKING:
    import pandas as pd

_NOTABLE = 0.02  # a smaller change in a figure explains nothing


class Tuning:
    """What `tune` returns. It prints as a report.

    keys: the values that the search gave. With the fixed keys, they run the winner again.
    schedule: those, and for a model every other key of its schedule too.
    time_us, default_us: the winner's time, and the default's, which is None if that was refused.
    checked: whether the winner could be checked for races and wrong values.
    why: a sentence on what each of the winner's keys is worth, and some on how its run differs from the default's.
    command: the shell command that runs it again; None if the target or the device exists only in Python.
    """

    def __init__(
        self,
        job: Job,
        device: Device,
        fixed: Mapping[str, Any],
        space: Space,
        trials: Sequence[Trial],
        rows: Sequence[Row],
        without_us: Mapping[str, float],
        seed: int,
        name: str | None,
        command: str | None,
    ) -> None:
        numbers = {id(trial): n for n, trial in enumerate(trials)}
        order = sorted((numbers[id(trial)] for trial in ranked(trials)), key=lambda n: bool(rows[n]["reason"]))
        self._job, self._device, self._fixed, self._space, self._seed = job, device, fixed, space, seed
        self._name = name or (job.target.model.name if job.target.is_model else None)
        self._default, self._best, winner = rows[0], rows[order[0]], trials[order[0]]
        self._rows: list[Row] = [
            {key: value for key, value in rows[n].items() if key != "size"}
            | {"place": place if trials[n].time < math.inf else None}
            for place, n in enumerate(order, 1)
        ]
        self.keys: dict[str, Any] = {key: winner.keys[key] for key in space if key in winner.keys}
        self.schedule: dict[str, Any] = dict(self._best["schedule"]) if job.target.is_model else dict(self.keys)
        self.time_us: float = self._best["time_us"]
        self.default_us: float | None = self._default["time_us"]
        self.checked: bool = self._best["checked"]
        effects = _effects(self._default, self._best, device) if order[0] else ()
        self.why: list[str] = [*_worth(winner, trials[0], without_us), *effects]
        self.command = command

    @functools.cached_property
    def table(self) -> "pd.DataFrame":
        """A row for each point that was tried, as from `sweep`. A key that the model chose itself is "auto"."""
        return as_table([{key: row.get(key, "auto") for key in self._searched} | row for row in self._rows])

    @functools.cached_property
    def result(self) -> Result:
        """The winner, run again with its whole trace."""
        return self._job.target.run(split_config(self._fixed)[1] | self.keys, self._device, self._job.mode).result

    @property
    def _searched(self) -> list[str]:
        return [key for key in self._space if any(key in row for row in self._rows)]

    def _document(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("schedule", "keys", "default_us", "why", "command")}
        return self._rows[0] | own | {"runs": len(self._rows), "seed": self._seed, "changes": self._device.changes}

    def __repr__(self) -> str:
        best, rows, name = self._best, self._rows, self._name or getattr(self._job.target.subject, "__name__", "kernel")
        counts = {"refused": "reason", "faulty": "fault"}
        lost = [f"{n} {word}" for word, key in counts.items() if (n := sum(bool(row[key]) for row in rows))]
        points = max(len(rows), math.prod(map(len, self._space.values())))
        note = f", {best['check_note']}" * bool(best["check_note"])
        facts = {
            "keys": words_of(self.keys),
            "schedule": words_of(self.schedule) if self._job.target.is_model else "",
            "mode": f"estimate, from {best['simulated_fraction']:.2%} of the instructions"
            * (best["simulated_fraction"] < 1),
            "check": f"no fault found{note}" if self.checked else f"NOT CHECKED{note}",
            "PARTIAL": best["unwritten"],
            "search": "; ".join([f"{len(rows)} of {points:,} points, seed {self._seed}", *lost]),
        }
        lines = [f"{name} on {self._device.label}: {self.time_us:,.2f} us. {self._against_default()}"]
        lines += [f"  {label:<10}{text}" for label, text in facts.items() if text]
        lines += ["\nWhy it wins", *(f"  {line}" for line in self.why)] * bool(self.why)
        if quicker := [row for row in rows if row["fault"] and row["time_us"] < self.time_us]:
            row = min(quicker, key=lambda row: row["time_us"])
            keys = words_of({key: row[key] for key in self._space if key in row}) or "the default"
            lines += ["\nQuicker, but faulty", f"  {keys} takes {row['time_us']:,.2f} us: {row['fault']}"]
        return "\n".join(lines + ["\nTo run it again", f"  {self.command}"] * bool(self.command))

    def _against_default(self) -> str:
        if self.default_us is None:
            return f"The default is refused: {self._default['reason']}"
        if self._default["fault"]:
            return f"The default, at {self.default_us:,.2f} us, is faulty."
        if self._best is self._default:
            return "No sound point beat the default."
        return f"That is {1 - self.time_us / self.default_us:.1%} less than the default's {self.default_us:,.2f} us."


def _worth(winner: Trial, default: Trial, without_us: Mapping[str, float]) -> Iterator[str]:
    """What it costs to put back each key that differs from the default, the dearest first."""
    for key in sorted(without_us, key=lambda key: -without_us[key]):
        value, loss = winner.keys[key], _change(winner.time, without_us[key])
        was = default.values.get(key, value)
        change = word_of(key, value) + f", not {word_of(key, was).partition('=')[2]}" * (was != value)
        if loss == math.inf:
            yield f"{change}: without it the run is refused or faulty."
        elif loss > 0:
            yield f"{change}: without it the run takes {loss:.1%} longer."
        else:
            yield f"{change}: it gains nothing, and a larger budget may drop it."


def _effects(before: Row, after: Row, device: Device) -> Iterator[str]:
    """How the winner's run differs from the default's."""
    if before["reason"] or not before["cycles"]:
        return
    (old, new), (old_us, new_us) = zip(
        *((row["size"], row["time_us"] - row["cycles"] / device.clock_mhz) for row in (before, after)), strict=True
    )
    if old["cores"] != new["cores"]:
        launch = f", so the launch takes {new_us:.2f} us and not {old_us:.2f}" * (abs(new_us - old_us) >= 0.01)
        yield f"It uses {new['cores']} core{'s' * (new['cores'] > 1)} and not {old['cores']}{launch}."
    if abs(change := _change(before["gm_bytes"], after["gm_bytes"])) >= _NOTABLE:
        yield f"It moves {abs(change):.0%} {'more' if change > 0 else 'fewer'} bytes through GM."
    pipes = (key for key in before if re.fullmatch("(cube|vec)_[A-Z0-9]+", key))
    pipe = max(pipes, key=lambda key: before[key])
    change = _change(before[pipe] * before["cycles"], after[pipe] * after["cycles"])
    work = "as long" if abs(change) < _NOTABLE else f"{abs(change):.0%} {'longer' if change > 0 else 'less'}"
    yield (
        f"The default's busiest pipe, {pipe.replace('_', ' ')}, works {work} on a core, "
        f"and for {after[pipe]:.0%} of the run against {before[pipe]:.0%}."
    )
    yield f"It is {'still' if before['bound'] == after['bound'] else 'now'} bound by {after['bound']}."


def _change(old: float, new: float) -> float:
    return new / old - 1 if old else 0.0
