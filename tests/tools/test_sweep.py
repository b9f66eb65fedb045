import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
from support.bound_kernels import stream

import ascendsim
from ascendsim import UsageError
from ascendsim._tools import sweep as sweep_module
from ascendsim._views.grids import plot_sweep
from ascendsim.models import add


def test_rows_are_the_single_runs_with_the_quickest_first():
    table = ascendsim.sweep(stream, slots=[1, 2, 20], repeats=4, clock_mhz=[900, 1800], mode="timing", jobs=1)
    assert table["time_us"].dropna().is_monotonic_increasing and len(table) == 6
    best = table.iloc[0]
    assert (best["slots"], best["clock_mhz"], best["cycles"]) == (2, 1800, stream(slots=2, repeats=4).cycles)
    refused = table.tail(2)
    assert (refused["slots"] == 20).all() and refused["reason"].str.startswith("capacity: UB needs").all()


def test_finished_points_survive_an_interrupt(capsys):
    class Log:
        __slots__ = ("calls",)  # so that it is no part of the fingerprint

    log = Log()
    log.calls = []

    def host(tiles):
        log.calls.append(tiles)
        if log.calls == [4, 8, 12]:
            raise KeyboardInterrupt
        return stream(tiles)

    with pytest.raises(KeyboardInterrupt):
        ascendsim.sweep(host, tiles=[4, 8, 12, 16], jobs=1)
    table = ascendsim.sweep(host, tiles=[4, 8, 12, 16], jobs=1)
    assert log.calls == [4, 8, 12, 12, 16] and table["tiles"].tolist() == [4, 8, 12, 16]
    assert "2 of 4 points were already finished" in capsys.readouterr().err


def test_a_store_is_not_trusted_for_a_changed_kernel(tmp_path):
    def cycles(repeats):
        table = ascendsim.sweep(lambda tiles: stream(tiles, repeats=repeats), tiles=[8], jobs=1, store=tmp_path / "s")
        return table["cycles"][0]

    assert [cycles(1), cycles(9), cycles(1)] == [stream(8, repeats=n).cycles for n in (1, 9, 1)]
    assert len((tmp_path / "s").read_text().splitlines()) == 1 + 2


def test_a_line_cut_short_runs_again(tmp_path):
    first = ascendsim.sweep(stream, tiles=[4, 8], jobs=1, store=tmp_path / "s")
    (tmp_path / "s").write_bytes((tmp_path / "s").read_bytes()[:-40])
    for _ in range(2):
        pd.testing.assert_frame_equal(ascendsim.sweep(stream, tiles=[4, 8], jobs=1, store=tmp_path / "s"), first)
    assert len((tmp_path / "s").read_text().splitlines()) == 1 + 3


