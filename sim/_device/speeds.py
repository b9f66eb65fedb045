"""Keys that stand for several values, and move them by one factor."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

from .._diagnostics import UsageError

Flat = dict[str, tuple[Any, Any]]  # dotted key -> (value, provenance or None)

# Bank conflicts and the register unit's ports bound V as much as any rate does, so its factor is kept as a value.
SPEED_KEYS = {
    "vector_speed": ("vector.rate_factor",),
    "cube_speed": ("cube.macs_per_cycle.",),
    "hbm_speed": ("gm.hbm_read_tbps", "gm.hbm_write_tbps", "gm.hbm_mixed_tbps"),
    "l2_speed": ("gm.l2_tbps", "gm.l2_write_tbps"),
}


def layered(inherited: Flat, own: Mapping[str, tuple[Any, Any]], origin: str) -> Flat:
    """`own` on top of `inherited`. Its factors scale what is inherited or, if nothing is, its own values."""
    values = {key: entry for key, entry in own.items() if key not in SPEED_KEYS}
    scaled = {"vector.rate_factor": (1, None)} | (inherited or values)
    for speed, keys in SPEED_KEYS.items():
        if speed not in own:
            continue
        factor, note = own[speed]
        if isinstance(factor, bool) or not (isinstance(factor, Real) and 1e-3 <= float(factor) <= 1e6):
            raise UsageError(
                f"{origin}: {speed} = {factor!r:.60}: a factor is a number from 0.001 to 1,000,000, "
                "such as 2 for twice as fast"
            )
        for key, (value, _) in scaled.items():
            if key.startswith(keys) and type(value) in (int, float):  # the schema refuses any other
                scaled[key] = value * float(factor), note
    return scaled | values if inherited else scaled
