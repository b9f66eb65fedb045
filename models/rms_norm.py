"""RMSNorm: x / sqrt(mean(x²) + eps) * gamma along the last axis. docs/row-operators.md has the stages and keys."""

import math
from typing import Any

import numpy as np
from pydantic import Field

from ascendsim import Placeholder, Result, UsageError, load_device, simulate
from ascendsim.a5 import (
    DT,
    GMTensor,
    Position,
    Reg,
    Tensor,
    Var,
    add,
    adds,
    auto_sync,
    bar_v,
    cadd,
    div,
    kernel,
    mul,
    muls,
    range,
    sqrt,
    vf,
)
from ascendsim.modelling import (
    DeviceLike,
    DTypeName,
    Model,
    Params,
    Positive,
    Size,
    as_float64,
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
    RowFolder,
    RowPlan,
    RowReduction,
    RowSchedule,
    Strided,
    Tile,
    across,
    fold_registers,
    in_place,
    into,
    loaded,
    plan_rows,
    registers_of,
    widened,
)

__all__ = ["MODEL", "reference", "run"]

_VENDOR_MOST_STACKED_COLS = 2000


class _RmsNorm(RowReduction):
    """With whole rows gamma is loaded once. With pieces, each brings its own part of gamma."""

    def __init__(self, x: GMTensor, gamma: GMTensor, y: GMTensor, plan: RowPlan, eps: Var) -> None:
        super().__init__(x, y, plan, {"sums": 0.0})
        self.gamma, self.eps, (self.sums,) = gamma, eps, self.stats
        self.gammas = Ring(1 if plan.tile == plan.cols else plan.bufs, gamma.dtype, [1, plan.pitch], "gammas")

    def run(self) -> None:
        if self.plan.tile == self.plan.cols:
            with auto_sync():
                self.kept = self._load_gamma(Tile(0, 1, 0, self.plan.cols, 1))
        super().run()

    def merge(self, lanes: int) -> None:
        cadd(self.sums, self.sums, count_per_rep=lanes)
        bar_v()

    def _load_gamma(self, tile: Tile) -> Tensor:
        part = self.gammas.take()
        part <<= self.gamma[tile.area[1]]
        return part


class _OnUb(_RmsNorm):
    def __init__(self, x: GMTensor, gamma: GMTensor, y: GMTensor, plan: RowPlan, eps: Var) -> None:
        super().__init__(x, gamma, y, plan, eps)
        shape = [plan.tile_rows, plan.pitch]
        self.wide = None if x.dtype is DT.float else Tensor(DT.float, shape, Position.UB, "wide")
        # Whole rows of floats are squared in the output tile, and a piece in place.
        self.squares = None if x.dtype is DT.float else Tensor(DT.float, shape, Position.UB, "squares")
        self.wide_gamma = None if gamma.dtype is DT.float else Tensor(DT.float, [1, plan.pitch], Position.UB, "gamma")
        self.roots = Tensor(DT.float, self.sums.shape, Position.UB, "roots")
        self.folder = RowFolder(plan.tile_rows)

    def whole(self, out: Tensor, x: Tensor, tile: Tile) -> None:
        x, squares = widened(x, self.wide, tile), out if self.squares is None else self.squares
        across(mul, tile, squares, x, x)
        self.folder.sum(self.sums, squares, tile)
        self._scale(out, x, self.kept, tile)

    def gather(self, x: Tensor, tile: Tile) -> None:
        x, sums = widened(x, self.wide, tile), Strided(self.sums, 0, LANES)
        across(mul, tile, x, x, x)
        across(add, tile, sums, x, sums)

    def finish(self, out: Tensor, x: Tensor, tile: Tile) -> None:
        self._scale(out, widened(x, self.wide, tile), self._load_gamma(tile), tile)

    def _load_gamma(self, tile: Tile) -> Tensor:
        return widened(super()._load_gamma(tile), self.wide_gamma, tile)

    def _scale(self, out: Tensor, x: Tensor, gamma: Tensor, tile: Tile) -> None:
        """It divides by the root, since a2's `rsqrt` is only an estimate."""
        row = Tile(0, 1, 0, tile.most_rows, 1)
        muls(self.roots, self.sums, 1 / self.plan.cols, count=tile.most_rows)
        bar_v()
        in_place(adds, row, self.roots, self.eps)
        in_place(sqrt, row, self.roots)
        self._divide(x, tile)
        into(out, x, tile, lambda dst: across(mul, tile, dst, x, Strided(gamma, 0)))

    def _divide(self, x: Tensor, tile: Tile) -> None:
        across(div, tile, x, x, self.folder.spread(self.roots, tile))


class _ThroughScalar(_OnUb):
    """The vendor's way with one row at a time: S reads the root, so V and S wait for each other on every row."""

    def _divide(self, x: Tensor, tile: Tile) -> None:
        in_place(muls, tile, x, 1 / Var(0.0).GetValueFrom(self.roots[0]))


def _lane_sums(x: Tensor, cols: int) -> Reg:
    def square(col: Size) -> Reg:
        value = loaded(x[col])
        return loaded(value * value)

    return fold_registers(add, 0.0, cols, square)


@vf()
def sum_squares(sums: Tensor, x: Tensor, rows: Size, *, cols: int) -> None:
    for row in range(rows):
        sums[row] <<= loaded(_lane_sums(x[row * x.shape[1]], cols).cadd()).single_value()


