"""Notes on a changed chip: values that disagree, and changes that cannot reach the run."""

from collections.abc import Iterator
from functools import cache

from .._device import Device, device_names, load_device
from .._diagnostics import Diagnostic
from .._record.record import Record

_APART = 1.5  # values that are within this factor of each other still go together
_MIXED_SHARES = 0.75, 1.02  # of the rate that reads and writes would have in turn. Measured chips have 0.83 and 0.91
_UB_COSTS = "vector.repeat_cycles.", "vector.startup_cycles", "vector.min_cycles", "vector.count_mode_cycles"
_MACS = "cube.macs_per_cycle."


def device_notes(record: Record) -> list[Diagnostic]:
    own = [key for key, origin in record.device.provenance.items() if origin.grade == "user"]
    messages = *_on_hbm(record), *_on_cores(record, own), *_on_unused(record, own)
    return [Diagnostic("device", "note", message) for message in messages]


def _on_hbm(record: Record) -> Iterator[str]:
    if not (record.traffic.hbm_read_bytes or record.traffic.hbm_write_bytes):
        return
    gm = record.device.gm
    read, write, mixed = gm.hbm_read_tbps, gm.hbm_write_tbps, gm.hbm_mixed_tbps
    least, most = _MIXED_SHARES
    if max(read, write) > _APART * min(read, write) or not least <= mixed * (1 / read + 1 / write) / 2 <= most:
        yield (
            f"HBM's rates disagree: gm.hbm_read_tbps is {read:.4g}, gm.hbm_write_tbps {write:.4g} and "
            f"gm.hbm_mixed_tbps {mixed:.4g}. On measured chips the first two are alike, and the last is a little "
            "lower. hbm_speed moves all three"
        )
    elif read > gm.l2_tbps:
        yield (
            f"HBM reads {read:.4g} TB/s, but all of it passes through L2, which reads only {gm.l2_tbps:.4g}. "
            "Raise l2_speed too"
        )


@cache
def _most_cores(arch: str) -> int:
    chips: list[Device] = [*map(load_device, device_names())]
    return max(chip.cube_cores for chip in [chip for chip in chips if chip.arch == arch] or chips)


def _on_cores(record: Record, own: list[str]) -> Iterator[str]:
    device = record.device
    if "cube_cores" not in own or "launch_per_core_us" in own:
        return
    if (cores := len(record.active_cores)) > _APART * (most := _most_cores(device.arch)):
        yield (
            f"the launch of {cores} cores takes {record.launch_us:.3g} us, by a cost for each core that comes from "
            f"chips with at most {most}. Set launch_per_core_us if yours differs. L2 and HBM do not grow with the "
            "cores: l2_speed and hbm_speed change them"
        )


def _on_unused(record: Record, own: list[str]) -> Iterator[str]:
    """Only for one of two alternatives: a file that gives both kinds has not mistaken one for the other."""
    used = record.rated_by
    on_ub, on_registers = ([key for key in own if key.startswith(kind)] for kind in (_UB_COSTS, "registers."))
    has_ub_work = any(key.startswith(_UB_COSTS) for key in used)
    idle = [key for key in on_ub if key not in used and (key.startswith(_UB_COSTS[0]) or not has_ub_work)]
    if "registers" in used and idle and not on_registers:
        why = "its register functions take their costs from [registers]. vector_speed moves both"
        yield _no_effect(idle, why)
    if "registers" not in used and has_ub_work and on_registers and not on_ub:
        yield _no_effect(on_registers, "it has no register function, so [vector] applies. vector_speed moves both")
    changed, multiplied = ([key for key in keys if key.startswith(_MACS)] for keys in (own, used))
    if changed and multiplied and not {*changed} & {*multiplied}:
        types = " and ".join(key.removeprefix(_MACS) for key in multiplied)
        yield _no_effect(changed, f"it multiplies {types}. cube_speed moves every type")


def _no_effect(keys: list[str], why: str) -> str:
    named = ", ".join(keys[:2]) + f" and {len(keys) - 2} more" * (len(keys) > 2)
    return f"this run never uses {named}: {why}"
