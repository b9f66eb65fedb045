"""The few launches behind a verdict's advice. The diagnosis picks them, and a budget of work ends them.

The budget counts instructions and not seconds, so that equal runs get equal verdicts.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from typing import Any, NamedTuple

from .._diagnostics import KernelError, UsageError
from .._record.record import Record, Trial
from .._views.bounds import LEAST_GAIN, WINDOW, Bound, contested_slots, find_bound, slack
from .._views.verdict import LITTLE_SLACK, is_launch_bound
from .._views.waits import critical_rows
from .what_if import Variant

_BUDGET = 300_000  # simulated instructions: a few seconds
_SMALL_BUDGET, _RUNS = 60_000, 8  # a small run gets only this, and so many times its own cost
_DISTINCT_COST = 150  # recording and resolving an instruction, in executions
_FOLLOWED_BYTES = 200_000  # that an estimate follows through L2 in the time of one execution
_MOST_TRIES = 24
_ENOUGH_SCHEDULES = 4  # to say that little is left
_GOOD_GAIN = 0.05  # this ends the search at once; a smaller one ends it after a few more tries
_MOST_SLOTS = 3
_SPREADS = re.compile(r"blocks|split")
_OVERLAPS = re.compile(r"bufs|slots|preload|prefetch|unroll")

Keys = Mapping[str, Any]


class Schedules(NamedTuple):
    """How to time a model's problem again."""

    given: Keys  # the caller's schedule keys, and `cores`
    choices: Callable[[], Mapping[str, Sequence[Any]]]
    run: Callable[[Keys], Record]  # with these in place of `given`
    setting: Callable[[], AbstractContextManager[Any]] = nullcontext  # in which the model's code must run


