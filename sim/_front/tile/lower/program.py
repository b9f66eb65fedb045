"""Runs the passes, lowers each node, and deals the blocks out to the units."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ...._diagnostics import KernelError, Location
from ...._isa.flags import Scope
from ...._isa.machine import Pipe, Side, Space
from ...._isa.memory import Buffer, capacity_bytes
from ...._isa.rules import rules_for
from ...._ops.tile_checks import device_assert
from ...._program.nodes import CORE, LANE, Branch, Call, Jump, Loop, Program, Statement, Variable, walk
from ...._program.overflow import watch_offsets
from ...._program.specialise import steering_reads
from ..errors import refused
from ..graph import VIEWS, Block, Graph, Node, nodes
from ..passes.gm_order import GmOrder, check_reloads, gm_uses
from ..passes.lanes import assign_lanes
from ..passes.loads import mark_k_axes, merge_transposes
from ..passes.prune import prune, raise_faults
from ..passes.routes import reroute
from ..passes.split import split_values
from . import cube, gm, maps, reductions, vector
from .emitter import Emitter
from .handoff import HandOffs
from .placement import Placement, elide_move, work_in_place

_LISTED_BUFFERS = 6
_PLAIN: dict[str, Callable[[Emitter, Node], Any]] = {
    **dict.fromkeys(VIEWS, cube.lower_view),
    "load": gm.lower_load,
    "ones": gm.lower_ones,
    "store": gm.lower_store,
    "gather": gm.lower_indexed,
    "scatter": gm.lower_indexed,
    "map": maps.lower_map,
    "cast": vector.lower_cast,
    "fill": vector.lower_fill,
    "reduce": reductions.lower_reduce,
    "broadcast": maps.lower_broadcast,
    "transpose": vector.lower_transpose,
    "slice": vector.lower_slice,
    "concat": vector.lower_concat,
    "half": vector.lower_half,
    "clone": vector.lower_copy,
    "reindex": vector.lower_reindex,
    "item": vector.lower_item,
    "print": vector.lower_print,
    "empty": lambda e, node: e.place(node.result),
    "whole": lambda e, node: None,
}


def lower(graph: Graph, location: Location) -> Program:
    """`location` is the kernel's first line, for what belongs to no other."""
    prune(graph.body)
    raise_faults(graph.body)
    check_reloads(graph.body)
    split_values(graph.body)
    prune(graph.body)
    mark_k_axes(graph.body)
    if graph.device.cube.transposing_load:
        merge_transposes(graph.body)
    GmOrder(graph, assign_lanes(graph)).order(graph.body)
    reroute(graph)
    if any(node.attrs.get("op") == "select" for node in nodes(graph.body)):
        scratch_bytes = rules_for(graph.device).behaviour("select scratch bytes")
        _reserve_ub(graph, max(scratch_bytes, graph.device.ub_reserved_bytes))
    most_channels: dict[Space, int] = {}
    while True:
        # Work in place makes a load wait for the store of an earlier pass, so it is only for want of room.
        for in_place, frugal in ((False, False), (True, False), (True, True)):
            lowering = _Lowering(graph, location, most_channels, frugal)
            if not (overflowing := lowering.run(in_place)):
                watch_offsets(lowering.e.program, graph.narrow)
                return lowering.e.program
        # Give up one channel's memory, the last in the text, and try again.
        space = overflowing[0]
        most_channels[space] = sum(buffer.space is space for buffer in lowering.handoffs.reserved) - 1
        if most_channels[space] < 0 and space is Space.UB and graph.device.ub_reserved_bytes:
            # The last resort is the reserved part of UB, which the launch will warn of.
            _reserve_ub(graph, 0)
            del most_channels[space]
        elif most_channels[space] < 0:
            raise _overflow(lowering.e, space)


def _reserve_ub(graph: Graph, top_bytes: int) -> None:
    graph.device = graph.device.model_copy(update={"ub_reserved_bytes": top_bytes})


def _overflow(e: Emitter, space: Space) -> KernelError:
    buffers = sorted((b for b in e.program.buffers if b.space is space), key=lambda b: -b.total_bytes)
    largest = buffers[:_LISTED_BUFFERS]
    message = (
        f"{space.value} needs {max(b.address + b.total_bytes for b in buffers):,} bytes even with dead tiles reused, "
        f"but {e.device.name} has {capacity_bytes(e.device, space):,}. Use smaller tiles or a lower unroll_factor. "
        f"The largest are:{''.join(map(_listed, largest))}"
    )
    return refused(message, *(buffer.location for buffer in largest), code="capacity")


def _listed(b: Buffer) -> str:
    slots = f"{b.slots} x " * (b.slots > 1)
    return f"\n    {b.total_bytes:>9,} B  {b.name} ({slots}{list(b.shape)} {b.dtype}) at line {b.location.line}"


