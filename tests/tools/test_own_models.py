"""A user's model works wherever a shipped one does."""

import importlib
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.own_model import SOURCE

import ascendsim
from ascendsim.models import matmul


@pytest.fixture
def file(tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE)
    return tmp_path / "mine.py"


@pytest.fixture
def module(file, monkeypatch):
    monkeypatch.syspath_prepend(file.parent)
    yield importlib.import_module("mine")
    del sys.modules["mine"]


def test_each_output_is_held_to_its_own_tolerance(module):
    def shifted(first, second):
        wrong = replace(module.MODEL, reference=lambda *x: tuple(np.add(module.reference(*x), [[[first]], [[second]]])))
        return wrong.evaluate({})

    assert module.MODEL.evaluate({}).errors == ((0, 0), (0, 1e-6))
    assert shifted(0, 5e-7).correct and not shifted(5e-7, 0).correct and not shifted(0, np.nan).correct
    assert (shifted(0, 3).max_error, shifted(0, 3).tolerance) == (pytest.approx(3), 1e-6)
    with pytest.raises(ascendsim.UsageError, match="its reference gives"):
        replace(module.MODEL, reference=lambda x, index: x[index]).evaluate({})


def test_a_model_makes_its_own_inputs(module):
    ones = replace(module.MODEL, prepare=lambda _, x, index: (np.ones_like(x), index))
    assert (ones.evaluate({}).result.outputs[1] == 2).all()
    assert len({ones.evaluate({}, mode=mode).result.cycles for mode in ("full", "timing", "estimate")}) == 1


@pytest.mark.parametrize("suffix", ["", ":MODEL"])
def test_the_commands_take_a_file(cli, file, suffix):
    target = f"{file}{suffix}"
    ran = json.loads(cli("run", target, "rows=5", "--json").out)
    assert (ran["model"], ran["correct"], ran["schedule"]) == ("pick", True, {"dtype": "fp32", "bufs": 2})
    assert [row["correct"] for row in json.loads(cli("compare", target, "--json").out)] == [True, True]
    assert [row["bufs"] for row in json.loads(cli("sweep", target, "bufs=1,2", "-j", "1", "--json").out)] == [2, 1]
    assert "buffers in UB" in cli("models", target).out


@pytest.mark.parametrize(("slip", "error"), [("+ 3", "3"), ("* np.nan", "inf")])
def test_wrong_values_are_named_wherever_the_run_is_shown(cli, file, tmp_path, slip, error):
    file.write_text(SOURCE.replace("2 * as_float64(x)[index]", f"2 * as_float64(x)[index] {slip}"))
    compared = cli("compare", file)
    assert compared.status == 1 and f"910B3: values are WRONG: max error {error} " in compared.out
    comparison = ascendsim.compare(file, devices=["a2"])
    assert "910B3: values are WRONG" in str(comparison)
    comparison.results[0].save(saved := tmp_path / "wrong.ascendsim")
    reported, ran = cli("report", saved), cli("run", file, "--tries", "0")
    assert reported.status == 1 and reported.out.splitlines()[:4] == ran.out.splitlines()[:4]
    assert json.loads(cli("report", saved, "--json").out)["correct"] is False
    loaded = ascendsim.load(saved)
    for text in str(loaded.to_html()), loaded._repr_html_():
        assert f"Output 1 is WRONG: off by {error} " in text and "Output 0" not in text


def test_a_copied_package_runs_under_a_shipped_name(cli, tmp_path, monkeypatch):
    shutil.copytree(Path(matmul.__file__).parent, tmp_path / "matmul")
    with (tmp_path / "matmul" / "__init__.py").open("a") as stream:
        stream.write("\nimport dataclasses\nMODEL = dataclasses.replace(MODEL, name='edited')\n")
    monkeypatch.chdir(tmp_path)
    for target in ("./matmul", "matmul/", "matmul/__init__.py", "matmul:MODEL"):
        ran = json.loads(cli("run", target, "M=32", "N=32", "K=32", "--json").out)
        assert (ran["model"], ran["correct"]) == ("edited", True)
    assert "write ./matmul" in cli("models", "matmul").err


