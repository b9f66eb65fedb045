"""C = A @ B on the cube, with an optional activation on the vector cores.

`_orders` deals the tiles of C to the cores, `_main_loop` walks K for one tile, and `_epilogues` stores it.
`_schedule` has the keys and their defaults.
"""

import math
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
    split_options,
    tensor_spec,
    usable_cores,
)

from ._epilogues import GELU_CUBIC, GELU_LINEAR, ROUTES, store_from_cube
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


@kernel
def _matmul(a: GMTensor, b: GMTensor, c: GMTensor, plan: Plan, activation: str, route: str | None) -> GMTensor:
    main_loop = MainLoop(a, b, plan)
    epilogue = ROUTES[route](c, main_loop.sum_dtype, activation, plan) if route else None
    with auto_sync():
        for tile in tiles(plan):
            sums = main_loop.multiply(tile)
            if epilogue:
                epilogue.store(tile, sums)
            else:
                store_from_cube(c, tile, sums, plan)
    return c


def run(
    a: Any, b: Any, *, device: DeviceLike = "a2", mode: str = "full", epilogue: str = "none", **keywords: Any
) -> Result:
    """a [M, K] @ b [K, N]. `keywords` are the schedule (docs/models.md) and `simulate`'s options."""
    options, keys = split_options(keywords)
    schedule, chip = Schedule.parse(keys), load_device(device)
    epilogue = _Problem.parse({"epilogue": epilogue}).epilogue
    m, n, k, dtype = _sizes(a, b, *_INPUTS)
    available = usable_cores(chip, options)
    cores = min(schedule.blocks or available, available)
    plan = make_plan(m, n, k, dtype, schedule, chip, cores)
    options["cores"] = min(cores, math.prod(plan.grid))
    c = empty_like(a, (m, n), _output_dtype(dtype, schedule.out, epilogue))
    stored_b = _lay_out(b, schedule.b_layout, dtype)
    route = _route(schedule.c_via, epilogue, chip)
    result = simulate(_matmul, a, stored_b, c, plan, epilogue, route, device=chip, mode=mode, **options)
    result.schedule = plan.chosen.with_values(blocks=options["cores"], out=c.dtype, c_via=route)
    return result


def _sizes(a: Any, b: Any, *dtypes: DType) -> tuple[int, int, int, DType]:
    """M, N, K and the operands' type."""
    (m, k), dtype = tensor_spec(a, "a", "M K", *dtypes)
    (b_rows, n), _ = tensor_spec(b, "b", "K N", dtype)
    if b_rows != k:
        raise UsageError(f"a is [M, K] and b is [K, N], but a has shape {[m, k]} and b has {[b_rows, n]}")
    return m, n, k, dtype


def _output_dtype(dtype: DType, out: str | None, epilogue: str) -> DType:
    whole = dtype is DT.int8 and epilogue != "gelu"
    if out is None:
        return DT.int if whole else dtype if dtype in _FLOATS else DT.half
    if as_dtype(out) not in (*_FLOATS, *[DT.int] * whole):
        raise UsageError(f"out={as_dtype(out).storage}: must be fp16, bf16 or fp32, or int32 for int8 without GELU")
    return as_dtype(out)


def _route(c_via: str | None, epilogue: str, device: Device) -> str | None:
    """How a tile reaches the vector cores, if it has to."""
    direct = device.path("l0c_to_ub") is not None
    if c_via == "ub" and not direct:
        raise UsageError(f"c_via=ub: {device.name} has no path from L0C to UB. Use c_via=gm")
    return c_via or (None if epilogue == "none" else "ub" if direct else "gm")


def _lay_out(b: Any, layout: str, dtype: DType) -> Any:
    """B as GM holds it. This is host work, done before the launch and not timed."""
    k, n = b.shape
    if layout == "kn":
        return b
    if layout == "nk":
        return Placeholder((n, k), dtype) if isinstance(b, Placeholder) else b.T
    blocks = ceil_div(k, dtype.C0)
    if isinstance(b, Placeholder):
        return Placeholder((blocks, n * dtype.C0), dtype)
    padded = empty_like(b, (blocks * dtype.C0, n), dtype)
    padded[:k] = b
    return padded.reshape(blocks, dtype.C0, n).swapaxes(1, 2).reshape(blocks, n * dtype.C0)


def reference(a: Any, b: Any, epilogue: str = "none") -> np.ndarray[Any, Any]:
    """a @ b in float64, then the activation. GELU is the tanh form."""
    c = np.asarray(as_float64(a) @ as_float64(b))
    epilogue = _Problem.parse({"epilogue": epilogue}).epilogue
    if epilogue == "gelu":
        c = c / 2 * (1 + np.tanh(c * (GELU_LINEAR + GELU_CUBIC * c * c) / 2))
    return np.maximum(c, 0) if epilogue == "relu" else c


def _tolerance(problem: _Problem, expected: np.ndarray[Any, Any], dtype: DType) -> float:
    """One rounding of the output, and K roundings in fp32 of sums that grow as the root of K."""
    if not dtype.is_float:
        return 0.0
    largest = float(np.abs(expected).max())
    return epsilon(dtype) * largest + 2.0**-21 * (problem.K + largest)


MODEL: Model[Any] = Model(
    name="matmul",
    summary="A @ B in tiles through L1 and L0, with an optional activation",
    problem=_Problem,
    schedule=Schedule,
    inputs=lambda p: (Placeholder((p.M, p.K), p.dtype), Placeholder((p.K, p.N), p.dtype)),
    run=run,
    reference=reference,
    flops=lambda p: 2 * p.M * p.N * p.K,
    tolerance=_tolerance,
    keywords=lambda p: {"epilogue": p.epilogue},
)
