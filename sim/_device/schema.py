"""The frozen, validated description of a chip. Times are core cycles unless the name says otherwise."""

from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

Count = Annotated[int, Field(gt=0, le=1 << 20, strict=True)]
SmallCount = Annotated[int, Field(gt=0, le=64, strict=True)]
Bytes = Annotated[int, Field(gt=0, le=1 << 50, strict=True)]
LineBytes = Annotated[int, Field(ge=32, le=1 << 16, multiple_of=32, strict=True)]
Cycles = Annotated[float, Field(ge=0, le=1e9, strict=True)]
Rate = Annotated[float, Field(ge=1e-6, le=1e12, strict=True)]
L2Sizes = Annotated[float, Field(gt=0, le=64, strict=True)]
Capacity = Annotated[int, Field(gt=0, le=1 << 26, strict=True)]
Grade = Literal["documented", "silicon", "simulator", "third-party", "guess", "fitted", "user"]
PathName = Literal[
    "gm_to_l1", "gm_to_l0", "gm_to_ub", "ub_to_gm", "l0c_to_gm", "l1_to_gm",
    "l1_to_l0a", "l1_to_l0b", "l1_to_bt", "l1_to_ub", "l0c_to_l1", "l0c_to_ub", "ub_to_l1",
]  # fmt: skip
PATH_NAMES: tuple[str, ...] = get_args(PathName)
CubeType = Literal["half", "bfloat16", "float", "hf32", "int8", "int4", "e4m3", "e5m2"]
# For complete device files and saved runs that lack these keys, where an architecture differs from the default.
_LATER_KEYS: dict[str, dict[str, Any]] = {
    "351x": {"ub_reserved_bytes": 8192, "fb_bytes": 4096, "cube": {"hf32_fraction_bits": 10}}
}


def _filled(given: Any, defaults: Any) -> Any:
    if not isinstance(given, dict) or not isinstance(defaults, dict):
        return given
    return defaults | {key: _filled(value, defaults.get(key)) for key, value in given.items()}


def _none_or_some(macs: float) -> float:
    if 0 < macs < 1:
        raise ValueError("must be 0 or at least 1")
    return macs


def _one_of(names: str) -> AfterValidator:
    def check(name: str) -> str:
        if name not in names.split():
            raise ValueError(f"the classes are {', '.join(names.split())}")
        return name

    return AfterValidator(check)


VectorClass = Annotated[str, _one_of("simple exp div cast reduce reduce_block compare gather sort")]
RegisterClass = Annotated[str, _one_of("load store max add cast mul exp div reduce_max reduce_sum other")]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Provenance(Section):
    """Where a value comes from and how far to trust it."""

    source: str
    grade: Grade


class DataPath(Section):
    """A route between two memories. Queued transfers overlap its latency."""

    bytes_per_cycle: Rate
    latency_cycles: Cycles = 0
    # For routes to and from GM:
    plain_bytes_per_cycle: Rate | None = None  # where the route converts ND to NZ, its rate when it need not
    plain_requests_in_flight: Rate | None = None  # and its window then, if not that of `gm`
    row_cycles: Cycles = 0  # for each step to a row that does not adjoin the last
    split_row_cycles: Cycles = 0  # for each row that straddles L2 lines
    enabled: bool = True


class GlobalMemory(Section):
    """The L2 and HBM that all cores share."""

    hbm_bytes: Bytes
    hbm_read_tbps: Rate
    hbm_write_tbps: Rate
    hbm_mixed_tbps: Rate
    hbm_latency_cycles: Cycles  # on top of a path's own latency
    hbm_loaded_cycles: Cycles = 0  # and on top of that when HBM is always busy
    hbm_row_bytes: Cycles  # HBM time that each missing row costs besides its data, as the bytes that it could move
    hbm_split_row_bytes: Cycles  # and what a row that straddles lines costs on top
    l2_bytes: Bytes
    l2_tbps: Rate  # reads
    l2_write_tbps: Rate
    l2_line_bytes: LineBytes
    l2_knee_start: L2Sizes  # the reuse distance up to which everything hits
    l2_knee_end: L2Sizes  # and from which nothing does
    request_bytes: LineBytes  # a row is fetched in whole, aligned requests of at least this size
    max_request_bytes: LineBytes
    requests_in_flight: Rate  # reads, for each pipe
    same_line_cycles: Cycles = 0  # added to a read's round trip by each other pipe that reads the same lines
    min_transfer_cycles: Cycles
    max_bursts: Count


class Cube(Section):
    macs_per_cycle: dict[
        CubeType, Annotated[float, Field(ge=0, strict=True), AfterValidator(_none_or_some)]
    ]  # 0 removes a type
    overhead_cycles: Cycles  # holds the pipe on every mmad
    latency_cycles: Cycles  # hidden by the next mmad
    unit_flag_cycles: Cycles  # how closely FIX and M follow each other under the unit flag
    l0a_layout: Literal["ZZ", "NZ"]
    sparse: bool
    fill_l0: bool
    transposing_load: bool = False  # GM to L1 can transpose (DN to NZ)
    hf32_fraction_bits: Annotated[int, Field(ge=1, le=23, strict=True)] = 11


