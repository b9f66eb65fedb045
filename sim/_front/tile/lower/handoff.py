"""Tiles that pass between the cube and the vec sub-blocks, and the fences between units.

A hand-off normally gets a channel: memory that nothing else uses, and a flag id on which the producer says
"filled" and the consumer says "free". When ids or memory run out it is a rendezvous instead: the consumer
finishes all its work and says so, and the tile may then land in any dead buffer.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from ...._diagnostics import Diagnostic, Location
from ...._isa.flags import Flag, Mutex, Role, Scope
from ...._isa.instr import Operation
from ...._isa.machine import Pipe, Side, Space
from ...._isa.memory import Buffer
from ...._ops import fix_values, fixpipe, moves, sync
from ...._program.nodes import CORE, LANE, Call, Ref, Scalar, Statement, calls
from ..dtypes import stored
from ..graph import Node, Value, Window
from ..kinds import JOIN_AXIS, ONLY_LANE, SPLIT_AXIS
from . import gm
from .cube import corner
from .emitter import Emitter, Placed, as_matrix
from .rows import from_padded, padded_shape, to_padded

_OTHER = {Side.CUBE: Side.VEC, Side.VEC: Side.CUBE}
_FROM = {Side.CUBE: Scope.CUBE_TO_VEC, Side.VEC: Scope.VEC_TO_CUBE}
_SENDS_ON = {Side.CUBE: Pipe.FIX, Side.VEC: Pipe.MTE3}
_WORKSPACE_SLOTS = 2
_RESERVED_IDS = 2  # the last for rendezvous, the one before for sync_all


@dataclass
class _Channel:
    number: int
    producer: Side
    buffer: Buffer
    depth: int
    block: list[Statement]
    location: Location
    filled: Call | None = None

    def flag(self, signaller: Side) -> Flag:
        role = Role.FILLED if signaller is self.producer else Role.FREE
        mutex = Mutex(self.buffer.name, f"the hand-off at line {self.location.line}", self.depth)
        return Flag(_FROM[signaller], None, f'"{role.value}" of {mutex.title}', mutex=mutex, role=role)


class HandOffs:
    def __init__(self, e: Emitter, most_channels: Mapping[Space, int]) -> None:
        self._e = e
        self._most_channels = most_channels
        self._channels: list[_Channel] = []

    @property
    def reserved(self) -> set[Buffer]:
        """The buffers whose memory no other may share."""
        return {channel.buffer for channel in self._channels}

    def _flag_call(self, op: Operation, side: Side, flag: Flag, pipe: Pipe, number: int) -> Call:
        return self._e.make_call(op, pipe, side=side, flag=flag, pipe=pipe, number=number)

    def _follow(self, side: Side, source: Pipe, target: Pipe) -> list[Statement]:
        """Makes `target` wait for the work that `source` has so far."""
        if source is target:
            return [self._e.make_call(sync.barrier, source, side=side, pipe=source)]
        flag = Flag(Scope.UNIT, (source, target), f"flag {{id}} ({source.value} to {target.value})", 1)
        return [self._flag_call(sync.signal, side, flag, source, 0), self._flag_call(sync.wait, side, flag, target, 0)]

    def _drain(self, side: Side) -> None:
        self._e.emit(sync.barrier, Pipe.ALL, side=side, pipe=Pipe.ALL)

    def _tell(self, signaller: Side) -> None:
        """Holds the other side of the core until S, and the pipe on which this side sends, have got here."""
        flag, number = (
            Flag(_FROM[signaller], None, "a rendezvous of cube and vec"),
            self._e.device.sync.cross_core_ids - 1,
        )
        self._e.append(self._flag_call(sync.signal, signaller, flag, _SENDS_ON[signaller], number))
        self._e.append(self._flag_call(sync.wait, _OTHER[signaller], flag, Pipe.S, number))

    def fence(self, node: Node, sides: set[Side]) -> None:
        """`sides` are those that have work in this kernel."""
        e, scope = self._e, node.attrs["scope"]
        if scope == "pipe":
            e.blocks[-1] += self._follow(node.attrs["side"], node.attrs["source"], node.attrs["target"])
            return
        for side in _OTHER:
            if side in sides:
                self._drain(side)
        mixed = len(sides) > 1 and scope != "unit"
        if mixed:
            self._tell(Side.VEC)
        if scope == "chip" or (scope == "core" and sides == {Side.VEC}):
            side = Side.CUBE if Side.CUBE in sides else Side.VEC
            among = Scope.CORE_VECS if scope == "core" else Scope.ALL_CUBES if side is Side.CUBE else Scope.ALL_VECS
            flag = Flag(among, None, f"the barrier of {among.value}")
            for op, pipe in (sync.signal, _SENDS_ON[side]), (sync.wait, Pipe.S):
                e.append(self._flag_call(op, side, flag, pipe, e.device.sync.cross_core_ids - _RESERVED_IDS))
        if mixed:
            self._tell(Side.CUBE)

    @contextmanager
    def _sending(self, producer: Side, buffer: Buffer, depth: int | None) -> Iterator[Scalar | None]:
        """Wraps the producer's moves. Yields the channel's turn, or None for a rendezvous."""
        e, pipe = self._e, _SENDS_ON[producer]
        if depth is None or len(self._channels) >= e.device.sync.cross_core_ids - _RESERVED_IDS:
            self._drain(_OTHER[producer])
            self._tell(_OTHER[producer])
            yield None
            self._tell(producer)
            return
        depth = min(depth, e.device.sync.counter_limit)
        channel = _Channel(len(self._channels), producer, buffer, depth, e.blocks[-1], e.location)
        self._channels.append(channel)
        e.append(self._flag_call(sync.wait, producer, channel.flag(_OTHER[producer]), pipe, channel.number))
        yield e.compute("mod", e.count(), depth) if depth > 1 else 0
        channel.filled = self._flag_call(sync.signal, producer, channel.flag(producer), pipe, channel.number)
        e.append(channel.filled)

    @contextmanager
    def _landing(self, producer: Side, ref: Ref, outlasts_block: bool = False) -> Iterator[Ref]:
        """The same for moves into the consumer's memory; yields `ref` with this turn's slot."""
        space = ref.buffer.space
        room = sum(buffer.space is space for buffer in self.reserved) < self._most_channels.get(space, math.inf)
        depth = self._e.unroll_factor if room and not outlasts_block else None
        with self._sending(producer, ref.buffer, depth) as turn:
            if turn is not None:
                ref.buffer.slots = self._channels[-1].depth
            yield ref if turn is None else replace(ref, slot=turn)

    @contextmanager
    def _through_gm(self, producer: Side, result: Value, shape: tuple[int, ...], reason: str) -> Iterator[Window]:
        """The same for moves into a ping-pong workspace; yields this turn's slot of it."""
        e, dtype = self._e, stored(result.dtype)
        sizes = (e.program.cores, _WORKSPACE_SLOTS, *shape)
        size_bytes = dtype.bytes_of(e.program.cores * _WORKSPACE_SLOTS * as_matrix(shape)[0] * shape[-1])
        buffer = Buffer(f"workspace@{e.location.line}", Space.GM, dtype, sizes, size_bytes, e.location)
        e.program.buffers.append(buffer)
        e.report(
            Diagnostic(
                "gm-route", "note", f"{reason}, so this copy goes through a ping-pong GM workspace", (e.location,)
            )
        )
        with self._sending(producer, buffer, _WORKSPACE_SLOTS) as turn:
            slot = e.dot((CORE, turn or 0), (_WORKSPACE_SLOTS, 1))
            yield Window(buffer, e.compute("mul", slot, as_matrix(shape)[0] * shape[-1]), shape, (0,) * len(shape))

    def to_vec(self, node: Node) -> None:
        """L0C to UB."""
        e, source, result, distrib = self._e, node.inputs[0], node.result, node.attrs["distrib"]
        assert result is not None
        axis = SPLIT_AXIS.get(result.split or distrib)
        if not e.device.path("l0c_to_ub"):
            with self._through_gm(
                Side.CUBE, result, source.shape, f"{e.device.name} has no path from L0C to UB"
            ) as slot:
                gm.store(e, source, slot)
            with e.when(e.compute("eq", LANE, ONLY_LANE[distrib]) if distrib in ONLY_LANE else True):
                gm.load(e, result, slot if axis is None else gm.own_half(e, slot, result.held, axis))
            return
        placed, (rows, cols) = e.place(source), source.shape
        layout = padded_shape(replace(placed.ref, dtype=result.dtype), result.held)
        lanes = [ONLY_LANE[distrib]] if distrib in ONLY_LANE else range(e.graph.options.cv_ratio if axis is None else 1)
        sources = dict.fromkeys(lanes, placed.ref)
        if axis is not None and (placed.relu or result.dtype != placed.ref.dtype):
            # FIX cannot convert or clamp while it splits, so each sub-block's half is a copy of its own.
            rows, cols = result.held
            sources[1], axis = corner(e, placed, *((0, cols) if axis else (rows, 0))), None
        with self._landing(Side.CUBE, e.buffer(Space.UB, result.dtype, layout)) as dst:
            for lane, src in sources.items():
                e.emit(
                    fixpipe.l0c_to_ub,
                    Pipe.FIX,
                    dst=dst,
                    src=src,
                    rows=rows,
                    cols=cols,
                    dst_pitch=layout[1] * dst.dtype.size,
                    src_rows=placed.stored_rows,
                    split=None if axis is None else "MN"[axis],
                    lane=lane,
                    fixpipe=fix_values.Fixpipe(placed.relu),
                )
        e.placed[result] = Placed(from_padded(e, dst, result.held))

    def to_cube(self, node: Node) -> None:
        """UB to L1."""
        e, source, result, distrib = self._e, node.inputs[0], node.result, node.attrs["distrib"]
        assert result is not None
        half, axis = source.held, source.split_axis if source.split else JOIN_AXIS.get(distrib)
        alone = axis is None and e.graph.options.cv_ratio == 2
        sends = e.compute("eq", LANE, ONLY_LANE.get(distrib, node.lane or 0)) if alone else True
        side_by_side = axis == len(half) - 1
        reason = None if e.device.path("ub_to_l1") else f"{e.device.name} has no path from UB to L1"
        if side_by_side and half[-1] % result.dtype.C0:
            reason = reason or "the halves do not meet at a 32-byte boundary"
        if reason:
            with self._through_gm(Side.VEC, result, result.shape, reason) as slot, e.when(sends):
                gm.store(e, source, slot if axis is None else gm.own_half(e, slot, half, axis))
            gm.load(e, result, slot)
            return
        src, layout = to_padded(e, e.ref(source), half)
        placed, (rows, cols) = e.place(result), as_matrix(half)
        with self._landing(Side.VEC, placed.ref, result.node is not node) as dst, e.when(sends):
            e.placed[result] = placed = placed._replace(ref=dst)
            if axis is not None:
                start = e.compute("mul", LANE, half[axis])
                dst = corner(e, placed, *((0, start) if side_by_side else (start, 0)))
            sizes = {
                "rows": rows,
                "cols": cols,
                "dst_rows": placed.stored_rows,
                "src_pitch": layout[-1] * src.dtype.size,
            }
            e.emit(moves.ub_to_l1, Pipe.MTE3, dst=dst, src=src, **sizes)

    def finish(self) -> tuple[list[Statement], list[Statement]]:
        """Adds each consumer's part, now that its uses are known. Returns what starts and ends the kernel."""
        prologue: list[Statement] = []
        epilogue: list[Statement] = []
        for channel in self._channels:
            self._e.location = channel.location
            self._consume(channel)
            consumer = _OTHER[channel.producer]
            # On the pipe that took the other tokens, or S could take one ahead of it.
            free, pipe = channel.flag(consumer), _SENDS_ON[channel.producer]
            for _ in range(channel.depth):
                prologue.append(self._flag_call(sync.signal, consumer, free, _SENDS_ON[consumer], channel.number))
                epilogue.append(self._flag_call(sync.wait, channel.producer, free, pipe, channel.number))
        return prologue, epilogue

    def _consume(self, channel: _Channel) -> None:
        """Waits just before the first use, and frees just after the last."""
        assert channel.filled is not None
        block, consumer = channel.block, _OTHER[channel.producer]
        after = block.index(channel.filled) + 1
        uses = [
            (position, self._e.pipes[call])
            for position in range(after, len(block))
            for call in calls([block[position]])
            if any(ref.buffer is channel.buffer for ref in call.refs)
        ]
        first, last = (uses[0][0], uses[-1][0] + 1) if uses else (after, after)
        used = {pipe for _, pipe in uses}
        # S has finished with the tile once it issues the signal.
        *others, frees_on = [pipe for pipe in Pipe if pipe in used - {Pipe.S}] or [_SENDS_ON[consumer]]
        joins = [call for pipe in others for call in self._follow(consumer, pipe, frees_on)]
        block[last:last] = [
            *joins,
            self._flag_call(sync.signal, consumer, channel.flag(consumer), frees_on, channel.number),
        ]
        waits_on = frees_on if used == {frees_on} else Pipe.S
        block.insert(
            first, self._flag_call(sync.wait, consumer, channel.flag(channel.producer), waits_on, channel.number)
        )
