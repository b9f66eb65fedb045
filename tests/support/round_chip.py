"""An a2 with round numbers and a free scalar unit, so that cycles can be worked out by hand."""

import ascendsim

_ROUND = {
    "clock_mhz": 1000,  # so 1 TB/s is 1,000 bytes a cycle
    "scalar.issue_cycles": 0,
    "scalar.op_cycles": 0,
    "sync.flag_cycles": 10,
    "sync.cross_core_cycles": 100,
    "cube.overhead_cycles": 8,
    "cube.latency_cycles": 20,
    "cube.unit_flag_cycles": 16,
    "gm.l2_tbps": 1024,
    "gm.l2_write_tbps": 1024,
    "gm.hbm_read_tbps": 1024,
    "gm.hbm_write_tbps": 1024,
    "gm.hbm_mixed_tbps": 1024,
    "gm.hbm_latency_cycles": 400,
    "gm.hbm_loaded_cycles": 0,
    "gm.same_line_cycles": 0,
    "gm.hbm_row_bytes": 0,
    "gm.hbm_split_row_bytes": 0,
    "gm.requests_in_flight": 4096,
    "gm.min_transfer_cycles": 0,
    "paths.gm_to_l1.row_cycles": 0,
}
for _path in ("gm_to_ub", "gm_to_l1", "ub_to_gm", "l0c_to_gm"):
    _ROUND |= {f"paths.{_path}.bytes_per_cycle": 128, f"paths.{_path}.latency_cycles": 200}


def round_chip(**overrides):
    """Its GM paths move 128 bytes a cycle with a latency of 200, or 600 on a miss. L2 and HBM are no limit."""
    return ascendsim.load_device("a2", **_ROUND | {key.replace("__", "."): v for key, v in overrides.items()})


def timed(kernel, *args, device=None, cores=1, l2="warm"):
    return ascendsim.simulate(kernel, *args, device=device or round_chip(), cores=cores, l2=l2, mode="timing")


def spans(result, pipe):
    """(start, end) of each instruction on the first unit that uses the pipe."""
    rows = result.trace[result.trace["pipe"] == pipe]
    rows = rows[(rows.core == rows.core.iloc[0]) & (rows.unit == rows.unit.iloc[0])]
    return list(zip(rows.start.tolist(), rows.end.tolist(), strict=True))
