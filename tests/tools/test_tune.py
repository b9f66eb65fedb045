"""`tune`, and the checks that keep a faulty point from winning it or a sweep."""

import itertools
import json
import math
import shlex
from dataclasses import replace

import numpy as np
import pytest
from support.bound_kernels import stream

import ascendsim
from ascendsim import KernelError, Placeholder, UsageError
from ascendsim._tools import checking
from ascendsim._tools.search import search
from ascendsim.a2 import DT, GMTensor, Position, Tensor, bar_all, kernel, muls
from ascendsim.a2 import range as loop
from ascendsim.models import add, flash_attention

X = np.ones((16, 64), np.float32)


@kernel(mode="vec", block_dim=1)
def double(x: GMTensor, y: GMTensor, rows, synced=True, factor=2.0, skipped=0):
    tile = Tensor(DT.float, [rows, 64], Position.UB)
    for row in loop(0, x.shape[0], rows):
        tile <<= x[row : row + rows, :]
        if synced:
            bar_all()
        if not skipped:
            muls(tile, tile, factor)
        bar_all()
        y[row : row + rows, :] <<= tile
        bar_all()
    return y


@pytest.mark.parametrize(("mode", "x"), [("estimate", X), ("full", X), ("timing", Placeholder(X.shape, "fp32"))])
def test_a_racy_point_is_marked_and_not_ranked(mode, x):
    table = ascendsim.sweep(double, x, x, rows=[1, 2, 4, 8], synced=[False, True], mode=mode, jobs=1)
    assert table["time_us"].min() < table["time_us"][0]
    assert table[["rows", "synced", "checked", "place"]][:3].values.tolist() == [
        [8, True, True, 1],
        [4, True, True, 2],
        [2, True, True, 3],
    ]
    racy = table[~table["synced"] & table["checked"]]
    assert len(racy) >= 3 and racy["fault"].str.contains(r"race at .*test_tune.py:\d+").all()
    assert racy["place"].isna().all() and table["checked"].all() == (mode == "full")


@pytest.mark.filterwarnings("ignore::ascendsim.KernelWarning")
def test_the_page_of_a_racy_run_names_the_race():
    racy, sound = (str(ascendsim.simulate(double, X, X, 8, synced).to_html()) for synced in (False, True))
    assert '"faults":["warning[race] at test_tune.py:' in racy and '"faults":[]' in sound


DROPS_THE_TAIL = """
import numpy as np, ascendsim
from ascendsim.a2 import *

@kernel(mode="vec", block_dim=1)
def move(x, y, rows):
    tile = Tensor(DT.float, [rows, 64], Position.UB)
    with auto_sync():
        for i in range(16 // rows):
            tile <<= x[i * rows : (i + 1) * rows, :]
            y[i * rows : (i + 1) * rows, :] <<= tile
    return y

def host(rows, mode):
    return ascendsim.simulate(move, np.ones((16, 64), "f4"), np.zeros((16, 64), "f4"), rows, mode=mode)
"""


@pytest.mark.parametrize("mode", ["estimate", "full"])
def test_a_point_that_drops_the_tail_is_not_called_sound(cli, tmp_path, mode):
    (tmp_path / "tail.py").write_text(DROPS_THE_TAIL)
    words = f"{tmp_path / 'tail.py'}:host", "rows=10,8", "-j", "1", "--mode", mode
    tail = f"nothing writes bytes {10 * 64 * 4} to {16 * 64 * 4} of `y`"
    _, first, second, *notes = cli("sweep", *words).out.splitlines()
    assert first.endswith("sound") and "PARTIAL" in second and tail in notes[-1]
    assert json.loads(cli("tune", *words, "--json").out)["schedule"] == {"rows": 8}
    assert f"PARTIAL   {tail}" in cli("tune", words[0], "rows=10,7", *words[2:]).out  # both leave some


def test_checks_can_be_turned_off():
    table = ascendsim.sweep(double, X, X, rows=8, synced=[True, False], checks=False, jobs=1)
    assert table["synced"].tolist() == [False, True] and not table["checked"].any()


