"""The matrix multiply, and fills of the cube's memories."""

from typing import Any, Literal

import numpy as np

from .._device import Device
from .._isa.advice import Advice
from .._isa.instr import Args, Instr
from .._isa.machine import BLOCK_BYTES, DT, FRACTAL_ROWS, DType, Pipe, Side, Space, align, ceil_div
from .._isa.memory import Array, Memory, Place, Run
from .._isa.rules import Form
from .base import Site, operation
from .casts import convert, hif8_values, unpack_int4, widen
from .fractals import ColumnView, L0Use, Matrix
from .moves import l0_matrix
from .raw_loads import Origins
from .rows import Rows, check_computable
from .sparse import expand, index_matrix, refuse_sparsity
from .transfer_cost import on_chip_move

# M finishes with a result of so many fractals before the next mmad reads it. From the reference's page on Mmad.
ORDERED_FRACTALS = 10
_FLOAT_FRACTION_BITS = 23
Ties = Literal["away", "even", "zero"]  # where HF32 sends a float that lies halfway
_WAYS_ROUND = {
    "int4": "Cast int4 to half and then to int8 on the vector side, and multiply in int8",
    "e4m3": "Cast to half first",
    "e5m2": "Cast to half first",
    "hif8": "Convert it to half on the host",
}


def _refuse_dtype(device: Device, args: Args) -> str | None:
    name = args["a"].dtype.name
    if device.macs_per_cycle(name):
        return None
    known = ", ".join(key for key, rate in device.cube.macs_per_cycle.items() if rate)
    return f"the cube of {device.name} cannot multiply {name}. {_WAYS_ROUND.get(name, f'It takes {known}')}"


def _check_types(site: Site, dst: Place, a: Place, b: Place, bias: Place | None) -> None:
    if a.dtype is not b.dtype and {a.dtype, b.dtype} != {DT.e4m3, DT.e5m2}:
        site.fail(
            "operand",
            f"a matrix product needs one dtype, but A is {a.dtype} and B is {b.dtype}. Cast first, or declare the "
            "same type",
        )
    needed = DT.float if a.dtype.is_float else DT.int
    for place in (dst, bias or dst):
        if place.dtype is not needed:
            site.fail(
                "operand",
                f"{a.dtype} operands accumulate in {needed}, but `{place.name}` is {place.dtype}. "
                f"{Advice.RESULT_TYPE(dtype=needed)}",
            )


def _operand(values: Array, dtype: DType, k: int, dropped_bits: int, ties: Ties) -> Array:
    if dtype is DT.int4:
        values = unpack_int4(values)[:, :k]
    if dtype is DT.hif8:
        return hif8_values().take(values)
    if not dtype.is_float:
        return values.astype(np.float64)  # exact here, and BLAS has no integer product
    if dropped_bits:
        bits = values.view(np.uint32)
        tie_goes_up = bits >> dropped_bits & 1 if ties == "even" else np.uint32(ties == "away")
        rounded = (bits + ((1 << dropped_bits - 1) - 1) + tie_goes_up) >> dropped_bits << dropped_bits
        return np.where(np.isnan(values), values, rounded.view(np.float32))
    return widen(values)


def mmad_cycles(device: Device, dtype: DType, m: int, n: int, k: int, hf32: bool = False) -> float:
    padded = align(m, FRACTAL_ROWS) * align(n, FRACTAL_ROWS) * align(k, dtype.C0)
    return padded / device.macs_per_cycle("hf32" if hf32 else dtype.name) + device.cube.overhead_cycles


