"""The device keys that `calibrate` may move, and how far. A key moves only where its grade is guess or fitted."""

from typing import NamedTuple


class Bound(NamedTuple):
    """Both ends are above zero. `needs` names pipes (see rows.RATIOS) without which a kernel cannot feel the key."""

    low: float
    high: float
    needs: tuple[str, ...] = ()


_CUBE, _MIXED = ("mac",), ("mac", "vec")

FIT_BOUNDS = {
    "launch_us": Bound(0.3, 25),  # one core starts in 0.5 us, and the vendor's guide gives 21 for all
    "launch_cold_us": Bound(0.1, 20),
    "launch_host_us": Bound(0.5, 20),
    "launch_per_core_us": Bound(0.001, 0.5),
    "gm.requests_in_flight": Bound(16, 512),
    "gm.hbm_latency_cycles": Bound(100, 1000),
    "gm.l2_write_tbps": Bound(1.5, 8),
    "paths.gm_to_l1.bytes_per_cycle": Bound(64, 256),
    "paths.gm_to_l1.row_cycles": Bound(0.05, 4),
    "paths.gm_to_l1.latency_cycles": Bound(100, 800),
    "paths.gm_to_ub.bytes_per_cycle": Bound(32, 256),
    "paths.gm_to_ub.latency_cycles": Bound(50, 1000),
    "paths.ub_to_gm.bytes_per_cycle": Bound(32, 256, ("mte3",)),
    "paths.ub_to_gm.latency_cycles": Bound(50, 1000, ("mte3",)),
    "paths.l0c_to_gm.bytes_per_cycle": Bound(32, 256, _CUBE),
    "paths.l0c_to_gm.latency_cycles": Bound(50, 1000, _CUBE),
    "scalar.issue_cycles": Bound(1, 12),
    "sync.flag_cycles": Bound(1, 50),
    "sync.cross_core_cycles": Bound(20, 1000, _MIXED),  # PFA fits 1000 for a whole tile
}
