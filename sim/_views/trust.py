"""How far to trust a run's time: its range, and doubts that the range does not cover. Nothing is simulated again."""

from collections import Counter
from collections.abc import Iterator

from .._isa.machine import UNIT_NAMES
from .._record.record import Record
from .ranges import Traits, measured_runs

_WEAK = {"guess": "a guess", "fitted": "fitted, not measured"}
_SATURATED = 0.75  # of the run. A rate that is used for so long decides the time
_LARGE = 0.25  # of the time, for a cost that adds to it


def time_range_us(record: Record) -> tuple[float, float]:
    return measured_runs().range_us(Traits.of(record), record.time_us)


def doubts(record: Record) -> list[str]:
    """A sentence for each."""
    if not record.cycles:
        return []
    found, device = list(_unmeasured(record)), record.device
    for key, why in _deciding_keys(record):
        if (origin := device.provenance.get(key)) and origin.grade in _WEAK:
            found.append(f"{key} is {_WEAK[origin.grade]}, and {why}.")
    return found


def _unmeasured(record: Record) -> Iterator[str]:
    measured, traits = measured_runs(), Traits.of(record)
    same_arch = [run.traits for run in measured.runs if run.traits.arch == traits.arch]
    if traits.operator and all(other.operator != traits.operator for other in same_arch):
        yield f"No measurement covers the vendor's {traits.operator} on {traits.arch}, so no costs are fitted for it."
    elif traits.cube_dtype and all(other.cube_dtype != traits.cube_dtype for other in same_arch):
        yield f"No measurement covers {traits.cube_dtype} on the cube of {traits.arch}."
    elif not measured.has_near(traits, record.time_us):
        yield (
            f"No measurement is near this run: none on {traits.arch} takes about as long with M, V and HBM "
            f"about as busy ({traits.cube:.0%}, {traits.vector:.0%} and {traits.hbm:.0%} of the chip's)."
        )
    own = [key for key, origin in record.device.provenance.items() if origin.grade == "user"]
    if changed := own and (list(record.device.changes) or own):
        named = ", ".join(changed[:3]) + f" and {len(changed) - 3} more" * (len(changed) > 3)
        yield f"The range comes from shipped devices, and this one has its own {named}."


def _deciding_keys(record: Record) -> Iterator[tuple[str, str]]:
    """The device's values that decide this time, each with the evidence, whatever their grades."""
    device, traffic, gm = record.device, record.traffic, record.device.gm
    kernel_us = record.cycles / device.clock_mhz
    cold_us = record.launch_us - device.launch_overhead_us(len(record.active_cores), warm=True)
    if cold_us > _LARGE * record.time_us:
        yield "launch_cold_us", f"the cold start is {cold_us / record.time_us:.0%} of the time"

    hbm = (
        "mixed"
        if traffic.hbm_read_bytes and traffic.hbm_write_bytes
        else "write"
        if traffic.hbm_write_bytes
        else "read"
    )
    shared = {
        f"hbm_{hbm}_tbps": traffic.hbm_read_bytes + traffic.hbm_write_bytes,
        "l2_tbps": traffic.read_bytes + traffic.write_bytes,
        "l2_write_tbps": traffic.write_bytes,
    }
    shares = {key: size_bytes / getattr(gm, key) / 1e6 / kernel_us for key, size_bytes in shared.items()}
    if full := [key for key, share in shares.items() if share > _SATURATED]:
        yield from ((f"gm.{key}", f"this run uses {min(shares[key], 1):.0%} of it") for key in full)
        return

    busy: Counter[tuple[bool, str]] = Counter()  # of the busiest core
    for total in record.pipes:
        pipe = total.unit % len(UNIT_NAMES) == 0, total.pipe
        busy[pipe] = max(busy[pipe], total.busy_cycles)
    # A load is busy while its latency runs, so it is the bound only if it leaves M and V waiting.
    share, computing = busy[True, "MTE2"] / record.cycles, max(busy[True, "M"], busy[False, "V"]) / record.cycles
    if share > _SATURATED and computing < 0.9 * share:
        is_cold = traffic.hbm_read_bytes > traffic.read_bytes / 2
        key = "gm.requests_in_flight" if is_cold else "paths.gm_to_l1.bytes_per_cycle"
        yield key, f"it limits the loads into L1, which take {share:.0%} of the run"
