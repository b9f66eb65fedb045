import json
import pickle
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.bound_kernels import stream

import ascendsim
from ascendsim import UsageError
from ascendsim.a2 import *


@pytest.fixture
def saved(tmp_path):
    stream(8, values=True).save(tmp_path / "run.ascendsim")
    return tmp_path / "run.ascendsim"


def rewritten(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {each: archive.read(each) for each in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for each, data in members.items():
            archive.writestr(each, change(data) if each == name else data)
    return path


@pytest.mark.parametrize("options", [{"values": True}, {"trace_window": (10, 900)}, {"trace": False}])
def test_a_run_comes_back_whole(tmp_path, options):
    result = stream(8, device=ascendsim.load_device("a2", clock_mhz=1234), **options)
    result.save(tmp_path / "run")
    for again in (ascendsim.load(tmp_path / "run"), pickle.loads(pickle.dumps(result))):
        assert (again.cycles, again.time_us, again.device) == (result.cycles, result.time_us, result.device)
        assert again.trace.equals(result.trace) and again.utilisation.equals(result.utilisation)
        assert again.verdict() == result.verdict(tries=0) and again.traffic() == result.traffic()
        np.testing.assert_array_equal(again.outputs[0], result.outputs[0])


def test_bfloat16_outputs_and_diagnostics_survive(tmp_path):
    @kernel
    def racy(x: GMTensor, y: GMTensor):
        tile = Tensor(DT.bfloat16, [1, 16], Position.UB)
        tile <<= x[:]
        y[:] <<= tile
        return y

    x = np.arange(16).astype(ml_dtypes.bfloat16)
    result = ascendsim.simulate(racy, x, np.zeros_like(x), cores=1)
    result.save(tmp_path / "run")
    again = ascendsim.load(tmp_path / "run")
    assert again.outputs[0].dtype == x.dtype and again.outputs[0].tolist() == x.tolist()
    assert result.diagnostics and again.diagnostics == result.diagnostics


def test_a_truncated_run(saved):
    data = saved.read_bytes()
    for size in (100, len(data) // 2, len(data) - 1):
        saved.write_bytes(data[:size])
        with pytest.raises(UsageError, match="is damaged or cut short"):
            ascendsim.load(saved)


def test_foreign_files(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "pickle").write_bytes(pickle.dumps({"cycles": 1}))
    np.savez(tmp_path / "arrays.npz", x=np.ones(3))
    for name in ("empty", "pickle", "arrays.npz"):
        with pytest.raises(UsageError, match="not a run saved by ascendsim"):
            ascendsim.load(tmp_path / name)
    with pytest.raises(UsageError, match="No such file"):
        ascendsim.load(tmp_path / "missing")


def test_a_later_version(saved):
    rewritten(saved, "run.json", lambda data: json.dumps(json.loads(data) | {"version": 99}))
    with pytest.raises(UsageError, match=r"version 99.*Upgrade"):
        ascendsim.load(saved)


def test_a_trace_whose_links_would_loop(saved):
    rewritten(saved, "trace/pred", lambda data: bytes(len(data)))
    with pytest.raises(UsageError, match="`pred` column is out of range"):
        ascendsim.load(saved)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"cycles": 0}, "`cycles` is 0"),
        ({"cycles": 1}, "a unit's time is"),
        ({"cores": 10**9}, "`cores` is 1000000000"),
        ({"simulated_fraction": float("nan")}, "`simulated_fraction` is nan"),
        ({"pipes": []}, "the totals of a core that worked are missing"),
        ({"mode": "quick"}, "the mode 'quick' is unknown"),
        ({"unit_cycles": {"-1": 5}}, "a unit's number is -1"),
    ],
)
def test_impossible_values(saved, values, cause):
    with pytest.raises(UsageError, match=f"is damaged.*{cause}"):
        ascendsim.load(rewritten(saved, "run.json", lambda data: json.dumps(json.loads(data) | values)))


def test_a_run_with_idle_cores_or_no_work_is_possible(tmp_path):
    @kernel
    def first_cores(x: GMTensor, working: Var):
        if GetCubeIdx() < working:
            tile = Tensor(DT.float, [8, 8], Position.UB)
            tile <<= x[:, :]

    for working in (0, 1):
        result = ascendsim.simulate(first_cores, np.ones((8, 8), np.float32), working, cores=3)
        result.save(tmp_path / "run")
        assert ascendsim.load(tmp_path / "run").cycles == result.cycles


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    before, result = saved.read_bytes(), stream(4)

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(zipfile.ZipFile, "writestr", full_disk)
    with pytest.raises(UsageError, match="No space left"):
        result.save(saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


def test_a_loaded_run_cannot_answer_what_if(saved):
    with pytest.raises(UsageError, match="does not hold the kernel"):
        ascendsim.load(saved).what_if(faster="V")


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[2] / "traces").glob("*.ascendsim")), ids=lambda p: p.stem
)
def test_the_shipped_traces_open(path):
    result = ascendsim.load(path)
    assert result.critical_path()["cycles"].sum() == result.cycles >= result.trace["end"].max() > 0


def test_what_cannot_be_the_path_of_a_run(saved):
    for path in (None, saved / "below"):
        with pytest.raises(UsageError):
            ascendsim.load(path)
