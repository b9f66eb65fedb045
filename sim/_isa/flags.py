"""Flags: the counters by which pipes and units wait for each other."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple


class Scope(Enum):
    """Who signals a flag, and who waits for it."""

    UNIT = "unit"
    CUBE_TO_VEC = "cube to vec"
    VEC_TO_CUBE = "vec to cube"
    ALL_CUBES = "all cubes"
    ALL_VECS = "all vecs"
    CORE_VECS = "both vecs"
    ANY = "in memory"  # one counter, which any unit adds to or takes from


CHIP_SCOPES = Scope.ALL_CUBES, Scope.ALL_VECS, Scope.ANY
# The chip's number for each way of signalling between units. All modes share a unit's counters.
CROSS_CORE_MODES = {
    Scope.ALL_CUBES: 0,
    Scope.ALL_VECS: 0,
    Scope.CORE_VECS: 1,
    Scope.CUBE_TO_VEC: 2,
    Scope.VEC_TO_CUBE: 2,
}


class Mutex(NamedTuple):
    """A pair of flags that hands `depth` slots from a producer to a consumer."""

    name: str  # as `what_if` takes it
    title: str  # for messages: "CvMutex `scores`"
    depth: int


class Role(Enum):
    """What a mutex's flag says of a slot."""

    FILLED = "filled"
    FREE = "free"


@dataclass(frozen=True)
class Flag:
    """A counter of tokens. Two flags are the same counter when scope and key agree."""

    scope: Scope
    key: Any
    label: str = field(compare=False)  # for messages: "event `ready` (MTE2 to V)"
    capacity: int = field(default=0, compare=False)  # tokens that an in-unit flag holds
    preset: int = field(default=0, compare=False)  # tokens that it starts with, and may end with
    mutex: Mutex | None = field(default=None, compare=False)  # that owns it
    role: Role | None = field(default=None, compare=False)
    lane: int | None = field(default=None, compare=False)  # the one vec unit that a cube pairs with, if not both
