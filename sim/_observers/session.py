"""Computes a launch's values, with the checks that need them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .._engine.streams import Streams
from .._program.machine import Unit
from .._program.nodes import Buffer
from .flags import report_raised_flags
from .ordering import Ordering
from .replay import Replay
from .values import Bytes, Storage


@dataclass(frozen=True, kw_only=True)
class Checks:
    """What to look for while computing values."""

    enabled: bool = True
    v_barriers: bool = False  # dependent V operations need a barrier between them
    poison: bool = False  # memory starts as 0xFF bytes, not zeros


@dataclass
class Values:
    gm: Mapping[Buffer, Bytes]
    reads: dict[Unit, list[Any]]


def compute_values(
    streams: Streams,
    fresh_gm: Callable[[int], dict[Buffer, Bytes]],
    checks: Checks,
    progress: Callable[[int], None] | None = None,
) -> Values:
    """`fresh_gm(fill)` gives GM as it is at launch, with workspaces full of that byte.

    Findings go to `streams.findings`. After a deadlock the values are partial; the timed pass raises.
    """
    fill = 0xFF if checks.poison else 0
    storage = Storage(streams.device, fresh_gm(fill), fill)
    ordering = Ordering(streams, checks.v_barriers) if checks.enabled else None
    replay = Replay(streams, storage, (), ordering.observer if ordering else None, progress)
    try:
        finished = replay.run()
    finally:
        if ordering:
            ordering.report()
    if ordering and finished:
        report_raised_flags(streams.findings, replay.wiring)
    return Values(storage.gm, replay.reads)
