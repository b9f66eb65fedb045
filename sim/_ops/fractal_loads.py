"""Loads that walk fractals along several axes, and may transpose them. They record no shape in L0."""

import math
from typing import NamedTuple

import numpy as np

from .._device import Device
from .._isa.advice import Advice
from .._isa.instr import Args, Instr
from .._isa.machine import BLOCK_BYTES, DT, FRACTAL_ROWS, DType, Pipe, Side, Space
from .._isa.memory import Array, Memory, Place, Run
from .._isa.rules import Form
from .base import Site, needs_path, operation
from .casts import pack_int4, unpack_int4
from .raw_loads import FRACTAL_BYTES
from .rows import Rows
from .transfer_cost import gm_move, on_chip_move


class Step(NamedTuple):
    """An axis of a load. Its strides count fractals."""

    times: int
    src: int
    dst: int


class FractalCopy(NamedTuple):
    """The `detail` of a load from L1."""

    moves: tuple[tuple[int, int], ...]  # the address of each fractal in L1, and in L0
    transposed_bits: int  # the width of the elements, if it transposes


def square_fractals(dtype: DType) -> int:
    """How many fractals make the square that is transposed as one: stacked for narrow types, side by side for wide."""
    return max(dtype.C0 // FRACTAL_ROWS, FRACTAL_ROWS // dtype.C0)


def _transposed(fractals: Array, dtype: DType) -> Array:
    """The bytes of [square, fractal, byte], with each square turned."""
    values = unpack_int4(fractals) if dtype.bits == 4 else fractals.view(f"u{dtype.size}")
    values = values.reshape(*values.shape[:2], FRACTAL_ROWS, dtype.C0)
    if dtype.C0 >= FRACTAL_ROWS:
        turned = values.reshape(-1, dtype.C0, dtype.C0).swapaxes(1, 2)
    else:
        turned = values.reshape(len(values), -1, FRACTAL_ROWS // dtype.C0, dtype.C0, dtype.C0).transpose(0, 2, 1, 4, 3)
    return pack_int4(turned) if dtype.bits == 4 else np.ascontiguousarray(turned).view(np.uint8)


def _path(dst: Space, src: Space) -> str:
    if src is Space.GM:
        return "gm_to_l1" if dst is Space.L1 else "gm_to_l0"
    return f"l1_to_{dst.value.lower()}"


def _refuse_path(device: Device, args: Args) -> str | None:
    return needs_path(_path(args["dst"].space, args["src"].space), Advice.NO_GM_TO_L0)(device, args)


def _forms(args: Args) -> list[Form]:
    return [Form(f"{args['rule']} to {args['dst'].space.value}", (args["src"].dtype,))] if "rule" in args else []


@operation(Side.CUBE, name="load_2d", refusal=_refuse_path, forms=_forms)
def load_fractals(
    site: Site,
    dst: Place,
    src: Place,
    steps: tuple[Step, ...],
    transpose: bool,
    first: int = 0,
    rule: str = "",
    bypass_l2: bool = False,
) -> Instr:
    """`steps` come outermost first. With `transpose` the last goes through a square.

    The walk starts `first` fractals into `dst`, for a source in GM that is read from its end. `rule` names the
    instruction in the table of legal types.
    """
    pipe = Pipe.MTE2 if src.space is Space.GM else Pipe.MTE1
    if not math.prod(step.times for step in steps):
        return Instr(pipe)
    site.check_fields("load_2d", repeat=max(step.times for step in steps))
    if src.space is Space.GM:
        site.check_counts(src_stride=min(step.src for step in steps))

    def walk(place: Place, strides: list[int]) -> Rows:
        *outer, (rows, pitch) = (
            (step.times, stride * FRACTAL_BYTES) for step, stride in zip(steps, strides, strict=True)
        )
        return Rows(place._replace(dtype=DT.uint8), rows, FRACTAL_ROWS * BLOCK_BYTES, pitch, tuple(outer))

    source = walk(src, [step.src for step in steps])
    target = walk(dst._replace(address=dst.address + first * FRACTAL_BYTES), [step.dst for step in steps])
    read, written = (
        source.access(site, writes=False, may_overrun=True),
        target.access(site, writes=True, may_overrun=True),
    )
    accesses = read._replace(place=src), written._replace(place=dst)

    def effect(memory: Memory) -> Run:
        load, out = source.bind(memory), target.bind(memory)(0)
        if not transpose:
            return lambda offset: np.copyto(out, load(offset))
        squares = -1, *out.shape[-2:]
        return lambda _: np.copyto(out, _transposed(load(0).reshape(squares), src.dtype).reshape(out.shape))

    path = _path(dst.space, src.space)
    if src.space is Space.GM:
        return gm_move(site, pipe, source.transfer(path, writes=False, bypass_l2=bypass_l2), accesses, effect)
    instr = on_chip_move(site, pipe, path, source.size_bytes, accesses, effect)
    moves = [(source.place.address, target.place.address)]
    for times, src_step, dst_step in steps:
        moves = [
            (a + i * src_step * FRACTAL_BYTES, b + i * dst_step * FRACTAL_BYTES) for a, b in moves for i in range(times)
        ]
    instr.detail = FractalCopy(tuple(moves), src.dtype.bits * transpose)
    return instr
