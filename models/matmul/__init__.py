"""C = A @ B on the cube, with optional scales and an activation on the vector cores.

`_orders` deals the tiles of C to the cores, `_main_loop` walks K for one tile, and `_epilogues` stores it,
by way of `_finish` if it needs the vector cores. `_schedule` has the keys and their defaults.
"""

import math
import numbers
from typing import Any, Literal

import numpy as np
from pydantic import Field

from ascendsim import Device, Placeholder, Result, UsageError, load_device, simulate
from ascendsim.a2 import DT, GMTensor, auto_sync, kernel
from ascendsim.modelling import (
    DeviceLike,
    DType,
    DTypeName,
    Model,
    Params,
    Positive,
    as_dtype,
    as_float64,
    ceil_div,
    empty_like,
    epsilon,
    reshaped,
    run_of,
    split_options,
    takes_device_keys,
    tensor_spec,
    usable_cores,
)

from ._choices import choices
from ._epilogues import ROUTES
from ._finish import GELU_CUBIC, GELU_LINEAR, Recipe
from ._main_loop import MainLoop
from ._orders import tiles
from ._schedule import Plan, Schedule, make_plan

__all__ = ["MODEL", "reference", "run"]

_FLOATS = DT.half, DT.bfloat16, DT.float
_INPUTS = *_FLOATS, DT.int8, DT.e4m3, DT.e5m2


class _Problem(Params):
    M: Positive = Field(1024, description="rows of A and C")
    N: Positive = Field(1024, description="columns of B and C")
    K: Positive = Field(1024, description="columns of A and rows of B")
    dtype: DTypeName = Field("fp16", description="the type of A and B")
    epilogue: Literal["none", "relu", "gelu"] = Field("none", description="the activation of C; gelu is the tanh form")
    batch: Positive = Field(1, description="products, each with its own A and B")
    out: DTypeName | None = Field(None, description="the type of C")
    scales: Literal["none", "tensor", "channel", "token"] | None = Field(
        None,
        description="one number; one for each column of B; or those and one for each row of A. "
        "If left out, channel for int8 with a 16-bit result, and else none",
    )


@kernel
def _matmul(
    a: GMTensor, b: GMTensor, c: GMTensor, scale_a: Any, scale_b: Any, plan: Plan, recipe: Recipe, route: str | None
) -> GMTensor:
    main_loop = MainLoop(a, b, plan)
    epilogue = ROUTES[route](c, (scale_a, scale_b), recipe, main_loop.sum_dtype, plan)
    with auto_sync():
        for tile in tiles(plan):
            epilogue.store(tile, main_loop.multiply(tile))
        epilogue.drain()
    return c


@takes_device_keys
@run_of(lambda: MODEL)
def run(
    a: Any,
    b: Any,
    *,
    device: DeviceLike = "a2",
    mode: str = "full",
    epilogue: str = "none",
    scale_a: Any = None,
    scale_b: Any = None,
    out: Any = None,
    **keywords: Any,
) -> Result:
    """a [M, K] @ b [K, N], or a [batch, M, K] @ b [batch, K, N], times the scales, and then the activation.

    scale_a, scale_b: a number, or float32 with one for each row of a, [M] or [batch, M]; for each column of b.
    out: the type of the result.
    keywords: the schedule (docs/models.md) and `simulate`'s options.
    """
    options, keys = split_options(keywords)
    out = next((keys.pop(key) for key in list(keys) if key.lower() == "out"), out)  # keys come in any letter case
    asked = _Problem.parse({"epilogue": epilogue, "out": out})
    schedule, chip = Schedule.parse(keys), load_device(device)
    lead, m, n, k, dtype = _sizes(a, b)
    batch, available = math.prod(lead), usable_cores(chip, options)
    plan = make_plan((batch, m, n, k), dtype, schedule, chip, min(schedule.blocks or available, available))
    (factor_a, rows), (factor_b, cols) = _scale(scale_a, "scale_a", lead, m), _scale(scale_b, "scale_b", lead, n)
    scaled, split = scale_a is not None or scale_b is not None, plan.split_k > 1
    out_dtype = _output_dtype(dtype, asked.out, scaled or asked.epilogue == "gelu")
    # Of integer sums, FIX makes only int32 and half on both chips.
    converts = dtype is DT.int8 and out_dtype not in (DT.int, DT.half)
    via = _route(schedule.c_via, split, scaled or converts or asked.epilogue != "none", chip)
    registers = chip.registers is not None and out_dtype.is_float and (scaled or split)
    recipe = Recipe(asked.epilogue, factor_a * factor_b, registers)
    stored_b = _lay_out(reshaped(b, (batch, k, n)), schedule.b_layout, dtype)
    tensors = reshaped(a, (batch, m, k)), stored_b, empty_like(a, (batch, m, n), out_dtype), rows, cols
    options |= {"cores": plan.cores, "device": chip, "mode": mode}
    result = simulate(_matmul, *tensors, plan, recipe, "parts" if split else via, **options)
    result.outputs = (reshaped(result.outputs[0], (*lead, m, n)),)
    result.schedule = dict(plan.chosen, c_via=via, out=asked.out)
    return schedule.charged(result, "matmul")


