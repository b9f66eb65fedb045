"""Signals, waits and barriers."""

from dataclasses import replace

from .._isa.advice import Advice
from .._isa.flags import CROSS_CORE_MODES, Flag, Scope
from .._isa.instr import BARRIER, SIGNAL, WAIT, Instr, Trait
from .._isa.machine import Pipe, Side
from .base import Site, operation


def _numbered(site: Site, flag: Flag, number: int | None, lane: int | None) -> Flag:
    """`flag`, or the one of its family that a run-time id picks."""
    if number is None:
        return flag
    sync = site.device.sync
    limit = sync.event_ids if flag.scope is Scope.UNIT else sync.cross_core_ids
    if not isinstance(number, int) or not 0 <= number < limit:
        site.fail("limit", f"the id is {number}, but {site.device.name} has ids 0 to {limit - 1}")
    return replace(flag, key=(flag.key, number), label=flag.label.replace("{id}", str(number)), lane=lane)


@operation(Side.BOTH, Trait.SIGNALS)
def signal(site: Site, flag: Flag, pipe: Pipe, number: int | None = None, lane: int | None = None) -> Instr:
    """Adds a token once the earlier work of `pipe` is complete."""
    if flag.scope in CROSS_CORE_MODES and pipe in (Pipe.S, Pipe.ALL):
        other = Pipe.FIX if site.source.side is Side.CUBE else Pipe.MTE3
        site.report("unsupported", Advice.SIGNAL_FROM_A_PIPE(pipe=other.value))
    return Instr(pipe, kind=SIGNAL, flag=_numbered(site, flag, number, lane))


@operation(Side.BOTH, Trait.WAITS)
def wait(site: Site, flag: Flag, pipe: Pipe, number: int | None = None, lane: int | None = None) -> Instr:
    """Holds `pipe` until it can take a token."""
    if flag.scope is not Scope.UNIT:
        site.rated_by.add("sync")
        pipe = Pipe.S if site.device.sync.wait_blocks_issue else pipe
    return Instr(pipe, kind=WAIT, flag=_numbered(site, flag, number, lane))


@operation(Side.BOTH)
def barrier(site: Site, pipe: Pipe) -> Instr:
    """Holds `pipe` until its earlier work is complete. `Pipe.ALL` holds S until every pipe's is."""
    return Instr(pipe, kind=BARRIER)
