import json
import subprocess
import sys

import pytest

import ascendsim
from ascendsim._device import split_config
from ascendsim.models import __all__ as MODELS

SMALL = ["flash_attention", "H=1", "Sq=128", "Skv=256"]
SCRIPT = """
import numpy as np, ascendsim
from ascendsim.a2 import *

@kernel
def double(x, y, rows):
    tile = Tensor(DT.float, [rows, 64], Position.UB)
    with auto_sync(), If(GetVecIdx() == 0):
        for row in range(0, 64, rows):
            tile <<= x[row : row + rows, :]
            muls(tile, tile, 2.0)
            y[row : row + rows, :] <<= tile
    return y

def host(rows=8, **options):
    x = np.ones((64, 64), np.float32)
    return ascendsim.simulate(double, x, x, rows, **options)

if __name__ == "__main__":
    print("noise", host())
"""


def test_run_reports_and_report_reads_it_back(cli, tmp_path):
    ran = cli("run", *SMALL, "--device", "A2", "--out", tmp_path, "--faster", "V", "--tries", "2")
    assert ran.status == 0
    for text in ("values checked", "TFLOPS", "of the cube's peak", "vec V", "Bound by", "V were twice as fast"):
        assert text in ran.out
    assert {"timeline.png", "perfetto.json", "run.ascendsim"} <= {path.name for path in tmp_path.iterdir()}
    reported = cli("report", tmp_path / "run.ascendsim").out.splitlines()
    assert all(line in reported for line in ran.out.splitlines() if line.startswith(("  time", "  vec", "Bound")))


def test_json_is_one_document(cli):
    run = json.loads(cli("run", *SMALL, "--json", "--tries", "1").out)
    assert run["tflops"] == pytest.approx(4 * 128 * 256 * 128 / run["time_us"] / 1e6)
    assert (run["device"], run["diagnostics"], run["mode"]) == ("910B3", [], "full")
    compared = json.loads(cli("compare", *SMALL, "--device", "a2", "--device", "351x", "--json").out)
    swept = json.loads(cli("sweep", *SMALL, "preload=1,2", "--jobs", "1", "--json").out)
    assert compared[0]["cycles"] == run["cycles"]
    for rows in (compared, swept):
        assert len(rows) == 2 and all({"device", "cycles", "time_us", "tflops", "diagnostics"} <= set(r) for r in rows)