def _sizes(a: Any, b: Any) -> tuple[tuple[int, ...], int, int, int, DType]:
    """The batch's axis if there is one, M, N, K and the operands' type."""
    batch = "batch " * (len(tensor_spec(a, "a", None, *_INPUTS)[0]) > 2)
    (*lead, m, k), dtype = tensor_spec(a, "a", f"{batch}M K", *_INPUTS)
    shape, _ = tensor_spec(b, "b", f"{batch}K N", dtype)
    if shape[:-1] != (*lead, k):
        axes = batch.replace(" ", ", ")
        raise UsageError(
            f"a is [{axes}M, K] and b is [{axes}K, N], but a has shape {[*lead, m, k]} and b has {list(shape)}"
        )
    return tuple(lead), m, shape[-1], k, dtype


def _scale(scale: Any, name: str, lead: tuple[int, ...], size: int) -> tuple[float, Any]:
    """As a number and a tensor [batch, size], of which one is left out."""
    if scale is None:
        return 1.0, None
    if isinstance(scale, numbers.Real) or (getattr(scale, "shape", None) == () and not isinstance(scale, Placeholder)):
        if not abs(float(scale)) <= float(np.finfo(np.float32).max):
            raise UsageError(f"{name} must be finite in float32, not {scale}")
        return float(scale), None
    shape, _ = tensor_spec(scale, name, None, DT.float)
    if shape not in ((size,), (*lead, size)):
        shapes = " or ".join(dict.fromkeys([f"[{size}]", str([*lead, size])]))
        raise UsageError(f"{name} must be a number or have shape {shapes}, not {list(shape)}")
    each = empty_like(scale, (math.prod(lead), size), DT.float)
    if not isinstance(scale, Placeholder):
        each[:] = scale
    return 1.0, each


def _output_dtype(dtype: DType, out: str | None, fractional: bool) -> DType:
    whole = dtype is DT.int8 and not fractional
    if out is None:
        return DT.int if whole else dtype if dtype in _FLOATS else DT.half
    if as_dtype(out) not in (*_FLOATS, *[DT.int] * whole):
        raise UsageError(
            f"out={as_dtype(out).storage}: must be fp16, bf16 or fp32, or int32 for int8 without scales or GELU"
        )
    return as_dtype(out)


def _route(c_via: str | None, split: bool, needed: bool, device: Device) -> str | None:
    """How a tile reaches the vector cores, if it has to."""
    direct = device.path("l0c_to_ub") is not None
    if c_via == "ub" and not direct:
        raise UsageError(f"c_via=ub: {device.name} has no path from L0C to UB. Use c_via=gm")
    if c_via == "ub" and split:
        raise UsageError("c_via=ub: with split_k the parts come from several cores, so they meet in GM. Use c_via=gm")
    return c_via or ("gm" if split else None if not needed else "ub" if direct else "gm")


