"""Gives each on-chip buffer its slots and its address.

Buffers whose lifetimes do not meet may share memory. That is always safe, because waits within a unit go by
real addresses, but it ties a later write to an earlier read. So where there is room, buffers that exist to
let passes of a loop overlap keep their memory for that whole loop.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import count
from typing import Any

from ...._isa.machine import ALIGNMENT_BYTES, Pipe, Space
from ...._isa.memory import Buffer, usable_bytes
from ...._isa.operands import map_leaves
from ...._ops.vector import ELEMENTWISE
from ...._program.nodes import Call, Loop, Ref, Statement, calls
from ..graph import inner_blocks
from .emitter import Emitter

Span = tuple[int, int]  # first and last position in the text


def _mentions(statements: list[Statement], buffer: Buffer) -> list[Call]:
    return [call for call in calls(statements) if any(ref.buffer is buffer for ref in call.refs)]


def _rehome(users: Iterable[Call], homes: Mapping[Buffer, Ref]) -> None:
    def moved(leaf: Any) -> Any:
        home = homes.get(leaf.buffer) if isinstance(leaf, Ref) else None
        return leaf if home is None else replace(leaf, buffer=home.buffer, slot=home.slot)

    for call in users:
        call.args = {name: map_leaves(arg, moved) for name, arg in call.args.items()}


def work_in_place(e: Emitter, body: list[Statement], reserved: set[Buffer]) -> None:
    """Lets each element-wise result overwrite an operand that it is the last to use."""
    everything = list(calls(body))
    positions: dict[Statement, int] = {call: position for position, call in enumerate(everything)}
    last_use = {ref.buffer: positions[call] for call in everything for ref in call.refs}
    homes: dict[Buffer, Ref] = {}
    for block, last, dst, in_step in e.maps:
        for ref in in_step:
            dies = e.lifetimes[ref.buffer].block is block and last_use[ref.buffer] <= positions[last]
            if dies and ref.buffer not in reserved and ref.buffer.slot_bytes == dst.slot_bytes and not ref.offset_bytes:
                homes[dst] = homes.get(ref.buffer, ref)
                break
    _rehome(everything, homes)


def elide_move(e: Emitter, block: list[Statement], move: Call) -> None:
    """Drops a copy into a carried tile, if the vector work that made the source can write there instead."""
    home, source = move.refs
    lifetime = e.lifetimes[source.buffer]
    if lifetime.block is not block or source.offset_bytes != 0 or source.buffer.slot_bytes != home.buffer.slot_bytes:
        return
    users, end = _mentions(block, source.buffer), block.index(move)
    if users[-1] is not move or any(e.pipes[call] is not Pipe.V for call in users):
        return
    start = next(i for i, statement in enumerate(block) if _mentions([statement], source.buffer))
    for call in _mentions(block[start:end], home.buffer):
        in_place = call is block[start] and call.op.name in ELEMENTWISE and "count" in call.args
        if not in_place or any(ref.offset_bytes != 0 for ref in call.refs):
            return
    _rehome(users, {source.buffer: home})
    block.remove(move)


class Placement:
    def __init__(self, e: Emitter, body: list[Statement], reserved: set[Buffer]) -> None:
        self._e = e
        self._reserved = reserved
        self._positions = count()
        self._loops: dict[Loop, Span] = {}
        self._uses: dict[Buffer, list[tuple[int, tuple[Loop, ...], Pipe]]] = defaultdict(list)
        self._scan(body, ())

    def _scan(self, block: list[Statement], loops: tuple[Loop, ...]) -> None:
        for statement in block:
            position = next(self._positions)
            for ref in statement.refs if isinstance(statement, Call) else ():
                self._uses[ref.buffer].append((position, loops, self._e.pipes[statement]))  # type: ignore[index]
            for inner in inner_blocks(statement):
                self._scan(inner, (*loops, statement) if isinstance(statement, Loop) else loops)
            if isinstance(statement, Loop):
                self._loops[statement] = position, next(self._positions)

    def _span(self, buffer: Buffer, roomy: bool) -> Span:
        if buffer in self._reserved:
            return 0, next(self._positions)
        declared_in = self._e.lifetimes[buffer].loops
        if roomy and buffer.slots > 1:
            return self._loops[declared_in[0]]
        # Used in a loop that it was declared outside of, it lasts through every pass.
        spans = [
            self._loops[loops[len(declared_in)]] if len(loops) > len(declared_in) else (position, position)
            for position, loops, _ in self._uses[buffer]
        ]
        return min(first for first, _ in spans), max(last for _, last in spans)

    def place(self) -> list[Space]:
        """Returns the memories that overflow."""
        program = self._e.program
        program.buffers[:] = [buffer for buffer in program.buffers if buffer.space is Space.GM or buffer in self._uses]
        return [space for space in ALIGNMENT_BYTES if not self._fits(space)]

    def _fits(self, space: Space) -> bool:
        e, limit_bytes = self._e, usable_bytes(self._e.device, space)
        buffers = [buffer for buffer in e.program.buffers if buffer.space is space]
        ordinary = [buffer for buffer in buffers if buffer not in self._reserved]
        for buffer in ordinary:
            # V runs in order, so what only V touches gains nothing from a second slot.
            overlaps = any(pipe not in (Pipe.V, Pipe.S) for *_, pipe in self._uses[buffer])
            buffer.slots = e.lifetimes[buffer].slots if overlaps else 1
        if not e.graph.options.reuse_alloc:
            rotate = space is not Space.UB or not any(e.lifetimes[buffer].loops for buffer in buffers)
            if self._pack(buffers, limit_bytes, roomy=True, rotate=rotate):
                return True
        if self._pack(buffers, limit_bytes, roomy=True) or self._pack(buffers, limit_bytes):
            return True
        if space in (Space.UB, Space.L1):
            return False
        for buffer in ordinary:
            buffer.slots = 1
        return self._pack(buffers, limit_bytes)

    def _pack(self, buffers: list[Buffer], limit_bytes: int, *, roomy: bool = False, rotate: bool = False) -> bool:
        """First fit, largest first. With `rotate`, in the order of the text, each as far from reuse as it can be."""
        spans = {buffer: self._span(buffer, roomy) for buffer in buffers}
        by_size = sorted(buffers, key=lambda buffer: (buffer not in self._reserved, -buffer.total_bytes))
        placed: list[Buffer] = []
        cursor = 0
        for buffer in sorted(by_size, key=lambda buffer: spans[buffer][0]) if rotate else by_size:
            first, last = spans[buffer]
            rivals = [other for other in placed if spans[other][0] <= last and first <= spans[other][1]]
            buffer.address = _first_gap(rivals, buffer.total_bytes, cursor)
            if cursor and buffer.address + buffer.total_bytes > limit_bytes:
                buffer.address = _first_gap(rivals, buffer.total_bytes, 0)
            if rotate:
                cursor, placed = buffer.address + buffer.total_bytes, rivals
            placed.append(buffer)
        return all(buffer.address + buffer.total_bytes <= limit_bytes for buffer in buffers)


def _first_gap(rivals: list[Buffer], size_bytes: int, address: int) -> int:
    for rival in sorted(rivals, key=lambda rival: rival.address):
        if address + size_bytes <= rival.address:
            break
        address = max(address, rival.address + rival.total_bytes)
    return address