def test_tune_passes_over_races_and_outputs_that_differ_from_the_defaults():
    found = ascendsim.tune(double, X, X, rows=[2, 16], synced=[True, False], skipped=[0, 1], jobs=1)
    assert found.schedule == {"rows": 16, "synced": True, "skipped": 0} and found.checked
    times = [ascendsim.simulate(double, X, X, rows).time_us for rows in (16, 2)]
    assert [found.time_us, found.default_us] == times and found.result.time_us == times[0]
    assert f"rows=16, not 2: without it the run takes {times[1] / times[0] - 1:.1%} longer." in found.why
    assert "wrong values: off by 1 from those of the default" in set(found.table["fault"])
    assert "Quicker, but faulty" in str(found) and found.command is None


def test_outputs_that_vary_from_call_to_call_are_not_called_wrong():
    def host(rows, mode):
        return ascendsim.simulate(double, np.random.default_rng().random(X.shape, np.float32), X, rows, mode=mode)

    found = ascendsim.tune(host, rows=[2, 16], jobs=1)
    assert found.keys == {"rows": 16} and "for races only" in str(found)


def test_with_no_sound_point_there_is_no_winner():
    with pytest.raises(KernelError, match=r"each of the 2 points is refused or faulty.*race"):
        ascendsim.tune(double, X, X, rows=[8, 16], synced=False, jobs=1)


def test_a_default_that_does_not_fit():
    found = ascendsim.tune(double, X, X, rows=[4096, 2, 16], jobs=1)
    assert (found.keys, found.default_us, found.checked) == ({"rows": 16}, None, True)
    assert "The default is refused" in str(found)


def test_a_large_model_is_checked_on_a_smaller_problem_with_the_same_schedule(monkeypatch):
    def run(x, y, *, bufs, **keywords):  # with two buffers it adds the wrong tensor
        return add.run(x, x if bufs == 2 else y, bufs=bufs, **keywords)

    monkeypatch.setattr(checking, "_QUICK", checking._QUICK._replace(input_bytes=2 * 2 * 128 * 64))
    table = ascendsim.sweep(replace(add.MODEL, run=run), rows=512, cols=64, tile=1024, blocks=2, bufs=[1, 2], jobs=1)
    assert table["bufs"].tolist() == [1, 2] and table["time_us"].is_monotonic_decreasing
    assert table["check_note"].tolist() == ["on rows=128"] * 2 and table["fault"][1].startswith("wrong values")


def test_a_large_kernel_says_that_it_was_not_checked_until_given_a_smaller_problem(monkeypatch):
    def host(height, synced, mode):
        return ascendsim.simulate(double, *[np.ones((height, 64), np.float32)] * 2, 4, synced, mode=mode)

    monkeypatch.setattr(checking, "_BEARABLE", checking._BEARABLE._replace(instructions=20))
    assert "NOT CHECKED, too large" in str(ascendsim.tune(host, height=64, synced=[1, 0], jobs=1))
    assert ascendsim.tune(host, height=64, synced=[1, 0], check_on={"height": 8}, jobs=1).keys == {"synced": 1}


def test_attention_loses_sequences_and_heads_before_keys():
    keys, steps = {"H": 8, "Hkv": 2, "Sq": 2, "kv_lens": (8192, 100)}, []
    while step := flash_attention.MODEL.parse(keys)[0].smaller():
        keys |= step
        steps.append(step)
    assert steps == [
        {"Skv": 4096, "kv_lens": (4096, 100)},
        {"B": 1, "kv_lens": (4096,)},
        {"H": 4, "Hkv": 1},
        {"Sq": 1},
    ]


