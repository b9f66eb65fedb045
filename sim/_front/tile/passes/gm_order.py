"""Fences between accesses to the same GM tensor, which `auto_sync` does not order.

Within one pass of a loop, and outside loops, a block's accesses keep the order of the text. From one pass to
the next, a load follows a store only with `gm_barrier`.
"""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

from ...._diagnostics import Location
from ...._isa.machine import Pipe, Side, Space
from ...._isa.memory import Buffer
from ...._isa.operands import leaves
from ...._program.linear import LinearForms, Terms
from ...._program.nodes import Assign, Loop, walk
from ..errors import refused
from ..graph import Block, Graph, Node, Window, inner_blocks, nodes
from .lanes import Origin, Origins

_INDEXED = ("gather", "scatter")


class _Span(NamedTuple):
    """One dimension of a window: `low` to `high`, counted from a run-time `origin`."""

    origin: Terms
    low: float
    high: float


class _Use(NamedTuple):
    node: Node
    window: Window
    side: Side
    pipe: Pipe
    writes: bool


def gm_uses(block: Block) -> list[_Use]:
    uses = []
    for node in nodes(block):
        if "window" in node.attrs:
            writes = node.kind in ("store", "scatter")
            side = next(iter(node.sides), Side.BOTH)
            moving = Pipe.MTE2 if not writes else Pipe.FIX if side is Side.CUBE else Pipe.MTE3
            uses.append(_Use(node, node.attrs["window"], side, Pipe.S if node.kind == "read" else moving, writes))
    return uses


def check_reloads(body: Block) -> None:
    """A carried L1 tile is loaded again on each pass of a loop entered since, so that loop must not store to it."""
    for loop in (statement for statement in walk(body) if isinstance(statement, Loop)):
        uses = gm_uses(loop.body)
        inside = [block for statement in walk([loop]) for block in inner_blocks(statement)]
        for load in uses:
            origin = load.node.attrs.get("first_loaded_in")
            if origin is None or any(origin is block for block in inside):
                continue
            for store in uses:
                if store.writes and store.window.buffer is load.window.buffer:
                    raise refused(
                        "a loop or branch carries this L1 tile, which means loading it again, but the loop around "
                        "them stores to its tensor. Load it inside that loop, or store to another tensor",
                        load.node.location,
                        store.node.location,
                        code="unsupported",
                    )


def _share(use: _Use) -> Any:
    """Equal for two accesses if each sub-block meets only its own part of the other."""
    half = next((value for value in use.node.values if value.split), None)
    if half is None:
        return use.node.lane
    axis = half.split_axis - len(half.shape)
    return axis, half.shape[axis], use.window.base, use.window.sizes, use.window.offsets[axis]


class GmOrder:
    def __init__(self, graph: Graph, origins: Origins) -> None:
        self._graph = graph
        self._origins = origins
        self._has_cube = any(value.space is not Space.UB for node in nodes(graph.body) for value in node.values)
        assigns = [statement for statement in walk(graph.body) if isinstance(statement, Assign)]
        counts = Counter(assign.target for assign in assigns)
        self._spans: dict[Node, list[_Span]] = {}
        self._forms = LinearForms()
        for assign in assigns:
            if counts[assign.target] == 1:
                self._forms.learn(assign)

    def _spans_of(self, node: Node) -> list[_Span]:
        if node not in self._spans:
            offsets, tile = node.attrs["window"].offsets, node.result or next(iter(node.values), None)
            shape = (1,) * len(offsets) + (tile.shape if tile else ())
            self._spans[node] = spans = []
            for offset, size in zip(offsets, shape[-len(offsets) :], strict=True):
                terms = dict(self._forms.of(offset))
                low = terms.pop(None, 0)
                spans.append(_Span(terms, low, low + size))
        return self._spans[node]

    def _apart(self, a: _Use, b: _Use) -> bool:
        """Whether the two windows are sure not to meet."""
        if a.node.kind in _INDEXED or b.node.kind in _INDEXED:
            return False
        if (a.window.base, a.window.sizes) != (b.window.base, b.window.sizes):
            return False
        spans = zip(self._spans_of(a.node), self._spans_of(b.node), strict=True)
        return any((x.high <= y.low or y.high <= x.low) and x.origin == y.origin for x, y in spans)

    def _conflict(self, earlier: _Use, later: _Use) -> bool:
        if not (earlier.writes or later.writes) or (
            earlier.node.attrs.get("atomic") and later.node.attrs.get("atomic")
        ):
            return False
        return not self._apart(earlier, later)

    def _fence(self, earlier: _Use, later: _Use) -> dict[str, Any] | None:
        sides = {earlier.side, later.side}
        paths = self._origins.path[earlier.node] | self._origins.path[later.node]
        crosses = len(sides) > 1 and (self._has_cube or Side.CUBE in sides)
        # One sub-block may read what the other stored.
        shared = self._graph.options.cv_ratio == 2 and sides != {Side.CUBE} and Origin.LANE not in paths
        if crosses or (shared and _share(earlier) != _share(later)):
            return {"scope": "core"}
        if earlier.pipe is Pipe.S:  # S has finished its read before it issues anything else
            return None
        return {"scope": "pipe", "side": earlier.side, "source": earlier.pipe, "target": later.pipe}

    def _fences(self, earlier: list[_Use], later: list[_Use]) -> list[dict[str, Any]]:
        needed = [self._fence(a, b) for a in earlier for b in later if self._conflict(a, b)]
        if {"scope": "core"} in needed:
            return [{"scope": "core"}]
        return [fence for i, fence in enumerate(needed) if fence and fence not in needed[:i]]

    def _between_passes(self, loop: Loop, uses: list[_Use]) -> list[dict[str, Any]]:
        stores = [use for use in uses if use.writes]
        if self._graph.loops[loop].gm_barrier:
            pairs = [(a, b) for a in stores for b in uses if a.window.buffer is b.window.buffer]
            return [{"scope": "core" if any(self._fence(a, b) == {"scope": "core"} for a, b in pairs) else "unit"}]
        # Two stores can overtake each other, which matters if every pass stores to the same place.
        changing = {getattr(s, "index", None) or getattr(s, "target", None) for s in walk([loop])}
        fixed = [use for use in stores if changing.isdisjoint(leaves((use.window.base, use.window.offsets)))]
        return [fence for use in fixed for fence in self._fences([use], [use])]

    def order(self, block: Block) -> None:
        pending: dict[Buffer, list[_Use]] = defaultdict(list)
        written = {use.window.buffer for use in gm_uses(block) if use.writes}
        ordered: Block = []
        for statement in block:
            uses = [use for use in gm_uses([statement]) if use.window.buffer in written]
            fences = [fence for use in uses for fence in self._fences(pending[use.window.buffer], [use])]
            ordered += _fence_nodes(fences, statement.location)
            if {"scope": "core"} in fences:
                pending.clear()
            for use in uses:
                pending[use.window.buffer].append(use)
            for inner in inner_blocks(statement):
                self.order(inner)
            if isinstance(statement, Loop):
                statement.body += _fence_nodes(self._between_passes(statement, uses), statement.location)
            ordered.append(statement)
        block[:] = ordered


def _fence_nodes(fences: list[dict[str, Any]], location: Location) -> Block:
    return [Node("fence", [], fence, location) for i, fence in enumerate(fences) if fence not in fences[:i]]