class _Lowering:
    def __init__(self, graph: Graph, location: Location, most_channels: Mapping[Space, int], frugal: bool) -> None:
        self.e = Emitter(graph, location, frugal)
        self._graph = graph
        self._location = location
        self.handoffs = HandOffs(self.e, most_channels)
        self._products = cube.Products(self.e)
        self._moves: list[tuple[list[Statement], Any]] = []
        working = (node for node in nodes(graph.body) if node.kind not in ("fence", "check"))
        self._sides = {side for node in working for side in node.sides} or {Side.VEC}
        self._scalar_side = Side.BOTH if len(self._sides) > 1 else next(iter(self._sides))

    def run(self, in_place: bool) -> list[Space]:
        """Returns the memories that overflow."""
        e, body = self.e, list[Statement]()
        with e.inside(body):
            self._block(self._graph.body)
        if in_place:
            work_in_place(e, body, self.handoffs.reserved)
        for block, move in self._moves:
            elide_move(e, block, move)
        prologue, epilogue = self.handoffs.finish()
        overflowing = Placement(e, body, self.handoffs.reserved).place()
        e.location = self._location
        e.program.body += prologue
        self._deal_blocks(body)
        e.program.body += epilogue
        written = {use.window.buffer for use in gm_uses(self._graph.body) if use.writes}
        e.program.outputs = [
            buffer for buffer in self._graph.program.buffers if buffer in written and buffer.argument is not None
        ]
        return overflowing

    def _block(self, block: Block) -> None:
        e = self.e
        for statement in block:
            e.location = statement.location
            if isinstance(statement, Node):
                self._node(statement)
            elif isinstance(statement, Loop):
                with e.looping(replace(statement, body=[]), self._graph.loops[statement].unroll_factor):
                    self._inner(statement.body, _surely_runs(statement))
            elif isinstance(statement, Branch):
                e.append(branch := Branch(statement.condition, statement.location))
                for lowered, arm in ((branch.then, statement.then), (branch.otherwise, statement.otherwise)):
                    with e.inside(lowered):
                        self._inner(arm, False)
            else:
                e.append(statement)

    def _inner(self, block: Block, surely_runs: bool) -> None:
        started = set(self._products.started)
        self._block(block)
        if not surely_runs:
            self._products.started = started

    def _node(self, node: Node) -> None:
        e = self.e
        if node.kind in ("store", "transfer") and node.inputs[0].space is Space.L0C:
            self._products.before_reading(node.inputs[0])
        if node.kind == "transfer":
            assert node.result is not None
            if node.result.space is Space.UB:
                self.handoffs.to_vec(node)
            elif node.inputs[0].space is Space.UB:
                self.handoffs.to_cube(node)
            else:
                cube.lower_transfer(e, node)
        elif node.lane is None:
            self._local(node)
        else:
            with e.when(e.compute("eq", LANE, node.lane)):
                self._local(node)

    def _local(self, node: Node) -> None:
        e = self.e
        match node.kind:
            case "matmul" | "zeros" | "accumulate":
                getattr(self._products, node.kind)(node)
            case "move":
                vector.lower_copy(e, node)
                self._moves.append((e.blocks[-1], e.blocks[-1][-1]))
            case "fence":
                self.handoffs.fence(node, self._sides)
            case "read":
                gm.read(e, node, self._scalar_side)
            case "check":
                message = f"assertion failed{f': {text}' if (text := node.attrs['message']) else ''}"
                side = Side.VEC if Side.VEC in self._sides else Side.CUBE
                e.emit(
                    device_assert,
                    Pipe.S,
                    side=side,
                    holds=e.compute("ne", node.inputs[0], 0),
                    code="assertion",
                    message=message,
                )
            case kind:
                _PLAIN[kind](e, node)

    def _deal_blocks(self, body: list[Statement]) -> None:
        """Blocks beyond the units run in waves. A block with no cube work and `cv_ratio=1` needs only one vec unit."""
        e, graph = self.e, self._graph
        cores, blocks, index = e.program.cores, graph.block_count, graph.block_index
        one_lane = graph.options.cv_ratio == 1 and Side.VEC in self._sides
        by_lane = one_lane and Side.CUBE not in self._sides and blocks > cores
        units = 2 * cores if by_lane else cores
        first = e.dot((CORE, LANE), (1, cores)) if by_lane else CORE
        if one_lane and not by_lane:
            body = [Branch(e.compute("eq", LANE, 0), e.location, body, _flags_only(body))]
        if blocks > units:
            if barrier := next((node for node in nodes(graph.body) if node.attrs.get("scope") == "chip"), None):
                message = f"sync_all needs all {blocks} blocks at once, but only {units} fit. Launch fewer"
                raise refused(message, barrier.location, code="deadlock")
            e.append(Loop(index, first, blocks, units, e.location, body))
        elif blocks < units:
            e.assign(index, "mod", first, blocks)
            e.append(Branch(e.compute("lt", first, blocks), e.location, body, _flags_only(body)))
        else:
            e.assign(index, "copy", first)
            e.program.body += body


def _surely_runs(loop: Loop) -> bool:
    bounds: Any = loop.start, loop.stop, loop.step
    known = not any(isinstance(bound, Variable) for bound in bounds) and loop.step != 0
    return known and bool(range(*bounds)) and not any(isinstance(statement, Jump) for statement in walk(loop.body))


def _flags_only(body: list[Statement]) -> list[Statement]:
    """What a vec unit with no block runs: flags between units count on both sub-blocks all the same."""

    def crosses(call: Call) -> bool:
        return call.side is Side.VEC and "flag" in call.args and call.args["flag"].scope is not Scope.UNIT

    def only(block: list[Statement], keep: Callable[[Call], bool]) -> list[Statement]:
        kept: list[Statement] = []
        for node in block:
            if isinstance(node, Loop):
                node = replace(node, body=only(node.body, keep))
            elif isinstance(node, Branch):
                node = replace(node, then=only(node.then, keep), otherwise=only(node.otherwise, keep))
            empty = all(isinstance(inner, Loop | Branch) for inner in walk([node]))
            if not empty and (not isinstance(node, Call) or keep(node)):
                kept.append(node)
        return kept

    if not any(isinstance(statement, Call) and crosses(statement) for statement in walk(body)):
        return []
    with_reads = only(
        body, lambda call: crosses(call) or (call.result is not None and call.refs[0].buffer.space is Space.GM)
    )
    steering = steering_reads(with_reads)
    return only(with_reads, lambda call: crosses(call) or call in steering)
