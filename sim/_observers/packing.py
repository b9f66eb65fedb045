"""Whether L0A, L0B and L0C are read at the pitch at which they were written.

Nothing in those memories records a shape. An mmad takes every pitch from its own M, N and K, so a load or a store
that assumes another gets fractals from the wrong places. This goes by addresses, so tensors may overlap.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from .._diagnostics import Findings
from .._isa.advice import Advice
from .._isa.instr import Instr
from .._isa.machine import FRACTAL_ROWS, Pipe, Space, Unit, align
from .._isa.memory import Run
from .._ops.fractals import ColumnView, L0Use, Matrix
from .values import Effects

_SPACES = Space.L0A, Space.L0B, Space.L0C


class _Packed:
    """A matrix as `lines`, `pitch_bytes` apart: its bands of rows in ZZ, or else its blocks of columns."""

    def __init__(self, instr: Instr, matrix: Matrix, view: ColumnView | None = None) -> None:
        self.instr = instr
        self.view = view
        self.matrix = matrix
        self.lines, self.pitch_bytes = matrix.lines()
        self.is_operand = matrix.place.space is not Space.L0C
        self.low = matrix.place.address
        self.last_line = self.low + (self.lines - 1) * self.pitch_bytes

    def steps_out_of(self, written: "_Packed") -> bool:
        """Whether it goes on from a line of `written` to some place other than the next line."""
        first = max(self.low, written.low + (self.low - written.low) % self.pitch_bytes)
        return self.pitch_bytes != written.pitch_bytes and first < min(self.last_line, written.last_line)


@dataclass(eq=False, slots=True)
class _Held:
    packed: _Packed
    high: int
    is_read: bool = False
    cut_by: Instr | None = None  # the load that began in the middle of it, before anything had read it


class Packings:
    """`probe` follows what each of the three memories holds. A matrix is forgotten once any of it is overwritten."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._held: defaultdict[tuple[Unit, Space], list[_Held]] = defaultdict(list)

    def probe(self, effects: Effects, instr: Instr, run: Run) -> Run:
        use = instr.detail if isinstance(instr.detail, L0Use) else L0Use()
        reads = [(self._held[effects.unit, m.place.space], _Packed(instr, m)) for m in use.reads]
        packed = _Packed(instr, use.writes, use.written_view) if use.writes else None
        writes = [
            (self._held[effects.unit, place.space], region.low, region.high)
            for place, region, writes, _ in instr.accesses
            if writes and place.space in _SPACES
        ]
        if not reads and not writes:
            return run

        def follow(payload: Any) -> Any:
            for held, reader in reads:
                self._read(held, reader, use.view)
            for held, low, high in writes:
                _write(held, low, high, packed)
            return run(payload)

        return follow

    def _read(self, held: list[_Held], reader: _Packed, view: ColumnView | None) -> None:
        for entry in held:
            written = entry.packed
            if entry.cut_by:
                cut = entry.cut_by.detail.writes.place.address
                if written.low == reader.low and reader.last_line >= cut:
                    self._report(_overwritten(written, entry.cut_by), reader.instr, written.instr, entry.cut_by)
                continue
            entry.is_read = entry.is_read or written.low <= reader.low < entry.high
            if reader.pitch_bytes != written.pitch_bytes and reader.steps_out_of(written):
                self._report(_misread(reader, written), reader.instr, written.instr)
            elif view and written.low == reader.low - view.skipped_bytes:
                self._check_view(held, reader, entry, view)
            elif written.view and reader.low == written.low - written.view.skipped_bytes:
                self._check_part(held, reader, entry, written.view)

    def _check_part(self, held: list[_Held], reader: _Packed, entry: _Held, view: ColumnView) -> None:
        """`entry` went into a view of later columns, placed by the declared rows, and the reader takes the tile."""
        blocks, written = view.col // 16, entry.packed
        sought = reader.low + blocks * reader.pitch_bytes
        if blocks >= reader.lines or sought == written.low:
            return
        # What is older than the tile's first part and this one is left from another product.
        first = next(i for i, other in enumerate(held) if other is entry or other.packed.low == reader.low)
        if not any(other.packed.low <= sought < other.high for other in held[first:]):
            rows = align(written.matrix.rows, FRACTAL_ROWS)
            self._report(
                f"the mmad at line {written.instr.location.line} wrote from column {view.col} of "
                f"`{reader.matrix.place.name}`, which it found by the tile's {view.rows} declared rows. This steps by "
                f"{align(reader.matrix.stored_rows, FRACTAL_ROWS)} rows, so it gets the wrong values. Give the tile "
                f"{rows} rows with set_shape before the product, or give the mmad the tile's rows as M",
                reader.instr,
                written.instr,
            )

    def _check_view(self, held: list[_Held], reader: _Packed, entry: _Held, view: ColumnView) -> None:
        """A view of later columns was placed by the tile's declared rows, and `entry` is at the tile's start."""
        written, later = entry.packed, held[held.index(entry) + 1 :]
        if any(other.packed.low <= reader.low < other.high for other in later):
            return
        blocks = view.col // 16
        if blocks < written.lines and blocks * written.pitch_bytes != view.skipped_bytes:
            rows = align(written.matrix.rows, FRACTAL_ROWS)
            self._report(
                f"the view of `{reader.matrix.place.name}` finds column {view.col} by the tile's declared rows, "
                f"but the mmad at line {written.instr.location.line} had M = {written.matrix.rows} and so put its "
                f"blocks of 16 columns {rows} rows apart. The values come from the wrong places. Give the tile "
                f"{rows} rows with set_shape before slicing it, or give the mmad the tile's rows as M",
                reader.instr,
                written.instr,
            )

    def _report(self, text: str, *instrs: Instr) -> None:
        self._findings.report("layout", "warning", f"{instrs[0].name}: {text}", *(instr.location for instr in instrs))


