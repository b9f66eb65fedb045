"""The schedule keys that a caller may give."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from ascendsim.a2 import DT
from ascendsim.modelling import DTypeName, Implementation

FLOAT_TYPES = {"fp16": DT.half, "bf16": DT.bfloat16, "fp32": DT.float}
MOST_SPLITS = 128

_Count = Annotated[int, Field(ge=1, le=64)]


class Schedule(Implementation):
    """How attention is computed. A key left out gets the best value that suits the others."""

    blocks: int | None = Field(None, ge=1, le=65535, description="Blocks launched; a core runs one after another")
    kv_splits: int | None = Field(
        None, ge=1, le=MOST_SPLITS, description="Parts that the longest task's keys are cut into, for different cores"
    )
    kv_heads: _Count | None = Field(None, description="KV heads that a task loads side by side, if they interleave")
    tile_q: int | None = Field(None, ge=32, le=256, multiple_of=32, description="Rows of a task: queries times heads")
    tile_kv: int | None = Field(None, ge=64, le=1024, multiple_of=64, description="Keys in a tile, and in a hand-off")
    cube_kv: int | None = Field(None, ge=16, le=1024, multiple_of=16, description="Keys in one load and one mmad")
    cube_d: int | None = Field(None, ge=32, le=1024, multiple_of=32, description="Columns of K or V in one mmad")
    preload: int | None = Field(None, ge=0, le=64, description="Tiles by which scores and softmax run ahead")
    drain: bool | None = Field(None, description="A task's tiles are all completed before the next task starts")
    kv_batch: _Count = Field(1, description="Tiles that are started together, then completed together")
    sync_every: _Count = Field(1, description="Tiles covered by one cross-core signal")
    cv_slots: _Count | None = Field(None, description="Slots of each hand-off between cube and vec")
    fifo: _Count | None = Field(None, description="Slots of the hand-offs that go through GM")
    l1_bufs: _Count = Field(2, description="L1 buffers for each of K, V and a P that crosses GM")
    l0ab_bufs: _Count | None = Field(None, description="Buffers in each of L0A and L0B")
    l0c_bufs: _Count | None = Field(None, description="Buffers in L0C")
    ub_bufs: _Count | None = Field(None, description="UB buffers for outgoing P, incoming O, and an S that crosses GM")
    io_bufs: _Count | None = Field(None, description="Buffers for Q and for the result")
    v_prefetch: bool | None = Field(None, description="V is loaded with K and waits in L1; a latent K then serves as V")
    s_via: Literal["gm", "ub"] | None = Field(None, description="The route of the scores: through GM, or L0C to UB")
    p_via: Literal["gm", "l1"] | None = Field(None, description="The route of the weights: through GM, or UB to L1")
    o_via: Literal["gm", "ub"] | None = Field(None, description="The route of P V: through GM, or L0C to UB")
    vector: Literal["ub", "registers"] | None = Field(None, description="Operations on UB, or register functions")
    fused_vf: bool = Field(True, description="With registers, softmax and its cast are one function of four chains")
    s_dtype: DTypeName = Field("fp32", description="The type in which S and O cross to the vec side")
    out: DTypeName | None = Field(None, description="The result's type. By default that of Q, or bf16 for fp8")

    @field_validator("s_dtype", "out")
    @classmethod
    def _is_float(cls, name: str | None) -> str | None:
        if name is not None and name not in FLOAT_TYPES:
            raise ValueError(f"choose from {', '.join(FLOAT_TYPES)}")
        return name