def run_trials(
    record: Record, variant: Variant, rerun: Callable[[Variant], Record], schedules: Schedules | None, tries: int | None
) -> Record:
    """`record` with its trials. `tries` replaces the budget."""
    record = replace(record, trials=(), tried="")
    search, bound = _Search(record, tries), find_bound(record, critical_rows(record))
    rates = () if is_launch_bound(record) else bound.rates
    if tries is None and search.affordable < _ENOUGH_SCHEDULES and slack(record)[1] <= LITTLE_SLACK:
        return replace(record, tried="few")  # long launches, and little to hope for
    if not record.stages:  # the kernel is the user's to rewrite
        search.try_slots(variant, rerun)
    if schedules is None:
        search.try_rates(rates, variant, rerun)
    else:
        # A key can be acted on, so most of the budget is for those.
        search.try_rates(rates[: (search.affordable + 1) // 6], variant, rerun)
        with schedules.setting():
            search.try_keys(schedules, bound)
    enough = not search.is_cut_short or sum(bool(trial.keys) for trial in search.trials) >= _ENOUGH_SCHEDULES
    return replace(record, trials=tuple(search.trials), tried="enough" if enough else "few")


def _contested(record: Record) -> list[str]:
    return [name for name, _, _ in contested_slots(record, critical_rows(record))]


def _cost(record: Record) -> float:
    followed_bytes = (record.traffic.hbm_read_bytes + record.traffic.hbm_write_bytes) * (1 - record.simulated_fraction)
    simulated = record.instructions * record.simulated_fraction
    return simulated + _DISTINCT_COST * len(record.instrs) + followed_bytes / _FOLLOWED_BYTES


class _Search:
    def __init__(self, record: Record, tries: int | None) -> None:
        self.record = record
        self.trials: list[Trial] = []
        self.is_cut_short = False
        self._tries = _MOST_TRIES if tries is None else tries
        self._budget = min(_BUDGET, _SMALL_BUDGET + _RUNS * _cost(record)) if tries is None else float("inf")
        self._is_thorough = tries is not None

    @property
    def affordable(self) -> int:
        return int(min(self._tries, self._budget / _cost(self.record)))

    def _launch(self, run: Callable[..., Record], *args: Any) -> Record | None:
        """None if the budget is spent, or the change is refused or brings a new warning."""
        if self.affordable < 1:
            self.is_cut_short = True
            return None
        try:
            other = run(*args)
        except Exception:  # a model's own code may refuse a value in any way, and the verdict must still come
            self._budget -= _DISTINCT_COST * len(self.record.instrs)
            return None
        self._tries -= 1
        self._budget -= min(_cost(other), 2 * _cost(self.record))  # one bad schedule must not end the search
        known = {found.code for found in self.record.diagnostics}
        return None if any(d.severity == "warning" and d.code not in known for d in other.diagnostics) else other

    def _keep(self, other: Record, **change: Any) -> float:
        self.trials.append(Trial(other.time_us, **change))
        return 1 - other.time_us / self.record.time_us

    def try_rates(self, rates: Sequence[str], variant: Variant, rerun: Callable[[Variant], Record]) -> None:
        variant = variant._replace(traced=False)
        for rate in rates:
            if rate == WINDOW:
                faster = variant.with_device_keys({"gm.requests_in_flight": 2 * variant.device.gm.requests_in_flight})
            else:
                faster = variant.sped_up(rate, 2)
            if (other := self._launch(rerun, faster)) and self._keep(other, rate=rate) >= _GOOD_GAIN:
                return

    def try_slots(self, variant: Variant, rerun: Callable[[Variant], Record]) -> None:
        """Each builds on the last, since a pipe that is freed at one end often waits at the other."""
        latest, best_gain = self.record, 0.0
        kept: tuple[str, ...] = ()
        seen: set[str] = set()
        while len(seen) < _MOST_SLOTS and (name := next((n for n in _contested(latest) if n not in seen), "")):
            seen.add(name)
            try:
                wider = variant.with_extra_slot(name, latest)
            except UsageError:  # a tape, or a name that the program does not own
                continue
            if not (other := self._launch(rerun, wider)):
                continue
            new = (d for d in other.diagnostics if d.code == "capacity" and d not in self.record.diagnostics)
            lacks, gain = next((found.message for found in new), ""), 1 - other.time_us / self.record.time_us
            if best_gain < LEAST_GAIN or gain >= best_gain + LEAST_GAIN:
                self._keep(other, slots=(*kept, name), lacks=lacks)
                if not lacks:
                    variant, latest, kept, best_gain = wider, other, (*kept, name), gain

    def try_keys(self, schedules: Schedules, bound: Bound) -> None:
        choices: Mapping[str, Sequence[Any]] = {}
        with suppress(UsageError):
            choices = schedules.choices()
        if (given := self._same_work(schedules)) is None:
            return
        found_gain = 0.0
        for line in _lines(self.record, given, choices, bound):
            best_gain = 0.0
            for keys in line:
                merged = {key: value for key, value in {**given, **keys}.items() if value is not None}
                if not (other := self._launch(schedules.run, merged)):
                    break
                if keys.get("cores") and other.traffic.write_bytes < self.record.traffic.write_bytes:
                    break  # the kernel counts on all its cores, and now leaves work undone
                gain = self._keep(other, keys=dict(keys))
                # More blocks than there is work change nothing, so a value further on still may.
                if gain <= best_gain + LEAST_GAIN / 4 and not (gain == best_gain and any(map(_SPREADS.search, keys))):
                    break
                best_gain = gain
            found_gain = max(found_gain, best_gain)
            will_do = found_gain >= (LEAST_GAIN if len(self.trials) > 2 * _ENOUGH_SCHEDULES else _GOOD_GAIN)
            if self.is_cut_short or (will_do and not self._is_thorough):
                return

    def _same_work(self, schedules: Schedules) -> Keys | None:
        """The keys that repeat the run. A model may do more in `full` mode, as `copy` stores what it loads."""
        if self.record.mode != "full" or self.affordable < 1:
            return schedules.given
        with suppress(KernelError, UsageError):
            chosen = schedules.run(schedules.given).schedule
            return {**schedules.given, **{k: v for k, v in self.record.schedule.items() if chosen.get(k) != v}}
        return None


def _lines(record: Record, given: Keys, choices: Mapping[str, Sequence[Any]], bound: Bound) -> Iterator[list[Keys]]:
    """The changes to try, the likeliest first. Each line leads away from the run, and is followed while it gains."""
    cores, active = record.device.cube_cores, len(record.active_cores)
    if given.get("cores", cores) < cores:
        yield [{"cores": None}]
    if chosen := [key for key in given if key in choices]:
        yield [dict.fromkeys(chosen)]
    launch_share, waits = record.launch_us / record.time_us, bound.name in ("slot", "latency")
    contested = _contested(record)
    spaces = {buffer.space.lower()[:2] for buffer in record.buffers if buffer.name in contested}
    ranked: list[tuple[int, list[Keys]]] = []
    if launch_share > 0.2 and "blocks" not in choices and active > 1:
        ranked.append((0, [{"cores": active >> halvings} for halvings in range(1, active.bit_length())]))
    for key, values in choices.items():
        now = record.schedule.get(key)
        if not isinstance(now, int | float) or isinstance(now, bool) or any(isinstance(v, str) for v in values):
            ranked += [(3, [{key: value}]) for value in values if value != now]
            continue
        up, down = sorted(v for v in values if v > now), sorted((v for v in values if v < now), reverse=True)
        if _SPREADS.search(key):
            ranks = 1 if active < cores else 4, 0 if launch_share > 0.2 else 3
            if launch_share > 0.75 and down:  # the best is then near the far end, where launches are cheap too
                ranked.append((0, [{key: v} for v in reversed(down)]))
        elif _OVERLAPS.search(key):
            ranks = (1 if waits else 3) + (key[:2] not in spaces), 5
        else:
            ranks = (3, 2) if launch_share > 0.3 else (2, 3)  # a short run is mostly its first and last tile
        ranked += [(rank, [{key: v} for v in way]) for rank, way in zip(ranks, (up, down), strict=True) if way]
    yield from (line for _, line in sorted(ranked, key=lambda pair: pair[0]))
