"""Rotary position embedding: element i of each head turns with element i + D/2. docs/row-operators.md has the keys.

To the plan, a row is a token and a column is a head. The kernel sees x as rows of D/2, so that the halves of a head
arrive in alternate rows, each starting on a block.
"""

import math
from typing import Any

import numpy as np
from pydantic import Field

from ascendsim import Placeholder, Result, UsageError, load_device, simulate
from ascendsim.a5 import DT, GMTensor, Position, Tensor, add, auto_sync, kernel, mul, range, sub, vf
from ascendsim.modelling import (
    DeviceLike,
    DTypeName,
    Model,
    Params,
    Positive,
    Size,
    as_float64,
    ceil_div,
    empty_like,
    epsilon,
    reshaped,
    run_of,
    split_options,
    takes_device_keys,
    tensor_spec,
)
from ascendsim.modelling.rows import (
    LANES,
    Demand,
    Ring,
    RowPlan,
    RowSchedule,
    Strided,
    Tile,
    across,
    into,
    loaded,
    plan_rows,
    registers_of,
    widened,
)

__all__ = ["MODEL", "reference", "run"]


class _OnUb:
    def __init__(self, x: GMTensor, cos: GMTensor, tokens: int, shape: list[int]) -> None:
        self.half, self.pitch = x.shape[1], shape[1]
        self.wide = None if x.dtype is DT.float else Tensor(DT.float, shape, Position.UB, "wide")
        self.by_sin = Tensor(DT.float, shape, Position.UB, "by_sin")
        self.angles = [
            None if cos.dtype is DT.float else Tensor(DT.float, [tokens, self.pitch], Position.UB, name)
            for name in ("wide_cos", "wide_sin")
        ]

    def rotate(self, out: Tensor, x: Tensor, cos: Tensor, sin: Tensor, tile: Tile) -> None:
        tokens = tile._replace(cols=self.half)
        heads = Tile(0, tile.rows * tile.cols, 0, self.half, tile.most_rows * tile.cols)
        halves = heads._replace(rows=2 * heads.rows, most_rows=2 * heads.most_rows)
        x = widened(x, self.wide, halves)
        self._multiply(self.by_sin, x, widened(sin, self.angles[1], tokens), tile)
        self._multiply(x, x, widened(cos, self.angles[0], tokens), tile)

        def combine(dst: Tensor) -> None:
            for operation, own, other in (sub, 0, self.pitch), (add, self.pitch, 0):
                operands = dst[own], x[own], self.by_sin[other]
                across(operation, heads, *(Strided(start, 2 * self.pitch) for start in operands))

        into(out, x, halves, combine)

    def _multiply(self, dst: Tensor, x: Tensor, angles: Tensor, tile: Tile) -> None:
        """Every half head by its token's row of `angles`, in a loop over tokens or over halves: the shorter."""
        pitch, halves = self.pitch, 2 * tile.cols
        if tile.most_rows <= halves:
            for token in range(tile.rows):
                at, part = token * halves * pitch, Tile(0, halves, 0, self.half, halves)
                across(mul, part, dst[at], x[at], Strided(angles[token * pitch], 0))
        else:
            for at in range(0, halves * pitch, pitch):
                target, source = Strided(dst[at], halves * pitch), Strided(x[at], halves * pitch)
                across(mul, tile._replace(cols=self.half), target, source, angles)


@vf()
def rotate(out: Tensor, x: Tensor, cos: Tensor, sin: Tensor, tokens: Size, *, heads: int, half: int) -> None:
    pitch = x.shape[1]
    for token in range(tokens):
        for col in registers_of(half):
            c, s = loaded(cos[token * pitch + col]), loaded(sin[token * pitch + col])
            for head in range(heads):
                at = (token * heads + head) * 2 * pitch + col
                first, second = loaded(x[at]), loaded(x[at + pitch])
                out[at] <<= first * c - second * s
                out[at + pitch] <<= second * c + first * s


@kernel(mode="vec")
def _rope(x: GMTensor, cos: GMTensor, sin: GMTensor, y: GMTensor, plan: RowPlan, sizes: tuple[int, int]) -> GMTensor:
    half, pitch = sizes
    shape = [plan.tile_rows * plan.tile * 2, pitch]
    inputs, outputs = (Ring(plan.bufs, x.dtype, shape, name) for name in ("inputs", "outputs"))
    cosines, sines = (Ring(plan.bufs, cos.dtype, [plan.tile_rows, pitch], name) for name in ("cosines", "sines"))
    on_ub = None if plan.registers else _OnUb(x, cos, plan.tile_rows, shape)
    with auto_sync():
        for tile in plan.tiles():
            # A tile has either all the heads or a single token, so its rows adjoin.
            first = 2 * (tile.row * plan.cols + tile.col)
            rows = slice(first, first + 2 * tile.rows * tile.cols)
            halves, c, s, out = inputs.take(), cosines.take(), sines.take(), outputs.take()
            halves <<= x[rows, :]
            c <<= cos[tile.area[0], :]
            s <<= sin[tile.area[0], :]
            if on_ub is None:
                rotate(out, halves, c, s, tile.rows, heads=tile.cols, half=half)
            else:
                on_ub.rotate(out, halves, c, s, tile)
            y[rows, :] <<= out
    return y


