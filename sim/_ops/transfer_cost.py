"""What a move costs its own pipe. Contention for L2 and HBM is the engine's part."""

from .._program.machine import Pipe
from .base import Access, Effect, GmTransfer, Instr, Site


def on_chip_move(
    site: Site, pipe: Pipe, path_name: str, size_bytes: int, accesses: tuple[Access, ...], effect: Effect
) -> Instr:
    path = site.path(path_name)
    return Instr(pipe, size_bytes / path.bytes_per_cycle, path.latency_cycles, accesses, effect, size_bytes)


def gm_move(site: Site, pipe: Pipe, gm: GmTransfer, accesses: tuple[Access, ...], effect: Effect) -> Instr:
    path = site.path(gm.path)
    size_bytes = gm.rows * gm.row_bytes
    return Instr(pipe, size_bytes / path.bytes_per_cycle, path.latency_cycles, accesses, effect, size_bytes, gm=gm)
