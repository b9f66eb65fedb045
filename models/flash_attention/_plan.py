"""The schedule keys that a caller may give, and the complete plan that they come to on one chip."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from ascendsim import Device, UsageError
from ascendsim.a2 import DT
from ascendsim.modelling import DTypeName, Params, ceil_div, round_up

FLOAT_TYPES = {"fp16": DT.half, "bf16": DT.bfloat16, "fp32": DT.float}
FLOATS_PER_REPEAT = 64  # also the lanes of a register
_SLICE_FLOATS = 8192  # 32 KB: two such inputs, their results and the accumulator fill the UB of a2
_BEST_PRELOAD = 3

_Buffers = Annotated[int, Field(ge=1, le=64)]


class Schedule(Params):
    """How attention is computed. A key left out gets the best value that suits the others."""

    blocks: Annotated[int, Field(ge=1, le=65535)] | None = None
    tile_q: Annotated[int, Field(ge=32, le=256, multiple_of=32)] | None = None
    tile_kv: Annotated[int, Field(ge=64, le=1024, multiple_of=64)] | None = None
    cube_kv: Annotated[int, Field(ge=16, le=1024, multiple_of=16)] | None = None
    preload: Annotated[int, Field(ge=0, le=64)] | None = None
    kv_batch: _Buffers = 1
    sync_every: _Buffers = 1
    cv_slots: _Buffers | None = None
    fifo: _Buffers | None = None
    l1_bufs: _Buffers = 2
    l0ab_bufs: _Buffers | None = None
    l0c_bufs: _Buffers | None = None
    ub_bufs: _Buffers | None = None
    io_bufs: _Buffers | None = None
    v_prefetch: bool | None = None
    s_via: Literal["gm", "ub"] | None = None
    p_via: Literal["gm", "l1"] | None = None
    o_via: Literal["gm", "ub"] | None = None
    vector: Literal["ub", "registers"] | None = None
    fused_vf: bool = True
    s_dtype: DTypeName = "fp32"
    out: DTypeName | None = None

    @field_validator("s_dtype", "out")
    @classmethod
    def _is_float(cls, name: str | None) -> str | None:
        if name is not None and name not in FLOAT_TYPES:
            raise ValueError(f"choose from {', '.join(FLOAT_TYPES)}")
        return name


@dataclass(frozen=True)
class Shape:
    """The sizes of one problem."""

    B: int
    H: int
    Hkv: int
    Sq: int
    Skv: int
    D: int
    causal: bool

    @property
    def packs_heads(self) -> bool:
        """With one query per head, the heads that share K and V become the rows of one tile."""
        return self.Sq == 1

    @property
    def query_rows(self) -> int:
        return self.H // self.Hkv if self.packs_heads else self.Sq

    @property
    def query_heads(self) -> int:
        return self.Hkv if self.packs_heads else self.H

    @property
    def masks_diagonal(self) -> bool:
        return self.causal and self.Sq > 1

    def tasks(self, tile_q: int) -> int:
        return self.B * self.query_heads * ceil_div(self.query_rows, tile_q)


@dataclass(frozen=True)
class Plan:
    """Everything that the kernel needs while it is recorded. docs/attention.md explains the keys."""

    shape: Shape
    blocks: int  # each has at least one task
    heads_in_l2: int  # query heads whose K and V stay in L2 together
    tile_q: int
    tile_kv: int
    cube_kv: int
    preload: int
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

    @property
    def lane_rows(self) -> int:
        """The queries of a tile that each vec sub-block takes."""
        return self.tile_q // 2

    @property
    def o_cols(self) -> int:
        """The width of O in UB: whole repeats. Columns past D are never stored."""
        return round_up(self.shape.D, FLOATS_PER_REPEAT)

    @property
    def in_flight(self) -> int:
        """The most tiles that are past their scores and short of their update."""
        return self.preload + self.kv_batch

    @property
    def transposed(self) -> bool:
        """Whether S and P are held as [key, query], which gives each query a register lane."""
        return self.vector == "registers"

    @property
    def scale(self) -> float:
        return float(self.shape.D**-0.5)

    def slice_rows(self, width: int) -> int:
        """How many queries a sub-block works on at once, when each has `width` values."""
        if self.transposed:
            return self.lane_rows
        return next(rows for rows in (64, 32, 16, 8) if self.lane_rows % rows == 0 and rows * width <= _SLICE_FLOATS)


# What to give up, in this order, when the buffers do not fit. A key that the caller gave always stays.
_ECONOMIES: tuple[dict[str, Any], ...] = (
    {},
    {"io_bufs": 1},
    {"io_bufs": 1, "ub_bufs": 1},
    {"io_bufs": 1, "vector": "ub", "s_via": "gm"},
    {"io_bufs": 1, "vector": "ub", "s_via": "gm", "p_via": "gm", "o_via": "gm"},
    {"io_bufs": 1, "vector": "ub", "s_via": "gm", "p_via": "gm", "o_via": "gm", "tile_q": 64},
    {"io_bufs": 1, "ub_bufs": 1, "vector": "ub", "tile_q": 32},
)


def plans(asked: Schedule, shape: Shape, device: Device, cores: int) -> Iterator[Plan]:
    """The plans that honour `asked`, from the fastest to the most frugal."""
    for economy, prefetch in itertools.product(_ECONOMIES, ({}, {"v_prefetch": False})):
        open_keys = {key: value for key, value in (economy | prefetch).items() if getattr(asked, key) is None}
        yield _complete(asked.model_copy(update=open_keys), shape, device, cores)


def _complete(asked: Schedule, shape: Shape, device: Device, cores: int) -> Plan:
    has_registers = device.registers is not None and device.registers.enabled
    vector = asked.vector or ("registers" if has_registers and (asked.tile_q or 0) <= 128 else "ub")
    tile_q = asked.tile_q or _best_tile_q(shape, min(cores, asked.blocks or cores), vector)
    if vector == "registers" and tile_q > 2 * FLOATS_PER_REPEAT:
        raise UsageError(f"tile_q={tile_q}: a register holds 64 queries, so vector=registers takes at most 128")
    tile_kv = asked.tile_kv or round_up(_best_tile_kv(shape, tile_q, vector), math.lcm(64, asked.cube_kv or 1))
    cube_kv = asked.cube_kv or (64 if tile_kv % 128 else 128)
    if tile_kv % cube_kv:
        raise UsageError(f"cube_kv={cube_kv} must divide tile_kv={tile_kv}")
    p_via = asked.p_via or ("l1" if device.path("ub_to_l1") else "gm")
    preload, cv_slots, fifo = _look_ahead(asked, device, _BEST_PRELOAD)
    widest = max(cube_kv, shape.D)
    kv_bytes = 4 * shape.Skv * shape.D
    direct = "ub" if device.path("l0c_to_ub") else "gm"
    return Plan(
        shape=shape,
        blocks=min(asked.blocks or cores, shape.tasks(tile_q)),
        heads_in_l2=max(1, device.gm.l2_bytes // 2 // kv_bytes) * shape.H // shape.Hkv,
        tile_q=tile_q,
        tile_kv=tile_kv,
        cube_kv=cube_kv,
        preload=preload,
        kv_batch=asked.kv_batch,
        sync_every=asked.sync_every,
        cv_slots=cv_slots,
        fifo=fifo,
        l1_bufs=asked.l1_bufs,
        l0ab_bufs=asked.l0ab_bufs or _fitting(device.l0a_bytes, 2 * max(tile_q * widest, cube_kv * shape.D), 2),
        l0c_bufs=asked.l0c_bufs or _fitting(device.l0c_bytes, 4 * tile_q * widest, 4),
        ub_bufs=asked.ub_bufs or 2,
        io_bufs=asked.io_bufs or 2,
        v_prefetch=p_via == "l1" and preload > 0 if asked.v_prefetch is None else asked.v_prefetch,
        s_via=asked.s_via or direct,
        p_via=p_via,
        o_via=asked.o_via or direct,
        vector=vector,
        fused_vf=asked.fused_vf,
        s_dtype=asked.s_dtype,
    )


def _best_tile_q(shape: Shape, cores: int, vector: str) -> int:
    """A tall tile makes the most of each K and V that is loaded, but an idle core is worse.

    A register function takes as long for a few queries as for 64, so there the shortest tile gains little.
    """
    if shape.query_rows <= 32 or (vector == "ub" and shape.tasks(32) <= cores):
        return 32
    return 64 if shape.query_rows <= 64 or shape.tasks(64) <= cores else 128


def _best_tile_kv(shape: Shape, tile_q: int, vector: str) -> int:
    """A wide tile spares updates of O, but a task needs several tiles for its stages to overlap."""
    keys = shape.Skv - min(shape.Sq, shape.Skv) // 2 if shape.causal else shape.Skv  # of the average task
    if vector == "registers" or keys <= 512:
        return 128
    return 512 if keys >= 2048 and tile_q >= 128 else 256


def _fitting(capacity_bytes: int, buffer_bytes: int, most: int) -> int:
    return max(1, min(most, capacity_bytes // buffer_bytes))


def _look_ahead(asked: Schedule, device: Device, best: int) -> tuple[int, int, int]:
    """preload, cv_slots and fifo. Each follows from the others, and too few slots would deadlock."""
    batch, group = asked.kv_batch, asked.sync_every
    given = {name: slots for name in ("cv_slots", "fifo") if (slots := getattr(asked, name))}
    if batch > 1:
        if asked.preload:
            raise UsageError("kv_batch and preload are two ways to run ahead. Give only one")
        if batch % group:
            raise UsageError(f"sync_every={group} must divide kv_batch={batch}")
        preload, fewest, ample, cause = 0, batch, batch, f"kv_batch={batch}"
    else:
        allowed = min([best + group, *given.values()]) // group * group - group
        preload = max(allowed, group - 1) if asked.preload is None else asked.preload
        if preload < group - 1:
            raise UsageError(f"sync_every={group} needs a preload of at least {group - 1}, or a kv_batch")
        ample = round_up(preload + group, group)
        fewest, cause = max(preload, 1), f"preload={preload}"
        if group > 1:
            fewest, cause = ample, f"{cause} with sync_every={group}"
    slots = {"cv_slots": asked.cv_slots or ample, "fifo": asked.fifo or asked.cv_slots or ample}
    for name, count in slots.items():
        if count < fewest:
            raise UsageError(f"{name}={count} is too few: {cause} needs {fewest} slots")
        if count // group > device.sync.counter_limit:
            raise UsageError(
                f"{name if name in given else cause} needs a flag that counts to {count // group}, and those of "
                f"{device.name} stop at {device.sync.counter_limit}. Lower it, or raise sync_every"
            )
    return preload, slots["cv_slots"], slots["fifo"]