class _Problem(Params):
    rows: Positive = Field(1024, description="tokens, in all sequences together")
    H: Positive = Field(32, description="heads; those of Q and of K together, to rotate both in one launch")
    D: Positive = Field(128, multiple_of=2, description="the size of a head")
    dtype: DTypeName = Field("fp16", description="the type of x, cos, sin and the result")


@takes_device_keys
@run_of(lambda: MODEL)
def run(x: Any, cos: Any, sin: Any, *, device: DeviceLike = "a2", mode: str = "full", **keywords: Any) -> Result:
    """Rotates x [..., H, D] by each token's angles. cos and sin are [..., D/2], in x's type or in float32.

    `keywords` are the schedule (docs/row-operators.md), in which a column is a head, and `simulate`'s options.
    """
    options, keys = split_options(keywords)
    asked, chip = RowSchedule.parse(keys), load_device(device)
    shape, dtype = tensor_spec(x, "x", None, DT.half, DT.bfloat16, DT.float)
    if len(shape) < 2 or shape[-1] % 2:
        raise UsageError(f"x must have shape [..., H, D] with an even D, not {list(shape)}")
    tokens, heads, half = math.prod(shape[:-2]), shape[-2], shape[-1] // 2
    angle_dtype = tensor_spec(cos, "cos", None, *dict.fromkeys([dtype, DT.float]))[1]
    for name, angles in (("cos", cos), ("sin", sin)):
        if (found := tensor_spec(angles, name, None, angle_dtype)[0]) != (*shape[:-2], half):
            raise UsageError(f"x is {list(shape)}, so {name} must have shape {[*shape[:-2], half]}, not {list(found)}")
    pitch, registers = asked.pitch(half, chip), asked.uses_registers(chip)
    head_bytes = 2 * half * dtype.size
    demand = Demand(
        read_bytes=head_bytes,
        write_bytes=head_bytes,
        scratch_bytes=2 * asked.bufs * (2 * pitch * dtype.size - head_bytes)
        + (0 if registers else 2 * pitch * (4 if dtype is DT.float else 8)),
        cycles=2 * ceil_div(half, LANES) * (3 if registers else 7),
        row_bytes=2 * pitch * (asked.bufs * angle_dtype.size + 4),
        padded=False,
    )
    plan = plan_rows(tokens, heads, demand, asked, chip, options)
    options["cores"] = plan.cores
    flat, table = (tokens * heads * 2, half), (tokens, half)
    tensors = reshaped(x, flat), reshaped(cos, table), reshaped(sin, table), empty_like(x, flat, dtype)
    result = simulate(_rope, *tensors, plan, (half, pitch), device=chip, mode=mode, **options)
    result.outputs, result.schedule = (reshaped(result.outputs[0], shape),), plan.schedule
    return asked.charged(result, "rope")


def reference(x: Any, cos: Any, sin: Any) -> np.ndarray[Any, Any]:
    """The same in float64."""
    (first, second), c, s = np.split(as_float64(x), 2, axis=-1), *(as_float64(t)[..., None, :] for t in (cos, sin))
    return np.concatenate([first * c - second * s, second * c + first * s], axis=-1)


def _with_angles(_: _Problem, x: Any, angles: Any, __: Any) -> tuple[Any, ...]:
    return x, *(function(as_float64(angles)).astype(angles.dtype) for function in (np.cos, np.sin))


MODEL: Model[Any] = Model(
    name="rope",
    summary="rotary position embedding, pairing the two halves of each head",
    problem=_Problem,
    schedule=RowSchedule,
    inputs=lambda p: (Placeholder((p.rows, p.H, p.D), p.dtype), *[Placeholder((p.rows, p.D // 2), p.dtype)] * 2),
    prepare=_with_angles,
    run=run,
    reference=reference,
    flops=lambda p: 3.0 * p.rows * p.H * p.D,
    tolerance=lambda _, expected, dtype: max(epsilon(dtype), 1e-6) * float(np.abs(expected).max()),
    choices=RowSchedule.choices,
    stages={"rotation": ["V"], "loads of cos and sin": ["MTE2 cos", "MTE2 sin"]},
    problem_of=lambda x, **_: {"rows": math.prod(x.shape[:-2]), "H": x.shape[-2], "D": x.shape[-1]},
)
