"""Computes a launch's values, with the checks that need them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .._engine.streams import Streams
from .._program.machine import Unit
from .._program.nodes import Buffer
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
    replay = Replay(streams, storage, None, progress)
    replay.run()
    return Values(storage.gm, replay.reads)