@vf()
def gather_piece(sums: Tensor, x: Tensor, *, cols: int) -> None:
    sums <<= loaded(sums) + _lane_sums(x, cols)


@vf()
def scale(out: Tensor, x: Tensor, gamma: Tensor, sums: Tensor, rows: Size, eps: Var, *, cols: int, length: int) -> None:
    for row in range(rows):
        factor = loaded(loaded(1.0) / (loaded(sums[row].single()) * (1 / length) + eps).sqrt())
        for col in registers_of(cols):
            at = row * x.shape[1] + col
            out[at] <<= loaded(x[at]) * factor * loaded(gamma[col])


class _InRegisters(_RmsNorm):
    def whole(self, out: Tensor, x: Tensor, tile: Tile) -> None:
        sum_squares(self.sums, x, tile.rows, cols=tile.cols)
        self._scale(out, x, self.kept, tile)

    def gather(self, x: Tensor, tile: Tile) -> None:
        gather_piece(self.sums, x, cols=tile.cols)

    def finish(self, out: Tensor, x: Tensor, tile: Tile) -> None:
        self._scale(out, x, self._load_gamma(tile), tile)

    def _scale(self, out: Tensor, x: Tensor, gamma: Tensor, tile: Tile) -> None:
        scale(out, x, gamma, self.sums, tile.rows, self.eps, cols=tile.cols, length=self.plan.cols)


@kernel(mode="vec")
def _rms_norm(x: GMTensor, gamma: GMTensor, y: GMTensor, plan: RowPlan, eps: Var, stages: type[_RmsNorm]) -> GMTensor:
    stages(x, gamma, y, plan, eps).run()
    return y


class _Problem(Params):
    rows: Positive = Field(1024, description="rows of x: tokens")
    cols: Positive = Field(4096, description="the length of a row, and of gamma")
    dtype: DTypeName = Field("fp16", description="the type of x, gamma and the result")
    eps: float = Field(1e-6, ge=0, le=1e30, description="added to the mean square")


@takes_device_keys
@run_of(lambda: MODEL)
def run(
    x: Any, gamma: Any, eps: float = 1e-6, *, device: DeviceLike = "a2", mode: str = "full", **keywords: Any
) -> Result:
    """Normalises x [..., cols] and scales it by gamma [cols], which has x's type or is float32.

    `keywords` are the schedule (docs/row-operators.md) and `simulate`'s options.
    """
    options, keys = split_options(keywords)
    asked, chip, eps = RowSchedule.parse(keys), load_device(device), _Problem.parse({"eps": eps}).eps
    shape, dtype = tensor_spec(x, "x", None, DT.half, DT.bfloat16, DT.float)
    gamma_shape, gamma_dtype = tensor_spec(gamma, "gamma", "cols", *dict.fromkeys([dtype, DT.float]))
    if shape[-1:] != gamma_shape:
        raise UsageError(
            f"gamma must be as long as the last axis of x, {list(shape)}, but has shape {list(gamma_shape)}"
        )
    flat = math.prod(shape[:-1]), shape[-1]
    scratch_bytes, gamma_bytes, cycles = 0, gamma_dtype.size, 5
    if not asked.uses_registers(chip):
        scratch_bytes, cycles = 8 * (dtype is not DT.float), 11
        gamma_bytes += 4 * (gamma_dtype is not DT.float)
    demand = Demand(dtype.size, dtype.size, scratch_bytes, cycles / LANES, gamma_bytes, reduces=True)
    row_by_row = asked.is_vendor and not asked.uses_registers(chip) and flat[1] > _VENDOR_MOST_STACKED_COLS
    if row_by_row:
        asked = asked.with_defaults(tile_rows=1)
    plan = plan_rows(*flat, demand, asked, chip, options)
    options["cores"] = plan.cores
    stages = _InRegisters if plan.registers else _ThroughScalar if row_by_row and plan.tile_rows == 1 else _OnUb
    tensors = reshaped(x, flat), gamma, empty_like(x, flat, dtype)
    result = simulate(_rms_norm, *tensors, plan, eps, stages, device=chip, mode=mode, **options)
    result.outputs, result.schedule = (reshaped(result.outputs[0], shape),), plan.schedule
    return asked.charged(result, "rms_norm")


def reference(x: Any, gamma: Any, eps: float = 1e-6) -> np.ndarray[Any, Any]:
    """The same in float64."""
    wide = as_float64(x)
    return np.asarray(wide / np.sqrt(np.mean(wide * wide, axis=-1, keepdims=True) + eps) * as_float64(gamma))


MODEL: Model[Any] = Model(
    name="rms_norm",
    summary="x / sqrt(mean(x^2) + eps) * gamma along rows of any length",
    problem=_Problem,
    schedule=RowSchedule,
    inputs=lambda p: (Placeholder((p.rows, p.cols), p.dtype), Placeholder((p.cols,), p.dtype)),
    run=run,
    reference=reference,
    flops=lambda p: 4.0 * p.rows * p.cols,  # square, sum, and two products
    tolerance=lambda _, expected, dtype: max(epsilon(dtype), 1e-5) * float(np.abs(expected).max()),
    keywords=lambda p: {"eps": p.eps},
    choices=RowSchedule.choices,
    stages={"normalisation": ["V"]},
    problem_of=lambda x, **_: {"rows": math.prod(x.shape[:-1]), "cols": x.shape[-1]},
)
