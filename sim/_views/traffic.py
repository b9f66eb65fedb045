"""A run's GM traffic, against what L2 and HBM can carry."""

from .._record.record import Record


def gm_traffic(record: Record) -> dict[str, float]:
    traffic, seconds = record.traffic, max(record.cycles, 1) / record.device.clock_mhz / 1e6
    return {
        "read_bytes": traffic.read_bytes,
        "write_bytes": traffic.write_bytes,
        "hbm_read_bytes": traffic.hbm_read_bytes,
        "hbm_write_bytes": traffic.hbm_write_bytes,
        "l2_hit_rate": max(0.0, 1 - traffic.hbm_read_bytes / traffic.read_bytes) if traffic.read_bytes else 0.0,
        "gm_tbps": (traffic.read_bytes + traffic.write_bytes) / seconds / 1e12,
        "hbm_tbps": (traffic.hbm_read_bytes + traffic.hbm_write_bytes) / seconds / 1e12,
        "hbm_share": least_us(record)["HBM"] / seconds / 1e6,
    }


def least_us(record: Record) -> dict[str, float]:
    """The time that each shared server needs for the run's bytes. The three work side by side."""
    traffic, gm = record.traffic, record.device.gm
    read, written = traffic.hbm_read_bytes, traffic.hbm_write_bytes
    turn = max(2 / gm.hbm_mixed_tbps - 1 / gm.hbm_read_tbps - 1 / gm.hbm_write_tbps, 0) if read else 0
    return {
        "HBM": (read / gm.hbm_read_tbps + written * (1 / gm.hbm_write_tbps + turn)) / 1e6,
        "L2 reads": traffic.read_bytes / gm.l2_tbps / 1e6,
        "L2 writes": traffic.write_bytes / gm.l2_write_tbps / 1e6,
    }