def _lay_out(b: Any, layout: str, dtype: DType) -> Any:
    """B as GM holds it. This is host work, done before the launch and not timed."""
    batch, k, n = b.shape
    if layout == "kn":
        return b
    if layout == "nk":
        return Placeholder((batch, n, k), dtype) if isinstance(b, Placeholder) else b.swapaxes(1, 2)
    blocks = ceil_div(k, dtype.C0)
    if isinstance(b, Placeholder):
        return Placeholder((batch, blocks, n * dtype.C0), dtype)
    padded = empty_like(b, (batch, blocks * dtype.C0, n), dtype)
    padded[:, :k] = b
    return padded.reshape(batch, blocks, dtype.C0, n).swapaxes(2, 3).reshape(batch, blocks, n * dtype.C0)


def reference(
    a: Any, b: Any, epilogue: str = "none", *, scale_a: Any = None, scale_b: Any = None
) -> np.ndarray[Any, Any]:
    """a @ b in float64, times the scales, then the activation. GELU is the tanh form."""
    c = np.asarray(as_float64(a) @ as_float64(b))
    for scale, other_axis in (scale_a, -1), (scale_b, -2):
        if scale is not None:
            c = c * (np.expand_dims(as_float64(scale), other_axis) if np.ndim(scale) else float(scale))
    epilogue = _Problem.parse({"epilogue": epilogue}).epilogue
    if epilogue == "gelu":
        c = c / 2 * (1 + np.tanh(c * (GELU_LINEAR + GELU_CUBIC * c * c) / 2))
    return np.maximum(c, 0) if epilogue == "relu" else c


def _inputs(p: _Problem) -> tuple[Placeholder, ...]:
    lead = (p.batch,) * (p.batch > 1)
    return Placeholder((*lead, p.M, p.K), p.dtype), Placeholder((*lead, p.K, p.N), p.dtype)


def _keywords(p: _Problem) -> dict[str, Any]:
    kind = p.scales or ("channel" if p.dtype == "int8" and p.out in ("fp16", "bf16") else "none")
    factor = p.K**-0.5  # keeps the result well inside half's range
    by_row, by_column = (
        np.linspace(0.5, 1.5, size, dtype=np.float32) * each for size, each in ((p.M, 1), (p.N, factor))
    )
    scales = {"tensor": (None, factor), "channel": (None, by_column), "token": (by_row, by_column)}
    scale_a, scale_b = scales.get(kind, (None, None))
    return {"epilogue": p.epilogue, "scale_a": scale_a, "scale_b": scale_b, "out": p.out}


def _problem_of(a: Any, b: Any, epilogue: str, scale_a: Any, scale_b: Any, **_: Any) -> dict[str, Any]:
    lead, m, n, k, _dtype = _sizes(a, b)
    scales = "none" if scale_a is None and scale_b is None else "tensor"
    return {"batch": math.prod(lead), "M": m, "N": n, "K": k, "epilogue": epilogue, "scales": scales}


def _tolerance(problem: _Problem, expected: np.ndarray[Any, Any], dtype: DType) -> float:
    """One rounding of the output, and K roundings in fp32 of sums that grow as the root of K."""
    if not dtype.is_float:
        return 0.0
    largest = float(np.abs(expected).max())
    return epsilon(dtype) * largest + 2.0**-21 * (problem.K + largest)


MODEL: Model[Any] = Model(
    name="matmul",
    summary="A @ B in tiles through L1 and L0, with optional scales and an activation",
    problem=_Problem,
    schedule=Schedule,
    inputs=_inputs,
    run=run,
    reference=lambda a, b, out, **keywords: reference(a, b, **keywords),
    flops=lambda p: 2 * p.batch * p.M * p.N * p.K,
    tolerance=_tolerance,
    keywords=_keywords,
    choices=choices,
    stages={
        "loads of A and B": ["MTE2 l1_*"],
        "stores of C": ["c"],
        "products": ["MTE1", "M"],
        "epilogue": ["FIX", "MTE2", "V", "MTE3"],
    },
    problem_of=_problem_of,
)