@operation(Side.CUBE, refusal=_refuse_dtype)
def mmad(
    site: Site,
    dst: Place,
    a: Place,
    b: Place,
    m: int,
    n: int,
    k: int,
    init: bool,
    bias: Place | None = None,
    dst_rows: int = 0,
    hf32: bool = False,
    unit_flag: int = False,
    origins: Origins | None = None,
    sparse: bool = False,
    hf32_ties: Ties = "away",
    gemv: bool = False,
    packed_k: int = 0,
) -> Instr:
    """dst = A (M x K) times the transpose of B (N x K), plus dst or, with `init`, plus the bias.

    It has no strides: all three matrices are packed by M, N and K. `dst_rows`, the tile's declared rows if it has
    any, serves only the checks of where a view starts. With `gemv` A is one row of adjacent elements. `packed_k`
    replaces K as the pitch of a ZZ operand.
    """
    site.check_counts(M=m, N=n, K=k)
    site.check_fields("mmad", M=m, N=n, K=k)
    _check_types(site, dst, a, b, bias)
    if sparse and a.dtype is not DT.int8:
        site.fail("operand", f"it takes int8, but `{a.name}` is {a.dtype}")
    hf32 = hf32 and a.dtype is DT.float
    if not (m and n and k):
        return Instr(Pipe.M)
    column_block_bytes = align(dst_rows or 1, FRACTAL_ROWS) * 16 * dst.dtype.size
    if dst.offset_bytes % column_block_bytes:
        site.fail(
            "unsupported",
            f"the view of `{dst.name}` starts at a non-zero row, which the chip's mmad cannot address. "
            "Use a column offset, or a separate L0C tensor",
        )
    if sparse and k % 4:
        site.fail("alignment", f"K is {k}, but sparsity works on groups of four. Round it up")
    if origins:
        origins.check(site, a, m, k)
    dropped = _FLOAT_FRACTION_BITS - site.device.cube.hf32_fraction_bits if hf32 else 0
    depth = k // 2 if sparse else k  # of what is really multiplied
    left, right = l0_matrix(site, a, m, k), l0_matrix(site, b, n, depth)
    if gemv:
        left = Matrix(a, ceil_div(k, a.dtype.C0), a.dtype.C0, 0, exact=True)
    elif packed_k:
        left = left._replace(stored_cols=packed_k)
    result = Matrix(dst, m, n, m)
    accesses = [left.access(site, writes=False), right.access(site, writes=False)]
    if not init:
        accesses.append(result.access(site, writes=False))
    elif bias:
        accesses.append(site.strided(bias, n * bias.dtype.size, writes=False))
    accesses.append(result.access(site, writes=True))

    def effect(memory: Memory) -> Run:
        read_a, read_b, c = left.bind(memory).read, right.bind(memory).read, result.bind(memory)
        if gemv:
            blocks, length = read_a, a.dtype.bytes_of(k) // a.dtype.size
            read_a = lambda: blocks().reshape(1, -1)[:, :length]  # noqa: E731
        if sparse:
            values, indices = right.bind(memory), index_matrix(site.device, right).bind(memory)
            read_b = lambda: expand(values.read(), indices.read())  # noqa: E731
        row = memory.view(bias, (n,)) if bias and init else None

        rounding = k, dropped, hf32_ties

        def run(_: object) -> None:
            product = _operand(read_a(), a.dtype, *rounding) @ _operand(read_b(), b.dtype, *rounding).T
            if not a.dtype.is_float:
                product = product.astype(np.int64).astype(np.int32)
            if not init:
                product += c.read()
            elif row is not None:
                product += row
            c.write(product)

        return run

    site.rated_by.add(f"cube.macs_per_cycle.{'hf32' if hf32 else a.dtype.name}")
    hold_cycles = mmad_cycles(site.device, a.dtype, m, n, depth, hf32)
    instr = Instr(Pipe.M, hold_cycles, site.device.cube.latency_cycles, tuple(accesses), effect)
    instr.size_bytes, instr.flops, instr.streams = m * n * dst.dtype.size, 2 * m * n * depth, bool(unit_flag)
    instr.overtakes = not init and (m // FRACTAL_ROWS) * (n // FRACTAL_ROWS) < ORDERED_FRACTALS
    view = (
        ColumnView(0, dst.offset_bytes // column_block_bytes * 16, dst_rows) if dst_rows and dst.offset_bytes else None
    )
    reads = (left, right) if init else (left, right, result)
    instr.detail = L0Use(reads, result, unit_flag=unit_flag, written_view=view)
    return instr


@operation(Side.CUBE, refusal=refuse_sparsity)
def mmad_sparse(site: Site, **args: Any) -> Instr:
    """Only the kept half of B is multiplied. That this halves the time is a guess."""
    instr: Instr = mmad.resolve(site, sparse=True, **args)
    return instr


@operation(Side.CUBE, forms=lambda args: [Form("bias", (args["src"].dtype,))])
def l1_to_bt(site: Site, dst: Place, src: Place, cols: int, src_rows: int) -> Instr:
    """The first row of an L1 tensor, into the bias table."""
    site.check_counts(N=cols)
    if not cols:
        return Instr(Pipe.MTE1)
    size_bytes = cols * dst.dtype.size
    if size_bytes > dst.buffer.slot_bytes:
        fits = dst.buffer.slot_bytes // dst.dtype.size
        site.fail("capacity", f"a bias of {cols} values, but a slot of the bias table holds {fits}. Use splitn=")
    source = Matrix(src, 1, cols, src_rows)

    def effect(memory: Memory) -> Run:
        read, table = source.bind(memory).read, memory.view(dst, (cols,))
        return lambda _: np.copyto(table, convert(read()[0], dst.dtype))

    accesses = source.access(site, writes=False), site.strided(dst, size_bytes, writes=True)
    return on_chip_move(site, Pipe.MTE1, "l1_to_bt", size_bytes, accesses, effect)


def _refuse_l0_fill(device: Device, args: Args) -> str | None:
    space = args["dst"].buffer.space
    if space is Space.L1 or device.cube.fill_l0:
        return None
    return f"{device.name} cannot fill {space.value}. {Advice.NO_L0_FILL()}"


@operation(Side.CUBE, refusal=_refuse_l0_fill)
def init_const(site: Site, dst: Place, blocks: int, repeat: int = 1, gap_blocks: int = 0) -> Instr:
    """Fills runs of `blocks` in L1, L0A or L0B with the one value in `data`, at the rate of that memory's loads."""
    site.check_counts(n_blocks=blocks)
    if dst.dtype is not DT.int4:
        check_computable(site, dst)
    pipe, path = (Pipe.MTE2, "gm_to_l1") if dst.space is Space.L1 else (Pipe.MTE1, f"l1_to_{dst.space.value.lower()}")
    target = Rows(dst, repeat, blocks * dst.dtype.C0, (blocks + gap_blocks) * BLOCK_BYTES)
    size_bytes = target.size_bytes

    def effect(memory: Memory) -> Run:
        view = target.bind(memory)(0)

        def run(data: tuple[float]) -> None:
            view[...] = (int(data[0]) & 15) * 17 if dst.dtype is DT.int4 else convert(np.array(data), dst.dtype)

        return run

    accesses = (target.access(site, writes=True),)
    return Instr(pipe, size_bytes / site.path(path).bytes_per_cycle, 0, accesses, effect, size_bytes)