def test_a_large_run_is_estimated_and_says_so(cli):
    ran = cli("run", "add", "rows=131072", "cols=65536", "--tries", "0")
    assert ran.status == 0 and "estimate (" in ran.out and "values not checked" in ran.out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "flash_atention"], "Did you mean 'flash_attention'"),
        (["run", *SMALL, "--device", "a3"], "unknown device 'a3'"),
        (["run", *SMALL, "--device", "none.toml"], "none.toml does not exist"),
        (["run", *SMALL, "--mode", "quick"], "unknown mode 'quick'"),
        (["run", *SMALL, "--cores", "99"], "has 20 cube cores"),
        (["run", "flash_attention", "Seq=1"], "unknown key for flash_attention 'Seq'"),
        (["run", "flash_attention", "Sq=-4"], "Sq=-4: input should be greater than 0"),
        (["run", "flash_attention", "Sq"], "not of the form key=value"),
        (["run", "flash_attention", "Sq=1", "sq=2"], "given twice"),
        (["run", "flash_attention", "Sq=1,2"], "ascendsim sweep"),
        (["run", "flash_attention", "dtype=fp64"], "dtype"),
        (["run", *SMALL, "clock_mhz=0"], "clock_mhz = 0"),
        (["run", *SMALL, "--out", __file__], "--out needs a folder"),
        (["run", *SMALL, "l2_tbps=3"], "Did you mean the device key 'gm.l2_tbps'"),
        (["run", *SMALL, "strict=maybe"], "strict takes 0 or 1"),
        (["run", *SMALL, "-d", "a2", "-d", "351x"], "use `ascendsim compare`"),
        (["run", "mine:host"], "FILE.py:FUNCTION"),
        (["exec", "--cores", "2", __file__], "`exec` has no option --cores"),
        (["exec", "--mode", "quick", __file__], "unknown mode 'quick'"),
        (["compare", "missing.py"], "missing.py does not exist"),
        (["report", __file__], "not a run saved by ascendsim"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(cli, words, message):
    ran = cli(*words)
    assert (ran.status, ran.out) == (2, "") and message in ran.err and ran.err.count("\n") == 1


def test_a_kernel_error_is_status_1(cli):
    ran = cli("run", *SMALL, "l0c_bytes=1024", "--json")
    assert ran.status == 1 and json.loads(ran.out)["diagnostics"][0]["code"] == "capacity"


def test_a_wrong_result_is_status_1(cli, monkeypatch):
    import numpy as np

    from ascendsim.models import add

    monkeypatch.setitem(vars(add.MODEL), "reference", lambda a, b, **_: np.subtract(a, b, dtype=np.float64))
    ran = cli("run", "add", "rows=8", "cols=64")
    assert ran.status == 1 and "WRONG" in ran.out


def test_a_users_own_file(cli, tmp_path):
    (tmp_path / "mine.py").write_text(SCRIPT)
    rows = json.loads(cli("compare", tmp_path / "mine.py", "--json").out)
    assert [(row["device"], row["max_difference"]) for row in rows] == [("910B3", 0), ("950PR_9589", 0)]
    rows = json.loads(cli("sweep", f"{tmp_path}/mine.py:host", "rows=1,64,1024", "-j", "1", "--json").out)
    assert [(row["rows"], bool(row["reason"])) for row in rows] == [(64, False), (1, False), (1024, True)]


@pytest.mark.parametrize(
    ("ending", "words", "message"),
    [
        ("", ["sweep", "", "rows=1,2", "-j", "1"], "a whole script takes only device keys"),
        ("", ["compare", "", "--mode", "quick"], "unknown mode"),
        ("", ["sweep", ":hots", "rows=1,2", "-j", "1"], "Did you mean 'host'"),
        ("raise SystemExit(3)", ["compare", ""], "raised SystemExit: 3"),
    ],
)
def test_a_users_file_is_not_run_with_keys_or_failures_ignored(cli, tmp_path, ending, words, message):
    (tmp_path / "mine.py").write_text(SCRIPT + ending)
    ran = cli(words[0], f"{tmp_path}/mine.py{words[1]}", *words[2:])
    assert (ran.status, ran.out) == (2, "") and message in ran.err


def test_run_answers_what_if_for_a_users_function(cli, tmp_path):
    (tmp_path / "mine.py").write_text(SCRIPT)
    ran = json.loads(cli("run", f"{tmp_path}/mine.py:host", "rows=4", "--extra-slot", "tile", "--json").out)
    assert ran["what_if_us"]["tile had another slot"] < ran["time_us"]


def test_no_key_of_a_model_is_taken_for_the_devices(cli):
    for model in json.loads(cli("models", "--json").out):
        assert split_config(dict.fromkeys(model["keys"], 1))[0] == {}
    assert list(split_config({"vector": "ub", "vector.min_cycles": 9, "gm": {}})[0]) == ["vector.min_cycles", "gm"]


def test_options_as_keys(cli, tmp_path):
    assert cli("run", "add", "rows=512", "Trace_Cores=0,2", "checks=no", "--out", tmp_path).status == 0
    assert set(ascendsim.load(tmp_path / "run.ascendsim").trace["core"]) == {0, 2}


def test_report_on_a_folder_with_several_runs(cli, tmp_path):
    for name in ("1-a.ascendsim", "2-b.ascendsim"):
        (tmp_path / name).touch()
    assert "Name one: 1-a.ascendsim, 2-b.ascendsim" in cli("report", tmp_path).err


def test_listings(cli):
    assert [row["name"] for row in json.loads(cli("models", "--json").out)] == MODELS
    assert "tile_kv" in cli("models", "Flash-Attention").out
    # 20 cores x 4096 MACs x 2 x 1.8 GHz
    assert "295" in next(line for line in cli("devices").out.splitlines() if line.startswith("910B3"))
    assert "documented" in cli("devices", "351x").out


@pytest.mark.parametrize("word", ["--help", "devices"])
def test_light_commands_load_no_heavy_library(word):
    ran = subprocess.run([sys.executable, "-X", "importtime", "-m", "ascendsim", word], capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert ran.returncode == 0 and "typer" in loaded and not loaded & {"pandas", "matplotlib", "torch", "scipy"}


def test_a_bad_question_costs_no_report(cli):
    words = "run", "add", "rows=8", "cols=128", "blocks=1", "--tries", "0", "--faster", "V"
    early = cli(*words, "--faster", "exp")
    assert (early.status, early.out) == (2, "") and "unknown pipe or bandwidth 'exp'" in early.err
    late = cli(*words, "--extra-slot", "sum")
    assert late.status == 2 and "Did you mean 'sums'" in late.err
    assert "(a2, 1 of 20 cores at" in late.out and "V were twice as fast" in late.out


def test_the_verdicts_share_of_a_pipe_stands_beside_a_mean_far_below_it(cli):
    out = cli("run", "flash_attention", "H=1", "Sq=512", "Skv=512", "causal=1", "--mode", "timing", "--tries", "0").out
    q = ascendsim.Placeholder((1, 1, 512, 128), "fp16")
    result = ascendsim.models.flash_attention.run(q, q, q, causal=True, mode="timing")
    trace = result.trace
    rows = trace[(trace["core"] == trace["core"][trace["end"].idxmax()]) & (trace["pipe"] == "MTE2")].query(
        "unit == 'cube'"
    )
    line = next(line for line in out.splitlines() if line.startswith("  cube MTE2"))
    assert line.endswith(f"({(rows['end'] - rows['start']).sum() / result.cycles:.0%} on the core that ends last)")


@pytest.mark.parametrize("command", ["validate", "calibrate"])
def test_short_options_are_those_of_the_other_commands(cli, command):
    assert "cannot read missing.csv" in cli(command, "missing.csv", "-d", "a2", "-j", "1").err
