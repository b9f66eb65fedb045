"""A user's model, as text: rows of a table picked by an index that steers the kernel, and their doubles."""

SOURCE = """
import numpy as np
from pydantic import Field

from ascendsim import Placeholder, simulate
from ascendsim.a2 import *
from ascendsim.modelling import Model, Params, Positive, as_float64, empty_like, split_options

COLS = 64


class Problem(Params):
    rows: Positive = Field(8, description="rows to pick")


class Schedule(Params):
    dtype: str = Field("fp32", description="a key of this name does not make the plan a number")
    bufs: Positive = Field(2, description="buffers in UB")


@kernel
def pick(x, index, picked, doubled, plan):
    tiles = SlotBuffer(plan.bufs, DT.float, [1, COLS], Position.UB)
    source = Var(0)
    with auto_sync(), If(GetVecIdx() == 0):
        for row in range(index.shape[0]):
            source.GetValueFrom(index[row : row + 1])
            tile = tiles[row]
            tile <<= x[source : source + 1, :]
            picked[row : row + 1, :] <<= tile
            muls(tile, tile, 2.0)
            doubled[row : row + 1, :] <<= tile
    return picked, doubled


def run(x, index, *, device="a2", mode="full", **keywords):
    options, keys = split_options(keywords)
    outputs = [empty_like(x, (len(index), COLS), x.dtype) for _ in "ab"]
    plan = Schedule.parse(keys)
    return simulate(pick, x, index, *outputs, plan, device=device, mode=mode, **{"cores": 1, **options})


def reference(x, index):
    return as_float64(x)[index], 2 * as_float64(x)[index]


MODEL = Model(
    name="pick",
    summary="rows by an index",
    problem=Problem,
    schedule=Schedule,
    inputs=lambda p: (Placeholder((p.rows, COLS), "fp32"), np.arange(p.rows, dtype=np.int32)[::-1]),
    run=run,
    reference=reference,
    flops=lambda p: p.rows * COLS,
    tolerance=[lambda *_: 0.0, lambda *_: 1e-6],
)
"""
