"""Which instruction takes what the cube hands to a vec sub-block, or the reverse."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._engine import trace
from .._isa.flags import Role
from .._record.record import PIPE_NAMES, InstrInfo, Record


class Handovers(NamedTuple):
    givers: NDArray[np.int64]  # the rows that the signals follow
    takers: NDArray[np.int64]
    waits: NDArray[np.int64]  # in the instruction table


def handovers(record: Record) -> Handovers:
    """A run that was saved without its hand-overs still shows those that held a row up."""
    if len(record.handovers):
        return _recorded(record)
    rows = record.rows
    held = np.flatnonzero((rows["cause"] == trace.MUTEX) & (rows["pred"] >= 0) & (rows["via"] >= 0))
    return Handovers(rows["pred"][held].astype(np.int64), held, rows["via"][held].astype(np.int64))


def _recorded(record: Record) -> Handovers:
    """The taker is the first row after the wait that uses the giver's buffer or, failing that, the first of all."""
    rows, signals = record.rows, record.handovers
    lanes = rows["unit"].astype(np.int64) * len(PIPE_NAMES) + record.pipe_codes()
    guarded = signals["unit"].astype(np.int64) * len(PIPE_NAMES) + signals["pipe"]
    sharing, links = _sharing(record)
    takers, shares = np.full(len(signals), -1), np.zeros(len(signals), bool)
    for lane in np.unique(guarded):
        members, here = np.flatnonzero(lanes == lane), np.flatnonzero(guarded == lane)
        takers[here] = _first_from(rows, members, signals["after"][here])
        for link in np.unique(links[here]):
            alike = here[links[here] == link]
            users = _first_from(rows, members[sharing[link][rows["instr"][members]]], signals["after"][alike])
            takers[alike[users >= 0]], shares[alike] = users[users >= 0], users >= 0
    best_first = np.lexsort((rows["start"][takers], ~shares))
    best_first = best_first[takers[best_first] >= 0]
    chosen = best_first[np.unique(signals[["giver", "via", "unit"]][best_first], return_index=True)[1]]
    return Handovers(signals["giver"][chosen].astype(np.int64), takers[chosen], signals["via"][chosen].astype(np.int64))


def _first_from(rows: NDArray[np.void], members: NDArray[np.int64], cycles: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each cycle, the first of a pipe's rows to start then or later; -1 if none does."""
    return np.append(members, -1)[np.searchsorted(rows["start"][members], cycles)]


def _sharing(record: Record) -> tuple[list[NDArray[np.bool_]], NDArray[np.int64]]:
    """The distinct sets of instructions that could take a signal's buffer, and each signal's place among them."""
    pairs = np.stack([record.rows["instr"][record.handovers["giver"]], record.handovers["via"]], axis=1)
    distinct, place = np.unique(pairs, axis=0, return_inverse=True)
    links: dict[tuple[frozenset[str], frozenset[str]], int] = {}
    numbers = [links.setdefault(_handed(*(record.instrs[i] for i in pair)), len(links)) for pair in distinct.tolist()]
    sharing = [
        np.array([not (filled.isdisjoint(i.reads) and freed.isdisjoint(i.writes)) for i in record.instrs])
        for filled, freed in links
    ]
    return sharing, np.array(numbers)[place.ravel()]


def _handed(giver: InstrInfo, wait: InstrInfo) -> tuple[frozenset[str], frozenset[str]]:
    """The buffers that the signal may say are filled, and those that it may say are free."""
    filled = () if wait.role == Role.FREE.value else giver.writes
    freed = () if wait.role == Role.FILLED.value else giver.reads
    return frozenset(filled), frozenset(freed)
