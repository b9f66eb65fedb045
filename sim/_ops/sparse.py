"""4:2 sparsity. B keeps two of every four values along K, each with a 2-bit index that says where it belongs."""

import sys
from typing import Any

import numpy as np

from .._device import Device
from .._diagnostics import UsageError
from .._isa.instr import Args, Instr
from .._isa.machine import BLOCK_BYTES, DT, FRACTAL_ROWS, Pipe, Side, align, ceil_div
from .._isa.memory import Array, Memory, Place, Run
from .base import Site, operation
from .fractals import L0Use, Matrix
from .transfer_cost import on_chip_move

_SHIFTS = np.array([0, 2, 4, 6], np.uint8)


def pack_sparse(b: Any) -> tuple[Any, Any]:
    """Packs an int8 [N, K] matrix for `load_sparse`: the values as int8 [N, K/2], their indices as uint8 [N, K/8].

    Of each four values along K at most two may be non-zero. A torch tensor gives torch tensors.
    """
    dense = np.asarray(b)
    if dense.dtype != np.int8 or dense.ndim != 2 or dense.shape[1] % 8:
        raise UsageError(f"pack_sparse takes int8 [N, K] with K a multiple of 8, not {dense.dtype} {list(dense.shape)}")
    rows, k = dense.shape
    groups = dense.reshape(rows, k // 4, 4)
    if (crowded := np.argwhere(np.count_nonzero(groups, axis=2) > 2)).size:
        row, group = crowded[0]
        raise UsageError(
            f"the matrix is not 4:2 sparse: row {row}, columns {4 * group} to {4 * group + 3}, holds "
            f"{groups[row, group].tolist()}. At most two of each four may be non-zero"
        )
    kept = np.sort(np.argsort(groups == 0, axis=2, kind="stable")[:, :, :2], axis=2)
    values = np.take_along_axis(groups, kept, axis=2).reshape(rows, k // 2)
    indices = (kept - [0, 1]).astype(np.uint8).reshape(rows, k // 8, 4)
    packed = np.bitwise_or.reduce(indices << _SHIFTS, axis=2)
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(b, torch.Tensor):
        return torch.from_numpy(values), torch.from_numpy(packed)
    return values, packed


def index_matrix(device: Device, values: Matrix) -> Matrix:
    """Where the indices of an L0B operand are kept, one to a byte.

    The chip has a buffer for them beside L0B. Here it is the slack past L0B's end, so it takes no capacity,
    and whatever orders the values orders their indices too.
    """
    place = values.place
    return values._replace(place=place._replace(address=place.address + device.l0b_bytes, dtype=DT.uint8))


def expand(values: Array, indices: Array) -> Array:
    """The dense [N, K] matrix. Of a pair, the first value sits at its index and the second one past its own."""
    pairs = values.reshape(len(values), -1, 2, 1).astype(np.int16)
    positions = indices.reshape(pairs.shape) + np.array([[0], [1]])
    return (pairs * (positions == np.arange(4))).sum(axis=2).reshape(len(values), -1)  # type: ignore[no-any-return]


def refuse_sparsity(device: Device, _: Args) -> str | None:
    if device.cube.sparse:
        return None
    return f"the cube of {device.name} has no 4:2 sparsity. Keep B dense, zeros included, and use mmad or matmul"


@operation(Side.CUBE, refusal=refuse_sparsity)
def load_sparse(
    site: Site, dst: Place, src: Place, index: Place, rows: int, cols: int, src_rows: int, index_rows: int | None
) -> Instr:
    """`rows` x `cols` packed values, and an index byte for every four of them. Without `index_rows` those adjoin."""
    site.check_counts(rows=rows, cols=cols)
    if src.dtype is not DT.int8 or index.dtype not in (DT.uint8, DT.int8):
        site.fail("operand", f"it takes int8 values and uint8 indices, not {src.dtype} and {index.dtype}")
    if not rows or not cols:
        return Instr(Pipe.MTE1)
    source, packed = Matrix(src, rows, cols, src_rows), Matrix(index, rows // 4, cols, rows)
    if index_rows is not None:
        packed = Matrix(index, rows, ceil_div(cols, 4), index_rows)
    target = Matrix(dst, rows, cols, rows)
    accesses = source.access(site, writes=False), packed.access(site, writes=False), target.access(site, writes=True)

    def effect(memory: Memory) -> Run:
        values, indices = source.bind(memory), packed.bind(memory)
        value_slots, index_slots = target.bind(memory), index_matrix(site.device, target).bind(memory)

        def run(_: object) -> None:
            value_slots.write(values.read())
            index_slots.write((indices.read().view(np.uint8)[:, :, None] >> _SHIFTS & 3).reshape(rows, -1)[:, :cols])

        return run

    size_bytes = align(rows, FRACTAL_ROWS) * target.blocks * BLOCK_BYTES
    instr = on_chip_move(site, Pipe.MTE1, "l1_to_l0b", size_bytes + size_bytes // 4, accesses, effect)
    instr.detail = L0Use(writes=target)
    return instr


@operation(Side.CUBE, name="load_sparse", refusal=refuse_sparsity)
def load_sparse_raw(site: Site, dst: Place, src: Place, index: Place, fractals: int) -> Instr:
    """Fractals as they lie, each with its own 128 bytes of indices."""
    site.check_fields("load_2d", repeat=fractals)
    rows = fractals * FRACTAL_ROWS
    instr: Instr = load_sparse.resolve(site, dst, src, index, rows, BLOCK_BYTES, rows, index_rows=None)
    instr.detail = None
    return instr
