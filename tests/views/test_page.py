"""The timeline page, as far as it can be checked without a browser."""

import json
import re
from pathlib import Path

import pytest
from support.bound_kernels import stream

import ascendsim
from ascendsim import Placeholder, UsageError
from ascendsim._cli.commands import app
from ascendsim.models import flash_attention, matmul

OLD_RUN = Path(__file__).parents[1] / "formats" / "run-v1.ascendsim"


def runs_in(text):
    return json.loads(re.search('id="data">(.*?)</script>', str(text))[1])["runs"]


def command(*words):
    app([str(word) for word in words], standalone_mode=False)


def test_a_page_too_small_for_all_cores_keeps_the_one_that_ends_last(monkeypatch):
    result = stream(24, cores=6)
    last = result.trace.loc[result.trace["end"].idxmax(), "core"]
    monkeypatch.setattr("ascendsim._views.page._ROWS", 2 * 12 + 11)  # a core has 4 tiles of 3 rows
    (run,) = runs_in(result.to_html())
    assert last > 1 and [each["core"] for each in run["cores"]] == [0, last] and run["focus"]["core"] == last


def test_no_two_operations_share_a_colour():
    q = Placeholder((1, 1, 256, 128), "fp16")
    (run,) = runs_in(flash_attention.run(q, q, q, device="a2", causal=True, mode="timing", cores=1).to_html())
    colours = {instr["op"]: instr["colour"] for instr in run["instrs"]}
    assert len(set(colours.values())) == len(colours) > 18


def test_runs_of_one_kernel_are_named_by_the_keys_that_differ():
    a = Placeholder((256, 256), "fp16")
    one, two = (matmul.run(a, a, device="a2", mode="timing", l1_bufs=count) for count in (1, 2))
    names = [run["name"] for run in runs_in(one.to_html(beside=[two, stream(2)], cores=iter([0])))]
    assert "l1_bufs=1" in names[0] and "l1_bufs=2" in names[1] and not names[2]


def test_what_cannot_be_shown_leaves_the_old_page(tmp_path):
    (path := tmp_path / "t.html").write_text("old")
    for beside, message in (("b.ascendsim", "beside takes a Result"), (stream(2, trace=False), "needs a trace")):
        with pytest.raises(UsageError, match=message):
            stream(2).to_html(path, beside=beside)
    assert path.read_text() == "old"


def test_a_page_holds_no_folder_of_its_author():
    assert str(Path(__file__).parents[1]) not in str(stream(2).to_html())


def test_a_comparison_has_a_page():
    both = ascendsim.compare("matmul", M=128, N=128, K=128, mode="timing")
    assert [run["arch"] for run in runs_in(both.to_html())] == ["a2", "351x"]


def test_saved_runs_on_the_command_line(tmp_path):
    stream(2).save(tmp_path / "new" / "run.ascendsim")
    command("timeline", OLD_RUN, tmp_path / "new", "--out", tmp_path / "both.html")
    assert [run["name"] for run in runs_in((tmp_path / "both.html").read_text("utf-8"))] == [
        str(OLD_RUN),
        str(tmp_path / "new"),
    ]
    command("timeline", OLD_RUN, "--out", tmp_path / "out")
    assert runs_in((tmp_path / "out" / "timeline.html").read_text("utf-8"))[0]["cycles"] == 580
    with pytest.raises(UsageError, match="it is a file"):
        command("timeline", OLD_RUN, "--out", tmp_path / "new" / "run.ascendsim")
    with pytest.raises(UsageError, match="not a run saved by ascendsim"):
        command("timeline", tmp_path / "both.html", "--out", tmp_path)
