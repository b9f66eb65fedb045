"""Cutting rows into the blocks of NZ, for the moves that do it on the way."""

from typing import NamedTuple

import numpy as np

from .._isa.instr import Instr
from .._isa.machine import BLOCK_BYTES, Pipe, Side, align
from .._isa.memory import Access, Effect, Memory, Place, Run
from .base import Site, operation
from .fractals import Matrix
from .rows import Rows
from .transfer_cost import gm_move


class Spread(NamedTuple):
    """The strides of a move whose target is not one tile of whole fractals."""

    row_blocks: int = 1  # from one row of the target to the next
    matrices: int = 1
    src_step_bytes: int = 0
    dst_step_bytes: int = 0


def into_fractals(
    site: Site, dst: Place, source: Rows, dst_rows: int, spread: Spread | None, transpose: bool = False
) -> tuple[Rows, tuple[Access, Access], Effect]:
    """All that is read, the read and the write, and the effect. Zeros fill each row's last block."""
    rows, cols = (source.cols, source.rows) if transpose else (source.rows, source.cols)
    tile = Matrix(dst, rows, cols, dst_rows)

    def into_tile(memory: Memory) -> Run:
        load, write = source.bind(memory), tile.bind(memory).write
        return (lambda offset: write(load(offset).T)) if transpose else lambda offset: write(load(offset))

    if spread is None:
        return source, (source.access(site, writes=False), tile.access(site, writes=True)), into_tile
    source = source._replace(outer=((spread.matrices, spread.src_step_bytes),))
    outer = (spread.matrices, spread.dst_step_bytes), (rows, spread.row_blocks * BLOCK_BYTES)
    target = Rows(dst, tile.blocks, dst.dtype.C0, dst_rows * BLOCK_BYTES, outer)
    accesses = source.access(site, writes=False), target.access(site, writes=True)
    if accesses[1].region.size_bytes < target.size_bytes:
        site.report(
            "unsupported",
            f"its blocks land on each other in `{dst.name}`, and which of them stays is undefined. A block of columns "
            f"takes {rows} rows, and the next starts {dst_rows} rows on. Check the target's strides",
        )

    def into_blocks(memory: Memory) -> Run:
        load, out = source.bind(memory), target.bind(memory)(0)
        width = tile.row_bytes // dst.dtype.size

        def run(offset: int) -> None:
            padded = np.zeros((spread.matrices, rows, align(width, out.shape[-1])), out.dtype)
            padded[..., :width] = load(offset).swapaxes(1, 2) if transpose else load(offset)
            out[...] = padded.reshape(out.shape)

        return run

    return source, accesses, into_blocks


@operation(Side.VEC, name="gm_to_ub")
def gm_to_ub_fractals(
    site: Site,
    dst: Place,
    src: Place,
    rows: int,
    cols: int,
    dst_rows: int,
    src_pitch: int,
    spread: Spread | None,
    bypass_l2: bool,
) -> Instr:
    """The path to UB cannot make NZ itself. That it moves each block as a row of its own is a guess."""
    if not rows or not cols:
        return Instr(Pipe.MTE2)
    source, accesses, effect = into_fractals(site, dst, Rows(src, rows, cols, src_pitch), dst_rows, spread)
    instr = gm_move(site, Pipe.MTE2, source.transfer("gm_to_ub", writes=False, bypass_l2=bypass_l2), accesses, effect)
    blocks = accesses[1].region.size_bytes // BLOCK_BYTES
    instr.hold_cycles = max(
        instr.hold_cycles, blocks * site.device.gm.request_bytes / site.path("gm_to_ub").bytes_per_cycle
    )
    return instr
