"""`load_2d`, which copies fractals as they lie, and the check that L0A then holds what `mmad` expects."""

from itertools import product

import numpy as np

from .._device import Device
from .._diagnostics import Diagnostic, Location
from .._isa.advice import Advice
from .._isa.instr import Args, Instr
from .._isa.machine import BLOCK_BYTES, FRACTAL_ROWS, Pipe, Side, Space, ceil_div
from .._isa.memory import Memory, Place, Run
from .base import Site, needs_path, operation
from .rows import raw_rows
from .transfer_cost import gm_move, on_chip_move

FRACTAL_BYTES = FRACTAL_ROWS * BLOCK_BYTES
_MENDS = {
    "NZ": "L1 is NZ too, so copy each block of columns whole (src_stride=1), or write `l0a <<= l1`",
    "ZZ": "Load a band of 16 rows at a time (src_stride=M / 16), or write `l0a <<= l1`",
}


class Origins:
    """Which fractal of an L1 matrix `load_2d` put at each address of one L0A tensor."""

    def __init__(self) -> None:
        self._at: dict[int, tuple[int, int, Location]] = {}  # band of rows, block of columns, the load

    def note(self, address: int, src: Place, src_address: int, transpose: bool, where: Location) -> None:
        first = src.slot_end - src.buffer.slot_bytes
        block, band = divmod((src_address - first) // FRACTAL_BYTES, ceil_div(src.buffer.shape[0], FRACTAL_ROWS))
        self._at[address] = (block, band, where) if transpose else (band, block, where)

    def _holds(self, layout: str, a: Place, bands: int, blocks: int) -> bool:
        """Whether, read in `layout`, L0A has a rectangle of the source."""
        corners = set()
        for band, block in product(range(bands), range(blocks)):
            position = band * blocks + block if layout == "ZZ" else block * bands + band
            origin = self._at.get(a.address + position * FRACTAL_BYTES)
            corners.add(origin and (origin[0] - band, origin[1] - block))
        return len(corners) == 1 and None not in corners

    def check(self, site: Site, a: Place, m: int, k: int) -> None:
        """Warns if an M x K operand was laid out for the other layout. One band or block is the same in both."""
        own = site.device.cube.l0a_layout
        other = "NZ" if own == "ZZ" else "ZZ"
        grid = ceil_div(m, FRACTAL_ROWS), ceil_div(k, a.dtype.C0)
        if self._holds(other, a, *grid) and not self._holds(own, a, *grid):
            message = (
                f"load_2d laid `{a.buffer.name}` out as {other}, but mmad on {site.device.name} reads L0A as "
                f"{own}, so the fractals of this {m} x {k} operand are mixed up and the product is wrong. "
                f"{_MENDS[own]}"
            )
            site.findings.append(
                Diagnostic("layout", "warning", message, (self._at[a.address][2], site.source.location))
            )


_refuse_gm_source = needs_path("gm_to_l0", Advice.NO_GM_TO_L0)


def _refuse_source(device: Device, args: Args) -> str | None:
    return _refuse_gm_source(device, args) if args["src"].buffer.space is Space.GM else None


@operation(Side.CUBE, refusal=_refuse_source)
def load_2d(
    site: Site,
    dst: Place,
    src: Place,
    repeat: int,
    src_stride: int,
    dst_gap: int,
    transpose: bool,
    origins: Origins | None = None,
    start_index: int = 0,
) -> Instr:
    """Strides and gaps count fractals. `src` is already `start_index` of them on."""
    site.check_counts(repeat=repeat, src_stride=src_stride, dst_gap=dst_gap)
    site.check_fields("load_2d", repeat=repeat, the_start_index=start_index)
    if repeat > 1:
        site.check_fields("load_2d", the_source_stride=src_stride, the_destination_gap=dst_gap)
    if transpose and (src.space is Space.GM or src.dtype.bits != 16):
        site.fail("operand", f"it transposes only 16-bit types, and only from L1. {Advice.TRANSPOSE_TO_L0()}")
    pipe = Pipe.MTE2 if src.space is Space.GM else Pipe.MTE1
    pitches = {"src_pitch": src_stride * FRACTAL_BYTES, "dst_pitch": (1 + dst_gap) * FRACTAL_BYTES}
    source, target, accesses = raw_rows(site, dst, src, bursts=repeat, burst_bytes=FRACTAL_BYTES, **pitches)
    if not accesses:
        return Instr(pipe)

    def effect(memory: Memory) -> Run:
        load, out = source.bind(memory), target.bind(memory)(0)

        def run_transposed(offset: int) -> None:
            turned = load(offset).view(np.uint16).reshape(repeat, FRACTAL_ROWS, -1).swapaxes(1, 2)
            out.view(np.uint16)[...] = turned.reshape(repeat, -1)

        return run_transposed if transpose else lambda offset: np.copyto(out, load(offset))

    if src.space is Space.GM:
        return gm_move(site, pipe, source.transfer("gm_to_l0", writes=False, bypass_l2=False), accesses, effect)
    if origins:
        for r in range(repeat):
            ends = dst.address + r * target.pitch_bytes, src, src.address + r * source.pitch_bytes
            origins.note(*ends, transpose, site.source.location)
    return on_chip_move(site, pipe, f"l1_to_{dst.space.value.lower()}", repeat * FRACTAL_BYTES, accesses, effect)