def _write(held: list[_Held], low: int, high: int, packed: _Packed | None) -> None:
    kept = []
    for entry in held:
        if entry.high <= low or high <= entry.packed.low:
            kept.append(entry)
        elif entry.packed.low < low and entry.high < high and not entry.is_read and packed and packed.is_operand:
            kept.append(_Held(entry.packed, low, cut_by=packed.instr))
    held[:] = [*kept, _Held(packed, high)] if packed else kept


def _overwritten(written: _Packed, load: Instr) -> str:
    matrix = written.matrix
    return (
        f"the {matrix.rows} x {matrix.cols} operand in `{matrix.place.name}` was packed by its own sizes, whatever the "
        f"tensor's shape, and the load at line {load.location.line} then wrote over part of it. The product is wrong. "
        "Load an operand in one piece, and give each its own tensor or slot"
    )


def _misread(reader: _Packed, written: _Packed) -> str:
    own, other, line = reader.matrix, written.matrix, written.instr.location.line
    name, space = own.place.name, own.place.space
    if space is not Space.L0C:
        size = "N" if space is Space.L0B else "K" if own.zz else "M"
        asked, loaded = (own.cols, other.cols) if own.zz else (own.rows, other.rows)
        return (
            f"it has no stride for {space.value}, and steps through `{name}` by its own {size} = {asked}, but the load "
            f"at line {line} packed it for {size} = {loaded}. The fractals are mixed up and the product is wrong. "
            f"Load just what is multiplied, by slicing the L1 source, or pass {size}={loaded}"
        )
    fact = (
        f"the mmad at line {line} had M = {other.rows}, so it put the blocks of 16 columns of `{name}` "
        f"{align(other.rows, FRACTAL_ROWS)} rows apart, whatever the tile's declared rows"
    )
    if reader.instr.pipe is Pipe.M:
        return f"{fact}. With M = {own.rows} this one adds to the wrong places. Give every mmad of a sum the same M"
    return (
        f"{fact}. This steps by {reader.pitch_bytes // own.block_bytes} rows, so it gets the wrong values. "
        f"{Advice.RESULT_PITCH(rows=other.rows)}, or give the mmad M = {own.stored_rows}"
    )
