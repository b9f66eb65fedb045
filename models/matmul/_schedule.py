"""The keys of a matmul schedule, and the plan that fills in their defaults and fits them to the chip."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Literal

from pydantic import Field

from ascendsim import Device, UsageError
from ascendsim.modelling import DType, Implementation, Positive, ceil_div, round_up

_FRACTAL = 16
_TILE_SIDES = (256, 128, 64, 32, 16)
_DEFAULT_DEPTH_BYTES = 128
_DEFAULT_STEPS = 4
# In the time that a core takes to load one operand element from GM, its cube does about this many MACs.
_MACS_PER_LOAD = 64
_SHAPING_KEYS = "core_m", "core_n", "grid_m", "grid_n", "base_m", "base_n", "c_via"
_NARROW_PITCH = 65535  # elements. The field is wider on chips with a register unit
_LEAST_PART_BYTES = 512  # of one row of A
_WORTH_SPLITTING = 0.9  # the share of the time below which the rough figure is believed

_TileSide = Annotated[int, Field(gt=0, multiple_of=_FRACTAL)]


class Schedule(Implementation):
    """docs/models.md explains each key."""

    blocks: Positive | None = Field(None, description="cube cores")
    core_m: Positive | None = Field(None, description="rows of a region, the part of C that a core takes at a time")
    core_n: Positive | None = Field(None, description="columns of a region")
    grid_m: Positive | None = Field(None, description="regions down one pass, in place of core_m")
    grid_n: Positive | None = Field(None, description="regions across, in place of core_n")
    m_passes: Positive = Field(
        1, description="finish one share of A's rows before the next, so that less must stay in L2"
    )
    split_k: Positive | None = Field(None, le=64, description="parts of K, which different cores sum")
    order: Literal["round_robin", "swizzle"] | None = Field(
        None, description="how regions are dealt: M first, or in serpentine bands"
    )
    swizzle_width: Positive | None = Field(None, description="regions across a band")
    swizzle_dir: Annotated[int, Field(ge=0, le=1)] | None = Field(
        None, description="0 for bands of rows, 1 for bands of columns"
    )
    base_m: _TileSide | None = Field(None, description="rows of the tile in L0C, a multiple of 16")
    base_n: _TileSide | None = Field(None, description="columns of the tile in L0C, a multiple of 16")
    base_k: _TileSide | None = Field(None, description="the depth of a slice in L0, and so of one mmad")
    step_ka: Positive | None = Field(None, description="slices in one load of A into L1")
    step_kb: Positive | None = Field(None, description="slices in one load of B into L1")
    l1_bufs: Positive = Field(2, description="buffers for each operand in L1")
    l0ab_bufs: Positive = Field(2, description="buffers in L0A, and in L0B")
    l0c_bufs: Positive = Field(1, description="buffers in L0C")
    unit_flag: bool = Field(True, description="FIX follows M through the tile instead of waiting for all of it")
    policy: Literal["pingpong", "preload"] = Field(
        "pingpong", description="preload starts each core at a different panel of K"
    )
    b_layout: Literal["nk", "kn", "nz"] = Field("nk", description="B in GM: transposed, as given, or in fractals")
    c_via: Literal["gm", "ub"] | None = Field(None, description="how a tile reaches the vector cores, where it has to")


@dataclass(frozen=True)
class Plan:
    """A schedule with every size settled. Sizes are in elements."""

    batch: int
    m: int
    n: int
    k: int
    part_k: int  # the length of each part of K but the last
    most_cores: int
    pass_m: int
    core_m: int
    core_n: int
    order: str
    swizzle_width: int
    swizzle_dir: int
    base_m: int
    base_n: int
    base_k: int
    panel_ka: int  # the depth of one load of A into L1
    panel_kb: int
    most_pitch: float  # of a matrix that one load into L1 can take rows from
    keys: Schedule  # for those that needed no settling

    @property
    def grid(self) -> tuple[int, int]:
        """The regions of one pass, down and across."""
        return ceil_div(self.pass_m, self.core_m), ceil_div(self.n, self.core_n)

    @property
    def split_k(self) -> int:
        return ceil_div(self.k, self.part_k)

    @property
    def tasks(self) -> int:
        """Those of one pass."""
        return self.batch * self.split_k * math.prod(self.grid)

    @property
    def cores(self) -> int:
        return min(self.most_cores, self.tasks)

    @property
    def chosen(self) -> Schedule:
        """Keys that come to this plan again."""
        names = (
            "split_k",
            "order",
            "base_m",
            "base_n",
            "base_k",
            *("swizzle_width", "swizzle_dir") * (self.order == "swizzle"),
        )
        steps = {"step_ka": self.panel_ka // self.base_k, "step_kb": self.panel_kb // self.base_k}
        return self.keys.with_values(**{name: getattr(self, name) for name in names}, blocks=self.cores, **steps)


def make_plan(sizes: tuple[int, int, int, int], dtype: DType, keys: Schedule, device: Device, cores: int) -> Plan:
    """`sizes` are batch, M, N and K. K is split unasked only if the caller shaped no tile and chose no route."""
    if keys.is_vendor and device.registers is None:
        keys = _with_vendor_tile(sizes, keys, device, cores)
    shaped = any(getattr(keys, name) for name in _SHAPING_KEYS)
    plan = _plan(sizes, keys.split_k or 1, dtype, keys, device, cores)
    if keys.split_k or shaped:
        return plan
    most = min(cores, 64, plan.k * dtype.size // _LEAST_PART_BYTES)
    others = (_plan(sizes, parts, dtype, keys, device, cores) for parts in range(2, most + 1))
    best = min(others, key=lambda other: _time_us(other, dtype, device), default=plan)
    return best if _time_us(best, dtype, device) < _WORTH_SPLITTING * _time_us(plan, dtype, device) else plan


def _with_vendor_tile(sizes: tuple[int, int, int, int], keys: Schedule, device: Device, cores: int) -> Schedule:
    """On a2 the vendor keeps one tile, which fills L0C, even where the last wave is short. Its panels fill L1."""
    batch, m, n, _ = sizes
    base_n = _TILE_SIDES[0]
    base_m = device.l0c_bytes // (4 * base_n * keys.l0c_bufs) // _FRACTAL * _FRACTAL
    is_shaped = any(getattr(keys, name) for name in _SHAPING_KEYS)
    if is_shaped or not base_m or 2 * batch * ceil_div(m, base_m) * ceil_div(n, base_n) < cores:
        return keys
    return keys.with_defaults(base_m=min(base_m, base_n), base_n=base_n, step_ka=2 * _DEFAULT_STEPS)


def _macs_per_cycle(dtype: DType, device: Device) -> float:
    """A type that the cube lacks is left for the launch to refuse."""
    return next((rate for name, rate in device.cube.macs_per_cycle.items() if name == dtype.name), 1.0)


def _time_us(plan: Plan, dtype: DType, device: Device) -> float:
    """A rough figure, only to rank splits of K."""
    gm, load, fix = device.gm, device.paths["gm_to_l1"], device.paths["l0c_to_gm"]
    hbm_rate, l2_rate = (tbps * 1e6 / device.clock_mhz for tbps in (gm.hbm_read_tbps, gm.l2_write_tbps))
    rows, cols = min(plan.base_m, plan.m), min(plan.base_n, plan.n)
    input_bytes = plan.batch * (plan.m + plan.n) * plan.k * dtype.size
    miss_share = input_bytes / (plan.tasks * (rows + cols) * plan.part_k * dtype.size)
    trip_cycles = load.latency_cycles + min(1, miss_share) * gm.hbm_latency_cycles
    load_rate = min(load.bytes_per_cycle, gm.requests_in_flight * gm.max_request_bytes / max(1, trip_cycles))
    step_cycles = max(
        plan.base_m * plan.base_n / _macs_per_cycle(dtype, device), (rows + cols) * dtype.size / load_rate
    )
    cycles = max(ceil_div(plan.tasks, plan.cores) * plan.part_k * step_cycles, input_bytes / hbm_rate)
    cycles += 4 * rows * cols / fix.bytes_per_cycle
    if plan.split_k > 1:  # two barriers, and the parts' way out to L2 and back
        paths = fix, device.paths["gm_to_ub"], device.paths["ub_to_gm"]
        cycles += 2 * device.sync.cross_core_cycles + sum(path.latency_cycles for path in paths)
        cycles += 2 * 4 * plan.split_k * plan.batch * plan.m * plan.n / l2_rate
    return cycles / device.clock_mhz + device.launch_overhead_us(plan.cores)


def _plan(
    sizes: tuple[int, int, int, int], parts: int, dtype: DType, keys: Schedule, device: Device, cores: int
) -> Plan:
    batch, m, n, whole_k = sizes
    # Parts start on whole requests, and so on whole fractals.
    k = min(whole_k, round_up(ceil_div(whole_k, parts), _DEFAULT_DEPTH_BYTES // dtype.size))
    layers = batch * ceil_div(whole_k, k)
    pass_m = ceil_div(m, keys.m_passes)
    core_m = _region_side("m", pass_m, keys.core_m, keys.grid_m)
    core_n = _region_side("n", n, keys.core_n, keys.grid_n)
    has_regions = bool(core_m or core_n)
    if has_regions:
        core_m, core_n = core_m or pass_m, core_n or n
    shared = (1, dtype, keys, device, 1) if has_regions else (layers, dtype, keys, device, cores)
    base_m, base_n = _base_tile((core_m or pass_m, core_n or n, k), *shared)
    base_k = _base_depth(k, base_m, base_n, dtype, keys, device)
    step_ka, step_kb = _steps(ceil_div(k, base_k), base_m, base_n, dtype.size * base_k, keys, device)
    swizzled = keys.swizzle_width or keys.swizzle_dir is not None or not (has_regions or cores == 1)
    return Plan(
        *(batch, m, n, whole_k, k, cores, pass_m),
        core_m=core_m or base_m,
        core_n=core_n or base_n,
        order=keys.order or ("swizzle" if swizzled else "round_robin"),
        swizzle_width=keys.swizzle_width or 3,
        swizzle_dir=int(m <= n) if keys.swizzle_dir is None else keys.swizzle_dir,
        base_m=base_m,
        base_n=base_n,
        base_k=base_k,
        panel_ka=step_ka * base_k,
        panel_kb=step_kb * base_k,
        most_pitch=_NARROW_PITCH if device.registers is None else math.inf,
        keys=keys,
    )


def _region_side(axis: str, size: int, side: int | None, count: int | None) -> int | None:
    if side and count and ceil_div(size, side) != count:
        raise UsageError(
            f"core_{axis}={side} cuts {size} into {ceil_div(size, side)} regions, but grid_{axis} is {count}. "
            "Give one of the two"
        )
    if count and not side:
        side = round_up(ceil_div(size, count), _FRACTAL)
    return side and min(side, size)


def _base_tile(
    sizes: tuple[int, int, int], layers: int, dtype: DType, keys: Schedule, device: Device, cores: int
) -> tuple[int, int]:
    """For `layers` products of M, N and K. No larger than the matrix.

    A side that was left out is chosen for the shortest run of whole waves, with the time to launch their cores.
    """
    rows, cols, depth = sizes
    macs_per_us = _macs_per_cycle(dtype, device) * device.clock_mhz

    # The vendor cuts the last wave's tiles to keep all cores busy. Sides of any length come to about the same.
    offered = range(_FRACTAL, _TILE_SIDES[0] + 1, _FRACTAL) if keys.is_vendor and device.registers else _TILE_SIDES

    def sides(given: int | None, size: int) -> set[int]:
        return {min(side, round_up(size, _FRACTAL)) for side in ([given] if given else offered)}

    def rank(tile: tuple[int, int]) -> tuple[bool, float, int]:
        height, width = tile
        depth_bytes = keys.l0ab_bufs * (keys.base_k or dtype.C0) * dtype.size
        fits = height * width * 4 * keys.l0c_bufs <= device.l0c_bytes
        fits = fits and height * depth_bytes <= device.l0a_bytes and width * depth_bytes <= device.l0b_bytes
        tiles = layers * ceil_div(rows, height) * ceil_div(cols, width)
        macs = ceil_div(tiles, cores) * depth * (height * width + _MACS_PER_LOAD * (height + width))
        return not fits, macs / macs_per_us + device.launch_overhead_us(keys.blocks or min(tiles, cores)), -width

    return min(product(sides(keys.base_m, rows), sides(keys.base_n, cols)), key=rank)


def _base_depth(k: int, base_m: int, base_n: int, dtype: DType, keys: Schedule, device: Device) -> int:
    unit = max(_FRACTAL, dtype.C0)
    if keys.base_k and keys.base_k % unit:
        raise UsageError(f"base_k={keys.base_k}: must be a multiple of {unit} for {dtype}")
    room = min(device.l0a_bytes // base_m, device.l0b_bytes // base_n) // (keys.l0ab_bufs * dtype.size)
    # Narrow tiles go deeper, so that each load still brings long rows.
    wanted = _DEFAULT_DEPTH_BYTES // dtype.size * (2 if max(base_m, base_n) <= 128 else 1)
    return min(keys.base_k or max(unit, min(wanted, room) // unit * unit), round_up(k, unit))


def _steps(slices: int, base_m: int, base_n: int, depth_bytes: int, keys: Schedule, device: Device) -> tuple[int, int]:
    """Slices in one load of A and of B: no more than K has, and the larger panel halved until both fit L1."""
    step_ka, step_kb = (min(step or _DEFAULT_STEPS, slices) for step in (keys.step_ka, keys.step_kb))
    room = device.l1_bytes // (keys.l1_bufs * depth_bytes)
    while step_ka * base_m + step_kb * base_n > room and max(step_ka, step_kb) > 1:
        if step_kb == 1 or (step_ka > 1 and step_ka * base_m >= step_kb * base_n):
            step_ka //= 2
        else:
            step_kb //= 2
    return step_ka, step_kb