def test_the_search_finds_the_bottom_of_a_bowl_and_repeats_with_its_seed():
    def evaluate(batch):
        bowl = (10 + (p["a"] - 6) ** 2 + (p["b"] - 2) ** 2 + (p["c"] - 4) ** 2 + (p["d"] != "z") for p in batch)
        return [(math.inf if p["a"] + p["b"] > 12 else time, p) for p, time in zip(batch, bowl, strict=True)]

    space = {"a": range(9), "b": range(9), "c": range(9), "d": ["x", "y", "z"]}
    first, again, other = (search(space, {"a": 3, "b": 5, "c": 1, "d": "x"}, evaluate, 60, seed) for seed in (0, 0, 1))
    assert first == again != other and len({str(trial.keys) for trial in first}) == 60
    assert min(trial.time for trial in first) == 10


def test_a_space_within_the_budget_is_tried_whole():
    trials = search({"a": [1, 2, 3], "b": [0, 1]}, {"a": 1, "b": 0}, lambda batch: [(1.0, p) for p in batch], 6, 0)
    assert [tuple(trial.keys.values()) for trial in trials] == list(itertools.product([1, 2, 3], [0, 1]))


def test_the_command_gives_a_command_that_runs_the_winner_and_it_resumes(cli, tmp_path):
    (chip := tmp_path / "it's $mine; x.toml").write_text('extends = "a2"\n')
    words = "tune", "add", "rows=64", "cols=1k", "bufs=1,2", "-d", chip, "--budget", "6", "-j", "1", "--out", tmp_path
    found = json.loads(cli(*words, "--json").out)
    again = json.loads(cli(*shlex.split(found["command"])[1:], "--json").out)
    assert (again["time_us"], again["schedule"]) == (found["time_us"], found["schedule"])
    default = json.loads(cli("run", "add", "rows=64", "cols=1k", "-d", chip, "--json").out)
    assert found["time_us"] <= found["default_us"] == default["time_us"] and found["runs"] == 6 and found["checked"]
    store = (tmp_path / "tune.jsonl").read_text()
    assert found["command"] in cli(*words).out and (tmp_path / "tune.jsonl").read_text() == store


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"rows": [8, 16]}, "rows has several values, but is no part of the schedule"),
        ({"clock_mhz": [900, 1800]}, "no part of the schedule"),
        ({"budget": 0}, "budget must be"),
        ({"device": ["a2", "351x"]}, "one device"),
        ({"buffs": [1, 2]}, "Did you mean 'bufs'"),
        ({"bufs": -1, "budget": 3}, "bufs=-1"),
        ({"check_on": {"row": 8}}, "Did you mean 'rows'"),
    ],
)
def test_a_bad_search_is_refused(keys, message):
    with pytest.raises(UsageError, match=message):
        ascendsim.tune("add", **keys, jobs=1)


@pytest.mark.slow
def test_compare_tunes_for_each_chip():
    small = ascendsim.load_device("a2", ub_bytes="64K")  # room for the two results and two slots, of 16 KiB each
    table = ascendsim.compare(stream, slots=[1, 3], repeats=4, devices=[small, "a2"], tune=True, mode="timing").table
    assert table["tuned"].tolist() == ["slots=1", "slots=3"]
    assert table["time_us"].tolist() == [stream(slots=slots, repeats=4).time_us for slots in (1, 3)]


@pytest.mark.slow
def test_one_process_two_and_a_dask_cluster_find_the_same():
    distributed = pytest.importorskip("distributed")

    def tried(**options):
        found = ascendsim.tune("add", rows=64, budget=20, seed=3, **options)
        return found.table[["time_us", "checked"]].values.tolist(), found.schedule

    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        assert tried(jobs=1) == tried(jobs=2) == tried(scheduler=cluster.scheduler_address)


def test_the_report_names_a_chip_that_keys_changed():
    found = ascendsim.tune(double, X, X, rows=[8, 16], hbm_speed=2, jobs=1)
    assert str(found).startswith("double on 910B3 hbm_speed=2: ")


def test_json_says_why_there_is_no_winner(cli):
    done = cli("tune", "add", "rows=8", "cols=128", "ub_bytes=64", "--budget", "2", "-j", "1", "--json")
    answer = json.loads(done.out)
    assert done.status == 1 and answer["reason"].startswith("no-winner")
    assert answer["time_us"] is answer["default_us"] is answer["schedule"] is None
