import sys
import tomllib

import numpy as np
import pytest

from ascendsim import Placeholder, UsageError, load_device
from ascendsim._validation.calibrate import calibrate
from ascendsim._validation.fit import Fitter
from ascendsim._validation.fit_bounds import FIT_BOUNDS
from ascendsim._validation.validate import validate
from ascendsim.models import add

FREE = {"launch_us": 2.0, "paths.gm_to_ub.latency_cycles": 200.0, "sync.cross_core_cycles": 200.0}


@pytest.fixture
def board(tmp_path):
    """A device with three guessed values, and every other key that could be fitted held as documented."""
    values = load_device("a2").model_dump()
    lines = ['extends = "a2"']
    for key in FIT_BOUNDS.keys() & load_device("a2").provenance.keys():
        value = values
        for part in key.split("."):
            value = value[part]
        grade = "guess" if key in FREE else "documented"
        lines.append(f'{key} = {{ value = {FREE.get(key, value)}, grade = "{grade}" }}')
    path = tmp_path / "board.toml"
    path.write_text("\n".join(lines))
    return path


def measure(folder, device):
    lines = ["family,shape,schedule,time_us"]
    for tiles in (1, 2, 4, 8, 16, 32):
        x = Placeholder((tiles, 1024), "fp16")
        time_us = add.run(x, x, device=device, mode="timing", blocks=1, tile=1024, bufs=1).time_us
        lines.append(f"add,rows={tiles} cols=1024,blocks=1 tile=1024 bufs=1,{time_us}")
    path = folder / "times.csv"
    path.write_text("\n".join(lines))
    return path


def test_it_finds_the_values_behind_the_measurements(board, tmp_path):
    times = measure(tmp_path, load_device(board, launch_us=6.0, paths__gm_to_ub__latency_cycles=600.0))
    out = tmp_path / "fits" / "mine.toml"
    fit = calibrate(times, board, out, jobs=1)
    mine = load_device(out)
    assert mine.launch_us == pytest.approx(6, rel=0.05)
    assert mine.paths["gm_to_ub"].latency_cycles == pytest.approx(600, rel=0.1)
    assert fit.error_after < 0.01 < 0.2 < fit.error_before
    assert fit.cross_validated_error < 0.03
    assert validate(times, device=out, jobs=1).summary.mean_error == pytest.approx(fit.error_after)

    written = tomllib.loads(out.read_text())
    assert (written["format"], written["extends"]) == (1, "../board.toml")
    assert written.keys() == {"format", "extends", "launch_us", "paths"}
    assert mine.provenance["launch_us"].grade == "fitted"
    assert [key["rows"] for key in fit.to_json()["keys"]] == [6, 6, 0]


def test_it_never_fits_to_a_librarys_operator(board, tmp_path):
    rows = (
        "add,rows=1 cols=64,,vendor Add,9",
        "add,rows=2 cols=64,implementation=vendor,,9",
        "add,rows=3 cols=64,,lib,9",
    )
    (tmp_path / "t.csv").write_text("\n".join(["family,shape,schedule,implementation,time_us", *rows]))
    with pytest.raises(UsageError, match="no row can be used") as refusal:
        calibrate(tmp_path / "t.csv", board, jobs=1)
    assert str(refusal.value).count("a library's tiling is a guess") == 3


def test_values_stay_within_their_bounds(board, tmp_path):
    fit = calibrate(measure(tmp_path, load_device(board, launch_us=500.0)), board, jobs=1)
    assert fit.device.launch_us == FIT_BOUNDS["launch_us"].high


def test_a_fold_is_fitted_without_its_own_rows():
    def simulate(trials):
        return [np.where(rows, values[0], np.nan) for values, rows in trials]

    keys, first = np.array([[1.0], [0.1], [10.0]]), np.array([True, False])
    fitter = Fitter.probe(simulate, np.array([2.0, 4.0]), np.ones(2), keys, np.ones((2, 1), bool))
    assert fitter.held_out_times([first, ~first]) == pytest.approx([4, 2], rel=0.01)


@pytest.mark.parametrize(
    ("name", "message"),
    [("board.toml", "Write to another file"), ("times.csv", "holds the measurements"), (".", "it is a folder")],
)
def test_it_never_overwrites_an_input(board, tmp_path, name, message):
    times = measure(tmp_path, board)
    before = board.read_text(), times.read_text()
    with pytest.raises(UsageError, match=message):
        calibrate(times, board, tmp_path / name)
    assert (board.read_text(), times.read_text()) == before


def test_a_failure_leaves_the_old_file(tmp_path):
    out, times = tmp_path / "mine.toml", tmp_path / "times.csv"
    out.write_text("old")
    times.write_text("family,device,shape,time_us\ncopy,351x,rows=1 cols=1,5\n")
    with pytest.raises(UsageError, match="it was measured on 351x, and 910B3 is a2"):
        calibrate(times, "a2", out)
    assert out.read_text() == "old"


def test_it_says_how_to_get_scipy(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy", None)
    with pytest.raises(UsageError, match=r"pip install \"ascendsim\[calibrate\]\""):
        calibrate(None)
