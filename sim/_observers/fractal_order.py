"""Whether raw loads have put A into L0A in the other chip's order. It is the commonest fault in a port."""

from collections import defaultdict
from itertools import product
from typing import Any

from .._isa.instr import Instr
from .._isa.machine import FRACTAL_ROWS, Space, Unit, ceil_div
from .._isa.memory import Run
from .._isa.region import Region
from .._ops.fractal_loads import FractalCopy
from .._ops.fractals import L0Use, Matrix
from .._ops.raw_loads import FRACTAL_BYTES
from .._workload.protocol import Workload
from .values import Effects

_MENDS = {
    "NZ": "L1 is NZ too, so load each block of columns whole, with a source stride of 1 or with two strides",
    "ZZ": "Load a band of 16 rows at a time, with a source stride of M / 16",
}


class FractalOrder:
    """`probe` looks at the first execution of each mmad."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._loads: defaultdict[Unit, dict[Instr, None]] = defaultdict(dict)  # oldest first
        self._seen: set[Instr] = set()

    def probe(self, effects: Effects, instr: Instr, run: Run) -> Run:
        loads, use = self._loads[effects.unit], instr.detail

        def load(payload: Any) -> Any:
            loads.pop(instr, None)
            loads[instr] = None
            return run(payload)

        if isinstance(use, FractalCopy) and instr.accesses[1].place.space is Space.L0A:
            return load
        if loads and isinstance(use, L0Use) and use.writes and use.reads and instr not in self._seen:
            self._seen.add(instr)
            self._check(instr, use.reads[0], loads)
        return run

    def _check(self, mmad: Instr, a: Matrix, loads: dict[Instr, None]) -> None:
        bands, blocks = ceil_div(a.rows, FRACTAL_ROWS), a.blocks
        if bands == 1 or blocks == 1:
            return
        held = {to: (load, start) for load in loads for start, to in load.detail.moves}
        found = [held.get(a.place.address + i * FRACTAL_BYTES) for i in range(bands * blocks)]
        sources = [each[1] for each in found if each and not each[0].detail.transposed_bits]
        if len(sources) < len(found) or not found[0]:
            return
        own, other = ("ZZ", "NZ") if a.zz else ("NZ", "ZZ")
        grid = list(product(range(bands), range(blocks)))
        if other == "NZ":
            grid.sort(key=lambda at: at[::-1])
        pitch = sources[grid.index((0, 1))] - sources[0]
        expected = [sources[0] + band * FRACTAL_BYTES + block * pitch for band, block in grid]
        operand = Region([a.place.address], len(found) * FRACTAL_BYTES)
        if sources != expected or not all(
            isinstance(writer.detail, FractalCopy) for writer in self._writers(Space.L0A, operand)
        ):
            return
        # Only where L1 is known to hold NZ with that pitch is this no layout of the author's own.
        tiles = [writer.detail for writer in self._writers(Space.L1, Region(sources, FRACTAL_BYTES))]
        if tiles and all(isinstance(tile, Matrix) and tile.lines()[1] == pitch for tile in tiles):
            load = found[0][0]
            self._workload.findings.report(
                "layout",
                "warning",
                f"{load.name} lays `{a.place.name}` out as {other}, but {mmad.name} on {self._workload.device.name} "
                f"reads L0A as {own}, so the fractals of this {a.rows} x {a.cols} operand are mixed up and the product "
                f"is wrong. {_MENDS[own]}",
                load.location,
                mmad.location,
            )

    def _writers(self, space: Space, region: Region) -> list[Instr]:
        return [
            instr
            for instr in self._workload.instrs
            if any(a.writes and a.place.space is space and a.region.overlaps(region) for a in instr.accesses)
        ]
