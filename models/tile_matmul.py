"""activation(A @ B + bias) in the tile language. Each vec sub-block finishes half of every tile of C."""

import math
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from ascendsim import Placeholder, Result, UsageError, load_device, simulate, tile
from ascendsim.modelling import (
    DeviceLike,
    DTypeName,
    Model,
    Params,
    Positive,
    as_dtype,
    as_float64,
    empty_like,
    run_of,
    split_options,
    takes_device_keys,
    tensor_spec,
    usable_cores,
)
from ascendsim.models import matmul
from ascendsim.tile import ConstExpr, GlobalAddress, LocalTensor

__all__ = ["MODEL", "reference", "run"]

_FLOATS = tile.float16, tile.bfloat16, tile.float32
_GELU_LINEAR = math.sqrt(8 / math.pi)
_GELU_CUBIC = _GELU_LINEAR * 0.044715
_SPLITS = {"m": tile.SplitMode.SplitByM, "n": tile.SplitMode.SplitByN}


class _Problem(Params):
    M: Positive = Field(1024, description="rows of A and C")
    N: Positive = Field(1024, description="columns of B and C")
    K: Positive = Field(1024, description="columns of A and rows of B")
    dtype: DTypeName = Field("fp16", description="the inputs' type")
    epilogue: Literal["none", "relu", "gelu"] = Field("gelu", description="the activation of C; gelu is the tanh form")


class _Schedule(Params):
    tile_m: Positive = Field(128, multiple_of=16, description="rows of a tile of C")
    tile_n: Positive = Field(128, multiple_of=32, description="columns of a tile of C")
    tile_k: Positive = Field(128, multiple_of=16, description="the depth of one step")
    unroll: Positive = Field(2, description="copies of each loop's body, and so buffers for each tile")
    split: Literal["m", "n"] = Field("m", description="the axis along which the two vec sub-blocks share a tile")


@tile.jit
def _activate(x: LocalTensor, epilogue: str) -> Any:
    if epilogue == "gelu":
        # x / 2 * (1 + tanh(y / 2)) is x / (1 + exp(-y)). The bound keeps exp finite.
        return x / (tile.exp(tile.minimum((x * x * -_GELU_CUBIC - _GELU_LINEAR) * x, 80)) + 1)
    return tile.relu(x) if epilogue == "relu" else x


@tile.jit(cv_ratio=2)
def _tile_matmul(
    a_ptr: GlobalAddress,
    b_ptr: GlobalAddress,
    bias_ptr: Any,
    c_ptr: GlobalAddress,
    m: int,
    n: int,
    k: int,
    epilogue: Annotated[str, ConstExpr],
    plan: Annotated[_Schedule, ConstExpr],
) -> None:
    a, b, c = tile.global_tensor(a_ptr, [m, k]), tile.global_tensor(b_ptr, [k, n]), tile.global_tensor(c_ptr, [m, n])
    columns = tile.ceildiv(n, plan.tile_n)
    block = tile.block_idx() / tile.sub_block_num()
    for index in tile.range(block, tile.ceildiv(m, plan.tile_m) * columns, tile.block_num(), unroll_factor=plan.unroll):
        row, column = index / columns * plan.tile_m, index % columns * plan.tile_n
        bias = None
        if bias_ptr is not None:
            bias = tile.copy_in(tile.global_tensor(bias_ptr, [n]), [column], [plan.tile_n], pad_value=0)
        sums = tile.zeros_acc([plan.tile_m, plan.tile_n], tile.float32, bias=bias)
        for depth in tile.range(0, k, plan.tile_k, unroll_factor=plan.unroll):
            left = tile.copy_in(a, [row, depth], [plan.tile_m, plan.tile_k], pad_value=0)
            right = tile.copy_in(b, [depth, column], [plan.tile_k, plan.tile_n], pad_value=0)
            tile.matmul_acc(sums, left, right)
        # ReLU and the cast fold into the copy out of L0C, so only GELU reaches the vec side.
        with tile.cv_strategy(_SPLITS[plan.split]):
            tile.copy_out(_activate(sums, epilogue).to(c.dtype), c, [row, column])


@takes_device_keys
@run_of(lambda: MODEL)
def run(
    a: Any,
    b: Any,
    bias: Any = None,
    *,
    device: DeviceLike = "351x",
    mode: str = "full",
    epilogue: str = "gelu",
    **keywords: Any,
) -> Result:
    """a [M, K] @ b [K, N] + bias [N]. `keywords` are the schedule (docs/tile.md) and `simulate`'s options."""
    options, keys = split_options(keywords)
    plan, chip = _Schedule.parse(keys), load_device(device)
    epilogue = _Problem.parse({"epilogue": epilogue}).epilogue
    (m, k), dtype = tensor_spec(a, "a", "M K", *_FLOATS)
    (b_rows, n), _ = tensor_spec(b, "b", "K N", dtype)
    if b_rows != k:
        raise UsageError(f"a is [M, K] and b is [K, N], but a has shape {[m, k]} and b has {[b_rows, n]}")
    if bias is not None and tensor_spec(bias, "bias", "N", *_FLOATS)[0] != (n,):
        raise UsageError(f"bias must have shape [{n}], not {list(bias.shape)}")
    options["cores"] = min(usable_cores(chip, options), tile.ceildiv(m, plan.tile_m) * tile.ceildiv(n, plan.tile_n))
    tensors = a, b, ConstExpr(None) if bias is None else bias, empty_like(a, (m, n), dtype)
    result = simulate(_tile_matmul, *tensors, m, n, k, epilogue, plan, device=chip, mode=mode, **options)
    result.schedule = plan
    return result


def reference(a: Any, b: Any, bias: Any = None, epilogue: str = "gelu") -> np.ndarray[Any, Any]:
    """The same in float64. GELU is the tanh form."""
    if bias is not None:  # as one more step along K
        a, b = np.pad(as_float64(a), ((0, 0), (0, 1)), constant_values=1), np.vstack([as_float64(b), as_float64(bias)])
    return matmul.reference(a, b, epilogue)


MODEL: Model[Any] = Model(
    name="tile_matmul",
    summary="activation(A @ B + bias) in the tile language, the epilogue split between the vec sub-blocks",
    problem=_Problem,
    schedule=_Schedule,
    inputs=lambda p: tuple(Placeholder(shape, as_dtype(p.dtype)) for shape in ((p.M, p.K), (p.K, p.N), (p.N,))),
    run=run,
    reference=reference,
    flops=lambda p: 2 * p.M * p.N * p.K,
    tolerance=matmul.MODEL.tolerance,
    keywords=lambda p: {"epilogue": p.epilogue},
    default_device="351x",
    choices=dict.fromkeys(("tile_m", "tile_n", "tile_k"), (32, 64, 128, 256))
    | {"unroll": (1, 2, 4), "split": ("m", "n")},
    stages={
        "loads of A and B": ["MTE2 *_ptr"],
        "stores of C": ["c_ptr"],
        "products": ["MTE1", "M"],
        "epilogue": ["FIX", "MTE2", "V"],
    },
    problem_of=lambda a, b, **_: {"M": a.shape[0], "K": a.shape[1], "N": b.shape[1]},
)
