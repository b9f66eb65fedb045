"""Files as each format version wrote them. Never regenerate them: a later release must open these very bytes."""

from pathlib import Path

import pytest

import ascendsim
from ascendsim._tools.journal import Journal
from ascendsim._validation.reader import read_rows

HERE = Path(__file__).parent


def test_a_saved_run_of_version_1():
    run = ascendsim.load(HERE / "run-v1.ascendsim")
    assert (run.cycles, run.device.name, run.device.clock_mhz) == (580, "910B3", 1800)
    assert run.outputs[0].tolist() == list(range(0, 128, 2))
    assert run.trace[["op", "start", "end"]].values.tolist() == [
        ["gm_to_ub", 8, 580],
        ["muls", 12, 37],
        ["ub_to_gm", 44, 208],
    ]
    assert {diagnostic.code for diagnostic in run.diagnostics} == {"race"}
    assert run.critical_path()["cycles"].sum() == run.cycles


def test_a_saved_run_of_version_2():
    run = ascendsim.load(HERE / "run-v2.ascendsim")
    assert (run.cycles, run.device.label, run.schedule["tile_kv"]) == (6691, "910B3 hbm_speed=2", 128)
    assert run.time_us == pytest.approx(6691 / 1800 + 1)
    assert (run.flops, run.outputs[0].shape) == (4 * 32 * 256 * 64, (1, 1, 32, 64))
    assert (len(run.trace), len(run._record.handovers)) == (141, 96)
    assert "4.61 us" in str(run.verdict()) and "loads of K and V" in str(run.verdict())


def test_a_device_file_of_version_1():
    device = ascendsim.load_device(HERE / "device-v1.toml")
    assert (device.name, device.cube_cores, device.l0c_bytes, device.registers.count) == ("pinned", 32, 262144, 32)


def test_a_sweep_store_of_version_1():
    assert [row["cycles"] for row in Journal(HERE / "sweep-v1.jsonl").rows.values()] == [807, 807]


def test_a_measurement_table_of_version_1():
    assert [row.id for row in read_rows(HERE / "measurements-v1.csv")] == ["catlass-a2-gemv-b"]
