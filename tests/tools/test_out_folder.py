"""What `--out` leaves in a folder that was used before, and names that the system cannot spell."""

import os
import subprocess
import sys

import pytest

from ascendsim._result.outputs import file_name

ADD = "add", "rows=8", "cols=128", "blocks=1", "--mode", "timing"


def test_files_of_an_earlier_run_are_named_and_kept(cli, tmp_path):
    for name in ("timeline.html", "002-old.lines.csv", "compare.csv", "notes.txt"):
        (tmp_path / name).write_text("earlier")
    for _ in range(2):
        note = cli("run", *ADD, "trace=0", "--out", tmp_path).err.splitlines()[-1]
        assert note.endswith("not of this run: 002-old.lines.csv, timeline.html")
    assert sum(path.read_bytes() == b"earlier" for path in tmp_path.iterdir()) == 4


@pytest.mark.slow
def test_only_real_leftovers_are_named(cli, tmp_path):
    assert "note" not in cli("run", *ADD, "--out", tmp_path).err
    assert "note" not in cli("report", tmp_path, "--out", tmp_path).err
    assert "note" not in cli("compare", *ADD, "--out", tmp_path).err
    fewer = cli("compare", *ADD, "trace=0", "--device", "a2", "--out", tmp_path)
    assert fewer.err.endswith("not of this run: 2-950PR_9589.ascendsim, compare.html, compare.png\n")


def test_a_name_becomes_one_short_file_name():
    assert file_name('../a:b\n"c"') == ".._a_b__c_"
    assert len(os.fsencode(file_name("昇" * 300))) <= 150


@pytest.mark.slow
def test_an_ascii_system_loses_no_file(tmp_path):
    (tmp_path / "d.toml").write_text('extends = "a2"\nname = "昇腾"\n', "utf-8")
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "ascendsim", "compare", *ADD, "--device", "d.toml", "--out", "o"]
    done = subprocess.run(command, cwd=tmp_path, env=plain, capture_output=True, text=True)
    assert done.returncode == 0 and "Glyph" not in done.stderr, done.stderr
    assert len(list((tmp_path / "o").iterdir())) == 4
