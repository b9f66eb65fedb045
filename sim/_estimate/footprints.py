"""Which lines of a GM buffer a stretch of passes touches."""

from collections.abc import Iterable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .._engine.l2 import L2
from .._isa.memory import Buffer, GmTransfer
from .._program.emitter import Emitter
from .._program.nodes import Call, Loop, Statement, Variable
from .._streams.codegen import gm_ref
from .work import StandIns, Table

Lines = NDArray[np.int64]
_OFFSET_BITS = 44
_OFTEN, _MANY = 3, 16  # uses and transfers that make it worth keeping a footprint's lines


class Footprint:
    """Transfers, each as its shape's number above its offset, and the footprints of inner loops."""

    __slots__ = ("lines", "parts", "transfers", "uses")

    def __init__(self, transfers: set[int], parts: Iterable["Footprint"]) -> None:
        self.transfers = transfers
        self.parts = parts
        self.uses = 0
        self.lines: list[tuple[Lines, bool]] | None = None  # of `transfers`, kept if they are asked for often

    def __add__(self, other: "Footprint") -> "Footprint":
        return self if other is self else Footprint(set(), (self, other))


class Touches:
    """Collects the transfers that reach one buffer through L2."""

    def __init__(self, buffer: Buffer, stand_ins: StandIns, l2: L2, line_bytes: int) -> None:
        self.buffer = buffer
        self._stand_ins = stand_ins
        self._l2 = l2
        self._line_bytes = line_bytes
        self._shapes: dict[GmTransfer | None, int] = {None: 0}

    def roots(self, call: Call) -> list[Variable] | None:
        ref = gm_ref(call)
        if ref is None or ref.buffer is not self.buffer:
            return None
        return self._stand_ins.sizes(call) + ([ref.offset_bytes] if isinstance(ref.offset_bytes, Variable) else [])

    def start(self, code: Emitter, loop: Loop) -> str:
        return "set(); parts = set(); add = total.add"

    def result(self, code: Emitter) -> str:
        return f"{code.name(Footprint)}(total, parts)"

    def collect(self, code: Emitter, loop: Loop, run: list[Statement]) -> None:
        for call in run:
            if isinstance(call, Call) and (ref := gm_ref(call)) and ref.buffer is self.buffer:
                shape = Table(self._stand_ins.sizes(call), partial(self._shape, call))
                code.line(f"add({shape.lookup(code)} + {code.name(ref.offset_bytes)})")

    def include(self, code: Emitter, loop: Loop) -> None:
        code.line("parts.add(part)")

    def _shape(self, call: Call, values: dict[Variable, int]) -> int:
        gm = self._stand_ins.of(call, values).gm
        return self._shapes.setdefault(None if gm is None or gm.bypass_l2 else gm, len(self._shapes)) << _OFFSET_BITS

    def lines(self, footprints: Iterable[Footprint]) -> list[tuple[Lines, bool]]:
        """The distinct lines that are written, then those that are read, each with whether they are written."""
        seen, pending = set(), list(footprints)
        transfers: set[int] = set()
        found: list[tuple[Lines, bool]] = []
        while pending:
            if (footprint := pending.pop()) in seen:
                continue
            seen.add(footprint)
            pending += footprint.parts
            footprint.uses += 1
            if footprint.uses == _OFTEN and len(footprint.transfers) >= _MANY:
                footprint.lines = self._merged(self._expanded(footprint.transfers))
            if footprint.lines is None:
                transfers |= footprint.transfers
            else:
                found += footprint.lines
        return self._merged([*found, *self._expanded(transfers)])

    def _expanded(self, transfers: set[int]) -> list[tuple[Lines, bool]]:
        packed, shapes = np.fromiter(transfers, np.int64, len(transfers)), list(self._shapes)
        first, skews = np.divmod(packed & (1 << _OFFSET_BITS) - 1, self._line_bytes)
        kinds = (packed >> _OFFSET_BITS) * self._line_bytes + skews
        found = []
        for kind in np.unique(kinds).tolist():
            number, skew = divmod(kind, self._line_bytes)
            if 0 < number < len(shapes) and (gm := shapes[number]):
                found.append((np.add.outer(first[kinds == kind], self._l2.pattern(gm, skew)).ravel(), gm.writes))
        return found

    def _merged(self, found: list[tuple[Lines, bool]]) -> list[tuple[Lines, bool]]:
        parts = {writes: [lines for lines, kind in found if kind == writes] for writes in (True, False)}
        merged = ((self._distinct(np.concatenate(some)), writes) for writes, some in parts.items() if some)
        return [(lines, writes) for lines, writes in merged if len(lines)]

    def _distinct(self, lines: Lines) -> Lines:
        low, high = int(lines.min()), min(int(lines.max()), self.buffer.slot_bytes // self._line_bytes)
        if 16 * len(lines) < high - low:
            lines = np.sort(lines[lines <= high])  # np.unique hashes, which is a hundred times slower here
            return lines[np.diff(lines, prepend=-1) > 0]
        touched = np.zeros(max(high - low, -1) + 2, bool)  # the last takes what lies beyond the buffer
        touched.put(lines - low, True, mode="clip")
        return np.flatnonzero(touched[:-1]) + low