def test_an_edit_runs_stored_points_again(cli, file, tmp_path):
    def cycles():
        rows = json.loads(cli("sweep", file, "bufs=1,2", "-j", "2", "--out", tmp_path / "out", "--json").out)
        return [row["cycles"] for row in rows]

    before = cycles()
    assert cycles() == before and len((tmp_path / "out" / "sweep.jsonl").read_text().splitlines()) == 1 + 2 + 2
    file.write_text(SOURCE.replace("Field(8,", "Field(64,"))
    assert min(cycles()) > max(before)


def test_python_takes_the_model_its_module_or_its_file(module, file):
    tables = [ascendsim.compare(target, rows=4).table for target in (module.MODEL, module, file, str(file))]
    assert all(table["correct"].all() and table["cycles"].equals(tables[0]["cycles"]) for table in tables)


@pytest.mark.slow
def test_a_reloaded_module_reaches_the_workers(module, file, tmp_path):
    before = ascendsim.sweep(module, bufs=[1, 2], jobs=2, store=tmp_path / "store")
    file.write_text(SOURCE.replace("Field(8,", "Field(64,"))
    after = ascendsim.sweep(importlib.reload(module), bufs=[1, 2], jobs=2, store=tmp_path / "store")
    assert after["cycles"].min() > before["cycles"].max()


@pytest.mark.slow
def test_a_model_in_the_main_module_reaches_the_workers(file):
    file.write_text(
        SOURCE + "import ascendsim\nprint(*ascendsim.sweep(MODEL, bufs=[1, 2], jobs=2, mode='full').correct)"
    )
    assert subprocess.run([sys.executable, file], capture_output=True, text=True).stdout == "True True\n"


def test_a_table_runs_a_file_only_if_the_command_names_it(cli, file, tmp_path):
    file.write_text(SOURCE + "open(__file__ + '.ran', 'w').close()")
    table = tmp_path / "times.csv"
    table.write_text(f"family,device,shape,time_us\npick,a2,rows=8,5\n{file},a2,rows=16,7\n")
    refused = cli("validate", table, "--jobs", "1")
    assert refused.status == 2 and "--model FILE.py" in refused.err and not Path(f"{file}.ran").exists()
    rows = json.loads(cli("validate", table, "--jobs", "1", "--model", file, "--json").out)["rows"]
    assert rows[0]["predicted_us"] == json.loads(cli("run", file, "--json").out)["time_us"] < rows[1]["predicted_us"]
    fit = json.loads(cli("calibrate", table, "--jobs", "1", "--model", file, "--json").out)
    assert fit["skipped"] == [] and fit["rows"] == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("MODEL = 'llama'", "has no `MODEL`"),
        ("\nMODEL = int('x')", "mine.py:2 raised ValueError"),
        ("\n\nMODEL = (", "mine.py:3 raised SyntaxError"),
        (SOURCE.replace("2 * as_float64", "two * as_float64"), "raised NameError: name 'two'"),
        (SOURCE.replace("return simulate", "simulate"), "must return the Result"),
    ],
)
def test_a_mistake_in_the_file_is_named(cli, file, text, message):
    file.write_text(text)
    ran = cli("run", file)
    assert (ran.status, ran.out) == (2, "") and message in ran.err


SCRIPT = SOURCE.replace("MODEL = ", "model = ") + (
    "x = np.ones((4, COLS), np.float32)\n"
    "np.testing.assert_allclose(run(x, np.arange(4, dtype=np.int32), mode='full').outputs[0], x)\n"
)


def test_exec_forces_the_mode_and_explains_a_failed_check(cli, file, tmp_path):
    file.write_text(SCRIPT)
    assert cli("exec", file).status == 0
    ran = cli("exec", "--mode", "timing", "--out", tmp_path, file)
    assert ran.status == 1 and "--mode timing computes no values" in ran.err.splitlines()[-1]
    assert ascendsim.load(next(tmp_path.rglob("*.ascendsim"))).mode == "timing"


def test_exec_strict_stops_at_a_warning(cli, file):
    file.write_text(SCRIPT.replace("auto_sync(), ", "").replace("np.testing.assert_allclose", "print"))
    assert cli("exec", file).status == 0
    ran = cli("exec", "--strict", file)
    assert ran.status == 1 and "[race]" in ran.err