class Vector(Section):
    startup_cycles: Cycles
    overlaps_startup: bool  # an independent instruction hides the start-up of the one before
    min_cycles: Cycles
    count_mode_cycles: Cycles
    repeat_cycles: dict[VectorClass, tuple[Rate, Rate]]  # per class of operation: 32-bit, narrower types
    rate_factor: Rate = 1  # divides the time for which any instruction holds V, a register function too
    bank_groups: SmallCount
    bank_shift: Annotated[
        int, Field(ge=0, le=32, strict=True)
    ]  # bank within a group = (address >> bank_shift) % banks_per_group
    banks_per_group: SmallCount
    reads_per_group: SmallCount
    write_lag_cycles: Cycles  # how far a repeat's write trails its reads; 0 if the two never conflict
    flushes_subnormals: bool
    keep_subnormals_factor: Rate  # slow-down of the software path that keeps them
    orders_itself: bool  # dependent V operations need no barrier
    ub_watch: bool


class Registers(Section):
    """The register vector unit that runs `@vf` functions."""

    enabled: bool = True
    count: Count
    startup_cycles: Cycles
    drain_cycles: Cycles
    issue_width: SmallCount
    ub_ports: SmallCount
    store_ports: SmallCount
    window: Count  # instructions in flight
    slow_elements_per_cycle: Count  # exp, ln, sqrt and div
    forward_cycles: Cycles  # a dependent add after an add
    latency_cycles: dict[RegisterClass, Cycles]


class Scalar(Section):
    issue_cycles: Cycles
    op_cycles: Cycles
    queue_depth: Count
    ub_access_cycles: Cycles
    gm_access_cycles: Cycles
    cache_line_bytes: Count
    cache_bytes: Annotated[int, Field(ge=0, le=1 << 26, strict=True)] = 0  # for GM; 0 makes every access a miss
    cache_hit_cycles: Cycles = 0


class Sync(Section):
    flag_cycles: Cycles
    cross_core_cycles: Cycles
    event_ids: Count
    cross_core_ids: Count
    counter_limit: Count
    wait_blocks_issue: bool  # a cross-core wait stalls S, whichever pipe it names


class Device(Section):
    """A chip. Get one from `load_device`; `provenance` maps each dotted key to its source and grade."""

    name: str
    arch: str
    cube_cores: Annotated[int, Field(gt=0, le=1024, strict=True)]
    clock_mhz: Annotated[float, Field(ge=10, le=100_000, strict=True)]  # which catches GHz and Hz
    launch_us: Cycles
    launch_per_core_us: Cycles  # for each core after the first
    block_dispatch_us: Cycles = 0  # for each block, where they outnumber the cores
    launch_cold_us: Cycles = 0  # the most that cores lose queueing for code and page tables that are not cached
    launch_host_us: Cycles  # what a timer on the host sees on top
    l1_bytes: Capacity
    l0a_bytes: Capacity
    l0b_bytes: Capacity
    l0c_bytes: Capacity
    ub_bytes: Capacity
    ub_reserved_bytes: Annotated[int, Field(ge=0, le=1 << 26, strict=True)] = 0  # the top of UB, not a kernel's to use
    bt_bytes: Capacity
    fb_bytes: Capacity = 2048
    gm: GlobalMemory
    paths: dict[PathName, DataPath]
    cube: Cube
    vector: Vector
    registers: Registers | None = None
    scalar: Scalar
    sync: Sync
    provenance: dict[str, Provenance] = Field(default_factory=dict, repr=False)
    changes: dict[str, str] = Field(default_factory=dict, repr=False)  # the keys that `load_device` was given

    @model_validator(mode="before")
    @classmethod
    def _fill_later_keys(cls, given: Any) -> Any:
        return _filled(given, _LATER_KEYS.get(str(given.get("arch")), {})) if isinstance(given, dict) else given

    @property
    def label(self) -> str:
        """The name and the last four `changes`, as tables and pictures show it: "910B3 hbm_speed=2"."""
        words = [f"{key}={value}" for key, value in self.changes.items()]
        return " ".join([self.name, *["..."] * (len(words) > 4), *words[-4:]])

    @property
    def usable_ub_bytes(self) -> int:
        """The UB that a kernel may use. Load the device with `ub_reserved_bytes=0` to have all of `ub_bytes`."""
        return max(self.ub_bytes - self.ub_reserved_bytes, 0)

    def path(self, name: str) -> DataPath | None:
        """The named route, or None if this chip lacks it."""
        found = self.paths.get(name)  # type: ignore[call-overload]
        return found if found and found.enabled else None

    def macs_per_cycle(self, dtype: str) -> float:
        """One cube core's rate for the type; 0 if it has none. hif8 goes as the other 8-bit floats do."""
        return float(self.cube.macs_per_cycle.get("e4m3" if dtype == "hif8" else dtype, 0))  # type: ignore[call-overload]

    def launch_overhead_us(self, cores: int, *, host_timed: bool = False, warm: bool = False) -> float:
        """What a launch on so many cube cores adds to the time of its instructions. `warm`: it has just run."""
        others = max(cores - 1, 0)
        cold_us = 0 if warm else self.launch_cold_us * others / (others + 1)
        return self.launch_us + self.launch_per_core_us * others + cold_us + self.launch_host_us * host_timed

    def peak_tflops(self, dtype: str = "half") -> float:
        """The whole chip's cube rate for the type, at two operations for each multiply-add."""
        return 2 * self.macs_per_cycle(dtype) * self.cube_cores * self.clock_mhz / 1e6

    def __hash__(self) -> int:
        return hash(self.model_dump_json(exclude={"provenance"}))
