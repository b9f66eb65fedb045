"""Calls that change a tensor's shape or layout, and the fill of GM."""

import math
from dataclasses import replace

from ....._isa.flags import Flag, Scope
from ....._isa.instr import Trait
from ....._isa.machine import FRACTAL_ROWS, Pipe, Side, align
from ....._isa.memory import REACH
from ....._ops.moves import ub_to_gm
from ....._ops.sync import signal, wait
from ....._ops.vector_math import transpose
from ....._ops.walk import Walk
from ...calls import Call, Fields, Scalar, Tensor, api
from ..moves import store_rows
from .routine import ESTIMATE, FILL, Grid, Routine, library_api, line, packed, padded, private_space

_store_fill = replace(ub_to_gm, traits=(*ub_to_gm.traits, Trait.FILLS))
_FILL_BYTES = 64 << 10  # at a time; a guess at the free UB that the vendor's fill finds
# The order of the source's axes and of the target's. Capitals count fractals, and "s" and "d" the elements in one.
_LAYOUTS = {
    "NZ2ND_0213": ("bnDSsd", "bSsnDd"),
    "NZ2NZ_0213": ("bnDSsd", "bSsDnd"),
    "NZ2NZ_012_WITH_N": ("bnDSsd", "bnDSsd"),
    "NZ2ND_012_WITH_N": ("bnDSsd", "bnSsDd"),
    "NZ2ND_012_WITHOUT_N": ("bnDSsd", "bSsnDd"),
    "NZ2NZ_012_WITHOUT_N": ("bnDSsd", "bnDSsd"),
    "ND2ND_ONLY": ("nhw", "nwh"),
    "ND2ND_021": ("nhw", "nwh"),
    "ND2ND_102": ("nhw", "hnw"),
    "ND2ND_210": ("nhw", "whn"),
}


def _strides(shape: tuple[int, ...], width: int = 1) -> list[int]:
    """Of an array whose rows are padded to a multiple of `width`."""
    sizes = (*shape[:-1], align(shape[-1], width))
    return [math.prod(sizes[i + 1 :]) for i in range(len(sizes))]


@library_api("Broadcast", "BroadCast")
def broadcast(
    r: Routine, dst: Tensor, src: Tensor, wanted: tuple[int, ...], given: tuple[int, ...], is_padded: int
) -> None:
    if any(size not in (1, full) for size, full in zip(given, wanted, strict=True)):
        r.call.fail(
            "operand", f"a shape of {list(given)} cannot be repeated to {list(wanted)}: only an axis of 1 can grow"
        )
    *outer, cols = wanted
    target = packed(dst, math.prod(outer), cols)
    if target.is_aligned and math.prod(given[:-1]) == 1 and given[-1] == cols:
        r.store(target, line(src, cols).down(target.rows))
    elif (
        target.is_aligned
        and given == (*outer, 1)
        and src.dtype.bits in (16, 32)
        and not is_padded
        and target.rows % 8 == 0
    ):
        r.store(target, r.by_row(line(src, target.rows), cols))
    else:
        steps = [
            step * (size > 1)
            for step, size in zip(_strides(given, src.dtype.C0 if is_padded else 1), given, strict=True)
        ]
        r.move(dst, src, *zip(wanted, _strides(wanted), steps, strict=True), op=transpose)


@library_api("Transpose/library", "ConfusionTranspose")
def transposed(r: Routine, dst: Tensor, src: Tensor, kind: str, shape: tuple[int, ...]) -> None:
    kind = kind.removeprefix("TRANSPOSE_")
    if kind not in _LAYOUTS:
        r.call.fail("unsupported", f"ascendsim has no TRANSPOSE_{kind} with a tiling")
    orders, (b, n, h, w) = _LAYOUTS[kind], shape
    if kind.startswith("NZ") and (h % FRACTAL_ROWS or w % FRACTAL_ROWS or (kind == "NZ2NZ_0213" and n % FRACTAL_ROWS)):
        r.call.fail(
            "unsupported", f"ascendsim transposes NZ data only in whole fractals, and the shape is {list(shape)}"
        )
    sizes = {"b": b, "n": n, "h": h, "w": w, "S": h // FRACTAL_ROWS, "D": w // FRACTAL_ROWS, "s": 16, "d": 16}
    before, after = (dict(zip(order, _strides(tuple(map(sizes.__getitem__, order))), strict=True)) for order in orders)
    r.move(dst, src, *((sizes[axis], after[axis], before[axis]) for axis in after), op=transpose)


@library_api("Pad")
def pad(r: Routine, dst: Tensor, src: Tensor, rows: int, pitch: int, cols: int, p: Fields) -> None:
    """Rows that are already whole blocks only have their spare end filled."""
    left = p.leftPad * (pitch % src.dtype.C0 > 0)
    result = padded(dst, rows, pitch + left)
    data = r.store(r.temp(rows, cols, src.dtype), Grid(src, rows, cols, pitch))
    r.apply("fill", result._replace(cols=result.pitch), p.padValue)
    r.move(dst[left], data.tensor, (rows, result.pitch, data.pitch), (cols, 1, 1), op=transpose)


@library_api("UnPad")
def unpad(r: Routine, dst: Tensor, src: Tensor, rows: int, pitch: int, p: Fields) -> None:
    """The chip heeds only `rightPad`."""
    cols = max(pitch - p.rightPad, 0)
    r.move(dst, src, (rows, cols, pitch), (cols, 1, 1), op=transpose)


@api("Fill/GM", "InitOutput", "InitGlobalMemory", side=Side.VEC)
def fill_gm(call: Call, dst: Tensor, count: int, value: Scalar) -> None:
    def hand_over(source: Pipe, target: Pipe) -> None:
        flag = Flag(Scope.UNIT, (source, "library"), f"the flag inside {call.name}", capacity=1)
        call.emit(signal, flag=flag, pipe=source, number=None)
        call.emit(wait, flag=flag, pipe=target, number=None)

    if count * dst.dtype.size > dst.buffer.slot_bytes:
        call.fail(
            "out-of-bounds", f"{count} elements are more than the {dst.buffer.slot_bytes} bytes of `{dst.buffer.name}`"
        )
    values = private_space(call.device.ub_bytes, call.location, REACH - 1, REACH).cast(dst.dtype)
    most = min(_FILL_BYTES, call.device.ub_bytes) // dst.dtype.size
    hand_over(Pipe.MTE3, Pipe.V)
    call.emit(FILL, value, dst=Walk(values), srcs=(), count=min(count, most))
    hand_over(Pipe.V, Pipe.MTE3)
    for start in range(0, count, most):
        store_rows(call, dst[start], values, 1, min(count - start, most), 0, _store_fill, src_pitch=0)
    call.findings.append(ESTIMATE)
