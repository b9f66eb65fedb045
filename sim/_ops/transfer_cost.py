"""What a move costs its own pipe. What depends on the GM address, L2 and the other cores is the engine's part."""

from .._isa.instr import Instr
from .._isa.machine import Pipe
from .._isa.memory import Access, Effect, GmTransfer
from .base import Site


def on_chip_move(
    site: Site, pipe: Pipe, path_name: str, size_bytes: int, accesses: tuple[Access, ...], effect: Effect
) -> Instr:
    path = site.path(path_name)
    return Instr(pipe, size_bytes / path.bytes_per_cycle, path.latency_cycles, accesses, effect, size_bytes)


def gm_runs(gm: GmTransfer) -> tuple[int, int]:
    """How many separate runs of bytes a transfer has in GM, and their length. Adjoining rows are one run."""
    return (1, gm.rows * gm.row_bytes) if gm.pitch_bytes == gm.row_bytes else (gm.rows, gm.row_bytes)


def gm_move(site: Site, pipe: Pipe, gm: GmTransfer, accesses: tuple[Access, ...], effect: Effect) -> Instr:
    path, memory = site.path(gm.path), site.device.gm
    runs, run_bytes = gm_runs(gm)
    rate = path.bytes_per_cycle if gm.to_fractals else path.plain_bytes_per_cycle or path.bytes_per_cycle
    if path.plain_bytes_per_cycle and not gm.to_fractals:
        site.rated_by.add(f"paths.{gm.path}.plain_bytes_per_cycle")
    # A short row still takes a whole request, and each row after the first needs a new address.
    hold_cycles = runs * max(run_bytes, memory.request_bytes) / rate + (runs - 1) * path.row_cycles
    hold_cycles = max(hold_cycles, memory.min_transfer_cycles)
    return Instr(pipe, hold_cycles, path.latency_cycles, accesses, effect, gm.rows * gm.row_bytes, gm=gm)
