"""Changed chips in compare, in sweep and on the command line."""

import json

import numpy as np
import pytest

import ascendsim
from ascendsim import load_device
from ascendsim._cli.options import split_devices
from ascendsim._cli.params import parse_params
from ascendsim.a2 import *

SMALL = "add", "rows=8", "cols=64"


@kernel
def only_on_a2(x: GMTensor):
    init_const(Tensor(DT.half, [32, 32], Position.L0B), 0)


def test_variants_and_files_of_one_name_have_labels_that_differ(tmp_path):
    for cores in (4, 8):
        (tmp_path / str(cores)).mkdir()
        (tmp_path / str(cores) / "mine.toml").write_text(f'extends = "a2"\ncube_cores = {cores}')
    chips = ["a2", load_device("a2", clock_mhz=900), tmp_path / "4/mine.toml", tmp_path / "8/mine.toml"]
    labels = ["910B3", "910B3 clock_mhz=900", "mine", "mine #2"]
    comparison = ascendsim.compare("add", rows=8, cols=64, devices=chips, mode="timing")
    assert comparison.table.device.tolist() == labels
    for ax, label in zip(comparison.plot_timeline().axes, labels, strict=True):
        assert f"on {label}:" in ax.get_title("left")
    swept = ascendsim.sweep("add", rows=8, cols=64, device=chips, hbm_speed=[1, 2], jobs=1, checks=False)
    assert sorted(swept.device) == sorted(2 * labels) and swept.device.iloc[-1] == labels[1]


def test_before_and_after(cli):
    rows = json.loads(cli("compare", *SMALL, "clock_mhz=900", "-d", "a2", "--before", "--json").out)
    assert [row["device"] for row in rows] == ["910B3", "910B3 clock_mhz=900"] and rows[1]["speedup"] < 1
    assert json.loads(cli("compare", *SMALL, "-d", "a2,a2:clock_mhz=900", "--json").out) == rows
    refused = cli("compare", *SMALL, "--before")
    assert refused.status == 2 and "needs a change" in refused.err


def test_commas_among_devices():
    variant = "a2:hbm_speed=2,vector.repeat_cycles.exp=[1,2],l2_speed=2"
    assert split_devices([f"a2,{variant},351x,950"]) == ["a2", variant, "351x", "950"]
    assert load_device(variant).vector.repeat_cycles["exp"] == (1, 2)


@pytest.mark.parametrize(
    ("text", "lists", "pairs"),
    [
        *((text, False, [(1, 2)]) for text in ("1,2", "[1,2]", "(1, 2)", "1:2")),
        ("3", False, [(3, 3)]),
        ("[1,2],[3,4]", True, [(1, 2), (3, 4)]),
        ("1:2,3", True, [(1, 2), (3, 3)]),
    ],
)
def test_a_pair_as_it_is_typed(text, lists, pairs):
    ((key, value),) = parse_params([f"vector.repeat_cycles.exp={text}"], lists=lists).items()
    chips = [load_device("a2", **{key: each}) for each in (value if lists else [value])]
    assert [chip.vector.repeat_cycles["exp"] for chip in chips] == pairs


def test_a_refusal_prints_below_the_table():
    text = repr(ascendsim.compare(only_on_a2, np.ones((32, 32), np.float16), cores=1))
    table, reason = text.split("\n\n")
    assert max(map(len, table.splitlines())) < 60 and "refused" in table
    assert reason.startswith("950PR_9589 refuses: unsupported") and "cannot fill L0B" in reason


def test_a_sweep_prints_the_notes_on_its_chips(cli):
    assert "[1] HBM's rates disagree" in cli("sweep", *SMALL, "gm.hbm_read_tbps=1.5,4", "checks=0", "-j", 1).out


@pytest.mark.slow
def test_run_ranks_the_values(cli, tmp_path):
    big = "run", "add", "rows=2k", "cols=4k", "--mode", "timing", "--tries", 0, "--sensitivity", "trace=0"
    ranked = json.loads(cli(*big, "--json", "--out", tmp_path).out)["sensitivity"]
    assert (ranked[0]["key"], ranked[0]["changed"]) == ("hbm_speed", 1.2) and 0.05 < ranked[0]["gain"] < 1 / 6
    assert {"sensitivity.png", "sensitivity.csv"} < {path.name for path in tmp_path.iterdir()}
    assert "launch_us=" in cli("run", *SMALL, "--sensitivity").out.partition("What matters")[2]
