"""Which unit can know each value, and so which vec sub-block runs each node.

With `cv_ratio=2` both sub-blocks run everything, except that what follows from a `FullVec` copy runs on its
own sub-block, and a store that both would make alike is left to the first.
"""

from collections import defaultdict
from collections.abc import Iterator
from enum import Flag, auto
from typing import Any

from ...._isa.machine import Side, Space
from ...._program.nodes import LANE, Assign, Branch, Jump, Loop, reads, walk
from ..errors import refused, unsupported
from ..graph import Block, Graph, Node, inner_blocks
from ..kinds import ONLY_LANE, SPLIT_AXIS


class Origin(Flag):
    """What a value, or the path to a statement, depends on."""

    NOTHING = 0
    LANE = auto()  # differs between the sub-blocks
    VEC0 = auto()  # exists on that sub-block only
    VEC1 = auto()
    CUBE = auto()  # one result of the cube, of which both sub-blocks got a copy
    UB = auto()  # a scalar out of UB, which the cube cannot see


_ONLY = (Origin.VEC0, Origin.VEC1)
_STORES = ("store", "scatter")


class Origins:
    def __init__(self, body: Block) -> None:
        self._of: dict[Any, Origin] = defaultdict(lambda: Origin.NOTHING, {LANE: Origin.LANE})
        self.path: dict[Node, Origin] = {}  # of the loops and branches around each node
        while True:
            before = dict(self._of)
            for statement, path in self._paths(body, Origin.NOTHING):
                self._follow(statement, path)
            if self._of == before:
                break

    def of(self, *items: Any) -> Origin:
        found = Origin.NOTHING
        for item in items:
            found |= self._of.get(item, Origin.NOTHING)
        return found

    def _paths(self, block: Block, path: Origin) -> Iterator[tuple[Any, Origin]]:
        for statement in block:
            yield statement, path
            for inner in inner_blocks(statement):
                deciding = [statement]
                if isinstance(statement, Loop):
                    deciding += [
                        s for s in inner if isinstance(s, Branch) and any(isinstance(x, Jump) for x in walk([s]))
                    ]
                yield from self._paths(inner, path | self.of(*(v for s in deciding for v in reads(s))))

    def _follow(self, statement: Any, path: Origin) -> None:
        if isinstance(statement, Assign | Loop):
            target = statement.target if isinstance(statement, Assign) else statement.index
            self._of[target] |= path | self.of(*reads(statement))
        if not isinstance(statement, Node):
            return
        self.path[statement] = path
        found, result = path | self.of(*statement.values, *statement.variables), statement.result
        if statement.target:
            self._of[statement.target] |= found | (Origin.UB if statement.kind == "item" else Origin.NOTHING)
        if not result or result.space is not Space.UB:
            return
        distrib = statement.attrs.get("distrib")
        if result.split or distrib in SPLIT_AXIS:
            found |= Origin.LANE
        elif statement.kind == "transfer":
            found |= _ONLY[ONLY_LANE[distrib]] if distrib else Origin.CUBE
        self._of[result] |= found & ~Origin.UB


def assign_lanes(graph: Graph) -> Origins:
    origins = Origins(graph.body)
    for node, path in origins.path.items():
        found = path | origins.of(*node.values, *node.variables)
        if Origin.UB in found and (Side.CUBE in node.sides or node.kind == "fence"):
            raise unsupported(
                "the cube's work here depends on a scalar that was reduced from a tile, which only the vec side "
                "has. Store it with copy_out, and read it back with copy_in",
                node.location,
            )
        if graph.options.cv_ratio == 1 or node.kind in ("transfer", "fence") or node.sides != {Side.VEC}:
            continue
        owners = [lane for lane, origin in enumerate(_ONLY) if origin in found]
        if len(owners) > 1:
            message = "one operand exists on sub-block 0 only and another on sub-block 1 only"
            raise refused(message, node.location, code="split")
        if owners:
            node.lane = owners[0]
        elif (
            node.kind in _STORES and Origin.LANE not in found and (Origin.CUBE in found or not node.attrs.get("atomic"))
        ):
            node.lane = 0
    for node in origins.path:
        if node.kind == "transfer" and Origin.VEC1 in origins.of(*node.values):
            node.lane = 1
    return origins
