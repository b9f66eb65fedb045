"""Softmax along the last axis, on the vec side alone. docs/row-operators.md describes the stages and the keys.

A row in pieces keeps its maximum and its sum up to date as flash attention does, in each lane apart.
"""

import math
from collections.abc import Callable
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
    VfPipe,
    add,
    adds,
    bar_v,
    cadd,
    cmax,
    div,
    exp,
    expsub,
    kernel,
    mul,
    muldstadd,
    range,
    sub,
    unroll,
    vf,
    vf_barrier,
    vmax,
)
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
    round_up,
    run_of,
    split_options,
    takes_device_keys,
    tensor_spec,
)
from ascendsim.modelling.rows import (
    LANES,
    Demand,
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

_MOST_REPEATS = 255
_LOWEST = float(np.finfo(np.float32).min)  # finite, so that a lane of nothing but -inf does not give inf - inf


class _Softmax(RowReduction):
    def __init__(self, x: GMTensor, y: GMTensor, plan: RowPlan) -> None:
        super().__init__(x, y, plan, {"peaks": _LOWEST, "sums": 0.0})
        self.peaks, self.sums = self.stats
        self.decay = Tensor(DT.float, [1, LANES], Position.UB, "decay")
        self.folder = RowFolder(1 if plan.registers else plan.tile_rows)

    def merge(self, lanes: int) -> None:
        row = Tile(0, 1, 0, lanes, 1)
        adds(self.decay, self.peaks, 0.0, count=lanes)
        bar_v()
        cmax(self.peaks, self.decay, count_per_rep=lanes)
        bar_v()
        across(sub, row, self.decay, self.decay, self.folder.spread(self.peaks, row))
        in_place(exp, row, self.decay)
        across(mul, row, self.decay, self.decay, self.sums)
        cadd(self.sums, self.decay, count_per_rep=lanes)
        bar_v()


class _OnUb(_Softmax):
    def __init__(self, x: GMTensor, y: GMTensor, plan: RowPlan) -> None:
        super().__init__(x, y, plan)
        self.wide = None if x.dtype is DT.float else Tensor(DT.float, [plan.tile_rows, plan.pitch], Position.UB, "wide")

    def whole(self, out: Tensor, x: Tensor, tile: Tile) -> None:
        x = widened(x, self.wide, tile)
        self.folder.max(self.peaks, *self._shortened(cmax, x, tile))
        self._exponentiate(x, self.folder.spread(self.peaks, tile), tile)
        self.folder.sum(self.sums, *self._shortened(cadd, x, tile))
        self._divide(out, x, tile)

    def _shortened(self, reduce: Callable[..., None], x: Tensor, tile: Tile) -> tuple[Tensor, Tile]:
        """What the folder is given. It is quickest with the rows as they are."""
        return x, tile

    def gather(self, x: Tensor, tile: Tile) -> None:
        x, row = widened(x, self.wide, tile), Tile(0, 1, 0, LANES, 1)
        peaks, sums = (Strided(stat, 0, LANES) for stat in self.stats)
        adds(self.decay, self.peaks, 0.0)
        bar_v()
        across(vmax, tile, peaks, x, peaks)
        self._exponentiate(self.decay, peaks, row)
        across(mul, row, self.sums, self.sums, self.decay)
        self._exponentiate(x, peaks, tile)
        across(add, tile, sums, x, sums)

    def finish(self, out: Tensor, x: Tensor, tile: Tile) -> None:
        x = widened(x, self.wide, tile)
        self._exponentiate(x, self.folder.spread(self.peaks, tile), tile)
        self._divide(out, x, tile)

    def _exponentiate(self, x: Tensor, peaks: Strided, tile: Tile) -> None:
        across(sub, tile, x, x, peaks)
        in_place(exp, tile, x)

    def _divide(self, out: Tensor, x: Tensor, tile: Tile) -> None:
        into(out, x, tile, lambda dst: across(div, tile, dst, x, self.folder.spread(self.sums, tile)))


class _ByRepeats(_OnUb):
    """Our guess at the vendor's kernel: row by row, `cmax` and `cadd` first take each repeat to one value."""

    def __init__(self, x: GMTensor, y: GMTensor, plan: RowPlan) -> None:
        super().__init__(x, y, plan)
        self.repeats = Tensor(DT.float, [plan.tile_rows, _repeat_slots(plan.tile)], Position.UB, "repeats")

    def _shortened(self, reduce: Callable[..., None], x: Tensor, tile: Tile) -> tuple[Tensor, Tile]:
        whole, tail = divmod(tile.cols, LANES)
        for row in range(tile.rows):
            dst, src = row * self.repeats.shape[1], row * x.shape[1]
            for done in unroll(0, whole, _MOST_REPEATS):
                count = min(_MOST_REPEATS, whole - done)
                reduce(self.repeats[dst + done], x[src + done * LANES], count, 1, 1, 8)
            if tail:
                reduce(self.repeats[dst + whole], x[src + whole * LANES], 1, 1, 1, 8, count_per_rep=tail)
        bar_v()
        return self.repeats, tile._replace(cols=ceil_div(tile.cols, LANES))


def _repeat_slots(cols: int) -> int:
    return round_up(ceil_div(cols, LANES), 8)


def _weight(x: Tensor, peak: Reg) -> Reg:
    value = loaded(x)
    expsub(value, value, peak)
    return value


def _lane_peaks(x: Tensor, cols: int) -> Reg:
    return fold_registers(vmax, -math.inf, cols, lambda col: loaded(x[col]))


def _lane_sums(x: Tensor, peak: Reg, cols: int) -> Reg:
    return fold_registers(add, 0.0, cols, lambda col: _weight(x[col], peak))


@vf()
def measure_rows(peaks: Tensor, sums: Tensor, x: Tensor, rows: Size, *, cols: int) -> None:
    """Each pass takes all the rows, so that one row's reduction overlaps the next row."""
    for row in range(rows):
        peaks[row] <<= loaded(_lane_peaks(x[row * x.shape[1]], cols).cmax()).single_value()
    vf_barrier(VfPipe.STORE, VfPipe.LOAD)
    for row in range(rows):
        sums[row] <<= loaded(_lane_sums(x[row * x.shape[1]], loaded(peaks[row].single()), cols).cadd()).single_value()


@vf()
def gather_piece(peaks: Tensor, sums: Tensor, x: Tensor, *, cols: int) -> None:
    peak, total = _lane_peaks(x, cols), loaded(sums)
    vmax(peak, peak, loaded(peaks))
    muldstadd(total, _weight(peaks, peak), _lane_sums(x, peak, cols))
    vf_barrier(VfPipe.LOAD, VfPipe.STORE)
    peaks <<= peak
    sums <<= total


@vf()
def normalise(out: Tensor, x: Tensor, peaks: Tensor, sums: Tensor, rows: Size, *, cols: int) -> None:
    """Takes exp again, which costs no more than to store it and load it back."""
    for row in range(rows):
        peak, factor = loaded(peaks[row].single()), loaded(loaded(1.0) / loaded(sums[row].single()))
        for col in registers_of(cols):
            at = row * x.shape[1] + col
            out[at] <<= _weight(x[at], peak) * factor


class _InRegisters(_Softmax):
    def whole(self, out: Tensor, x: Tensor, tile: Tile) -> None:
        measure_rows(self.peaks, self.sums, x, tile.rows, cols=tile.cols)
        self.finish(out, x, tile)

    def gather(self, x: Tensor, tile: Tile) -> None:
        gather_piece(self.peaks, self.sums, x, cols=tile.cols)

    def finish(self, out: Tensor, x: Tensor, tile: Tile) -> None:
        normalise(out, x, self.peaks, self.sums, tile.rows, cols=tile.cols)


@kernel(mode="vec")
def _softmax(x: GMTensor, y: GMTensor, plan: RowPlan, stages: type[_Softmax]) -> GMTensor:
    stages(x, y, plan).run()
    return y


class _Problem(Params):
    rows: Positive = Field(1024, description="rows of x")
    cols: Positive = Field(2048, description="the length of a row")
    dtype: DTypeName = Field("fp32", description="the type of x and of the result")


@takes_device_keys
@run_of(lambda: MODEL)
def run(x: Any, *, device: DeviceLike = "a2", mode: str = "full", **keywords: Any) -> Result:
    """Softmax along the last axis. `keywords` are the schedule (docs/row-operators.md) and `simulate`'s options."""
    options, keys = split_options(keywords)
    asked, chip = RowSchedule.parse(keys), load_device(device)
    shape, dtype = tensor_spec(x, "x", None, DT.float, DT.half, DT.bfloat16)
    if not shape:
        raise UsageError("x must have at least one axis")
    flat = math.prod(shape[:-1]), shape[-1]
    scratch_bytes, cycles = (0, 7) if asked.uses_registers(chip) else (4 * (dtype is not DT.float), 12)
    stages = _InRegisters if asked.uses_registers(chip) else _ByRepeats if asked.is_vendor else _OnUb
    row_bytes = 4 * _repeat_slots(min(flat[1], chip.ub_bytes // 4)) * (stages is _ByRepeats)
    demand = Demand(dtype.size, dtype.size, scratch_bytes, cycles / LANES, row_bytes=row_bytes, reduces=True)
    plan = plan_rows(*flat, demand, asked, chip, options)
    options["cores"] = plan.cores
    tensors = reshaped(x, flat), empty_like(x, flat, dtype)
    result = simulate(_softmax, *tensors, plan, stages, device=chip, mode=mode, **options)
    result.outputs, result.schedule = (reshaped(result.outputs[0], shape),), plan.schedule
    return asked.charged(result, "softmax")


def reference(x: Any) -> np.ndarray[Any, Any]:
    """The same in float64."""
    wide = as_float64(x)
    weights = np.exp(wide - wide.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


MODEL: Model[Any] = Model(
    name="softmax",
    summary="softmax along rows of any length, on the vec side",
    problem=_Problem,
    schedule=RowSchedule,
    inputs=lambda p: (Placeholder((p.rows, p.cols), p.dtype),),
    run=run,
    reference=reference,
    flops=lambda p: 5.0 * p.rows * p.cols,  # max, subtract, exp, sum, scale
    # Half's least step is 2^-24, which the weights of a very long row come down to.
    tolerance=lambda _, expected, dtype: (
        max(epsilon(dtype), 1e-5) * float(expected.max()) + 2.0**-25 * (dtype is DT.half)
    ),
    choices=RowSchedule.choices,
    stages={"softmax": ["V"]},
    problem_of=lambda x, **_: {"rows": math.prod(x.shape[:-1]), "cols": x.shape[-1]},
)
