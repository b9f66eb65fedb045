"""A complete schedule: what the kernel needs to know while it is recorded."""

import math
from dataclasses import dataclass

from ascendsim.a2 import DT
from ascendsim.modelling import DType, round_up

from ._shape import FP8, Shape
from ._stack import Stack

FLOATS_PER_REPEAT = 64  # also the lanes of a register
FLOATS_PER_BLOCK = 8
WIDENED_COLUMNS = 64  # of an int8 K or V at a time


@dataclass(frozen=True)
class Plan:
    """From `kv_heads` on, the fields are the keys that _schedule.py describes."""

    shape: Shape
    stack: Stack
    slice_floats: int  # the most that an operation on UB tensors takes at once
    loads_mask: bool  # the causal mask comes from GM, as the vendor's does, and is not computed
    kv_heads: int
    tile_q: int
    tile_kv: int
    cube_kv: int
    cube_d: int
    preload: int
    drain: bool
    kv_batch: int
    sync_every: int
    cv_slots: int
    fifo: int
    l1_bufs: int
    l0ab_bufs: int
    l0c_bufs: int
    ub_bufs: int
    io_bufs: int
    v_prefetch: bool
    s_via: str
    p_via: str
    o_via: str
    vector: str
    fused_vf: bool
    s_dtype: str
    out: str

    @property
    def D(self) -> int:
        """The width of Q and K on the chip."""
        return self.kv_heads * self.shape.D

    @property
    def Dv(self) -> int:
        return self.kv_heads * self.shape.Dv

    @property
    def o_cols(self) -> int:
        """The width of O in UB: whole repeats. Columns past Dv are never stored."""
        return round_up(self.Dv, FLOATS_PER_REPEAT)

    @property
    def lane_rows(self) -> int:
        """The rows of a tile that each vec sub-block takes."""
        return self.tile_q // 2

    @property
    def parts(self) -> int:
        """The loads, and the mmads along the keys, that make up a tile."""
        return self.tile_kv // self.cube_kv

    @property
    def held_parts(self) -> int:
        """L1 buffers for V or P. A product that is made in several runs of columns reads a tile's parts again."""
        return max(self.l1_bufs, self.parts if self.Dv > self.cube_d else 1)

    @property
    def in_flight(self) -> int:
        """The most tiles that are past their scores and short of their update."""
        return self.preload + self.kv_batch

    @property
    def whole_tiles(self) -> bool:
        """Whether every tile has `tile_kv` keys."""
        return not (self.shape.masks or self.shape.ragged_kv or self.shape.Skv % self.tile_kv)

    @property
    def transposed(self) -> bool:
        """Whether S and P are held as [key, query], which gives each query a register lane."""
        return self.vector == "registers"

    @property
    def widens(self) -> bool:
        """An int8 cache is widened to half on its way in."""
        return self.shape.kv_dtype is DT.int8

    @property
    def operand_dtype(self) -> DType:
        """Of Q, K and V, as the cube multiplies them."""
        return DT.half if self.widens else self.shape.dtype

    @property
    def p_dtype(self) -> DType:
        return DT.e4m3 if self.shape.dtype in FP8 else self.operand_dtype

    @property
    def p_log_gain(self) -> float:
        """fp8 would lose the small weights, so there all weights and their sum are 256 times too large."""
        return math.log(256) if self.shape.dtype in FP8 else 0.0

    @property
    def scale(self) -> float:
        """What softmax multiplies by. Under a soft cap it is given the tanh."""
        return self.shape.variant.softcap or self.shape.score_scale

    def slice_rows(self, width: int) -> int:
        """How many rows a sub-block works on at once, when each has `width` values."""
        if self.transposed:
            return self.lane_rows
        fitting = (rows for rows in (64, 32, 16) if self.lane_rows % rows == 0 and rows * width <= self.slice_floats)
        return next(fitting, 8)
