"""Which of the chip's values matter to a run: each is made better in turn, and the launch is timed again."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from .._device import load_device
from .._device.loader import flatten_device
from .._device.speeds import SPEED_KEYS
from .._diagnostics import UsageError
from .._record.record import Record
from .._views.gains import LEAST_SHOWN, Gain
from .what_if import Variant

_LONG_RUN = 30_000  # instructions, from which values that seldom matter are first tried in groups


class _Value(NamedTuple):
    key: str
    what: str
    sign: int = 1  # -1 for a time, where less is better
    group: str = ""


def gains(
    record: Record,
    variant: Variant,
    rerun: Callable[[Variant], Record],
    change: float,
    progress: Callable[[int, int], None],
) -> list[Gain]:
    """The largest first. Values whose whole group gains next to nothing come last, with NaN."""

    def timed(*steps: Gain) -> tuple[float, float]:
        other = variant._replace(traced=False).with_device_keys({step.key: step.changed for step in steps})
        run = replace(record, device=other.device) if steps[0].key.startswith("launch_") else rerun(other)
        return run.time_us, 1 - run.time_us / record.time_us if record.time_us else 0.0

    groups, found = _groups(record, change), list[Gain]()
    total = sum(map(len, groups))
    for group in groups:
        is_idle = len(group) > 1 and abs(timed(*group)[1]) < LEAST_SHOWN
        for step in group:
            time_us, gain = (math.nan, math.nan) if is_idle else timed(step)
            found.append(step._replace(time_us=time_us, gain=gain))
            progress(len(found), total)
    return sorted(found, key=lambda step: math.inf if math.isnan(step.gain) else -step.gain)


def _groups(record: Record, change: float) -> list[list[Gain]]:
    flat, groups = flatten_device(record.device), defaultdict(list)
    for key, what, sign, group in _values(record):
        if now := 1 if key in SPEED_KEYS else flat.get(key, (0,))[0]:
            changed = now * (1 + sign * change)
            changed = round(changed) if key.endswith("_bytes") else float(f"{changed:.6g}")
            try:
                load_device(record.device, **{key: changed})
            except UsageError:  # it is at its limit
                continue
            groups[group if group and record.instructions > _LONG_RUN else key].append(Gain(key, what, now, changed))
    return list(groups.values())


def _values(record: Record) -> Iterator[_Value]:
    """Those that the run can depend on."""
    used, cores = record.rated_by, len(record.active_cores)
    yield _Value("clock_mhz", "clock")
    yield _Value("launch_us", "launch", -1)
    if cores > 1:
        yield _Value("launch_per_core_us", "launch of each core", -1)
        if not record.warm:
            yield _Value("launch_cold_us", "cold start", -1)
    if record.blocks > 2 * cores:
        yield _Value("block_dispatch_us", "dispatch of a block", -1)
    yield from _of_memory(record)
    for key in used:
        if key.startswith("paths."):
            name, _, leaf = key.removeprefix("paths.").partition(".")
            route = name.upper().replace("_TO_", " to ")
            what = f"{route} rate" + ", plain moves" * leaf.startswith("plain")
            yield _Value(key, what, 1, "GM paths" if "gm" in name else "core")
            if "gm" in name and leaf == "bytes_per_cycle":
                yield _Value(f"paths.{name}.latency_cycles", f"{route} latency", -1, "latency")
    if record.flops:
        yield _Value("cube_speed", "cube rate")
    if any(total.pipe == "V" and total.busy_cycles for total in record.pipes):
        yield _Value("vector_speed", "vector rate")
    if any(key.startswith("vector.") for key in used):
        yield _Value("vector.startup_cycles", "vector start-up", -1)
    if "registers" in used:
        yield _Value("registers.startup_cycles", "register function start-up", -1)
    yield _Value("scalar.issue_cycles", "issue of an instruction", -1, "core")
    yield _Value("scalar.op_cycles", "scalar operation", -1, "core")
    for key in ("scalar.ub_access_cycles", "scalar.gm_access_cycles"):
        if key in used:
            yield _Value(key, f"scalar access to {key[7:9].upper()}", -1, "core")
    yield _Value("sync.flag_cycles", "flag within a unit", -1, "core")
    if "sync" in used:
        yield _Value("sync.cross_core_cycles", "flag between units", -1)


def _of_memory(record: Record) -> Iterator[_Value]:
    traffic, gm = record.traffic, record.device.gm
    if traffic.hbm_read_bytes or traffic.hbm_write_bytes:
        yield _Value("hbm_speed", "HBM bandwidth")
    if traffic.hbm_read_bytes:
        yield _Value("gm.hbm_latency_cycles", "HBM latency", -1, "latency")
        yield _Value("gm.hbm_loaded_cycles", "HBM latency under load", -1, "latency")
    if traffic.read_bytes:
        yield _Value("gm.l2_tbps", "L2 read bandwidth")
        yield _Value("gm.requests_in_flight", "reads in flight", 1, "latency")
        for key in record.rated_by:
            if key.endswith(".plain_bytes_per_cycle"):
                window = key.replace("bytes_per_cycle", "requests_in_flight")
                yield _Value(window, "reads in flight, plain moves", 1, "latency")
        if len(record.active_cores) > 1:
            yield _Value("gm.same_line_cycles", "cores reading one tile", -1, "latency")
    if traffic.write_bytes:
        yield _Value("gm.l2_write_tbps", "L2 write bandwidth")
    pushed_out = traffic.hbm_write_bytes or (record.warm and traffic.hbm_read_bytes)
    if pushed_out or traffic.hbm_read_bytes + traffic.write_bytes > gm.l2_knee_start * gm.l2_bytes:
        yield _Value("gm.l2_bytes", "L2 size")