def test_another_file_is_never_taken_for_a_store(tmp_path):
    (tmp_path / "notes").write_text("my notes\n")
    with pytest.raises(UsageError, match="is not a sweep's store"):
        ascendsim.sweep(stream, tiles=[4], store=tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "my notes\n"


@pytest.mark.parametrize("axes", [{"Sq": [128, -1]}, {"tile": [1]}, {"Sq": []}, {"jobs": 0}, {"gm__l2_tbs": [1]}])
def test_a_bad_sweep_is_refused_before_it_starts(axes):
    with pytest.raises(UsageError):
        ascendsim.sweep("flash_attention", **axes)


def test_an_option_that_the_function_would_not_get_is_refused():
    with pytest.raises(UsageError, match="has no parameter 'cores'"):
        ascendsim.sweep(lambda: stream(4), cores=[1, 2], jobs=1)


def test_an_iterator_is_swept_and_a_trace_window_is_not():
    table = ascendsim.sweep(stream, tiles=(2**n for n in (2, 3)), trace_window=(0, 500), jobs=1)
    assert table["tiles"].tolist() == [4, 8] and table["reason"].isna().all()


def test_a_cache_that_cannot_be_written_does_not_stop_a_sweep(monkeypatch, capsys):
    monkeypatch.setenv("XDG_CACHE_HOME", __file__)
    assert len(ascendsim.sweep(stream, tiles=[4], jobs=1)) == 1 and "will not survive" in capsys.readouterr().err


def test_progress_in_a_notebook_has_no_escape_codes(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    ascendsim.sweep(stream, tiles=[4], jobs=1)
    assert "".join(capsys.readouterr()) == "sweep: 1/1 points\n"


@pytest.mark.slow
def test_a_worker_that_dies_gets_a_message():
    with pytest.raises(UsageError, match="a worker process died"):
        ascendsim.sweep(lambda status: os._exit(status), status=[1, 2], jobs=2)


@pytest.mark.slow
def test_local_processes_and_a_dask_cluster_agree():
    distributed = pytest.importorskip("distributed")
    from ascendsim.a2 import DT, GMTensor, Position, Tensor, auto_sync, exp, kernel, range

    @kernel  # local, so that it travels by value as a notebook's kernel does
    def local(x: GMTensor, rows):
        tile = Tensor(DT.float, [rows, 64], Position.UB)
        with auto_sync():
            for row in range(0, 1024, rows):
                if row > 0:
                    tile <<= x[row : row + rows, :]
                exp(tile, tile)

    sweeps = [
        (["flash_attention"], {"Sq": 256, "Skv": 1024, "tile_kv": [128, 256, 4096], "device": ["a2", "351x"]}),
        ([local, ascendsim.Placeholder((1024, 64), "fp32")], {"rows": [16, 128, 1024]}),
    ]
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster:
        for args, axes in sweeps:
            here = ascendsim.sweep(*args, jobs=2, **axes)
            pd.testing.assert_frame_equal(ascendsim.sweep(*args, scheduler=cluster.scheduler_address, **axes), here)
            assert here["reason"].isna().any() and here["reason"].notna().any()


@pytest.mark.slow
def test_the_command_resumes_after_being_killed(tmp_path):
    command = [sys.executable, "-m", "ascendsim", "sweep", "flash_attention", "H=1,2,3,4,5,6", "Sq=1024", "Skv=2048"]
    command += ["--jobs", "1", "--json", "--out"]
    store = tmp_path / "killed" / "sweep.jsonl"
    with subprocess.Popen([*command, store.parent], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (store.exists() and store.read_text().count("\n") >= 3):
            time.sleep(0.02)
        process.send_signal(signal.SIGKILL)
    kept = store.read_text().count("\n") - 1
    resumed, fresh = (
        subprocess.run([*command, out], capture_output=True) for out in (store.parent, tmp_path / "fresh")
    )
    assert 2 <= kept < 6 and f"{kept} of 6 points were already finished" in resumed.stderr.decode()
    assert json.loads(resumed.stdout) == json.loads(fresh.stdout) and store.read_text().count("\n") == 7


def test_tied_keys_go_in_step_and_each_shape_is_ranked_alone():
    table = ascendsim.sweep("add", rows=[64, 8], tie=["rows", "cols"], blocks=[1, 2], checks=False, jobs=1)
    assert table[["rows", "cols", "place"]].values.tolist() == [[8, 8, 1], [8, 8, 2], [64, 64, 1], [64, 64, 2]]
    table = ascendsim.sweep(stream, tiles=[4, 8], repeats=[1, 2], tie=["tiles", "repeats"], slots=[1, 2], jobs=1)
    assert table[["tiles", "repeats", "place"]].values.tolist() == [[4, 1, 1], [4, 1, 2], [8, 2, 1], [8, 2, 2]]
    with pytest.raises(UsageError, match="rows has 2, cols has 3"):
        ascendsim.sweep("add", rows=[1, 2], cols=[1, 2, 3], tie=["rows", "cols"])


def test_the_plot_has_lines_for_one_key_and_a_heat_map_for_two():
    def row(a, b, time_us, fault=None):
        return {"a": a, "b": b, "device": "$x", "time_us": time_us, "reason": None, "fault": fault, "place": not fault}

    rows, values = [row(1, 1, 5.0), row(2, 1, 7.0), row(1, 2, 10.0), row(2, 2, 1.0, "race")], [(1,), (2,)]
    lines = plot_sweep(rows[:2], {("a",): values}, [], "t", None).axes[0].lines
    assert lines[0].get_xydata().tolist() == [[1, 5], [2, 7]]
    heat = plot_sweep(rows, {("a",): values, ("b",): values}, ["a"], "t", None).axes[0]
    assert heat.images[0].get_array().tolist() == [[1, 2], [1, None]]
    assert [text.get_text() for text in heat.texts] == ["5", "10", "7", "faulty"]


def test_the_command_ties_keys_and_draws(cli, tmp_path):
    ran = cli("sweep", "add", "rows=cols=16,32", "-j", "1", "--out", tmp_path)
    assert [line.split()[:2] for line in ran.out.splitlines()] == [["rows", "cols"], ["16", "16"], ["32", "32"]]
    assert ran.status == 0 and (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: entry["row"].pop("time_us"),
        lambda entry: entry["row"].update(cycles=0),
        lambda entry: entry.update(key=[], sources=3),
        lambda entry: entry.pop("seal"),
    ],
)
def test_an_edited_line_runs_again(tmp_path, damage):
    first = ascendsim.sweep(stream, tiles=[4], jobs=1, store=tmp_path / "s")
    header, entry = map(json.loads, (tmp_path / "s").read_text().splitlines())
    damage(entry)
    (tmp_path / "s").write_text(f"{json.dumps(header)}\n{json.dumps(entry)}\n{'[' * 5000}\n")
    pd.testing.assert_frame_equal(ascendsim.sweep(stream, tiles=[4], jobs=1, store=tmp_path / "s"), first)


def test_a_store_of_version_1_goes_on(tmp_path, capsys):
    old = (Path(__file__).parents[1] / "formats" / "sweep-v1.jsonl").read_text()
    (tmp_path / "s").write_text(old)
    for _ in range(2):
        ascendsim.sweep("add", rows=[8, 16], cols=64, jobs=1, store=tmp_path / "s")
    assert (tmp_path / "s").read_text().startswith(old) and "2 of 2 points were already" in capsys.readouterr().err


@pytest.mark.parametrize("target", ["mine.py:go", "mine.py"])
def test_an_edit_to_a_module_in_a_plain_folder_runs_points_again(tmp_path, target):
    (tmp_path / "parts").mkdir()
    (tmp_path / "mine.py").write_text(
        "import dataclasses\nfrom parts import sizes\nfrom ascendsim.models import add\n"
        "MODEL = dataclasses.replace(add.MODEL, run=lambda *xs, **keys: add.run(*xs, blocks=sizes.BLOCKS, **keys))\n"
        "def go(rows): return MODEL.evaluate({'rows': rows}, mode='timing').result\n"
    )
    for blocks in (1, 16):
        (tmp_path / "parts" / "sizes.py").write_text(f"BLOCKS = {blocks}\n")
        table = ascendsim.sweep(f"{tmp_path}/{target}", rows=[16, 32], jobs=1, store=tmp_path / "s")
        runs = (add.MODEL.evaluate({"rows": rows, "blocks": blocks}, mode="timing") for rows in (16, 32))
        assert table["cycles"].tolist() == [run.result.cycles for run in runs]


def test_many_values_of_a_device_key_do_not_each_build_a_device_before_the_start(monkeypatch):
    built = []
    monkeypatch.setattr(
        sweep_module, "load_device", lambda name, **keys: built.append(keys) or ascendsim.load_device(name)
    )
    with pytest.raises(UsageError, match="has no parameter 'wrong'"):
        ascendsim.sweep(lambda: None, clock_mhz=range(1000, 4000), wrong=1, jobs=1)
    assert len(built) < 200 and {"clock_mhz": 3999} in built


@pytest.mark.slow
@pytest.mark.parametrize(("how", "status"), [(signal.SIGTERM, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_workers_end_when_the_command_is_killed(tmp_path, how, status):
    rows, store = ",".join(map(str, range(100, 2000))), tmp_path / "sweep.jsonl"
    command = [sys.executable, "-m", "ascendsim", "sweep", "add", f"rows={rows}", "-j", "2", "--out", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (store.exists() and store.read_text().count("\n") >= 3):
            time.sleep(0.05)
        process.send_signal(how)
        # Every worker holds the pipe open for as long as it lives.
        assert process.communicate(timeout=120)[0] == b"" and process.returncode == status
