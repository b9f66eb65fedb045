"""The critical path by a model's stages. One helper's line may serve several, so pipes and buffers tell them apart."""

import fnmatch
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from .._record.record import InstrInfo, Record
from .waits import Path

_BY_PIPE = {"M": "mmads", "V": "vector work", "S": "scalar reads and writes"}


class Stage(NamedTuple):
    name: str
    pipes: tuple[str, ...]  # the costliest first
    share: float  # of the critical path


def _stage_of(record: Record, instr: InstrInfo) -> str:
    names = instr.pipe, *instr.reads, *instr.writes
    for stage, patterns in record.stages.items():
        if any(all(fnmatch.filter(names, word) for word in pattern.split()) for pattern in patterns):
            return stage
    if instr.uses_gm and instr.reads and instr.writes and instr.pipe not in _BY_PIPE:
        return f"loads of {instr.reads[0]}" if instr.pipe == "MTE2" else f"stores to {instr.writes[0]}"
    return _BY_PIPE.get(instr.pipe, "moves on the chip")


def costly_stages(record: Record, path: Path) -> tuple[Stage, ...]:
    """The costliest first. None if the run's model names no stages."""
    if not record.stages:
        return ()
    cycles: dict[str, Counter[str]] = defaultdict(Counter)
    for number, total in enumerate(np.bincount(record.rows["instr"][path.rows], path.cycles)):
        if total:
            instr = record.instrs[number]
            cycles[_stage_of(record, instr)][instr.pipe] += int(total)
    whole = int(path.cycles.sum())
    found = (Stage(name, tuple(dict(pipes.most_common())), pipes.total() / whole) for name, pipes in cycles.items())
    return tuple(sorted(found, key=lambda stage: -stage.share))
