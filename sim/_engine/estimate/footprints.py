"""Which lines of a GM buffer a stretch of passes touches."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ..._ops.base import GmTransfer
from ..._program.nodes import Buffer, Call, Loop, Statement, Variable
from ..codegen import Emitter, gm_ref
from ..l2 import L2
from .work import StandIns, Table

Lines = NDArray[np.int64]
_OFFSET_BITS = 44


class Footprint:
    """Transfers, each as its shape's number above its offset, and the footprints of inner loops."""

    __slots__ = ("parts", "transfers")

    def __init__(self, transfers: set[int], parts: Iterable["Footprint"]) -> None:
        self.transfers = transfers
        self.parts = parts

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

    def lines(self, footprints: Iterable[Footprint]) -> Iterator[tuple[Lines, bool]]:
        """The distinct lines that are written, then those that are read, each with whether they are written."""
        seen, pending = set(), list(footprints)
        distinct: set[int] = set()
        while pending:
            if (footprint := pending.pop()) not in seen:
                seen.add(footprint)
                distinct |= footprint.transfers
                pending += footprint.parts
        transfers, shapes = np.fromiter(distinct, np.int64, len(distinct)), list(self._shapes)
        first, skews = np.divmod(transfers & (1 << _OFFSET_BITS) - 1, self._line_bytes)
        kinds = (transfers >> _OFFSET_BITS) * self._line_bytes + skews
        found: dict[bool, list[Lines]] = {True: [], False: []}
        for kind in np.unique(kinds).tolist():
            number, skew = divmod(kind, self._line_bytes)
            if 0 < number < len(shapes) and (gm := shapes[number]):
                found[gm.writes].append(np.add.outer(first[kinds == kind], self._l2.pattern(gm, skew)).ravel())
        for writes, parts in found.items():
            if parts and len(lines := self._distinct(np.concatenate(parts))):
                yield lines, writes

    def _distinct(self, lines: Lines) -> Lines:
        low, high = int(lines.min()), min(int(lines.max()), self.buffer.slot_bytes // self._line_bytes)
        touched = np.zeros(max(high - low, -1) + 2, bool)  # the last takes what lies beyond the buffer
        touched.put(lines - low, True, mode="clip")
        return np.flatnonzero(touched[:-1]) + low
